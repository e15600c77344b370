"""Temperature-dependent properties below the surface, as a static map for each depth.

The surface's map ignores the enthalpy that a point in the interior needs to reach its peak. So the
column below the hot spot is solved in 1-D, for one steady pass of the beam at several powers:

    ∂H/∂t = ∂²Φ/∂z² + q(z, t),  with Φ = ∫K dT

The source q is the residual of the linear solution in the same scheme: the beam's flux and the
lateral conduction. At each depth, the map takes the linear peak temperature towards the nonlinear
one, for the two solutions that have the same peak on the surface.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Array
from ...jit import compile_kernel, compile_vector_kernel
from ...physics.conduction import STEADY_STATE_AGE_S, Conduction, find_hot_spot
from ...physics.materials import Material
from .transform import (
    TABLE_SIZE,
    OutputTransform,
    create_transform,
    transform_temperatures,
)

STEP_COUNT, NODE_COUNT = 120, 24
SURFACE_RISES_K = np.append(np.arange(150.0, 1700, 100), [1900, 2300, 3000])
"""Peak rise of the linear solution on the surface, at each power."""
CORRECTION_WEIGHT = 0.8
"""Fraction of the 1-D correction that is applied, fitted to the volume plant's hardened depths.

The 1-D solution omits the effect of the nonlinearity on the lateral conduction. With a weight of 1,
depths are about 4% too small.
"""
PECLET_RANGE = (0.2, 0.5)
"""The weight rises from 0 over this range of feed·half-length/(2κ).

