"""The heat-affected, hardened and melted zones, and their depths and widths."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array
from .grades import HardeningCriteria
from .hardness_field import Array32, decode_hardness
from .kinetics import SteelKinetics
from .phase_state import NullPhaseModel
from .steel import Steel
from .thermal_cycles import (
    COOLING_END_C,
    COOLING_START_C,
    HARDNESS_INDEX,
    ThermalCycleObserver,
    ThermalCycles,
)

MAX_COOLING_S, MAX_DEFERRED_K = 300.0, 15.0
_BISECTION_COUNT = 4

type Zone = TemperatureZone | HardnessZone


@dataclass(frozen=True, eq=False)
class TemperatureZone:
    """A point is inside where `temperature_c >= threshold_c`, unless `is_excluded`.

    `peak_c` is higher than `temperature_c` where a later, weaker heating counts instead.
    """

    temperature_c: Array
    peak_c: Array
    threshold_c: float
    is_excluded: NDArray[np.bool_]
    ambient_c: float

    @property
    def excess(self) -> Array:
        """Temperature above the threshold; NaN for excluded points and where there is no metal."""
        return np.where(self.is_excluded, np.nan, self.temperature_c - self.threshold_c)

    def measure_depths(self, z: Array, thickness: Array | float) -> Array:
        """Return the zone's depth in each column of nodes at depths `z`, the last axis.

        A column with no point inside the zone has depth 0. In any other, the depth ends where
        `peak_c` crosses the threshold, or at the first excluded point. Between nodes, the
        logarithm of the temperature rise is interpolated.
        """
        is_included = ~np.logical_or.accumulate(self.is_excluded, axis=-1)
        is_inside = is_included & (self.temperature_c >= self.threshold_c)
        is_reached = is_included & (self.peak_c >= self.threshold_c)
        upper = len(z) - 1 - is_reached[..., ::-1].argmax(axis=-1)
        lower = np.minimum(upper + 1, len(z) - 1)
        upper_c, lower_c = (
            np.take_along_axis(self.peak_c, index[..., None], axis=-1)[..., 0]
            for index in (upper, lower)
        )
        upper_log, lower_log, threshold_log = (
            np.log(np.maximum(value_c - self.ambient_c, 1e-3))
            for value_c in (upper_c, lower_c, self.threshold_c)
        )
        crossing = (upper_log - threshold_log) / np.maximum(upper_log - lower_log, 1e-12)
        fraction = np.where(lower_c < self.threshold_c, crossing, 0.5)
        is_through = (upper == lower) | np.isnan(lower_c)
        depths = np.where(is_through, thickness, z[upper] + fraction * (z[lower] - z[upper]))
        depths = np.where(is_inside.any(axis=-1), np.minimum(depths, thickness), 0.0)
        return np.where(np.isnan(self.temperature_c[..., 0]), np.nan, depths)

    def measure_intervals(self, y: Array) -> Array:
        """Return the length inside the zone of each interval between the points `y`, the last axis.

        An interval that ends at an excluded point, or outside the metal, counts half.
        """
        excess_k = self.excess
        first_k, second_k = excess_k[..., :-1], excess_k[..., 1:]
        inside_k = np.fmax(first_k, 0) + np.fmax(second_k, 0)
        fraction = inside_k / np.maximum(np.abs(first_k) + np.abs(second_k), 1e-300)
        return np.asarray(np.where(np.isnan(fraction), 0.5 * (inside_k > 0), fraction) * np.diff(y))


@dataclass(frozen=True, eq=False)
class HardnessZone:
    """A point is inside where its hardness is at least `limit_hv`."""

    cycles: ThermalCycles
    limit_hv: float

    @cached_property
    def excess(self) -> Array:
        """Hardness above the limit; NaN where there is no metal."""
        return self.cycles.hardness_hv - self.limit_hv

    def measure_depths(self, z: Array, thickness: Array | float) -> Array:
        """Return the depth at which each column, the last axis, first falls below the limit."""
        excess, is_outside = self.excess, ~(self.excess >= 0)
        depths = np.where(is_outside[..., 0], 0 * np.abs(excess[..., 0]), thickness)
        lower = is_outside.argmax(axis=-1)
        has_crossing = (lower > 0) & (np.take_along_axis(excess, lower[..., None], -1)[..., 0] < 0)
        columns, lower = np.nonzero(has_crossing), lower[has_crossing]
        values = self.cycles.values
        fraction = self._find_crossings(values[*columns, lower - 1], values[*columns, lower])
        depths[has_crossing] = z[lower - 1] + fraction * (z[lower] - z[lower - 1])
        return np.asarray(np.minimum(depths, thickness))

    def measure_intervals(self, y: Array) -> Array:
        """Return the length inside the zone of each interval between the points `y`, the last axis.

        An interval from the zone to outside the metal counts half.
        """
        is_inside, is_soft, values = self.excess >= 0, self.excess < 0, self.cycles.values
        fraction = 0.5 * is_inside[..., :-1] + 0.5 * is_inside[..., 1:]
        for inner, outer in ((np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1])):
            has_crossing = is_inside[..., inner] & is_soft[..., outer]
            fraction[has_crossing] = self._find_crossings(
                values[..., inner, :][has_crossing], values[..., outer, :][has_crossing]
            )
        return np.asarray(fraction * np.diff(y))

    def _find_crossings(self, inside: Array32, outside: Array32) -> Array:
        """Return the fraction of the distance between two rows of values that is inside."""
        inside, outside = inside[:, HARDNESS_INDEX:], outside[:, HARDNESS_INDEX:]

        def compute_excess(fraction: Array) -> Array:
            weights = fraction[:, None].astype(np.float32)
            return decode_hardness(inside + weights * (outside - inside)) - self.limit_hv

        low, length = np.zeros(len(inside)), 1.0
        for _ in range(_BISECTION_COUNT):
            length /= 2
            low += length * (compute_excess(low + length) >= 0)
        first, last = compute_excess(low), compute_excess(low + length)
        return np.asarray(low + length * (first / np.maximum(first - last, 1e-9)).clip(0, 1))


@dataclass(frozen=True)
class ZoneCriteria:
    """`final_c` is the temperature that the part cools to; `melting_c` is infinite if unknown.

    With a `steel`, the hardened zone is defined by `hardness_limit_hv`, and otherwise by
    `hardening`. `fallback_reason` then says why.
    """

    hardening: HardeningCriteria | None
    melting_c: float
    ambient_c: float
    final_c: float
    steel: Steel | None = None
    hardness_limit_hv: float = math.nan
    fallback_reason: str = ""

    @property
    def ac1_c(self) -> float:
        """The lowest temperature that any zone depends on."""
        return self.hardening.ac1_c if self.hardening else self.melting_c

    @property
    def cooling_limit_s(self) -> float:
        return self.hardening.cooling_limit_s if self.hardening else 0.0

    @property
    def max_cooling_s(self) -> float:
        """Time after the heating for which cycles are followed; later cooling does not count."""
        if self.steel:
            return min(max(self.steel.bainite_completion_s, 10.0), MAX_COOLING_S)
        return max(4 * self.cooling_limit_s, 2.0)

    @property
    def is_too_hot_to_harden(self) -> bool:
        """Whether the cooling-time criterion fails because the part ends above Ms."""
        criteria = None if self.steel else self.hardening
        return criteria is not None and self.final_c >= criteria.martensite_start_c

    def build_observer(self) -> ThermalCycleObserver:
        """Return the observer that records what `classify_points` needs."""
        return ThermalCycleObserver(
            ambient_c=self.ambient_c,
            ac1_c=self.ac1_c,
            cooling_limit_s=self.cooling_limit_s,
            phases=SteelKinetics.from_steel(self.steel, MAX_COOLING_S, MAX_DEFERRED_K)
            if self.steel
            else NullPhaseModel(),
        )

    def classify_points(self, cycles: ThermalCycles) -> dict[str, Zone]:
        """Return each zone that the material has."""
        peak_c, zones = cycles.peak_c, dict[str, Zone]()
        no_points, ambient_c = np.zeros(peak_c.shape, dtype=bool), self.ambient_c
        if criteria := self.hardening:
            zones["heat_affected"] = TemperatureZone(
                peak_c, peak_c, criteria.ac1_c, no_points, ambient_c
            )
        if self.steel:
            zones["hardened"] = HardnessZone(cycles, self.hardness_limit_hv)
        elif criteria:
            is_too_slow = cycles.cooling_s > criteria.cooling_limit_s
            is_soft = (peak_c >= criteria.ac3_c) & (is_too_slow | self.is_too_hot_to_harden)
            zones["hardened"] = TemperatureZone(
                cycles.last_peak_c, peak_c, criteria.ac3_c, is_soft, ambient_c
            )
        if math.isfinite(self.melting_c):
            zones["melted"] = TemperatureZone(peak_c, peak_c, self.melting_c, no_points, ambient_c)
        return zones

    def format_text(self) -> str:
        """Return the criteria as sentences for a report."""
        melted = f" Melted: peak above {self.melting_c:g} °C." * math.isfinite(self.melting_c)
        if (criteria := self.hardening) is None:
            return f"Estimates. This material does not harden by quenching.{melted}"
        text = f"Estimates. Heat-affected: peak above Ac1, {criteria.ac1_c:.4g} °C. Hardened: "
        if self.steel:
            return (
                f"{text}at least {self.hardness_limit_hv:.4g} HV, from the surface down; the steel "
                f"has {self.steel.as_quenched_hv:.0f} HV as quenched, and its base "
                f"{self.steel.base_hardness_hv:.0f} HV.{melted} The depth has not been validated "
                "against laser-hardened sections."
            )
        text += (
            f"last heated above Ac3, {criteria.ac3_c:g} °C, cooled from {COOLING_START_C:g} to "
            f"{COOLING_END_C:g} °C within {criteria.cooling_limit_s:g} s, and then below the "
            f"martensite start, {criteria.martensite_start_c:g} °C.{melted}"
        )
        if self.is_too_hot_to_harden:
            text += f" The part stays at {self.final_c:.0f} °C, so it does not harden."
        return f"{text} Hardness and tempering are not predicted, because {self.fallback_reason}."
