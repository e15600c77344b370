"""Cross-sections of the cells' thermal cycles along a path, and the zone sizes in them."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Array
from ...physics.geometry import Part
from ...physics.hardening import Sections, TrackProfile
from ...physics.thermal_cycles import ThermalCycleObserver, ThermalCycles
from ...physics.zones import HardnessZone, ZoneCriteria
from .grid import compute_nodes
from .interpolation import interpolate_columns, resolve_soft_edges
from .lattice import GEOMETRY_SIZE, LAYER, ROW, Lattice, compute_geometry
from .records import Record
from .track import TrackGeometry

SUBDIVISION = 4
"""Where passes can overlap, the surface hardness is sampled this many times more densely."""

type Extent = Literal["surface", "observed", "all"]


@dataclass(frozen=True, eq=False)
class CellCycles:
    """The thermal cycles of the level-0 cells. Layers below a record were never heated."""

    lattice: Lattice
    records: dict[tuple[int, int], Record]
    observer: ThermalCycleObserver
    part: Part

    def sample_columns(self, x: Array, y: Array, extent: Extent) -> tuple[ThermalCycles, Array]:
        """Return the cycles at each depth below the points, and the part's thickness there.

        They are NaN outside the records. `extent` selects the layers.
        """
        lattice = self.lattice
        u = (x.ravel() - lattice.origin_x) / lattice.cell_x - 0.5
        v = (
            (np.abs(y) if lattice.is_mirrored else y).ravel() - lattice.origin_y
        ) / lattice.cell_y - 0.5
        first_x, first_y = int(u.min() // ROW), int(v.min() // ROW)
        u, v = u - first_x * ROW, v - first_y * ROW
        tiles = np.full((int(v.max() + 1) // ROW + 1, int(u.max() + 1) // ROW + 1), -1)
        is_used = np.zeros(tiles.shape, dtype=bool)
        for du, dv in itertools.product(range(2), repeat=2):
            is_used[(v.astype(int) + dv) // ROW, (u.astype(int) + du) // ROW] = True
        ring_tiles, columns = lattice.ring_tiles, range(first_x, first_x + tiles.shape[1])
        tile_x = [column % ring_tiles if ring_tiles else column for column in columns]
        keys = {(j, i): (tile_x[i], first_y + j) for j, i in np.argwhere(is_used).tolist()}
        keys = {position: key for position, key in keys.items() if key in self.records}

        layer_count = 1 if extent == "surface" else len(lattice.z) - 1
        if extent == "observed":
            observed_count = max((len(self.records[key].state) for key in keys.values()), default=0)
            layer_count = min(observed_count + 1, layer_count)
        states = self.observer.create_state(len(keys) * layer_count)
        fractions = np.zeros((len(keys), len(lattice.band_starts), GEOMETRY_SIZE), np.float32)
        for index, (position, key) in enumerate(keys.items()):
            state, tiles[position] = self.records[key].state[:layer_count], index
            states[index * layer_count :][: len(state)] = state
            compute_geometry(lattice, 0, *key, fractions[index])
        cycles = self.observer.finalise_cycles(states)
        cycles = cycles.reshape(len(keys), layer_count, *cycles.shape[1:])
        cycles[..., 0][fractions[:, lattice.layer_bands[:layer_count], :LAYER] == 0] = np.nan
        samples = np.zeros((*x.shape, layer_count, cycles.shape[-1]), np.float32)
        flat = samples.reshape(len(u), layer_count, -1)
        interpolate_columns(cycles, tiles, u, v, flat)
        if (reheating := self.observer.describe_reheating(states)) is not None:
            resolve_soft_edges(cycles, reheating.reshape(*cycles.shape[:3], -1), tiles, u, v, flat)
        holes = self.part.list_hole_images(x.min(), x.max())
        distances = np.hypot(*(holes[:, :2] - [x.mean(), y.mean()]).T) - holes[:, 2]
        for hole_x, hole_y, radius in holes[distances < math.hypot(np.ptp(x), np.ptp(y))]:
            samples[np.hypot(x - hole_x, y - hole_y) < radius] = np.nan
        return ThermalCycles(samples), lattice.z[(~np.isnan(samples[..., 0])).sum(axis=-1)]


@dataclass(frozen=True, eq=False)
class Track(TrackGeometry):
    """Samples and measures the sections of a track."""

    is_mitred: bool = True

    def locate_stations(self, stations: Array) -> tuple[Array, Array]:
        points, normals = super().locate_stations(stations)
        if not self.is_mitred:
            normals = self.path.locate_points(stations)[1][:, ::-1] * [-1, 1]
        return points, normals

    def _sample_stations(
        self, cells: CellCycles, stations: Array, offsets: Array, extent: Extent
    ) -> tuple[ThermalCycles, Array]:
        points, normals = self.locate_stations(stations)
        x, y = points.T[..., None] + normals.T[..., None] * offsets
        return cells.sample_columns(x, y, extent)

    def sample_sections(self, cells: CellCycles, stations: Array) -> Sections:
        """Return the sections at `stations`. The lowest node also represents the bottom face."""
        offsets, z = self.offsets, cells.lattice.z
        if len(self.corners) > 2 or (self.part.is_cylinder and np.ptp(self.corners[:, 1])):
            offsets = np.linspace(offsets[0], offsets[-1], 1121 if len(stations) == 1 else 281)
        parts = [
            self._sample_stations(cells, each, offsets, "all")[0] for each in stations[:, None]
        ]
        values = np.concatenate([part.values for part in parts])
        cycles = ThermalCycles(np.concatenate([values, values[:, :, -1:]], axis=2))
        return Sections(stations, offsets, np.append(compute_nodes(z), z[-1]), cycles)

    def measure_profile(
        self, cells: CellCycles, criteria: ZoneCriteria, stations: Array
    ) -> TrackProfile:
        """Return the zone sizes at `stations`."""
        offsets = self.offsets
        cycles, thickness = self._sample_stations(cells, stations, offsets, "observed")
        surface = ThermalCycles(cycles.values[:, :, 0])
        z = compute_nodes(cells.lattice.z)[: cycles.values.shape[2]]
        is_between, is_other_track = self.find_other_tracks(stations)
        # At a corner, the whole inner side is nearer to the other leg, the deepest point included.
        max_offsets = self.beam_width * np.where(is_other_track, 1 / 8, 1 / 2)
        is_own_track = np.abs(offsets) <= max_offsets

        peak_c, no_values = np.fmax.reduce(surface.peak_c, axis=1), np.full(len(stations), np.nan)
        centre_peak_c = surface.peak_c[:, len(offsets) // 2]
        profile = TrackProfile(stations, peak_c, no_values, no_values, {}, {}, {}, centre_peak_c)
        for name, zone in criteria.classify_points(cycles).items():
            depths = zone.measure_depths(z, thickness)
            own_depth = np.fmax.reduce(np.where(is_own_track, depths, np.nan), axis=1)
            overlap_depth = np.fmin.reduce(np.where(is_between, depths, np.nan), axis=1)
            profile.depths[name] = np.fmin(own_depth, overlap_depth)
            profile.max_depths[name] = np.fmax.reduce(depths, axis=1)
        for name, zone in criteria.classify_points(surface).items():
            profile.widths[name] = _sum_own_width(zone.measure_intervals(offsets), is_other_track)
        if len(self.corners) > 2:
            self._correct_corner_widths(cells, criteria, profile)
        if not criteria.steel:
            return profile

        # Over a hole, the hardness beside the centre line stands for it.
        surface_hv, limit_hv = surface.hardness_hv, criteria.hardness_limit_hv
        hardness_hv, soft_widths = surface_hv[:, len(offsets) // 2], np.zeros(len(stations))
        beside_hv = np.fmax.reduce(np.where(is_own_track, surface_hv, np.nan), axis=1)
        hardness_hv = np.where(np.isnan(hardness_hv), beside_hv, hardness_hv)
        if len(self.corners) > 2 or self.part.is_cylinder:
            hardness_hv = np.fmin(hardness_hv, self._measure_centre_line(cells, stations))
        if (is_overlap := is_between[:, 1:] & is_between[:, :-1]).any():
            overlap_hv, soft_widths = self._measure_overlaps(cells, stations, is_overlap, limit_hv)
            hardness_hv = np.fmin(hardness_hv, overlap_hv)
        profile.depths["hardened"][hardness_hv < limit_hv] = 0
        return profile._replace(surface_hardness_hv=hardness_hv, soft_widths=soft_widths)

    def _correct_corner_widths(
        self, cells: CellCycles, criteria: ZoneCriteria, profile: TrackProfile
    ) -> None:
        """Measure the widths again at right angles to the leg, where the section is mitred."""
        track = replace(self, is_mitred=False)
        normals = (each.locate_stations(profile.stations)[1] for each in (self, track))
        if (is_oblique := np.vecdot(*normals) < 1 - 1e-9).any():
            stations = profile.stations[is_oblique]
            cycles, _ = track._sample_stations(cells, stations, self.offsets, "surface")
            _, is_other_track = track.find_other_tracks(stations)
            for name, zone in criteria.classify_points(
                ThermalCycles(cycles.values[:, :, 0])
            ).items():
                lengths = zone.measure_intervals(self.offsets)
                profile.widths[name][is_oblique] = _sum_own_width(lengths, is_other_track)

    def _measure_centre_line(self, cells: CellCycles, stations: Array) -> Array:
        """Return the minimum surface hardness within half a cell of each station."""
        shifts = cells.lattice.cell_x * np.linspace(-0.5, 0.5, 2 * SUBDIVISION + 1)
        positions = np.add.outer(stations, shifts).clip(0, self.length).ravel()
        cycles, _ = self._sample_stations(cells, positions, np.zeros(1), "surface")
        return np.asarray(np.fmin.reduce(cycles.hardness_hv.reshape(len(stations), -1), axis=1))

    def _measure_overlaps(
        self, cells: CellCycles, stations: Array, is_overlap: NDArray[np.bool_], limit_hv: float
    ) -> tuple[Array, Array]:
        """Return the minimum surface hardness in the intervals `is_overlap` of each section, and
        the width below `limit_hv`, on the side of the track where that is greater."""
        first, last = np.flatnonzero(is_overlap.any(axis=0))[[0, -1]]
        indices = np.arange(SUBDIVISION * first, SUBDIVISION * (last + 1) + 1) / SUBDIVISION
        offsets = np.interp(indices, np.arange(len(self.offsets)), self.offsets)
        cycles, _ = self._sample_stations(cells, stations, offsets, "surface")
        zone = HardnessZone(ThermalCycles(cycles.values[:, :, 0]), limit_hv)
        excess = np.minimum(zone.excess[:, 1:], zone.excess[:, :-1])
        excess[~is_overlap[:, first : last + 1].repeat(SUBDIVISION, axis=1)] = np.nan
        soft_lengths = np.where(excess < 0, np.diff(offsets) - zone.measure_intervals(offsets), 0)
        is_left = offsets[1:] + offsets[:-1] > 0
        soft_widths = np.maximum(soft_lengths @ is_left, soft_lengths @ ~is_left)
        return limit_hv + np.fmin.reduce(excess, axis=1), soft_widths


def _sum_own_width(lengths: Array, is_other_track: NDArray[np.bool_]) -> Array:
    """Sum the interval `lengths` of each section that belong to its own track.

    Where the zone merges with another track's on one side only, the free side is mirrored.
    """
    centre, sides = lengths.shape[1] // 2, []
    for side, is_other in (
        (lengths[:, centre:], is_other_track[:, centre + 1 :]),
        (lengths[:, centre - 1 :: -1], is_other_track[:, centre - 1 :: -1]),
    ):
        is_beyond = np.logical_or.accumulate(is_other, axis=1)
        boundary_length = np.take_along_axis(side, is_beyond.argmax(axis=1)[:, None], axis=1)[:, 0]
        sides.append(((side * ~is_beyond).sum(axis=1), is_beyond[:, -1] & (boundary_length > 0)))
    (left, left_merges), (right, right_merges) = sides
    mirrored = np.where(left_merges, right, left) * 2
    return np.where(left_merges == right_merges, left + right, mirrored)
