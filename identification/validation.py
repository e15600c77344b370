"""`validate`: comparing a model's open-loop simulation with a log or a scenario's plant."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..dataio.logs import LogSource, read_log
from ..runtime.running import run
from ..scenarios.loading import ScenarioSource
from ..scenarios.summary import SUMMARY_HEADER
from ..sim.clock import create_time_axis, to_seconds
from ..sim.open_loop import simulate_open_loop
from ..sim.trace import Trace
from .datasets import Dataset
from .noise import exclude_spikes
from .resampling import prepare_dataset, select_logged_sensor
from .sources import (
    ModelSource,
    check_extrapolation,
    get_source_name,
    is_scenario,
    reject_log_options,
    resolve_model_source,
)
from .supervisor_fit import build_supervisor_process

MIN_STEP_TICKS = 10


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`.

    Attributes
    ----------
    trace : dict of ndarray
        time_s, power_w, temperature_c, model_c and error_k (model minus source) at each tick.
    summary : dict
        The contents of summary.json, including "rms_error_k", "max_error_k" and "steps".
    passed : bool
        False if the rms error exceeds `tolerance_k`.
    """

    trace: Trace
    summary: dict[str, Any]

    @property
    def passed(self) -> bool:
        return self.summary["passed"] is not False


def validate(
    model: ModelSource,
    source: ScenarioSource | LogSource,
    changes: Mapping[str, Any] | None = None,
    *,
    tolerance_k: float | None = None,
    **options: Any,
) -> Validation:
    """Simulate a model in open loop, and compare it with a log or a scenario's plant.

    Parameters
    ----------
    model : str, path-like, mapping, Scenario or AnfisModel
        A trained model, or a scenario, whose supervisor's model is used.
    source : str, path-like, mapping, Scenario or Log
        A log, whose readings are the reference; or a scenario, whose true temperature is.
    changes : mapping, optional
        Scenario keys to override: in `source` if it is a scenario, and otherwise in `model`.
    tolerance_k : float, optional
        Maximum rms error that passes, K.
    **options
        The options of `read_log`.

    Returns
    -------
    Validation
    """
    if tolerance_k is not None and not 0 < tolerance_k < np.inf:
        raise InputError(f"`tolerance_k` must be positive and finite, got {tolerance_k}")
    instruments: tuple[Any, ...] = ()
    if is_scenario(source):
        reject_log_options(options)
        scenario, notes = resolve_model_source(model), []
        dataset = _simulate_dataset(cast(ScenarioSource, source), changes)
    else:
        scenario = resolve_model_source(model, changes)
        log = read_log(cast(LogSource, source), **options)
        process = build_supervisor_process(scenario)
        dataset, start_notes = prepare_dataset(log, process)
        dataset, spike_notes = exclude_spikes(dataset)
        notes = log.notes + start_notes + spike_notes
        instruments = (process.laser, select_logged_sensor(log, process.sensor))

    plant = replace(scenario.supervisor_plant, ambient_c=dataset.ambient_c)
    for reason in plant.check_run_limits(dataset.period_s, len(dataset.power_w)).values():
        raise InputError(f"{get_source_name(model)}: {reason}")
    model_c = simulate_open_loop(plant, dataset.power_w, dataset.period_s, *instruments)[1]
    validation = build_validation(get_source_name(model), dataset, model_c, tolerance_k)
    trace = validation.trace
    warnings = check_extrapolation(plant, trace["power_w"], trace["model_c"], dataset.period_s)
    validation.summary.update(notes=notes, warnings=warnings)
    return validation


def _simulate_dataset(source: ScenarioSource, changes: Mapping[str, Any] | None) -> Dataset:
    """Return the delivered power and the true temperature of a scenario's run."""
    result = run(source, changes)
    return Dataset(
        name=f"a simulated {result.scenario.plant.kind} plant",
        period_s=result.scenario.period_s,
        ambient_c=result.scenario.plant.ambient_c,
        power_w=result.trace["heat_w"],
        temperature_c=result.trace["temperature_c"],
    )


def build_validation(
    name: str, dataset: Dataset, model_c: Array, tolerance_k: float | None
) -> Validation:
    logged_ticks = slice(dataset.lead_ticks, None)
    dataset = replace(
        dataset,
        power_w=dataset.power_w[logged_ticks],
        temperature_c=dataset.temperature_c[logged_ticks],
    )
    model_c = model_c[logged_ticks]
    error_k = model_c - dataset.temperature_c
    overall = _compute_error_metrics(error_k)
    summary = {
        **SUMMARY_HEADER,
        "model": name,
        "against": dataset.name,
        **overall,
        "tolerance_k": tolerance_k,
        "passed": None if tolerance_k is None else overall["rms_error_k"] <= tolerance_k,
        "steps": [
            {
                "time_s": to_seconds(start, dataset.period_s),
                "power_w": float(dataset.power_w[start]),
            }
            | _compute_error_metrics(error_k[start:stop])
            for start, stop in _find_steps(dataset.power_w)
            if np.isfinite(error_k[start:stop]).any()
        ],
    }
    trace = {
        "time_s": create_time_axis(0, len(model_c), dataset.period_s),
        "power_w": dataset.power_w,
        "temperature_c": dataset.temperature_c,
        "model_c": model_c,
        "error_k": error_k,
    }
    return Validation(trace, summary)


def _compute_error_metrics(error_k: Array) -> dict[str, float]:
    valid_k = error_k[np.isfinite(error_k)]
    return {
        "rms_error_k": float(np.sqrt(np.mean(valid_k**2))),
        "max_error_k": float(np.abs(valid_k).max()),
        "mean_error_k": float(valid_k.mean()),
    }


def _find_steps(power_w: Array) -> list[tuple[int, int]]:
    """Return the intervals between jumps of `power_w` that last at least `MIN_STEP_TICKS`."""
    changes_w = np.abs(np.diff(power_w))
    jump_w = max(0.02 * np.ptp(power_w), 8 * float(np.median(changes_w)))
    edges = np.array([0, *(np.flatnonzero(changes_w > jump_w) + 1), len(power_w)])
    indices = np.flatnonzero(np.diff(edges) >= MIN_STEP_TICKS)
    return list(zip(edges[indices].tolist(), edges[indices + 1].tolist(), strict=True))
