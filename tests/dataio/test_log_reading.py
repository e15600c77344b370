"""Units, ambiguous and damaged logs, and limits."""

import json
from datetime import datetime, timedelta

import nptdms
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import laserloop

TIME = np.arange(120) * 0.25
POWER = np.repeat([0, 1200.5, 400, 1500], 30)
TEMPERATURE = (21.5 + np.convolve(POWER, 0.1 * 0.85 ** np.arange(120))[:120]).round(2)
STAMPS = [datetime(2027, 1, 31, 23, 59, 50) + timedelta(seconds=t) for t in TIME]
BY_NUMBER = {"time": 1, "power": 2, "temperature": 3}


def format_log(header, *extra, separator=",", time=TIME, power=POWER, temperature=TEMPERATURE):
    rows = (
        separator.join(cell if isinstance(cell, str) else f"{cell:.15g}" for cell in row)
        for row in zip(time, power, temperature, *extra, strict=True)
    )
    return "\n".join([*([header] if header else []), *rows, ""])


def format_cells(values, template):
    return [template.format(value) for value in values]


def read_content(tmp_path, content, name="log.txt", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return laserloop.read_log(tmp_path / name, **options)


def assert_reference_values(log, rows=slice(None)):
    actual = np.array([log.time_s, log.power_w, log.temperature_c])
    assert actual == pytest.approx(np.array([TIME, POWER, TEMPERATURE])[:, rows], abs=1e-6)


CLEAN = format_log("time_s,power_w,temperature_c")
SCALED = {"time": TIME * 1e3, "power": POWER / 1e3, "temperature": TEMPERATURE * 1.8 + 32}
VALID_LOGS = {
    "symbols": (format_log("t  P  T", separator="   "), {}),
    "no header": (format_log(""), BY_NUMBER),
    "percent": (format_log("TIME,Laser power [%],Pyro", power=POWER / 20), {"power_scale": 20}),
    "days": (format_log("Time,Power,Temp", time=TIME / 86400), {"time_unit": "day"}),
    "wide brackets": (format_log("Time（ms）,Power（W）,Temp（℃）", time=TIME * 1e3), {}),
    "dash for a unit": (format_log("time_s,power_w,temperature_c\ns,W,-"), {}),
    "seconds since 1970": (format_log("time,power,temperature", time=1.8e9 + TIME), {}),
    "ms since 1970": (format_log("time,power,temperature", time=1.8e12 + 1e3 * TIME), {}),
    "ns since 1970": (format_log("time,power,temperature", time=1.8e18 + 1e9 * TIME), {}),
    "month name": (
        format_log(
            "Time;Power;Temp", separator=";", time=format_cells(STAMPS, "{:%B %d, %Y %T.%f}")
        ),
        {},
    ),
    "date and time under one spaced name": (
        format_log("Time Power Temp", separator=" ", time=format_cells(STAMPS, "{:%F %T.%f}")),
        {},
    ),
    "empty rows": (CLEAN.replace("\n5,", "\n\n,,\n5,") + "\nEnd of log\n", {}),
    "timed event": (CLEAN.replace("\n5,", "\n4.9,Shutter open,\n5,"), {}),
    "repeated header": (CLEAN.replace("\n5,", "\ntime_s,power_w,temperature_c\n5,"), {}),
    "channel numbers above names": ("1,2,3\n" + CLEAN, {}),
    "event with a number": (
        format_log("time power temp", separator=" ").replace(
            "\n5 ", "\n--- step 2 ---\nStep 3\n5 "
        ),
        {},
    ),
    "table above the header": ("Channel,Gain,Offset\n" + "1,2.5,3\n" * 30 + CLEAN, {}),
    "numeric metadata": ("CH1,1,0,10,5\n" * 300 + CLEAN, {}),
    "quotation mark in the title": ('"Lens 5 inch\n' + CLEAN, {}),
    "long footer": (CLEAN + "stage1,10\n" * 500, {}),
    "footer of numbers": (CLEAN + "\nSummary\n120,1500,700\n", {}),
    "missing last cell": (CLEAN + "30,15", {}),
    "truncated last cell": (
        format_log("t,P,T", temperature=format_cells(TEMPERATURE, "{:.2f}")) + "30,1500,10",
        {},
    ),
    "repeated tabs": (format_log("time\tpower\ttemp", separator="\t\t"), {}),
    "short row of units": (format_log("Time,Power,Temp\nms", time=TIME * 1e3), {}),
    "partial row of units": (format_log("Time,Power,Temp\n,kW,", power=POWER / 1e3), {}),
    "column of units": (
        format_log("time,power,temp,unit", ["K"] * 120, temperature=TEMPERATURE + 273.15),
        {},
    ),
    "list of columns": (
        format_log("# Column 1: time, ms\n# Column 2: power, kW\n# Column 3: temp, F", **SCALED),
        BY_NUMBER,
    ),
    "units of other values": (
        format_log("Unit: Hall F\nIntegration time in ms;5\nRated power (kW): 4\nTime,Power,Temp"),
        {},
    ),
    "unrelated time between channels": (
        format_log("time_s,power_w,on time [s],temp", TEMPERATURE, temperature=0.9 * TIME),
        {},
    ),
    "numbered oscilloscope channels": (
        format_log("x-axis,1,2\nms,Volt,Volt", time=TIME * 1e3, power=POWER / 200),
        {"power": "2", "temperature": "CH2", "power_scale": 200, "temperature_scale": 1},
    ),
    "pandas durations": (
        format_log("Time,Power,Temp", time=format_cells(TIME, "0 days 00:00:{:09.6f}")),
        {},
    ),
    "JSON records with units": (
        json.dumps(
            {
                "units": {"t": "ms"},
                "data": [
                    {"t": t * 1e3, "power": {"value": w / 1e3, "unit": "kW"}, "temp": c}
                    for t, w, c in zip(TIME, POWER, TEMPERATURE, strict=True)
                ],
            }
        ),
        {},
    ),
    "data types below names": (format_log("t [ms],P [kW],T [F]\nreal,real,real", **SCALED), {}),
    "time zone name": (format_log("t,P,T", time=format_cells(STAMPS, "{:%F %T.%f} CET")), {}),
    "separator hint": ("sep=;\n" + CLEAN.replace(",", ";"), {}),
    "camel case": (format_log("timeMs,PowerkW,tempF", **SCALED), {}),
    "unit inside name": (format_log("time_ms_utc,power_kw_actual,temp_f_1", **SCALED), {}),
    "unit after slash": (format_log("t / ms,P/kW,T in °F", **SCALED), {}),
    "units above names": (format_log("ms,kW,°F\nTime,Power,Temp", **SCALED), {}),
    "units in metadata": (
        format_log("# Time unit: ms\n# Power in kW\nUnit;°F\n\nTime,Power,Temp", **SCALED),
        {},
    ),
    "units in a comment": (format_log("% time [ms], power [kW], temp [F]", **SCALED), BY_NUMBER),
    "units in cells": (
        format_log("Time,Power,Temp", power=format_cells(POWER / 1e3, "{} kW")),
        {},
    ),
    "numeric names": (
        format_log("Time (ms),101,102", time=TIME * 1e3),
        {"power": 2, "temperature": 3},
    ),
    "multiples": (
        format_log(
            "Time [10 ms],Power,Temp [0.1 °C]", time=TIME * 100, temperature=TEMPERATURE * 10
        ),
        {},
    ),
    "current loop": (
        format_log("Time,Power,Pyro [mA]", temperature=4 + TEMPERATURE / 100),
        {"temperature_scale": 100, "temperature_offset": -400},
    ),
    "cycle time": (format_log("Time,Power,Temp,Cycle time [ms]", 9 + TIME % 1), {}),
    "comma only in the values": (
        format_log(
            "t;P;T",
            separator=";",
            time=format_cells(TIME, "{:.3f}"),
            temperature=[f"{value:.3f}".replace(".", ",") for value in TEMPERATURE * 1.0],
        )
        .replace("1200.5", "1200,5")
        .replace(";21,500", ";21,50"),
        {},
    ),
}


@pytest.mark.parametrize("name", VALID_LOGS)
def test_log_is_read_to_reference_values(tmp_path, name):
    content, options = VALID_LOGS[name]
    assert_reference_values(read_content(tmp_path, content, **options))


def test_sparse_temperature_column_has_its_own_period(tmp_path):
    cells = [value if index % 4 == 0 else "" for index, value in enumerate(TEMPERATURE)]
    log = read_content(tmp_path, format_log("time,power,temp", temperature=cells))
    assert_reference_values(log, slice(None, None, 4))
    assert log.schedule.tolist() == [[0, 0], [7.5, 1200.5], [15, 400], [22.5, 1500]]


def test_power_logged_on_change_holds_until_the_last_reading(tmp_path):
    rows = [(t, "temp", c) for t, c in zip(TIME, TEMPERATURE, strict=True)]
    rows = sorted([*rows, *((TIME[i], "power", POWER[i]) for i in range(0, 120, 30))])
    content = "time,tag,value\n" + "".join(f"{t},{tag},{value}\n" for t, tag, value in rows)
    assert_reference_values(read_content(tmp_path, content))


def test_spreadsheet_dates_and_small_numbers_keep_their_precision(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Time", "Power (GW)", "Temperature"])
    for row in zip(STAMPS, POWER / 1e9, TEMPERATURE, strict=True):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    assert_reference_values(laserloop.read_log(tmp_path / "log.xlsx", power_scale=1e9))


@pytest.mark.parametrize(
    ("number_format", "factor", "options"),
    [
        ("0.0%", 1 / 2000, {"power_scale": 20}),
        ('0.0"%"', 1 / 20, {"power_scale": 20}),
        ('0.0" kW"', 1e-3, {}),
    ],
)
def test_spreadsheet_number_format_declares_the_unit(tmp_path, number_format, factor, options):
    book = openpyxl.Workbook()
    for row in [("Time", "Power", "Temp"), *zip(TIME, POWER * factor, TEMPERATURE, strict=True)]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = number_format
    book.save(tmp_path / "log.xlsx")
    assert_reference_values(laserloop.read_log(tmp_path / "log.xlsx", **options))


@pytest.mark.parametrize("time_group", ["run", "clock"])
def test_tdms_time_channel_overrides_the_default_increment(tmp_path, time_group):
    channels = [
        nptdms.ChannelObject(time_group, "Time", np.array(STAMPS, dtype="datetime64[us]")),
        nptdms.ChannelObject("run", "Power", POWER, {"wf_increment": 1.0}),
        nptdms.ChannelObject("run", "Temperature", TEMPERATURE, {"wf_increment": 1.0}),
    ]
    with nptdms.TdmsWriter(str(tmp_path / "log.tdms")) as writer:
        writer.write_segment(channels)
    assert_reference_values(laserloop.read_log(tmp_path / "log.tdms"))


def test_notes_count_excluded_readings(tmp_path):
    noisy_c = TEMPERATURE + np.random.default_rng(0).normal(0, 2, 120)
    lines = format_log("time,power,temp", temperature=np.maximum(noisy_c, 400)).splitlines()
    lines[50] = "12.25,1200.5,"
    log = read_content(tmp_path, "\n".join(lines[:100] + lines[104:]))
    assert log.range_c == (400, np.inf)
    clipped_count = (noisy_c <= 400).sum()
    expected = f"impossible: 1; readings clipped at 400 °C: {clipped_count}; gaps in time: 1"
    assert expected in log.notes[1]


def test_upper_limit_is_detected_unless_every_frame_repeats(tmp_path):
    peak_c = 900 - 30 * np.abs(TIME - 15)
    clipped = format_log("time,power,temp", temperature=np.minimum(peak_c, 780))
    assert read_content(tmp_path, clipped).range_c == (-np.inf, 780)
    repeated = format_log("time,power,temp", temperature=peak_c[::6].repeat(6))
    assert read_content(tmp_path, repeated).usable.all()


IRREGULAR_CLOCK = [f"09:00:{second:02}" for second in np.repeat([0, 1, 2, 9, 10, 11], 20)]
INVALID_LOGS = [
    ("", "is empty"),
    (b"\x89PNG\0\0\1", r"the PNG format is not supported; use delimited text .*\.parquet"),
    (b"\x89HDF\r\n\x1a\n\0", "the HDF5 format is not supported"),
    (b"\1\2\0\0", r"binary \.txt files are not supported; use delimited text"),
    (CLEAN.replace("\n5,", "\n3,"), "line 22: time does not increase"),
    (CLEAN.replace("\n5,0", "\n5,off"), "line 22: 'off'"),
    (CLEAN.replace("\n5,0", "\nfive,0"), "line 22: 'five'"),
    (CLEAN.replace("\n5,0,", "\n5,"), "line 22: has fewer cells"),
    (CLEAN.replace("\n5,0,", "\n5,0,0,"), "line 22: has more cells"),
    (CLEAN.replace("\n5,", "\ntime_s,temperature_c,power_w\n5,"), "line 22: a second header"),
    (CLEAN.replace("\n5,", "\ntime_s,power_kw,temperature_c\n5,"), "line 22: a second header"),
    (CLEAN.replace("\n5,0,21.5", '\n5,0,21.5,"'), "line 22: a quotation mark is not closed"),
    ('"time\n[s]"' + CLEAN[6:].replace("\n5,0", "\n5,off"), "line 23: 'off'"),
    (format_log("time,power,temp\n\nabout 0,0,21.5"), "line 3: 'about 0'"),
    (format_log("time,power,temp", TIME), "line 2: has more cells"),
    (format_log("time,T1,T2"), "give `temperature`. It may be 2"),
    (format_log(""), "give `time`, or `period_s` .*. The columns are 1, 2, 3"),
    (format_log("time,power (V),temp"), "give `power_scale`"),
    (format_log("time,power [horsepower],temp"), "'horsepower', not in watts"),
    (format_log("time,power_dbm,temp"), "'dbm', not in watts"),
    (format_log("time,power_w (x10),temp"), "'x10', not in watts"),
    (format_log("time,power,temp\ns,W,Réaumur"), "'Réaumur', which is not a known unit"),
    (format_log("time,power,temp\njiffies,horses,newtons"), "'jiffies', which is not a known"),
    (format_log("Power unit: hp\ntime,power,temp"), "'hp', not in watts"),
    (format_log("time,power,temp\n,horses,"), "'horses', not in watts"),
    (
        format_log("time,power,temp", time=115930 + TIME * 2 + 40 * (TIME >= 15)),
        "without separators",
    ),
    (CLEAN + format_log("time_ms,power_w,temperature_c"), "line 122: a second header"),
    (format_log("time,power [kW],temp\ns,W,C"), "'kW or W', not in watts"),
    (format_log("time (ticks),power,temp"), "not a known unit of time"),
    (format_log("time,power,temp", temperature=TEMPERATURE + 273.15), "room temperature in kelvin"),
    (format_log("time,power,temp", temperature=TEMPERATURE / 150), "may be in V or mA"),
    (format_log("time,power,Thermocouple K"), "its minimum is 21.5; give `temperature_unit`"),
    (format_log("time,power,temp", time=IRREGULAR_CLOCK), "irregular; give `period_s`"),
    (format_log("time,power,temp", time=46418 + TIME / 86400), "a spreadsheet's date"),
    (
        "t;P;T\n" + "".join(f"{i};{'1.200' if i > 400 else 0};25\n" for i in range(500)),
        "line 403: the point in '1.200'",
    ),
    (json.dumps({"time": [1] * 6, "power": [1] * 7, "temp": [30] * 7}), "has 7 values, but the"),
    ('{"time": [1,\n2,]}', "line 2: invalid JSON"),
]


@pytest.mark.parametrize(("content", "message"), INVALID_LOGS, ids=range(len(INVALID_LOGS)))
def test_invalid_log_raises_error_with_cause(tmp_path, content, message):
    with pytest.raises(laserloop.InputError, match=message):
        read_content(tmp_path, content)


def test_damage_in_one_row_never_changes_other_rows(tmp_path):
    outcomes = []

    @given(
        st.integers(2, 119),
        st.integers(0, 15),
        st.integers(0, 8),
        st.text(';:\t -"#x,', max_size=3),
    )
    def check_damaged_log(row, offset, length, text):
        lines = CLEAN.split("\n")
        lines[row] = lines[row][:offset] + text + lines[row][offset + length :]
        try:
            log = read_content(tmp_path, "\n".join(lines))
        except laserloop.InputError as error:
            outcomes.append(False)
            assert any(f"line {row + n}:" in str(error) for n in (1, 2))  # noqa: PT017
            return
        outcomes.append(True)
        rows = set(zip(log.time_s, log.power_w, log.temperature_c, strict=True))
        assert len(set(zip(TIME, POWER, TEMPERATURE, strict=True)) - rows) <= 2
        assert len(rows) == 120 or len(log.notes) > 1

    check_damaged_log()
    assert set(outcomes) == {False, True}
