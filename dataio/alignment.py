"""Aligning a power channel and a temperature channel, each on its own time axis."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array, Indices
from .rows import MAX_FOOTER_ROWS
from .table import Channel
from .times import create_order_error

MIN_ROWS = 5
MAX_DURATION_S = 1e9
GAP_PERIODS = 1.75
"""A time step of more than this many periods is a gap."""


@dataclass(frozen=True)
class TimeSeries:
    """Values at times in seconds. Errors locate a sample by `axis`."""

    axis: Channel
    time_s: Array
    values: Array


@dataclass
class AlignmentReport:
    """What the alignment excluded, by description, and notes on what it inferred."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def iterate_steps(values: Array) -> Iterator[Array]:
    """Yield the differences of `values` in blocks that fit the processor's cache."""
    for start in range(0, len(values) - 1, 32_768):
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(values[start : start + 32_769])
        yield steps


def align_channels(
    temperature: TimeSeries, power: TimeSeries | None, report: AlignmentReport
) -> tuple[Array, Array, Array | None, Array | None]:
    """Return the time, temperature and power of each reading, and the power's own steps.

    The steps are (s, W) rows, or None if the power changes only at readings.
    """
    is_shared = power is not None and (
        power.time_s is temperature.time_s
        or np.array_equal(power.time_s, temperature.time_s, equal_nan=True)
    )
    if is_shared and not _is_sparse(temperature.values):
        assert power is not None
        time_s, (temperature_c, power_w) = _resolve_times(temperature, [power.values], report)
        power_w = _fill_missing_power(power.axis, power_w, report)
        return _shift_times(temperature.axis, time_s, time_s[0]), temperature_c, power_w, None

    time_s, (temperature_c,) = _resolve_times(_drop_padding(temperature), [], report)
    if power is None:
        return _shift_times(temperature.axis, time_s, time_s[0]), temperature_c, None, None
    power_time_s, (power_w,) = _resolve_times(_drop_padding(power), [], report, is_power=True)
    power_w = _fill_missing_power(power.axis, power_w, report)

    is_covered = _find_covered_readings(time_s, power_time_s, power_w)
    if np.count_nonzero(is_covered) < MIN_ROWS:
        raise temperature.axis.create_error(
            f"the power covers {power_time_s[0]:.12g} to {power_time_s[-1]:.12g} s and the "
            f"temperature {time_s[0]:.12g} to {time_s[-1]:.12g} s, so they share fewer than "
            f"{MIN_ROWS} readings; check the time columns, or select one with `time`"
        )
    report.counts["readings outside the power's time range"] = int(np.count_nonzero(~is_covered))
    time_s, temperature_c = time_s[is_covered], temperature_c[is_covered]
    # Power that precedes the first reading has heated the part, so the log starts with it.
    starts_earlier = time_s[0] - power_time_s[0] > 0.99 * np.median(np.diff(time_s))
    origin_s = power_time_s[0] if starts_earlier else time_s[0]
    time_s = _shift_times(temperature.axis, time_s, origin_s)
    is_step = np.append(True, power_w[1:] != power_w[:-1])
    steps = np.column_stack([_shift_times(power.axis, power_time_s, origin_s), power_w])[is_step]
    steps[0, 0] = min(steps[0, 0], 0)
    return time_s, temperature_c, sample_steps(steps, time_s), steps


def sample_steps(steps: Array, time_s: Array) -> Array:
    """Return the power of (s, W) `steps` at `time_s`; 0 before the first step."""
    return np.append(0, steps[:, 1])[np.searchsorted(steps[:, 0], time_s + 1e-9)]


def _is_sparse(values: Array) -> bool:
    """Return whether a channel is slower than its rows: no two adjacent cells hold values."""
    has_value = ~np.isnan(values[:10_000])
    return int(has_value.sum()) >= MIN_ROWS and not (has_value[1:] & has_value[:-1]).any()


