"""Spreadsheets: .xlsx, .xlsm, .xls and .ods."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
lazy import fastexcel
lazy import openpyxl

from ..base.arrays import Indices
from ..base.errors import InputError
from ..base.files import MEGABYTE
from .header import parse_header
from .layout import (
    MAX_HEADER_LINES,
    find_data_start,
    find_names_line,
    find_value_columns,
    is_names_row,
)
from .rows import RowFilter, create_table, is_transposed, parse_transposed_rows
from .table import MAX_UNPACKED_MB, Channel, Table, check_table_size, create_text_channels
from .units import POWER, is_unit

MAX_SHEET_CELLS = 50_000_000
_FILLED_XLSX_CELL = re.compile(rb' r="([A-Z]{1,9})(\d{1,15})"[^<>]*+(?<!/)>')
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell|)\b(?!-)([^<>]*)>")
_ODS_REPEATS = re.compile(rb'-repeated="(\d{1,15})"')


def read_workbook(path: Path, allow_transposed: bool) -> Table:
    """Read the sheet with the most rows of numbers, which must have twice those of any other."""
    with _translate_library_errors(path):
        if zipfile.is_zipfile(path):
            _check_archive_size(path)
        book = fastexcel.read_excel(path.read_bytes())
        sheets = {name: _load_cells(book, name) for name in book.sheet_names}
    row_counts = {
        name: cells.select(pl.any_horizontal(pl.all().str.contains(r"^[-+]?\d")).sum()).item()
        for name, cells in sheets.items()
        if cells.width
    }
    largest = [name for name, count in row_counts.items() if 2 * count > max(row_counts.values())]
    if len(largest) > 1:
        raise InputError(f"{path}: the sheets {', '.join(largest)} all hold data; save one alone")
    table = largest and _parse_sheet(path, sheets[largest[0]], allow_transposed)
    if not table:
        raise InputError(f"{path}: no sheet has rows of numbers")
    if len(row_counts) > 1:
        table.notes.append(f"Only the sheet {largest[0]!r} is read.")
    return replace(table, channels=_apply_number_formats(table, largest[0]))


@contextmanager
def _translate_library_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError, OSError:
        raise
    except Exception:  # the ZIP, zlib, XML and spreadsheet libraries each have their own types
        raise InputError(f"{path}: not a complete spreadsheet; save it again, or as CSV") from None


def _check_archive_size(path: Path) -> None:
    """Reject a workbook whose unpacked size or cell range would exhaust the memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_MB * MEGABYTE:
            raise InputError(f"{path}: unpacks to more than {MAX_UNPACKED_MB} MB; save it as CSV")
        for name in archive.namelist():
            if name == "content.xml" or "worksheets/" in name:
                xml = archive.read(name)
                width, height = (_measure_ods if name == "content.xml" else _measure_xlsx)(xml)
                if width * height > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{path}: a sheet spans more than {MAX_SHEET_CELLS:,} cells; "
                        "delete its unused rows and columns, or save it as CSV"
                    )
                check_table_size(path, width, height, len(xml))


