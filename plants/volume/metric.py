"""The conductances of the layers, which depend on their radius in a cylinder.

At the relative radius ρ = 1 − z/R, a cell's volume is ρ times that at the surface, and its
conductance per volume along x is 1/ρ² times. The explicit step would be unstable towards the axis,
so there 2, 4 or 8 cells along x form a group with one enthalpy.
"""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...jit import Buffer, compile_inline_kernel
from ...jit.simd import Matrix32, Vector32, add_pairs, load_lanes, repeat_lanes, store_lanes
from .grid import Grid, compute_nodes
from .lattice import LAYER, ROW
from .quadtree import IndexMatrix


class LayerMetric(NamedTuple):
    """The matrices are [row, layer], and a tile's geometry has its METRIC_ROW."""

    up_links: Vector32  # conductance per volume and conductivity to the layer above, 1/m²
    down_links: Vector32
    x_gains: Matrix32  # conductance between two groups, relative to that between cells of a block
    group_sizes: IndexMatrix


def compute_layer_metric(grid: Grid) -> LayerMetric:
    z, radius, ring_cells = grid.z, grid.lattice.radius, ROW * grid.lattice.ring_tiles
    radii = 1 - (z[1:] + z[:-1]) / 2 / radius
    links, volumes = _compute_layer_links(z) * (1 - z[1:-1] / radius), radii * np.diff(z)

    gains, max_gains = radii**-2, grid.max_x_gains[:, None, None]
    sizes = 2 ** np.ceil(np.log2(gains / max_gains) / 2 - 1e-9).clip(0).astype(np.int64)
    # A group must not be cut by the end of the ring, or by a hole.
    max_sizes = ((ring_cells & -ring_cells) >> np.arange(len(max_gains))).clip(1, ROW)
    sizes = np.minimum(sizes, np.column_stack([max_sizes, np.ones_like(max_sizes)])[..., None])
    x_gains = np.minimum(gains / sizes, max_gains * sizes)
    return LayerMetric(
        up_links=(np.append(z[1], links) / volumes).astype(np.float32),
        down_links=(np.append(links, 0) / volumes).astype(np.float32),
        x_gains=x_gains.reshape(-1, len(radii)).astype(np.float32),
        group_sizes=sizes.reshape(-1, len(radii)),
    )


def _compute_layer_links(z: Array) -> Array:
    """Return the conductance per unit conductivity between each two adjacent layers, in 1/m.

    Where layers grow, an edge is not midway between two nodes, and 1/distance is too small by a
    term of second order in the growth rate.
    """
    growth = np.append(0, np.diff(np.log(np.diff(z[1:])))).clip(0, 1)
    return np.asarray((1 + growth**2 / 12) / np.diff(compute_nodes(z)))


@compile_inline_kernel
def average_groups(enthalpy: Buffer[Vector32], start: int, group_size: int) -> None:
    """Replace the cells of the layer at `start` by the mean of their group of 2, 4 or 8."""
    means = 0.5 * add_pairs(load_lanes(enthalpy, start, LAYER))
    if group_size == 4:
        means = repeat_lanes(0.5 * add_pairs(means))
    elif group_size == 8:
        means = repeat_lanes(repeat_lanes(0.25 * add_pairs(add_pairs(means))))
    store_lanes(enthalpy, start, repeat_lanes(means))
