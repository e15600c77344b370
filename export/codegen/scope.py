"""The local names of the function that is being translated, and its statements so far."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .nodes import (
    Assign,
    Call,
    Element,
    Expression,
    KnownLocal,
    Literal,
    Scalar,
    ScalarType,
    Statement,
    Storage,
    Variable,
    collect_reads,
    collect_writes,
    walk_nodes,
)
from .operations import convert_type, get_constant, select_widest_type
from .source import TranslationError
from .symbols import Value, is_expression


class TypeWidened(Exception):
    """A local variable needs a wider type, so the translation of its function must restart."""


class Scope:
    """`local_types` outlives a restart. A reference is resolved, and is never a variable."""

    def __init__(self, local_types: dict[str, ScalarType]) -> None:
        self.body: list[Statement] = []
        self.references: dict[str, Value] = {}
        self.known_values: dict[Variable, Scalar] = {}
        self.variables: dict[str, Variable] = {}
        self.temporaries: set[Variable] = set()
        self._local_types = local_types
        self._closed_counters: set[str] = set()
        self._outer_references: dict[str, Value] = {}

    def get_value(self, name: str) -> Value:
        if name in self.references:
            return self.references[name]
        if (variable := self.variables.get(name)) is None or name in self._closed_counters:
            raise TranslationError(f"a use of {name} outside the loop or branch that defines it")
        if variable in self.known_values:
            return KnownLocal(variable, self.known_values[variable])
        return variable

    def bind_reference(self, name: str, value: Value) -> None:
        if self._outer_references.get(name, value) != value:
            raise TranslationError(f"a conditional assignment to {name}")
        self.references[name] = value

    def declare_local(self, name: str, scalar_type: ScalarType) -> Variable:
        """Return the variable `name`, whose type can hold `scalar_type`."""
        if name in self._outer_references:
            raise TranslationError(f"a conditional assignment to {name}")
        self.references.pop(name, None)
        self._closed_counters.discard(name)
        scalar_type = select_widest_type(scalar_type, self._local_types.get(name, bool))
        self._local_types[name] = scalar_type
        variable = self.variables.setdefault(name, Variable(name, scalar_type, Storage.LOCAL))
        if variable.type is not scalar_type:
            raise TypeWidened
        return variable

    def close_counter(self, name: str) -> None:
        """Forbid reading a loop's counter, whose final value depends on the language."""
        self._closed_counters.add(name)

    def create_temporary(self, name: str, scalar_type: ScalarType) -> Variable:
        self.temporaries.add(variable := Variable(name, scalar_type, Storage.LOCAL))
        return variable

    def store_temporary(self, name: str, value: Expression, index: int | None = None) -> Variable:
        """Evaluate `value` before the statement at `index`; by default, after all statements."""
        variable = self.create_temporary(name, value.type)
        self.body.insert(len(self.body) if index is None else index, Assign(variable, value))
        return variable

    def inline_last_call(self, value: Expression) -> Expression:
        """If the last statement only stores a call's result in `value`, move that call here."""
        match self.body:
            case [*_, Assign(target, Call() as call)] if target is value in self.temporaries:
                self.body.pop()
                return call
        return value

    def preserve_values(self, values: list[Value], first_index: int) -> None:
        """Evaluate `values` before the statements from `first_index` on, if those change them."""
        statements = self.body[first_index:]
        for index, value in enumerate(values):
            if is_expression(value) and any(_may_change(each, value) for each in statements):
                values[index] = self.store_temporary("saved_value", value, first_index)

    def append_assignment(self, target: Variable | Element, value: Expression) -> None:
        variable = target.array if isinstance(target, Element) else target
        # The translator demotes a field to a constant only if assigning to it has no effect.
        if variable.storage is Storage.CONSTANT or value is target:
            return
        if target is variable and value.type is target.type:
            value = self.inline_last_call(value)
        value = convert_type(value, target.type)
        self.body.append(Assign(target, value))
        self.known_values.pop(variable, None)
        if variable.storage is Storage.LOCAL and (constant := get_constant(value)) is not None:
            self.known_values[variable] = constant

    def invalidate_values(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.variables:
                self.known_values.pop(self.variables[name], None)

    @contextmanager
    def open_branch(self) -> Iterator[list[Statement]]:
        """Collect statements that may not run. Values that they assign are unknown afterwards."""
        saved = self.body, self.references, self._outer_references, self.known_values
        self.body, self._outer_references = [], self.references
        self.references, self.known_values = dict(self.references), dict(self.known_values)
        yield self.body
        writes = collect_writes(self.body)
        self.body, self.references, self._outer_references, known_values = saved
        self.known_values = {key: known_values[key] for key in known_values.keys() - writes}


def _may_change(statement: Statement, value: Expression) -> bool:
    match statement:
        case Assign(Element(array, (Literal(written_index),))):
            return any(
                (isinstance(node, Call) and array in node.function.reads)
                or (
                    isinstance(node, Element)
                    and node.array is array
                    and get_constant(node.indices[0]) in (None, written_index)
                )
                for node in walk_nodes([value])
            )
    return bool(collect_writes([statement]) & collect_reads([value]))
