"""LabVIEW measurement files (.lvm).

A file is a sequence of segments. Each segment's header gives every channel a unit, a time stamp,
a first x value (X0) and a period (Delta_X). The data have no x column, one, or one per channel.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from ..base.errors import InputError
from .columns import is_named_for
from .table import Channel, Table, check_table_size, format_lines
from .time_axes import find_time_candidates
from .units import TIME

MAX_STAMP_JITTER_S = 1.0
_SEGMENT_KEYS = re.compile(
    r"Channels|Samples|Date|Time|[XY]_(Unit_Label|Dimension)|X0|Delta_X|Notes|Test_\w+|UUT_\S+"
    r"|\*\*\*End_of_Header\*\*\*"
)


@dataclass
class _Segment:
    """Header rows and data rows. In both, a channel's cell has the index of its name."""

    properties: dict[str, list[str]]
    names: list[str]
    line: int
    rows: list[tuple[int, list[str]]] = field(default_factory=list)

    def get_property(self, key: str, column: int) -> str:
        cells = self.properties.get(key, [])
        return cells[column].strip() if column < len(cells) else ""

    def parse_number(self, key: str, column: int) -> float:
        return _parse_float(self.get_property(key, column))

    def parse_timestamp(self, column: int) -> tuple[int, float] | None:
        """Return the channel's day number and its seconds since midnight."""
        text = f"{self.get_property('Date', column)} {self.get_property('Time', column)}"
        match = re.fullmatch(r"(\d{4})/(\d\d)/(\d\d) (\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)", text)
        try:
            day = match and date(*map(int, match.groups()[:3])).toordinal()
        except ValueError:
            return None
        if not match or not day:
            return None
        return day, 3600 * int(match[4]) + 60 * int(match[5]) + _parse_float(match[6])


@dataclass
class _Samples:
    """One channel's samples from all segments."""

    number: int
    unit: str
    time_unit: str
    time_number: int
    cells: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    shift: float = 0.0  # added to the x values of the latest segment
    stamp_lead_s: float = 0.0  # that segment's time stamp minus its first x value


