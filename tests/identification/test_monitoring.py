import json
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter
from simulated_logs import write_log

import laserloop
from laserloop.identification.noise import estimate_noise, estimate_quantum


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("laser-faults", "laser-faults"),
        ("dirty-window", "run/summary.json"),
        ("sensor-dropout", "sensor-dropout"),
        ("axis-stall", "axis-stall"),
        ("paper-system", "paper"),
    ],
)
def test_own_trace_reproduces_alarms(cli, name, model):
    cli("run", name, "--out", "run", "--no-report")
    completed = cli(
        "monitor", "run/trace.csv", "--model", model, "--out", "monitored", "--no-report"
    )
    assert "'command_w'" in completed.out
    assert "'measured_c'" in completed.out
    run, monitored = (
        json.loads(Path(name, "summary.json").read_text()) for name in ("run", "monitored")
    )
    assert monitored["alarms"] == run["alarms"] != []


@pytest.mark.parametrize("filtered", [False, True])
def test_noise_is_estimated_and_only_the_fault_raises_alarm(cli, filtered):
    trace = laserloop.run("power-loss", {"pyrometer.noise_k": 12, "plant.ambient_c": 20}).trace
    reading_c = np.maximum(trace["filtered_c" if filtered else "measured_c"], 500)
    rows = np.r_[:200, 203:801]
    write_log("log.csv", trace["command_w"][rows], reading_c[rows], trace["time_s"][rows])
    assert (
        cli(
            "monitor", "log.csv", "--model", "standard", "--out", "out", *["--filtered"] * filtered
        ).status
        == 0
    )
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["settings"]["pyrometer"]["noise_k"] == pytest.approx(12, rel=0.2)
    assert [4 < alarm["time_s"] < 4.1 for alarm in summary["alarms"]] == [True]


def create_noise(noise_k, correlation, count, seed=0):
    innovations = np.random.default_rng(seed).normal(0, noise_k, count)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)


def write_machine_log(path, seed, *faults, noise=(3, 0), quantum_k=1e-4, **sections):
    """Log a process that absorbs less than the default scenario, with a slower laser."""
    scenario = {
        "duration_s": 20,
        "plant": {"absorptivity": 0.62},
        "laser": {"dead_time_s": 0.005},
        "pyrometer": {"noise_k": 0},
        "controller": {"setpoint_c": [[0, 1000], [5, 700 + 50 * seed], [10, 1050]]},
    }
    trace = laserloop.run(scenario | {"faults": faults} | sections).trace
    reading_c = trace["measured_c"] + create_noise(*noise, len(trace["time_s"]), seed)
    write_log(path, trace["command_w"], quantum_k * np.rint(reading_c / quantum_k), trace["time_s"])
    return path


def get_alarm_times_s(log, **keywords):
    return [alarm["time_s"] for alarm in laserloop.monitor(log, {}, **keywords).summary["alarms"]]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_noise_estimate_ignores_drift_and_step(correlation):
    signal_k = np.linspace(0, 50, 8000) + 100 * (np.arange(8000) > 3000)
    estimate = estimate_noise([signal_k + create_noise(2, correlation, 8000)])
    assert estimate.correlation == pytest.approx(correlation, abs=0.05)
    assert estimate.noise_k == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("quantum_k", [0.01, 0.32, 1])
def test_quantum_is_estimated_only_from_readings_on_a_grid(quantum_k):
    readings_c = 900 + create_noise(3, 0, 3000)
    assert estimate_quantum([quantum_k * np.rint(readings_c / quantum_k)]) == quantum_k
    assert estimate_quantum([readings_c]) == 0


@pytest.mark.parametrize(
    "sensor",
    [
        {"quantum_k": 1},
        {"noise": (0.4, 0), "quantum_k": 1},
        {"noise": (12, 0)},
        {"noise": (5, 0.8)},
    ],
    ids=str,
)
@pytest.mark.parametrize("has_healthy_log", [False, True])
def test_undeclared_sensor_and_model_errors_raise_no_alarm(tmp_path, sensor, has_healthy_log):
    healthy = [write_machine_log(tmp_path / "healthy.csv", 1, **sensor)] * has_healthy_log
    loss = {"kind": "power-loss", "fraction": 0.1, "start_s": 16}
    log = write_machine_log(tmp_path / "log.csv", 2, loss, **sensor)
    (time_s,) = get_alarm_times_s(log, healthy=healthy)
    assert 16 < time_s < 16.3


def test_healthy_log_reveals_loss_from_start(cli):
    write_machine_log("healthy.csv", 1)
    write_machine_log("log.csv", 2, {"kind": "power-loss", "fraction": 0.08})
    assert get_alarm_times_s("log.csv") == []
    assert get_alarm_times_s("log.csv", healthy="healthy.csv")[0] < 1
    Path("model.toml").write_text("duration_s = 1")
    arguments = ("monitor", "log.csv", "--model", "model.toml", "--healthy", "healthy.csv")
    assert "1 alarm, from 0." in cli(*arguments, "--no-report").out
    completed = cli(*arguments, "--set", "supervisor.uncertainty=0.1", "--out", "rejected")
    assert (completed.status, "--healthy has no effect" in completed.err) == (2, True)


def test_noise_that_starts_during_log_is_a_fault(tmp_path):
    fault = {"kind": "sensor-noise", "noise_k": 20, "start_s": 3}
    assert 3 <= get_alarm_times_s(write_machine_log(tmp_path / "log.csv", 1, fault))[0] < 4


