"""`plan`: a power-step test to run on the machine."""

import math
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.optimize import brentq

from ..base.arrays import Array
from ..base.errors import InputError
from ..plants.thermal import ThermalPlantSettings
from ..runtime.resolution import ResolvedScenario, resolve_scenario
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sim.clock import to_seconds
from ..sim.open_loop import IDEAL_SENSOR
from ..sim.plant import OperatingLimits, PlantSettings
from ..sim.process_model import build_process_model

# Fractions of a rise above ambient. They allow for a machine that differs from the scenario.
DEFAULT_MELT_FRACTION = 0.85
MAX_MELT_FRACTION = 0.92
SETPOINT_FRACTION = 1.1
MAX_RANGE_FRACTION = 0.9
MIN_RANGE_FRACTION = 1.3

MIN_POWER_FRACTION = 0.3
MAX_STEPS = 10_000


@dataclass(frozen=True)
class Plan:
    """The result of `plan`.

    Attributes
    ----------
    power_w : list of tuple
        (time_s, W) pairs. Each power is held until the next time.
    highest_c : float
        Predicted steady temperature of the hot spot at the highest step, °C.
    track_mm : float or None
        Distance that the beam travels, if the feed is known, mm.
    warnings : list of str
        Requirements that the test cannot meet.
    """

    power_w: list[tuple[float, float]]
    highest_c: float
    track_mm: float | None
    warnings: list[str]

    def format_csv(self) -> str:
        """Return the schedule as a table with the columns time_s and power_w."""
        return "time_s,power_w\n" + "".join(f"{t:.10g},{p:.6g}\n" for t, p in self.power_w)


class _SteadyState:
    """The nominal relation of power to temperature, at the viewing spot or at the hot spot."""

    def __init__(self, unresolved: Scenario, scenario: ResolvedScenario, at_hot_spot: bool) -> None:
        self.scenario, self.plant = scenario, scenario.nominal_plant
        self.sensor = IDEAL_SENSOR if at_hot_spot else scenario.pyrometer
        if isinstance(original := unresolved.nominal_plant, ThermalPlantSettings):
            assert isinstance(self.plant, ThermalPlantSettings)
            spot_mm = None if at_hot_spot else self.plant.spot_mm
            self.plant = replace(original, spot_mm=spot_mm)

    def compute_power(self, rise_k: float) -> float:
        """Return the power that gives `rise_k`, with the properties matched at that temperature."""
        if math.isinf(rise_k) or rise_k <= 0:
            return max(rise_k, 0)
        limits = OperatingLimits(self.plant.ambient_c + rise_k, math.inf, self.scenario.duration_s)
        return rise_k / self._compute_gain(self.plant.linearise_properties(limits))

    def _compute_gain(self, plant: PlantSettings) -> float:
        scenario = self.scenario
        # The gain is lower at higher feeds, so the minimum feed is the safe one.
        if isinstance(plant, ThermalPlantSettings):
            plant = replace(plant, feed_mm_s=((0.0, min(feed for _, feed in plant.feed)),))
        model = build_process_model(plant, scenario.laser, self.sensor, scenario.period_s)
        return float(model.reading_pulse.sum())

    def compute_rise(self, power_w: float) -> float:
        max_rise_k = 10 * power_w * 1000 / self.compute_power(1000)
        return float(brentq(lambda k: self.compute_power(k) - power_w, 0, max_rise_k, rtol=1e-3))


