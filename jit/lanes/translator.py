"""Translation of Python functions, statement by statement. Every call is inlined."""

import ast
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..kernels import Kernel
from .attributes import get_attribute
from .emitter import Emitter, UnsupportedCodeError, Value, get_kind
from .flow import (
    CLEARED_FLAGS,
    LEAVES_LOOP,
    RESULT,
    SKIPS_ITERATION,
    UNDEFINED,
    ControlFlow,
)
from .layout import Layout
from .library import FUNCTIONS, SUBSTITUTES, raise_to_integer
from .storage import Storage, View
from .syntax import EXITS, OPERATORS, is_cheap, is_innermost, parse_function

MAX_UNROLLED_ITERATIONS = 48


class Translator:
    """Translates the functions of `packages`; the results of others' code cannot be guaranteed."""

    def __init__(
        self, emitter: Emitter, storage: Storage, layout: Layout, packages: Sequence[str]
    ) -> None:
        self._emitter, self._storage, self._layout = emitter, storage, layout
        self._packages, self._flow = packages, ControlFlow(emitter)
        self._globals: dict[str, Any] = {}

    def call_function(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Translate a call, and return its result."""
        if isinstance(function, MethodType):
            function, arguments = function.__func__, (function.__self__, *arguments)
        if isinstance(function, partial):
            return function(self._emitter, *arguments)
        function = SUBSTITUTES.get(function, function)
        if isinstance(function, Kernel):
            if function.options.get("fastmath"):
                raise UnsupportedCodeError(f"the order of operations in {function} is undefined")
            function = function.py_func
        if function in FUNCTIONS and not keywords:
            return FUNCTIONS[function](self._emitter, *arguments)
        is_function = isinstance(function, FunctionType) and not function.__closure__
        if not is_function or function.__module__.partition(".")[0] not in self._packages:
            raise UnsupportedCodeError(f"a call of {function}")
        bound = inspect.signature(function).bind(*arguments, **keywords)
        bound.apply_defaults()
        flow = self._flow
        caller = flow.variables, self._globals
        flow.variables = {**bound.arguments, **CLEARED_FLAGS}
        self._globals = function.__globals__
        self._run_statements(parse_function(function))
        result = flow.variables.get(RESULT)
        flow.variables, self._globals = caller
        return result

    def _run_statements(self, statements: Sequence[ast.stmt]) -> None:
        steps: list[Callable[[], None]] = []
        for index, node in enumerate(statements, 1):
            if isinstance(node, ast.If) and isinstance(node.body[-1], EXITS):
                # The remaining statements are its `else`, which saves a test of the flag.
                steps.append(partial(self._run_if, node, [*node.orelse, *statements[index:]]))
                break
            steps.append(partial(self._run_statement, node))
        self._flow.run_sequence(SKIPS_ITERATION, steps)

    def _run_if(self, node: ast.If, otherwise: Sequence[ast.stmt]) -> None:
        if_false = partial(self._run_statements, otherwise) if otherwise else None
        if_true = partial(self._run_statements, node.body)
        self._flow.run_branches(self._evaluate_condition(node.test), if_true, if_false)

    def _run_statement(self, node: ast.stmt) -> None:
        flow = self._flow
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr(value):
                self._evaluate_node(value)
            case ast.Assign(targets, value):
                result = self._evaluate_node(value)
                for target in targets:
                    self._assign_target(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign_target(target, self._evaluate_node(value))
            case ast.AugAssign(target, operation, value):
                self._assign_target(
                    target, self._evaluate_node(ast.BinOp(target, operation, value))
                )
            case ast.If():
                self._run_if(node, node.orelse)
            case ast.For(orelse=[]):
                self._run_for(node)
            case ast.While(test, body, []):
                self._run_while(test, body)
            case ast.Return(value):
                result = value and self._evaluate_node(value)
                flow.variables |= dict.fromkeys(CLEARED_FLAGS, True) | {RESULT: result}
            case ast.Break():
                flow.variables |= {SKIPS_ITERATION: True, LEAVES_LOOP: True}
            case ast.Continue():
                flow.variables[SKIPS_ITERATION] = True
            case _:
                raise UnsupportedCodeError(ast.unparse(node))

    def _run_while(self, test: ast.expr, body: Sequence[ast.stmt]) -> None:
        flow, run_body = self._flow, partial(self._run_statements, body)
        repeat_body = partial(flow.run_loop, partial(self._evaluate_condition, test), run_body)
        if isinstance(test, ast.Constant) and test.value:
            # Rejection sampling mostly ends in its first iteration, which then needs no mask.
            flow.run_sequence(LEAVES_LOOP, [partial(flow.run_iteration, run_body), repeat_body])
            flow.finish_loop()
        elif not is_cheap(test) or self._evaluate_condition(test) is not False:
            repeat_body()

    def _run_for(self, node: ast.For) -> None:
        flow, apply = self._flow, self._emitter.apply_operator

        def run_iteration(item: Any) -> None:
            self._assign_target(node.target, item)
            flow.run_iteration(partial(self._run_statements, node.body))

        def unroll_loop(items: Any) -> None:
            flow.run_sequence(LEAVES_LOOP, [partial(run_iteration, item) for item in items])
            flow.finish_loop()

        match node.iter:
            case ast.Call(ast.Name("enumerate"), [items], []):
                return unroll_loop(enumerate(self._evaluate_tuple(items)))
            case ast.Call(ast.Name("range"), arguments, []):
                bounds = [
                    self._emitter.cast_value(self._evaluate_node(each), int) for each in arguments
                ]
            case items:
                return unroll_loop(self._evaluate_tuple(items))
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if isinstance(step, Value):
            raise UnsupportedCodeError("a range whose step is not constant")
        if not isinstance(start, Value) and not isinstance(stop, Value):
            indices = range(start, stop, step)
            if len(indices) <= (MAX_UNROLLED_ITERATIONS if is_innermost(node) else 1):
                return unroll_loop(indices)
        counter = f"$counter{node.lineno}"

        def advance_counter() -> None:
            flow.variables[counter] = apply(operator.add, flow.variables[counter], step)

        flow.variables[counter] = start
        flow.run_loop(
            lambda: apply(operator.lt if step > 0 else operator.gt, flow.variables[counter], stop),
            lambda: run_iteration(flow.variables[counter]),
            advance_counter,
        )
        del flow.variables[counter]
        return None

    def _assign_target(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._flow.variables[name] = value
            case ast.Tuple(targets) if type(value) is tuple:
                for item_target, item in zip(targets, value, strict=True):
                    self._assign_target(item_target, item)
            case _:
                view = self._resolve_reference(target)
                if not isinstance(view, View) or view.shape:
                    raise UnsupportedCodeError(f"an assignment to {ast.unparse(target)}")
                self._storage.store_item(view, value, self._flow.mask)

    def _evaluate_tuple(self, node: ast.expr) -> tuple[Any, ...]:
        if type(items := self._evaluate_node(node)) is not tuple:
            raise UnsupportedCodeError(f"an iteration over {ast.unparse(node)}")
        return items

    def _evaluate_condition(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return self._evaluate_logic(node.op, node.values, self._evaluate_condition)
        return self._emitter.cast_value(self._evaluate_node(node), bool)

    def _evaluate_logic(
        self, operation: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[..., Any]
    ) -> Any:
        first, is_or = evaluate(nodes[0]), isinstance(operation, ast.Or)
        if len(nodes) == 1:
            return first
        decided = is_or if isinstance(first, Value) and first.kind is bool else first
        steps: list[Any] = [
            lambda: decided,
            partial(self._evaluate_logic, operation, nodes[1:], evaluate),
        ]
        if_true, if_false = steps if is_or else steps[::-1]
        return self._flow.choose_value(first, if_true, if_false, is_cheap(*nodes[1:]))

    def _evaluate_node(self, node: ast.expr) -> Any:
        emitter, apply = self._emitter, self._emitter.apply_operator
        match node:
            case ast.Constant(value):
                return value
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._load_reference(self._resolve_reference(node))
            case ast.Tuple(items):
                return tuple(map(self._evaluate_node, items))
            case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
                first, second = map(self._evaluate_node, (left, right))
                is_power = isinstance(operation, ast.Pow) and isinstance(second, Value)
                if is_power and (get_kind(first), get_kind(second)) == (float, int):
                    return self.call_function(raise_to_integer, first, second)
                return apply(OPERATORS[type(operation)], first, second)
            case ast.UnaryOp(ast.Not(), operand):
                return emitter.negate_condition(self._evaluate_condition(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return apply(operator.mul, self._evaluate_node(operand), -1)
            case ast.BoolOp(operation, operands):
                return self._evaluate_logic(operation, operands, self._evaluate_node)
            case ast.Compare(left, operations, others) if set(map(type, operations)) <= {
                *OPERATORS
            }:
                values = list(map(self._evaluate_node, (left, *others)))
                functions = [OPERATORS[type(operation)] for operation in operations]
                results = map(apply, functions, values[:-1], values[1:], strict=True)
                return reduce(partial(apply, operator.and_), results)
            case ast.IfExp(test, body, otherwise):
                if_true, if_false = (
                    partial(self._evaluate_node, each) for each in (body, otherwise)
                )
                condition = self._evaluate_condition(test)
                return self._flow.choose_value(
                    condition, if_true, if_false, is_cheap(body, otherwise)
                )
            case ast.Call(function, arguments, keywords):
                values = list(map(self._evaluate_node, (function, *arguments)))
                named = {str(each.arg): self._evaluate_node(each.value) for each in keywords}
                return self.call_function(*values, **named)
        raise UnsupportedCodeError(ast.unparse(node))

    def _load_reference(self, value: Any) -> Any:
        if value is UNDEFINED:
            raise UnsupportedCodeError("a variable refers to different objects on two paths")
        if isinstance(value, View) and not value.shape:
            return self._storage.load_item(value)
        if isinstance(value, np.ndarray):
            return self._storage.get_table(value)
        return value.item() if isinstance(value, np.generic) else value

    def _resolve_reference(self, node: ast.expr) -> Any:
        """Return the value of a name, attribute or subscript; for a stored number, its view."""
        match node:
            case ast.Name(name) if name in self._flow.variables:
                return self._flow.variables[name]
            case ast.Name(name):
                return eval(name, self._globals)  # resolves a lazy import
            case ast.Attribute(owner, name):
                return get_attribute(self._layout, self._evaluate_node(owner), name)
            case ast.Subscript(owner, index):
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                return reduce(self._get_item, indices, self._evaluate_node(owner))
        raise UnsupportedCodeError(ast.unparse(node))

    def _get_item(self, owner: Any, node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            if not isinstance(owner, View) or node.step or len(owner.shape) > 1:
                raise UnsupportedCodeError(f"the slice {ast.unparse(node)}")
            start, stop = (
                self._evaluate_node(each) if each else None for each in (node.lower, node.upper)
            )
            return self._storage.slice_view(owner, start, stop)
        index = self._evaluate_node(node)
        if isinstance(owner, View):
            return self._storage.index_view(owner, index)
        if isinstance(index, Value):
            raise UnsupportedCodeError("an index into a tuple is not constant")
        return owner[index]
