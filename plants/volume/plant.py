"""The settings of the finite-volume plant."""

import math
from collections.abc import Callable
from copy import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field

from ...base.arrays import Matrix
from ...base.errors import InputError
from ...base.settings import Curve, require_curve_range
from ...base.units import MM
from ...physics.conduction import Conduction
from ...physics.geometry import X_AXIS, Coordinate, Part, Path
from ...physics.hardening import Hardening
from ...sim.clock import to_seconds
from ...sim.motion import Motion, compute_programmed_positions
from ...sim.plant import Diagnostic
from ...sim.surface import ViewingArea
from ...sim.trace import Trace
from ..green.plant import GreenSettings
from ..thermal import SurfacePoint, ThermalPlantSettings
lazy from ...jit.simd import allocate_aligned
lazy from ...jit.threads import start_worker_threads
lazy from .fields import VolumeField
lazy from .grid import Grid, GridError, plan_grid
lazy from .hardening import TrackMeter, estimate_hardening
lazy from .lattice import BORDER
lazy from .mesh import Mesh
lazy from .metric import compute_layer_metric
lazy from .properties import SurfaceProperties, compute_temperature_c, tabulate_properties
lazy from .records import RecordArchive, build_recorder
lazy from .refinement import BeamFollower, build_refiner
lazy from .sections import Track
lazy from .solver import FluxTask, Schedule, UpdateTask
lazy from .source import BeamSource, tabulate_beam
lazy from .stepping import CHECKPOINT_TICKS, FiniteVolumePlant, NullObserver, TwinPlant
lazy from .surface import MeshSampler

REFINEMENT_RANGE = (0.25, 8)
MIN_LEG_MM = 1e-6
FRAMES_PER_HALF_LENGTH = 12
MIN_TRAIL_S = 60.0
"""A straight track that stays hot is observed for at least this time after the beam."""


