"""The surface of the finite-volume plant, for a sensor that views an area."""

import math

import numpy as np

from ...base.arrays import Matrix, Vector
from ...base.units import MM
from ...jit import Buffer, State, compile_inline_kernel
from ...physics.geometry import wrap_offset
from ...sim.surface import SurfaceSampler, ViewingArea
from .lattice import LAYER, ROW
from .properties import compute_temperature_c
from .quadtree import LEVEL, X, Y
from .solver import NODE
from .stepping import FiniteVolumePlant, TwinPlant

PEAK_MARGIN = 0.003
"""Fraction of its rise by which a peak between cell centres may exceed the hottest cell."""

HEATING_REACH = 0.6
"""Fraction of its core's half-size by which a beam may pass a face and still heat the part."""

WINDOW, UNKNOWN = 24, -1e300
"""The side of the cache in cells, and the value of a cell that is not yet converted."""


@compile_inline_kernel
def _compute_cubic_weights(t: float) -> tuple[float, float, float, float]:
    """Return the Lagrange weights of the nodes −1, 0, 1 and 2 at `t`."""
    outer, inner = t * (1 - t) * (1 / 6), (1 + t) * (2 - t) / 2
    return outer * (t - 2), inner * (1 - t), inner * t, -outer * (1 + t)


