"""Files that are too large, that expand in memory, or that are damaged."""

import json
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
import scipy.io

import laserloop
from laserloop.dataio import schedules

CASES = Path(__file__).parent / "cases"
HEADER = "time_s,power_w,temperature_c"
ROWS = "".join(f"{row},{row % 7},{30 + row % 11}\n" for row in range(100))
LVM_HEADER = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\n"
NAMES = [f"c{index}" for index in range(5001)]

OVERSIZED_TEXTS = {
    "short_rows.csv": (",".join([HEADER, *NAMES[:2000]]) + "\n" + 50 * ROWS, "cells are empty"),
    "one_line.csv": ("1," * 6_000_001, "a line of more than 10,000,000 characters"),
    "tags.csv": ("Time,Tag,Value\n" + "".join(f"0,{name},1\n" for name in NAMES), "5,000 columns"),
    "keys.json": (json.dumps([{name: 1} for name in NAMES[:3000]]), "cells are empty"),
    "wide.lvm": (LVM_HEADER + "\t".join(["X_Value", *NAMES]) + "\n0\t1\n", "5,000 columns"),
    "wide.dat": (
        f"[Connect DataFile]\nTime;{';'.join(NAMES)}\n00:00:00,037{';1' * len(NAMES)}\n",
        "5,000 columns",
    ),
    "surrogate.json": (r'{"time": ["\ud800"]}', "unpaired surrogate"),
    "long_name.json": (json.dumps({"time " * 100_000: [1, 2]}), "cannot tell which column"),
}


@pytest.mark.parametrize("name", OVERSIZED_TEXTS)
def test_text_beyond_a_limit_is_rejected(tmp_path, name):
    text, message = OVERSIZED_TEXTS[name]
    (tmp_path / name).write_text(text)
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.read_log(tmp_path / name)


@pytest.mark.parametrize(("suffix", "limit_mb"), [("csv", 4000), ("json", 200), ("xlsx", 200)])
def test_oversized_file_is_rejected_before_it_is_read(tmp_path, suffix, limit_mb):
    with (tmp_path / f"log.{suffix}").open("w") as file:
        file.write(f"{HEADER}\n{ROWS}")
        file.truncate(limit_mb * 1_000_000 + 1)  # a sparse file
    with pytest.raises(laserloop.InputError, match=f"larger than the {limit_mb} MB"):
        laserloop.read_log(file.name)


def test_schedule_with_too_many_rows_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(schedules, "MAX_ROWS", 99)
    (tmp_path / "schedule.csv").write_text(f"{HEADER}\n{ROWS}")
    with pytest.raises(laserloop.InputError, match="more than the 99 rows"):
        schedules.read_schedule(tmp_path / "schedule.csv")


def test_empty_rows_of_a_spreadsheet_export_are_ignored(tmp_path):
    (tmp_path / "log.csv").write_text(f"{HEADER}\n{ROWS}" + ",,\n" * 12_000)
    assert laserloop.read_log(tmp_path / "log.csv").time_s.tolist() == list(range(100))


@pytest.mark.parametrize(
    ("cell", "message"), [("XFD1048576", "spans more than 50,000,000"), ("CV400000", "are empty")]
)
def test_sheet_with_distant_cell_is_rejected(tmp_path, cell, message):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[cell] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.read_log(tmp_path / "log.xlsx")


def write_ods(path, rows):
    """`rows` has a number of repeats and a list of (value, repeats) for each row."""
    xml = ""
    for row_repeats, cells in rows:
        xml += f'<table:table-row table:number-rows-repeated="{row_repeats}">'
        for value, repeats in cells:
            content = "" if value is None else f'office:value-type="float" office:value="{value}"'
            xml += f'<table:table-cell table:number-columns-repeated="{repeats}" {content}/>'
        xml += "</table:table-row>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{xml}</table:table>')
    return path


def test_repeats_in_ods_count_only_if_they_have_values(tmp_path):
    rows = [(1, [(row, 1), (100 + row, 2), (None, 16_381)]) for row in range(10)]
    path = write_ods(tmp_path / "log.ods", [*rows, (1_048_566, [(None, 16_384)])])
    log = laserloop.read_log(path, time=1, power=2, temperature=3)
    assert log.temperature_c.tolist() == list(range(100, 110))
    with pytest.raises(laserloop.InputError, match="empty or repeated"):
        laserloop.read_log(write_ods(path, [(40_000, [(1, 1000)])]))


def test_wide_parquet_file_is_rejected(tmp_path):
    pl.DataFrame(np.zeros((1, len(NAMES)))).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(laserloop.InputError, match="5,000 columns"):
        laserloop.read_log(tmp_path / "log.parquet")


@pytest.mark.parametrize(
    ("limit", "message"),
    [("matlab.MAX_UNPACKED_MB", "unpacks to more"), ("table.MAX_CELLS", "cells allowed")],
)
def test_mat_file_that_expands_is_rejected(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(f"laserloop.dataio.{limit}", 1)
    scipy.io.savemat(tmp_path / "log.mat", {"a": np.zeros(200_000)}, do_compression=True)
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.read_log(tmp_path / "log.mat")


def test_damaged_mat_file_never_crashes_the_interpreter(tmp_path, allow_rejection):
    """SciPy's reader dereferences a null pointer if a type code or the complex flag is wrong."""
    path, values = tmp_path / "log.mat", np.arange(8.0)
    others = {"label": "text", "cell": np.array([1.0, "a"], object), "z": 1j}
    scipy.io.savemat(path, {"time": values, "power": values, "temp": 30 + values, "info": others})
    original, generator = path.read_bytes(), random.Random(0)
    assert laserloop.read_log(path).temperature_c.tolist() == list(range(30, 38))
    for _ in range(150):
        data = bytearray(original)
        data[generator.randrange(128, len(data))] = generator.choice([0, 8, 14, 99, 255])
        path.write_bytes(data)
        with allow_rejection():
            laserloop.read_log(path)


@pytest.mark.parametrize("suffix", ["xlsx", "tdms", "mat", "parquet"])
def test_text_with_suffix_of_binary_format_is_rejected(tmp_path, suffix):
    (tmp_path / f"log.{suffix}").write_text(f"{HEADER}\n{ROWS}")
    with pytest.raises(laserloop.InputError, match="not a complete"):
        laserloop.read_log(tmp_path / f"log.{suffix}")


@pytest.mark.filterwarnings("error")
def test_mutated_text_is_rejected_or_gives_increasing_times(tmp_path, allow_rejection):
    tokens = ["", '"', ",", "\n", "-", "inf", "1e999", "9" * 400, "²", "12:30", "31.02.2027", "kW"]
    paths = sorted(path for path in CASES.iterdir() if path.suffix in (".csv", ".lvm", ".txt"))
    generator = random.Random(0)
    for path in 2 * paths:
        parts = re.split(r"([,;\t\n])", path.read_text(errors="replace"))
        for _ in range(2):
            parts[int(generator.random() ** 3 * len(parts))] = generator.choice(tokens)
        (tmp_path / path.name).write_text("".join(parts))
        with allow_rejection():
            log = laserloop.read_log(tmp_path / path.name)
            assert (np.diff(log.time_s) > 0).all()
            assert np.isfinite(log.power_w).all()
