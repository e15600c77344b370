"""Reduction of an open-loop run to a short table of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d
from scipy.sparse.linalg import spsolve

from ...base.arrays import Array, Mask
from ...base.errors import InputError
from ...base.settings import Curve
from ...sim.program import AVERAGING_S
from ...sim.trace import find_intervals
from .job import Job, Trial
from .limits import select_measurable
from .search import to_pairs
from .sensitivity import create_interpolation_matrix

# Rows are added until each error is below its resolution, as a fraction of the median.
SETPOINT_RESOLUTION, FEEDFORWARD_RESOLUTION, FEED_RESOLUTION = 0.003, 0.015, 0.02
HELD_POWER_RESOLUTION = 0.005
"""In a hold, no feedback corrects the feed-forward power."""

TYPICAL_POWER_DEVIATION = 0.15
HOLD_LEAD_S, HOLD_LAG_S = 0.03, 0.05
"""A hold starts before the reading becomes unusable, and ends after the filter has recovered."""


def select_rows(
    positions_mm: Array, columns: Array, weights: Array, required_mm: Sequence[float], count: int
) -> Array:
    """Return up to `count` positions, each added where the weighted error of a chord is largest."""
    rows_mm = np.unique([positions_mm[0], *required_mm, positions_mm[-1]])
    while len(rows_mm) < count:
        chords = [
            np.interp(positions_mm, rows_mm, np.interp(rows_mm, positions_mm, values))
            for values in columns
        ]
        errors = (weights * np.abs(columns - chords)).max(axis=0)
        if errors.max() <= 1:
            break
        rows_mm = np.union1d(rows_mm, positions_mm[errors.argmax()])
    return rows_mm


def _fit_values(positions_mm: Array, values: Array, weights: Array, rows_mm: Array) -> Array:
    """Return the least-squares values at `rows_mm`; a row without data takes the nearest value."""
    matrix, weights = create_interpolation_matrix(positions_mm, rows_mm), weights / weights.max()
    samples = np.interp(rows_mm, positions_mm, values)
    normal = matrix.T @ sparse.diags_array(weights) @ matrix + 0.1 * sparse.eye_array(len(rows_mm))
    errors = values - matrix @ samples
    return np.asarray(samples + spsolve(normal.tocsc(), matrix.T @ (weights * errors)))


def simplify_feeds(feeds: Curve, max_rows: int) -> Curve:
    """Return `feeds` with a quarter of `max_rows` at most, and rounded."""
    positions_mm, feeds_mm_s = np.transpose(feeds)
    weights = 1 / (FEED_RESOLUTION * feeds_mm_s[None])
    rows_mm = select_rows(positions_mm, feeds_mm_s[None], weights, (), max_rows // 4)
    return to_pairs(rows_mm.round(2), np.interp(rows_mm, positions_mm, feeds_mm_s).round(3))


def _advance_hold(job: Job, trial: Trial, start: int, stop: int) -> int:
    """Return the last tick up to `start` at which the power is typical of the hold.

    The held output corrects the absorptivity in proportion to the power at that tick.
    """
    positions_mm, powers_w = trial.trace["position_mm"], trial.trace["command_w"]
    first = int(np.searchsorted(positions_mm, positions_mm[start] - job.beam_length_mm))
    mean_w = powers_w[start:stop].mean()
    if first == 0 or not powers_w[first:stop].all():
        return start
    deviations = np.abs(powers_w[first : start + 1] / mean_w - 1).clip(TYPICAL_POWER_DEVIATION)
    recent_count = round(AVERAGING_S / job.scenario.period_s) + 1
    return start - int(maximum_filter1d(deviations, 2 * recent_count)[::-1].argmin())


def _find_holds(job: Job, trial: Trial, max_count: int) -> list[tuple[float, float]]:
    """Return the intervals without a usable reading, joined across the shortest gaps if needed."""
    period_s, positions_mm = job.scenario.period_s, trial.trace["position_mm"]
    sensor = job.scenario.pyrometer
    lag_s = HOLD_LAG_S + sensor.latency_s + 3 * sensor.response_s
    is_held = trial.trace["program_mode"] != 0
    for start, stop in find_intervals(~select_measurable(job, trial)):
        start, stop = max(start - round(HOLD_LEAD_S / period_s), 0), stop + round(lag_s / period_s)
        is_held[_advance_hold(job, trial, start, stop) : stop] = True
    edges_mm = np.append(positions_mm, job.length_mm + 0.01)[
        np.array(find_intervals(is_held))
    ].round(2)
    gaps_mm = edges_mm[1:, 0] - edges_mm[:-1, 1]
    kept = np.argsort(-gaps_mm)[: max_count - 1]
    kept = np.sort(kept[gaps_mm[kept] > job.beam_length_mm / 8])
    starts_mm, ends_mm = edges_mm[np.append(0, kept + 1), 0], edges_mm[np.append(kept, -1), 1]
    return [(start, end) for start, end in to_pairs(starts_mm, ends_mm) if end > start]


def _bridge_gaps(positions_mm: Array, values: Array, is_valid: Mask) -> Array:
    if not is_valid.any():
        return np.full(len(values), np.median(values))
    return np.interp(positions_mm, positions_mm[is_valid], values[is_valid])


def build_program(job: Job, trial: Trial, feeds: Curve | None, max_rows: int) -> dict[str, Any]:
    """Return the keys of `[program]` with which the closed loop repeats the open-loop `trial`.

    The feed-forward power is its command, and the set-point is its filtered reading.
    """
    trace, kept = trial.trace, job.keys["program"]
    positions_mm, feeds = trace["position_mm"], feeds or kept.get("feed_mm_s")
    required_mm = {*np.ravel(kept.get("laser_off_mm", ())).tolist()}
    required_mm |= {x for rows in (feeds, kept.get("max_power_w")) for x, _ in rows or ()}
    if len(required_mm) + 6 > max_rows:
        raise InputError(
            f"max_rows must be at least {len(required_mm) + 6} for the rows that [program] "
            f"already has, got {max_rows}"
        )
    holds = _find_holds(job, trial, max((max_rows - len(required_mm)) // 5, 1))
    required_mm |= {*np.ravel(holds).tolist()}
    is_held = np.searchsorted(np.ravel(holds), positions_mm, "right") % 2 == 1
    is_on = trace["command_w"] > 0

    setpoints_c = _bridge_gaps(positions_mm, trace["filtered_c"], select_measurable(job, trial))
    powers_w = _bridge_gaps(positions_mm, trace["command_w"], is_on)
    rise_k = max(np.median(setpoints_c) - job.plant.ambient_c, 1.0)
    resolutions = np.where(is_held, HELD_POWER_RESOLUTION, FEEDFORWARD_RESOLUTION)
    weights = np.array(
        [
            (~is_held + 1e-3) / (SETPOINT_RESOLUTION * rise_k),
            (is_on + 1e-3) / (resolutions * max(np.median(powers_w), 1e-9)),
        ]
    )
    columns = np.array([setpoints_c, powers_w])
    rows_mm = select_rows(positions_mm, columns, weights, sorted(required_mm), max_rows)
    rows_mm = np.unique(np.where(np.isin(rows_mm, [*required_mm]), rows_mm, rows_mm.round(3)))
    setpoints_c, powers_w = (
        _fit_values(positions_mm, values, column_weights, rows_mm)
        for values, column_weights in zip(columns, weights, strict=True)
    )
    setpoints_c = setpoints_c.round(1).clip(*job.scenario.pyrometer.range_c)
    program: dict[str, Any] = {
        "setpoint_c": to_pairs(rows_mm, setpoints_c),
        "feedforward_w": to_pairs(rows_mm, powers_w.round(1).clip(0, job.get_max_power_w(rows_mm))),
        "hold_mm": holds or None,
    }
    return program | ({"feed_mm_s": feeds} if feeds else {})
