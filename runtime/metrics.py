"""Control metrics of a run. All are of the true temperature, not of the reading."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Array
from ..jit import (
    compile_inline_kernel,
    compile_inline_vector_kernel,
    compile_kernel,
    compile_vector_kernel,
)
from ..scenarios.summary import (
    DisturbanceMetrics,
    RampMetrics,
    RunMetrics,
    StepMetrics,
    WindowMetrics,
)
from ..sim.clock import to_seconds
from ..sim.trace import Trace
from .segments import Window, find_segments

type WindowValues = tuple[float, float, float, float, float, float, float, float]
"""Band, sum of |error|, offset, ripple, settling tick, overshoot, excursion and rise in ticks. The
settling tick and the rise are infinite if they are never reached."""

MAX_RAMPS_IN_TRANSIENT = 50
SETTLING_BAND = 0.02
MIN_BAND_SIGMAS = 4
"""Lower bound on the band, in standard deviations of the sensor's noise. The loop transfers about
two thirds of that noise to the part, which would leave a narrower band by chance."""


@compile_kernel
def _find_settling_tick(error_k: Array, band_k: float) -> int:
    """Return the tick from which the temperature stays in the band, or −1.

    An oscillation may end inside the band by chance, so the final interval in the band must be the
    longest one, and last a tenth of the window.
    """
    entry_tick = max_length = 0
    for tick in range(len(error_k)):
        if abs(error_k[tick]) > band_k:
            max_length = max(max_length, tick - entry_tick)
            entry_tick = tick + 1
    length = len(error_k) - entry_tick
    return entry_tick if length > max_length and 10 * length >= len(error_k) else -1


@compile_inline_kernel
def _find_crossing(error_k: Array, level_k: float, direction: float) -> float:
    """Return the interpolated tick at which the error first reaches `level_k`, or NaN."""
    for tick in range(len(error_k)):
        excess_k = error_k[tick] - level_k
        if direction * excess_k >= 0:
            fraction = excess_k / (error_k[tick] - error_k[tick - 1]) if tick else 0.0
            return float(tick - fraction)
    return math.nan


@compile_vector_kernel
def sum_magnitudes(error_k: Array) -> float:
    total = 0.0
    for tick in range(len(error_k)):
        total += abs(error_k[tick])
    return total


@compile_inline_vector_kernel
def _measure_steady_state(error_k: Array, power_w: Array) -> tuple[float, float]:
    """Return the mean error, and the rms of the power about its least-squares line."""
    count = len(power_w)
    centre, error_sum, total, moment, square_sum = (count - 1) / 2, 0.0, 0.0, 0.0, 0.0
    for tick in range(count):
        value = power_w[tick] - power_w[0]
        error_sum += error_k[tick]
        total += value
        moment += value * (np.int32(tick) - centre)  # SIMD converts only 32-bit integers
        square_sum += value * value
    if count < 3:
        return error_sum / count, 0.0
    trend = total * total / count + 12 * moment * moment / (count * (count * count - 1.0))
    return error_sum / count, math.sqrt(max(square_sum - trend, 0.0) / count)


@compile_kernel
def compute_band(size_k: float, noise_k: float) -> float:
    """Return the half-width of the settling band after a change of `size_k`."""
    return max(SETTLING_BAND * abs(size_k), MIN_BAND_SIGMAS * noise_k)


@compile_kernel
def measure_window(
    error_k: Array, power_w: Array, response_ticks: int, band_k: float, step_k: float
) -> WindowValues:
    """Measure a window, of which all but the first `response_ticks` count only for the IAE.

    `step_k` is the size of the set-point step at its start, or NaN.
    """
    response_k = error_k[:response_ticks]
    settling_tick = _find_settling_tick(response_k, band_k)
    first = max(response_ticks // 2, settling_tick)
    offset_k, ripple_w = _measure_steady_state(response_k[first:], power_w[first:response_ticks])
    min_k = max_k = response_k[0]
    for tick in range(response_ticks):
        min_k, max_k = min(min_k, response_k[tick]), max(max_k, response_k[tick])
    rise_ticks, direction = math.nan, -1.0 if step_k < 0 else 1.0
    if not math.isnan(step_k):
        rise_ticks = _find_crossing(response_k, -0.1 * step_k, direction)
        rise_ticks -= _find_crossing(response_k, -0.9 * step_k, direction)
    return (
        band_k,
        sum_magnitudes(error_k),
        offset_k,
        ripple_w,
        math.inf if settling_tick < 0 else float(settling_tick),
        max(max_k if direction > 0 else -min_k, 0.0),
        max_k if abs(max_k) > abs(min_k) else min_k,
        math.inf if math.isnan(rise_ticks) else rise_ticks,
    )


def _to_optional(value: Any) -> Any:
    """Return None for infinity, which JSON lacks. An array over the runs of a batch is kept."""
    return None if isinstance(value, float) and value == math.inf else value


def _create_window_metrics(start: Any, values: Sequence[Any], period_s: float) -> Any:
    """Return the metrics that all kinds of window share."""
    return WindowMetrics(
        time_s=to_seconds(start, period_s),
        band_k=values[0],
        iae_k_s=values[1] * period_s,
        offset_k=values[2],
        ripple_w=values[3],
    )


def create_step_metrics(
    start: Any, from_c: Any, to_c: Any, values: Sequence[Any], period_s: float
) -> StepMetrics:
    """Return the entry of a step at the tick `start`, from the `values` of `measure_window`."""
    metrics: StepMetrics = _create_window_metrics(start, values, period_s)
    metrics["settling_s"] = _to_optional(to_seconds(values[4], period_s))
    metrics["from_c"], metrics["to_c"] = from_c, to_c
    metrics["rise_s"], metrics["overshoot_k"] = _to_optional(values[7] * period_s), values[5]
    return metrics


def create_disturbance_metrics(
    start: Any, values: Sequence[Any], period_s: float
) -> DisturbanceMetrics:
    """Return the entry of a fault at the tick `start`, from the `values` of `measure_window`."""
    metrics: DisturbanceMetrics = _create_window_metrics(start, values, period_s)
    metrics["recovery_s"] = _to_optional(to_seconds(values[4], period_s))
    metrics["excursion_k"] = values[6]
    return metrics


class _Evaluation(NamedTuple):
    """The signals of a run. `error_k` is 0 where there is no temperature to control."""

    error_k: Array
    setpoint_c: Array
    power_w: Array
    period_s: float

    def measure_window(self, window: Window, band_k: float, step_k: float = math.nan) -> Any:
        ticks, response_ticks = (
            slice(window.start, window.stop),
            window.response_stop - window.start,
        )
        return measure_window(
            self.error_k[ticks], self.power_w[ticks], response_ticks, band_k, step_k
        )

    def compute_ramp_metrics(self, window: Window, tracked: slice, band_k: float) -> RampMetrics:
        """Return a ramp's metrics. `tracked` is the ramp, less any step response at its start."""
        error_k, values = self.error_k[tracked], self.measure_window(window, band_k)
        metrics: WindowMetrics = _create_window_metrics(window.start, values, self.period_s)
        return RampMetrics(
            **metrics,
            end_s=to_seconds(tracked.stop - 1, self.period_s),
            from_c=float(self.setpoint_c[window.start]),
            to_c=float(self.setpoint_c[tracked.stop - 1]),
            tracking_error_k=math.sqrt(float(error_k @ error_k) / len(error_k)),
            max_error_k=float(max(error_k.min(), error_k.max(), key=abs)),
        )

    def end_at_ramp(self, window: Window, ramp_starts: Sequence[int], band_k: float) -> Window:
        """Return `window` up to the first ramp before which the temperature has settled."""
        first_index = bisect_right(ramp_starts, window.start)
        for tick in ramp_starts[first_index : first_index + MAX_RAMPS_IN_TRANSIENT]:
            if tick >= window.response_stop:
                break
            if _find_settling_tick(self.error_k[window.start : tick], band_k) >= 0:
                return Window(window.start, tick, tick)
        return window


