"""The lane form of a method, against CPython's execution of the same source."""

import ctypes
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laserloop.base.arrays import Vector
from laserloop.jit import Block, Buffer, State, compile_vector_kernel, compute_dot_product
from laserloop.jit.lanes import LANE_COUNT, LaneProgram, Layout, UnsupportedCodeError, take_snapshot

OUTPUT_COUNT = 8


class Divergent(Block):
    value: float
    count: int
    line: State[Vector]
    output: Buffer[Vector]
    index: State[int] = 0
    is_set: State[bool] = False

    def find_index(self, limit):
        for index in range(len(self.line)):
            if index % 3 == 1:
                continue
            if self.line[index] > limit:
                return index
            if index > self.count:
                break
        return -1

    def run(self):
        remaining, step_count = abs(self.count) + 1, 0
        while remaining != 1:
            remaining = 3 * remaining + 1 if remaining % 2 else remaining // 2
            step_count += 1
            self.index = self.index + 1 if self.index + 1 < len(self.line) else 0
            if step_count & 1 and not self.value < step_count:
                self.line[self.index] += self.value
                self.is_set |= step_count > 4
        index = self.find_index(self.value)
        output = self.output
        output[0], output[1], output[2], output[3] = step_count, index, self.index, self.is_set
        output[4] = self.line[index] + compute_dot_product(
            self.line[:5], self.line[self.index % 3 :]
        )
        output[5] = self.count // -7 + self.count % 5 + (self.count << 40) / 3
        output[6] = self.value % 2.5 + min(self.value, self.count, 3) + (self.value or 9.0)
        output[7] = math.exp(-abs(self.value)) if -1 < self.value <= self.count else 0.5**self.index


def create_divergent(value, count):
    return Divergent(value=value, count=count, line=np.arange(7.0) / 3, output=np.empty(0))


def run_in_lanes(blocks, generator_states=None):
    padded = [*blocks, *blocks[-1:] * (LANE_COUNT - len(blocks))]
    images = np.array([np.frombuffer(take_snapshot([b], {}).words, np.int64) for b in padded])
    if generator_states:
        images[:, -4:] = generator_states
    program = LaneProgram(blocks[0].run, Layout(blocks[:1]), images[0], blocks[0].output)
    program.admit_images(images)
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(program.load_kernel())
    memory = np.zeros((LANE_COUNT + 2) * program.padded_words, np.int64)
    start = program.padded_words + (-memory.ctypes.data // 8 - program.padded_words) % LANE_COUNT
    memory[: images.shape[1]], memory[start : start + images.size] = images[0], images.T.ravel()
    output = np.zeros((LANE_COUNT, OUTPUT_COUNT))
    kernel(memory.ctypes.data, memory[start:].ctypes.data, output.ctypes.data, OUTPUT_COUNT)
    return output[: len(blocks)]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(-50, 50), st.integers(-60, 60)), min_size=2, max_size=2))
def test_each_lane_equals_python_under_divergent_branches_and_loops(parameters):
    blocks = [create_divergent(*pair) for pair in [(2.5, 20), (0.0, -3), *parameters]]
    for block, actual in zip(blocks, run_in_lanes(blocks), strict=True):
        block.output = np.zeros(OUTPUT_COUNT)
        block.run()
        np.testing.assert_equal(actual, block.output)


@pytest.mark.parametrize("count", [1, 20])
def test_equal_lanes_equal_python_with_constant_and_uniform_values(count):
    blocks = [create_divergent(1.0, count) for _ in range(LANE_COUNT)]
    actual = run_in_lanes(blocks)
    blocks[0].output = np.zeros(OUTPUT_COUNT)
    blocks[0].run()
    np.testing.assert_equal(actual, [blocks[0].output] * LANE_COUNT)


class Noise(Block):
    random: np.random.Generator
    output: Buffer[Vector]

    def run(self):
        total, largest = 0.0, 0.0
        for _ in range(20_000):
            value = self.random.standard_normal()
            total, largest = total + value, max(largest, abs(value))
        self.output[0], self.output[1], self.output[2] = total, largest, self.random.random()


def test_random_numbers_equal_those_of_numpy_including_the_tail():
    streams = [np.random.Generator(np.random.SFC64(seed)) for seed in range(LANE_COUNT)]
    states = [stream.bit_generator.state["state"]["state"].view(np.int64) for stream in streams]
    output = run_in_lanes([Noise(random=stream, output=np.empty(0)) for stream in streams], states)
    for stream, actual in zip(streams, output, strict=True):
        values = stream.standard_normal(20_000)
        assert actual[:3].tolist() == [values.cumsum()[-1], abs(values).max(), stream.random()]
    assert output[:, 1].max() > 3.66  # where the ziggurat's tail starts


@compile_vector_kernel
def double_value(value):
    return 2 * value


class Reordered(Block):
    output: Buffer[Vector]

    def run(self):
        self.output[0] = double_value(1.0)


class PairSearch(Divergent):
    def find_pair(self):
        for index in range(self.count):
            if self.line[index] > self.value:
                return index, 1.0
        return -1, 0.0

    def run(self):
        self.output[0] = self.find_pair()[0]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (Reordered(output=np.empty(0)), "order of operations"),
        (PairSearch(value=0.5, count=9, line=np.ones(9), output=np.empty(0)), "a loop returns"),
    ],
)
def test_code_without_exact_lane_form_raises_error(block, message):
    with pytest.raises(UnsupportedCodeError, match=message):
        run_in_lanes([block] * LANE_COUNT)
