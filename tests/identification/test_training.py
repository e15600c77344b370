import json
from pathlib import Path

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_logs import TIME_S, simulate_lags, simulate_steel, write_log

import laserloop

SECONDS = np.arange(3001.0)


def compute_error_k(model, log, **options):
    return laserloop.validate(model, log, **options).summary["rms_error_k"]


def add_noise(temperature_c, noise_k, seed=0):
    return temperature_c + np.random.default_rng(seed).normal(0, noise_k, len(temperature_c))


@pytest.fixture
def steel_log(tmp_path):
    """A noiseless log that no test trains on."""
    return write_log(tmp_path / "test.csv", *simulate_steel(99, noise_k=0))


@pytest.mark.slow
def test_model_of_measured_log_predicts_another():
    sine, step = (
        oracles.get_reference_path(f"data/logs/tclab_nd_{n}.csv")
        for n in ("sine_5min", "step50_run2")
    )
    model = laserloop.train(sine, temperature="T1").model
    assert compute_error_k(model, step, temperature="T1") <= min(0.25, model.held_out.rms_k)


def test_short_log_gives_low_order_model_that_does_not_drift(cli):
    power_w = np.repeat([0, 150, 10, 150, 60], [10, 190, 200, 200, 900])
    true_c = simulate_lags(power_w, 0.4, 22, 180)
    write_log("short.csv", power_w[:290], add_noise(true_c[:290], 0.1), SECONDS)
    completed = cli("train", "short.csv", "--out", "model.json")
    assert "2 lags in series, linear" in completed.out
    assert "too short to show the steady state" in completed.out
    assert "The candidates" in Path("model-training/report.html").read_text()
    assert compute_error_k("model.json", write_log("long.csv", power_w, true_c, SECONDS)) < 0.15


@settings(max_examples=3)
@given(st.floats(0.1, 2), st.floats(5, 25), st.integers(0, 12), st.integers(0, 99))
def test_single_step_from_first_row_gives_gain_lag_and_delay(
    tmp_path_factory, gain_k_w, lag_ticks, delay_ticks, seed
):
    power_w = np.full(200, 1000.0)
    true_c = simulate_lags(power_w * (np.arange(200) >= delay_ticks), gain_k_w, lag_ticks)
    log = tmp_path_factory.mktemp("step") / "log.csv"
    result = laserloop.train(write_log(log, power_w, add_noise(true_c, gain_k_w, seed)))
    memory = result.model.memory
    assert sum(memory.mixtures[0]) == pytest.approx(gain_k_w, rel=0.01)
    assert max(memory.time_constants_s) == pytest.approx(lag_ticks / 100, rel=0.02)
    assert (result.model.delay_ticks, result.warnings) == (delay_ticks, [])


ACTUATORS = {
    "convex": lambda power_w: 100 * (power_w / 100) ** 1.2,
    "threshold": lambda power_w: np.maximum(power_w - 12.5, 0),
    "saturating": lambda power_w: 130 * np.tanh(power_w / 130),
}


@pytest.mark.slow
@pytest.mark.parametrize("actuator", ACTUATORS.values(), ids=ACTUATORS)
def test_nonlinear_actuator_is_identified(tmp_path, actuator):
    def write_steps(name, levels_w, noise_k):
        power_w = np.repeat([0, *levels_w], 80)
        true_c = simulate_lags(actuator(power_w), 2, 4, 15)
        return write_log(tmp_path / name, power_w, add_noise(true_c, noise_k), SECONDS)

    levels_w = [60, 10, 100, 35, 85, 22, 50, 75, 15, 95, 40, 68]
    laserloop.train(write_steps("a.csv", levels_w, 0.2)).model.save(tmp_path / "model.json")
    assert compute_error_k(tmp_path / "model.json", write_steps("b.csv", [30, 90, 55], 0)) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [0.7, 1.1])
def test_hot_start_with_nonlinear_actuator_gives_ambient(tmp_path, exponent):
    power_w = np.repeat([6, 9, 4, 8, 3, 7, 6], [60, 100, 100, 50, 50, 50, 50])
    true_c = simulate_lags(9 * (power_w / 9) ** exponent, 19, 14)
    log = write_log(tmp_path / "hot.csv", power_w[60:], add_noise(true_c[60:], 0.1), SECONDS)
    assert laserloop.train(log).model.ambient_c == pytest.approx(20, abs=3)


def test_hot_start_in_a_furnace_requests_ambient(cli):
    power_w = np.repeat([6, 9, 4, 8, 3, 7, 6], [60, 100, 100, 50, 50, 50, 50])
    true_c = 580 + simulate_lags(power_w, 19, 14)
    write_log("hot.csv", power_w[60:], add_noise(true_c[60:], 0.1), SECONDS)
    completed = cli("train", "hot.csv", "--out", "model.json")
    assert (completed.status, "give --ambient-c" in completed.err) == (2, True)
    assert laserloop.train("hot.csv", ambient_c=600).model.held_out.rms_k < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"ambient_c": 20}], ids=str)
