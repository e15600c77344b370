"""The exported C and Structured Text, against the simulator."""

import ctypes
import re
import subprocess
from itertools import pairwise

import blark
import numpy as np
import pytest
from structured_text import run_self_test

import laserloop
from laserloop import InputError

FAULTS = [
    {"kind": "sensor-dropout", "start_s": 0.4, "duration_s": 0.1},
    {"kind": "power-loss", "start_s": 1.2, "fraction": 0.3},
]
PROGRAM = {
    "setpoint_c": [[0, 900], [10, 1000]],
    "feedforward_w": [[0, 500], [12, 300]],
    "hold_mm": [[6, 7]],
    "laser_off_mm": [[8, 9]],
}
SCENARIOS = {
    "pid": {
        "controller": {"step_filter_s": 0.1},
        "laser": {"lag_s": 0.02, "dead_time_s": 0.025, "ramp_w_s": 20000},
        "supervisor": {"response": "shutdown"},
        "faults": FAULTS[1:],
    },
    "fuzzy": {
        "controller": {"kind": "fuzzy"},
        "plant": {"kind": "anfis"},
        "supervisor": {"response": "ride-through"},
    },
    "mrac": {"controller": {"kind": "mrac"}, "plant": {"feed_mm_s": [[0, 10], [0.8, 7]]}},
    "mpc": {"controller": {"kind": "mpc"}, "program": PROGRAM, "supervisor": {"response": "cap"}},
}
SCENARIOS = {name: {"duration_s": 1.5, "faults": FAULTS} | keys for name, keys in SCENARIOS.items()}
TITLE = "Härten */ #error *) (* /* ??/ \\\nEND_TYPE \u202e {{ 1 }} \\"


@pytest.fixture
def replay_in_c(compile_c, tmp_path):
    """Export a scenario, and return the commands and the alarms for the inputs in a trace."""

    def replay_trace(scenario, trace):
        laserloop.export_scenario(scenario, "c", tmp_path)
        library = ctypes.CDLL(compile_c(tmp_path / "controller.c", "-shared", "-fPIC"))
        library.laserloop_step.restype = ctypes.c_double
        state = ctypes.create_string_buffer(b"\xff" * 3_000_000)  # init must set every member
        library.laserloop_init(state)
        inputs = zip(trace["setpoint_c"], trace["measured_c"], trace["position_mm"], strict=True)
        return np.transpose(
            [
                (
                    library.laserloop_step(state, *map(ctypes.c_double, row)),
                    library.laserloop_get_alarm(state),
                )
                for row in inputs
            ]
        )

    return replay_trace


@pytest.mark.parametrize("name", SCENARIOS)
def test_c_reproduces_the_simulator(name, replay_in_c):
    scenario = SCENARIOS[name] | {"title": TITLE}
    trace = laserloop.run(scenario).trace
    command_w, alarm = replay_in_c(scenario, trace)
    assert command_w == pytest.approx(trace["command_w"], abs=1e-6)
    assert alarm.tolist() == trace["alarm"].tolist()
    assert 0 < alarm.mean() < 1


def test_volume_plant_exports_with_the_suggested_model(replay_in_c, tmp_path):
    scenario = laserloop.load("hole", {"duration_s": 3.3, "baseline_power_w": None})
    with pytest.raises(InputError, match=r'volume plant.*supervisor\.model = "recorded"'):
        laserloop.export_scenario(scenario, "c", tmp_path / "rejected")
    assert not (tmp_path / "rejected").exists()

    scenario = laserloop.load(scenario, {"supervisor.model": "recorded"})
    trace = laserloop.run(scenario).trace
    command_w, alarm = replay_in_c(scenario, trace)
    assert command_w == pytest.approx(trace["command_w"], abs=1e-6)
    assert not alarm.any()
    assert trace["model_c"] == pytest.approx(trace["temperature_c"], abs=5)


def test_preview_is_off_while_the_caller_ignores_the_schedule(replay_in_c):
    scheduled = {
        "duration_s": 1,
        "controller": {"kind": "mpc", "setpoint_c": [[0, 900], [0.7, 1000]]},
    }
    trace = laserloop.run(scheduled, {"controller.setpoint_c": 950}).trace
    assert replay_in_c(scheduled, trace)[0] == pytest.approx(trace["command_w"], abs=1e-6)


