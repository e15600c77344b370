"""Delimited text: detecting the separator and the header, and reading the data."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from ..base.errors import InputError
from .blocks import BodyReader, iterate_rows, split_line
from .cells import DATE
from .header import are_units, parse_header
from .layout import (
    MAX_HEADER_LINES,
    Row,
    find_data_start,
    find_names_line,
    find_value_columns,
    is_names_row,
)
from .rows import RowFilter, create_table, is_transposed, parse_transposed_rows
from .table import MAX_CHANNELS, Table, check_table_size

BLOCK_SIZE = 2_000_000
"""In characters. The layout is inferred from the first block."""

MAX_LINE_LENGTH = 10_000_000


def normalize_newlines(text: str) -> str:
    """Convert CR LF, CR CR LF and CR to LF."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def _iterate_blocks(stream: TextIO, path: Path) -> Iterator[str]:
    """Yield blocks of whole lines, each ending in LF."""
    while text := stream.read(BLOCK_SIZE):
        line_end = stream.readline(MAX_LINE_LENGTH)
        if len(line_end) == MAX_LINE_LENGTH:
            if "\r" not in line_end:
                raise InputError(
                    f"{path}: has a line of more than {MAX_LINE_LENGTH:,} characters; "
                    "save the table with a row for each sample"
                )
            line_end += stream.readline()  # the lines end in CR alone
        text = normalize_newlines(text + line_end)
        yield text if text.endswith("\n") else _drop_truncated_cell(text) + "\n"


def _drop_truncated_cell(text: str) -> str:
    """Remove the file's last cell if it has fewer decimals than the 20 cells above it."""
    *rows, last_row = text.rsplit("\n", 21)[1:] or [""]
    endings = {re.sub(r"\d", "0", m[0]) if (m := re.search(r"\.\d+$", row)) else "" for row in rows}
    is_fixed_point = len(rows) == 20 and len(endings) == 1 and "" not in endings
    if is_fixed_point and not re.sub(r"\d", "0", last_row).endswith(endings.pop()):
        return text.removesuffix(last_row) + re.sub(r"[\t;|, ]+[-\d.]+$", "", last_row)
    return text


def _detect_separator(lines: Sequence[str]) -> tuple[str, tuple[int, ...]]:
    """Return the separator, and the indices of the cells that hold values in a data row."""
    if not "".join(lines[-20:]).strip("\t;|, "):  # a spreadsheet's empty rows
        lines = [line for line in lines if line.strip("\t;|, ")]
    sample = [line[:100_000] for line in (*lines[: -20 : 1 + len(lines) // 60], *lines[-20:])]
    candidates: list[tuple[tuple[bool, float], str, tuple[int, ...]]] = []
    for separator in "\t;|, ":
        if separator == "\t" or any(separator in line for line in sample):
            rows = [split_line(line, separator)[: MAX_CHANNELS + 1] for line in sample]
            columns, score = find_value_columns(rows)
            # Splitting at commas or spaces also splits decimal commas and time stamps.
            width = len(columns)
            score *= (0.4 if separator in ", " else 1) / max(min(width, 4), 1) ** 2
            if separator == " ":
                score *= 1.5 if any(re.search(r"\d,\d+ +-?\d+,?\d*$", s) for s in sample) else 0.9
            candidates.append(((width > 1, score), separator, columns))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _align_spaced_header(line: str, data_row: Row) -> Row:
    """Split a header line of a space-separated file, where names may contain spaces."""
    line = line.lstrip("#% \t")
    for names in (
        split_line(line, " "),
        re.split(r"\s+(?![\[(\s])", line.strip()),
        re.split(r"(?<=[\])])\s+", line.strip()),
        re.split(r"\s{2,}|\t", line.strip()),
    ):
        if len(names) == len(data_row):
            return names
        if len(names) == len(data_row) - 1 and re.fullmatch(DATE, data_row[0]):
            return ["Date", *names]
    return line.split() if are_units(line.split()) else [line]


def read_delimited(stream: TextIO, path: Path, allow_transposed: bool) -> Table:
    """Read the table in `stream`. With `allow_transposed`, channels may be rows."""
    try:
        return _read_blocks(_iterate_blocks(stream, path), path, allow_transposed)
    except csv.Error:
        raise InputError(
            f"{path}: a cell is longer than {csv.field_size_limit():,} characters; "
            "check for a quotation mark that is not closed"
        ) from None


def _read_blocks(blocks: Iterator[str], path: Path, allow_transposed: bool) -> Table:
    text = next(blocks, "")
    lines = text.split("\n", MAX_HEADER_LINES + 1000)[:-1]
    names_line = find_names_line(lines)
    separator, columns = _detect_separator(lines[names_line:])
    preamble = [split_line(line, separator) for line in lines[: names_line + 1]]
    if names_line and not is_names_row(preamble, names_line, columns):
        names_line, (separator, columns) = 0, _detect_separator(lines)
    if not columns:
        problem = f"has no rows of numbers in its first {MAX_HEADER_LINES:,} lines"
        raise InputError(
            f"{path}: {problem if text.strip() else 'is empty'}; "
            "give a table with a row for each sample"
        )
    # Most headers are short, so tokenize the rest of the lines only if necessary.
    for line_count in (300, len(lines)):
        numbered_rows = islice(iterate_rows(lines[names_line:], separator), line_count)
        offsets, rows = zip(*((names_line + n, row) for n, row in numbered_rows), strict=True)
        if (start := find_data_start(rows, columns)) < len(rows) - 100:
            break
    if start == len(rows):
        raise InputError(f"{path}: a quotation mark in the header is not closed; correct the file")

    header_rows, sample = [*preamble[:names_line], *rows[:start]], rows[start : start + 200]
    if separator == " ":
        header_rows = [_align_spaced_header(line, sample[0]) for line in lines[: offsets[start]]]
    width = max(columns[-1] + 1, *(len("\0".join(r).rstrip("\0 ").split("\0")) for r in sample[:3]))
    header = parse_header(header_rows, columns, width)
    if allow_transposed and is_transposed(header, rows[start:], columns):
        all_lines = chain(lines, (line for block in blocks for line in block.split("\n")))
        numbered_rows = islice(iterate_rows(all_lines, separator), names_line + start, None)
        return parse_transposed_rows(path, ((offset + 1, row) for offset, row in numbered_rows))
    check_table_size(path, max(width, len(header.names)))

    body = BodyReader(RowFilter(path, header, columns), separator, sample, offsets[start] + 1)
    text = text[sum(map(len, lines[: offsets[start]])) + offsets[start] :]
    body.row_capacity = int(1.2 * path.stat().st_size / len(text) * text.count("\n")) + 16
    for block in chain([text], blocks):
        body.read_block(block, blocks)
    return create_table(body.row_filter, body.create_channels(), header_rows)