def test_hot_start_on_steel_trains_and_validates(tmp_path, steel_log, options):
    power_w, reading_c = simulate_steel(3, noise_k=1, hold_ticks=150)
    log = write_log(tmp_path / "hot.csv", power_w[320:], reading_c[320:])
    model = laserloop.train(log, **options).model
    assert model.ambient_c == pytest.approx(20, abs=1)
    assert compute_error_k(model, steel_log) < 1
    steady = write_log(tmp_path / "steady.csv", power_w[595:], reading_c[595:])
    assert compute_error_k(model, steady, **options) < 2


@pytest.mark.slow
def test_clipped_readings_and_gaps_are_not_fitted(tmp_path, steel_log):
    power_w, reading_c = simulate_steel(1, hold_ticks=100)
    rows = np.r_[:1020, 1080:3001]
    clipped_c = reading_c.clip(500, 1300)
    log = write_log(tmp_path / "log.csv", power_w[rows], clipped_c[rows], TIME_S[rows])
    model = laserloop.train(log).model
    assert model.delay_ticks == 2
    assert compute_error_k(model, steel_log) < 3


@pytest.mark.slow
def test_several_logs_keep_their_own_ambients(tmp_path, steel_log):
    logs = []
    for seed, offset_k in ((1, 0), (2, 15)):
        power_w, reading_c = simulate_steel(seed, noise_k=0.2, hold_ticks=100)
        path = tmp_path / f"{seed}.csv"
        logs.append(write_log(path, power_w[:1200], reading_c[:1200] + offset_k))
    assert compute_error_k(laserloop.train(logs).model, steel_log) < 0.5


def test_json_log_is_not_read_as_scenario(cli):
    power_w = np.repeat([0, 500, 200], 40)
    columns = {"time_s": TIME_S[:120], "power_w": power_w}
    columns["temperature_c"] = simulate_lags(power_w, 1, 5)
    Path("log.json").write_text(json.dumps({key: v.tolist() for key, v in columns.items()}))
    assert cli("train", "log.json", "--out", "model.json", "--no-report").status == 0
    assert compute_error_k("model.json", "log.json") < 0.01


def test_log_at_another_period_validates(tmp_path):
    power_w, reading_c = simulate_steel(4, dead_time_s=0, noise_k=0)
    log = write_log(tmp_path / "slow.csv", power_w[::5], reading_c[::5], TIME_S[::5])
    assert laserloop.validate({"plant": {"spot_mm": [-3, 0]}}, log).summary["max_error_k"] < 0.01


@pytest.mark.parametrize(
    ("power_w", "reading_c", "message"),
    [
        (np.zeros(600), 20 + TIME_S[:600], "never above 0"),
        (np.repeat([0, 900], 300), add_noise(np.full(600, 20), 1), "no more than its noise"),
        (np.repeat([0, 900], 300), 20 + 9 * np.sin(TIME_S[:600] * 9), "does not follow the power"),
    ],
)
def test_uninformative_log_is_rejected(tmp_path, power_w, reading_c, message):
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.train(write_log(tmp_path / "log.csv", power_w, reading_c))


def test_spikes_are_not_fitted(tmp_path):
    power_w = np.repeat([0, 1000, 400, 800], 60)
    reading_c = add_noise(simulate_lags(power_w, 1, 8), 1)
    reading_c[[85, 100, 101, 220]] += [300, 400, 250, -300]
    result = laserloop.train(log := write_log(tmp_path / "log.csv", power_w, reading_c))
    assert "Excluded as spikes: 4 readings." in result.notes
    assert sum(result.model.memory.mixtures[0]) == pytest.approx(1, rel=0.002)
    assert compute_error_k(result.model, log) == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize(("plant", "expected_c"), [({}, 1450), ({"spot_mm": [-6, 0]}, None)])
def test_model_has_melting_point_only_if_trained_at_hot_spot(plant, expected_c):
    model = laserloop.train({"plant": plant}, steps=10, epochs=1).model
    assert model.melting_c == expected_c


def test_model_trained_on_filtered_readings_excludes_filter(tmp_path):
    steps = laserloop.plan({}, steps=3).power_w
    machine = {"duration_s": steps[-1][0], "controller": {"kind": "schedule", "power_w": steps}}
    laserloop.save(laserloop.run(machine, {"pyrometer.noise_k": 0}), tmp_path, report=False)
    errors_k = [
        laserloop.validate(
            laserloop.train(
                tmp_path / "trace.csv", temperature="filtered_c", filtered=filtered
            ).model,
            machine,
        ).summary["rms_error_k"]
        for filtered in (True, False)
    ]
    assert errors_k[0] < 0.1 < 1 < errors_k[1]
