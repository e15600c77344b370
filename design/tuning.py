"""`tune`: the controller parameters that minimise the IAE within limits.

The search uses a few seeds. Its result is then validated on other seeds.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..controllers import PidSettings
from ..plants import VolumeSettings
from ..runtime.batch import BatchRunner
from ..runtime.resolution import ResolvedScenario, resolve_scenario
from ..runtime.variants import Run
from ..scenarios.expectations import ExpectationSettings
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.metric_registry import METRICS
from ..scenarios.schema import Scenario
from ..sim.controller import ControllerSettings, HasTransferFunction
from .margins import compute_loop_response
from .operating_points import (
    OperatingPoint,
    find_operating_points,
    format_limitations,
    run_without_checks,
)
from .search import TuningGoal, apply_parameters, narrow_ranges, resolve_ranges, search_parameters
from .textbook_rules import compute_textbook_gains

__all__ = ["Tuning", "TuningGoal", "tune", "tune_controller"]

SEARCH_SEEDS, VALIDATION_SEEDS = range(10), range(1000, 1040)
VOLUME_VALIDATION_SEEDS = VALIDATION_SEEDS[:3]
MAX_VOLUME_EVALUATIONS = 120
TEXTBOOK_KEYS = frozendict(kd=0.0, setpoint_weight=1.0, step_filter_s=None)


@dataclass(frozen=True, repr=False)
class Tuning:
    """The result of `tune`.

    Attributes
    ----------
    scenario : Scenario
        The first scenario, with the tuned controller.
    parameters : dict
        The tuned value of each controller key that was varied.
    limits : dict
        The upper limits on `overshoot_k`, `ripple_w` and `peak_sensitivity`.
    candidates : dict
        The metrics on the validation seeds of the "tuned" and "initial" controllers and, for a
        PID, of two textbook rules.
    notes : list of str
        How the method was adapted to the controller or the plant.
    warnings : list of str
        The warnings of a run of each scenario with the tuned controller, and the limitations of
        the linear analysis.
    """

    scenario: Scenario
    parameters: dict[str, float]
    limits: dict[str, float]
    candidates: dict[str, dict[str, float]]
    notes: list[str]
    warnings: list[str]

    def find_violations(self, candidate: str = "tuned") -> list[str]:
        """Return the keys of `limits` that `candidate` exceeds."""
        metrics = self.candidates[candidate]
        return [key for key, limit in self.limits.items() if metrics[key] > limit]

    @property
    def passed(self) -> bool:
        """Whether the tuned controller meets every limit."""
        return not self.find_violations()

    def industrial(self, span_k: float | None = None) -> dict[str, float | None] | None:
        """Convert the PID gains to the parameters of a panel controller.

        Parameters
        ----------
        span_k : float, optional
            The controller's input span, K. The default is the pyrometer's range.

        Returns
        -------
        dict or None
            `proportional_band_k`, `proportional_band_percent` (None without a span), `ti_s` (None
            without an integral term) and `td_s`. None unless the controller is a PID with kp > 0.
        """
        if span_k is not None and not 0 < span_k < math.inf:
            raise InputError(f"span_k: must be a finite number above 0, got {span_k:g}")
        pid, (min_c, max_c) = self.scenario.controller, self.scenario.pyrometer.range_c
        if not isinstance(pid, PidSettings) or not pid.kp:
            return None
        band_k, span_k = self.scenario.laser.max_power_w / pid.kp, span_k or max_c - min_c
        return {
            "proportional_band_k": band_k,
            "proportional_band_percent": 100 * band_k / span_k if math.isfinite(span_k) else None,
            "ti_s": pid.kp / pid.ki if pid.ki else pid.ti_s,
            "td_s": pid.td_s or (pid.kd or 0.0) / pid.kp,
        }


@dataclass(frozen=True)
class _Case:
    """A resolved scenario and its operating points, which are empty without a linear form."""

    scenario: ResolvedScenario
    points: Sequence[OperatingPoint]

    @staticmethod
    def from_scenario(scenario: ResolvedScenario) -> _Case:
        if not isinstance(scenario.controller, HasTransferFunction):
            return _Case(scenario, ())
        return _Case(scenario, find_operating_points(run_without_checks(scenario)))

    def create_surrogate(self) -> _Case:
        """Return the case with each volume plant replaced by its Green's function."""
        plants = {
            key: replace(plant.create_surrogate(), feed_mm_s=plant.feed_mm_s)
            for key in ("plant", "nominal")
            if isinstance(plant := getattr(self.scenario, key), VolumeSettings)
        }
        return _Case(replace(self.scenario, **plants), self.points)

    def compute_peak_sensitivity(self, controller: ControllerSettings) -> float:
        """Return the maximum over the points: infinity if unstable, NaN if there are none."""
        if not isinstance(controller, HasTransferFunction):
            return math.nan
        transfer = controller.get_transfer_function(self.scenario.process_model)
        loops = [compute_loop_response(point, transfer) for point in self.points]
        peaks = [loop.peak_sensitivity if loop.is_stable else math.inf for loop in loops]
        return max(peaks, default=math.nan)


