"""Runs in turn on the scalar loop, which supports every scenario."""

from collections.abc import Collection

from ..scenarios.summary import Summary
from .lane_loop import list_changed_keys
from .resolution import ResolvedScenario
from .result import build_summary
from .simulation import Simulation


class ScalarRunner:
    """Reuses the previous simulation if only the seed differs, because resetting is faster than
    building, and otherwise the previous supervisor if its settings are equal."""

    def __init__(self, analyses: Collection[str]) -> None:
        self._analyses = analyses
        self._previous: Simulation | None = None

    def _prepare_simulation(self, scenario: ResolvedScenario) -> Simulation:
        if (previous := self._previous) is None:
            return Simulation(scenario)
        changed = list_changed_keys(previous.scenario, scenario)
        if changed <= {"seed"} and previous.loop.is_resettable:
            previous.restart_run(scenario)
            return previous
        model, supervisor = scenario.supervisor_plant, previous.loop.supervisor
        if (
            changed.isdisjoint(("supervisor", "laser", "pyrometer", "period_s"))
            and model == previous.scenario.supervisor_plant
            # A twin refers to its own run's plant.
            and not (
                hasattr(model, "build_twin") and model in (scenario.plant, previous.scenario.plant)
            )
            and not scenario.supervisor.is_recorded  # a recording depends on the controller
            and supervisor.is_resettable
        ):
            supervisor.reset()
            return Simulation(scenario, supervisor=supervisor)
        return Simulation(scenario)

    def compute_summary(self, scenario: ResolvedScenario) -> Summary:
        """Run `scenario`, and return the entries of its summary that metrics need."""
        with self._prepare_simulation(scenario) as simulation:
            self._previous = simulation
            simulation.run()
        extras = {"scenario": {"duration_s": scenario.duration_s}}
        return build_summary(simulation, simulation.get_trace(), self._analyses, extras)
