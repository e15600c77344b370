import numpy as np
import pytest

import laserloop

SCENARIO = {
    "duration_s": 8,
    "plant": {"absorptivity": 0.45},
    "nominal": {"absorptivity": 0.45},
    "laser": {"dead_time_s": 0.03, "max_power_w": 6000},
    "controller": {"kind": "mrac", "setpoint_c": 900},
}


@pytest.mark.parametrize("gain", [0.5, 2])
def test_step_response_after_adaptation_is_nominal(gain):
    changes = {"controller.setpoint_c": [[0, 900], [4, 1000], [6, 900]]}
    nominal, adapted = (
        laserloop.run(SCENARIO, changes | {"plant.absorptivity": 0.45 * factor})
        for factor in (1, gain)
    )
    assert adapted.trace["gain_estimate"][399] == pytest.approx(gain, rel=0.02)
    assert adapted.trace["temperature_c"][400:] == pytest.approx(
        nominal.trace["temperature_c"][400:], abs=3
    )
    assert adapted.summary["metrics"]["steps"][0]["overshoot_k"] < 50


def test_temperature_follows_the_first_order_reference_model():
    controller = {"setpoint_c": [[0, 900], [4, 1000]], "reference_s": 0.2}
    changes = {f"controller.{key}": value for key, value in controller.items()}
    trace = laserloop.run(SCENARIO, changes | {"pyrometer.noise_k": 0}).trace
    expected_c = 1000 - 100 * np.exp(-(trace["time_s"][400:] - 4) / 0.2)
    assert trace["temperature_c"][400:] == pytest.approx(expected_c, abs=2)
    assert trace["reference_c"] == pytest.approx(trace["temperature_c"], abs=0.1)


def test_estimate_does_not_drift_in_an_hour_of_noise():
    changes = {"duration_s": 3600, "plant.absorptivity": 0.9, "laser.noise_fraction": 0.02}
    trace = laserloop.run(SCENARIO, changes).trace
    assert np.abs(trace["gain_estimate"][500:] - 2).max() < 0.04
    assert trace["temperature_c"][-50000:].std() < 1.1 * trace["temperature_c"][500:50000].std()


@pytest.mark.parametrize(
    "changes",
    [
        {"laser.max_power_w": 1000},
        {"controller.setpoint_c": [[0, 900], [2, 0]]},
        {"pyrometer.max_c": 850},
        {"faults": [{"kind": "sensor-dropout", "start_s": 2, "end_s": 6}]},
        {"faults": [{"kind": "sensor-stuck", "start_s": 2, "end_s": 6}]},
        {"program": {"laser_off_mm": [[20, 50]], "hold_mm": [[60, 70]]}},
    ],
    ids=str,
)
def test_estimate_stays_nominal_in_saturation_and_without_readings(changes):
    assert laserloop.run(SCENARIO, changes).trace["gain_estimate"] == pytest.approx(1, abs=0.02)


def test_projection_bounds_the_estimate_while_the_laser_fails():
    faults = [{"kind": "power-dropout", "start_s": 2, "end_s": 4}]
    trace = laserloop.run(SCENARIO, {"faults": faults, "controller.min_gain": 0.45}).trace
    assert trace["gain_estimate"].min() == 0.45
    assert trace["gain_estimate"][-1] == pytest.approx(1, abs=0.03)


def test_margins_are_those_after_adaptation():
    nominal, adapted = (
        laserloop.linearise(SCENARIO, {"plant.absorptivity": value}).margins["gain_margin"]
        for value in (0.45, 0.9)
    )
    assert adapted == pytest.approx(nominal, rel=0.02)
