"""The hottest point of the surface, searched over every tick of a run.

Both searches bound the temperature over a span of ticks, and evaluate single ticks only where the
bound reaches the threshold.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...base.arrays import Array, Indices
from ...base.errors import InputError
from ...jit import compile_vector_kernel
from ...physics.conduction import Conduction, find_hot_spot
from ..thermal import SurfacePoint
from .fields import GreenField

MAX_WAKE_LENGTH = 40_000
"""In diffusion lengths. The cost of a temperature at variable feed grows with the wake's length."""

COARSE_STRIDE = 16
MIN_SCREENING_FRACTION = 0.93
"""Under a beam with a formula, screening probes give more than this fraction of the peak rise.
The minimum over 600 random processes was 0.96."""


class _Probes(NamedTuple):
    """Points under the beam, and the rise of each per watt between the `ages` in ticks."""

    x: Array
    y: Array
    ages: Indices
    rises: Array


@lru_cache(maxsize=512)
def build_probes(
    conduction: Conduction, period_s: float, tick_count: int, is_screening: bool = False
) -> _Probes:
    """Screening probes take a tenth of the time: they are sparser, and lack the hot spot."""
    x, y = conduction.beam.peak_lattice
    x = x[:: 1 + is_screening]
    x, y = np.tile(x, len(y)), y.repeat(len(x))
    if not is_screening:
        x, y = map(np.append, (x, y), find_hot_spot(conduction), strict=True)
    # Old power enters as its mean over intervals that grow by 25% each.
    max_age = min(
        tick_count, conduction.compute_memory_s(conduction.beam.half_size[0]) / period_s + 1
    )
    ages = np.unique(np.floor(1.25 ** np.arange(-1, math.log(max_age, 1.25) + 2)))
    rises = conduction.compute_rises(x, y, ages * period_s, True, int(is_screening)).copy()
    return _Probes(x, y, ages.astype(np.int64), rises)


def search_constant_feed(
    conduction: Conduction, absorbed_w: Array, period_s: float, min_rise_k: float, find_max: bool
) -> SurfacePoint | None:
    """Return the first point that rises by `min_rise_k`, or with `find_max` the hottest such."""
    tick_count = 1 << len(absorbed_w).bit_length()
    if conduction.beam.shape != "measured" and not find_max:
        _, _, ages, rises = build_probes(conduction, period_s, tick_count, is_screening=True)
        if search_ticks(absorbed_w, ages, rises, MIN_SCREENING_FRACTION * min_rise_k, False)[0] < 0:
            return None
    probes = build_probes(conduction, period_s, tick_count)
    tick, index, rise_k = search_ticks(absorbed_w, probes.ages, probes.rises, min_rise_k, find_max)
    return None if tick < 0 else SurfacePoint(tick, probes.x[index], probes.y[index], rise_k)


