"""The PID controller.

With set-point r and reading y, both as rises above ambient, and period h:

    P = kp·(b·r − y)                        b weights the set-point
    D ← (Tf·D − kd·(y − y₋₁))/(Tf + h)      on the reading only: no derivative kick
    I ← I + ki·h·(r − y) + (h/Tt)·(accepted − u₋₁)
    u = P + I + D + kff·r

The last term of I is back-calculation anti-windup. It drives the output towards the accepted
command, which is u after the supervisor and the laser's limits. Steps of r can be filtered.
"""

import math
from copy import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ..base.arrays import Array
from ..base.errors import InputError
from ..jit import State
from ..sim.clock import to_tick
from ..sim.controller import SETPOINT_DESCRIPTION, Controller, ControllerSettings, Setpoint
from ..sim.process_model import ProcessModel
from ..sim.signals import Signals
from .feedback import FeedbackController, Feedforward
from .model_following import add_model_feedforward
from .robust_pi import SETPOINT_WEIGHT, design_robust_pi
from .step_filter import StepFilter, StepFilterTime, design_step_filter


class PidController(FeedbackController):
    kp: float
    ki_h: float  # ki·h
    kd_gain: float  # kd/(Tf + h)
    kd_decay: float  # Tf/(Tf + h)
    tracking_gain: float  # h/Tt
    setpoint_weight: float  # b
    kff: float
    ambient_c: float
    manual_ticks: int
    manual_power_w: float
    step_filter: StepFilter

    integral: State[float] = 0.0
    derivative: State[float] = 0.0
    previous_y: State[float] = math.nan
    previous_u: State[float] = 0.0

    def step(self, signals: Signals) -> float:
        if signals.tick < self.manual_ticks:
            self.track_output(signals.setpoint_c, signals.reading_c, self.manual_power_w)
            return self.manual_power_w
        reference_c = self.step_filter.filter_setpoint(signals.setpoint_c)
        return self.compute_output(reference_c, signals.reading_c, signals.accepted_w)

    def compute_output(self, setpoint_c: float, reading_c: float, accepted_w: float) -> float:
        r, y = setpoint_c - self.ambient_c, reading_c - self.ambient_c
        delta_y = 0.0 if math.isnan(self.previous_y) else y - self.previous_y
        proportional = self.kp * (self.setpoint_weight * r - y)
        self.derivative = self.kd_decay * self.derivative - self.kd_gain * delta_y
        anti_windup = self.tracking_gain * (accepted_w - self.previous_u)
        self.integral += self.ki_h * (r - y) + anti_windup
        u = proportional + self.derivative + self.kff * r + self.integral
        self.previous_y, self.previous_u = y, u
        return u

    def track_output(self, setpoint_c: float, reading_c: float, output_w: float) -> None:
        self.step_filter.restart_at(setpoint_c)
        untracked_w = self.compute_output(setpoint_c, reading_c, self.previous_u)
        self.integral += output_w - untracked_w
        self.previous_u = output_w

    def track_signals(self, signals: Signals) -> None:
        """After a laser-off move, the set-point appears as a step from the last reading."""
        if not self.ki_h:  # without integral action, tracking would leave a permanent offset
            self.step(signals)
        elif signals.is_laser_off:
            self.track_output(signals.reading_c, signals.reading_c, 0.0)
        else:
            self.track_output(signals.setpoint_c, signals.reading_c, signals.accepted_w)


MAX_GAIN = 1e9
Gain = Annotated[float, Field(ge=0, le=MAX_GAIN)]
Time = Annotated[float, Field(ge=1e-6, le=1e9)]


