"""Reading a matrix of pixels, as a beam profiler exports it."""

import csv
import re
import reprlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..base.arrays import Array, Indices, Matrix
from ..base.errors import InputError
from ..base.text import read_unspecified_text
from .cells import CellKind, classify_cell, find_ambiguous_cell, infer_decimal_mark, parse_cells
from .delimited import normalize_newlines

MAX_SIDE, MAX_FILE_MB = 4096, 200
MAX_LINES, MAX_LINE_LENGTH = 10_000, 50 * MAX_SIDE
BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".npy", ".mat", ".png", ".bmp", ".tif", ".tiff")
MIN_UNLABELLED_AXIS = 5
"""Fewer evenly spaced numbers than this could be pixels."""


class PixelMatrix(NamedTuple):
    """Pixels by increasing coordinates, and where each row and column is in the file, from 1."""

    values: Matrix
    row_numbers: Indices
    column_numbers: Indices
    steps: tuple[float | None, float | None] = (None, None)
    """The spacing of the column and row coordinates, where the file has them."""


class _Row(NamedTuple):
    number: int
    line: str
    width: int
    is_numeric: bool


def read_matrix(path: Path) -> PixelMatrix:
    """Read delimited text. Text above and below the matrix, labels and coordinates are removed."""
    if path.suffix.lower() in BINARY_SUFFIXES:
        raise InputError(f"{path}: is not a text file; export the matrix as CSV")
    text = read_unspecified_text(path, MAX_FILE_MB)
    try:
        return _parse_lines(_split_lines(text))
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def convert_matrix(rows: Sequence[Any] | Array) -> PixelMatrix:
    """Return the matrix with the given `rows` of numbers."""
    if not 0 < len(rows) <= MAX_SIDE:
        raise InputError(f"must have 1 to {MAX_SIDE:,} rows, got {len(rows):,}")
    arrays: list[Array] = []
    for number, row in enumerate(rows, 1):
        try:
            arrays.append(array := np.asarray(row, dtype=np.float64))
        except ValueError, TypeError, OverflowError:
            array = np.empty(0)
        is_row = array.ndim == 1 and 0 < array.size <= MAX_SIDE and np.isfinite(array).all()
        if not is_row or array.shape != arrays[0].shape:
            raise InputError(
                f"row {number}: expected 1 to {MAX_SIDE:,} finite numbers, as many as in row 1, "
                f"got {reprlib.repr(row)}"
            )
    return PixelMatrix(np.array(arrays), np.arange(len(rows)) + 1, np.arange(len(arrays[0])) + 1)


def _split_lines(text: str) -> list[tuple[int, str]]:
    """Return the number and the text of each line that has a cell."""
    lines = list(enumerate(normalize_newlines(text).rstrip().split("\n", MAX_LINES), 1))
    if len(lines) > MAX_LINES:
        raise _create_size_error(MAX_LINES + 1, f"over {MAX_LINES:,} rows")
    for number, line in lines:
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"row {number} has {len(line):,} characters, and at most {MAX_LINE_LENGTH:,} are "
                "allowed; export the matrix with one row of pixels on each line"
            )
    return [(number, line) for number, line in lines if line.strip(" \t,;|")]


