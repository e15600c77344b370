"""A verdict covers every tick and the whole treated zone, and agrees with the trace."""

import json
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import laserloop

RECTANGLE = {"shape": "rectangle", "length_mm": 6, "width_mm": 12}
RAIL = {"material": "42CrMo4", "thickness_mm": 15, "feed_mm_s": 8, "beam": RECTANGLE}
ALUMINIUM = {"conductivity_w_m_k": 200, "density_kg_m3": 2700, "specific_heat_j_kg_k": 900}
COARSE_VOLUME = {"kind": "volume", "refinement": 0.6}
BEAMS = st.sampled_from(
    [{}, {"shape": "tem00", "diameter_mm": 8}, {"shape": "disc", "diameter_mm": 6}, RECTANGLE]
)


def run_schedule(power_w, duration_s, plant=None, **sections):
    controller = {"kind": "schedule", "power_w": power_w}
    scenario = {"duration_s": duration_s, "plant": plant or {}, "controller": controller}
    return laserloop.run(scenario | {"laser": {"max_power_w": 20000}} | sections)


def get_depth_mm(result):
    return result.hardening.summary()["hardened_depth_mm"]


def create_dropout(start_s, duration_s):
    return [{"kind": "power-dropout", "start_s": start_s, "duration_s": duration_s}]


@pytest.fixture
def run_both(cli):
    """Run a scenario in Python and on the command line, which must agree."""

    def run_scenario(scenario):
        result = laserloop.run(scenario)
        Path("case.toml").write_text(tomli_w.dumps(scenario))
        status = cli("run", "case.toml", "--out", "out", "--no-report").status
        summary = json.loads(Path("out/summary.json").read_text())
        assert status == (0 if result.passed else 1)
        assert summary["expectations"] == result.summary["expectations"]
        return result

    return run_scenario


@pytest.mark.parametrize("duration_s", [8, 120])
def test_dropout_fails_depth_check_at_any_run_length(run_both, duration_s):
    scenario = {"duration_s": duration_s, "faults": create_dropout(4, 0.5)}
    result = run_both(scenario | {"expect": {"min_depth_mm": 0.7}})
    assert (get_depth_mm(result)["min"], result.passed) == (0, False)


@pytest.mark.slow
@settings(max_examples=7)
@given(BEAMS, st.sampled_from([6, 10, 35]), st.floats(0.35, 0.65), st.integers(1, 60))
def test_any_dropout_lowers_min_depth_to_that_of_directly_computed_cycles(
    beam, feed_mm_s, onset_fraction, tick_count
):
    plant, power_w = {"beam": beam, "feed_mm_s": feed_mm_s}, 800 * feed_mm_s**0.4
    duration_s = round(100 / feed_mm_s, 2)
    faults = create_dropout(onset_fraction * duration_s, tick_count / 100)
    healthy = run_schedule(power_w, duration_s, plant)
    faulty = run_schedule(power_w, duration_s, plant, faults=faults)
    min_depth_mm = get_depth_mm(faulty)["min"]
    along = healthy.hardening.along
    defect_mm = 1e3 * faulty.hardening.profile.stations
    healthy_mm = np.interp(defect_mm, along["position_mm"], along["hardened_depth_mm"])
    defect = (faulty.hardening.along["hardened_depth_mm"] - healthy_mm).argmin()
    assert min_depth_mm < healthy_mm[defect] - 0.002
    assert abs(defect_mm[defect] - 100 * onset_fraction) < 8 + feed_mm_s * tick_count / 100
    if min_depth_mm > 0.1 and beam:
        # Slightly above that depth, every point near the defect peaks above Ac3.
        x_mm = 1e3 * faulty.hardening.find_critical_station() + np.linspace(-1, 1, 9)
        x_mm = x_mm.clip(*np.multiply(1e3, faulty.hardening.treated_range))
        points_mm = [(x, 0, z) for z in min_depth_mm + np.array([-0.015, 0.01]) for x in x_mm]
        peaks_c = laserloop.field(faulty, points_mm=points_mm).cycles[1].max(axis=0)
        assert peaks_c[:9].min() > 780 > peaks_c[9:].min()


def test_batched_stations_match_stations_at_variable_feed():
    faults = create_dropout(2, 0.1)
    constant, variable = (
        run_schedule(1600, 4, {"feed_mm_s": feed}, faults=faults).hardening.summary()
        for feed in (10, [[0, 10], [3.99, 10.001]])
    )
    for key in ("hardened_depth_mm", "hardened_width_mm", "peak_c"):
        assert variable[key] == pytest.approx(constant[key], rel=0.01)


@pytest.mark.parametrize("kind", ["green", "volume"])
def test_thin_fast_plate_hardens_through_after_leaving_the_window(run_both, kind):
    plant = {"kind": kind, "thickness_mm": 1, "feed_mm_s": 40}
    scenario = {"duration_s": 2, "plant": plant, "laser": {"max_power_w": 4000}}
    result = run_both(scenario | {"expect": {"min_depth_mm": 0.5}})
    assert get_depth_mm(result) == {"min": 1, "median": 1, "max": 1}


