"""Calibration of absorptivity and austenitisation time on the cross-sections of single tracks."""

import math
from copy import replace
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Mask
from ..base.errors import InputError
from ..dataio.tracks import TrackTable
from ..plants.thermal import ThermalPlantSettings
from ..scenarios.loading import load
from ..scenarios.schema import Scenario
from .plant_estimates import Estimates, scale_curve
from .track_fit import ABSORPTIVITY_LIMITS, TrackFit
from .track_model import CYLINDER_KEYS, TIME_NODES_S, TrackModel

TIME_KEY = "austenitisation_time_s"

MAX_RELATIVE_ERROR = 0.25
"""A larger rms error, relative to the mean measured depth or width, is a misfit."""


@dataclass(frozen=True, repr=False)
class TrackCalibration:
    """The result of `calibrate` on a table of tracks.

    Attributes
    ----------
    scenario : Scenario
        The scenario with the fitted values.
    estimates : dict
        The value and the lower and upper 95% limits of "absorptivity" and
        "austenitisation_time_s", each only if it was fitted.
    tracks : dict of ndarray
        The columns of tracks.csv: the table, `melted`, the fitted scenario's `fitted_depth_mm`,
        `fitted_width_mm` and `peak_c`, and `left_out_depth_mm` and `left_out_width_mm` from a fit
        to the other tracks.
    leave_one_out_mm : dict
        The rms error of those predictions, for "depth" and, if it was measured, "width".
    notes : list of str
        How the table was read and used.
    warnings : list of str
        What the table does not determine, and where the model contradicts it.
    """

    scenario: Scenario
    estimates: Estimates
    tracks: dict[str, Array]
    leave_one_out_mm: dict[str, float]
    notes: list[str]
    warnings: list[str]


def calibrate_tracks(table: TrackTable, scenario: Scenario) -> TrackCalibration:
    """Fit the thermal plant of `scenario` to `table`."""
    model = TrackModel(scenario, table)
    fit, plant = TrackFit(model), model.plant
    _check_problem(table, plant, fit)
    absorptivity, time_s = fit.find_optimum()
    (low, high), (low_s, high_s) = fit.compute_intervals().tolist()
    estimates: Estimates = {}
    if fit.fits_absorptivity:
        estimates["absorptivity"] = (absorptivity, low, high)
    if fit.fits_time:
        estimates[TIME_KEY] = (time_s, low_s, high_s)

    sections = [model.simulate_track(i, absorptivity, time_s) for i in range(len(table.depth_mm))]
    depth_mm, width_mm, _, peak_c = np.transpose(sections)
    left_out_mm = np.full((len(sections), 2), np.nan)
    left_out_mm[fit.indices] = fit.predict_left_out()
    names = ("power_w", "setpoint_c", "feed_mm_s", "depth_mm", "width_mm")
    tracks = {name: getattr(table, name) for name in names} | {
        "melted": table.is_melted.astype(np.float64),
        "fitted_depth_mm": depth_mm,
        "fitted_width_mm": width_mm,
        "peak_c": peak_c,
        "left_out_depth_mm": left_out_mm[:, 0],
        "left_out_width_mm": left_out_mm[:, 1],
    }
    errors_mm = (left_out_mm[fit.indices] - fit.measured_mm).T
    leave_one_out_mm = {
        name: math.sqrt(np.nanmean(errors**2))
        for name, errors in zip(("depth", "width"), errors_mm, strict=True)
        if np.isfinite(errors).any()
    }
    fitted = _apply_estimates(scenario, plant, estimates)
    notes = table.notes + _describe_assumptions(table, plant)
    if fitted.supervisor != scenario.supervisor:
        notes.append("supervisor.learned_error is removed, since it belongs to the old plant.")
    warnings = _warn_of_undetermined(plant, estimates) + _warn_of_misfit(plant, tracks)
    return TrackCalibration(fitted, estimates, tracks, leave_one_out_mm, notes, warnings)


def _check_problem(table: TrackTable, plant: ThermalPlantSettings, fit: TrackFit) -> None:
    material, hardened_count = plant.material, fit.is_hardened.sum()
    limit_hv = plant.get_zone_criteria(plant.ambient_c).hardness_limit_hv
    if material.criteria is None:
        reason = f"plant.material {material.name!r} does not harden; give the steel's grade"
    elif material.steel and table.hardness_limit_hv not in (None, limit_hv):
        reason = (
            f"its depth is at {table.hardness_limit_hv:g} HV, but the scenario's limit is "
            f"{limit_hv:g} HV; set plant.hardness_limit_hv = {table.hardness_limit_hv:g}"
        )
    elif hardened_count <= max(fit.parameter_count, 1):
        reason = (
            f"expected at least {max(fit.parameter_count, 1) + 1} tracks that hardened without "
            f"melting, got {hardened_count}; add tracks"
        )
    elif not fit.parameter_count:
        reason = (
            "tracks at a set-point do not determine the absorptivity, and the austenitisation "
            f"time has no effect, because {material.explain_missing_steel()}; give each power"
        )
    else:
        return
    raise InputError(f"cannot calibrate on {table.name}: {reason}")


