"""Estimates and 95% confidence intervals from a fit of the plant."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.statistics import Z_95
from ..base.units import MM
from .noise import estimate_quantum, estimate_white_noise
from .plant_fit import BOUNDS, FitStatistics, Parameter, PlantFit, PlantProblem

Estimates = dict[str, tuple[float, float, float]]

MAX_CORRELATION = 0.95
"""The data cannot separate two estimates whose correlation exceeds this."""

MIN_LAG_CHI_SQUARE = 11.0
"""The scenario's lag is replaced only if a fitted lag is significant at about the 0.1% level."""

MAX_ERROR_NOISE_RATIO, MAX_ERROR_FRACTION = 2.0, 0.005
PARAMETER_NAMES = ("absorptivity", "diffusivity", "dead time", "lag", "the viewing spot")


def scale_curve(curve: Any, factor: float) -> Any:
    """Return a number or [°C, value] pairs times `factor`, rounded for a scenario file."""
    if isinstance(curve, float | int):
        return float(f"{factor * curve:.5g}")
    return [[temperature_c, scale_curve(value, factor)] for temperature_c, value in curve]


def select_lag(problem: PlantProblem, fit: PlantFit, default_lag_ticks: float) -> PlantFit:
    """Return a fit with a free lag if that is significantly better than with the default lag."""
    free: list[Parameter] = [
        parameter for parameter in fit.free if parameter != Parameter.LAG_TICKS
    ]
    total_ticks = fit.values[Parameter.DEAD_TICKS] + fit.values[Parameter.LAG_TICKS]
    # The cost has a kink at each whole dead time, so start from several divisions of the delay.
    fits = [
        _fit_with_lag(problem, fit, fraction * total_ticks, [*free, Parameter.LAG_TICKS])
        for fraction in (0.3, 0.8)
    ]
    best = min(fits, key=lambda trial: trial.sum_of_squares)
    fixed = min(
        (_fit_with_lag(problem, start, default_lag_ticks, free) for start in (fit, best)),
        key=lambda trial: trial.sum_of_squares,
    )
    threshold = MIN_LAG_CHI_SQUARE * problem.compute_statistics(best).long_run_variance
    return best if fixed.sum_of_squares - best.sum_of_squares > threshold else fixed


def _fit_with_lag(
    problem: PlantProblem, fit: PlantFit, lag_ticks: float, free: list[Parameter]
) -> PlantFit:
    values = fit.values.copy()
    values[Parameter.DEAD_TICKS] += values[Parameter.LAG_TICKS] - lag_ticks
    values[Parameter.LAG_TICKS] = lag_ticks
    return problem.fit_parameters(values, free)


def _profile_lag(problem: PlantProblem, fit: PlantFit, statistics: FitStatistics) -> Array:
    """Return the range of lags that the data allow, around a lag that was not fitted."""
    max_sum_of_squares = fit.sum_of_squares + Z_95**2 * statistics.long_run_variance
    lag_ticks = fit.values[Parameter.LAG_TICKS]
    limits = []
    for direction in (-1, 1):
        for offset in 0.1 * 2.0 ** np.arange(9):
            limit = max(lag_ticks + direction * offset, 0)
            if (
                not limit
                or _fit_with_lag(problem, fit, limit, fit.free).sum_of_squares > max_sum_of_squares
            ):
                break
        limits.append(limit)
    return np.array(limits)


def _estimate_noise(
    problem: PlantProblem, fit: PlantFit, statistics: FitStatistics, quantum_k: float
) -> Array:
    """Return the sensor's white noise and its interval, without quantisation or model error."""
    is_filtered = any(log.options.filtered for log in problem.logs)
    noise_k, count = statistics.noise_k, len(fit.residuals) / (1.5 if is_filtered else 1)
    if statistics.variance_inflation > 1:
        # Differences reject the slow model error. The stride decorrelates filtered readings.
        stride, gain = (3, math.sqrt(2)) if is_filtered else (1, 1.0)
        noise_k = min(noise_k, gain * estimate_white_noise(fit.errors_k[::stride]))
        count = len(fit.residuals) / (2 * stride)
    bounds_k = noise_k * np.exp(np.array([0, -Z_95, Z_95]) / math.sqrt(2 * count))
    return np.asarray(np.sqrt(np.maximum(bounds_k**2 - quantum_k**2 / 12, 0)))