def _replace_controller[S: Scenario](scenario: S, controller: ControllerSettings) -> S:
    """Return `scenario` with `controller` but its own set-point, and without expectations."""
    own = scenario.controller
    controller = replace(
        controller, setpoint_c=own.setpoint_c, setpoint_interpolation=own.setpoint_interpolation
    )
    return scenario.model_copy(update={"controller": controller, "expect": ExpectationSettings()})


def _evaluate_controllers(
    cases: Sequence[_Case],
    controllers: Sequence[ControllerSettings],
    seeds: range,
    runner: BatchRunner,
) -> list[dict[str, float] | InputError]:
    """Return medians over `seeds`: summed over `cases` for the IAE, otherwise their maximum."""
    peaks = np.empty((len(cases), len(controllers)))
    errors: dict[int, InputError] = {}

    def iterate_runs() -> Iterator[Run]:
        for case_index, case in enumerate(cases):
            for index, controller in enumerate(controllers):
                scenario = _replace_controller(case.scenario, controller)
                yield from [(scenario, (scenario.seed + offset) % 2**63) for offset in seeds]
                try:  # meanwhile, other threads simulate
                    peaks[case_index, index] = case.compute_peak_sensitivity(controller)
                except InputError as error:
                    errors[index] = error

    rows = list(runner.compute_rows(iterate_runs()))
    for run, row in enumerate(rows):
        if isinstance(row, Exception):
            if not isinstance(row, InputError):
                raise row
            errors[run // len(seeds) % len(controllers)], rows[run] = row, [math.nan] * len(METRICS)
    values = np.median(np.array(rows).reshape(*peaks.shape, len(seeds), -1), axis=2)
    medians = dict(zip(METRICS, np.moveaxis(values, -1, 0), strict=True))
    metrics = {key: np.nansum(medians[key], axis=0) for key in ("iae_k_s", "fault_iae_k_s")}
    metrics["fault_iae_k_s"][np.isnan(medians["fault_iae_k_s"]).all(axis=0)] = math.nan
    metrics |= {key: medians[key].max(axis=0) for key in ("settling_s", "overshoot_k", "ripple_w")}
    metrics["peak_sensitivity"] = np.fmax.reduce(peaks)
    return [
        errors.get(index) or {key: float(column[index]) for key, column in metrics.items()}
        for index in range(len(controllers))
    ]


def _search_controller(
    scenarios: Sequence[ResolvedScenario],
    goal: TuningGoal,
    on_evaluation: Callable[[int], None] | None = None,
) -> tuple[dict[str, float], list[_Case], BatchRunner]:
    """Return the best parameters for the first scenario's controller, the cases and the runner."""
    initial = scenarios[0].controller
    ranges = resolve_ranges(initial, goal)
    cases = [_Case.from_scenario(_replace_controller(each, initial)) for each in scenarios]
    if not isinstance(initial, HasTransferFunction):
        for each in scenarios:
            laser = replace(each.laser, dead_time_s=each.laser.dead_time_s + each.period_s)
            cases.append(_Case(replace(each, laser=laser), ()))
    surrogates = [case.create_surrogate() for case in cases]

    runner = BatchRunner(run_count=goal.evaluations * len(cases) * len(SEARCH_SEEDS))

    def evaluate(
        cases: list[_Case], seeds: range, candidates: list[dict[str, float]]
    ) -> list[dict[str, float] | InputError]:
        controllers, errors = [], {}
        for index, parameters in enumerate(candidates):
            try:
                controllers.append(apply_parameters(initial, parameters))
            except InputError as error:
                controllers.append(initial)
                errors[index] = error
        results = _evaluate_controllers(cases, controllers, seeds, runner)
        return [errors.get(index, metrics) for index, metrics in enumerate(results)]

    limits = goal.resolve_limits(scenarios[0])
    evaluate_surrogates = partial(evaluate, surrogates, SEARCH_SEEDS)
    parameters = search_parameters(
        evaluate_surrogates, dict(initial), ranges, limits, goal.evaluations, on_evaluation
    )
    if any(isinstance(each.plant, VolumeSettings) for each in scenarios):
        evaluate_plants = partial(evaluate, cases, SEARCH_SEEDS[:1])
        (metrics,) = evaluate_plants([parameters])
        # The sensitivity is that of the volume plant in both searches.
        if isinstance(metrics, InputError) or any(
            metrics[key] > limits[key] for key in ("overshoot_k", "ripple_w")
        ):
            count = min(goal.evaluations, MAX_VOLUME_EVALUATIONS)
            ranges = narrow_ranges(ranges, parameters)
            parameters = search_parameters(evaluate_plants, parameters, ranges, limits, count)
    return parameters, cases, runner


def tune_controller(scenario: ResolvedScenario, goal: TuningGoal) -> ControllerSettings:
    """Return the tuned controller of a resolved scenario, without validating it."""
    if scenario.controller.setpoint_c is None:
        raise InputError("tune: requires a controller with a set-point")
    return apply_parameters(scenario.controller, _search_controller([scenario], goal)[0])


def tune(
    scenario: ScenarioSource | Sequence[ScenarioSource],
    changes: Mapping[str, Any] | None = None,
    *,
    on_evaluation: Callable[[int], None] | None = None,
    **goal: Any,
) -> Tuning:
    """Minimise a controller's IAE within limits on overshoot, ripple and peak sensitivity.

    Parameters
    ----------
    scenario : str, path, mapping or Scenario, or a list of them
        The first scenario supplies the controller and the default limits. The IAE is summed over
        all the scenarios, each with its own set-point.
    changes : mapping, optional
        New values by dotted key, applied to every scenario.
    on_evaluation : callable, optional
        Called with the number of evaluations so far.
    **goal
        max_overshoot_k : float, optional
            The limit on the overshoot, K. Default: `expect.max_overshoot_k`, or 2.5% of the rise
            to the set-point and at most half the margin to melting.
        max_ripple_w : float, optional
            The limit on the power ripple, W rms. Default: `expect.max_ripple_w`, or 1.5% of
            `laser.max_power_w`.
        max_sensitivity : float, default 1.7
            The limit on the peak sensitivity, at every operating point.
        evaluations : int, default 600
            The maximum number of parameter sets.
        vary : dict, optional
            Controller keys, each with (low, high) or None for its default range.
            Default: the controller's gains.

    Returns
    -------
    Tuning
        The tuned scenario, and its metrics on seeds that the search did not use.
    """
    sources: list[Any] = list(scenario) if isinstance(scenario, list | tuple) else [scenario]
    tuning_goal, unresolved = TuningGoal.parse(goal), [load(each, changes) for each in sources]
    if not unresolved:
        raise InputError("scenario: expected at least one scenario, got an empty list")
    if any(each.controller.setpoint_c is None for each in unresolved):
        raise InputError("controller.setpoint_c: tuning requires a set-point in every scenario")
    scenarios = [resolve_scenario(each) for each in unresolved]
    parameters, cases, runner = _search_controller(scenarios, tuning_goal, on_evaluation)

    initial, notes, seeds = scenarios[0].controller, [], VALIDATION_SEEDS
    if not isinstance(initial, HasTransferFunction):
        notes.append(
            "This controller has no linear form, so max_sensitivity does not apply. Instead it "
            "must also meet the other limits with one more period of dead time."
        )
    if any(isinstance(each.plant, VolumeSettings) for each in scenarios):
        seeds = VOLUME_VALIDATION_SEEDS
        notes.append(
            "The search began on the volume plant's Green's function. The peak sensitivity and "
            "the validation are of the volume plant itself."
        )
    tuned = apply_parameters(initial, parameters)
    controllers = {"tuned": tuned, "initial": initial}
    if isinstance(initial, PidSettings):
        for name, gains in compute_textbook_gains(scenarios[0].process_model).items():
            controllers[name] = replace(initial, **gains, **TEXTBOOK_KEYS)

    candidates = {}
    results = _evaluate_controllers(cases, list(controllers.values()), seeds, runner)
    for name, metrics in zip(controllers, results, strict=True):
        if isinstance(metrics, InputError):
            raise metrics
        candidates[name] = metrics

    warnings = []
    for number, (each, case) in enumerate(zip(unresolved, cases, strict=False), 1):
        result = run_without_checks(_replace_controller(each, tuned))
        prefix = f"Scenario {number}: " if len(unresolved) > 1 else ""
        limitations = format_limitations(case.scenario, case.points) if case.points else []
        warnings += [prefix + warning for warning in result.summary["warnings"] + limitations]
    return Tuning(
        scenario=replace(unresolved[0], controller=tuned),
        parameters=parameters,
        limits=tuning_goal.resolve_limits(scenarios[0]),
        candidates=candidates,
        notes=notes,
        warnings=warnings,
    )