def _apply_estimates(
    scenario: Scenario, plant: ThermalPlantSettings, estimates: Estimates
) -> Scenario:
    changes = {}
    if TIME_KEY in estimates:
        changes[f"plant.material.{TIME_KEY}"] = scale_curve(estimates[TIME_KEY][0], 1)
    if "absorptivity" in estimates:
        factor = estimates["absorptivity"][0] / plant.max_absorptivity
        changes["plant.absorptivity"] = scale_curve(plant.model_dump()["absorptivity"], factor)
        scenario = replace(scenario, supervisor=replace(scenario.supervisor, learned_error=None))
    return load(scenario, changes)


def _format_tracks(is_listed: Mask) -> str:
    numbers = (np.flatnonzero(is_listed) + 1).tolist()
    return f"track{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _describe_assumptions(table: TrackTable, plant: ThermalPlantSettings) -> list[str]:
    limit_hv = plant.get_zone_criteria(plant.ambient_c).hardness_limit_hv
    notes = [f"Depth and width are compared at {limit_hv:g} HV."] if plant.material.steel else []
    keys = plant.dump_non_defaults()
    if "path_mm" in keys or keys.get("part", {}).keys() - set(CYLINDER_KEYS):
        notes.append(
            "The tracks are simulated as straight and far from any edge, without the scenario's "
            "path, faces, steps and holes."
        )
    if (has_both := ~np.isnan(table.power_w + table.setpoint_c)).any():
        notes.append(f"The power is used instead of the set-point for {_format_tracks(has_both)}.")
    if table.is_melted.any():
        notes.append(
            f"Not fitted, since the plant does not model a melt: {_format_tracks(table.is_melted)}."
        )
    return notes


def _warn_of_undetermined(plant: ThermalPlantSettings, estimates: Estimates) -> list[str]:
    warnings = []
    if "absorptivity" not in estimates:
        warnings.append(
            f"The absorptivity is not identifiable, and stays {plant.max_absorptivity:g}: at a "
            "set-point, the controller compensates for it. Give the mean power of those tracks."
        )
    elif (absorptivity := estimates["absorptivity"][0]) in ABSORPTIVITY_LIMITS:
        raise InputError(
            f"cannot calibrate: the tracks need an absorptivity beyond {absorptivity:g}; check the "
            "units of power, feed and depth, and the scenario's material and beam"
        )
    if TIME_KEY not in estimates:
        reason = plant.material.explain_missing_steel()
        return [*warnings, f"The austenitisation time is not fitted, because {reason}."]
    _, low_s, high_s = estimates[TIME_KEY]
    if low_s == TIME_NODES_S[0]:
        bound = f", except that it is below {high_s:.2g} s" * (high_s < TIME_NODES_S[-1])
        warnings.append(
            f"The austenitisation time is not identifiable from these tracks{bound}. Add tracks at "
            "higher feeds before you rely on depths there."
        )
    return warnings


def _warn_of_misfit(plant: ThermalPlantSettings, tracks: dict[str, Array]) -> list[str]:
    warnings, is_melted = [], tracks["melted"] > 0
    is_hardened, model_melts = tracks["depth_mm"] > 0, tracks["peak_c"] >= plant.melting_c
    for name in ("depth", "width"):
        is_compared = ~is_melted & (tracks[f"{name}_mm"] > 0)
        measured_mm, fitted_mm = (tracks[f"{p}{name}_mm"][is_compared] for p in ("", "fitted_"))
        if is_compared.any() and (
            error_mm := math.sqrt(np.mean((fitted_mm - measured_mm) ** 2))
        ) > MAX_RELATIVE_ERROR * np.mean(measured_mm):
            warnings.append(
                f"The model does not fit the {name}s ({error_mm:.2g} mm rms), so the estimates are "
                "unreliable. Check the table's units, and the scenario's beam and material."
            )
    model_hardens = tracks["fitted_depth_mm"] > 0
    contradictions = {
        "The fitted model melts {}, unlike the table": model_melts & ~is_melted,
        "The fitted model does not melt {}, unlike the table": ~model_melts & is_melted,
        "The fitted model hardens {}, unlike the table": model_hardens & ~is_hardened & ~is_melted,
        "The fitted model does not harden {}, unlike the table": ~model_hardens & is_hardened,
    }
    return warnings + [
        f"{text.format(_format_tracks(is_listed))}."
        for text, is_listed in contradictions.items()
        if is_listed.any()
    ]
