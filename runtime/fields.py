"""`field`: the temperatures inside the part, for the power that a run delivered."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.units import MM
from ..physics.hardening import Hardening
from ..plants.thermal import HasTemperatureField
from ..scenarios.loading import ScenarioSource
from ..sim.clock import to_seconds
from .result import Result
from .running import run

MAX_VALUES = 200_000_000
MAX_POINTS = 1000


class Field:
    """The temperatures inside the part during a run.

    Lengths are in mm, and z points into the part. Temperatures outside the part are NaN.

    Parameters
    ----------
    result
        A run of a green or volume plant.
    time_s
        Time of the maps and sections, s; by default, the last time at which the laser is on.
    points_mm
        The x, y and z of each thermal cycle; by default, five depths at mid-track.
    section_mm
        Position along the track of the report's hardness map; by default, the shallowest section.
    """

    def __init__(
        self,
        result: Result,
        time_s: float | None = None,
        points_mm: ArrayLike | None = None,
        section_mm: float | None = None,
    ) -> None:
        plant, self.period_s = result.scenario.plant, result.scenario.period_s
        if not isinstance(plant, HasTemperatureField):
            raise InputError(
                f"plant.kind: {plant.kind} has no temperature field; use green or volume"
            )
        self.result, self.plant = result, plant
        self.interior = plant.create_temperature_field(result.trace, self.period_s)
        self.end_s = float(result.trace["time_s"][-1])
        heat_w = result.trace["heat_w"][:-1]
        self._is_on_part = np.ones(len(heat_w) + 1, dtype=bool)
        if part := getattr(plant, "part", None):
            points = self.interior.locate_on_path(MM * result.trace["position_mm"])
            is_on_part = part.contains_points(np.column_stack(points))
            self._is_on_part = is_on_part | ~is_on_part.any()
        heat_w = np.where(self._is_on_part[1:], heat_w, 0)
        laser_on_ticks = np.flatnonzero(heat_w >= heat_w.mean() / 2)
        self.time_s = (
            to_seconds(int(laser_on_ticks[-1]) + 1, self.period_s) if time_s is None else time_s
        )
        self._validate_times(self.time_s)
        self.points_mm = (
            self._create_default_points() if points_mm is None else _validate_points(points_mm)
        )
        self.section_mm = section_mm
        if section_mm is not None:
            self._validate_section(section_mm)

    def _validate_section(self, section_mm: float) -> None:
        if self.plant.material.steel is None:
            reason = self.plant.material.explain_missing_steel()
            raise InputError(f"section_mm: there is no hardness map, because {reason}; remove it")
        if not 0 <= section_mm <= (length_mm := self.result.trace["position_mm"][-1].round(6)):
            raise InputError(
                f"section_mm: must be along the track, 0 to {length_mm:g} mm, got {section_mm:g}"
            )

    def grid(self, time_s: ArrayLike, x_mm: ArrayLike, y_mm: ArrayLike, z_mm: ArrayLike) -> Array:
        """Compute the temperatures on a rectangular grid.

        Parameters
        ----------
        time_s
            Times within the run, s.
        x_mm, y_mm
            Distances from the beam's centre at each time, mm.
        z_mm
            Depths below the surface, mm.

        Returns
        -------
        ndarray
            °C, shaped [time, x, y, z], without the axes that are given as one number.
        """
        axes = [np.asarray(axis, dtype=np.float64) for axis in (time_s, x_mm, y_mm, z_mm)]
        times_s, (x, y, z) = self._validate_times(axes[0]), (MM * axis.ravel() for axis in axes[1:])
        if not 0 < (value_count := math.prod(axis.size for axis in axes)) <= MAX_VALUES:
            raise InputError(f"a grid must have 1 to {MAX_VALUES:,} values, got {value_count:,}")
        if not all((np.abs(axis) <= 100).all() for axis in (x, y, z)):
            raise InputError("x_mm, y_mm and z_mm must be within 100 m of the beam")
        if z.min() < 0:
            raise InputError(f"z_mm must be at least 0, got {z.min() / MM:g}")
        shape = [length for axis in axes for length in axis.shape]
        return self.interior.compute_snapshots(times_s, x, y, z).reshape(shape)

    def _validate_times(self, time_s: ArrayLike) -> Array:
        times_s = np.ravel(time_s).astype(np.float64)
        if not ((times_s >= 0) & (times_s <= self.end_s)).all():
            raise InputError(f"time: must be within the run, 0 to {self.end_s:g} s")
        return times_s

    @cached_property
    def axes_mm(self) -> tuple[Array, Array, Array]:
        """The x, y and z of the maps and sections."""
        size_mm = max(self.plant.beam.half_size) / MM
        is_straight = (
            getattr(self.plant, "path_mm", None) is None
            and self.result.trace["position_mm"][-1] > 0
        )
        x = np.linspace(-5, 2, 141) if is_straight else np.linspace(-3, 3, 121)
        y = np.linspace(-2, 2, 81) if is_straight else x
        return size_mm * x, size_mm * y, np.linspace(0, self.interior.depth / MM, 61)

    @cached_property
    def temperature_c(self) -> Array:
        """Temperatures at `time_s`, °C, shaped [x, y, z] on `axes_mm`."""
        return self.grid(self.time_s, *self.axes_mm)

    @cached_property
    def irradiance_w_mm2(self) -> Array:
        """Irradiance at `time_s`, W/mm², on a square whose sides are the y of `axes_mm`."""
        y = MM * self.axes_mm[1]
        power_w = self.result.trace["power_w"][max(round(self.time_s / self.period_s) - 1, 0)]
        variance = np.array(1e-8 * min(self.plant.beam.half_size) ** 2)
        return np.asarray(
            power_w * MM**2 * self.plant.beam.compute_irradiance(y[:, None], y, variance)
        )

    @cached_property
    def cycles(self) -> tuple[Array, Array]:
        """Times in s, and the temperatures at `points_mm` in °C, shaped [time, point]."""
        positions, points = MM * self.result.trace["position_mm"], MM * self.points_mm
        ticks = np.unique(np.linspace(0, len(positions) - 1, 1001).round())
        # Add samples while the beam passes each point, since a long run's grid would miss it.
        distances = np.linspace(0, positions[-1], 5001)
        x, y = self.interior.locate_on_path(distances)
        nearest = np.hypot(x - points[:, :1], y - points[:, 1:2]).argmin(axis=1)
        offsets = np.append(np.linspace(-1.5, 1.5, 300), np.linspace(1.6, 6, 45))
        window = np.unique(distances[nearest])[:, None] + self.plant.beam.half_size[0] * offsets
        passage_ticks = np.interp(window.ravel(), positions, np.arange(len(positions)))
        times_s = (np.union1d(ticks, passage_ticks) * self.period_s).round(12)
        return times_s, self.interior.compute_cycles(times_s, points)

    @property
    def hardening(self) -> Hardening:
        """The estimated hardened, heat-affected and melted zones."""
        hardening = self.result.hardening
        assert hardening is not None
        return hardening

    def _create_default_points(self) -> Array:
        positions_mm = self.result.trace["position_mm"][self._is_on_part]
        x, y = self.interior.locate_on_path(MM * (positions_mm[:1] + positions_mm[-1:]) / 2)
        max_unit_mm = self.interior.depth / MM / 4
        decade = 10 ** math.floor(math.log10(max_unit_mm))
        unit_mm = decade * max(step for step in (1, 2, 5) if step * decade <= max_unit_mm)
        return np.array([(x[0] / MM, y[0] / MM, unit_mm * n) for n in (0, 0.5, 1, 2, 3)]).round(9)


def _validate_points(points_mm: ArrayLike) -> Array:
    points = np.atleast_2d(np.asarray(points_mm, dtype=np.float64))
    is_valid = (
        points.shape[1:] == (3,) and (np.abs(points) <= 1e8).all() and (points[:, 2] >= 0).all()
    )
    if not is_valid or not 0 < len(points) <= MAX_POINTS:
        raise InputError(
            f"points: give 1 to {MAX_POINTS} rows of x, y and z in mm, with z at least 0"
        )
    return points


def field(
    source: ScenarioSource | Result,
    changes: Mapping[str, Any] | None = None,
    *,
    time_s: float | None = None,
    points_mm: ArrayLike | None = None,
    section_mm: float | None = None,
) -> Field:
    """Compute the temperatures inside the part.

    Parameters
    ----------
    source
        A `Result`, or a scenario in any form that `run` takes, which is run first.
    changes
        New values by dotted key. The scenario of a `Result` is then run again.
    time_s
        Time of the maps and sections, s; by default, the last time at which the laser is on.
    points_mm
        The x, y and z of each thermal cycle; by default, five depths at mid-track.
    section_mm
        Position along the track of the report's hardness map; by default, the shallowest section.

    Returns
    -------
    Field
        Maps, sections, thermal cycles and zones, each computed when it is first read.
    """
    if isinstance(source, Result):
        return Field(
            run(source.scenario, changes) if changes else source, time_s, points_mm, section_mm
        )
    return Field(run(source, changes), time_s, points_mm, section_mm)
