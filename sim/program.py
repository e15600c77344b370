"""The program: set-point, feed-forward power, power limit and modes by position.

The request is u = c + t + f, with the controller's output c, the feed-forward power f, and a
transfer offset t. In a hold, c + t is constant. When the hold ends, t takes up the difference
from the controller's new output and then decays, so no controller causes a bump.
"""

import math
from enum import IntEnum
from typing import ClassVar

from ..jit import Block, State
from .profile import Profile
from .signals import Signals

AVERAGING_S = 0.1
"""Time constant of the mean output that a hold keeps, and of the transfer offset."""


class Mode(IntEnum):
    """The values of the trace channel `program_mode`."""

    CONTROL = 0
    HOLD = 1
    LASER_OFF = 2


class Program(Block):
    """Applies the program around the controller. Without `is_active`, it changes nothing."""

    trace_channels: ClassVar = ("feedforward_w", "program_mode")

    is_active: bool
    feedforwards: Profile  # W
    max_powers: Profile  # W
    modes: Profile
    averaging_gain: float

    feedforward_w: State[float] = 0.0
    program_mode: State[float] = 0.0
    was_holding: State[bool] = False
    output_w: State[float] = 0.0  # c + t, as accepted
    mean_output_w: State[float] = 0.0
    mean_step_w: State[float] = 0.0  # of |change of `output_w`| per tick
    transfer_w: State[float] = 0.0

    @staticmethod
    def from_profiles(
        feedforwards: Profile, max_powers: Profile, modes: Profile, period_s: float, is_active: bool
    ) -> Program:
        return Program(
            is_active=is_active,
            feedforwards=feedforwards,
            max_powers=max_powers,
            modes=modes,
            averaging_gain=-math.expm1(-period_s / AVERAGING_S),
        )

    def update_signals(self, signals: Signals) -> None:
        """Set the signals that depend on the position."""
        position_mm = signals.position_mm
        if signals.setpoints.is_by_position:
            signals.setpoint_c = signals.setpoints.evaluate_at(position_mm)
        self.program_mode = self.modes.evaluate_at(position_mm)
        signals.is_laser_off = self.program_mode == Mode.LASER_OFF.value
        signals.is_holding = self.program_mode == Mode.HOLD.value
        self.feedforward_w = (
            0.0 if signals.is_laser_off else self.feedforwards.evaluate_at(position_mm)
        )
        signals.feedforward_w = self.feedforward_w
        signals.max_power_w = self.max_powers.evaluate_at(position_mm)

    def compute_request(self, controller_output_w: float) -> float:
        """Return u. `controller_output_w` counts only in the mode CONTROL."""
        is_holding = self.program_mode == Mode.HOLD.value
        if self.program_mode == Mode.CONTROL.value:
            self.transfer_w -= self.averaging_gain * self.transfer_w
            if self.was_holding:
                self.transfer_w = self.output_w - controller_output_w
            output_w = controller_output_w + self.transfer_w
        else:
            self.transfer_w = 0.0
            if is_holding and not self.was_holding:
                # One noisy sample would bias the whole hold. The mean is held instead, but it
                # lags in a transient, so it stays within the noise of the last output.
                noise_w = 2 * self.mean_step_w
                self.mean_output_w = min(
                    max(self.mean_output_w, self.output_w - noise_w), self.output_w + noise_w
                )
            output_w = self.mean_output_w
        self.was_holding = is_holding
        return output_w + self.feedforward_w

    def accept_command(self, command_w: float) -> float:
        """Return the part of `command_w` that is the controller's."""
        output_w = command_w - self.feedforward_w
        if self.program_mode == Mode.CONTROL.value:
            step_w = abs(output_w - self.output_w)
            self.mean_step_w += self.averaging_gain * (step_w - self.mean_step_w)
            self.mean_output_w += self.averaging_gain * (output_w - self.mean_output_w)
        elif self.program_mode == Mode.LASER_OFF.value:
            self.mean_output_w, self.mean_step_w = 0.0, 0.0
        self.output_w = output_w
        return output_w - self.transfer_w
