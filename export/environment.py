"""A scenario as a Gymnasium environment, whose agent replaces the controller."""

from collections.abc import Mapping
from copy import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Vector
from ..base.errors import InputError
from ..jit import Block, Buffer, get_compiled_method
from ..runtime.resolution import resolve_scenario
from ..runtime.result import Result
from ..runtime.stepper import Stepper
from ..scenarios.distributions import Distribution
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sim.laser import LaserSettings
from ..sim.signals import Signals

try:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec
except ImportError:
    raise InputError(
        "make_environment requires the gymnasium extra; in the checkout, run: "
        "pip install '.[gymnasium]'"
    ) from None

type Float32Array = NDArray[np.float32]

OBSERVATION_SIZE = 6
MAX_DRAW_ATTEMPTS = 100


def make_environment(
    scenario: ScenarioSource,
    changes: Mapping[str, Any] | None = None,
    *,
    draw: Mapping[str, Mapping[str, float]] | None = None,
) -> LaserEnvironment:
    """Create a Gymnasium environment in which the agent sets the power for each period.

    The action is the total power, from −1 for the laser's minimum to 1 for its maximum. The
    observation is the reading / 1000 °C, the set-point less the reading / 100 K, the accepted
    command on the action's scale, the feed / 10 mm/s, the position / 100 mm, and the alarm. The
    reward is −|set-point − true temperature| × `period_s`, in K·s, or 0 while a program has the
    laser off. An episode is truncated at `duration_s`. It never terminates, since ending early
    would raise the return.

    Parameters
    ----------
    scenario
        A bundled name, a path, a dictionary of scenario keys, or a `Scenario`, with a set-point.
    changes
        New values by dotted key.
    draw
        By dotted key, a distribution from which each episode draws the value, as in a study:
        ``{"plant.absorptivity": {"low": 0.6, "high": 0.8}}``.

    Returns
    -------
    gymnasium.Env
        Its method `result` evaluates the current episode, as `run` does.
    """
    return LaserEnvironment(load(scenario, changes), draw or {})


class _Observer(Block):
    """Computes observation and reward in compiled code, since Python reads signals slowly."""

    signals: Signals
    middle_w: float
    half_range_w: float
    observation: Buffer[Vector]

    def observe_tick(self) -> float:
        """Fill `observation`, and return the reward."""
        signals, observation = self.signals, self.observation
        observation[0] = signals.reading_c / 1000
        observation[1] = (signals.setpoint_c - signals.reading_c) / 100
        observation[2] = (signals.command_w - self.middle_w) / self.half_range_w
        observation[3] = signals.feed_mm_s / 10
        observation[4] = signals.position_mm / 100
        observation[5] = signals.alarm
        error_k = 0.0 if signals.is_laser_off else signals.setpoint_c - signals.temperature_c
        return -abs(error_k) * signals.period_s


class _Episode(Stepper):
    """A Stepper whose input is an action, on the scale of `laser`."""

    def __init__(self, scenario: Scenario, laser: LaserSettings) -> None:
        super().__init__(scenario)
        self.signals = self._simulation.signals
        self._half_range_w = (laser.max_power_w - laser.min_power_w) / 2
        self._middle_w = laser.min_power_w + self._half_range_w
        self.observer = _Observer(
            signals=self.signals,
            middle_w=self._middle_w,
            half_range_w=self._half_range_w,
            observation=np.empty(OBSERVATION_SIZE),
        )
        self.observe_tick = get_compiled_method(self.observer.observe_tick)
        self._remaining_steps = scenario.row_count - 1

    def apply_action(self, action: float) -> bool:
        """Run one tick, and return whether it was the last. The action includes feed-forward."""
        self.step(self._middle_w + self._half_range_w * action - self.signals.feedforward_w)
        self._remaining_steps -= 1
        return not self._remaining_steps


class LaserEnvironment(gymnasium.Env[Float32Array, Float32Array]):
    """The environment that `make_environment` describes."""

    def __init__(self, scenario: Scenario, draw: Mapping[str, Mapping[str, float]]) -> None:
        arguments = {"scenario": scenario, "draw": draw}
        self.spec = EnvSpec(
            "laserloop/Scenario-v0", f"{__name__}:make_environment", kwargs=arguments
        )
        limit = float(np.finfo(np.float32).max)
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self.observation_space = gymnasium.spaces.Box(-limit, limit, (OBSERVATION_SIZE,))

        self._scenario = _fix_nominal_design(scenario) if draw else scenario
        self._distributions = {
            key: Distribution.parse(table, f"draw.{key}") for key, table in draw.items()
        }
        for key, distribution in self._distributions.items():
            for value in (distribution.low, distribution.high, distribution.mean):
                if value is not None:
                    load(self._scenario, {key: value})
        if scenario.controller.setpoint_c is None:
            raise InputError("controller.setpoint_c: is required, since the reward depends on it")
        self._episode: _Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Float32Array, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed
            Seed of the draws and the noise of this episode and the following ones.
        options
            Required by Gymnasium, and unused.

        Returns
        -------
        tuple
            The observation, and an info with the drawn values and the noise's seed, by dotted key.
        """
        super().reset(seed=seed)
        self.close()
        scenario, values = self._draw_scenario()
        noise_seed = int(self.np_random.integers(2**63))
        self._episode = _Episode(replace(scenario, seed=noise_seed), self._scenario.laser)
        self._episode.observe_tick()
        return self._episode.observer.observation.astype(np.float32), values | {"seed": noise_seed}

    def _draw_scenario(self) -> tuple[Scenario, dict[str, Any]]:
        """Draw until the scenario is valid, which truncates a normal distribution to its range."""
        for _ in range(MAX_DRAW_ATTEMPTS):
            values = {
                key: distribution.compute_quantiles(self.np_random.random(1)).item()
                for key, distribution in self._distributions.items()
            }
            try:
                return load(self._scenario, values), values
            except InputError as error:
                reason = str(error)
        raise InputError(f"draw: {MAX_DRAW_ATTEMPTS} successive draws were invalid: {reason}")

    def step(self, action: Float32Array) -> tuple[Float32Array, float, bool, bool, dict[str, Any]]:
        """Hold the power for one period.

        Parameters
        ----------
        action
            The power, as an item of `action_space`.

        Returns
        -------
        tuple
            The observation, the reward, False, whether the episode has ended, and an info with the
            true `temperature_c`.
        """
        episode = self._get_episode()
        is_last = episode.apply_action(float(action[0]))
        reward, info = episode.observe_tick(), {"temperature_c": episode.signals.temperature_c}
        return episode.observer.observation.astype(np.float32), reward, False, is_last, info

    def _get_episode(self) -> _Episode:
        if self._episode is None:
            raise InputError("the environment has no episode yet; call reset()")
        return self._episode

    def result(self) -> Result:
        """Evaluate the current episode.

        Returns
        -------
        Result
            The trace, the summary and the verdict.
        """
        return self._get_episode().result()

    def close(self) -> None:
        """Close the plug-ins of an unfinished episode."""
        if self._episode:
            self._episode.close()


def _fix_nominal_design(scenario: Scenario) -> Scenario:
    """Return `scenario` with a viewing spot and a supervisor's model that no draw changes."""
    resolved = resolve_scenario(scenario)
    return replace(
        scenario,
        plant=scenario.plant.resolve_defaults(resolved.plant),
        nominal=scenario.nominal_plant.resolve_defaults(resolved.nominal_plant),
    )
