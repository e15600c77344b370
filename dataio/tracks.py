"""Tables of single tracks: the settings of each, and the hardened zone in its cross-section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.files import MEGABYTE
from ..base.units import MAX_TEMPERATURE_C
from .quantities import FEED, LENGTH_UNITS, parse_quantity
from .reading import read_table
from .table import Channel, Table
from .units import POWER, TEMPERATURE, TIME, Quantity, split_name

MAX_TRACKS, MAX_SIZE_MB = 200, 2

QUANTITIES = frozendict(
    depth_mm=Quantity("depth", r"\w*depth|\w*tiefe|shd|rht", LENGTH_UNITS),
    width_mm=Quantity("width", r"\w*width|\w*breite", LENGTH_UNITS),
    feed_mm_s=FEED,
    power_w=POWER,
    setpoint_c=Quantity(
        "set-point", rf"set ?point|soll\w*|{TEMPERATURE.name_pattern}", TEMPERATURE.units
    ),
)
RANGES = frozendict(
    depth_mm=(0, 30),
    width_mm=(0, 300),
    feed_mm_s=(0.1, 1000),
    power_w=(1, 1e5),
    setpoint_c=(300, MAX_TEMPERATURE_C),
)
_MELTED = re.compile(r"melt|molten|schmelz|schmolz", re.I)
_NEGATION = re.compile(r"\b(no|not|non|without|kein\w*|nicht|ohne)\b|\bunmelt", re.I)
_OTHER_SUBJECT = re.compile(
    r"\b(haz|heat|wez|(beam|spot|pulse) width|strahlbreite|density|ambient|preheat\w*|error|sd)\b",
    re.I,
)
_FALSE_CELL = re.compile(r"-*|0([.,]0*)?|no?|none|nein|false|falsch|n/a", re.I)
_TRUE_CELL = re.compile(r"x|y|yes|ja|true|wahr|[\d.,]+", re.I)


@dataclass(frozen=True, repr=False)
class TrackTable:
    """One item of each array per track. NaN is an empty cell; a depth of 0 is no hardening."""

    name: str
    power_w: Array
    setpoint_c: Array
    feed_mm_s: Array
    depth_mm: Array
    width_mm: Array
    is_melted: NDArray[np.bool_]
    hardness_limit_hv: float | None  # if the name of the depth's column has one
    notes: list[str]


def read_tracks(path: Path) -> TrackTable | None:
    """Return the tracks in `path`, or None if it is not a table of tracks, but perhaps a log."""
    if not path.is_file() or path.stat().st_size > MAX_SIZE_MB * MEGABYTE:
        return None
    try:
        table = read_table(path)
    except InputError:
        return None  # `read_log` supports more layouts, and otherwise reports the same error
    candidates = _find_candidates(table)
    if not (candidates["depth_mm"] or (candidates["width_mm"] and candidates["feed_mm_s"])):
        return None
    if (row_count := len(table.channels[0].cells)) > MAX_TRACKS:
        if any(TIME.matches_name(channel.name) for channel in table.channels):
            return None
        raise table.create_error(f"expected at most {MAX_TRACKS} tracks, got {row_count:,}")
    table.check_skipped_rows()
    return _parse_tracks(table, _select_channels(table, candidates))


def _find_candidates(table: Table) -> dict[str, list[Channel]]:
    candidates: dict[str, list[Channel]] = {key: [] for key in QUANTITIES}
    for channel in table.channels:
        name = " ".join(split_name(channel.name))
        if not (_MELTED.search(name) or _OTHER_SUBJECT.search(name)):
            keys = [key for key, quantity in QUANTITIES.items() if quantity.matches_name(name)]
            for key in keys[:1]:
                candidates[key].append(channel)
    return candidates


def _select_channels(table: Table, candidates: Mapping[str, list[Channel]]) -> dict[str, Channel]:
    for key, channels in candidates.items():
        if len(channels) > 1:
            labels = " and ".join(channel.label for channel in channels[:2])
            raise table.create_error(f"{labels} could both be {key}; rename or remove one")
    for keys in (("depth_mm",), ("feed_mm_s",), ("power_w", "setpoint_c")):
        if not any(candidates[key] for key in keys):
            raise table.create_error(f"a table of tracks needs a column {' or '.join(keys)}")
    return {key: channels[0] for key, channels in candidates.items() if channels}


def _parse_tracks(table: Table, channels: Mapping[str, Channel]) -> TrackTable:
    depth = channels["depth_mm"]
    columns = {key: np.full(len(depth.cells), np.nan) for key in QUANTITIES}
    descriptions = []
    for key, channel in channels.items():
        quantity = QUANTITIES[key]
        columns[key], unit = parse_quantity(table, channel, quantity, key, RANGES[key])
        symbol = unit.symbol if unit else f"{next(iter(quantity.units.values())).symbol} (assumed)"
        descriptions.append(f"{quantity.name.capitalize()}: {channel.label}, {symbol}.")
    other_channels = [channel for channel in table.channels if channel not in channels.values()]
    is_melted = np.zeros(len(depth.cells), dtype=bool)
    for channel in other_channels:
        is_melted |= _parse_melted(channel)

    is_missing = {key: np.isnan(values) for key, values in columns.items()}
    problems = {
        "the feed is missing; fill it in": is_missing["feed_mm_s"],
        "needs a power or a set-point": is_missing["power_w"] & is_missing["setpoint_c"],
        "the depth is missing; write 0 if the track did not harden, or delete the row": (
            is_missing["depth_mm"] & ~is_melted
        ),
        "one of depth and width is 0 and the other is not; leave an unmeasured width empty": (
            ((columns["depth_mm"] == 0) != (columns["width_mm"] == 0))
            & ~(is_missing["width_mm"] | is_melted)
        ),
    }
    for problem, is_invalid in problems.items():
        for index in np.flatnonzero(is_invalid).tolist():
            raise depth.create_error(problem, index)

    notes = [f"Read {table.path.name}: {len(is_melted)} tracks. {' '.join(descriptions)}"]
    if unused := [c.label for c in other_channels if c.name and not _MELTED.search(c.name)]:
        notes.append(f"Not used, except for remarks on melting: {', '.join(unused[:20])}.")
    limit = re.search(r"(?<![\d.,])(\d{3})[ _]?hv", depth.name, re.I)
    return TrackTable(
        table.path.name,
        **columns,
        is_melted=is_melted,
        hardness_limit_hv=float(limit[1]) if limit else None,
        notes=notes + table.notes,
    )


def _parse_melted(channel: Channel) -> NDArray[np.bool_]:
    """Interpret a column of flags or melt depths, or remarks such as "slightly melted"."""
    is_flag_column, flags = _MELTED.search(channel.name), []
    for index, cell in enumerate(channel.get_text().fill_null("").str.normalize("NFKC")):
        if _MELTED.search(cell):
            clauses = (clause for clause in re.split(r"[,;]", cell) if _MELTED.search(clause))
            flags.append(not all(map(_NEGATION.search, clauses)))
        elif not is_flag_column or _FALSE_CELL.fullmatch(cell):
            flags.append(False)
        elif _TRUE_CELL.fullmatch(cell):
            flags.append(True)
        else:
            raise channel.create_error(
                f"{channel.label} must be yes or no, got {cell[:40]!r}", index
            )
    return np.array(flags, dtype=bool)
