"""Tables of tracks and their sections."""

import numpy as np
import pytest

import laserloop
from laserloop.dataio.tracks import read_tracks

HEADER = "power_w,feed_mm_s,depth_mm,width_mm\n"
EXPECTED = [[800, 1500, 2400], [10, 10, 20], [0, 0.635, 1.27], [0, 7.62, np.nan]]


def read_text(tmp_path, text):
    (tmp_path / "tracks.csv").write_text(text)
    return read_tracks(tmp_path / "tracks.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER[:-1] + ",melted\n800,10,0,0,\n1500,10,0.635,7.62,no\n2400,20,1.27,,yes\n",
        "Probe\n\nNr;Leistung [kW];Vorschub [mm/min];Härtetiefe [µm];Spurbreite [mm];Bemerkung\n"
        "1;0,8;600;0;0;\n;;;;;\n2;1,5;600;635;7,62;keine Schmelze\n3;2,4;1200;1270;-;angeschmolzen",
        "Track\tP\tv\tDepth\tWidth\tMelt depth\n\tW\tm/min\tin\tin\tin\n"
        "A\t800\t0.6\t0\t0\t0\nB\t1500\t0.6\t0.025\t0.3\t0.0\nC\t2400\t1.2\t0.05\tn/a\t0.01\n",
        "POWER SET-POINT,SCAN SPEED MM/MIN,HAZ DEPTH,HARDENED DEPTH,BEAM WIDTH,TRACK WIDTH,NOTE\n"
        "800,600,0.1,0,12,0,\n1500,600,0.9,0.635,12,7.62,not melted\n"
        '2400,1200,1.6,1.27,12,,"no cracks, some melting"\n',
        "Power,Feed,Depth,Width,Melted\n800 W,10,0 mm,0 mm,0\n1500 W,10,0.635 mm,7.62 mm,0\n"
        "2400 W,20,1.27 mm,,x\n",
    ],
)
def test_table_is_read_to_reference_values(tmp_path, text):
    table = read_text(tmp_path, text)
    columns = [table.power_w, table.feed_mm_s, table.depth_mm, table.width_mm]
    np.testing.assert_allclose(columns, EXPECTED)
    assert table.is_melted.tolist() == [False, False, True]


def test_setpoint_and_hardness_limit_are_read(tmp_path):
    text = "Set-point (K),Power,Feed,Depth at 550 HV (mm)\n1373.15,,10,0.5\n,900,10,0.4\n"
    table = read_text(tmp_path, text)
    np.testing.assert_allclose([table.setpoint_c, table.power_w], [[1100, np.nan], [np.nan, 900]])
    assert table.hardness_limit_hv == 550


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "900,10,,\n1000,10,1,5", "line 2: the depth is missing; write 0"),
        (HEADER + "900,10,1,5\n1000,10,0,5", "line 3: one of depth and width is 0"),
        (HEADER + "900,10,1,5\n,10,1,5", "line 3: needs a power or a set-point"),
        (HEADER + "900,10,1,5\n900,10,deep,5", "line 3: 'deep' .* is not a number"),
        (HEADER + "900,10,1,5\n900,10,650,5", "line 3: depth_mm must be 0 to 30, got 650"),
        (HEADER + "900,10,1,5\n" * 201, "at most 200 tracks, got 201"),
        ("power (%),feed,depth\n50,10,1", "unknown unit '%'; convert it to one of W"),
        ("power,feed (ft/h),depth\n50,10,1", "unknown unit 'ft/h'"),
        ("power,feed,width\n900,10,1", "needs a column depth_mm"),
        ("power,feed,depth 1,depth 2\n900,10,1,1", "could both be depth_mm"),
        ("power,feed,depth,melted\n900,10,1,perhaps", "must be yes or no"),
    ],
)
def test_invalid_table_raises_error_with_cause(tmp_path, text, message):
    with pytest.raises(laserloop.InputError, match=message):
        read_text(tmp_path, text)


def test_log_is_not_read_as_tracks(tmp_path):
    assert read_text(tmp_path, "time,power,temperature,feed\n0,900,20,10\n1,900,80,10") is None
    assert read_text(tmp_path, "time,power,temperature,depth\n" + "0,900,20,1\n" * 300) is None
