"""The image of a graph of blocks: all its fields and arrays as one row of 8-byte words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from ..fields import ArrayField, BlockField, BlockTupleField, FunctionField, GeneratorField
from ..memory import Access, BlockMemory, Field
from .emitter import UnsupportedCodeError

MAX_ARRAY_SIZE = 1 << 16
GENERATOR_SIZE = 4

_GENERATOR_PLACEHOLDER = np.zeros(GENERATOR_SIZE, np.int64)
_KINDS: dict[Any, type] = {np.dtype(np.float64): float, np.dtype(np.int64): int}


class Snapshot(NamedTuple):
    """The words of some blocks. Graphs with an equal `structure` have the same layout."""

    structure: tuple[Any, ...]
    words: bytes


@dataclass(frozen=True, eq=False)
class Slot:
    """A scalar or an array in the image. Slots of one `group` become varying together."""

    offset: int
    shape: tuple[int, ...]
    size: int
    kind: type
    is_writable: bool
    group: int

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.size)


@cache
def _list_references(cls: Any) -> list[str]:
    """Return the names of the fields of `cls` that hold blocks, arrays or generators."""
    if functions := cls._jit_schema.get_leaves(FunctionField):
        raise UnsupportedCodeError(f"{functions[0].name} is a Python function")
    classes = ArrayField, BlockField, BlockTupleField, GeneratorField
    return [field.name for field in cls._jit_schema.get_leaves(classes)]


def _collect_objects(roots: Iterable[BlockMemory], visited: dict[int, int]) -> list[Any]:
    """Return blocks, arrays and generators depth first; an integer stands for a repeated one.

    That integer counts back from the current object, so it does not depend on earlier roots.
    """
    objects: list[Any] = []
    pending: list[Any] = list(roots)[::-1]
    while pending:
        item = pending.pop()
        if type(item) is tuple:
            objects.append(-len(item) - 1)
            pending += item
        elif (index := visited.get(id(item))) is not None:
            objects.append(len(visited) - index)
        else:
            visited[id(item)] = len(visited)
            objects.append(item)
            if isinstance(item, BlockMemory):
                pending += map(item.__dict__.get, _list_references(cast(Any, type(item))))
    return objects


def take_snapshot(roots: Iterable[BlockMemory], visited: dict[int, int]) -> Snapshot:
    """Return the words of `roots` and of all that they refer to, except the ids in `visited`.

    The words of a generator are zero. `visited` gains each object's id.
    """
    structure: list[Any] = []
    buffers: list[Any] = []
    for item in _collect_objects(roots, visited):
        if isinstance(item, BlockMemory):
            structure.append(item.__class__)
            buffers.append(item._jit_memory)
        elif isinstance(item, np.ndarray):
            if item.dtype not in _KINDS or item.size > MAX_ARRAY_SIZE:
                raise UnsupportedCodeError(f"an array of {item.size} × {item.dtype}")
            structure.append(item.shape)
            buffers.append(item)
        elif isinstance(item, np.random.Generator):
            structure.append(None)
            buffers.append(_GENERATOR_PLACEHOLDER)
        else:
            structure.append(item)
    return Snapshot(tuple(structure), b"".join(buffers))


class Layout:
    """The slot of each field in the image that `take_snapshot(roots, {})` returns."""

    def __init__(self, roots: Sequence[BlockMemory]) -> None:
        self.slots: list[Slot] = []
        self.word_count = 0
        self._scalars: dict[tuple[int, str], Slot] = {}
        self._arrays: dict[int, Slot] = {}
        self.structure = take_snapshot(roots, {}).structure
        objects = _collect_objects(roots, {})
        self.blocks = [item for item in objects if isinstance(item, BlockMemory)]
        writable_ids = {
            id(vars(block)[field.name])
            for block in self.blocks
            for field in block._jit_schema.get_leaves(ArrayField)
            if field.access is not Access.CONSTANT
        }
        for item in objects:
            if isinstance(item, BlockMemory):
                self._add_block(item)
            elif isinstance(item, np.ndarray):
                self._add_array(item, item, id(item) in writable_ids)
            elif isinstance(item, np.random.Generator):
                self._add_array(item, _GENERATOR_PLACEHOLDER, True)

    def _add_block(self, block: BlockMemory) -> None:
        start = self.word_count
        for field in block._jit_schema.get_leaves(Field):
            if kind := field.scalar_type:
                offset, is_writable = start + field.offset, field.access is Access.STATE
                slot = Slot(offset, (), 1, kind, is_writable, start if kind is float else offset)
                self._scalars[id(block), field.name] = slot
                self.slots.append(slot)
        self.word_count += len(block._jit_memory)

    def _add_array(self, owner: Any, array: Any, is_writable: bool) -> None:
        start = self.word_count
        slot = Slot(start, array.shape, array.size, _KINDS[array.dtype], is_writable, start)
        self._arrays[id(owner)] = slot
        self.slots.append(slot)
        self.word_count += array.size

    def get_scalar_slot(self, block: BlockMemory, name: str) -> Slot:
        return self._scalars[id(block), name]

    def find_array_slot(self, array_or_generator: Any) -> Slot | None:
        return self._arrays.get(id(array_or_generator))

    def get_array_slot(self, array_or_generator: Any) -> Slot:
        return self._arrays[id(array_or_generator)]
