"""The compiled parser of decimal numbers, compared with Python's `float`."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import laserloop
from laserloop.dataio import blocks, delimited
from laserloop.dataio.decimals import parse_decimal_rows

digits = partial(st.text, "0123456789")
fractions = st.just("") | digits(max_size=8).map(".".__add__)
decimals = st.tuples(st.sampled_from(["", "-"]), digits(min_size=1, max_size=7), fractions).map(
    "".join
)


def parse_text(text, capacity=8):
    columns = np.empty((2, capacity))
    data = np.frombuffer(text.encode(), dtype=np.uint8)
    return columns[:, : parse_decimal_rows(data, ord(";"), ord("."), columns)].T.tolist()


@given(st.lists(st.tuples(decimals, decimals), min_size=1, max_size=8))
def test_values_equal_those_of_float(rows):
    text = "".join(f"{first};{second}\n" for first, second in rows)
    assert parse_text(text) == [[float(cell) for cell in row] for row in rows]


@pytest.mark.parametrize(
    "line", ["", "1", "1;", ";1", "1;2;3", "1;-", "1;.", "1;2e3", "1;2.3.4", "1;" + "9" * 16]
)
def test_block_with_another_form_is_rejected(line):
    assert parse_text(f"1;2\n{line}\n") == []


def test_block_beyond_the_capacity_is_rejected():
    assert parse_text("1;2\n" * 3, capacity=2) == []


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_long_log_mixes_compiled_and_general_blocks(tmp_path, monkeypatch, separator, mark):
    monkeypatch.setattr(blocks, "MIN_COMPILED_ROWS", 0)
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 500)
    expected = np.array([np.arange(600) / 4, np.arange(600) * 2.5, 900 - np.arange(600) / 8])
    lines = [separator.join(str(v).replace(".", mark) for v in row) for row in expected.T]
    lines[300] += "e0"
    path, header = tmp_path / "log.csv", separator.join(["time", "power", "temp"])
    path.write_text("\n".join([header, *lines[:400], "Pause", *lines[400:], ""]))
    log = laserloop.read_log(path)
    assert np.array([log.time_s, log.power_w, log.temperature_c]).tolist() == expected.tolist()
    path.write_text(path.read_text().replace(f"1250{mark}0", "12x0"))
    with pytest.raises(laserloop.InputError, match="line 503: '12x0'"):
        laserloop.read_log(path)
