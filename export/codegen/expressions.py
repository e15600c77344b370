"""Translation of Python expressions. Side effects become statements, in Python's order."""

import ast
import enum
import math
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, Protocol

import numpy as np

from ...fuzzy import membership
from . import library
from .nodes import (
    Assign,
    Call,
    Component,
    Element,
    Expression,
    If,
    Literal,
    Node,
    Operation,
    ScalarType,
    walk_nodes,
)
from .operations import (
    PREDICATES,
    REAL_FUNCTIONS,
    convert_type,
    create_operation,
    get_constant,
    select_widest_type,
)
from .scope import Scope
from .source import TranslationError, read_source
from .symbols import ArrayView, PythonObject, SymbolTable, Value, is_expression

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "pow",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_CONVERSIONS: dict[Any, ScalarType] = {
    bool: bool,
    int: int,
    float: float,
    np.int64: int,
    np.uint64: int,
    np.float64: float,
}
_FUNCTIONS: dict[Any, str] = {
    **{getattr(math, name): name for name in (*PREDICATES, *REAL_FUNCTIONS)},
    abs: "abs",
    library.divide_truncating: "quotient",
    membership._compute_power: "pow",  # it approximates `pow` on the bits, only to vectorise
}
_BINARY = ("pow", "quotient")
_PARTIAL_OPERATORS = ("/", "quotient", "sqrt", "log", "pow", "exp", "asin", "acos", "int")


