"""Fitting the Green's plant and the volume plant to logs, and selecting one of them."""

import math
from copy import copy, replace

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.units import MM
from ..physics.grades import STANDARD
from ..plants.thermal import ThermalPlantSettings
from ..scenarios.loading import load
from ..scenarios.schema import Scenario
from ..sim.open_loop import simulate_open_loop
from ..sim.process_model import ProcessModel
from .plant_estimates import (
    scale_curve,
    select_lag,
)
from .plant_fit import Parameter, PlantFit, PlantProblem

LINEAR_KIND, NONLINEAR_KIND = "green", "volume"
MAX_READINGS = 20_000
SIMULATED_SETTLING_TIMES, MIN_SIMULATED_READINGS = 12, 1000
"""A simulated plant is fitted to this much of each log. Its own error limits a longer fit."""

MAX_CORRECTIONS = 5
CONVERGENCE_FRACTION = 0.1
DIFFERENCE_STEPS = {
    Parameter.ABSORPTIVITY: -0.03,  # relative, and downward so that it stays at most 1
    Parameter.LOG_DIFFUSIVITY: 0.08,
    Parameter.SPOT_SHIFT: 0.3,
}
MIN_ABSORPTIVITY = 1e-3
VOLUME_SHAPE_ERROR, VOLUME_GAIN_ERROR = 0.005, 0.015
"""The discretisation error of the volume plant's rise: the rms fraction that no gain corrects, and
the fraction that the absorptivity absorbs."""


def select_plant(
    problem: PlantProblem, unresolved: Scenario, process: ProcessModel
) -> tuple[PlantProblem, PlantFit, str]:
    """Return the fit of the scenario's kind of plant, or of the volume plant if it is better."""
    kind, lag_ticks = problem.plant.kind, unresolved.laser.lag_s / unresolved.period_s
    problem = problem.truncate_readings(MAX_READINGS)
    fit = _fit_linear_plant(problem, lag_ticks)
    reading_count = max(SIMULATED_SETTLING_TIMES * process.settling_ticks, MIN_SIMULATED_READINGS)
    excerpt = problem.truncate_readings(reading_count)
    rms_k = excerpt.compute_rms_k(fit.values)
    if kind == LINEAR_KIND and not unresolved.pyrometer.views_point:
        problem, fit = _fit_simulated_plant(excerpt, fit, unresolved, kind, lag_ticks)
        rms_k = problem.compute_rms_k(fit.values)
    assert isinstance(unresolved.plant, ThermalPlantSettings)
    is_nonlinear = unresolved.plant.material.needs_working_temperature
    is_misfit = problem.compute_statistics(fit).variance_inflation > 1
    if kind == NONLINEAR_KIND or (is_misfit and is_nonlinear):
        volume, volume_fit = _fit_simulated_plant(
            excerpt, fit, unresolved, NONLINEAR_KIND, lag_ticks
        )
        if kind == NONLINEAR_KIND or volume.compute_rms_k(volume_fit.values) < rms_k:
            return volume, volume_fit, NONLINEAR_KIND
    return problem, fit, kind


def _fit_linear_plant(problem: PlantProblem, default_lag_ticks: float) -> PlantFit:
    values = np.array([problem.plant.max_absorptivity, 0, 0, default_lag_ticks, 0])
    free = [Parameter.ABSORPTIVITY, Parameter.LOG_DIFFUSIVITY, Parameter.DEAD_TICKS]
    free += [Parameter.SPOT_SHIFT] if problem.spot_sigma_mm else []
    for _ in range(2):
        fit = problem.fit_parameters(problem.find_whole_delay(values), free)
        values = fit.values
        problem.update_weights(fit)
    problem.exclude_range_limits(values)
    fit = select_lag(problem, fit, default_lag_ticks)
    problem.update_weights(fit)
    return problem.fit_parameters(fit.values, fit.free)