def _drop_padding(series: TimeSeries) -> TimeSeries:
    """Drop the empty cells that fill out a channel that is slower or shorter than the table."""
    is_padding = np.isnan(series.values)
    if not _is_sparse(series.values):
        is_padding &= np.isnan(series.time_s)
    if not is_padding.any():
        return series
    indices = np.flatnonzero(~is_padding)
    return TimeSeries(
        series.axis.select_rows(indices), series.time_s[indices], series.values[indices]
    )


def _resolve_times(
    series: TimeSeries, companions: list[Array], report: AlignmentReport, is_power: bool = False
) -> tuple[Array, list[Array]]:
    """Return strictly increasing times, and the values of `series` and `companions` at them."""
    axis, time_s, columns = series.axis, series.time_s, [series.values, *companions]
    min_rows = 1 if is_power else MIN_ROWS
    if not is_power and (count := _count_footer_rows(series)):
        assert axis.lines is not None
        report.notes.append(f"Skipped a footer of numbers from line {axis.lines[-count]}.")
        time_s, columns = time_s[:-count], [values[:-count] for values in columns]
    is_finite = len(time_s) >= min_rows and np.isfinite(time_s[[0, -1]]).all()
    if is_finite and all(steps.min() > 0 for steps in iterate_steps(time_s)):
        return time_s, columns

    indices = np.flatnonzero(np.isfinite(time_s))
    report.counts["rows without a time"] += len(time_s) - len(indices)
    if len(indices) < min_rows:
        raise axis.create_error(
            f"has {len(indices)} rows with a time in {axis.label}; a log needs at least {min_rows}"
        )
    time_s, columns = time_s[indices], [values[indices] for values in columns]
    if (reversals := np.flatnonzero(time_s[1:] < time_s[:-1])).size:
        index = int(reversals[0]) + 1
        raise create_order_error(axis, int(indices[index]), time_s[index], time_s[index - 1])

    is_repeat = time_s[1:] == time_s[:-1]
    with np.errstate(invalid="ignore", over="ignore"):
        is_new_value = is_repeat & (np.abs(np.diff(columns[0])) > 0)
    # Repeated times mark power steps, unless the readings differ too: then the clock is coarse.
    has_long_runs = np.count_nonzero(is_repeat) > 0.6 * len(time_s)
    has_new_values = np.count_nonzero(is_new_value) > max(0.05 * len(time_s), 1)
    if has_long_runs or (has_new_values and not is_power):
        first_index = int(indices[is_repeat.argmax() + 1])
        return _interpolate_coarse_clock(axis, time_s, first_index, report), columns
    report.counts["rows with a repeated time"] += int(np.count_nonzero(is_repeat))
    starts = np.flatnonzero(np.append(True, ~is_repeat))
    return time_s[starts], [_take_last_values(values, starts) for values in columns]


def _count_footer_rows(series: TimeSeries) -> int:
    """Return how many of the last rows follow a break in the file and do not continue the time."""
    lines, time_s = series.axis.lines, series.time_s
    if lines is None or len(time_s) < 4 * MIN_ROWS:
        return 0
    line_steps, steps_s = (
        np.diff(lines[-3 * MIN_ROWS :]),
        next(iterate_steps(time_s[-3 * MIN_ROWS :])),
    )
    breaks = np.flatnonzero(line_steps > 1)
    if not breaks.size or (count := len(line_steps) - int(breaks[0])) > MAX_FOOTER_ROWS:
        return 0
    return 0 if 0 <= steps_s[-count] <= GAP_PERIODS * steps_s[:-count].max() else count


def _take_last_values(values: Array, starts: Indices) -> Array:
    """Return the last value that is not NaN in each run of rows that begins at `starts`."""
    last = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), starts)
    return np.where(last < 0, np.nan, values[last])


