"""Least-squares fit of a heat-conduction plant, and of the laser's dynamics, to logs.

The optimiser always evaluates a fast surrogate, the linear Green's function. The difference between
a simulated plant and the surrogate is linearised and added to the surrogate, until the estimate
converges (defect correction). Searches over the dead time and the lag then need no simulations.

A systematic error of the plant repeats at every step, so a longer log does not average it out. It
widens the intervals, and increases the weight of the priors on the diffusivity and the spot.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy, replace
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter, oaconvolve

from ..base.arrays import Array, Matrix
from ..base.errors import InputError
from ..base.statistics import Z_95
from ..base.units import MM
from ..dataio.logs import Log
from ..plants.thermal import ThermalPlantSettings
from ..runtime.resolution import ResolvedScenario
from ..sim.laser import LaserSettings
from ..sim.open_loop import apply_sensor_dynamics
from .datasets import Dataset
from .resampling import select_logged_sensor

MAX_DEAD_FRACTION = 0.1
"""The dead time is sought within this fraction of the longest log."""

MAX_DELAY_S = 100
MIN_CLEAR_READINGS = 20
EXACT_AGE_COUNT = 400
DIFFUSIVITY_SIGMA = 0.15
"""Prior standard deviation of the logarithm of the scenario's diffusivity."""

PRIOR_COUNT = 2


class Parameter(IntEnum):
    """Indices into a vector of parameter values."""

    ABSORPTIVITY = 0
    LOG_DIFFUSIVITY = 1  # logarithm of the factor on the scenario's diffusivity
    DEAD_TICKS = 2
    LAG_TICKS = 3
    SPOT_SHIFT = 4  # along the track, in prior standard deviations


PLANT_PARAMETERS = (Parameter.ABSORPTIVITY, Parameter.LOG_DIFFUSIVITY, Parameter.SPOT_SHIFT)
BOUNDS = np.array([(0, np.inf), (-4, 4), (0, np.inf), (0, np.inf), (-8, 8)])


@dataclass(frozen=True)
class PlantFit:
    """`jacobian` has a column for each item of `free`. The last residuals are the priors."""

    values: Array
    free: list[Parameter]
    jacobian: Matrix
    residuals: Array

    @property
    def errors_k(self) -> Array:
        return self.residuals[:-PRIOR_COUNT]

    @property
    def sum_of_squares(self) -> float:
        return float(self.residuals @ self.residuals)


@dataclass(frozen=True)
class FitStatistics:
    """The uncertainty of a fit."""

    covariance: Matrix
    noise_k: float
    variance_inflation: float  # the residuals' long-run variance divided by that of white noise
    systematic_variance: float  # of the white noise that limits the fit like the plant's error

    @property
    def long_run_variance(self) -> float:
        return self.noise_k**2 * self.variance_inflation + 1e-300


