import math

import numpy as np
import pytest

import laserloop
from laserloop.runtime.metrics import compute_metrics
from laserloop.supervision.residual import Status

PERIOD_S = 0.001
TIME_S = np.arange(5000) * PERIOD_S


def compute_step(from_c, to_c, fraction, power_w=None):
    """Return the metrics of a response, given as the `fraction` of the step at each tick."""
    trace = {
        "setpoint_c": np.full(len(fraction), float(to_c)),
        "temperature_c": from_c + (to_c - from_c) * fraction,
        "power_w": np.zeros(len(fraction)) if power_w is None else power_w,
    }
    return compute_metrics(trace, [], 0, PERIOD_S)["steps"][0]


def compute_second_order_step(damping, rate=20):
    damped_rate = rate * math.sqrt(1 - damping**2)
    wave = np.cos(damped_rate * TIME_S) + damping * rate / damped_rate * np.sin(
        damped_rate * TIME_S
    )
    return 1 - np.exp(-damping * rate * TIME_S) * wave


def test_first_order_metrics_match_closed_form():
    step = compute_step(1000, 1200, 1 - np.exp(-TIME_S / 0.2))
    assert step["rise_s"] == pytest.approx(0.2 * math.log(9), rel=1e-5)
    assert step["settling_s"] == pytest.approx(0.2 * math.log(50), abs=PERIOD_S)
    assert step["iae_k_s"] == pytest.approx(200 * 0.2, rel=3e-3)
    assert step["overshoot_k"] == 0


def test_downward_step_has_metrics_of_upward_step():
    up, down = (
        compute_step(1000, 1200, compute_second_order_step(0.4)),
        compute_step(1200, 1000, compute_second_order_step(0.4)),
    )
    assert up["overshoot_k"] == pytest.approx(200 * math.exp(-0.4 * math.pi / 0.84**0.5), rel=1e-4)
    for key in ("rise_s", "overshoot_k", "settling_s", "iae_k_s"):
        assert down[key] == pytest.approx(up[key])


def test_oscillation_that_ends_inside_band_is_not_settled():
    fraction = 1 - np.cos(TIME_S / TIME_S[-1] * 10.5 * np.pi)
    assert fraction[-1] == pytest.approx(1)
    assert compute_step(20, 1100, fraction)["settling_s"] is None


def test_response_below_90_percent_has_no_rise_time():
    step = compute_step(20, 1100, 0.8 * compute_second_order_step(0.9))
    assert (step["rise_s"], step["settling_s"]) == (None, None)


def test_ripple_excludes_linear_trend():
    power_w = 1500 - 40 * TIME_S + 10 * np.cos(2 * np.pi * 20 * TIME_S)
    assert compute_step(20, 1100, compute_second_order_step(0.9), power_w)[
        "ripple_w"
    ] == pytest.approx(50**0.5, 1e-3)


def test_ramp_is_one_segment_with_the_error_of_a_first_order_lag():
    setpoint_c = np.interp(TIME_S, [2, 4], [900, 1100])
    lag_k = 100 * 0.05 * -np.expm1(-np.clip(TIME_S - 2, 0, 2) / 0.05) * (TIME_S <= 4)
    temperature_c = setpoint_c - lag_k - 880 * np.exp(-TIME_S / 0.1)
    trace = {"setpoint_c": setpoint_c, "temperature_c": temperature_c, "power_w": 0 * TIME_S}
    metrics = compute_metrics(trace, [], 0, PERIOD_S)
    [step], [ramp] = metrics["steps"], metrics["ramps"]
    assert step["iae_k_s"] == pytest.approx(88, rel=0.01)
    assert (ramp["time_s"], ramp["end_s"], ramp["from_c"], ramp["to_c"]) == (2, 4, 900, 1100)
    assert ramp["max_error_k"] == pytest.approx(-5, abs=1e-3)
    assert ramp["tracking_error_k"] == pytest.approx(5 * math.sqrt(1 - 1.5 * 0.05 / 2), rel=1e-3)
    assert metrics["iae_k_s"] == pytest.approx(step["iae_k_s"] + ramp["iae_k_s"])


def test_ramp_from_the_start_does_not_include_the_initial_heating():
    controller = {"setpoint_c": [[0, 900], [4, 1100]], "setpoint_interpolation": "ramps"}
    result = laserloop.run({"controller": controller, "expect": {"max_tracking_error_k": 8}})
    expected_c = np.interp(result.trace["time_s"], [0, 4], [900, 1100])
    assert result.trace["setpoint_c"] == pytest.approx(expected_c)
    [step], [ramp] = (result.summary["metrics"][key] for key in ("steps", "ramps"))
    assert step["settling_s"] < 0.6
    assert ramp["end_s"] == 4
    assert result.passed


def test_ticks_off_the_part_add_no_error():
    temperature_c = np.where((TIME_S > 1) & (TIME_S < 2), 20, 1099.0)
    status = np.where(temperature_c == 20, Status.OFF_PART, 0)
    trace = {"setpoint_c": 1100 + 0 * TIME_S, "temperature_c": temperature_c, "status": status}
    metrics = compute_metrics(trace | {"power_w": 0 * TIME_S}, [], 0, PERIOD_S)
    assert metrics["iae_k_s"] == pytest.approx(4, abs=0.01)
