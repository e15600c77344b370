"""What the printers share: identifiers, comments, operator precedence and line wrapping."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import ClassVar

from .nodes import (
    Call,
    Element,
    Expression,
    Function,
    If,
    KnownLocal,
    Literal,
    Operation,
    Scalar,
    ScalarType,
    Storage,
    Unit,
    Variable,
    list_variables,
)
from .operations import COMPARISONS

LINE_LENGTH, INDENT = 100, "    "
PREFIX = "laserloop_"

_ASCII_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "·": "*", "×": "x", "←": "<-", "→": "->", "≥": ">=", "≤": "<=", "`": ""}
    | {"±": "+/-", "²": "^2", "³": "^3", "₋": "_", "₀": "0", "₁": "1", "₂": "2", "°": "deg "}
    | {"Σ": "sum", "Δ": "d", "θ": "theta", "φ": "phi", "σ": "sigma", "τ": "tau", "λ": "lambda"}
    | {"π": "pi", "κ": "kappa", "χ": "chi", "ℓ": "l", "µ": "u", "√": "sqrt", "γ": "gamma"}
    | {"…": "...", "ĝ": "g_hat", "ŷ": "y_hat", "ρ": "rho", "ε": "epsilon"}
)
_COMMENT_DELIMITERS = re.compile(r"(?<=[/(])(?=\*)|(?<=\*)(?=[/)])|(?<=\?)(?=\?)")
_PRECEDENCES = {"or": 1, "and": 2, "+": 4, "-": 4, "*": 5, "/": 5, "quotient": 5}
_COMPARISON, UNARY, PRIMARY = 3, 6, 7


# The spaces at which a line of code may break, the most suitable first.
_BREAK_PATTERNS = tuple(
    map(
        re.compile,
        (r"(?<=[,;]) ", r" (?=\|\||&&|OR |AND )", r" (?=[<>!=]=? |[-+] )", r" (?=[*/] )"),
    )
)


def wrap_comment(text: str, width: int) -> list[str]:
    """Return lines of printable characters that cannot open or close a comment of any language."""
    lines: list[str] = []
    for paragraph in text.translate(_ASCII_SYMBOLS).split("\n\n") if text else ():
        is_preformatted = "  " in paragraph
        lines += [""] * bool(lines)
        for line in paragraph.splitlines() if is_preformatted else [paragraph]:
            printable = "".join(each if each.isprintable() else " " for each in line)
            escaped = _COMMENT_DELIMITERS.sub(" ", printable)
            lines += textwrap.wrap(escaped, width, break_on_hyphens=False)
    return lines


def get_alternative(statement: If) -> If | None:
    """Return the statement that can follow as "else if". Its comment moves into its body."""
    match statement.else_body:
        case [If(condition, [first, *others], else_body, comment=comment)]:
            first = replace(first, comment="\n".join(filter(None, (comment, first.comment))))
            return If(condition, [first, *others], else_body)
    return None


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else line for line in lines]


def wrap_code(line: str, depth: int) -> list[str]:
    """Return `line`, broken between its outermost terms to fit at the indentation level `depth`."""
    width, lines, indent = max(LINE_LENGTH - depth * len(INDENT), LINE_LENGTH // 2), [], ""
    while len(indent + line) > width:
        head = line[: width - len(indent) + 1]
        candidates = [
            (head.count("(", 0, index) - head.count(")", 0, index), rank, -index)
            for rank, pattern in enumerate(_BREAK_PATTERNS)
            for match in pattern.finditer(line, len(head) // 3, len(head) + 4)
            if (index := match.start()) < len(head)
        ]
        if not candidates:
            break
        index = -min(candidates)[2]
        lines.append(indent + line[:index])
        line, indent = line[index + 1 :], 2 * INDENT
    return [*lines, indent + line]


class Namespace:
    """Assigns identifiers that are not reserved, and that differ by more than their case."""

    def __init__(self, is_reserved: Callable[[str], bool], taken: Iterable[str] = ()) -> None:
        self._is_reserved, self._taken = is_reserved, {name.lower() for name in taken}

    def create_identifier(self, name: str) -> str:
        stem = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_") or "value"
        if self._is_reserved(stem) or stem[0].isdigit():
            stem = f"{stem}_VALUE" if stem.isupper() else f"{stem}_value"
        identifier, count = stem, 1
        while identifier.lower() in self._taken:
            count += 1
            identifier = f"{stem}_{count}"
        self._taken.add(identifier.lower())
        return identifier


class Printer:
    """Formats the expressions of `unit`. A subclass adds statements and declarations."""

    native_operations: ClassVar[Set[tuple[str, ScalarType]]]
    operators: ClassVar[Mapping[str, str]]  # those that are not spelled as in Python
    private_prefix: ClassVar[str]

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.names: dict[object, str] = {}
        global_names = Namespace(self.is_reserved, ["state"])
        for function in sorted(unit.functions, key=lambda function: not function.is_public):
            prefix = PREFIX if function.is_public else self.private_prefix
            self.names[function] = global_names.create_identifier(prefix + function.name)
        for constant in unit.constants:
            owner = f"{constant.component.name}_" if constant.component else ""
            self.names[constant] = global_names.create_identifier((owner + constant.name).upper())
        for function in unit.functions:
            used = list_variables(function.body)
            visible = [self.names[each] for each in (*unit.functions, *used) if each in self.names]
            local_variables = [*function.inputs, *function.outputs, *self.list_locals(function)]
            self._assign_names(local_variables, ["state", *visible])
        self._assign_names(unit.state, ["tables"])
        for variables in unit.state.values():
            self._assign_names(variables, [])

    def _assign_names(self, items: Iterable[Variable] | Iterable[object], taken: list[str]) -> None:
        namespace = Namespace(self.is_reserved, taken)
        self.names |= {item: namespace.create_identifier(vars(item)["name"]) for item in items}

    @staticmethod
    def list_locals(function: Function) -> list[Variable]:
        return [each for each in list_variables(function.body) if each.storage is Storage.LOCAL]

    def is_reserved(self, identifier: str) -> bool:
        raise NotImplementedError

    def format_literal(self, value: Scalar) -> str:
        raise NotImplementedError

    def format_variable(self, variable: Variable) -> str:
        raise NotImplementedError

    def format_element(self, array: str, indices: list[str]) -> str:
        raise NotImplementedError

    def format_call(self, call: Call) -> str:
        raise NotImplementedError

    def format_function_operation(self, operation: Operation) -> tuple[str, int]:
        """Return the text and the precedence of an operation that is not an infix operator."""
        raise NotImplementedError

    def format_expression(self, expression: Expression, min_precedence: int = 0) -> str:
        text, precedence = self._format_with_precedence(expression)
        return f"({text})" if precedence < min_precedence else text

    def _format_with_precedence(self, expression: Expression) -> tuple[str, int]:
        match expression:
            case Literal(value):
                return self.format_literal(value), _PRECEDENCES["-"] if value < 0 else PRIMARY
            case KnownLocal(variable) | (Variable() as variable):
                return self.format_variable(variable), PRIMARY
            case Element(array, indices):
                texts = [self.format_expression(index) for index in indices]
                return self.format_element(self.format_variable(array), texts), PRIMARY
            case Call():
                return self.format_call(expression), PRIMARY
        name, operands = expression.operator, expression.operands
        symbol = self.operators.get(name, name)
        if name == "neg":  # parenthesised inside a product, where PLCs disagree on its precedence
            return f"-{self.format_expression(operands[0], PRIMARY)}", _PRECEDENCES["-"]
        if name == "not":
            return symbol + self.format_expression(operands[0], PRIMARY), _COMPARISON
        if name in COMPARISONS:
            precedence, minima = _COMPARISON, (_COMPARISON + 1,) * 2
        elif name in ("and", "or"):
            precedence, is_chain = _PRECEDENCES[name], getattr(operands[0], "operator", "") == name
            minima = (precedence if is_chain else _COMPARISON, _COMPARISON)
        elif name in _PRECEDENCES:  # real arithmetic is not associative, so the grouping is kept
            precedence = _PRECEDENCES[name]
            minima = (precedence, precedence + 1)
        else:
            return self.format_function_operation(expression)
        texts = list(map(self.format_expression, operands, minima, strict=True))
        return f" {symbol} ".join(texts), precedence
