"""Online estimation of the model's error, by recursive least squares without forgetting.

The correction is c = θ·φ, where φ depends only on the commands. The innovation r − c has the
variance σ²·(1 + h), with the leverage h = φ'Pφ/σ². Three rules keep a fault out of θ:

- θ is constant during an alarm, and wherever h shows that it has converged.
- c stays within the prior bound around the correction that was learned offline.
- Nothing is forgotten, and soon after the last change of the operating point the updates treat φ
  as constant. They then refine the level, but cannot learn the slope that a slow fault shows.

While h is small, one update uses the mean of a block of ticks. Blocks end at multiples of a power
of two, so that the runs in the lanes of a batch update at the same ticks.
"""

import math
from functools import lru_cache

import numpy as np

from ..base.arrays import Array, Matrix, Vector
from ..jit import Block, Buffer, State, compile_inline_kernel, compute_dot_product
from ..sim.model_error import REGRESSOR_COUNT, LearnedError
from ..sim.process_model import ProcessModel
from .excitation import EXCITATION_FRACTION, ExcitationGate
from .regressors import Basis, ErrorRegressors, select_basis
from .residual import Residual
from .tolerance import ResidualTolerance

DATA_SHEET_BOUND = 0.4
"""Errors of 15% in absorptivity, conductivity and specific heat change the gain by up to 36%."""

RUN_TO_RUN_BOUND = 0.04
"""The default bound around an error that was learned offline."""

MAX_DELAY_TICKS = 2.0
"""The unmodelled delay that `DATA_SHEET_BOUND` includes."""

MIN_STEADY_SAMPLES, MAX_STEADY_INNOVATION = 200, 2.5
"""Without excitation, updates are rare and bounded (in σ), since a slow fault may be starting."""

CONVERGED_LEVERAGE = 1 / 3000
BLOCK_LEVERAGE = 0.15
"""The leverage of one update's ticks together is at most this."""

ALARM_BLOCK_TICKS = 32
"""The minimum block during an alarm, whose samples are discarded for longer than this."""

MAX_BLOCK_TICKS = 128
MIN_WINDOW_TICKS, WINDOW_TIME_CONSTANTS = 270, 2.0
"""The duration of learning after an excitation."""

BIAS_ALLOWANCE, TOLERATED_BIAS = 14.0, 0.3
"""Times h, this is the tolerance in σ that offsets the effect of a constant error of θ on the
CUSUM's mean false-alarm rate."""

SIGNIFICANCE = 4.0
"""In standard deviations of the correction."""

STEADY_REMAINDER, TRANSIENT_REMAINDER = 0.01, 0.1
"""The error that the basis cannot express, as fractions of c and of its recent change."""

KNOWN_ERROR_CORRELATION_TICKS = 30
"""A known error persists, so samples within it say little about the error that is left later."""

SUSPECT_SCORE, SUSPECT_BLOCK_TICKS = 0.1, 5
"""Above this CUSUM score, updates wait, unless a high leverage makes the blocks shorter."""

JUMP_SCORE, JUMP_TICKS, MIN_JUMP_WEIGHT = 0.3, 5, 0.85
"""Above this score they wait for a few ticks at a moderate leverage, to keep a jump out of θ."""


@compile_inline_kernel
def _multiply_matrix(matrix: Matrix, vector: Vector, product: Vector) -> float:
    """Set `product` to matrix·vector, and return vector·product."""
    for row in range(REGRESSOR_COUNT):
        product[row] = compute_dot_product(vector, matrix[row])
    return max(compute_dot_product(vector, product), 0.0)


@compile_inline_kernel
def _subtract_outer_product(matrix: Matrix, vector: Vector) -> None:
    for row in range(REGRESSOR_COUNT):
        factor = vector[row]
        for column in range(REGRESSOR_COUNT):
            matrix[row, column] -= factor * vector[column]


