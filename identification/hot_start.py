"""Training on logs that start with heat already in the part.

The response to the power before such a log decays with the model's own time constants. A
low-order fit estimates that free response, and also the ambient temperature if it is not given.
"""

import math
from copy import replace

import numpy as np

from ..base.errors import InputError
from ..dataio.clipping import ROOM_C
from ..dataio.logs import Log
from .datasets import Dataset
from .excitation import create_response_error
from .low_order import CURVE_FRACTIONS, LowOrderFit, iterate_low_order_fits
from .resampling import (
    DEFAULT_AMBIENT_C,
    describe_ambient,
    detect_hot_start,
    estimate_initial_reading,
    prepend_steady_power,
)
from .selection import MAX_FIT_READINGS

BANK_ORDER = 9
LEAD_TIME_CONSTANTS = 8
MAX_VARIANCE_RATIO = 2.0
"""A simpler explanation of the start is accepted if it at most doubles the residual variance."""


def remove_initial_transient(log: Log, dataset: Dataset) -> tuple[Dataset, str]:
    """Return `dataset` as if it had started in a steady state, and a note on its start."""
    cold_start = dataset, describe_ambient(log, dataset)
    if not detect_hot_start(log, dataset, DEFAULT_AMBIENT_C):
        return cold_start
    if np.ptp(dataset.power_w) <= 0.02 * dataset.power_w.max() and log.options.ambient_c is None:
        return cold_start  # a single step cannot separate the ambient from the gain
    if log.options.ambient_c is not None:
        fit, source = _fit_hot_start(dataset), "given"
    else:
        fit, source = _fit_hot_start(dataset, has_offset=True), "fitted"
        max_variance = MAX_VARIANCE_RATIO * fit.variance_k2
        if _fit_best_form(dataset).variance_k2 < max_variance:
            return cold_start  # a uniformly preheated part, whose first reading is its ambient
        ambient_c = float(dataset.ambient_c + fit.coefficients[-1])
        if not 0 <= ambient_c <= ROOM_C:
            ambient_c, source = DEFAULT_AMBIENT_C, "assumed"
            fit = _fit_hot_start(replace(dataset, ambient_c=ambient_c))
            if fit.variance_k2 > max_variance:
                raise InputError(
                    f"{log.name}: starts hot, and does not determine the ambient temperature; "
                    "give `ambient_c`"
                )
        dataset = replace(dataset, ambient_c=ambient_c)

    weights, order = fit.weights, fit.form.order
    initial_rise_k = (
        estimate_initial_reading(dataset.power_w, dataset.temperature_c)[0] - dataset.ambient_c
    )
    if weights.sum() <= 0:
        raise create_response_error(dataset)
    effective_w = power_w = float(initial_rise_k / weights.sum())
    if (curve_w := fit.power_curve_w) is not None:
        effective_w = min(effective_w, fit.max_power_w)
        power_w = float(np.interp(effective_w, curve_w, fit.max_power_w * CURVE_FRACTIONS))
    first_index = 1 if fit.form.is_series else order
    amplitudes_k = fit.coefficients[first_index : first_index + order] - effective_w * weights
    transient_k = fit.compute_decays(len(dataset.power_w)) @ amplitudes_k
    lead_ticks = round(LEAD_TIME_CONSTANTS * fit.time_constants_s.max() / dataset.period_s)
    dataset = replace(dataset, temperature_c=dataset.temperature_c - transient_k)
    note = f"The log starts hot. Ambient, {source}: {dataset.ambient_c:.4g} °C."
    return prepend_steady_power(dataset, power_w, lead_ticks + fit.delay_ticks + 1), note


def _fit_hot_start(dataset: Dataset, has_offset: bool = False) -> LowOrderFit:
    return _fit_best_form(dataset, has_initial_state=True, has_offset=has_offset)


def _fit_best_form(dataset: Dataset, **terms: bool) -> LowOrderFit:
    """Return the fit that minimises the Bayesian information criterion."""
    max_power_w = float(dataset.power_w.max())
    dataset = dataset.truncate_readings(MAX_FIT_READINGS)
    penalty = math.log(dataset.reading_count) / dataset.reading_count
    duration_s = len(dataset.power_w) * dataset.period_s

    def compute_criterion(fit: LowOrderFit) -> tuple[bool, float]:
        # The free response of a lag longer than the log is indistinguishable from the ambient.
        is_too_slow = bool(fit.time_constants_s.max() > duration_s)
        parameter_count = fit.form.parameter_count + fit.form.order
        return is_too_slow, math.log(fit.variance_k2 + 1e-12) + penalty * parameter_count

    best = min(iterate_low_order_fits([dataset], max_power_w, **terms), key=compute_criterion)
    return min(best, _fit_filter_bank(best, dataset), key=compute_criterion)


def _fit_filter_bank(low_order: LowOrderFit, dataset: Dataset) -> LowOrderFit:
    """Return a linear fit on fixed time constants, for a response that a few lags cannot match."""
    max_ticks = max(low_order.time_constants_s.max() / dataset.period_s, 4)
    fit = replace(
        low_order,
        form=replace(low_order.form, order=BANK_ORDER, is_series=False, curve_kind="linear"),
        parameters=np.linspace(math.log(0.7), math.log(1.5 * max_ticks), BANK_ORDER),
    )
    mask = np.isfinite(dataset.temperature_c)
    rows, rise_k = fit.build_regressors(dataset)[mask], dataset.rise_k[mask]
    coefficients = np.linalg.lstsq(rows, rise_k, rcond=1e-8)[0]
    variance_k2 = float(np.mean((rows @ coefficients - rise_k) ** 2))
    return replace(fit, coefficients=coefficients, variance_k2=variance_k2)
