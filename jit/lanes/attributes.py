"""The attributes of blocks, arrays and numbers in translated code."""

from enum import Enum
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

from ..fields import ArrayField, FloatPointersField, GeneratorField, NamedTupleField
from ..memory import BlockMemory, Field
from .emitter import UnsupportedCodeError, is_scalar
from .layout import Layout
from .library import ARRAY_METHODS, reinterpret_bits
from .storage import View


class _Members(NamedTuple):
    """The named tuple in a field of a block."""

    block: BlockMemory
    field: NamedTupleField


def get_attribute(layout: Layout, owner: Any, name: str) -> Any:
    """Return `owner.name`; for a field that holds numbers, its view."""
    if isinstance(owner, BlockMemory) and (field := owner._jit_schema.fields.get(name)):
        return _get_field(layout, owner, field)
    if isinstance(owner, _Members):
        index = owner.field.annotation._fields.index(name)
        return _get_field(layout, owner.block, owner.field.members[index])
    if isinstance(owner, View):
        if name in ARRAY_METHODS:
            return MethodType(ARRAY_METHODS[name], owner)
        if name != "shape":
            raise UnsupportedCodeError(f"the attribute {name} of an array")
    elif is_scalar(owner) and not isinstance(owner, Enum):
        if name != "view":
            raise UnsupportedCodeError(f"the attribute {name} of a number")
        return partial(reinterpret_bits, owner)
    return getattr(owner, name)


def _get_field(layout: Layout, block: BlockMemory, field: Field) -> Any:
    if field.scalar_type:
        return View(layout.get_scalar_slot(block, field.name), ())
    if isinstance(field, NamedTupleField):
        return _Members(block, field)
    value = vars(block)[field.name]
    if isinstance(field, ArrayField | GeneratorField):
        slot = layout.get_array_slot(value)
        return View(slot, slot.shape)
    if isinstance(field, FloatPointersField) and value:
        raise UnsupportedCodeError(f"{field.name} holds addresses")
    return value