def check_fit_quality(problem: PlantProblem, fit: PlantFit, estimates: Estimates) -> list[str]:
    """Return a warning if the plant's error is large relative to both the noise and the rise."""
    rms_k = problem.compute_rms_k(fit.values)
    noise_k = math.hypot(estimates["noise_k"][0], estimates["quantum_k"][0] / math.sqrt(12))
    max_rise_k = max(np.nanmax(dataset.rise_k, initial=0) for dataset in problem.datasets)
    if rms_k <= max(MAX_ERROR_NOISE_RATIO * noise_k, MAX_ERROR_FRACTION * max_rise_k):
        return []
    return [
        f"The fit is poor: its error is {rms_k:.3g} K rms, and the noise only {noise_k:.3g} K, so "
        "the estimates are unreliable. Check the scenario's beam, feed, material and viewing spot, "
        "and that the log's channels are synchronous. `laserloop train` needs no scenario."
    ]


def compute_estimates(problem: PlantProblem, fit: PlantFit) -> tuple[Estimates, list[str]]:
    """Return the value and the interval of each parameter, and notes on their reliability."""
    statistics = problem.compute_statistics(fit)
    sigmas = np.zeros(len(fit.values))
    sigmas[fit.free] = np.sqrt(statistics.covariance.diagonal())
    intervals = fit.values[:, None] + Z_95 * np.outer(sigmas, [0, -1, 1])
    if Parameter.LAG_TICKS not in fit.free:
        intervals[Parameter.LAG_TICKS, 1:] = _profile_lag(problem, fit, statistics)
        # A lag that is too short to detect is indistinguishable from dead time.
        shifts = intervals[Parameter.LAG_TICKS, [2, 1]] - fit.values[Parameter.LAG_TICKS]
        intervals[Parameter.DEAD_TICKS, 1:] -= shifts
    absorptivity, log_diffusivity, dead_ticks, lag_ticks, spot_shift = intervals.clip(
        BOUNDS[:, :1], BOUNDS[:, 1:]
    )
    if dead_ticks[0] < min(Z_95 * sigmas[Parameter.DEAD_TICKS], 0.2):
        dead_ticks[0] = 0
    # A row of a slow logger shows a change of power late, which shortens the fitted dead time.
    row_periods_s = [log.period_s for log in problem.logs if log.schedule is None]
    dead_ticks[2] += max([problem.period_s, *row_periods_s]) / problem.period_s - 1
    quantum_k = estimate_quantum([log.temperature_c[log.usable] for log in problem.logs])
    estimates = {
        "absorptivity": absorptivity,
        "diffusivity_mm2_s": problem.plant.conduction.diffusivity / MM**2 * np.exp(log_diffusivity),
        "dead_time_s": problem.period_s * dead_ticks,
        "lag_s": problem.period_s * lag_ticks,
        "noise_k": _estimate_noise(problem, fit, statistics, quantum_k),
        "quantum_k": np.full(3, quantum_k),
    }
    if Parameter.SPOT_SHIFT in fit.free:
        estimates["spot_x_mm"] = np.array([problem.get_spot_x_mm(shift) for shift in spot_shift])

    notes = [
        "The conductivity is taken as given: a log determines only its ratio to the absorptivity."
    ]
    for (i, first), (j, second) in combinations(enumerate(fit.free), 2):
        correlation = statistics.covariance[i, j] / (sigmas[first] * sigmas[second] + 1e-300)
        if abs(correlation) > MAX_CORRELATION:
            notes.append(
                f"Within their intervals, these data cannot separate {PARAMETER_NAMES[first]} "
                f"from {PARAMETER_NAMES[second]} (correlation {correlation:+.2f})."
            )
    if statistics.variance_inflation > 1:
        notes.append(
            "The residuals are correlated, from model error or noise on the power, so the "
            "intervals are widened."
        )
    return {key: (float(a), float(b), float(c)) for key, (a, b, c) in estimates.items()}, notes
