"""The compiled part of a batch: it runs groups of lanes, and reduces each run to a few numbers."""

import math
from typing import Any, NamedTuple

from ..base.arrays import Array, Cube, Indices, Matrix
from ..jit import compile_threaded_kernel
from ..jit.lanes import LANE_COUNT, run_lanes, seed_stream
from ..plants.green.surface_peak import search_ticks
from .lane_loop import (
    CHANNEL_COUNT,
    MAX_HEAT,
    MAX_TEMPERATURE,
    POWER,
    TEMPERATURE,
    TOTAL_COUNT,
)
from .metrics import compute_band, measure_window, sum_magnitudes

WINDOW_COLUMN_COUNT, RESULT_COUNT = 11, 3

ERROR_SUM, POWER_SUM, MELTS = range(RESULT_COUNT)
"""The columns of `LaneScores.results`. MELTS is 0 or 1, or −1 if melting is not checked."""

NOISE, PREVIEW_TICKS, MELTING_POINT, AMBIENT, ABSORPTIVITY, STEPS = range(6)
"""The columns of `LaneInputs.settings`. From STEPS on, they are the tick and the set-point of each
step, and then the number of rows."""


class LaneInputs(NamedTuple):
    """The runs of one job. They have the same layout, number of rows and melting probes."""

    kernel: int
    images: Indices  # a row for each distinct scenario
    settings: Matrix  # likewise
    image_indices: Indices  # of each run
    seeds: Indices
    streams: Indices  # a row for each random stream: its offset in an image, and its spawn key
    row_count: int
    fault_count: int
    heat_channel: int
    probe_ages: Indices
    probe_rises: Matrix
    max_excess_k_w: float  # of any probe's rise over the viewing spot's, per watt absorbed


class LaneScores(NamedTuple):
    """The first axis of each array is the run."""

    totals: Matrix  # the lane's output after its channels
    results: Matrix
    # First tick, from_c (NaN for a disturbance), to_c and the `WindowValues`; NaN if unused.
    windows: Cube


@compile_threaded_kernel
def _measure_windows(
    trace: Matrix, error_k: Array, fault_ticks: Array, settings: Array, windows: Matrix
) -> None:
    """Fill `error_k` and `windows`, as `compute_metrics` divides a run without ramps."""
    ambient_c = from_c = to_c = trace[TEMPERATURE, 0]
    count, start, column = 0, 0, STEPS
    while start < len(error_k):
        is_step, is_disturbance = start == settings[column], False
        if is_step:
            from_c, to_c, column = to_c, settings[column + 1], column + 2
        stop = int(settings[column])
        for index in range(0, len(fault_ticks), 2):
            is_disturbance |= fault_ticks[index] == start
            stop = int(fault_ticks[index]) if start < fault_ticks[index] < stop else stop
        response_ticks = stop - start
        if stop == settings[column] < len(error_k):
            response_ticks -= min(int(settings[PREVIEW_TICKS]), response_ticks // 2)
        window_k, temperature_c = error_k[start:stop], trace[TEMPERATURE][start:stop]
        for tick in range(len(window_k)):
            window_k[tick] = temperature_c[tick] - to_c
        for index in range(1 - is_step, 1 + is_disturbance):
            band_k = compute_band(to_c - (ambient_c if index else from_c), settings[NOISE])
            step_from_c, power_w = math.nan if index else from_c, trace[POWER][start:stop]
            values = measure_window(window_k, power_w, response_ticks, band_k, to_c - step_from_c)
            windows[count, 0], windows[count, 1], windows[count, 2] = start, step_from_c, to_c
            for value_index in range(len(values)):
                windows[count, 3 + value_index] = values[value_index]
            count += 1
        start = stop


@compile_threaded_kernel
def _has_melted(inputs: LaneInputs, settings: Array, totals: Array, heat_w: Array) -> bool:
    """Return whether the surface melts. A bound spares most runs the search."""
    margin_k = settings[MELTING_POINT] - totals[MAX_TEMPERATURE]
    if margin_k <= 0:
        return True
    if margin_k > inputs.max_excess_k_w * settings[ABSORPTIVITY] * totals[MAX_HEAT]:
        return False
    rise_k = (settings[MELTING_POINT] - settings[AMBIENT]) / settings[ABSORPTIVITY]
    return search_ticks(heat_w, inputs.probe_ages, inputs.probe_rises, rise_k, False)[0] >= 0


@compile_threaded_kernel
def _score_run(
    inputs: LaneInputs, scores: LaneScores, run: int, output: Array, error_k: Array
) -> None:
    size, settings = CHANNEL_COUNT * inputs.row_count, inputs.settings[inputs.image_indices[run]]
    trace = output[:size].reshape(CHANNEL_COUNT, inputs.row_count)
    totals, results = scores.totals[run], scores.results[run]
    for index in range(len(totals)):
        totals[index] = output[size + index]
    if settings[STEPS] == 0:
        fault_ticks = totals[TOTAL_COUNT : TOTAL_COUNT + 2 * inputs.fault_count]
        _measure_windows(trace, error_k, fault_ticks, settings, scores.windows[run])
        results[ERROR_SUM] = sum_magnitudes(error_k)
    results[POWER_SUM] = sum_magnitudes(trace[POWER][:-1])
    if len(inputs.probe_ages) and settings[MELTING_POINT] < math.inf:
        results[MELTS] = _has_melted(inputs, settings, totals, trace[inputs.heat_channel])


@compile_threaded_kernel
def run_job(
    input_members: Any,
    score_members: Any,
    group_images: Indices,
    scratch: Indices,
    outputs: Cube,
    error_k: Array,
) -> None:
    """Execute and score all runs. The groups of lanes use the matrices of `outputs` cyclically."""
    inputs, scores = LaneInputs(*input_members), LaneScores(*score_members)
    for first in range(0, len(inputs.seeds), LANE_COUNT):
        lane_count = min(LANE_COUNT, len(inputs.seeds) - first)
        for lane in range(lane_count):
            image, source = group_images[lane], inputs.images[inputs.image_indices[first + lane]]
            for word in range(len(image)):
                image[word] = source[word]
            for index in range(len(inputs.streams)):
                stream = inputs.streams[index]
                seed_stream(image[stream[0] :], inputs.seeds[first + lane], stream[1:])
        output = outputs[first // LANE_COUNT % len(outputs)]
        run_lanes(inputs.kernel, group_images[:lane_count], scratch, output)
        for lane in range(lane_count):
            _score_run(inputs, scores, first + lane, output[lane], error_k)
