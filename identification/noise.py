"""Estimation of a sensor's noise, its correlation and its quantisation step."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..base.arrays import Array
from .datasets import Dataset

MAX_SAMPLE_COUNT = 20_000
BLOCK_LENGTHS = (4, 8, 16, 32)
MIN_BLOCK_COUNT = 20
MIN_CORRELATION, MAX_CORRELATION = 0.08, 0.98
"""A smaller estimate is within the estimator's error for white noise."""

SEGMENT_LENGTH = 150
MAX_NOISE_GROWTH = frozendict({1: 1.7, 6: 2.2})
"""By block length: a segment with this multiple of the earlier noise may contain a fault."""

MAX_RMS_GROWTH = 4.0
MIN_QUANTUM_K = 5e-4
MIN_SPIKE_NOISES, MIN_SPIKE_STEPS, MIN_SPIKE_FRACTION = 8, 3, 0.02
"""A spike exceeds these multiples of the noise, of the nearby steps, and of the readings' span."""

_MEDIAN_TO_DEVIATION = 1.4826
_CORRELATIONS = np.linspace(0, MAX_CORRELATION, 99)


class NoiseEstimate(NamedTuple):
    """First-order autoregressive noise; `correlation` is between successive samples."""

    noise_k: float
    correlation: float
    sample_count: int

    @property
    def long_run_k(self) -> float:
        """The standard deviation of white noise that has the same long sums."""
        return self.noise_k * math.sqrt((1 + self.correlation) / (1 - self.correlation))


def estimate_white_noise(values: Array) -> float:
    """Return the standard deviation of white noise on a smooth signal, from second differences."""
    curvatures = np.abs(np.diff(values, 2))
    curvatures = curvatures[np.isfinite(curvatures)]
    if not curvatures.size:
        return 0.0
    # The largest values are corners of the signal.
    inliers = curvatures[curvatures <= 5 * np.percentile(curvatures, 80)]
    return float(np.sqrt(np.mean(inliers**2) / 6))


def _compute_running_median(values: Array) -> Array:
    """Return the median of each five values. Importing SciPy's filter would take much longer."""
    a, b, c, d, e = sliding_window_view(np.pad(values, 2, "edge"), 5).T
    first = np.maximum(np.minimum(a, b), np.minimum(d, e))
    second = np.minimum(np.maximum(a, b), np.maximum(d, e))
    return np.asarray(np.clip(c, np.minimum(first, second), np.maximum(first, second)))


