"""The translator, on blocks whose methods also run as plain Python."""

import math
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structured_text import Program

from laserloop.base.arrays import Matrix, Vector
from laserloop.export.codegen import library
from laserloop.export.codegen.c99 import CPrinter
from laserloop.export.codegen.source import TranslationError
from laserloop.export.codegen.structured_text import StructuredTextPrinter
from laserloop.export.codegen.translator import translate_block
from laserloop.jit import Block, State

TIME = 0.5


class Counter(Block):
    count: State[float] = 0.0

    def increment_count(self, amount: float) -> float:
        self.count = 0.5 * self.count + amount
        return self.count


class Sample(Block):
    """Each method has constructs whose meaning differs between Python and a target language."""

    first: Counter
    second: Counter
    values: State[Vector]
    table: Matrix
    is_enabled: bool = False

    def order_effects(self, x: float, n: int) -> float:
        first, values = self.first, self.values
        total = first.count - first.increment_count(x) * first.increment_count(1.0) + first.count
        first.count += first.increment_count(x)
        x, old_x = self.second.increment_count(x), x
        values[0], values[n % 3] = values[n % 3] + x, values[0] - old_x
        is_large = x > 0 and first.increment_count(x) > 1
        return total + 3 * is_large + (first.increment_count(2.0) if n > 0 else -x) + values[0]

    def divide_integers(self, x: float, n: int) -> float:
        rounded = int(x) + 10 * math.floor(x)
        return n // 3 + 100 * (n % -4) + n / 4 - (n - (2 - n)) + rounded + (abs(n) << 2 >> 1)

    def short_circuit_operands(self, x: float, n: int) -> float:
        index = 0
        while index < 3 and self.table[1, index] < x:
            index += 1
        is_steep = n != 0 and x / n > 1
        return index + (math.sqrt(x) if x > 0 else -(x**2)) + is_steep + (-x - 1) ** 2

    def use_reserved_names(self, x: float, n: int) -> float:
        step, time, double, X, state = x + 1, TIME, n, 2 * x, x - 3
        n = 2
        n += x
        return step * time - double + X * state + n

    def split_sum(self, items: Vector, count: int) -> tuple[float, int]:
        total, count = 0, count + 1
        for index in range(count - 1, -1, -1):
            count -= 1
            if items[index] < 0:
                continue
            total += items[index]
            if total > 6:
                break
        return total, count

    def use_views(self, x: float, n: int) -> float:
        index = n % 2
        row = self.table[index]
        index = 0
        total, count = self.split_sum(row, 2)
        tail, _ = self.split_sum(self.values[n % 2 :], 1)
        if self.is_enabled:
            np.linalg.norm(row)
        return total + 10 * count + tail + row[-1] + index

    def use_special_values(self, x: float, n: int) -> float:
        value = math.nan if n > 3 else -math.inf if n < -3 else x
        if math.isnan(value):
            return 1.0
        return math.erfc(x) + math.expm1(x / 9) if math.isfinite(value) else max(value, 2.0)


METHODS = {name: method for name, method in vars(Sample).items() if name[0] != "_"}
METHODS = {k: v for k, v in METHODS.items() if callable(v) and k != "split_sum"}
ARGUMENTS = [(x, n) for x in (-2.5, 0.0, 0.75, 3.0, 9.5) for n in (-7, -4, 0, 1, 5)]


def create_sample():
    table = np.array([[4.0, -1.0, 3.0], [1.0, 2.0, 5.0]])
    return Sample(first=Counter(), second=Counter(), values=np.array([1.0, 0.0, 4.0]), table=table)


def create_printer(printer_class):
    return printer_class(translate_block(create_sample(), METHODS, printer_class.native_operations))


@pytest.fixture(scope="module")
def expected_results():
    sample = create_sample()
    return [method(sample, x, n) for method in METHODS.values() for x, n in ARGUMENTS]


def test_c_matches_python(expected_results, compile_c, tmp_path):
    printer = create_printer(CPrinter)
    calls = [f"laserloop_{name}(&s, {x}, {n})" for name in METHODS for x, n in ARGUMENTS]
    lines = [
        *(f"#include <{name}.h>" for name in ("math", "stdbool", "stdint", "stdio")),
        f"typedef struct {{ {printer.format_state_members()} }} laserloop_state;",
        printer.format_definitions(),
        "int main(void) { laserloop_state s; laserloop_init(&s);",
        *(f'printf("%.17g ", {call});' for call in calls),
        "return 0; }\n",
    ]
    (tmp_path / "sample.c").write_text("\n".join(lines))
    output = subprocess.check_output(compile_c(tmp_path / "sample.c"))
    assert list(map(float, output.split())) == pytest.approx(expected_results, rel=1e-14)


def test_structured_text_matches_python(expected_results):
    printer = create_printer(StructuredTextPrinter)
    program = Program(printer.format_types() + "\n" + printer.format_functions())
    state = program.create_value("laserloop_state")
    program.call_function("laserloop_init", {"state": state})
    results = [
        vars(program.call_function(name, {"state": state, "x": x, "n": n, "x_in": x, "n_in": n}))[
            name
        ]
        for name in (f"laserloop_{name}" for name in METHODS)
        for x, n in ARGUMENTS
    ]
    assert results == pytest.approx(expected_results, rel=1e-14)


class Unsupported(Block):
    values: State[Vector]
    others: State[Vector]

    def sum_array(self, n: int) -> float:
        return np.sum(self.values)

    def select_array(self, n: int) -> float:
        values = self.values
        if n:
            values = self.others
        return values[0]

    def read_counter(self, n: int) -> int:
        for index in range(n):
            self.values[0] += index
        return index

    def select_number(self, n: int) -> int:
        return n or 2

    def mask_bits(self, n: int) -> int:
        return n & 2


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Unsupported.sum_array, "a call of sum"),
        (Unsupported.select_array, "a conditional assignment to values"),
        (Unsupported.read_counter, "a use of index outside the loop"),
        (Unsupported.select_number, "on numbers"),
        (Unsupported.mask_bits, "BitAnd"),
    ],
)
def test_code_without_exact_translation_is_rejected(method, message):
    block = Unsupported(values=np.zeros(2), others=np.ones(2))
    with pytest.raises(TranslationError, match=message) as error:
        translate_block(block, {"step": method}, CPrinter.native_operations)
    assert error.value.__notes__[0].startswith("test_translation.py:")


@given(st.floats(-25, 25))
def test_fallbacks_match_the_math_module(x):
    assert library.compute_erfc(x) == pytest.approx(math.erfc(x), rel=1e-12, abs=0)
    assert library.compute_erf(x) == pytest.approx(math.erf(x), abs=1e-15)
    assert library.compute_expm1(x / 10) == pytest.approx(math.expm1(x / 10), rel=1e-15, abs=0)