@pytest.mark.slow
@settings(max_examples=8)
@given(st.floats(0.5, 3), st.sampled_from([8, 30]), st.floats(1, 1.6), st.floats(0.3, 6))
def test_plants_agree_and_depth_never_exceeds_thickness(
    thickness_mm, feed_mm_s, power_factor, cooling_limit_s
):
    material = {"cooling_limit_s": cooling_limit_s}
    plant = {"thickness_mm": thickness_mm, "feed_mm_s": feed_mm_s, "material": material}
    power_w = power_factor * 300 * min(thickness_mm, 2) ** 0.7 * feed_mm_s**0.5
    green, volume = (
        run_schedule(power_w, round(30 / feed_mm_s, 2), plant | kind).hardening.summary()
        for kind in ({}, COARSE_VOLUME)
    )
    assert volume["peak_c"] == pytest.approx(green["peak_c"], rel=0.025)
    for key in ("heat_affected_depth_mm", "hardened_depth_mm", "melted_depth_mm"):
        assert max(green[key]["max"], volume[key]["max"]) <= thickness_mm + 1e-9
    depths_mm = [each["heat_affected_depth_mm"]["median"] for each in (green, volume)]
    assert depths_mm[0] == pytest.approx(depths_mm[1], abs=0.15 * thickness_mm)


@pytest.mark.slow
@settings(max_examples=18)
@given(
    BEAMS,
    st.sampled_from([{}, {"feed_mm_s": [[0, 10], [0.4, 4]]}, COARSE_VOLUME]),
    st.integers(20, 79),
    st.floats(1500, 14000),
    st.sampled_from([None, (-8, 2)]),
)
def test_melt_margin_melts_and_trace_agree_for_any_power_spike(beam, plant, tick, spike_w, spot_mm):
    power_w = [[0, 1200], [tick / 100, spike_w], [(tick + 1) / 100, 1200]]
    result = run_schedule(power_w, 0.8, plant | {"beam": beam, "spot_mm": spot_mm})
    hardening, melting = result.hardening.summary(), result.summary["melting"]
    assert hardening["melt_margin_k"] <= 1450 - result.trace["temperature_c"].max()
    assert (melting is not None) == (hardening["melt_margin_k"] <= 0)
    assert melting or hardening["melted_depth_mm"]["max"] == 0
    axis_mm = np.linspace(-5, 4, 46)
    surface_c = laserloop.field(result).grid((tick + 1) / 100, axis_mm, axis_mm, 0)
    assert hardening["peak_c"] > 0.995 * np.nanmax(surface_c)


@pytest.mark.parametrize("plant", [{}, COARSE_VOLUME], ids=["green", "volume"])
def test_one_tick_of_melting_fails_melt_margin(run_both, plant):
    controller = {"kind": "schedule", "power_w": [[0, 1500], [3, 7500], [3.01, 1500]]}
    scenario = {"duration_s": 4, "plant": plant, "controller": controller}
    result = run_both(
        scenario | {"laser": {"max_power_w": 10000}, "expect": {"min_melt_margin_k": 100}}
    )
    assert result.summary["hardening"]["melt_margin_k"] < -280
    assert (result.summary["melting"]["time_s"], result.passed) == (3.01, False)


def test_part_held_above_martensite_start_does_not_harden(run_both):
    scenario = {"duration_s": 5, "controller": {"setpoint_c": 1200}}
    for ambient_c, passed in ((400, False), (250, True)):
        plant = RAIL | {"ambient_c": ambient_c}
        result = run_both(scenario | {"plant": plant, "expect": {"min_depth_mm": 0.8}})
        assert (result.passed, get_depth_mm(result)["max"] > 0) == (passed, passed)


def test_small_part_that_stays_above_martensite_start_does_not_harden():
    def run_block(thickness_mm):
        part = {"x_min_mm": -5, "x_max_mm": 15, "y_min_mm": -5, "y_max_mm": 5}
        plant = COARSE_VOLUME | {"part": part, "thickness_mm": thickness_mm}
        return run_schedule(1600, 1, plant).hardening.summary()

    # 1.1 kJ heats the blocks by about 380 K and 120 K.
    assert "does not harden" in run_block(3)["criteria"]
    assert run_block(3)["hardened_depth_mm"]["max"] == 0 < run_block(10)["hardened_depth_mm"]["max"]


