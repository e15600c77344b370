"""Estimation of the process gain g, relative to the nominal plant's.

The feedback keeps the reading equal to that of a reference model with the input w. The command u
then satisfies g·u = w. With both low-pass filtered, the normalised gradient law is

    ĝ ← project(ĝ + α·deadzone(w − ĝ·u)·u/(u² + u₀²))

The dead zone exceeds the noise of u, and the projection keeps ĝ within its limits.
"""

import math

from ..jit import Block, State
from ..sim.process_model import ProcessModel
from ..sim.signals import Signals
from .feed_model import SUBNORMAL_OFFSET

DEAD_ZONE_SIGMAS = 4

RELATIVE_DEAD_ZONE = 0.01
"""Part of the dead zone in proportion to w, for the laser's noise and the model's error."""

MIN_POWER_FRACTION = 0.005
"""u₀, as a fraction of the maximum power. Below it the adaptation slows down."""


class GainEstimator(Block):
    """Adapts ĝ while the reading is a measurement within the sensor's range."""

    rate: float  # α, which is also the gain of the low-pass filters
    dead_zone_w: float
    min_power_w: float  # u₀
    min_gain: float
    max_gain: float
    min_reading_c: float
    max_reading_c: float

    gain: State[float] = 1.0
    input_w: State[float] = 0.0
    command_w: State[float] = 0.0

    @staticmethod
    def from_model(
        model: ProcessModel,
        adaptation_s: float,
        gain_range: tuple[float, float],
        dead_zone_k: float,
    ) -> GainEstimator:
        return GainEstimator(
            rate=-math.expm1(-2 * model.period_s / adaptation_s),
            dead_zone_w=dead_zone_k / model.viewed_gain_k_w,
            min_power_w=MIN_POWER_FRACTION * model.max_power_w,
            min_gain=gain_range[0],
            max_gain=gain_range[1],
            min_reading_c=model.sensor.range_c[0],
            max_reading_c=model.sensor.range_c[1],
        )

    def update_gain(self, signals: Signals, input_w: float) -> None:
        """Adapt to the previous tick's command, and the model's `input_w` in that tick."""
        # The supervisor replaces a reading that it rejects by an estimate.
        is_measured = signals.is_measurement_valid and signals.reading_c == signals.filtered_c
        if not (is_measured and self.min_reading_c < signals.measured_c < self.max_reading_c):
            return
        self.input_w += self.rate * (input_w + SUBNORMAL_OFFSET - self.input_w)
        self.command_w += self.rate * (signals.command_w + SUBNORMAL_OFFSET - self.command_w)
        error_w = self.input_w - self.gain * self.command_w
        dead_zone_w = self.dead_zone_w + RELATIVE_DEAD_ZONE * abs(self.input_w)
        error_w -= min(max(error_w, -dead_zone_w), dead_zone_w)
        if error_w != 0 and signals.command_w > 0:
            norm = self.command_w * self.command_w + self.min_power_w * self.min_power_w
            gain = self.gain + self.rate * error_w * self.command_w / norm
            self.gain = min(max(gain, self.min_gain), self.max_gain)


def compute_adaptation_s(model: ProcessModel) -> float:
    """Return a time constant for ĝ that is several times the feedback's."""
    return float(f"{4 * model.period_s * (int(model.reading_pulse.argmax()) + 5):.4g}")


def compute_dead_zone_k(model: ProcessModel, adaptation_s: float) -> float:
    """Return a bound on the temperature error that the sensor causes in the filtered command."""
    noise_k = model.noise_k * math.sqrt(model.period_s / adaptation_s)
    return float(f"{DEAD_ZONE_SIGMAS * noise_k + model.sensor.quantum_k / 2:.4g}")