class PlantProblem:
    """The residuals of a scenario's plant on some logs, as a function of `Parameter`."""

    def __init__(
        self,
        scenario: ResolvedScenario,
        logs: Sequence[Log],
        datasets: Sequence[Dataset],
        spot_sigma_mm: float,
    ) -> None:
        assert isinstance(scenario.plant, ThermalPlantSettings)
        self.plant, self.period_s = scenario.plant, scenario.period_s
        self.logs, self.datasets, self.spot_sigma_mm = logs, datasets, spot_sigma_mm
        self.masks = [np.isfinite(dataset.temperature_c) for dataset in datasets]
        # For each log, the rows are a constant and a slope for each parameter.
        self.corrections = [np.zeros((1 + len(Parameter), len(d.power_w))) for d in datasets]
        self.noise_k = self.prior_weight_k = 1.0
        self.plant_error_k = self.gain_error = 0.0  # of the simulated plant; 95% bounds
        self.sensors = [select_logged_sensor(log, scenario.pyrometer) for log in logs]
        self._get_unit_rises = lru_cache(maxsize=4)(self._compute_unit_rises)

    def truncate_readings(self, max_reading_count: int) -> PlantProblem:
        """Return the uncorrected problem on the start of each log."""
        problem = copy(self)
        problem.datasets = [each.truncate_readings(max_reading_count) for each in self.datasets]
        lengths = [len(dataset.power_w) for dataset in problem.datasets]
        problem.masks = [mask[:length] for mask, length in zip(self.masks, lengths, strict=True)]
        problem.corrections = [np.zeros((1 + len(Parameter), length)) for length in lengths]
        problem._get_unit_rises = lru_cache(maxsize=4)(problem._compute_unit_rises)
        return problem

    def get_laser(self, values: Array) -> LaserSettings:
        delays_s = self.period_s * values[[Parameter.DEAD_TICKS, Parameter.LAG_TICKS]]
        dead_time_s, lag_s = np.minimum(delays_s, MAX_DELAY_S)
        return LaserSettings(dead_time_s=dead_time_s, lag_s=lag_s)

    def get_spot_x_mm(self, spot_shift: float) -> float:
        return self.plant.spot[0] / MM + self.spot_sigma_mm * spot_shift

    def _compute_pulse(self, log_diffusivity: float, spot_shift: float) -> Array:
        """Return the linear response to one tick of absorbed power, K/W."""
        period_s, conduction = self.period_s, self.plant.conduction
        heat_capacity = conduction.heat_capacity / math.exp(log_diffusivity)
        conduction = replace(conduction, heat_capacity=heat_capacity)
        spot = (MM * self.get_spot_x_mm(spot_shift), self.plant.spot[1])
        max_ticks = max(len(dataset.power_w) for dataset in self.datasets)
        tick_count = int(
            min(max_ticks, conduction.compute_memory_s(math.hypot(*spot)) / period_s + 2)
        )
        ages_s = period_s * np.arange(tick_count + 1, dtype=np.float64)
        # The step response is smooth at large ages, so it is interpolated there.
        knots_s: Array = ages_s[:EXACT_AGE_COUNT]
        if tick_count >= EXACT_AGE_COUNT:
            knots_s = np.append(knots_s, np.geomspace(ages_s[EXACT_AGE_COUNT], ages_s[-1] + 1, 400))
        step = np.append(0, conduction.compute_rises(*spot, knots_s, is_coarse=True).cumsum())
        return np.asarray(np.diff(np.interp(ages_s, knots_s, step), prepend=0))

    def _compute_unit_rises(self, log_diffusivity: float, spot_shift: float) -> list[Array]:
        """Return each log's linear rise at an absorptivity of 1."""
        pulse = self._compute_pulse(log_diffusivity, spot_shift)
        return [oaconvolve(each.power_w, pulse)[: len(each.power_w)] for each in self.datasets]

    def predict_rises(self, values: Array) -> list[Array]:
        """Return each log's predicted reading above its ambient."""
        unit_rises_k = self._get_unit_rises(
            *values[[Parameter.LOG_DIFFUSIVITY, Parameter.SPOT_SHIFT]]
        )
        laser, rises_k = self.get_laser(values), []
        for index, unit_rise_k in enumerate(unit_rises_k):
            rise_k = values[Parameter.ABSORPTIVITY] * unit_rise_k
            rise_k = apply_sensor_dynamics(rise_k, laser, self.sensors[index], self.period_s)
            rises_k.append(rise_k + np.append(1, values) @ self.corrections[index])
        return rises_k

    def compute_residuals(self, values: Array) -> Array:
        """Return the errors in K, then the weighted deviations from the priors."""
        parts = zip(self.predict_rises(values), self.datasets, self.masks, strict=True)
        errors_k = [(rise_k - dataset.rise_k)[mask] for rise_k, dataset, mask in parts]
        deviations = values[[Parameter.LOG_DIFFUSIVITY, Parameter.SPOT_SHIFT]] / [
            DIFFUSIVITY_SIGMA,
            1,
        ]
        return np.concatenate([*errors_k, self.prior_weight_k * deviations])

    def compute_rms_k(self, values: Array) -> float:
        return math.sqrt(np.mean(self.compute_residuals(values)[:-PRIOR_COUNT] ** 2))

    def update_weights(self, fit: PlantFit) -> None:
        """Set the noise and the weight of the priors from the residuals of `fit`."""
        statistics = self.compute_statistics(fit)
        self.noise_k = statistics.noise_k
        self.prior_weight_k = math.sqrt(
            statistics.long_run_variance + statistics.systematic_variance
        )

    def correct_surrogate(
        self,
        values: Array,
        simulate_rises: Callable[[Array], list[Array]],
        steps: Mapping[Parameter, float],
    ) -> None:
        """Match the surrogate to `simulate_rises` at `values` and at each offset in `steps`.

        The other parameters keep their slopes.
        """

        def compute_defects(trial: Array) -> list[Array]:
            pairs = zip(simulate_rises(trial), self.predict_rises(trial), strict=True)
            return [exact_k - predicted_k for exact_k, predicted_k in pairs]

        corrections = [correction.copy() for correction in self.corrections]
        self.corrections = [np.zeros_like(correction) for correction in corrections]
        defects_k = compute_defects(values)
        for parameter, step in steps.items():
            shifted_k = compute_defects(values + step * np.eye(len(values))[parameter])
            for index, correction in enumerate(corrections):
                correction[1 + parameter] = (shifted_k[index] - defects_k[index]) / step
        for correction, defect_k in zip(corrections, defects_k, strict=True):
            correction[0] = defect_k - values @ correction[1:]
        self.corrections = corrections

    def fit_parameters(self, initial: Array, free: list[Parameter]) -> PlantFit:
        """Minimise the residuals over `free`; the other parameters keep their `initial` values."""
        lower, upper = BOUNDS[free].T

        def expand_values(free_values: Array) -> Array:
            values = initial.copy()
            values[free] = free_values
            return values

        def compute_free_residuals(free_values: Array) -> Array:
            return self.compute_residuals(expand_values(free_values))

        def compute_free_jacobian(free_values: Array) -> Matrix:
            return self._compute_jacobian(expand_values(free_values), free)

        solution = least_squares(
            compute_free_residuals,
            np.clip(initial[free], lower + 1e-3, upper - 1e-3),
            jac=compute_free_jacobian,
            bounds=(lower, upper),
            x_scale="jac",
            ftol=1e-6,
            max_nfev=40,
        )
        return PlantFit(expand_values(solution.x), free, np.asarray(solution.jac), solution.fun)

    def _compute_jacobian(self, values: Array, free: list[Parameter]) -> Matrix:
        # The step exceeds the rounding of a delay to whole ticks, and the quadrature's error.
        step, residuals = 1e-3, self.compute_residuals(values)
        steps = step * np.eye(len(values))[free]
        return (
            np.column_stack([self.compute_residuals(values + s) - residuals for s in steps]) / step
        )

    def find_whole_delay(self, values: Array) -> Array:
        """Return `values` with the whole dead time that best aligns the edges of the steps."""
        max_ticks = int(MAX_DEAD_FRACTION * max(map(len, self.masks)))
        values, scores = values.copy(), np.zeros(max_ticks + 1)
        values[Parameter.DEAD_TICKS] = 0
        for rise_k, dataset, mask in zip(
            self.predict_rises(values), self.datasets, self.masks, strict=True
        ):
            # By summation by parts, this correlates the changes of model and readings.
            curvatures_k = np.zeros(len(mask) + max_ticks)
            changes_k = np.pad(np.diff(dataset.rise_k[mask]), 1)
            curvatures_k[: len(mask)][mask] = -np.diff(changes_k)[: np.count_nonzero(mask)]
            scores += oaconvolve(curvatures_k, rise_k[::-1], "valid")
        values[Parameter.DEAD_TICKS] = scores.argmax()
        return values

    def exclude_range_limits(self, values: Array) -> None:
        """Mask readings near a range limit, where clipping truncates the noise and biases a fit."""
        margin_k = 3.5 * self.noise_k
        for index, rise_k in enumerate(self.predict_rises(values)):
            log_range_c, range_c = self.logs[index].range_c, self.sensors[index].range_c
            low_c, high_c = max(log_range_c[0], range_c[0]), min(log_range_c[1], range_c[1])
            model_c = self.datasets[index].ambient_c + rise_k
            is_near = (model_c < low_c + margin_k) | (model_c > high_c - margin_k)
            self.masks[index] &= np.convolve(is_near, np.ones(4))[: len(is_near)] == 0
        if (count := sum(map(np.count_nonzero, self.masks))) < MIN_CLEAR_READINGS:
            raise InputError(
                f"cannot calibrate: expected at least {MIN_CLEAR_READINGS} readings well inside "
                f"the pyrometer's range, got {count}; record steps from `laserloop plan`"
            )

    def compute_statistics(self, fit: PlantFit) -> FitStatistics:
        """Return the sandwich covariance, which accounts for filtered and correlated residuals."""
        score_covariance = fit.jacobian[-PRIOR_COUNT:].T @ fit.jacobian[-PRIOR_COUNT:]
        count, noise_gain = 0, 0.0
        for mask, sensor in zip(self.masks, self.sensors, strict=True):
            low_pass = sensor.build_filter(self.period_s)
            b, a = [low_pass.b] * (2 if low_pass.b < 1 else 1), [1, low_pass.a]
            rows = np.zeros((len(mask), len(fit.free)))
            rows[mask] = fit.jacobian[count : (count := count + int(mask.sum()))]
            filtered_rows = lfilter(b, a, rows[::-1], axis=0)
            score_covariance += filtered_rows.T @ filtered_rows
            noise_gain += mask.sum() * np.sum(lfilter(b, a, np.eye(1, 4096)[0]) ** 2)
        errors_k = fit.errors_k
        variance = errors_k @ errors_k / noise_gain * count / (count - len(fit.free))
        size = max(int(math.sqrt(count)), 2)
        batch_sums = errors_k[: count // size * size].reshape(-1, size).sum(axis=1)
        inflation = float(np.mean(batch_sums**2) / (size * variance + 1e-300))
        inflation = inflation if inflation > 1 + 4 * math.sqrt(2 / len(batch_sums)) else 1.0
        hessian = fit.jacobian.T @ fit.jacobian
        inverse_hessian = np.linalg.pinv(hessian)
        covariance = variance * inflation * inverse_hessian @ score_covariance @ inverse_hessian
        # The intervals include every plant whose readings differ by less than the slow rms error.
        slow_variance = (inflation - 1) * variance / size + self.plant_error_k**2
        systematic_variance = float(count * slow_variance / Z_95**2)
        block = np.ix_(*[np.isin(fit.free, PLANT_PARAMETERS)] * 2)
        covariance[block] += systematic_variance * np.linalg.pinv(hessian[block])
        covariance[0, 0] += (self.gain_error * fit.values[Parameter.ABSORPTIVITY] / Z_95) ** 2
        return FitStatistics(covariance, math.sqrt(variance), inflation, systematic_variance)
