"""A filter on the set-point's steps, and its design for a cold start.

Gains that reject disturbances well overshoot a step by about 10%, unless the laser's power limits
the rise. The filter (1 + τ·s/2)/(1 + τ·s) removes that without changing the feedback: half of a
step acts at once, and half through a lag. Ramps bypass it, so they are tracked as without it.
"""

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from ..base.arrays import Vector
from ..base.settings import Curve
from ..jit import Block, Buffer, State, get_compiled_method
from ..sim.dynamics import compute_decay_factors
from ..sim.laser import CommandLimits
from ..sim.plant import PlantSettings
from ..sim.process_model import ProcessModel
from .feedback import FeedbackController
from .predictor import count_ramp_ticks

MAX_OVERSHOOT = 0.02
"""A cold start that overshoots by at most this fraction of its rise is not filtered."""

LAGGED_FRACTION = 0.5
"""Lagging the whole step would add three times as much IAE."""

MAX_RAMP_K = 20
"""A larger change of the set-point in one tick is a step, also if it follows another change."""

SAMPLES_PER_DELAY, MAX_SAMPLE_COUNT = 16, 4000
"""The design samples the process at least this often in the delay of the loop, or at each tick."""

BISECTION_COUNT = 6

StepFilterTime = Annotated[
    float | None,
    Field(
        ge=0,
        le=1e9,
        description="Time constant of a lag on half of each set-point step, s; default: 0, or when "
        "self-tuned the minimum for which a cold start overshoots by at most 2%",
    ),
]


class StepFilter(Block):
    """Passes `lagged_fraction` of each step of the set-point through a first-order lag."""

    decay: float  # in one tick
    lagged_fraction: float
    reference_c: State[float]
    setpoint_c: State[float]
    is_changing: State[bool] = False

    @staticmethod
    def from_time_constant(
        filter_s: float | None, model: ProcessModel, lagged_fraction: float = LAGGED_FRACTION
    ) -> StepFilter:
        return StepFilter(
            decay=compute_decay_factors(filter_s or 0.0, model.period_s)[0],
            lagged_fraction=lagged_fraction,
            reference_c=model.ambient_c,
            setpoint_c=model.ambient_c,
        )

    def filter_setpoint(self, setpoint_c: float) -> float:
        """Return the reference, °C."""
        if self.decay == 0:
            return setpoint_c
        change_k = setpoint_c - self.setpoint_c
        is_ramp = self.is_changing and abs(change_k) <= MAX_RAMP_K
        self.reference_c += change_k if is_ramp else (1 - self.lagged_fraction) * change_k
        self.reference_c = setpoint_c + self.decay * (self.reference_c - setpoint_c)
        self.setpoint_c, self.is_changing = setpoint_c, change_k != 0
        return self.reference_c

    def restart_at(self, setpoint_c: float) -> None:
        """Set the state to that after a long time at `setpoint_c`."""
        self.reference_c, self.setpoint_c, self.is_changing = setpoint_c, setpoint_c, False


class _ColdStart(Block):
    """The nominal loop, within the laser's limits. The process is sampled every `stride` ticks."""

    feedback: FeedbackController
    step_filter: StepFilter
    limits: CommandLimits
    ambient_c: float
    stride: int
    reading_pulse: Vector
    viewed_pulse: Vector
    readings_k: Buffer[Vector]
    rises_k: Buffer[Vector]

    def compute_peak_k(self, rise_k: float) -> float:
        """Return the maximum rise after a step of the set-point by `rise_k`."""
        sample_count, command_w, peak_k = len(self.rises_k), 0.0, 0.0
        for index in range(sample_count):
            self.readings_k[index], self.rises_k[index] = 0.0, 0.0
        for index in range(sample_count):
            reading_c, mean_w = self.ambient_c + self.readings_k[index], 0.0
            for _ in range(self.stride):
                reference_c = self.step_filter.filter_setpoint(self.ambient_c + rise_k)
                requested_w = self.feedback.compute_output(reference_c, reading_c, command_w)
                command_w = self.limits.limit_command(requested_w, command_w)
                mean_w += command_w / self.stride
            peak_k = max(peak_k, self.rises_k[index])
            for age in range(sample_count - index - 1):
                self.readings_k[index + 1 + age] += self.reading_pulse[age] * mean_w
                self.rises_k[index + 1 + age] += self.viewed_pulse[age] * mean_w
        return peak_k


