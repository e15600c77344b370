"""The rows, estimates and output files of a study."""

import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import laserloop
from laserloop.studies.bundled import list_bundled_studies
from laserloop.studies.runs import prepare_study
from laserloop.studies.statistics import estimate_metric
from laserloop.ui.outputs.study import format_summary


def get_iae(result):
    return result.summary["metrics"]["iae_k_s"]


def test_row_equals_single_run_of_its_scenario():
    source = {
        "scenario": "power-loss",
        "cases": [{"label": "PID"}, {"label": "fuzzy", "set": {"controller.kind": "fuzzy"}}],
        "grid": {"faults.0.fraction": [0.05, 0.2]},
        "draw": {"plant": {"absorptivity": {"low": 0.69, "high": 0.71}}},
        "draws": 8,
        "seeds": 3,
    }
    result = laserloop.study(source, workers=1)
    table = result.table
    assert len(table["run"]) == 96
    assert table["seed"][:48].tolist() == table["seed"][48:].tolist()
    for row in (0, 29, 95):
        single_run = laserloop.run(result.scenario(row))
        scenario = single_run.scenario
        assert get_iae(single_run) == table["iae_k_s"][row]
        assert scenario.seed == table["seed"][row]
        assert scenario.plant.absorptivity == table["plant.absorptivity"][row]
        assert scenario.controller.kind == table["case"][row].lower()
        assert scenario.faults[0].fraction == table["faults.0.fraction"][row]


class FirstOrderPlant:
    _rise_k: float = 0.0

    def step(self, power_w):
        self._rise_k += 0.05 * (0.8 * power_w - self._rise_k)
        return 20 + self._rise_k


@pytest.mark.parametrize(
    "plant",
    [
        {"feed_mm_s": [[0, 10], [0.3, 6]]},
        {"kind": "anfis"},
        {"kind": "volume", "refinement": 0.4},
        {"kind": "first-order"},
    ],
    ids=str,
)
@pytest.mark.parametrize("response", ["shutdown", "ride-through"])
def test_runs_in_one_batch_share_no_state(plant, response):
    laserloop.plant("first-order")(FirstOrderPlant)
    scenario = {
        "duration_s": 0.8,
        "plant": plant,
        "laser": {"lag_s": 0.01, "dead_time_s": 0.02},
        "supervisor": {"response": response},
        "faults": [{"kind": "sensor-dropout", "start_s": 0.6}],
    }
    result = laserloop.study({"scenario": scenario, "seeds": 4}, workers=1)
    expected = [get_iae(laserloop.run(result.scenario(row))) for row in range(4)]
    assert result.table["iae_k_s"].tolist() == expected


@pytest.mark.parametrize("redesign", [False, True])
def test_design_uses_nominal_plant_unless_redesign_is_set(redesign):
    grid = {"plant.feed_mm_s": [14], "plant.thickness_mm": [3]}
    design_plant = {"feed_mm_s": 14, "thickness_mm": 3} if redesign else {}
    expected = laserloop.run({"plant": design_plant}).scenario
    scenario = laserloop.study({"grid": grid, "redesign": redesign}).scenario(0)
    for actual in (scenario, laserloop.load(laserloop.run(scenario).summary["scenario"])):
        assert (actual.controller, actual.nominal_plant) == (expected.controller, expected.plant)
        assert actual.plant.spot_mm == expected.plant.spot_mm


@pytest.mark.parametrize(("sampling", "max_distance"), [("sobol", 0.005), ("random", 0.08)])
def test_draws_follow_their_distributions(sampling, max_distance):
    draw = {
        "laser.lag_s": {"low": 0.001, "high": 0.1, "log": True},
        "plant.ambient_c": {"mean": 20, "sigma": 3},
    }
    lag_s, ambient_c = prepare_study(
        {"draw": draw, "draws": 512, "sampling": sampling}
    ).drawn_values.T
    assert stats.kstest(lag_s, stats.loguniform(0.001, 0.1).cdf).statistic < max_distance
    assert stats.kstest(ambient_c, stats.norm(20, 3).cdf).statistic < max_distance


@given(st.integers(1, 300))
@example(1_000_000)
def test_median_interval_is_narrowest_with_95_percent_coverage(count):
    median, low, high = estimate_metric("iae_k_s", np.arange(float(count))[::-1])
    assert median == (count - 1) / 2
    if 2 * 0.5**count > 0.05:
        assert np.isnan([low, high]).all()
    else:
        assert high == count - 1 - low
        assert stats.binom.cdf(low, count, 0.5) <= 0.025 < stats.binom.cdf(low + 1, count, 0.5)


