import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import laserloop
from laserloop import InputError
from laserloop.base.files import format_toml
from laserloop.jit import get_compiled_method
from laserloop.runtime.live_commands import LiveCommands
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.simulation import Simulation, build_control_computer
from laserloop.sim.program_settings import ProgramSettings

PROGRAM = {
    "setpoint_c": [[0, 1100], [20, 1100], [25, 1020]],
    "feed_mm_s": [[0, 10], [20, 10], [25, 5]],
    "feedforward_w": [[0, 1400], [25, 900]],
    "max_power_w": [[0, 1900]],
    "laser_off_mm": [[30, 33]],
    "hold_mm": [[12, 17]],
}
CSV = """position_mm,setpoint_c,feed_mm_s,feedforward_w,max_power_w,laser_off,hold
0,1100,10,1400,1900,0,0
12,,,,,0,1
17,,,,,0,0
20,1100,10,,,0,0
25,1020,5,900,,0,0
30,,,,,1,0
33,,,,,0,0
"""


class PlainPi:
    """A plug-in without anti-windup or bumpless transfer."""

    def __init__(self):
        self.integral_w = 0.0

    def step(self, setpoint_c, measured_c, power_w):
        self.integral_w += 0.05 * (setpoint_c - measured_c)
        return 1.5 * (setpoint_c - measured_c) + self.integral_w


KINDS = ["pid", "fuzzy", "mpc", "mrac", PlainPi]


def run_program(program, **keys):
    return laserloop.run({"duration_s": 6, "program": program, **keys})


def select_ticks(trace, start_mm, end_mm):
    return (trace["position_mm"] >= start_mm - 1e-6) & (trace["position_mm"] < end_mm - 1e-6)


def test_signals_follow_the_position():
    result = run_program(PROGRAM, controller={"kind": "schedule", "power_w": 600})
    trace = result.trace
    position_mm, is_off = trace["position_mm"], select_ticks(trace, 30, 33)
    expected_w = np.minimum(600 + np.interp(position_mm, [0, 25], [1400, 900]), 1900)
    is_free = ~select_ticks(trace, 12, 30)
    assert trace["command_w"][is_free] == pytest.approx(np.where(is_off, 0, expected_w)[is_free])
    assert trace["setpoint_c"] == pytest.approx(np.interp(position_mm, [20, 25], [1100, 1020]))
    # dx/dt = 10 − (x − 20) integrates to a logarithm.
    assert np.interp(25, position_mm, trace["time_s"]) == pytest.approx(2 + math.log(2), abs=0.01)


def test_slow_axis_reaches_each_feed_later():
    fault = {"kind": "axis-stall", "fraction": 0.5, "start_s": 0, "end_s": 2}
    trace = run_program({"feed_mm_s": [[20, 10], [20.1, 5]]}, faults=[fault]).trace
    assert trace["position_mm"][[200, 300, 600]] == pytest.approx([10, 20, 35], abs=0.11)


@pytest.mark.parametrize("kind", KINDS)
def test_hold_has_no_bump_and_no_windup(kind):
    program = {"hold_mm": [[20, 35]], "setpoint_c": [[25, 1000], [26, 1100]]}
    trace = run_program(program, controller={"kind": kind}, pyrometer={"noise_k": 0}).trace
    command_w = trace["command_w"]
    assert np.ptp(command_w[select_ticks(trace, 20, 35)]) == 0
    assert command_w[200] == pytest.approx(command_w[199], abs=2)
    assert command_w[350] == pytest.approx(command_w[349], abs=1e-6)
    assert trace["temperature_c"][350:].max() < 1125
    assert trace["temperature_c"][-1] == pytest.approx(1100, abs=3)


def test_hold_keeps_the_mean_of_a_noisy_output():
    traces = [run_program({"hold_mm": [[40, 60]]}, seed=seed).trace for seed in range(8)]
    held_w, last_w = np.transpose([trace["command_w"][[400, 399]] for trace in traces])
    assert held_w.std() < 0.35 * last_w.std()


@pytest.mark.parametrize("kind", KINDS[:4])
def test_whole_program_is_tracked_without_alarm(kind):
    result = run_program(PROGRAM, controller={"kind": kind}, laser={"lag_s": 0.02})
    trace, metrics = result.trace, result.summary["metrics"]
    assert not result.summary["alarms"]
    assert not trace["command_w"][select_ticks(trace, 30, 33)].any()
    assert trace["command_w"].max() == 1900
    assert [step["to_c"] for step in metrics["steps"]] == [1100, 1020]
    assert max(step["overshoot_k"] for step in metrics["steps"]) < 60
    assert trace["temperature_c"][-50:].mean() == pytest.approx(1020, abs=3)


def test_supervisor_flags_a_loss_during_a_feed_ramp():
    fault = {"kind": "power-loss", "fraction": 0.1, "position_mm": 22}
    assert run_program(PROGRAM, faults=[fault]).summary["faults"][0]["detection_s"] < 0.2


