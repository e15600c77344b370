"""How long a log depends on the unknown power before its first row."""

import numpy as np

from ..base.arrays import Array
from ..sim.process_model import ProcessModel
from .datasets import Dataset
from .noise import estimate_white_noise
from .resampling import STEADY_TICKS, find_steady_power

NOISE_FRACTION, MIN_FRACTION = 0.1, 2e-4
"""An error below either fraction, of the noise or of the signal, is negligible."""

MAX_STEADY_CHANGE = 1.0
"""In standard deviations of the noise; about two standard errors of the fitted change."""


def _has_initial_trend(values: Array) -> bool:
    values, times = values[:STEADY_TICKS], np.linspace(-0.5, 0.5, STEADY_TICKS)
    change, mean = np.polyfit(times, values, 1)
    noise = np.std(values - change * times)
    return bool(abs(change) > MAX_STEADY_CHANGE * noise + MIN_FRACTION * abs(mean))


def count_uncertain_ticks(dataset: Dataset, process: ProcessModel, gain_bound: float) -> int:
    """Return the number of logged ticks that `process` cannot predict after an unsteady hot start.

    Two histories bound the heat that the first reading implies: full power until just now, which
    decays fastest, and full power until longer ago, which decays slowest. `gain_bound` is the
    model's relative error, which also scales that heat.
    """
    if not dataset.lead_ticks:
        return 0
    head_k = dataset.temperature_c[dataset.lead_ticks :][:20_000] - dataset.ambient_c
    # A controller can hold the reading while the power still drifts.
    signals = (head_k, dataset.power_w[dataset.lead_ticks :])
    if find_steady_power(dataset) is not None and not any(map(_has_initial_trend, signals)):
        return 0
    max_power_w = max(process.max_power_w, float(dataset.power_w.max()))
    step_k = max_power_w * np.maximum.accumulate(np.append(0, process.temperature_pulse.cumsum()))
    rise_k = np.fmax(step_k[-1] * dataset.power_w[0] / max_power_w, head_k[0])
    ticks = np.arange(len(step_k))

    def shift_step(level_k: float) -> Array:
        """Return the step response from the time at which it reaches `level_k`."""
        return np.interp(ticks + np.interp(level_k, step_k, ticks), ticks, step_k)

    fastest_k, slowest_k = shift_step(rise_k) - step_k, step_k[-1] - shift_step(step_k[-1] - rise_k)
    error_k = np.abs(slowest_k - fastest_k) + gain_bound * slowest_k
    negligible_k = max(
        NOISE_FRACTION * estimate_white_noise(head_k), MIN_FRACTION * np.nanmax(head_k)
    )
    return int(np.flatnonzero(error_k > negligible_k).max(initial=-1)) + 1
