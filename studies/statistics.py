"""Point estimates and 95% confidence intervals of a metric over many runs.

The intervals equal those of `scipy.stats`, whose import takes longer than a small study.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..base.arrays import Array
from ..base.statistics import Z_95
from ..scenarios.metric_registry import METRICS

MIN_INTERVAL_SAMPLES = 6
"""The range of fewer samples contains the median with a probability below 95%."""


class Estimate(NamedTuple):
    """A point estimate and its 95% confidence interval; NaN if there are too few runs."""

    value: float
    low: float = math.nan
    high: float = math.nan


def estimate_metric(name: str, values: Array) -> Estimate:
    """Return the rate of a binary metric, the mean false alarm rate, or otherwise the median."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return Estimate(math.nan)
    if name in METRICS and METRICS[name].is_rate:
        return _estimate_rate(int(values.sum()), len(values))
    return _estimate_mean(values) if name == "false_alarms_per_hour" else _estimate_median(values)


def _estimate_rate(success_count: int, sample_count: int) -> Estimate:
    """Return the rate with Wilson's interval."""
    rate, weight = success_count / sample_count, Z_95**2 / sample_count
    half_width = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + sign * half_width) / (1 + weight) for sign in (-1, 1))
    return Estimate(rate, low if rate > 0 else 0.0, high if rate < 1 else 1.0)


def _estimate_mean(values: Array) -> Estimate:
    mean = float(values.mean())
    if len(values) < MIN_INTERVAL_SAMPLES or not values.any():
        return Estimate(mean)
    half_width = Z_95 * float(values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, max(mean - half_width, 0.0), mean + half_width)


def _estimate_median(sorted_values: Array) -> Estimate:
    count = len(sorted_values)
    median = float(sorted_values[(count - 1) // 2]) / 2 + float(sorted_values[count // 2]) / 2
    if count < MIN_INTERVAL_SAMPLES:
        return Estimate(median)
    return Estimate(median, *sorted_values[_find_interval_ranks(count)].tolist())


@cache
def _find_interval_ranks(sample_count: int) -> list[int]:
    """Return the ranks of the order statistics that bound the median's 95% interval."""
    counts = np.arange(1, sample_count // 2 + 1)
    log_binomials = np.log((sample_count + 1 - counts) / counts).cumsum()
    probabilities = np.exp(np.append(0, log_binomials) - sample_count * math.log(2))
    rank = int(np.searchsorted(probabilities.cumsum(), 0.025)) - 1
    return [rank, sample_count - 1 - rank]
