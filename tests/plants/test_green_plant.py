import math

import numpy as np
import oracles
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import ABSORPTIVITY, KAPPA, K

import laserloop
from laserloop.physics.grades import GRADES
from laserloop.physics.materials import Material, compute_mean_properties
from laserloop.plants import GreenSettings
from laserloop.sim.open_loop import simulate_open_loop

BEAMS = [
    {"shape": "tem00", "diameter_mm": 10},
    {"shape": "tem01*", "diameter_mm": 10},
    {"shape": "disc", "diameter_mm": 6},
    {"shape": "rectangle", "length_mm": 5, "width_mm": 12},
]


def log_uniform_floats(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


sizes = log_uniform_floats(0.03, 50)
beams = st.fixed_dictionaries(
    {"shape": st.sampled_from(["tem00", "tem01*", "disc"]), "diameter_mm": sizes}
) | st.fixed_dictionaries({"shape": st.just("rectangle"), "length_mm": sizes, "width_mm": sizes})


def run_open_loop(power_w, duration_s, **plant):
    controller = {"kind": "schedule", "power_w": power_w}
    laser = {"max_power_w": 1e5}
    return laserloop.run(
        {"duration_s": duration_s, "plant": plant, "controller": controller, "laser": laser}
    )


def test_matches_the_reference_power_steps_at_every_tick():
    path = oracles.get_reference_path("reference/power_steps.csv")
    expected_c = np.loadtxt(path, delimiter=",", skiprows=1)[:, 2]
    result = run_open_loop(str(path), 30, spot_mm=[-3, 0])
    assert result.trace["temperature_c"] == pytest.approx(expected_c, abs=1e-3)


@settings(max_examples=30)
@given(
    beam=beams,
    feed=st.just(0.0) | log_uniform_floats(0.1, 2000),
    period_s=log_uniform_floats(1e-3, 0.1),
    thickness=st.none() | log_uniform_floats(0.2, 20),
    offset=st.none() | st.tuples(st.floats(-1, 0), st.floats(0, 0.4)),
)
@example({"shape": "disc", "diameter_mm": 50}, 2000, 1e-3, None, None)
@example({"shape": "tem00", "diameter_mm": 0.03}, 2000, 0.1, None, None)
@example({"shape": "rectangle", "length_mm": 19.5, "width_mm": 2.2}, 230, 0.006, None, None)
def test_is_within_1e_5_of_direct_quadrature(beam, feed, period_s, thickness, offset):
    size = min(value for key, value in beam.items() if key != "shape")
    spot = offset and (offset[0] * size / 2, offset[1] * size)
    plant = GreenSettings(beam=beam, feed_mm_s=feed, thickness_mm=thickness, spot_mm=spot)
    plant = plant.resolve_defaults(plant)
    power_w = np.random.default_rng(0).uniform(0, 2000, 30).repeat(5)
    times_s = period_s * np.arange(1, len(power_w) + 1)
    step = oracles.step_response(beam, feed, plant.spot_mm, times_s, thickness)
    expected_k = oracles.compute_rise(power_w, step)
    error_k = simulate_open_loop(plant, power_w, period_s)[0] - 20 - expected_k
    assert np.abs(error_k).max() < 1e-5 * expected_k.max()


@pytest.mark.parametrize("thickness", [None, 2])
def test_stationary_beam_matches_quadrature_for_one_hour(thickness):
    plant = GreenSettings(beam=BEAMS[0], feed_mm_s=0, thickness_mm=thickness, spot_mm=(0, 0))
    ticks = np.geomspace(1, 360_000, 30).astype(int)
    expected_k = oracles.step_response(BEAMS[0], 0, (0, 0), 0.01 * ticks, thickness)
    assert simulate_open_loop(plant, np.ones(360_001), 0.01)[0][ticks] - 20 == pytest.approx(
        expected_k, 1e-6
    )


def test_agrees_with_lax_for_a_stationary_gaussian():
    radius = 2e-3
    trace = run_open_loop(100, 20, beam={"shape": "tem00", "diameter_mm": 4}, feed_mm_s=0).trace
    steady_k = ABSORPTIVITY * 100 / (math.sqrt(2 * math.pi) * K * radius)
    fraction = 2 / np.pi * np.arctan(np.sqrt(8 * KAPPA * trace["time_s"]) / radius)
    assert trace["temperature_c"] - 20 == pytest.approx(steady_k * fraction, rel=1e-6)


@pytest.mark.parametrize("spot_mm", [(-8, 0), (-3, 2), (1, 0)])
def test_agrees_with_rosenthal_far_from_a_small_beam(spot_mm):
    beam = {"shape": "tem00", "diameter_mm": 0.03}
    rise_k = run_open_loop(500, 20, beam=beam, spot_mm=spot_mm).trace["temperature_c"][-1] - 20
    x, r = spot_mm[0] / 1e3, math.hypot(*spot_mm) / 1e3
    expected_k = (
        ABSORPTIVITY * 500 / (2 * math.pi * K * r) * math.exp(-0.01 * (x + r) / (2 * KAPPA))
    )
    assert rise_k == pytest.approx(expected_k, rel=2e-4)


@pytest.mark.parametrize("variance", [1e-8, 1e-6, 1e-5])
@pytest.mark.parametrize("beam", BEAMS)
def test_every_beam_integrates_to_its_power(beam, variance):
    axis, cell = np.linspace(-0.025, 0.025, 601, retstep=True)
    spread = GreenSettings(beam=beam).beam.compute_irradiance(
        axis[:, None], axis, np.array(variance)
    )
    assert spread.sum() * cell**2 == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("feed", [2, 10, 300])
@pytest.mark.parametrize("beam", BEAMS)
def test_no_point_is_hotter_than_the_default_spot(beam, feed):
    plant = GreenSettings(beam=beam, feed_mm_s=feed)
    x, y = plant.resolve_defaults(plant).spot_mm

    def compute_steady_rise(*spot):
        return oracles.step_response(beam, feed, spot, [1000])[0]

    others = [(x + dx, y + dy) for dx, dy in [(0.05, 0), (-0.05, 0), (0, 0.1), (0, -0.1)]]
    others += [(a, b) for a in (-4, -2.5, -1, 0) for b in (0, 2)]
    assert compute_steady_rise(x, y) * (1 + 1e-9) > max(
        compute_steady_rise(*spot) for spot in others
    )


def test_melting_is_detected_away_from_the_viewing_spot():
    result = run_open_loop(2500, 3, spot_mm=[3, 0])
    assert result.trace["temperature_c"].max() < 1000
    melting = result.summary["melting"]
    spot, time_s = (melting["x_mm"], melting["y_mm"]), melting["time_s"]
    before, after = 20 + 2500 * oracles.step_response(BEAMS[1], 10, spot, [time_s - 0.01, time_s])
    assert before < 1450 < after
    assert "melts" in result.summary["warnings"][0]


@pytest.mark.parametrize(("power_w", "melts"), [(1950, False), (1975, True)])
def test_melting_is_reported_only_when_it_happens(power_w, melts):
    # The hot spot rises 0.729 K/W, so it reaches 1450 °C at 1962 W.
    assert (run_open_loop(power_w, 5).summary["melting"] is not None) == melts


def test_short_pulse_in_long_run_melts_at_ring_radius():
    melting = run_open_loop([[0, 100], [200, 40000], [200.01, 100]], 300).summary["melting"]
    assert melting["time_s"] == 200.01
    assert math.hypot(melting["x_mm"], melting["y_mm"]) == pytest.approx(2.5, abs=0.4)


def test_average_to_c_gives_mean_properties():
    conductivity, heat_capacity = compute_mean_properties(Material(name="c45", average_to_c=1100))
    below_800 = (54 - 0.0333 * 410) * 780
    assert conductivity == pytest.approx((below_800 + 27.3 * 300) / 1080, rel=1e-4)
    assert heat_capacity / 7850 == pytest.approx(705, abs=5)  # 762 kJ/kg from 20 to 1100 °C


@pytest.mark.parametrize("name", GRADES)
def test_pid_reaches_setpoint_for_every_grade(name):
    result = laserloop.run({"plant": {"material": name}, "controller": {"setpoint_c": 900}})
    assert abs(result.summary["metrics"]["steps"][0]["offset_k"]) < 1
