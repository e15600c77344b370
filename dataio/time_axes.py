"""Giving each channel of a plain table its time axis."""

import re
from contextlib import suppress
from copy import replace
from functools import cache
from itertools import groupby

import numpy as np
import polars as pl

from ..base.arrays import Array
from ..base.errors import InputError
from .cells import DATE
from .columns import TRACE_NAMES, Selector, has_unit_of, is_named_for, select_channel
from .table import Channel, Table
from .times import is_clock, parse_clock
from .units import TIME, split_name

_COUNTDOWN = re.compile(r"remain|rest|left|countdown|verbleib", re.I)


def assign_time_axes(table: Table, across_groups: bool = True) -> Table:
    """Give each channel the nearest time column to its left, if that is unambiguous."""
    channels = _merge_time_columns(table.channels)
    candidates = find_time_candidates(channels)

    @cache
    def find_axes(group: str, length: int) -> dict[int, Channel]:
        axes = [axis for axis in candidates if len(axis.cells) == length]
        related = [axis for axis in axes if f"{group}/".startswith(f"{axis.group}/")]
        same_group = [axis for axis in related if axis.group == group]
        axes = same_group or related or (axes if across_groups and len(axes) == 1 else [])
        return _map_first_columns(axes, len(channels))

    for index, channel in enumerate(channels):
        if not channel.time_axis and channel not in candidates:
            axes = find_axes(channel.group, len(channel.cells))
            start = max((number for number in axes if number <= channel.number), default=-1)
            channels[index] = replace(channel, time_axis=axes.get(start))
    return replace(table, channels=channels)


def find_time_candidates(channels: list[Channel]) -> list[Channel]:
    """Return the channels whose name, unit or cells indicate a time axis."""
    candidates = [
        channel
        for channel in channels
        if is_named_for(channel, TIME) or has_unit_of(channel, TIME) or is_clock(channel)
    ]
    if len(candidates) == 1 and is_named_for(candidates[0], TIME):
        return candidates
    return [
        channel
        for channel in candidates
        if channel.name.lower() == TRACE_NAMES["time"] or not _is_duration(channel)
    ]


def _is_duration(channel: Channel) -> bool:
    """Return whether the channel is a measurement, such as a cycle time, and not an axis."""
    with suppress(InputError):
        steps = _compute_leading_steps(channel, 200)
        if is_clock(channel):
            return not steps.any()
        return not np.count_nonzero(steps > 0) > 0.8 * len(steps) - 1 or not steps.any()
    return _is_date(channel) or not is_named_for(channel, TIME)


def _compute_leading_steps(axis: Channel, row_count: int) -> Array:
    head = axis.select_rows(np.arange(min(len(axis.cells), row_count)))
    with np.errstate(all="ignore"):
        values = parse_clock(head) if is_clock(head) else head.parse_numbers()
        return np.diff(values[np.isfinite(values)])


def is_newest_first(axis: Channel) -> bool:
    """Return whether the time decreases from row to row, except at one midnight."""
    with suppress(InputError):
        steps = _compute_leading_steps(axis, 5000)
        is_decreasing = np.count_nonzero(steps < 0) >= 4 and np.count_nonzero(steps > 0) <= 1
        return bool(is_decreasing) and not _COUNTDOWN.search(axis.name)
    return False


def _map_first_columns(axes: list[Channel], channel_count: int) -> dict[int, Channel]:
    """Map the number of the first column that each axis applies to, to that axis."""
    numbers = [axis.number for axis in axes]
    if len(axes) > 1 and numbers == list(range(2, channel_count + 1, 2)) and channel_count % 2 == 0:
        return {axis.number - 1: axis for axis in axes}  # each time column follows its channel
    # Adjacent time columns are alternatives for the same channels.
    runs = groupby(enumerate(axes), key=lambda item: item[1].number - item[0])
    preferred = [_find_preferred_axis([axis for _, axis in run]) for _, run in runs]
    siblings = [
        axis for axis in preferred if axis and preferred[0] and _are_siblings(axis, preferred[0])
    ]
    if not siblings or len(siblings) < len(preferred):
        return {0: axis} if (axis := _find_preferred_axis(axes)) else {}
    return {0: siblings[0]} | {axis.number: axis for axis in siblings}


