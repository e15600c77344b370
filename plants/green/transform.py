"""Temperature-dependent properties, as a static map of the linear plant's temperature.

A linear plant whose properties are matched at T needs the right power for a steady hot spot at T.
The map takes the one linear plant's steady rise at that power to T, for every T. For a stationary
beam on a half-space it is Kirchhoff's transform. That transform alone ignores how the diffusivity
varies, which makes it worse than no correction for a moving beam on carbon steel.
"""

from copy import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from ...base.arrays import Array, Vector
from ...jit import compile_kernel
from ...physics.conduction import STEADY_STATE_AGE_S, Conduction, find_hot_spot
from ...physics.materials import Material, compute_mean_properties
from ...sim.plant import Plant

MATCHED_RISES_K = np.append(np.arange(30.0, 1800, 30), np.arange(1800.0, 3001, 200))
TABLE_SIZE = 1024


class OutputTransform(NamedTuple):
    """`table_c[i]` is the temperature at a linear rise of i/`rows_per_k`. It is extrapolated."""

    ambient_c: float
    rows_per_k: float
    table_c: Vector

    def invert_temperature(self, temperature_c: float) -> float:
        """Return the linear plant's temperature that is mapped to `temperature_c`."""
        table_c = self.table_c
        row = np.clip(np.searchsorted(table_c, temperature_c) - 1, 0, len(table_c) - 2)
        fraction = (temperature_c - table_c[row]) / (table_c[row + 1] - table_c[row])
        return float(self.ambient_c + (row + fraction) / self.rows_per_k)


@compile_kernel
def transform_temperature(transform: OutputTransform, linear_c: float) -> float:
    table_c, position = transform.table_c, (linear_c - transform.ambient_c) * transform.rows_per_k
    row = int(min(position, len(table_c) - 2.0)) if position > 0 else 0
    return float(table_c[row] + (position - row) * (table_c[row + 1] - table_c[row]))


@compile_kernel
def transform_temperatures(transform: OutputTransform, values_c: NDArray[np.floating]) -> None:
    for index in range(len(values_c)):
        values_c[index] = transform_temperature(transform, values_c[index])


class TransformedPlant(Plant):
    """Applies `transform` to the outputs of `linear`."""

    linear: Plant
    transform: OutputTransform
    has_peak: bool

    def step(self, power_w: float) -> float:
        linear_c = self.linear.step(power_w)
        if self.has_peak:
            self.peak_c = transform_temperature(self.transform, self.linear.peak_c)
        return transform_temperature(self.transform, linear_c)


@lru_cache(maxsize=64)
def _tabulate_properties(material: Material, ambient_c: float) -> Array:
    """Return the conductivity and ρ·cp that are matched at each of `MATCHED_RISES_K`."""
    matched = (replace(material, working_temperature_c=ambient_c + k) for k in MATCHED_RISES_K)
    return np.array([compute_mean_properties(each, ambient_c) for each in matched]).T


@lru_cache(maxsize=256)
def create_transform(
    conduction: Conduction, material: Material, ambient_c: float
) -> OutputTransform:
    """Return the map for the linear plant `conduction`, which was matched to `material`."""
    unmatched = replace(material, working_temperature_c=None)
    conductivity, heat_capacity = _tabulate_properties(unmatched, ambient_c)
    hot_spot, ages_s = find_hot_spot(conduction), np.array([0, STEADY_STATE_AGE_S])

    def compute_log_gain(log_ratio: float) -> float:
        scaled = replace(conduction, heat_capacity=conduction.heat_capacity / np.exp(log_ratio))
        return float(np.log(scaled.compute_rises(*hot_spot, ages_s, is_coarse=True).item()))

    # The gain is 1/K times a smooth function of the diffusivity, so a few values determine it.
    log_ratios = np.log(conductivity / heat_capacity / conduction.diffusivity)
    nodes = np.linspace(log_ratios.min() - 0.05, log_ratios.max() + 0.05, 4)
    log_gain = Polynomial.fit(nodes, [compute_log_gain(node) for node in nodes], 3)
    gains = np.exp(log_gain(log_ratios) - log_gain(0)) * conduction.conductivity / conductivity
    linear_k = np.append(0, MATCHED_RISES_K / gains)
    # Extreme property curves could make the map non-monotonic.
    linear_k[1:] = np.maximum(np.diff(linear_k), 1e-3 * np.diff(linear_k).max()).cumsum()
    nodes_k, step_k = np.linspace(0, linear_k[-1], TABLE_SIZE, retstep=True)
    table_c = ambient_c + np.interp(nodes_k, linear_k, np.append(0, MATCHED_RISES_K))
    return OutputTransform(float(ambient_c), float(1 / step_k), table_c)
