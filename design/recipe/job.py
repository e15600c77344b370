"""The part, path and machine of a recipe, and runs of candidate programs on them."""

import math
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...base.arrays import Array, Mask
from ...base.errors import InputError
from ...base.settings import Curve
from ...base.units import MM
from ...physics.conduction import find_hot_spot
from ...physics.grades import HardeningCriteria
from ...physics.hardening import Hardening
from ...plants import GreenSettings, VolumeSettings
from ...plants.volume.plant import REFINEMENT_RANGE
from ...plants.volume.track import TrackGeometry
from ...runtime.resolution import resolve_scenario
from ...runtime.simulation import Simulation
from ...runtime.zone_cache import HardeningCache
from ...scenarios.expectations import ExpectationSettings
from ...scenarios.loading import ScenarioSource, apply_overrides, load, read_scenario_data
from ...scenarios.plugin_loading import load_entry_points
from ...scenarios.schema import Scenario
from ...sim.clock import to_seconds
from ...sim.motion import compute_programmed_positions
from ...sim.program_settings import convert_feeds_to_times, convert_to_times
from ...sim.trace import Recorder, Trace

MAX_BEAM_LENGTHS = 2000
"""Limit on the length of the track."""

ZONE_CHECKS = frozendict(min_hardness_hv="surface_hardness_hv", min_width_mm="hardened_width_mm")
"""The checks of the scenario that are part of the requirement, and their columns of the zones."""

OPEN_LOOP = frozendict(kind="schedule", power_w=0)
_REPLACED_CONTROLLER_KEYS = ("setpoint", "feedforward", "start_")
_KEPT_PROGRAM_KEYS = ("laser_off_mm", "hold_mm", "max_power_w")


class Trial(NamedTuple):
    """A run, its zones, and the peak surface temperature at each of their stations."""

    trace: Trace
    hardening: Hardening
    peak_c: Array


def simulate_trial(scenario: Scenario) -> Trial:
    """Run a scenario with a volume plant, without the summary that `run` builds."""
    with Simulation(resolve_scenario(scenario)) as simulation:
        channels = (*simulation.loop.recorder.channels, (simulation.plant, "peak_c"))
        record = np.empty((len(channels), scenario.row_count))
        simulation.loop.recorder = Recorder(channels=channels, record=record)
        simulation.run()
    trace, plant = simulation.get_trace(), simulation.scenario.plant
    hardening = HardeningCache(simulation, trace).get_hardening()
    assert hardening is not None
    assert isinstance(plant, VolumeSettings)
    # The hottest cell, as at the edge of a hole, can lie between the points of the sections.
    peak_c, stations_mm = hardening.along["peak_c"].copy(), hardening.along["position_mm"]
    hot_spots_mm = trace["position_mm"] + find_hot_spot(plant.conduction)[0] / MM
    indices = np.searchsorted(stations_mm, hot_spots_mm).clip(max=len(peak_c) - 1)
    with np.errstate(invalid="ignore"):
        np.maximum.at(peak_c, indices, trace["peak_c"])
    return Trial(trace, hardening, peak_c)


