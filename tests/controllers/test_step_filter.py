import numpy as np
import pytest

import laserloop

RAIL = {
    "duration_s": 3,
    "plant": {
        "material": "C45",
        "feed_mm_s": 6,
        "beam": {"shape": "rectangle", "length_mm": 5, "width_mm": 14},
    },
    "laser": {"max_power_w": 6000, "dead_time_s": 0.03},
    "pyrometer": {"noise_k": 0},
    "controller": {"setpoint_c": 1300},
}


def measure_overshoot_k(changes):
    return laserloop.run(RAIL, changes).summary["metrics"]["steps"][0]["overshoot_k"]


@pytest.mark.parametrize("kind", ["pid", "fuzzy"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"laser.dead_time_s": 0},
        {"laser.ramp_w_s": 20000},
        {"period_s": 0.0002},
        {"pyrometer.min_c": 700},
    ],
    ids=str,
)
def test_default_cold_start_overshoots_by_at_most_2_percent(kind, changes):
    changes = changes | {"controller.kind": kind}
    assert measure_overshoot_k(changes) < 0.02 * 1280
    assert measure_overshoot_k(changes | {"controller.step_filter_s": 0}) > 0.03 * 1280


def test_overshoot_is_under_half_the_margin_to_melting():
    assert measure_overshoot_k({"controller.setpoint_c": 1410}) < 5


def test_power_limited_start_and_given_gains_are_not_filtered():
    for scenario, changes in (({}, {}), (RAIL, {"controller.kp": 2, "controller.ki": 30})):
        assert laserloop.run(scenario, changes).scenario.controller.step_filter_s is None


def test_half_of_a_step_is_lagged_and_a_ramp_is_not():
    controller = {"kp": 1, "step_filter_s": 0.2, "setpoint_interpolation": "ramps"}
    trace = laserloop.run(
        {"controller": controller | {"setpoint_c": [[0, 820], [4, 820], [8, 420]]}}
    ).trace
    reference_c = trace["command_w"] + trace["filtered_c"]
    lag_k = 400 * np.exp(-(trace["time_s"] + 0.01) / 0.2)
    assert reference_c[:400] == pytest.approx(820 - lag_k[:400])
    assert reference_c[400:] == pytest.approx(trace["setpoint_c"][400:], abs=0.5)