class Context(Protocol):
    """What the translation of one function needs from that of the whole unit."""

    symbols: SymbolTable
    native_operations: Set[tuple[str, ScalarType]]

    def translate_call(
        self, scope: Scope, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value: ...


class ExpressionTranslator:
    def __init__(self, context: Context, function: Callable[..., Any], scope: Scope) -> None:
        self.context, self.function, self.scope = context, function, scope
        self.source = read_source(function)

    def translate_scalar(self, node: ast.expr) -> Expression:
        return require_scalar(self.translate_value(node))

    def translate_condition(self, node: ast.expr) -> Expression:
        if isinstance(node, ast.BoolOp):
            return self._translate_logic(node, self.translate_condition)
        return convert_type(self.translate_scalar(node), bool)

    def translate_values(self, nodes: Iterable[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            first_index = len(self.scope.body)
            value = self.translate_value(node)
            self.scope.preserve_values(values, first_index)
            values.append(value)
        return values

    def translate_value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(bool(value) | int(value) | float(value)):
                return Literal(value)
            case ast.Name(name):
                return self._resolve_name(name)
            case ast.Attribute(owner, name):
                return self._resolve_attribute(self.translate_value(owner), name)
            case ast.Subscript(container, key):
                return self._translate_subscript(self.translate_value(container), key)
            case ast.Tuple(items):
                return tuple(self.translate_values(items))
            case ast.UnaryOp(ast.Not(), operand):
                return create_operation("not", self.translate_condition(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return create_operation("neg", self.translate_scalar(operand))
            case ast.BinOp(left, operator, right):
                return self.apply_operator(operator, *self.translate_values([left, right]))
            case ast.Compare(left, operators, comparators):
                operands = self.translate_values([left, *comparators])
                result: Expression = Literal(True)
                for index, comparison in enumerate(operators):
                    test = self.apply_operator(comparison, *operands[index : index + 2])
                    result = create_operation("and", result, test)
                return result
            case ast.BoolOp():
                return self._translate_logic(node, self._translate_boolean)
            case ast.IfExp():
                return self._translate_selection(node)
            case ast.Call():
                return self._translate_call(node)
        raise TranslationError(f"the expression `{ast.unparse(node)}`")

    def _resolve_name(self, name: str) -> Value:
        if name in self.function.__code__.co_varnames:
            return self.scope.get_value(name)
        try:
            value = eval(name, self.function.__globals__)  # this also resolves a lazy import
        except NameError:
            raise TranslationError(f"the variable {name} of an enclosing function") from None
        return self.context.symbols.get_global(name, value, self.source.get_constant_comment(name))

    def _resolve_attribute(self, owner: Value, name: str) -> Value:
        symbols = self.context.symbols
        match owner, name:
            case Component() as component, _:
                return symbols.get_member(component, name)
            case ArrayView() as view, "shape":
                return tuple(map(Literal, view.shape))
            case ArrayView() as view, "size":
                return Literal(math.prod(view.shape))
            case PythonObject(), "nan" | "inf":
                return Literal(float(name))
            case PythonObject(enum.EnumType() as enumeration), _:
                return symbols.get_global(f"{enumeration.__name__}_{name}", enumeration[name].value)
            case PythonObject(value), _:
                return symbols.get_global(name, getattr(value, name))
            case _, "value":  # of an enumeration's member
                return owner
        raise TranslationError(f"the attribute {name}")

    def _translate_subscript(self, container: Value, key: ast.expr) -> Value:
        if isinstance(container, tuple):
            if (index := get_constant(self.translate_scalar(key))) is None:
                raise TranslationError("a variable index into a tuple")
            return container[int(index)]
        if isinstance(key, ast.Slice) and key.step is None and isinstance(container, ArrayView):
            start = self.translate_scalar(key.lower) if key.lower else None
            stop = self.translate_scalar(key.upper) if key.upper else None
            return container.select_slice(start, stop)
        for item in self.translate_values(key.elts if isinstance(key, ast.Tuple) else [key]):
            if not isinstance(container, ArrayView):
                raise TranslationError("an index into a value that is not an array")
            container = container.select_item(require_scalar(item))
        return container

    def apply_operator(self, operator: ast.AST, *values: Value) -> Expression:
        left, right = map(require_scalar, values)
        name, types = _OPERATORS.get(type(operator)), {left.type, right.type}
        is_bitwise = name in ("and", "or") and types != {bool}
        if name is None or is_bitwise or (name in ("//", "%") and float in types):
            raise TranslationError(f"the operator {type(operator).__name__} on these types")
        if name == "pow" and get_constant(right) == 2:
            if left.type is not float or not isinstance(left, Operation | Call):
                return create_operation("*", left, left)
            return self._apply_function("square", left)
        return self._apply_function(name, left, right)

    def _apply_function(self, name: str, *operands: Expression) -> Expression:
        """Return an operation, or a call of its fallback if the language lacks it."""
        operation = create_operation(name, *operands)
        if not isinstance(operation, Operation) or operation.operator != name:
            return operation
        key = name, operation.operands[0].type
        if key not in library.FALLBACKS or key in self.context.native_operations:
            return operation
        if (value := get_constant(operation)) is not None:
            return Literal(value)
        fallback = library.FALLBACKS[key]
        return require_scalar(
            self.context.translate_call(self.scope, fallback, operation.operands, {})
        )

    def _translate_boolean(self, node: ast.expr) -> Expression:
        if (value := self.translate_scalar(node)).type is not bool:
            raise TranslationError("`and` or `or` on numbers, outside a condition")
        return value

    def _translate_logic(
        self, node: ast.BoolOp, translate_operand: Callable[[ast.expr], Expression]
    ) -> Expression:
        """Structured Text evaluates both operands, so one that could fail is put in a branch."""
        name, scope = "or" if isinstance(node.op, ast.Or) else "and", self.scope
        result = translate_operand(node.values[0])
        for operand_node in node.values[1:]:
            if (value := get_constant(result)) is not None:
                if value == (name == "or"):
                    break
                result = translate_operand(operand_node)
                continue
            with scope.open_branch() as branch:
                operand = translate_operand(operand_node)
            if not branch and _is_total(operand):
                result = create_operation(name, result, operand)
                continue
            result = scope.store_temporary("is_true", result)
            condition = create_operation("not", result) if name == "or" else result
            scope.body.append(If(condition, [*branch, Assign(result, operand)], []))
        return result

    def _translate_selection(self, node: ast.IfExp) -> Value:
        condition, scope = self.translate_condition(node.test), self.scope
        if (is_true := get_constant(condition)) is not None:
            return self.translate_value(node.body if is_true else node.orelse)
        with scope.open_branch() as then_body:
            then_value = self.translate_scalar(node.body)
        with scope.open_branch() as else_body:
            else_value = self.translate_scalar(node.orelse)
        result_type = select_widest_type(then_value.type, else_value.type)
        result = scope.create_temporary("selected_value", result_type)
        then_body.append(Assign(result, convert_type(then_value, result_type)))
        else_body.append(Assign(result, convert_type(else_value, result_type)))
        scope.body.append(If(condition, then_body, else_body))
        return result

    def _translate_call(self, node: ast.Call) -> Value:
        callee = self.translate_value(node.func)
        if not isinstance(callee, PythonObject):
            raise TranslationError(f"the call `{ast.unparse(node)}`")
        values = self.translate_values([*node.args, *(item.value for item in node.keywords)])
        function, arguments = callee.value, values[: len(node.args)]
        if function is len and isinstance(sized := arguments[0], ArrayView | tuple):
            return Literal(len(sized) if isinstance(sized, tuple) else sized.shape[0])
        if function in (min, max) and len(arguments) > 1:
            result, *others = map(require_scalar, arguments)
            for other in others:
                result = self._apply_function(function.__name__, result, other)
            return result
        if function in _CONVERSIONS:
            return convert_type(require_scalar(arguments[0]), _CONVERSIONS[function])
        if function in _FUNCTIONS and len(arguments) == 1 + (_FUNCTIONS[function] in _BINARY):
            result = self._apply_function(_FUNCTIONS[function], *map(require_scalar, arguments))
            return convert_type(result, int) if function is math.floor else result
        names = [str(item.arg) for item in node.keywords]
        keywords = dict(zip(names, values[len(node.args) :], strict=True))
        receivers = [callee.receiver] if callee.receiver else []
        return self.context.translate_call(self.scope, function, [*receivers, *arguments], keywords)


def require_scalar(value: Value) -> Expression:
    if not is_expression(value):
        raise TranslationError("an operation on a whole array, tuple or block")
    return value


def _is_total(root: Node) -> bool:
    """Return whether no value of the variables makes `root` raise an exception in a PLC."""
    for node in walk_nodes([root]):
        match node:
            case Element(_, indices) if None in map(get_constant, indices):
                return False
            case Operation("/" | "quotient", (_, divisor)) if get_constant(divisor):
                pass
            case Operation(name) if name in _PARTIAL_OPERATORS:
                return False
            case Call(function) if not all(map(_is_total, function.body)):
                return False
    return True
