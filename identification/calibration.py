"""`calibrate`: fitting a scenario's physical parameters to logs."""

import math
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.units import MM
from ..dataio.logs import Log, LogSource, read_log
from ..dataio.tracks import TrackTable, read_tracks
from ..plants.thermal import ThermalPlantSettings
from ..runtime.resolution import resolve_scenario
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sim.process_model import ProcessModel
from .datasets import Dataset
from .excitation import require_excitation
from .noise import exclude_spikes
from .plant_estimates import (
    Estimates,
    check_fit_quality,
    compute_estimates,
)
from .plant_fit import PlantProblem
from .plant_selection import LINEAR_KIND, NONLINEAR_KIND, apply_plant_values, select_plant
from .resampling import prepare_dataset
from .supervisor_fit import learn_healthy_datasets
from .track_calibration import TrackCalibration, calibrate_tracks
from .validation import Validation, validate


@dataclass(frozen=True, repr=False)
class Calibration:
    """The result of `calibrate`.

    Attributes
    ----------
    scenario : Scenario
        The scenario with the fitted plant, laser and pyrometer.
    estimates : dict
        The value and the lower and upper 95% limits of "absorptivity", "diffusivity_mm2_s",
        "dead_time_s", "lag_s", "noise_k", "quantum_k" and, if it was fitted, "spot_x_mm".
    notes : list of str
        How the logs were read, and what limits the estimates.
    warnings : list of str
        A poor fit, and operating points of the scenario that the logs do not cover.
    validations : list of Validation
        The fitted scenario's open-loop simulation against each log.
    """

    scenario: Scenario
    estimates: Estimates
    notes: list[str]
    warnings: list[str]
    validations: list[Validation]


def calibrate(
    logs: LogSource | Sequence[LogSource],
    scenario: ScenarioSource,
    changes: Mapping[str, Any] | None = None,
    *,
    spot_doubt_mm: float | None = None,
    **options: Any,
) -> Calibration | TrackCalibration:
    """Fit a scenario's physical parameters to logs, or to a table of measured tracks.

    Logs give absorptivity, diffusivity, dead time, lag, noise and quantisation. The conductivity,
    beam and feed are taken as known. If the material's properties depend on temperature and the
    volume plant fits better than the Green's plant, the result uses it. A table of tracks gives
    absorptivity and austenitisation time.

    Parameters
    ----------
    logs : str, path-like, Log, or a list of them
        Logs of power steps, such as those that `plan` designs; or one table with the power or the
        set-point, the feed, and the hardened depth and width of single tracks.
    scenario : str, path-like, mapping or Scenario
        What is known of the process. Its plant is "green" or "volume". Logs need a constant feed.
    changes : mapping, optional
        Scenario keys to override.
    spot_doubt_mm : float, optional
        Prior standard deviation of the viewing spot's position along the track, mm.
        Default: 0 if the scenario gives the spot, and otherwise 5% of the beam's length.
    **options
        The options of `read_log`.

    Returns
    -------
    Calibration or TrackCalibration
        The latter for a table of tracks.
    """
    unresolved = replace(load(scenario, changes), nominal=None)
    plant = unresolved.plant
    if not isinstance(plant, ThermalPlantSettings):
        raise InputError(
            f'plant.kind: calibration needs "{LINEAR_KIND}" or "{NONLINEAR_KIND}", '
            f"got {plant.kind!r}"
        )
    sources = [logs] if isinstance(logs, str | PathLike | Log) else logs
    if not sources:
        raise InputError("logs: expected at least one log, got none")
    if table := _find_track_table(sources, options | {"spot_doubt_mm": spot_doubt_mm}):
        return calibrate_tracks(table, unresolved)
    return _calibrate_logs(unresolved, plant, sources, spot_doubt_mm, options)


def _find_track_table(
    sources: Sequence[LogSource], options: Mapping[str, Any]
) -> TrackTable | None:
    tables = (read_tracks(Path(source)) for source in sources if not isinstance(source, Log))
    if table := next(filter(None, tables), None):
        if len(sources) > 1:
            raise InputError(
                f"{table.name}: a table of tracks must be the only file; merge the tables, or "
                "calibrate on the logs first and give the result as the scenario"
            )
        for name in (name for name, value in options.items() if value is not None):
            raise InputError(f"`{name}` has no effect on a table of tracks; remove it")
    return table


