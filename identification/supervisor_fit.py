"""Fitting the supervisor's settings to logs: the model's error, and the sensor's noise."""

import math
from collections.abc import Collection, Sequence
from copy import replace

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..scenarios.schema import Scenario
from ..sim.model_error import LearnedError
from ..sim.open_loop import simulate_open_loop
from ..sim.process_model import ProcessModel, build_process_model
from ..supervision.regressors import select_basis
from ..supervision.residual import compute_residual_noise_k
from .datasets import Dataset
from .error_bound import compute_regressors, fit_correction, learn_model_error
from .noise import SEGMENT_LENGTH, NoiseEstimate, count_stationary_samples, estimate_noise

MAX_HEALTHY_TICKS = 500_000
MIN_READING_COUNT = 30

MAX_NOISE_READING_COUNT = 4000
MIN_NOISE_RATIO = 0.6
"""The scenario's noise is replaced if the log has less than this fraction of it."""


def build_supervisor_process(scenario: Scenario) -> ProcessModel:
    instruments = scenario.supervisor.get_model_instruments(scenario.laser, scenario.pyrometer)
    return build_process_model(scenario.supervisor_plant, *instruments, scenario.period_s)


def _predict_readings(scenario: Scenario, dataset: Dataset) -> Array:
    plant = replace(scenario.supervisor_plant, ambient_c=dataset.ambient_c)
    laser, sensor = scenario.supervisor.get_model_instruments(scenario.laser, scenario.pyrometer)
    sensor = replace(sensor, cutoff_hz=0)
    return simulate_open_loop(plant, dataset.power_w, dataset.period_s, laser, sensor)[1]


def _estimate_log_noise(residuals_k: Sequence[Array], is_filtered: bool) -> NoiseEstimate:
    if not is_filtered:
        return estimate_noise(residuals_k)
    # The default filter halves the variance of white noise, and correlates fewer than 4 samples.
    noise_k, correlation, count = estimate_noise(
        [each[phase::4] for each in residuals_k for phase in range(4)]
    )
    return NoiseEstimate(math.sqrt(2) * noise_k, correlation**0.25, count // 2)


def learn_healthy_datasets(
    scenario: Scenario,
    datasets: Sequence[Dataset],
    is_filtered: bool,
    fitted_c: Sequence[Array] = (),
) -> tuple[LearnedError, NoiseEstimate]:
    """Return the error of the supervisor's model, and the noise, in fault-free `datasets`.

    If the model was fitted to them, `fitted_c` has its readings.
    """
    datasets = [each.truncate_ticks(each.lead_ticks + MAX_HEALTHY_TICKS) for each in datasets]
    if (count := sum(each.reading_count for each in datasets)) < MIN_READING_COUNT:
        raise InputError(
            f"{datasets[0].name}: needs at least {MIN_READING_COUNT} usable readings to learn the "
            f"model's error, got {count}"
        )
    basis = select_basis(build_supervisor_process(scenario))
    predictions_c = [
        fitted_c[index][: len(each.power_w)] if fitted_c else _predict_readings(scenario, each)
        for index, each in enumerate(datasets)
    ]
    learned, residuals_k = learn_model_error(basis, datasets, predictions_c, bool(fitted_c))
    return learned, _estimate_log_noise(residuals_k, is_filtered)


def estimate_monitored_noise(
    scenario: Scenario, dataset: Dataset, is_filtered: bool
) -> NoiseEstimate | None:
    """Return the noise near the start of a log that may contain faults; None if it is too short."""
    search = dataset.temperature_c[: dataset.lead_ticks + 25 * MAX_NOISE_READING_COUNT]
    ticks = np.flatnonzero(np.isfinite(search))[:MAX_NOISE_READING_COUNT]
    if len(ticks) < MIN_READING_COUNT:
        return None
    dataset = dataset.truncate_ticks(ticks[-1] + 1)
    basis = select_basis(build_supervisor_process(scenario))
    predicted_c = _predict_readings(scenario, dataset)
    rows = compute_regressors(basis, dataset, predicted_c)[ticks]
    residual_k = (dataset.temperature_c - predicted_c)[ticks]

    def correct_residual(count: int) -> Array:
        corrected_k: Array = (
            residual_k - rows @ fit_correction(basis, rows[:count], residual_k[:count])[0]
        )
        return corrected_k

    count = count_stationary_samples(correct_residual(SEGMENT_LENGTH))
    return _estimate_log_noise([correct_residual(count)[:count]], is_filtered)


def contradicts_settings(scenario: Scenario, noise: NoiseEstimate) -> bool:
    """Return whether `noise` differs from the scenario's by more than the estimate's error."""
    process, pyrometer = build_supervisor_process(scenario), scenario.pyrometer
    declared_k = compute_residual_noise_k(process, scenario.supervisor.noise_correlation)
    # An estimate of the correlation adds most of the error.
    margin = 1 + (12 if noise.correlation else 3.5) / math.sqrt(noise.sample_count)
    return not (
        noise.noise_k >= MIN_NOISE_RATIO * pyrometer.noise_k
        and noise.long_run_k <= margin * declared_k + scenario.supervisor_plant.model_error.steady_k
    )


def apply_noise_estimate(
    scenario: Scenario, noise: NoiseEstimate, fixed_keys: Collection[str]
) -> Scenario:
    """Return `scenario` with `noise`, less the quantisation error. A fixed correlation stays."""
    pyrometer, supervisor = scenario.pyrometer, scenario.supervisor
    noise_k = math.sqrt(max(noise.noise_k**2 - pyrometer.quantum_k**2 / 12, 0))
    pyrometer = replace(pyrometer, noise_k=min(float(f"{noise_k:.3g}"), 1000))
    if "noise_correlation" not in fixed_keys:
        supervisor = replace(supervisor, noise_correlation=round(noise.correlation, 2))
    return replace(scenario, pyrometer=pyrometer, supervisor=supervisor)
