"""The timeline. SimPy holds the events, in whole ticks, and the compiled loop runs between them.

Events that are due at a tick take effect before its measurement, in the order of their scheduling.
"""

import itertools
import math
import sys
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import simpy

from ..base.errors import InputError
from ..base.settings import Curve
from ..base.units import MM
from ..jit import get_compiled_method
from .clock import to_seconds, to_tick
from .faults.injection import FaultSettings, Injector
from .loop import Loop

type Process = Generator[simpy.Event, object]

MAX_TICKS_PER_CALL = 1 << 16
"""Compiled code returns at least this often, so that Python can handle Ctrl-C."""


class TriggerBounds(NamedTuple):
    """A trigger fires when the temperature or the position leaves these bounds."""

    min_c: float = -sys.float_info.max
    max_c: float = sys.float_info.max
    max_position_m: float = math.inf


def get_trigger_position_m(position_mm: float) -> float:
    """Return a position slightly before `position_mm`, since the axis sums rounded steps."""
    return position_mm * MM * (1 - 1e-9)


@dataclass
class FaultActivation:
    """The progress of one fault. `onset` and `end` are None until those ticks are reached."""

    fault: FaultSettings
    injectors: list[Injector]
    pending_triggers: list[TriggerBounds]
    onset: int | None = None
    scheduled_end: int | None = None
    end: int | None = None


