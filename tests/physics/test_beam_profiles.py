"""Scanned and measured beams."""

import json

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import laserloop
from laserloop.physics.beams import BeamSettings

X_MM, Y_MM = np.meshgrid(0.25 * np.arange(-44, 52), 0.25 * np.arange(-50, 42))
GAUSSIAN = np.exp(-2 * (X_MM**2 + Y_MM**2) / 25)
TWO_SPOTS = sum(
    power * np.exp(-((X_MM - x_mm) ** 2 + (Y_MM - y_mm) ** 2) / 4.5)
    for power, x_mm, y_mm in ((2, 1, -2), (1, -2, 4))
)
SCANNER = {"shape": "scanner", "diameter_mm": 4, "width_mm": 12}


def create_beam(file, pixel_mm=0.25, **keys):
    return {"shape": "measured", "file": file, "pixel_mm": pixel_mm, **keys}


def run_open_loop(beam, duration_s=1, power_w=1000, **plant):
    controller = {"kind": "schedule", "power_w": power_w}
    scenario = {"duration_s": duration_s, "controller": controller}
    return laserloop.run(scenario | {"plant": plant | {"beam": beam}})


def compute_rise_k(beam, **plant):
    return run_open_loop(beam, **plant).trace["temperature_c"][1:] - 20


@pytest.mark.parametrize("waveform", ["sine", "triangle"])
def test_scanner_is_time_average_of_moving_gaussian(waveform):
    phases = (np.arange(4000) + 0.5) / 2000 - 1
    centres = 6e-3 * (np.sin(np.pi * phases) if waveform == "sine" else 2 * np.abs(phases) - 1)
    beam, y = BeamSettings.parse(SCANNER | {"waveform": waveform}), np.linspace(-0.012, 0.012, 49)
    for added_variance in (1e-12, 1e-5, 1e-3):
        variance = 1e-6 + added_variance
        spots = np.exp(-(1e-6 + (y[:, None] - centres) ** 2) / (2 * variance)) / (
            2 * np.pi * variance
        )
        actual = beam.compute_irradiance(np.array(1e-3), y, np.array(added_variance))
        assert actual == pytest.approx(spots.mean(axis=1), abs=1e-6 * actual.max())


@pytest.mark.parametrize("plant", [{}, {"kind": "volume", "refinement": 0.5}])
def test_sampled_gaussian_matches_tem00(plant):
    expected_k = compute_rise_k({"shape": "tem00"}, **plant)
    assert compute_rise_k(create_beam(GAUSSIAN), **plant) == pytest.approx(expected_k, rel=2e-3)


@pytest.mark.parametrize(
    ("image", "tolerance"),
    [
        (GAUSSIAN + 0.1, 2e-3),
        (np.rint(np.random.default_rng(1).normal(3000 * GAUSSIAN + 200, 6)), 5e-3),
        (np.random.default_rng(4).normal(1000 * GAUSSIAN + 2000 + X_MM - Y_MM**2 / 20, 2), 5e-3),
        (np.pad(np.where((X_MM == 12) & (Y_MM == 9), 1.1, GAUSSIAN) + 0.1, 1), 3e-3),
        (np.random.default_rng(2).normal(3000 * GAUSSIAN, 6), 5e-3),
        (np.random.default_rng(3).normal(3000 * GAUSSIAN, 6).clip(0), 6e-3),
    ],
    ids=[
        "offset",
        "offset and noise",
        "uneven",
        "hot pixel and black edge",
        "signed noise",
        "clipped noise",
    ],
)
def test_background_is_removed(image, tolerance):
    expected_k = compute_rise_k({"shape": "tem00"})
    assert compute_rise_k(create_beam(image)) == pytest.approx(expected_k, rel=tolerance)


def test_beam_that_fills_image_has_no_background():
    cropped = GAUSSIAN[30:71, 24:65]
    assert BeamSettings.parse(create_beam(cropped)).file.content.background == 0
    assert BeamSettings.parse(create_beam(cropped, background=0.01)).file.content.background == 0.01
    expected_k = compute_rise_k({"shape": "rectangle", "length_mm": 6, "width_mm": 12})
    actual_k = compute_rise_k(create_beam(np.ones((20, 20)), [0.3, 0.6]))
    assert actual_k[-1] == pytest.approx(expected_k[-1], rel=5e-3)