def exclude_spikes(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Return `dataset` without spikes of one or two readings, as from spatter, and a note."""
    ticks = np.flatnonzero(np.isfinite(dataset.temperature_c))
    readings_c = dataset.temperature_c[ticks]
    median_c = _compute_running_median(readings_c)
    steps_k = sliding_window_view(np.pad(np.abs(np.diff(median_c)), (5, 4)), 9).max(axis=1)
    limits_k = MIN_SPIKE_NOISES * estimate_white_noise(readings_c[:MAX_SAMPLE_COUNT])
    limits_k += MIN_SPIKE_FRACTION * np.ptp(median_c) + MIN_SPIKE_STEPS * steps_k
    if not (spike_ticks := ticks[np.abs(readings_c - median_c) > limits_k]).size:
        return dataset, []
    mask = np.isin(np.arange(len(dataset.power_w)), spike_ticks, invert=True)
    return dataset.select_readings(mask), [f"Excluded as spikes: {len(spike_ticks):,} readings."]


def _compute_curvature_variance(correlation: Array, length: int) -> Array:
    """Return the variance of the second difference of sums of `length` samples of unit noise."""
    kernel = np.repeat([1.0, -2.0, 1.0], length)
    lags = np.abs(np.arange(1 - len(kernel), len(kernel)))
    variance: Array = correlation[:, None] ** lags @ np.correlate(kernel, kernel, "full")
    return variance


@cache
def _compute_variance_ratios(length: int) -> Array:
    """Return that variance, relative to the one of single samples, for each of `_CORRELATIONS`."""
    single, summed = (_compute_curvature_variance(_CORRELATIONS, each) for each in (1, length))
    return summed / single


def _compute_median_curvature(values: Array, length: int) -> Array:
    """Return the median absolute second difference of sums of `length`, along the last axis."""
    sums = np.insert(values.cumsum(axis=-1), 0, 0, axis=-1)
    for _ in range(3):
        sums = sums[..., length:] - sums[..., :-length]
    return np.asarray(np.median(np.abs(sums), axis=-1))


def _average_preceding(values: Array) -> Array:
    """Return the mean of the items before each item but the first."""
    return values.cumsum()[:-1] / np.arange(1, len(values))


def count_stationary_samples(residual_k: Array) -> int:
    """Return the number of leading samples of the finite `residual_k` before its noise grows."""
    segment_count = len(residual_k) // SEGMENT_LENGTH
    if segment_count < 2:
        return len(residual_k)
    segments = residual_k[: segment_count * SEGMENT_LENGTH].reshape(-1, SEGMENT_LENGTH)
    has_grown = np.zeros(segment_count, dtype=bool)
    for length, max_growth in MAX_NOISE_GROWTH.items():
        levels = _compute_median_curvature(segments, length)
        has_grown[1:] |= levels[1:] > max_growth * _average_preceding(levels)
    variances = np.mean(segments**2, axis=1)
    has_grown[1:] |= variances[1:] > MAX_RMS_GROWTH**2 * _average_preceding(variances)
    return int(has_grown.argmax()) * SEGMENT_LENGTH or len(residual_k)


def estimate_noise(residuals_k: Sequence[Array]) -> NoiseEstimate:
    """Estimate the noise in residuals that are NaN where unusable.

    It compares second differences of single samples and of block sums. Those remove a drift, and
    their median ignores a step, so neither a fault nor a smooth error of the model counts.
    """
    values = np.concatenate([each[np.isfinite(each)][:MAX_SAMPLE_COUNT] for each in residuals_k])
    white_k, correlation = estimate_white_noise(values), 0.0
    for length in BLOCK_LENGTHS if white_k else ():
        if (block_count := len(values) / length) >= MIN_BLOCK_COUNT:
            # The lower confidence limit keeps white noise from appearing correlated.
            deviation_k = (
                _MEDIAN_TO_DEVIATION
                * _compute_median_curvature(values, length)
                / (1 + block_count**-0.5)
            )
            ratios = _compute_variance_ratios(length)
            estimate = np.interp(deviation_k**2 / (6 * white_k**2), ratios, _CORRELATIONS)
            correlation = max(correlation, float(estimate))
    if correlation < MIN_CORRELATION:
        return NoiseEstimate(white_k, 0.0, len(values))
    variance = _compute_curvature_variance(np.array([correlation]), 1)[0]
    return NoiseEstimate(white_k * math.sqrt(6 / variance), correlation, len(values))


def estimate_quantum(readings_c: Sequence[Array]) -> float:
    """Return the spacing of the grid that each log's finite readings lie on; 0 if there is none."""
    gaps_k = np.concatenate([np.diff(np.unique(each[:MAX_SAMPLE_COUNT])) for each in readings_c])
    if len(gaps_k) < 5:
        return 0.0
    quantum_k = np.mean(gaps_k[gaps_k < 1.5 * np.percentile(gaps_k, 5, method="lower")])
    multiples = gaps_k / quantum_k
    is_on_grid = np.abs(multiples - np.rint(multiples))[multiples < 8.5] < 0.15
    is_quantised = len(is_on_grid) >= 5 and is_on_grid.mean() > 0.95 and quantum_k >= MIN_QUANTUM_K
    return float(f"{quantum_k:.4g}") if is_quantised else 0.0
