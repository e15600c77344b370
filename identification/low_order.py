"""Output-error fits of low-order models: a static power curve, a delay, then a sum of lags.

    θ[k + 1] = Σ weights[i]·x[i, k]        x[i] = the lag τ[i] of curve(P[k − delay])

The time constants and the curve are fitted by nonlinear least squares, and the weights by linear
least squares within it (variable projection).
"""

import math
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import numpy as np
from scipy.optimize import least_squares

from ..base.arrays import Array, Matrix
from ..plants.anfis.dynamics import compute_bank_states
from .datasets import Dataset
from .filter_bank import delay_power

CurveKind = Literal["linear", "power law", "piecewise"]

CURVE_PARAMETER_COUNTS: dict[CurveKind, int] = {"linear": 0, "power law": 1, "piecewise": 7}
CURVE_FRACTIONS = np.linspace(0, 1, 65)
MAX_ORDER = 4
MIN_TIME_CONSTANT_TICKS = 0.1
MIN_REGRESSOR_W = 1e-9
RANK_TOLERANCE, DIFFERENCE_STEP = 1e-9, 1e-5
MAX_TIME_CONSTANT_DURATIONS = 20


@dataclass(frozen=True)
class LowOrderForm:
    """The structure of a model.

    `is_series` constrains two lags to be in series, without a zero. `has_initial_state` and
    `has_offset` add a free response and a constant to the fit of a single dataset.
    """

    order: int
    is_series: bool = False
    curve_kind: CurveKind = "linear"
    has_initial_state: bool = False
    has_offset: bool = False

    @property
    def parameter_count(self) -> int:
        return 2 * self.order - self.is_series + CURVE_PARAMETER_COUNTS[self.curve_kind]

    @property
    def name(self) -> str:
        lags = f"{self.order} lags in {'series' if self.is_series else 'parallel'}"
        curve = "linear" if self.curve_kind == "linear" else f"{self.curve_kind} actuator"
        return f"{'1 lag' if self.order == 1 else lags}, {curve}"


@dataclass(frozen=True)
class LowOrderFit:
    """`parameters` holds the logarithms of the time constants in ticks, then the curve's."""

    form: LowOrderForm
    period_s: float
    max_power_w: float
    delay_ticks: int
    parameters: Array
    coefficients: Array
    variance_k2: float = math.inf

    @property
    def time_constants_s(self) -> Array:
        time_constants_s = self.period_s * np.exp(self.parameters[: self.form.order])
        if self.form.is_series:
            # Partial fractions need distinct poles.
            return np.sort(time_constants_s) * [0.999, 1.001]
        return np.asarray(time_constants_s)

    @property
    def weights(self) -> Array:
        """The steady-state gain of each lag, K/W."""
        if self.form.is_series:
            return np.asarray(self.coefficients[0] * self._series_weights)
        return self.coefficients[: self.form.order]

    @property
    def _series_weights(self) -> Array:
        fast_s, slow_s = self.time_constants_s
        return np.asarray(np.array([-fast_s, slow_s]) / (slow_s - fast_s))

    @property
    def power_curve_w(self) -> Array | None:
        """The effective power at `CURVE_FRACTIONS` of `max_power_w`; None if it is linear."""
        shape = np.exp(self.parameters[self.form.order :])
        if self.form.curve_kind == "linear":
            return None
        if self.form.curve_kind == "power law":
            return np.asarray(self.max_power_w * CURVE_FRACTIONS ** shape[0])
        levels = np.cumsum([0, *shape, 1])
        knots = np.linspace(0, 1, len(levels))
        return np.asarray(self.max_power_w * np.interp(CURVE_FRACTIONS, knots, levels / levels[-1]))

    def build_regressors(self, dataset: Dataset) -> Matrix:
        """Return a row for each tick, whose product with `coefficients` is the rise."""
        form, power_w = self.form, dataset.power_w
        if (curve_w := self.power_curve_w) is not None:
            power_w = np.interp(power_w / self.max_power_w, CURVE_FRACTIONS, curve_w)
        initial_w = power_w[0] if form.has_initial_state else 0.0
        power_w = delay_power(power_w, self.delay_ticks + 1, initial_w)
        power_w[0] = 0
        time_constants_s = self.time_constants_s
        states = compute_bank_states(power_w, time_constants_s, self.period_s)
        columns = [states @ self._series_weights[:, None] if form.is_series else states]
        if form.has_initial_state:
            columns.append(self.compute_decays(len(power_w)))
        if form.has_offset:
            columns.append(np.ones((len(power_w), 1)))
        return np.hstack(columns)

    def compute_decays(self, tick_count: int) -> Matrix:
        """Return exp(−t/τ) as [tick, lag]."""
        exponents = np.outer(np.arange(tick_count), self.period_s / self.time_constants_s)
        return np.asarray(np.exp(-np.minimum(exponents, 100)))


