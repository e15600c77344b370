"""The enthalpy on an adaptive mesh: a quadtree of tiles, each with 8 × 8 columns of cells.

All tiles have the same layers. A tile stores only the layers that heat has reached, and a leaf that
heat has not reached has no tile. Each cell has a solid fraction, which is exactly the mean of its
children's, so splitting and merging conserve energy.
"""

import math

import numpy as np

from ...base.arrays import Indices
from ...jit import Block, Buffer, State, compile_inline_kernel
from ...jit.simd import (
    Cube32,
    Matrix32,
    Vector32,
    add_pairs,
    allocate_aligned,
    fill_lanes,
    load_lanes,
    max_lanes,
    reduce_max,
    store_lanes,
)
from .lattice import (
    BORDER,
    EAST_COLUMN,
    GEOMETRY_SIZE,
    HALF_ROW,
    LAYER,
    ROW,
    SUBCELL_LEVELS,
    Lattice,
    compute_geometry,
    copy_border,
)
from .properties import MaterialProperties, compute_temperature_c, evaluate_spline
from .quadtree import (
    CHILD,
    FIRST_DATA_COLUMN,
    LEVEL,
    Quadtree,
    X,
    Y,
    copy_items,
)

# Columns of the quadtree: the leaf's tile, its number of layers with metal, and the last substep
# at which the node was in the beam's core, had to be refined, and was within the beam's cut-off.
TILE, SOLID_LAYERS, HEATED_STEP, REFINED_STEP, LIT_STEP = range(
    FIRST_DATA_COLUMN, FIRST_DATA_COLUMN + 5
)


@compile_inline_kernel
def _estimate_slope(
    values: Vector32, fractions: Vector32, start: int, cell: int, position: int, stride: int
) -> float:
    """Return the change per cell along one axis, limited so that no child becomes negative."""
    value, has_lower, has_upper = values[start + cell], False, False
    if fractions[cell] == 1:
        has_lower = position > 0 and fractions[cell - stride] > 0
        has_upper = position < ROW - 1 and fractions[cell + stride] > 0
    change = values[start + cell + stride * has_upper] - values[start + cell - stride * has_lower]
    slope = change / 2 if has_lower and has_upper else change
    return float(min(max(slope, -abs(value)), abs(value)))


@compile_inline_kernel
def _get_weight(offset: float, is_cubic: bool) -> float:
    """Return the weight of a node at `offset` cells in linear or cubic Lagrange interpolation."""
    d = abs(offset)
    if not is_cubic:
        return 1 - d
    return (1 - d) * (2 - d) * ((1 + d) / 2 if d < 1 else (3 - d) / 6)


