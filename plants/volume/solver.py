"""Heat conduction on the mesh, in single precision.

The state is the enthalpy H, and the flux is the gradient of Kirchhoff's potential Φ = ∫K dT:

    (1 − θ·Δt·κ·∂z²) ΔH = Δt·(∇²Φ + source)

The scheme is explicit in x and y, and implicit in z, where the cells are thin. κ is the material's
maximum diffusivity. Each tile has its own Δt, a power of two times the substep. The flux through a
side is computed once, at the shorter Δt, and added to the inflow of both tiles, so energy is
conserved to rounding.
"""

import numpy as np

from ...base.arrays import Indices, Vector
from ...jit import Block, Buffer, State
from ...jit.simd import (
    Cube32,
    Matrix32,
    Vector32,
    add_pairs,
    allocate_aligned,
    fill_lanes,
    load_lanes,
    min_lanes,
    reduce_sum,
    repeat_lanes,
    store_lanes,
)
from ...jit.threads import MAX_THREADS, ParallelTask
from .grid import INTERVAL_COUNT
from .lattice import (
    BORDER,
    BORDER_FRACTIONS,
    EAST_COLUMN,
    HALF_ROW,
    LAYER,
    METRIC_ROW,
    MIN_FRACTION,
    ROW,
    SOUTH_LINKS,
    WEST_LINKS,
)
from .mesh import Mesh
from .metric import LayerMetric, average_groups
from .properties import SurfaceProperties, compute_absorptivity, compute_losses, evaluate_spline
from .quadtree import EAST, NORTH, SOUTH, WEST, IndexMatrix

THETA = 0.6
"""Above Crank and Nicolson's 0.5, which would oscillate after a step of power."""

HALF_LAYER = LAYER // 2

MIN_RATE = 1e-18
"""Added to each solid cell's rate of change, which prevents slow subnormal numbers."""

# Columns of `Schedule.tiles`. LINK is the first of four: the tile across each side if this tile
# computes that side's flux, else -1. HALF is also the first of four: the half of a coarser linked
# tile's side that this tile touches, or -1 if their levels are equal.
NODE, TILE_LEVEL, INTERVAL, LINK, HALF, SCHEDULE_COLUMNS = 0, 1, 2, 3, 7, 11


class Schedule(Block):
    """`due_tiles[n]` lists the `due_counts[n]` tiles whose interval is at most 2^n substeps."""

    substep_s: float
    tiles: State[IndexMatrix]
    due_tiles: State[IndexMatrix]
    due_counts: State[Indices]
    step_count: State[int] = 0
    due_row: State[int] = 0  # of the present substep

    @staticmethod
    def from_capacity(capacity: int, substep_s: float) -> Schedule:
        return Schedule(
            substep_s=substep_s,
            tiles=np.zeros((capacity, SCHEDULE_COLUMNS), np.int64),
            due_tiles=np.zeros((INTERVAL_COUNT, capacity), np.int64),
            due_counts=np.zeros(INTERVAL_COUNT, np.int64),
        )

    def start_substep(self) -> int:
        """Count a substep, and return the number of tiles that are due in it."""
        self.step_count += 1
        self.due_row = 0
        while self.due_row < INTERVAL_COUNT - 1 and not self.step_count >> self.due_row & 1:
            self.due_row += 1
        return int(self.due_counts[self.due_row])


