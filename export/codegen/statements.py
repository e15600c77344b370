"""Translation of Python statements."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from .expressions import ExpressionTranslator, require_scalar
from .nodes import (
    Break,
    Continue,
    Element,
    For,
    Function,
    If,
    Invoke,
    Literal,
    Return,
    Variable,
    While,
    collect_reads,
    collect_writes,
    ends_with_jump,
)
from .operations import convert_type, create_operation, get_constant
from .source import TranslationError
from .symbols import ArrayView, Value, is_expression


class StatementTranslator(ExpressionTranslator):
    """Appends to `scope.body`. `result` declares the return type and the outputs."""

    result: Function

    def translate_block(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            body = self.scope.body
            if ends_with_jump(body):
                return
            first_index = len(body)
            try:
                self._translate_statement(node)
            except TranslationError as error:
                error.add_note(f"{Path(self.function.__code__.co_filename).name}:{node.lineno}")
                raise
            if len(body) > first_index:
                comments = self.source.get_comment(node), body[first_index].comment
                body[first_index].comment = "\n".join(dict.fromkeys(filter(None, comments)))

    def _translate_statement(self, node: ast.stmt) -> None:
        scope = self.scope
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                result = self.translate_value(value)
                if isinstance(result, Variable):  # dead-code elimination leaves only the call
                    scope.store_temporary("unused", scope.inline_last_call(result))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._translate_branches(value, lambda result: self._assign_value(target, result))
            case ast.Assign([first, *others], value):
                self._assign_value(first, self.translate_value(value))
                for target in others:
                    self._assign_value(target, self.translate_value(first))
            case ast.AugAssign(target, operator, value):
                operands = self.translate_values([target, value])
                self._assign_value(target, self.apply_operator(operator, *operands))
            case ast.If(test, body, else_body):
                self._translate_if(
                    test,
                    lambda: self.translate_block(body),
                    lambda: self.translate_block(else_body),
                )
            case ast.While(orelse=[]):
                self._translate_while(node)
            case ast.For(orelse=[]):
                self._translate_for(node)
            case ast.Return(None):
                scope.body.append(Return())
            case ast.Return(ast.expr() as value):
                self._translate_branches(value, self._return_value)
            case ast.Break():
                scope.body.append(Break())
            case ast.Continue():
                scope.body.append(Continue())
            case _:
                raise TranslationError(f"the statement `{ast.unparse(node).splitlines()[0]}`")

    def _translate_branches(self, node: ast.expr, use_value: Callable[[Value], None]) -> None:
        """Pass each alternative of a conditional expression to `use_value`, in its own branch."""
        if isinstance(node, ast.IfExp):
            self._translate_if(
                node.test,
                lambda: self._translate_branches(node.body, use_value),
                lambda: self._translate_branches(node.orelse, use_value),
            )
        else:
            use_value(self.translate_value(node))

    def _translate_if(
        self, test: ast.expr, translate_then: Callable[[], None], translate_else: Callable[[], None]
    ) -> None:
        scope, condition = self.scope, self.translate_condition(test)
        if (is_true := get_constant(condition)) is not None:
            return translate_then() if is_true else translate_else()
        with scope.open_branch() as then_body:
            translate_then()
        with scope.open_branch() as else_body:
            translate_else()
        return scope.body.append(If(condition, then_body, else_body))

    def _assign_value(self, target: ast.expr, value: Value) -> None:
        scope = self.scope
        match target, value:
            case ast.Tuple(targets), tuple(values):
                self._assign_tuple(targets, list(values))
            case ast.Name(name), ArrayView() as view:
                view = view.replace_variable_indices(
                    lambda role, index: scope.store_temporary(f"{name}_{role}", index)
                )
                scope.bind_reference(name, view)
            case ast.Name(name), _ if is_expression(value):
                scope.append_assignment(scope.declare_local(name, value.type), value)
            case ast.Name(name), _ if not (
                isinstance(value, tuple) and any(map(is_expression, value))
            ):
                scope.bind_reference(name, value)
            case ast.Attribute() | ast.Subscript(), _:
                saved, first_index = [value], len(scope.body)
                if not isinstance(variable := self.translate_value(target), Variable | Element):
                    raise TranslationError("an assignment to a whole array or block")
                scope.preserve_values(saved, first_index)
                scope.append_assignment(variable, require_scalar(saved[0]))
            case _:
                raise TranslationError(f"the assignment to `{ast.unparse(target)}`")

    def _assign_tuple(self, targets: list[ast.expr], values: list[Value]) -> None:
        scope = self.scope
        match scope.body:
            case [*_, Invoke(call) as last] if list(call.outputs) == values:
                outputs = tuple(
                    scope.declare_local(target.id, output.type)
                    for target, output in zip(targets, call.outputs, strict=True)
                    if isinstance(target, ast.Name)
                )
                types = [output.type for output in dict.fromkeys(outputs)]
                if types == [output.type for output in call.outputs]:
                    last.call = replace(call, outputs=outputs)
                    scope.invalidate_values(output.name for output in outputs)
                    return
        scope.temporaries.difference_update(values)  # their calls must precede every assignment
        for target in targets:
            first_index = len(scope.body)
            self._assign_value(target, values.pop(0))
            scope.preserve_values(values, first_index)

    def _return_value(self, value: Value) -> None:
        scope, result = self.scope, self.result
        if isinstance(value, tuple) and result.outputs:
            for output, item in zip(result.outputs, value, strict=True):
                scope.append_assignment(output, require_scalar(item))
            scope.body.append(Return())
        elif result.return_type:
            value = require_scalar(value)
            if value.type is result.return_type:
                value = scope.inline_last_call(value)
            scope.body.append(Return(convert_type(value, result.return_type)))
        elif value is None:
            scope.body.append(Return())
        else:
            raise TranslationError("a return value without the annotation float, int or bool")

    def _translate_while(self, node: ast.While) -> None:
        scope = self.scope
        with scope.open_branch() as entry:
            entry_condition = self.translate_condition(node.test)
        if not entry and get_constant(entry_condition) is False:
            return
        scope.invalidate_values(list_assigned_names(node))
        with scope.open_branch() as body:
            condition = self.translate_condition(node.test)
            if body:
                body.append(If(create_operation("not", condition), [Break()], []))
                condition = Literal(True)
            self.translate_block(node.body)
        scope.body.append(While(condition, body))

    def _translate_for(self, node: ast.For) -> None:
        match node.iter, node.target:
            case ast.Call(ast.Name("range"), arguments), ast.Name(name):
                self._translate_range(node, name, self.translate_values(arguments))
            case ast.Call(ast.Name("enumerate"), [sequence]), _:
                items = enumerate(self._preserve_items(sequence))
                self._unroll_loop(node, [(Literal(index), item) for index, item in items])
            case sequence, _:
                self._unroll_loop(node, self._preserve_items(sequence))

    def _preserve_items(self, node: ast.expr) -> list[Value]:
        if not isinstance(items := self.translate_value(node), tuple):
            raise TranslationError("a loop over something other than a range or a tuple")
        return [
            self.scope.store_temporary("item", item) if is_expression(item) else item
            for item in items
        ]

    def _unroll_loop(self, node: ast.For, items: Sequence[Value]) -> None:
        if items and _has_loop_jump(node.body):
            raise TranslationError("`break` or `continue` in a loop over a tuple")
        for item in items:
            self._assign_value(node.target, item)
            self.translate_block(node.body)

    def _translate_range(self, node: ast.For, name: str, arguments: list[Value]) -> None:
        scope, bounds = self.scope, [convert_type(require_scalar(each), int) for each in arguments]
        start, stop, step = [*[Literal(0)] * (len(bounds) == 1), *bounds, Literal(1)][:3]
        first, last, increment = map(get_constant, (start, stop, step))
        if not increment:
            raise TranslationError("a range with a variable step")
        if first is not None and last is not None:
            indices = range(int(first), int(last), int(increment))
            is_single = len(indices) == 1 and not _has_loop_jump(node.body)
            if not indices or is_single or self._has_tuple_index(node, name):
                return self._unroll_loop(node, [Literal(index) for index in indices])
        if name in list_assigned_names(*node.body):
            raise TranslationError(f"an assignment to the loop's counter {name}")
        if (counter := scope.declare_local(name, int)).type is not int:
            raise TranslationError(f"the use of {name} as both a counter and a real number")
        scope.invalidate_values(list_assigned_names(node))
        with scope.open_branch() as body:
            self.translate_block(node.body)
        if collect_reads([stop]) & (collect_writes(body) | {counter}):
            stop = scope.store_temporary("stop_index", stop)
        scope.body.append(For(counter, start, stop, int(increment), body))
        return scope.close_counter(name)

    def _has_tuple_index(self, node: ast.For, name: str) -> bool:
        """Return whether the counter `name` selects from a tuple of blocks, a field of `self`."""
        for child in ast.walk(node):
            match child:
                case ast.Subscript(ast.Attribute(ast.Name("self")) as owner, ast.Name(index)):
                    if index == name and isinstance(self.translate_value(owner), tuple):
                        return True
        return False


def list_assigned_names(*nodes: ast.AST) -> set[str]:
    return {
        child.id
        for node in nodes
        for child in ast.walk(node)
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
    }


def _has_loop_jump(nodes: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Break | ast.Continue)
        or (isinstance(node, ast.If) and _has_loop_jump(node.body + node.orelse))
        for node in nodes
    )
