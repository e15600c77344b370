import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import laserloop
from laserloop import InputError, plan_recipe
from laserloop.design.recipe.job import load_job
from laserloop.design.recipe.penalties import FREE, Penalty, minimise_penalties
from laserloop.design.recipe.rows import select_rows
from laserloop.design.recipe.sensitivity import compute_sensitivity
from laserloop.physics.geometry import X_AXIS, Part
from laserloop.plants.volume.track import TrackGeometry
from laserloop.scenarios.loading import format_scenario
from laserloop.sim.program_settings import ProgramSettings

# The grid is coarse, for speed, so the tests use a wider tolerance than the default.
PLANT = {"kind": "volume", "material": "42CrMo4", "thickness_mm": 10, "refinement": 0.5}
PLANT |= {"beam": {"shape": "disc", "diameter_mm": 8}}
WALL = {"duration_s": 4, "plant": PLANT | {"part": {"steps_mm": [[18, 2.5]]}}}
STRIP = {"y_min_mm": -3, "y_max_mm": 3}
PLATE = {"duration_s": 2.4, "plant": PLANT}


def plan(scenario, changes=None, **options):
    """Return the recipe without its comparisons, which only the command's test needs."""
    options = {"depth_mm": 0.6, "tolerance_percent": 5} | options
    with mock.patch("laserloop.design.recipe.planning._Planner._run_comparisons"):
        return plan_recipe(scenario, changes, **options)


def get_causes(recipe):
    return {violation["cause"] for violation in recipe.summary["violations"]}


@pytest.mark.slow
def test_saved_program_holds_the_depth_in_a_separate_run(cli):
    Path("wall.toml").write_text(format_scenario(laserloop.load(WALL)))
    completed = cli(
        "recipe", "wall.toml", "--depth-mm", 0.6, "--tolerance-percent", 5, "--out", "o"
    )
    assert completed.status == 0, completed.out
    assert Path("o/report.html").read_text().count("data:image/png") >= 3
    program = laserloop.load("o/recipe.toml").program
    from_table = ProgramSettings.parse({"file": "o/program.csv"})
    assert from_table.hold_mm == program.hold_mm
    assert from_table.setpoint_c == program.setpoint_c
    assert len(program.setpoint_c) <= 50

    spreads_mm = []
    for scenario in ("o/recipe.toml", WALL | {"controller": {"setpoint_c": 1150}}):
        result = laserloop.run(scenario, {"seed": 9, "plant.refinement": 0.9})
        along = result.hardening.along
        depths_mm = along["hardened_depth_mm"][np.abs(along["position_mm"] - 20) <= 12]
        spreads_mm.append(np.ptp(depths_mm))
        if scenario == "o/recipe.toml":
            assert depths_mm == pytest.approx(0.6, rel=0.05)
            assert result.passed
    assert spreads_mm[0] < spreads_mm[1] / 5


@pytest.mark.slow
def test_feed_range_gives_a_cycle_at_the_melt_margin():
    recipe = plan(PLATE, {"laser.max_power_w": 6000}, feed_mm_s=(3, 100), min_melt_margin_k=150)
    assert recipe.passed
    assert recipe.summary["cycle_time_s"] < 2.4
    assert 150 <= min(run["melt_margin_k"] for run in recipe.summary["verification"]) < 200


@pytest.mark.slow
def test_feed_is_no_lower_on_a_thin_wall():
    """The wall needs less power and a lower temperature, so neither limit can slow it down."""
    changes = {"laser.max_power_w": 4000, "duration_s": 3.2}
    table = plan(WALL, changes, feed_mm_s=(10, 40), tolerance_percent=8).table
    thick_mm_s, thin_mm_s = np.interp([12, 24], table["position_mm"], table["feed_mm_s"])
    assert thin_mm_s > 0.97 * thick_mm_s > 15


@pytest.mark.slow
def test_wide_feed_range_slows_down_only_at_a_corner():
    plant = PLANT | {"material": "C45", "path_mm": [[0, 0], [18, 0], [18, 14]]}
    recipe = plan({"plant": plant}, feed_mm_s=(1, 60), tolerance_percent=4)
    assert recipe.passed
    table = recipe.table
    straight_mm_s, corner_mm_s = np.interp([4, 18], table["position_mm"], table["feed_mm_s"])
    assert straight_mm_s > 1.5 * corner_mm_s > 3


