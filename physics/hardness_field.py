"""Hardness between the nodes of a grid.

The hardness rises from the base's to martensite's within about one cell, so its linear interpolant
would make the hardened depth a staircase function of the power. A plant therefore interpolates
quantities that vary smoothly, and `decode_hardness` evaluates the hardness from those.

A level is a temperature on the scale on which Ac1 is 0 and Ac3 is 1. At the peak level p, a cycle
with a parabolic peak austenitises about the fraction clip(p, 0, 1) · (1 − exp(−dwell · g(p))).
Each node's `dwell` is solved from its true fraction, so decoding is exact at the nodes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array, Vector
from ..jit import Block, Buffer, compile_kernel, get_compiled_method
from ..jit.simd import Cube32, store_lanes
from ..jit.simd_math import any_lanes
from .kinetics import SteelKinetics
from .phase_state import (
    AUSTENITE,
    BASE,
    CHANNEL_COUNT,
    GROUP_SIZE,
    LANE_COUNT,
    LOSS_HV,
    REHEAT_PEAK_C,
    load_channel,
)

type Array32 = NDArray[np.float32]

FRACTION_INDEX, TRANSFORMED_HV_INDEX = 3, 5
"""Among the encoded quantities: the fraction that has been austenite, and its share of the HV."""

_TEMPERING_ONSET_C = 350.0
"""In the time of a laser's pass, the loss of hardness grows about linearly from here."""


class _HardnessReader(Block):
    kinetics: SteelKinetics
    state: Buffer[Cube32]
    contributions_hv: Buffer[Cube32]  # [base or other phases, group, point]

    def run(self, completes_cooling: bool) -> None:
        for group in range(len(self.state)):
            for point in range(0, GROUP_SIZE, LANE_COUNT):
                start = group * CHANNEL_COUNT * GROUP_SIZE + point
                if completes_cooling and any_lanes(load_channel(self.state, start, AUSTENITE) > 0):
                    self.kinetics.complete_cooling(self.state, start)
                base_hv, other_hv = self.kinetics.compute_hardness(self.state, start)
                store_lanes(self.contributions_hv[0], group * GROUP_SIZE + point, base_hv)
                store_lanes(self.contributions_hv[1], group * GROUP_SIZE + point, other_hv)


def read_hardness(
    kinetics: SteelKinetics, state: NDArray[np.float32], completes_cooling: bool
) -> NDArray[np.float32]:
    """Return [2, group, point]: the contributions to the hardness of the base and of the rest.

    `completes_cooling` first cools `state` to room temperature, in place.
    """
    contributions_hv = np.empty((2, len(state), GROUP_SIZE), np.float32)
    reader = _HardnessReader(kinetics=kinetics, state=state, contributions_hv=contributions_hv)
    get_compiled_method(reader.run)(completes_cooling)
    return contributions_hv


@compile_kernel
def _compute_exposure(level: float) -> float:
    """Return g(p) for p > 0: the integral of clip(p − t², 0, 1) over t, divided by its maximum."""
    above_ac3 = max(level - 1, 0.0)
    return 4 / 3 * (level * math.sqrt(level) - above_ac3 * math.sqrt(above_ac3)) / min(level, 1.0)


@compile_kernel
def _solve_dwells(levels: Array32, fractions: Array32, dwells: Buffer[Array32]) -> None:
    for index in range(len(levels)):
        if levels[index] > 0:
            completion = min(fractions[index] / min(levels[index], 1.0), 1 - 1e-6)
            dwells[index] = -math.log1p(-completion) / _compute_exposure(np.float64(levels[index]))


def encode_hardness(kinetics: SteelKinetics, state: Array32, peak_c: Array32) -> list[Array32]:
    """Cool `state` to room temperature in place, and return the quantities to interpolate."""
    base_hv, transformed_hv = read_hardness(kinetics, state, completes_cooling=True)
    level, fraction = (peak_c - kinetics.ac1_c) * kinetics.levels_per_k, 1 - state[:, BASE]
    dwell = np.zeros_like(level)
    _solve_dwells(level.ravel(), fraction.ravel(), dwell.ravel())
    # The peak falls about inversely with depth, so its reciprocal is interpolated.
    ac1_level = np.full_like(level, kinetics.ac1_c * kinetics.levels_per_k)
    reciprocal = 1 / (kinetics.levels_per_k * np.maximum(peak_c, 0.1 * kinetics.ac1_c))
    return [reciprocal, ac1_level, fraction * dwell, fraction, base_hv, transformed_hv]


@compile_kernel
def _decode_rows(rows: Array32, hardness_hv: Buffer[Vector]) -> None:
    for index in range(len(rows)):
        dwell, mean_fraction = rows[index, -4], rows[index, -3]
        base_hv, transformed_hv, fraction = rows[index, -2], rows[index, -1], 0.0
        level = 1 / rows[index, -6] - rows[index, -5] if mean_fraction > 0 else 0.0
        if level > 0:
            exponent = dwell / mean_fraction * _compute_exposure(level)
            fraction = min(level, 1.0) * (1 - math.exp(-exponent))
        # The offsets keep the ratios finite where one constituent is absent.
        hardness_hv[index] = transformed_hv * (fraction + 1e-4) / (mean_fraction + 1e-4)
        hardness_hv[index] += base_hv * (1 - fraction + 1e-4) / (1 - mean_fraction + 1e-4)


def decode_hardness(values: Array32) -> Array:
    """Return the hardness of `values`, whose last axis ends with those of `encode_hardness`."""
    hardness_hv = np.empty(values.shape[:-1])
    _decode_rows(np.ascontiguousarray(values).reshape(-1, values.shape[-1]), hardness_hv.ravel())
    return hardness_hv


def describe_reheating(
    kinetics: SteelKinetics, state: Array32, last_peak_c: Array32
) -> Array32 | None:
    """Return [group, point, 3] for locating the Ac1 isotherm of a later pass; None without one.

    These are the levels of the last peak above Ac1 and of the highest peak since then, and the
    further loss in HV if the latter had reached Ac1.
    """
    min_peak_c = min(_TEMPERING_ONSET_C, kinetics.ac1_c - 100)
    peak_c = np.maximum(state[:, REHEAT_PEAK_C], min_peak_c)
    if not (peak_c > min_peak_c).any():
        return None
    loss_ratio = (kinetics.ac1_c - peak_c) / np.maximum(peak_c - min_peak_c, 100)
    levels = [(each - kinetics.ac1_c) * kinetics.levels_per_k for each in (last_peak_c, peak_c)]
    return np.stack([*levels, loss_ratio * state[:, LOSS_HV]], axis=-1)