def _interpolate_coarse_clock(
    axis: Channel, time_s: Array, first_index: int, report: AlignmentReport
) -> Array:
    """Space the rows evenly between the instants at which the clock advances."""
    ticks = np.flatnonzero(np.diff(time_s)) + 1
    steps_s, row_counts = time_s[ticks] - time_s[ticks - 1], np.diff(ticks)
    if (
        len(ticks) < 2
        or np.ptp(steps_s) > 0.01 * steps_s.min()
        or np.ptp(row_counts) > max(1, 0.2 * row_counts.max())
        or max(ticks[0], len(time_s) - ticks[-1]) > 1.2 * row_counts.max() + 1
    ):
        raise axis.create_error(
            f"many rows share a time in {axis.label}, and their number per time is irregular; "
            "give `period_s`, or save the time with more digits",
            first_index,
        )
    rows = np.arange(len(time_s))
    period_s, start_s = np.polyfit(ticks, time_s[ticks] - time_s[0], 1)
    offsets_s = time_s[ticks] - time_s[0] - (start_s + period_s * ticks)
    even_s = start_s + period_s * rows
    if np.abs(offsets_s).max() > period_s:  # the sample rate drifts
        even_s += np.interp(rows, ticks, offsets_s)
    report.notes.append(
        f"The time has a resolution of {steps_s[0]:g} s; rows that share a time are spaced evenly."
    )
    return np.asarray(time_s[0] + even_s)


def _find_covered_readings(time_s: Array, power_time_s: Array, power_w: Array) -> NDArray[np.bool_]:
    """Return which of `time_s` lie in the time range in which the power is known."""
    tolerance_s = 0.99 * np.median(np.diff(time_s)) if len(time_s) > 1 else 0.0
    end_s = math.inf
    # A power that is logged only when it changes holds until the end.
    if (power_w[1:] == power_w[:-1]).any() or len(power_w) > max(len(time_s) / 2, 1):
        end_s = power_time_s[-1] + 0.99 * np.median(np.diff(power_time_s))
    return np.asarray((time_s >= power_time_s[0] - tolerance_s) & (time_s <= end_s))


def _shift_times(axis: Channel, time_s: Array, origin_s: float) -> Array:
    """Return the times since `origin_s`, without the rounding errors of the subtraction."""
    duration_s = float(time_s[-1]) - float(origin_s)
    if abs(duration_s) < MAX_DURATION_S:
        shifted_s = time_s
        if origin_s != 0 or not np.array_equal(time_s[:100].round(10), time_s[:100]):
            shifted_s = time_s - origin_s
            shifted_s.round(6 if abs(origin_s) > 1e4 else 10, out=shifted_s)
        if shifted_s is time_s or all(steps.min() > 0 for steps in iterate_steps(shifted_s)):
            return shifted_s
    raise axis.create_error(
        f"{len(time_s):,} rows over {duration_s:g} s cannot be a log; check `time` and `time_unit`"
    )


def _fill_missing_power(axis: Channel, power_w: Array, report: AlignmentReport) -> Array:
    """Hold the previous power where a cell is empty."""
    is_missing = np.isnan(power_w)
    if is_missing.all():
        raise axis.create_error("the power column is empty; give `power` or `schedule`")
    if not is_missing.any():
        return power_w
    report.notes.append(
        f"Empty power cells, which hold the previous value: {np.count_nonzero(is_missing):,}."
    )
    indices = np.where(is_missing, is_missing.argmin(), np.arange(len(power_w)))
    return np.asarray(power_w[np.maximum.accumulate(indices)])


def estimate_period(time_s: Array) -> float:
    """Return the typical time step, rounded to the digits that the clock's jitter supports."""
    steps_s = np.diff(time_s[:20_000])
    median_s = np.median(steps_s)
    typical_s = steps_s[np.abs(steps_s - median_s) <= 0.6 * median_s]
    mean_s = float(typical_s.mean()) if typical_s.size else float(median_s)
    error_s = 3 * float(typical_s.std()) / math.sqrt(typical_s.size) if typical_s.size else 0.0
    tolerance_s = min(error_s, 0.02 * mean_s) + 1e-6 * mean_s
    roundings = (float(f"{mean_s:.{digits}g}") for digits in range(1, 8))
    return next(period_s for period_s in roundings if abs(period_s - mean_s) <= tolerance_s)