def test_rate_interval_bounds_have_a_score_statistic_of_1_96():
    rate, *bounds = estimate_metric("detected", 1.0 * (np.arange(57) < 20))
    scores = [(rate - bound) / np.sqrt(bound * (1 - bound) / 57) for bound in bounds]
    assert (rate, *scores) == pytest.approx((20 / 57, 1.959964, -1.959964))


def test_failed_run_is_recorded_and_other_runs_continue():
    @laserloop.controller("dividing")
    class DividingController:
        divisor: float = 1

        def step(self, setpoint_c, reading_c, command_w):
            return 1000 / self.divisor

    grid = {"controller.divisor": [1, 0], "plant.absorptivity": [0.7, 2]}
    result = laserloop.study({"set": {"controller.kind": "dividing"}, "seeds": 3, "grid": grid})
    causes = [error.partition(":")[0] for error in result.errors[::3]]
    assert causes == ["", "plant.absorptivity", "ZeroDivisionError", "plant.absorptivity"]
    assert np.isfinite(result.metrics["iae_k_s"]).tolist() == [True] * 3 + [False] * 9


def test_labels_are_escaped_in_csv_and_html(cli):
    labels = ["=cmd()", "<script>$\\x$", "_-1"]
    cases = "".join(f"[[cases]]\nlabel = '{label}'\n" for label in labels)
    Path("study.toml").write_text(f"seeds = 6\ngrid.controller.kp = [2, 4]\n{cases}")
    assert cli("study", "study.toml", "--out", "out").status == 0
    with Path("out/results.csv").open() as file:
        assert {row["case"] for row in csv.DictReader(file)} == {"'=cmd()", *labels[1:]}
    assert "<script>" not in Path("out/report.html").read_text()
    assert cli("study", "study.toml", "--row", 7, "--out", "row", "--no-report").status == 0
    assert laserloop.load("row/summary.json").controller.kp == 4


@pytest.mark.slow
@pytest.mark.parametrize("name", list_bundled_studies())
def test_bundled_study_runs_and_writes_report(cli, name):
    overrides = {
        "pid-vs-fuzzy": ["seeds=1", "tune.evaluations=48"],
        "controllers": ["seeds=1", 'grid={"controller.kind"=["mpc"]}'],
        "robustness": ["draws=4"],
        "fault-campaign": ["seeds=2"],
        "process-window": ["scenario.duration_s=1"],
    }[name]
    process = cli("study", name, "--out", "out", *(f"--set={override}" for override in overrides))
    assert process.status == 0
    assert "failed" not in process.out
    assert Path("out/study.png").exists()


def test_grid_paths_are_relative_to_study_file(cli):
    Path("inputs").mkdir()
    for power_w in (500, 1000):
        Path(f"inputs/{power_w}.csv").write_text(f"time_s,power_w\n0,{power_w}\n")
    Path("inputs/files.toml").write_text(
        "scenario = { controller = { kind = 'schedule', power_w = 0 } }\n"
        "grid.controller.power_w = ['500.csv', '1000.csv']"
    )
    assert cli("study", "inputs/files.toml", "--out", "out", "--no-report").status == 0
    rises_k = pl.read_csv("out/results.csv")["max_temperature_c"].to_numpy() - 20
    assert rises_k == pytest.approx([0.729 * 500, 0.729 * 1000], rel=0.005)


def test_draw_is_accepted_if_only_its_median_is_invalid():
    scenario = {"duration_s": 1, "faults": [{"kind": "sensor-bias", "offset_k": 9}]}
    draw = {"faults.0.offset_k": {"low": -60, "high": 60}}
    assert not any(laserloop.study({"scenario": scenario, "draws": 4, "draw": draw}).errors)


def test_summary_starts_with_verdict_and_two_runs_that_never_settle_are_equal():
    cases = [{"label": f"{w} W", "set": {"laser.max_power_w": w}} for w in (300, 600, 2000)]
    scenario = {"duration_s": 2, "expect": {"settle_within_s": 1}}
    result = laserloop.study({"scenario": scenario, "cases": cases, "seeds": 2})
    assert [group.estimates["settling_s"].value for group in result.differences] == [0, -np.inf]
    assert format_summary(result).startswith(
        "6 simulated runs. The checks pass in 2 of 6. The median IAE is lowest for '2000 W'."
    )


def test_seed_in_grid_is_seed_of_run():
    result = laserloop.study({"scenario": {"duration_s": 1}, "grid": {"seed": [5, 9]}})
    runs = [laserloop.run({"duration_s": 1, "seed": seed}) for seed in (5, 9)]
    assert list(result.metrics["iae_k_s"]) == [run.summary["metrics"]["iae_k_s"] for run in runs]