@dataclass(frozen=True)
class Job:
    """`keys` are those of `scenario` that a recipe keeps."""

    scenario: Scenario
    plant: VolumeSettings
    keys: Mapping[str, Any]
    length_mm: float

    @property
    def beam_length_mm(self) -> float:
        return 2 * self.plant.beam.half_size[0] / MM

    @property
    def criteria(self) -> HardeningCriteria:
        assert self.plant.material.criteria
        return self.plant.material.criteria

    @property
    def zone_checks(self) -> dict[str, float]:
        """The limit of each key of `ZONE_CHECKS` that the scenario's `[expect]` has."""
        return {key: limit for key in ZONE_CHECKS if (limit := getattr(self.scenario.expect, key))}

    @cached_property
    def track(self) -> TrackGeometry:
        plant, (length, width) = self.plant, np.multiply(2, self.plant.beam.half_size)
        return TrackGeometry(plant.part, plant.path_corners, length, width, MM * self.length_mm)

    @property
    def untreated_mm(self) -> list[tuple[float, float]]:
        """The intervals within one beam length of a start or an end of the heating."""
        start_mm, end_mm = np.divide(self.track.treated_range, MM).tolist()
        margin_mm, moves_mm = self.beam_length_mm, self.scenario.program.laser_off_mm or ()
        around_moves_mm = [(first - margin_mm, last + margin_mm) for first, last in moves_mm]
        return [(-margin_mm, start_mm), *around_moves_mm, (end_mm, self.length_mm + margin_mm)]

    def select_treated(self, positions_mm: Array, extension_mm: float = 1e-6) -> Mask:
        """Return the positions to which the requirement applies, or within `extension_mm`."""
        is_treated = np.ones(len(positions_mm), dtype=bool)
        for start_mm, end_mm in self.untreated_mm:
            is_treated &= (positions_mm < start_mm + extension_mm) | (
                positions_mm > end_mm - extension_mm
            )
        return is_treated

    @cached_property
    def _overlaps(self) -> tuple[Array, Array]:
        """Positions, and 1 for each that another pass comes within 1.5 beam sizes of."""
        positions_mm = np.arange(0, self.length_mm, self.beam_length_mm / 4)
        points = self.track.locate_stations(MM * positions_mm)[0]
        radius, period = 3 * max(self.plant.beam.half_size), self.plant.part.circumference
        periods = [period if self.plant.part.is_cylinder else 0, 0]
        pairs = KDTree(points, boxsize=periods).query_pairs(radius, output_type="ndarray")
        is_other_pass = MM * np.ptp(positions_mm[pairs], axis=1) > 2 * radius
        return positions_mm, np.isin(range(len(points)), pairs[is_other_pass]).astype(np.float64)

    def select_overlapped(self, positions_mm: Array) -> Mask:
        """Return the positions that another pass of the beam can temper."""
        return np.interp(positions_mm, *self._overlaps) > 0

    def get_max_power_w(self, positions_mm: Array) -> Array:
        max_power_w = self.scenario.laser.max_power_w
        limits = np.transpose(self.scenario.program.max_power_w or ((0, max_power_w),))
        return np.asarray(np.interp(positions_mm, *limits).clip(max=max_power_w))

    def compute_times_s(self, positions_mm: Array, feeds: Curve | None) -> Array:
        """Return when the beam reaches increasing `positions_mm` from 0, at `feeds` by position."""
        period_s = self.scenario.period_s
        steps = convert_feeds_to_times(feeds, period_s) if feeds else self.plant.feed_mm_s
        pairs = tuple((position_mm, 0.0) for position_mm in positions_mm.tolist())
        return np.array([time_s for time_s, _ in convert_to_times(pairs, steps, period_s)])

    def refine_grid(self, factor: float) -> Job:
        refinement = float(np.clip(round(factor * self.plant.refinement, 3), *REFINEMENT_RANGE))
        keys = dict(self.keys, plant=self.keys["plant"] | {"refinement": refinement})
        return replace(self, keys=keys, plant=replace(self.plant, refinement=refinement))

    def remove_keys(self, *names: str) -> Job:
        return replace(self, keys={k: v for k, v in self.keys.items() if k not in names})

    def create_scenario(
        self, program: Mapping[str, Any], changes: Mapping[str, Any] = frozendict()
    ) -> Scenario:
        """Return the scenario that runs `program` over the whole track, with dotted `changes`."""
        keys = dict(self.keys, program=self.keys["program"] | dict(program))
        if "feed_mm_s" in program:
            for table in keys.keys() & {"plant", "nominal"}:
                keys[table] = {k: v for k, v in keys[table].items() if k != "feed_mm_s"}
        period_s, feeds = self.scenario.period_s, keys["program"].get("feed_mm_s")
        duration_s = self.compute_times_s(np.array([0, self.length_mm]), feeds)[-1]
        keys["duration_s"] = to_seconds(math.floor(duration_s / period_s + 1e-8), period_s)
        return load(keys, changes)

    def create_open_loop(self, program: Mapping[str, Any]) -> Scenario:
        """Return the scenario in which the power is `program["feedforward_w"]`, without noise."""
        job = self.remove_keys("nominal", "supervisor")
        job = replace(job, keys={**job.keys, "controller": dict(OPEN_LOOP)})
        exact = {"pyrometer.noise_k": 0, "pyrometer.quantum_k": 0, "laser.noise_fraction": 0}
        if self.scenario.nominal and not self.plant.spot_mm:
            nominal = resolve_scenario(self.create_scenario(program)).plant
            exact |= {"plant.spot_mm": getattr(nominal, "spot_mm", None)}  # type: ignore[dict-item]
        return job.create_scenario(program, exact)