def _calibrate_logs(
    unresolved: Scenario,
    plant: ThermalPlantSettings,
    sources: Sequence[LogSource],
    spot_doubt_mm: float | None,
    options: Mapping[str, Any],
) -> Calibration:
    if len(plant.feed) > 1:
        raise InputError(f"plant.feed_mm_s: calibration needs one feed, got {len(plant.feed)}")
    # The fitted scenario gives a viewing spot, which would move a camera's default centre.
    centre_mm = getattr(unresolved.pyrometer.resolve_view(plant), "centre_mm", None)
    if centre_mm:
        unresolved = load(unresolved, {"pyrometer.centre_mm": centre_mm})
    if spot_doubt_mm is None:
        spot_doubt_mm = 0.0 if plant.spot_mm or centre_mm else plant.beam.half_size[0] / MM / 10
    if not 0 <= spot_doubt_mm <= 100:
        raise InputError(f"`spot_doubt_mm` must be from 0 to 100, got {spot_doubt_mm}")
    parsed_logs = [read_log(source, **options) for source in sources]

    resolved = resolve_scenario(unresolved)
    datasets, notes = _prepare_datasets(resolved.process_model, parsed_logs)
    problem = PlantProblem(resolved, parsed_logs, datasets, spot_doubt_mm)
    problem, fit, kind = select_plant(problem, unresolved, resolved.process_model)
    if kind != plant.kind:
        notes.append(
            "The volume plant, with temperature-dependent properties, fits better than the Green's "
            "plant, so the fitted scenario uses it."
        )
    estimates, fit_notes = compute_estimates(problem, fit)
    values = {key: float(f"{value:.5g}") for key, (value, _, _) in estimates.items()}
    fitted = load(
        apply_plant_values(unresolved, problem, fit.values, kind),
        {
            "laser.dead_time_s": values["dead_time_s"],
            "laser.lag_s": values["lag_s"],
            "pyrometer.noise_k": values["noise_k"],
            "pyrometer.quantum_k": values["quantum_k"],
        },
    )
    # `validate` would use the supervisor's model instead, if the scenario names one.
    plant_only = replace(fitted, supervisor=replace(fitted.supervisor, model=None))
    validations = [validate(plant_only, log) for log in parsed_logs]
    if fitted.supervisor.model is None and fitted.supervisor.uncertainty is None:
        fitted = _add_learned_error(fitted, datasets, validations, parsed_logs[0].options.filtered)
    warnings = check_fit_quality(problem, fit, estimates)
    warnings += _check_setpoint_coverage(fitted, datasets)
    return Calibration(fitted, estimates, notes + fit_notes, warnings, validations)


def _add_learned_error(
    scenario: Scenario, datasets: list[Dataset], validations: list[Validation], is_filtered: bool
) -> Scenario:
    predictions_c = [
        np.pad(validation.trace["model_c"], (dataset.lead_ticks, 0), "edge")
        for dataset, validation in zip(datasets, validations, strict=True)
    ]
    learned, noise = learn_healthy_datasets(
        resolve_scenario(scenario), datasets, is_filtered, predictions_c
    )
    # A physical model extrapolates, so it needs no covariance for unseen operating points.
    learned, correlation = replace(learned, covariance_factor=None), round(noise.correlation, 2)
    supervisor = replace(scenario.supervisor, learned_error=learned, noise_correlation=correlation)
    pyrometer = scenario.pyrometer
    if correlation:  # the estimate of `noise_k` is the white part only
        pyrometer = replace(pyrometer, noise_k=float(f"{noise.noise_k:.3g}"))
    return replace(scenario, supervisor=supervisor, pyrometer=pyrometer)


def _check_setpoint_coverage(scenario: Scenario, datasets: Sequence[Dataset]) -> list[str]:
    setpoint_c = max(
        (value for _, value in scenario.controller.setpoint_c or ()), default=-math.inf
    )
    max_reading_c = max(np.nanmax(each.temperature_c, initial=-math.inf) for each in datasets)
    if max_reading_c >= setpoint_c:
        return []
    return [
        f"The logs reach {max_reading_c:.0f} °C, below the set-point of {setpoint_c:g} °C. Run "
        "`laserloop plan` on the fitted scenario, which knows the machine's gain, and add that log."
    ]


def _prepare_datasets(process: ProcessModel, logs: list[Log]) -> tuple[list[Dataset], list[str]]:
    process.require_response("check the beam")
    datasets, notes = [], []
    for log in logs:
        dataset, start_notes = prepare_dataset(log, process)
        dataset, spike_notes = exclude_spikes(dataset)
        if dataset.lead_ticks:
            # The power before a hot start is assumed, so exclude readings that depend on it.
            dataset = dataset.select_readings(
                slice(dataset.lead_ticks + process.settling_ticks, None)
            )
        datasets.append(dataset)
        notes += log.notes + start_notes + spike_notes
    require_excitation(datasets, "calibrate")
    return datasets, notes
