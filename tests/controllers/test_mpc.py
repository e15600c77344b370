import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import laserloop
from laserloop.controllers.active_set import ActiveSetSolver
from laserloop.controllers.mpc import design_problem
from laserloop.jit import get_compiled_method

STEPS = [[0, 900], [3, 1000], [5, 850], [7, 1000], [9, 900]]


def run_mpc(changes, **controller):
    scenario = {"pyrometer": {"noise_k": 0}, "controller": {"kind": "mpc", **controller}}
    return laserloop.run(scenario, changes)


def solve_by_nnls(hessian, unconstrained, rows, lower, upper):
    """Solve the program as Lawson and Hanson's least-distance problem."""
    inverse_root = np.linalg.inv(np.linalg.cholesky(hessian).T)
    values = rows @ unconstrained
    matrix = np.column_stack(
        [np.vstack([rows, -rows]) @ inverse_root, np.append(lower - values, values - upper)]
    ).T
    target = np.eye(len(matrix))[-1]
    residual = matrix @ nnls(matrix, target, maxiter=1000)[0] - target
    return unconstrained - inverse_root @ residual[:-1] / residual[-1]


@given(seed=st.integers(0, 2**32), size=st.integers(1, 8), row_count=st.integers(1, 35))
def test_solver_matches_nonnegative_least_squares(seed, size, row_count):
    random = np.random.default_rng(seed)
    root, rows = random.normal(size=(2 * size, size)), random.normal(size=(row_count, size))
    hessian, unconstrained = root.T @ root + 0.1 * np.eye(size), 3 * random.normal(size=size)
    rows[-1] = rows[0]  # linearly dependent rows
    rows /= np.sqrt(np.diag(rows @ np.linalg.solve(hessian, rows.T)))[:, None]
    lower, upper = -random.random(row_count), random.random(row_count)
    solver = ActiveSetSolver.from_gram_matrix(rows @ np.linalg.solve(hessian, rows.T), size)
    solver.values[:], solver.lower[:], solver.upper[:] = rows @ unconstrained, lower, upper
    assert get_compiled_method(solver.solve_program)()
    expected = rows @ solve_by_nnls(hessian, unconstrained, rows, lower, upper)
    assert solver.values == pytest.approx(expected, abs=1e-5)


def test_each_command_solves_the_documented_program():
    """The predictions here are convolutions with the plant's whole pulse response."""
    laser = {"dead_time_s": 0.03, "ramp_w_s": 10000, "min_power_w": 50}
    changes = {"duration_s": 2.5, "laser": laser, "plant.material": {"melting_c": 3000}}
    result = run_mpc(changes, setpoint_c=[[0, 900], [1, 1100], [1.5, 600]])
    model, commands_w = result.scenario.process_model, result.trace["command_w"]
    problem, pulse = design_problem(model, 1.0), model.temperature_pulse
    knots, ages, count = problem.knots, problem.points + 3, len(problem.knots)
    inputs = [np.interp(np.arange(ages[-1] + 1), knots, unit) for unit in np.eye(count)]
    response = np.transpose([np.convolve(each, pulse)[ages] for each in inputs])
    hessian = response.T * problem.weights @ response + problem.moves.T @ problem.moves
    rows = np.vstack([np.eye(count), np.diff(np.eye(count), axis=0, prepend=0)])
    steps_w = 100 * np.diff(knots, prepend=-1)
    for tick in range(1, 200, 3):
        last_w = commands_w[tick - 1]
        held_w = np.append(commands_w[:tick], np.full(ages[-1] + 1, last_w))
        free_c = 20 + np.convolve(held_w, pulse)[tick + ages]
        errors_k = result.trace["setpoint_c"][tick + 1 + ages] - free_c
        unconstrained = np.linalg.solve(hessian, response.T * problem.weights @ errors_k)
        lower = np.append(np.full(count, 50 - last_w), -steps_w)
        upper = np.append(np.full(count, 2000 - last_w), steps_w)
        moves_w = solve_by_nnls(hessian, unconstrained, rows, lower, upper)
        assert commands_w[tick] - last_w == pytest.approx(moves_w[0], abs=0.5), tick
    assert result.trace["command_w"][1:].min() == pytest.approx(50)


