"""The printer for C99."""

import math
import re
from itertools import groupby

import numpy as np

from .nodes import (
    Assign,
    Break,
    Call,
    Continue,
    For,
    Function,
    If,
    Invoke,
    Operation,
    Return,
    Scalar,
    Statement,
    Storage,
    Variable,
    While,
    collect_reads,
)
from .operations import PREDICATES, REAL_FUNCTIONS
from .printer import (
    INDENT,
    LINE_LENGTH,
    PRIMARY,
    UNARY,
    Printer,
    get_alternative,
    indent_lines,
    wrap_code,
    wrap_comment,
)

_TYPES = {bool: "bool", int: "int64_t", float: "double"}
_RESERVED = re.compile(
    "auto|bool|case|char|const|default|do|double|enum|extern|false|float|goto|inline|int|int64_t"
    "|long|register|restrict|short|signed|sizeof|static|struct|switch|true|typedef|union|unsigned"
    "|void|volatile|fabs|linux|unix|NAN|INFINITY|NULL|DOMAIN|OVERFLOW|UNDERFLOW|HUGE|M_.*|FP_.*|"
    + "|".join((*PREDICATES, *REAL_FUNCTIONS))
)


def format_comment(text: str, depth: int = 0) -> list[str]:
    lines = wrap_comment(text, LINE_LENGTH - depth * len(INDENT) - 3)
    if len(lines) <= 1:
        return [f"/* {line} */" for line in lines]
    return [f"/* {lines[0]}", *(f" * {line}".rstrip() for line in lines[1:]), " */"]


def format_literal(value: Scalar) -> str:
    if math.isfinite(value):
        return repr(value).lower()
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


