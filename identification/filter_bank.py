"""Selecting the filter bank and the delay of the "memory" structure, by linear fits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Matrix
from ..plants.anfis.dynamics import compute_bank_states
from .datasets import Dataset

MAX_FILTER_COUNT = 12
MIN_TIME_CONSTANT_TICKS = 0.7
MAX_DELAY_TICKS = 40
MAX_SEARCH_ROWS = 30_000


@dataclass(frozen=True)
class BankFit:
    """θ[k + 1] = weights·x[k], where x is the bank's state after the delayed power of tick k."""

    time_constants_s: Array
    delay_ticks: int
    weights: Array
    rms_k: float


def delay_power(power_w: Array, delay_ticks: int, initial_w: float = 0.0) -> Array:
    return np.concatenate([np.full(delay_ticks, initial_w), power_w])[: len(power_w)]


def build_regression(
    datasets: Sequence[Dataset],
    time_constants_s: Array,
    delay_ticks: int,
    max_row_count: int | None = None,
) -> tuple[Matrix, Array]:
    """Return the bank's states and the rises one tick later, at the ticks that have readings."""
    states, rises = [], []
    for dataset in datasets:
        rows = np.flatnonzero(np.isfinite(dataset.temperature_c[1:]))[:max_row_count]
        power_w = delay_power(dataset.power_w[: rows.max(initial=0) + 1], delay_ticks)
        states.append(compute_bank_states(power_w, time_constants_s, dataset.period_s)[rows])
        rises.append(dataset.rise_k[1:][rows])
    return np.concatenate(states), np.concatenate(rises)


def _fit_bank(
    datasets: Sequence[Dataset],
    time_constants_s: Array,
    delay_ticks: int,
    max_row_count: int | None = MAX_SEARCH_ROWS,
) -> BankFit:
    states, rises_k = build_regression(datasets, time_constants_s, delay_ticks, max_row_count)
    gram = states.T @ states
    gram[np.diag_indices(len(gram))] += 1e-12 * np.trace(gram) + 1e-300
    weights = np.asarray(np.linalg.solve(gram, states.T @ rises_k), dtype=np.float64)
    rms_k = float(np.sqrt(np.mean((states @ weights - rises_k) ** 2)))
    return BankFit(time_constants_s, delay_ticks, weights, rms_k)


def _list_banks(period_s: float, max_time_constant_ticks: float) -> list[Array]:
    """Return sets of logarithmically spaced time constants, in order of their maximum."""

    def create_bank(max_ticks: float) -> Array:
        count = math.ceil(math.log(max_ticks / MIN_TIME_CONSTANT_TICKS, 1.8)) + 1
        count = min(count, MAX_FILTER_COUNT)
        return period_s * np.geomspace(MIN_TIME_CONSTANT_TICKS, max_ticks, count)

    exponents = np.arange(2, max(math.log2(max_time_constant_ticks), 2.5), 0.5)
    return [create_bank(max_ticks) for max_ticks in 2**exponents]


def select_bank(datasets: Sequence[Dataset], max_time_constant_ticks: float = math.inf) -> BankFit:
    """Return the shortest bank and delay whose error is not significantly above the minimum."""
    period_s, tick_count = datasets[0].period_s, max(len(d.power_w) for d in datasets)
    resolution_k = 1e-5 * max(np.nanmax(np.abs(d.rise_k), initial=0) for d in datasets)
    row_count = min(sum(dataset.reading_count for dataset in datasets), MAX_SEARCH_ROWS)

    def select_first_adequate(fits: list[BankFit]) -> BankFit:
        min_rms_k = min(fit.rms_k for fit in fits)
        max_variance = min_rms_k**2 * (1 + 2 * MAX_FILTER_COUNT / row_count) + resolution_k**2
        return next(fit for fit in fits if fit.rms_k**2 <= max_variance)

    banks = _list_banks(period_s, min(tick_count / 2, max_time_constant_ticks))
    fit = select_first_adequate([_fit_bank(datasets, bank, 0) for bank in banks])
    delays = range(min(int(fit.time_constants_s[-1] / period_s), MAX_DELAY_TICKS) + 1)
    fits = [_fit_bank(datasets, fit.time_constants_s, delay) for delay in delays]
    if delay_ticks := select_first_adequate(fits).delay_ticks:
        # An unmodelled delay biases the selection towards long banks, so repeat it.
        fit = select_first_adequate([_fit_bank(datasets, bank, delay_ticks) for bank in banks])
    return _fit_bank(datasets, fit.time_constants_s, fit.delay_ticks, None)
