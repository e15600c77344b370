"""Arithmetic on constant, uniform and varying values, as lines of LLVM's assembly language.

A constant is a Python number. A varying bool has 64 equal bits in each lane, as SIMD comparisons
give it; LLVM would pack and unpack vectors of single bits between basic blocks.
"""

import operator
import struct
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

LANE_COUNT = 8
"""Two AVX registers, whose independent instructions hide each other's latency."""

_MASK_BITS = f"<{LANE_COUNT} x i1>"
_ARITHMETIC: dict[Any, tuple[str | None, str | None]] = {  # for integers, for floats
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.and_: ("and", None),
    operator.or_: ("or", None),
    operator.xor: ("xor", None),
    operator.lshift: ("shl", None),
    operator.rshift: ("ashr", None),
}
_COMPARISONS: dict[Any, tuple[str, str]] = {
    operator.eq: ("eq", "oeq"),
    operator.ne: ("ne", "une"),
    operator.lt: ("slt", "olt"),
    operator.le: ("sle", "ole"),
    operator.gt: ("sgt", "ogt"),
    operator.ge: ("sge", "oge"),
}


class UnsupportedCodeError(Exception):
    """A block or a construct has no lane form, so its runs need the scalar loop."""


@dataclass(frozen=True, slots=True)
class Value:
    """A number that is known only at run time."""

    name: str
    kind: type
    is_varying: bool


type Scalar = Value | bool | int | float


def is_scalar(value: Any) -> bool:
    return isinstance(value, Value | int | float)


def is_varying(*values: Any) -> bool:
    return any(isinstance(value, Value) and value.is_varying for value in values)


def get_kind(*values: Any) -> type:
    """Return the kind to which all `values` are promoted."""
    if not all(map(is_scalar, values)):
        raise UnsupportedCodeError(f"expected numbers, got {values}")
    kinds = {value.kind if isinstance(value, Value) else type(value) for value in values}
    return bool if kinds == {bool} else float if float in kinds else int


def format_type(kind: type, varying: bool) -> str:
    item = "double" if kind is float else "i1" if kind is bool and not varying else "i64"
    return f"<{LANE_COUNT} x {item}>" if varying else item


def format_constant(value: float, kind: type, varying: bool = False) -> str:
    if kind is float:
        text = f"0x{struct.pack('>d', value).hex()}"
    else:
        text = str(-bool(value) if kind is bool else int(value))
    return f"splat ({'double' if kind is float else 'i64'} {text})" if varying else text


