"""Loads and stores of fields and array items.

Word w of the image is at `uniform[w]` if its slot is uniform, and at `lanes[w, lane]` if it is
varying. A store can promote a slot, after which the method must be translated again.
"""

import math
import operator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ...base.arrays import Indices
from .emitter import (
    LANE_COUNT,
    Emitter,
    Scalar,
    UnsupportedCodeError,
    Value,
    format_constant,
    format_type,
    is_varying,
)
from .layout import Slot


class Variability(IntEnum):
    CONSTANT = 0
    UNIFORM = 1
    VARYING = 2


class View(NamedTuple):
    """A part of a slot. The two offsets are separate, so that one stays in the addressing mode."""

    slot: Slot
    shape: tuple[Any, ...]
    offset: Scalar = 0
    varying_offset: Scalar = 0


def _format_item_type(slot: Slot) -> str:
    return "double" if slot.kind is float else "i64"


class Storage:
    """The memory of a kernel. `image` has the values of the constant slots.

    The slot `output` stands for a separate, write-only row of floats for each lane.
    """

    def __init__(
        self, emitter: Emitter, image: Indices, variability: dict[Slot, Variability], output: Slot
    ) -> None:
        self._emitter, self._image, self._output = emitter, image, output
        self._variability = variability
        self._tables: dict[int, Slot] = {}
        self.has_promoted = False

    def get_table(self, array: Any) -> View:
        """Return a view of a module's constant `array`."""
        kind = float if array.dtype.kind == "f" else int
        if id(array) not in self._tables:
            self._tables[id(array)] = slot = Slot(0, array.shape, array.size, kind, False, -1)
            item = _format_item_type(slot)
            items = ", ".join(f"{item} {format_constant(x, kind)}" for x in array.ravel().tolist())
            name = self._get_base(slot)
            definition = f"{name} = private constant [{array.size} x {item}] [{items}]"
            self._emitter.declarations[name] = definition
        return View(self._tables[id(array)], array.shape)

    def _get_base(self, slot: Slot) -> str:
        if slot not in self._variability:
            return f"@table{list(self._tables.values()).index(slot)}"
        return "%lanes" if self._variability[slot] is Variability.VARYING else "%uniform"

    def index_view(self, view: View, index: Scalar) -> View:
        """Return `view[index]`; an item is a view without axes."""
        return self._shift_view(view, self._wrap_index(view, index))._replace(shape=view.shape[1:])

    def slice_view(self, view: View, start: Scalar | None, stop: Scalar | None) -> View:
        emitter, length = self._emitter, view.shape[0]
        start = 0 if start is None else self._wrap_index(view, start)
        if stop is not None:
            stop = self._wrap_index(view, stop)
            length = emitter.select_value(
                emitter.apply_operator(operator.lt, stop, length), stop, length
            )
        length = emitter.apply_operator(operator.sub, length, start)
        return self._shift_view(view, start)._replace(shape=(length, *view.shape[1:]))

    def _wrap_index(self, view: View, index: Any) -> Any:
        emitter, index = self._emitter, self._emitter.cast_value(index, int)
        if (is_negative := emitter.apply_operator(operator.lt, index, 0)) is False:
            return index
        wrapped = emitter.apply_operator(operator.add, index, view.shape[0])
        return emitter.select_value(is_negative, wrapped, index)

    def _shift_view(self, view: View, index: Scalar) -> View:
        emitter, apply = self._emitter, self._emitter.apply_operator
        distance = apply(operator.mul, index, math.prod(view.shape[1:]))
        if not is_varying(distance):
            return view._replace(offset=apply(operator.add, view.offset, distance))
        # An inactive lane may hold any index, and its access must stay inside the memory.
        offset = apply(operator.add, view.varying_offset, distance)
        is_inside = emitter.emit_comparison("icmp ult", int, offset, view.slot.size)
        return view._replace(varying_offset=emitter.select_value(is_inside, offset, 0))

    def _emit_pointer(self, base: str, item_type: str, index: Any) -> str:
        return self._emitter.emit_instruction(f"getelementptr {item_type}, ptr {base}, i64 {index}")

    def _emit_addresses(self, view: View) -> list[str]:
        """Return the address of the item; with a varying offset, one for each lane."""
        emitter, base = self._emitter, self._get_base(view.slot)
        offset = emitter.apply_operator(operator.add, view.offset, view.slot.offset)
        index, row = emitter.format_operand(offset, int, False), format_type(int, base == "%lanes")
        if view.slot.is_writable and not view.slot.shape:
            return [self._get_register(view.slot)]
        if not isinstance(view.varying_offset, Value):
            return [self._emit_pointer(base, row, index)]
        addresses = []
        for lane, shift in enumerate(emitter.split_lanes(view.varying_offset.name, "i64")):
            start = self._emit_pointer(base, row, shift)
            start = self._emit_pointer(start, "i64", lane if base == "%lanes" else 0)
            addresses.append(self._emit_pointer(start, row, index))
        return addresses

    def _get_register(self, slot: Slot) -> str:
        """Return a local copy of a scalar `slot`, which LLVM converts to registers."""
        name, base = f"%slot{slot.offset}", self._get_base(slot)
        value_type = format_type(float if slot.kind is float else int, base == "%lanes")
        self._emitter.prologue[name] = (
            f"{name} = alloca {value_type}\n"
            f"{name}.address = getelementptr {value_type}, ptr {base}, i64 {slot.offset}\n"
            f"{name}.value = load {value_type}, ptr {name}.address\n"
            f"store {value_type} {name}.value, ptr {name}"
        )
        return name

    def load_item(self, view: View) -> Scalar:
        emitter, slot, item = self._emitter, view.slot, _format_item_type(view.slot)
        variability = self._variability.get(slot, Variability.UNIFORM)
        is_gather = isinstance(view.varying_offset, Value)
        if variability is Variability.CONSTANT and isinstance(view.offset, int) and not is_gather:
            word = self._image[slot.offset + view.offset]
            constant: Scalar = slot.kind(word.view(np.float64) if slot.kind is float else word)
            return constant
        kind, varying = float if slot.kind is float else int, variability is Variability.VARYING
        addresses = self._emit_addresses(view)
        if is_gather:
            items = [
                emitter.emit_instruction(f"load {item}, ptr {address}") for address in addresses
            ]
            name = emitter.join_lanes(items, item)
        else:
            name = emitter.emit_instruction(
                f"load {format_type(kind, varying)}, ptr {addresses[0]}"
            )
        result: Scalar = emitter.cast_value(Value(name, kind, varying or is_gather), slot.kind)
        return result

    def store_item(self, view: View, value: Scalar, mask: Value | None) -> None:
        """Store `value` in the lanes of `mask`; None stands for all lanes."""
        emitter, slot = self._emitter, view.slot
        value, is_scatter = (
            emitter.cast_value(value, slot.kind),
            isinstance(view.varying_offset, Value),
        )
        if slot is self._output and not (mask or is_scatter):
            return self._store_output(view.offset, value)
        if not slot.is_writable or slot is self._output:
            raise UnsupportedCodeError("a store to a constant, or a masked store to the output")
        if self._variability[slot] is Variability.CONSTANT and self.load_item(view) == value:
            return None
        varying = bool(mask) or is_scatter or is_varying(value)
        required = Variability.VARYING if varying else Variability.UNIFORM
        if self._variability[slot] < required:
            self._variability[slot], self.has_promoted = required, True
        if mask:
            value = emitter.select_value(mask, value, self.load_item(view))
        kind, item = float if slot.kind is float else int, _format_item_type(slot)
        varying = self._variability[slot] is Variability.VARYING
        operand = emitter.format_operand(value, kind, varying)
        operands = emitter.split_lanes(operand, item) if is_scatter else [operand]
        stored_type = item if is_scatter else format_type(kind, varying)
        # LLVM would otherwise turn the blend into a masked store, which is very slow on AMD's CPUs.
        instruction = "store volatile" if mask and slot.shape else "store"
        for operand, address in zip(operands, self._emit_addresses(view), strict=True):
            emitter.lines.append(f"{instruction} {stored_type} {operand}, ptr {address}")
        return None

    def _store_output(self, index: Scalar, value: Scalar) -> None:
        emitter = self._emitter
        items = emitter.split_lanes(emitter.format_operand(value, float, True), "double")
        address = self._emit_pointer("%output", "double", emitter.format_operand(index, int, False))
        for lane in range(LANE_COUNT):
            emitter.lines.append(f"store double {items[lane]}, ptr {address}")
            address = self._emit_pointer(address, "double", "%output_stride")