def load_job(source: ScenarioSource, changes: Mapping[str, Any]) -> Job:
    """Read a scenario. Without `duration_s`, the track covers its path, its ring or its part."""
    load_entry_points()
    data, origin, base_directory = read_scenario_data(source)
    data = dict(apply_overrides(data, changes))
    has_duration = "duration_s" in data or (
        isinstance(source, Scenario) and "duration_s" in source.model_fields_set
    )
    data = {k: v for k, v in data.items() if k not in ("faults", "baseline_power_w")}
    if isinstance(checks := data.get("expect"), Mapping):  # a misspelt key stays, as an error
        replaced_keys = ExpectationSettings.model_fields.keys() - ZONE_CHECKS.keys()
        data["expect"] = {k: v for k, v in checks.items() if k not in replaced_keys}
    duration_s = data.get("duration_s", Scenario.model_fields["duration_s"].default)
    if not has_duration:
        data["duration_s"] = data.get("period_s", Scenario.model_fields["period_s"].default)
    scenario = Scenario.parse(data, origin, base_directory)
    keys = scenario.dump_non_defaults()
    if isinstance(scenario.plant, GreenSettings):
        keys["plant"] = keys.get("plant", {}) | {"kind": "volume"}
        scenario = load(keys)
    plant = scenario.plant
    if not isinstance(plant, VolumeSettings):
        raise InputError(f'plant.kind: a recipe needs "volume" or "green", got "{plant.kind}"')
    _check_plant(plant)

    ticks = np.array(round(float(duration_s) / scenario.period_s))
    length_mm = float(compute_programmed_positions(plant.feed_mm_s, scenario.period_s, ticks)) / MM
    beam_length_mm = 2 * plant.beam.half_size[0] / MM
    if not has_duration and plant.path_mm:
        length_mm = float(np.hypot(*np.diff(plant.path_mm, axis=0).T).sum())
    elif not has_duration and plant.part.is_cylinder:
        length_mm = plant.part.circumference / MM
    elif not has_duration and plant.part.x_max_mm is not None:
        length_mm = plant.part.x_max_mm + beam_length_mm
    if not 2.5 <= length_mm / beam_length_mm <= MAX_BEAM_LENGTHS:
        raise InputError(
            f"duration_s: the track is {length_mm:g} mm long; a recipe needs 2.5 to "
            f"{MAX_BEAM_LENGTHS} beam lengths of {beam_length_mm:g} mm"
        )
    keys.pop("expect", None)
    program = keys.get("program", {})
    keys["program"] = {
        key: scenario.program.model_dump()[key]
        for key in (*_KEPT_PROGRAM_KEYS, "feed_mm_s")
        if key in program
    }
    keys["controller"] = _select_controller(keys.get("controller", {}))
    keys["supervisor"] = {"model": "recorded"} | keys.get("supervisor", {})  # it can be exported
    job = Job(scenario, plant, keys, length_mm)
    positions_mm = np.arange(0, length_mm, beam_length_mm / 8)
    is_on_part = plant.part.contains_points(job.track.locate_stations(MM * positions_mm)[0])
    if (is_on_part & job.select_treated(positions_mm)).sum() < 3:
        raise InputError(
            f"duration_s: no part of the {length_mm:g} mm track is on the part and a beam length "
            "from each start and end of the heating; lengthen the track"
        )
    return job


def _check_plant(plant: VolumeSettings) -> None:
    if not plant.material.criteria:
        raise InputError(
            "plant.material: a recipe needs a material that hardens; name a steel, such as "
            '"42CrMo4"'
        )
    if math.isinf(plant.melting_c):
        raise InputError("plant.material.melting_c: is required for a recipe's margin to melting")
    if not all(feed > 0 for _, feed in plant.feed_mm_s):
        raise InputError("plant.feed_mm_s: a recipe is by position, so each feed must be above 0")


def _select_controller(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the controller's keys, without those that the program replaces."""
    if keys.get("kind") == "schedule":
        keys = {}
    kept = {k: v for k, v in keys.items() if not k.startswith(_REPLACED_CONTROLLER_KEYS)}
    # With feed-forward, a weight below 1 would make the PID oppose each change of the set-point.
    return (
        kept | {"kind": "pid", "setpoint_weight": 1} if kept.get("kind", "pid") == "pid" else kept
    )
