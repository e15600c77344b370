"""Elementary functions of `Lanes` values, with a relative error below 1e-6."""

import math
from typing import Any

lazy from llvmlite import ir
lazy from numba.core import types

from .intrinsics import Intrinsic
from .kernels import compile_inline_kernel
from .simd import Lanes, max_lanes, min_lanes

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN_2 = math.log(2)


def _create_integers(value: int, width: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), width), [value] * width)


@Intrinsic
def any_lanes(_context: Any, mask: Any) -> Any:
    """Return whether `mask` is set in any lane."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = ir.IntType(mask.width)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(mask), generate_code


@Intrinsic
def _create_from_exponent(_context: Any, lanes: Any) -> Any:
    """Return the floats with a zero mantissa whose biased exponent is `lanes`, truncated."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shift = _create_integers(_MANTISSA_BITS, lanes.width)
        bits = builder.shl(builder.fptosi(args[0], shift.type), shift)
        return builder.bitcast(bits, args[0].type)

    return lanes(lanes), generate_code


@Intrinsic
def _get_biased_exponent(_context: Any, lanes: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shift = _create_integers(_MANTISSA_BITS, lanes.width)
        bits = builder.lshr(builder.bitcast(args[0], shift.type), shift)
        return builder.sitofp(bits, args[0].type)

    return lanes(lanes), generate_code


@compile_inline_kernel
def clip_lanes(lanes: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """Return `lanes` limited to the range from `low` to `high`; `low` for NaN."""
    return min_lanes(max_lanes(lanes, low), high)


@compile_inline_kernel
def exp2_lanes(lanes: Lanes) -> Lanes:
    """Return 2 to the power of `lanes`, which is first limited to ±60 to avoid subnormals."""
    exponent = clip_lanes(lanes, -60.0, 60.0)
    scale = _create_from_exponent(exponent + (_EXPONENT_BIAS + 0.5))
    x = (exponent - (_get_biased_exponent(scale) - _EXPONENT_BIAS)) * _LN_2
    square = x * x
    tail = 1 / 24 + x * (1 / 120) + square * (1 / 720)
    return scale * (1 + x + square * (1 / 2 + x * (1 / 6) + square * tail))


@compile_inline_kernel
def log2_lanes(lanes: Lanes) -> Lanes:
    """Return the binary logarithm of positive, normal `lanes`."""
    biased = _get_biased_exponent(lanes * math.sqrt(2))
    scale = _create_from_exponent(biased)
    x = (lanes - scale) / (lanes + scale)
    square = x * x
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7)))
    return biased - _EXPONENT_BIAS + 2 / _LN_2 * x * series
