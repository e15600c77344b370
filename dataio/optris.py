"""The .dat export of Optris Connect."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from ..base.errors import InputError
from .table import Table, check_table_size, create_text_channels, format_lines


def parse_optris(text: str, path: Path) -> Table:
    """Parse an export, in which the comma may be both the separator and the decimal mark."""
    lines = [line.rstrip(" ") for line in text.split("\n")]
    rows = {n: line for n, line in enumerate(lines, 1) if re.match(r"\d+:\d\d:\d\d", line)}
    match = re.match(r"[\d:]+([.,])\d+([,;\t])", next(iter(rows.values()), ""))
    if not match:
        raise InputError(f"{path}: this Optris export has no rows that begin like 00:00:00,037")
    mark, separator = match.groups()
    names = lines[min(rows) - 2].rstrip(separator).split(separator)
    check_table_size(path, len(names))
    unit_match = re.search(r"(?m)^Unit:[,;\t ]*([^,;\t\n]+)", text[:2000])
    skipped = [n for n in range(min(rows), max(rows)) if n not in rows and lines[n - 1]]
    cells_per_value = 2 if mark == separator else 1
    for number in sorted([*rows, *(n for n in skipped if re.search(rf"\d{mark}\d", lines[n - 1]))]):
        cell_count = lines[number - 1].removesuffix(separator).count(separator) + 1
        if number not in rows or cell_count != cells_per_value * len(names):
            raise InputError(
                f"{path}, line {number}: expected a time and {len(names) - 1} numbers; "
                "correct or delete the row"
            )
    cells = pl.Series(list(rows.values()))
    if mark == separator:
        cells, separator = cells.str.replace_all("([^,]*,[^,]*),", "${1};"), ";"
    columns = cells.str.split_exact(separator, len(names) - 1).struct.unnest().get_columns()
    units = [None] + [unit_match[1] if unit_match else None] * (len(names) - 1)
    channels = create_text_channels(path, names, units, columns, np.array(list(rows)), mark)
    notes = [f"Skipped rows that are not data: {format_lines(skipped)}."] if skipped else []
    return Table(path, channels, notes)
