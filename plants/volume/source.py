"""The laser's irradiance on the tiles."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...jit import Block, Buffer, State
from ...jit.simd import Matrix32, allocate_aligned, load_lanes, reduce_sum, store_lanes
from ...jit.threads import ParallelTask, run_parallel
from ...physics.beams import BeamSettings
from .lattice import LAYER, ROW
from .mesh import TILE, Mesh
from .quadtree import LEVEL, IndexMatrix

SAMPLES_PER_CELL = 4
CORE_IRRADIANCE = 0.03
"""The beam's core is where the irradiance exceeds this fraction of its maximum."""
TAIL_POWER = 1e-4
"""Fraction of the power beyond the cut-off, which is redistributed over the rest."""


class Extent(NamedTuple):
    """The intersection of a circle and a rectangle around the beam's centre."""

    half_length: float
    half_width: float
    radius: float


class BeamTable(NamedTuple):
    """The mean irradiance over a cell, as [across, along] the beam, with a zero border."""

    values: Matrix32
    step_x: float
    step_y: float
    core: Extent
    cutoff: Extent


@lru_cache(maxsize=16)
def tabulate_beam(beam: BeamSettings, cell_x: float, cell_y: float) -> BeamTable:
    steps = np.array([cell_x, cell_y]) / SAMPLES_PER_CELL
    extents = np.minimum(beam.cutoff_radius, 2.1 * np.array(beam.half_size))
    x, y = (
        step * (np.arange(-count, count) + 0.5)
        for step, count in zip(steps, np.ceil(extents / steps) + 2 * SAMPLES_PER_CELL, strict=True)
    )
    values = beam.compute_irradiance(x, y[:, None], np.array(steps.prod() / 6))
    for axis in range(2):
        values = sliding_window_view(values, SAMPLES_PER_CELL, axis).mean(axis=-1)
    x, y = np.meshgrid(
        *(
            step * np.abs(np.arange(n) - n // 2)
            for step, n in zip(steps, values.shape[::-1], strict=True)
        )
    )
    ascending = np.sort(values, axis=None)
    min_value = ascending[np.searchsorted(ascending.cumsum(), TAIL_POWER * ascending.sum())]
    core, cutoff = (
        Extent(*(float(distances[values >= limit].max()) for distances in (x, y, np.hypot(x, y))))
        for limit in (max(CORE_IRRADIANCE * ascending[-1], min_value), min_value)
    )
    values = np.pad(np.where(values >= min_value, values / ascending[-1], 0), 2)
    return BeamTable(values.astype(np.float32), float(steps[0]), float(steps[1]), core, cutoff)


# Columns of `IrradianceTask.patches`: a level-0 position, and the leaf that covers it.
_X, _Y, _NODE = range(3)


class IrradianceTask(ParallelTask):
    """Samples the beam on a patch of 8 × 8 level-0 cells."""

    mesh: Mesh
    table: BeamTable
    patches: State[IndexMatrix]
    weights: State[Matrix32]  # [patch, cell]
    x: State[float] = 0.0
    y: State[float] = 0.0
    cos: State[float] = 1.0
    sin: State[float] = 0.0

    def run_item(self, index: int, thread_index: int) -> None:
        lattice, table, weights = self.mesh.lattice, self.table, self.weights[index]
        values, (row_count, column_count) = table.values, table.values.shape
        dx = lattice.origin_x + (self.patches[index, _X] * ROW + 0.5) * lattice.cell_x - self.x
        dy = lattice.origin_y + (self.patches[index, _Y] * ROW + 0.5) * lattice.cell_y - self.y
        cos_u, sin_u = self.cos / table.step_x, self.sin / table.step_x
        cos_v, sin_v = self.cos / table.step_y, self.sin / table.step_y
        first_u = dx * cos_u + dy * sin_u + column_count // 2
        first_v = dy * cos_v - dx * sin_v + row_count // 2
        u_i, u_j = cos_u * lattice.cell_x, sin_u * lattice.cell_y
        v_i, v_j = -sin_v * lattice.cell_x, cos_v * lattice.cell_y
        one = np.uint64(1)
        for j in range(ROW):
            for i in range(ROW):
                u = min(max(first_u + i * u_i + j * u_j, 0.0), column_count - 2.0)
                v = min(max(first_v + i * v_i + j * v_j, 0.0), row_count - 2.0)
                column, row = np.uint64(np.int32(u)), np.uint64(np.int32(v))
                along, across = np.float32(u - np.int32(u)), np.float32(v - np.int32(v))
                lower, upper = values[row, column], values[row + one, column]
                lower += along * (values[row, column + one] - lower)
                upper += along * (values[row + one, column + one] - upper)
                weights[j * ROW + i] = lower + across * (upper - lower)


class BeamSource(Block):
    """Distributes laser energy over the tiles. The part that misses the metal is not absorbed."""

    task: IrradianceTask
    patch_count: State[int] = 0
    scale: State[float] = 0.0  # converts the weights to a fraction of the energy per m²

    @staticmethod
    def from_table(mesh: Mesh, table: BeamTable) -> BeamSource:
        lattice, diameter = mesh.lattice, 2 * table.cutoff.radius
        capacity = math.prod(
            int(diameter / cell / ROW) + 3 for cell in (lattice.cell_x, lattice.cell_y)
        )
        patches, weights = np.zeros((capacity, 3), np.int64), allocate_aligned(capacity, LAYER)
        return BeamSource(
            task=IrradianceTask(mesh=mesh, table=table, patches=patches, weights=weights)
        )

    def move_beam(self, x: float, y: float, cos: float, sin: float) -> None:
        """Sample the beam at a new position. It must be called after each change of the mesh."""
        task, lattice, table = self.task, self.task.mesh.lattice, self.task.table
        task.x, task.y, task.cos, task.sin = x, y, cos, sin
        half_length, half_width, radius = table.cutoff
        half_x = min(half_length * abs(cos) + half_width * abs(sin), radius)
        half_y = min(half_length * abs(sin) + half_width * abs(cos), radius)
        size_x, size_y = ROW * lattice.cell_x, ROW * lattice.cell_y
        min_y = 0.5 * lattice.cell_y if lattice.is_mirrored else y - half_y
        first_i = math.floor((x - half_x - lattice.origin_x) / size_x)
        last_i = math.floor((x + half_x - lattice.origin_x) / size_x)
        first_j = math.floor((min_y - lattice.origin_y) / size_y)
        last_j = math.floor((y + half_y - lattice.origin_y) / size_y)
        patches, count = task.patches, 0
        for j in range(first_j, last_j + 1):
            for i in range(first_i, last_i + 1):
                patches[count, _X], patches[count, _Y] = i, j
                patches[count, _NODE] = task.mesh.tree.find_leaf(i, j, patches[count, _NODE])
                count += 1
        run_parallel(task, count)
        total = 0.0
        for index in range(count):
            total += reduce_sum(load_lanes(task.weights, index * LAYER, LAYER))
        area = lattice.cell_x * lattice.cell_y * (2 if lattice.is_mirrored else 1)
        self.patch_count, self.scale = count, 1 / (total * area)

    def add_energy(self, energy_j: float, incident: Buffer[Matrix32]) -> None:
        """Add the exposure to `energy_j` to `incident[tile, cell]`, in J/m²."""
        patches, weights, nodes = self.task.patches, self.task.weights, self.task.mesh.tree.nodes
        for index in range(self.patch_count):
            node = patches[index, _NODE]
            if node < 0 or nodes[node, TILE] < 0:
                continue
            tile, level = nodes[node, TILE], nodes[node, LEVEL]
            scale = np.float32(energy_j * self.scale / float(1 << level) ** 2)
            if level == 0:
                exposure = scale * load_lanes(weights, index * LAYER, LAYER)
                store_lanes(
                    incident, tile * LAYER, load_lanes(incident, tile * LAYER, LAYER) + exposure
                )
                continue
            first_i = self.task.mesh.tree.wrap_x(patches[index, _X], 0) * ROW
            for j in range(ROW):
                row = (patches[index, _Y] * ROW + j >> level & ROW - 1) * ROW
                for i in range(ROW):
                    cell = row + (first_i + i >> level & ROW - 1)
                    incident[tile, np.uint64(cell)] += scale * weights[index, j * ROW + i]
