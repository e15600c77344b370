"""The signals that the components of the loop exchange during one tick."""

import math
from typing import ClassVar

from ..jit import Block, State
from .profile import Profile

NO_SETPOINT = ((0.0, math.nan),)


class Signals(Block):
    """The current value of each signal. Until the laser accepts a new one, `command_w` is the
    accepted command of the previous tick."""

    trace_channels: ClassVar = (
        *("setpoint_c", "command_w", "power_w", "temperature_c", "measured_c", "filtered_c"),
        *("model_c", "residual_k", "alarm", "position_mm", "heat_w"),
    )

    period_s: float
    setpoints: Profile  # °C
    feeds: Profile  # mm/s

    tick: State[int] = 0
    setpoint_c: State[float] = math.nan
    is_on_schedule: State[bool] = True  # `setpoint_c` is that of `setpoints`
    position_mm: State[float] = 0.0  # of the axis, along the path
    feed_mm_s: State[float] = 0.0  # as programmed
    feedforward_w: State[float] = 0.0  # the program adds it to the controller's output
    max_power_w: State[float] = math.inf  # the lower of the laser's and the program's limit
    is_laser_off: State[bool] = False  # by the program
    is_holding: State[bool] = False  # by the program

    temperature_c: State[float]  # the true temperature at the viewing spot
    measured_c: State[float] = math.nan
    is_measurement_valid: State[bool] = True
    filtered_c: State[float] = math.nan
    reading_c: State[float] = math.nan  # the controller's input: `filtered_c`, or an estimate

    requested_power_w: State[float] = 0.0  # the controller's output
    command_w: State[float] = 0.0  # after the program, the supervisor and the laser's limits
    accepted_w: State[float] = 0.0  # `command_w` less what the program added, for anti-windup
    power_w: State[float] = 0.0  # after the laser's dynamics, noise and faults
    heat_w: State[float] = 0.0  # after faults of the surface

    model_c: State[float] = math.nan
    residual_k: State[float] = math.nan
    alarm: State[float] = 0.0

    @staticmethod
    def from_ambient(ambient_c: float, period_s: float = 0.01) -> Signals:
        """Return the signals before the first tick, without a set-point or a feed."""
        return Signals(
            temperature_c=ambient_c,
            period_s=period_s,
            setpoints=Profile.from_times(NO_SETPOINT, period_s),
            feeds=Profile.from_times(((0.0, 0.0),), period_s),
        )

    def preview_setpoint(self, ticks_ahead: int) -> float:
        """Return the set-point that is scheduled for `ticks_ahead` ticks from now."""
        if len(self.setpoints.values) == 1 or not self.is_on_schedule:
            return self.setpoint_c
        return self.preview_profile(self.setpoints, ticks_ahead)

    def preview_feed(self, ticks_ahead: int) -> float:
        """Return the feed that is scheduled for `ticks_ahead` ticks from now, in mm/s."""
        return self.preview_profile(self.feeds, ticks_ahead)

    def preview_profile(self, profile: Profile, ticks_ahead: int) -> float:
        """Return a future value of `profile`. The position is extrapolated at the current feed."""
        if profile.is_by_position:
            travel_mm = ticks_ahead * self.feed_mm_s * self.period_s
            return profile.evaluate_at(self.position_mm + travel_mm)
        return profile.evaluate_at(float(self.tick + ticks_ahead))
