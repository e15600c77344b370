"""An interpreter for a subset of IEC 61131-3 Structured Text, as strict as a strict PLC.

It has no implicit conversions and no short-circuit evaluation. It raises an exception on an index
out of bounds, a division by zero, an overflow and NaN. It shares no code with the exporter.
"""

import math
import operator
from types import SimpleNamespace

from lark import Lark, Token

# The precedence of the operators is that of table 71 of the standard.
GRAMMAR = r"""
start: (structure | function | block)*
structure: "type" NAME ":" "struct" declaration+ "end_struct" ";" "end_type"
function: "function" NAME [":" NAME] sections body "end_function"
block: "function_block" NAME sections body "end_function_block"
sections: section*
section: SECTION declaration+ "end_var"
declaration: NAME ":" (NAME | array) [":=" expression] ";"
array: "array" "[" _FROM_ZERO INTEGER ("," _FROM_ZERO INTEGER)* "]" "of" NAME
body: (_statement? ";")*
_statement: assignment | invocation | if | for | while | jump
assignment: variable ":=" expression
invocation: call
if: "if" expression "then" body ("elsif" expression "then" body)* ["else" body] "end_if"
for: "for" variable ":=" expression "to" expression ["by" expression] "do" body "end_for"
while: "while" expression "do" body "end_while"
!jump: "return" | "exit" | "continue"
!?expression: conjunction | expression "or" conjunction -> binary
!?conjunction: equality | conjunction "and" equality -> binary
!?equality: relation | equality ("=" | "<>") relation -> binary
!?relation: sum | relation ("<" | "<=" | ">" | ">=") sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: factor | product ("*" | "/") factor -> binary
!?factor: primary | ("-" | "not") primary -> unary
?primary: REAL | INTEGER | BOOLEAN | variable | call | "(" expression ")"
variable: NAME ("." NAME | indices)*
indices: "[" expression ("," expression)* "]"
call: NAME "(" (argument ("," argument)*)? ")"
argument: NAME ":=" expression | expression
SECTION.2: /var(_input|_output|_in_out| constant)?\b/
BOOLEAN.2: /(true|false)\b/
NAME: /[a-z](_?[a-z0-9])*/
REAL.2: /\d+\.\d+(e[+-]?\d+)?/
_FROM_ZERO.3: "0.."
INTEGER: /\d+/
%ignore /\s+|\/\/[^\n]*/
"""
PARSER = Lark(GRAMMAR, parser="lalr", lexer="basic", maybe_placeholders=True)
ZEROS = {"bool": False, "dint": 0, "lreal": 0.0}
REAL_FUNCTIONS = ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan")
NUMBERS = ("dint", "lreal")
OPERATORS = {"=": "==", "<>": "!=", "and": "&", "or": "|"}

BUILT_INS = {
    **{(name, "lreal"): ("lreal", getattr(math, name)) for name in REAL_FUNCTIONS},
    **{(f.__name__, t, t): (t, f) for f in (min, max) for t in NUMBERS},
    **{("abs", t): (t, abs) for t in NUMBERS},
    ("ln", "lreal"): ("lreal", math.log),
    ("expt", "lreal", "lreal"): ("lreal", math.pow),
    ("trunc", "lreal"): ("dint", math.trunc),
    ("dint_to_lreal", "dint"): ("lreal", float),
    ("bool_to_dint", "bool"): ("dint", int),
    ("dint_to_dword", "dint"): ("dword", lambda value: value % 2**32),
    ("dword_to_dint", "dword"): ("dint", lambda value: (value + 2**31) % 2**32 - 2**31),
    ("shl", "dword", "dint"): ("dword", lambda value, count: (value << count) % 2**32),
    ("shr", "dword", "dint"): ("dword", operator.rshift),
}


def check_range(value, low, high):
    if not low <= value <= high:
        raise ArithmeticError(f"{value} is outside {low} to {high}")
    return value


RANGES = {"dint": f"{-(2**31)}, {2**31 - 1}", "lreal": "-1.7e308, 1.7e308", "bool": "0, 1"}