@compile_inline_kernel
def _clip_magnitude(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@lru_cache(maxsize=64)
def _compute_prior(
    basis: Basis, learned: LearnedError | None, bound: float
) -> tuple[Array, Array, Array]:
    """Return the offline coefficients, their covariance, and the covariance at a run's start."""
    factor = np.zeros((REGRESSOR_COUNT, REGRESSOR_COUNT))
    if learned and learned.covariance_factor:
        factor[np.tril_indices(REGRESSOR_COUNT)] = learned.covariance_factor
    offline = factor @ factor.T
    deviations = basis.compute_prior_deviations() * bound / DATA_SHEET_BOUND
    coefficients = np.array((learned and learned.coefficients) or [0.0] * REGRESSOR_COUNT)
    return coefficients, offline, offline + np.diag(deviations**2)


class ErrorEstimator(Block):
    """Predicts the residual of a fault-free process. `bound` is the prior bound on the gain."""

    regressors: ErrorRegressors
    gate: ExcitationGate
    bound: float
    noise_k: float
    change_decay: float
    has_offline_error: bool
    offline_coefficients: Vector
    offline_covariance: Matrix
    coefficients: State[Vector]
    covariance: State[Matrix]
    regressor_sums: State[Vector]  # over the current block
    steady_values: Buffer[Vector]
    product: Buffer[Vector]

    correction_k: State[float] = 0.0
    tolerance_k: State[float] = 0.0  # for the uncertainty of the correction
    significant_fraction: State[float] = 0.0  # of the correction, beyond its confidence interval
    gain_error: State[float] = 0.0  # the correction as a fraction of the rise, if significant

    remainder_k: State[float] = 0.0
    clipped_k: State[float] = 0.0  # the part of θ·φ beyond the prior bound
    is_converged: State[bool] = False
    tick: State[int] = 0
    start_tick: State[int] = 0  # of the current block
    stop_tick: State[int] = 0
    block_ticks: State[int] = 0  # its length before the alignment
    block_rise_k: State[float] = 0.0
    max_rise_change_k: State[float] = 0.0
    sample_count: State[int] = 0
    excited_count: State[int] = 0
    innovation_sum_k: State[float] = 0.0
    mean_online_k: State[float] = 0.0
    held_change_k: State[float] = 0.0

    @staticmethod
    def from_settings(
        process: ProcessModel,
        learned: LearnedError | None,
        bound: float,
        noise_k: float,
        change_decay: float,
    ) -> ErrorEstimator:
        basis = (
            Basis(learned.rise_scale_k, learned.time_constants_s)
            if learned
            else select_basis(process)
        )
        coefficients, offline_covariance, covariance = _compute_prior(basis, learned, bound)
        slowest_ticks = max(basis.time_constants_s) / process.period_s
        window = max(MIN_WINDOW_TICKS, round(WINDOW_TIME_CONSTANTS * slowest_ticks))
        return ErrorEstimator(
            gate=ExcitationGate(window_ticks=window, noise_k=noise_k, remaining_ticks=window),
            regressors=ErrorRegressors.from_basis(basis, process.period_s),
            bound=bound,
            noise_k=noise_k,
            change_decay=change_decay,
            has_offline_error=learned is not None,
            offline_coefficients=coefficients,
            offline_covariance=offline_covariance,
            coefficients=coefficients.copy(),
            covariance=covariance.copy(),
            regressor_sums=np.zeros(REGRESSOR_COUNT),
            steady_values=np.zeros(REGRESSOR_COUNT),
            product=np.zeros(REGRESSOR_COUNT),
        )

    def predict_error(
        self, rise_k: float, tolerance: ResidualTolerance, residual: Residual
    ) -> None:
        """Set `correction_k` for the model's new `rise_k`, and its uncertainty in `residual`."""
        self.correction_k = self.regressors.step(rise_k, self.coefficients) - self.clipped_k
        self.tick += 1
        if self.tick >= self.stop_tick or abs(rise_k - self.block_rise_k) > self.max_rise_change_k:
            self._start_block(tolerance, residual)

    def add_sample(self, residual_k: float) -> None:
        """Add the uncorrected residual of a fault-free tick to the current block."""
        sums, values = self.regressor_sums, self.regressors.values
        is_excited = self.gate.step(values[0], self.correction_k, residual_k)
        if is_excited and self.excited_count < self.sample_count:
            self.discard_samples()  # they belong to the previous operating point
        if not self.is_converged:
            self.innovation_sum_k += residual_k - self.correction_k - self.clipped_k
            self.sample_count += 1
            if is_excited:
                self.excited_count += 1
                self.regressors.complete_values()
                for index in range(REGRESSOR_COUNT):
                    sums[index] += values[index]

    def discard_samples(self) -> None:
        if self.sample_count:
            for index in range(REGRESSOR_COUNT):
                self.regressor_sums[index] = 0.0
            self.sample_count, self.excited_count, self.innovation_sum_k = 0, 0, 0.0

    def _update_coefficients(self, variance: float, known_error_k: float) -> None:
        sums, product = self.regressor_sums, self.product
        steady_count = self.sample_count - self.excited_count
        self.regressors.add_steady_values(sums, self.gate.model_anchor_k, steady_count)
        predicted_variance = _multiply_matrix(self.covariance, sums, product)
        normaliser = 1 / math.sqrt(self.sample_count * variance + predicted_variance)
        # A dead zone keeps the model's known error out of θ.
        known_sum_k = _clip_magnitude(self.innovation_sum_k, self.sample_count * known_error_k)
        innovation = (self.innovation_sum_k - known_sum_k) * normaliser
        if steady_count:
            innovation = _clip_magnitude(innovation, MAX_STEADY_INNOVATION)
        for index in range(REGRESSOR_COUNT):
            product[index] *= normaliser
            self.coefficients[index] += product[index] * innovation
        _subtract_outer_product(self.covariance, product)
        self.discard_samples()

    def _start_block(self, tolerance: ResidualTolerance, residual: Residual) -> None:
        values, noise_k, known_error_k = (
            self.regressors.values,
            self.noise_k,
            tolerance.known_error_k,
        )
        variance = noise_k**2 + known_error_k**2
        is_suspect = self._is_fault_suspected(residual)
        if not is_suspect and (self.excited_count or self.sample_count >= MIN_STEADY_SAMPLES):
            persistent_k = known_error_k if self.has_offline_error else 0.0
            excess = self.remainder_k**2 + KNOWN_ERROR_CORRELATION_TICKS * persistent_k**2
            self._update_coefficients(variance + excess, known_error_k)
        self.regressors.complete_values()
        leverage = _multiply_matrix(self.covariance, values, self.product) / variance
        confidence_k = SIGNIFICANCE * math.sqrt(leverage * variance)

        online_k, min_k, max_k = self._clip_correction(tolerance.held_rise_k)
        significant_k = self.correction_k - _clip_magnitude(self.correction_k, confidence_k)
        self.significant_fraction = significant_k / self.correction_k if significant_k else 0.0
        reference_k = max(values[0], tolerance.held_rise_k, noise_k)
        # Less evidence is required to withhold a melting alarm than to raise one.
        is_used = significant_k != 0 or self.correction_k < -confidence_k / 2
        self.gain_error = self.correction_k / reference_k if is_used else 0.0

        # An insignificant correction is noise, and must not widen the tolerance of an exact model.
        self._update_remainder(online_k - _clip_magnitude(online_k, confidence_k))
        # The dead zone can leave θ short by the known error, at a different operating point.
        self.tolerance_k = self.remainder_k + 2 * min(abs(online_k), known_error_k)
        tick_count = BLOCK_LEVERAGE / max(leverage, BLOCK_LEVERAGE / MAX_BLOCK_TICKS)
        if not self.gate.remaining_ticks:
            self.tolerance_k += self._compute_bias_tolerance_k(variance)
            tick_count = min(8 * tick_count, MAX_BLOCK_TICKS)
        scale = math.sqrt(1 + leverage)
        spread_k = tolerance.noise_k * (scale - 1)
        self.tolerance_k += spread_k
        residual.weight = 1 / scale
        residual.at_min_margin_k = min(confidence_k, online_k - min_k) - spread_k
        residual.at_max_margin_k = min(confidence_k, max_k - online_k) - spread_k

        if residual.score > 1:
            tick_count = max(tick_count, ALARM_BLOCK_TICKS)
        self.is_converged = leverage < CONVERGED_LEVERAGE
        self._schedule_update(tick_count)
        self.block_rise_k, self.max_rise_change_k = values[0], EXCITATION_FRACTION * abs(values[0])

    def _schedule_update(self, tick_count: float) -> None:
        """End the block at the next multiple of the power of two nearest to `tick_count`."""
        length = 1
        while 1.5 * length < tick_count:
            length *= 2
        self.block_ticks = max(int(tick_count), 1)
        self.start_tick, self.stop_tick = self.tick, self.tick + length - self.tick % length

    def _is_fault_suspected(self, residual: Residual) -> bool:
        """Return whether the samples should wait, since an alarm would discard them."""
        # During a transient, an inexact model's own error raises the score too.
        is_settling = self.gate.remaining_ticks > 0 and self.held_change_k > self.noise_k
        if residual.score > SUSPECT_SCORE and self.block_ticks >= SUSPECT_BLOCK_TICKS:
            return not is_settling
        is_jump = residual.score > JUMP_SCORE and residual.weight > MIN_JUMP_WEIGHT
        return is_jump and self.sample_count <= JUMP_TICKS

    def _compute_bias_tolerance_k(self, variance: float) -> float:
        """Return the tolerance for the error of θ·φ that lasts while the rise is constant."""
        steady = self.steady_values
        for index in range(REGRESSOR_COUNT):
            steady[index] = 0.0
        self.regressors.add_steady_values(steady, self.regressors.get_mean_rise_k(), 1)
        leverage = _multiply_matrix(self.covariance, steady, self.product) / variance
        bias = min(BIAS_ALLOWANCE * leverage, SIGNIFICANCE * math.sqrt(leverage))
        return max(bias - TOLERATED_BIAS, 0.0) * math.sqrt(variance)

    def _clip_correction(self, held_rise_k: float) -> tuple[float, float, float]:
        """Set `correction_k`; return its online part, and the prior bounds on that part."""
        values, bound = self.regressors.values, self.bound
        delay_k = MAX_DELAY_TICKS * bound / DATA_SHEET_BOUND * abs(values[1])
        offline_k, slack_k = 0.0, delay_k + self.noise_k
        if self.has_offline_error:
            offline_k = compute_dot_product(self.offline_coefficients, values)
            variance = _multiply_matrix(self.offline_covariance, values, self.product)
            slack_k += SIGNIFICANCE * math.sqrt(variance)
        min_k, max_k = -bound / (1 + bound) * held_rise_k - slack_k, bound * held_rise_k + slack_k
        unclipped_k = compute_dot_product(self.coefficients, values) - offline_k
        online_k = min(max(unclipped_k, min_k), max_k)
        self.clipped_k, self.correction_k = unclipped_k - online_k, offline_k + online_k
        return online_k, min_k, max_k

    def _update_remainder(self, online_k: float) -> None:
        decay = self.change_decay ** (self.tick - self.start_tick)
        change_k = online_k - self.mean_online_k
        self.mean_online_k = online_k - decay * change_k
        self.held_change_k = max(abs(change_k), decay * self.held_change_k)
        self.remainder_k = (
            STEADY_REMAINDER * abs(online_k) + TRANSIENT_REMAINDER * self.held_change_k
        )
