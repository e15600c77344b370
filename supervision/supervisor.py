"""The model-based supervisor.

Its model runs in open loop on the commands. An observer's state would follow a slow fault, so the
readings only adjust the constant coefficients of `ErrorEstimator`.
"""

import math
from enum import IntEnum
from typing import ClassVar

from ..jit import State
from ..sim.computer import Supervisor
from ..sim.open_loop import OpenLoopModel
from ..sim.signals import Signals
from .detectors import DetectorBank
from .estimator import ErrorEstimator
from .power_limiter import PowerLimiter
from .residual import Residual, Status
from .tolerance import ResidualTolerance
from .variation import VariationTracker

ALARM_HOLD_TICKS = 50
"""An alarm ends after this many ticks in which no detector raises it."""

MIN_HANDOVER_K = 1e-9


class Response(IntEnum):
    """What an alarm does."""

    ALARM = 0
    SHUTDOWN = 1
    CAP = 2
    RIDE_THROUGH = 3


class ModelBasedSupervisor(Supervisor):
    trace_channels: ClassVar = ("tolerance_k", "alarm_score", "status", "correction_k")

    model: OpenLoopModel
    residual: Residual
    tolerance: ResidualTolerance
    estimator: ErrorEstimator
    is_adaptive: bool
    trackers: tuple[VariationTracker, ...]  # one if the model is adaptive and time-varying
    detectors: DetectorBank
    limiter: PowerLimiter
    response: int
    cap_w: float  # NaN selects the limiter's bound
    ambient_c: float
    sensor_memory_ticks: int  # a measurement depends on the surface for this long
    handover_decay: float
    max_excess_step_k: float

    tolerance_k: State[float] = 0.0
    alarm_score: State[float] = 0.0
    status: State[float] = 0.0
    correction_k: State[float] = 0.0
    variation_k: State[float] = 0.0  # the part of `correction_k` that is not the estimator's
    alarm_ticks: State[int] = 0
    frozen_ticks: State[int] = 0  # the estimator ignores this many further measurements
    off_part_ticks: State[int] = 0
    excess_k: State[float] = 0.0  # low-pass filtered residual, less the significant correction
    handover_k: State[float] = 0.0

    def check_measurement(self, signals: Signals) -> None:
        residual, surface = self.residual, self.model.surface
        residual.measured_c = signals.measured_c
        residual.expected_c = self.model.measured_c + self.correction_k
        residual.value_k = signals.measured_c - residual.expected_c
        peak_c = max(surface.plant.peak_c, surface.point_c, surface.viewed_c)
        residual.peak_c = peak_c + self.estimator.gain_error * (peak_c - self.ambient_c)
        residual.status = Status.VALID.value
        if self.off_part_ticks or not surface.plant.is_spot_on_part:
            residual.status = Status.OFF_PART.value
            is_back = surface.plant.is_spot_on_part
            self.off_part_ticks = self.off_part_ticks - 1 if is_back else self.sensor_memory_ticks

        is_triggered = self.detectors.check_residual(residual)
        signals.model_c = surface.viewed_c
        signals.residual_k = signals.measured_c - self.model.measured_c
        self.tolerance_k, self.alarm_score = residual.tolerance_k, residual.score
        if is_triggered or self.alarm_ticks or residual.status != Status.VALID:
            self._update_alarm(signals, is_triggered)
        else:
            signals.is_measurement_valid, signals.alarm, self.status = True, 0.0, 0.0
            if self.is_adaptive:
                self.estimator.add_sample(signals.residual_k - self.variation_k)

    def _update_alarm(self, signals: Signals, is_triggered: bool) -> None:
        residual = self.residual
        self.alarm_ticks = ALARM_HOLD_TICKS if is_triggered else max(self.alarm_ticks - 1, 0)
        signals.is_measurement_valid = residual.status < Status.OFF_PART
        if residual.score > 1 or residual.status >= Status.INVALID:
            self.frozen_ticks = ALARM_HOLD_TICKS
            self.estimator.discard_samples()
        elif self.frozen_ticks:
            self.frozen_ticks -= 1
        elif residual.status == Status.VALID and self.is_adaptive:
            self.estimator.add_sample(signals.residual_k - self.variation_k)
        signals.alarm = self.alarm_ticks > 0
        is_only_melting = residual.model_melts and residual.status < Status.INVALID
        is_only_melting = is_only_melting and residual.score <= 1
        self.status = Status.MODEL_MELTS.value if is_only_melting else residual.status

    def select_reading(self, signals: Signals) -> float:
        residual, status = self.residual, self.residual.status
        correction_k = self.correction_k * self.estimator.significant_fraction
        if status == Status.VALID and not residual.is_repeated:
            # The step is bounded, so that one outlier has little effect.
            step_k = min(signals.residual_k - correction_k - self.excess_k, self.max_excess_step_k)
            self.excess_k += (1 - self.handover_decay) * step_k

        is_handing_over = self.is_using_model or self.handover_k != 0
        if status == Status.VALID and not self.alarm_ticks and not is_handing_over:
            return signals.filtered_c

        # Only low readings are ridden through, since ignoring a high one could melt the part.
        rides_through = self.response == Response.RIDE_THROUGH and self.alarm_ticks > 0
        uses_model = status != Status.VALID or (rides_through and not residual.is_high)
        # The estimate omits a negative excess, so that is blended in or out at a handover.
        is_complete = abs(self.handover_k) < MIN_HANDOVER_K
        self.handover_k = 0.0 if is_complete else self.handover_decay * self.handover_k
        if uses_model != self.is_using_model:
            self.handover_k += min(self.excess_k, 0.0) * (1 if uses_model else -1)
        self.is_using_model = uses_model
        if not uses_model:
            return signals.filtered_c + self.handover_k

        model_c = self.model.filtered_c + correction_k
        if status == Status.OFF_PART:
            model_c = residual.peak_c
        estimate_c = model_c + max(self.excess_k, 0.0)
        if status == Status.AT_MAX:
            estimate_c = max(estimate_c, signals.measured_c)
        return estimate_c + self.handover_k

    def limit_power(self, signals: Signals, requested_w: float) -> float:
        power_w = requested_w
        if math.isnan(requested_w):
            power_w, self.status = signals.command_w, Status.MISSED_UPDATE.value
            self.alarm_ticks, signals.alarm = ALARM_HOLD_TICKS, 1.0
        is_limited = self.is_using_model and not signals.is_holding
        if self.alarm_ticks > 0:
            self.is_tripped |= self.response == Response.SHUTDOWN
            if self.response == Response.CAP:
                is_limited |= math.isnan(self.cap_w)
                power_w = power_w if math.isnan(self.cap_w) else min(power_w, self.cap_w)
        if is_limited and not math.isnan(signals.setpoint_c):
            model_c = (
                self.model.surface.viewed_c
                + self.correction_k * self.estimator.significant_fraction
            )
            if self.residual.status == Status.OFF_PART:
                model_c = self.residual.peak_c
            error_k = signals.setpoint_c - model_c - max(self.excess_k, 0.0)
            power_w = min(power_w, self.limiter.compute_limit_w(error_k))
        return power_w

    def advance_model(self, command_w: float) -> None:
        self.limiter.commands.push_value(command_w)
        self.model.step(command_w)
        rise_k = self.model.surface.viewed_c - self.ambient_c
        tolerance_k, estimator = self.tolerance.step(command_w, rise_k), self.estimator
        for index in range(len(self.trackers)):
            tracker = self.trackers[index]
            significant_k = estimator.correction_k * estimator.significant_fraction
            tracker.step(command_w, self.model, self.residual, significant_k)
            self.variation_k, tolerance_k = tracker.offset_k, tolerance_k + tracker.tolerance_k
        if self.is_adaptive and self.model.surface.plant.is_spot_on_part:
            reading_rise_k = self.model.measured_c - self.ambient_c
            estimator.predict_error(reading_rise_k, self.tolerance, self.residual)
            self.correction_k = estimator.correction_k + self.variation_k
        self.residual.tolerance_k = tolerance_k + estimator.tolerance_k