class Program:
    """Translates each unit to a Python function of `v`, which holds the unit's variables."""

    def __init__(self, text):
        self.members, self.sections, self.initial_values = {}, {}, {}
        self.namespace = {"check": check_range, "call": self.call_function, "built_ins": BUILT_INS}
        for unit in PARSER.parse(text.lower()).children:
            self.name, *children = unit.children
            assert self.name not in self.members, f"{self.name} is declared twice"
            self.members[self.name], self.sections[self.name] = {}, {}
            self.initial_values[self.name] = {}
            if unit.data == "structure":
                self.declare_variables("var", children)
                continue
            *return_type, sections, body = children
            for section in sections.children:
                self.declare_variables(section.children[0], section.children[1:])
            if any(return_type):
                self.members[self.name][self.name] = return_type[0]
            exec("\n".join([f"def f_{self.name}(v):", *self.format_body(body)]), self.namespace)

    def declare_variables(self, section, declarations):
        for name, declared_type, value in (each.children for each in declarations):
            assert name not in self.members[self.name], f"{name} is declared twice"
            if not isinstance(declared_type, Token):
                *last_indices, item_type = declared_type.children
                declared_type = (item_type, *map(int, last_indices))
            self.members[self.name][name], self.sections[self.name][name] = declared_type, section
            if value is not None:
                self.initial_values[self.name][name] = eval(self.format_typed(value, declared_type))

    def create_value(self, value_type, arguments=()):
        """Return a new instance of a type, or the variables of a unit."""
        if isinstance(value_type, tuple):
            item_type, last_index, *others = value_type
            if not others:
                return [ZEROS[item_type]] * (last_index + 1)
            return [self.create_value((item_type, *others)) for _ in range(last_index + 1)]
        if value_type in ZEROS:
            return ZEROS[value_type]
        values = self.initial_values[value_type] | dict(arguments)
        for name, member_type in self.members[value_type].items():
            if name not in values:
                values[name] = self.create_value(member_type)
        return SimpleNamespace(**values)

    def call_function(self, name, arguments, variables=None):
        """Run a function, or a function block with these `variables`, and return its variables."""
        variables = variables or self.create_value(name, arguments)
        vars(variables).update(arguments)
        self.namespace[f"f_{name}"](variables)
        return variables

    def format_body(self, body):
        lines = [line for statement in body.children for line in self.format_statement(statement)]
        return [f" {line}" for line in lines or ["pass"]]

    def format_statement(self, statement):
        match statement.data, statement.children:
            case "assignment", [variable, value]:
                section = self.sections[self.name].get(variable.children[0])
                assert section not in ("var_input", "var constant"), f"{variable} is read-only"
                target, target_type = self.format_expression(variable)
                value = self.format_typed(value, target_type)
                return [f"{target} = check({value}, {RANGES[target_type]})"]
            case "invocation", [call]:
                text, name, arguments = self.format_call(call)
                outputs = [key for key in arguments if self.sections[name][key] == "var_in_out"]
                return [f"r = {text}", *(f"{arguments[key]} = r.{key}" for key in outputs)]
            case "if", [*branches, else_body]:
                lines = []
                for condition, body in zip(branches[::2], branches[1::2], strict=True):
                    lines += [
                        f"{'elif' if lines else 'if'} {self.format_typed(condition, 'bool')}:"
                    ]
                    lines += self.format_body(body)
                return lines + (["else:", *self.format_body(else_body)] if else_body else [])
            case "for", [*values, step, body]:
                counter, first, last = (self.format_typed(value, "dint") for value in values)
                step = eval(self.format_typed(step, "dint")) if step else 1
                header = f"for {counter} in range({first}, {last} + {step // abs(step)}, {step}):"
                return [header, *self.format_body(body)]
            case "while", [condition, body]:
                return [f"while {self.format_typed(condition, 'bool')}:", *self.format_body(body)]
            case "jump", [keyword]:
                return [keyword.replace("exit", "break")]

    def format_call(self, call):
        name, *arguments = call.children
        instance = None
        if name not in self.members:
            instance, name = f"v.{name}", self.members[self.name][name]
        texts = {
            str(key): self.format_typed(value, self.members[name][key])
            for key, value in (argument.children for argument in arguments)
        }
        sections = self.sections[name]
        assert texts.keys() == {key for key in sections if sections[key].startswith("var_in")}
        items = ", ".join(f"'{key}': {text}" for key, text in texts.items())
        return f"call('{name}', {{{items}}}, {instance})", name, texts

    def format_typed(self, node, expected_type):
        text, actual_type = self.format_expression(node)
        assert actual_type == expected_type, f"{text}: expected {expected_type}, got {actual_type}"
        return text

    def format_expression(self, node):
        """Return the Python text and the type of an expression."""
        if isinstance(node, Token):
            return node.capitalize(), {"REAL": "lreal", "INTEGER": "dint"}.get(node.type, "bool")
        match node.data, node.children:
            case "unary", ["not", operand]:
                return f"(not {self.format_typed(operand, 'bool')})", "bool"
            case "unary", [_, operand]:
                text, value_type = self.format_expression(operand)
                return f"(-{text})", value_type
            case "binary", [left, symbol, right]:
                left, value_type = self.format_expression(left)
                right = self.format_typed(right, value_type)
                text = f"({left} {OPERATORS.get(symbol, symbol)} {right})"
                if symbol in "+-*/":
                    assert value_type in NUMBERS
                    return "int" * (value_type == "dint") + text, value_type
                assert symbol in ("=", "<>") or (symbol in ("and", "or")) == (value_type == "bool")
                return text, "bool"
            case "variable", selectors:
                text, value_type = "v", self.name
                for selector in selectors:
                    if isinstance(selector, Token):
                        text, value_type = f"{text}.{selector}", self.members[value_type][selector]
                        continue
                    value_type, *last_indices = value_type
                    for index, last_index in zip(selector.children, last_indices, strict=True):
                        text += f"[check({self.format_typed(index, 'dint')}, 0, {last_index})]"
                return text, value_type
            case "call", [name, *_] if name in self.members:
                return f"{self.format_call(node)[0]}.{name}", self.members[name][name]
            case "call", [name, *arguments]:
                pairs = [self.format_expression(argument.children[0]) for argument in arguments]
                key = (str(name), *(str(value_type) for _, value_type in pairs))
                texts = ", ".join(text for text, _ in pairs)
                return f"built_ins[{key}][1]({texts})", BUILT_INS[key][0]


def run_self_test(directory):
    """Run the exported self-test to its end, and return its outputs."""
    program = Program(
        "".join((directory / f).read_text() for f in ("controller.st", "self_test.st"))
    )
    variables = program.create_value("laserloop_self_test")
    while not variables.is_done:
        program.call_function("laserloop_self_test", {}, variables)
    return variables
