"""Resampling logs to ticks, and replaying them in chunks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import laserloop
from laserloop.dataio.logs import Log
from laserloop.dataio.selection import LogOptions
from laserloop.identification import monitoring, replay
from laserloop.identification.resampling import create_dataset, resample_to_ticks


def create_log(time_s, power_w, temperature_c, schedule=None):
    arrays = [np.array(values, dtype=float) for values in (time_s, power_w, temperature_c)]
    period_s = float(np.median(np.diff(time_s)))
    return Log("log", *arrays, period_s, (-np.inf, np.inf), LogOptions(), [], schedule)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 2000)), min_size=1, max_size=12))
def test_power_on_its_own_axis_is_averaged_over_each_tick(steps):
    durations_ms, levels_w = np.array(steps).T
    schedule = np.column_stack([(durations_ms.cumsum() - durations_ms) / 1000, levels_w])
    log = create_log(np.arange(40) / 100, np.zeros(40), np.full(40, 20), schedule)
    power_by_ms = np.append(levels_w.repeat(durations_ms), np.full(400, levels_w[-1]))[:400]
    power_w, _ = resample_to_ticks(log, log.temperature_c, 0.01)
    assert power_w == pytest.approx(power_by_ms.reshape(40, 10).mean(axis=1), abs=1e-5)


def test_readings_are_interpolated_at_ticks_except_across_gaps():
    time_s = np.r_[:10, 30:40] * 0.007
    log = create_log(time_s, np.zeros(20), 20 + 1000 * time_s)
    _, temperature_c = resample_to_ticks(log, log.temperature_c, 0.01)
    ticks = np.flatnonzero(np.isfinite(temperature_c))
    assert temperature_c[ticks] == pytest.approx(20 + 10 * ticks)
    assert {*range(7), *range(22, 28)} <= set(ticks) <= {*range(7), *range(21, 28)}


def test_readings_after_a_gap_with_a_power_change_are_excluded_from_a_copy():
    ticks = np.r_[:20, 25:60]
    log = create_log(ticks / 100, 500 * (ticks > 22), 20 + ticks)
    dataset = create_dataset(log, 0.01)
    assert np.flatnonzero(np.isnan(dataset.temperature_c)).tolist() == list(range(20, 43))
    assert np.isfinite(log.temperature_c).all()


def test_ambient_is_the_first_reading_even_if_the_readings_start_late():
    ticks = np.arange(10, 60)
    temperature_c = 30 + 10 * np.maximum(ticks - 20, 0)
    schedule = np.array([[0, 0], [0.2, 500]])
    log = create_log(ticks / 100, 500 * (ticks >= 20), temperature_c, schedule)
    assert create_dataset(log, 0.01).ambient_c == 30


def test_chunked_single_precision_replay_matches_the_run(monkeypatch):
    result = laserloop.run("power-loss")
    log = create_log(*(result.trace[key] for key in ("time_s", "command_w", "measured_c")))
    monkeypatch.setattr(replay, "CHUNK_TICKS", 64)
    monkeypatch.setattr(monitoring, "MAX_DOUBLE_PRECISION_TICKS", 100)
    trace = laserloop.monitor(log, "power-loss").trace
    assert trace["residual_k"].dtype == np.float32
    assert trace["residual_k"] == pytest.approx(result.trace["residual_k"], abs=1e-3)
    assert trace["alarm"].tolist() == result.trace["alarm"].tolist()
    assert trace["alarm"].any()
