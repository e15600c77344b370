"""Programs, tables of tracks, beam profiles and scenarios with random damage, or too large."""

import random
import re
from contextlib import suppress

import numpy as np
import pytest

import laserloop
from laserloop import InputError
from laserloop.dataio.tracks import RANGES, read_tracks
from laserloop.scenarios.loading import format_scenario

PROGRAM = "position_mm,setpoint_c,feed_mm_s,hold\n0,1100.5,10,1\n5.5,1100,10.5,0\n20,1090,8,0\n"
TRACKS = "power_w,feed_mm_s,depth_mm,melted\n1200,5,0.95,no\n1500,10,0.62,no\n2400,10,1.25,yes\n"
PROFILE = "".join(
    ",".join(f"{900 * np.exp(-(x * x + y * y) / 4):.1f}" for x in range(-3, 4)) + "\n"
    for y in range(-3, 4)
)
SCENARIO = """duration_s = 3
[plant]
kind = "volume"
material = { name = "C45", composition = { C = 0.43 }, ac1_c = 720, base_hardness_hv = 220 }
path_mm = [[0, 0], [20, 0], [20, 30]]
part = { y_max_mm = 40, steps_mm = [[10, 3]], holes = [{ x_mm = 5, y_mm = 6, diameter_mm = 3 }] }
[program]
feed_mm_s = [[0, 10], [20, 5]]
"""
TOKENS = ("nan", "inf", "-inf", "1e308", "1e-320", "0", "-1", "7", "9" * 400, "", '"', ",", "\n")
TOKENS += ("\0", "true", "[]", "{}", "12:30:00", "1,5", "%", "#REF!")


def check_program(path):
    columns = laserloop.load({"program": {"file": str(path)}}).program.to_columns()
    assert np.isfinite(list(columns.values())).all()


def check_tracks(path):
    if tracks := read_tracks(path):
        assert (tracks.feed_mm_s >= RANGES["feed_mm_s"][0]).all()
        assert (np.isfinite(tracks.depth_mm) | tracks.is_melted).all()


def check_profile(path):
    beam = {"shape": "measured", "file": str(path), "pixel_mm": 1}
    assert np.isfinite(laserloop.load({"plant": {"beam": beam}}).plant.beam.half_size).all()


def check_scenario(path):
    scenario = laserloop.load(path)
    path.write_text(format_scenario(scenario))
    assert laserloop.load(path) == scenario


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text", "check_file"),
    [
        ("program.csv", PROGRAM, check_program),
        ("tracks.csv", TRACKS, check_tracks),
        ("profile.csv", PROFILE, check_profile),
        ("scenario.toml", SCENARIO, check_scenario),
    ],
    ids=["program", "tracks", "profile", "scenario"],
)
def test_damaged_file_is_rejected_or_valid(tmp_path, name, text, check_file):
    path, generator = tmp_path / name, random.Random(0)
    path.write_text(text)
    check_file(path)
    for _ in range(40):
        parts = re.split(r"([\d.]+)", text)
        for _ in range(generator.randint(1, 2)):
            parts[generator.randrange(1, len(parts), 2)] = generator.choice(TOKENS)
        path.write_text("".join(parts))
        with suppress(InputError):
            check_file(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "text", "check_file", "message"),
    [
        ("a.csv", PROGRAM.replace("1090", "#REF!"), check_program, "line 4: '#REF!' in column 2"),
        ("a.csv", PROGRAM.replace("feed_mm_s", "feed_furlongs"), check_program, "unknown unit"),
        ("a.csv", PROFILE.replace("10.0", "inf").replace("34.9", "inf"), check_profile, "finite"),
        ("a.csv", "\r" * 300_000 + "1", check_profile, "over 10,000 rows"),
        ("a.csv", "1," * 200_000, check_profile, "row 1 has 400,000 characters"),
        ("a.toml", SCENARIO.replace("[20, 0]", "[1e-320, 0]"), check_scenario, "consecutive"),
    ],
    ids=["error cell", "unit", "infinite pixels", "many lines", "long line", "short leg"],
)
def test_error_names_the_damage(tmp_path, name, text, check_file, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        check_file(tmp_path / name)


def test_programs_and_tracks_convert_the_same_units(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("Position (in),feed_ipm\n0,60\n1,30\n")
    feeds = laserloop.load({"program": {"file": str(path)}}).program.feed_mm_s
    assert np.ravel(feeds) == pytest.approx([0, 25.4, 25.4, 12.7])
    path.write_text("Power (kW),feed_ipm,Depth (in)\n1,60,0.05\n2,30,0.1\n")
    assert read_tracks(path).feed_mm_s == pytest.approx([25.4, 12.7])