def refit_low_order(initial: LowOrderFit, datasets: Sequence[Dataset]) -> LowOrderFit:
    """Return the least-squares fit with the form and the delay of `initial`."""
    pairs = [(dataset, np.flatnonzero(np.isfinite(dataset.temperature_c))) for dataset in datasets]
    rise_k = np.concatenate([dataset.rise_k[ticks] for dataset, ticks in pairs])

    def build_rows(parameters: Array) -> Matrix:
        fit = replace(initial, parameters=parameters)
        return np.concatenate([fit.build_regressors(d).take(ticks, 0) for d, ticks in pairs])

    @lru_cache(maxsize=1)
    def solve_coefficients(*parameters: float) -> tuple[Array, Array, Matrix]:
        """Return the coefficients, the fitted rises, and the regressors."""
        rows = build_rows(np.array(parameters))
        # A fold without power has only decayed states, which would get enormous coefficients.
        rows[np.abs(rows) < MIN_REGRESSOR_W] = 0
        coefficients = np.linalg.lstsq(rows, rise_k, rcond=RANK_TOLERANCE)[0]
        return coefficients, rows @ coefficients, rows

    def compute_residuals(parameters: Array) -> Array:
        return solve_coefficients(*parameters)[1] - rise_k

    def compute_jacobian(parameters: Array) -> Matrix:
        """Return Kaufman's approximation: the slopes that the coefficients cannot absorb."""
        coefficients, fitted_k, rows = solve_coefficients(*parameters)
        trials = parameters + DIFFERENCE_STEP * np.eye(len(parameters))
        changes_k = np.transpose([build_rows(trial) @ coefficients - fitted_k for trial in trials])
        absorbed_k = rows @ np.linalg.lstsq(rows, changes_k, rcond=RANK_TOLERANCE)[0]
        return np.asarray((changes_k - absorbed_k) / DIFFERENCE_STEP)

    max_ticks = MAX_TIME_CONSTANT_DURATIONS * max(len(d.power_w) - d.lead_ticks for d in datasets)
    is_lag = np.arange(len(initial.parameters)) < initial.form.order
    lower = np.where(is_lag, math.log(MIN_TIME_CONSTANT_TICKS), -6)
    upper = np.where(is_lag, math.log(max_ticks), 2)
    solution = least_squares(
        compute_residuals,
        np.clip(initial.parameters, lower + 1e-3, upper - 1e-3),
        bounds=(lower, upper),
        ftol=1e-4,
        jac=compute_jacobian,
        max_nfev=30,
    )
    coefficients = solve_coefficients(*solution.x)[0]
    variance_k2 = float(np.mean(solution.fun**2))
    return replace(
        initial, parameters=solution.x, coefficients=coefficients, variance_k2=variance_k2
    )


def iterate_low_order_fits(
    datasets: Sequence[Dataset],
    max_power_w: float,
    has_initial_state: bool = False,
    has_offset: bool = False,
) -> Iterator[LowOrderFit]:
    """Yield fits of increasing complexity, while they reduce the error significantly."""
    log_duration = math.log(max(len(dataset.power_w) - dataset.lead_ticks for dataset in datasets))
    form = LowOrderForm(1, has_initial_state=has_initial_state, has_offset=has_offset)
    empty = LowOrderFit(form, datasets[0].period_s, max_power_w, 0, np.zeros(1), np.zeros(1))
    reading_count = sum(dataset.reading_count for dataset in datasets)
    curve_kinds = _list_curve_kinds(datasets, max_power_w)

    def fit_best(base: LowOrderFit, starts: list[list[float]]) -> LowOrderFit:
        fits = [refit_low_order(replace(base, parameters=np.array(s)), datasets) for s in starts]
        return _search_delay(min(fits, key=lambda fit: fit.variance_k2), datasets)

    def add_curves(linear: LowOrderFit) -> list[LowOrderFit]:
        fits = [linear]
        for kind in curve_kinds:
            start = np.append(linear.parameters, np.zeros(CURVE_PARAMETER_COUNTS[kind]))
            curved_form = replace(linear.form, curve_kind=kind)
            fit = refit_low_order(replace(linear, form=curved_form, parameters=start), datasets)
            if is_improvement(fit, fits):
                fits.append(_search_delay(fit, datasets))
        return fits

    def is_improvement(fit: LowOrderFit, others: list[LowOrderFit]) -> bool:
        return fit.variance_k2 < (1 - 6 / reading_count) * min(f.variance_k2 for f in others)

    fit = fit_best(empty, [[0.3 * log_duration], [0.8 * log_duration]])
    yield from (previous := add_curves(fit))
    series = replace(empty, form=replace(form, order=2, is_series=True))
    yield from add_curves(fit_best(series, [[math.log(fit.delay_ticks + 0.5), fit.parameters[0]]]))
    for order in range(2, MAX_ORDER + 1):
        lags = sorted(fit.parameters)
        base = replace(fit, form=replace(form, order=order))
        fit = fit_best(base, [[lags[0] - 1.5, *lags], [*lags, lags[-1] + 1.5]])
        fits = add_curves(fit)
        if not is_improvement(fits[-1], previous):
            return
        yield from (previous := fits)


def _list_curve_kinds(datasets: Sequence[Dataset], max_power_w: float) -> list[CurveKind]:
    """Return the nonlinear curves for which the power has enough distinct levels."""
    power_w = np.concatenate([dataset.power_w[dataset.lead_ticks :] for dataset in datasets])
    level_count = np.count_nonzero(np.unique(np.rint(8 * power_w / max_power_w)) > 0)
    min_counts: dict[CurveKind, int] = {"power law": 2, "piecewise": 6}
    return [kind for kind, count in min_counts.items() if level_count >= count]


def _search_delay(initial: LowOrderFit, datasets: Sequence[Dataset]) -> LowOrderFit:
    """Return the fit at the best whole delay, by a pattern search from that of `initial`."""
    max_delay_ticks = max(len(dataset.power_w) - dataset.lead_ticks for dataset in datasets) // 4

    @cache
    def fit_delay(delay_ticks: int) -> LowOrderFit:
        return refit_low_order(replace(initial, delay_ticks=delay_ticks), datasets)

    best, stride = fit_delay(initial.delay_ticks), 1
    while stride:
        delays = (
            max(best.delay_ticks - stride, 0),
            min(best.delay_ticks + stride, max_delay_ticks),
        )
        trial = min(map(fit_delay, delays), key=lambda fit: fit.variance_k2)
        if trial.variance_k2 < best.variance_k2:
            best, stride = trial, 2 * stride
        else:
            stride //= 2
    return best