def plan(
    source: ScenarioSource,
    changes: Mapping[str, Any] | None = None,
    *,
    steps: int = 12,
    max_power_w: float | None = None,
) -> Plan:
    """Design a power-step test whose log suits `train` and `calibrate`.

    Long steps show the gain. A short step after each shows the fast response and the dead time.
    The levels are shuffled, and stay within the pyrometer's range and below melting.

    Parameters
    ----------
    source : str, path-like, mapping or Scenario
        What is known of the process, including the pyrometer's range and the set-point.
    changes : mapping, optional
        Scenario keys to override.
    steps : int, default 12
        Number of long steps.
    max_power_w : float, optional
        Power of the highest step, W. By default it exceeds the set-point if that is safe.

    Returns
    -------
    Plan
    """
    if not 2 <= steps <= MAX_STEPS:
        raise InputError(f"`steps` must be from 2 to {MAX_STEPS:,}, got {steps}")
    unresolved = load(source, changes)
    scenario = resolve_scenario(unresolved)
    laser, plant, process = scenario.laser, scenario.nominal_plant, scenario.process_model
    process.require_response("check the model")
    viewing_spot, hot_spot = (_SteadyState(unresolved, scenario, flag) for flag in (False, True))
    min_rise_k, max_rise_k = (limit_c - plant.ambient_c for limit_c in scenario.pyrometer.range_c)
    setpoint_c = max(
        (value for _, value in scenario.controller.setpoint_c or ()), default=-math.inf
    )
    setpoint_w = viewing_spot.compute_power(setpoint_c - plant.ambient_c)

    if max_power_w is None:
        melt_rise_k = plant.melting_c - plant.ambient_c
        if isinstance(plant, ThermalPlantSettings) and math.isinf(melt_rise_k):
            raise InputError(
                "plant.material.melting_c: is required, since the material's properties are not a "
                "steel's; give it, or give `max_power_w`"
            )
        covering_w = viewing_spot.compute_power(SETPOINT_FRACTION * (setpoint_c - plant.ambient_c))
        max_power_w = min(
            max(hot_spot.compute_power(DEFAULT_MELT_FRACTION * melt_rise_k), covering_w),
            hot_spot.compute_power(MAX_MELT_FRACTION * melt_rise_k),
            max(viewing_spot.compute_power(MAX_RANGE_FRACTION * max_rise_k), setpoint_w),
            viewing_spot.compute_power(0.99 * max_rise_k),
        )
        max_power_w = min(_round_power(max_power_w), laser.max_power_w)
    if not laser.min_power_w < max_power_w <= laser.max_power_w:
        raise InputError(
            f"`max_power_w` must be within the laser's range, {laser.min_power_w:g} to "
            f"{laser.max_power_w:g} W, got {max_power_w:g}"
        )
    min_visible_w = viewing_spot.compute_power(min_rise_k)
    if max_power_w <= min_visible_w:
        raise InputError(
            f"pyrometer.min_c: {scenario.pyrometer.min_c:g} °C needs {min_visible_w:.4g} W, but "
            f"the highest step is {max_power_w:.4g} W; move plant.spot_mm, or raise `max_power_w`"
        )
    min_in_range_w = min(
        viewing_spot.compute_power(MIN_RANGE_FRACTION * min_rise_k),
        (min_visible_w + max_power_w) / 2,
    )
    min_power_w = _round_power(max(MIN_POWER_FRACTION * max_power_w, min_in_range_w))
    min_power_w = min(max(min_power_w, laser.min_power_w), max_power_w)

    highest_c, warnings = plant.ambient_c + hot_spot.compute_rise(max_power_w), []
    if _round_power(setpoint_w) > max_power_w:
        warnings.append(
            f"The test does not reach the set-point: {setpoint_c:g} °C needs {setpoint_w:.4g} W, "
            f"and the highest step is {max_power_w:.4g} W."
        )
    if highest_c >= plant.melting_c:
        warnings.append(f"The highest step melts the surface, at {plant.melting_c:g} °C.")
    # Intervals with the laser off are informative only if the pyrometer reads the ambient.
    idle_w = min_power_w if min_rise_k > 0 else 0.0
    schedule = _build_schedule(scenario, np.linspace(min_power_w, max_power_w, steps), idle_w)
    track_mm = plant.feed[0][1] * schedule[-1][0] if plant.feed else None
    return Plan(schedule, highest_c, track_mm, warnings)


def _round_power(power_w: float) -> float:
    return float(f"{power_w:.4g}")


def _build_schedule(
    scenario: ResolvedScenario, levels_w: Array, idle_w: float
) -> list[tuple[float, float]]:
    settling_ticks = min(1.5 * scenario.process_model.settling_ticks, 3000)
    long_ticks = max(round(float(f"{settling_ticks:.1g}")), 20)
    random = np.random.default_rng(scenario.seed)
    rounded_w = np.clip(list(map(_round_power, levels_w)), levels_w[0], levels_w[-1])
    power_w = np.column_stack([random.permutation(rounded_w), random.permutation(rounded_w)])
    durations = [long_ticks // 2, *[long_ticks, long_ticks // 10] * len(levels_w), long_ticks]
    ticks = np.cumsum([0, *durations]).tolist()
    pairs = zip(ticks, [idle_w, *power_w.ravel().tolist(), idle_w, 0.0], strict=True)
    return [(to_seconds(tick, scenario.period_s), power) for tick, power in pairs]