class VolumeSettings(ThermalPlantSettings):
    """3-D finite-volume heat conduction in a part, with temperature-dependent properties."""

    kind: Literal["volume"] = "volume"
    absorptivity: Annotated[Curve, require_curve_range(0.001, 1, from_zero=False)] = Field(
        ((0.0, 0.7),),
        description="Absorbed fraction of the laser power; one number or [°C, value] pairs",
    )
    convection_w_m2_k: float = Field(
        0, ge=0, le=1e4, description="Convection coefficient of the top face, W/(m²·K)"
    )
    emissivity: float = Field(
        0, ge=0, le=1, description="Emissivity for the top face's radiation loss"
    )
    part: Part = Field(Part(), description="Table of the part's geometry")
    path_mm: tuple[tuple[Coordinate, Coordinate], ...] | None = Field(
        None,
        min_length=2,
        max_length=10_000,
        description="[x, y] corners of the beam's path, mm; default: unbounded, along x from 0",
    )
    refinement: float = Field(
        1,
        ge=REFINEMENT_RANGE[0],
        le=REFINEMENT_RANGE[1],
        description="Factor by which the grid is refined",
    )

    @property
    def max_absorptivity(self) -> float:
        return max(value for _, value in self.absorptivity)

    @property
    def corners(self) -> Matrix | None:
        return None if self.path_mm is None else MM * np.array(self.path_mm)

    @property
    def conduction(self) -> Conduction:
        """The linear problem, in which a cylinder is a plate of equal volume."""
        thickness_mm = self._plate_thickness_mm
        return replace(super().conduction, thickness=thickness_mm and MM * thickness_mm)

    @property
    def _plate_thickness_mm(self) -> float | None:
        return self.part.equivalent_thickness_mm or self.thickness_mm

    def find_validation_errors(self) -> dict[str, str]:
        if self.part.is_cylinder and self.thickness_mm is not None:
            return {"thickness_mm": "does not apply to a cylinder; use part.inner_diameter_mm"}
        for corner, next_corner in pairwise(self.path_mm or ()):
            if math.dist(corner, next_corner) < MIN_LEG_MM:
                x, y = corner
                return {"path_mm": f"has two consecutive corners at ({x:g}, {y:g}); remove one"}
        if not self.part.intersects_path(self.path_corners):
            if self.path_mm:
                return {"path_mm": "no point of the path is on the part; move it, or a face"}
            return {"part": "the beam moves along x from (0, 0), and misses it; move a face"}
        return super().find_validation_errors()

    def check_run_limits(self, period_s: float, ticks: int) -> dict[str, str]:
        travel = float(compute_programmed_positions(self.feed_mm_s, period_s, np.array(ticks)))
        corners = self.corners
        max_travel = math.inf if corners is None else np.hypot(*np.diff(corners, axis=0).T).sum()
        if travel > max_travel * (1 + 1e-9):
            return {
                "duration_s": f"the beam travels {travel / MM:g} mm, and runs past the end of its "
                f"path after {max_travel / MM:g} mm; shorten the run, or slow the feed"
            }
        try:
            self.grid(period_s)
        except GridError as error:
            return {"plant": f"{error}; shorten the path or period_s, or lower the refinement"}
        return {}

    def grid(self, period_s: float) -> Grid:
        return _plan_grid(self, period_s)

    @property
    def _max_feed(self) -> float:
        return MM * max(feed for _, feed in self.feed_mm_s)

    @property
    def path_corners(self) -> Matrix:
        """`corners`, or those of the default path."""
        return X_AXIS if self.corners is None else self.corners

    def build(self, period_s: float, motion: Motion) -> FiniteVolumePlant:
        for reason in self.check_run_limits(period_s, 0).values():
            raise InputError(f"plant: {reason}")
        grid, material = self.grid(period_s), tabulate_properties(self.material, self.ambient_c)
        capacity, lattice = grid.tile_capacity, grid.lattice
        mesh = Mesh.from_lattice(lattice, material, grid.root_level, capacity)
        schedule = Schedule.from_capacity(capacity, period_s / grid.substeps)
        inflows = allocate_aligned(capacity, (len(grid.z) - 1) * BORDER)
        flux = FluxTask(
            mesh=mesh, schedule=schedule, metric=compute_layer_metric(grid), inflows=inflows
        )
        surface = SurfaceProperties.from_settings(
            self.absorptivity, self.convection_w_m2_k, self.emissivity, self.ambient_c
        )
        table, (spot_x, spot_y) = (
            tabulate_beam(self.beam, lattice.cell_x, lattice.cell_y),
            self.spot,
        )
        path = Path.from_corners(self.corners)
        refiner = build_refiner(mesh, schedule, grid, self.refinement)
        plant = FiniteVolumePlant(
            mesh=mesh,
            schedule=schedule,
            refiner=refiner,
            adapter=BeamFollower(
                refiner=refiner,
                table=table,
                path=path,
                spot_x=spot_x,
                spot_y=spot_y,
                max_feed=self._max_feed,
            ),
            flux=flux,
            update=UpdateTask.from_flux_task(flux, surface),
            source=BeamSource.from_table(mesh, table),
            observer=NullObserver(),
            shape=self.part.build_shape(self.thickness_mm),
            path=path,
            motion=motion,
            substeps=grid.substeps,
            spot_x=spot_x,
            spot_y=spot_y,
            max_frame_travel=self.beam.half_size[0] / FRAMES_PER_HALF_LENGTH,
            melting_c=self.melting_c,
            max_peak_c=self.ambient_c,
            spot_c=self.ambient_c,
        )
        start_worker_threads()
        return plant

    def build_observed(self, period_s: float, motion: Motion) -> FiniteVolumePlant:
        plant, criteria = self.build(period_s, motion), self.get_zone_criteria(self.ambient_c)
        track = Track(self.part, self.path_corners, *np.multiply(2, self.beam.half_size))
        is_straight = self.path_mm is None and not self.part.is_cylinder
        trail = self._max_feed * max(criteria.max_cooling_s, MIN_TRAIL_S) + track.offsets[-1]
        plant.observer = recorder = build_recorder(
            plant.mesh,
            plant.schedule,
            criteria.build_observer(),
            plant.refiner.merge_ages,
            max_offset=track.offsets[-1] - self.beam.half_size[1],
            max_trail=trail + track.beam_length if is_straight else math.inf,
        )
        meter = TrackMeter(plant.mesh.lattice, track, criteria, is_straight)
        cast(RecordArchive, recorder.archive).on_deactivation = meter
        return plant

    def build_twin(self, plant: Any, period_s: float, motion: Motion) -> TwinPlant:
        replica = self.build(period_s, Motion.from_settings(None, period_s))
        return TwinPlant(
            original=plant,
            replica=replica,
            replica_interface=replica,
            motion=motion,
            inputs=np.zeros((CHECKPOINT_TICKS, 3)),
        )

    def build_sampler(self, plant: Any, area: ViewingArea, motion: Motion) -> MeshSampler:
        return MeshSampler.from_plant(plant, area)

    @property
    def is_time_invariant(self) -> bool:
        return super().is_time_invariant and self.part == Part() and self.path_mm is None

    def create_surrogate(self) -> GreenSettings:
        shared = {
            key: getattr(self, key) for key in ThermalPlantSettings.model_fields if key != "kind"
        }
        plate = GreenSettings(**shared, absorptivity=self.max_absorptivity)
        return replace(plate, thickness_mm=self._plate_thickness_mm).create_surrogate()

    def create_flat_equivalent(self) -> VolumeSettings:
        """Return a straight track on an unbounded plate, with the part's volume per area."""
        return replace(self, part=Part(), path_mm=None, thickness_mm=self._plate_thickness_mm)

    def create_temperature_field(self, trace: Trace, period_s: float) -> VolumeField:
        depth = self.create_surrogate().create_temperature_field(trace, period_s).depth
        path, positions = Path.from_corners(self.corners), MM * trace["position_mm"]
        return VolumeField(self.build, path, trace["heat_w"], positions, period_s, depth)

    def find_first_melt(self, block: Any, trace: Trace, period_s: float) -> SurfacePoint | None:
        rise_k = self.melting_c - self.ambient_c
        point = SurfacePoint(block.melt_tick, block.melt_x, block.melt_y, rise_k)
        return point if block.melt_tick >= 0 else None

    def get_diagnostics(self, block: Any, trace: Trace, period_s: float) -> list[Diagnostic]:
        diagnostics = super().get_diagnostics(block, trace, period_s)
        if block.first_off_part_tick >= 0:
            time_s = to_seconds(block.first_off_part_tick, period_s)
            warning = (
                f"The viewing spot is off the part for the first time at {time_s:g} s. While it is "
                "wholly or partly off, a point reads the ambient temperature, and the controller "
                "uses the supervisor's model, unless the program has a hold there."
            )
            diagnostics.append(Diagnostic("spot_left_part_s", time_s, warning))
        if block.mesh.is_exhausted:
            warning = "The mesh ran out of tiles, so temperatures are less accurate than usual."
            diagnostics.append(Diagnostic("mesh_exhausted", True, warning))
        return diagnostics

    def prepare_hardening(
        self, block: Any, trace: Trace, period_s: float
    ) -> Callable[[], Hardening]:
        track_length = MM * float(trace["position_mm"][-1])
        final_c = self._compute_final_temperature(block, track_length)
        return partial(estimate_hardening, block.clone(), track_length, final_c)

    def _compute_final_temperature(self, plant: FiniteVolumePlant, track_length: float) -> float:
        """Return the temperature after the heat has spread, which is ambient in an unbounded part.

        In a bar or a shaft without end faces, the heat stays within the heated length.
        """
        points, _ = plant.path.locate_points(plant.path.list_distances(track_length))
        margin = 4 * self.beam.half_size[int(self.part.is_cylinder)]
        bounds = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
        volume = self.part.compute_heated_volume(self.thickness_mm, bounds) or math.inf
        material = plant.mesh.material
        absorbed_j = plant.update.absorbed_j.sum() * (2 if plant.mesh.lattice.is_mirrored else 1)
        return compute_temperature_c(material, absorbed_j / volume / material.heat_capacity)

    def format_description(self) -> dict[str, str]:
        facts, part = super().format_description(), self.part
        features = {
            "faces": np.isfinite(part.bounds).sum(),
            "steps in thickness": len(part.steps_mm or ()),
            "holes": len(part.holes),
        }
        listed = [f"{name}: {count}" for name, count in features.items() if count]
        if part.is_cylinder:
            bore = f" with a {part.inner_diameter_mm:g} mm bore" * (part.inner_diameter_mm > 0)
            facts["Part"] = f"{part.diameter_mm:g} mm cylinder{bore}"
        return facts | {"Part": "; ".join([facts["Part"], *listed])}


@lru_cache(maxsize=8)
def _plan_grid(settings: VolumeSettings, period_s: float) -> Grid:
    feeds = [feed * MM for _, feed in settings.feed_mm_s]
    return plan_grid(
        settings.conduction,
        settings.part,
        settings.corners,
        (min(feeds), max(feeds)),
        tabulate_properties(settings.material, settings.ambient_c).max_diffusivity,
        settings.refinement,
        period_s,
    )
