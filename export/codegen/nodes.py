"""The typed intermediate form, and the variables that its nodes read and write."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

type Scalar = bool | int | float
type ScalarType = type[bool] | type[int] | type[float]


class Storage(enum.Enum):
    LOCAL = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    STATE = enum.auto()
    CONSTANT = enum.auto()


@dataclass(eq=False)
class Component:
    """A block or a named tuple. Its state variables form one structure."""

    name: str
    instance: Any
    comment: str


@dataclass(eq=False)
class Variable:
    """A scalar or an array. `value` is a constant's value, or a state variable's initial value."""

    name: str
    type: ScalarType
    storage: Storage
    value: Any = None
    shape: tuple[int, ...] = ()
    component: Component | None = None
    comment: str = ""


@dataclass(frozen=True)
class Literal:
    value: Scalar

    @property
    def type(self) -> ScalarType:
        return type(self.value)


@dataclass(frozen=True)
class KnownLocal:
    """A read of a local variable whose value at that point is a constant."""

    variable: Variable
    value: Scalar

    @property
    def type(self) -> ScalarType:
        return self.variable.type


@dataclass(frozen=True)
class Element:
    array: Variable
    indices: tuple[Expression, ...]

    @property
    def type(self) -> ScalarType:
        return self.array.type


@dataclass(frozen=True)
class Operation:
    """An operator or a function of the target language. Its operands have one type."""

    operator: str
    operands: tuple[Expression, ...]
    type: ScalarType


@dataclass(frozen=True)
class Call:
    """A call with side effects is always a whole statement or the whole value of one."""

    function: Function
    arguments: tuple[Expression, ...]
    outputs: tuple[Variable, ...] = ()

    @property
    def type(self) -> ScalarType:
        assert self.function.return_type
        return self.function.return_type


type Expression = Variable | Literal | KnownLocal | Element | Operation | Call


@dataclass
class Statement:
    comment: str = field(default="", kw_only=True)


@dataclass
class Assign(Statement):
    target: Variable | Element
    value: Expression


@dataclass
class Invoke(Statement):
    call: Call


@dataclass
class If(Statement):
    condition: Expression
    body: list[Statement]
    else_body: list[Statement]


@dataclass
class While(Statement):
    condition: Expression
    body: list[Statement]


@dataclass
class For(Statement):
    """A loop as over Python's `range`. The body changes neither `counter` nor `stop`."""

    counter: Variable
    start: Expression
    stop: Expression
    step: int
    body: list[Statement]


@dataclass
class Return(Statement):
    value: Expression | None = None


@dataclass
class Break(Statement):
    pass


@dataclass
class Continue(Statement):
    pass


@dataclass(eq=False)
class Function:
    """A Python function, specialised for its block and array arguments, which `variant` names."""

    name: str
    comment: str
    inputs: list[Variable]
    body: list[Statement]
    return_type: ScalarType | None = None
    outputs: list[Variable] = field(default_factory=list)
    variant: tuple[str, ...] = ()
    is_public: bool = False

    @cached_property
    def reads(self) -> frozenset[Variable]:
        """The state variables and constants that the function or one of its callees reads."""
        return frozenset(filter(_is_global, collect_reads(self.body)))

    @cached_property
    def writes(self) -> frozenset[Variable]:
        return frozenset(filter(_is_global, collect_writes(self.body)))


@dataclass
class Unit:
    """Functions, each after its callees, and the variables that they use."""

    functions: list[Function]
    state: dict[Component, list[Variable]]
    constants: list[Variable]


type Node = Expression | Statement


def _is_global(variable: Variable) -> bool:
    return variable.storage in (Storage.STATE, Storage.CONSTANT)


def walk_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield each statement in `nodes`, and each expression that they evaluate, recursively."""
    for node in nodes:
        yield node
        yield from walk_nodes(_list_children(node))


def _list_children(node: Node) -> Iterable[Node]:
    match node:
        case KnownLocal(variable):
            return (variable,)
        case Element(array, indices):
            return array, *indices
        case Operation(operands=operands) | Call(arguments=operands):
            return operands
        case Assign(Element(indices=indices), value):
            return *indices, value
        case Assign(value=child) | Invoke(child) | Return(child) if child is not None:
            return (child,)
        case If(condition, body, else_body):
            return condition, *body, *else_body
        case While(condition, body):
            return condition, *body
        case For(counter, start, stop, _, body):
            return counter, start, stop, *body
    return ()


def collect_reads(nodes: Iterable[Node]) -> set[Variable]:
    """Return the variables that `nodes` or their callees read."""
    variables: set[Variable] = set()
    for node in walk_nodes(nodes):
        if isinstance(node, Variable):
            variables.add(node)
        elif isinstance(node, Call):
            variables |= node.function.reads
    return variables


def collect_writes(nodes: Iterable[Node]) -> set[Variable]:
    """Return the variables that `nodes` or their callees write."""
    variables: set[Variable] = set()
    for node in walk_nodes(nodes):
        variables.update(_list_targets(node))
        if isinstance(node, Call):
            variables |= node.function.writes
    return variables


def list_variables(nodes: Iterable[Node]) -> list[Variable]:
    """Return the variables that `nodes` name, without those of their callees, in order of use."""
    variables: list[Variable] = []
    for node in walk_nodes(nodes):
        variables += (node,) if isinstance(node, Variable) else _list_targets(node)
    return list(dict.fromkeys(variables))


def _list_targets(node: Node) -> tuple[Variable, ...]:
    match node:
        case Assign(Element(target)) | Assign(Variable() as target) | For(target):
            return (target,)
        case Call(outputs=outputs):
            return outputs
    return ()


def ends_with_jump(body: list[Statement]) -> bool:
    """Return whether control never reaches the end of `body`."""
    match body:
        case [*_, If(_, then_body, else_body)]:
            return ends_with_jump(then_body) and ends_with_jump(else_body)
        case [*_, Return() | Break() | Continue()]:
            return True
    return False
