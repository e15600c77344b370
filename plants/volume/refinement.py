"""Adaptation of the mesh and of the tiles' time steps, once in each cycle of substeps.

Tiles under the beam and the viewing spot have level 0. Behind the beam they merge when the heat has
diffused over several of the larger cells. Levels depend on the motion and not on the power, so the
temperatures are a smooth function of the power.
"""

import math
from typing import NamedTuple

import numpy as np

from ...base.arrays import Indices, Vector
from ...jit import Block, Buffer, State
from ...physics.geometry import Path, wrap_offset
from .grid import CYCLE_STEPS, INTERVAL_COUNT, Grid, get_margin
from .lattice import ROW
from .mesh import HEATED_STEP, LIT_STEP, REFINED_STEP, SOLID_LAYERS, TILE, Mesh
from .quadtree import CHILD, LEVEL, NEIGHBOUR, PARENT, SOUTH, IndexMatrix, X, Y
from .solver import HALF, INTERVAL, LINK, NODE, TILE_LEVEL, Schedule
from .source import BeamTable

COLD_FRACTION = 5e-4
"""Heat has not reached a layer whose enthalpy is below this fraction of the maximum so far."""

STEPS_PER_AGE = 8
"""Minimum number of time steps of a level-0 tile in the time since the beam left it."""

RESERVED_TILES = 16
"""With fewer free tiles than this, leaves merge regardless of their age."""


class Region(NamedTuple):
    """The intersection of a circle and a rectangle, whose length is in the direction (cos, sin)."""

    x: float
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float
    radius: float


