"""Model-reference adaptive control: model following, with all of Δu divided by the gain estimate.

    Δu = (Δw + ΔC(ŷ − y))/ĝ

The reference model is a first-order lag of the set-point, and w is the input that makes the nominal
plant follow it. C is the self-tuned PI controller. When ĝ equals the process gain, the loop is the
nominal one. `gain_estimator` states the adaptive law.
"""

from copy import replace
from typing import Literal

from pydantic import Field

from ..base.arrays import Array
from ..sim.controller import SETPOINT_DESCRIPTION, Controller, ControllerSettings, Setpoint
from ..sim.process_model import ProcessModel
from .gain_estimator import GainEstimator, compute_adaptation_s, compute_dead_zone_k
from .model_following import ModelFollowingController, ReferencePlanner
from .pid import Gain, PidSettings, Time
from .plan_limits import PlanLimits
from .predictor import Predictor, count_rise_ticks
from .robust_pi import design_robust_pi


def compute_reference_s(model: ProcessModel, setpoint_c: float) -> float:
    """Return a time constant that a process of half the gain can follow in moderate steps.

    It is a quarter of the time in which half power reaches the set-point, or 63% of its final rise.
    """
    rises_k = model.max_power_w / 2 * model.viewed_pulse[model.delay_ticks :].cumsum()
    tick_count = 1 + int((rises_k < setpoint_c - model.ambient_c).sum())
    return float(f"{min(tick_count, count_rise_ticks(model)) * model.period_s / 4:.4g}")


class MracSettings(ControllerSettings):
    """Model-reference adaptive control, which adapts to the gain of the process."""

    kind: Literal["mrac"] = "mrac"
    setpoint_c: Setpoint = Field(((0.0, 1100.0),), description=SETPOINT_DESCRIPTION)
    reference_s: Time | None = Field(
        None,
        description="Time constant of the reference model, s; "
        "default: a quarter of the nominal plant's rise time",
    )
    adaptation_s: Time | None = Field(
        None,
        description="Time constant of the adaptation, s; default: several times the loop's delay",
    )
    dead_zone_k: Gain | None = Field(
        None,
        description="Mean error below which the gain does not adapt, besides 1% of the rise, K; "
        "default: from the sensor's noise and quantisation",
    )
    min_gain: float = Field(
        0.4, ge=0.01, le=1, description="Minimum estimate of the gain, relative to nominal"
    )
    max_gain: float = Field(
        4.0, ge=1, le=100, description="Maximum estimate of the gain, relative to nominal"
    )
    kp: Gain | None = Field(
        None, description="Proportional gain for the nominal plant, W/K; default: self-tuned"
    )
    ki: Gain | None = Field(
        None, description="Integral gain for the nominal plant, W/(K·s); default: self-tuned"
    )

    def find_validation_errors(self) -> dict[str, str]:
        if (self.kp is None) != (self.ki is None):
            return {"kp" if self.kp is None else "ki": "give both kp and ki, or neither"}
        if self.ki == 0:
            return {"ki": "must be above 0, since the adaptation uses the integral action"}
        return {}

    def _design_feedback(self, model: ProcessModel) -> PidSettings:
        kp, ki = design_robust_pi(model) if self.kp is None else (self.kp, self.ki)
        return PidSettings(kp=kp, ki=ki)

    def resolve_defaults(self, model: ProcessModel) -> MracSettings:
        model.require_response('use kind = "pid" with kp and ki')
        feedback = self._design_feedback(model)
        adaptation_s = self.adaptation_s or compute_adaptation_s(model)
        dead_zone_k = compute_dead_zone_k(model, adaptation_s)
        return replace(
            self,
            reference_s=self.reference_s or compute_reference_s(model, self.max_demand[0]),
            adaptation_s=adaptation_s,
            dead_zone_k=dead_zone_k if self.dead_zone_k is None else self.dead_zone_k,
            kp=feedback.kp,
            ki=feedback.ki,
        )

    def build(self, model: ProcessModel) -> Controller:
        mrac, predictor = self.resolve_defaults(model), Predictor.from_model(model)
        estimator = GainEstimator.from_model(
            model, mrac.adaptation_s or 0.0, (mrac.min_gain, mrac.max_gain), mrac.dead_zone_k or 0.0
        )
        planner = ReferencePlanner.from_model(model, predictor, mrac.reference_s or 0.0)
        feedback = mrac._design_feedback(model).build_feedback(model)
        limits = PlanLimits.from_model(
            model, self.max_demand[0], gain_error=min(mrac.max_gain, 2) - 1
        )
        return ModelFollowingController.from_parts(
            model, predictor, planner, feedback, limits, estimator
        )

    def get_transfer_function(self, model: ProcessModel) -> tuple[Array, Array]:
        """Return C, which is the controller for ĝ = 1."""
        return self._design_feedback(model).get_transfer_function(model)

    def get_preview_ticks(self, model: ProcessModel) -> int:
        return model.delay_ticks

    def get_tuning_ranges(self) -> dict[str, tuple[float, float]]:
        ranges = super().get_tuning_ranges()
        return {key: ranges[key] for key in ("kp", "ki", "reference_s") if key in ranges}
