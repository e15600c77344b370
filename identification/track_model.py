"""The steady depth and width of single tracks, by absorptivity and austenitisation time."""

import math
from copy import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.units import MM
from ..dataio.tracks import TrackTable
from ..plants.thermal import ThermalPlantSettings
from ..runtime.resolution import resolve_scenario
from ..runtime.simulation import Simulation
from ..runtime.zone_cache import HardeningCache
from ..scenarios.loading import load
from ..scenarios.schema import Scenario
from ..sim.laser import MAX_POWER_W

POWER_RATIO = 1.12
"""Ratio of the absorbed powers of neighbouring nodes."""

TIME_NODES_S = (0.001, 0.05, 0.15, 0.3, 0.5, 0.8, 1.3, 2.5, 5.0, 10.0)

BEAM_LENGTHS, DIFFUSION_LENGTHS, MAX_BEAM_LENGTHS = 4, 25, 12
"""A track this long has its median depth within about 1% of the steady one."""

FINE_GRID_ERRORS, APPROXIMATE_ERRORS = (0.02, 0.005), (0.06, 0.02)
"""Typical relative errors of depth and width: of the volume plant with a refinement of at least 1,
and of any other plant."""

NODE_REFINEMENT_FACTOR = 0.7
"""The nodes of a fine volume plant are on a coarser grid, since the fit corrects their error."""

MAX_SETPOINT_ERROR_K = 10.0
CYLINDER_KEYS = ("shape", "diameter_mm", "inner_diameter_mm")


class Section(NamedTuple):
    """The steady cross-section of a simulated track."""

    depth_mm: float
    width_mm: float
    heat_affected_depth_mm: float
    peak_c: float


class _Track(NamedTuple):
    feed_mm_s: float
    power_w: float | None
    setpoint_c: float | None
    austenitisation_time_s: float
    is_node: bool


