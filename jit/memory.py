"""The memory of a block: its words, and the schema that assigns fields and methods to them."""

import enum
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

type TypeResolver = Callable[[Any], Any]
"""Returns the Numba type of a block class."""


class Access(enum.Enum):
    """Whether compiled code may write to a field, and whether the field is state."""

    CONSTANT = enum.auto()
    STATE = enum.auto()
    BUFFER = enum.auto()


class BlockMemory:
    """The attributes of a block that fields use. The prefix avoids the names of users' fields."""

    _jit_schema: ClassVar[Schema]
    _jit_memory: array[int]
    _jit_floats: memoryview[float]  # a view of `_jit_memory`
    _jit_address: int
    _jit_initial_memory: array[int]
    _jit_reset_plans: Iterable[Any] = ()  # the plans that refer to this block's fields


class Field:
    """A descriptor that stores a value in the words from `offset`.

    Except for a scalar, the value is also in the block's `__dict__`, which keeps it alive.
    """

    scalar_type: type | None = None
    word_count = 1

    def __init__(self, name: str, annotation: Any, access: Access, offset: int) -> None:
        self.name, self.annotation, self.access, self.offset = name, annotation, access, offset
        self.initial_key = f"_jit_initial.{name}"

    def __set__(self, block: BlockMemory, value: Any) -> None:
        self.assign_value(block, value)
        span = slice(self.offset, self.offset + self.word_count)
        block._jit_initial_memory[span] = block._jit_memory[span]
        for plan in block._jit_reset_plans:
            plan.is_valid = False

    def assign_value(self, block: BlockMemory, value: Any) -> None:
        """Validate and store `value`, and save it as the initial value if it is state."""
        block.__dict__[self.name] = value
        self.write_memory(block, value)

    def write_memory(self, block: BlockMemory, value: Any) -> None:
        """Encode a validated `value` in the block's words."""
        raise NotImplementedError

    def get_numba_type(self, resolve_type: TypeResolver) -> Any:
        raise NotImplementedError

    def get_leaves(self) -> list[Field]:
        """Return this field, or the members of a named tuple."""
        return [self]

    def create_type_error(self, block: BlockMemory, expected: str, actual: object) -> TypeError:
        return TypeError(f"{type(block).__name__}.{self.name}: expected {expected}, got {actual}")


class MethodSlot(NamedTuple):
    """A word that holds the address of a method, and the interface's declaration of the method."""

    offset: int
    declaration: Callable[..., Any]


@dataclass
class Schema:
    """The fields and method slots of a class. A subclass appends to the layout of its base."""

    is_interface: bool = False
    fields: dict[str, Field] = field(default_factory=dict)
    slots: dict[str, MethodSlot] = field(default_factory=dict)
    required_names: set[str] = field(default_factory=set)
    # The first word is unused: it gives a block without fields an address.
    default_memory: array[int] = field(default_factory=lambda: array("q", [0]))

    def get_leaves[F: Field](self, field_class: type[F]) -> list[F]:
        """Return the fields and named-tuple members that are instances of `field_class`."""
        leaves = (leaf for item in self.fields.values() for leaf in item.get_leaves())
        return [leaf for leaf in leaves if isinstance(leaf, field_class)]
