"""Tables that give names or units in their cells: one row per tag, and columns of units."""

import re
from copy import replace

import numpy as np
import polars as pl

from .table import Channel, Table, check_table_size
from .time_axes import assign_time_axes
from .units import UNIT_WORD, VALUE_NAME, is_unit

_UNIT_NAME = re.compile(rf"(.*[ _]|(?-i:.*[a-z](?=[A-Z])))?(?:{UNIT_WORD.pattern})", re.I)
_TAG_NAME = re.compile(
    r"_?(var(iable)?|tag|signal|channel|kanal|sensor|item|field|parameter)?[ _]?(name|id)?", re.I
)
_VALID_FLAG = r"(?i)^(true|ok|good.*|valid|(1|128|192)([.,]0+)?)$"
_WINCC_TIME_UNIT_S = 0.0864
"""WinCC's Time_ms column counts millionths of a day."""


def _list_units(channel: Channel) -> str:
    return " or ".join(channel.get_text().drop_nulls().unique().sort()[:5])


def apply_unit_columns(table: Table) -> Table:
    """Move each column of units to the channel that it names, or else to the one before it."""
    channels: dict[int, Channel] = {}
    for channel in table.channels:
        match = _UNIT_NAME.fullmatch(channel.name)
        if channels and (match or not channel.name) and channel.is_text:
            prefix = (match[1] or "").strip(" _").lower() if match else ""
            named = (c for c in channels.values() if prefix and c.name.lower() == prefix)
            owner = next(named, channels[next(reversed(channels))])
            if (match or all(map(is_unit, channel.leading_text))) and not owner.is_text:
                channels[owner.number] = replace(owner, unit=_list_units(channel))
                continue
        channels[channel.number] = channel
    return replace(table, channels=list(channels.values()))


def split_tags(table: Table) -> Table | None:
    """Return a channel for each tag if `table` has one row for each tag and time."""

    def find_channel(pattern: re.Pattern[str] | str) -> Channel | None:
        return next((c for c in table.channels if c.name and re.fullmatch(pattern, c.name)), None)

    if not find_channel(VALUE_NAME):
        return None
    table = assign_time_axes(table)
    tags, values = find_channel(_TAG_NAME), find_channel(VALUE_NAME)
    if values and values.time_axis and not tags and len(table.channels) == 3:
        others = [
            c for c in table.channels if c.number not in (values.number, values.time_axis.number)
        ]
        tags = next((c for c in others if c.is_text), None)
    if not tags or not values or len(tags.cells) != len(values.cells):
        return None
    axis = values.time_axis
    if tags.name == "VarName" and (serial := find_channel("Time_ms")):
        # TimeString has whole seconds. Some panels write Time_ms without its decimals.
        axis = find_channel("TimeString")
        if axis is None or np.nan_to_num(serial.parse_numbers() % 1).any():
            seconds = (serial.parse_numbers() * _WINCC_TIME_UNIT_S).round(3)
            axis = replace(serial, name="TimeString/Time_ms").replace_with_seconds(seconds)
    units = find_channel(_UNIT_NAME)
    validity = find_channel("(?i)validity|quality")

    frame = pl.DataFrame({"tag": tags.get_text()}).with_row_index().drop_nulls()
    channels: list[Channel] = []
    invalid_count = 0
    check_table_size(table.path, frame["tag"].n_unique())
    for tag, rows in frame.group_by("tag", maintain_order=True).agg("index").iter_rows():
        if tag.startswith("$RT_"):  # WinCC's own start, stop and count records
            continue
        indices = np.array(rows, dtype=np.int64)
        if validity:
            is_valid = validity.select_rows(indices).get_text().str.contains(_VALID_FLAG)
            invalid_count += len(indices) - int(is_valid.fill_null(True).sum())
            indices = indices[is_valid.fill_null(True).to_numpy()]
        channels.append(
            replace(
                values.select_rows(indices),
                number=len(channels) + 1,
                name=tag,
                unit=_list_units(units.select_rows(indices)) if units else None,
                time_axis=axis and replace(axis.select_rows(indices), number=0),
            )
        )
    notes = [*table.notes, f"Each value of {tags.name!r} is a channel, and counts as a column."]
    if invalid_count:
        notes.append(f"Skipped rows that are flagged as invalid: {invalid_count:,}.")
    return replace(table, channels=channels, notes=notes)
