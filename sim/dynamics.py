"""Elementary dynamic blocks: delays, histories, a filter and piecewise signals."""

import math

import numpy as np

from ..base.arrays import Vector
from ..jit import Block, State, compute_dot_product
from .clock import to_fractional_ticks


def compute_decay_factors(time_constant_s: float, period_s: float) -> tuple[float, float]:
    """Return exp(−t/τ) at the end of a period, and its mean over the period."""
    if time_constant_s == 0:
        return 0.0, 0.0
    rate = period_s / time_constant_s
    return math.exp(-rate), -math.expm1(-rate) / rate


class Delay(Block):
    """A delay of n + f ticks: y[k] = (1 − f)·x[k − n] + f·x[k − n − 1]."""

    line: State[Vector]  # ring buffer of the last n + 1 values
    fraction: float
    index: State[int] = 0

    @staticmethod
    def from_settings(delay_s: float, period_s: float, initial_value: float) -> Delay:
        tick_count, fraction = divmod(to_fractional_ticks(delay_s, period_s), 1)
        return Delay(line=np.full(int(tick_count) + 1, initial_value), fraction=fraction)

    def step(self, value: float) -> float:
        line = self.line
        older = line[self.index]
        line[self.index] = value
        self.index = self.index + 1 if self.index + 1 < len(line) else 0
        newer: float = line[self.index]
        return newer if self.fraction == 0 else newer + self.fraction * (older - newer)


class Butterworth(Block):
    """First-order low-pass filter, by the bilinear transform.

        y[k] = b·(x[k] + x[k−1]) − a·y[k−1]

    where w = tan(π·cutoff·period), b = w/(w + 1) and a = (w − 1)/(w + 1). The state is
    initialised to the steady state of the first input.
    """

    b: float
    a: float
    is_initialised: State[bool] = False
    input: State[float] = 0.0
    output: State[float] = 0.0

    @staticmethod
    def from_settings(cutoff_hz: float, period_s: float) -> Butterworth:
        """Return a filter; it passes its input unchanged if `cutoff_hz` is 0."""
        if not cutoff_hz:
            return Butterworth(b=1.0, a=0.0)
        warped = math.tan(math.pi * cutoff_hz * period_s)
        return Butterworth(b=warped / (warped + 1), a=(warped - 1) / (warped + 1))

    def step(self, value: float) -> float:
        if self.is_initialised and self.b < 1:
            self.output = self.b * (value + self.input) - self.a * self.output
        else:
            self.output = value
        self.input, self.is_initialised = value, True
        return self.output


class History(Block):
    """The last n values, newest first. Each is stored twice, so that they are contiguous."""

    values: State[Vector]
    newest_index: State[int] = 0

    @staticmethod
    def from_settings(length: int) -> History:
        return History(values=np.zeros(2 * length))

    def push_value(self, value: float) -> None:
        length = len(self.values) // 2
        self.newest_index = (self.newest_index if self.newest_index else length) - 1
        self.values[self.newest_index] = self.values[self.newest_index + length] = value

    def get_oldest(self) -> float:
        value: float = self.values[self.newest_index + len(self.values) // 2 - 1]
        return value

    def compute_weighted_sum(self, weights: Vector) -> float:
        """Return Σ weights[j]·x[k − j]."""
        return compute_dot_product(weights, self.values[self.newest_index :])