def _fit_simulated_plant(
    linear_problem: PlantProblem,
    fit: PlantFit,
    unresolved: Scenario,
    kind: str,
    default_lag_ticks: float,
) -> tuple[PlantProblem, PlantFit]:
    """Alternate between simulating plant `kind` and sensor, and refitting the surrogate."""
    problem = copy(linear_problem)
    if kind == NONLINEAR_KIND:
        rises_k = np.concatenate([dataset.rise_k for dataset in problem.datasets])
        problem.plant_error_k = VOLUME_SHAPE_ERROR * math.sqrt(np.nanmean(rises_k**2))
        problem.gain_error = VOLUME_GAIN_ERROR
    # The linear fit biases the diffusivity and the spot, so start from the scenario's.
    values, free = fit.values.copy(), fit.free
    values[[Parameter.LOG_DIFFUSIVITY, Parameter.SPOT_SHIFT]] = 0
    values = problem.fit_parameters(values, [Parameter.ABSORPTIVITY]).values

    def simulate_rises(trial: Array) -> list[Array]:
        plant = apply_plant_values(unresolved, problem, trial, kind).plant
        laser, period_s, rises_k = problem.get_laser(trial), problem.period_s, []
        for dataset, sensor in zip(problem.datasets, problem.sensors, strict=True):
            plant = replace(plant, ambient_c=dataset.ambient_c)
            for reason in plant.check_run_limits(period_s, len(dataset.power_w)).values():
                raise InputError(f"cannot calibrate on {dataset.name}: {reason}")
            reading_c = simulate_open_loop(plant, dataset.power_w, period_s, laser, sensor)[1]
            rises_k.append(reading_c - dataset.ambient_c)
        return rises_k

    for iteration in range(MAX_CORRECTIONS):
        values[Parameter.ABSORPTIVITY] = min(values[Parameter.ABSORPTIVITY], 1)
        # The first correction only brings the estimate close, and later ones reuse the slopes.
        steps = {p: step for p, step in DIFFERENCE_STEPS.items() if iteration == 1 and p in free}
        if Parameter.ABSORPTIVITY in steps:
            steps[Parameter.ABSORPTIVITY] *= values[Parameter.ABSORPTIVITY]
        problem.correct_surrogate(values, simulate_rises, steps)
        previous_sum_of_squares = np.sum(problem.compute_residuals(values) ** 2)
        if iteration:
            fit = select_lag(problem, replace(fit, values=values, free=free), default_lag_ticks)
            problem.update_weights(fit)
            if fit.sum_of_squares > (1 - CONVERGENCE_FRACTION) * previous_sum_of_squares:
                break
        else:
            fit = problem.fit_parameters(values, [Parameter.ABSORPTIVITY])
        values = fit.values.copy()
    return problem, problem.fit_parameters(fit.values, fit.free)


def apply_plant_values(
    unresolved: Scenario, problem: PlantProblem, values: Array, kind: str
) -> Scenario:
    """Return the scenario with a plant of `kind` that has the parameter `values`."""
    plant, absorptivity = problem.plant, values[Parameter.ABSORPTIVITY]
    if not MIN_ABSORPTIVITY < absorptivity <= 1:
        raise InputError(
            f"cannot calibrate: the logs need an absorptivity of {absorptivity:.3g}; "
            "check the power's unit, and the scenario's material, beam and feed"
        )

    material, factor = plant.material, math.exp(-values[Parameter.LOG_DIFFUSIVITY])
    density = material.density_kg_m3 or material.grade.density_kg_m3
    specific_heat = plant.conduction.heat_capacity / density
    if kind == LINEAR_KIND:
        properties = {
            "conductivity_w_m_k": scale_curve(plant.conduction.conductivity, 1),
            "specific_heat_j_kg_k": scale_curve(specific_heat, factor),
        }
    elif material.specific_heat_j_kg_k or material.grade is STANDARD:
        curve = material.specific_heat_j_kg_k or specific_heat
        properties = {"specific_heat_j_kg_k": scale_curve(curve, factor)}
    else:
        # Only ρ·cp matters, and scaling ρ keeps the grade's curve of cp.
        properties = {"density_kg_m3": scale_curve(density, factor)}
    table = unresolved.plant.dump_non_defaults() | {
        "kind": kind,
        "absorptivity": scale_curve(
            plant.model_dump()["absorptivity"], absorptivity / plant.max_absorptivity
        ),
        "spot_mm": [
            scale_curve(problem.get_spot_x_mm(values[Parameter.SPOT_SHIFT]), 1),
            scale_curve(plant.spot[1] / MM, 1),
        ],
    }
    overrides = {f"plant.material.{key}": value for key, value in properties.items()}
    return load(unresolved, {"plant": table, **overrides})
