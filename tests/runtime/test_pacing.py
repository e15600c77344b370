"""Pacing, on a simulated clock."""

import tomllib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import laserloop
from laserloop.base.files import format_toml
from laserloop.runtime.live_commands import LIVE_FAULTS, LiveCommands
from laserloop.runtime.pacing import Clock, DurationHistogram
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.session import BUFFER_ROWS, Session


class FakeClock:
    """Time advances during a sleep, and by 20 µs at each read."""

    def __init__(self, oversleep=lambda time_s: 0.0):
        self.time_s, self.slept_s, self.oversleep = 1000.0, 0.0, oversleep
        self.clock = Clock(self.read_time, self.advance_time)

    def read_time(self):
        self.time_s += 2e-5
        return self.time_s

    def advance_time(self, time_s):
        slept_s = time_s + self.oversleep(self.time_s + time_s - 1000)
        self.slept_s += slept_s
        self.time_s += slept_s


def run_paced(source, changes=None, speed=1, **options):
    fake = FakeClock(**options)
    session = Session(resolve_scenario(laserloop.load(source, changes)), speed, fake.clock)
    session.run()
    return session.result(), fake


def assert_traces_equal(trace, expected):
    assert list(trace) == list(expected)
    for key in trace:
        np.testing.assert_array_equal(trace[key], expected[key], err_msg=key)


@pytest.mark.parametrize("speed", [1, 0.25, 70, 1e5])
@pytest.mark.parametrize("name", ["power-loss", "laser-faults", "paper-system", "axis-stall"])
def test_paced_run_has_trace_and_summary_of_unpaced_run(name, speed):
    result, unpaced = run_paced(name, speed=speed)[0], laserloop.run(name)
    assert_traces_equal(result.trace, unpaced.trace)
    assert result.summary.pop("pacing")["speed"] == speed
    assert result.summary == unpaced.summary


@pytest.mark.parametrize("speed", [0.5, 1, 10, 100])
def test_wall_time_is_duration_divided_by_speed(speed):
    result, fake = run_paced("power-loss", speed=speed)
    assert fake.time_s - 1000 == pytest.approx(8 / speed, abs=0.006)
    assert result.summary["pacing"]["missed_deadlines"] == 0


def test_pacing_counts_missed_deadlines_after_stall_without_drift():
    result, fake = run_paced(
        "power-loss", oversleep=lambda time_s: 0.0275 * (0.995 < time_s < 1.005)
    )
    pacing = result.summary["pacing"]
    assert pacing["missed_deadlines"] == 2
    assert pacing["lateness_s"]["worst"] == pytest.approx(0.025, abs=1e-4)
    assert pacing["lateness_s"]["p99"] < 3e-5
    assert fake.time_s - 1000 == pytest.approx(8, abs=2e-4)


def test_overshoot_of_long_sleeps_delays_no_tick():
    result, _ = run_paced("power-loss", oversleep=lambda time_s: 0.002 * (time_s % 0.01 < 0.0076))
    assert result.summary["pacing"]["lateness_s"]["worst"] < 7e-5


def test_constant_oversleep_delays_no_tick():
    result, fake = run_paced("power-loss", oversleep=lambda _: 0.0004)
    assert result.summary["pacing"]["lateness_s"]["worst"] < 7e-5
    assert fake.slept_s > 0.9 * 8


def test_clock_starts_at_first_tick():
    fake = FakeClock()
    session = Session(resolve_scenario(laserloop.load("power-loss")), 1, fake.clock)
    fake.time_s += 60
    session.run()
    assert session.result().summary["pacing"]["missed_deadlines"] == 0


def test_realtime_run_uses_wall_clock():
    result = laserloop.run({"duration_s": 0.05}, realtime=True)
    assert result.summary["pacing"]["speed"] == 1
    assert_traces_equal(result.trace, laserloop.run({"duration_s": 0.05}).trace)


@pytest.mark.parametrize("speed", [0, -1, float("nan"), float("inf")])
def test_invalid_speed_is_rejected(speed):
    with pytest.raises(laserloop.InputError, match="speed: must be between"):
        laserloop.run("power-loss", speed=speed)


@given(st.lists(st.floats(1e-6, 10), min_size=1, max_size=300), st.sampled_from([0.5, 0.99]))
def test_quantiles_match_numpy(values, fraction):
    durations = DurationHistogram()
    for value in values:
        durations.add_duration(value)
    exact = np.quantile(values, fraction, method="inverted_cdf")
    assert durations.compute_quantile(fraction) == pytest.approx(exact, rel=0.01)


def test_paced_hour_has_constant_memory_and_loses_no_row():
    scenario = resolve_scenario(laserloop.load({"duration_s": 3600}))
    session, sizes, rows = Session(scenario, 2000, FakeClock().clock), [], []

    def record_rows(new_rows):
        rows.append(len(new_rows["time_s"]))
        sizes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    session.run(record_rows)
    tracemalloc.stop()
    assert session.simulation.loop.recorder.record.shape[1] == BUFFER_ROWS
    assert max(sizes) - min(sizes) < 1e6  # the hour's rows are 43 MB
    assert sum(rows) + len(session.trace_buffer.take_rows()["time_s"]) == 360_001
    assert_traces_equal(session.result().trace, laserloop.run(scenario).trace)


actions = st.one_of(
    st.none(), st.floats(500, 1300), st.tuples(st.sampled_from(list(LIVE_FAULTS)), st.booleans())
)


@given(
    st.lists(st.lists(actions, max_size=3), max_size=25),
    st.sampled_from(["pid", "fuzzy"]),
    st.sampled_from([0.005, 0.035]),
    st.booleans(),
)
def test_saved_scenario_reproduces_any_live_commands(frames, kind, every_s, is_stopped_early):
    scenario = {
        "duration_s": 0.6,
        "controller": {"kind": kind, "setpoint_c": [[0, 900], [0.101, 950], [0.109, 1000]]},
        "faults": [{"kind": "sensor-noise", "noise_k": 3, "start_s": 0.3}],
    }
    session = Session(resolve_scenario(laserloop.load(scenario)), 1, FakeClock().clock)
    commands, frames = LiveCommands(session.simulation), frames[::-1]

    def apply_actions(_):
        if is_stopped_early and not frames:
            session.stop()
        for action in filter(None, frames.pop() if frames else ()):
            if isinstance(action, float):
                commands.move_setpoint(action)
            else:
                commands.switch_fault(*action)

    session.run(apply_actions, every_s)
    result = session.result()
    replay = laserloop.run(tomllib.loads(format_toml(result.scenario.dump_non_defaults())))
    row_count = len(result.trace["time_s"])
    assert_traces_equal(
        result.trace, {key: column[:row_count] for key, column in replay.trace.items()}
    )
    assert row_count == 61 or is_stopped_early
