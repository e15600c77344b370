"""A whole run as one block, for the lane compiler, and the images of the runs of a batch."""

import math
import sys
from itertools import chain
from typing import Any, cast

import numpy as np

from ..base.arrays import Matrix, Vector
from ..jit import Block, Buffer, State
from ..jit.lanes import Layout, Snapshot, take_snapshot
from ..sim.clock import to_tick
from ..sim.controller import ControllerSettings
from ..sim.faults.injection import FaultSettings, Injector
from ..sim.loop import Loop
from ..sim.motion import Motion
from ..sim.timeline import get_trigger_position_m
from ..sim.trace import Recorder
from ..supervision.residual import Status
from .resolution import ResolvedScenario
from .simulation import UNUSED_STREAM, Simulation, build_feed_profile, build_motion

CHANNEL_COUNT, TOTAL_COUNT = 3, 4
TEMPERATURE, POWER, HEAT = range(CHANNEL_COUNT)
CHECKSUM, MAX_TEMPERATURE, MAX_HEAT, ALARM_COUNT = range(TOTAL_COUNT)
"""A lane's output has the channels, the totals, the onset (or −1) and the scheduled end of each
fault, and the alarms. HEAT is recorded only if a fault can make it differ from POWER. The checksum
is NaN if the controller or the plant returned a value that is not finite."""

MAX_ALARM_COUNT, ALARM_COLUMN_COUNT = 32, 3

_NEVER = sys.maxsize
_PLANT_KEYS = frozenset(("absorptivity", "beam", "feed_mm_s", "material", "thickness_mm"))
"""Outside the plant, these affect only its motion, unless the plant is also a model."""


class FaultTrigger(Block):
    """Activates a fault as the timeline does, without returning to Python."""

    injectors: tuple[Injector, ...]
    position_m: float
    above_c: float  # −∞ if there is no condition on the temperature
    below_c: float
    duration_ticks: int  # 0 if `end_tick` applies
    start_tick: int
    end_tick: State[int]
    is_waiting: State[bool] = True
    onset: State[int] = -1

    @staticmethod
    def from_settings(
        fault: FaultSettings, injectors: tuple[Injector, ...], period_s: float
    ) -> FaultTrigger:
        default_above_c = -math.inf if fault.below_c is None else math.inf
        return FaultTrigger(
            injectors=injectors,
            position_m=get_trigger_position_m(fault.position_mm or 0.0),
            above_c=default_above_c if fault.above_c is None else fault.above_c,
            below_c=-math.inf if fault.below_c is None else fault.below_c,
            duration_ticks=max(to_tick(fault.duration_s, period_s), 1) if fault.duration_s else 0,
            start_tick=to_tick(fault.start_s, period_s),
            end_tick=_NEVER if fault.end_s is None else to_tick(fault.end_s, period_s),
        )

    def update_injectors(self, tick: int, position_m: float, temperature_c: float) -> None:
        if self.is_waiting and self.start_tick <= tick < self.end_tick:
            has_arrived = self.position_m == 0 or position_m >= self.position_m
            has_no_condition = self.above_c == -math.inf
            if has_arrived and (
                has_no_condition or not self.below_c <= temperature_c <= self.above_c
            ):
                self.is_waiting, self.onset = False, tick
                if self.duration_ticks:
                    self.end_tick = tick + self.duration_ticks
                for injector in self.injectors:
                    injector.onset, injector.is_active = tick, True
        if tick == self.end_tick:
            for injector in self.injectors:
                injector.is_active = False


class AlarmLog(Block):
    """The first tick and the stop tick of each alarm, and whether only melting raised it."""

    rows: State[Matrix]
    count: State[int] = 0  # may exceed the number of rows
    is_active: State[bool] = False

    def toggle_alarm(self, tick: int, row_count: int, is_melting: bool) -> None:
        self.is_active = not self.is_active
        self.count += self.is_active
        row = self.rows[min(self.count, len(self.rows)) - 1]
        if self.is_active:
            row[0], row[1], row[2] = tick, row_count, is_melting
        else:
            row[1] = tick


class LaneRun(Block):
    """Runs `loop` from its first tick to its last."""

    loop: Loop
    triggers: tuple[FaultTrigger, ...]
    alarms: AlarmLog
    output: Buffer[Vector]

    def run_ticks(self) -> None:
        loop, output, row_count = self.loop, self.output, self.loop.last_tick + 1
        signals, supervisor = loop.signals, loop.computer.supervisor
        checksum, max_c, max_heat_w = 0.0, -math.inf, 0.0
        for tick in range(row_count):
            for trigger in self.triggers:
                trigger.update_injectors(tick, loop.motion.position, signals.temperature_c)
            output[TEMPERATURE * row_count + tick] = signals.temperature_c
            max_c = max(max_c, signals.temperature_c)
            loop.read_sensor()
            output_w = loop.computer.run_controller()
            loop.apply_power(output_w)
            checksum += 0 * (output_w + signals.temperature_c)
            max_heat_w = max(max_heat_w, signals.heat_w)
            output[POWER * row_count + tick] = signals.power_w
            if len(loop.faults.heat.injectors):
                output[HEAT * row_count + tick] = signals.heat_w
            if (signals.alarm != 0) != self.alarms.is_active:
                is_melting = supervisor.status == Status.MODEL_MELTS  # type: ignore[attr-defined]
                self.alarms.toggle_alarm(tick, row_count, is_melting)
        self._write_totals((checksum, max_c, max_heat_w, self.alarms.count))

    def _write_totals(self, totals: tuple[float, ...]) -> None:
        output, index = self.output, CHANNEL_COUNT * (self.loop.last_tick + 1)
        for total in totals:
            output[index], index = total, index + 1
        for trigger in self.triggers:
            output[index], output[index + 1], index = trigger.onset, trigger.end_tick, index + 2
        for row in range(MAX_ALARM_COUNT):
            for column in range(ALARM_COLUMN_COUNT):
                output[index], index = self.alarms.rows[row, column], index + 1


