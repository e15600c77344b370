"""The estimated zones along a track, and their statistics."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array
from ..base.units import MM
from .thermal_cycles import ThermalCycles
from .zones import ZoneCriteria

MAX_SECTIONS = 101
"""Number of evenly spaced cross-sections in `Hardening.sections`."""

LIMIT_PROXIMITY_HV = 70.0
"""A surface this near the hardness limit has a depth that is sensitive to numerical errors."""


class Sections(NamedTuple):
    """Cross-sections at `stations` along the path, in metres. Arrays are [station, y, z]."""

    stations: Array
    y: Array
    z: Array
    cycles: ThermalCycles

    @property
    def peak_c(self) -> Array:
        return self.cycles.peak_c

    @property
    def cooling_s(self) -> Array:
        return self.cycles.cooling_s

    @property
    def hardness_hv(self) -> Array:
        return self.cycles.hardness_hv

    def resample_grid(self, y: Array, z: Array) -> Sections:
        """Return the sections on another grid, which can resolve the edge of the hardened zone."""
        values = self.cycles.values.clip(max=1e30)  # an infinite cooling time would give NaN
        for axis, nodes, points in ((1, self.y, y), (2, self.z, z)):
            position = np.interp(points, nodes, np.arange(len(nodes)))
            low, high = (values.take(f(position).astype(int), axis) for f in (np.floor, np.ceil))
            weights = np.expand_dims((position % 1).astype(np.float32), tuple(range(1, 4 - axis)))
            values = low + weights * (high - low)
        return Sections(self.stations, y, z, ThermalCycles(values))


class TrackProfile(NamedTuple):
    """Values at `stations` along the path, in metres and °C. Dictionaries are keyed by zone."""

    stations: Array
    peak_c: Array
    surface_hardness_hv: Array
    """On the centre line, or the minimum up to that of an overlapping track. NaN if unknown."""
    soft_widths: Array
    """Width of the surface below the hardness limit, between the track and an overlapping one."""
    depths: dict[str, Array]
    """Depth of the track, or the minimum between it and an overlapping track if that is less."""
    max_depths: dict[str, Array]
    widths: dict[str, Array]
    centre_peak_c: Array | None = None
    """The peak temperature on the centre line, where the plant measures it."""


def combine_profiles(combine: Callable[..., Array], *profiles: TrackProfile) -> TrackProfile:
    """Return the profile in which each array is `combine` of that array of all `profiles`."""

    def combine_field(*values: Any) -> Any:
        if isinstance(values[0], dict):
            return {zone: combine(*(each[zone] for each in values)) for zone in values[0]}
        return None if values[0] is None else combine(*values)

    return TrackProfile(*map(combine_field, *profiles, strict=True))


def join_profiles(profiles: Iterable[TrackProfile]) -> TrackProfile:
    """Merge profiles of one track, in the order of their stations."""
    profiles = list(profiles)
    order = np.concatenate([profile.stations for profile in profiles]).argsort(kind="stable")
    return combine_profiles(lambda *arrays: np.concatenate(arrays)[order], *profiles)


def get_treated_range(track_length: float, beam_length: float) -> tuple[float, float]:
    """Return the part of the track without the run-in and run-out of one beam length each."""
    return beam_length, track_length - beam_length


@dataclass(frozen=True, repr=False, eq=False)
class Hardening:
    """Estimated heat-affected, hardened and melted zones of one run.

    Attributes
    ----------
    criteria
        The thresholds of the zones.
    profile
        The sizes at each station, in metres.
    treated_range
        The positions between which minima are taken, m.
    compute_sections
        Returns the cross-sections at given positions in metres.
    peak_c
        Maximum surface temperature over every tick and the whole surface, °C.
    along
        The columns of hardening.csv: `position_mm`, `peak_c`, each zone's depth and width, and
        for a steel with a composition `surface_hardness_hv`.
    sections
        Evenly spaced cross-sections, computed on first use.
    """

    criteria: ZoneCriteria
    peak_c: float
    profile: TrackProfile
    treated_range: tuple[float, float]
    compute_sections: Callable[[Array], Sections]

    @cached_property
    def along(self) -> dict[str, Array]:
        profile = self.profile
        columns = {"position_mm": profile.stations / MM, "peak_c": profile.peak_c}
        for zone in profile.depths:
            columns[f"{zone}_depth_mm"] = profile.depths[zone] / MM
            columns[f"{zone}_width_mm"] = profile.widths[zone] / MM
        if self.criteria.steel:
            columns["surface_hardness_hv"] = profile.surface_hardness_hv
        return columns

    @cached_property
    def sections(self) -> Sections:
        stations = self.profile.stations
        indices = np.unique(np.linspace(0, len(stations) - 1, MAX_SECTIONS).round().astype(int))
        return self.compute_sections(stations[indices])

    @cached_property
    def treated_indices(self) -> NDArray[np.intp]:
        """The stations in `treated_range` that have metal; the hottest one if there are none."""
        stations, peak_c, (start, end) = *self.profile[:2], self.treated_range
        indices = np.flatnonzero((stations >= start) & (stations <= end) & ~np.isnan(peak_c))
        return indices if indices.size else np.nan_to_num(peak_c, nan=-np.inf).argmax(keepdims=True)

    def find_critical_station(self) -> float:
        """Return the softest station of minimum hardened depth, or else the hottest station."""
        profile, indices = self.profile, self.treated_indices
        values = profile.depths.get("hardened", -profile.peak_c)
        order = np.lexsort((profile.surface_hardness_hv[indices], values[indices]))
        return float(profile.stations[indices[order[0]]])

    def summary(self) -> dict[str, Any]:
        """Return the statistics of each zone, and the margin to melting.

        Returns
        -------
        dict
            `hardens`, `criterion` ("hardness", "cooling-time" or None), `criteria` (as text),
            `peak_c`, `melt_margin_k` (None if the melting point is unknown), and `min`, `median`
            and `max` under keys such as `hardened_depth_mm`. The minimum and median leave out the
            run-in and run-out; the maximum covers the whole track. The criterion "hardness" adds
            `hardness_limit_hv`, `surface_hardness_hv` and `soft_zone_width_mm`.
        """
        profile, melting_c = self.profile, self.criteria.melting_c
        hardens, steel = self.criteria.hardening is not None, self.criteria.steel
        summary: dict[str, Any] = {
            "hardens": hardens,
            "criterion": "hardness" if steel else "cooling-time" if hardens else None,
            "criteria": self.format_criteria(),
            "peak_c": self.peak_c,
            "melt_margin_k": melting_c - self.peak_c if math.isfinite(melting_c) else None,
        }
        for zone, widths in profile.widths.items():
            depths, max_depths = profile.depths[zone], profile.max_depths[zone]
            summary[f"{zone}_depth_mm"] = self._compute_statistics(depths / MM, max_depths / MM)
            summary[f"{zone}_width_mm"] = self._compute_statistics(widths / MM)
        if steel:
            summary["soft_zone_width_mm"] = self._compute_statistics(profile.soft_widths / MM)
            summary["surface_hardness_hv"] = self._compute_statistics(profile.surface_hardness_hv)
            summary["hardness_limit_hv"] = self.criteria.hardness_limit_hv
        return summary

    def _compute_statistics(self, sizes: Array, max_sizes: Array | None = None) -> dict[str, float]:
        treated = np.nan_to_num(sizes[self.treated_indices])
        stations = self.profile.stations
        lengths = np.gradient(stations)[self.treated_indices] if len(stations) > 1 else np.ones(1)
        median = np.quantile(treated, 0.5, weights=lengths, method="inverted_cdf")
        values = {"min": treated.min(), "median": median}
        values["max"] = np.nan_to_num(sizes if max_sizes is None else max_sizes).max()
        return {key: round(float(value), 9) for key, value in values.items()}

    def list_warnings(self) -> list[str]:
        """Return a warning if the surface hardens only partly, and is near the hardness limit."""
        if (steel := self.criteria.steel) is None:
            return []
        hardness_hv = self._compute_statistics(self.profile.surface_hardness_hv)["median"]
        limit_hv, is_partial = (
            self.criteria.hardness_limit_hv,
            hardness_hv < 0.95 * steel.as_quenched_hv,
        )
        if not is_partial or abs(hardness_hv - limit_hv) > LIMIT_PROXIMITY_HV:
            return []
        return [
            f"The hardened depth is uncertain: the surface has {hardness_hv:.0f} HV, near the "
            f"limit of {limit_hv:.0f} HV, below which the depth is 0. Confirm it on the volume "
            "plant at two values of plant.refinement."
        ]

    def format_criteria(self) -> str:
        """Return the criteria of the zones as sentences."""
        return self.criteria.format_text()
