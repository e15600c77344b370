"""The components and variables of a graph of blocks, and references to them."""

from collections import deque
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, TypeIs

import numpy as np

from ...jit import Block
from ...jit.memory import Access
from .nodes import Component, Element, Expression, Literal, ScalarType, Storage, Variable
from .operations import create_operation, get_constant
from .source import TranslationError, read_class_comment, read_field_comment

_TYPES_BY_DTYPE_KIND: dict[str, ScalarType] = {"b": bool, "i": int, "u": int, "f": float}
_ZERO = Literal(0)

type _Path = tuple[str, ...]


@dataclass(frozen=True)
class ArrayView:
    """`array[*indices][offset:]`, whose first axis has `length` items; None if that varies."""

    array: Variable
    length: int | None
    indices: tuple[Expression, ...] = ()
    offset: Expression = _ZERO

    @property
    def shape(self) -> tuple[int, ...]:
        if self.length is None:
            raise TranslationError("the length of a slice with variable bounds")
        return self.length, *self.array.shape[len(self.indices) + 1 :]

    def select_item(self, index: Expression) -> ArrayView | Element:
        """Return a row or an element. Only a constant `index` may count from the end."""
        if index.type is not int:
            raise TranslationError("an index that is not an integer")
        if (get_constant(index) or 0) < 0:
            index = create_operation("+", Literal(self.shape[0]), index)
        indices = (*self.indices, create_operation("+", self.offset, index))
        if len(indices) == len(self.array.shape):
            return Element(self.array, indices)
        return ArrayView(self.array, self.array.shape[len(indices)], indices)

    def select_slice(self, start: Expression | None, stop: Expression | None) -> ArrayView:
        bounds: list[Any] = [
            None if bound is None else get_constant(bound) for bound in (start, stop)
        ]
        length, start = None, start or Literal(0)
        if self.length is not None and get_constant(start) is not None:
            selected = range(self.length)[slice(*bounds)]
            start = Literal(selected.start)
            length = None if stop is not None and bounds[1] is None else len(selected)
        return replace(self, length=length, offset=create_operation("+", self.offset, start))

    def replace_variable_indices(self, bind: Callable[[str, Expression], Expression]) -> ArrayView:
        """Replace each index that is not constant with `bind(role, index)`."""

        def replace_index(role: str, index: Expression) -> Expression:
            return bind(role, index) if (value := get_constant(index)) is None else Literal(value)

        indices = tuple(replace_index("row", index) for index in self.indices)
        return replace(self, indices=indices, offset=replace_index("offset", self.offset))


@dataclass(frozen=True)
class PythonObject:
    """A module, class or function that the source names. `receiver` is a method's block."""

    value: Any
    receiver: Component | None = None


type Value = Expression | ArrayView | Component | PythonObject | tuple[Value, ...] | None


def is_expression(value: Value) -> TypeIs[Expression]:
    return not isinstance(value, ArrayView | Component | PythonObject | tuple | None)


class SymbolTable:
    """The variables of `root` and of the blocks that it refers to.

    A writable field whose key is in `constant_keys` is a constant.
    """

    def __init__(self, root: Block, constant_keys: Set[object]) -> None:
        self._constant_keys = constant_keys
        self.variables: dict[object, Variable] = {}
        self._writable_keys: set[object] = set()
        self.components: dict[int, Component] = {}
        paths = dict(self._walk_graph(root))
        for component, path in paths.items():
            component.name = "_".join(_shorten_path(path, list(paths.values()))) or "computer"
        self.root = self.components[id(root)]

    def _walk_graph(self, root: Block) -> Iterator[tuple[Component, _Path]]:
        queue: deque[tuple[Any, _Path]] = deque([(root, ())])
        while queue:
            instance, path = queue.popleft()
            if id(instance) in self.components:
                continue
            component = Component("", instance, read_class_comment(type(instance)))
            self.components[id(instance)] = component
            yield component, path
            for name in list_fields(instance):
                value = getattr(instance, name)
                if isinstance(value, Block) or hasattr(value, "_fields"):
                    queue.append((value, (*path, name)))
                elif isinstance(value, tuple):
                    queue += [(item, (*path, f"{name}_{i}")) for i, item in enumerate(value)]
            if isinstance(instance, Block):
                self._writable_keys.update(_list_writable_keys(instance))

    def get_member(self, component: Component, name: str) -> Value:
        """Return the field or method `name` of `component`."""
        instance = component.instance
        if name not in list_fields(instance):
            if callable(member := getattr(type(instance), name)):
                return PythonObject(member, component)
            return self.get_global(name, member)
        value = getattr(instance, name)
        if id(value) in self.components:
            return self.components[id(value)]
        if isinstance(value, tuple):
            return tuple(self.components[id(item)] for item in value)
        if not isinstance(value, int | float | np.number | np.ndarray):
            raise TranslationError(f"a field of type {type(value).__name__}")
        key = _create_key(instance, name)
        if key not in self.variables:
            is_state = key in self._writable_keys and key not in self._constant_keys
            variable = _create_variable(
                name, value, Storage.STATE if is_state else Storage.CONSTANT
            )
            variable.component, self.variables[key] = component, variable
            variable.comment = read_field_comment(type(instance), name)
        return _create_reference(self.variables[key])

    def get_global(self, name: str, value: Any, comment: str = "") -> Value:
        """Return a named constant, or a reference to a module, class or function."""
        if not isinstance(value, int | float | np.number | np.ndarray | tuple):
            return PythonObject(value)
        key = name, np.asarray(value).tobytes()
        variable = self.variables.setdefault(key, _create_variable(name, value, Storage.CONSTANT))
        variable.comment = variable.comment or comment
        return _create_reference(variable)


def list_fields(instance: Any) -> list[str]:
    return list(instance._jit_schema.fields if isinstance(instance, Block) else instance._fields)


def _list_writable_keys(block: Block) -> Iterator[object]:
    for field in block._jit_schema.fields.values():
        for leaf in field.get_leaves():
            *owners, name = leaf.name.split(".")
            if leaf.access is not Access.CONSTANT:
                yield _create_key(getattr(block, owners[0]) if owners else block, name)


def _create_key(instance: Any, name: str) -> object:
    """Two fields that refer to the same array have the same key."""
    value = getattr(instance, name)
    if isinstance(value, np.ndarray) and value.size:
        return value.ctypes.data, value.shape
    return id(instance), name


def _create_variable(name: str, value: Any, storage: Storage) -> Variable:
    array = np.array(value)
    if array.dtype.kind not in _TYPES_BY_DTYPE_KIND:
        raise TranslationError(f"{name}, which is not numeric")
    scalar_type = _TYPES_BY_DTYPE_KIND[array.dtype.kind]
    return Variable(name, scalar_type, storage, array if array.ndim else array.item(), array.shape)


def _create_reference(variable: Variable) -> Value:
    return ArrayView(variable, variable.shape[0]) if variable.shape else variable


def _shorten_path(path: _Path, paths: list[_Path]) -> _Path:
    """Return the shortest suffix of `path` with which no other of `paths` ends."""
    for length in range(1, len(path)):
        if sum(other[-length:] == path[-length:] for other in paths) == 1:
            return path[-length:]
    return path
