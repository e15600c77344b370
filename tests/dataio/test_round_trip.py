"""Write a known log in each supported dialect, with generated variations, and read it back."""

import log_dialects as dialects
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_dialects import PERIOD_S, POWER_W, ROW_COUNT, TEMPERATURE_C, TIME_S

import laserloop
from laserloop.dataio import delimited

variations = st.builds(
    dialects.Variation,
    language=st.sampled_from(dialects.LANGUAGES),
    time_unit=st.sampled_from(list(dialects.TIME_UNITS)),
    power_unit=st.sampled_from(list(dialects.POWER_UNITS)),
    temperature_unit=st.sampled_from(list(dialects.TEMPERATURE_UNITS)),
    extra_count=st.sampled_from([0, 1, 3, 40]),
    order_seed=st.integers(0, 99),
    metadata_count=st.sampled_from([0, 1, 7, 600]),
    separator=st.sampled_from(",;\t|"),
    has_decimal_comma=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    temperature_stride=st.sampled_from([1, 2, 3]),
    style=st.integers(0, 11),
)


# The file suffix, and the styles in which the temperature has its own sample rate.
DIALECTS = {
    dialects.write_delimited: (".csv", ()),
    dialects.write_spaced: (".txt", ()),
    dialects.write_timestamps: (".csv", ()),
    dialects.write_time_pairs: (".csv", range(12)),
    dialects.write_twincat: (".csv", range(12)),
    dialects.write_wincc: (".csv", range(12)),
    dialects.write_oscilloscope: (".csv", ()),
    dialects.write_channels_in_rows: (".csv", ()),
    dialects.write_labview: (".lvm", range(12)),
    dialects.write_optris: (".dat", ()),
    dialects.write_workbook: (".xlsx", ()),
    dialects.write_tdms: (".tdms", range(12)),
    dialects.write_parquet: (".parquet", ()),
    dialects.write_json: (".json", {5, 11}),
    dialects.write_mat: (".mat", {2, 5, 8, 11}),
}


@pytest.mark.parametrize("write_log", DIALECTS)
@settings(max_examples=settings().max_examples // 6)
@given(variation=variations)
def test_log_is_read_back_unchanged(tmp_path, write_log, variation):
    suffix, multirate_styles = DIALECTS[write_log]
    options = write_log(tmp_path / f"log{suffix}", variation) or {}
    log = laserloop.read_log(tmp_path / f"log{suffix}", **options)
    expected = np.array([TIME_S, POWER_W, TEMPERATURE_C])
    stride = variation.temperature_stride if variation.style in multirate_styles else 1
    actual = np.array([log.time_s, log.power_w, log.temperature_c])
    assert actual == pytest.approx(expected[:, ::stride], abs=1e-7)
    assert log.period_s == PERIOD_S * stride
    assert "assumed" not in log.notes[0]


@settings(max_examples=settings().max_examples // 4)
@given(variation=variations, block_size=st.integers(1500, 2500))
def test_block_boundaries_do_not_change_the_result(tmp_path, monkeypatch, variation, block_size):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
    rows = [["time_s", "power_w", "temperature_c", "note"]]
    expected = np.array(
        [np.arange(20 * ROW_COUNT) * PERIOD_S, *np.tile([POWER_W, TEMPERATURE_C], 20)]
    )
    for index, row in enumerate(expected.T):
        rows += [[*row, '"two\nlines"' if index % 97 == 50 else ""]] + [["Pause"]] * (index == 700)
    variation.write_rows(tmp_path / "log.csv", rows)
    log = laserloop.read_log(tmp_path / "log.csv")
    assert np.array([log.time_s, log.power_w, log.temperature_c]) == pytest.approx(expected)
    assert "(line 710)" in log.notes[-1]  # the header, 701 rows and 7 embedded newlines precede it