@pytest.mark.parametrize("absorptivity", [0.6, 0.8])
def test_tracks_better_than_pi_with_equal_disturbance_response_and_ripple(absorptivity):
    scenario = {
        "duration_s": 15,
        "plant": {"absorptivity": absorptivity},
        "nominal": {"absorptivity": 0.7},
        "laser": {"dead_time_s": 0.05},
        "controller": {"setpoint_c": STEPS},
        "faults": [{"kind": "power-loss", "start_s": 11, "fraction": 0.2}],
    }
    values = []
    for kind in ("mpc", "pid"):
        result = laserloop.run(scenario, {"controller.kind": kind})
        errors_k = (result.trace["temperature_c"] - result.trace["setpoint_c"])[200:1100]
        (loss,) = result.summary["metrics"]["disturbances"]
        values.append([np.abs(errors_k).sum(), loss["iae_k_s"], loss["ripple_w"]])
        assert abs(loss["offset_k"]) < 1
    assert (np.divide(*values) < [0.2, 1.05, 1.05]).all()


def test_preview_anticipates_a_step_and_does_not_count_as_overshoot():
    early, late = (
        run_mpc({"laser.dead_time_s": 0.05}, setpoint_c=[[0, 900], [3, 1200]], preview=preview)
        for preview in (True, False)
    )
    assert early.trace["temperature_c"][299] > 950
    assert late.trace["temperature_c"][305] == pytest.approx(900, abs=0.1)
    assert early.summary["metrics"]["steps"][0]["overshoot_k"] < 3


@pytest.mark.parametrize(
    "changes",
    [
        {"laser.ramp_w_s": 3000},
        {"laser": {"dead_time_s": 0.05, "max_power_w": 4000}, "plant.absorptivity": 0.8},
    ],
    ids=str,
)
def test_maximum_temperature_removes_overshoot(changes):
    unlimited_c, limited_c = (
        run_mpc(changes | {"nominal.absorptivity": 0.7}, max_temperature_c=limit_c).trace[
            "temperature_c"
        ]
        for limit_c in (None, 1102)
    )
    assert limited_c.max() < 1102.1 < unlimited_c.max() - 3
    assert limited_c[-1] == pytest.approx(1100, abs=0.1)


def test_default_maximum_keeps_a_fast_start_from_melting():
    laser = {"dead_time_s": 0.05, "max_power_w": 6000}
    changes = {"laser": laser, "plant.absorptivity": 0.8, "nominal.absorptivity": 0.7}
    temperature_c = run_mpc(changes, setpoint_c=1350).trace["temperature_c"]
    assert temperature_c.max() < 1451
    assert temperature_c[-1] == pytest.approx(1350, abs=0.1)


def test_maximum_below_setpoint_is_held_with_a_warning():
    result = run_mpc({}, max_temperature_c=1000)
    assert result.trace["temperature_c"][-1] == pytest.approx(1000, abs=0.1)
    assert "max_temperature_c = 1000 is below" in result.summary["warnings"][0]


def test_program_limits_the_plan_and_constant_feedforward_is_not_counted_twice():
    setpoints_c = [[0, 900], [3, 1100]]
    expected_w = run_mpc({"laser.max_power_w": 1700}, setpoint_c=setpoints_c).trace["command_w"]
    program = {"max_power_w": [[0, 1700]], "feedforward_w": 1400}
    trace = run_mpc({"program": program}, setpoint_c=setpoints_c).trace
    assert trace["command_w"] == pytest.approx(expected_w, abs=1e-3)


@pytest.mark.parametrize("speed", [0.3, 2])
def test_speed_sets_the_peak_sensitivity(speed):
    scenario = {"controller": {"kind": "mpc", "speed": speed}, "laser": {"dead_time_s": 0.05}}
    peak = laserloop.linearise(scenario).margins["peak_sensitivity"]
    assert peak == pytest.approx(1 + 0.55 * speed, rel=0.02)
