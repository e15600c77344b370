"""The operating points of a run: each distinct loop gain and dynamics that it passes through."""

from collections.abc import Hashable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..base.arrays import Array
from ..controllers import MracSettings
from ..plants import VolumeSettings
from ..plants.thermal import ThermalPlantSettings
from ..runtime.result import Result
from ..runtime.running import run
from ..scenarios.expectations import ExpectationSettings
from ..scenarios.schema import Scenario
from ..sim.clock import to_seconds, to_tick
from ..sim.controller import HasTransferFunction
from ..sim.faults import FaultSettings
from ..sim.plant import PlantSettings
from ..sim.process_model import ProcessModel
from .small_signal import linearise_plant

MAX_LEVEL_COUNT, SAMPLED_LEVEL_COUNT = 16, 5
"""A set-point or feed with more values than the first is sampled at as many as the second."""

PLUGIN_INTERVAL_COUNT = 8
"""A plug-in's gains can change at any time, so its run is divided into this many intervals."""


@dataclass(frozen=True)
class OperatingPoint:
    """A state of the run, and the process's small-signal response in it.

    Attributes
    ----------
    tick : int
    time_s, position_mm : float
        A tick at which the run is in this state, its time, and the beam's position then.
    reading_c : float
        The reading that the controller holds. It is the set-point, unless there is an offset.
    temperature_c : float
        The true temperature at which the controller holds the reading.
    target_c : float
        The true temperature that reads as the set-point.
    feed_mm_s : float or None
        The feed, if the plant has one.
    plant : PlantSettings
        The plant with the feed and the cross-section of this state.
    model : ProcessModel
        Impulse responses from the command, without the two gains below.
    power_gain : float
        Power that heats the part per watt of command, relative to a run without faults.
    optical_gain : float
        Change of the reading per kelvin of true temperature.
    controller_gain : float
        The factor by which an adaptive controller has changed its gains.
    is_saturated : bool
        Whether the temperature needs a power outside the laser's range.
    """

    tick: int
    time_s: float
    position_mm: float
    reading_c: float
    temperature_c: float
    target_c: float
    feed_mm_s: float | None
    plant: PlantSettings
    model: ProcessModel
    power_gain: float
    optical_gain: float
    controller_gain: float
    is_saturated: bool

    @property
    def gain(self) -> float:
        """The factor on `model.reading_pulse`."""
        return self.power_gain * self.optical_gain


_GAIN_NAMES = {
    "power": "power_gain",
    "heat": "power_gain",
    "feed": "feed_factor",
    "signal": "signal_factor",
    "colour": "colour_factor",
}


@dataclass
class _FaultEffects:
    """The combined effect of the active faults on the loop's gain and dynamics."""

    power_gain: float = 1.0
    feed_factor: float = 1.0
    signal_factor: float = 1.0
    colour_factor: float = 1.0
    offset_k: float = 0.0
    delay_s: float = 0.0

    def add_fault(self, fault: FaultSettings, age_s: float, period_s: float) -> None:
        level = age_s / fault.ramp_s if age_s < fault.ramp_s else 1.0
        for site, (factor, offset, delay_s) in fault.linearise_effects(
            level, age_s, period_s
        ).items():
            self.delay_s += delay_s
            if site == "reading":
                self.offset_k += offset
            elif name := _GAIN_NAMES.get(site):
                setattr(self, name, getattr(self, name) * factor)


def run_without_checks(scenario: Scenario) -> Result:
    """Run `scenario` without its expectations and its baseline."""
    return run(replace(scenario, expect=ExpectationSettings(), baseline_power_w=None))


