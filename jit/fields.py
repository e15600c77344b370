"""The fields of a block: their annotations, and their encoding in 8-byte words."""

import ctypes
import inspect
from array import array
from collections.abc import Callable
from typing import Any, get_args, get_origin

import numpy as np
lazy from numba.core import types

from .memory import Access, BlockMemory, Field, TypeResolver
lazy from . import lowering

type State[T] = T
"""Marks a field that changes during a run. It is saved, restored, reset and copied."""

type Buffer[T] = T
"""Marks an output or work array. It is writable and copied, but not saved, restored or reset."""

type PythonFunction = Callable[..., float]
"""A field that compiled code calls with floats. If the function raises, the result is NaN, and the
exception propagates when the compiled code returns to Python."""

type FloatPointers = Any
"""A constant field that Python assigns (block, field name) pairs. Compiled code sees an array of
addresses, and reads each float field with `load_float`."""

SCALAR_TYPES: dict[Any, str] = {float: "float64", int: "int64", bool: "boolean"}
"""The name of each scalar's Numba type."""

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ScalarField(Field):
    """A float, int or bool."""

    def __init__(self, name: str, annotation: Any, access: Access, offset: int) -> None:
        super().__init__(name, annotation, access, offset)
        self.scalar_type = annotation
        self.view_name = "_jit_floats" if annotation is float else "_jit_memory"
        self.is_state = access is Access.STATE

    def __get__(self, block: BlockMemory | None, _owner: type) -> Any:
        if block is None:
            return self
        return self.annotation(block.__dict__[self.view_name][self.offset])

    def __set__(self, block: BlockMemory, value: Any) -> None:
        block.__dict__[self.view_name][self.offset] = self.annotation(value)
        if not self.is_state:
            block._jit_initial_memory[self.offset] = block._jit_memory[self.offset]

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        block.__dict__[self.view_name][self.offset] = self.annotation(value)

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return getattr(types, SCALAR_TYPES[self.annotation])


class ArrayField(Field):
    """A C-contiguous array: its address, then its shape."""

    def __init__(self, name: str, annotation: Any, access: Access, offset: int) -> None:
        super().__init__(name, annotation, access, offset)
        dtype_name, self.dimension_count = annotation.__metadata__
        self.dtype, self.word_count = np.dtype(dtype_name), 1 + self.dimension_count
        self.is_state = self.access is Access.STATE

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        value = np.ascontiguousarray(value, self.dtype)
        if value.ndim != self.dimension_count:
            raise self.create_type_error(block, f"ndim={self.dimension_count}", value.ndim)
        if self.access is not Access.CONSTANT and not value.flags.writeable:
            value = value.copy()
        block.__dict__[self.name] = value
        self.write_memory(block, value)
        if self.is_state:
            block.__dict__[self.initial_key] = value.tobytes()

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        memory, offset = block._jit_memory, self.offset
        if value.flags.writeable and value.size:  # three times as fast as `ctypes.data`
            memory[offset] = ctypes.addressof(ctypes.c_char.from_buffer(value))
        else:
            memory[offset] = value.ctypes.data
        for length in value.shape:
            offset += 1
            memory[offset] = length

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        is_constant = self.access is Access.CONSTANT
        item_type = getattr(types, self.dtype.name)
        return types.Array(item_type, self.dimension_count, "C", readonly=is_constant)


class GeneratorField(Field):
    """A NumPy `Generator`, which is always state: the address of its `bitgen_t`."""

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        super().assign_value(block, value)
        block.__dict__[self.initial_key] = value.bit_generator.state

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        capsule = value.bit_generator.capsule
        block._jit_memory[self.offset] = _get_capsule_pointer(capsule, b"BitGenerator")

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return lowering.GENERATOR


class FunctionField(Field):
    """A Python callable: the address of the object."""

    has_closable_functions = False
    """Whether any function in this process has had `close`; until then no graph needs a search."""

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        FunctionField.has_closable_functions |= hasattr(value, "close")
        block._jit_memory[self.offset] = id(value)

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return lowering.PYTHON_FUNCTION


class BlockField(Field):
    """Another block: its address."""

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        if not isinstance(value, self.annotation):
            raise self.create_type_error(block, self.annotation.__name__, type(value).__name__)
        block.__dict__[self.name] = value
        block._jit_memory[self.offset] = value._jit_address

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        block._jit_memory[self.offset] = value._jit_address

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return resolve_type(self.annotation)


