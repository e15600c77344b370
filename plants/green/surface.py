"""The surface of the Green's plant, for a sensor that views an area.

At constant feed, the rise at any point is a weighted sum of the same mean powers, over bins that
grow with the age of the heat. A point's weights are computed when it is first sampled.
"""

import math
from functools import lru_cache

import numpy as np

from ...base.arrays import Array, Indices, Matrix, Vector
from ...base.units import MM
from ...jit import Block, Buffer, State, compute_dot_product
from ...physics.beams import BeamSettings, IrradianceKernel
from ...physics.conduction import Conduction
from ...sim.surface import SurfaceSampler, ViewingArea
from .transform import OutputTransform, transform_temperature
from .variable_feed import VariableFeedPlant

BINS_PER_AGE = 16
"""A bin is one tick wide, or its age divided by this number."""

MAX_AGE_TICKS = 1 << 26
RING_LENGTH = 1024
CACHED_POINTS_PER_FEATURE, MIN_CACHED_POINTS, MAX_CACHED_POINTS = 16, 1024, 32768
PEAK_MARGIN = 0.25
"""Fraction of its rise by which a peak may exceed the nearest point of the search lattice."""


class SurfaceModel(Block, interface=True):
    """The temperature at any point, in metres from the beam's centre."""

    def append_power(self, power_w: float) -> None:
        raise NotImplementedError

    def compute_temperature_c(self, x: float, y: float) -> float:
        raise NotImplementedError


class VariableFeedSurface(SurfaceModel):
    plant: VariableFeedPlant

    def append_power(self, power_w: float) -> None:
        self.plant.append_segment(power_w)

    def compute_temperature_c(self, x: float, y: float) -> float:
        return self.plant.compute_temperature_c(x, y)


class TransformedSurface(SurfaceModel):
    linear: SurfaceModel
    transform: OutputTransform

    def append_power(self, power_w: float) -> None:
        self.linear.append_power(power_w)

    def compute_temperature_c(self, x: float, y: float) -> float:
        return transform_temperature(self.transform, self.linear.compute_temperature_c(x, y))