class MeshSampler(SurfaceSampler):
    """Samples the top layer of `plant`, in a frame that moves and turns with the beam."""

    plant: FiniteVolumePlant
    centre_x: float
    centre_y: float
    half_length: float
    half_width: float
    mirror_j: int
    cells_c: Buffer[Vector]
    first_i: State[int] = 0  # of the cache
    first_j: State[int] = 0
    node: State[int] = 0  # where the search for a leaf starts
    first_off_part_tick: State[int] = -1
    origin_x: State[float] = 0.0  # the area's centre in the part
    origin_y: State[float] = 0.0
    cos: State[float] = 1.0
    sin: State[float] = 0.0

    @staticmethod
    def from_plant(plant: FiniteVolumePlant | TwinPlant, area: ViewingArea) -> MeshSampler:
        # While a twin shares the original's state, its view copies the original's reading.
        plant = plant.replica if isinstance(plant, TwinPlant) else plant
        lattice = plant.mesh.lattice
        return MeshSampler(
            plant=plant,
            mirror_j=2 * round(-lattice.origin_y / lattice.cell_y) - 1,
            cells_c=np.full(WINDOW * WINDOW, UNKNOWN),
            centre_x=area.centre_mm[0] * MM,
            centre_y=area.centre_mm[1] * MM,
            half_length=area.size_mm[0] * MM / 2,
            half_width=area.size_mm[1] * MM / 2,
        )

    def advance_tick(self, power_w: float) -> None:
        plant = self.plant
        self.origin_x, self.origin_y, self.cos, self.sin = plant.path.locate_point(
            plant.motion.position + self.centre_x, self.centre_y
        )
        self.first_i, self.node = 1 << 62, 0  # the next sample clears the cache

    def is_beam_on_part(self) -> bool:
        bounds, core = self.plant.shape.bounds, self.plant.source.task.table.core
        x, y, cos, sin = self.plant.path.locate_point(self.plant.motion.position, 0.0)
        reach_x = HEATING_REACH * (core.half_length * abs(cos) + core.half_width * abs(sin))
        reach_y = HEATING_REACH * (core.half_length * abs(sin) + core.half_width * abs(cos))
        is_within_x = bounds[0, 0] - reach_x < x < bounds[0, 1] + reach_x
        return bool(is_within_x and bounds[1, 0] - reach_y < y < bounds[1, 1] + reach_y)

    def record_status(self, is_on_part: bool) -> None:
        if not is_on_part and self.first_off_part_tick < 0:
            self.first_off_part_tick = self.plant.tick_count
        self.plant.first_off_part_tick = self.first_off_part_tick

    def sample_temperature_c(self, x: float, y: float) -> float:
        """Return what the plant's method does, but convert each cell only once in a tick."""
        x, y = (
            self.origin_x + x * self.cos - y * self.sin,
            self.origin_y + x * self.sin + y * self.cos,
        )
        plant, lattice, total = self.plant, self.plant.mesh.lattice, 0.0
        if plant.shape.get_thickness(x, y) == 0:
            return math.nan
        u = (x - lattice.origin_x) / lattice.cell_x - 0.5
        v = (y - lattice.origin_y) / lattice.cell_y - 0.5
        i, j = math.floor(u), math.floor(v)
        a, b, c, d = _compute_cubic_weights(u - i)
        row_weights, cells_c = _compute_cubic_weights(v - j), self.cells_c
        if not (0 < i - self.first_i < WINDOW - 2 and 0 < j - self.first_j < WINDOW - 2):
            self.move_window(i, j)
        for index in range(4):
            start = (j - 1 + index - self.first_j) * WINDOW + i - 1 - self.first_i
            for column in range(4):
                if cells_c[np.uint64(start + column)] == UNKNOWN:
                    cells_c[start + column] = self.convert_cell(i - 1 + column, j - 1 + index)
            row_c = cells_c[start:]
            total += row_weights[index] * (
                a * row_c[0] + b * row_c[1] + c * row_c[2] + d * row_c[3]
            )
        return plant.sample_temperature_c(x, y, 0) if math.isnan(total) else total

    def move_window(self, i: int, j: int) -> None:
        self.first_i, self.first_j = i - WINDOW // 2, j - WINDOW // 2
        for index in range(WINDOW * WINDOW):
            self.cells_c[index] = UNKNOWN

    def convert_cell(self, i: int, j: int) -> float:
        """Return the temperature of the level-0 cell (i, j); NaN if it is empty."""
        mesh, lattice = self.plant.mesh, self.plant.mesh.lattice
        if lattice.is_mirrored:
            j = max(j, self.mirror_j - j)
        tile_x = mesh.tree.wrap_x(i // ROW, 0)
        self.node = node = mesh.tree.find_leaf(tile_x, j // ROW, self.node)
        enthalpy = mesh.sample_cell(node, tile_x * ROW + i % ROW, j, 0) if node >= 0 else 0.0
        return compute_temperature_c(mesh.material, enthalpy)

    def list_peaks(self, peaks: Buffer[Matrix]) -> int:
        """List the hottest cell of each tile that can overlap the area."""
        mesh, schedule, count = self.plant.mesh, self.plant.schedule, 0
        lattice, material = mesh.lattice, mesh.material
        has_mirror_image = lattice.is_mirrored and self.centre_y != 0
        for index in range(schedule.due_counts[-1]):
            tile = schedule.due_tiles[-1, index]
            max_enthalpy, cell = mesh.layer_maxima[tile, 0], 0
            if max_enthalpy <= 0:
                continue
            while cell < LAYER - 1 and mesh.enthalpy[tile, cell] < max_enthalpy:
                cell += 1
            node = mesh.tree.nodes[schedule.tiles[tile, NODE]]
            size_x, size_y = (
                lattice.cell_x * (1 << node[LEVEL]),
                lattice.cell_y * (1 << node[LEVEL]),
            )
            dx = lattice.origin_x + (node[X] * ROW + cell % ROW + 0.5) * size_x - self.origin_x
            dx = wrap_offset(dx, self.plant.shape.circumference)
            cell_y = lattice.origin_y + (node[Y] * ROW + cell // ROW + 0.5) * size_y
            diagonal, cell_c = (
                ROW * (size_x + size_y),
                compute_temperature_c(material, max_enthalpy),
            )
            for image in range(2 if has_mirror_image else 1):
                dy = (-cell_y if image else cell_y) - self.origin_y
                x, y = dx * self.cos + dy * self.sin, dy * self.cos - dx * self.sin
                distance = max(abs(x) - self.half_length, abs(y) - self.half_width)
                if distance < diagonal:
                    row = count if count < len(peaks) else self.find_coldest_row(peaks)
                    peaks[row, 0], peaks[row, 1] = x, y
                    peaks[row, 2] = cell_c + PEAK_MARGIN * (cell_c - material.ambient_c)
                    count = min(count + 1, len(peaks))
        return count

    def find_coldest_row(self, peaks: Buffer[Matrix]) -> int:
        coldest_row = 0
        for row in range(len(peaks)):
            if peaks[row, 2] < peaks[coldest_row, 2]:
                coldest_row = row
        return coldest_row
