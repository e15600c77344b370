"""The Numba type of each block class, and the compilation of its methods."""

import inspect
from collections.abc import Callable
from typing import Any, cast

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from . import lowering
from .compiler import compile_c_function
from .fields import SCALAR_TYPES, ScalarField, is_array_annotation, is_block_class, split_mark
from .loader import CompilationError, MachineCode
from .memory import Access, BlockMemory
from .schema import get_annotations, list_interfaces, list_methods

_RESULT_TYPES = SCALAR_TYPES | {None: "void"}
# How Numba reports a write to a read-only array. The last is its failure on `array += x`.
_READ_ONLY_MESSAGES = ("setitem(readonly", "modify readonly", "is read-only", "attribute 'args'")

_block_types: dict[type, lowering.BlockType] = {}


def compile_method(
    cls: type[BlockMemory], name: str, declaration: Callable[..., Any]
) -> MachineCode:
    """Compile a method of `cls` to a C function with the signature of `declaration`."""
    result_type, argument_types = _resolve_signature(declaration)
    signature = lowering.get_c_result_type(result_type)(resolve_block_type(cls), *argument_types)
    try:
        return compile_c_function(getattr(cls, name), signature)
    except (CompilationError, AttributeError) as error:
        if not any(message in str(error) for message in _READ_ONLY_MESSAGES):
            raise
        raise CompilationError(
            f"{cls.__name__}.{name} writes to a constant array; "
            f"annotate the array as State[...] or Buffer[...].\n{error}"
        ) from None


def _resolve_signature(method: Callable[..., Any]) -> tuple[Any, tuple[Any, ...]]:
    """Return the Numba types of the result and of the parameters after `self`."""
    result, parameters = get_annotations(method)
    if result not in _RESULT_TYPES:
        raise TypeError(f"{method.__qualname__} must return float, int, bool or None, got {result}")
    argument_types = []
    for name, marked_annotation in parameters.items():
        annotation, access = split_mark(marked_annotation)
        if is_block_class(annotation):
            argument_types.append(resolve_block_type(annotation))
        elif is_array_annotation(annotation):
            dtype_name, dimension_count = annotation.__metadata__
            item_type, is_constant = getattr(types, dtype_name), access is Access.CONSTANT
            argument_types.append(types.Array(item_type, dimension_count, "C", is_constant))
        elif annotation in SCALAR_TYPES:
            argument_types.append(getattr(types, SCALAR_TYPES[annotation]))
        else:
            raise TypeError(
                f"{method.__qualname__}: {name} must be a float, int, bool, array or block, "
                f"got {annotation}"
            )
    return getattr(types, _RESULT_TYPES[result]), tuple(argument_types)


def resolve_block_type(cls: type[BlockMemory]) -> lowering.BlockType:
    """Return the Numba type of `cls`. It is declared on first use, for forward references."""
    with global_compiler_lock:
        if cls not in _block_types:
            # The type is registered before its layout, because a signature may refer back to it.
            _block_types[cls] = lowering.declare_block_type(f"{cls.__module__}.{cls.__qualname__}")
            try:
                lowering.define_layout(_block_types[cls], _create_layout(cls))
            except TypeError:
                del _block_types[cls]
                raise
        return _block_types[cls]


def _create_layout(cls: type[BlockMemory]) -> lowering.Layout:
    schema = cls._jit_schema
    fields = {
        name: lowering.FieldLayout(
            field.get_numba_type(resolve_block_type),
            field.offset,
            is_assignable=isinstance(field, ScalarField) and field.is_state,
        )
        for name, field in schema.fields.items()
    }
    interfaces = tuple(map(resolve_block_type, list_interfaces(cls)))
    if not schema.is_interface:
        return lowering.Layout(fields, interfaces, list_methods(cast(Any, cls)), slots={})
    slots = {}
    for name, (offset, declaration) in schema.slots.items():
        parameters = list(inspect.signature(declaration).parameters.values())[1:]
        python_signature = inspect.Signature(parameters)
        slots[name] = lowering.SlotLayout(
            offset, *_resolve_signature(declaration), python_signature
        )
    return lowering.Layout(fields, interfaces, methods={}, slots=slots)