@compile_vector_kernel
def search_ticks(
    power_w: Array, ages: Indices, rises: Array, min_rise_k: float, find_max: bool
) -> tuple[int, int, float]:
    """The span grows while its bound is below `min_rise_k`. Over one tick the bound is exact."""
    energy, means_w = np.zeros(len(power_w) + 1), np.zeros(len(ages) - 1)
    for tick in range(len(power_w)):
        energy[tick + 1] = energy[tick] + power_w[tick]
    first, span, peak_tick, peak_index = 1, 16, -1, 0
    while first < len(power_w):
        last = min(first + span, len(power_w)) - 1
        max_w, cursor = 0.0, last
        for i in range(len(means_w)):
            start, stop = max(first - ages[i + 1], 0), max(last - ages[i], 0)
            means_w[i] = (energy[stop] - energy[start]) / (ages[i + 1] - ages[i])
            if ages[i] < 8 * span:
                while cursor > start:
                    cursor -= 1
                    max_w = max(max_w, power_w[cursor])
                means_w[i] = min(means_w[i], max_w)
        max_index, max_bound_k = 0, 0.0
        for index in range(len(rises)):
            bound_k = 0.0
            for i in range(len(means_w)):
                bound_k += rises[index, i] * means_w[i]
            if bound_k > max_bound_k:
                max_index, max_bound_k = index, bound_k
        if max_bound_k < min_rise_k:
            first, span = last + 1, min(span + 1 + span // 2, 4096)
        elif span > 1:
            span //= 2
        else:
            peak_tick, peak_index, min_rise_k = first, max_index, max_bound_k
            first = first + 1 if find_max else len(power_w)
    return peak_tick, peak_index, min_rise_k


def search_variable_feed(
    field: GreenField, min_rise_k: float, find_max: bool
) -> SurfacePoint | None:
    """Return what `search_constant_feed` does, for a feed that changes.

    By the maximum principle, the peak at a later tick exceeds the present peak by at most the heat
    added in between, applied at the beam's maximum irradiance.
    """
    conduction, last_tick = field.conduction, len(field.positions) - 1
    x, y = conduction.beam.peak_lattice
    max_age_s = min(field.times_s[-1], field.min_feed_conduction.compute_memory_s(np.abs(x).max()))
    if conduction.feed * math.sqrt(max_age_s / conduction.diffusivity) > MAX_WAKE_LENGTH:
        raise InputError(
            f"plant.feed_mm_s: the range of {field.min_feed_conduction.feed * 1e3:g} to "
            f"{conduction.feed * 1e3:g} mm/s is too wide for this material and duration_s; "
            "narrow the range, or shorten the run"
        )
    edges_s = field.period_s * np.arange(COARSE_STRIDE + 1.0)
    ages, weights = conduction.build_quadrature(edges_s, 0.0, is_coarse=True)
    variances = 2 * conduction.diffusivity * ages
    irradiance = conduction.beam.compute_irradiance(
        x[:, None, None, None], y[:, None, None], variances
    ).max(axis=(0, 1))
    panels = (
        irradiance * conduction.compute_depth_factor(np.zeros(1), ages)[..., 0] * weights
    ).sum(axis=1)
    gains_k_w = 1.05 * np.append(0, panels.cumsum())[np.searchsorted(ages[:, 0], edges_s)]

    rises_k, indices = np.zeros(last_tick + 1), np.zeros(last_tick + 1, dtype=np.int64)
    max_w = np.pad(field.absorbed_w, (0, COARSE_STRIDE))
    ticks = np.union1d(np.arange(0, last_tick, COARSE_STRIDE), [last_tick])
    starts, stride = ticks, COARSE_STRIDE
    while ticks.size:
        for chunk in np.array_split(ticks, math.ceil(len(ticks) / 256)):
            surface_c = field.compute_snapshots(field.times_s[chunk], x, y, np.zeros(1))
            surface_k = surface_c.reshape(len(chunk), -1) - field.ambient_c
            rises_k[chunk], indices[chunk] = surface_k.max(axis=1), surface_k.argmax(axis=1)
            if not find_max and (hot := chunk[rises_k[chunk] >= min_rise_k]).size:
                last_tick = min(last_tick, int(hot[0]))
                break
        threshold_k = max(min_rise_k, rises_k.max()) if find_max else min_rise_k
        span_w = max_w[starts[:, None] + np.arange(stride)].max(axis=1)
        starts = starts[rises_k[starts] + gains_k_w[stride - 1] * span_w >= threshold_k]
        stride //= 2
        ticks = starts[starts + stride < last_tick] + stride if stride else starts[:0]
        starts = np.union1d(starts, ticks)

    tick = int(rises_k.argmax() if find_max else (rises_k >= min_rise_k).argmax())
    if rises_k[tick] < min_rise_k:
        return None
    x_index, y_index = divmod(indices[tick], len(y))
    return SurfacePoint(tick, x[x_index], y[y_index], rises_k[tick])
