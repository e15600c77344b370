"""Locating the data among rows of text cells."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from .cells import CellKind, classify_cell
from .units import LOG_QUANTITIES, is_unit

type Row = list[str]

MAX_HEADER_LINES = 10_000
MAX_NUMERIC_METADATA_ROWS = 100
"""More rows of the data's shape above a header are data, and the header is a second one."""

SUMMARY_LABEL = (
    r"(?i:\W*(?:totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|std|sd|count|rows"
    r"|(?:min|max)(?:imum)?)\W*)"
)
_TWO_NAMES = re.compile(r"[\W\d_eE]*+.[^\t;|, ]*+..*[^\W\d_eE]")


def find_value_columns(rows: Sequence[Row]) -> tuple[tuple[int, ...], float]:
    """Return the indices of the cells that hold values in a typical data row, and a score.

    Metadata rows can outnumber data rows, but have fewer values and begin with text.
    """
    weights: dict[tuple[int, ...], float] = {}
    for row in rows:
        kinds = [classify_cell(cell) for cell in row]
        if columns := tuple(i for i, kind in enumerate(kinds) if kind is CellKind.VALUE):
            share = len(columns) / (len(columns) + kinds.count(CellKind.TEXT))
            weight = share * (0.1 if CellKind.TEXT in kinds[: columns[0]] else 1)
            weights[columns] = weights.get(columns, 0) + weight * min(len(columns), 4) ** 2
    if not weights:
        return (), 0.0
    columns = max(weights, key=weights.__getitem__)
    return columns, weights[columns]


def _count_kind(row: Row, columns: Sequence[int], kind: CellKind) -> int:
    return sum(classify_cell(row[column]) is kind for column in columns if column < len(row))


def is_comment(row: Row) -> bool:
    return bool(row) and re.match(r"\s*(#( |$|[a-z#])|//|%)", row[0]) is not None


def count_quantities(row: Row) -> int:
    """Return how many of time, power and temperature the cells of `row` name."""
    return len(set().union(*map(_find_named_quantities, row[:200])))


@lru_cache(maxsize=1024)
def _find_named_quantities(cell: str) -> frozenset[str]:
    """Return the first quantity that `cell` names, if any: a sentence is not three columns."""
    if classify_cell(cell) is not CellKind.TEXT or is_unit(cell := cell.strip(' "')[:200]):
        return frozenset()
    return frozenset([q.name for q in LOG_QUANTITIES if q.matches_name(cell)][:1])


def is_header_row(row: Row, columns: Sequence[int]) -> bool:
    text_count = _count_kind(row, columns, CellKind.TEXT)
    return (
        not _count_kind(row, columns, CellKind.VALUE)
        and text_count >= min(2, len(columns))
        and 2 * text_count >= len(columns)
    )


class RowKind(Enum):
    BLANK = auto()
    DATA = auto()
    TEXT = auto()  # a comment, an event or a repeated header
    LABELLED = auto()  # text in the first value column and numbers after it, such as "Mean,3,4"


def classify_row(row: Row, columns: Sequence[int]) -> RowKind:
    """Classify `row`, given the `columns` that hold values in data rows."""
    kinds = [classify_cell(row[i]) if i < len(row) else CellKind.MISSING for i in columns]
    if is_comment(row) or any(re.fullmatch(SUMMARY_LABEL, cell) for cell in row[: columns[0]]):
        return RowKind.TEXT
    if CellKind.TEXT not in kinds and CellKind.VALUE in kinds:
        return RowKind.DATA
    if not any(cell.strip() for cell in row):
        return RowKind.BLANK
    texts = [row[i] for i, kind in zip(columns, kinds, strict=True) if kind is CellKind.TEXT]
    has_damaged_number = any(re.fullmatch(r"\s*[-+]?\d\S*\s*", text) for text in texts)
    # An event may contain a number, as in "--- step 2 ---", but is mostly words.
    word_count, value_count = len(set(texts)), kinds.count(CellKind.VALUE)
    if texts and kinds[0] is not CellKind.VALUE:
        word_count = sum(bool(cell.strip()) for cell in row[columns[0] :]) - value_count
        word_count += len(row) <= columns[-1]
    if word_count > max(value_count, 1) and not has_damaged_number:
        return RowKind.TEXT
    if CellKind.VALUE not in kinds[1:]:
        if has_damaged_number:
            return RowKind.DATA
        is_timed_event = len(columns) > 2 and len(texts) == 1
        return RowKind.DATA if kinds[0] is CellKind.VALUE and not is_timed_event else RowKind.TEXT
    if kinds[0] is CellKind.TEXT and not re.search(r"\d", texts[0]):
        return RowKind.LABELLED
    return RowKind.DATA


def find_names_line(lines: Sequence[str]) -> int:
    """Return the index of the first line that names the most quantities, if two or more; else 0.

    Whatever precedes that line is metadata, even if it has more numbers than the data.
    """
    best_count, best_index = 1, 0
    for index, line in enumerate(lines[:-1]):
        if _TWO_NAMES.match(line[:300]) and line.count('"') % 2 == 0:
            cells = re.split(r"[\t;|,]" if re.search(r"[\t;|,]", line) else " +", line[:20_000])
            if (count := count_quantities(cells)) > best_count:
                best_count, best_index = count, index
            if count == len(LOG_QUANTITIES):
                break
    return best_index


def is_names_row(rows: Sequence[Row], index: int, columns: Sequence[int]) -> bool:
    """Return whether `rows[index]` heads the data, and is not an event or a second header."""
    data_count = sum(
        _count_kind(row, columns, CellKind.VALUE) == len(columns) for row in rows[:index]
    )
    return (
        bool(columns) and len(rows[index]) > columns[-1] and data_count <= MAX_NUMERIC_METADATA_ROWS
    )


def find_data_start(rows: Sequence[Row], columns: Sequence[int]) -> int:
    """Return the index of the first data row."""

    def is_complete(row: Row) -> bool:
        return _count_kind(row, columns, CellKind.VALUE) == len(columns) and not is_comment(row)

    start = next((index for index, row in enumerate(rows) if is_complete(row)), len(rows))
    # Incomplete and damaged rows above the first complete row are data.
    for index in reversed(range(start)):
        row, kind = rows[index], classify_row(rows[index], columns)
        if kind is RowKind.LABELLED or is_header_row(row, columns):
            break
        if kind is RowKind.DATA:
            value_count = _count_kind(row, columns, CellKind.VALUE)
            if count_quantities(row) or (len(row) <= columns[-1] and value_count < 2):
                break
            start = index
    return start
