"""The search of `tune`: its goal, the parameter ranges, and differential evolution over them."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
from pydantic import Field
lazy from scipy.optimize import Bounds, differential_evolution

from ..base.arrays import Array
from ..base.errors import InputError, suggest_choice
from ..base.settings import Settings
from ..controllers import PidSettings
from ..controllers.step_filter import limit_overshoot_k
from ..scenarios.schema import Scenario
from ..sim.controller import ControllerSettings

POPULATION_SIZE = 24

SAFETY_FACTORS = frozendict(overshoot_k=0.95, ripple_w=0.95, peak_sensitivity=0.995)
"""The search scales each limit by this, so that the result also meets it on other seeds."""

PENALTY_WEIGHT = 5
FAILURE_COST = 1e6


class TuningGoal(Settings):
    """The constraints and the evaluation budget of a tuning."""

    max_overshoot_k: float | None = Field(
        None,
        gt=0,
        description="Maximum overshoot, K; "
        "default: expect.max_overshoot_k, or 2.5% of the rise to the set-point and at most half "
        "the margin to melting",
    )
    max_ripple_w: float | None = Field(
        None,
        gt=0,
        description="Maximum power ripple, W rms; "
        "default: expect.max_ripple_w, or 1.5% of laser.max_power_w",
    )
    max_sensitivity: float = Field(
        1.7, gt=1, description="Maximum peak of the sensitivity function"
    )
    evaluations: int = Field(
        600,
        ge=2 * POPULATION_SIZE,
        le=1_000_000,
        description=f"Maximum number of parameter sets, evaluated {POPULATION_SIZE} at a time",
    )
    vary: dict[str, tuple[float, float] | None] = Field(
        {}, description="Controller keys to tune, each with [low, high]; default: its gains"
    )

    def resolve_limits(self, scenario: Scenario) -> dict[str, float]:
        """Return the upper limit of each constrained metric, with defaults from `scenario`."""
        overshoot_k, ripple_w = scenario.expect.max_overshoot_k, scenario.expect.max_ripple_w
        if overshoot_k is None:
            setpoint_c = max(value for _, value in scenario.controller.setpoint_c or ())
            rise_k = setpoint_c - scenario.plant.ambient_c
            overshoot_k = limit_overshoot_k(scenario.plant, rise_k, 0.025)
        if ripple_w is None:
            ripple_w = 0.015 * scenario.laser.max_power_w
        return {
            "overshoot_k": self.max_overshoot_k or max(overshoot_k, 0.01),
            "ripple_w": self.max_ripple_w or max(ripple_w, 0.01),
            "peak_sensitivity": self.max_sensitivity,
        }


def apply_parameters(
    controller: ControllerSettings, parameters: Mapping[str, float]
) -> ControllerSettings:
    """Return a validated copy of the resolved `controller`, with `parameters`."""
    data = dict(controller)
    if isinstance(controller, PidSettings):  # resolving converted the times to gains
        data |= {gain: None for key, gain in (("ti_s", "ki"), ("td_s", "kd")) if key in parameters}
    return type(controller).parse(data | dict(parameters), "controller")


def resolve_ranges(
    controller: ControllerSettings, goal: TuningGoal
) -> dict[str, tuple[float, float]]:
    """Return the validated range of each key to tune."""
    defaults, keys, ranges = controller.get_tuning_ranges(), type(controller).model_fields, {}
    for key, given in (goal.vary or defaults).items():
        if key not in keys:
            raise InputError(f"vary {key}: unknown key; {suggest_choice(key, keys)}")
        if key == "setpoint_c":
            raise InputError("vary setpoint_c: the set-point is the target, not a parameter")
        if (bounds := given or defaults.get(key)) is None:
            raise InputError(f"vary {key}: has no default range; give a range from low to high")
        if not bounds[0] < bounds[1]:
            raise InputError(
                f"vary {key}: give a range from low to high, got {bounds[0]:g} to {bounds[1]:g}"
            )
        ranges[key] = bounds
    if not ranges:
        raise InputError(
            f"the {controller.kind} controller has no gains to tune; name keys to vary"
        )
    for index in (0, 1):
        apply_parameters(controller, {key: bounds[index] for key, bounds in ranges.items()})
    return ranges


def narrow_ranges(
    ranges: Mapping[str, tuple[float, float]], parameters: Mapping[str, float]
) -> dict[str, tuple[float, float]]:
    """Return `ranges`, with each one above 0 limited to a factor of 2 about its parameter."""
    return {
        key: (max(low, parameters[key] / 2), min(high, 2 * parameters[key]))
        if low > 0
        else (low, high)
        for key, (low, high) in ranges.items()
    }


def search_parameters(
    evaluate: Callable[[list[dict[str, float]]], Iterable[dict[str, float] | InputError]],
    initial: Mapping[str, Any],
    ranges: Mapping[str, tuple[float, float]],
    limits: Mapping[str, float],
    max_evaluations: int,
    on_evaluation: Callable[[int], None] | None = None,
) -> dict[str, float]:
    """Return the parameters that minimise "iae_k_s" within `limits`. `initial` is a candidate.

    `evaluate` returns the metrics of each parameter set of a generation, which share vector lanes.
    """
    counter = count(1)

    def decode_parameters(position: Iterable[float]) -> dict[str, float]:
        """Map the unit cube to `ranges`; a range above 0 has a logarithmic scale."""
        parameters = {}
        for (key, (low, high)), x in zip(ranges.items(), position, strict=True):
            value = low * (high / low) ** x if low > 0 else low + (high - low) * x
            parameters[key] = min(max(float(f"{value:.4g}"), low), high)
        return parameters

    def encode_parameter(value: Any, low: float, high: float) -> float:
        if not isinstance(value, int | float) or not low <= value <= high:
            return 0.5
        return math.log(value / low, high / low) if low > 0 else (value - low) / (high - low)

    def compute_cost(metrics: dict[str, float] | Exception) -> float:
        if on_evaluation:
            on_evaluation(next(counter))
        if isinstance(metrics, Exception):  # for example, the controller's output is not finite
            return FAILURE_COST
        ratios = [metrics[key] / (SAFETY_FACTORS[key] * limit) for key, limit in limits.items()]
        violation = sum(min(ratio, 1e3) - 1 for ratio in ratios if ratio > 1)
        # With the step, a candidate within the limits wins over one that exceeds them slightly.
        violation += any(metrics[key] > limit for key, limit in limits.items())
        return math.log(metrics["iae_k_s"] + 1e-9) + PENALTY_WEIGHT * violation

    def compute_costs(positions: Array) -> Array:
        candidates = evaluate([decode_parameters(position) for position in positions.T.tolist()])
        return np.array([compute_cost(metrics) for metrics in candidates])

    random = np.random.default_rng(0)
    strata = random.permuted(np.tile(np.arange(POPULATION_SIZE), (len(ranges), 1)), axis=1).T
    population = (strata + 0.5) / POPULATION_SIZE  # a Latin hypercube
    population[0] = [encode_parameter(initial[key], *bounds) for key, bounds in ranges.items()]
    optimum = differential_evolution(
        compute_costs,
        Bounds(np.zeros(len(ranges)), np.ones(len(ranges))),
        init=population,
        maxiter=max_evaluations // POPULATION_SIZE - 1,
        tol=0,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=random,
    )
    return decode_parameters(optimum.x)