def _find_preferred_axis(axes: list[Channel]) -> Channel | None:
    preferred = (
        [axis for axis in axes if axis.name.lower() == TRACE_NAMES["time"]]
        or [axis for axis in axes if is_named_for(axis, TIME)]
        or axes
    )
    return preferred[0] if len(preferred) == 1 else None


def _are_siblings(*axes: Channel) -> bool:
    """Return whether two axes are named alike, as "Time" and "Time 2" or "P time" and "T time"."""
    first, second = (
        [
            word
            for word in split_name(re.sub(r"\d", "", axis.name.lower()))
            if word not in ("s", "ms")
        ]
        for axis in axes
    )
    return first[:1] == second[:1] or (len(first) == len(second) and first[-1] == second[-1])


def _is_date(channel: Channel) -> bool:
    matches = [re.fullmatch(f"(?:{DATE})(?: 00:00:00)?", cell) for cell in channel.leading_text]
    return bool(matches) and all(matches)


def _merge_time_columns(channels: list[Channel]) -> list[Channel]:
    """Add an adjacent date column and ms or µs column to each column of clock times."""
    channels = list(channels)
    for index, clock in enumerate(channels):
        if not is_clock(clock) or _is_date(clock):
            continue
        neighbors = [c for c in channels[max(index - 1, 0) : index + 2] if c is not clock]
        neighbors = [c for c in neighbors if len(c.cells) == len(clock.cells)]
        text = clock.get_text().str.strip_prefix("1899-12-31 ")
        if (dates := next(filter(_is_date, neighbors), None)) and re.match(r"\d+:", text[0] or ""):
            days = dates.get_text().str.strip_suffix(" 00:00:00").fill_null(strategy="forward")
            clock = replace(clock, cells=days + " " + text)
        for neighbor in neighbors:
            if neighbor.number > clock.number and (
                (fractions_s := _parse_fraction_field(neighbor, text)) is not None
            ):
                clock = clock.replace_with_seconds(parse_clock(clock) + fractions_s)
                channels[index + 1] = replace(neighbor, name=f"{neighbor.name} field", unit="count")
        channels[index] = clock
    return channels


def _parse_fraction_field(channel: Channel, clock_text: pl.Series) -> Array | None:
    """Return `channel` in s if it holds the fractions of the whole seconds in `clock_text`."""
    unit = TIME.parse_unit(channel.name)
    if not unit or unit.scale >= 1 or clock_text.str.contains(r":\d\d[.,]\d").any():
        return None
    fractions_s = channel.parse_numbers() * unit.scale
    return fractions_s if np.fmax.reduce(fractions_s) < 1 else None


def select_time_axes(
    table: Table, channels: list[Channel], selector: Selector, remedy: str
) -> list[Channel]:
    """Return the time axis of each of `channels`, given the user's choice of a time column."""
    own_axes = [channel.time_axis for channel in channels if channel.time_axis]
    has_own_axes = len(own_axes) == len(channels)
    if has_own_axes and (selector is None or all(selector in a.name.split("/") for a in own_axes)):
        return own_axes
    candidates = find_time_candidates(table.channels)
    selected = select_channel(table, "time", selector, candidates, remedy)
    # Selecting one of "Time" and "Time 2" does not move the other's channels onto it.
    if has_own_axes and selected.number in (axis.number for axis in own_axes):
        return own_axes
    for channel in channels:
        if len(channel.cells) != len(selected.cells):
            raise table.create_error(
                f"{channel.label} has {len(channel.cells):,} values, but the time in "
                f"{selected.label} has {len(selected.cells):,}; {remedy}"
            )
    return [selected] * len(channels)
