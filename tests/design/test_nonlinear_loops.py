"""Margins of plug-in controllers, and limit cycles."""

import numpy as np
import pytest

import laserloop


class ClampedPi:
    kp: float = 3.0
    ki: float = 150.0
    _integral_w: float = 0.0

    def step(self, setpoint_c, reading_c, command_w):
        error_k = setpoint_c - reading_c
        self._integral_w = min(max(self._integral_w + 0.01 * self.ki * error_k, 0), 2000)
        return min(max(self.kp * error_k + self._integral_w, 0), 2000)


class LeakyPi:
    _integral_w: float = 0.0

    def step(self, setpoint_c, reading_c, command_w):
        self._integral_w = 0.99 * self._integral_w + 0.5 * (setpoint_c - reading_c)
        return 2 * (setpoint_c - reading_c) + self._integral_w


def control_proportionally(setpoint_c, reading_c, command_w):
    return max(5 * (setpoint_c - reading_c), 0)


def schedule_gain(setpoint_c, reading_c, command_w, position_mm):
    return command_w + (0.3 if position_mm < 10 else 3) * (setpoint_c - reading_c)


def switch_power(setpoint_c, reading_c, command_w):
    return 2000 * (reading_c < setpoint_c)


def linearise_controller(controller):
    return laserloop.linearise({"duration_s": 2, "controller": controller})


@pytest.mark.parametrize(
    ("plugin", "gains"),
    [
        (ClampedPi, {"kp": 3, "ki": 150}),
        ({"kind": ClampedPi, "kp": 16, "ki": 800}, {"kp": 16, "ki": 800}),
        (control_proportionally, {"kp": 5}),
        (schedule_gain, {"kp": 0, "ki": 300}),
    ],
    ids=["stable", "unstable", "proportional", "scheduled"],
)
def test_plugin_has_the_margins_of_the_equal_pid(plugin, gains):
    actual, expected = (linearise_controller(each).margins for each in (plugin, gains))
    for key, value in expected.items():
        assert actual[key] == (value and pytest.approx(value, rel=1e-4)), key


def test_slow_pole_of_plugin_is_not_taken_for_an_integrator():
    analysis, z = linearise_controller(LeakyPi), np.exp(1j * np.array([1e-3, 0.1, 2]))
    a, b, c, d = (getattr(analysis.controller, name) for name in "ABCD")
    values = [(c @ np.linalg.solve(each * np.eye(len(a)) - a, b) + d).item() for each in z]
    assert values == pytest.approx(2 + 0.5 / (1 - 0.99 / z), rel=1e-3)
    assert analysis.margins["stable"]


def test_relay_is_unstable_with_a_warning():
    analysis = linearise_controller(switch_power)
    assert not analysis.margins["stable"]
    assert "depends on the size of the error" in analysis.warnings[-1]


def test_plugin_without_feedback_is_rejected():
    with pytest.raises(laserloop.InputError, match="feedback gain is 0"):
        linearise_controller(lambda setpoint_c, reading_c, command_w: 1000.0)


@pytest.mark.parametrize(("ramp_w_s", "oscillates"), [(2000, True), (20000, False)])
def test_margins_detect_limit_cycle_of_ramp_limit(ramp_w_s, oscillates):
    controller = {"kp": 1, "ki": 100, "tracking_s": 5}
    scenario = {"duration_s": 30, "laser": {"ramp_w_s": ramp_w_s}, "controller": controller}
    assert (laserloop.run(scenario).trace["command_w"][-500:].std() > 100) == oscillates
    margins = laserloop.linearise(scenario).margins
    assert margins["gain_margin"] > 10
    assert margins["stable"] != oscillates


def test_ramps_are_sampled_over_their_range_without_open_loop_ticks():
    program = {
        "feed_mm_s": [[10, 10], [15, 6]],
        "setpoint_c": [[0, 1100], [20, 900], [20.1, 500], [23, 500], [23.1, 900]],
        "laser_off_mm": [[19.9, 23.2]],
    }
    points = [
        each.point for each in laserloop.linearise({"duration_s": 4, "program": program}).loops
    ]
    feeds_mm_s = [point.feed_mm_s for point in points]
    assert (min(feeds_mm_s), max(feeds_mm_s)) == (6, 10)
    assert len(points) < 20
    assert min(point.temperature_c for point in points) >= 900
