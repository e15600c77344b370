import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import laserloop
from laserloop.controllers.rule_table import DEFAULT_RULES, build_linear_system, build_table_system
from laserloop.fuzzy import FuzzySet, FuzzySystem, Rule, Variable, write_fis


def run_fuzzy(**controller):
    return laserloop.run({"controller": {"kind": "fuzzy", **controller}})


def test_default_fuzzy_meets_metrics_on_standard_process():
    runs = [laserloop.run("fuzzy-control", {"seed": s}).summary["metrics"] for s in range(20)]

    def compute_median(part, key):
        return np.median([run[part][0][key] for run in runs])

    assert compute_median("steps", "settling_s") <= 0.45
    assert compute_median("steps", "overshoot_k") <= 20
    assert compute_median("steps", "ripple_w") <= 20
    assert compute_median("disturbances", "recovery_s") <= 0.2
    assert abs(compute_median("disturbances", "offset_k")) < 0.5


@pytest.mark.parametrize(
    "changes",
    [
        {"plant.material": "Ti-6Al-4V"},
        {"plant.feed_mm_s": 0},
        {"plant.feed_mm_s": 800, "plant.beam": {"shape": "tem00", "diameter_mm": 0.2}},
        {"plant.beam": {"shape": "rectangle", "length_mm": 5, "width_mm": 12}},
        {"laser.dead_time_s": 0.03},
        {"period_s": 0.001},
        {"period_s": 0.1},
        {"controller.rules": ["NB NM ZE", "NM ZE PM", "ZE PM PB"]},
    ],
    ids=str,
)
def test_default_scales_are_stable_on_other_processes(changes):
    trace = laserloop.run(
        {"controller": {"kind": "fuzzy"}, "pyrometer": {"noise_k": 0}}, changes
    ).trace
    assert np.abs(trace["temperature_c"][-len(trace["time_s"]) // 4 :] - 1100).max() < 2


def test_linear_system_in_physical_units_equals_incremental_pi(tmp_path):
    full_range = Variable("in", (-2000, 2000), (FuzzySet("any", "trapmf", (-3e3, -2e3, 2e3, 3e3)),))
    output = Variable("out", (-1, 1), (FuzzySet("pi", "linear", (0.5, 2, 0)),))
    system = FuzzySystem(
        (full_range, full_range), (output,), (Rule((1, 1), (1,)),), defuzzifier="wtaver"
    )
    write_fis(system, tmp_path / "pi.fis")
    pi = laserloop.run({"controller": {"kp": 2, "ki": 50, "tracking_s": 0.01}})
    fuzzy = run_fuzzy(fis=tmp_path / "pi.fis", fis_units="physical")
    assert fuzzy.trace["command_w"] == pytest.approx(pi.trace["command_w"])


def test_rule_table_and_its_fis_file_are_equivalent(tmp_path):
    write_fis(build_table_system(DEFAULT_RULES), tmp_path / "default.fis")
    assert np.array_equal(
        run_fuzzy(fis=tmp_path / "default.fis").trace["command_w"], run_fuzzy().trace["command_w"]
    )


def test_rule_gap_holds_power_and_warns():
    result = run_fuzzy(
        rules=["NB NM ZE", "NM ZE PM", "-- -- PB"], error_k=100, change_k=50, step_w=300
    )
    error_k, command_w = 1100 - result.trace["filtered_c"], result.trace["command_w"]
    in_gap = (error_k[1:] > 100) & (np.diff(error_k) < 0)
    assert in_gap.sum() > 10
    assert not np.diff(command_w)[in_gap].any()
    assert "gap" in result.summary["warnings"][0]


def test_rules_with_wrong_sign_are_rejected():
    with pytest.raises(laserloop.InputError, match="set-point minus reading"):
        run_fuzzy(rules=DEFAULT_RULES[::-1])


def test_report_includes_control_surface(cli, tmp_path):
    assert cli("run", "fuzzy-control", "--out", "out").status == 0
    assert (tmp_path / "out/surface.png").exists()


def test_linear_rule_base_is_sum_of_inputs():
    rows = np.random.default_rng(1).uniform(-1 / 3, 1 / 3, (200, 2)) * [1, 2]
    assert build_linear_system().evaluate(rows)[:, 0] == pytest.approx(rows.sum(axis=1))


def test_default_settles_with_long_dead_time_in_python_and_cli(cli, tmp_path):
    changes = {"controller.kind": "fuzzy", "laser.dead_time_s": 0.2}
    assert laserloop.run({}, changes).trace["temperature_c"][-200:].std() < 1
    (tmp_path / "late.toml").write_text('controller.kind = "fuzzy"\nlaser.dead_time_s = 0.2')
    assert cli("run", "late.toml", "--out", "out", "--no-report").status == 0
    trace = laserloop.run("out/summary.json").trace
    assert trace["temperature_c"][-200:].std() < 1


@settings(max_examples=15)
@given(
    dead_time_s=st.floats(0, 0.3),
    lag_s=st.sampled_from([0, 0.01]),
    material=st.sampled_from(["42CrMo4", "316L"]),
    feed_mm_s=st.sampled_from([8, 20]),
    max_power_w=st.floats(3000, 5000),
    setpoint_c=st.floats(700, 1200),
)
def test_default_iae_is_within_1_3_times_pid(
    dead_time_s, lag_s, material, feed_mm_s, max_power_w, setpoint_c
):
    scenario = {
        "duration_s": 6,
        "plant": {"material": material, "feed_mm_s": feed_mm_s},
        "laser": {"dead_time_s": dead_time_s, "lag_s": lag_s, "max_power_w": max_power_w},
        "pyrometer": {"min_c": 600},
        "controller": {"setpoint_c": setpoint_c},
        "faults": [{"kind": "absorptivity", "position_mm": 24, "fraction": 0.15}],
    }
    pid, fuzzy = (
        laserloop.run(scenario, {"controller.kind": kind}).summary["metrics"]
        for kind in ("pid", "fuzzy")
    )
    assert fuzzy["iae_k_s"] <= 1.3 * pid["iae_k_s"]
    assert fuzzy["max_temperature_c"] <= pid["max_temperature_c"] + 20


@pytest.mark.parametrize("feed_mm_s", [0, 10])
def test_default_nonlinear_rule_base_starts_as_fast_as_pid(feed_mm_s):
    pid, fuzzy = (
        laserloop.run(
            {"duration_s": 1, "plant": {"feed_mm_s": feed_mm_s}}, {"controller.kind": kind}
        )
        for kind in ("pid", "fuzzy")
    )
    assert fuzzy.scenario.controller.rule_base is None
    assert fuzzy.summary["metrics"]["iae_k_s"] < 1.1 * pid.summary["metrics"]["iae_k_s"]


@pytest.mark.parametrize("scales", [{"error_k": 194.4}, {"step_w": 10.62}])
def test_explicit_scale_selects_nonlinear_rule_base(scales):
    """The expected scales are those of release 0.1.0."""
    scenario = {"controller": {"kind": "fuzzy", **scales}, "laser": {"dead_time_s": 0.2}}
    fuzzy = laserloop.run(scenario).scenario.controller
    assert fuzzy.system == build_table_system(DEFAULT_RULES)
    expected = (194.4, 8.728, 10.62)
    assert (fuzzy.error_k, fuzzy.change_k, fuzzy.step_w) == pytest.approx(expected, rel=1e-3)


def test_scale_that_overrides_physical_units_warns(tmp_path):
    write_fis(build_table_system(DEFAULT_RULES), tmp_path / "table.fis")
    controller = {"fis": tmp_path / "table.fis", "fis_units": "physical"}
    assert not run_fuzzy(**controller).summary["warnings"]
    assert "step_w = 5 overrides" in run_fuzzy(**controller, step_w=5).summary["warnings"][0]
