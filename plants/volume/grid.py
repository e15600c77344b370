"""The choice of the finest cells, the layers, the substep and the size of the mesh."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...base.arrays import Array, Indices, Matrix
from ...base.units import MM
from ...physics.conduction import STEADY_STATE_AGE_S, Conduction
from ...physics.geometry import X_AXIS, Part
from .lattice import LAYER, ROW, SUBCELL_LEVELS, Lattice, create_boxes

MAX_CELLS = 30_000_000
MAX_UPDATES_PER_TICK = 2_000_000_000
MAX_ROOT_LEVEL = 36
CELLS_PER_RADIUS = 11
MIN_SUBSTEPS = 3
LAYER_GROWTH = 0.22

CYCLE_STEPS, INTERVAL_COUNT = 16, 5
"""Tiles step every 1, 2, 4, 8 or 16 substeps, so all are synchronous after a cycle of 16."""

MAX_WIDE_CELL_SLOPE = 0.25
"""If no leg of the path is steeper than this against x, a wide beam has wide cells."""

MIN_RING_CELLS = 32
MAX_UNGROUPED_DEPTH = 0.3
"""Fraction of a cylinder's radius down to which the substep is stable without groups of cells."""

CELLS_PER_DIFFUSION_LENGTH = 2.0
"""Tiles merge when √(2κ·age) is this many of the larger cells."""

WAKE_AGE_S, WAKE_TILES, OLD_WAKE_TILES = 15.0, 48, 8
"""Tiles also merge at this many of their sizes from the beam: the first number if they would merge
within WAKE_AGE_S, else the second. That bounds the size of the mesh for any length of path."""

MAX_TRACK_S = 1e7
"""The mesh of an unbounded track is long enough for this duration at the maximum feed."""


class GridError(ValueError):
    """The mesh would need too much memory or time."""


@dataclass(frozen=True)
class Grid:
    """`x` and `y` are the edges of the level-0 cells that the beam covers, from its centre.

    The first layer is half a cell, with its node on the surface. A mirrored lattice has only y ≥ 0.
    The last four arrays are by level. `max_intervals` is in substeps, and `max_x_gains` is the
    factor on the conductance along x up to which that interval is stable.
    """

    lattice: Lattice
    x: Array
    y: Array
    substeps: int
    tile_capacity: int
    merge_ages_s: Array
    merge_distances: Array
    max_intervals: Indices
    max_x_gains: Array

    @property
    def z(self) -> Array:
        return self.lattice.z

    @property
    def root_level(self) -> int:
        return len(self.merge_ages_s) - 1


def compute_nodes(z: Array) -> Array:
    """Return the depths of the nodes of the layers between the edges `z`."""
    return np.append(0, (z[2:] + z[1:-1]) / 2)


def get_margin(refinement: float) -> float:
    """Return the distance from the beam within which a node is split, as a fraction of its size."""
    return max(0.25 * refinement - 0.15, 0.02)


