"""The hardness of both plants, against `compute_phases` on their own thermal cycles."""

import numpy as np
import pytest

import laserloop
from laserloop.metallurgy import compute_phases

DISC = {"shape": "disc", "diameter_mm": 4}


def run_schedule(power_w, duration_s, material="42CrMo4", **plant):
    scenario = {"duration_s": duration_s, "plant": {"material": material} | plant}
    controller = {"kind": "schedule", "power_w": power_w}
    return laserloop.run(scenario | {"controller": controller, "laser": {"max_power_w": 6000}})


def compute_point_hardness(result, points_mm):
    """Integrate each point's cycle, and then a slow cooling to room temperature."""
    time_s, cycles_c = laserloop.field(result, points_mm=points_mm).cycles
    material, time_s = result.scenario.plant.material, np.append(time_s, time_s[-1] + 100)
    return [compute_phases(material, time_s, [*each, 20]).hardness_hv for each in cycles_c.T]


@pytest.mark.parametrize("kind", ["green", "volume"])
@pytest.mark.parametrize(("feed_mm_s", "power_w"), [(10, 650), (80, 1600)])
def test_hardness_crosses_limit_at_hardened_depth(kind, feed_mm_s, power_w):
    plant = {"kind": kind, "feed_mm_s": feed_mm_s, "beam": DISC, "hardness_limit_hv": 500}
    result = run_schedule([[0, power_w], [16 / feed_mm_s, 0]], 32 / feed_mm_s, **plant)
    along = result.hardening.along
    depth_mm = np.interp(8, along["position_mm"], along["hardened_depth_mm"])
    points_mm = [(8, 0, depth_mm * factor) for factor in (0, 0.96, 1.04)]
    surface_hv, above_hv, below_hv = compute_point_hardness(result, points_mm)
    assert above_hv + 5 > 500 > below_hv - 5
    reported_hv = np.interp(8, along["position_mm"], along["surface_hardness_hv"])
    assert reported_hv == pytest.approx(surface_hv, abs=6)


def test_depth_is_smooth_function_of_power():
    plant = {"kind": "volume", "feed_mm_s": 80, "beam": DISC, "refinement": 0.5}
    depths_mm = [
        run_schedule(power_w, 0.2, **plant).hardening.summary()["hardened_depth_mm"]["median"]
        for power_w in np.linspace(1600, 2300, 8)
    ]
    assert 0 < np.diff(depths_mm).max() < 1.6 * np.diff(depths_mm).min()


def test_thin_strip_is_followed_until_transformations_end():
    def compute_hardness(material):
        plant = {"kind": "volume", "thickness_mm": 1.5, "part": {"y_min_mm": -7, "y_max_mm": 7}}
        result = run_schedule(900, 3, material, refinement=0.5, **plant)
        return result.hardening.summary()["surface_hardness_hv"]["median"]

    assert compute_hardness("C45") < 300 < 600 < compute_hardness("4340")


def test_soft_zone_between_tracks_matches_point_cycles_on_coarse_grid():
    changes = {"plant.path_mm": [[0, 0], [30, 0], [30, 9], [0, 9]], "duration_s": 8.6}
    changes |= {"plant.refinement": 0.7, "expect.min_hardness_hv": 550, "expect.min_depth_mm": 0.3}
    result = laserloop.run("overlap", changes)
    failed = {each["check"] for each in result.summary["expectations"] if not each["passed"]}
    assert failed == {"min_hardness_hv", "min_depth_mm"}
    assert result.summary["hardening"]["hardened_width_mm"]["min"] > 8  # at the corners

    y_mm = np.linspace(2, 4, 41)
    expected_hv = np.array(compute_point_hardness(result, [(10, y, 0) for y in y_mm]))
    profile = result.hardening.profile
    index = np.abs(profile.stations - 0.01).argmin()
    assert profile.surface_hardness_hv[index] == pytest.approx(expected_hv.min(), abs=25)
    assert 1e3 * profile.soft_widths[index] == pytest.approx(0.05 * sum(expected_hv < 550), abs=0.2)


@pytest.mark.parametrize(
    ("material", "reason"),
    [
        ("100Cr6", "outside the hardness model's range"),
        ("standard", "has no composition"),
        ({"name": "C45", "cooling_limit_s": 3}, "cooling_limit_s is given"),
    ],
)
def test_material_outside_model_names_its_criterion_and_has_no_hardness(material, reason):
    hardening = run_schedule(1500, 1, material).hardening
    summary = hardening.summary()
    assert summary["criterion"] == "cooling-time"
    assert reason in summary["criteria"]
    assert "surface_hardness_hv" not in summary | hardening.along
    for changes in ({"expect.min_hardness_hv": 600}, {"plant.hardness_limit_hv": 550}):
        with pytest.raises(laserloop.InputError, match=reason):
            laserloop.load({"plant": {"material": material}}, changes)


@pytest.mark.parametrize(
    ("limit_hv", "message"),
    [(280, "must exceed the base hardness, 300 HV"), (700, "above the steel's as-quenched")],
)
def test_unreachable_limit_is_rejected(limit_hv, message):
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.load({"plant": {"material": "1.7225", "hardness_limit_hv": limit_hv}})


def test_composition_survives_summary_and_dotted_changes():
    result = run_schedule(1500, 0.5, {"composition": {"C": 0.35, "Mn": 0.8}})
    scenario = laserloop.load(result.summary["scenario"], {"plant.material.composition.Cr": 1})
    assert scenario.plant.material.composition == {"C": 0.35, "Mn": 0.8, "Cr": 1}


def test_section_outside_track_is_rejected():
    with pytest.raises(laserloop.InputError, match="0 to 5 mm, got 6"):
        laserloop.field(run_schedule(1500, 0.5), section_mm=6)


@pytest.mark.parametrize(("thickness_mm", "warning_count"), [(3, 1), (20, 0)])
def test_slow_quench_near_the_limit_warns_of_an_uncertain_depth(thickness_mm, warning_count):
    plant = {"material": "C45", "feed_mm_s": 5, "thickness_mm": thickness_mm}
    result = laserloop.run({"duration_s": 6, "plant": plant, "controller": {"setpoint_c": 1300}})
    assert len(result.hardening.list_warnings()) == warning_count
