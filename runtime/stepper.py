"""`Stepper`: a run that the caller controls one tick at a time."""

import math
import pickle
from collections.abc import Mapping
from copy import deepcopy, replace
from typing import Any, Self

lazy import cloudpickle

from ..base.errors import InputError
from ..scenarios.loading import ScenarioSource, load
from ..sim.clock import to_seconds
from .resolution import resolve_scenario
from .result import Result, build_result
from .simulation import ExternalController, Simulation


class Stepper:
    """A scenario with the caller as its controller: `reset()`, then `step(power_w)` until `done`.

    Laser, plant, sensor, faults, program and supervisor act as in `run`. A copy or an unpickled
    Stepper continues independently from the same state, noise included.

    Parameters
    ----------
    scenario
        A bundled name, a path, a dictionary of scenario keys, or a `Scenario`.
    changes
        New values by dotted key.
    """

    def __init__(self, scenario: ScenarioSource, changes: Mapping[str, Any] | None = None) -> None:
        self.scenario = resolve_scenario(replace(load(scenario, changes), baseline_power_w=None))
        self._last_tick = self.scenario.row_count - 1
        self._start_simulation()

    def _start_simulation(self) -> float:
        self._simulation, self._is_closed = (
            Simulation(self.scenario, controller=ExternalController()),
            False,
        )
        return self._simulation.read_sensor()

    def reset(self, seed: int | None = None) -> float:
        """Restart from the ambient temperature.

        Parameters
        ----------
        seed
            The seed of this run and later ones; by default, the current one.

        Returns
        -------
        float
            The first reading, °C.
        """
        if seed is not None:
            self.scenario = replace(self.scenario, seed=load({"seed": seed}).seed)
        self._simulation.close()
        return self._start_simulation()

    def step(self, power_w: float) -> float:
        """Command a power for one period.

        Parameters
        ----------
        power_w
            The requested power, W.

        Returns
        -------
        float
            The next reading, °C.
        """
        simulation = self._simulation
        if self.done:
            raise InputError("the run is over; call reset(), or give a longer duration_s")
        if self._is_closed:
            raise InputError("the run is closed; call reset()")
        if not math.isfinite(power_w):
            raise InputError(f"power_w: expected a finite number, got {power_w}")
        simulation.apply_power(power_w)
        reading_c = simulation.read_sensor()
        if self.done:
            simulation.apply_power(power_w)  # records the last row
            simulation.close()
        return reading_c

    @property
    def done(self) -> bool:
        """Whether the run has reached `duration_s`."""
        return self._simulation.signals.tick >= self._last_tick

    @property
    def time_s(self) -> float:
        """Time of the latest reading, s."""
        return to_seconds(min(self._simulation.tick, self._last_tick), self.scenario.period_s)

    @property
    def setpoint_c(self) -> float:
        """The current set-point, °C; NaN if the scenario has none."""
        return self._simulation.signals.setpoint_c

    @property
    def position_mm(self) -> float:
        """Position of the beam along its path, mm."""
        return self._simulation.signals.position_mm

    @property
    def command_w(self) -> float:
        """The last command, as the supervisor and the laser's limits accepted it, W."""
        return self._simulation.signals.command_w

    @property
    def accepted_w(self) -> float:
        """`command_w` less the program's feed-forward power, for anti-windup, W."""
        return self._simulation.signals.accepted_w

    @property
    def alarm(self) -> bool:
        """Whether the supervisor's alarm is active."""
        return bool(self._simulation.signals.alarm)

    def result(self) -> Result:
        """Evaluate the run so far.

        Returns
        -------
        Result
            The trace, the summary and the verdict.
        """
        if self._simulation.tick == 0:
            raise InputError("the run has no ticks yet; call step() first")
        return build_result(self._simulation, {"driven_by": "Stepper"})

    def close(self) -> None:
        """Close the plug-ins of an unfinished run. The last step and `reset` do so too."""
        self._is_closed = True
        self._simulation.close()

    def __copy__(self) -> Self:
        return deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        memo[id(self.scenario)] = self.scenario  # it is immutable
        vars(clone).update(deepcopy(vars(self), memo))
        return clone

    def __getstate__(self) -> bytes:
        """Use cloudpickle, since the blocks of plug-ins have classes that are made at run time."""
        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
