"""`linearise`: the loop's margins and state-space systems, at each operating point of a run."""

import math
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.signal import StateSpace

from ..base.arrays import Array
from ..base.errors import InputError
from ..controllers import ScheduleSettings
from ..plants import GreenSettings, VolumeSettings
from ..runtime.resolution import ResolvedScenario
from ..runtime.result import Result
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sim.controller import HasTransferFunction
from ..sim.state_space import realise_impulse_response, realise_transfer_function
from .limit_cycles import MARGIN_FRACTION, find_equivalent_gain, has_limit_cycle
from .margins import LoopResponse, TransferFunction, compute_loop_response
from .numerical_controller import linearise_controller
from .operating_points import (
    OperatingPoint,
    find_operating_points,
    format_limitations,
    run_without_checks,
)
from .reduction import reduce_open_loop


@dataclass(frozen=True, repr=False, eq=False)
class Linearisation:
    """A small-signal analysis of a scenario's loop.

    The systems are discrete `scipy.signal.StateSpace` objects, in K and W, at the worst operating
    point.

    Attributes
    ----------
    scenario : Scenario
        The scenario, with its defaults resolved.
    loops : list of LoopResponse
        The open loop's frequency response at each operating point, in order of time.
    warnings : list of str
        The warnings of a run of the scenario, and the limitations of this analysis.
    """

    scenario: Scenario
    loops: list[LoopResponse]
    warnings: list[str]

    @cached_property
    def worst_loop(self) -> LoopResponse:
        """The loop that is furthest from stability, or else has the highest peak sensitivity."""
        if unstable := [loop for loop in self.loops if not loop.is_stable]:
            return max(
                unstable, key=lambda loop: abs(math.log(loop.margins["gain_margin"] or math.inf))
            )
        return max(self.loops, key=lambda loop: (loop.has_limit_cycle, loop.peak_sensitivity))

    @property
    def transfer_function(self) -> TransferFunction:
        """The controller's numerator and denominator, as polynomials in 1/z."""
        return self.worst_loop.controller

    @cached_property
    def margins(self) -> dict[str, Any]:
        """The worst value of each margin over the operating points; None if it is unlimited.

        The keys are `stable`, `gain_margin`, `gain_margin_at_hz`, `phase_margin_deg`,
        `crossover_hz`, `delay_margin_s` and `peak_sensitivity`. A loop that is unstable, or has a
        limit cycle, is not `stable`, and has the margins of `worst_loop`. The gain margin of an
        unstable loop is the nearest factor that makes it stable.
        """
        margins = dict(self.worst_loop.margins)
        if not margins["stable"]:
            return margins
        rows = [loop.margins for loop in self.loops]
        for keys, to_distance in (
            (("gain_margin", "gain_margin_at_hz"), math.log),
            (("phase_margin_deg", "crossover_hz"), float),
            (("delay_margin_s",), float),
        ):
            limited = [tuple(row[key] for key in keys) for row in rows if row[keys[0]] is not None]
            if limited:
                distances = [abs(to_distance(values[0])) for values in limited]
                margins.update(zip(keys, limited[np.argmin(distances)], strict=True))
        return margins

    @property
    def response(self) -> tuple[Array, Any]:
        """Frequencies in Hz up to the Nyquist frequency, and the open loop's response at them."""
        return self.worst_loop.frequency_hz, self.worst_loop.values

    @cached_property
    def plant(self) -> Any:
        """From the command to the true temperature."""
        point = self.worst_loop.point
        pulse = point.power_gain * point.model.temperature_pulse
        return realise_impulse_response(pulse, self.scenario.period_s)

    @cached_property
    def sensed(self) -> Any:
        """From the command to the filtered reading."""
        point = self.worst_loop.point
        pulse = point.gain * point.model.reading_pulse
        return realise_impulse_response(pulse, self.scenario.period_s)

    @cached_property
    def controller(self) -> Any:
        """From the negated reading to the command."""
        return realise_transfer_function(*self.transfer_function, self.scenario.period_s)

    @cached_property
    def open_loop(self) -> Any:
        """L: `controller` in series with a low-order fit of `sensed` that keeps the margins."""
        return reduce_open_loop(self.worst_loop, self.controller)

    @cached_property
    def closed_loop(self) -> Any:
        """L/(1 + L), from `controller` and `sensed` at full order."""
        loop = self.sensed * self.controller
        return StateSpace(loop.A - loop.B @ loop.C, loop.B, loop.C, loop.D, dt=loop.dt)


