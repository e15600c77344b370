"""The printer for Structured Text, as in the third edition of IEC 61131-3.

It emits only types and functions. Each function declares the scalar constants that it uses, and
constant arrays are members of the state, so there are no global variables.
"""

import math
import re
from itertools import batched

from .library import FALLBACKS, INFINITE, UNDEFINED
from .nodes import (
    Assign,
    Break,
    Call,
    Continue,
    For,
    Function,
    If,
    Invoke,
    Literal,
    Operation,
    Return,
    Scalar,
    Statement,
    Storage,
    Variable,
    While,
    list_variables,
)
from .operations import create_operation
from .printer import (
    INDENT,
    LINE_LENGTH,
    PREFIX,
    PRIMARY,
    Printer,
    get_alternative,
    indent_lines,
    wrap_code,
    wrap_comment,
)

_TYPES = {bool: "BOOL", int: "DINT", float: "LREAL"}
_FUNCTIONS = {"log": "LN", "pow": "EXPT"}
_SPECIAL_VALUES = {"UNDEFINED": UNDEFINED, "INFINITE": INFINITE}

# The standard's keywords, functions, function blocks and IL operators, and those of CODESYS.
_RESERVED = re.compile(
    r"abs|abstract|acos|action|add|adr|andn?|any\w*|array|asin|at|atan2?|bit|bool|by|byte|cal\w{0,2}"
    r"|case|cd|char|class|clk|concat|configuration|constant|continue|cos|ct[ud]d?|cu|cv|date|delete"
    r"|div|do|dt|dword|els(e|if)|eno?|end_(action|case|class|for|function|if|method|program|repeat"
    r"|step|struct|type|var|while)|eq|et|exit|expt?|extends|false|final|find|for|from|function|ge|gt"
    r"|if|implements|in|indexof|ini|insert|interface|internal|interval|jmp\w{0,2}|ldn?|ldt|le|left"
    r"|len|limit|ln|log|lt|lword|max|method|mid|min|mod|move|mul|mux|namespace|ne|not|null|of|on|orn?"
    r"|overlap|override|params|persistent|pointer|priority|private|program|property|protected|pt"
    r"|public|pv|q|r|r1|ref|reference|repeat|replace|resource|ret(ain|c|cn|urn)?|right|ro[lr]|rs|s|s1"
    r"|sel|sh[lr]|sin|single|sizeof|sqrt|sr|stn?|step|w?string|struct|sub|super|tan|task|then|this"
    r"|l?time|to|l?tod|to[fn]|tp|transition|true|trunc|type|union|until|using|var(_\w+)?|while|with"
    r"|word|xorn?|u?[sdl]?int|l?real|(lower|upper)_bound|undefined|infinite",
    re.IGNORECASE,
)


def format_comment(text: str, depth: int = 0) -> list[str]:
    lines = wrap_comment(text, LINE_LENGTH - depth * len(INDENT) - 3)
    return [f"// {line}".rstrip() for line in lines]


def format_number(value: Scalar) -> str:
    """Return a literal. NaN and infinity become the finite numbers that stand for them."""
    if not isinstance(value, float):
        return str(value).upper()
    if not math.isfinite(value):
        value = UNDEFINED if math.isnan(value) else math.copysign(INFINITE, value)
    mantissa, separator, exponent = repr(value).upper().partition("E")
    return f"{mantissa}{'' if '.' in mantissa else '.0'}{separator}{exponent}"


def format_type(variable: Variable) -> str:
    ranges = ", ".join(f"0..{max(length, 1) - 1}" for length in variable.shape)
    return f"ARRAY[{ranges}] OF " * bool(ranges) + _TYPES[variable.type]


def format_fill_function(name: str, table: Variable) -> str:
    """Return a function that sets an array, which starts as zeros, to `table.value`.

    Assignments are portable, whereas the syntax and the maximum length of initialisers are not.
    """
    assignments = [
        f"items[{', '.join(map(str, index))}] := {format_number(table.value.item(index))};"
        for index in zip(*(axis.tolist() for axis in table.value.nonzero()), strict=True)
    ]
    count = 1 + (2 * max(map(len, assignments), default=0) + len(INDENT) < LINE_LENGTH)
    lines = [f"FUNCTION {name}", *_format_section("VAR_IN_OUT", [f"items : {format_type(table)};"])]
    lines += indent_lines(map(" ".join, batched(assignments or [";"], count, strict=False)))
    return "\n".join([*lines, "END_FUNCTION"])