class PidSettings(ControllerSettings):
    """PID control. Without gains, a PI controller is designed for the nominal plant."""

    kind: Literal["pid"] = "pid"
    setpoint_c: Setpoint = Field(((0.0, 1100.0),), description=SETPOINT_DESCRIPTION)
    kp: Gain | None = Field(None, description="Proportional gain, W/K")
    ki: Gain | None = Field(None, description="Integral gain, W/(K·s)")
    kd: Gain | None = Field(None, description="Derivative gain, W·s/K")
    ti_s: Time | None = Field(None, description="Integral time kp/ki, s; instead of ki")
    td_s: Gain | None = Field(None, description="Derivative time kd/kp, s; instead of kd")
    derivative_filter_s: Time | None = Field(
        None,
        description="Time constant Tf of the derivative filter, s; "
        "default: kd/kp/10, at least one period",
    )
    tracking_s: Time | None = Field(
        None, description="Anti-windup time constant Tt, s, at least one period; default: kp/ki/2"
    )
    setpoint_weight: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Weight b of the set-point in the proportional term; "
        "default: 1, or 0.5 when self-tuned",
    )
    step_filter_s: StepFilterTime = None
    feedforward_w_k: Gain | Literal["model"] = Field(
        0.0,
        description='Feed-forward gain kff, W per K of set-point above ambient; "model" for '
        "1/(steady-state gain)",
    )
    feedforward: Feedforward = None
    start_power_w: Gain | None = Field(
        None, description="Constant power until start_s, followed by a bumpless transfer, W"
    )
    start_s: Gain = Field(0, description="Time at which closed-loop control starts, s")

    def find_validation_errors(self) -> dict[str, str]:
        errors = {}
        for time, gain in (("ti_s", "ki"), ("td_s", "kd")):
            if getattr(self, time) is not None and getattr(self, gain) is not None:
                errors[time] = f"give {gain} or {time}, not both"
            elif getattr(self, time) is not None and not self.kp:
                errors[time] = "requires kp > 0"
        if self.start_s and self.start_power_w is None:
            errors["start_s"] = "requires start_power_w, the power to hold until then"
        if self.kp is None and (self.ki, self.kd) != (None, None):
            errors["kp"] = "is required with ki or kd; give 0 for no proportional term"
        for key in ("feedforward_w_k", "start_power_w"):
            if self.feedforward and getattr(self, key) != PidSettings.model_fields[key].default:
                errors[key] = f'give {key} or feedforward = "model", not both'
        return errors

    def resolve_defaults(self, model: ProcessModel) -> PidSettings:
        if self.kp is None:
            model.require_response("give kp and ki")
            (kp, ki), weight = design_robust_pi(model), SETPOINT_WEIGHT
        else:
            kp, ki = self.kp, self.kp / self.ti_s if self.ti_s else self.ki or 0.0
            weight = 1.0
        kd = kp * self.td_s if self.td_s else self.kd or 0.0
        if max(kp, ki, kd) > MAX_GAIN:
            raise InputError(
                f"controller: the gains are kp = {kp:g}, ki = {ki:g} and kd = {kd:g}; "
                f"give gains of at most {MAX_GAIN:g}"
            )
        feedforward = self.feedforward_w_k
        if feedforward == "model":
            model.require_response("give feedforward_w_k as a number")
            feedforward = 1 / model.viewed_gain_k_w
        pid = replace(
            self,
            kp=kp,
            ki=ki,
            kd=kd,
            ti_s=None,
            td_s=None,
            feedforward_w_k=feedforward,
            setpoint_weight=weight if self.setpoint_weight is None else self.setpoint_weight,
        )
        has_own_start = self.feedforward or self._cancels_setpoint_terms
        if self.kp is None and self.step_filter_s is None and not has_own_start:
            filter_s = design_step_filter(pid, model)
            return replace(pid, step_filter_s=filter_s) if filter_s else pid
        return pid

    def build(self, model: ProcessModel) -> Controller:
        feedback = self.build_feedback(model)
        if self.feedforward:
            return add_model_feedforward(feedback, model, self.max_demand[0])
        return feedback

    def build_feedback(self, model: ProcessModel) -> PidController:
        """Return the controller without model feed-forward."""
        pid, h = self.resolve_defaults(model), model.period_s
        kp, ki, kd = pid.kp or 0.0, pid.ki or 0.0, pid.kd or 0.0
        filter_s = pid.derivative_filter_s or max(kd / kp / 10 if kp else 0.0, h)
        # Without integral action nothing winds up, and tracking would leave a permanent offset.
        tracking_s = max(pid.tracking_s or kp / ki / 2, h) if ki else math.inf
        return PidController(
            kp=kp,
            ki_h=ki * h,
            kd_gain=kd / (filter_s + h),
            kd_decay=filter_s / (filter_s + h),
            tracking_gain=h / tracking_s,
            setpoint_weight=pid.setpoint_weight or 0.0,
            kff=float(pid.feedforward_w_k),
            ambient_c=model.ambient_c,
            manual_ticks=0 if pid.start_power_w is None else to_tick(pid.start_s, h) + 1,
            manual_power_w=pid.start_power_w or 0.0,
            step_filter=StepFilter.from_time_constant(pid.step_filter_s, model),
        )

    def get_transfer_function(self, model: ProcessModel) -> tuple[Array, Array]:
        pid = self.build_feedback(model)
        integrator = np.array([1.0, -1.0 if pid.ki_h else 0.0])
        derivative_filter = np.array([1.0, -pid.kd_decay])
        denominator = np.convolve(integrator, derivative_filter)
        integral = pid.ki_h * np.append(derivative_filter, 0)
        derivative = pid.kd_gain * np.convolve([1, -1], integrator)
        return pid.kp * denominator + integral + derivative, denominator

    def get_preview_ticks(self, model: ProcessModel) -> int:
        return model.delay_ticks if self.feedforward else 0

    def get_tuning_ranges(self) -> dict[str, tuple[float, float]]:
        defaults = super().get_tuning_ranges()
        keys = ("kp", "ki", "kd", "step_filter_s")
        ranges = {key: bounds for key, bounds in defaults.items() if key in keys}
        if self.kp and not (self.feedforward or self._cancels_setpoint_terms):
            ranges["setpoint_weight"] = (0, 1)
        return ranges

    @property
    def _cancels_setpoint_terms(self) -> bool:
        """Whether the bumpless transfer absorbs kp·b·r and kff·r into the integral permanently."""
        return self.start_power_w is not None and self.setpoint_c[-1][0] <= self.start_s

    def get_warnings(self, model: ProcessModel) -> list[str]:
        """Report keys of the resolved settings that have no effect, or that `model` clamps."""
        reasons = {}
        if self.derivative_filter_s and not self.kd:
            reasons["derivative_filter_s"] = "without a derivative term; give kd or td_s"
        if self.tracking_s and not self.ki:
            reasons["tracking_s"] = "without an integral term; give ki or ti_s"
        has_own_weight = self.setpoint_weight not in (None, 1, SETPOINT_WEIGHT)
        if self._cancels_setpoint_terms:
            reason = "with start_power_w unless setpoint_c changes after start_s; remove it"
            reasons |= {"setpoint_weight": reason} if has_own_weight else {}
            reasons |= {"feedforward_w_k": reason} if self.feedforward_w_k else {}
            reasons |= {"step_filter_s": reason} if self.step_filter_s else {}
        if self.feedforward and has_own_weight:
            reasons["setpoint_weight"] = 'with feedforward = "model"; remove it'
        if self.feedforward and self.step_filter_s:
            reasons["step_filter_s"] = 'with feedforward = "model"; remove it'
        if self.kp == 0 and self.setpoint_weight not in (None, 1):
            reasons["setpoint_weight"] = "without a proportional term; give kp > 0"
        warnings = [
            f"controller.{key} = {getattr(self, key)} has no effect {reason}."
            for key, reason in reasons.items()
        ]
        if self.ki and self.tracking_s and self.tracking_s < model.period_s:
            warnings.append(
                f"controller.tracking_s = {self.tracking_s:g} is shorter than one period, "
                f"so period_s = {model.period_s:g} is used instead."
            )
        if self.start_power_w and self.start_power_w > model.max_power_w:
            warnings.append(
                f"controller.start_power_w = {self.start_power_w:g} is clamped to "
                f"laser.max_power_w = {model.max_power_w:g}."
            )
        return warnings