def find_operating_points(result: Result) -> list[OperatingPoint]:
    """Return the distinct operating points of a closed-loop run, in order of time.

    Where the laser saturates the loop is open, so such points count only if there are no others.
    """
    scenario, thickness_mm = result.scenario, _compute_thickness_mm(result)
    controller, trace = scenario.controller, result.trace
    is_plugin = has_offset = not isinstance(controller, HasTransferFunction)
    if isinstance(controller, HasTransferFunction):
        denominator = controller.get_transfer_function(scenario.process_model)[1]
        has_offset = abs(float(denominator.sum())) > 1e-12  # no integrator

    points: dict[Hashable, OperatingPoint] = {}
    for start, stop in pairwise(_find_breakpoints(result, thickness_mm, is_plugin)):
        if "program_mode" in trace and trace["program_mode"][start]:  # the loop is open
            continue
        window = slice((start + stop) // 2, stop)
        offsets_k = trace["measured_c"][window] - trace["setpoint_c"][window]
        offset_k = float(offsets_k.mean()) if has_offset and np.isfinite(offsets_k).all() else 0.0
        ticks = [start, stop - 1]
        if is_plugin:  # in an oscillation, this tick is furthest from a limit of the output
            commands_w = trace["command_w"][window]
            ticks = [window.start + int(np.abs(commands_w - commands_w.mean()).argmin())]
        elif isinstance(controller, MracSettings):  # after it has adapted
            ticks = [stop - 1]
        for tick, effects in _iterate_fault_effects(result, ticks):
            if point := _create_point(result, tick, effects, offset_k, thickness_mm[tick]):
                gain = point.gain * point.controller_gain
                key = (point.model, f"{gain:.3g}", point.is_saturated, is_plugin and tick)
                if key not in points or point.gain > points[key].gain:
                    points[key] = point
    return [point for point in points.values() if not point.is_saturated] or [*points.values()]


def _create_point(
    result: Result, tick: int, effects: _FaultEffects, offset_k: float, thickness_mm: float
) -> OperatingPoint | None:
    """Return the point at which the reading is `offset_k` above the set-point; None if no loop."""
    scenario, trace, pyrometer = result.scenario, result.trace, result.scenario.pyrometer
    reading_c = float(trace["setpoint_c"][tick]) + offset_k
    temperature_c, optical_gain = pyrometer.invert_reading(
        reading_c - effects.offset_k, effects.signal_factor, effects.colour_factor
    )
    if optical_gain == 0 or effects.power_gain == 0:
        return None
    plant = _freeze_plant(scenario, tick, effects.feed_factor, thickness_mm)
    model, is_saturated = linearise_plant(
        plant,
        scenario.laser,
        replace(pyrometer, latency_s=pyrometer.latency_s + effects.delay_s),
        scenario.period_s,
        temperature_c,
        effects.power_gain,
        scenario.row_count,
    )
    is_adaptive = isinstance(scenario.controller, MracSettings)
    return OperatingPoint(
        tick=tick,
        time_s=to_seconds(tick, scenario.period_s),
        position_mm=float(trace["position_mm"][tick]),
        reading_c=reading_c,
        temperature_c=temperature_c,
        target_c=temperature_c - offset_k / optical_gain,
        feed_mm_s=plant.feed[0][1] if plant.feed else None,
        plant=plant,
        model=model,
        power_gain=effects.power_gain,
        optical_gain=optical_gain,
        controller_gain=1 / float(trace["gain_estimate"][tick]) if is_adaptive else 1.0,
        is_saturated=is_saturated,
    )


def compute_programmed_feeds(scenario: Scenario) -> Array:
    """Return the feed of a fault-free axis at each tick in mm/s; 0 if the plant has none."""
    times_s, feeds_mm_s = zip(*(scenario.plant.feed or ((0.0, 0.0),)), strict=True)
    starts = [to_tick(time_s, scenario.period_s) for time_s in times_s]
    return np.array(feeds_mm_s)[np.searchsorted(starts, np.arange(scenario.row_count), "right") - 1]


def format_limitations(scenario: Scenario, points: Sequence[OperatingPoint]) -> list[str]:
    """Return a warning for each feature of `scenario` that `points` do not represent."""
    warnings, (min_c, max_c) = [], scenario.pyrometer.range_c
    if points and points[0].is_saturated:
        warnings.append(
            "The set-point needs a power outside laser.min_power_w to laser.max_power_w, so the "
            "laser saturates and the loop is open. The linear analysis ignores these limits."
        )
    setpoints_c = [value for _, value in scenario.controller.setpoint_c or ()]
    heated_c = [value for value in setpoints_c if value > scenario.plant.ambient_c]
    if outside_c := [value for value in heated_c if not min_c < value < max_c]:
        warnings.append(
            f"The set-point of {outside_c[0]:g} °C is outside pyrometer.min_c to pyrometer.max_c, "
            "so the reading saturates. The linear analysis ignores these limits."
        )
    if isinstance(plant := scenario.plant, VolumeSettings) and (
        plant.path_mm
        or plant.part.holes
        or plant.part.is_cylinder
        or (plant.part.x_min_mm, plant.part.x_max_mm) != (None, None)
    ):
        warnings.append(
            "The linear analysis is of a straight, endless track. Near holes, end faces and "
            "corners, and on a cylinder, the loop gain is higher; check those with `run`."
        )
    return warnings


def _find_breakpoints(result: Result, thickness_mm: Array, is_plugin: bool) -> list[int]:
    """Return the ticks that bound intervals in which each parameter is constant or a ramp."""
    scenario, row_count, trace = result.scenario, result.scenario.row_count, result.trace
    times_s = []
    for fault, activation in zip(scenario.faults, result.summary["faults"], strict=True):
        if (start_s := activation["start_s"]) is not None:
            times_s += [start_s, start_s + fault.ramp_s, activation["end_s"] or 0]
    ticks = {min(to_tick(time_s, scenario.period_s), row_count) for time_s in times_s}
    modes = trace.get("program_mode", np.zeros(1))
    for values in (trace["setpoint_c"], compute_programmed_feeds(scenario), thickness_mm, modes):
        changes = np.flatnonzero(np.diff(values)) + 1
        if len(np.unique(values[changes])) > MAX_LEVEL_COUNT:
            levels = np.linspace(values.min(), values.max(), SAMPLED_LEVEL_COUNT)
            changes = np.array([np.abs(values - level).argmin() for level in levels])
        ticks.update(changes.tolist())
    if is_plugin:
        ticks.update(np.linspace(0, row_count, PLUGIN_INTERVAL_COUNT + 1).astype(int).tolist())
    return sorted({0, row_count, *ticks})


def _iterate_fault_effects(
    result: Result, ticks: Sequence[int]
) -> Iterator[tuple[int, _FaultEffects]]:
    """Yield the effects at each of `ticks`, with the recurring faults on and then off."""
    scenario = result.scenario
    for tick in ticks:
        time_s = to_seconds(tick, scenario.period_s)
        all_effects, permanent_effects = _FaultEffects(), _FaultEffects()
        for fault, activation in zip(scenario.faults, result.summary["faults"], strict=True):
            start_s, end_s = activation["start_s"], activation["end_s"]
            if start_s is not None and start_s <= time_s and (end_s is None or time_s < end_s):
                all_effects.add_fault(fault, time_s - start_s, scenario.period_s)
                if fault.every_s is None:
                    permanent_effects.add_fault(fault, time_s - start_s, scenario.period_s)
        yield tick, all_effects
        yield tick, permanent_effects


def _compute_thickness_mm(result: Result) -> Array:
    """Return the thickness under the beam at each tick; 0 where it is `plant.thickness_mm`."""
    plant = result.scenario.plant
    if not isinstance(plant, VolumeSettings) or not plant.part.steps_mm:
        return np.zeros(result.scenario.row_count)
    x_mm = result.trace["position_mm"]
    if plant.path_mm:
        corners_mm = np.array(plant.path_mm)
        distances_mm = np.append(0, np.hypot(*np.diff(corners_mm, axis=0).T).cumsum())
        x_mm = np.interp(x_mm, distances_mm, corners_mm[:, 0])
    starts_mm, thicknesses_mm = np.transpose(plant.part.steps_mm)
    return np.asarray(np.append(0, thicknesses_mm)[np.searchsorted(starts_mm, x_mm, "right")])


def _freeze_plant(
    scenario: Scenario, tick: int, feed_factor: float, thickness_mm: float
) -> PlantSettings:
    """Return a time-invariant plant with the feed and the cross-section at `tick`."""
    plant = scenario.plant
    if not isinstance(plant, ThermalPlantSettings):
        return plant
    feeds = [feed for time_s, feed in plant.feed if to_tick(time_s, scenario.period_s) <= tick]
    plant = replace(plant, feed_mm_s=((0.0, feed_factor * feeds[-1]),))
    if not isinstance(plant, VolumeSettings):
        return plant
    if plant.part.is_cylinder:  # an endless track on it would not be time-invariant
        return plant.create_flat_equivalent()
    part = replace(plant.part, x_min_mm=None, x_max_mm=None, steps_mm=None, holes=())
    if plant.path_mm:
        part = replace(part, y_min_mm=None, y_max_mm=None)
    thickness = float(thickness_mm) or plant.thickness_mm
    return replace(plant, part=part, path_mm=None, thickness_mm=thickness)