def test_ring_without_duration_is_one_turn():
    part = {"shape": "cylinder", "diameter_mm": 30}
    job = load_job({"plant": {"kind": "volume", "material": "C45", "part": part}}, {})
    assert job.length_mm == pytest.approx(30 * np.pi)
    assert job.select_treated(np.linspace(0, job.length_mm)).all()


def test_hardness_and_width_of_the_drawing_are_verified_and_saved():
    recipe = plan(PLATE, {"expect": {"min_hardness_hv": 700, "min_width_mm": 9, "max_alarms": 0}})
    assert get_causes(recipe) == {"hardness", "width"}
    verdicts = laserloop.run(recipe.scenario).summary["expectations"]
    failed = {each["check"]: each["measured"] for each in verdicts if not each["passed"]}
    nominal = recipe.summary["verification"][0]
    assert failed == {
        "min_hardness_hv": pytest.approx(nominal["surface_hardness_hv"]["min"], abs=10),
        "min_width_mm": pytest.approx(nominal["hardened_width_mm"]["min"], rel=0.1),
    }


def test_cold_centre_line_is_not_blamed_on_quenching():
    beam = {"shape": "scanner", "diameter_mm": 5, "width_mm": 16, "waveform": "sine"}
    changes = {"plant.beam": beam, "laser.max_power_w": 6000, "duration_s": 1.5}
    assert get_causes(plan(PLATE, changes, depth_mm=0.4)) == {"geometry"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "depth_mm", "cause"),
    [
        ({"laser.max_power_w": 900}, 0.6, "power"),
        ({"laser.max_power_w": 5000}, 2.5, "melting"),
        ({"laser.ramp_w_s": 800}, 0.6, "ramp"),
        ({"pyrometer.max_c": 1000}, 0.6, "pyrometer"),
        ({"plant.material": "C45", "plant.thickness_mm": 1, "plant.part": STRIP}, 0.6, "quench"),
    ],
)
def test_impossible_depth_names_the_cause(changes, depth_mm, cause):
    recipe = plan(PLATE, changes, depth_mm=depth_mm)
    assert not recipe.passed
    assert cause in get_causes(recipe)
    assert min(run["melt_margin_k"] for run in recipe.summary["verification"]) >= 50
    assert recipe.table["feedforward_w"].max() <= recipe.scenario.laser.max_power_w
    assert recipe.table["setpoint_c"].max() <= recipe.scenario.pyrometer.range_c[1]


@pytest.mark.slow
def test_controller_holds_wherever_the_spot_is_off_the_part():
    scenario = {"plant": PLANT | {"part": {"x_min_mm": 8, "x_max_mm": 26}}}
    recipe = plan(scenario, tolerance_percent=8, max_rows=14)
    trace = laserloop.run(recipe.scenario).trace
    assert trace["position_mm"][-1] == pytest.approx(34)
    assert (trace["program_mode"][trace["temperature_c"] == 20] == 1).all()
    assert (trace["program_mode"] == 0).sum() > 100
    assert recipe.summary["row_count"] <= 14
    assert recipe.passed
    assert {each["absorptivity_factor"] for each in recipe.summary["uncontrolled"]} == {0.9, 1.1}


