"""Finite spots and cameras, against quadrature of Planck's law over the temperature field."""

import numpy as np
import pytest
from registries import BEAMS, FAULTS, PLANTS
from scipy import constants, optimize, special

import laserloop
from laserloop.sim.faults import FaultSettings

SPOT = {"kind": "spot", "spot_diameter_mm": 3}
CAMERA = {"kind": "camera"}
AREA_SENSORS = pytest.mark.parametrize("sensor", [SPOT, CAMERA], ids=["spot", "camera"])
VOLUME = {"kind": "volume", "refinement": 0.5}
POWER_STEPS = {"kind": "schedule", "power_w": [[0, 1500], [0.8, 300], [1, 1400]]}
TWO_SPOTS = np.zeros((9, 6))
TWO_SPOTS[:2, :2], TWO_SPOTS[6:, 3:] = 1.3, 1


def compute_radiances(temperature_c, wavelengths_um):
    """Return Planck's spectral radiance, with a last axis for the wavelength."""
    wavelength_m, (h, c, k) = (
        1e-6 * np.array(wavelengths_um),
        (constants.h, constants.c, constants.k),
    )
    exponent = h * c / (wavelength_m * k * (np.asarray(temperature_c)[..., None] + 273.15))
    return 2 * h * c**2 / wavelength_m**5 / np.expm1(exponent)


def find_reading_c(radiances, wavelengths_um):
    def compute_error(temperature_c):
        errors = np.log(compute_radiances(temperature_c, wavelengths_um) / radiances)
        return errors[0] - errors[1:].sum()

    return optimize.brentq(compute_error, 0, 5000)


def run_open_loop(plant, sensor):
    scenario = {"duration_s": 1.2, "plant": plant, "controller": POWER_STEPS}
    return laserloop.run(scenario | {"pyrometer": sensor | {"noise_k": 0}})


def sample_surface_c(field, time_s, x_mm, y_mm):
    """Return [x, y] from the beam's centre. What is off the part is at ambient temperature."""
    return np.nan_to_num(field.grid(time_s, x_mm.ravel(), y_mm.ravel(), 0), nan=20)


@pytest.mark.parametrize(
    ("plant", "diameter_mm", "wavelengths_um", "tolerance_k"),
    [
        ({}, 4, [1.6], 0.2),
        ({"spot_mm": [-6, 1]}, 12, [0.9, 1.05], 0.3),
        ({"feed_mm_s": [[0, 10], [0.5, 20]]}, 5, [5], 0.3),
        (VOLUME | {"spot_mm": [-2, -1]}, 6, [1.6], 0.5),
    ],
)
def test_spot_reads_mean_radiance(plant, diameter_mm, wavelengths_um, tolerance_k):
    result = run_open_loop(
        plant, {"spot_diameter_mm": diameter_mm, "wavelength_um": wavelengths_um}
    )
    field, (x_mm, y_mm) = laserloop.field(result), result.scenario.plant.spot_mm
    offsets_mm = diameter_mm * ((np.arange(60) + 0.5) / 60 - 0.5)
    distances = (diameter_mm / 2 - np.hypot(offsets_mm[:, None], offsets_mm)) * 60 / diameter_mm
    weights = np.clip(distances + 0.5, 0, 1)  # the fraction of each cell inside the circle
    for tick in (50, 95, 120):
        surface_c = sample_surface_c(field, tick / 100, x_mm + offsets_mm, y_mm + offsets_mm)
        radiances = np.tensordot(
            weights / weights.sum(), compute_radiances(surface_c, wavelengths_um)
        )
        expected_c = find_reading_c(radiances, wavelengths_um)
        assert result.trace["measured_c"][tick] == pytest.approx(expected_c, abs=tolerance_k)
    assert expected_c > np.average(surface_c, weights=weights) + 3 * tolerance_k