def plan_grid(
    conduction: Conduction,
    part: Part,
    corners: Matrix | None,
    feeds: tuple[float, float],
    max_diffusivity: float,
    refinement: float,
    period_s: float,
) -> Grid:
    """`feeds` are the minimum and maximum, and `corners` is None for a straight track."""
    half_size, diffusivity, max_feed = conduction.beam.half_size, conduction.diffusivity, feeds[1]
    is_straight, radius = corners is None and not part.is_cylinder, max(half_size)
    cell_x, cell_y = _choose_cell_size(half_size, corners, refinement)
    points = np.array([[0, 0], [max_feed * MAX_TRACK_S, 0]]) if corners is None else corners

    # Heat does not travel further than `far`, so more distant faces have no effect.
    far = 4 * math.sqrt(diffusivity * STEADY_STATE_AGE_S) + 3 * radius
    is_mirrored = part.is_symmetric and conduction.beam.is_symmetric and not points[:, 1].any()
    faces = part.bounds
    if is_mirrored:
        faces[1, 0] = 0.0
    domain = np.clip(faces, points.min(axis=0)[:, None] - far, points.max(axis=0)[:, None] + far)
    ring_cells = _count_ring_cells(part.circumference / cell_x) if part.is_cylinder else 0
    if ring_cells:
        domain[0], anchor_x, cell_x = (0, part.circumference), 0.0, part.circumference / ring_cells
    else:
        anchor_x, cell_x = _align_axis(faces[0], domain[0], cell_x)
    anchor_y, cell_y = _align_axis(faces[1], domain[1], cell_y)
    anchor, cell = np.array([anchor_x, anchor_y]), np.array([cell_x, cell_y])
    half_span = (np.abs(domain - anchor[:, None]) / cell[:, None]).max() + 4 * radius / cell.min()
    root_level = max(math.ceil(math.log2(2 * half_span / ROW)), 1)
    if root_level > MAX_ROOT_LEVEL:
        raise GridError(f"the path spans {half_span:.3g} cells")

    steps = [(x_mm * MM, min(thickness_mm * MM, far)) for x_mm, thickness_mm in part.steps_mm or ()]
    wall_thickness = part.wall_thickness_mm and MM * part.wall_thickness_mm
    steps.insert(0, (-math.inf, min(wall_thickness or conduction.thickness or far, far)))
    thicknesses = sorted({thickness for _, thickness in steps})
    dwell_s = min(period_s, half_size[0] / (4 * max_feed + 1e-12))
    first = min(0.4 * math.sqrt(diffusivity * dwell_s), radius / 20, thicknesses[0] / 4)
    heated_depth = min(radius, 3 * math.sqrt(diffusivity * half_size[0] / (feeds[0] + 1e-12)))
    z = _create_layers(first, thicknesses, heated_depth, refinement)

    ungrouped_depth = min(heated_depth / 2, z[-1])
    x_gain = (1 - min(ungrouped_depth / part.radius, MAX_UNGROUPED_DEPTH)) ** -2
    stable_s = 0.45 / (max_diffusivity * (x_gain / cell_x**2 + 1 / cell_y**2))
    min_substeps = MIN_SUBSTEPS * max(refinement, refinement**2)  # first order in time
    limits = (period_s / stable_s, 2 * max_feed * period_s / cell_x, min_substeps)
    substeps = math.ceil(max(limits))
    half_counts = np.ceil(
        np.minimum(1.3 * np.array(half_size), conduction.beam.cutoff_radius) / cell
    )
    beam_cells = int(4 * half_counts.prod()) * (len(z) - 1)
    if beam_cells * substeps > MAX_UPDATES_PER_TICK:
        raise GridError(f"each tick needs {substeps:,} steps of {beam_cells:,} cells")

    sizes = cell.max() * 2.0 ** np.arange(root_level + 1)
    merge_ages_s = (CELLS_PER_DIFFUSION_LENGTH * refinement * sizes) ** 2 / (2 * diffusivity)
    wake_tiles = np.where(
        merge_ages_s < WAKE_AGE_S, WAKE_TILES, 2 if is_straight else OLD_WAKE_TILES
    )
    merge_distances = wake_tiles * max(refinement, 1) * ROW * sizes / 2
    path_length = np.hypot(*np.diff(points, axis=0).T).sum()
    wakes = np.minimum(max_feed * merge_ages_s, merge_distances if is_straight else path_length)
    capacity = _estimate_tile_count(
        2 * half_counts * cell,
        cell,
        wakes,
        merge_distances,
        np.ptp(domain, axis=1),
        refinement,
        is_straight,
        is_mirrored,
    )
    if (cell_count := capacity * LAYER * (len(z) - 1)) > MAX_CELLS:
        raise GridError(f"the mesh needs {cell_count:,} cells, and {MAX_CELLS:,} are allowed")

    origin = anchor - cell * (ROW << root_level) / 2
    if ring_cells:
        origin[0] = 0
    band_starts = np.append(0, np.searchsorted(z, np.multiply(thicknesses[:-1], 1 - 1e-9)))
    layer_bands = np.searchsorted(band_starts, np.arange(len(z) - 1), "right") - 1
    boxes = create_boxes(part, steps, z, domain, origin, cell / 2**SUBCELL_LEVELS)
    origin_x, origin_y = origin.tolist()
    lattice = Lattice(
        origin_x,
        origin_y,
        cell_x,
        cell_y,
        is_mirrored,
        z,
        layer_bands,
        band_starts,
        boxes,
        part.radius,
        ring_cells // ROW,
    )
    x, y = (
        size * np.arange(-count, count + 1) for size, count in zip(cell, half_counts, strict=True)
    )
    limits_by_level = _find_stable_limits(
        cell, x_gain, max_diffusivity * period_s / substeps, root_level
    )
    return Grid(lattice, x, y, substeps, capacity, merge_ages_s, merge_distances, *limits_by_level)


