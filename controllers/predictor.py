"""The nominal process as a predictor, in step-response form.

It holds the future temperatures under a constant input, and adds the step response s times each
change of the input. Beyond the horizon, a sum of exponentials continues s. It runs ahead of the
process by the dead time, so a prediction begins with the first tick that the input can affect.
"""

from functools import lru_cache

import numpy as np

from ..base.arrays import Array, Vector
from ..jit import Block, State
from ..sim.dynamics import Butterworth, Delay
from ..sim.process_model import ProcessModel
from ..sim.sensor import SensorLag
from ..sim.signals import Signals
from .feed_model import SUBNORMAL_OFFSET, FeedModel

MODE_COUNT = 12

MIN_HORIZON_TICKS, MAX_HORIZON_TICKS = 12, 4096

MAX_RISE_TICKS = 300
"""The horizon covers the step response's rise to 63% up to this number of ticks."""


class Predictor(Block):
    """Predicts the rise above ambient, and gives the reading that is expected now."""

    step_k_w: Vector  # s[j] is the response j + 1 ticks after the dead time
    poles: Vector
    weights: Vector
    feed: FeedModel
    delay: Delay
    lag: SensorLag
    filter: Butterworth
    delay_ticks: int
    feed_ticks: int  # the feed is previewed this far for the start of the horizon
    final_feed_ticks: int  # and this far for its end

    rises_k: State[Vector]  # at the nominal feed
    modes: State[Vector]
    input_w: State[float] = 0.0
    rise_k: State[float] = 0.0  # at the end of the dead time
    present_k: State[float] = 0.0
    reading_k: State[float] = 0.0
    # The feed's correction over the horizon is a parabola.
    correction_k: State[float] = 0.0
    correction_slope_k: State[float] = 0.0
    correction_curvature_k: State[float] = 0.0

    @staticmethod
    def from_model(model: ProcessModel, has_preview: bool = True) -> Predictor:
        step_k_w, poles, weights = fit_step_response(model)
        period_s, delay_ticks = model.period_s, model.delay_ticks
        return Predictor(
            step_k_w=step_k_w,
            poles=poles,
            weights=weights,
            feed=FeedModel.from_model(model),
            delay=Delay.from_settings(delay_ticks * period_s, period_s, 0.0),
            lag=model.sensor.build_lag(period_s, 0.0),
            filter=model.sensor.build_filter(period_s),
            delay_ticks=delay_ticks,
            feed_ticks=has_preview * delay_ticks,
            final_feed_ticks=has_preview * (delay_ticks + len(step_k_w) - 1),
            rises_k=np.zeros(len(step_k_w)),
            modes=np.zeros(MODE_COUNT),
        )

    def advance_tick(self, signals: Signals, change_w: float) -> None:
        """Move to the present tick. The input changed by `change_w` in the previous one."""
        self.input_w += change_w
        self.rise_k = self.rises_k[0] + self.step_k_w[0] * change_w + self.correction_k
        self.present_k = self.delay.step(self.rise_k)
        self.reading_k = self.filter.step(self.lag.step(self.present_k))

        last = len(self.rises_k) - 1
        for index in range(last):
            self.rises_k[index] = self.rises_k[index + 1] + self.step_k_w[index + 1] * change_w
        increment_k = self.step_k_w[last] * change_w
        for index in range(MODE_COUNT):
            self.modes[index] = self.poles[index] * self.modes[index] + change_w + SUBNORMAL_OFFSET
            increment_k += self.weights[index] * self.modes[index]
        self.rises_k[last] += increment_k

        self.feed.add_power(self.input_w)
        first_k = self.feed.add_feed(0, signals.preview_feed(self.feed_ticks))
        final_k = self.feed.add_feed(1, signals.preview_feed(self.final_feed_ticks))
        self.correction_slope_k, self.correction_k = first_k - self.correction_k, first_k
        self.correction_curvature_k = ((final_k - first_k) / last - self.correction_slope_k) / last

    def predict_rise(self, index: int) -> float:
        """Return the rise `index` + 1 ticks after the dead time, if the input stays constant."""
        slope_k = self.correction_slope_k + index * self.correction_curvature_k
        rise_k: float = self.rises_k[index] + self.correction_k + index * slope_k
        return rise_k


def count_peak_ticks(model: ProcessModel) -> int:
    """Return the number of ticks from the end of the dead time to the pulse response's peak."""
    return int(model.viewed_pulse.argmax()) + 1 - model.delay_ticks


def count_ramp_ticks(model: ProcessModel) -> float:
    """Return the number of ticks in which the command can cross the laser's range."""
    laser = model.laser
    return (laser.max_power_w - laser.min_power_w) / (laser.ramp_w_s or np.inf) / model.period_s


def count_rise_ticks(model: ProcessModel) -> int:
    """Return the number of ticks from the end of the dead time to 63% of the step response."""
    step = model.viewed_pulse[model.delay_ticks :].cumsum()
    return int(np.argmax(step >= 0.632 * step[-1])) + 1


@lru_cache(maxsize=64)
def fit_step_response(model: ProcessModel) -> tuple[Array, Array, Array]:
    """Return s over the horizon, and the poles and weights of the pulse response after it."""
    horizon = max(
        min(count_rise_ticks(model), MAX_RISE_TICKS),
        4 * count_peak_ticks(model),
        count_ramp_ticks(model),
    )
    horizon = int(np.clip(horizon, MIN_HORIZON_TICKS, MAX_HORIZON_TICKS))
    step = model.viewed_pulse[model.delay_ticks :].cumsum()
    step = np.pad(step, (0, max(4 * horizon - len(step), 0)), mode="edge")

    tail = step[horizon:] - step[horizon - 1]
    settling_ticks = np.argmax(np.abs(tail - tail[-1]) <= 1e-4 * step[-1])
    poles = np.exp(-1 / np.geomspace(horizon / 8, max(settling_ticks / 2, horizon), MODE_COUNT))
    ticks = np.unique(np.geomspace(1, len(tail), 200).astype(int))
    amplitudes = np.linalg.lstsq(1 - poles ** ticks[:, None], tail[ticks - 1], rcond=1e-6)[0]
    return step[:horizon].copy(), poles, amplitudes * (1 - poles)