@pytest.mark.parametrize(
    ("plant", "field_mm", "pixel_mm"),
    [
        ({}, [20, 20], 1),
        ({"spot_mm": [-8, -3]}, [4, 6], 2),
        ({"feed_mm_s": [[0, 10], [0.5, 40]]}, [21, 12], 1.5),
        ({"beam": {"shape": "measured", "file": TWO_SPOTS, "pixel_mm": 1.5}}, [16, 20], 1),
        (VOLUME | {"spot_mm": [-2, -4]}, [10, 6], 1),
        (VOLUME | {"part": {"holes": [{"x_mm": 8, "y_mm": -3, "diameter_mm": 4}]}}, [12, 12], 0.5),
    ],
)
def test_camera_reads_hottest_of_all_pixels(plant, field_mm, pixel_mm):
    result = run_open_loop(plant, CAMERA | {"field_of_view_mm": field_mm, "pixel_mm": pixel_mm})
    field, trace, (nodes, weights) = (
        laserloop.field(result),
        result.trace,
        special.roots_sh_legendre(4),
    )
    x_mm, y_mm = (
        centre_mm + np.arange(-size_mm / 2, size_mm / 2, pixel_mm)[:, None] + pixel_mm * nodes
        for centre_mm, size_mm in zip(plant.get("spot_mm", (0, 0)), field_mm, strict=True)
    )
    for tick in (30, 85, 100, 120):
        radiances = compute_radiances(sample_surface_c(field, tick / 100, x_mm, y_mm), [1.6])
        pixels = np.einsum("iajb,a,b->ij", radiances.reshape(len(x_mm), 4, -1, 4), weights, weights)
        assert trace["measured_c"][tick] == pytest.approx(
            find_reading_c(pixels.max(), [1.6]), rel=2e-3
        )
        column = np.abs(x_mm.mean(axis=1) - trace["pixel_x_mm"][tick]).argmin()
        row = np.abs(y_mm.mean(axis=1) - trace["pixel_y_mm"][tick]).argmin()
        assert pixels[column, row] == pytest.approx(pixels.max(), rel=0.02)
    assert trace["temperature_c"] == pytest.approx(trace["measured_c"])


@pytest.mark.parametrize(
    "plant",
    [
        {"path_mm": [[0, 0], [15, 0], [15, 20]], "part": {"x_max_mm": 19}},
        {"beam": BEAMS["scanner"], "part": {"holes": [{"x_mm": 20, "y_mm": -5, "diameter_mm": 4}]}},
    ],
    ids=["corner", "hole"],
)
def test_camera_holds_peak_where_hot_spot_moves(plant):
    scenario = {"duration_s": 3.5, "plant": VOLUME | plant}
    spot, camera = (laserloop.run(scenario, {"pyrometer": sensor}) for sensor in ({}, CAMERA))
    assert camera.summary["alarms"] == []
    assert np.abs(camera.trace["temperature_c"][50:] - 1100).max() < 35
    spot_peak_c, camera_peak_c = (
        profile.peak_c[profile.stations > 0.008].max()
        for profile in (spot.hardening.profile, camera.hardening.profile)
    )
    assert camera_peak_c < min(1160, spot_peak_c - 50)


@pytest.mark.parametrize(
    "plant",
    [
        {"path_mm": [[0, 0], [20, 0], [20, 40]], "part": {"x_max_mm": 25}},
        {"part": {"x_min_mm": 5, "x_max_mm": 25}},
    ],
    ids=["corner", "run-out"],
)
def test_moving_hot_spot_raises_no_alarm_under_model_error(plant):
    plant = VOLUME | plant | {"material": "C45"}
    scenario = {"duration_s": 3.5, "plant": plant, "nominal": {"absorptivity": 0.62}}
    setpoints = {"controller.setpoint_c": [[0, 1050], [1.5, 900]], "pyrometer": CAMERA}
    assert laserloop.run(scenario, setpoints).summary["alarms"] == []


@pytest.mark.parametrize(
    ("plant", "sensor"), [({}, {"spot_diameter_mm": 8}), ({"material": "316L"}, CAMERA)]
)
def test_gain_margin_matches_simulation(plant, sensor):
    scenario = {"duration_s": 5, "plant": plant, "pyrometer": sensor | {"noise_k": 0}}
    scenario = laserloop.load(scenario, {"laser.dead_time_s": 0.03, "controller.setpoint_c": 800})

    def set_gains(factor):
        return {"controller.kp": factor, "controller.ki": 20 * factor}

    limit = laserloop.linearise(scenario, set_gains(1)).margins["gain_margin"]
    stable_k, unstable_k = (
        np.ptp(laserloop.run(scenario, set_gains(factor * limit)).trace["measured_c"][-100:])
        for factor in (0.92, 1.08)
    )
    assert stable_k < 1 < 20 < unstable_k