class TrackModel:
    """Simulates the tracks of a table, and interpolates between simulations.

    A track at constant power depends on the absorptivity only through the absorbed power, so all
    tracks at one feed share their nodes. A track at a set-point does not depend on it.
    """

    def __init__(self, scenario: Scenario, tracks: TrackTable) -> None:
        assert isinstance(scenario.plant, ThermalPlantSettings)
        self.scenario, self.plant, self.tracks = scenario, scenario.plant, tracks
        self.has_power = ~np.isnan(tracks.power_w)
        is_fine = (refinement := getattr(self.plant, "refinement", 0)) >= 1
        self._node_keys = {"refinement": NODE_REFINEMENT_FACTOR * refinement} if is_fine else {}
        self.relative_errors = FINE_GRID_ERRORS if is_fine else APPROXIMATE_ERRORS
        self._plant_table = table = self.plant.dump_non_defaults()
        table.pop("path_mm", None)
        if part := table.pop("part", None):
            table["part"] = {key: part[key] for key in CYLINDER_KEYS if key in part}
        self._get_section = cache(self._simulate_section)

    def simulate_track(
        self, index: int, absorptivity: float, time_s: float, is_node: bool = False
    ) -> Section:
        """Return the section of track `index`, with the austenitisation time `time_s`."""
        if self.has_power[index]:
            absorbed_w = absorptivity * self.tracks.power_w[index]
            return self._simulate_power(index, absorbed_w, time_s, is_node)
        feed_mm_s, setpoint_c = self.tracks.feed_mm_s[index], self.tracks.setpoint_c[index]
        return self._get_section(_Track(float(feed_mm_s), None, float(setpoint_c), time_s, is_node))

    def _simulate_power(
        self, index: int, absorbed_w: float, time_s: float, is_node: bool = True
    ) -> Section:
        power_w = min(float(absorbed_w) / self.plant.max_absorptivity, MAX_POWER_W / 2)
        feed_mm_s = float(self.tracks.feed_mm_s[index])
        return self._get_section(_Track(feed_mm_s, power_w, None, time_s, is_node))

    def find_absorptivity(self, index: int, time_s: float, limits: tuple[float, float]) -> float:
        """Return a rough absorptivity within `limits` at which a track's heat reaches its depth.

        Unlike the hardened depth, the heat-affected depth always increases with the power.
        """
        power_w, depth_mm = self.tracks.power_w[index], self.tracks.depth_mm[index]

        def is_deep_enough(node: int) -> bool:
            section = self._simulate_power(index, POWER_RATIO**node, time_s)
            return bool(section.heat_affected_depth_mm >= depth_mm)

        low, high, node = (
            round(math.log(absorptivity * power_w, POWER_RATIO))
            for absorptivity in (*limits, self.plant.max_absorptivity)
        )
        while node > low and is_deep_enough(node - 1):
            node -= 1
        while node < high and not is_deep_enough(node):
            node += 1
        return float(np.clip(POWER_RATIO**node / power_w, *limits))

    def interpolate_track(self, index: int, absorptivities: Array, times_s: Array) -> Array:
        """Return depth and width as [absorptivity, time, 2]. Both arguments increase."""
        time_nodes_s: Any = times_s.tolist()
        if len(times_s) > 1:
            first = np.searchsorted(TIME_NODES_S, times_s[0], "right") - 1
            time_nodes_s = TIME_NODES_S[first : np.searchsorted(TIME_NODES_S, times_s[-1]) + 1]
        if self.has_power[index]:
            absorbed_w = absorptivities * self.tracks.power_w[index]
            low, high = np.log(absorbed_w[[0, -1]]) / math.log(POWER_RATIO)
            nodes_w = [POWER_RATIO**node for node in range(math.floor(low), math.floor(high) + 2)]
            nodes = [[self._simulate_power(index, w, s)[:2] for s in time_nodes_s] for w in nodes_w]
            sizes_mm = make_interp_spline(nodes_w, nodes, k=1)(absorbed_w)
        else:
            sections = [self.simulate_track(index, math.nan, s, True)[:2] for s in time_nodes_s]
            sizes_mm = np.tile(sections, (len(absorptivities), 1, 1))
        if len(times_s) > 1:
            sizes_mm = make_interp_spline(time_nodes_s, sizes_mm, k=1, axis=1)(times_s)
        return np.asarray(sizes_mm)

    def _simulate_section(self, track: _Track) -> Section:
        feed_mm_s, setpoint_c = track.feed_mm_s, track.setpoint_c
        with Simulation(resolve_scenario(self._create_track_scenario(track))) as simulation:
            simulation.run()
        trace = simulation.get_trace()
        reached_c = np.median(trace["measured_c"])
        if setpoint_c is not None and abs(reached_c - setpoint_c) > MAX_SETPOINT_ERROR_K:
            raise InputError(
                f"cannot calibrate on {self.tracks.name}: at {feed_mm_s:g} mm/s the reading "
                f"reaches {reached_c:.0f} °C, not the set-point of {setpoint_c:g} °C; check "
                "laser.max_power_w, plant.spot_mm and the pyrometer's range"
            )
        hardening = HardeningCache(simulation, trace).get_hardening()
        assert hardening is not None
        summary = hardening.summary()
        keys = ("hardened_depth_mm", "hardened_width_mm", "heat_affected_depth_mm")
        depth_mm, width_mm, heat_affected_mm = (summary[key]["median"] for key in keys)
        return Section(depth_mm, width_mm, heat_affected_mm, summary["peak_c"])

    def _create_track_scenario(self, track: _Track) -> Scenario:
        """Return a straight, fault-free and noise-free track that is long enough to be steady."""
        feed_mm_s, power_w, setpoint_c, time_s, is_node = track
        scenario, beam_length = self.scenario, 2 * self.plant.beam.half_size[0]
        diffusion_length = self.plant.conduction.diffusivity / (feed_mm_s * MM)
        length = min(
            BEAM_LENGTHS * beam_length + DIFFUSION_LENGTHS * diffusion_length,
            MAX_BEAM_LENGTHS * beam_length,
        )
        controller = {"kind": "schedule", "power_w": power_w}
        table = {
            "duration_s": max(length / (feed_mm_s * MM), 100 * scenario.period_s),
            "period_s": scenario.period_s,
            "plant": self._plant_table
            | {"feed_mm_s": feed_mm_s}
            | (self._node_keys if is_node else {}),
            # The margin allows for a scenario whose absorptivity is too low.
            "laser": {"max_power_w": min(2 * (power_w or scenario.laser.max_power_w), MAX_POWER_W)},
            "pyrometer": replace(scenario.pyrometer, noise_k=0.0, quantum_k=0.0),
            "controller": controller if power_w else {"setpoint_c": setpoint_c},
        }
        return load(table, {"plant.material.austenitisation_time_s": time_s})
