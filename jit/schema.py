"""Derivation of a block class's schema, interfaces and methods from its definition."""

import inspect
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, get_origin

from .fields import BlockField, create_field
from .memory import BlockMemory, MethodSlot, Schema


def create_schema(cls: type, base: Schema, is_interface: bool) -> Schema:
    """Return `base` extended by the fields, defaults and interface methods that `cls` declares."""
    memory, namespace = base.default_memory[:], vars(cls)
    schema = Schema(
        is_interface, dict(base.fields), dict(base.slots), set(base.required_names), memory
    )
    if is_interface:
        for name, member in namespace.items():
            if inspect.isfunction(member) and not name.startswith("_") and name not in base.slots:
                schema.slots[name] = MethodSlot(len(memory), member)
                memory.append(0)
    for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
        if ClassVar in (annotation, get_origin(annotation)):
            continue
        declared = create_field(name, annotation, len(memory))
        if (inherited := base.fields.get(name)) is None:
            schema.fields[name] = declared
            schema.required_names.add(name)
            memory.extend([0] * declared.word_count)
        elif isinstance(inherited, BlockField) and issubclass(
            declared.annotation, inherited.annotation
        ):
            # Narrowing an interface to one implementation lets the compiler inline its methods.
            schema.fields[name] = create_field(name, annotation, inherited.offset)
        elif (inherited.annotation, inherited.access) != (declared.annotation, declared.access):
            raise TypeError(f"{cls.__name__}.{name}: an inherited field must keep its annotation")
    for name, item in schema.fields.items():
        if item.scalar_type and name in namespace:
            encoded = array("d" if item.scalar_type is float else "q", [namespace[name]])
            memory[item.offset] = array("q", encoded.tobytes())[0]
            schema.required_names.discard(name)
    return schema


def list_interfaces(cls: type[BlockMemory]) -> list[Any]:
    """Return the base classes of `cls` that are interfaces."""
    schemas = {base: vars(base).get("_jit_schema") for base in cls.__mro__[1:]}
    return [base for base, schema in schemas.items() if schema and schema.is_interface]


@cache
def list_methods(cls: type[BlockMemory]) -> dict[str, Callable[..., Any]]:
    """Return the methods that compiled code can inline: none if `cls` is an interface."""
    members = {name: item for base in cls.__mro__[::-1] for name, item in vars(base).items()}
    return {
        name: member
        for name, member in sorted(members.items())
        if inspect.isfunction(member)
        and not str(member.__module__).startswith(f"{__package__}.")  # not those of Block itself
        and not cls._jit_schema.is_interface
    }


@cache
def get_annotations(method: Callable[..., Any]) -> tuple[Any, dict[str, Any]]:
    """Return the annotation of the result, and that of each parameter after `self`."""
    annotations = inspect.get_annotations(method, eval_str=True)
    names = method.__code__.co_varnames[1 : method.__code__.co_argcount]
    return annotations.get("return", float), {name: annotations.get(name, float) for name in names}