def _parse_float(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _iterate_segments(text: str, path: Path, skipped_lines: list[int]) -> Iterator[_Segment]:
    separator = "," if re.search(r"(?m)^Separator,Comma", text[:2000]) else "\t"
    properties: dict[str, list[str]] = {}
    segment, in_special_block, in_data = None, False, False
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split(separator)
        key = cells[0]
        if in_special_block or key == "***Start_Special***":
            in_special_block = key != "***End_Special***"
        elif key == "X_Value":
            if segment:
                yield segment
            segment, in_data = _Segment(properties, cells, number), True
        elif not line.strip(f" {separator}"):
            continue
        elif not in_data or _SEGMENT_KEYS.fullmatch(key):
            if in_data or key == "Channels":
                properties = {}
            properties[key], in_data = cells, False
        elif key[:1].isalpha() and all(math.isnan(_parse_float(cell)) for cell in cells):
            skipped_lines.append(number)
        elif segment:
            segment.rows.append((number, cells))
    if not segment:
        raise InputError(f"{path}: has no row of column names that begins with X_Value")
    yield segment


def parse_lvm(text: str, path: Path) -> Table:
    """Parse all segments, and join the channels that have the same name."""
    skipped_lines: list[int] = []
    samples_by_name: dict[tuple[str, int], _Samples] = {}
    origin, notes = None, []
    for segment in _iterate_segments(text, path, skipped_lines):
        check_table_size(path, max(len(segment.names), len(samples_by_name)), len(segment.rows))
        name_counts: Counter[str] = Counter()
        for column, name in enumerate(segment.names):
            name_counts[name] += 1
            if name in ("X_Value", "Comment", ""):
                continue
            x_column = column - 1 if segment.names[column - 1] == "X_Value" else 0
            unit = segment.get_property("Y_Unit_Label", column)
            dimension = segment.get_property("X_Dimension", column) or "Time"
            time_unit = segment.get_property("X_Unit_Label", column)
            time_unit = time_unit or ("s" if dimension == "Time" else dimension)
            samples = samples_by_name.setdefault(
                (name, name_counts[name]),
                _Samples(column + 1, unit, time_unit, x_column + 1),
            )
            if (unit, time_unit) != (samples.unit, samples.time_unit):
                raise InputError(
                    f"{path}, line {segment.line}: the unit of {name!r} or of its x values changes "
                    "between segments; split the file there"
                )
            rows = [
                (n, row) for n, row in segment.rows if column < len(row) and row[column].strip()
            ]
            if not rows:
                continue
            times, stamp_column = _compute_x_values(path, segment, rows, x_column, column)
            stamp = segment.parse_timestamp(stamp_column)
            origin = origin or stamp
            stamp_s = 0.0
            if stamp and origin and time_unit == "s":
                stamp_s = 86400 * (stamp[0] - origin[0]) + stamp[1] - origin[1]
            if note := _update_shift(samples, times, stamp_s, segment, column):
                notes.append(f"The segment at line {segment.line} {note}.")
            samples.times += [time + samples.shift for time in times]
            samples.lines += [number for number, _ in rows]
            samples.cells += [row[column] for _, row in rows]
    if not any(samples.cells for samples in samples_by_name.values()):
        raise InputError(f"{path}: has a header but no rows of data")
    notes = notes[:1]
    if skipped_lines:
        notes.append(f"Skipped rows that are not data: {format_lines(skipped_lines)}.")
    return Table(path, _replace_default_axes(_create_channels(path, samples_by_name)), notes)


def _compute_x_values(
    path: Path, segment: _Segment, rows: list[tuple[int, list[str]]], x_column: int, column: int
) -> tuple[list[float], int]:
    """Return a channel's x values in `segment`, and the column of the time stamp they refer to."""
    start, period = (segment.parse_number(key, column) for key in ("X0", "Delta_X"))
    # A shared x column is valid only for channels with the period of the first channel.
    has_own_period = (
        column > x_column + 1
        and segment.parse_number("Samples", column) > 1
        and abs(period - segment.parse_number("Delta_X", 1)) > 0
    )
    if has_own_period or not rows[0][1][x_column].strip():
        if not (math.isfinite(start) and 0 < period < math.inf):
            raise InputError(
                f"{path}, line {rows[0][0]}: has no x value, and the header has no valid X0 and "
                "Delta_X; correct the file"
            )
        # Empty cells pad a slower channel. At a common period they are missing samples.
        indices = list(range(len(rows)))
        if len({cell for cell in segment.properties["Delta_X"][1:] if cell.strip()}) == 1:
            indices = np.searchsorted([n for n, _ in segment.rows], [n for n, _ in rows]).tolist()
        return [start + index * period for index in indices], column
    times = [_parse_float(row[x_column]) for _, row in rows]
    for time, (number, row) in zip(times, rows, strict=True):
        if not math.isfinite(time):
            raise InputError(
                f"{path}, line {number}: the x value {row[x_column][:40]!r} is not a number; "
                "correct or delete the row"
            )
    return times, x_column + 1


def _update_shift(
    samples: _Samples, times: list[float], stamp_s: float, segment: _Segment, column: int
) -> str | None:
    """Position a segment after the previous one, and return a note if that is uncertain."""
    previous_lead_s, samples.stamp_lead_s = samples.stamp_lead_s, stamp_s - times[0]
    if not samples.times:
        samples.shift = stamp_s
    elif times[0] + samples.shift > samples.times[-1]:
        # The x values continue, so they include the time stamp's advance, except for a pause.
        if (pause_s := samples.stamp_lead_s - previous_lead_s) > MAX_STAMP_JITTER_S:
            samples.shift += pause_s
            return f"starts after a pause of {pause_s:g} s, according to its time stamp"
    elif times[0] + stamp_s > samples.times[-1]:
        samples.shift = stamp_s
    elif (period := segment.parse_number("Delta_X", column)) > 0:
        samples.shift = samples.times[-1] + period - times[0]
        return "has no later time stamp, and is appended without a gap"
    return None


def _replace_default_axes(channels: list[Channel]) -> list[Channel]:
    """Prefer a time channel to x values of 0, 1, 2, ..., which LabVIEW writes by default."""
    timers = [c for c in find_time_candidates(channels) if c.time_axis and is_named_for(c, TIME)]
    if len(timers) != 1 or not (axis := timers[0].time_axis):
        return channels
    if not np.allclose(np.diff(axis.parse_numbers()), 1):
        return channels
    return [
        replace(c, time_axis=timers[0]) if c.time_axis and len(c.cells) == len(axis.cells) else c
        for c in channels
    ]


def _create_channels(path: Path, samples_by_name: dict[tuple[str, int], _Samples]) -> list[Channel]:
    channels: dict[int, Channel] = {}
    for (name, _), samples in samples_by_name.items():
        lines, times = np.array(samples.lines, dtype=np.int64), np.array(samples.times)
        axis = Channel(path, samples.time_number, "X_Value", times, lines, samples.time_unit)
        channels.setdefault(axis.number, axis)
        number = max(channels) + 1 if samples.number in channels else samples.number
        # LabVIEW never groups thousands, so a comma in a cell is a decimal mark.
        cells = pl.Series(samples.cells, dtype=pl.String).str.replace(",", ".", literal=True)
        channels[number] = Channel(path, number, name, cells, lines, samples.unit, axis, "", ".")
    return [channels[number] for number in sorted(channels)]
