"""Oscillations that a small-signal analysis misses, by simulating a start from ambient."""

import math
from copy import replace

import numpy as np

from ..base.arrays import Vector
from ..controllers.predictor import count_ramp_ticks
from ..jit import Block, Buffer, get_compiled_method
from ..runtime.resolution import ResolvedScenario
from ..sim.controller import Controller
from ..sim.laser import CommandLimits
from ..sim.motion import Motion
from ..sim.open_loop import OpenLoopModel
from ..sim.profile import Profile
from ..sim.signals import Signals
from .margins import LoopResponse

CYCLE_COUNT = 200
"""Length of a simulation, in periods of the phase crossover."""

MIN_TICKS, MAX_TICKS = 2000, 200_000

MIN_AMPLITUDE = 0.01
"""The minimum rms of a limit cycle, as a fraction of the maximum power."""

MIN_PERSISTENCE = 0.9
"""The minimum ratio of a limit cycle's rms in the last quarter to that in the quarter before."""

MARGIN_FRACTION = 0.97
"""A limit cycle is sought up to this fraction of the gain margin; beyond it, decay is too slow."""

BISECTION_COUNT = 9


class _FrozenLoop(Block):
    """The loop at one operating point, without noise or a supervisor."""

    controller: Controller
    signals: Signals
    limits: CommandLimits
    process: OpenLoopModel
    power_gain: float
    error_gain: float
    commands_w: Buffer[Vector]

    def run(self) -> None:
        signals = self.signals
        for index in range(len(self.commands_w)):
            error_k = signals.setpoint_c - self.process.filtered_c
            signals.reading_c = signals.setpoint_c - self.error_gain * error_k
            requested_w = self.controller.step(signals)
            signals.command_w = self.limits.limit_command(requested_w, signals.command_w)
            signals.accepted_w = signals.command_w
            self.commands_w[index] = signals.command_w
            self.process.step(self.power_gain * signals.command_w)
            signals.tick += 1


def has_limit_cycle(
    scenario: ResolvedScenario, loop: LoopResponse, gain: float = 1.0, has_ramp_limit: bool = True
) -> bool:
    """Return whether the command keeps oscillating, with the loop's gain multiplied by `gain`."""
    point, period_s = loop.point, scenario.period_s
    model, margins = point.model, loop.margins
    cycle_s = 1 / (margins["gain_margin_at_hz"] or margins["crossover_hz"] or math.inf)
    cycle_ticks = max(cycle_s / period_s, count_ramp_ticks(model) / 2)
    tick_count = int(np.clip(CYCLE_COUNT * cycle_ticks, MIN_TICKS, MAX_TICKS))
    laser = model.laser if has_ramp_limit else replace(model.laser, ramp_w_s=None)

    signals = Signals.from_ambient(model.ambient_c, period_s)
    signals.setpoint_c, signals.position_mm = point.target_c, point.position_mm
    signals.feed_mm_s = point.feed_mm_s or 0.0
    signals.feeds = Profile.from_times(((0.0, signals.feed_mm_s),), period_s)
    motion = Motion.from_settings(point.plant.feed, period_s)
    plant = point.plant.build(period_s, motion)
    frozen = _FrozenLoop(
        controller=scenario.controller.build(scenario.process_model),
        signals=signals,
        limits=laser.build_limits(period_s),
        process=OpenLoopModel.from_settings(point.plant, plant, motion, laser, model.sensor),
        power_gain=point.power_gain,
        error_gain=gain * point.optical_gain * point.controller_gain,
        commands_w=np.zeros(tick_count),
    )
    try:
        get_compiled_method(frozen.run)()
    finally:
        frozen.close()
    if not np.isfinite(frozen.commands_w).all():
        return True
    earlier_w, last_w = (_remove_trend(part) for part in np.array_split(frozen.commands_w, 4)[2:])
    min_rms_w = max(MIN_AMPLITUDE * laser.max_power_w, MIN_PERSISTENCE * earlier_w.std())
    return bool(last_w.std() > min_rms_w and np.count_nonzero(np.diff(last_w > 0)) > 3)


def _remove_trend(values: Vector) -> Vector:
    """Return `values` less their regression line. Importing `scipy.signal` would take longer."""
    x = np.linspace(-1, 1, len(values))
    return np.asarray(values - values.mean() - x * (x @ values) / (x @ x))


def find_equivalent_gain(scenario: ResolvedScenario, loop: LoopResponse) -> float | None:
    """Return the gain of a nonlinear plant in a limit cycle, relative to its small-signal gain.

    It is the gain margin over the lowest factor that sustains a limit cycle; None if none does.
    """
    gain_margin = loop.margins["gain_margin"]
    if not (loop.is_stable and gain_margin and gain_margin > 1):
        return None
    stable, oscillating = 0.05 * gain_margin, MARGIN_FRACTION * gain_margin
    if not has_limit_cycle(scenario, loop, oscillating, has_ramp_limit=False):
        return None
    for index in range(BISECTION_COUNT):
        # The verdict depends on the factor 1, so that is tested itself.
        gain = 1.0 if index == 0 and stable < 1 < oscillating else math.sqrt(stable * oscillating)
        if has_limit_cycle(scenario, loop, gain, has_ramp_limit=False):
            oscillating = gain
        else:
            stable = gain
    return float(gain_margin / math.sqrt(stable * oscillating))