def limit_overshoot_k(plant: PlantSettings, rise_k: float, fraction: float) -> float:
    """Return `fraction` of `rise_k`, but near the melting point only half the distance to it."""
    melt_margin_k = plant.melting_c - plant.ambient_c - rise_k
    return min(fraction * rise_k, melt_margin_k / 2 if melt_margin_k > 0 else math.inf)


class _FeedbackSettings(Hashable, Protocol):
    @property
    def setpoint_c(self) -> Curve: ...

    def build_feedback(self, model: ProcessModel) -> FeedbackController: ...


@lru_cache(maxsize=256)
def design_step_filter(settings: _FeedbackSettings, model: ProcessModel) -> float | None:
    """Return the minimum time constant in s for a start to the first and to the highest set-point.

    None if no filter is needed. The gains of `settings` must be resolved.
    """
    feedback, ambient_c = settings.build_feedback(model), model.ambient_c
    rises_k = [value - ambient_c for _, value in settings.setpoint_c if value > ambient_c]
    if not rises_k:
        return None
    filter_ticks = max(_find_filter_ticks(feedback, model, k) for k in {rises_k[0], max(rises_k)})
    return float(f"{filter_ticks * model.period_s:.3g}") or None


def _find_filter_ticks(feedback: FeedbackController, model: ProcessModel, rise_k: float) -> float:
    # The peak follows the rise at full power, the laser's ramp, and several delays of the loop.
    full_power_ticks = (model.max_power_w * model.viewed_pulse.cumsum() < rise_k).sum()
    delay_ticks = int(model.reading_pulse.argmax()) + 2
    stride = max(delay_ticks // SAMPLES_PER_DELAY, 1)
    tick_count = 2 * full_power_ticks + 4 * count_ramp_ticks(model) + 30 * delay_ticks
    sample_count = int(min(tick_count / stride, MAX_SAMPLE_COUNT))

    def resample_pulse(pulse: Vector) -> Vector:
        ends = np.minimum(stride * np.arange(1, sample_count + 1), len(pulse))
        return np.asarray(np.diff(pulse.cumsum()[ends - 1], prepend=0))

    start = _ColdStart(
        feedback=feedback,
        step_filter=StepFilter.from_time_constant(0, model),
        limits=model.laser.build_limits(model.period_s),
        ambient_c=model.ambient_c,
        stride=stride,
        reading_pulse=resample_pulse(model.reading_pulse),
        viewed_pulse=resample_pulse(model.viewed_pulse),
        readings_k=np.empty(sample_count),
        rises_k=np.empty(sample_count),
    )
    compute_peak_k = get_compiled_method(start.compute_peak_k)

    def measure_overshoot_k(filter_ticks: float) -> float:
        start.step_filter.decay = compute_decay_factors(filter_ticks, 1)[0]
        peak_k = compute_peak_k(rise_k)
        start.reset()
        return peak_k - rise_k

    max_overshoot_k = limit_overshoot_k(model.plant, rise_k, MAX_OVERSHOOT)
    if measure_overshoot_k(0) <= max_overshoot_k:
        return 0.0
    short_ticks, long_ticks = delay_ticks / 4, stride * sample_count / 4
    if measure_overshoot_k(long_ticks) > max_overshoot_k:  # as with laser.min_power_w
        return 0.0
    for _ in range(BISECTION_COUNT):
        middle_ticks = math.sqrt(short_ticks * long_ticks)
        if measure_overshoot_k(middle_ticks) > max_overshoot_k / 2:  # a margin for model error
            short_ticks = middle_ticks
        else:
            long_ticks = middle_ticks
    return long_ticks