class Mesh(Block):
    """Arrays have a row for each tile. A row is flat, in the order layer, y, x."""

    lattice: Lattice
    material: MaterialProperties
    tree: Quadtree
    enthalpy: State[Matrix32]
    layer_counts: State[Indices]
    free_tiles: State[Indices]  # a stack
    free_count: State[int]
    # These follow from the fields above.
    geometry: State[Cube32]  # [tile, band, GEOMETRY_SIZE]
    layer_maxima: State[Matrix32]
    border_potentials: State[Matrix32]  # [tile, (layer, side, cell)]
    is_exhausted: State[bool] = False  # whether a tile or node was ever unavailable

    @staticmethod
    def from_lattice(
        lattice: Lattice, material: MaterialProperties, root_level: int, capacity: int
    ) -> Mesh:
        """Return a mesh at ambient temperature, with memory for `capacity` tiles."""
        layer_count = len(lattice.z) - 1
        tree = Quadtree.from_root(root_level, 3 * capacity + 64 * root_level, 5, lattice.ring_tiles)
        tree.nodes[0, SOLID_LAYERS] = layer_count
        tree.save_initial_state()
        return Mesh(
            lattice=lattice,
            material=material,
            tree=tree,
            enthalpy=allocate_aligned(capacity, layer_count * LAYER),
            layer_counts=np.zeros(capacity, np.int64),
            free_tiles=np.arange(capacity)[::-1].copy(),
            free_count=capacity,
            geometry=allocate_aligned(capacity, len(lattice.band_starts), GEOMETRY_SIZE),
            layer_maxima=allocate_aligned(capacity, layer_count),
            border_potentials=allocate_aligned(capacity, layer_count * BORDER),
        )

    def get_layer_count(self, node: int) -> int:
        tile = self.tree.nodes[node, TILE]
        return int(self.layer_counts[tile]) if tile >= 0 else 0

    def extend_layers(self, node: int, layer_count: int) -> None:
        """Add layers at ambient temperature to a leaf, and allocate its tile if it has none."""
        nodes = self.tree.nodes
        layer_count = min(layer_count, nodes[node, SOLID_LAYERS])
        if layer_count <= self.get_layer_count(node):
            return
        if nodes[node, TILE] < 0:
            if self.free_count == 0:
                self.is_exhausted = True
                return
            self.free_count -= 1
            nodes[node, TILE] = self.free_tiles[self.free_count]
            self.layer_counts[nodes[node, TILE]] = 0
            self.update_geometry(node)
        tile = nodes[node, TILE]
        for layer in range(self.layer_counts[tile], layer_count):
            store_lanes(self.enthalpy[tile], layer * LAYER, fill_lanes(0, LAYER))
            store_lanes(self.border_potentials[tile], layer * BORDER, fill_lanes(0, BORDER))
            self.layer_maxima[tile, layer] = 0
        self.layer_counts[tile] = layer_count

    def release_tile(self, node: int) -> None:
        tile = self.tree.nodes[node, TILE]
        if tile >= 0:
            self.tree.nodes[node, TILE], self.layer_counts[tile] = -1, 0
            self.free_tiles[self.free_count] = tile
            self.free_count += 1

    def update_geometry(self, node: int) -> None:
        row = self.tree.nodes[node]
        compute_geometry(self.lattice, row[LEVEL], row[X], row[Y], self.geometry[row[TILE]])

    def update_borders(self, tile: int) -> None:
        """Compute `layer_maxima` and `border_potentials` from the enthalpy of `tile`."""
        enthalpy, borders = self.enthalpy[tile], self.border_potentials[tile]
        maxima, spline = self.layer_maxima[tile], self.material.potential_spline
        east_column = int(self.geometry[tile, 0, EAST_COLUMN])
        for layer in range(self.layer_counts[tile]):
            maxima[layer] = reduce_max(load_lanes(enthalpy, layer * LAYER, LAYER))
            copy_border(enthalpy, layer * LAYER, borders, layer * BORDER, east_column)
        for layer in range(self.layer_counts[tile]):
            values = load_lanes(borders, layer * BORDER, BORDER)
            store_lanes(borders, layer * BORDER, evaluate_spline(spline, values, maxima[layer]))

    def count_solid_layers(self, node: int) -> int:
        """Return the maximum number of layers of the part in `node`, without regard to holes."""
        nodes, boxes, count = self.tree.nodes, self.lattice.boxes, 0
        size = ROW << nodes[node, LEVEL] + SUBCELL_LEVELS
        i, j = nodes[node, X] * size, nodes[node, Y] * size
        for box in range(len(boxes)):
            if boxes[box, 5] < 0:
                break
            if (
                boxes[box, 0] - size < i < boxes[box, 1]
                and boxes[box, 2] - size < j < boxes[box, 3]
            ):
                count = max(count, boxes[box, 4])
        return count

    def split_leaf(self, node: int) -> None:
        """Split a leaf, and interpolate its enthalpy. Four tiles and nodes must be free."""
        nodes, first = self.tree.nodes, self.tree.split_node(node)
        for child in range(first, first + 4):
            nodes[child, SOLID_LAYERS] = self.count_solid_layers(child)
            self.extend_layers(child, self.get_layer_count(node))
            tile = nodes[child, TILE]
            if tile >= 0:
                values = self.enthalpy[tile]
                for layer in range(self.layer_counts[tile]):
                    start, band = layer * LAYER, self.lattice.layer_bands[layer]
                    self.interpolate_layer(
                        nodes[node, TILE], layer, 1, nodes[child, X], nodes[child, Y], values, start
                    )
                    for cell in range(LAYER):
                        values[start + cell] *= self.geometry[tile, band, cell] > 0
                self.update_borders(tile)
        self.release_tile(node)

    def merge_leaves(self, node: int) -> None:
        """Merge the children of `node`, and average their enthalpy. One tile must be free."""
        nodes, first = self.tree.nodes, self.tree.nodes[node, CHILD]
        layer_count = 0
        for child in range(first, first + 4):
            layer_count = max(layer_count, self.get_layer_count(child))
        self.extend_layers(node, layer_count)
        tile = nodes[node, TILE]
        for child in range(first, first + 4):
            corner = (child & 1) * HALF_ROW + (child >> 1 & 1) * HALF_ROW * ROW
            for layer in range(self.get_layer_count(child)):
                band, source = self.lattice.layer_bands[layer], nodes[child, TILE]
                values, fractions = self.enthalpy[source], self.geometry[source, band]
                for j in range(HALF_ROW):
                    energy, cell = fill_lanes(0, ROW), corner + j * ROW
                    for row in range(2 * j * ROW, (2 * j + 2) * ROW, ROW):
                        weights = load_lanes(fractions, row, ROW)
                        energy += weights * load_lanes(values, layer * LAYER + row, ROW)
                    volume = max_lanes(
                        4 * load_lanes(self.geometry[tile, band], cell, HALF_ROW), 1e-12
                    )
                    store_lanes(
                        self.enthalpy[tile], layer * LAYER + cell, add_pairs(energy) / volume
                    )
            self.release_tile(child)
        self.tree.merge_children(node)
        if tile >= 0:
            self.update_borders(tile)

    def interpolate_layer(
        self,
        tile: int,
        layer: int,
        shift: int,
        x: int,
        y: int,
        output: Buffer[Vector32],
        start: int,
    ) -> None:
        """Write a layer of the tile at (x, y), which is `shift` levels below `tile` and in it."""
        values, size = self.enthalpy[tile], 1 << shift
        fractions = self.geometry[tile, self.lattice.layer_bands[layer]]
        first_i, first_j = (x & size - 1) * ROW, (y & size - 1) * ROW
        count, step = min(size, ROW), 1 / size
        for j in range(0, ROW, count):
            for i in range(0, ROW, count):
                column, row = first_i + i >> shift, first_j + j >> shift
                cell = row * ROW + column
                slope_x = step * _estimate_slope(values, fractions, layer * LAYER, cell, column, 1)
                slope_y = step * _estimate_slope(values, fractions, layer * LAYER, cell, row, ROW)
                corner = float(values[layer * LAYER + cell])
                corner += slope_x * ((first_i + i & size - 1) - (size - 1) / 2)
                corner += slope_y * ((first_j + j & size - 1) - (size - 1) / 2)
                for dj in range(count):
                    for di in range(count):
                        index = np.uint64(start + (j + dj) * ROW + i + di)
                        output[index] = corner + slope_x * di + slope_y * dj

    def sample_cell(self, node: int, i: int, j: int, layer: int) -> float:
        """Return the enthalpy of the level-0 cell (i, j) in the leaf `node`; NaN if it is empty."""
        nodes = self.tree.nodes
        if layer >= nodes[node, SOLID_LAYERS]:
            return math.nan
        tile = nodes[node, TILE]
        if tile < 0:
            return 0.0
        level = nodes[node, LEVEL]
        values, fractions = (
            self.enthalpy[tile],
            self.geometry[tile, self.lattice.layer_bands[layer]],
        )
        column, row, size = i >> level & ROW - 1, j >> level & ROW - 1, 1 << level
        cell, start = row * ROW + column, layer * LAYER
        if fractions[cell] == 0:
            return math.nan
        if layer >= self.layer_counts[tile]:
            return 0.0
        offset_x, offset_y = (
            ((i & size - 1) + 0.5) / size - 0.5,
            ((j & size - 1) + 0.5) / size - 0.5,
        )
        value = float(values[start + cell])
        value += offset_x * _estimate_slope(values, fractions, start, cell, column, 1)
        return float(value + offset_y * _estimate_slope(values, fractions, start, cell, row, ROW))

    def sample_temperature_c(self, x: float, y: float, layer: int, is_cubic: bool) -> float:
        """Interpolate between the solid level-0 cells around a point; NaN if there are none.

        Cubic interpolation, which does not flatten a peak, gives NaN if any of its cells is empty.
        """
        lattice, node, margin = self.lattice, 0, int(is_cubic)
        u = (x - lattice.origin_x) / lattice.cell_x - 0.5
        v = (y - lattice.origin_y) / lattice.cell_y - 0.5
        mirror = 2 * round(-lattice.origin_y / lattice.cell_y) - 1
        total = weight_sum = 0.0
        for row in range(math.floor(v) - margin, math.floor(v) + 2 + margin):
            j = max(row, mirror - row) if lattice.is_mirrored else row
            for i in range(math.floor(u) - margin, math.floor(u) + 2 + margin):
                tile_x = self.tree.wrap_x(i // ROW, 0)
                node = self.tree.find_leaf(tile_x, j // ROW, node)
                value = (
                    self.sample_cell(node, tile_x * ROW + i % ROW, j, layer) if node >= 0 else 0.0
                )
                if is_cubic or not math.isnan(value):
                    weight = _get_weight(u - i, is_cubic) * _get_weight(v - row, is_cubic) + 1e-12
                    total += weight * (compute_temperature_c(self.material, value))
                    weight_sum += weight
        return total / weight_sum if weight_sum else math.nan

    def compute_energy_j(self) -> float:
        """Return the energy in the mesh, above that at ambient temperature."""
        nodes, lattice, total = self.tree.nodes, self.lattice, 0.0
        for node in range(self.tree.used_rows):
            tile = nodes[node, TILE]
            for layer in range(self.get_layer_count(node)):
                top, bottom = lattice.z[layer], lattice.z[layer + 1]
                volume = 4.0 ** nodes[node, LEVEL] * (bottom - top)
                volume *= 1 - (top + bottom) / 2 / lattice.radius
                for cell in range(LAYER):
                    fraction = self.geometry[tile, lattice.layer_bands[layer], cell]
                    total += volume * fraction * self.enthalpy[tile, layer * LAYER + cell]
        return total * lattice.cell_x * lattice.cell_y * self.material.heat_capacity

    def copy_from(self, other: Mesh) -> None:
        """Copy the state of `other`, except for what `restore_derived_state` computes."""
        self.tree.copy_from(other.tree)
        copy_items(self.layer_counts, other.layer_counts, len(self.layer_counts))
        copy_items(self.free_tiles, other.free_tiles, other.free_count)
        self.free_count, self.is_exhausted = other.free_count, other.is_exhausted
        for tile in range(len(self.layer_counts)):
            copy_items(self.enthalpy[tile], other.enthalpy[tile], self.layer_counts[tile] * LAYER)

    def restore_derived_state(self) -> None:
        for node in range(self.tree.used_rows):
            tile = self.tree.nodes[node, TILE]
            if tile >= 0:
                self.update_geometry(node)
                self.update_borders(tile)
