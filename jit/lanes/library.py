"""The lane forms of the built-in, `math` and NumPy functions that step functions use."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numba.np.random import distributions, generator_core

from ...base.arrays import Vector
from .emitter import Emitter, Scalar, Value, get_kind
from .storage import View
from .streams import generate_bits, generate_fraction

_INTRINSICS = ("sqrt", "rint", "copysign", "fabs")
_C_FUNCTIONS = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "hypot", "erf"),
    *("sin", "cos", "tan", "tanh", "atan", "atan2"),
)


def _select_extreme(comparison: Any, emitter: Emitter, *values: Scalar) -> Any:
    """Return `min` or `max` as Python does, which keeps the first value if either is NaN."""
    return reduce(
        lambda best, value: emitter.select_value(
            emitter.apply_operator(comparison, value, best), value, best
        ),
        values,
    )


def _compute_magnitude(emitter: Emitter, value: Scalar) -> Any:
    if get_kind(value) is float:
        return emitter.call_intrinsic("fabs", value)
    negated = emitter.apply_operator(operator.sub, 0, value)
    return _select_extreme(operator.gt, emitter, value, negated)


def _compare_with_infinity(comparison: Any, emitter: Emitter, value: Scalar) -> Any:
    return emitter.apply_operator(comparison, emitter.call_intrinsic("fabs", value), math.inf)


def _round_to(name: str, kind: type, emitter: Emitter, value: Scalar) -> Any:
    return emitter.cast_value(emitter.call_intrinsic(name, value), kind)


def _cast_to(kind: type, emitter: Emitter, value: Scalar) -> Any:
    return emitter.cast_value(value, kind)


def _call_by_name(method: Any, name: str, emitter: Emitter, *arguments: Scalar) -> Any:
    return method(emitter, name, *arguments)


def get_length(_emitter: Emitter, items: Any) -> Any:
    return items.shape[0] if isinstance(items, View) else len(items)


def reinterpret_bits(value: Scalar, emitter: Emitter, dtype: type) -> Value:
    """Return `value.view(dtype)`."""
    return emitter.reinterpret_bits(value, float if dtype is np.float64 else int)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    len: get_length,
    abs: _compute_magnitude,
    min: partial(_select_extreme, operator.lt),
    max: partial(_select_extreme, operator.gt),
    round: partial(_round_to, "rint", int),
    math.floor: partial(_round_to, "floor", int),
    math.ceil: partial(_round_to, "ceil", int),
    np.floor: partial(_round_to, "floor", float),
    np.ceil: partial(_round_to, "ceil", float),
    math.isnan: lambda emitter, value: emitter.apply_operator(operator.ne, value, value),
    math.isinf: partial(_compare_with_infinity, operator.eq),
    math.isfinite: partial(_compare_with_infinity, operator.lt),
    bool: partial(_cast_to, bool),
    **dict.fromkeys((int, np.int64, np.uint64), partial(_cast_to, int)),
    **dict.fromkeys((float, np.float64), partial(_cast_to, float)),
    **{
        getattr(module, name): partial(_call_by_name, method, name)
        for names, method in (
            (_INTRINSICS, Emitter.call_intrinsic),
            (_C_FUNCTIONS, Emitter.call_library),
        )
        for name in names
        for module in (math, np)
        if hasattr(module, name)
    },
}
"""Each takes the emitter, then the arguments."""


def raise_to_integer(base: float, exponent: int) -> float:
    """Return `base ** exponent` by repeated squaring, as Numba does."""
    result, remaining = 1.0, abs(exponent)
    while remaining:
        if remaining & 1:
            result *= base
        base, remaining = base * base, remaining >> 1
    return 1 / result if exponent < 0 else result


def _fill_array(array: Vector, value: float) -> None:
    for index in range(len(array)):
        array[index] = value


ARRAY_METHODS: dict[str, Any] = {
    "fill": _fill_array,
    # A generator is the array of its state. Numba's ziggurat gives the same numbers as NumPy's.
    "standard_normal": distributions.random_standard_normal,
    "random": generate_fraction,
}
"""The Python function that is translated in place of each method."""

SUBSTITUTES: dict[Any, Any] = {
    generator_core.next_uint64: generate_bits,
    generator_core.next_double: generate_fraction,
}
