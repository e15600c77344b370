"""The temperature under a moving beam, as one integral over the age τ of the heat.

    T − T₀ = ∫ Q(t − τ)/(ρ·cp) · S(x + v·τ, y, 2κτ) · Z(z, τ) dτ

Q is the absorbed power, S the beam's `IrradianceKernel`, and Z the heat kernel in depth.
Substituting τ = u² removes Z's singularity at the surface. Positions are relative to the beam's
centre, in SI units.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from ..base.arrays import Array
from ..jit import compile_kernel
from .beams import BeamSettings

STEADY_STATE_AGE_S = 1000.0
"""Age that approximates the steady state, which a stationary beam on a plate does not have."""


@compile_kernel
def compute_depth_kernel(z: float, variance: float, thickness: float) -> float:
    """Return Z in 1/m. A plate uses images at small `variance`, and a cosine series otherwise."""
    if 2 * variance > thickness**2:
        total = 1.0
        for n in range(1, 4):
            wavenumber = n * math.pi / thickness
            total += (
                2 * math.cos(wavenumber * z) * math.exp(-wavenumber * wavenumber * variance / 2)
            )
        return total / thickness
    total = math.exp(-z * z / (2 * variance))
    if thickness**2 < 80 * variance or 2 * z > thickness:
        for n in (-2, -1, 1, 2, 3):
            total += math.exp(-((z - 2 * n * thickness) ** 2) / (2 * variance))
    return total / math.sqrt(math.pi * variance / 2)


@compile_kernel
def _tabulate_depth_kernel(z: Array, variances: Array, thickness: float, table: Array) -> None:
    for i in range(len(variances)):
        for j in range(len(z)):
            table[i, j] = compute_depth_kernel(z[j], variances[i], thickness)


@dataclass(frozen=True)
class Conduction:
    """A beam moving at constant feed over a half-space, or a plate with an insulated back."""

    beam: BeamSettings
    conductivity: float
    heat_capacity: float
    feed: float
    thickness: float | None

    @property
    def diffusivity(self) -> float:
        return self.conductivity / self.heat_capacity

    def compute_depth_factor(self, z: Array, ages: Array) -> Array:
        """Return Z/(ρ·cp) as [age..., depth]."""
        table = np.empty((ages.size, len(z)))
        _tabulate_depth_kernel(
            z, 2 * self.diffusivity * ages.ravel(), self.thickness or math.inf, table
        )
        return table.reshape(*ages.shape, len(z)) / self.heat_capacity

    def compute_impulse_response(self, x: Array | float, y: Array | float, age: Array) -> Array:
        """Return the surface's rise per joule absorbed `age` seconds ago, in K/J."""
        spread = self.beam.compute_irradiance(
            x + self.feed * age, np.asarray(y), 2 * self.diffusivity * age
        )
        return spread * self.compute_depth_factor(np.zeros(1), age)[..., 0]

    def compute_memory_s(self, distance: float) -> float:
        """Return the age beyond which heat is negligible within `distance` of the beam."""
        if self.feed == 0:
            return math.inf
        diffusion_scale, travel = (
            8 * math.sqrt(2 * self.diffusivity),
            distance + self.beam.cutoff_radius,
        )
        root = (diffusion_scale + math.sqrt(diffusion_scale**2 + 4 * self.feed * travel)) / (
            2 * self.feed
        )
        return root * root

    def build_quadrature(
        self, edges: Array, distance: float, is_coarse: bool = False, node_count: int = 0
    ) -> tuple[Array, Array]:
        """Return [panel, node] ages and weights for integrals between the ages `edges`.

        The panels double in u from near 0, and are also short enough to follow the beam's edge
        as it passes, which takes the same span of u at every age. `node_count` overrides the
        number of nodes in a panel.
        """
        roots = np.sqrt(edges)
        max_root = min(roots[-1], math.sqrt(self.compute_memory_s(distance)))
        size = min(*self.beam.half_size, self.thickness or math.inf)
        min_root = min(roots[1], size / math.sqrt(self.diffusivity), max_root) * (
            0.03 if is_coarse else 1e-6
        )
        breakpoints = [roots, min_root * 2.0 ** np.arange(math.log2(max_root / min_root) + 1)]
        if self.feed > 0:
            breakpoints.append(np.arange(0, max_root, math.sqrt(2 * self.diffusivity) / self.feed))
        panels = np.unique(np.minimum(np.concatenate(breakpoints), roots[-1]))
        nodes, weights = get_gauss_rule(node_count or (4 if is_coarse else 8))
        widths = (panels[1:] - panels[:-1])[:, None]
        u = panels[:-1, None] + widths * nodes
        return u * u, 2 * u * widths * weights

    def compute_rises(
        self,
        x: Array | float,
        y: Array | float,
        edges: Array,
        is_coarse: bool = False,
        node_count: int = 0,
    ) -> Array:
        """Return the surface's rise per watt absorbed between the ages `edges`, which start at 0.

        The result has the shape of x and y, and then an axis for the intervals.
        """
        ages, weights = self.build_quadrature(
            edges, float(np.hypot(x, y).max()), is_coarse, node_count
        )
        x, y = np.asarray(x)[..., None, None], np.asarray(y)[..., None, None]
        panels = np.vecdot(self.compute_impulse_response(x, y, ages), weights)
        return np.add.reduceat(panels, np.searchsorted(ages[:, 0], edges[:-1]), axis=-1)


@cache
def get_gauss_rule(order: int) -> tuple[Array, Array]:
    """Return the Gauss–Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@lru_cache(maxsize=256)
def find_hot_spot(conduction: Conduction) -> tuple[float, float]:
    """Return the hottest point of the surface under steady power, by successive grid refinement."""
    beam, ages_s = conduction.beam, np.array([0, STEADY_STATE_AGE_S])

    def compute_rise(x: Array, y: Array) -> Array:
        return conduction.compute_rises(x[:, None], y, ages_s, is_coarse=True)[..., 0]

    (half_length, half_width), grid = beam.half_size, np.linspace(-1, 1, 9)
    x, y, first_scale = beam.locate_peak_region(compute_rise)
    is_on_track = beam.peaks_on_track or (conduction.feed == 0 and beam.is_axisymmetric)
    for scale in first_scale / 4.0 ** np.arange(6):
        xs, ys = x + scale * half_length * grid, y + scale * half_width * grid
        ys = np.zeros(1) if is_on_track else np.abs(ys) if beam.is_symmetric else ys
        rise = compute_rise(xs, ys)
        i, j = np.unravel_index(rise.argmax(), rise.shape)
        x, y = float(xs[i]), float(ys[j])
    return x, y