def linearise(scenario: ScenarioSource, changes: Mapping[str, Any] | None = None) -> Linearisation:
    """Linearise a scenario's loop at each operating point of its run.

    The operating points cover each set-point, feed and thickness, and the faults that change the
    loop's gain or delay. The controller is designed for the nominal plant and analysed on the
    actual one.

    Parameters
    ----------
    scenario : str, path, mapping or Scenario
        A bundled name, a file, or the scenario itself. A plug-in is linearised numerically.
    changes : mapping, optional
        New values by dotted key, such as ``{"controller.kp": 4}``.

    Returns
    -------
    Linearisation
        The margins, and the state-space systems at the worst operating point.
    """
    unresolved = load(scenario, changes)
    if isinstance(unresolved.controller, ScheduleSettings):
        raise InputError(
            'controller: kind = "schedule" is open loop and has no linear form; '
            "use a feedback controller, such as pid"
        )
    if unresolved.controller.setpoint_c is None and not unresolved.program.setpoint_c:
        raise InputError("controller.setpoint_c: is required, since it sets the operating point")
    result = run_without_checks(unresolved)
    points = find_operating_points(result)
    if not any(np.abs(p.model.reading_pulse).sum() * p.model.max_power_w > 1e-3 for p in points):
        raise InputError(
            "the reading does not rise with power at any set-point that is controlled, so there is "
            "no loop; check plant.spot_mm, the pyrometer's emissivities, the faults and [program]"
        )
    warnings = result.summary["warnings"] + format_limitations(result.scenario, points)
    loops = _compute_loops(result, points, warnings)
    if not loops:
        raise InputError("controller: its feedback gain is 0, so there is no loop; give it a gain")
    if not isinstance(result.scenario.plant, VolumeSettings):
        loops = _include_limit_cycles(result.scenario, loops, warnings)
    return Linearisation(scenario=result.scenario, loops=loops, warnings=warnings)


def _compute_loops(
    result: Result, points: Sequence[OperatingPoint], warnings: list[str]
) -> list[LoopResponse]:
    """Return the distinct loops with a feedback gain, and append to `warnings`."""
    controller, loops, nonlinear_times_s = result.scenario.controller, {}, []
    if not isinstance(controller, HasTransferFunction):  # at a limit, its own clamp may be active
        laser, commands_w = result.scenario.laser, result.trace["command_w"]
        points = [
            p for p in points if laser.min_power_w < commands_w[p.tick] < laser.max_power_w
        ] or points
    for point in points:
        if isinstance(controller, HasTransferFunction):
            transfer = controller.get_transfer_function(result.scenario.process_model)
        else:
            transfer, is_linear = linearise_controller(result, point)
            nonlinear_times_s += [] if is_linear else [point.time_s]
        gains = point.gain * point.controller_gain * np.append(transfer[0][:8], transfer[0].sum())
        key = (point.model, *(f"{gain:.3g}" for gain in gains))
        if transfer[0].any() and key not in loops:
            loops[key] = compute_loop_response(point, transfer)
    if nonlinear_times_s:
        warnings.append(
            f"At {nonlinear_times_s[0]:g} s the controller's gain depends on the size of the "
            "error. The margins hold for the smallest error that had an effect, from 1 K upwards."
        )
    return list(loops.values())


def _include_limit_cycles(
    scenario: ResolvedScenario, loops: Sequence[LoopResponse], warnings: list[str]
) -> list[LoopResponse]:
    """Return `loops` with a nonlinear plant's large-signal gains, and append to `warnings`."""
    checked, plant = [], scenario.plant
    is_linear = (
        isinstance(plant, GreenSettings) and plant.is_linear and scenario.pyrometer.views_point
    )
    for loop in loops:
        point, margin = loop.point, loop.margins["gain_margin"]
        location = f"At {point.time_s:g} s and {point.temperature_c:.0f} °C"
        if not is_linear and (gain := find_equivalent_gain(scenario, loop)):
            warnings.append(
                f"{location} the plant's gain in a large oscillation is {gain:.3g} times that for "
                f"small signals, whose gain margin is {margin:.3g}. The margins include it."
            )
            # `loop.controller` already includes the adaptation.
            point = replace(point, power_gain=gain * point.power_gain, controller_gain=1.0)
            checked.append(compute_loop_response(point, loop.controller))
        else:
            checked.append(loop)
        is_decisive = not margin or abs(math.log(margin)) > -math.log(MARGIN_FRACTION)
        if checked[-1].is_stable and is_decisive and has_limit_cycle(scenario, loop):
            warnings.append(
                f"{location} the loop is stable for small signals, but a start from ambient leads "
                "to a limit cycle. Lower the gains, or check laser.ramp_w_s."
            )
            checked[-1] = replace(checked[-1], has_limit_cycle=True)
    return checked