def test_interrupted_search_saves_its_best_program(cli, monkeypatch):
    def interrupt_search(percent, description):
        if percent > 15:
            raise KeyboardInterrupt

    def plan_until_interrupt(*arguments, **options):
        return plan_recipe(PLATE, **options | {"on_progress": interrupt_search})

    monkeypatch.setattr("laserloop.ui.commands.design.plan_recipe", plan_until_interrupt)
    completed = cli("recipe", "corner", "--depth-mm", 0.6, "--out", "o", "--no-report")
    summary = json.loads(Path("o/summary.json").read_text())
    assert (completed.status, summary["verified"], summary["passed"]) == (130, False, False)
    assert "NOT verified" in completed.out
    depths_mm = laserloop.run("o/recipe.toml").summary["hardening"]["hardened_depth_mm"]
    assert depths_mm["median"] == pytest.approx(0.6, rel=0.1)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"depth_mm": -1}, "depth_mm: should be greater than"),
        ({}, {"feed_mm_s": (20, 5)}, "the minimum, 20, is above the maximum, 5"),
        ({"plant": {"kind": "anfis"}}, {}, 'a recipe needs "volume" or "green"'),
        ({"plant.material": "316L"}, {}, "a material that hardens"),
        ({"expect.min_hardnes_hv": 600}, {}, "expect.min_hardnes_hv: unknown key"),
        ({"duration_s": 1}, {}, "the track is 10 mm long"),
        ({"duration_s": 1e4}, {}, "2000 beam lengths"),
        ({"plant.feed_mm_s": [[0, 10], [1, 0]]}, {}, "each feed must be above 0"),
    ],
)
def test_invalid_request_names_the_cause(changes, options, message):
    with pytest.raises(InputError, match=message):
        plan(PLATE, changes, **options)


@pytest.mark.parametrize("name", ["recipe.toml", "program.csv", "window.png"])
def test_user_file_is_protected_before_the_search(cli, monkeypatch, name):
    monkeypatch.setattr("laserloop.ui.commands.design.plan_recipe", pytest.fail)
    Path(name).write_text("user data")
    completed = cli("recipe", "corner", "--depth-mm", 0.6, "--out", ".")
    assert (completed.status, Path(name).read_text()) == (2, "user data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--feed-mm-s 5", "--feed-mm-s 5: expected LOW:HIGH"),
        ("--feed-mm-s 9:5", "--feed-mm-s: the minimum, 9"),
        ("--max-rows 2", "--max-rows: should be greater"),
        ("--min-melt-margin-k -1", "--min-melt-margin-k: should be greater"),
        ("--set plant.material=316L", "a material that hardens"),
    ],
)
def test_invalid_option_is_named(cli, options, message):
    completed = cli("recipe", "hole", "--depth-mm", 0.6, "--set", "expect={}", *options.split())
    assert completed.status == 2
    assert message in completed.err


def test_sensitivity_matches_the_green_plant():
    plant = laserloop.load({"plant": {"absorptivity": 1}}).plant
    knots_mm = np.arange(0, 100.0, 2)
    track = TrackGeometry(Part(), X_AXIS, 0.01, 0.01)
    sensitivity = compute_sensitivity(
        plant.conduction, track, np.array([70.0]), knots_mm, knots_mm / 10, 0
    )
    trace = laserloop.run({"controller": {"kind": "schedule", "power_w": 1000}}).trace
    expected_k_w = (trace["temperature_c"][-1] - 20) / 700
    assert sensitivity.rises_k_w.sum() == pytest.approx(expected_k_w, rel=0.05)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_linear_program_is_no_worse_than_direct_minimisation(seed):
    random = np.random.default_rng(seed)
    matrix, offset = random.normal(size=(6, 2)), random.normal(size=6)
    slopes = ((0.3, 1.0), (np.inf, 5.0))

    def compute_cost(x):
        values = matrix @ x + offset
        return (values.clip(0) + 4 * (values - 0.3).clip(0)).sum()

    solution = minimise_penalties([Penalty(matrix, offset, slopes, FREE)], -np.ones(2), np.ones(2))
    reference = minimize(compute_cost, [0, 0], method="Powell", bounds=[(-1, 1)] * 2)
    assert compute_cost(solution) <= reference.fun + 1e-9
    assert Penalty(matrix, offset, slopes, FREE).compute_cost() == pytest.approx(
        compute_cost(np.zeros(2))
    )


def test_rows_are_the_corners_of_a_polyline():
    positions_mm = np.arange(101.0)
    values = np.interp(positions_mm, [0, 20, 35, 80, 100], [0, 9, 2, 2, 30])
    rows_mm = select_rows(positions_mm, values[None], np.full((1, 101), 1e3), [50], 20)
    assert rows_mm.tolist() == [0, 20, 35, 50, 80, 100]