def _measure_xlsx(xml: bytes) -> tuple[int, int]:
    """Return the last column and row that have a value. The declared dimension may be wrong."""
    columns, height = set(), 0
    for cell in _FILLED_XLSX_CELL.finditer(xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    widths = (
        sum((letter - 64) * 26**power for power, letter in enumerate(reversed(column)))
        for column in columns
    )
    return max(widths, default=0), height


def _measure_ods(xml: bytes) -> tuple[int, int]:
    """Return the last column that has a value, and the sum of the last such row of each sheet."""
    width = height = column = row = 0
    for element, attributes in map(re.Match.groups, _ODS_TAG.finditer(xml)):
        count = int(match[1]) if (match := _ODS_REPEATS.search(attributes)) else 1
        if element == b"-cell":
            column += count
            if b"value" in attributes:
                width, height = max(width, column), row
        else:
            column, row = 0, row + count if element else height
    return width, height


def _load_cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """Return the non-empty columns of a sheet as text, with numbers at full precision."""
    texts, numbers = (
        pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float")
    )
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        if text.null_count() < len(text):
            # The library rounds to nine decimals when it converts a number to text.
            is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
            columns.append(number.cast(pl.String).zip_with(is_rounded, text))
    return pl.DataFrame(columns)


def _parse_sheet(path: Path, cells: pl.DataFrame, allow_transposed: bool) -> Table | None:
    cells = cells.select(pl.all().replace("", None))
    head = list(map(list, cells.head(MAX_HEADER_LINES + 1000).fill_null("").rows()))
    for names_line in (find_names_line(["\t".join(row) for row in head]), 0):
        columns, _ = find_value_columns(head[names_line :: 1 + len(head) // 200] + head[-20:])
        if is_names_row(head, names_line, columns):
            break
    if not columns:
        return None
    if (start := names_line + find_data_start(head[names_line:], columns)) == len(head):
        return None
    header = parse_header(head[:start], columns, cells.width)
    if allow_transposed and is_transposed(header, head[start:], columns):
        rows = enumerate(map(list, cells[start:].fill_null("").iter_rows()), start + 1)
        return parse_transposed_rows(path, rows)
    row_filter = RowFilter(path, header, columns)
    lines = _find_data_lines(row_filter, cells[start:], start + 1)
    texts = cells[lines - 1].get_columns()[: len(header.names)]
    has_commas = any(texts[index].str.contains(r"^[-+]?[\d.]+,\d+$").any() for index in columns)
    channels = create_text_channels(
        path, header.names, header.units, texts, lines, None if has_commas else "."
    )
    return create_table(row_filter, channels, head[:start])


def _find_data_lines(row_filter: RowFilter, cells: pl.DataFrame, first_line: int) -> Indices:
    """Return the numbers of the data rows. Only irregular rows and the next ones are filtered."""
    is_regular = row_filter.find_regular_rows(cells)
    is_data = (is_regular & is_regular.shift(fill_value=False)).to_numpy(writable=True)
    indices = np.flatnonzero(~is_data)
    for index, row in zip(indices.tolist(), cells[indices].fill_null("").iter_rows(), strict=True):
        for line, _ in row_filter.filter_row(first_line + index, list(row)):
            is_data[line - first_line] = True
    return first_line + np.flatnonzero(is_data)


def _apply_number_formats(table: Table, sheet_name: str) -> list[Channel]:
    """Apply the units that number formats display. A cell stored as 0.75 may display 75%."""
    if table.path.suffix.lower() not in (".xlsx", ".xlsm"):
        for channel in table.channels:
            if channel.find_unit(POWER) == "%" and not (channel.parse_numbers() > 1).any():
                raise table.create_error(
                    f"{channel.label} is in % and never exceeds 1, so its cells may be formatted "
                    "as percentages; save the file as .xlsx or CSV"
                )
        return table.channels

    with _translate_library_errors(table.path):
        cell_units = _find_format_units(table.path, sheet_name)
    channels = list(table.channels)
    row_units = {line: unit for (line, _), unit in cell_units.items()}
    for index, channel in enumerate(channels if cell_units else ()):
        assert channel.lines is not None
        is_row = len(channel.lines) > 1 and channel.lines[0] == channel.lines[1]
        units = [row_units.get(n) if is_row else cell_units.get((n, index)) for n in channel.lines]
        if any(units) and not channel.get_text().str.contains("[a-df-zA-DF-Z]").any():
            values = channel.parse_numbers()
            with np.errstate(over="ignore"):
                values = np.where([u == "%" for u in units], (100 * values).round(12), values)
            unit = " or ".join(sorted({unit.strip() for unit in units if unit}))
            channels[index] = replace(channel, cells=values, unit=unit)
    return channels


def _find_format_units(path: Path, sheet_name: str) -> dict[tuple[int, int], str]:
    """Return the unit in each cell's number format, by row number and non-empty column index.

    The unit "%" scales the displayed value, whereas " %" stands for a literal percent sign.
    """
    with zipfile.ZipFile(path) as archive:
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    if not re.search(rb'numFmtId="(9|10)"|formatCode="[^"]*(%|&quot;)', styles):
        return {}
    units, used_columns = {}, set()
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet_name]
        sheet.reset_dimensions()
        for cell in chain.from_iterable(sheet.iter_rows()):
            if cell.value is None:
                continue
            used_columns.add(cell.column)
            literal = "".join(re.findall(r'"([^"]*)"', cell.number_format)).strip()
            if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                units[cell.row, cell.column] = "%"
            elif isinstance(cell.value, int | float) and is_unit(literal):
                units[cell.row, cell.column] = f" {literal}"
    indices = {column: index for index, column in enumerate(sorted(used_columns))}
    return {(row, indices[column]): unit for (row, column), unit in units.items()}
