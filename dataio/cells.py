"""Recognizing and parsing the numbers in text cells."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

import numpy as np
import polars as pl

from ..base.arrays import Array
from .units import is_unit

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"(?i:(?:{'|'.join(MONTHS)})[a-z]*)"
DATE = rf"\d+[-/.]\d+[-/.]\d+|\d+[- ]{MONTH}[- ]\d+|{MONTH} \d+,? \d+"
"""2027-01-31, 31.01.2027, 1/31/27, 31-Jan-2027 or January 31, 2027."""

_GROUP_SEPARATOR = "[ '’\u00a0\u202f]"
_NUMBER = (
    rf"(?:[-+−] *)?(?:\d{{1,3}}(?:{_GROUP_SEPARATOR}\d{{3}})+|[.,]?\d)[\d.,]*(?:[eE][-+]?\d+)?"
)
_CLOCK = (
    r"(?:\d+ days?,? )?\d+:[\d:.,]+(?: \d{3})? ?(?:[AaPp][Mm])? ?(?:Z|[A-Z]{2,3}[CT]|[-+][\d:]+)?"
)
IEC_STAMP_PREFIX = r"(?i:L?(?:DT|TOD)#)"
IEC_DURATION_PREFIX = r"(?i:L?T(?:IME)?#)"
"""The prefixes of IEC 61131-3 literals, such as TOD#12:30:05.25 and T#1s250ms."""

VALUE = (
    rf"{_NUMBER}|{IEC_STAMP_PREFIX}?(?:(?:{DATE})(?:(?:,? +|[T-]){_CLOCK})?|{_CLOCK})"
    rf"|{IEC_DURATION_PREFIX}\d[\w.]*|[-+]?(?i:inf(?:inity)?)"
)
MISSING = r"(?i:-*|[-+]?nan|na|n/a|null|none|#n/a|#nv|#div/0!|#value!)"
_NUMBER_WITH_UNIT = re.compile(rf"{_NUMBER}\s*([^\d\s.,]+)")
_MASK_DIGITS = str.maketrans("23456789", "11111111")


class CellKind(Enum):
    MISSING = auto()
    VALUE = auto()  # a number, a date or a clock time
    TEXT = auto()


def classify_cell(cell: str) -> CellKind:
    return _classify_masked_cell(cell[:60].strip().translate(_MASK_DIGITS).replace("0", "1"))


@lru_cache(maxsize=4096)
def _classify_masked_cell(cell: str) -> CellKind:
    if re.fullmatch(MISSING, cell) or cell.upper() == "#DIV/1!":
        return CellKind.MISSING
    return CellKind.VALUE if re.fullmatch(VALUE, cell) or find_cell_unit(cell) else CellKind.TEXT


def find_cell_unit(cell: str) -> str | None:
    """Return the unit in a cell such as "75%" or "20.5 °C"."""
    match = _NUMBER_WITH_UNIT.fullmatch(cell.strip()[:60])
    return match[1] if match and is_unit(match[1]) else None


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of cells such as 0,5 or 12.25, where it cannot group thousands."""
    marks = [mark for cell in cells if (mark := _find_mark(cell[:60].translate(_MASK_DIGITS)))]
    return max(".,", key=marks.count) if marks else None


def infer_file_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """Return the decimal mark of the `columns` that show one, unless they disagree."""
    marks = set(map(infer_decimal_mark, columns)) - {None}
    return marks.pop() if len(marks) == 1 else None


@lru_cache(maxsize=4096)
def _find_mark(cell: str) -> str | None:
    cell = re.sub(r"^[-+−\s]+|[^\d]+$", "", cell)
    if re.fullmatch(r"1\d{0,2}([.,])\d{3}(\1\d{3})*", cell):
        return None
    match = re.fullmatch(r"(?:\d*|\d{1,3}(?:[^\d:]\d{3})+)([.,])\d+(?:[eE][-+]?\d+)?", cell)
    return match[1] if match else None


def sample_cells(cells: pl.Series) -> list[str]:
    """Return up to about 500 evenly spaced cells."""
    return cells.gather_every(1 + len(cells) // 500).drop_nulls().to_list()


def cast_plain_numbers(text: pl.Series, decimal_mark: str | None) -> pl.Series:
    """Return the numbers in `text`; null for a cell with anything else, such as padding."""
    if decimal_mark == ",":
        text = text.str.replace_many([".", ","], ["?", "."])
    return text.cast(pl.Float64, strict=False)


def parse_cells(cells: pl.Series, decimal_mark: str | None) -> tuple[Array, int | None]:
    """Return the numbers in `cells`, NaN where missing, and the index of the first invalid cell."""
    text = cells.str.strip_chars()
    values = cast_plain_numbers(text, decimal_mark)
    invalid_index = None
    if values.null_count() > text.null_count():
        values = _parse_formatted_numbers(text, decimal_mark)
        is_invalid = values.is_null() & ~text.str.contains(f"^{MISSING}$")
        invalid_index = int(is_invalid.arg_true()[0]) if is_invalid.any() else None
    return np.asarray(values.to_numpy(), dtype=np.float64), invalid_index


def _parse_formatted_numbers(text: pl.Series, decimal_mark: str | None) -> pl.Series:
    """Parse numbers with grouped thousands, padded signs or typographic minus signs."""
    mark, other_mark = (",", r"\.") if decimal_mark == "," else (".", ",")
    separator = f"{other_mark}|{_GROUP_SEPARATOR}"
    text = text.str.replace_all("−", "-", literal=True).str.replace(r"^([-+]) +", "$1")
    is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(({separator})\d{{3}})+(\D|$)")
    text = text.str.replace_all(separator, "").zip_with(is_grouped.fill_null(False), text)
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def find_ambiguous_cell(cells: pl.Series) -> int | None:
    """Return the index of the first cell like 1,200, or like 1.200 among whole numbers."""
    text = cells.str.strip_chars()
    is_ambiguous = text.str.contains(r"^[-+−]? *[1-9]\d{0,2},\d{3}$")
    if not is_ambiguous.any() and text.str.contains(r"^[-+−]?\d{1,3}$").any():
        is_ambiguous = text.str.contains(r"^[-+−]?[1-9]\d{0,2}\.\d{3}$")
    return int(is_ambiguous.arg_true()[0]) if is_ambiguous.any() else None