class Emitter:
    """Appends instructions to the body of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.prologue: dict[str, str] = {}
        self.label = "entry"
        self._counter = count()

    def create_name(self) -> str:
        return f"v{next(self._counter)}"

    def emit_instruction(self, instruction: str) -> str:
        """Append `instruction`, and return the name of its result."""
        name = f"%{self.create_name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def start_block(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def format_operand(self, value: Scalar, kind: type, varying: bool) -> str:
        """Return the operand for `value` as `kind`, broadcast to the lanes if `varying`."""
        if not isinstance(value, Value):
            return format_constant(kind(value), kind, varying)
        name = self._convert_kind(value, kind)
        if varying and not value.is_varying:
            name = self.emit_instruction(f"sext i1 {name} to i64") if kind is bool else name
            vector, item = format_type(kind, True), "double" if kind is float else "i64"
            name = self.emit_instruction(f"insertelement {vector} poison, {item} {name}, i32 0")
            indices = f"<{LANE_COUNT} x i32> zeroinitializer"
            name = self.emit_instruction(
                f"shufflevector {vector} {name}, {vector} poison, {indices}"
            )
        return name

    def _convert_kind(self, value: Value, kind: type) -> str:
        if value.kind is kind:
            return value.name
        varying = value.is_varying
        if kind is bool or value.kind is bool:
            is_bool = kind is bool
            result = self.compare_values(operator.ne, value, 0) if is_bool else None
            return self.format_operand(
                result or self.select_value(value, kind(1), kind(0)), kind, varying
            )
        source, target = format_type(value.kind, varying), format_type(kind, varying)
        if kind is float and varying:
            return self._convert_lanes_to_float(value)
        if kind is float:
            return self.emit_instruction(f"sitofp {source} {value.name} to {target}")
        # An inactive lane may hold NaN, whose conversion is undefined until it is frozen.
        return self.emit_instruction(
            f"freeze {target} {self.emit_instruction(f'fptosi {source} {value.name} to {target}')}"
        )

    def _convert_lanes_to_float(self, value: Value) -> str:
        """AVX2 cannot convert 64-bit integers, so each half becomes the mantissa of a float."""
        high = self.emit_binary("lshr", int, value, 32)
        high = self.emit_binary("xor", int, high, 0x4530000080000000)
        low = self.emit_binary("and", int, value, 0xFFFFFFFF)
        low = self.emit_binary("or", int, low, 0x4330000000000000)
        offset = 2.0**84 + 2.0**63 + 2.0**52
        high = self.emit_binary("fsub", float, self.reinterpret_bits(high, float), offset)
        return self.emit_binary("fadd", float, high, self.reinterpret_bits(low, float)).name

    def reinterpret_bits(self, value: Scalar, kind: type) -> Value:
        source, varying = get_kind(value), is_varying(value)
        operand = f"{format_type(source, varying)} {self.format_operand(value, source, varying)}"
        return Value(
            self.emit_instruction(f"bitcast {operand} to {format_type(kind, varying)}"),
            kind,
            varying,
        )

    def cast_value(self, value: Scalar, kind: type) -> Any:
        get_kind(value)
        if not isinstance(value, Value):
            return kind(value)
        return Value(self.format_operand(value, kind, value.is_varying), kind, value.is_varying)

    def emit_binary(self, instruction: str, kind: type, left: Scalar, right: Scalar) -> Value:
        varying = is_varying(left, right)
        first, second = (
            self.format_operand(left, kind, varying),
            self.format_operand(right, kind, varying),
        )
        name = self.emit_instruction(
            f"{instruction} {format_type(kind, varying)} {first}, {second}"
        )
        return Value(name, kind, varying)

    def apply_operator(self, function: Any, left: Scalar, right: Scalar) -> Any:
        """Return `function(left, right)` for a binary function of the module `operator`."""
        kind = get_kind(left, right)
        if not isinstance(left, Value) and not isinstance(right, Value):
            with suppress(ArithmeticError):
                if is_scalar(result := function(left, right)):
                    return result
        if function in _COMPARISONS:
            return self.compare_values(function, left, right)
        if function is operator.pow:
            if right == 2:
                return self.apply_operator(operator.mul, left, left)
            return self.cast_value(self.call_library("pow", left, right), kind)
        if function in (operator.floordiv, operator.mod):
            return self._divide_floored(function, kind, left, right)
        if function is operator.truediv:
            kind = float
        elif kind is bool and function not in (operator.and_, operator.or_, operator.xor):
            kind = int
        if not (instruction := _ARITHMETIC.get(function, (None, None))[kind is float]):
            raise UnsupportedCodeError(f"{function.__name__} of {kind.__name__}")
        return self.emit_binary(instruction, kind, left, right)

    def _divide_floored(self, function: Any, kind: type, left: Scalar, right: Scalar) -> Any:
        apply = self.apply_operator
        if kind is not float:  # a zero in an inactive lane would trap
            kind, right = int, self.select_value(apply(operator.eq, right, 0), 1, right)
        remainder = self.emit_binary("frem" if kind is float else "srem", kind, left, right)
        signs = apply(operator.lt, remainder, 0), apply(operator.lt, right, 0)
        is_truncated = apply(
            operator.and_, apply(operator.xor, *signs), self.cast_value(remainder, bool)
        )
        remainder = self.select_value(
            is_truncated, apply(operator.add, remainder, right), remainder
        )
        if function is operator.mod:
            return remainder
        multiple = apply(operator.sub, left, remainder)
        if kind is float:
            return self.call_intrinsic("rint", apply(operator.truediv, multiple, right))
        return self.emit_binary("sdiv", int, multiple, right)

    def compare_values(self, function: Any, left: Scalar, right: Scalar) -> Value:
        is_float = get_kind(left, right) is float
        predicate = f"{'fcmp' if is_float else 'icmp'} {_COMPARISONS[function][is_float]}"
        return self.emit_comparison(predicate, float if is_float else int, left, right)

    def emit_comparison(self, instruction: str, kind: type, left: Scalar, right: Scalar) -> Value:
        bits = self.emit_binary(instruction, kind, left, right)
        if not bits.is_varying:
            return Value(bits.name, bool, False)
        mask = self.emit_instruction(f"sext {_MASK_BITS} {bits.name} to {format_type(bool, True)}")
        return Value(mask, bool, True)

    def negate_condition(self, condition: Scalar) -> Any:
        return self.apply_operator(operator.xor, self.cast_value(condition, bool), True)

    def _extract_sign_bits(self, mask: Value) -> str:
        return self.emit_instruction(
            f"icmp slt {format_type(bool, True)} {mask.name}, zeroinitializer"
        )

    def test_any(self, condition: Value) -> str:
        """Return a single bit that tells whether `condition` holds in any lane."""
        if not condition.is_varying:
            return condition.name
        bits = self._extract_sign_bits(condition)
        packed = self.emit_instruction(f"bitcast {_MASK_BITS} {bits} to i{LANE_COUNT}")
        return self.emit_instruction(f"icmp ne i{LANE_COUNT} {packed}, 0")

    def select_value(self, condition: Scalar, if_true: Scalar, if_false: Scalar) -> Any:
        kind = get_kind(if_true, if_false)
        if not isinstance(condition, Value):
            return self.cast_value(if_true if condition else if_false, kind)
        if if_true == if_false:
            return self.cast_value(if_true, kind)
        if kind is bool and if_true is True:
            return self.apply_operator(operator.or_, condition, if_false)
        if kind is bool and if_false is False:
            return self.apply_operator(operator.and_, condition, if_true)
        varying = is_varying(condition, if_true, if_false)
        bits = f"i1 {condition.name}"
        if condition.is_varying:
            bits = f"{_MASK_BITS} {self._extract_sign_bits(condition)}"
        first, second = (
            f"{format_type(kind, varying)} {self.format_operand(value, kind, varying)}"
            for value in (if_true, if_false)
        )
        return Value(self.emit_instruction(f"select {bits}, {first}, {second}"), kind, varying)

    def call_intrinsic(self, name: str, *arguments: Scalar) -> Value:
        """Return the result of LLVM's floating-point intrinsic `name`."""
        varying = is_varying(*arguments)
        suffix = f"v{LANE_COUNT}f64" if varying else "f64"
        operands = [self.format_operand(argument, float, varying) for argument in arguments]
        name = self._emit_call(f"llvm.{name}.{suffix}", format_type(float, varying), operands)
        return Value(name, float, varying)

    def call_library(self, name: str, *arguments: Scalar) -> Value:
        """Return the result of the C library's function `name`, which is called for each lane."""
        varying = is_varying(*arguments)
        operands = [self.format_operand(argument, float, varying) for argument in arguments]
        if not varying:
            return Value(self._emit_call(name, "double", operands), float, False)
        items = zip(*(self.split_lanes(operand, "double") for operand in operands), strict=True)
        results = [self._emit_call(name, "double", list(item)) for item in items]
        return Value(self.join_lanes(results, "double"), float, True)

    def _emit_call(self, name: str, value_type: str, operands: list[str]) -> str:
        parameters = ", ".join([value_type] * len(operands))
        self.declarations[name] = f"declare {value_type} @{name}({parameters}) memory(none)"
        arguments = ", ".join(f"{value_type} {operand}" for operand in operands)
        return self.emit_instruction(f"call {value_type} @{name}({arguments})")

    def split_lanes(self, vector: str, item_type: str) -> list[str]:
        prefix = f"extractelement <{LANE_COUNT} x {item_type}> {vector}, i32"
        return [self.emit_instruction(f"{prefix} {lane}") for lane in range(LANE_COUNT)]

    def join_lanes(self, items: list[str], item_type: str) -> str:
        vector, prefix = "poison", f"insertelement <{LANE_COUNT} x {item_type}>"
        for lane, item in enumerate(items):
            vector = self.emit_instruction(f"{prefix} {vector}, {item_type} {item}, i32 {lane}")
        return vector
