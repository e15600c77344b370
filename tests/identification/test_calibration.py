from pathlib import Path

import numpy as np
import oracles
import pytest
from simulated_logs import simulate_steel, write_log

import laserloop

GUESS = {
    "plant": {"spot_mm": [-3, 0], "absorptivity": 0.5, "material": {"specific_heat_j_kg_k": 500}}
}


def record_log(path, machine, power_w):
    controller = {"kind": "schedule", "power_w": power_w}
    trace = laserloop.run(machine | {"controller": controller, "duration_s": power_w[-1][0]}).trace
    return write_log(path, trace["command_w"], trace["measured_c"], trace["time_s"])


@pytest.mark.slow
def test_estimates_are_accurate_and_intervals_cover_truth(tmp_path):
    expected = {"absorptivity": 0.7, "diffusivity_mm2_s": oracles.KAPPA * 1e6}
    expected |= {"dead_time_s": 0.02, "lag_s": 0, "noise_k": 5, "quantum_k": 0}
    coverage = dict.fromkeys(expected, 0)
    for seed in range(20):
        power_w, reading_c = (each[:1200] for each in simulate_steel(seed, hold_ticks=150))
        reading_c = np.maximum(reading_c, 500)
        if filtered := bool(seed % 2):
            reading_c = (reading_c + np.append(reading_c[0], reading_c[:-1])) / 2
        log = write_log(tmp_path / "log.csv", power_w, reading_c)
        estimates = laserloop.calibrate(log, GUESS, filtered=filtered).estimates
        assert estimates["absorptivity"][0] == pytest.approx(0.7, rel=0.02)
        assert estimates["dead_time_s"][0] == pytest.approx(0.02, abs=0.003)
        for key, (_, low, high) in estimates.items():
            coverage[key] += low <= expected[key] <= high
    assert min(coverage.values()) >= 16


def test_lag_is_separated_from_dead_time_and_noise_from_quantisation(tmp_path):
    machine = {
        "plant": {"spot_mm": [-3, 0]},
        "laser": {"dead_time_s": 0.025, "lag_s": 0.04},
        "pyrometer": {"noise_k": 2, "quantum_k": 4},
    }
    log = record_log(tmp_path / "log.csv", machine, laserloop.plan({}, steps=8).power_w)
    scenario = laserloop.calibrate(log, GUESS).scenario
    assert scenario.laser.dead_time_s == pytest.approx(0.025, abs=0.002)
    assert scenario.laser.lag_s == pytest.approx(0.04, abs=0.003)
    assert scenario.pyrometer.noise_k == pytest.approx(2, rel=0.07)
    assert scenario.pyrometer.quantum_k == 4


def test_fractional_dead_time_and_uncertain_spot_are_fitted(tmp_path):
    data = simulate_steel(5, dead_time_s=0.015, spot_x_mm=-3.5, hold_ticks=100)
    log = write_log(tmp_path / "log.csv", *data)
    fixed, free = (laserloop.calibrate(log, GUESS, spot_doubt_mm=mm) for mm in (0, 0.5))
    # The simulator interpolates a fractional dead time, whereas the oracle shifts it exactly.
    delay_s = free.scenario.laser.dead_time_s + free.scenario.laser.lag_s
    assert delay_s == pytest.approx(0.015, abs=0.002)
    assert free.estimates["absorptivity"][1] < 0.7 < free.estimates["absorptivity"][2]
    assert free.estimates["spot_x_mm"][0] == pytest.approx(-3.5, abs=0.05)
    assert any("residuals are correlated" in note for note in fixed.notes)
    assert any("cannot separate" in note for note in free.notes)


@pytest.mark.slow
def test_interval_covers_absorptivity_of_nonlinear_steel(tmp_path):
    """The absorptivity, the diffusivity and the spot nearly compensate for each other here."""
    beam = {"shape": "rectangle", "length_mm": 6, "width_mm": 12}
    guess = {"plant": {"material": "42CrMo4", "beam": beam, "feed_mm_s": 12}}
    machine = {"plant": guess["plant"] | {"kind": "volume", "absorptivity": 0.62}}
    steps = [[0, 0], [0.2, 2000], [1.5, 1300], [2.3, 1800], [3, 0]]
    result = laserloop.calibrate(record_log(tmp_path / "log.csv", machine, steps), guess)
    value, low, high = result.estimates["absorptivity"]
    assert value == pytest.approx(0.62, rel=0.02)
    assert 0.57 < low < 0.62 < high < 0.67
    assert result.scenario.plant.kind == "volume"
    assert result.validations[0].summary["rms_error_k"] < 5.5


def test_long_dead_time_is_found_despite_spikes(tmp_path):
    power_w, reading_c = simulate_steel(1, dead_time_s=0.7)
    reading_c[250::300] += 300
    result = laserloop.calibrate(write_log(tmp_path / "log.csv", power_w, reading_c), GUESS)
    assert result.estimates["dead_time_s"][0] == pytest.approx(0.7, abs=0.002)
    assert result.estimates["noise_k"][0] == pytest.approx(5, rel=0.05)
    assert result.warnings == []


def test_readings_that_precede_the_power_give_warning(tmp_path):
    power_w, reading_c = simulate_steel(1, noise_k=2, hold_ticks=100)
    log = write_log(tmp_path / "log.csv", power_w[:1000], reading_c[8:1008])
    assert laserloop.calibrate(log, GUESS).warnings[0].startswith("The fit is poor")


@pytest.mark.parametrize("pyrometer", [{"spot_diameter_mm": 3}, {"kind": "camera", "pixel_mm": 2}])
def test_viewing_area_does_not_bias_absorptivity(tmp_path, pyrometer):
    machine = {"plant": {"absorptivity": 0.6}, "pyrometer": pyrometer}
    steps = [[0, 0], [0.2, 1600], [1.5, 700], [2.3, 1300], [3, 0]]
    log = record_log(tmp_path / "log.csv", machine, steps)
    result = laserloop.calibrate(log, {"pyrometer": pyrometer}, spot_doubt_mm=0)
    assert result.scenario.plant.absorptivity == pytest.approx(0.6, rel=0.015)
    assert result.validations[0].summary["rms_error_k"] < 5.5
    assert "below the set-point of 1100 °C" in result.warnings[0]


def test_plan_calibrate_and_validate_from_command_line(cli):
    assert cli("plan", "power-steps", "--out", "plan.csv", "--steps", 6).status == 0
    keys = ["controller.power_w=plan.csv", "plant.absorptivity=0.6", "duration_s=15"]
    machine = [f"--set={key}" for key in keys]
    assert cli("run", "power-steps", *machine, "--out", "machine", "--no-report").status == 0
    log = "machine/trace.csv"
    assert cli("calibrate", log, "--scenario", "power-loss", "--out", "fitted.toml").status == 0
    assert Path("fitted-calibration/report.html").exists()
    assert laserloop.load("fitted.toml").plant.absorptivity == pytest.approx(0.6, rel=0.03)
    for model, status in (("fitted.toml", 0), ("power-loss", 1)):
        assert cli("validate", model, log, "--tolerance-k", 6, "--no-report").status == status


def test_validation_uses_fitted_plant_and_not_supervisor_model(tmp_path):
    log = write_log(tmp_path / "log.csv", *simulate_steel(1))
    result = laserloop.calibrate(log, GUESS | {"supervisor": {"model": "paper"}})
    assert result.validations[0].summary["rms_error_k"] == pytest.approx(5, rel=0.1)