class BlockTupleField(Field):
    """A tuple of blocks of the class `annotation`: the address of its length and its addresses."""

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        value = tuple(value)
        for item in value:
            if not isinstance(item, self.annotation):
                raise self.create_type_error(block, self.annotation.__name__, type(item).__name__)
        super().assign_value(block, value)

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        table = array("q", [len(value), *[item._jit_address for item in value]])
        block.__dict__[f"_jit_table.{self.name}"] = table
        block._jit_memory[self.offset] = table.buffer_info()[0]

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return lowering.BlockTupleType(resolve_type(self.annotation))


class FloatPointersField(Field):
    """Float fields of other blocks: the address and the length of a table of their addresses."""

    word_count = 2

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        addresses = array("q")
        for source, name in value:
            field = source._jit_schema.fields.get(name)
            if field is None or field.scalar_type is not float:
                raise TypeError(f"{type(source).__name__}.{name}: expected a float field")
            addresses.append(source._jit_address + addresses.itemsize * field.offset)
        block.__dict__[f"_jit_table.{self.name}"] = addresses
        block._jit_memory[self.offset : self.offset + 2] = array("q", addresses.buffer_info())

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        return types.Array(types.int64, 1, "C", readonly=True)


class NamedTupleField(Field):
    """A named tuple, whose members are consecutive fields named `field.member`."""

    def __init__(self, name: str, annotation: Any, access: Access, offset: int) -> None:
        super().__init__(name, annotation, access, offset)
        self.members: list[Field] = []
        self.word_count = 0
        for member_name, member_annotation in inspect.get_annotations(annotation).items():
            # Compiled code cannot assign to a member, so a scalar never inherits a mark.
            member_access = Access.CONSTANT if member_annotation in SCALAR_TYPES else access
            member = create_field(
                f"{name}.{member_name}", member_annotation, offset + self.word_count, member_access
            )
            self.members.append(member)
            self.word_count += member.word_count

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        attributes = block.__dict__
        for member, item in zip(self.members, value, strict=True):
            member.assign_value(block, item)
            if member.scalar_type is None and attributes[member.name] is not item:  # converted
                value = value._replace(**{member.name.rpartition(".")[2]: attributes[member.name]})
        attributes[self.name] = value

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        member_types = [member.get_numba_type(resolve_type) for member in self.members]
        return types.BaseTuple.from_types(member_types, self.annotation)

    def get_leaves(self) -> list[Field]:
        return [leaf for member in self.members for leaf in member.get_leaves()]


def split_mark(annotation: Any, access: Access = Access.CONSTANT) -> tuple[Any, Access]:
    """Return the type inside `State` or `Buffer`, and its access. The innermost mark applies."""
    marks: dict[Any, Access] = {State: Access.STATE, Buffer: Access.BUFFER}
    while (origin := get_origin(annotation)) in marks:
        annotation, access = get_args(annotation)[0], marks[origin]
    return annotation, access


def is_array_annotation(annotation: Any) -> bool:
    return get_origin(getattr(annotation, "__origin__", None)) in (np.ndarray, np.typing.NDArray)


def is_block_class(annotation: Any) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, BlockMemory)


def create_field(
    name: str, annotation: Any, offset: int, access: Access = Access.CONSTANT
) -> Field:
    """Return the descriptor for `annotation`, or raise TypeError if it cannot be compiled."""
    annotation, access = split_mark(annotation, access)
    field_class: type[Field]
    if annotation in (float, int, bool):
        field_class = ScalarField
        if access is Access.BUFFER or (access is Access.STATE and "." in name):
            raise TypeError(f"{name}: a scalar can only be marked as State, outside a named tuple")
    elif is_array_annotation(annotation):
        field_class = ArrayField
    elif annotation is np.random.Generator:
        field_class = GeneratorField
    elif annotation is PythonFunction:
        field_class = FunctionField
    elif annotation is FloatPointers:
        field_class = FloatPointersField
    elif is_block_class(annotation):
        field_class = BlockField
    elif get_origin(annotation) is tuple and is_block_class(get_args(annotation)[0]):
        field_class, annotation = BlockTupleField, get_args(annotation)[0]
    elif inspect.isclass(annotation) and hasattr(annotation, "_field_defaults"):
        field_class = NamedTupleField
    else:
        raise TypeError(f"{name}: a compiled field cannot be of type {annotation}")
    return field_class(name, annotation, access, offset)
