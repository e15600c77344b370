"""What `mpc`, `mrac` and model feed-forward share, and restarts of every feedback controller."""

import numpy as np
import pytest

import laserloop

CONTROLLERS = [
    {"kind": "mpc"},
    {"kind": "mrac"},
    {"kind": "pid", "feedforward": "model"},
    {"kind": "fuzzy", "feedforward": "model"},
]


def compute_errors_k(controller, changes):
    trace = laserloop.run({"controller": controller, "pyrometer": {"noise_k": 0}}, changes).trace
    return trace["temperature_c"] - trace["setpoint_c"]


@pytest.mark.parametrize("controller", CONTROLLERS[:3], ids=str)
@pytest.mark.parametrize(
    "changes",
    [
        {"plant.feed_mm_s": 0, "plant.thickness_mm": 1},
        {"plant.spot_mm": [-9, 0], "controller.setpoint_c": 500},
        {"laser": {"lag_s": 0.05, "dead_time_s": 0.295}, "pyrometer.latency_s": 0.015},
        {"laser.ramp_w_s": 1000},
        {"pyrometer.spot_diameter_mm": 5, "controller.setpoint_c": 800},
        {"period_s": 0.001},
        {"period_s": 0.1},
    ],
    ids=str,
)
def test_reading_settles_with_little_overshoot_on_other_processes(controller, changes):
    trace = laserloop.run({"controller": controller, "pyrometer": {"noise_k": 0}}, changes).trace
    errors_k = trace["filtered_c"] - trace["setpoint_c"]
    assert errors_k.max() < 25
    assert np.abs(errors_k[-len(errors_k) // 4 :]).max() < 0.5


@pytest.mark.parametrize("controller", CONTROLLERS, ids=str)
def test_change_of_feed_is_compensated(controller):
    feeds_mm_s = [[0, 5], [2, 30], [4, 5]]
    changes = {"duration_s": 6, "plant.feed_mm_s": feeds_mm_s, "laser.dead_time_s": 0.05}
    compensated_k, plain_k = (
        np.abs(compute_errors_k(each, changes | {"laser.max_power_w": 5000})[180:])
        for each in (controller, {})
    )
    assert compensated_k.sum() < 0.3 * plain_k.sum()
    assert compensated_k.max() < 0.25 * plain_k.max()


def test_feedforward_alone_reaches_the_setpoint_at_another_feed():
    controller = {"kp": 0, "feedforward": "model", "setpoint_c": 900}
    errors_k = compute_errors_k(controller, {"plant.feed_mm_s": [[0, 10], [3, 17]]})
    assert errors_k[[299, -1]] == pytest.approx(0, abs=3)


@pytest.mark.parametrize("controller", CONTROLLERS, ids=str)
def test_overshoot_after_a_dropout_is_near_the_pi_controllers(controller):
    faults = [{"kind": "power-dropout", "start_s": 2, "end_s": 4}]
    changes = {"faults": faults, "laser": {"dead_time_s": 0.03, "max_power_w": 2500}}
    plain_k = compute_errors_k({}, changes)[400:].max()
    assert compute_errors_k(controller, changes).max() < 1.1 * plain_k


@pytest.mark.parametrize("controller", [{}, {"kind": "fuzzy"}, *CONTROLLERS], ids=str)
def test_restart_after_laser_off_move_is_like_a_cold_start(controller):
    changes = {"program.laser_off_mm": [[20, 50]], "laser.dead_time_s": 0.03}
    errors_k = compute_errors_k(controller, changes)
    assert errors_k[500:].max() < errors_k[:200].max() + 3
    assert np.abs(errors_k[500:700]).sum() < 1.02 * np.abs(errors_k[:200]).sum()


@pytest.mark.parametrize("controller", CONTROLLERS[:3], ids=str)
@pytest.mark.parametrize("hold_mm", [[[70, 71]], [[25, 45]]])
def test_program_feedforward_cancels_a_disturbance_that_it_describes(controller, hold_mm):
    """The steady power is 1477 W, so a loss of 18% needs 324 W more."""
    faults = [{"kind": "power-loss", "start_s": 3.05, "end_s": 4.05, "fraction": 0.18}]
    changes = {"faults": faults, "laser.dead_time_s": 0.05, "program.hold_mm": hold_mm}
    feedforward_w = [[29.9, 1477], [30, 1801], [39.9, 1801], [40, 1477]]
    plain_k, compensated_k = (
        np.abs(compute_errors_k(controller, changes | each)[200:]).max()
        for each in ({}, {"program.feedforward_w": feedforward_w})
    )
    assert compensated_k < 0.1 * plain_k


@pytest.mark.parametrize("controller", CONTROLLERS[:3], ids=str)
def test_program_feedforward_for_the_setpoint_is_not_counted_twice(controller):
    """The set-point is the response to the feed-forward, as in a recipe."""
    program = {"feedforward_w": [[0, 1500], [20, 1450], [30, 900], [40, 1400], [80, 1450]]}
    changes = {"laser.dead_time_s": 0.05, "program": program}
    trace = laserloop.run({"controller": {"kind": "schedule", "power_w": 0}}, changes).trace
    setpoints_c = np.column_stack([trace["position_mm"], trace["temperature_c"]])[5::5].tolist()
    errors_k = compute_errors_k(controller, changes | {"program.setpoint_c": setpoints_c})
    assert np.abs(errors_k[150:]).max() < 15


def test_unstable_feedback_gains_keep_the_model_finite():
    errors_k = compute_errors_k({"kp": 100, "ki": 1e4, "feedforward": "model"}, {"duration_s": 60})
    assert np.isfinite(errors_k).all()


def test_both_kinds_of_feedforward_are_rejected():
    with pytest.raises(laserloop.InputError, match="feedforward_w_k or feedforward"):
        laserloop.load({"controller": {"feedforward": "model", "feedforward_w_k": 1}})
