"""Reading the names and units of columns from the rows above the data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from unicodedata import normalize

from .cells import CellKind, classify_cell
from .layout import Row, count_quantities, is_header_row
from .table import describe_scaling
from .units import LOG_QUANTITIES, TIME, UNIT_WORD, VALUE_NAME, is_placeholder, is_unit

_UNIT_KEY = re.compile(rf"(vertical |y[ _]?|v)?({UNIT_WORD.pattern})( ?label)?:?", re.I)


@dataclass
class Header:
    """The name and unit of each column, and the header rows that they came from."""

    names: list[str]
    units: list[str | None]
    rows: list[Row] = field(default_factory=list)
    scalings: list[str] = field(default_factory=list)


def clean_cells(row: Row) -> Row:
    return [" ".join(normalize("NFKC", cell[:300]).split()).strip(" #\"'") for cell in row]


def parse_header(rows: Sequence[Row], columns: Sequence[int], width: int) -> Header:
    """Interpret the `rows` above data whose rows have `width` cells."""
    rows = [clean_cells(row) for row in rows]
    header = _parse_keyed_header(list(filter(any, rows)), width) or _parse_stacked_header(
        rows, columns
    )
    _align_padded_names(header, columns)
    header.names = header.names or [""] * width
    header.units += [None] * (len(header.names) - len(header.units))
    del header.units[len(header.names) :]
    for row in rows:
        # A row such as "Vertical Units,V,V" gives the units of the columns below its cells.
        if len(row) > max(columns[-1], 2) and _UNIT_KEY.fullmatch(row[0]) and any(row[2:]):
            for index, cell in enumerate(row[: len(header.units)]):
                cell = re.sub(r"^CH\d+:|(?<=\S) \(\w+\)$", "", cell)  # "CH1:V", "V (Voltage)"
                if cell != row[0] and not is_placeholder(cell):
                    header.units[index] = header.units[index] or cell
    _apply_channel_list(header, [row for row in rows if row not in header.rows])
    return header


def _apply_channel_list(header: Header, rows: list[Row]) -> None:
    """Take missing units from a list of channels, which has a column "Unit" and none of values."""
    indices = {name: index for index, name in enumerate(header.names) if name}
    unit_index = 0
    for row in rows:
        if key_index := next((i for i, cell in enumerate(row) if _UNIT_KEY.fullmatch(cell)), 0):
            unit_index = 0 if any(map(VALUE_NAME.fullmatch, row)) else key_index
        elif len(row) <= unit_index:
            unit_index = 0
        else:
            for index in (indices[cell] for cell in row[:unit_index] if cell in indices):
                header.units[index] = header.units[index] or row[unit_index]


def _align_padded_names(header: Header, columns: Sequence[int]) -> None:
    """Move the names onto the value columns where separators are repeated for alignment."""
    indices = [index for index, name in enumerate(header.names) if name]
    is_padded = "" in header.names[1:-1] or len(header.names) <= columns[-1]
    if is_padded and len(indices) == len(columns) and not any(header.units):
        names = dict(zip(columns, (header.names[index] for index in indices), strict=True))
        header.names = [names.get(index, "") for index in range(columns[-1] + 1)]


def _parse_keyed_header(rows: list[Row], width: int) -> Header | None:
    """Parse a TwinCAT Scope header: rows of properties, whose keys stand above the time columns."""
    for index, row in enumerate(rows):
        is_keyed = len(row) > 1 and (row[0].startswith("SampleTime") or row[0] in row[2:3])
        if is_keyed and TIME.parse_unit(time_unit := TIME.find_declared_unit(row[0])):
            block = list(takewhile(lambda above: len(above) >= width, reversed(rows[: index + 1])))
            names = next((above for above in block if above[0] == "Name"), None)
            if names and classify_cell(row[1]) is CellKind.VALUE:
                break
    else:
        return None
    header = Header(
        ["Time" if name == names[0] else name for name in names],
        [time_unit if name == names[0] else None for name in names],
        [above for above in rows if len(above) >= width],
    )
    # The export dialog has an option to apply ScaleFactor and Offset, which the file omits.
    header.scalings = [
        describe_scaling((row[0].removeprefix("Unit "), row[index]) for row in header.rows)
        for index in range(width)
    ]
    return header


def _parse_stacked_header(rows: list[Row], columns: Sequence[int]) -> Header:
    """Parse a row of names with optional rows of units and descriptions next to it."""
    rows = [row for row in rows if not all(set(cell) <= set("-=") for cell in row)]
    stack: list[Row] = []
    for row in reversed(rows[-20:]):
        is_unit_row = are_units(row)
        is_wide = len(row) > columns[-1] or count_quantities(row) > 1
        if _UNIT_KEY.fullmatch(row[0].partition(":")[0]):
            continue
        # The last row may hold units for only some columns, none of which need be known.
        has_values = CellKind.VALUE in map(classify_cell, row)
        is_partial = not stack and not has_values and (is_unit_row or (is_wide and not row[0]))
        is_complete = is_header_row(row, columns) or is_unit_row or _has_numeric_names(row)
        if is_partial or (is_wide and is_complete):
            stack.append(row)
        elif stack and not all(map(are_units, stack)):
            break
    if all(len(row) <= columns[-1] and count_quantities(row) < 2 for row in stack):
        return Header([], [])

    name_rows = [row for row in stack if not are_units(row)] or stack[-1:]
    name_rows = [row for row in name_rows if len(row) > columns[-1]] or name_rows
    names = max(name_rows, key=count_quantities)
    if count_quantities(names) < 2:
        names = name_rows[0]
    # A row directly below the names holds units even if none of them is known.
    below = stack[: stack.index(names)][::-1]
    units = next((row for row in stack if row is not names and are_units(row)), None)
    units = units or (below[0] if below and len(below[0]) > columns[-1] else [])
    # A bare channel number as a name would be confused with the column's number.
    labels = [f"CH{name}" if name.isdecimal() and len(name) < 3 else name for name in names]
    header = Header(labels, list(map(_combine_units, names, units, strict=False)), stack)

    # An oscilloscope that counts samples gives the period under the name "Increment".
    if "Increment" in names[: len(units)] and names.index("Increment") > columns[-1]:
        header.names[0], header.units[0] = names[0] or "X", f"{units[names.index('Increment')]} s"
        del header.names[columns[-1] + 1 :]
    return header


def _combine_units(name: str, unit: str) -> str | None:
    """Return the unit below `name`. If the name has another, return both, which is unknown."""
    for quantity in LOG_QUANTITIES:
        if named := quantity.parse_unit(text := quantity.find_declared_unit(name)):
            if not is_unit(unit.strip("[]()")):
                return None  # a description or a data type
            if re.search(r"[\[(]", name) and quantity.parse_unit(unit.strip("[]()")) != named:
                return f"{text} or {unit}"
    return unit or None


def are_units(row: Row) -> bool:
    """Return whether `row` is a row of units."""
    cells = [cell for cell in row if cell and classify_cell(cell) is CellKind.TEXT]
    unit_count = sum(
        is_unit(cell.strip("[]()")) or re.fullmatch(r"[\[(].*[\])]|n?m|in", cell) is not None
        for cell in cells
    )
    if len(cells) == len(row) == 1 and len(cells[0]) > 12:  # a title in brackets
        return False
    value_count = sum(classify_cell(cell) is CellKind.VALUE for cell in row)
    if unit_count == 0 or count_quantities(row) > (0 if value_count else 1):
        return False
    # Among many channels, most units may be unknown, and a dimensionless one may be "1".
    quantity_count = sum(any(q.parse_unit(c.strip("[]()")) for c in cells) for q in LOG_QUANTITIES)
    return quantity_count > 1 or (3 * unit_count >= len(cells) and unit_count >= value_count)


def _has_numeric_names(row: Row) -> bool:
    """Return whether `row` is like "Time (ms),101,102" or "x-axis,1,2"."""
    return (
        len(row) > 2
        and len(row[0].split()) < 3
        and (TIME.matches_name(row[0].split(" ")[0]) or row[0] == "x-axis")
        and all(cell.isdecimal() for cell in row[1:])
        and len(set(row)) == len(row)
    )