class Timeline:
    """Runs a loop, and applies set-point changes and faults to it."""

    def __init__(self, loop: Loop, period_s: float) -> None:
        self.loop, self.period_s = loop, period_s
        self.activations: list[FaultActivation] = []
        self._setpoints: Curve = ()
        self._create_environment()

    def _create_environment(self) -> None:
        self._environment = simpy.Environment(self.loop.signals.tick)
        self._triggers: dict[simpy.Event, TriggerBounds] = {}
        self._update_loop_bounds()

    def __getstate__(self) -> tuple[Any, ...]:
        """SimPy's generators cannot be copied, so `__setstate__` schedules the events again."""
        return self.loop, self.period_s, self.activations, self._setpoints

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.loop, self.period_s, self.activations, self._setpoints = state
        self._create_environment()
        self.schedule_setpoints(self._setpoints)
        for activation in self.activations:
            if activation.onset is None:
                self._environment.process(self._activate_fault(activation))
            elif activation.scheduled_end is not None:
                self.schedule_fault_end(activation, activation.scheduled_end)

    def restart_run(self) -> None:
        """Schedule the set-points and the faults again, after the loop has been reset."""
        activations, self.activations = self.activations, []
        self._create_environment()
        self.schedule_setpoints(self._setpoints)
        for activation in activations:
            self.schedule_fault(activation.fault, activation.injectors)

    def schedule_periodic(self, interval_ticks: int, callback: Callable[[int], None]) -> None:
        """Call `callback` with the tick now, and then every `interval_ticks`."""

        def repeat_callback() -> Process:
            while True:
                callback(self.loop.signals.tick)
                yield self._environment.timeout(interval_ticks)

        self._environment.process(repeat_callback())

    def schedule_setpoints(self, setpoints: Curve) -> None:
        """Apply the steps [time_s, °C] of `setpoints`, in place of any scheduled before."""
        signals, self._setpoints = self.loop.signals, setpoints

        def apply_setpoints() -> Process:
            for time_s, setpoint_c in setpoints:
                yield self._wait_until(to_tick(time_s, self.period_s))
                if setpoints is not self._setpoints:
                    return
                signals.setpoint_c = setpoint_c

        self._environment.process(apply_setpoints())

    def schedule_fault(self, fault: FaultSettings, injectors: Iterable[Injector]) -> None:
        """Activate `injectors` when `fault` starts, and deactivate them when it ends."""
        triggers = []
        if fault.position_mm is not None:
            triggers.append(TriggerBounds(max_position_m=get_trigger_position_m(fault.position_mm)))
        if fault.above_c is not None:
            triggers.append(TriggerBounds(max_c=fault.above_c))
        if fault.below_c is not None:
            triggers.append(TriggerBounds(min_c=fault.below_c))
        self.activations.append(FaultActivation(fault, list(injectors), triggers))
        self._environment.process(self._activate_fault(self.activations[-1]))

    def _activate_fault(self, activation: FaultActivation) -> Process:
        fault = activation.fault
        yield self._wait_until(to_tick(fault.start_s, self.period_s))
        while activation.pending_triggers:
            event = self._environment.event()
            self._triggers[event] = activation.pending_triggers[0]
            self._update_loop_bounds()
            yield event
            del activation.pending_triggers[0]

        tick = self.loop.signals.tick
        end = None if fault.end_s is None else to_tick(fault.end_s, self.period_s)
        if fault.duration_s is not None:
            end = tick + max(to_tick(fault.duration_s, self.period_s), 1)
        if end is not None and end <= tick:
            return
        activation.onset = tick
        for injector in activation.injectors:
            injector.onset, injector.is_active = tick, True
        if end is not None:
            self.schedule_fault_end(activation, end)

    def schedule_fault_end(self, activation: FaultActivation, end_tick: int) -> None:
        """Deactivate a fault at `end_tick`."""

        def deactivate_fault(_: simpy.Event) -> None:
            activation.end = end_tick
            for injector in activation.injectors:
                injector.is_active = False

        activation.scheduled_end = end_tick
        self._wait_until(end_tick).callbacks.append(deactivate_fault)

    def run(self, tick_count: int) -> None:
        """Run `tick_count` whole ticks."""
        signals, run_loop = self.loop.signals, get_compiled_method(self.loop.run)
        end = signals.tick + tick_count
        while (tick := signals.tick) < end:
            self.process_due_events()
            run_loop(int(min(self._environment.peek(), end, tick + MAX_TICKS_PER_CALL)) - tick)
            self.check_outputs()

    def create_warmup_callback(self) -> Callable[[], None]:
        """Return a function that executes the code of a tick without changing any state."""
        environment = simpy.Environment()
        environment.process(environment.timeout(1) for _ in itertools.count())

        def warm_caches() -> None:
            environment.step()
            get_compiled_method(self.loop.run)(0)
            self.check_outputs()

        return warm_caches

    def process_due_events(self) -> None:
        """Process every event that is due at or before the loop's tick."""
        environment, signals = self._environment, self.loop.signals
        while environment.peek() <= signals.tick or self._fire_triggers():
            environment.step()

    def check_outputs(self) -> None:
        """Raise InputError if the controller or the plant returned a value that is not finite."""
        signals = self.loop.signals
        outputs = (("controller", signals.requested_power_w), ("plant", signals.temperature_c))
        for component, value in outputs:
            if not math.isfinite(value):
                time_s = to_seconds(signals.tick, self.period_s)
                raise InputError(
                    f"{component}: returned {value} at {time_s:g} s; expected a finite number"
                )

    def _wait_until(self, tick: int) -> simpy.Event:
        # SimPy's clock is at its last event, which may be before the loop's tick.
        return self._environment.timeout(max(tick - self._environment.now, 0))

    def _fire_triggers(self) -> bool:
        """Fire the triggers whose bounds are crossed, and return whether there were any."""
        if not self._triggers:
            return False
        temperature_c, position_m = self.loop.signals.temperature_c, self.loop.motion.position
        events = [
            event
            for event, (min_c, max_c, max_position_m) in self._triggers.items()
            if not (min_c <= temperature_c <= max_c and position_m < max_position_m)
        ]
        for event in events:
            del self._triggers[event]
            event.succeed()
        self._update_loop_bounds()
        return bool(events)

    def _update_loop_bounds(self) -> None:
        min_c, max_c, positions_m = zip(TriggerBounds(), *self._triggers.values(), strict=True)
        self.loop.min_temperature_c, self.loop.max_temperature_c = max(min_c), min(max_c)
        self.loop.max_position_m = min(positions_m)