def _format_section(keyword: str, declarations: list[str]) -> list[str]:
    return [keyword, *indent_lines(declarations), "END_VAR"] if declarations else []


class StructuredTextPrinter(Printer):
    native_operations = frozenset(key for key in FALLBACKS if key[0] in ("min", "max", "abs"))
    operators = frozendict(
        {"and": "AND", "or": "OR", "not": "NOT ", "==": "=", "!=": "<>", "quotient": "/"}
    )
    private_prefix = PREFIX

    def is_reserved(self, identifier: str) -> bool:
        return bool(_RESERVED.fullmatch(identifier))

    def format_literal(self, value: Scalar) -> str:
        if math.isfinite(value):
            return format_number(value)
        return "UNDEFINED" if math.isnan(value) else "INFINITE" if value > 0 else "-INFINITE"

    def format_variable(self, variable: Variable) -> str:
        if variable.storage is Storage.STATE:
            return f"state.{self.names[variable.component]}.{self.names[variable]}"
        return "state.tables." * bool(variable.shape) + self.names[variable]

    def format_element(self, array: str, indices: list[str]) -> str:
        return f"{array}[{', '.join(indices)}]"

    def format_call(self, call: Call) -> str:
        function = call.function
        names = (self.names[each] for each in (*function.inputs, *function.outputs))
        values = map(self.format_expression, (*call.arguments, *call.outputs))
        arguments = ["state := state"] * _uses_state(function)
        arguments += map("{} := {}".format, names, values, strict=True)
        return f"{self.names[function]}({', '.join(arguments)})"

    def format_function_operation(self, operation: Operation) -> tuple[str, int]:
        name, operand_type = operation.operator, operation.operands[0].type
        texts = [self.format_expression(operand) for operand in operation.operands]
        if name in ("<<", ">>"):
            shift = "SHL" if name == "<<" else "SHR"
            return f"DWORD_TO_DINT({shift}(DINT_TO_DWORD({texts[0]}), {texts[1]}))", PRIMARY
        if name == "int" and operand_type is float:
            name = "TRUNC"  # LREAL_TO_DINT would round
        elif name == "float" and operand_type is bool:
            return f"DINT_TO_LREAL(BOOL_TO_DINT({texts[0]}))", PRIMARY
        elif name in ("int", "float"):
            name = f"{_TYPES[operand_type]}_TO_{_TYPES[operation.type]}"
        return f"{_FUNCTIONS.get(name, name.upper())}({', '.join(texts)})", PRIMARY

    @property
    def tables(self) -> list[Variable]:
        return [constant for constant in self.unit.constants if constant.shape]

    def format_types(self) -> str:
        """Return a structure for each component, and `laserloop_state`, which contains them."""
        structures = {
            self.names[component]: (component.comment, variables)
            for component, variables in self.unit.state.items()
        }
        if self.tables:
            structures["tables"] = "Constant arrays.", self.tables
        lines: list[str] = []
        for name, (comment, variables) in structures.items():
            members = [line for each in variables for line in self._declare_variable(each)]
            lines += [*format_comment(comment), *_format_structure(f"{name}_state", members), ""]
        members = [f"{name} : {PREFIX}{name}_state;" for name in structures]
        return "\n".join(lines + _format_structure("state", members))

    def format_functions(self) -> str:
        """Return the functions, each after those that it calls."""
        *functions, init = self.unit.functions
        texts, calls = ["\n".join(self._format_function(each, [])) for each in functions], []
        for table in self.tables:
            name = f"{PREFIX}fill_{self.names[table].lower()}"
            texts.append(format_fill_function(name, table))
            calls += wrap_code(f"{name}(items := {self.format_variable(table)});", 1)
        return "\n\n".join([*texts, "\n".join(self._format_function(init, calls))])

    def _declare_variable(self, variable: Variable) -> list[str]:
        has_value = variable.storage is Storage.CONSTANT and not variable.shape
        value = f" := {format_number(variable.value)}" if has_value else ""
        line = f"{self.names[variable]} : {format_type(variable)}{value};"
        comment = format_comment(variable.comment, 1)
        if len(comment) == 1 and len(line + comment[0]) + len(INDENT) < LINE_LENGTH:
            return [f"{line} {comment[0]}"]
        return [*comment, line]

    def _format_function(self, function: Function, first_lines: list[str]) -> list[str]:
        def declare_all(variables: list[Variable]) -> list[str]:
            return [line for each in variables for line in self._declare_variable(each)]

        name = self._function_name = self.names[function]
        body = indent_lines(first_lines) + self._format_block(function.body, 1, is_last=True)
        used = list_variables(function.body)
        constants = declare_all([e for e in used if e.storage is Storage.CONSTANT and not e.shape])
        constants += [
            f"{special} : LREAL := {format_number(value)};"
            for special, value in _SPECIAL_VALUES.items()
            if re.search(rf"\b{special}\b", "\n".join(body))
        ]
        state = [f"state : {PREFIX}state;"] * _uses_state(function)
        result = f" : {_TYPES[function.return_type]}" if function.return_type else ""
        return [
            *format_comment(function.comment),
            f"FUNCTION {name}{result}",
            *_format_section("VAR_IN_OUT", state + declare_all(function.outputs)),
            *_format_section("VAR_INPUT", declare_all(function.inputs)),
            *_format_section("VAR CONSTANT", constants),
            *_format_section("VAR", declare_all(self.list_locals(function))),
            *body,
            "END_FUNCTION",
        ]

    def _format_block(self, body: list[Statement], depth: int, is_last: bool = False) -> list[str]:
        """With `is_last`, the function ends after `body`, so that needs no RETURN."""
        lines: list[str] = []
        for statement in body:
            lines += format_comment(statement.comment, depth)
            lines += self._format_statement(statement, depth, is_last and statement is body[-1])
        return indent_lines(lines)

    def _format_statement(self, statement: Statement, depth: int, is_last: bool) -> list[str]:
        text = self.format_expression
        match statement:
            case Assign(target, value):
                line = f"{text(target)} := {text(value)};"
            case Invoke(call):
                line = f"{text(call)};"
            case Return(None):
                line = "RETURN;"
            case Return(value) if value:
                lines = wrap_code(f"{self._function_name} := {text(value)};", depth)
                return lines if is_last else [*lines, "RETURN;"]
            case Break() | Continue():
                line = "EXIT;" if isinstance(statement, Break) else "CONTINUE;"
            case If():
                return [*self._format_if(statement, "IF", depth, is_last), "END_IF;"]
            case While(condition, body):
                header = wrap_code(f"WHILE {text(condition)} DO", depth)
                return [*header, *self._format_block(body, depth + 1), "END_WHILE;"]
            case For(counter, start, stop, step, body):
                last = create_operation("-" if step > 0 else "+", stop, Literal(1))
                increment = f" BY {step}" * (step != 1)
                line = f"FOR {text(counter)} := {text(start)} TO {text(last)}{increment} DO"
                return [*wrap_code(line, depth), *self._format_block(body, depth + 1), "END_FOR;"]
        return wrap_code(line, depth)

    def _format_if(self, statement: If, keyword: str, depth: int, is_last: bool) -> list[str]:
        lines = wrap_code(f"{keyword} {self.format_expression(statement.condition)} THEN", depth)
        lines += self._format_block(statement.body, depth + 1, is_last)
        if alternative := get_alternative(statement):
            return lines + self._format_if(alternative, "ELSIF", depth, is_last)
        if statement.else_body:
            lines += ["ELSE", *self._format_block(statement.else_body, depth + 1, is_last)]
        return lines


def _format_structure(name: str, members: list[str]) -> list[str]:
    return [f"TYPE {PREFIX}{name} :", "STRUCT", *indent_lines(members), "END_STRUCT;", "END_TYPE"]


def _uses_state(function: Function) -> bool:
    variables = function.reads | function.writes
    return function.is_public or any(e.storage is Storage.STATE or e.shape for e in variables)
