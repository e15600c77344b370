"""Files that hold a program: one row for each position along the path."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.errors import suggest_choice
from ..base.files import require_file
from .quantities import FEED, LENGTH_UNITS, parse_quantity
from .reading import read_table
from .table import Channel, Table
from .units import POWER, TEMPERATURE, Quantity

type Pairs = list[tuple[float, float]]

MAX_SIZE_MB = 5
QUANTITIES = frozendict(
    position_mm=Quantity("position", "position", LENGTH_UNITS),
    setpoint_c=TEMPERATURE,
    feed_mm_s=FEED,
    feedforward_w=POWER,
    max_power_w=POWER,
)
COLUMNS = (*QUANTITIES, "laser_off", "hold")
_STEMS = {re.sub(r"_(mm_s|mm|c|w)$|_", "", name): name for name in COLUMNS}
_FLAGS = {"true": 1, "yes": 1, "x": 1, "1": 1, "false": 0, "no": 0, "0": 0, "": 0}


def read_program(
    path: Path, ranges: Mapping[str, tuple[float, float]], max_rows: int
) -> dict[str, Pairs]:
    """Return the keys of `[program]`. An empty cell is no entry; a flag lasts until the next row.

    `ranges` holds the limits of each numeric column.
    """
    require_file(path, MAX_SIZE_MB)
    table = read_table(path)
    table.check_skipped_rows()
    channels = _identify_columns(table)
    position = channels["position_mm"]
    if len(position.cells) > max_rows:
        raise position.create_error(f"a program has at most {max_rows:,} rows", max_rows)
    columns = {
        name: _parse_values(table, channel, name, ranges[name])
        if name in ranges
        else _parse_flags(channel)
        for name, channel in channels.items()
    }
    positions_mm = columns.pop("position_mm")
    for index in np.flatnonzero(np.isnan(positions_mm)).tolist():
        raise position.create_error("the position is missing; fill it in", index)
    for index in (np.flatnonzero(np.diff(positions_mm) <= 0) + 1).tolist():
        before_mm, after_mm = positions_mm[index - 1 : index + 1]
        raise position.create_error(
            f"positions must increase, got {after_mm:g} after {before_mm:g}", index
        )

    keys: dict[str, Pairs] = {}
    for name, values in columns.items():
        if name in ranges:
            keys[name] = np.column_stack([positions_mm, values])[~np.isnan(values)].tolist()
        else:
            edges_mm = np.append(positions_mm, ranges["position_mm"][1])
            is_edge = np.diff(values, prepend=0, append=0) != 0
            keys[f"{name}_mm"] = edges_mm[is_edge].reshape(-1, 2).tolist()
    if not any(keys.values()):
        raise table.create_error("has no values beside the positions; fill in a column")
    return {key: pairs for key, pairs in keys.items() if pairs}


def _identify_columns(table: Table) -> dict[str, Channel]:
    """Return each column by its name in `COLUMNS`. Other columns of text are comments."""
    channels: dict[str, Channel] = {}
    for channel in table.channels:
        letters = _get_letters(channel)
        stem = max((stem for stem in _STEMS if letters.startswith(stem)), key=len, default=None)
        if stem is None:
            if not channel.is_text and channel.get_text().str.len_chars().sum():
                hint = suggest_choice(channel.name, COLUMNS)
                raise table.create_error(f"{channel.label} is not a column of a program; {hint}")
        elif (name := _STEMS[stem]) in channels:
            raise table.create_error(f"{channel.label} repeats {name}; remove one of the two")
        else:
            channels[name] = channel
    if "position_mm" not in channels:
        raise table.create_error("has no column position_mm; name the columns in the first row")
    return channels


def _parse_values(table: Table, channel: Channel, name: str, limits: tuple[float, float]) -> Array:
    values, unit = parse_quantity(table, channel, QUANTITIES[name], name, limits)
    if unit is None and _get_letters(channel) not in (*_STEMS, "feedrate"):
        raise channel.create_error(f"{channel.label} has an unknown unit; convert it to {name}")
    cells = channel.get_text().fill_null("")
    for index in np.flatnonzero(np.isnan(values)).tolist():
        if cell := cells[index].strip("-–—"):  # such as a spreadsheet's #REF!
            raise channel.create_error(
                f"{cell[:40]!r} in {channel.label} is not a number; correct it, or empty the cell",
                index,
            )
    return values


def _get_letters(channel: Channel) -> str:
    return re.sub(r"[^a-z]", "", channel.name.lower())


def _parse_flags(channel: Channel) -> Array:
    cells = [re.sub(r"[.,]0+$", "", cell) for cell in channel.get_text().fill_null("")]
    for index, cell in enumerate(cells):
        if cell.lower() not in _FLAGS:
            raise channel.create_error(f"{channel.label} must be 0 or 1, got {cell[:40]!r}", index)
    return np.array([_FLAGS[cell.lower()] for cell in cells], dtype=np.float64)