Below it, conduction is quasi-steady and mostly lateral, and the surface's map holds at every depth.
"""


@dataclass(frozen=True, eq=False)
class FieldTransform:
    """The map from the temperature of the linear plant `conduction`, at any depth."""

    conduction: Conduction
    material: Material
    ambient_c: float

    @cached_property
    def surface(self) -> OutputTransform:
        return create_transform(self.conduction, self.material, self.ambient_c)

    def convert_temperatures(self, linear_c: NDArray[np.floating], z: Array) -> None:
        """Convert `linear_c[..., point]` in place; `z` has the depth of each point, m."""
        lines, starts = _tabulate_lines(self, np.asarray(z, np.float64).tobytes(), linear_c.dtype)
        ambient_c, rows_per_k = map(linear_c.dtype.type, self.surface[:2])
        values_c = linear_c.reshape(-1, len(z), copy=False)
        _transform_points(ambient_c, rows_per_k, lines, starts, values_c)

    @cached_property
    def depth_tables(self) -> tuple[Array, Array]:
        """Depths in metres, and for each the table that replaces `surface.table_c`."""
        conduction, surface = self.conduction, self.surface
        peclet = conduction.feed * conduction.beam.half_size[0] / (2 * conduction.diffusivity)
        if (weight := np.interp(peclet, PECLET_RANGE, (0, CORRECTION_WEIGHT))) == 0:
            return np.zeros(1), surface.table_c[None]
        column = _compute_linear_column(conduction)
        rises_k, enthalpies, potentials = _tabulate_enthalpy(self.material, self.ambient_c)
        peak_enthalpies = np.zeros((len(SURFACE_RISES_K), NODE_COUNT))
        _solve_column(column, SURFACE_RISES_K, potentials, enthalpies[1], peak_enthalpies)
        peaks_c = self.ambient_c + np.interp(peak_enthalpies, enthalpies, rises_k)

        # Both are [power, depth], as inputs of the surface's map, and are equal at depth 0.
        nodes_k = np.arange(TABLE_SIZE) / surface.rows_per_k
        nonlinear_k = np.interp(peaks_c, surface.table_c, nodes_k)
        linear_k = nonlinear_k[:, :1] * column.peak_rises
        corrections_k = weight * (nonlinear_k - linear_k)
        tables_c = np.tile(self.ambient_c + nodes_k, (NODE_COUNT, 1))
        for table_c, peak_k, correction_k in zip(
            tables_c, linear_k.T, corrections_k.T, strict=True
        ):
            table_c += np.interp(nodes_k, np.append(0, peak_k), np.append(0, correction_k))
        # Extreme property curves could make a table non-monotonic.
        tables_c = np.maximum.accumulate(tables_c, axis=1)
        transform_temperatures(surface, tables_c.reshape(-1))
        return column.z, tables_c


create_field_transform = lru_cache(maxsize=16)(FieldTransform)


@lru_cache(maxsize=8)
def _tabulate_lines(
    transform: FieldTransform, z: bytes, dtype: np.dtype[np.floating]
) -> tuple[NDArray[np.complexfloating], NDArray[np.int32]]:
    """Return the maps of the distinct depths in `z`, and the first row of each point's map.

    A row has the intercept and the slope of one segment, as a complex number for a single load.
    """
    depths, indices = np.unique(np.frombuffer(z), return_inverse=True)
    node_depths, tables_c = transform.depth_tables
    nodes, (ambient_c, rows_per_k, _) = np.arange(len(node_depths)), transform.surface
    positions = np.interp(depths, node_depths, nodes)
    tables_c = np.maximum(1 - np.abs(positions[:, None] - nodes), 0) @ tables_c
    slopes = rows_per_k * np.diff(tables_c)
    intercepts_c = tables_c[:, :-1] - slopes * (ambient_c + np.arange(TABLE_SIZE - 1) / rows_per_k)
    lines = (intercepts_c + 1j * slopes).astype(np.result_type(dtype, np.complex64))
    return lines.ravel(), ((TABLE_SIZE - 1) * indices).astype(np.int32)


@compile_vector_kernel
def _transform_points(
    ambient_c: np.floating,
    rows_per_k: np.floating,
    lines: NDArray[np.complexfloating],
    starts: NDArray[np.int32],
    values_c: NDArray[np.floating],
) -> None:
    """The look-up has its own loop, so that the other two use SIMD."""
    rows, selected = np.empty(len(starts), np.uint32), np.empty(len(starts), lines.dtype)
    first_row, last_row = np.float32(0), np.float32(TABLE_SIZE - 2)
    for index in range(len(values_c)):
        for i in range(len(starts)):
            position = (values_c[index, i] - ambient_c) * rows_per_k
            rows[i] = starts[i] + np.int32(min(position, last_row) if position > 0 else first_row)
        for i in range(len(starts)):
            selected[i] = lines[rows[i]]
        for i in range(len(starts)):
            values_c[index, i] = selected[i].real + selected[i].imag * values_c[index, i]


@lru_cache(maxsize=64)
def _tabulate_enthalpy(material: Material, ambient_c: float) -> tuple[Array, Array, Array]:
    """Return the rise, the enthalpy in J/m³ and Φ in W/m, at equal steps of the enthalpy."""
    rises_k, step_k = np.linspace(0, 4000, 2001, retstep=True)
    midpoints_c = ambient_c + rises_k[1:] - step_k / 2
    enthalpies = np.append(0, step_k * material.compute_heat_capacity(midpoints_c).cumsum())
    potentials = np.append(0, step_k * material.compute_conductivity(midpoints_c).cumsum())
    nodes = np.linspace(0, enthalpies[-1], TABLE_SIZE)
    return np.interp(nodes, enthalpies, rises_k), nodes, np.interp(nodes, enthalpies, potentials)


class _Column(NamedTuple):
    """The linear solution below the hot spot, per kelvin of its peak rise on the surface."""

    z: Array
    cell_heights: Array
    steps_s: Array
    sources: Array
    """[step, depth], W/m² into each cell."""
    peak_rises: Array


def _compute_linear_column(conduction: Conduction) -> _Column:
    beam, feed = conduction.beam, conduction.feed
    half_length, preheat_length = beam.half_size[0], conduction.diffusivity / feed
    start, end = np.arcsinh([2.1 + 4 * preheat_length / half_length, -8])
    x = half_length * np.sinh(np.linspace(start, end, STEP_COUNT + 1))
    penetration = min(math.sqrt(preheat_length * half_length), max(beam.half_size))
    max_depth = min(10 * penetration, conduction.thickness or math.inf)
    z = max_depth * np.sinh(np.linspace(0, 4, NODE_COUNT)) / math.sinh(4)

    rule = conduction.build_quadrature(np.array([0, STEADY_STATE_AGE_S]), -x[-1], is_coarse=True)
    (ages, weights), y = map(np.ravel, rule), np.asarray(find_hot_spot(conduction)[1])
    lateral = beam.compute_irradiance(
        x[:, None] + feed * ages, y, 2 * conduction.diffusivity * ages
    )
    rises = (lateral * weights) @ conduction.compute_depth_factor(z, ages)
    rises[0] = 0
    rises /= rises[:, 0].max()

    heights = np.diff(np.concatenate([z[:1], (z[1:] + z[:-1]) / 2, z[-1:]]))
    steps_s = -np.diff(x) / feed
    storage = conduction.heat_capacity * heights * np.diff(rises, axis=0) / steps_s[:, None]
    fluxes = conduction.conductivity * np.diff(rises[1:]) / np.diff(z)
    sources = storage - np.diff(fluxes, prepend=0, append=0)
    return _Column(z, heights, steps_s, sources, rises.max(axis=0))


@compile_kernel
def _solve_column(
    column: _Column, scales: Array, potentials: Array, enthalpy_step: float, peaks: Array
) -> None:
    """Fill `peaks[scale, depth]` with the maximum enthalpy, for the sources times each of `scales`.

    Each step is backward Euler, linearised in Φ and solved by the Thomas algorithm.
    """
    z, heights, steps_s, sources, _ = column
    enthalpy, potential, capacity = np.empty(len(z)), np.empty(len(z)), np.empty(len(z))
    diagonal, residual = np.empty(len(z)), np.empty(len(z))
    for level in range(len(scales)):
        for i in range(len(z)):
            enthalpy[i] = 0.0
        for step in range(len(steps_s)):
            for i in range(len(z)):
                position = enthalpy[i] / enthalpy_step
                row = int(min(position, len(potentials) - 2.0)) if position > 0 else 0
                slope = potentials[row + 1] - potentials[row]
                potential[i] = potentials[row] + (position - row) * slope
                capacity[i] = enthalpy_step / slope
                diagonal[i] = capacity[i] * heights[i] / steps_s[step]
                residual[i] = scales[level] * sources[step, i]
            for i in range(len(z) - 1):
                conductance = 1 / (z[i + 1] - z[i])
                flux = conductance * (potential[i + 1] - potential[i])
                residual[i] += flux
                diagonal[i] += conductance
                factor = conductance / diagonal[i]
                residual[i + 1] += factor * residual[i] - flux
                diagonal[i + 1] += conductance * (1 - factor)
            change = 0.0
            for i in range(len(z) - 1, -1, -1):
                coupling = change / (z[i + 1] - z[i]) if i < len(z) - 1 else 0.0
                change = (residual[i] + coupling) / diagonal[i]
                enthalpy[i] += capacity[i] * change
                peaks[level, i] = max(peaks[level, i], enthalpy[i])