class Refiner(Block):
    """A node merges `merge_ages[level]` substeps or `merge_distances[level]` after the beam."""

    mesh: Mesh
    schedule: Schedule
    merge_ages: Vector
    merge_distances: Vector
    max_intervals: Indices  # for stability, by level
    margin: float  # a node is refined within this fraction of its size from a region
    next_layer_counts: Indices  # that heat can reach in one cycle, by the number of warm layers
    leaves: Buffer[Indices]
    required_layers: Buffer[IndexMatrix]  # [for the leaf's own heat or for any, node]
    max_enthalpy: State[float] = 1e-6

    def measure_distance(self, node: int, region: Region) -> float:
        """Return a lower bound of the distance from `node` to `region`; negative for overlap."""
        nodes, lattice = self.mesh.tree.nodes, self.mesh.lattice
        half_size = float(ROW // 2 << nodes[node, LEVEL])
        half_x, half_y = half_size * lattice.cell_x, half_size * lattice.cell_y
        dx = lattice.origin_x + (2 * nodes[node, X] + 1) * half_x - region.x
        dy = lattice.origin_y + (2 * nodes[node, Y] + 1) * half_y - region.y
        cos, sin = abs(region.cos), abs(region.sin)
        distance, period, turn_count = math.inf, ROW * lattice.ring_tiles * lattice.cell_x, 0
        if period:  # any turn of a cylinder can be the nearest
            dx, turn_count = wrap_offset(dx, period), 1 + int(2 * region.radius / period)
        for turn in range(-turn_count, turn_count + 1):
            x = dx + turn * period
            along = abs(x * region.cos + dy * region.sin) - half_x * cos - half_y * sin
            across = abs(dy * region.cos - x * region.sin) - half_x * sin - half_y * cos
            radial = math.sqrt(max(abs(x) - half_x, 0.0) ** 2 + max(abs(dy) - half_y, 0.0) ** 2)
            outside = max(along - region.half_length, across - region.half_width)
            distance = min(distance, max(outside, radial - region.radius))
        return distance

    def refine_region(self, region: Region, is_heated: bool, lit_distance: float) -> None:
        """Refine `region` to level 0, and mark the nodes within `lit_distance` of it as lit."""
        mesh, tree, step = self.mesh, self.mesh.tree, self.schedule.step_count
        nodes, stack, top = tree.nodes, tree.stack, 1
        tile_size = ROW * min(mesh.lattice.cell_x, mesh.lattice.cell_y)
        stack[0] = 0
        while top:
            top -= 1
            node = stack[top]
            if nodes[node, SOLID_LAYERS] == 0:
                continue
            distance, level = self.measure_distance(node, region), nodes[node, LEVEL]
            is_refined = distance < (self.margin * tile_size * (1 << level) if level else 0.0)
            if is_heated and distance < 0:
                nodes[node, HEATED_STEP] = step
            if distance < lit_distance:
                nodes[node, LIT_STEP] = step
            elif not is_refined:
                continue
            if is_refined:
                nodes[node, REFINED_STEP] = step
                while level and nodes[node, CHILD] < 0:
                    if mesh.free_count < 5 or tree.free_count == 0:
                        mesh.is_exhausted = True
                        break
                    mesh.split_leaf(tree.find_next_split(node))
            if nodes[node, CHILD] >= 0:
                for quadrant in range(4):
                    stack[top + quadrant] = nodes[node, CHILD] + quadrant
                top += 4

    def merge_old_leaves(self, beam: Region) -> None:
        mesh, tree, step = self.mesh, self.mesh.tree, self.schedule.step_count
        nodes, has_beam = tree.nodes, not math.isnan(beam.x)
        for first in range(4, tree.used_rows, 4):
            node = nodes[first, PARENT]
            if nodes[first, LEVEL] < 0 or nodes[node, REFINED_STEP] == step:
                continue
            level, heated_step = nodes[node, LEVEL], nodes[node, HEATED_STEP]
            is_old = heated_step < 0 or step - heated_step >= self.merge_ages[level]
            if (
                mesh.free_count
                and (
                    is_old
                    or mesh.free_count < RESERVED_TILES
                    or (
                        has_beam and self.measure_distance(node, beam) > self.merge_distances[level]
                    )
                )
                and tree.can_merge(node)
            ):
                mesh.merge_leaves(node)

    def extend_warm_region(self, leaf_count: int) -> None:
        """Give each leaf the layers that heat from it or from a neighbour can reach in a cycle."""
        mesh, tree = self.mesh, self.mesh.tree
        own, required = self.required_layers[0], self.required_layers[1]
        nodes, leaves, maxima = tree.nodes, self.leaves, mesh.layer_maxima
        threshold = COLD_FRACTION * self.max_enthalpy
        for index in range(leaf_count):
            node = leaves[index]
            warm_count, tile = mesh.get_layer_count(node), nodes[node, TILE]
            while warm_count and maxima[tile, warm_count - 1] < threshold:
                warm_count -= 1
            if warm_count:
                self.max_enthalpy = max(self.max_enthalpy, maxima[tile, 0])
            is_lit = nodes[node, LIT_STEP] == self.schedule.step_count
            own[node] = self.next_layer_counts[warm_count] if warm_count or is_lit else 0
            required[node] = own[node]
        for index in range(leaf_count):
            node = leaves[index]
            for side in range(4):
                other = nodes[node, NEIGHBOUR + side]
                other = tree.get_coarser_neighbour(node, side) if other < 0 else other
                if other >= 0 and nodes[other, CHILD] < 0:
                    required[node] = max(required[node], own[other])
                    required[other] = max(required[other], own[node])
        for index in range(leaf_count):
            mesh.extend_layers(leaves[index], required[leaves[index]])

    def choose_interval(self, node: int) -> int:
        nodes, step = self.mesh.tree.nodes, self.schedule.step_count
        interval = int(self.max_intervals[nodes[node, LEVEL]])
        if nodes[node, LEVEL] == 0:
            if nodes[node, REFINED_STEP] == step:
                return 1
            age = step - nodes[node, HEATED_STEP] if nodes[node, HEATED_STEP] >= 0 else 1 << 62
            while interval > 1 and interval * STEPS_PER_AGE > age:
                interval //= 2
        return interval

    def update_schedule(self, leaf_count: int) -> None:
        """List the tiles by interval. The finer or faster tile computes the flux through a side."""
        tree, schedule = self.mesh.tree, self.schedule
        nodes, leaves, tiles, counts = tree.nodes, self.leaves, schedule.tiles, schedule.due_counts
        for row in range(INTERVAL_COUNT):
            counts[row] = 0
        for index in range(leaf_count):
            node = leaves[index]
            tile = nodes[node, TILE]
            if tile >= 0:
                tiles[tile, NODE], tiles[tile, TILE_LEVEL] = node, nodes[node, LEVEL]
                tiles[tile, INTERVAL] = interval = self.choose_interval(node)
                for row in range(INTERVAL_COUNT):
                    if interval <= 1 << row:
                        schedule.due_tiles[row, counts[row]] = tile
                        counts[row] += 1
        for index in range(leaf_count):
            node = leaves[index]
            tile = nodes[node, TILE]
            for side in range(4 if tile >= 0 else 0):
                other, link, half = nodes[node, NEIGHBOUR + side], -1, -1
                coarser = tree.get_coarser_neighbour(node, side)
                if other >= 0:
                    link = nodes[other, TILE]
                    if link >= 0 and tiles[tile, INTERVAL] + (side & 1) > tiles[link, INTERVAL]:
                        link = -1
                elif coarser >= 0:
                    link, half = nodes[coarser, TILE], nodes[node, Y if side < SOUTH else X] & 1
                tiles[tile, LINK + side], tiles[tile, HALF + side] = link, half


class MeshAdapter(Block, interface=True):
    """Calls through this interface are not inlined, which shortens the compilation."""

    def adapt_mesh(self, position: float, substep_travel: float) -> float:
        """Prepare a cycle, and return the beam's x. A `position` of NaN means there is no beam."""
        raise NotImplementedError


class BeamFollower(MeshAdapter):
    """Refines where the beam and the viewing spot can be during the next cycle."""

    refiner: Refiner
    table: BeamTable
    path: Path
    spot_x: float
    spot_y: float
    max_feed: float

    def adapt_mesh(self, position: float, substep_travel: float) -> float:
        refiner, core, cutoff = self.refiner, self.table.core, self.table.cutoff
        lattice, substep_s = refiner.mesh.lattice, refiner.schedule.substep_s
        half = CYCLE_STEPS * max(substep_travel, self.max_feed * substep_s) / 2
        size = 2 * max(lattice.cell_x, lattice.cell_y)
        tail = size / 4 + max(
            cutoff.radius - core.radius,
            cutoff.half_length - core.half_length,
            cutoff.half_width - core.half_width,
        )
        length, width, radius = core.half_length + half, core.half_width, core.radius + half
        x, y, cos, sin = self.path.locate_point(position, 0.0)
        beam = Region(x + half * cos, y + half * sin, cos, sin, length, width, radius)
        x, y, cos, sin = self.path.locate_point(position + 2 * half, 0.0)
        turned = Region(x - half * cos, y - half * sin, cos, sin, length, width, radius)
        x, y, cos, sin = self.path.locate_point(position + half + self.spot_x, self.spot_y)
        y = abs(y) if lattice.is_mirrored else y
        regions = Region(x, y, cos, sin, size + half, size, 2 * size + half), beam, turned
        region_count = 2 if turned.cos == beam.cos and turned.sin == beam.sin else 3
        for index in range(0 if math.isnan(position) else region_count):
            refiner.refine_region(regions[index], index > 0, tail if index else 0.0)
        refiner.merge_old_leaves(beam)
        leaf_count = refiner.mesh.tree.list_leaves(refiner.leaves)
        refiner.extend_warm_region(leaf_count)
        refiner.update_schedule(leaf_count)
        return beam.x


def build_refiner(
    mesh: Mesh,
    schedule: Schedule,
    grid: Grid,
    refinement: float,
) -> Refiner:
    lattice, diffusivity = mesh.lattice, mesh.material.max_diffusivity
    reach = 2 * math.sqrt(diffusivity * CYCLE_STEPS * schedule.substep_s)
    return Refiner(
        mesh=mesh,
        schedule=schedule,
        merge_ages=grid.merge_ages_s / schedule.substep_s,
        merge_distances=grid.merge_distances,
        max_intervals=grid.max_intervals,
        margin=get_margin(refinement),
        next_layer_counts=np.searchsorted(lattice.z, lattice.z + reach),
        leaves=np.zeros(len(mesh.tree.nodes), np.int64),
        required_layers=np.zeros((2, len(mesh.tree.nodes)), np.int64),
    )
