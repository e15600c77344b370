"""Fixed-width float32 vectors for compiled code. LLVM maps them to the processor's SIMD registers.

A `Lanes` value supports + − * /, comparisons, and & | on the resulting masks. A scalar operand is
broadcast. Widths are compile-time constants, and offsets are flat, unchecked indices into a
C-contiguous float32 array. These functions cannot be called from Python.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
lazy from llvmlite import ir
lazy from numba.core import types

from .intrinsics import Intrinsic
lazy from .vector_lowering import (
    LanesType,
    convert_operands,
    emit_extreme,
    emit_shuffle,
    infer_lanes_type,
)

type Lanes = Any

Vector32 = Annotated[NDArray[np.float32], "float32", 1]
Matrix32 = Annotated[NDArray[np.float32], "float32", 2]
Cube32 = Annotated[NDArray[np.float32], "float32", 3]

CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int) -> NDArray[np.float32]:
    """Return float32 zeros that start at a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // 4
    return memory[start : start + size].reshape(shape)


def _define_selection(comparison: str) -> Intrinsic:
    def select_extreme(_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = convert_operands(context, builder, signature.args, args)
            return emit_extreme(builder, comparison, *operands)

        lanes = infer_lanes_type(left, right)
        return lanes and (lanes(left, right), generate_code)

    return Intrinsic(select_extreme)


max_lanes, min_lanes = _define_selection(">"), _define_selection("<")


def _get_pointer(context: Any, builder: Any, array_type: Any, args: Any, width: int) -> Any:
    data = context.make_array(array_type)(context, builder, args[0]).data
    vector_type = ir.VectorType(ir.FloatType(), width)
    return builder.bitcast(builder.gep(data, [args[1]]), vector_type.as_pointer())


def _is_float32_array(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@Intrinsic
def load_lanes(_context: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return `width` consecutive items of `array` from `offset`."""
    if not (_is_float32_array(array) and isinstance(width, types.IntegerLiteral)):
        return None

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pointer = _get_pointer(context, builder, array, args, width.literal_value)
        return builder.load(pointer, align=4)

    return LanesType(width.literal_value)(array, types.int64, width), generate_code


@Intrinsic
def store_lanes(_context: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write `lanes` to consecutive items of `array` from `offset`."""
    if not (_is_float32_array(array) and array.mutable):
        return None

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _get_pointer(context, builder, array, args, lanes.width), align=4)

    return types.void(array, types.int64, lanes), generate_code


@Intrinsic
def fill_lanes(_context: Any, value: Any, width: Any) -> Any:
    """Return `width` copies of `value`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = LanesType(width.literal_value)

    def generate_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return convert_operands(context, builder, (types.float32, lanes), args)[0]

    return lanes(types.float32, width), generate_code


@Intrinsic
def select_lanes(_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*convert_operands(context, builder, signature.args, args))

    return LanesType(mask.width)(mask, if_true, if_false), generate_code


@Intrinsic
def repeat_lanes(_context: Any, lanes: Any) -> Any:
    """Return each lane twice: a, a, b, b, ..."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return emit_shuffle(builder, args[0], [index // 2 for index in range(2 * lanes.width)])

    return LanesType(2 * lanes.width)(lanes), generate_code


@Intrinsic
def add_pairs(_context: Any, lanes: Any) -> Any:
    """Return the sums of adjacent lanes: a + b, c + d, ..."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        even, odd = (emit_shuffle(builder, args[0], range(i, lanes.width, 2)) for i in (0, 1))
        return builder.fadd(even, odd)

    return LanesType(lanes.width // 2)(lanes), generate_code


def _define_reduction(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return an intrinsic that reduces a power-of-two number of lanes, in a fixed order."""

    def reduce_lanes(_context: Any, lanes: Any) -> Any:
        def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            vector, width = args[0], lanes.width
            while width := width // 2:
                halves = (emit_shuffle(builder, vector, range(i, i + width)) for i in (0, width))
                vector = emit(builder, *halves)
            return builder.extract_element(vector, ir.IntType(32)(0))

        return types.float32(lanes), generate_code

    return Intrinsic(reduce_lanes)


reduce_max = _define_reduction(lambda builder, *halves: emit_extreme(builder, ">", *halves))
reduce_sum = _define_reduction(lambda builder, left, right: builder.fadd(left, right))
