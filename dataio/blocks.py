"""Parsing the data rows of delimited text block by block, so that memory holds only the result.

Polars parses blocks of regular rows. Any other block is read row by row.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from itertools import batched, islice, zip_longest

import numpy as np
import polars as pl

from ..base.arrays import Array, Indices
from ..base.errors import InputError
from .cells import cast_plain_numbers, infer_decimal_mark, infer_file_mark, parse_cells
from .layout import Row
from .rows import RowFilter
from .table import Channel, check_table_size, create_text_channels
lazy from .decimals import parse_decimal_rows

MIN_COMPILED_ROWS = 200_000
"""Shorter files are read sooner than Numba is imported."""

_PLAIN_NUMBER = re.compile(r"\s*+([-+]?[0-9]++[.,]?[0-9]*([eE][-+]?[0-9]+)?|NaN)?\s*")


def split_line(line: str, separator: str) -> Row:
    if separator == " " and '"' not in line:
        return line.split()
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def iterate_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Yield each row with the number of lines that precede it."""
    if separator == " ":
        yield from enumerate(split_line(line, separator) for line in lines)
        return
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line_count = 0
    for row in reader:
        yield line_count, row
        line_count = reader.line_num


class BodyReader:
    """Accumulates the rows below the header: plain numbers in arrays, other cells as text."""

    def __init__(
        self, row_filter: RowFilter, separator: str, sample: Sequence[Row], first_line: int
    ) -> None:
        self.row_filter, self.separator, self.next_line = row_filter, separator, first_line
        self.width = len(row_filter.header.names)
        self.cell_count = len(sample[0])
        self.row_count = self.row_capacity = 0
        self.buffer = np.empty((self.width, 0))
        self.line_blocks: list[Indices | range] = []
        self.invalid_cells: dict[int, tuple[int, str]] = {}

        columns = list(zip_longest(*sample, fillvalue=""))[: self.width]
        marks = [infer_decimal_mark(cells) for cells in columns]
        self.file_mark = infer_file_mark(columns)
        if separator == "," and not any("," in cell for cells in columns for cell in cells):
            self.file_mark = self.file_mark or "."
        self.marks = {
            index: marks[index] or self.file_mark
            for index, cells in enumerate(columns)
            if index in row_filter.columns
            and (marks[index] or self.file_mark == "." or not any(map(_has_mark, cells)))
            and self.file_mark
            and sum(_PLAIN_NUMBER.fullmatch(cell) is None for cell in cells) < len(cells) // 20
        }
        self.numbers: dict[int, Array] = {index: np.empty(0) for index in self.marks}
        self.texts: dict[int, list[pl.Series]] = {
            index: [] for index in range(self.width) if index not in self.marks
        }

    def read_block(self, text: str, later_blocks: Iterator[str]) -> None:
        if not self.row_filter.has_pending_rows and (
            columns := self._parse_decimal_rows(text) or self._parse_regular_rows(text)
        ):
            self._append_columns(columns, range(self.next_line, self.next_line + len(columns[0])))
            self.next_line += len(columns[0])
            return
        # Bisect, so that one footer or event does not slow down a whole block.
        if '"' not in text and len(text) > 100_000:
            middle = text.index("\n", len(text) // 2) + 1
            if middle < len(text):
                self.read_block(text[:middle], later_blocks)
                self.read_block(text[middle:], later_blocks)
                return
        row_count = self.row_count + len(re.findall(r"\d.*", text))
        check_table_size(self.row_filter.path, self.width, row_count)
        for batch in batched(self._filter_rows(text, later_blocks), 50_000, strict=False):
            lines, rows = zip(*batch, strict=True)
            cells = zip_longest(*rows, [""] * self.width, fillvalue="")
            texts = [pl.Series(c[:-1], dtype=pl.String) for c in islice(cells, self.width)]
            self._append_columns([c.replace("", None) for c in texts], np.array(lines))

    def _parse_decimal_rows(self, text: str) -> list[Array] | None:
        """Return the columns of `text` if the file is long and has only short decimal numbers."""
        marks = set(self.marks.values())
        if self.row_capacity < MIN_COMPILED_ROWS or self.texts or len(marks) != 1:
            return None
        mark, data = marks.pop() or ".", np.frombuffer(text.encode(), dtype=np.uint8)
        if self.buffer.size < len(data) // 2:
            self.buffer = np.empty((self.width, len(data) // 2 // self.width + 1))
        row_count = parse_decimal_rows(data, ord(self.separator), ord(mark), self.buffer)
        return list(self.buffer[:, :row_count]) if row_count and mark != self.separator else None

    def _parse_regular_rows(self, text: str) -> list[pl.Series] | None:
        """Return the columns of `text` if each of its lines is a complete data row."""
        separator, value_columns = self.separator, self.row_filter.columns
        if not value_columns[-1] < min(self.cell_count, self.width):
            return None
        if separator == " ":
            lines = pl.Series([text[:-1]]).str.split("\n").explode().str.strip_chars()
            text, separator = lines.str.replace_all(r"\s+", "\t").str.join("\n").item() + "\n", "\t"
        schema = {
            str(index): pl.Float64 if self.marks.get(index) == "." else pl.String
            for index in range(self.cell_count)
        }
        try:
            frame = pl.read_csv(text.encode(), has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        columns = frame.get_columns()
        for index in (index for index, mark in self.marks.items() if mark == ","):
            values = cast_plain_numbers(columns[index], ",")
            if values.null_count() == columns[index].null_count():
                columns[index] = values
        if (
            (('"' in text or text[0] == "\n") and len(frame) != text.count("\n"))
            or (
                columns[-1].has_nulls()
                and text.count(separator) != len(frame) * (self.cell_count - 1)
            )
            or not self.row_filter.find_regular_rows(pl.DataFrame(columns)).all()
        ):
            return None
        check_table_size(self.row_filter.path, self.width, self.row_count + len(frame))
        while len(columns) < self.width:
            columns.append(pl.repeat(None, len(frame), dtype=pl.String, eager=True))
        return columns[: self.width]

    def _filter_rows(self, text: str, later_blocks: Iterator[str]) -> Iterator[tuple[int, Row]]:
        lines = text.split("\n")[:-1]

        def iterate_lines() -> Iterator[str]:
            """Yield `lines`, extended by later blocks for as long as a quoted cell is open."""
            yield from lines.copy()
            while consumed_count < len(lines) and (block := next(later_blocks, "")):
                lines.extend(more_lines := block.split("\n")[:-1])
                yield from more_lines

        consumed_count = 0
        for offset, row in iterate_rows(iterate_lines(), self.separator):
            consumed_count = (
                offset + 1 + (sum(cell.count("\n") for cell in row) if '"' in text else 0)
            )
            line = self.next_line + offset
            if '"' in text:
                self._check_quoted_lines(line, row)
            yield from self.row_filter.filter_row(line, row)
        self.next_line += len(lines)

    def _check_quoted_lines(self, line: int, row: Row) -> None:
        """Reject a quoted cell that contains data rows."""
        for cell in row:
            if "\n" in cell and any(
                part.count(self.separator) >= max(self.row_filter.columns[-1], 1)
                and re.search(r"\d", part)
                for part in cell.split("\n")[1:]
            ):
                raise InputError(
                    f"{self.row_filter.path}, line {line}: a quotation mark is not closed; "
                    "correct the file"
                )

    def _append_columns(self, columns: Sequence[pl.Series | Array], lines: Indices | range) -> None:
        start, self.row_count = self.row_count, self.row_count + len(lines)
        previous = self.line_blocks[-1] if self.line_blocks else None
        if lines[-1] - lines[0] == len(lines) - 1:
            lines = range(lines[0], lines[-1] + 1)
            if isinstance(previous, range) and previous.stop == lines.start:
                lines = range(self.line_blocks.pop()[0], lines.stop)
        self.line_blocks.append(lines)
        if self.row_count > self.row_capacity:
            self.row_capacity = 2 * self.row_count
        for index, column in enumerate(columns):
            if index in self.texts:
                self.texts[index].append(pl.Series(column))
                continue
            if len(self.numbers[index]) < self.row_count:
                previous_values, self.numbers[index] = (
                    self.numbers[index],
                    np.empty(self.row_capacity),
                )
                self.numbers[index][:start] = previous_values[:start]
            if isinstance(column, pl.Series) and column.dtype == pl.String:
                values, invalid_index = parse_cells(column, self.marks[index])
                if invalid_index is not None:
                    invalid_cell = start + invalid_index, column[invalid_index]
                    self.invalid_cells.setdefault(index, invalid_cell)
            else:
                values = column.to_numpy() if isinstance(column, pl.Series) else column
            self.numbers[index][start : self.row_count] = values

    def create_channels(self) -> list[Channel]:
        path, header = self.row_filter.path, self.row_filter.header
        if not self.line_blocks:
            raise InputError(f"{path}: has a header but no rows of data")
        lines = self.line_blocks[0]
        if len(self.line_blocks) > 1:
            lines = np.concatenate(
                [
                    np.arange(b.start, b.stop) if isinstance(b, range) else b
                    for b in self.line_blocks
                ]
            )
        no_text = [pl.Series(dtype=pl.String)]
        texts = [pl.concat(self.texts.get(index, no_text)) for index in range(self.width)]
        channels = create_text_channels(
            path, header.names, header.units, texts, lines, self.file_mark
        )
        for index, values in self.numbers.items():
            channels[index] = replace(
                channels[index],
                cells=values[: self.row_count],
                invalid_cell=self.invalid_cells.get(index),
            )
        return channels


def _has_mark(cell: str) -> bool:
    return "." in cell or "," in cell
