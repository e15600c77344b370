"""Building a table from rows of text cells, for delimited text and spreadsheets alike."""

import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from ..base.errors import InputError
from .cells import MISSING, VALUE, CellKind, classify_cell, parse_cells
from .header import Header, clean_cells
from .layout import (
    SUMMARY_LABEL,
    Row,
    RowKind,
    classify_row,
    count_quantities,
    is_comment,
    is_header_row,
)
from .table import Channel, Table, create_text_channels, format_lines
from .units import TIME, UNIT_WORD, is_unit

MAX_CHANNEL_ROWS = 100
"""Maximum number of channels in a file that stores each channel in a row."""

MAX_FOOTER_ROWS = 4
"""Maximum number of rows of numbers in a footer."""


@dataclass
class RowFilter:
    """Separates data rows from events and footers, and rejects rows that do not fit the header."""

    path: Path
    header: Header
    columns: Sequence[int]
    skipped_lines: list[int] = field(default_factory=list)
    short_lines: list[int] = field(default_factory=list)
    numeric_line: int | None = None  # first skipped row with numbers that is not a summary
    unit_texts: set[str] = field(default_factory=set)  # skipped rows that mention a unit
    _pending: list[tuple[int, Row]] = field(default_factory=list)
    _blank_line: int = -2  # the latest one
    _table_line: int | None = None  # first row that may be the header of another table

    def filter_row(self, line: int, row: Row) -> list[tuple[int, Row]]:
        """Return the rows that are known to be data once `row` has been seen."""
        kind = classify_row(row, self.columns) if any(row) else RowKind.BLANK
        if kind is RowKind.BLANK:
            self._blank_line = line
            return []
        if kind is RowKind.TEXT:
            self._check_repeated_header(line, row)
            self._skip_row(line, row)
            return []
        # Hold back what may be a footer or a truncated last row. If data follows, it is not.
        cells = [row[index].strip() for index in self.columns if index < len(row)]
        is_text = [classify_cell(cell) is CellKind.TEXT for cell in cells]
        is_labelled = any(is_text[:1]) and not re.match(r"[-+]?\d\S*$", cells[0])
        is_prose = any(is_text) and len(row) > len(self.header.names)
        is_truncated = len(cells) < len(self.columns) and self.short_lines[-1:] != [line - 1]
        if is_labelled or is_prose or (is_truncated and not self._pending):
            self._pending.append((line, row))
            return []
        rows = [*self._pending, (line, row)]
        self._pending = []
        for row_line, cells in rows:
            self._check_width(row_line, cells)
        return rows

    def find_regular_rows(self, cells: pl.DataFrame) -> pl.Series:
        """Return which rows are certainly data. Empty cells must be null."""
        first, is_text = self.columns[0], [dtype == pl.String for dtype in cells.dtypes]
        values, label = rf"^\s*(?:{VALUE}|{MISSING})\s*$", f"^ *[#%/]|^{SUMMARY_LABEL}$"
        conditions = [
            pl.nth(first).is_not_null(),
            *(pl.nth(index).is_null() for index in range(len(self.header.names), cells.width)),
            *(pl.nth(index).str.contains(values) for index in self.columns if is_text[index]),
            *(~pl.nth(index).str.contains(label) for index in range(first)),
        ]
        return cells.select(pl.all_horizontal(conditions).fill_null(True)).to_series()

    @property
    def has_pending_rows(self) -> bool:
        return bool(self._pending)

    def _skip_row(self, line: int, row: Row) -> None:
        self.skipped_lines.append(line)
        text = " ".join(row)[:300]
        if UNIT_WORD.search(text) and any(map(is_unit, re.split(r"[\s:=]+", text))):
            self.unit_texts.add(text)
        if self.has_numbers(row):
            self.numeric_line = self.numeric_line or line

    def has_numbers(self, row: Row) -> bool:
        """Return whether `row` may be a damaged data row, and is not a summary or a comment."""
        is_summary = any(re.fullmatch(SUMMARY_LABEL, cell) for cell in row[: self.columns[0] + 1])
        kinds = (classify_cell(row[index]) for index in self.columns if index < len(row))
        return not is_summary and not is_comment(row) and CellKind.VALUE in kinds

    def _check_width(self, line: int, row: Row) -> None:
        width = len(self.header.names)
        if len(row) <= self.columns[-1]:
            self.short_lines.append(line)
        elif any(classify_cell(cell) is CellKind.VALUE for cell in row[width : width + 1]):
            raise InputError(
                f"{self.path}, line {line}: has more cells than the {width} columns; "
                "check the separator and the decimal mark"
            )

    def _check_repeated_header(self, line: int, row: Row) -> None:
        if len(row) <= self.columns[-1] or not is_header_row(row, self.columns):
            return
        cells = clean_cells(row)
        is_header = (
            count_quantities(cells) > 1
            or all(is_unit(cells[index].strip("[]()")) for index in self.columns)
            or sorted(cells) == sorted(self.header.names)
        )
        if cells in self.header.rows:
            return
        if is_header:
            raise self._create_header_error(line)
        if line - self._blank_line <= 2 and all(cells[index] for index in self.columns):
            self._table_line = self._table_line or line

    def _create_header_error(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: a second header changes the columns or their units; "
            "split the file there"
        )

    def finish_rows(self, lines: Sequence[int]) -> list[str]:
        """Return the notes on skipped rows, given the `lines` of all data rows."""
        if self._table_line and len(lines) - bisect(lines, self._table_line) > MAX_FOOTER_ROWS:
            raise self._create_header_error(self._table_line)
        short_count = len(self.short_lines)
        # Writers that omit trailing empty cells do so often, or from where a channel ends.
        is_rare = 0 < 10 * short_count < len(lines)
        if is_rare and self.short_lines[0] != lines[-short_count]:
            raise InputError(
                f"{self.path}, line {self.short_lines[0]}: has fewer cells than the other rows; "
                "correct or delete the row"
            )
        for line, row in self._pending:
            self._skip_row(line, row)
        skipped = sorted(self.skipped_lines)
        if not skipped:
            return []
        return [f"Skipped rows that are not data: {len(skipped):,} ({format_lines(skipped)})."]


