"""Numba's type for `simd.Lanes` with its operators, and the vector form of the dot product."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from .reductions import GROUP_SIZE, compute_dot_product

_INDEX = ir.IntType(32)


class LanesType(types.Type):
    """The Numba type of `width` floats, or of `width` booleans."""

    def __init__(self, width: int, is_mask: bool = False) -> None:
        self.width, self.is_mask = width, is_mask
        super().__init__(f"{'Mask' if is_mask else 'Lanes'}[{width}]")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        item_type = ir.IntType(1) if lanes.is_mask else ir.FloatType()
        super().__init__(manager, lanes, ir.VectorType(item_type, lanes.width))


def emit_shuffle(builder: Any, vector: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector, mask)


def convert_operands(context: Any, builder: Any, operand_types: Any, args: Any) -> list[Any]:
    """Return `args` as vectors of the width of the first vector among them."""
    width = next(each.width for each in operand_types if isinstance(each, LanesType))
    operands = []
    for operand_type, value in zip(operand_types, args, strict=True):
        if not isinstance(operand_type, LanesType):
            scalar = context.cast(builder, value, operand_type, types.float32)
            vector = ir.Constant(ir.VectorType(ir.FloatType(), 1), None)
            value = emit_shuffle(
                builder, builder.insert_element(vector, scalar, _INDEX(0)), [0] * width
            )
        operands.append(value)
    return operands


def infer_lanes_type(left: Any, right: Any, is_mask: bool = False) -> LanesType | None:
    widths = {each.width for each in (left, right) if isinstance(each, LanesType)}
    return LanesType(widths.pop(), is_mask) if len(widths) == 1 else None


def _register_operator(function: Any, emit: Callable[..., Any], is_mask: bool = False) -> None:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *convert_operands(context, builder, signature.args, args))

    type_callable(function)(
        lambda _context: lambda left, right: infer_lanes_type(left, right, is_mask)
    )
    for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *pair)(generate_code)


def emit_extreme(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """Return `left` where `comparison` holds, and `right` elsewhere."""
    return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def _register_operators() -> None:
    for name, opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for prefix in ("", "i"):
            _register_operator(
                getattr(operator, prefix + name),
                lambda builder, *args, op=opcode: getattr(builder, op)(*args, flags=["contract"]),
            )
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _register_operator(
            getattr(operator, name),
            lambda builder, *args, op=symbol: builder.fcmp_ordered(op, *args),
            is_mask=True,
        )
    _register_operator(operator.and_, ir.IRBuilder.and_, is_mask=True)
    _register_operator(operator.or_, ir.IRBuilder.or_, is_mask=True)


_register_operators()


def _generate_dot_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the four sums as one vector, which LLVM does only if it may reorder them."""
    weights, values = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args, args, strict=True)
    )

    def add_products(initial: Any, start: Any, stop: Any, step: int) -> Any:
        total = cgutils.alloca_once_value(builder, initial)
        with cgutils.for_range_slice(builder, start, stop, stop.type(step)) as (index, _):
            pointers = (builder.gep(array.data, [index]) for array in (weights, values))
            items = [
                builder.load(builder.bitcast(pointer, initial.type.as_pointer()), align=8)
                for pointer in pointers
            ]
            builder.store(builder.fadd(builder.load(total), builder.fmul(*items)), total)
        return builder.load(total)

    count = builder.extract_value(weights.shape, 0)
    grouped_count = builder.and_(count, count.type(-GROUP_SIZE))
    zeros = ir.Constant(ir.VectorType(ir.DoubleType(), GROUP_SIZE), None)
    sums = add_products(zeros, count.type(0), grouped_count, GROUP_SIZE)
    first, second, third, fourth = (builder.extract_element(sums, count.type(i)) for i in range(4))
    total = builder.fadd(builder.fadd(first, third), builder.fadd(second, fourth))
    return add_products(total, grouped_count, count, 1)


@intrinsic
def _sum_products(_context: Any, weights: Any, values: Any) -> Any:
    is_supported = all(
        (array.dtype, array.ndim, array.layout) == (types.float64, 1, "C")
        for array in (weights, values)
    )
    return (types.float64(weights, values), _generate_dot_product) if is_supported else None


overload(compute_dot_product, jit_options={"forceinline": True, "_nrt": False}, strict=False)(
    lambda weights, values: lambda weights, values: _sum_products(weights, values)
)