def _parse_lines(lines: list[tuple[int, str]]) -> PixelMatrix:
    if not lines:
        raise InputError("row 1 is empty, as is the whole file; give a matrix of irradiances")
    separator = _detect_separator([line for _, line in lines[:: 1 + len(lines) // 20]])
    rows = _select_matrix_rows([_describe_row(*line, separator) for line in lines], separator)
    width = rows[-1].width
    sample = [_split_line(row.line, separator) for row in rows[:: 1 + len(rows) // 20]]
    cells = [cell for row in sample for cell in row[:: 1 + width // 100]]
    decimal_mark = infer_decimal_mark(cells)
    # Columns without a number below the first row hold labels, or are indentation.
    first_column = 0
    while len(sample) > 1 and not any(_is_value(row[first_column]) for row in sample[1:]):
        first_column += 1

    values = np.empty((len(rows), width - first_column))
    for index, row in enumerate(rows):
        cells = ([""] * (width - row.width) + _split_line(row.line, separator))[first_column:]
        if index == 0 and not _is_value(cells[0]):
            cells[0] = ""
        values[index] = _parse_row(cells, decimal_mark, row.number, first_column)
    row_numbers = np.array([row.number for row in rows])
    matrix = PixelMatrix(values, row_numbers, np.arange(first_column, width) + 1)
    with np.errstate(all="ignore"):  # a value that is not finite is reported next
        matrix = _remove_axes(matrix)
    for row_index, column_index in np.argwhere(~np.isfinite(matrix.values))[:1]:
        raise InputError(
            f"row {matrix.row_numbers[row_index]}, column {matrix.column_numbers[column_index]} "
            "is empty or not a finite number; give a value for every pixel"
        )
    return matrix


def _create_size_error(row_number: int, size: str) -> InputError:
    return InputError(
        f"row {row_number}: the matrix has {size}, and at most {MAX_SIDE:,} are allowed; "
        "crop or bin it, and export it with one row of pixels on each line"
    )


def _is_value(cell: str) -> bool:
    return classify_cell(cell) is CellKind.VALUE


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    line = line.rstrip(separator + " ")
    return next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)


def _detect_separator(lines: Sequence[str]) -> str:
    """Return the separator that gives the most numbers. A comma may be a decimal mark instead."""

    def count_values(separator: str) -> float:
        rows = [_split_line(line[:2000], separator) for line in lines]
        cells = [cell for row in rows if len(row) > 1 for cell in row if not cell.endswith(",")]
        return sum(map(_is_value, cells)) * {",": 0.4, " ": 0.45}.get(separator, 1)

    return max("\t;|, ", key=count_values)


def _describe_row(number: int, line: str, separator: str) -> _Row:
    cells = _split_line(line, separator)
    if len(cells) > MAX_SIDE + 1:
        raise _create_size_error(number, f"{len(cells):,} columns")
    kinds = Counter(map(classify_cell, cells[:: 1 + len(cells) // 16]))
    return _Row(number, line, len(cells), kinds[CellKind.VALUE] > kinds[CellKind.TEXT])


def _select_matrix_rows(rows: list[_Row], separator: str) -> list[_Row]:
    """Return the rows from the first to the last that hold numbers, less a numeric header."""
    widths = Counter(row.width for row in rows if row.is_numeric)
    if not widths:
        raise InputError(
            f"rows {rows[0].number} to {rows[-1].number} have no row of numbers; "
            "give a matrix of irradiances"
        )
    width = max(widths, key=lambda width: width * widths[width])
    indices = [index for index, row in enumerate(rows) if row.is_numeric]
    first = next(index for index in indices if 2 * rows[index].width > width)
    rows = rows[first : indices[-1] + 1]

    def has_label(row: _Row) -> bool:
        return classify_cell(_split_line(row.line, separator)[0]) is CellKind.TEXT

    while has_label(rows[-1]) and (rows[-1].width != width or not has_label(rows[len(rows) // 2])):
        rows.pop()  # a total or another statistic
    if len(rows) > MAX_SIDE + 1:
        raise _create_size_error(rows[MAX_SIDE].number, f"{len(rows):,} rows")
    for row in rows:
        lacks_corner = row is rows[0] and row.width == width - 1 >= MIN_UNLABELLED_AXIS
        if row.width != width and not lacks_corner:
            raise InputError(
                f"row {row.number} has {row.width} cells, and other rows have {width}; "
                "give one matrix, with a value for every pixel"
            )
    return rows


def _parse_row(cells: list[str], decimal_mark: str | None, number: int, first_column: int) -> Array:
    series = pl.Series(cells, dtype=pl.String)
    may_be_ambiguous = decimal_mark is None and re.search("[.,]", "".join(cells))
    if may_be_ambiguous and (index := find_ambiguous_cell(series)) is not None:
        raise InputError(
            f"row {number}, column {first_column + index + 1}: {cells[index]!r} can be read with "
            "a decimal mark or a thousands separator; export without thousands separators, and "
            "with decimal points"
        )
    values, index = parse_cells(series, decimal_mark)
    if index is not None:
        raise InputError(
            f"row {number}, column {first_column + index + 1}: expected a number, "
            f"got {cells[index][:40]!r}; correct the cell"
        )
    return values


def _is_evenly_spaced(values: Array) -> bool:
    """Return whether `values` are coordinates, in any order. They may be rounded."""
    steps = np.diff(np.sort(values))
    return len(values) >= MIN_UNLABELLED_AXIS and bool(np.ptp(steps) < 0.5 * steps.mean())


def _remove_axes(matrix: PixelMatrix) -> PixelMatrix:
    """Remove a first row and a first column of coordinates, and sort the pixels by them."""
    values, row_numbers, column_numbers, _ = matrix
    if min(values.shape) < 3:
        return matrix
    has_corner = bool(np.isnan(values[0, 0])) and any(
        abs(np.sign(np.diff(line)).sum()) == len(line) - 1
        for line in (values[0, 1:], values[1:, 0])
    )
    has_x, has_y = (
        has_corner or (_is_evenly_spaced(lines[0, 1:]) and not _is_evenly_spaced(lines[1, 1:]))
        for lines in (values, values.T)
    )
    rows, columns = np.arange(has_x, len(values)), np.arange(has_y, values.shape[1])
    if values.shape[1] == 3 and len(values) > 15 and 3 * len(set(values[:, 0])) < len(values):
        raise InputError(
            f"row {row_numbers[0]} starts a list of x, y and value; export a matrix instead, "
            "with one row of pixels on each line"
        )
    step_x = step_y = None
    if has_x:
        labels = [f"row {row_numbers[0]}, column {number}" for number in column_numbers[columns]]
        step_x = _measure_step(values[0, columns], labels)
    if has_y:
        step_y = _measure_step(values[rows, 0], [f"row {number}" for number in row_numbers[rows]])
    columns, rows = (
        indices[::-1] if step and step < 0 else indices
        for indices, step in ((columns, step_x), (rows, step_y))
    )
    steps = (step_x and abs(step_x), step_y and abs(step_y))
    return PixelMatrix(
        values[np.ix_(rows, columns)], row_numbers[rows], column_numbers[columns], steps
    )


def _measure_step(coordinates: Array, labels: Sequence[str]) -> float:
    """Return the signed spacing of `coordinates`, which must be sorted and even."""
    steps = np.diff(coordinates)
    step = np.median(steps)
    for index in np.flatnonzero(~(np.abs(steps - step) < 0.5 * abs(step)))[:1]:
        raise InputError(
            f"{labels[index + 1]}: the coordinate {coordinates[index + 1]:g} follows "
            f"{coordinates[index]:g}; coordinates must be sorted and evenly spaced, and a matrix "
            "without them needs a number in its first cell"
        )
    return float(steps.mean())
