"""Changes to a run in progress, recorded so that a scenario repeats them exactly."""

from collections.abc import Iterable
from copy import replace
from typing import Any

from ..base.settings import Curve
from ..base.units import MM
from ..scenarios.expectations import ExpectationSettings
from ..sim.clock import to_seconds, to_tick
from ..sim.faults import FaultSettings
from .simulation import Simulation

LIVE_FAULTS: dict[str, dict[str, Any]] = {
    "20% power loss": {"kind": "power-loss", "fraction": 0.2},
    "laser stuck": {"kind": "power-stuck"},
    "laser dropout": {"kind": "power-dropout"},
    "10% less absorbed": {"kind": "absorptivity", "fraction": -0.1},
    "dirty window": {"kind": "dirty-window", "fraction": 0.3},
    "reading 50 K high": {"kind": "sensor-bias", "offset_k": 50},
    "sensor stuck": {"kind": "sensor-stuck"},
    "sensor dropout": {"kind": "sensor-dropout"},
}
"""These faults use no noise and at most one tick of history, so they can be added during a run."""


def _insert_pairs(pairs: Iterable[tuple[float, float]], new_pairs: dict[float, float]) -> Curve:
    """Return `pairs` with `new_pairs` in place of those in the same range."""
    kept = [pair for pair in pairs if not min(new_pairs) <= pair[0] <= max(new_pairs)]
    return tuple(sorted([*kept, *new_pairs.items()]))


class LiveCommands:
    """Applies each command to the timeline of `simulation`, and to its scenario."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._period_s = simulation, simulation.scenario.period_s
        self._active_indices: dict[str, int] = {}

    def move_setpoint(self, setpoint_c: float) -> None:
        """Go to `setpoint_c` now, and continue from there to the scenario's next set-point."""
        simulation, tick, period_s = self._simulation, self._simulation.tick, self._period_s
        controller, program = simulation.scenario.controller, simulation.scenario.program
        now_s, previous_c = to_seconds(tick, period_s), simulation.signals.setpoint_c
        if program.setpoint_c:
            motion = simulation.loop.motion
            jump = {motion.before / MM: previous_c, motion.position / MM: setpoint_c}
            program = replace(program, setpoint_c=_insert_pairs(program.setpoint_c, jump))
        pairs = [p for p in controller.setpoint_c or () if to_tick(p[0], period_s) != tick]
        has_ramps = tick and controller.setpoint_interpolation == "ramps"
        jump = {to_seconds(tick - 1, period_s): previous_c} if has_ramps else {}
        controller = replace(
            controller, setpoint_c=_insert_pairs(pairs, jump | {now_s: setpoint_c})
        )
        self._update_scenario(controller=controller, program=program)
        simulation.change_setpoints(simulation.scenario)

    def switch_fault(self, name: str, is_active: bool) -> None:
        """Start or end the fault `name` of `LIVE_FAULTS`."""
        if is_active and name not in self._active_indices:
            self._start_fault(name)
        elif not is_active and name in self._active_indices:
            self._end_fault(self._active_indices.pop(name))

    def _start_fault(self, name: str) -> None:
        # One tick later, so that a stuck signal has a previous value to hold.
        scenario, onset = self._simulation.scenario, self._simulation.tick + 1
        if onset >= scenario.row_count:
            return
        fault = FaultSettings.parse(
            LIVE_FAULTS[name] | {"start_s": to_seconds(onset, self._period_s)}
        )
        self._simulation.add_fault(fault)
        self._active_indices[name] = len(scenario.faults)
        self._update_scenario(faults=(*scenario.faults, fault))

    def _end_fault(self, index: int) -> None:
        faults, timeline = list(self._simulation.scenario.faults), self._simulation.timeline
        end_tick = max(self._simulation.tick, to_tick(faults[index].start_s, self._period_s) + 1)
        timeline.schedule_fault_end(timeline.activations[index], end_tick)
        faults[index] = replace(faults[index], end_s=to_seconds(end_tick, self._period_s))
        self._update_scenario(faults=tuple(faults))

    def _update_scenario(self, **changes: Any) -> None:
        """Apply `changes`, and remove the checks, which were written for the unchanged run."""
        scenario = self._simulation.scenario
        self._simulation.scenario = replace(scenario, expect=ExpectationSettings(), **changes)