class FluxTask(ParallelTask):
    """Adds the heat that crosses the sides of a due tile to the inflows on both sides."""

    mesh: Mesh
    schedule: Schedule
    metric: LayerMetric
    inflows: State[Matrix32]  # [tile, (layer, side, cell)], as a change of enthalpy

    def run_item(self, index: int, thread_index: int) -> None:
        mesh, schedule = self.mesh, self.schedule
        tiles, bands = schedule.tiles, mesh.lattice.layer_bands
        tile = schedule.due_tiles[schedule.due_row, index]
        diffusion = mesh.material.max_diffusivity * schedule.substep_s * tiles[tile, INTERVAL]
        potentials, inflow = mesh.border_potentials[tile], self.inflows[tile]
        for side in range(4):
            other, half = tiles[tile, LINK + side], tiles[tile, HALF + side]
            if other < 0:
                continue
            cell = mesh.lattice.cell_x if side <= EAST else mesh.lattice.cell_y
            # The centre of a coarser cell is 1.5 cells away.
            gain = (
                diffusion / (cell * (1 << tiles[tile, TILE_LEVEL])) ** 2 / (1 if half < 0 else 1.5)
            )
            other_potentials, other_inflow = mesh.border_potentials[other], self.inflows[other]
            start, other_start = side * ROW, (side ^ 1) * ROW + max(half, 0) * HALF_ROW
            band, flat_conductance = -1, fill_lanes(0, ROW)
            is_curved = side <= EAST and mesh.lattice.ring_tiles > 0
            gains = self.metric.x_gains[int(mesh.geometry[tile, 0, METRIC_ROW])]
            other_gains = self.metric.x_gains[int(mesh.geometry[other, 0, METRIC_ROW])]
            size_ratio = np.float32(1 if half < 0 else 2)
            for layer in range(min(mesh.layer_counts[tile], mesh.layer_counts[other])):
                if bands[layer] != band:
                    band = bands[layer]
                    row, offset = mesh.geometry[other, band], BORDER_FRACTIONS + other_start
                    if half < 0:
                        fractions = load_lanes(row, offset, ROW)
                    else:
                        fractions = repeat_lanes(load_lanes(row, offset, HALF_ROW))
                    own = load_lanes(mesh.geometry[tile, band], BORDER_FRACTIONS + start, ROW)
                    flat_conductance = gain * min_lanes(own, fractions)
                conductance = flat_conductance
                if is_curved:  # two half cells in series
                    product = (1 + size_ratio) * gains[layer] * other_gains[layer]
                    conductance *= product / (other_gains[layer] + size_ratio * gains[layer])
                offset, other_offset = layer * BORDER + start, layer * BORDER + other_start
                potential = load_lanes(potentials, offset, ROW)
                if half < 0:
                    flow = conductance * (
                        load_lanes(other_potentials, other_offset, ROW) - potential
                    )
                    remainder = load_lanes(other_inflow, other_offset, ROW) - flow
                    store_lanes(other_inflow, other_offset, remainder)
                else:
                    coarse = load_lanes(other_potentials, other_offset, HALF_ROW)
                    flow = conductance * (repeat_lanes(coarse) - potential)
                    coarse = load_lanes(other_inflow, other_offset, HALF_ROW) - 0.25 * add_pairs(
                        flow
                    )
                    store_lanes(other_inflow, other_offset, coarse)
                store_lanes(inflow, offset, load_lanes(inflow, offset, ROW) + flow)


_LANE_MASKS = np.eye(ROW, dtype=np.float32)
_POTENTIALS, _OFFSETS, _FACTORS = range(3)