def create_table(row_filter: RowFilter, channels: list[Channel], header_rows: list[Row]) -> Table:
    """Return the table of `channels`, with notes on the lines that were skipped."""
    header, lines = row_filter.header, channels[0].lines
    assert lines is not None
    metadata = [
        (line, row)
        for line, row in enumerate(map(clean_cells, header_rows), 1)
        if any(row) and row not in header.rows
    ]
    notes = [f"Skipped header lines: {len(metadata):,}."] if metadata else []
    notes += row_filter.finish_rows(lines)  # type: ignore[arg-type]
    names_line = max(
        (n for n, row in enumerate(map(clean_cells, header_rows), 1) if row in header.rows),
        default=len(header_rows),
    )
    numeric_lines = (
        line for line, row in metadata if line > names_line and row_filter.has_numbers(row)
    )
    numeric_line = next(numeric_lines, row_filter.numeric_line)
    texts = [" ".join(row) for _, row in metadata] + sorted(row_filter.unit_texts)
    for index, scaling in enumerate(header.scalings[: len(channels)]):
        channels[index] = replace(channels[index], scaling=scaling)
    return Table(row_filter.path, channels, notes, texts, numeric_line)


def is_transposed(header: Header, rows: Sequence[Row], columns: Sequence[int]) -> bool:
    """Return whether the data `rows` are channels: few, long, unnamed, and one of them a time."""
    if any(header.names) or len(columns) < 5 or len(rows) >= min(len(columns), MAX_CHANNEL_ROWS):
        return False

    def is_increasing(cells: Iterable[str]) -> bool:
        values = parse_cells(pl.Series(list(cells), dtype=pl.String), ",")[0]
        return bool((np.diff(values) > 0).all())

    rows = [row for row in rows if len(row) > columns[-1]]
    if any(classify_cell(row[0]) is CellKind.TEXT and TIME.matches_name(row[0]) for row in rows):
        return True
    if len(rows) >= 5 and is_increasing(row[columns[0]] for row in rows):
        return False
    return len(rows) < 5 or any(is_increasing(row[i] for i in columns) for row in rows)


def parse_transposed_rows(path: Path, rows: Iterable[tuple[int, Row]]) -> Table:
    """Return a channel for each numbered row, which may begin with a name and a unit."""
    lines, names, units, columns = [], [], [], []
    for line, row in islice(
        ((n, row) for n, row in rows if "".join(row).strip()), MAX_CHANNEL_ROWS + 1
    ):
        label_count = 0
        while label_count < min(2, len(row)) and classify_cell(row[label_count]) is CellKind.TEXT:
            label_count += 1
        name, unit = (*clean_cells(row[:label_count]), "", "")[:2]
        while not row[-1].strip():
            row.pop()
        lines.append(line)
        names.append(name)
        units.append(unit or None)
        columns.append(pl.Series(row[label_count:], dtype=pl.String))
    if len(lines) > MAX_CHANNEL_ROWS:
        raise InputError(f"{path}: has more than {MAX_CHANNEL_ROWS} channels in rows")
    channels = [
        replace(channel, lines=np.full(len(channel.cells), line))
        for line, channel in zip(
            lines, create_text_channels(path, names, units, columns, None), strict=True
        )
    ]
    return Table(path, channels, ["Each row of the file is a channel, and counts as a column."])
