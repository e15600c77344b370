"""The bound on the residual that a model's known error allows."""

import math

from ..jit import Block, State

ERROR_DECAY_S = 0.7
"""Time constant with which a model's error is assumed to decay after a change of power."""


class PowerActivity(Block):
    """The recent change of power: a decaying peak hold of the command's distance from its mean."""

    decay: float
    mean_w: State[float] = 0.0
    held_w: State[float] = 0.0

    @staticmethod
    def from_settings(period_s: float) -> PowerActivity:
        return PowerActivity(decay=math.exp(-period_s / ERROR_DECAY_S))

    def step(self, command_w: float) -> float:
        deviation_w = command_w - self.mean_w
        self.mean_w = command_w - self.decay * deviation_w
        self.held_w = max(abs(deviation_w), self.decay * self.held_w)
        return self.held_w


class ResidualTolerance(Block):
    """tolerance = noise_k + steady_k + transient_k_w·activity + extrapolation_k_w·excess
    + uncertainty·rise
    """

    noise_k: float
    steady_k: float
    transient_k_w: float
    max_trained_w: float
    extrapolation_k_w: float
    uncertainty: float
    activity: PowerActivity
    held_rise_k: State[float] = 0.0  # decaying peak hold of the model's rise above ambient
    held_excess_w: State[float] = 0.0  # likewise, of the command above `max_trained_w`
    known_error_k: State[float] = 0.0

    def step(self, command_w: float, rise_k: float) -> float:
        self.held_rise_k = max(rise_k, self.activity.decay * self.held_rise_k)
        self.known_error_k = self.steady_k
        if self.transient_k_w:
            self.known_error_k += self.transient_k_w * self.activity.step(command_w)
        if self.extrapolation_k_w:
            excess_w = command_w - self.max_trained_w
            self.held_excess_w = max(excess_w, self.activity.decay * self.held_excess_w)
            self.known_error_k += self.extrapolation_k_w * self.held_excess_w
        return self.noise_k + (self.known_error_k + self.uncertainty * self.held_rise_k)
