"""Selecting a model's complexity by cross-validation on logs.

Each of four folds holds out a contiguous quarter of every log. A candidate is refitted on the rest
and simulated in open loop from the log's start. The simplest candidate whose error is close to the
minimum is selected, and then fitted to all the data.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..fuzzy import Anfis, FuzzyError, Training
from ..plants.anfis.model import AnfisModel
from .anfis_fit import (
    AnfisOptions,
    AnfisProblem,
    TrainingResult,
    build_common_fields,
    build_memory_fields,
    build_model,
    compute_accuracy,
    compute_residuals,
    compute_rms,
    predict_temperature,
)
from .datasets import Dataset
from .excitation import create_response_error
from .low_order import LowOrderFit, iterate_low_order_fits, refit_low_order
from .noise import estimate_white_noise

FOLD_COUNT = 4
SECOND_HALF = (2, 3)
START_FRACTION = 0.1
"""This part of each log is never held out, since no other part repeats the start from cold."""

MAX_FIT_READINGS = 6000
"""Low-order models are fitted to at most this many readings of each log."""

MAX_ANFIS_ROWS = 12_000
"""With about 40 rows for each parameter of the largest ANFIS, noise adds 1% to its error."""

HIDDEN_DRIFT_FRACTION = 0.03
MIN_EXCESS_RATIO = 1.2
SHORT_LOG_TIME_CONSTANTS = 16
"""On logs of this many time constants, a complex model must halve the variance above the noise."""

MAX_BASELINE_PARAMETERS = 3
MIN_SETTLED_FRACTION = 0.9


@dataclass(frozen=True)
class _Candidate:
    name: str
    parameter_count: int
    fit_model: Callable[[Sequence[Dataset]], AnfisModel]
    predictions_c: list[Array]  # for each dataset, by the fold that held each tick out
    residuals_k: Array
    low_order_fit: LowOrderFit | None = None
    training: Training | None = None

    @property
    def rms_k(self) -> float:
        return compute_rms(self.residuals_k)

    @property
    def score_k2(self) -> float:
        """Geometric mean of the folds' variances, which one unique event cannot dominate."""
        variances = [np.mean(part**2) for part in np.array_split(self.residuals_k, FOLD_COUNT)]
        return float(np.exp(np.mean(np.log(np.add(variances, 1e-12)))))

    @property
    def power_curve_w(self) -> Array | None:
        return self.low_order_fit.power_curve_w if self.low_order_fit else None