@pytest.mark.parametrize(
    ("powers_w", "first_row"),
    [
        *(((1500, 0), row) for row in (20, 395, 410, 500, 520)),
        *(((600, 1700), row) for row in (100, 440, 520)),
        ((1800, 700), 440),
    ],
)
def test_start_in_transient_raises_only_alarm_of_later_fault(tmp_path, powers_w, first_row):
    schedule = {"kind": "schedule", "power_w": [[0, powers_w[0]], [4, powers_w[1]], [8, 1500]]}
    loss = {"kind": "power-loss", "fraction": 0.1, "start_s": 12}
    trace = laserloop.run({"duration_s": 13, "controller": schedule, "faults": [loss]}).trace
    columns = (trace[name][first_row:] for name in ("command_w", "measured_c", "time_s"))
    write_log(tmp_path / "log.csv", *columns)
    summary = laserloop.monitor(tmp_path / "log.csv", {}).summary
    assert [12 < alarm["time_s"] + first_row / 100 < 12.2 for alarm in summary["alarms"]] == [True]
    assert "starts in a transient" in summary["warnings"][0]


def test_steady_hot_start_is_monitored_at_once(tmp_path):
    loss = {"kind": "power-loss", "fraction": 0.1, "start_s": 4}
    log = write_machine_log(tmp_path / "log.csv", 1, loss, duration_s=4.9)
    rows = np.loadtxt(log, delimiter=",", skiprows=301)
    write_log(tmp_path / "hot.csv", rows[:, 1], rows[:, 2], rows[:, 0])
    assert [1 < time_s < 1.2 for time_s in get_alarm_times_s(tmp_path / "hot.csv")] == [True]


@pytest.mark.parametrize("command", [pytest.param("train", marks=pytest.mark.slow), "calibrate"])
def test_fitted_model_stores_prior_that_reveals_loss_from_start(cli, command):
    levels_w = np.random.default_rng(0).uniform(900, 1900, 20).tolist()
    schedule = {"kind": "schedule", "power_w": list(enumerate(levels_w))}
    write_machine_log("steps.csv", 1, controller=schedule, quantum_k=1)
    write_machine_log("healthy.csv", 2, quantum_k=1)
    write_machine_log("weak.csv", 3, {"kind": "power-loss", "fraction": 0.1}, quantum_k=1)
    Path("guess.toml").write_text("plant.spot_mm = [-3, 0]")
    model, options = (
        ("model.json", ()) if command == "train" else ("fitted.toml", ("--scenario", "guess.toml"))
    )
    assert cli(command, "steps.csv", *options, "--out", model, "--no-report").status == 0
    assert laserloop.monitor("healthy.csv", model).summary["alarms"] == []
    assert laserloop.monitor("weak.csv", model).summary["alarms"][0]["time_s"] < 1


@pytest.mark.parametrize(
    "rows", [np.s_[::10], np.r_[:480, 530:990, 1010:1400]], ids=["slow logger", "gaps"]
)
def test_power_between_rows_raises_only_alarm_of_later_fault(tmp_path, rows):
    controller = {"setpoint_c": [[0, 1000], [5, 800], [10, 1050]]}
    loss = {"kind": "power-loss", "fraction": 0.1, "start_s": 13}
    trace = laserloop.run({"duration_s": 14, "controller": controller, "faults": [loss]}).trace
    columns = (trace[name][rows] for name in ("command_w", "measured_c", "time_s"))
    (time_s,) = get_alarm_times_s(write_log(tmp_path / "log.csv", *columns))
    assert 13 < time_s < 14


@pytest.mark.slow
def test_start_above_trained_power_raises_only_alarm_of_later_fault(tmp_path):
    plant = {"material": "C45", "beam": {"shape": "disc", "diameter_mm": 8}}
    guess = {"plant": plant, "laser": {"max_power_w": 3000}, "pyrometer": {"min_c": 500}}
    steps = laserloop.plan(guess, steps=4).power_w

    def record_log(name, **changes):
        machine = {"plant.kind": "volume", "plant.absorptivity": 0.63, "pyrometer.noise_k": 2}
        trace = laserloop.run(guess, machine | changes).trace
        return write_log(tmp_path / name, trace["command_w"], trace["measured_c"], trace["time_s"])

    schedule = {"kind": "schedule", "power_w": steps}
    model = laserloop.train(record_log("a.csv", controller=schedule, duration_s=steps[-1][0])).model
    loss = {"kind": "power-loss", "fraction": 0.1, "start_s": 3}
    summary = laserloop.monitor(record_log("b.csv", duration_s=4, faults=[loss]), model).summary
    assert [3 < alarm["time_s"] < 3.3 for alarm in summary["alarms"]] == [True]
    assert "extrapolates" in summary["warnings"][0]


def test_delays_in_model_from_log_are_not_added_again(tmp_path):
    steps = {
        "kind": "schedule",
        "power_w": [[0, 0], [0.1, 1800], [1, 700], [1.6, 1400], [2.4, 400]],
    }
    machine = {"duration_s": 3, "laser": {"dead_time_s": 0.03}, "controller": steps}
    laserloop.save(laserloop.run(machine), tmp_path, report=False)
    model = laserloop.train(log := tmp_path / "trace.csv").model
    supervised = machine | {"supervisor": {"model": model}}
    assert laserloop.monitor(log, model).summary["alarms"] == []
    assert laserloop.run(supervised).summary["alarms"] == []
    assert laserloop.validate(supervised, log).summary["rms_error_k"] < 6


def test_short_log_is_monitored(tmp_path):
    assert get_alarm_times_s(write_machine_log(tmp_path / "log.csv", 1, duration_s=0.8)) == []
