"""Numba's types for blocks, and their translation to LLVM.

In compiled code a block is a pointer to 8-byte words. A `Layout` gives the offset of each field,
and how each method is called.
"""

import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, lower_cast, models, overload, register_model
from numba.np.arrayobj import populate_array

from .compiler import create_dispatcher

WORD = ir.IntType(64)
DOUBLE = ir.DoubleType()
GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")


class BlockType(types.Type):
    """The type of a block. It holds only a name, because Numba pickles it into the cache."""

    def can_convert_to(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if other in get_layout(self).interfaces else None


class BlockTupleType(types.Type):
    """The type of a tuple of blocks: a pointer to its length, followed by their addresses."""

    def __init__(self, item_type: BlockType) -> None:
        self.item_type = item_type
        super().__init__(f"BlockTuple[{item_type}]")


class PythonFunctionType(types.Callable):
    """The type of a Python callable that takes floats and returns a float."""

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        if keywords or not all(context.can_convert(item, types.float64) for item in args):
            raise numba.TypingError(f"a PythonFunction takes positional floats, got {args}")
        return templates.signature(types.float64, *[types.float64] * len(args), recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, _signature: Any) -> Any:
        return PythonFunctionType


PYTHON_FUNCTION = PythonFunctionType("PythonFunction")


@register_model(BlockType)
@register_model(BlockTupleType)
@register_model(PythonFunctionType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, WORD.as_pointer())


class FieldLayout(NamedTuple):
    """The type and first word of a field, and whether compiled code may assign to it."""

    numba_type: Any
    offset: int
    is_assignable: bool


class SlotLayout(NamedTuple):
    """The word that holds the address of an interface method, and the method's signature."""

    offset: int
    result_type: Any
    argument_types: tuple[Any, ...]
    python_signature: inspect.Signature


@dataclass(frozen=True)
class Layout:
    """A concrete block has `methods`, which are inlined. An interface has `slots`."""

    fields: dict[str, FieldLayout]
    interfaces: tuple[BlockType, ...]
    methods: dict[str, Callable[..., Any]]
    slots: dict[str, SlotLayout]


_layouts: dict[str, Layout] = {}


def declare_block_type(name: str) -> BlockType:
    """Return a new type with an empty layout. A repeated `name` gets a suffix."""
    if name in _layouts:
        name = f"{name}#{len(_layouts)}"
    _layouts[name] = Layout({}, (), {}, {})
    return BlockType(name)


def define_layout(block_type: BlockType, layout: Layout) -> None:
    _layouts[block_type.name] = layout
    for name in (*layout.methods, *layout.slots):
        _register_method_name(name)


def get_layout(block_type: BlockType) -> Layout:
    return _layouts[block_type.name]


def get_c_result_type(result_type: Any) -> Any:
    """Widen a bool to a word, because LLVM leaves the upper bits of a 1-bit result undefined."""
    return types.int64 if result_type == types.boolean else result_type


@lower_cast(BlockType, BlockType)
def _cast_to_interface(_context: Any, _builder: Any, _from: Any, _to: Any, block: Any) -> Any:
    return block


@cache
def _create_dispatcher(method: Callable[..., Any]) -> Any:
    return create_dispatcher(method, forceinline=True)


def _get_method_type(method: Callable[..., Any]) -> Any:
    return numba.typeof(_create_dispatcher(method))


@templates.infer_getattr
class _BlockAttributes(templates.AttributeTemplate):
    key = BlockType

    def generic_resolve(self, block_type: BlockType, name: str) -> Any:
        layout = get_layout(block_type)
        if name in layout.fields:
            return layout.fields[name].numba_type
        if name not in layout.methods and name not in layout.slots:
            return None

        class MethodTemplate(templates.AbstractTemplate):
            key = (BlockType, name)

            def generic(self, args: Any, keywords: Any) -> Any:
                if slot := layout.slots.get(name):
                    return _type_slot_call(self.context, block_type, slot, args, keywords)
                method_type = _get_method_type(layout.methods[name])
                arguments = (block_type, *args)
                return method_type.get_call_type(self.context, arguments, keywords).as_method()

        return types.BoundFunction(MethodTemplate, block_type)


def _type_slot_call(
    context: Any, block_type: BlockType, slot: SlotLayout, args: Any, keywords: Any
) -> Any:
    """Return the declared signature, after checking that each argument converts to it."""
    try:
        arguments = slot.python_signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise numba.TypingError(str(error)) from None
    for name, expected in zip(slot.python_signature.parameters, slot.argument_types, strict=True):
        if name in arguments and context.can_convert(arguments[name], expected) is None:
            raise numba.TypingError(f"{name}: expected {expected}, got {arguments[name]}")
    signature = templates.signature(slot.result_type, *slot.argument_types, recvr=block_type)
    return signature.replace(pysig=slot.python_signature)


@cache
def _register_method_name(name: str) -> None:
    @lower_builtin((BlockType, name), BlockType, types.VarArg(types.Any))
    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        layout = get_layout(signature.args[0])
        if slot := layout.slots.get(name):
            result_type = get_c_result_type(slot.result_type)
            function_type = ir.FunctionType(
                context.get_value_type(result_type), [argument.type for argument in args]
            )
            pointer = _get_word_pointer(builder, args[0], slot.offset, function_type.as_pointer())
            result = builder.call(_load_constant(builder, pointer), args)
            return context.cast(builder, result, result_type, slot.result_type)
        function = context.get_function(_get_method_type(layout.methods[name]), signature)
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, args)


def _get_word_pointer(builder: Any, block: Any, offset: int, value_type: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(block, [WORD(offset)]), value_type.as_pointer())


