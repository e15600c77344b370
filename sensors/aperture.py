"""The mean radiance over a pyrometer's spot or a camera's pixel, by Gauss quadrature."""

import math
from functools import lru_cache

import numpy as np

from ..base.arrays import Matrix
from ..base.errors import InputError
from ..base.units import MM, ZERO_CELSIUS_K
from ..jit import Block, State
from ..physics.conduction import get_gauss_rule
from ..sim.surface import HasSurface, SurfaceSampler, SurfaceView
from .radiometry import Radiometer, compute_radiance

NODES_PER_FEATURE = 7
"""Radiance varies with about the tenth power of T, so its peak is narrower than the beam."""

MAX_NODES = 16384

MAX_OFF_PART, MAX_OFF_PART_RATIOMETRIC = 0.1, 0.9
"""Fraction of a spot that may be off the part. The first lowers 1100 °C by 22 K at 1.6 µm."""


class Aperture(Block):
    """Averages the radiance over an area. What is off the part radiates at `ambient_c`."""

    sampler: SurfaceSampler
    radiometer: Radiometer
    nodes: Matrix  # x, y and weight
    ambient_c: float
    off_part_fraction: State[float] = 0.0  # of the last measurement's area

    def measure_temperature_c(self, x: float, y: float) -> float:
        """Return the uniform temperature that gives the signal of the area centred on (x, y)."""
        nodes, radiometer, first, second = self.nodes, self.radiometer, 0.0, 0.0
        self.off_part_fraction = 0.0
        for index in range(len(nodes)):
            node_c = self.sampler.sample_temperature_c(x + nodes[index, 0], y + nodes[index, 1])
            if math.isnan(node_c):
                node_c = self.ambient_c
                self.off_part_fraction += nodes[index, 2]
            node_k = node_c + ZERO_CELSIUS_K
            first += nodes[index, 2] * compute_radiance(radiometer.first_theta_k, node_k)
            if radiometer.second_theta_k > 0:
                second += nodes[index, 2] * compute_radiance(radiometer.second_theta_k, node_k)
        return radiometer.invert_radiances(first, second) - ZERO_CELSIUS_K


class SpotView(SurfaceView):
    """One aperture at the centre of the viewing area."""

    aperture: Aperture

    def advance_tick(self, power_w: float) -> None:
        self.aperture.sampler.advance_tick(power_w)

    def update_reading(self) -> None:
        aperture = self.aperture
        self.viewed_c = aperture.measure_temperature_c(0.0, 0.0)
        # Missing area scales both colours equally, which does not change their ratio.
        is_ratiometric = aperture.radiometer.second_theta_k > 0
        max_fraction = MAX_OFF_PART_RATIOMETRIC if is_ratiometric else MAX_OFF_PART
        self.is_on_part = aperture.off_part_fraction <= max_fraction
        aperture.sampler.record_status(self.is_on_part)


def get_node_spacing(plant: HasSurface) -> tuple[float, float]:
    """Return the spacing in x and y that resolves the radiance, m."""
    length, width = plant.beam.feature_size
    return length / NODES_PER_FEATURE, width / NODES_PER_FEATURE


def count_nodes(key: str, size_mm: float, plant: HasSurface, min_count: int) -> tuple[int, int]:
    """Return the numbers of nodes in x and y for an aperture of `size_mm`, the value of `key`."""
    spacing_x, spacing_y = get_node_spacing(plant)
    max_size_mm = math.sqrt(MAX_NODES * spacing_x * spacing_y) / MM
    if size_mm > max_size_mm:
        raise InputError(
            f"pyrometer.{key}: must be at most {max_size_mm:.3g} mm with this beam, "
            f"got {size_mm:g}; use a smaller value, or a larger beam"
        )
    return (
        min_count + round(size_mm * MM / spacing_x),
        min_count + round(size_mm * MM / spacing_y),
    )


@lru_cache(maxsize=16)
def create_square_nodes(size: float, column_count: int, row_count: int) -> Matrix:
    """Return the product of two Gauss–Legendre rules."""
    (x, x_weights), (y, y_weights) = get_gauss_rule(column_count), get_gauss_rule(row_count)
    x, y = np.meshgrid(size * (x - 0.5), size * (y - 0.5))
    return np.column_stack([x.ravel(), y.ravel(), np.outer(y_weights, x_weights).ravel()])


@lru_cache(maxsize=16)
def create_circle_nodes(diameter: float, column_count: int, row_count: int) -> Matrix:
    """Return a Gauss–Legendre rule on each chord, at the nodes of a Gauss–Chebyshev rule in y."""
    angles = np.pi * np.arange(1, row_count + 1)[:, None] / (row_count + 1)
    x, x_weights = get_gauss_rule(column_count)
    x, y = np.broadcast_arrays(diameter * (x - 0.5) * np.sin(angles), diameter / 2 * np.cos(angles))
    weights = np.sin(angles) ** 2 * x_weights
    return np.column_stack([x.ravel(), y.ravel(), weights.ravel() / weights.sum()])
