"""Model-following control, the structure of `mpc`, `mrac` and `feedforward = "model"`.

A planner chooses the change Δw of a nominal model's input, so that the model follows the set-point.
A feedback law C acts on the difference between the model's reading ŷ and the reading y:

    Δu = Δw/ĝ + ΔC(ŷ − y)

ĝ is the estimated process gain. The model receives the part of Δu that was accepted, less ΔC, so C
is also an observer of the input disturbance w − u. Nothing winds up, and no offset remains if C has
integral action. For small signals the loop is that of C alone.

A program's feed-forward f knows the part's geometry, which the model does not. So once the model
has reached the set-point, a change of f replaces Δw/ĝ, and the model alone receives Δw.
"""

import math
from typing import ClassVar

from ..jit import Block, State
from ..sim.controller import Controller
from ..sim.process_model import ProcessModel
from ..sim.signals import Signals
from .feed_model import SUBNORMAL_OFFSET
from .feedback import FeedbackController
from .gain_estimator import GainEstimator, compute_adaptation_s, compute_dead_zone_k
from .plan_limits import PlanLimits
from .predictor import Predictor, count_peak_ticks, count_ramp_ticks
from .step_filter import StepFilter

GAIN_RANGE = (0.5, 2.0)
"""The limits of ĝ where it scales only Δw."""

SETTLED_FRACTION = 0.05
"""The model has reached the set-point if its recent errors are within this fraction of the rise."""


class Planner(Block, interface=True):
    """Steers the nominal model."""

    def plan_move(self, signals: Signals, predictor: Predictor, limits: PlanLimits) -> float:
        """Return the change of the model's input in this tick, W."""
        raise NotImplementedError


class ReferencePlanner(Planner):
    """Matches the model, at one future tick, to the set-point with its steps filtered."""

    step_filter: StepFilter
    index: int
    future_decay: float  # of the filter's lag, by that tick

    @staticmethod
    def from_model(model: ProcessModel, predictor: Predictor, lag_s: float) -> ReferencePlanner:
        # Before the pulse response's peak, or faster than the ramp limit, the input oscillates.
        tick_count = max(2 * count_peak_ticks(model), math.ceil(count_ramp_ticks(model) / 4))
        tick_count = min(tick_count, len(predictor.step_k_w))
        step_filter = StepFilter.from_time_constant(lag_s, model, lagged_fraction=1)
        future_decay = step_filter.decay ** (tick_count - 1)
        return ReferencePlanner(
            step_filter=step_filter, index=tick_count - 1, future_decay=future_decay
        )

    def plan_move(self, signals: Signals, predictor: Predictor, limits: PlanLimits) -> float:
        setpoint_k = limits.limit_setpoint(signals.preview_setpoint(predictor.delay_ticks))
        setpoint_c = limits.ambient_c + setpoint_k
        lag_k = self.step_filter.filter_setpoint(setpoint_c) - setpoint_c
        error_k = setpoint_k + self.future_decay * lag_k - predictor.predict_rise(self.index)
        move_w: float = error_k / predictor.step_k_w[self.index]
        return min(max(move_w, limits.min_first_w), limits.max_first_w)


class ModelFollowingController(Controller):
    trace_channels: ClassVar = ("reference_c", "gain_estimate", "disturbance_w")

    predictor: Predictor
    planner: Planner
    feedback: FeedbackController
    estimator: GainEstimator
    scales_feedback: bool  # whether ΔC is also divided by ĝ
    limits: PlanLimits
    ambient_c: float

    feedback_w: State[float] = 0.0  # C
    unplanned_w: State[float] = 0.0  # the command that leaves the model's input unchanged
    program_w: State[float] = 0.0  # the program's feed-forward in the previous tick
    model_error_k: State[float] = 0.0  # decaying peak hold of |set-point − model|
    reference_c: State[float] = math.nan
    gain_estimate: State[float] = 1.0
    disturbance_w: State[float] = 0.0

    @staticmethod
    def from_parts(
        model: ProcessModel,
        predictor: Predictor,
        planner: Planner,
        feedback: FeedbackController,
        limits: PlanLimits,
        estimator: GainEstimator | None = None,
    ) -> ModelFollowingController:
        """Return the controller. If an `estimator` is given, it also adapts the feedback."""
        adaptation_s = compute_adaptation_s(model)
        dead_zone_k = compute_dead_zone_k(model, adaptation_s)
        return ModelFollowingController(
            predictor=predictor,
            planner=planner,
            feedback=feedback,
            estimator=estimator
            or GainEstimator.from_model(model, adaptation_s, GAIN_RANGE, dead_zone_k),
            scales_feedback=estimator is not None,
            limits=limits,
            ambient_c=model.ambient_c,
        )

    def step(self, signals: Signals) -> float:
        reading_c = self.advance_model(signals)
        self.estimator.update_gain(signals, self.predictor.input_w)
        gain = self.gain_estimate = self.estimator.gain

        output_w = self.feedback.compute_output(self.ambient_c, reading_c, self.feedback_w)
        # This limit keeps the observer finite if the gains of C are unstable.
        max_w = self.limits.laser.max_w
        change_w = min(max(output_w - self.feedback_w, -max_w), max_w)
        self.feedback_w += change_w
        self.unplanned_w += change_w / gain if self.scales_feedback else change_w
        return signals.accepted_w + self.plan_output_change(signals)

    def plan_output_change(self, signals: Signals) -> float:
        """Return the change of the output, to which the program adds that of its feed-forward."""
        self.limits.update_power_limits(signals, self.unplanned_w, self.gain_estimate)
        self.limits.stop_heating(signals, self.predictor)
        move_w = self.planner.plan_move(signals, self.predictor, self.limits) / self.gain_estimate
        program_change_w = signals.feedforward_w - self.program_w
        self.program_w = signals.feedforward_w
        is_settled = self.model_error_k < SETTLED_FRACTION * (signals.setpoint_c - self.ambient_c)
        if is_settled and (program_change_w != 0 or signals.is_holding):
            self.unplanned_w += program_change_w - move_w
        return self.unplanned_w + move_w - signals.command_w - program_change_w

    def track_signals(self, signals: Signals) -> None:
        self.feedback.track_output(self.ambient_c, self.advance_model(signals), self.feedback_w)
        if signals.is_holding:
            self.plan_output_change(signals)
        self.program_w = signals.feedforward_w

    def advance_model(self, signals: Signals) -> float:
        """Apply the previous tick's command to the model, and return ambient + y − ŷ."""
        predictor = self.predictor
        predictor.advance_tick(signals, self.gain_estimate * (signals.command_w - self.unplanned_w))
        self.limits.update_temperature_limit(predictor.reading_k)
        self.unplanned_w = signals.command_w
        self.reference_c = self.ambient_c + predictor.present_k
        decayed_k = (1 - self.limits.confirmation_rate) * self.model_error_k + SUBNORMAL_OFFSET
        self.model_error_k = max(abs(signals.setpoint_c - self.reference_c), decayed_k)
        self.disturbance_w = predictor.input_w - signals.command_w
        return signals.reading_c - predictor.reading_k


def add_model_feedforward(
    feedback: FeedbackController, model: ProcessModel, max_setpoint_c: float
) -> Controller:
    """Return `feedback` with feed-forward from the set-point and the feed."""
    model.require_response("remove feedforward")
    predictor = Predictor.from_model(model)
    planner = ReferencePlanner.from_model(model, predictor, 0.0)
    limits = PlanLimits.from_model(model, max_setpoint_c)
    return ModelFollowingController.from_parts(model, predictor, planner, feedback, limits)
