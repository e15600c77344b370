"""Temperatures anywhere in the part, for the power and motion of a run.

The kernel times u = √age is smooth in u, so a few Gauss nodes integrate it. The power is not
smooth, so it goes into the weights: each is the integral of the power times that node's Lagrange
polynomial. The kernel factors in x, y and z, which makes a whole grid one matrix product.
"""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from ...base.arrays import Array
from ...jit import compile_vector_kernel
from ...physics.conduction import Conduction, get_gauss_rule
from .interior import FieldTransform

ORDER = 12
CHUNK_SIZE = 2_000_000
"""Number of items in the largest temporary array."""


class AgeQuadrature(NamedTuple):
    """A rule for the integral over the age of the heat."""

    ages: Array
    bin_edges: Array
    """The power enters as its mean between each two of these ages."""
    weights: Array
    """[bin, age], per watt."""


@lru_cache(maxsize=32)
def _build_quadrature(
    conduction: Conduction, step_s: float, bin_growth: float, max_age_s: float
) -> AgeQuadrature:
    size = min(*conduction.beam.half_size, conduction.thickness or math.inf)
    max_width = 1.6 * math.sqrt(2 * conduction.diffusivity) / (conduction.feed + 1e-300)
    panels, last = [0.0], math.sqrt(max_age_s)
    min_width = min(size / math.sqrt(conduction.diffusivity), max_width, last) / 40
    while panels[-1] < last:
        panels.append(panels[-1] + min(max(1.3 * panels[-1], min_width), max_width))
    edges = np.minimum(panels, last)
    nodes = get_gauss_rule(ORDER)[0]
    ages = (edges[:-1, None] + np.diff(edges)[:, None] * nodes).ravel() ** 2

    # Bins are one step wide at first, and then `bin_growth` times their age.
    exact_count = round(1 / bin_growth)
    growing_count = max(math.log(max_age_s / step_s / exact_count, 1 + bin_growth), 0)
    growing = exact_count * (1 + bin_growth) ** np.arange(1, growing_count + 1)
    steps = np.concatenate(
        [[0, 0.02, 0.1, 0.3, 0.6], np.arange(1, exact_count + 1), growing.round()]
    )
    bins = np.unique(np.minimum(np.append(steps * step_s, max_age_s), max_age_s))

    breakpoints = np.union1d(edges, np.sqrt(bins))
    midpoints, (inner_nodes, inner_weights) = (
        (breakpoints[1:] + breakpoints[:-1]) / 2,
        get_gauss_rule(ORDER // 2),
    )
    panel = np.minimum(np.searchsorted(edges, midpoints), len(edges) - 1) - 1
    u = breakpoints[:-1, None] + np.diff(breakpoints)[:, None] * inner_nodes
    relative_u = (u - edges[panel, None]) / np.diff(edges)[panel, None]
    lagrange = legvander(2 * relative_u - 1, ORDER - 1) @ np.linalg.inv(
        legvander(2 * nodes - 1, ORDER - 1)
    )
    integrals = np.einsum("cn,cno->co", 2 * np.diff(breakpoints)[:, None] * inner_weights, lagrange)
    weights = np.zeros((len(bins) - 1, len(edges) - 1, ORDER))
    bin_index = np.minimum(np.searchsorted(bins, midpoints**2), len(bins) - 1) - 1
    np.add.at(weights, (bin_index, panel), integrals)
    return AgeQuadrature(ages, bins, weights.reshape(len(bins) - 1, -1) * np.sqrt(ages))


@lru_cache(maxsize=32)
def compute_section_factor(conduction: Conduction, *axes: tuple[float, ...]) -> tuple[Array, Array]:
    """Return the pivots, and the kernel's factor in y and z, for the axes age, y and z.

    A kernel of low rank is S(x, y) = Σ S(x, p)·g(y) at a few pivots p. For any other, the factor
    is Z alone.
    """
    (ages, y, z), beam = map(np.array, axes), conduction.beam
    variances, depth_factor = (
        2 * conduction.diffusivity * ages,
        conduction.compute_depth_factor(z, ages),
    )
    pivots = np.sqrt(variances + beam.half_size[1] ** 2 / 8)[:, None] * np.arange(beam.rank or 0)
    if not beam.rank:
        return pivots, depth_factor
    core = beam.compute_irradiance(pivots[:, :, None], pivots[:, None, :], variances[:, None, None])
    rows = beam.compute_irradiance(pivots[:, :, None], y, variances[:, None, None])
    y_factor = np.linalg.pinv(core, rtol=1e-9) @ rows
    return pivots, (y_factor[..., None] * depth_factor[:, None, None, :]).reshape(pivots.size, -1)


@compile_vector_kernel
def _average_power(
    energy: Array, ticks: Array, bin_edges: Array, reciprocal_widths: Array, mean_w: Array
) -> None:
    """Fill `mean_w[time, bin]` from `energy`, the cumulative sum of the power at each tick."""
    last = len(energy) - 1.0
    edge_energy = np.empty(len(bin_edges))
    for row in range(len(ticks)):
        for edge in range(len(bin_edges)):
            tick = min(max(ticks[row] - bin_edges[edge], 0.0), last)
            index = np.uint32(min(tick, last - 1))
            slope = energy[index + np.uint32(1)] - energy[index]
            edge_energy[edge] = energy[index] + (tick - index) * slope
        for i in range(len(reciprocal_widths)):
            mean_w[row, i] = (edge_energy[i] - edge_energy[i + 1]) * reciprocal_widths[i]


@dataclass(frozen=True, eq=False)
class GreenField:
    """A `TemperatureField`. `absorbed_w[k]` is held from tick k, with the beam at `positions[k]`.

    The power is averaged over bins of `bin_growth` times its age, and of at least one frame. A tick
    has `frames_per_tick` frames.
    """

    material: Conduction
    absorbed_w: Array
    positions: Array
    period_s: float
    ambient_c: float
    transform: FieldTransform | None = None
    bin_growth: float = 0.01
    frames_per_tick: int = 1

    @cached_property
    def times_s(self) -> Array:
        return self.period_s * np.arange(float(len(self.positions)))

    @cached_property
    def feeds(self) -> Array:
        """The feed during each tick, m/s."""
        steps = np.diff(self.positions, append=self.positions[-1])
        return steps[: max(len(steps) - 1, 1)] / self.period_s

    @cached_property
    def feed_change_ticks(self) -> NDArray[np.intp]:
        """The ticks whose feed differs from that of the previous tick."""
        return 1 + np.flatnonzero(np.abs(np.diff(self.feeds)) > 1e-8 * self.feeds.max())

    @cached_property
    def conduction(self) -> Conduction:
        """The problem at the maximum feed."""
        return replace(self.material, feed=float(f"{self.feeds.max():.6g}"))

    @cached_property
    def min_feed_conduction(self) -> Conduction:
        """The problem at the minimum feed."""
        return replace(self.material, feed=float(self.feeds.min()))

    @cached_property
    def _energy(self) -> Array:
        return np.concatenate(
            [[0], np.cumsum(self.absorbed_w[:-1]), [0][len(self.positions) - 1 :]]
        )

    @cached_property
    def depth(self) -> float:
        half_length, half_width = self.conduction.beam.half_size
        feed, duration_s = self.conduction.feed, max(self.times_s[-1], self.period_s)
        dwell_s = min(2 * half_length / feed if feed else math.inf, duration_s)
        length = min(math.sqrt(self.conduction.diffusivity * dwell_s), max(half_length, half_width))
        return min(2 * length, self.conduction.thickness or math.inf)

    def locate_on_path(self, distances: Array) -> tuple[Array, Array]:
        return distances, np.zeros_like(distances)

    def locate_beam(self, times_s: Array) -> Array:
        """Return the beam's x, extrapolated beyond the run so that the integrand is smooth."""
        before_s, after_s = np.minimum(times_s, 0), np.maximum(times_s - self.times_s[-1], 0)
        overrun = self.feeds[0] * before_s + self.feeds[-1] * after_s
        return np.asarray(np.interp(times_s, self.times_s, self.positions) + overrun)

    def get_quadrature(self, time_s: float, distance: float) -> AgeQuadrature:
        """Return the rule for times up to `time_s`, and points within `distance` of the beam."""
        after_s = max(time_s - self.times_s[-1], 0)
        max_age_s = min(
            max(time_s, self.period_s),
            after_s + self.min_feed_conduction.compute_memory_s(distance),
        )
        rounded_s = 2 ** (math.ceil(4 * math.log2(max_age_s)) / 4)  # so that calls share rules
        step_s = self.period_s / self.frames_per_tick
        return _build_quadrature(self.conduction, step_s, self.bin_growth, rounded_s)

    def compute_mean_power(self, times_s: Array, quadrature: AgeQuadrature) -> Array:
        """Return the mean absorbed power in each bin of age at `times_s`, as [time..., bin]."""
        ticks, edges = times_s.ravel() / self.period_s, quadrature.bin_edges / self.period_s
        mean_w = np.empty((len(ticks), len(edges) - 1))
        _average_power(self._energy, ticks, edges, 1 / np.diff(edges), mean_w)
        return mean_w.reshape(*times_s.shape, -1)

    def apply_transform[T: NDArray[np.floating]](self, linear_c: T, z: Array) -> T:
        """Convert `linear_c[..., point]` at the depths `z[point]` in place, and return it."""
        if self.transform:
            self.transform.convert_temperatures(linear_c, z)
        return linear_c

    def compute_grid(self, times_s: Array, x: Array, y: Array, z: Array) -> Array:
        """Return [time, x, y, z], where `x` has a row of positions in the part for each time."""
        beam = self.conduction.beam
        offset = np.abs(x - np.interp(times_s, self.times_s, self.positions)[:, None]).max()
        quadrature = self.get_quadrature(times_s.max(), math.hypot(offset, max(*abs(y), z.max())))
        ages = quadrature.ages
        variances = 2 * self.conduction.diffusivity * ages
        pivots, factor = compute_section_factor(self.conduction, tuple(ages), tuple(y), tuple(z))

        def evaluate_kernel(offsets: Array) -> Array:
            if beam.rank:
                return beam.compute_irradiance(offsets[..., None], pivots, variances[:, None])
            return beam.compute_irradiance(offsets[:, None], y[:, None], variances)

        grid_c = np.empty((len(times_s), x.shape[1], len(y), len(z)))
        rows = grid_c.reshape(-1, len(y), len(z))
        row_size = max(len(ages) * (beam.rank or len(y)), len(quadrature.bin_edges))
        chunk_rows, steady_kernel = max(CHUNK_SIZE // row_size, 1), None
        if x.shape[1] <= chunk_rows and self._follows_steady_beam(times_s, x, ages.max()):
            steady_kernel = evaluate_kernel(x[0, :, None] - self.locate_beam(times_s[0] - ages))
        for start in range(0, len(rows), chunk_rows):
            chunk = rows[start : start + chunk_rows]
            indices = np.arange(start, start + len(chunk))
            frames, row_frame = np.unique(indices // x.shape[1], return_inverse=True)
            power_w = self.compute_mean_power(times_s[frames], quadrature)
            weights = (power_w @ quadrature.weights)[row_frame]
            if steady_kernel is None:
                sources = self.locate_beam(times_s[frames, None] - ages)
                kernel = evaluate_kernel(x.ravel()[indices, None] - sources[row_frame])
            else:
                kernel = steady_kernel[indices % x.shape[1]]
            if beam.rank:
                kernel *= weights[..., None]
                np.matmul(kernel.reshape(len(chunk), -1), factor, out=chunk.reshape(len(chunk), -1))
            else:
                np.matmul(kernel * weights[:, None], factor, out=chunk)
        grid_c += self.ambient_c
        self.apply_transform(grid_c, z)
        grid_c[..., z > (self.conduction.thickness or math.inf) * (1 + 1e-9)] = np.nan
        return grid_c

    def _follows_steady_beam(self, times_s: Array, x: Array, max_age_s: float) -> bool:
        """Return whether the points `x` have the same offsets from all sources at every time."""
        segments = self._find_segments(times_s, max_age_s)
        is_steady = segments.min() == segments.max() >= 0
        return bool(is_steady and np.ptp(x - self.locate_beam(times_s)[:, None], 0).max() < 1e-12)

    def _find_segments(self, times_s: Array, max_age_s: float) -> NDArray[np.intp]:
        """Return the number of changes of feed before each time; −1 within `max_age_s` of one."""
        changes_s = self.period_s * self.feed_change_ticks
        counts = np.searchsorted(changes_s, times_s)
        return np.where(counts == np.searchsorted(changes_s, times_s - max_age_s), counts, -1)

    def compute_snapshots(self, times_s: Array, x: Array, y: Array, z: Array) -> Array:
        distance = math.hypot(np.abs(x).max(), max(*abs(y), z.max()))
        max_age_s = self.get_quadrature(times_s.max(), distance).ages.max()
        segments = self._find_segments(times_s, max_age_s)
        grid_c = np.empty((len(times_s), len(x), len(y), len(z)))
        for segment in np.unique(segments):  # the snapshots of one segment share their kernel
            part_s = times_s[segments == segment]
            part_x = self.locate_beam(part_s)[:, None] + x
            grid_c[segments == segment] = self.compute_grid(part_s, part_x, y, z)
        return grid_c

    def compute_cycles(self, times_s: Array, points: Array) -> Array:
        columns = [
            self.compute_grid(times_s, np.full((len(times_s), 1), point[0]), point[1:2], point[2:])
            for point in points
        ]
        return np.column_stack([column.ravel() for column in columns])
