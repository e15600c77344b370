"""The Green's plant with temperature-dependent properties, against the volume plant."""

import numpy as np
import pytest
from scipy import integrate

import laserloop
from laserloop.plants.green.plant import GreenSettings

SETPOINTS = {"duration_s": 5, "controller": {"setpoint_c": [[0, 500], [2.5, 1150]]}}


@pytest.mark.parametrize(("material", "tolerance"), [("C45", 0.025), ("316L", 0.01)])
def test_power_matches_volume_plant_at_distant_setpoints(material, tolerance):
    green, volume = (
        laserloop.run(SETPOINTS, {"plant": plant | {"material": material}})
        for plant in ({}, {"kind": "volume", "refinement": 0.7})
    )
    for ticks in (slice(150, 250), slice(400, 500)):
        expected_w = volume.trace["power_w"][ticks].mean()
        assert green.trace["power_w"][ticks].mean() == pytest.approx(expected_w, rel=tolerance)
    assert green.summary["alarms"] == []


def test_stationary_beam_follows_kirchhoff_transform():
    """In the steady state, ∫K dT = A·P/(√(2π)·R) at the centre of a Gaussian."""
    material = {"conductivity_w_m_k": [[20, 50], [1020, 20]], "working_temperature_c": 300}
    plant = {"material": material, "feed_mm_s": 0, "beam": {"shape": "tem00", "diameter_mm": 1}}
    scenario = {"duration_s": 1000, "period_s": 10, "plant": plant}
    trace = laserloop.run(scenario, {"controller": {"kind": "schedule", "power_w": 55}}).trace
    rise_k = trace["temperature_c"][-1] - 20
    potential = integrate.quad(lambda rise_k: 50 - 0.03 * rise_k, 0, rise_k)[0]
    assert potential == pytest.approx(0.7 * 55 / (np.sqrt(2 * np.pi) * 0.5e-3), rel=4e-3)


@pytest.mark.parametrize("feed_mm_s", [10, [[0, 10], [1, 9]]], ids=["constant", "variable"])
def test_field_camera_and_melt_check_agree_with_trace(feed_mm_s):
    material = {"name": "316L", "working_temperature_c": 300}
    scenario = {
        "duration_s": 2,
        "plant": {"material": material, "feed_mm_s": feed_mm_s},
        "controller": {"kind": "schedule", "power_w": 1000},
    }
    result = laserloop.run(scenario)
    peak_c, spot_mm = result.trace["temperature_c"][-1], result.scenario.plant.spot_mm
    assert laserloop.field(result).grid(2, *spot_mm, 0) == pytest.approx(peak_c, abs=0.5)
    assert result.hardening.peak_c == pytest.approx(peak_c, abs=3)
    camera = laserloop.run(scenario, {"pyrometer": {"kind": "camera", "pixel_mm": 0.1}})
    assert camera.trace["temperature_c"][-1] == pytest.approx(peak_c, abs=1)
    for margin_k in (-10, 10):
        changes = {"plant.spot_mm": [-9, 0], "plant.material.melting_c": peak_c + margin_k}
        summary = laserloop.run(scenario, changes).summary
        assert bool(summary["melting"]) == bool(summary["alarms"]) == (margin_k < 0)


@pytest.mark.parametrize(
    ("plant", "setpoint_c"),
    [
        ({"material": "C45", "feed_mm_s": 25}, 1250),
        ({"material": "42CrMo4", "feed_mm_s": 12, "thickness_mm": 3}, 1100),
    ],
    ids=["half-space", "plate"],
)
def test_hardened_depth_matches_volume_plant(plant, setpoint_c):
    """With the surface's map at every depth, the hardened depth is about 20% too large."""
    scenario = {
        "duration_s": 36 / plant["feed_mm_s"],
        "plant": plant,
        "laser": {"max_power_w": 3500},
        "controller": {"setpoint_c": setpoint_c},
    }
    green = laserloop.run(scenario)
    volume = laserloop.run(scenario, {"plant.kind": "volume", "plant.refinement": 1.5})
    sizes, expected = green.hardening.summary(), volume.hardening.summary()
    for key in ("hardened_depth_mm", "heat_affected_depth_mm", "hardened_width_mm"):
        assert sizes[key]["median"] == pytest.approx(expected[key]["median"], rel=0.04)

    # The field peaks at Ac1 where the estimate puts the boundary of the heat-affected zone.
    along = green.hardening.along
    depth_mm = np.interp(18, along["position_mm"], along["heat_affected_depth_mm"])
    points = np.array([[18e-3, y, 1e-3 * depth_mm] for y in (0, 1e-3, 1.75e-3, 2.25e-3)])
    cycles_c = laserloop.field(green).interior.compute_cycles(green.trace["time_s"], points)
    assert cycles_c.max() == pytest.approx(green.scenario.plant.material.criteria.ac1_c, abs=3)


@pytest.mark.parametrize("thickness_mm", [None, 3])
def test_interior_map_is_identity_for_constant_curves(thickness_mm):
    material = {"conductivity_w_m_k": [[20, 35], [1000, 35]]}
    plant = GreenSettings(material=material, thickness_mm=thickness_mm)
    expected_c = np.tile(np.linspace(20, 1500, 9)[:, None], 4)
    mapped_c = expected_c.copy()
    plant.field_transform.convert_temperatures(mapped_c, np.array([0, 2e-4, 1e-3, 3e-3]))
    assert mapped_c == pytest.approx(expected_c, abs=1e-6)


@pytest.mark.parametrize("feed_mm_s", [0, 1])
def test_surface_map_applies_at_every_depth_at_low_peclet_number(feed_mm_s):
    """Kirchhoff's transform is exact for steady conduction, and does not depend on position."""
    beam = {"shape": "tem00", "diameter_mm": 0.1}
    plant = GreenSettings(material="C45", feed_mm_s=feed_mm_s, beam=beam)
    mapped_c = np.full(3, 800.0)
    plant.field_transform.convert_temperatures(mapped_c, np.array([0, 2e-5, 2e-4]))
    assert np.ptp(mapped_c) == 0