def _choose_cell_size(
    half_size: tuple[float, float], corners: Matrix | None, refinement: float
) -> tuple[float, float]:
    """Return the size of a level-0 cell along x and y, before it is aligned with the part."""
    cell_x = min(half_size) / CELLS_PER_RADIUS / refinement
    legs = np.abs(np.diff(X_AXIS if corners is None else corners, axis=0))
    if (legs[:, 1] > MAX_WIDE_CELL_SLOPE * legs[:, 0]).any():
        return cell_x, cell_x
    row_count = max(CELLS_PER_RADIUS * refinement, half_size[1] / (2 * cell_x))
    return cell_x, half_size[1] / math.ceil(row_count - 1e-9)


def _count_ring_cells(min_count: float) -> int:
    """Round up to whole tiles, so that the cells of each level are whole while 8 or more remain."""
    multiple = max(2 ** (math.floor(math.log2(min_count)) - 3), ROW)
    return max(int(multiple * math.ceil(min_count / multiple)), MIN_RING_CELLS)


def _find_stable_limits(
    cell: Array, x_gain: float, substep_diffusion: float, root_level: int
) -> tuple[Indices, Array]:
    """Return `Grid.max_intervals` and `Grid.max_x_gains`. `substep_diffusion` is κ·Δt."""
    # A cell beside finer tiles has 7/6 of the usual conductance.
    max_links = 6 / 7 * 0.5 / substep_diffusion * 4.0 ** np.arange(root_level + 1)
    x_link, y_link = cell**-2
    stable_steps = max_links / (x_gain * x_link + y_link)
    intervals = 2 ** np.log2(stable_steps.clip(1, CYCLE_STEPS)).astype(np.int64)
    return intervals, np.maximum((max_links / intervals - y_link) / x_link, x_gain)


def _align_axis(faces: Array, domain: Array, cell: float) -> tuple[float, float]:
    """Return the coordinate of the root's centre and a cell size, so that faces are cell edges."""
    near_faces = faces[faces == domain].tolist()
    if len(near_faces) == 2:
        width = near_faces[1] - near_faces[0]
        cell = width / math.ceil(width / cell - 1e-9)
    return min(near_faces, key=abs, default=float(np.clip(0, *domain))), cell


def _create_layers(
    first: float, thicknesses: list[float], heated_depth: float, refinement: float
) -> Array:
    """Return layer edges that include `thicknesses`. Layers grow faster below `heated_depth`."""
    top = first / refinement / 2
    z = top + np.append(0, np.geomspace(top / 100, thicknesses[-1], 2000))
    spacing = first + LAYER_GROWTH * (z - top) * (1 + 2 * z**2 / (z**2 + 4 * heated_depth**2))
    index = np.append(0, np.cumsum(np.diff(z) * 2 / (spacing[1:] + spacing[:-1]))) * refinement
    edges = [0.0, top]
    for upper, lower in pairwise([top, *thicknesses]):
        start, stop = np.interp([upper, lower], z, index)
        inner = np.linspace(start, stop, max(math.ceil(stop - start - 0.25), 1) + 1)[1:-1]
        edges += [*np.interp(inner, index, z), lower]
    return np.array(edges)


def _estimate_tile_count(
    beam_size: Array,
    cell: Array,
    wakes: Array,
    merge_distances: Array,
    domain_size: Array,
    refinement: float,
    is_straight: bool,
    is_mirrored: bool,
) -> int:
    """Return the number of tiles to allocate: those around the beam and its wake, at each level."""
    tile_sizes = ROW * cell * 2.0 ** np.arange(len(wakes) - 1)[:, None]
    length, width = beam_size if is_straight else (beam_size.max(), beam_size.max())
    margin = 4 + 4 * get_margin(refinement)
    along = (length + wakes[1:]) / tile_sizes[:, 0] + margin + 1
    across = (width / tile_sizes[:, 1] + margin) / (2 if is_mirrored else 1)
    in_domain = 2 * np.ceil(domain_size / tile_sizes / 2) + [2, 0 if is_mirrored else 2]
    if is_straight:
        counts = np.minimum(along, in_domain[:, 0]) * np.minimum(across, in_domain[:, 1])
    else:
        in_range = (2 * merge_distances[1:, None] + length) / tile_sizes + margin
        counts = np.minimum(along * across, np.minimum(in_range, in_domain).prod(axis=1))
    return int(counts.sum()) + 32