def test_camera_ignores_viewing_spot_in_hole():
    plant = VOLUME | {"part": {"holes": [{"x_mm": 8, "diameter_mm": 3}]}}
    result = laserloop.run({"duration_s": 1.5, "plant": plant, "pyrometer": CAMERA})
    assert (result.summary["warnings"], result.trace["status"].max()) == ([], 0)


@pytest.mark.parametrize(("wavelengths_um", "is_used"), [([1.6], False), ([0.9, 1.05], True)])
def test_only_ratio_pyrometer_is_used_when_spot_overhangs_edge(wavelengths_um, is_used):
    plant = VOLUME | {"part": {"y_max_mm": 0.5}, "spot_mm": [-3, 0]}
    result = run_open_loop(plant, SPOT | {"wavelength_um": wavelengths_um})
    assert (
        (result.trace["status"][20] == 0) == is_used == ("spot_left_part_s" not in result.summary)
    )


@AREA_SENSORS
@pytest.mark.parametrize("kind", PLANTS)
def test_default_loop_settles_without_alarm_under_model_error(sensor, kind):
    scenario = {"duration_s": 3, "plant": PLANTS[kind], "pyrometer": sensor}
    nominal = {} if kind == "anfis" else {"nominal": {"absorptivity": 0.62}}
    result = laserloop.run(scenario | nominal)
    assert (result.summary["alarms"], result.summary.get("melting")) == ([], None)
    assert result.trace["measured_c"][100:].mean() == pytest.approx(1100, abs=2)
    assert result.trace["filtered_c"].max() < 1150


@AREA_SENSORS
@pytest.mark.parametrize(
    "kind", [kind for kind in FAULTS if FaultSettings.kinds[kind].site in ("signal", "reading")]
)
def test_sensor_fault_is_flagged(sensor, kind):
    faults = [FAULTS[kind] | {"start_s": 1.5}]
    summary = laserloop.run({"duration_s": 3, "pyrometer": sensor, "faults": faults}).summary
    assert 1.5 <= summary["alarms"][0]["time_s"] < 2.2


def test_dropout_keeps_power_of_finite_spot():
    faults = [{"kind": "sensor-dropout", "start_s": 2}]
    trace = laserloop.run({"duration_s": 3, "pyrometer": SPOT, "faults": faults}).trace
    assert trace["power_w"][250:].mean() == pytest.approx(
        trace["power_w"][150:200].mean(), rel=0.01
    )


@pytest.mark.parametrize("sensor", [{"spot_diameter_mm": 14}, CAMERA | {"pixel_mm": 20}])
def test_melting_is_reported_although_reading_is_below_melting_point(sensor):
    scenario = {"duration_s": 1.5, "laser": {"max_power_w": 3000}, "pyrometer": sensor}
    result = laserloop.run(scenario | {"controller": {"setpoint_c": 1250}})
    assert result.trace["measured_c"].max() < 1400
    assert result.summary["alarms"][0]["time_s"] == pytest.approx(
        result.summary["melting"]["time_s"], abs=0.05
    )


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ({"spot_diameter_mm": 200}, "spot_diameter_mm: must be at most 91.4 mm with this beam"),
        (
            CAMERA | {"field_of_view_mm": [4, 1], "pixel_mm": 2},
            "pixel_mm: must be from 0.0002 to 1",
        ),
        (CAMERA | {"field_of_view_mm": 500, "pixel_mm": 0.001}, "must be from 0.025 to 500"),
        (CAMERA | {"spot_diameter_mm": 2}, "spot_diameter_mm: unknown key"),
    ],
)
def test_invalid_viewing_area_is_rejected(sensor, message):
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.run({"pyrometer": sensor})
