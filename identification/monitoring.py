"""Running the supervisor over a recorded log."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import replace
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.settings import to_table
from ..dataio.logs import Log, LogSource, read_log
from ..scenarios.loading import apply_overrides, read_scenario_data
from ..scenarios.schema import Scenario
from ..scenarios.summary import SUMMARY_HEADER
from ..sim.clock import create_time_axis
from ..sim.trace import Trace, find_intervals
from ..supervision.diagnosis import FaultClassifier
from ..supervision.sensitivity import estimate_sensitivity
from .datasets import Dataset
from .initial_state import count_uncertain_ticks
from .noise import NoiseEstimate, estimate_quantum
from .replay import compute_sampling_error, replay_log
from .resampling import prepare_dataset, resample_to_ticks
from .sources import (
    ModelSource,
    check_extrapolation,
    get_source_name,
    load_trained_model,
    resolve_model_source,
)
from .supervisor_fit import (
    apply_noise_estimate,
    build_supervisor_process,
    contradicts_settings,
    estimate_monitored_noise,
    learn_healthy_datasets,
)

HEAD_ROW_COUNT = 50_000
MIN_INITIAL_REPEATS, MIN_INITIAL_RISE_K = 3, 100.0
MAX_DOUBLE_PRECISION_TICKS = 2_000_000
"""A longer trace is stored in single precision, except for its time, to halve its memory."""


@dataclass(frozen=True, repr=False)
class Monitoring:
    """The result of `monitor`.

    Attributes
    ----------
    trace : dict of ndarray
        time_s, command_w, measured_c, and the supervisor's channels at each tick.
    summary : dict
        The contents of summary.json, including "alarms", "notes" and "warnings".
    """

    trace: Trace
    summary: dict[str, Any]


def monitor(
    log: LogSource,
    model: ModelSource,
    changes: Mapping[str, Any] | None = None,
    *,
    healthy: LogSource | Sequence[LogSource] = (),
    **options: Any,
) -> Monitoring:
    """Run the supervisor over a recorded log, and diagnose its alarms.

    Parameters
    ----------
    log : str, path-like or Log
        The log. Its power should be the command, not the delivered power.
    model : str, path-like, mapping, Scenario or AnfisModel
        A trained model, or a scenario, which also sets the laser, the pyrometer and the supervisor.
    changes : mapping, optional
        Scenario keys to override, such as ``{"supervisor.uncertainty": 0.05}``.
    healthy : sequence of str, path-like or Log, optional
        Fault-free logs of the same process. The model's error and the noise are learned from them.
    **options
        The options of `read_log`, for every log.

    Returns
    -------
    Monitoring
        The trace at the model's period, and the summary with the alarms. A trace of more than two
        million ticks is in single precision, except for its time; its tolerance and alarm score are
        in half precision.
    """
    source, log, changes = log, read_log(log, **options), dict(changes or {})
    scenario, has_noise_setting, setting_notes = _resolve_settings(source, log, model, changes)
    dataset, start_notes, uncertain_ticks = _prepare_dataset(log, scenario)
    scenario, fit_notes = _fit_settings(
        scenario, log, dataset, _read_healthy_logs(healthy, options), changes, has_noise_setting
    )
    period_s, process = scenario.period_s, build_supervisor_process(scenario)
    plant = replace(scenario.supervisor_plant, ambient_c=dataset.ambient_c)
    log_name, notes = log.name, [*log.notes, *start_notes, *setting_notes, *fit_notes]
    command_w, lead_ticks = dataset.power_w, dataset.lead_ticks
    measured_c = resample_to_ticks(log, log.temperature_c, period_s)[1]
    sampling_error_k = None
    if log.schedule is None:
        pulse = process.temperature_pulse
        sampling_error_k = compute_sampling_error(command_w[lead_ticks:], measured_c, pulse)
    del log, dataset  # release the arrays that the replay does not need

    dtype = np.float64 if len(command_w) <= MAX_DOUBLE_PRECISION_TICKS else np.float32
    command_w = command_w.astype(dtype, copy=False)
    supervisor = scenario.supervisor.build(plant, process)
    checked_c = measured_c
    if lead_ticks:
        checked_c = np.append(np.full(lead_ticks, -np.inf), measured_c)
        uncertain_c = checked_c[lead_ticks : lead_ticks + uncertain_ticks]
        uncertain_c[~np.isnan(uncertain_c)] = -np.inf  # a missing reading is a fault regardless
        if sampling_error_k is not None:
            sampling_error_k = np.pad(sampling_error_k, (lead_ticks, 0))
    with closing(supervisor):
        outputs = replay_log(supervisor, command_w, checked_c, sampling_error_k)
    del checked_c
    with np.errstate(over="ignore"):
        measured_c = measured_c.astype(dtype, copy=False)
    if np.fmin.reduce(measured_c) == -np.inf:
        measured_c = np.where(measured_c == -np.inf, np.nan, measured_c)
    trace = {
        "time_s": create_time_axis(0, len(measured_c), period_s),
        "command_w": command_w[lead_ticks:],
        "measured_c": measured_c,
        **{name: values[lead_ticks:] for name, values in outputs.items()},
    }
    warnings = check_extrapolation(plant, trace["command_w"], trace["model_c"], period_s)
    if uncertain_ticks:
        warnings.append(
            f"The first {min(uncertain_ticks, len(measured_c) - 1) * period_s:.3g} s are not "
            "compared with the model: the log starts in a transient, so they depend on the power "
            "before it. Start the log with the part cold or steady."
        )
    summary = {
        **SUMMARY_HEADER,
        "log": log_name,
        "model": get_source_name(model),
        "notes": notes,
        "settings": scenario.model_dump(
            mode="json", exclude_none=True, include={"period_s", "laser", "pyrometer", "supervisor"}
        ),
        "alarms": FaultClassifier(trace, process).diagnose_alarms(find_intervals(trace["alarm"])),
        "sensitivity": estimate_sensitivity(trace, process, supervisor),
        "warnings": warnings,
    }
    return Monitoring(trace, summary)


def _resolve_settings(
    source: LogSource, log: Log, model: ModelSource, changes: dict[str, Any]
) -> tuple[Scenario, bool, list[str]]:
    """Return the scenario to monitor with, whether it describes the sensor, and notes."""
    notes, trained_model, run_settings = [], load_trained_model(model), None
    if trained_model and isinstance(source, str | PathLike) and log.name == "trace.csv":
        run_settings = _read_run_settings(Path(source).with_name("summary.json"))
    if trained_model and run_settings:
        model = apply_overrides(run_settings, {"supervisor.model": trained_model.model_dump()})
        notes.append("The instruments are set as in the summary.json beside the log.")
    scenario = resolve_model_source(model, changes)

    pyrometer = scenario.pyrometer
    low_c, high_c = pyrometer.range_c
    has_sensor_settings = not trained_model or bool(run_settings)
    if not has_sensor_settings:
        low_c, high_c = max(log.range_c[0], low_c), min(log.range_c[1], high_c)
    else:
        # A scenario defines the range, so readings that are clipped inside it indicate a fault.
        low_c = low_c if log.options.min_c is None else log.options.min_c
        high_c = high_c if log.options.max_c is None else log.options.max_c
    if low_c == -math.inf and log.temperature_c[0] > scenario.plant.ambient_c + MIN_INITIAL_RISE_K:
        low_c = _find_initial_limit(log)
    limits = {"min_c": low_c, "max_c": high_c}
    pyrometer = replace(pyrometer, **{key: c for key, c in limits.items() if math.isfinite(c)})
    if log.options.filtered and pyrometer.cutoff_hz:
        # Delay the model by the filter's group delay at low frequencies.
        period_s = scenario.period_s
        delay_s = period_s / (2 * math.tan(math.pi * pyrometer.cutoff_hz * period_s))
        pyrometer = replace(pyrometer, latency_s=pyrometer.latency_s + delay_s)
    return replace(scenario, pyrometer=pyrometer), has_sensor_settings, notes


def _find_initial_limit(log: Log) -> float:
    """Return the constant reading that a log starts with and never falls below, or −inf.

    A closed loop can leave the lower range limit too soon for `read_log` to detect it.
    """
    first_c, readings_c = log.temperature_c[0], log.temperature_c[:HEAD_ROW_COUNT]
    is_limit = (readings_c[:MIN_INITIAL_REPEATS] == first_c).all() and np.nanmin(
        readings_c
    ) == first_c < np.nanmax(readings_c)
    return float(first_c) if is_limit else -math.inf


def _read_run_settings(summary_path: Path) -> Mapping[str, Any] | None:
    try:
        return read_scenario_data(summary_path)[0]
    except InputError:
        return None


def _read_healthy_logs(
    healthy: LogSource | Sequence[LogSource], options: Mapping[str, Any]
) -> list[Log]:
    sources = [healthy] if isinstance(healthy, str | PathLike | Log) else healthy
    return [each if isinstance(each, Log) else read_log(each, **options) for each in sources]


def _prepare_dataset(log: Log, scenario: Scenario) -> tuple[Dataset, list[str], int]:
    """Return the readings of `log` that are in range and predictable, notes, and the number of
    initial ticks that are not predictable."""
    process, plant = build_supervisor_process(scenario), scenario.supervisor_plant
    low_c, high_c = scenario.pyrometer.range_c
    log = replace(log, range_c=(max(log.range_c[0], low_c), min(log.range_c[1], high_c)))
    dataset, notes = prepare_dataset(log, process)
    if ticks := count_uncertain_ticks(dataset, process, scenario.supervisor.get_prior_bound(plant)):
        dataset = dataset.select_readings(slice(dataset.lead_ticks + ticks, None))
    return dataset, notes, ticks


def _fit_settings(
    scenario: Scenario,
    log: Log,
    dataset: Dataset,
    healthy: list[Log],
    changes: Mapping[str, Any],
    has_noise_setting: bool,
) -> tuple[Scenario, list[str]]:
    """Return `scenario` with what the logs show of its noise and its model's error, and notes."""
    overrides, notes = apply_overrides({}, changes), []
    fixed_keys = {*to_table(overrides.get("pyrometer")), *to_table(overrides.get("supervisor"))}
    heads = [
        replace(each, temperature_c=each.temperature_c[:HEAD_ROW_COUNT]) for each in (log, *healthy)
    ]
    quantum_k = min(estimate_quantum([each.temperature_c[each.usable] for each in heads]), 1000)
    if "quantum_k" not in fixed_keys and quantum_k > 1.01 * scenario.pyrometer.quantum_k:
        scenario = replace(scenario, pyrometer=replace(scenario.pyrometer, quantum_k=quantum_k))
        notes.append(f"Quantisation step, estimated from the log: {quantum_k:g} K.")

    noise: NoiseEstimate | None
    if healthy:
        if scenario.supervisor.uncertainty is not None:
            raise InputError(
                "`healthy` has no effect with supervisor.uncertainty, which turns learning off; "
                "remove one of them"
            )
        datasets = [_prepare_dataset(each, scenario)[0] for each in healthy]
        learned, noise = learn_healthy_datasets(scenario, datasets, log.options.filtered)
        scenario = replace(scenario, supervisor=replace(scenario.supervisor, learned_error=learned))
        notes.append(
            f"The model's error is learned from {', '.join(each.name for each in healthy)}."
        )
    else:
        noise = estimate_monitored_noise(scenario, dataset, log.options.filtered)
        if noise and has_noise_setting and not contradicts_settings(scenario, noise):
            noise = None
    if noise and "noise_k" not in fixed_keys:
        scenario = apply_noise_estimate(scenario, noise, fixed_keys)
        correlation = scenario.supervisor.noise_correlation
        notes.append(
            f"Noise, estimated from the {'healthy data' if healthy else 'log'}: "
            f"{scenario.pyrometer.noise_k:.3g} K"
            + (f", with a correlation of {correlation:g}." if correlation else ".")
        )
    return scenario, notes