class ConstantFeedSurface(SurfaceModel):
    irradiance: IrradianceKernel
    ambient_c: float
    nodes: Matrix  # of the quadrature over the age: travel, variance, and weight in K·m²/W
    node_bins: Indices
    bin_edges: Indices  # in ticks
    energies: State[Matrix]  # row ℓ is a ring buffer of the sum of the power at every 2^ℓ-th tick
    mean_w: State[Vector]
    tick_count: State[int] = 0
    # A hash table with linear probing. A slot holds a row of `points` and `weights`, or −1.
    slots: Buffer[Indices]
    points: Buffer[Matrix]
    weights: Buffer[Matrix]
    point_count: Buffer[Indices]  # one item; like the table, it is unaffected by a reset

    @staticmethod
    def from_settings(
        conduction: Conduction,
        area: ViewingArea,
        period_s: float,
        absorptivity: float,
        ambient_c: float,
    ) -> ConstantFeedSurface:
        distance = MM * (math.hypot(*area.centre_mm) + math.hypot(*area.size_mm) / 2)
        bin_edges, nodes, node_bins = _build_quadrature(conduction, distance, period_s)
        level_count = 2 + int(bin_edges[-1] // RING_LENGTH).bit_length()
        side = CACHED_POINTS_PER_FEATURE * distance / min(conduction.beam.feature_size)
        capacity = int(min(max(side**2, MIN_CACHED_POINTS), MAX_CACHED_POINTS))
        return ConstantFeedSurface(
            irradiance=conduction.beam.build_kernel(),
            ambient_c=ambient_c,
            nodes=nodes * [1, 1, absorptivity],
            node_bins=node_bins,
            bin_edges=bin_edges,
            energies=np.zeros((level_count, RING_LENGTH)),
            mean_w=np.zeros(len(bin_edges) - 1),
            slots=np.full(2 << capacity.bit_length(), -1),
            points=np.zeros((capacity, 2)),
            weights=np.empty((capacity, len(bin_edges) - 1)),
            point_count=np.zeros(1, np.int64),
        )

    def append_power(self, power_w: float) -> None:
        energies, edges, now = self.energies, self.bin_edges, self.tick_count + 1
        newer = energies[0, self.tick_count % RING_LENGTH] + power_w
        for level in range(len(energies)):
            if now % (1 << level):
                break
            energies[level, (now >> level) % RING_LENGTH] = newer
        self.tick_count, level = now, 0
        for index in range(len(self.mean_w)):
            while edges[index + 1] >> level >= RING_LENGTH - 2:
                level += 1
            tick = max(now - edges[index + 1], 0)
            older = energies[level, (tick >> level) % RING_LENGTH]
            if level:
                step = energies[level, ((tick >> level) + 1) % RING_LENGTH] - older
                older += step * (tick % (1 << level)) / (1 << level)
            self.mean_w[index], newer = (newer - older) / (edges[index + 1] - edges[index]), older

    def compute_temperature_c(self, x: float, y: float) -> float:
        slots, points = self.slots, self.points
        if self.point_count[0] == len(points):
            self.point_count[0] = 0
            for slot in range(len(slots)):
                slots[slot] = -1
        slot = (int(x * 1e9) * 73_856_093 + int(y * 1e9) * 19_349_663) >> 16 & len(slots) - 1
        while slots[slot] >= 0 and not (
            points[slots[slot], 0] == x and points[slots[slot], 1] == y
        ):
            slot = slot + 1 & len(slots) - 1
        if slots[slot] < 0:
            slots[slot] = self.add_point(x, y)
        return self.ambient_c + compute_dot_product(self.weights[slots[slot]], self.mean_w)

    def add_point(self, x: float, y: float) -> int:
        row, nodes = int(self.point_count[0]), self.nodes
        self.points[row, 0], self.points[row, 1], self.point_count[0] = x, y, row + 1
        for index in range(len(self.mean_w)):
            self.weights[row, index] = 0.0
        for index in range(len(nodes)):
            irradiance = self.irradiance.evaluate(x + nodes[index, 0], y, nodes[index, 1])
            self.weights[row, self.node_bins[index]] += nodes[index, 2] * irradiance
        return row


@lru_cache(maxsize=32)
def _build_quadrature(
    conduction: Conduction, distance: float, period_s: float
) -> tuple[Indices, Matrix, Indices]:
    """Return the fields `bin_edges`, `nodes` and `node_bins` of a `ConstantFeedSurface`."""
    max_age, edges = min(conduction.compute_memory_s(distance) / period_s, MAX_AGE_TICKS), [0]
    while edges[-1] < max_age:
        edges.append(edges[-1] + max(edges[-1] // BINS_PER_AGE, 1))
    edges_s = period_s * np.array(edges)
    ages, weights = map(np.ravel, conduction.build_quadrature(edges_s, distance, is_coarse=True))
    weights = weights * conduction.compute_depth_factor(np.zeros(1), ages)[:, 0]
    nodes = np.column_stack([conduction.feed * ages, 2 * conduction.diffusivity * ages, weights])
    return np.array(edges), nodes, np.searchsorted(edges_s[1:-1], ages)


class GreenSampler(SurfaceSampler):
    """Finds the peaks of `surface` on a coarse lattice of the points that can be the hottest."""

    surface: SurfaceModel
    ambient_c: float
    centre_x: float
    centre_y: float
    lattice_x: Vector
    lattice_y: Vector
    lattice_c: Buffer[Matrix]  # with a border at ambient temperature

    @staticmethod
    def from_surface(
        surface: SurfaceModel, beam: BeamSettings, area: ViewingArea, ambient_c: float
    ) -> GreenSampler:
        x, y = _create_lattice(beam, area)
        return GreenSampler(
            surface=surface,
            ambient_c=ambient_c,
            centre_x=area.centre_mm[0] * MM,
            centre_y=area.centre_mm[1] * MM,
            lattice_x=x,
            lattice_y=y,
            lattice_c=np.full((len(x) + 2, len(y) + 2), ambient_c),
        )

    def advance_tick(self, power_w: float) -> None:
        self.surface.append_power(power_w)

    def sample_temperature_c(self, x: float, y: float) -> float:
        return self.surface.compute_temperature_c(self.centre_x + x, self.centre_y + y)

    def list_peaks(self, peaks: Buffer[Matrix]) -> int:
        x, y, lattice_c, count = self.lattice_x, self.lattice_y, self.lattice_c, 0
        for i in range(len(x)):
            for j in range(len(y)):
                lattice_c[i + 1, j + 1] = self.sample_temperature_c(x[i], y[j])
        for i in range(len(x)):
            for j in range(len(y)):
                point_c = lattice_c[i + 1, j + 1]
                is_peak = point_c > max(lattice_c[i, j + 1], lattice_c[i + 1, j])
                if is_peak and point_c >= max(lattice_c[i + 2, j + 1], lattice_c[i + 1, j + 2]):
                    peaks[count, 0], peaks[count, 1] = x[i], y[j]
                    peaks[count, 2] = point_c + PEAK_MARGIN * (point_c - self.ambient_c)
                    count += 1
        return count


@lru_cache(maxsize=32)
def _create_lattice(beam: BeamSettings, area: ViewingArea) -> tuple[Array, Array]:
    """Return the x and y, from the area's centre, of points under the beam and in its wake."""
    x, y = beam.peak_lattice
    x = np.concatenate([x[0] * 1.4 ** np.arange(1, 16), x[::3], [1.5 * beam.half_size[0]]])
    if beam.is_symmetric and area.centre_mm[1]:
        y = np.append(y, -y)
    x, y = (
        np.unique(np.clip(axis - centre_mm * MM, -size_mm * MM / 2, size_mm * MM / 2))
        for axis, centre_mm, size_mm in zip((x, y), area.centre_mm, area.size_mm, strict=True)
    )
    return x, y