class CPrinter(Printer):
    native_operations = frozenset((name, float) for name in (*PREDICATES, *REAL_FUNCTIONS))
    operators = frozendict({"and": "&&", "or": "||", "not": "!", "quotient": "/"})
    private_prefix = ""

    def is_reserved(self, identifier: str) -> bool:
        return bool(_RESERVED.fullmatch(identifier))

    def format_literal(self, value: Scalar) -> str:
        return format_literal(value)

    def format_variable(self, variable: Variable) -> str:
        if variable.storage is Storage.STATE:
            return f"state->{self.names[variable.component]}.{self.names[variable]}"
        return "*" * (variable.storage is Storage.OUTPUT) + self.names[variable]

    def format_element(self, array: str, indices: list[str]) -> str:
        return array + "".join(f"[{index}]" for index in indices)

    def format_call(self, call: Call) -> str:
        arguments = ["state"] * _uses_state(call.function)
        arguments += map(self.format_expression, call.arguments)
        arguments += (f"&{self.names[output]}" for output in call.outputs)
        return f"{self.names[call.function]}({', '.join(arguments)})"

    def format_function_operation(self, operation: Operation) -> tuple[str, int]:
        name, operands = operation.operator, operation.operands
        texts = [self.format_expression(operand, PRIMARY) for operand in operands]
        if name in ("int", "float"):
            return f"({_TYPES[operation.type]}){texts[0]}", UNARY
        if name in ("<<", ">>"):
            return f"((int64_t){texts[0]} {name} {texts[1]})", PRIMARY
        arguments = ", ".join(map(self.format_expression, operands))
        return f"{'fabs' if name == 'abs' else name}({arguments})", PRIMARY

    def format_state_members(self) -> str:
        """Return the members of the structure `laserloop_state`."""
        lines: list[str] = []
        for component, variables in self.unit.state.items():
            members = [line for each in variables for line in self._declare_variable(each, ";", 2)]
            lines += ["", *format_comment(component.comment.partition("\n\n")[0], 1), "struct {"]
            lines += [*indent_lines(members), f"}} {self.names[component]};"]
        return "\n".join(indent_lines(lines[1:]))

    def format_prototypes(self) -> str:
        lines: list[str] = []
        for function in (each for each in self.unit.functions if each.is_public):
            *signature, last = self._format_signature(function)
            lines += ["", *format_comment(function.comment), *signature, f"{last};"]
        return "\n".join(lines[1:])

    def format_definitions(self) -> str:
        lines: list[str] = []
        for component, constants in groupby(self.unit.constants, lambda each: each.component):
            if component:
                lines += ["", *format_comment(f"{component.name}: {component.comment}")]
            for constant in constants:
                ending = f" = {_format_initialiser(constant)};"
                lines += self._declare_variable(constant, ending, 0, "static const ")
        for function in self.unit.functions:
            lines += ["", *self._format_function(function)]
        return "\n".join(lines)

    def _declare_variable(
        self, variable: Variable, ending: str, depth: int, qualifiers: str = ""
    ) -> list[str]:
        dimensions = "".join(f"[{max(length, 1)}]" for length in variable.shape)
        line = f"{qualifiers}{_TYPES[variable.type]} {self.names[variable]}{dimensions}{ending}"
        comment = format_comment(variable.comment, depth)
        if len(comment) == 1 and len(line + comment[0]) + depth * len(INDENT) < LINE_LENGTH:
            return [f"{line} {comment[0]}"]
        return [*comment, *wrap_code(line, depth)]

    def _format_signature(self, function: Function) -> list[str]:
        state = f"{'' if function.writes else 'const '}laserloop_state *state"
        parameters = [state] * _uses_state(function)
        parameters += (f"{_TYPES[each.type]} {self.names[each]}" for each in function.inputs)
        parameters += (f"{_TYPES[each.type]} *{self.names[each]}" for each in function.outputs)
        result = _TYPES[function.return_type] if function.return_type else "void"
        if not function.is_public:
            result = f"static {result}"
        elif function.return_type in (bool, int):
            result = "int"
        return wrap_code(f"{result} {self.names[function]}({', '.join(parameters) or 'void'})", 0)

    def _format_function(self, function: Function) -> list[str]:
        lines = [
            f"{_TYPES[each.type]} {self.names[each]} = {format_literal(each.type(0))};"
            for each in self.list_locals(function)
        ]
        if function.is_public:
            reads = collect_reads(function.body)
            lines += [f"(void){self.names[each]};" for each in function.inputs if each not in reads]
            lines += ["(void)state;"] * (not _accesses_state(function))
        lines += [""] * bool(lines)
        self._return_cast = "(int)" * (function.is_public and function.return_type is int)
        body = [*indent_lines(lines), *self._format_block(function.body, 1)]
        return [
            *format_comment(function.comment),
            *self._format_signature(function),
            "{",
            *body,
            "}",
        ]

    def _format_block(self, body: list[Statement], depth: int) -> list[str]:
        lines: list[str] = []
        for statement in body:
            lines += format_comment(statement.comment, depth)
            lines += self._format_statement(statement, depth)
        return indent_lines(lines)

    def _format_statement(self, statement: Statement, depth: int) -> list[str]:
        text = self.format_expression
        match statement:
            case Assign(target, Operation("+" | "-" | "*" as symbol, (left, right))) if (
                left == target
            ):
                line = f"{text(target)} {symbol}= {text(right)};"
            case Assign(target, value):
                line = f"{text(target)} = {text(value)};"
            case Invoke(call):
                line = f"{text(call)};"
            case Return(None):
                line = "return;"
            case Return(value) if value:
                line = f"return {self._return_cast}{text(value, UNARY * bool(self._return_cast))};"
            case Break() | Continue():
                line = "break;" if isinstance(statement, Break) else "continue;"
            case If():
                return self._format_if(statement, "if", depth)
            case While(condition, body):
                header = wrap_code(f"while ({text(condition)}) {{", depth)
                return [*header, *self._format_block(body, depth + 1), "}"]
            case For(counter, start, stop, step, body):
                name, relation = text(counter), "<" if step > 0 else ">"
                update = {1: f"{name}++", -1: f"{name}--"}.get(step, f"{name} += {step}")
                line = f"for ({name} = {text(start)}; {name} {relation} {text(stop)}; {update}) {{"
                return [*wrap_code(line, depth), *self._format_block(body, depth + 1), "}"]
        return wrap_code(line, depth)

    def _format_if(self, statement: If, keyword: str, depth: int) -> list[str]:
        lines = wrap_code(f"{keyword} ({self.format_expression(statement.condition)}) {{", depth)
        lines += self._format_block(statement.body, depth + 1)
        if alternative := get_alternative(statement):
            return lines + self._format_if(alternative, "} else if", depth)
        if statement.else_body:
            lines += ["} else {", *self._format_block(statement.else_body, depth + 1)]
        return [*lines, "}"]


def _accesses_state(function: Function) -> bool:
    return any(each.storage is Storage.STATE for each in function.reads | function.writes)


def _uses_state(function: Function) -> bool:
    return function.is_public or _accesses_state(function)


def _format_initialiser(constant: Variable) -> str:
    def format_items(items: Scalar | list[Scalar]) -> str:
        if not isinstance(items, list):
            return format_literal(items)
        return f"{{{', '.join(map(format_items, items))}}}"

    if 0 in constant.shape:
        return format_items(np.zeros([1] * len(constant.shape), constant.type).tolist())
    return format_items(np.asarray(constant.value).tolist())
