"""An irradiance that is a weighted sum of equal Gaussians on a rectangular lattice."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.arrays import Array, Matrix, Vector
from ..jit import Buffer, compile_inline_kernel, compile_inline_vector_kernel, compile_kernel
from .beams import IrradianceKernel

SIGMA_PER_SPACING = 0.65
"""Standard deviation of the Gaussians. Equal weights then give a ripple of 0.05%."""

MAX_NODES = 128
TAIL_SIGMAS = 7.0
MAX_PEAK_OFFSETS = 15


@compile_inline_kernel
def _evaluate_basis(position: float, variance: float, basis: Buffer[Vector]) -> tuple[int, int]:
    """Write the density of each node's Gaussian, and return the range that is not negligible.

    Lengths are in spacings from the first node. `variance` adds to that of the Gaussians.
    """
    variance += SIGMA_PER_SPACING**2
    reach = TAIL_SIGMAS * math.sqrt(variance)
    first = int(min(max(position - reach + 1, 0.0), len(basis)))
    stop = int(min(max(position + reach + 1, 0.0), len(basis)))
    if first < stop:  # the ratios of successive values are a geometric sequence
        value = math.exp(-0.5 * (first - position) ** 2 / variance) / math.sqrt(math.tau * variance)
        ratio, factor = math.exp((position - first - 0.5) / variance), math.exp(-1 / variance)
        for index in range(first, stop):
            basis[np.uint64(index)] = value
            value, ratio = value * ratio, ratio * factor
    return first, stop


@compile_kernel
def _tabulate_basis(positions: Vector, variances: Vector, table: Buffer[Matrix]) -> None:
    for index in range(len(table)):
        _evaluate_basis(positions[index], variances[index], table[index])


@compile_inline_vector_kernel
def _sum_products(weights: Vector, values: Vector, first: int, stop: int) -> float:
    total = 0.0
    for index in range(first, stop):
        total += weights[np.uint64(index)] * values[np.uint64(index)]
    return total


class _LatticeKernel(IrradianceKernel):
    weights: Matrix
    first_x: float
    first_y: float
    spacing_x: float
    spacing_y: float
    basis_x: Buffer[Vector]
    basis_y: Buffer[Vector]

    def evaluate(self, x: float, y: float, variance: float) -> float:
        spacing_x, spacing_y, total = self.spacing_x, self.spacing_y, 0.0
        first_i, stop_i = _evaluate_basis(
            (x - self.first_x) / spacing_x, variance / spacing_x**2, self.basis_x
        )
        first_j, stop_j = _evaluate_basis(
            (y - self.first_y) / spacing_y, variance / spacing_y**2, self.basis_y
        )
        for j in range(first_j, stop_j):
            total += self.basis_y[j] * _sum_products(self.weights[j], self.basis_x, first_i, stop_i)
        return total / (spacing_x * spacing_y)


@dataclass(frozen=True, eq=False)
class GaussianLattice:
    """`weights[y, x]` sum to 1, and `spacings` are in x and y, m. The centroid is the origin."""

    weights: Matrix
    spacings: Array

    @cached_property
    def _marginals(self) -> tuple[Array, Array]:
        return self.weights.sum(axis=0), self.weights.sum(axis=1)

    @cached_property
    def axes(self) -> list[Array]:
        """The x and the y of the nodes."""
        indices = [np.arange(len(marginal)) for marginal in self._marginals]
        return [
            spacing * (index - index @ marginal)
            for spacing, index, marginal in zip(
                self.spacings, indices, self._marginals, strict=True
            )
        ]

    @cached_property
    def half_size(self) -> tuple[float, float]:
        """Two standard deviations, adjusted so that the limits of `BeamSettings.half_size` hold."""
        image, sizes = self.compute_grid(self.axes[0], self.axes[1][:, None], np.zeros(1)), []
        for axis, (nodes, marginal) in enumerate(zip(self.axes, self._marginals, strict=True)):
            distances = np.abs(nodes) + self.spacings[axis] / 2
            order = distances.argsort()
            extent = distances[order[np.searchsorted(marginal[order].cumsum(), 0.999)]]
            core = distances[image.max(axis=axis) >= 0.03 * image.max()].max()
            two_sigma = 2 * math.sqrt(marginal @ nodes**2)
            sizes.append(float(max(min(two_sigma, extent), extent / 2, core / 1.35)))
        return sizes[0], sizes[1]

    @cached_property
    def cutoff_radius(self) -> float:
        radii = np.hypot(self.axes[0], self.axes[1][:, None])
        return float(radii[self.weights > 0].max() + 3 * self.spacings.max())

    @cached_property
    def equivalent_radius(self) -> float:
        """The 1/e² radius of the Gaussian with the same mean irradiance, weighted by power."""
        return math.sqrt(self.spacings.prod() / (math.pi * (self.weights**2).sum()))

    @cached_property
    def is_symmetric(self) -> bool:
        return bool(np.abs(self.weights - self.weights[::-1]).sum() < 1e-4)

    @cached_property
    def peak_offsets(self) -> Array:
        """The y of the brightest point of each bright column, and of the maximum energy per area
        along the track, after any amount of diffusion."""
        x, half_width = self.axes[0], self.half_size[1]
        y = half_width * np.linspace(0 if self.is_symmetric else -1.4, 1.4, 113)
        sigmas = half_width * np.geomspace(0.02, 1, 12)
        images = self.compute_grid(x, y[:, None], sigmas[:, None, None] ** 2)
        column_maxima = images.max(axis=1)
        is_bright = column_maxima > 0.7 * column_maxima.max(axis=1, keepdims=True)
        # The factor makes the centre of a plateau its maximum.
        images *= 1 - 1e-3 * np.abs(y[:, None]) / half_width
        offsets = y[np.append(images.argmax(axis=1)[is_bright], images.sum(axis=2).argmax(axis=1))]
        step = half_width / 40
        while len(rounded := np.unique(np.round(offsets / step))) > MAX_PEAK_OFFSETS:
            step *= 1.2
        return np.asarray(step * rounded + 0.0)

    def build_kernel(self) -> IrradianceKernel:
        (x, y), (spacing_x, spacing_y) = self.axes, self.spacings
        return _LatticeKernel(
            weights=self.weights,
            first_x=x[0],
            first_y=y[0],
            spacing_x=spacing_x,
            spacing_y=spacing_y,
            basis_x=np.zeros(len(x)),
            basis_y=np.zeros(len(y)),
        )

    def compute_grid(self, x: Array, y: Array, variance: Array) -> Array:
        """Return the irradiance, from one factor for x and `variance`, and one for y."""
        along, across = self._compute_factor(0, x, variance), self._compute_factor(1, y, variance)
        if along.size < across.size:
            return np.asarray(np.vecdot(along @ self.weights.T, across))
        return np.asarray(np.vecdot(along, across @ self.weights))

    def _compute_factor(self, axis: int, positions: Array, variance: Array) -> Array:
        nodes, spacing = self.axes[axis], self.spacings[axis]
        scaled = np.array(
            np.broadcast_arrays((positions - nodes[0]) / spacing, variance / spacing**2)
        )
        table = np.zeros((scaled[0].size, len(nodes)))
        _tabulate_basis(scaled[0].ravel(), scaled[1].ravel(), table)
        table /= spacing
        return table.reshape(*scaled.shape[1:], -1)