def test_control_computer_alone_repeats_the_commands():
    result = run_program(PROGRAM, faults=[{"kind": "sensor-dropout", "start_s": 5}])
    step = get_compiled_method(build_control_computer(resolve_scenario(result.scenario)).step)
    rows = zip(result.trace["measured_c"], result.trace["position_mm"], strict=True)
    commands_w = [step(math.nan, measured_c, position_mm) for measured_c, position_mm in rows]
    assert commands_w == pytest.approx(result.trace["command_w"], abs=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"program": {"setpoint_c": [[0, 900], [30, 1100]]}},
        {"controller": {"setpoint_c": [[0, 900], [3, 1100]], "setpoint_interpolation": "ramps"}},
    ],
)
def test_live_setpoint_on_a_ramp_is_repeated_by_the_stored_scenario(keys):
    simulation = Simulation(resolve_scenario(laserloop.load(keys | {"duration_s": 4})))
    simulation.run(150)
    LiveCommands(simulation).move_setpoint(800)
    simulation.run()
    setpoints_c = simulation.get_trace()["setpoint_c"]
    assert setpoints_c[[149, 150, 225, 300]] == pytest.approx([999.333, 800, 950, 1100], abs=1e-3)
    repeated = laserloop.run(simulation.scenario.dump_all())
    assert repeated.trace["setpoint_c"] == pytest.approx(setpoints_c)


def test_stepper_adds_the_feedforward_power():
    stepper = laserloop.Stepper({"program": {"feedforward_w": 1900}})
    stepper.step(300)
    assert (stepper.command_w, stepper.accepted_w) == (2000, 100)


def test_stored_scenario_repeats_the_run_without_the_file(tmp_path):
    (tmp_path / "program.csv").write_text(CSV)
    keys = {"program": {"file": "program.csv"}, "nominal": {"absorptivity": 0.65}}
    (tmp_path / "rail.toml").write_text(format_toml(keys))
    result = laserloop.run(tmp_path / "rail.toml")
    (tmp_path / "program.csv").unlink()
    assert result.scenario.program == ProgramSettings.parse(PROGRAM)
    for source in (result.summary["scenario"], result.scenario.dump_non_defaults()):
        assert (laserloop.run(source).trace["command_w"] == result.trace["command_w"]).all()


def test_spreadsheet_spellings_and_units_are_read(tmp_path):
    text = "Rail 7\n\nPosition [m];Set-point (K);Feed (mm/min);HOLD;Comment\n"
    (tmp_path / "p.csv").write_text(text + "0;1373,15;600;no;start\n0,02;1293,15;300;YES;end\n")
    program = ProgramSettings.parse({"file": str(tmp_path / "p.csv")})
    assert np.array(program.setpoint_c) == pytest.approx(np.array([[0, 1100], [20, 1020]]))
    assert np.array(program.feed_mm_s) == pytest.approx(np.array([[0, 10], [20, 5]]))
    assert program.hold_mm == ((20, 1e6),)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n17,", "\n11,", "line 4: positions must increase, got 11 after 12"),
        ("5,900", "5,-900", "line 6: feedforward_w must be 0 to"),
        ("\n20,", "\n,", "line 5: the position is missing"),
        ("0,1\n", "0,2\n", "line 3: column 7 .* must be 0 or 1"),
        ("max_power_w", "max_pwr_w", "not a column of a program; did you mean max_power_w"),
        ("feed_mm_s", "feed_rpm", "unknown unit"),
        ("33,,,,,0,0\n", "".join(f"{40 + n},,,,,0,0\n" for n in range(10_000)), "10,000 rows"),
    ],
    ids=lambda text: text[:12],
)
def test_invalid_file_names_the_line(tmp_path, old, new, message):
    (tmp_path / "p.csv").write_text(CSV.replace(old, new))
    with pytest.raises(InputError, match=message):
        laserloop.load({"program": {"file": str(tmp_path / "p.csv")}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"program": {"setpoint_c": [[5, 900], [2, 950]]}}, "row 2: positions must increase"),
        ({"program": {"feed_mm_s": [[0, 10], [5, 0]]}}, "row 2: the value must be 0.01 to"),
        ({"program": {"max_power_w": [[-1, 10]]}}, "row 1: the position must be 0 to"),
        ({"program": {"hold_mm": []}}, "must have 1 to 10,000 rows, got 0"),
        ({"program": {"hold_mm": [[1, 5], [4, 8]]}}, "row 2: the start must be 5 to"),
        ({"program": {"laser_off_mm": [[5, 1]]}}, "row 1: the end must be above 5"),
        ({"program": {"feed_mm_s": [[0, 0.01], [1e5, 0.02]]}}, "more than 200,000 ticks"),
        ({"program": {"setpoint_c": 900}, "controller": {"setpoint_c": 1100}}, "by time or by"),
        ({"program": {"feed_mm_s": 5}, "plant": {"feed_mm_s": 10}}, "by time or by position"),
        ({"program": {"feed_mm_s": 5}, "plant": {"kind": "anfis"}}, "has a fixed feed"),
        ({"program": {"setpoint_c": 900}, "plant": {"feed_mm_s": 0}}, "a beam that moves"),
        ({"program": {"max_power_w": 5}, "laser": {"min_power_w": 50}}, "row 1: 5 is below"),
    ],
)
def test_invalid_program_names_the_cause(keys, message):
    with pytest.raises(InputError, match=message):
        laserloop.load(keys)


@settings(max_examples=25)
@given(st.dictionaries(st.floats(0, 40), st.floats(2, 50), min_size=1, max_size=6))
def test_feeds_by_time_repeat_the_lookup_by_position(feeds):
    positions_mm, feeds_mm_s = np.transpose(sorted(feeds.items()))
    if (np.diff(positions_mm) < 1e-3).any():
        return
    scenario = laserloop.load({"program": {"feed_mm_s": sorted(feeds.items())}})
    times_s, steps_mm_s = np.transpose(scenario.plant.feed_mm_s)
    by_time = steps_mm_s[np.searchsorted(times_s, 0.01 * np.arange(2100) + 1e-6) - 1]
    positions = np.append(0, 0.01 * by_time.cumsum())[:-1]
    assert by_time == pytest.approx(np.interp(positions, positions_mm, feeds_mm_s), rel=1e-4)