@pytest.mark.slow
def test_width_at_corner_excludes_other_leg():
    plant = COARSE_VOLUME | {"path_mm": [[0, 0], [20, 0], [20, 20]]}
    corner, straight = (
        laserloop.run({"duration_s": 4, "plant": each}).hardening.summary()["hardened_width_mm"]
        for each in (plant, {})
    )
    assert corner == pytest.approx(straight, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pid", "fuzzy"])
def test_power_is_limited_while_viewing_spot_crosses_hole(kind):
    part = {"holes": [{"x_mm": 16, "diameter_mm": 5}]}
    scenario = {"duration_s": 3.5, "plant": RAIL | COARSE_VOLUME | {"part": part}}
    controller = {"kind": kind, "setpoint_c": 1200}
    result = laserloop.run(scenario | {"laser": {"max_power_w": 4000}, "controller": controller})
    trace = result.trace
    is_off_part = (trace["temperature_c"] == 20) & (trace["time_s"] > 0)
    assert is_off_part.sum() == pytest.approx(100 * 5 / 8, abs=3)
    assert trace["command_w"][is_off_part].max() < 1.4 * trace["command_w"][100:120].mean()
    assert result.summary["melting"] is None


@pytest.mark.parametrize(
    "plant", [{}, {"spot_mm": [-8, 0]}, COARSE_VOLUME | {"spot_mm": [-8, 0]}], ids=str
)
def test_melting_that_the_model_predicts_raises_alarm(plant):
    summary = run_schedule(2600, 1.5, plant).summary
    (alarm,) = summary["alarms"]
    assert alarm["time_s"] == pytest.approx(summary["melting"]["time_s"], abs=0.02)
    assert "melts" in alarm["symptom"]


def test_non_steel_inherits_no_steel_criteria(cli):
    plant = {"material": ALUMINIUM, "beam": {"diameter_mm": 3}}
    scenario = {"duration_s": 2, "plant": plant, "controller": {"setpoint_c": 1000}}
    summary = laserloop.run(scenario).hardening.summary()
    assert (summary["hardens"], summary["melt_margin_k"]) == (False, None)
    for check in ({"melts": False}, {"min_melt_margin_k": 10}):
        with pytest.raises(laserloop.InputError, match="melting_c"):
            laserloop.run(scenario | {"expect": check})
    Path("case.toml").write_text(tomli_w.dumps(scenario))
    completed = cli("plan", "case.toml", "--out", "plan.csv")
    assert (completed.status, "melting_c" in completed.err) == (2, True)
    changes = {"plant.material.melting_c": 660}
    assert laserloop.run(scenario, changes).summary["melting"]
    assert laserloop.plan(scenario, changes).highest_c < 660


@pytest.mark.parametrize(
    ("material", "setpoint_c", "volume_power_w"),
    [("316L", 400, 335), ("Ti-6Al-4V", 400, 190), ("C45", 800, 1117), ("C45", 1350, 1809)],
)
def test_green_plant_matches_volume_plant_at_working_temperature(
    material, setpoint_c, volume_power_w
):
    """`volume_power_w` is the steady power of the nonlinear volume plant."""
    plant = {"material": material}
    result = laserloop.run({"plant": plant, "controller": {"setpoint_c": setpoint_c}})
    assert result.trace["power_w"][200:].mean() == pytest.approx(volume_power_w, rel=0.02)
    open_loop_c = run_schedule(volume_power_w, 4, plant).trace["temperature_c"][-1]
    assert open_loop_c == pytest.approx(setpoint_c, rel=0.02)


@pytest.mark.parametrize(("bias_s", "loss_s"), [(2, 4), (4, 2), (3, 3)])
def test_undetectable_fault_gets_no_credit_for_another_faults_alarm(run_both, bias_s, loss_s):
    faults = [
        {"kind": "sensor-bias", "offset_k": 0.01, "start_s": bias_s},
        {"kind": "power-loss", "fraction": 0.2, "start_s": loss_s},
    ]
    result = run_both({"faults": faults, "expect": {"alarm_within_s": 2.5}})
    bias, loss = result.summary["faults"]
    assert bias["detection_s"] is None
    assert loss["detection_s"] == pytest.approx(result.summary["alarms"][0]["time_s"] - loss_s)
    assert not result.passed


def test_second_detectable_fault_during_alarm_gets_its_own_delay():
    loss = {"kind": "power-loss", "fraction": 0.2, "start_s": 2}
    drift = {"kind": "sensor-drift", "rate_k_s": -10, "start_s": 4}
    alone = laserloop.run({"faults": [drift]}).summary["faults"][0]["detection_s"]
    during_alarm = laserloop.run({"faults": [loss, drift]}).summary["faults"][1]["detection_s"]
    assert during_alarm == pytest.approx(alone, rel=0.2)  # the commands differ between the runs


def test_empty_scenario_file_is_rejected(cli):
    Path("empty.toml").write_text("# nothing\n")
    completed = cli("run", "empty.toml")
    assert (completed.status, "has no keys" in completed.err) == (2, True)


def test_scenario_is_a_keyword_of_run_and_load():
    assert laserloop.run(scenario=laserloop.load(scenario="power-loss")).passed