def test_impossible_setpoint_is_replaced_by_the_previous_one(replay_in_c):
    trace = dict(laserloop.run(SCENARIOS["pid"]).trace)
    trace["setpoint_c"] = trace["setpoint_c"].copy()
    trace["setpoint_c"][[0, 30, 60, 90]] = np.nan, np.inf, -1e300, np.nan
    assert replay_in_c(SCENARIOS["pid"], trace)[0] == pytest.approx(trace["command_w"], abs=1e-6)


def test_export_command_reports_an_unstable_loop(cli):
    options = ["--set", "controller.kp=50", "--set", "duration_s=5", "--format", "c"]
    assert "The loop is UNSTABLE" in cli("export", "power-loss", *options).out


def test_c_self_test_detects_a_wrong_constant(cli, compile_c, tmp_path):
    completed = cli("export", "missed-updates", "--format", "c", "--out", "plc")
    assert completed.status == 0
    source = tmp_path / "plc" / "controller.c"
    output = subprocess.check_output(compile_c(source, source.with_name("self_test.c")), text=True)
    assert output.startswith("PASSED: 601 ticks")
    vectors = np.genfromtxt(source.with_name("test_vectors.csv"), delimiter=",", names=True)
    assert 0 < vectors["alarm"].mean() < 1

    source.write_text(source.read_text().replace("CONTROLLER_KP = ", "CONTROLLER_KP = 1e-8 + "))
    binary = compile_c(source, source.with_name("self_test.c"))
    assert subprocess.run(binary, capture_output=True, check=False).returncode == 1
    assert "was modified" in cli("export", "missed-updates", "--format", "c", "--out", "plc").err


@pytest.fixture(scope="module")
def structured_text_directories(tmp_path_factory):
    directories = {name: tmp_path_factory.mktemp(name) for name in ("fuzzy", "mpc")}
    for name, directory in directories.items():
        laserloop.export_scenario(SCENARIOS[name] | {"title": TITLE}, "ST", directory)
    return directories


@pytest.mark.parametrize("name", ["fuzzy", "mpc"])
def test_structured_text_passes_its_self_test(name, structured_text_directories):
    outputs = run_self_test(structured_text_directories[name])
    assert (outputs.has_passed, outputs.tick) == (True, 151)
    assert outputs.command_w == laserloop.run(SCENARIOS[name]).trace["command_w"].tolist()


def test_blark_parses_structured_text(structured_text_directories):
    """blark takes 10 ms per line, so it gets only the code with a new pair of kinds of token.

    benchmarks/exported_code.py parses whole files.
    """
    directory, known_pairs = structured_text_directories["mpc"], set()
    text = (directory / "controller.st").read_text() + (directory / "self_test.st").read_text()
    header, code = text[: text.index("\nTYPE")], re.sub(r" *//.*", "", text)

    def list_pairs(code):
        names = r"\b([a-z]\w*|(?!END_|VAR_|FUNCTION_)[A-Z]+_\w+|\d+)\b"
        return set(pairwise(re.findall(r"\w+|[:<>=]+|\S", re.sub(names, "x", code))))

    def keep_if_new(match):
        is_new = not list_pairs(match[0]) <= known_pairs
        known_pairs.update(list_pairs(match[0]))
        return match[0] * is_new

    code = re.sub(
        r"(?m)^ +(?!END_|(IF|ELSIF|ELSE|FOR|WHILE|AND|OR)\b)\w[^;]*;.*\n", keep_if_new, code
    )
    code = re.sub(r"(?ms)^(TYPE|FUNCTION).*?^END_\1\w*$", keep_if_new, code)
    code = " ".join(code.split()).replace("DO END", "DO ; END")
    blark.parse_source_code(f"{header}\n{code}").transform()
    assert "Härten" in header


def hold_power(setpoint_c, reading_c, command_w):
    return 1000.0


def compute_temperature(power_w):
    return 20 + 0.5 * power_w


@pytest.mark.parametrize(
    ("scenario", "format", "message"),
    [
        ({"controller": hold_power}, "c", 'plug-in, which cannot be exported; use the kind "pid"'),
        ({"plant": compute_temperature}, "st", "plug-in.*set supervisor.model"),
        ({"pyrometer": {"spot_diameter_mm": 2}}, "c", "viewing area.*recorded"),
        ({}, "scl", "format: 'scl' is unknown; choose from c, st, fmu"),
    ],
)
def test_error_names_the_cause_and_an_alternative(scenario, format, message, tmp_path):
    with pytest.raises(InputError, match=message):
        laserloop.export_scenario(scenario, format, tmp_path)