def _assign_folds(dataset: Dataset) -> Array:
    """Return each tick's fold, such that all folds have equally many readings."""
    counts = np.cumsum(np.isfinite(dataset.temperature_c))
    return np.asarray(np.maximum(counts - 1, 0) * FOLD_COUNT // counts[-1])


def _split_folds(datasets: Sequence[Dataset], *folds: int) -> tuple[list[Dataset], list[Dataset]]:
    """Return the datasets without the readings of `folds`, and with only those."""
    masks = []
    for dataset in datasets:
        counts = np.cumsum(np.isfinite(dataset.temperature_c))
        is_after_start = counts > START_FRACTION * counts[-1]
        masks.append((dataset, np.isin(_assign_folds(dataset), folds) & is_after_start))
    return [d.select_readings(~m) for d, m in masks], [d.select_readings(m) for d, m in masks]


def _cross_validate(
    datasets: Sequence[Dataset], fit_model: Callable[[Sequence[Dataset]], AnfisModel]
) -> tuple[list[Array], Array]:
    """Return the held-out predictions for each dataset, and their residuals."""
    predictions_c = [np.empty(len(dataset.power_w)) for dataset in datasets]
    for fold in range(FOLD_COUNT):
        model = fit_model(_split_folds(datasets, fold)[0])
        for dataset, prediction_c in zip(datasets, predictions_c, strict=True):
            is_held_out = _assign_folds(dataset) == fold
            prediction_c[is_held_out] = predict_temperature(model, dataset)[is_held_out]
    residuals_k = np.concatenate(predictions_c) - np.concatenate(
        [d.temperature_c for d in datasets]
    )
    return predictions_c, residuals_k[np.isfinite(residuals_k)]


def _fit_low_order_model(
    fields: dict[str, Any], initial: LowOrderFit, datasets: Sequence[Dataset]
) -> AnfisModel:
    """Return a low-order fit as an ANFIS with one rule, whose output is its only mixture."""
    fit = refit_low_order(initial, [d.truncate_readings(MAX_FIT_READINGS) for d in datasets])
    order, rise_range_k = fit.form.order, fields["rise_range_k"]
    curve_w = fit.power_curve_w
    anfis = Anfis(
        bells=[np.array([[rise_range_k[1], 1, rise_range_k[1] / 2]]), *[np.empty((0, 3))] * order],
        consequents=np.eye(1, order + 2),
        ranges=[rise_range_k, *[fields["power_range_w"]] * order],
    )
    memory = build_memory_fields(fit.time_constants_s, fit.weights[None], fit.delay_ticks, curve_w)
    return build_model(fields | memory, anfis)


def _fit_low_orders(datasets: Sequence[Dataset], fields: dict[str, Any]) -> list[LowOrderFit]:
    truncated = [dataset.truncate_readings(MAX_FIT_READINGS) for dataset in datasets]
    fits = list(iterate_low_order_fits(truncated, fields["power_range_w"][1]))
    best = min(fits, key=lambda fit: fit.variance_k2)
    rise_k = np.concatenate([dataset.rise_k for dataset in truncated])
    if math.sqrt(best.variance_k2) > 0.8 * np.nanstd(rise_k) or fits[0].weights.sum() <= 0:
        raise create_response_error(datasets[0])
    return fits


def _create_low_order_candidate(
    datasets: Sequence[Dataset], fields: dict[str, Any], fit: LowOrderFit
) -> _Candidate:
    fit_model = partial(_fit_low_order_model, fields, fit)
    validation = _cross_validate(datasets, fit_model)
    return _Candidate(fit.form.name, fit.form.parameter_count, fit_model, *validation, fit)


def _create_anfis_candidate(datasets: Sequence[Dataset], problem: AnfisProblem) -> _Candidate:
    training, fit_model = problem.tune_hyperparameters(*_split_folds(datasets, *SECOND_HALF))
    consequents = training.model.consequents
    name = f"ANFIS, {len(consequents)} rule{'s' * (len(consequents) > 1)}"
    name += "" if problem.power_curve_w is None else ", nonlinear actuator"
    validation = _cross_validate(datasets, fit_model)
    return _Candidate(name, 100 + consequents.size, fit_model, *validation, training=training)


def _select_candidate(candidates: Sequence[_Candidate], max_excess_ratio: float) -> _Candidate:
    """Return the simplest one whose variance above the noise is within that ratio of the best."""
    best = min(candidates, key=lambda candidate: candidate.score_k2)
    min_variance, count = best.score_k2, len(best.residuals_k)
    noise_variance = estimate_white_noise(best.residuals_k) ** 2 * (1 + 2 / math.sqrt(count))
    excess_variance = max(min_variance - noise_variance, 0)
    max_variance = min_variance * (1 + 10 / count) + (max_excess_ratio - 1) * excess_variance
    # Drift that is hidden in the noise can still mislead a complex model on a short log.
    max_variance += (max_excess_ratio - MIN_EXCESS_RATIO) * HIDDEN_DRIFT_FRACTION * noise_variance
    adequate = [candidate for candidate in candidates if candidate.score_k2 <= max_variance]
    simplest = min(adequate, key=lambda candidate: (candidate.parameter_count, candidate.score_k2))
    # One lag with a delay and two lags in series are equally safe, so the error decides.
    baselines = [
        c
        for c in adequate
        if c.parameter_count <= MAX_BASELINE_PARAMETERS and c.power_curve_w is None
    ]
    best_baseline = min(baselines, key=lambda candidate: candidate.rms_k, default=simplest)
    return simplest if simplest.rms_k <= best_baseline.rms_k * (1 + 5 / count) else best_baseline


def select_model(datasets: Sequence[Dataset], options: AnfisOptions) -> TrainingResult:
    """Return the model that cross-validation selects; an ANFIS if `options` specifies one."""
    fields = build_common_fields(datasets, "memory")
    fits = _fit_low_orders(datasets, fields)
    lag_ticks = float(fits[0].time_constants_s[0]) / fits[0].period_s
    counts = [dataset.reading_count for dataset in datasets]
    # On a short log a complex model can fit slow drift, so it needs a larger lead.
    max_excess_ratio = MIN_EXCESS_RATIO + (SHORT_LOG_TIME_CONSTANTS * lag_ticks / sum(counts)) ** 2
    # A filter that is slow relative to the log would fit a trend, and then drift.
    max_time_constant_ticks = max(max(counts) / SHORT_LOG_TIME_CONSTANTS, 4 * lag_ticks)
    create_problem = partial(
        AnfisProblem,
        datasets,
        options,
        max_time_constant_ticks=float(max_time_constant_ticks),
        max_row_count=MAX_ANFIS_ROWS,
    )
    if options.sets or options.structure == "paper":
        candidates = [_create_anfis_candidate(datasets, create_problem())]
    else:
        candidates = [_create_low_order_candidate(datasets, fields, fit) for fit in fits]
        curve_w = _select_candidate(candidates, max_excess_ratio).power_curve_w
        with suppress(FuzzyError):  # the logs are too short, or an input is constant
            candidates.append(_create_anfis_candidate(datasets, create_problem()))
            if curve_w is not None:
                candidates.append(_create_anfis_candidate(datasets, create_problem(curve_w)))
    selected = _select_candidate(candidates, max_excess_ratio)
    model = selected.fit_model(datasets)
    predictions_c = [predict_temperature(model, dataset) for dataset in datasets]
    accuracy = compute_accuracy(
        max(selected.residuals_k, _forecast_second_half(selected, datasets), key=compute_rms),
        [*datasets, *datasets],
        [*predictions_c, *selected.predictions_c],
    )
    bells = [np.reshape(sets, (-1, 3)) for sets in model.bells]
    anfis = Anfis(bells, np.array(model.consequents), model.input_ranges)
    fitted_rms_k = compute_rms(compute_residuals(model, datasets))
    return TrainingResult(
        replace(model, held_out=accuracy),
        selected.training or Training(anfis, 1, [fitted_rms_k], [accuracy.rms_k]),
        datasets,
        warnings=_check_steady_state(model, datasets),
        candidates={c.name: c.rms_k for c in candidates},
        selected=selected.name,
    )


def _forecast_second_half(candidate: _Candidate, datasets: Sequence[Dataset]) -> Array:
    """Return the residuals of a forecast, which show drift that cross-validation interpolates."""
    fitted, held_out = _split_folds(datasets, *SECOND_HALF)
    try:
        return compute_residuals(candidate.fit_model(fitted), held_out)
    except FuzzyError:  # half of the rows cannot determine the ANFIS
        return candidate.residuals_k


def _check_steady_state(model: AnfisModel, datasets: Sequence[Dataset]) -> list[str]:
    """Return a warning if the power is never constant for as long as the model takes to settle."""
    max_power_w, hold_ticks = model.power_range_w[1], 1
    for dataset in datasets:
        power_w = dataset.power_w[dataset.lead_ticks :]
        for offset in (0, 0.5):
            # Two staggered quantisations, so that noise across one boundary does not end a hold.
            bands = np.floor(10 * power_w / max_power_w + offset)
            edges = np.flatnonzero(np.diff(bands, prepend=np.nan, append=np.nan))
            is_heated = power_w[edges[:-1]] > 0.1 * max_power_w
            hold_ticks = max(hold_ticks, int(np.diff(edges)[is_heated].max(initial=1)))
    step_w = np.full(min(20 * len(datasets[0].power_w), 1 << 20) + hold_ticks, max_power_w)
    rise_k = predict_temperature(model, replace(datasets[0], power_w=step_w, ambient_c=0))
    fraction = rise_k[hold_ticks] / max(rise_k[-1], 1e-9)
    if fraction >= MIN_SETTLED_FRACTION:
        return []
    settling_s = model.period_s * np.argmax(rise_k >= 0.95 * rise_k[-1])
    return [
        f"The log is too short to show the steady state: the power is constant for at most "
        f"{hold_ticks * model.period_s:.4g} s, in which the model reaches {fraction:.0%} of its "
        "final rise. The error at constant power may exceed the validation error. "
        f"Record a step of at least {settling_s:.4g} s."
    ]
