"""Construction of operations: type promotion and constant folding."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .nodes import (
    Element,
    Expression,
    KnownLocal,
    Literal,
    Operation,
    Scalar,
    ScalarType,
    Storage,
    Variable,
)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PREDICATES = ("isnan", "isinf", "isfinite")
REAL_FUNCTIONS = (
    *("sqrt", "pow", "exp", "expm1", "log", "erf", "erfc", "floor"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
)

_EVALUATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "neg": operator.neg,
    "//": operator.floordiv,
    "%": operator.mod,
    "float": float,
    "int": int,
    "abs": abs,
    "min": min,
    "max": max,
    "square": lambda value: value * value,
    **{name: getattr(math, name) for name in (*PREDICATES, *REAL_FUNCTIONS)},
}
_TYPES_BY_WIDTH: tuple[ScalarType, ...] = (bool, int, float)
_COMPLEMENTS = {"==": "!=", "!=": "=="}  # the order relations have none, because of NaN


def select_widest_type(*types: ScalarType) -> ScalarType:
    return max(types, key=_TYPES_BY_WIDTH.index)


def get_constant(expression: Expression) -> Scalar | None:
    """Return the value of `expression`, or None if it is not known before the run."""
    match expression:
        case Literal(value) | KnownLocal(value=value):
            return value
        case Variable(storage=Storage.CONSTANT):
            return expression.type(expression.value)
        case Element(Variable(storage=Storage.CONSTANT) as array, indices):
            items = array.value
            for axis, index in reversed(list(enumerate(map(get_constant, indices)))):
                if index is not None:
                    items = items.take([index], axis, mode="clip")
            is_uniform = items.size and np.all(items == items.flat[0])
            return array.type(items.flat[0]) if is_uniform else None
        case Operation(name, operands, result_type) if name in _EVALUATORS:
            values = [get_constant(operand) for operand in operands]
            try:
                return None if None in values else result_type(_EVALUATORS[name](*values))
            except ArithmeticError, ValueError:  # such as 1/0 in a branch that is never taken
                return None
    return None


def convert_type(expression: Expression, target_type: ScalarType) -> Expression:
    if expression.type is target_type:
        return expression
    if target_type is bool:
        return create_operation("!=", expression, Literal(0))
    return _fold_constants(Operation(target_type.__name__, (expression,), target_type))


def create_operation(name: str, *operands: Expression) -> Expression:
    """Return the operation `name`, with its operands converted to a common type as by Numba."""
    operand_type = select_widest_type(*(operand.type for operand in operands))
    if name in ("and", "or", "not"):
        return _create_logical_operation(name, [convert_type(each, bool) for each in operands])
    if name in ("/", *PREDICATES, *REAL_FUNCTIONS):
        operand_type = float
    elif name not in ("==", "!="):
        operand_type = select_widest_type(operand_type, int)
    operands = tuple(convert_type(operand, operand_type) for operand in operands)
    if operand_type is int and name in ("+", "-"):
        if get_constant(operands[1]) == 0:
            return operands[0]
        if get_constant(operands[0]) == 0 and name == "+":
            return operands[1]
    is_test = name in (*COMPARISONS, *PREDICATES)
    return _fold_constants(Operation(name, operands, bool if is_test else operand_type))


def _create_logical_operation(name: str, operands: list[Expression]) -> Expression:
    if name == "not":
        match operands[0]:
            case Operation("not", (operand,)):
                return operand
            case Operation("==" | "!=" as comparison, compared):
                return _fold_constants(Operation(_COMPLEMENTS[comparison], compared, bool))
    else:
        for operand, other in (operands, reversed(operands)):
            if (value := get_constant(operand)) is not None:
                return Literal(value) if value == (name == "or") else other
    return _fold_constants(Operation(name, tuple(operands), bool))


def _fold_constants(operation: Operation) -> Expression:
    """Real arithmetic on named constants is kept, since the names explain it."""
    has_names = not all(isinstance(operand, Literal) for operand in operation.operands)
    if (operation.type is float and has_names) or (value := get_constant(operation)) is None:
        return operation
    return Literal(value)
