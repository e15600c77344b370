"""Power schedules in files."""

import pytest

import laserloop

EXPECTED = ((0, 600), (0.5, 1200.5), (2, 300))


def load_schedule(tmp_path, content):
    (tmp_path / "power.csv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    (tmp_path / "run.toml").write_text("[controller]\nkind = 'schedule'\npower_w = 'power.csv'")
    return laserloop.load(tmp_path / "run.toml").controller.power_w


@pytest.mark.parametrize(
    "content",
    [
        "time_s,power_w\n0,600\n0.5,1200.5\n2,300\n",
        "0,600\r\n0.5,1200.5\r\n2,300",
        "time_ns,power_kilowatt\n0,0.6\n500000000,1.2005\n2000000000,0.3",
        "0 600\n 0,5   1200,5\n2 300",
        "Trial 7\n\nZeit;Leistung\ns;W\n0;600\n;\n0,5;1.200,5\n2;300\n\nEnd\n",
        "Power (kW)\tTime (ms)\r0.6\t0\r1.2005\t500\r0.3\t2000\r".encode("utf-16"),
        '\ufeff"TIME","POWER","Note"\n0,600,"a, b"\n0.5,"1,200.5",\n2,300,x\n',
        "# t [s], P [W], T [°C]\n0,600,20\n# pause\n0.5,1200.5,30\n2,300,40".encode("cp1252"),
    ],
)
def test_schedule_is_read_to_reference_values(tmp_path, content):
    numbers = [number for pair in load_schedule(tmp_path, content) for number in pair]
    assert numbers == pytest.approx([number for pair in EXPECTED for number in pair])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (bytes(range(256)), "not a text file"),
        ("time,power\n0,1\n2,1\n1,1", "line 4: time does not increase: 1 s follows 2 s"),
        ("time,power\n0,1\n\n1,high\n2,1", "line 4: 'high'"),
        ("time,power\n0,\n1,5\n2,1", "line 2: the power is missing"),
        ("time;power\n0;1,500\n1;1,200", "decimals or thousands"),
        ("time,power\n0,600\n0,5,700\n1,800", "line 3: has more cells"),
        ("time,power (%)\n0,50\n1,60", "not in watts"),
        ("time,power [horsepower]\n0,50\n1,60", "not in watts"),
        ("time (fortnights),power\n0,50\n1,60", "not a known unit of time"),
        ("time,power\n0,50\n1,60\ntwo,0", "line 4: has a missing cell, or text"),
        ("time,power\nzero,50\n1,60\n2,0", "line 2: has a missing cell, or text"),
        ("time,power\nabout 0,50\n\nramp up\n1,60\n2,0", "line 2"),
        ("time,power,note\nfrom the start,50,low power\n\n1,60\n2,0", "line 2"),
        ("0,1,2\n1,2,3", "cannot tell which column"),
    ],
)
def test_invalid_schedule_raises_error_with_cause(tmp_path, content, message):
    with pytest.raises(laserloop.InputError, match=message):
        load_schedule(tmp_path, content)
