import pickle
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import laserloop
from laserloop.export.environment import make_environment

DRAW = {"plant.absorptivity": {"low": 0.5, "high": 0.9}}


def run_episode(environment, seed, get_action=lambda observation: [0.0]):
    observation, info = environment.reset(seed=seed)
    observations, rewards, is_truncated = [observation], [], False
    while not is_truncated:
        observation, reward, is_terminated, is_truncated, _ = environment.step(
            get_action(observation)
        )
        assert not is_terminated
        observations.append(observation)
        rewards.append(reward)
    return np.array(observations), np.array(rewards), info


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [None, DRAW])
def test_environment_passes_check_env(draw):
    check_env(make_environment("power-loss", draw=draw))


def test_episode_equals_run_with_same_commands_and_drawn_values():
    scenario = {
        "duration_s": 1,
        "laser": {"min_power_w": 200, "max_power_w": 1800},
        "plant": {"spot_mm": [-3, 0]},
        "controller": {"kind": "schedule", "power_w": 1400, "setpoint_c": [[0, 900], [0.5, 700]]},
    }
    environment = make_environment(scenario, draw=DRAW)
    observations, rewards, info = run_episode(environment, 3, lambda observation: [0.5])
    trace = laserloop.run(scenario, info | {"nominal.absorptivity": 0.7}).trace
    errors_k = trace["setpoint_c"] - trace["temperature_c"]
    assert rewards == pytest.approx(-0.01 * np.abs(errors_k[1:]))
    expected = [
        trace["filtered_c"] / 1000,
        (trace["setpoint_c"] - trace["filtered_c"]) / 100,
        np.r_[-1.25, np.full(100, 0.5)],
        np.ones(101),
        trace["time_s"] / 10,
        trace["alarm"],
    ]
    assert observations == pytest.approx(np.transpose(expected), abs=1e-6)
    assert environment.result().trace["model_c"] == pytest.approx(trace["model_c"])


def test_action_is_total_power_and_laser_off_move_is_free():
    program = {"feedforward_w": 1500, "laser_off_mm": [[0.45, 0.75]]}
    environment = make_environment({"duration_s": 0.1, "program": program})
    rewards = run_episode(environment, 0)[1]
    assert list(environment.result().trace["command_w"][:10]) == [1000] * 5 + [0] * 3 + [1000] * 2
    assert list(np.flatnonzero(rewards == 0)) == [4, 5, 6]


def test_copy_continues_independently():
    environment = make_environment({})
    environment.reset(seed=0)
    copies = [environment, deepcopy(environment), pickle.loads(pickle.dumps(environment))]
    assert len({each.step([0.5])[0].tobytes() for each in copies}) == 1


def test_seed_determines_sequence_of_different_episodes():
    environment = make_environment({"duration_s": 0.1}, draw=DRAW)
    first, second, first_again, second_again = (
        run_episode(environment, seed)[0] for seed in (7, None, 7, None)
    )
    assert (first == first_again).all()
    assert (second == second_again).all()
    assert (first[:, 0] != second[:, 0]).all()


def test_normal_draws_are_truncated_to_valid_range():
    environment = make_environment({}, draw={"plant.absorptivity": {"mean": 1, "sigma": 0.1}})
    assert all(environment.reset(seed=seed)[1]["plant.absorptivity"] < 1 for seed in range(8))


def test_vector_environment_restarts_episodes():
    environments = gymnasium.make_vec(make_environment({"duration_s": 0.02}).spec, 2)
    environments.reset(seed=0)
    truncations = [environments.step(np.zeros((2, 1)))[3].all() for _ in range(5)]
    assert truncations == [False, True, False, False, True]


@pytest.mark.parametrize(
    ("scenario", "draw", "message"),
    [
        ("power-steps", None, "setpoint_c: is required"),
        ({}, {"plant.absorbtivity": {"low": 0.5, "high": 1}}, "did you mean absorptivity"),
        ({}, {"plant.absorptivity": {"low": 0.5, "high": 2}}, "plant.absorptivity.* 2"),
        ({}, {"plant.absorptivity": {"low": 0.5}}, "draw.plant.absorptivity.* low and high"),
    ],
)
def test_invalid_arguments_are_rejected(scenario, draw, message):
    with pytest.raises(laserloop.InputError, match=message):
        make_environment(scenario, draw=draw)
