import numpy as np
import pytest

import laserloop
from laserloop.design.textbook_rules import compute_textbook_gains, fit_first_order_model
from laserloop.sim.process_model import ProcessModel

SHORT_SCENARIO = {
    "duration_s": 2,
    "faults": [{"kind": "power-loss", "start_s": 1, "fraction": 0.2}],
}


@pytest.mark.slow
def test_tuned_pid_meets_limits_that_textbook_gains_exceed():
    tuning = laserloop.tune("power-loss", max_overshoot_k=20, max_ripple_w=22)
    assert tuning.passed
    for rule in ("Ziegler-Nichols", "SIMC"):
        assert tuning.find_violations(rule)
        assert (
            tuning.candidates["tuned"]["fault_iae_k_s"] < tuning.candidates[rule]["fault_iae_k_s"]
        )
    steps = [
        laserloop.run(tuning.scenario, {"seed": s}).summary["metrics"]["steps"][0]
        for s in range(500, 560)
    ]
    assert np.median([step["overshoot_k"] for step in steps]) < 20.5
    assert np.median([step["ripple_w"] for step in steps]) < 22
    sensitivity = laserloop.linearise(tuning.scenario).margins["peak_sensitivity"]
    assert tuning.candidates["tuned"]["peak_sensitivity"] == pytest.approx(sensitivity, rel=0.01)

    panel, pid = tuning.industrial(span_k=1000), tuning.scenario.controller
    assert pid.kp * panel["proportional_band_percent"] / 100 * 1000 == pytest.approx(2000)
    assert panel["ti_s"] * pid.ki == pytest.approx(pid.kp)


def test_textbook_rules_match_formulas_for_first_order_plant():
    step = 2 * (1 - np.exp(-np.maximum(0.01 * np.arange(4000) - 0.5, 0) / 3))
    model = ProcessModel(0.01, None, None, None, np.diff(step), np.diff(step))
    assert fit_first_order_model(model) == pytest.approx((2, 3, 0.5), rel=0.01)
    gains = compute_textbook_gains(model)
    assert gains["Ziegler-Nichols"] == pytest.approx({"kp": 2.7, "ki": 1.62}, rel=0.02)
    assert gains["SIMC"] == pytest.approx({"kp": 1.5, "ki": 0.5}, rel=0.02)


@pytest.mark.slow
def test_plugin_is_tuned_over_several_scenarios():
    @laserloop.controller("integrating", compiled=True)
    class Integrating:
        gain: float = 0.1

        def step(self, setpoint_c, reading_c, command_w):
            return command_w + self.gain * (setpoint_c - reading_c)

    scenario = SHORT_SCENARIO | {"controller": {"kind": "integrating"}}
    tuning = laserloop.tune(
        [scenario, scenario | {"plant": {"feed_mm_s": 6}}], evaluations=48, max_overshoot_k=150
    )
    assert tuning.candidates["tuned"]["iae_k_s"] < 0.8 * tuning.candidates["initial"]["iae_k_s"]


@pytest.mark.slow
def test_tune_command_writes_scenario_and_reports_exceeded_limits(cli):
    options = ["--evaluations", 96, "--out", "tuned.toml"]
    assert cli("tune", "fuzzy-control", "--vary", "step_w=300:1200", *options).status == 0
    assert 300 <= laserloop.load("tuned.toml").controller.step_w <= 1200
    assert cli("run", "tuned.toml", "--no-report").status < 2
    process = cli("tune", "power-loss", "--max-ripple-w", 0.01, "--span-k", 900, *options)
    assert (
        process.status,
        "on ripple_w (0.01)" in process.out,
        "% of the span" in process.out,
    ) == (1, True, True)
    assert "did you mean kp?" in cli("tune", "power-loss", "--vary", "kpp", *options).err


def test_zero_overshoot_expectation_becomes_limit():
    scenario = {"duration_s": 1, "expect": {"max_overshoot_k": 0}}
    assert laserloop.tune(scenario, evaluations=48).limits["overshoot_k"] <= 0.01


@pytest.mark.slow
def test_tune_reports_warnings_of_run_in_python_and_cli(cli, tmp_path):
    (tmp_path / "hot.toml").write_text(
        'duration_s = 1\nplant.kind = "anfis"\n'
        "laser.max_power_w = 4000\ncontroller.setpoint_c = 1700"
    )
    tuning = laserloop.tune(scenario="hot.toml", evaluations=48)
    assert tuning.warnings == laserloop.run(tuning.scenario).summary["warnings"]
    output = cli("tune", "hot.toml", "--evaluations", 48, "--out", "tuned.toml").out
    assert "extrapolates" in output
    assert "melts" in output


@pytest.mark.slow
def test_sensitivity_limit_covers_optics_and_faults():
    scenario = {
        "duration_s": 2,
        "pyrometer": {"emissivity": 0.8, "assumed_emissivity": 0.5},
        "faults": [{"kind": "sensor-delay", "delay_s": 0.02, "start_s": 1}],
    }
    tuning = laserloop.tune(scenario, evaluations=144, max_overshoot_k=500, max_ripple_w=500)
    assert tuning.candidates["initial"]["peak_sensitivity"] == np.inf
    assert laserloop.linearise(tuning.scenario).margins["peak_sensitivity"] <= 1.7


def test_default_overshoot_limit_stays_below_the_melting_point():
    scenario = {"duration_s": 1, "plant": {"material": "C45"}, "controller": {"setpoint_c": 1400}}
    assert laserloop.tune(scenario, evaluations=48).limits["overshoot_k"] == 10


@pytest.mark.slow
def test_search_continues_on_volume_plant_if_its_surrogate_overshoots_less():
    plant = {"kind": "volume", "absorptivity": [[20, 0.3], [1400, 0.9]], "refinement": 0.3}
    scenario = {"duration_s": 1, "plant": plant, "laser": {"max_power_w": 6e3, "dead_time_s": 0.03}}
    tuning = laserloop.tune(scenario, evaluations=48, max_ripple_w=1000, max_sensitivity=3)
    assert "overshoot_k" in tuning.find_violations("initial")
    assert tuning.passed


def test_search_starts_from_the_initial_controller():
    scenario = {"duration_s": 1, "pyrometer": {"noise_k": 0}}
    optimum = laserloop.tune(scenario, evaluations=240)
    repeated = laserloop.tune(optimum.scenario, evaluations=48).candidates
    assert repeated["tuned"]["iae_k_s"] <= 1.001 * repeated["initial"]["iae_k_s"]
    assert np.isnan(repeated["tuned"]["fault_iae_k_s"])


def test_integral_time_can_be_varied():
    tuning = laserloop.tune(SHORT_SCENARIO, evaluations=48, vary={"ti_s": (0.02, 0.2)})
    pid = laserloop.run(tuning.scenario).scenario.controller
    assert pid.kp / pid.ki == pytest.approx(tuning.parameters["ti_s"])
    assert tuning.industrial()["ti_s"] == tuning.parameters["ti_s"]


def test_options_without_effect_are_reported(cli):
    with pytest.raises(laserloop.InputError, match="vary setpoint_c"):
        laserloop.tune(SHORT_SCENARIO, vary={"setpoint_c": (900, 1000)})
    options = ["--evaluations", 48, "--out", "tuned.toml", "--span-k", 900]
    assert "--span-k has no effect" in cli("tune", "fuzzy-control", *options).out
