"""Operations that a target language lacks. They are translated like any other function."""

import math
from collections.abc import Callable
from typing import Any

from .nodes import ScalarType

UNDEFINED, INFINITE = 1e100, 1e30
"""Structured Text uses these for NaN and infinity, on which many PLCs raise an exception."""

MIN_UNDEFINED, MAX_FINITE = 1e50, 1e25


def select_min(a: float, b: float) -> float:
    """Unlike fmin, this returns a if either is NaN, as the simulator does."""
    return b if b < a else a


def select_max(a: float, b: float) -> float:
    """Unlike fmax, this returns a if either is NaN, as the simulator does."""
    return b if b > a else a


def select_min_integer(a: int, b: int) -> int:
    return b if b < a else a


def select_max_integer(a: int, b: int) -> int:
    return b if b > a else a


def compute_abs_integer(value: int) -> int:
    return -value if value < 0 else value


def compute_square(value: float) -> float:
    return value * value


def divide_truncating(dividend: int, divisor: int) -> int:
    """The integer division of both languages. The translator emits it as an operator."""
    return int(dividend / divisor)


def divide_floor(dividend: int, divisor: int) -> int:
    """Return the quotient, rounded towards minus infinity."""
    quotient = divide_truncating(dividend, divisor)
    if quotient * divisor != dividend and (dividend < 0) != (divisor < 0):
        return quotient - 1
    return quotient


def compute_modulo(dividend: int, divisor: int) -> int:
    """Return the remainder, with the sign of `divisor`."""
    return dividend - divisor * divide_floor(dividend, divisor)


def round_down(value: float) -> float:
    rounded = float(int(value))
    return rounded - 1 if rounded > value else rounded


def is_undefined(value: float) -> bool:
    """Return whether `value` is UNDEFINED or NaN."""
    return not abs(value) < MIN_UNDEFINED


def is_finite(value: float) -> bool:
    return abs(value) < MAX_FINITE


def is_infinite(value: float) -> bool:
    return MAX_FINITE <= abs(value) < MIN_UNDEFINED


def compute_expm1(x: float) -> float:
    """Return exp(x) − 1 without cancellation, by Kahan's method."""
    if abs(x) > 0.5:
        return math.exp(x) - 1
    power = math.exp(x)
    return x if power == 1 else (power - 1) * x / math.log(power)


def compute_erfc(x: float) -> float:
    """Return the complementary error function (Abramowitz and Stegun, 7.1.6 and 7.1.14)."""
    magnitude, tail = abs(x), 0.0
    if magnitude < 2:
        term = total = magnitude
        for n in range(1, 32):
            term *= 2 * x * x / (2 * n + 1)
            total += term
        tail = 1 - 2 / math.sqrt(math.pi) * math.exp(-x * x) * total
    elif magnitude < 26:
        fraction = magnitude
        for n in range(56, 0, -1):
            fraction = magnitude + n / 2 / fraction
        tail = math.exp(-x * x) / (math.sqrt(math.pi) * fraction)
    return 2 - tail if x < 0 else tail


def compute_erf(x: float) -> float:
    return 1 - compute_erfc(x)


FALLBACKS: frozendict[tuple[str, ScalarType], Callable[..., Any]] = frozendict(
    {
        ("min", float): select_min,
        ("max", float): select_max,
        ("min", int): select_min_integer,
        ("max", int): select_max_integer,
        ("abs", int): compute_abs_integer,
        ("square", float): compute_square,
        ("//", int): divide_floor,
        ("%", int): compute_modulo,
        ("floor", float): round_down,
        ("isnan", float): is_undefined,
        ("isfinite", float): is_finite,
        ("isinf", float): is_infinite,
        ("expm1", float): compute_expm1,
        ("erfc", float): compute_erfc,
        ("erf", float): compute_erf,
    }
)
"""The implementation of each operation that is not in every language, by operand type."""
