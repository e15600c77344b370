"""Files of named arrays: JSON and Parquet, and the variables of a MAT-file."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..base.errors import InputError
from .table import (
    MAX_CHANNELS,
    Channel,
    Table,
    check_cell_count,
    check_table_size,
    create_text_channels,
    describe_scaling,
)
from .units import UNIT_WORD

_VALUE_KEYS = ("value", "values", "data", "y", "samples")


class _Array(NamedTuple):
    """An array of a JSON or MAT file, with the properties declared next to it."""

    group: str
    name: str
    unit: str | None
    values: Any
    scaling: str = ""


def create_series_channel(path: Path, number: int, name: str, series: pl.Series) -> Channel:
    """Return a channel for a typed column. Time stamps and durations are converted to seconds."""
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return Channel(path, number, name, series.cast(pl.Float64).to_numpy())
    if series.dtype in (pl.Datetime, pl.Duration):
        microseconds = (
            series.dt.epoch("us") if series.dtype == pl.Datetime else series.dt.total_microseconds()
        )
        return Channel(path, number, name, series).replace_with_seconds(
            (microseconds / 1e6).to_numpy()
        )
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        series = pl.repeat(str(series.dtype), len(series), eager=True)
    text = series.dt.to_string("%T%.f") if series.dtype == pl.Time else series.cast(pl.String)
    return replace(create_text_channels(path, [name], [None], [text], None)[0], number=number)


def read_parquet(path: Path) -> Table:
    try:
        scan = pl.scan_parquet(path, glob=False)
        check_table_size(path, column_count := len(scan.collect_schema()))
        check_cell_count(path, scan.select(pl.len()).collect().item() * column_count)
        frame = scan.collect()
        with path.open("rb") as file:
            metadata = pl.read_parquet_metadata(file)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise InputError(f"{path}: not a complete Parquet file; export it again") from None
    channels = [create_series_channel(path, n, s.name, s) for n, s in enumerate(frame, 1)]
    return Table(path, channels, metadata=[f"{k} {v}" for k, v in metadata.items() if "unit" in k])


def parse_json(text: str, path: Path) -> Table:
    """Parse one JSON document, or one object on each line."""
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        text = "[" + re.sub(r"\}(?=[ \t]*\n\s*\{)", "},", text) + "]"
    try:
        return create_document_table(path, json.loads(text, parse_int=float))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: invalid JSON: {error.msg}") from None
    except UnicodeEncodeError:
        raise InputError(f"{path}: invalid JSON: a string has an unpaired surrogate") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply; export a flat table") from None


def create_document_table(path: Path, document: Any) -> Table:
    """Return a channel for each array in nested mappings and lists."""
    channels: list[Channel] = []
    table = Table(path, channels)
    arrays = list(islice(_iterate_arrays(document, "", "", None, table), MAX_CHANNELS + 1))
    check_table_size(path, len(arrays))
    for group, name, unit, values, scaling in arrays:
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
            is_numeric = all(value is None or isinstance(value, float) for value in values)
            values = values if is_numeric else [None if v is None else str(v) for v in values]
        channel = create_series_channel(path, len(channels) + 1, name, pl.Series(values))
        channels.append(replace(channel, unit=channel.unit or unit, group=group, scaling=scaling))
    if not channels:
        raise InputError(
            f"{path}: has no arrays of numbers; save each channel as a plain array "
            "(MATLAB's table, timetable and timeseries objects cannot be read)"
        )
    return table


def _iterate_arrays(
    node: Any, group: str, name: str, unit: str | None, table: Table
) -> Iterator[_Array]:
    """Yield each array in `node`, and append its scalars to `table.metadata`."""
    if isinstance(node, Mapping):
        yield from _iterate_object(node, group, name, table)
    elif not isinstance(node, list | np.ndarray) or getattr(node, "ndim", 1) == 0:
        table.metadata.append(f"{name} {node}")
    elif len(node) == 0 or getattr(getattr(node, "dtype", None), "names", None):
        return
    elif all(isinstance(item, Mapping) for item in node):
        if any(isinstance(value, list | np.ndarray) for value in node[0].values()):
            for index, item in enumerate(node, 1):  # an object for each channel
                yield from _iterate_object(item, f"{group}/{index}", f"{name}{index}", table)
        elif all("name" in item for item in node) and name.lower() in (
            "fields",
            "columns",
            "channels",
        ):  # a schema
            table.metadata.extend(
                f"{item['name']} unit {u}" for item in node if (u := _find_units(item))
            )
        else:  # an object for each sample
            keys = dict.fromkeys(key for item in node for key in item)
            check_table_size(table.path, len(keys), len(node))
            columns = {key: [item.get(key) for item in node] for key in keys}
            yield from _iterate_object(columns, group, name, table)
    elif isinstance(node[0], list | np.ndarray):
        if all(isinstance(row, list | np.ndarray) and len(row) == len(node[0]) for row in node):
            if (
                len(node) > 1
                and all(isinstance(cell, str) for cell in node[0])
                and len(set(node[0])) > 1
            ):
                yield from _iterate_object(
                    {"columns": list(node[0]), "data": list(node[1:])}, group, name, table
                )
                return
            is_wide = len(node[0]) > len(node)
            transposed = node.T if isinstance(node, np.ndarray) else zip(*node, strict=True)
            for index, values in enumerate(node if is_wide else transposed, 1):
                yield _Array(group, f"{name}[{index}]" if name else "", unit, values)
    else:
        yield _Array(group, name, unit, node)


def _find_units(node: Mapping[str, Any]) -> Any:
    return next((value for key, value in node.items() if UNIT_WORD.fullmatch(key)), None)


def _iterate_object(
    node: Mapping[str, Any], group: str, name: str, table: Table
) -> Iterator[_Array]:
    fields = {key.lower(): value for key, value in node.items()}
    units = _find_units(node)
    label = fields.get("name", fields.get("label"))
    names, rows = fields.get("columns", fields.get("names")), fields.get("data")
    if (
        isinstance(names, list | np.ndarray)
        and isinstance(rows, list | np.ndarray)
        and all(isinstance(name, str | float) for name in names)
        and all(isinstance(row, list | np.ndarray) and len(row) == len(names) for row in rows)
    ):  # a matrix with the names of its columns, as in the "split" layout of pandas
        node = dict(zip(map(str, names), map(list, zip(*rows, strict=True)), strict=False))
    if len(node) > 1 and all(key.isdecimal() for key in node):  # the "columns" layout of pandas
        yield from _iterate_arrays(
            [node[key] for key in sorted(node, key=float)], group, name, None, table
        )
        return
    array_keys = [k for k, v in node.items() if v is not units and isinstance(v, list | np.ndarray)]
    if isinstance(units, list | np.ndarray) and len(units) == len(array_keys):
        units = dict(zip(array_keys, units, strict=True))
        node = {key: value for key, value in node.items() if not UNIT_WORD.fullmatch(key)}
    elif isinstance(units, list | np.ndarray) and len(units) < 50:
        table.metadata.append(f"unit {' '.join(map(str, units))}")
    for key, value in node.items():
        if value is units and isinstance(units, Mapping):
            table.metadata.extend(f"{channel} unit {unit}" for channel, unit in units.items())
            continue
        unit = node.get(f"{key}_unit", node.get(f"{key}_units"))
        if UNIT_WORD.fullmatch(key) and isinstance(value, str):
            table.metadata.append(f"{name} unit {value}")
        if isinstance(units, Mapping):
            unit = units.get(key, unit)
        child_name, scaling = key, ""
        if key.lower() in _VALUE_KEYS and key in array_keys and (name or isinstance(label, str)):
            child_name = label if isinstance(label, str) and label else name
            unit = units if isinstance(units, str) else unit
            scaling = describe_scaling(node.items())
        elif key.lower() == "signals" and isinstance(value, Mapping):
            child_name = name
        child_group = f"{group}/{key}" if isinstance(value, Mapping) else group
        unit = unit if isinstance(unit, str) else None
        for array in _iterate_arrays(value, child_group, child_name, unit, table):
            yield array._replace(scaling=array.scaling or scaling)