@pytest.mark.parametrize(
    ("plant", "tolerance"),
    [({}, 3e-3), ({"feed_mm_s": [[0, 10], [2, 5]]}, 3e-3), ({"kind": "volume"}, 0.015)],
)
def test_asymmetric_profile_is_sum_of_its_spots(plant, tolerance):
    """The centroid of the two spots is at the origin."""
    spot, times_s = {"shape": "tem00", "diameter_mm": 6}, np.array([0.1, 1])
    for x_mm, y_mm in ((0, -2), (-3, 4)):
        expected_k = sum(
            1000 / 3 * power * oracles.step_response(spot, 10, (x_mm - dx, y_mm - dy), times_s)
            for power, dx, dy in ((2, 1, -2), (1, -2, 4))
        )
        actual_k = compute_rise_k(create_beam(TWO_SPOTS), spot_mm=(x_mm, y_mm), **plant)
        assert actual_k[[9, 99]] == pytest.approx(expected_k, rel=tolerance)


@pytest.mark.parametrize("beam", [SCANNER, create_beam(TWO_SPOTS)], ids=["scanner", "measured"])
def test_default_spot_and_melt_check_find_hot_spot_beside_track(beam):
    result = run_open_loop(beam, 4, spot_mm=(0, 0))
    axis_mm = np.linspace(-8, 8, 65)
    peak_c = laserloop.field(result).grid(4, axis_mm[16:40], axis_mm, 0).max()
    assert peak_c > result.trace["temperature_c"].max() + 100
    assert run_open_loop(beam, 4).trace["temperature_c"][-1] == pytest.approx(peak_c, rel=3e-3)
    for factor, melts in ((0.99, True), (1.01, False)):
        material = {"melting_c": factor * peak_c}
        summary = run_open_loop(beam, 4, spot_mm=(0, 0), material=material).summary
        assert bool(summary["melting"]) == melts


def test_stored_result_opens_without_profile_file(tmp_path):
    np.savetxt(path := tmp_path / "profile.csv", TWO_SPOTS, delimiter=",")
    result = run_open_loop(create_beam(path))
    (tmp_path / "summary.json").write_text(json.dumps(result.summary))
    path.unlink()
    rerun = laserloop.run(tmp_path / "summary.json")
    assert rerun.trace["temperature_c"].tolist() == result.trace["temperature_c"].tolist()
    enlarged = laserloop.load(tmp_path / "summary.json", {"plant.beam.pixel_mm": 0.5}).plant.beam
    assert enlarged.half_size == pytest.approx(2 * np.array(rerun.scenario.plant.beam.half_size))
    with pytest.raises(laserloop.InputError, match="give the path of the file again"):
        laserloop.load(tmp_path / "summary.json", {"plant.beam.background": 0.1})


@pytest.mark.parametrize(
    ("beam", "message"),
    [
        (create_beam([[1, 2], [3, -1]]), "row 2, column 2: the irradiance -1 is negative"),
        (create_beam(np.where((X_MM == 0) & (Y_MM == 0), -0.01, GAUSSIAN)), "row 51, column 45"),
        (create_beam([[0, 0], [0, 0]]), "rows 1 to 2 have no beam"),
        (create_beam(np.random.default_rng(1).normal(100, 3, (50, 50))), "have no beam above"),
        (create_beam([[1, 2], [3]]), "row 2: expected"),
        (create_beam([]), "must have 1 to 4,096 rows, got 0"),
        (create_beam(GAUSSIAN, 250), "pixel_mm: makes the beam .* check the unit"),
        (SCANNER | {"width_mm": 900}, "width_mm: must be at most 200 × diameter_mm"),
    ],
)
def test_invalid_beam_is_rejected(beam, message):
    with pytest.raises(laserloop.InputError, match=message):
        BeamSettings.parse(beam)


@settings(max_examples=20)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 99)))
def test_any_profile_has_unit_power_and_centroid_at_origin(image):
    image[0, 0] += 1
    beam = BeamSettings.parse(create_beam(image, 1))
    axis, step = np.linspace(-0.015, 0.015, 61, retstep=True)
    power = step**2 * beam.compute_irradiance(axis, axis[:, None], np.array(step**2))
    moments = power.sum(), power.sum(axis=0) @ axis, power.sum(axis=1) @ axis
    assert moments == pytest.approx((1, 0, 0), abs=1e-6)
