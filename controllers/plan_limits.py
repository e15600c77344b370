"""The limits within which a planner may change the input of its model, in one tick.

The feedback corrects an error of the model's gain only after a delay. So the rise T of the model
keeps a margin for the part that the feedback has not yet confirmed:

    T + gain_error·(T − confirmed) ≤ maximum
"""

import math

from ..jit import Block, State
from ..sim.laser import CommandLimits
from ..sim.process_model import ProcessModel
from ..sim.signals import Signals
from .feed_model import SUBNORMAL_OFFSET
from .gain_estimator import DEAD_ZONE_SIGMAS, compute_adaptation_s
from .predictor import Predictor

GAIN_ERROR = 0.15
"""The fraction by which the gain may exceed the model's without violating the maximum."""

RELATIVE_EXCESS = 0.02
"""A reading exceeds the model's significantly by this fraction of the rise, besides its noise."""


class PlanLimits(Block):
    """Powers are changes of the model's input, and temperatures are rises above ambient."""

    laser: CommandLimits
    ambient_c: float
    limit_k: float  # the maximum
    gain_error: float
    confirmation_rate: float
    min_excess_k: float

    confirmed_k: State[float] = 0.0
    max_rise_k: State[float] = math.inf
    min_w: State[float] = 0.0
    max_w: State[float] = 0.0
    min_first_w: State[float] = 0.0  # in this tick, with the ramp limit
    max_first_w: State[float] = 0.0
    max_step_w: State[float] = 0.0  # between later ticks

    @staticmethod
    def from_model(
        model: ProcessModel,
        max_setpoint_c: float,
        max_temperature_c: float | None = None,
        gain_error: float = GAIN_ERROR,
    ) -> PlanLimits:
        """Return the limits. The default maximum is the melting point, if above the set-points."""
        if max_temperature_c is None:
            melting_c = model.plant.melting_c
            max_temperature_c = melting_c if melting_c > max_setpoint_c else math.inf
        return PlanLimits(
            laser=model.laser.build_limits(model.period_s),
            ambient_c=model.ambient_c,
            limit_k=max_temperature_c - model.ambient_c,
            gain_error=gain_error,
            confirmation_rate=-math.expm1(-2 * model.period_s / compute_adaptation_s(model)),
            min_excess_k=DEAD_ZONE_SIGMAS * model.noise_k + model.sensor.quantum_k,
        )

    def limit_setpoint(self, setpoint_c: float) -> float:
        """Return the rise that the model should have for `setpoint_c`."""
        return min(setpoint_c - self.ambient_c, self.max_rise_k)

    def update_temperature_limit(self, model_reading_k: float) -> None:
        error_k = model_reading_k + SUBNORMAL_OFFSET - self.confirmed_k
        self.confirmed_k += self.confirmation_rate * error_k
        if self.limit_k < math.inf:
            unconfirmed_k = max(self.limit_k - self.confirmed_k, 0.0)
            self.max_rise_k = self.limit_k - unconfirmed_k * self.gain_error / (1 + self.gain_error)

    def update_power_limits(self, signals: Signals, unplanned_w: float, gain: float) -> None:
        """Set the limits for the command `unplanned_w` + change/`gain`."""
        laser = self.laser
        max_w = max(min(laser.max_w, signals.max_power_w), laser.min_w)
        min_first_w = laser.limit_command(laser.min_w, signals.command_w)
        max_first_w = laser.limit_command(max_w, signals.command_w)
        self.min_w = gain * (laser.min_w - unplanned_w)
        self.max_w = gain * (max(max_w, min_first_w) - unplanned_w)
        self.min_first_w = gain * (min_first_w - unplanned_w)
        self.max_first_w = gain * (max_first_w - unplanned_w)
        self.max_step_w = gain * laser.max_step_w

    def stop_heating(self, signals: Signals, predictor: Predictor) -> None:
        """Forbid an increase if the process is ahead of the model, and about to overshoot.

        Otherwise a planner at full power would cancel the feedback, as when a fault clears.
        """
        setpoint_k = self.limit_setpoint(signals.preview_setpoint(predictor.delay_ticks))
        excess_k = signals.reading_c - self.ambient_c - predictor.reading_k
        is_significant = excess_k > self.min_excess_k + RELATIVE_EXCESS * abs(setpoint_k)
        if is_significant and predictor.predict_rise(0) + excess_k > setpoint_k:
            self.max_first_w = min(self.max_first_w, max(self.min_first_w, 0.0))
