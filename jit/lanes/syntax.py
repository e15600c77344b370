"""The syntax trees of functions, and their properties."""

import ast
import inspect
import operator
import textwrap
from functools import cache
from types import FunctionType
from typing import Any

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Eq: operator.eq,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.NotEq: operator.ne,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
}
_CHEAP_FUNCTIONS = frozenset(("min", "max", "abs", "len", "float", "math.isnan", "math.isfinite"))
EXITS = (ast.Return, ast.Break, ast.Continue)


@cache
def parse_function(function: FunctionType) -> list[ast.stmt]:
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return list(definition.body)


@cache
def is_cheap(*nodes: ast.AST) -> bool:
    """Return whether `nodes` can be evaluated in any lane, faster than a test of the mask."""
    return not any(
        isinstance(node, ast.Subscript | ast.Mod | ast.Pow)
        or (isinstance(node, ast.Call) and ast.unparse(node.func) not in _CHEAP_FUNCTIONS)
        for root in nodes
        for node in ast.walk(root)
    )


@cache
def is_innermost(loop: ast.For) -> bool:
    nodes = (node for statement in loop.body for node in ast.walk(statement))
    return not any(
        isinstance(node, (ast.For, ast.While, *EXITS))
        or (isinstance(node, ast.Name) and node.id == "compute_dot_product")
        for node in nodes
    )
