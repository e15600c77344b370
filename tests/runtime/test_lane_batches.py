"""Rows from vector lanes, against single runs."""

from copy import replace

import numpy as np
import pytest
from registries import FAULTS

import laserloop
from laserloop.runtime import attribution, batch, lane_scheduler, lane_summaries
from laserloop.runtime.batch import BatchRunner
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.scalar_runner import ScalarRunner
from laserloop.scenarios.metric_registry import METRICS
from laserloop.sim.faults import FaultSettings
from laserloop.studies.runs import PreparedStudy

RUN_COUNT = 11
SEEDS = [*range(RUN_COUNT - 1), 2**63 - 1]


@pytest.fixture
def scalar_seeds(monkeypatch):
    """Use lanes for any number of runs, and list the seeds that the scalar loop runs."""
    seeds, compute_summary = [], ScalarRunner.compute_summary

    def record_seed(runner, scenario):
        seeds.append(scenario.seed)
        return compute_summary(runner, scenario)

    monkeypatch.setattr(lane_scheduler, "SCALAR_TIME_PER_KERNEL_S", 1e-9)
    monkeypatch.setattr(ScalarRunner, "compute_summary", record_seed)
    return seeds


def compute_single_row(scenario):
    summary = laserloop.run(scenario).summary
    return [np.nan if m.analysis else m.compute(summary) for m in METRICS.values()]


def assert_rows_equal_single_runs(scenarios):
    runs = list(zip(map(resolve_scenario, scenarios), SEEDS, strict=True))
    rows = list(BatchRunner(run_count=len(runs), thread_count=2).compute_rows(runs))
    expected = [compute_single_row(replace(scenario, seed=seed)) for scenario, seed in runs]
    np.testing.assert_equal(rows, expected)
    return dict(zip(METRICS, np.transpose(rows), strict=True))


def test_chaotic_and_melting_runs_equal_single_runs(scalar_seeds):
    base = {
        "duration_s": 10,
        "laser": {"dead_time_s": 0.025, "ramp_w_s": 20_000, "max_power_w": 3000},
        "plant": {"spot_mm": [0, 0]},
        "nominal": {"absorptivity": 0.75},
        "controller": {"ki": 900, "kd": 0.01, "setpoint_c": [[0, 900], [3, 1150], [6, 1000]]},
        "expect": {"melts": False},
    }
    rows = assert_rows_equal_single_runs(
        laserloop.load(base, {"controller.kp": 1.6**n, "plant.absorptivity": 0.4 + n / 20})
        for n in range(RUN_COUNT)
    )
    assert not scalar_seeds
    assert set(rows["melted"]) == {0, 1}
    assert rows["ripple_w"].max() > 200


@pytest.mark.parametrize(
    "trigger",
    [
        lambda n: {"start_s": n / 4, "duration_s": 0.4},
        lambda n: {"position_mm": 2.5 * n, "above_c": 1090 + 3 * n, "end_s": 2},
    ],
)
def test_faults_start_end_and_are_detected_as_in_single_runs(scalar_seeds, trigger):
    base = {
        "duration_s": 3,
        "laser": {"noise_fraction": 0.005},
        "supervisor": {"response": "ride-through"},
    }
    fault = {"kind": "sensor-bias", "offset_k": -60}
    rows = assert_rows_equal_single_runs(
        laserloop.load(base | {"faults": [fault | trigger(n)]}) for n in range(RUN_COUNT)
    )
    assert not scalar_seeds
    assert np.nansum(rows["detected"]) >= 3


def test_every_fault_kind_and_mpc_equal_single_runs(scalar_seeds, monkeypatch):
    # Overlapping faults otherwise return a run to the scalar loop, for their attribution.
    monkeypatch.setattr(attribution, "_replay_single_fault", lambda *_: None)
    monkeypatch.setattr(lane_summaries, "_require_trace", lambda *_: None)
    tables = [table for table in FAULTS.values() if FaultSettings.parse(table).site != "feed"]
    faults = [table | {"start_s": 1 + n / 4, "duration_s": 0.2} for n, table in enumerate(tables)]
    controller = {"kind": "mpc", "setpoint_c": [[0, 900], [0.8, 1000]]}
    scenario = laserloop.load({"faults": faults, "controller": controller})
    assert_rows_equal_single_runs([scenario] * RUN_COUNT)
    assert not scalar_seeds


def test_fuzzy_controller_on_anfis_plant_equals_single_runs(scalar_seeds):
    scenario = {"duration_s": 2, "controller": {"kind": "fuzzy"}, "plant": {"kind": "anfis"}}
    assert_rows_equal_single_runs([laserloop.load(scenario)] * RUN_COUNT)
    assert not scalar_seeds


def test_runs_with_different_plants_equal_single_runs(scalar_seeds):
    base = {
        "duration_s": 3,
        "plant": {"spot_mm": [-2, 0]},
        "nominal": {"beam": {"diameter_mm": 10}, "feed_mm_s": 10, "material": {"melting_c": 1400}},
        "expect": {"max_alarms": 1, "settle_within_s": 2},
    }
    rows = assert_rows_equal_single_runs(
        laserloop.load(
            base,
            {
                "plant.beam.diameter_mm": 5 + 0.7 * n,
                "plant.feed_mm_s": 12 - 0.3 * n,
                "plant.material.melting_c": 1100 + 40 * n,
            },
        )
        for n in range(RUN_COUNT)
    )
    assert len(scalar_seeds) < 3
    assert set(rows["melted"]) == set(rows["passed"]) == {0, 1}


@pytest.mark.parametrize(
    ("key", "low", "high", "uses_columns"),
    [("faults.0.fraction", -0.1, 1.1, True), ("faults.0.ramp_s", 0, 1, False)],
)
def test_study_with_invalid_draws_has_equal_rows_in_lanes_and_on_scalar_loop(
    request, monkeypatch, key, low, high, uses_columns
):
    source = {
        "scenario": "power-loss",
        "set": {"duration_s": 5},
        "draws": 100,
        "seeds": 2,
        "draw": {
            "controller.kp": {"low": -1, "high": 6},
            "controller.ki": {"low": 50, "high": 300},
            "faults.0.start_s": {"low": 1, "high": 5.5},
            key: {"low": low, "high": high},
        },
    }
    expected, created_runs = laserloop.study(source), []
    scalar_seeds, create = request.getfixturevalue("scalar_seeds"), PreparedStudy.scenario
    monkeypatch.setattr(batch, "CHUNK_TIMEOUT_S", np.inf)
    monkeypatch.setattr(
        PreparedStudy, "scenario", lambda study, run: created_runs.append(run) or create(study, run)
    )
    actual = laserloop.study(source)
    assert len(scalar_seeds) < 10 < actual.errors.count("") < len(actual.errors)
    assert (len(set(created_runs)) < 70) == uses_columns
    assert actual.errors == expected.errors
    for name, values in expected.metrics.items():
        np.testing.assert_equal(actual.metrics[name], values)