def list_changed_keys(old: Any, new: Any) -> set[str]:
    """Return the keys in which two settings of the same class differ."""
    old, new = vars(old), vars(new)
    return {key for key, value in new.items() if old[key] is not value and old[key] != value}


def list_setpoint_steps(scenario: ResolvedScenario) -> list[tuple[int, float]]:
    """Return the tick and the new value of each change of the set-point during the run."""
    pairs, steps = scenario.controller.setpoint_c or (), list[tuple[int, float]]()
    for tick, value in {to_tick(time_s, scenario.period_s): c for time_s, c in pairs}.items():
        if tick < scenario.row_count and not (steps and steps[-1][1] == value):
            steps.append((tick, value))
    return steps


def _get_reference(controller: ControllerSettings) -> tuple[Any, ...]:
    return controller.kind, controller.setpoint_c, controller.setpoint_interpolation


def _list_fault_kinds(scenario: ResolvedScenario) -> list[tuple[str, str, bool]]:
    return [(fault.kind, fault.site, fault.is_random) for fault in scenario.faults]


class RunTemplate:
    """A built run that never executes. It gives the images of scenarios that are similar to it.

    An image starts with the controller, the plant, its motion and the faults, so that only these
    are rebuilt for a scenario that differs in nothing else.
    """

    def __init__(self, scenario: ResolvedScenario) -> None:
        self.scenario, self._row_count = scenario, scenario.row_count
        self._fault_kinds = _list_fault_kinds(scenario)
        # A model that equals the plant shares the plant's state.
        self._has_separate_models = (
            scenario.nominal is not None and scenario.supervisor_plant != scenario.plant
        )
        self.simulation = simulation = Simulation(scenario, buffer_rows=1)
        loop = simulation.loop
        loop.recorder = Recorder(channels=(), record=np.empty((0, 0)))
        loop.has_setpoint_ramps = True  # the loop then applies steps too
        triggers = tuple(
            FaultTrigger.from_settings(each.fault, tuple(each.injectors), scenario.period_s)
            for each in simulation.timeline.activations
        )
        alarms = AlarmLog(rows=np.zeros((MAX_ALARM_COUNT, ALARM_COLUMN_COUNT)))
        self.root = LaneRun(loop=loop, triggers=triggers, alarms=alarms, output=np.empty(0))
        self._plant_parts: list[Block] = [simulation.plant, loop.motion, loop.signals.feeds]
        visited: dict[int, int] = {}
        self._sections = [
            take_snapshot(roots, visited)
            for roots in ([loop.computer.controller], self._plant_parts, triggers, [self.root])
        ]
        self.image = self._join_sections(self._sections)
        self._fault_streams = {key[1]: each for key, each in simulation.streams.items() if key[1:]}
        steps = list_setpoint_steps(scenario)
        # Templates of one structure need the same length.
        padding = 2 * (len(loop.signals.setpoints.values) - len(steps)) + 1
        self.steps = [*chain(*steps), *[scenario.row_count] * padding]
        self.process_model = scenario.process_model

    def _join_sections(self, sections: list[Snapshot]) -> Snapshot:
        structures, words = zip(*sections, strict=True)
        return Snapshot((self.scenario.period_s, self._row_count, *structures), b"".join(words))

    def create_layout(self) -> Layout:
        root = self.root
        return Layout([root.loop.computer.controller, *self._plant_parts, *root.triggers, root])

    def derive_image(self, scenario: ResolvedScenario) -> Snapshot | None:
        """Return the image of `scenario`, or None if it needs a template of its own.

        The image is valid only if its structure is that of some template's image.
        """
        own, sections = self.scenario, self._sections.copy()
        old_values = vars(own)
        changed = {key for key, value in vars(scenario).items() if value is not old_values[key]}
        for key in changed - {"controller", "plant", "faults", "seed", "title"}:
            if getattr(own, key) != getattr(scenario, key):
                return None
        if "controller" in changed:
            old, new = own.controller, scenario.controller
            if _get_reference(old) != _get_reference(new):
                return None
            sections[0] = take_snapshot([new.build(self.process_model)], {})
        if "plant" in changed and own.plant != scenario.plant:
            if not self._is_plant_replaceable(scenario):
                return None
            motion, feeds = self._plant_parts[1:]
            if own.plant.feed != scenario.plant.feed:
                motion, feeds = build_motion(scenario), build_feed_profile(scenario)
            plant = scenario.plant.build_observed(own.period_s, cast(Motion, motion))
            sections[1] = take_snapshot([plant, motion, feeds], {})
        if "faults" in changed:
            if _list_fault_kinds(scenario) != self._fault_kinds:
                return None
            triggers = [self._build_trigger(*item) for item in enumerate(scenario.faults)]
            sections[2] = take_snapshot(triggers, {})
        return self._join_sections(sections)

    def _is_plant_replaceable(self, scenario: ResolvedScenario) -> bool:
        """Return whether the plant of `scenario` changes no block but its own and its motion."""
        own, plant = self.scenario.plant, scenario.plant
        return (
            self._has_separate_models
            and own.kind == plant.kind
            and list_changed_keys(own, plant) <= _PLANT_KEYS
            and len(plant.feed or ()) <= 1
        )

    def _build_trigger(self, index: int, fault: FaultSettings) -> FaultTrigger:
        period_s, random = self.scenario.period_s, self._fault_streams.get(index, UNUSED_STREAM)
        injectors = tuple(fault.build_injectors(period_s, random).values())
        return FaultTrigger.from_settings(fault, injectors, period_s)
