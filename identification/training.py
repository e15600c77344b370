"""`train`: fitting a plant model to logs, or to a scenario's plant."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.units import ZERO_CELSIUS_K
from ..dataio.logs import Log, LogSource, read_log
from ..plants.anfis.model import AnfisModel
from ..plants.thermal import ThermalPlantSettings
from ..runtime.resolution import resolve_scenario
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sensors.pyrometer import PyrometerSettings
from ..sim.open_loop import IDEAL_LASER, apply_sensor_dynamics
from ..supervision.regressors import select_basis
from .anfis_fit import (
    DEFAULT_SETS,
    AnfisOptions,
    AnfisProblem,
    Structure,
    TrainingResult,
    build_model,
    compute_accuracy,
    compute_residuals,
    predict_temperature,
)
from .datasets import Dataset, simulate_power_steps
from .error_bound import learn_model_error
from .excitation import create_response_error, require_excitation
from .noise import exclude_spikes
from .resampling import create_dataset
from .sources import is_scenario, reject_log_options, resolve_model_source
from .supervisor_fit import build_supervisor_process
lazy from .hot_start import remove_initial_transient
lazy from .selection import select_model

DEFAULT_STEPS = 300
DEFAULT_STEP_S = 3.0
MAX_AMBIENT_C = 2000
MAX_SIMULATED_ROWS = 90_000
"""More steps give more varied rows to select these from."""


def train(
    source: ScenarioSource | LogSource | Sequence[ScenarioSource | LogSource],
    changes: Mapping[str, Any] | None = None,
    *,
    structure: Structure = "memory",
    sets: Sequence[int] | None = None,
    epochs: int = 80,
    steps: int = DEFAULT_STEPS,
    step_s: float = DEFAULT_STEP_S,
    readings: bool = False,
    on_epoch: Callable[[int, float], None] | None = None,
    **options: Any,
) -> TrainingResult:
    """Fit a plant model to logs, or to a scenario's plant under random power steps.

    On logs, cross-validation selects the complexity, from one linear lag to a full ANFIS.

    Parameters
    ----------
    source : str, path-like, mapping, Scenario, Log, or a list of logs
        One scenario, or one or more logs.
    changes : mapping, optional
        Scenario keys to override.
    structure : {"memory", "paper"}, default "memory"
        The inputs of the fuzzy system. "paper" disables the selection.
    sets : pair of int, optional
        Number of fuzzy sets on each of the two inputs. Giving it disables the selection.
    epochs : int, default 80
        Maximum number of epochs.
    steps : int, default 300
        Number of power steps to simulate, for a scenario.
    step_s : float, default 3
        Duration of each simulated step, s.
    readings : bool, default False
        Add the pyrometer's noise to a scenario's temperatures.
    on_epoch : callable, optional
        Called with each epoch's number and its validation error in K.
    **options
        The options of `read_log`.

    Returns
    -------
    TrainingResult
    """
    if structure not in DEFAULT_SETS:
        raise InputError(f"structure: expected {' or '.join(DEFAULT_SETS)}, got {structure!r}")
    if sets is not None and (len(sets) != 2 or min(sets) < 1):
        raise InputError(f"`sets` must be two positive integers, as in 5,5, got {list(sets)}")
    anfis_options = AnfisOptions(structure, sets, epochs, on_epoch)
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if sources and not any(map(is_scenario, sources)):
        if changes or readings or (steps, step_s) != (DEFAULT_STEPS, DEFAULT_STEP_S):
            raise InputError("changes, steps, step_s and readings are valid only for a scenario")
        return _train_on_logs([read_log(log, **options) for log in sources], anfis_options)
    if len(sources) != 1:
        raise InputError(f"source: expected one scenario or only logs, got {len(sources)} sources")
    reject_log_options(options)
    return _train_on_scenario(load(sources[0], changes), steps, step_s, readings, anfis_options)


def _train_on_scenario(
    scenario: Scenario, steps: int, step_s: float, readings: bool, options: AnfisOptions
) -> TrainingResult:
    fitted = simulate_power_steps(scenario, steps, step_s, 0, readings)
    require_excitation([fitted], "train")
    held_out = simulate_power_steps(scenario, max(steps // 3, 5), step_s, 1, readings)
    problem = AnfisProblem([fitted], options, max_row_count=MAX_SIMULATED_ROWS)
    if options.structure == "memory" and problem.bank.weights.sum() <= 0:
        raise create_response_error(fitted)
    training = problem.tune_hyperparameters([fitted], [held_out])[0]
    model = build_model(problem.fields, training.model)
    # The error bound must also cover the short steps that a controller makes.
    datasets = [fitted, held_out] + [
        simulate_power_steps(scenario, steps, max(step_s / n, scenario.period_s), n, readings)
        for n in (10, 30)
    ]
    predictions_c = [predict_temperature(model, dataset) for dataset in datasets]
    plant = resolve_scenario(scenario).plant
    # The model predicts only the viewing spot, so it cannot detect melting at a hotter point.
    detects_melting = np.isfinite(plant.melting_c) and (
        not isinstance(plant, ThermalPlantSettings)
        or (plant.views_hot_spot(step_s) and scenario.pyrometer.views_point)
    )
    model = replace(
        model,
        held_out=compute_accuracy(compute_residuals(model, [held_out]), datasets, predictions_c),
        melting_c=plant.melting_c if detects_melting else None,
        feed_mm_s=plant.feed[0][1] if plant.feed else None,
    )
    return TrainingResult(model, training, [held_out])


def _train_on_logs(logs: list[Log], options: AnfisOptions) -> TrainingResult:
    period_s = min(log.period_s for log in logs)
    datasets = [_filter_power(log, create_dataset(log, period_s)) for log in logs]
    require_excitation(datasets, "train")
    notes = []
    for index, log in enumerate(logs):
        dataset, spike_notes = exclude_spikes(datasets[index])
        datasets[index], start_note = remove_initial_transient(log, dataset)
        notes += [*log.notes, start_note, *spike_notes]
    require_excitation(datasets, "train")
    if not -ZERO_CELSIUS_K < (ambient_c := datasets[0].ambient_c) <= MAX_AMBIENT_C:
        raise InputError(
            f"{logs[0].name}: implies an ambient of {ambient_c:.4g} °C; give `ambient_c`"
        )
    result = select_model(datasets, options)
    return replace(result, model=_add_learned_error(result.model, datasets), notes=notes)


def _add_learned_error(model: AnfisModel, datasets: Sequence[Dataset]) -> AnfisModel:
    """Return `model` with the supervisor's prior, whose bound is the cross-validated one."""
    basis = select_basis(build_supervisor_process(resolve_model_source(model)))
    predictions_c = [predict_temperature(model, dataset) for dataset in datasets]
    learned = learn_model_error(basis, datasets, predictions_c, is_fitted=True)[0]
    learned = replace(
        learned,
        steady_k=max(model.held_out.steady_k, learned.steady_k),
        transient_k_w=model.held_out.transient_k_w,
    )
    return replace(model, format=2, learned_error=learned)


def _filter_power(log: Log, dataset: Dataset) -> Dataset:
    """Filter the power like the readings, so that the model excludes the filter's lag."""
    if not log.options.filtered:
        return dataset
    sensor = PyrometerSettings()
    power_w = apply_sensor_dynamics(dataset.power_w, IDEAL_LASER, sensor, dataset.period_s)
    return replace(dataset, power_w=power_w)
