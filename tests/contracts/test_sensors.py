"""What every kind of sensor must do."""

import numpy as np
import pytest
from block_contract import assert_block_contract
from registries import PLANTS, SENSORS

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.sim.faults.injection import InjectionPoints
from laserloop.sim.motion import Motion

pytestmark = pytest.mark.parametrize("kind", SENSORS)


def load_sensor(kind, **keys):
    """Return the sensor's settings, and a function that gives a uniform surface for it."""
    scenario = laserloop.load({"plant": {"kind": "anfis"}, "pyrometer": SENSORS[kind] | keys})
    motion = Motion.from_settings(None, 0.01)
    plant = scenario.plant.build(0.01, motion)

    def create_surface(temperature_c):
        surface = scenario.pyrometer.build_surface(scenario.plant, plant, motion)
        surface.viewed_c = temperature_c
        return surface

    return scenario.pyrometer, create_surface


def test_block_contract(kind):
    settings, create_surface = load_sensor(kind, response_s=0.03, latency_s=0.015)
    faults = InjectionPoints.create_empty()

    def run_block(chain, ticks):
        measure_surface = get_compiled_method(chain.measure_surface)
        return [measure_surface(create_surface(20 + 10 * tick), faults, tick) for tick in ticks]

    readings_c = assert_block_contract(
        lambda: settings.build_chain(0.01, 20, np.random.default_rng(1)), run_block
    )
    # A ramp of 1000 K/s is delayed by response_s + latency_s.
    assert np.mean(readings_c[30:] - (20 + 10 * np.arange(30, 80))) == pytest.approx(-45, abs=2.5)


@pytest.mark.parametrize("is_nominal", [False, True])
def test_uniform_surface_reads_its_temperature(kind, is_nominal):
    settings, create_surface = load_sensor(kind)
    measure_surface = get_compiled_method(settings.build(is_nominal).measure_surface)
    for temperature_c in (20, 1100):
        assert measure_surface(create_surface(temperature_c), 1, 1) == pytest.approx(temperature_c)


def test_inverse_functions_match_reading_under_radiance_loss(kind):
    settings, create_surface = load_sensor(kind)
    measure_surface = get_compiled_method(settings.build(is_nominal=False).measure_surface)
    reading_c = measure_surface(create_surface(1100), 0.7, 1)
    assert (reading_c < 1099) != settings.is_ratiometric
    assert settings.invert_reading(reading_c, 0.7, 1)[0] == pytest.approx(1100)
    assert settings.compute_signal_change(1100, reading_c) == pytest.approx(-0.3)


@pytest.mark.parametrize("plant", PLANTS)
def test_supervisor_predicts_noiseless_reading(kind, plant):
    sensor = SENSORS[kind] | {"noise_k": 0}
    trace = laserloop.run({"duration_s": 0.6, "plant": PLANTS[plant], "pyrometer": sensor}).trace
    assert trace["residual_k"] == pytest.approx(0, abs=1e-6)
    assert trace["measured_c"][-1] > 900
