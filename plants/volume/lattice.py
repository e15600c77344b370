"""The part's geometry on the cells of a tile, at any level of the mesh."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Array, Indices, Vector
from ...jit import Buffer, compile_inline_kernel, compile_kernel
from ...jit.simd import (
    Matrix32,
    Vector32,
    fill_lanes,
    load_lanes,
    min_lanes,
    reduce_max,
    store_lanes,
)
from ...physics.geometry import Part
from .quadtree import IndexMatrix

ROW, HALF_ROW, LAYER, BORDER = 8, 4, 64, 32
"""Numbers of cells in a tile's row, in half a row, in a layer, and along a layer's four sides."""

SUBCELL_LEVELS = 2
"""The part is rasterised this many levels below level 0, in subcells."""

# Offsets in `Mesh.geometry`: the solid fractions, those along the sides, and the conductances to
# the west and south neighbours inside the tile. A row of zeros follows, and then
# the minimum fraction, the column on the east side (in a cylinder, the ring can end in the tile),
# and the row of the `LayerMetric`: twice the level, plus one if the tile has a hole.
FRACTIONS, BORDER_FRACTIONS, WEST_LINKS, SOUTH_LINKS = 0, 64, 96, 160
MIN_FRACTION, EAST_COLUMN, METRIC_ROW, GEOMETRY_SIZE = 232, 233, 234, 240


class Lattice(NamedTuple):
    """The level-0 cells. Cell (i, j) starts at (origin_x + i·cell_x, origin_y + j·cell_y).

    Layers with equal cross-sections form a band. The part is the signed sum of `boxes`, whose rows
    are the first and end i, the first and end j in subcells, the number of layers, and the sign.
    """

    origin_x: float
    origin_y: float
    cell_x: float
    cell_y: float
    is_mirrored: bool
    z: Vector  # edges of the layers
    layer_bands: Indices
    band_starts: Indices
    boxes: IndexMatrix
    radius: float  # infinite for a block
    ring_tiles: int  # level-0 tiles around a cylinder; 0 for a block


@compile_kernel
def compute_geometry(
    lattice: Lattice, level: int, x: int, y: int, geometry: Buffer[Matrix32]
) -> None:
    """Fill `geometry[band, GEOMETRY_SIZE]` for the tile at (x, y) of `level`."""
    scale_x, scale_y = (lattice.cell_x * 2.0**level) ** -2, (lattice.cell_y * 2.0**level) ** -2
    east_column, metric_row = ROW - 1, 2 * level
    if lattice.ring_tiles:
        east_column = min((ROW * lattice.ring_tiles - 1 >> level) - ROW * x, east_column)
    level += SUBCELL_LEVELS
    boxes, size = lattice.boxes, 1 << level
    first_i, first_j = x * ROW * size, y * ROW * size
    for band in range(len(geometry)):
        store_lanes(geometry[band], FRACTIONS, fill_lanes(0, LAYER))
    for box in range(len(boxes)):
        i0, i1 = max(boxes[box, 0] - first_i, 0), min(boxes[box, 1] - first_i, ROW * size)
        j0, j1 = max(boxes[box, 2] - first_j, 0), min(boxes[box, 3] - first_j, ROW * size)
        if i0 >= i1 or j0 >= j1:
            continue
        metric_row |= boxes[box, 5] < 0
        for j in range(j0 >> level, (j1 - 1 >> level) + 1):
            height = (min(j1, (j + 1) * size) - max(j0, j * size)) / size
            for i in range(i0 >> level, (i1 - 1 >> level) + 1):
                width = (min(i1, (i + 1) * size) - max(i0, i * size)) / size
                for band in range(len(geometry)):
                    if lattice.band_starts[band] < boxes[box, 4]:
                        fraction = geometry[band, j * ROW + i] + boxes[box, 5] * width * height
                        geometry[band, j * ROW + i] = max(fraction, 0.0)
    for band in range(len(geometry)):
        row = geometry[band]
        row[EAST_COLUMN], row[METRIC_ROW] = east_column, metric_row
        copy_border(row, FRACTIONS, row, BORDER_FRACTIONS, east_column)
        fractions = load_lanes(row, FRACTIONS, LAYER)
        row[MIN_FRACTION] = -reduce_max(0 - fractions)
        west = min_lanes(fractions, load_lanes(row, FRACTIONS + 1, LAYER))
        store_lanes(row, WEST_LINKS + 1, scale_x * west)
        south = min_lanes(fractions, load_lanes(row, FRACTIONS + ROW, LAYER))
        store_lanes(row, SOUTH_LINKS + ROW, scale_y * south)
        for j in range(ROW):
            row[WEST_LINKS + j * ROW] = row[SOUTH_LINKS + j] = row[SOUTH_LINKS + LAYER + j] = 0


@compile_inline_kernel
def copy_border(
    layer: Vector32, start: int, border: Buffer[Vector32], offset: int, east_column: int
) -> None:
    """Copy the west, east, south and north cells of the layer at `start`."""
    for j in range(ROW):
        border[np.uint64(offset + j)] = layer[np.uint64(start + j * ROW)]
        border[np.uint64(offset + ROW + j)] = layer[np.uint64(start + j * ROW + east_column)]
    store_lanes(border, offset + 2 * ROW, load_lanes(layer, start, ROW))
    store_lanes(border, offset + 3 * ROW, load_lanes(layer, start + LAYER - ROW, ROW))


def create_boxes(
    part: Part,
    steps: list[tuple[float, float]],
    z: Array,
    domain: Array,
    origin: Array,
    cell: Array,
) -> NDArray[np.int64]:
    """Return `Lattice.boxes`. `cell` is a subcell's size, and `steps` are (x, thickness)."""
    domain = (domain - origin[:, None]) / cell[:, None]
    (min_i, max_i), (min_j, max_j) = domain.round().astype(np.int64).tolist()
    starts = np.clip(np.round((np.array(steps)[:, 0] - origin[0]) / cell[0]), min_i, max_i)
    segments = [
        (int(start), int(stop), int(np.searchsorted(z, thickness * (1 - 1e-9))))
        for (start, stop), (_, thickness) in zip(pairwise([*starts, max_i]), steps, strict=True)
    ]
    boxes = [(start, stop, min_j, max_j, layers, 1) for start, stop, layers in segments]

    runs = []  # of the cells whose centres are in a hole: j, first i, end i
    for x, y, radius in part.list_hole_images(0, part.circumference):
        centre_i, centre_j = ((x, y) - origin) / cell - 0.5
        first_j = max(math.ceil(centre_j - radius / cell[1]), min_j)
        rows = np.arange(first_j, min(math.floor(centre_j + radius / cell[1]) + 1, max_j))
        half_chords = np.sqrt((radius**2 - ((rows - centre_j) * cell[1]) ** 2).clip(0)) / cell[0]
        ends = np.floor(centre_i - half_chords) + 1, np.ceil(centre_i + half_chords)
        runs += np.column_stack([rows, *ends]).astype(np.int64).tolist()
    previous_j, covered_i = None, 0
    for j, first_i, end_i in sorted(runs):
        if j == previous_j:  # overlapping holes remove a cell once
            first_i = max(first_i, covered_i)
        previous_j, covered_i = j, max(first_i, end_i)
        for start, stop, layers in segments:
            if max(first_i, start) < min(end_i, stop):
                boxes.append((max(first_i, start), min(end_i, stop), j, j + 1, layers, -1))
    return np.array(boxes, np.int64)