@imputils.lower_getattr_generic(BlockType)
def _lower_getattr(context: Any, builder: Any, block_type: BlockType, block: Any, name: str) -> Any:
    field = get_layout(block_type).fields[name]
    if not field.is_assignable:
        return _load_value(context, builder, block, field.numba_type, field.offset)
    pointer = _get_word_pointer(
        builder, block, field.offset, context.get_data_type(field.numba_type)
    )
    value = _tag_field_access(builder, builder.load(pointer), name)
    return context.data_model_manager[field.numba_type].from_data(builder, value)


def _tag_field_access(builder: Any, instruction: Any, name: str) -> Any:
    """Tell LLVM that state fields with different names never alias."""
    module = builder.module
    field_type = module.add_metadata([name, module.add_metadata(["block fields"]), WORD(0)])
    instruction.set_metadata("tbaa", module.add_metadata([field_type, field_type, WORD(0)]))
    return instruction


def _load_constant(builder: Any, pointer: Any) -> Any:
    """Load a word that compiled code cannot change, so that LLVM may keep it in a register."""
    instruction = builder.load(pointer)
    instruction.set_metadata("invariant.load", builder.module.add_metadata([]))
    return instruction


def _get_word_count(numba_type: Any) -> int:
    if isinstance(numba_type, types.BaseTuple):
        return sum(map(_get_word_count, numba_type))
    return 1 + getattr(numba_type, "ndim", 0)


def _load_value(context: Any, builder: Any, block: Any, numba_type: Any, offset: int) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        members = []
        for member_type in numba_type:
            members.append(_load_value(context, builder, block, member_type, offset))
            offset += _get_word_count(member_type)
        return context.make_tuple(builder, numba_type, members)
    if isinstance(numba_type, types.Array):
        array = context.make_array(numba_type)(context, builder)
        shape = [
            _load_constant(builder, _get_word_pointer(builder, block, offset + 1 + axis))
            for axis in range(numba_type.ndim)
        ]
        item_size = WORD(numba_type.dtype.bitwidth // 8)
        strides = [item_size]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        data = _load_constant(builder, _get_word_pointer(builder, block, offset, array.data.type))
        return populate_array(array, data, shape, strides, item_size, meminfo=None)._getvalue()
    if numba_type == GENERATOR:
        # The word points to NumPy's bitgen_t: the state, then three function pointers.
        bitgen = _load_constant(
            builder, _get_word_pointer(builder, block, offset, WORD.as_pointer())
        )
        generator = cgutils.create_struct_proxy(numba_type)(context, builder)
        bit_generator_type = context.data_model_manager[numba_type].get_type("bit_generator")
        bit_generator = cgutils.create_struct_proxy(bit_generator_type)(context, builder)
        names = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")
        for index, name in enumerate(names):
            setattr(
                bit_generator,
                name,
                _load_constant(builder, _get_word_pointer(builder, bitgen, index)),
            )
        generator.bit_generator = bit_generator._getvalue()
        return generator._getvalue()
    pointer = _get_word_pointer(builder, block, offset, context.get_data_type(numba_type))
    return context.data_model_manager[numba_type].from_data(
        builder, _load_constant(builder, pointer)
    )


@imputils.lower_setattr_generic(BlockType)
def _lower_setattr(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    numba_type, offset, is_assignable = get_layout(signature.args[0]).fields[name]
    if not isinstance(numba_type, types.Number | types.Boolean):
        raise numba.TypingError(f"compiled code cannot replace {name}; assign to its items")
    if not is_assignable:
        raise numba.TypingError(
            f"compiled code assigns to the constant field {name}; annotate it as State[...]"
        )
    value = context.cast(builder, args[1], signature.args[1], numba_type)
    pointer = _get_word_pointer(builder, args[0], offset, context.get_data_type(numba_type))
    data = context.data_model_manager[numba_type].as_data(builder, value)
    _tag_field_access(builder, builder.store(data, pointer), name)


@intrinsic
def _load_length(_context: Any, blocks: BlockTupleType) -> Any:
    return types.int64(blocks), lambda _context, builder, _signature, args: _load_constant(
        builder, args[0]
    )


@intrinsic
def _load_item(_context: Any, blocks: BlockTupleType, index: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _load_constant(builder, builder.gep(args[0], [builder.add(args[1], WORD(1))]))
        return builder.inttoptr(address, WORD.as_pointer())

    return blocks.item_type(blocks, types.int64), generate_code


overload(len)(
    lambda blocks: (
        (lambda blocks: _load_length(blocks)) if isinstance(blocks, BlockTupleType) else None
    )
)
overload(operator.getitem)(
    lambda blocks, index: (
        (lambda blocks, index: _load_item(blocks, index))
        if isinstance(blocks, BlockTupleType)
        else None
    )
)


@lower_builtin(PythonFunctionType, PythonFunctionType, types.VarArg(types.float64))
def _lower_python_call(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    """Call a Python object. The result is NaN if it raises, or if an exception is pending."""
    python = context.get_python_api(builder)
    output = cgutils.alloca_once_value(builder, DOUBLE(float("nan")))
    with builder.if_then(builder.not_(python.c_api_error())):
        boxed = [python.float_from_double(argument) for argument in args[1:]]
        result = python.call_function_objargs(builder.bitcast(args[0], python.pyobj), boxed)
        with builder.if_then(cgutils.is_not_null(builder, result)):
            value = python.float_as_double(result)
            with builder.if_then(builder.not_(python.c_api_error())):
                builder.store(value, output)
        for reference in (*boxed, result):
            python.decref(reference)
    return builder.load(output)
