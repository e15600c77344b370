"""Choosing the reader for a file."""

from pathlib import Path

from ..base.errors import InputError
from ..base.files import require_file, translate_read_errors
from ..base.text import open_unspecified_text
from .delimited import normalize_newlines, read_delimited
from .labview import parse_lvm
from .optris import parse_optris
from .structured import parse_json, read_parquet
from .table import Table
from .tags import apply_unit_columns, split_tags
from .time_axes import assign_time_axes
lazy from .matlab import read_mat
lazy from .tdms import read_tdms
lazy from .workbooks import read_workbook

MAX_SIZE_MB = {"delimited text": 4000, "TDMS": 2000, "Parquet": 2000, "MAT": 1000}
DEFAULT_MAX_SIZE_MB = 200
"""The limit for spreadsheets, JSON, LabVIEW and Optris files, which are parsed in one piece."""

SUPPORTED_FORMATS = (
    "delimited text (such as .csv), .xlsx, .xlsm, .xls, .ods, .json, .parquet, MATLAB .mat, "
    "LabVIEW .lvm and .tdms, and Optris .dat"
)
_FORMAT_BY_SUFFIX = dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "spreadsheet") | {
    ".tdms": "TDMS",
    ".parquet": "Parquet",
    ".mat": "MAT",
    ".json": "JSON",
    ".jsonl": "JSON",
    ".ndjson": "JSON",
}
_FORMAT_BY_SIGNATURE = {
    b"TDSm": "TDMS",
    b"PAR1": "Parquet",
    b"MATLAB 5.0 MAT": "MAT",
    b"MATLAB 7.3 MAT": "MAT",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "NumPy",
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "ZIP",
    b"7z\xbc\xaf": "7-Zip",
    b"%PDF": "PDF",
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"SQLite format": "SQLite",
    b"ARROW1": "Arrow",
    b"MDF     ": "MDF",
    b"<?xml": "XML",
    b"\xef\xbb\xbf<?xml": "XML",
    b"<!DOCTYPE": "HTML",
    b"<html": "HTML",
}


def read_channels(path: Path) -> Table:
    """Read a file of time series: each channel gets its time axis, where the file has one."""
    table = read_table(path, allow_transposed=True)
    return split_tags(table) or assign_time_axes(apply_unit_columns(table))


def read_table(path: Path, allow_transposed: bool = False) -> Table:
    """Read the channels of a file in any supported format."""
    require_file(path, max(MAX_SIZE_MB.values()))
    with translate_read_errors(path):
        match file_format := _detect_format(path):
            case "spreadsheet":
                return read_workbook(path, allow_transposed)
            case "TDMS":
                return read_tdms(path)
            case "Parquet":
                return read_parquet(path)
            case "MAT":
                return read_mat(path)
            case "JSON" | "delimited text":
                return _read_text_table(path, file_format, allow_transposed)
    raise InputError(f"{path}: the {file_format} format is not supported; use {SUPPORTED_FORMATS}")


def _detect_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(1000)
    signatures = (name for key, name in _FORMAT_BY_SIGNATURE.items() if head.startswith(key))
    file_format = _FORMAT_BY_SUFFIX.get(path.suffix.lower()) or next(signatures, "delimited text")
    is_binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if is_binary and path.suffix.lower() == ".xls":
        file_format = "spreadsheet"
    elif path.suffix.lower() == ".xls":  # many instruments give delimited text this suffix
        file_format = next(signatures, "delimited text")
    elif is_binary and file_format == "delimited text":
        raise InputError(
            f"{path}: is not a text file, and binary {path.suffix or 'data'} files are not "
            f"supported; use {SUPPORTED_FORMATS}"
        )
    if file_format in (*_FORMAT_BY_SUFFIX.values(), "delimited text"):
        _check_size(path, file_format)
    return file_format


def _check_size(path: Path, file_format: str) -> None:
    require_file(path, MAX_SIZE_MB.get(file_format, DEFAULT_MAX_SIZE_MB))


def _read_text_table(path: Path, file_format: str, allow_transposed: bool) -> Table:
    with open_unspecified_text(path) as stream:
        head = stream.read(100)
        stream.seek(0)
        if head.startswith("LabVIEW Measurement"):
            file_format = "LabVIEW"
        elif head.startswith("[Connect DataFile]"):
            file_format = "Optris"
        elif "".join(head.split()).startswith(('{"', '[{"')):
            file_format = "JSON"
        if file_format == "delimited text":
            return read_delimited(stream, path, allow_transposed)
        _check_size(path, file_format)
        parsers = {"LabVIEW": parse_lvm, "Optris": parse_optris, "JSON": parse_json}
        return parsers[file_format](normalize_newlines(stream.read()), path)