class UpdateTask(ParallelTask):
    """Advances a due tile by its interval.

    The forward sweep of the tridiagonal solve gives ΔH[k] = offset[k] + (1 − factor[k])·ΔH[k + 1].
    Storing `factor` rather than 1 − factor avoids cancellation in very thin layers.
    """

    mesh: Mesh
    schedule: Schedule
    surface: SurfaceProperties
    inflows: State[Matrix32]
    incident: State[Matrix32]  # [tile, cell] laser energy since the tile's last update, J/m²
    absorbed_j: State[Vector]  # by each tile, less its losses
    metric: LayerMetric
    work: Buffer[Cube32]  # [thread, array, (layer + 1, cell)]

    @staticmethod
    def from_flux_task(flux: FluxTask, surface: SurfaceProperties) -> UpdateTask:
        z, capacity = flux.mesh.lattice.z, len(flux.inflows)
        return UpdateTask(
            mesh=flux.mesh,
            schedule=flux.schedule,
            surface=surface,
            inflows=flux.inflows,
            incident=allocate_aligned(capacity, LAYER),
            absorbed_j=np.zeros(capacity),
            metric=flux.metric,
            work=allocate_aligned(MAX_THREADS, 3, (len(z) + 1) * LAYER),
        )

    def run_item(self, index: int, thread_index: int) -> None:
        mesh, schedule, work = self.mesh, self.schedule, self.work[thread_index]
        tile = schedule.due_tiles[schedule.due_row, index]
        step_s = schedule.substep_s * schedule.tiles[tile, INTERVAL]
        enthalpy, maxima = mesh.enthalpy[tile], mesh.layer_maxima[tile]
        potentials, offsets, factors = work[_POTENTIALS], work[_OFFSETS], work[_FACTORS]
        layer_count, spline = mesh.layer_counts[tile], mesh.material.potential_spline
        for layer in range(layer_count):
            for start in range(layer * LAYER, (layer + 1) * LAYER, HALF_LAYER):
                values = load_lanes(enthalpy, start, HALF_LAYER)  # these fit in the registers
                store_lanes(
                    potentials, start + LAYER, evaluate_spline(spline, values, maxima[layer])
                )
        store_lanes(potentials, 0, load_lanes(potentials, LAYER, LAYER))
        store_lanes(potentials, (layer_count + 1) * LAYER, fill_lanes(0, LAYER))

        self.set_surface_condition(tile, step_s, offsets, factors)
        last_band = mesh.lattice.layer_bands[layer_count - 1]
        has_losses = self.surface.convection + self.surface.radiation > 0
        if mesh.geometry[tile, last_band, MIN_FRACTION] == 1 and not has_losses:
            self.sweep_forward(tile, step_s, potentials, offsets, factors, True)
        else:
            self.sweep_forward(tile, step_s, potentials, offsets, factors, False)
        change = fill_lanes(0, LAYER)
        for layer in range(layer_count - 1, -1, -1):
            start = layer * LAYER
            factor = load_lanes(factors, start + LAYER, LAYER)
            change = load_lanes(offsets, start + LAYER, LAYER) + (change - factor * change)
            store_lanes(enthalpy, start, load_lanes(enthalpy, start, LAYER) + change)
        group_sizes = self.metric.group_sizes[int(mesh.geometry[tile, 0, METRIC_ROW])]
        for layer in range(layer_count if mesh.lattice.ring_tiles else 0):
            if group_sizes[layer] > 1:
                average_groups(enthalpy, layer * LAYER, group_sizes[layer])
        mesh.update_borders(tile)

        lattice, material = mesh.lattice, mesh.material
        net_rate = load_lanes(offsets, 0, LAYER) - load_lanes(factors, 0, LAYER) * change
        area = lattice.cell_x * lattice.cell_y * float(1 << schedule.tiles[tile, TILE_LEVEL]) ** 2
        scale = THETA * material.max_diffusivity * step_s * material.heat_capacity * lattice.z[1]
        fractions = load_lanes(mesh.geometry[tile], 0, LAYER)
        self.absorbed_j[tile] += scale * area * reduce_sum(fractions * net_rate)

    def set_surface_condition(
        self, tile: int, step_s: float, offsets: Buffer[Vector32], factors: Buffer[Vector32]
    ) -> None:
        """Express the surface flux as a layer above the first. Losses are linearly implicit."""
        mesh, surface, material = self.mesh, self.surface, self.mesh.material
        scale = 1 / (THETA * material.max_diffusivity * material.heat_capacity * mesh.lattice.z[1])
        flux = load_lanes(self.incident, tile * LAYER, LAYER) * (1 / step_s)
        store_lanes(self.incident, tile * LAYER, fill_lanes(0, LAYER))
        slope = fill_lanes(0, LAYER)
        if len(surface.absorptivity) or surface.convection + surface.radiation > 0:
            enthalpy = load_lanes(mesh.enthalpy[tile], 0, LAYER)
            rise_k = evaluate_spline(material.rise_spline, enthalpy, mesh.layer_maxima[tile, 0])
            loss, slope = compute_losses(surface, rise_k, material.ambient_c)
            flux = flux * compute_absorptivity(surface, rise_k) - loss
        else:
            flux *= surface.base_absorptivity
        store_lanes(offsets, 0, scale * flux)
        store_lanes(factors, 0, THETA * scale * slope)

    def sweep_forward(
        self,
        tile: int,
        step_s: float,
        potentials: Vector32,
        offsets: Buffer[Vector32],
        factors: Buffer[Vector32],
        is_uniform: bool,
    ) -> None:
        """With `is_uniform`, all columns have the same matrix, and the compiler simplifies this."""
        mesh, inflow = self.mesh, self.inflows[tile]
        layer_count, bands = mesh.layer_counts[tile], mesh.lattice.layer_bands
        tile_geometry, (up_links, down_links, all_x_gains, _) = mesh.geometry[tile], self.metric
        x_gains = all_x_gains[int(tile_geometry[0, METRIC_ROW])]
        rate = np.float32(1 / (mesh.material.max_diffusivity * step_s))
        west_rate = rate * load_lanes(_LANE_MASKS, 0, ROW)
        east_rate = rate * load_lanes(_LANE_MASKS, int(tile_geometry[0, EAST_COLUMN]) * ROW, ROW)
        south = north = load_lanes(tile_geometry, SOUTH_LINKS + ROW, ROW)
        fraction = fraction_below = fill_lanes(1, ROW)
        factor = fill_lanes(0, ROW)
        for layer in range(layer_count):
            below = min(layer + 1, layer_count - 1)
            geometry, geometry_below = tile_geometry[bands[layer]], tile_geometry[bands[below]]
            up_link, border, factor_above = up_links[layer], layer * BORDER, factor
            down_link = down_links[layer] if below > layer else np.float32(0)
            x_gain = x_gains[layer]
            west = x_gain * load_lanes(tile_geometry, WEST_LINKS, ROW)
            east = x_gain * load_lanes(tile_geometry, WEST_LINKS + 1, ROW)
            for j in range(ROW):
                row, cell = j * ROW, (layer + 1) * LAYER + j * ROW
                if not is_uniform:
                    fraction = load_lanes(geometry, row, ROW)
                    fraction_below = load_lanes(geometry_below, row, ROW)
                    west = x_gain * load_lanes(geometry, WEST_LINKS + row, ROW)
                    east = x_gain * load_lanes(geometry, WEST_LINKS + row + 1, ROW)
                    south = load_lanes(geometry, SOUTH_LINKS + row, ROW)
                    north = load_lanes(geometry, SOUTH_LINKS + row + ROW, ROW)
                    factor_above = load_lanes(factors, cell - LAYER, ROW)
                centre = load_lanes(potentials, cell, ROW)
                gain = MIN_RATE * fraction
                gain += west_rate * inflow[np.uint64(border + WEST * ROW + j)]
                gain += east_rate * inflow[np.uint64(border + EAST * ROW + j)]
                gain += west * (load_lanes(potentials, cell - 1, ROW) - centre)
                gain += east * (load_lanes(potentials, cell + 1, ROW) - centre)
                if j > 0:
                    gain += south * (load_lanes(potentials, cell - ROW, ROW) - centre)
                else:
                    gain += rate * load_lanes(inflow, border + SOUTH * ROW, ROW)
                if j < ROW - 1:
                    gain += north * (load_lanes(potentials, cell + ROW, ROW) - centre)
                else:
                    gain += rate * load_lanes(inflow, border + NORTH * ROW, ROW)

                up, down = up_link * fraction, down_link * fraction_below
                gain += down * (load_lanes(potentials, cell + LAYER, ROW) - centre)
                above = load_lanes(potentials, cell - LAYER, ROW) - centre
                gain += up * (above + THETA * load_lanes(offsets, cell - LAYER, ROW))
                diagonal = rate * fraction + 1e-30 + THETA * up * factor_above
                pivot = 1 / (diagonal + THETA * down)
                factor = diagonal * pivot
                store_lanes(offsets, cell, gain * pivot)
                store_lanes(factors, cell, factor)
            store_lanes(inflow, border, fill_lanes(0, BORDER))
