"""Branches and loops under a mask, with local variables in static single assignment form.

`return`, `break` and `continue` only set flags, which are ordinary local variables. The statements
that follow are then a branch on such a flag.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .emitter import (
    Emitter,
    Scalar,
    UnsupportedCodeError,
    Value,
    format_type,
    get_kind,
    is_scalar,
    is_varying,
)

type Step = Callable[[], Any]
type Variables = dict[str, Any]

SKIPS_ITERATION, LEAVES_LOOP, HAS_RETURNED, RESULT = "$continue", "$break", "$return", "$result"
CLEARED_FLAGS = frozendict.fromkeys((SKIPS_ITERATION, LEAVES_LOOP, HAS_RETURNED), False)

UNDEFINED = object()
"""The value of a variable that is a different object on two paths."""


def _rebuild_tuple(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(original), items)


class ControlFlow:
    """The local variables and the mask at the current point of the translation."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.variables: Variables = dict(CLEARED_FLAGS)
        self.mask: Value | None = None

    def _narrow_mask(self, condition: Value) -> Value:
        if self.mask is None or not condition.is_varying:
            return condition
        narrowed: Value = self.emitter.apply_operator(operator.and_, self.mask, condition)
        return narrowed

    def run_branches(
        self, condition: Scalar, if_true: Step | None, if_false: Step | None, is_cheap: bool = False
    ) -> None:
        """Translate both steps, and merge their variables. A cheap step is never skipped."""
        condition = self.emitter.cast_value(condition, bool)
        if not isinstance(condition, Value):
            if step := if_true if condition else if_false:
                step()
            return
        first = self._run_guarded(condition, if_true, is_cheap)
        second = self._run_guarded(self.emitter.negate_condition(condition), if_false, is_cheap)
        merged = first | second
        for name in (name for name in first if name in second):
            if name.startswith("$") or True not in (first[HAS_RETURNED], second[HAS_RETURNED]):
                merged[name] = self._merge_values(condition, first[name], second[name])
            elif second[HAS_RETURNED] is True:
                merged[name] = first[name]
        self.variables = merged

    def _merge_values(self, condition: Value, first: Any, second: Any) -> Any:
        if first is second:
            return first
        if is_scalar(first) and is_scalar(second):
            return self.emitter.select_value(condition, first, second)
        if isinstance(first, tuple) and type(first) is type(second) and len(first) == len(second):
            pairs = zip(first, second, strict=True)
            items = [self._merge_values(condition, *pair) for pair in pairs]
            return UNDEFINED if UNDEFINED in items else _rebuild_tuple(first, items)
        return UNDEFINED

    def _run_guarded(self, condition: Value, step: Step | None, is_cheap: bool) -> Variables:
        """Return the variables after `step`, which are valid in the lanes of `condition`."""
        emitter, before, outer_mask = self.emitter, self.variables, self.mask
        if step is None:
            return before
        mask = self._narrow_mask(condition)
        entry, body, end = emitter.label, emitter.create_name(), emitter.create_name()
        if not is_cheap:
            emitter.lines.append(f"br i1 {emitter.test_any(mask)}, label %{body}, label %{end}")
            emitter.start_block(body)
        self.variables, self.mask = dict(before), mask if mask.is_varying else outer_mask
        step()
        after, self.variables, self.mask = self.variables, before, outer_mask
        if is_cheap:
            return after
        last = emitter.label
        emitter.lines.append(f"br label %{end}")
        emitter.start_block(end)

        def export_value(value: Any) -> Any:
            if isinstance(value, tuple):
                return _rebuild_tuple(value, list(map(export_value, value)))
            if not isinstance(value, Value):
                return value
            value_type = format_type(value.kind, value.is_varying)
            sources = f"[{value.name}, %{last}], [zeroinitializer, %{entry}]"
            return Value(
                emitter.emit_instruction(f"phi {value_type} {sources}"),
                value.kind,
                value.is_varying,
            )

        return {k: v if v is before.get(k) else export_value(v) for k, v in after.items()}

    def choose_value(
        self, condition: Scalar, if_true: Step, if_false: Step, is_cheap: bool = False
    ) -> Any:
        """Return the result of one of the steps, in each lane."""
        first, second = (partial(self._assign_choice, step) for step in (if_true, if_false))
        self.run_branches(condition, first, second, is_cheap)
        return self.variables.pop("$value")

    def _assign_choice(self, step: Step) -> None:
        value = step()  # first, because it replaces `self.variables`
        self.variables["$value"] = value

    def run_sequence(self, flag: str, steps: Sequence[Step]) -> None:
        """Translate `steps` in order, each for the lanes in which `flag` is still clear."""
        for index, step in enumerate(steps, 1):
            step()
            if self.variables[flag] is not False and steps[index:]:
                rest = [self._clear_flags, *steps[index:]]
                self.run_branches(
                    self.variables[flag], None, partial(self.run_sequence, flag, rest)
                )
                return

    def _clear_flags(self) -> None:
        self.variables.update(CLEARED_FLAGS)

    def run_iteration(self, body: Step) -> None:
        self._clear_flags()
        body()
        self.variables[SKIPS_ITERATION] = False

    def finish_loop(self) -> None:
        variables = self.variables
        variables[SKIPS_ITERATION] = variables[LEAVES_LOOP] = variables[HAS_RETURNED]

    def run_loop(self, test: Step, body: Step, advance: Step | None = None) -> None:
        """Repeat `body` while `test()` holds in any lane. `advance` follows it in every lane.

        The translation is repeated until the types of the loop's variables are stable.
        """
        emitter, initial = self.emitter, self.variables
        line_count, entry = len(emitter.lines), emitter.label
        types: dict[str, tuple[type, bool]] = {}
        while not self._translate_loop(initial, types, test, body, advance):
            del emitter.lines[line_count:]
            emitter.label = entry
        self.finish_loop()

    def _translate_loop(
        self,
        initial: Variables,
        types: dict[str, tuple[type, bool]],
        test: Step,
        body: Step,
        advance: Step | None,
    ) -> bool:
        """Translate a loop whose changing variables have `types`, and return whether they do."""
        emitter = self.emitter
        starts = {
            name: emitter.format_operand(initial.get(name, 0), *types[name]) for name in types
        }
        entry, (header, start, end) = emitter.label, (emitter.create_name() for _ in range(3))
        emitter.lines.append(f"br label %{header}")
        emitter.start_block(header)
        phi_index = len(emitter.lines)
        carried = {name: Value(f"%{emitter.create_name()}", *types[name]) for name in types}
        before = initial | carried
        self.variables = dict(before)
        condition = self.choose_value(
            before[LEAVES_LOOP],
            lambda: False,
            lambda: emitter.cast_value(test(), bool),
            is_cheap=True,
        )
        varying = is_varying(condition)
        condition = Value(emitter.format_operand(condition, bool, varying), bool, varying)
        is_repeated = emitter.test_any(self._narrow_mask(condition))
        emitter.lines.append(f"br i1 {is_repeated}, label %{start}, label %{end}")
        emitter.start_block(start)
        iteration = partial(self.run_iteration, body)
        self.run_branches(condition if varying else True, iteration, None, is_cheap=True)
        if advance:
            advance()
        if not _widen_types(types, initial, before, after := self.variables):
            return False
        phis = []
        for name, value in carried.items():
            update = emitter.format_operand(after[name], *types[name])
            sources = f"[{starts[name]}, %{entry}], [{update}, %{emitter.label}]"
            phis.append(f"{value.name} = phi {format_type(*types[name])} {sources}")
        emitter.lines[phi_index:phi_index] = phis
        emitter.lines.append(f"br label %{header}")
        emitter.start_block(end)
        self.variables = before
        return True


def _widen_types(
    types: dict[str, tuple[type, bool]], initial: Variables, before: Variables, after: Variables
) -> bool:
    """Add the variables that an iteration changes to `types`; return whether none was missing."""
    is_stable = True
    for name, value in after.items():
        old = before.get(name, value)
        if old is UNDEFINED or (name in before and (value is old or value == old)):
            continue
        if is_scalar(value) and is_scalar(old):
            required = get_kind(old, value), is_varying(old, value)
            is_stable &= types.get(name) == required
            types[name] = required
        elif name == RESULT and value is not None:
            raise UnsupportedCodeError("a loop returns something other than a number")
        elif name in before:
            types.pop(name, None)
            initial[name], is_stable = UNDEFINED, False
    return is_stable
