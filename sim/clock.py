"""Conversions between seconds and ticks."""

import math

import numpy as np

from ..base.arrays import Array

ROUNDING_TOLERANCE = 1e-6
"""In ticks. 0.07 / 0.01 is 7.000000000000001 in floating point, and must count as 7."""


def to_fractional_ticks(time_s: float, period_s: float) -> float:
    """Return `time_s` in periods, exactly whole if it is whole but for rounding error."""
    ticks = time_s / period_s
    return float(round(ticks)) if abs(ticks - round(ticks)) < ROUNDING_TOLERANCE else ticks


def to_tick(time_s: float, period_s: float) -> int:
    """Return the first tick at or after `time_s`."""
    return math.ceil(time_s / period_s - ROUNDING_TOLERANCE)


def to_seconds[T: (float, Array)](ticks: T, period_s: float) -> T:
    """Return the time of `ticks`, rounded to nanoseconds: 0.07, not 0.07000000000000001."""
    time_s = ticks * period_s
    return time_s.round(9) if isinstance(time_s, np.ndarray) else round(time_s, 9)


def create_time_axis(first_tick: int, tick_count: int, period_s: float) -> Array:
    """Return `to_seconds` of `tick_count` consecutive ticks."""
    times_s = np.arange(first_tick, first_tick + tick_count, dtype=np.float64)
    times_s *= period_s  # in place, since fresh memory costs more than the arithmetic
    return times_s.round(9, out=times_s)