def compute_metrics(
    trace: Trace, onsets: Sequence[int], noise_k: float, period_s: float, preview_ticks: int = 0
) -> RunMetrics:
    """Return metrics of the run, of each set-point step and ramp, and of each tick in `onsets`.

    A controller may anticipate a step by `preview_ticks`, which count only for the IAE.
    """
    setpoint_c, temperature_c = trace["setpoint_c"], trace["temperature_c"]
    metrics = RunMetrics(
        max_temperature_c=float(temperature_c.max()),
        energy_j=sum_magnitudes(trace["power_w"][:-1]) * period_s,
        iae_k_s=None,
        steps=[],
        ramps=[],
        disturbances=[],
    )
    if math.isnan(setpoint_c[0]):
        return metrics

    segments, noise_k = find_segments(trace, onsets, preview_ticks), float(noise_k)
    error_k = temperature_c - setpoint_c
    if not segments.is_controlled.all():
        error_k[~segments.is_controlled] = 0.0
    run = _Evaluation(error_k, setpoint_c, trace["power_w"], period_s)
    metrics["iae_k_s"] = sum_magnitudes(error_k) * period_s
    ramp_starts, transients = [start for start, _ in segments.ramps], []
    for tick, from_c in segments.steps.items():
        to_c = float(setpoint_c[tick])
        band_k = compute_band(to_c - from_c, noise_k)
        window = run.end_at_ramp(segments.get_window(tick), ramp_starts, band_k)
        values = run.measure_window(window, band_k, to_c - from_c)
        metrics["steps"].append(step := create_step_metrics(tick, from_c, to_c, values, period_s))
        transients.append(range(tick, tick + round((step["settling_s"] or 0) / period_s)))
    for tick in sorted(set(onsets)):
        band_k = compute_band(setpoint_c[tick] - temperature_c[0], noise_k)
        window = run.end_at_ramp(segments.get_window(tick), ramp_starts, band_k)
        values = run.measure_window(window, band_k)
        metrics["disturbances"].append(create_disturbance_metrics(tick, values, period_s))
    for (start, stop), next_start in zip(segments.ramps, [*ramp_starts[1:], None], strict=False):
        index = bisect_right(transients, start, key=lambda ticks: ticks.start) - 1
        first_tick = max(start, transients[index].stop) if index >= 0 else start
        if first_tick < stop:  # otherwise the ramp is part of a step response
            window = segments.get_window(start, stop - 1, next_start)
            band_k = compute_band(setpoint_c[start] - temperature_c[0], noise_k)
            metrics["ramps"].append(
                run.compute_ramp_metrics(window, slice(first_tick, stop), band_k)
            )
    return metrics
