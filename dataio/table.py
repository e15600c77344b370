"""The data model of every reader: a table of channels, each with a name, a unit and a time axis."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from ..base.arrays import Array, Indices
from ..base.errors import InputError
from .cells import (
    CellKind,
    classify_cell,
    find_ambiguous_cell,
    find_cell_unit,
    infer_decimal_mark,
    infer_file_mark,
    parse_cells,
    sample_cells,
)
from .units import Quantity, is_placeholder

MAX_CHANNELS = 5000
MAX_NAME_LENGTH = 300
MAX_CELLS, MAX_UNPACKED_MB = 200_000_000, 1000
"""The limits for compressed formats."""

MAX_PADDING_CELLS, MAX_CELLS_PER_BYTE = 5_000_000, 2


def check_cell_count(path: Path, cell_count: int) -> None:
    """Reject a compressed file that expands to more than `MAX_CELLS` cells."""
    if cell_count > MAX_CELLS:
        raise InputError(f"{path}: has more than the {MAX_CELLS:,} cells allowed; split it")


def check_table_size(path: Path, column_count: int, row_count: int = 0, size: int = 0) -> None:
    """Reject a table that is too wide, or mostly padding of the `size` bytes that it comes from.

    `size` defaults to the size of the file.
    """
    if column_count > MAX_CHANNELS:
        raise InputError(f"{path}: has more than the {MAX_CHANNELS:,} columns allowed")
    excess_count = column_count * row_count - MAX_PADDING_CELLS
    if excess_count > 0 and excess_count > MAX_CELLS_PER_BYTE * (size or path.stat().st_size):
        raise InputError(
            f"{path}: spans {column_count:,} columns and at least {row_count:,} rows, but nearly "
            "all of those cells are empty or repeated; delete the unused columns and rows"
        )


@dataclass(frozen=True, eq=False)
class Channel:
    """One column of a file. Cells are parsed on demand, so unused columns raise no errors."""

    path: Path
    number: int  # position in the file, from 1; 0 for a generated time axis
    name: str  # empty if the file has no header
    cells: Array | pl.Series  # numbers, or text
    lines: Indices | range | None = None  # line of each cell; None in binary files
    unit: str | None = None  # as declared apart from the name
    time_axis: Channel | None = None
    group: str = ""  # channels share a time axis only within a group
    decimal_mark: str | None = None  # the file's; the channel's own cells take precedence
    invalid_cell: tuple[int, str] | None = None  # index and text, if `cells` were parsed early
    is_converted_time: bool = False  # `cells` are time stamps or durations, converted to seconds
    scaling: str = ""  # a declared scale and offset, which the values may or may not include

    def __post_init__(self) -> None:
        # Names and units are matched with expressions whose cost is quadratic in the length.
        unit = self.unit and self.unit[:MAX_NAME_LENGTH]
        vars(self).update(name=self.name[:MAX_NAME_LENGTH], unit=unit)

    @property
    def label(self) -> str:
        """The channel as messages name it."""
        if not self.number:
            return self.name
        return f"column {self.number}" + (f" ({self.name[:80]!r})" if self.name else "")

    def create_error(self, problem: str, index: int | None = None) -> InputError:
        """Return an error that names the file and the location of the cell at `index`."""
        if index is None:
            return InputError(f"{self.path}: {problem}")
        location = f"sample {index + 1}" if self.lines is None else f"line {self.lines[index]}"
        return InputError(f"{self.path}, {location}: {problem}")

    def find_unit(self, quantity: Quantity) -> str | None:
        """Return the text of the declared unit, whether `quantity` knows it or not."""
        if self.unit and not is_placeholder(self.unit):
            return self.unit.strip(" []()")
        return quantity.find_declared_unit(self.name)

    def check_scaling(self, remedy: str) -> None:
        """Raise an error if the file declares a scale or an offset for the channel."""
        if self.scaling:
            raise self.create_error(
                f"{self.label} has {self.scaling}, and the file does not say whether its values "
                f"are already scaled; {remedy}"
            )

    def get_text(self) -> pl.Series:
        if isinstance(self.cells, pl.Series):
            return self.cells.str.strip_chars()
        return pl.Series(self.cells, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")

    @cached_property
    def leading_text(self) -> list[str]:
        """The first non-empty text cells; none for a channel of parsed numbers."""
        if not isinstance(self.cells, pl.Series):
            return []
        return [cell.strip()[:MAX_NAME_LENGTH] for cell in self.cells.drop_nulls().head(20)]

    @property
    def is_text(self) -> bool:
        """Whether the first cells hold neither numbers nor times."""
        return set(map(classify_cell, self.leading_text)) == {CellKind.TEXT}

    def parse_numbers(self) -> Array:
        """Return the values, NaN where missing. The array may be shared: do not modify it."""
        values, invalid_cell = self.cells, self.invalid_cell
        if isinstance(values, pl.Series):
            text = values
            mark = infer_decimal_mark(sample_cells(text)) or self.decimal_mark
            if mark is None and (index := find_ambiguous_cell(text)) is not None:
                raise self.create_error(
                    f"the {'comma' if ',' in text[index] else 'point'} in {text[index].strip()!r} "
                    f"in {self.label} could mark decimals or thousands; save the file without "
                    "thousands separators, and with a decimal point in every number",
                    index,
                )
            values, index = parse_cells(text, mark)
            invalid_cell = None if index is None else (index, text[index])
        if invalid_cell:
            index, cell = invalid_cell
            problem = f"{cell.strip()[:40]!r} in {self.label} is not a number"
            raise self.create_error(f"{problem}; correct it, or empty the cell", index)
        return values

    def replace_with_seconds(self, seconds: Array) -> Channel:
        """Return the channel with its time stamps or durations replaced by `seconds`."""
        return replace(self, cells=seconds, unit="s", is_converted_time=True)

    def select_rows(self, indices: Indices) -> Channel:
        """Return the channel with only the cells at `indices`."""
        invalid_cell = None
        if self.invalid_cell and self.invalid_cell[0] in indices:
            invalid_cell = int(np.argmax(indices == self.invalid_cell[0])), self.invalid_cell[1]
        lines = self.lines
        if lines is not None:
            lines = lines.start + indices if isinstance(lines, range) else lines[indices]
        return replace(self, cells=self.cells[indices], lines=lines, invalid_cell=invalid_cell)


@dataclass(frozen=True)
class Table:
    """The channels of a file, and what the reader skipped."""

    path: Path
    channels: list[Channel]
    notes: list[str] = field(default_factory=list)
    metadata: list[str] = field(default_factory=list)  # header lines, which may declare units
    skipped_numeric_line: int | None = None  # first skipped line that may be a damaged data row

    def create_error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")

    def check_skipped_rows(self) -> None:
        """Raise an error if a skipped row has numbers, for tables in which every row matters."""
        if line := self.skipped_numeric_line:
            raise InputError(
                f"{self.path}, line {line}: has a missing cell, or text where a number is "
                "expected; correct or delete the row"
            )

    def find_unit(self, channel: Channel, quantity: Quantity) -> str | None:
        """Return the unit that the channel declares, or else a line such as "Time unit: ms"."""
        if unit := channel.find_unit(quantity):
            return unit
        units = {
            quantity.parse_unit(text) or text: text
            for line in self.metadata
            for text in quantity.find_metadata_units(line[:300])
        }
        return " or ".join(units.values()) or None


def create_text_channels(
    path: Path,
    names: Sequence[str],
    units: Sequence[str | None],
    columns: Sequence[pl.Series],
    lines: Indices | range | None,
    decimal_mark: str | None = None,
) -> list[Channel]:
    """Return a channel for each column of text cells, with units such as "75%" moved out."""
    decimal_mark = decimal_mark or infer_file_mark(map(sample_cells, columns[:50]))
    channels = []
    for number, (name, unit, cells) in enumerate(zip(names, units, columns, strict=True), 1):
        if cell_unit := find_cell_unit(cells.drop_nulls().first() or ""):  # type: ignore[arg-type]
            unit, cells = cell_unit, cells.str.strip_chars().str.strip_suffix(cell_unit)
        channels.append(Channel(path, number, name, cells, lines, unit, decimal_mark=decimal_mark))
    return channels


def describe_scaling(properties: Iterable[tuple[str, object]]) -> str:
    """Return the scale and offset among a channel's `properties`, unless they have no effect."""
    descriptions = []
    for key, value in properties:
        if match := re.fullmatch(r"(?i)scale(?:_?factor)?|gain|(offset)", key):
            with suppress(ValueError):
                if float(str(value).replace(",", ".")) != (0 if match[1] else 1):
                    descriptions.append(f"{key} {value}")
    return " and ".join(descriptions)


def format_lines(lines: Sequence[int] | Indices) -> str:
    """Return "line 3" or "lines 3, 4, 9", abbreviated after 8 numbers."""
    listing = ", ".join(map(str, lines[:8])) + ", ..." * (len(lines) > 8)
    return f"line{'s' * (len(lines) > 1)} {listing}"
