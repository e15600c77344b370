"""Closed-loop runs of a program that the search has not seen, and the causes of what they miss."""

from collections.abc import Iterator, Mapping
from copy import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ...base.arrays import Mask
from .job import ZONE_CHECKS, Job, Trial, simulate_trial
from .limits import compute_peak_limits, estimate_heated_depths, select_underheated
from .requirement import ABSORPTIVITY_ERROR, Requirement

ABSORPTIVITY_FACTORS = (1.0, 1 - ABSORPTIVITY_ERROR, 1 + ABSORPTIVITY_ERROR)
LIMIT_PROXIMITY_K = 15.0

CAUSES = frozendict(
    tempered="another pass overlaps it, and tempers the hardened steel",
    quench="the part is too thin or too hot to quench itself to the hardness limit",
    thickness="the part is thinner than the depth",
    hardness="the steel does not get this hard at this cooling rate",
    width="the beam is too narrow for this width at this depth",
    melting="the surface would come too close to melting first",
    pyrometer="the reading would be outside the pyrometer's range",
    power="the laser has too little power",
    ramp="the laser's power cannot change fast enough",
    min_power="the laser's minimum power is too high",
    hold="the controller holds there, so it cannot correct the absorptivity",
    geometry="the geometry changes within a shorter distance than the beam can follow",
    control="the closed loop does not follow the program closely enough",
)
_ZONE_CAUSES = frozendict(surface_hardness_hv="hardness", hardened_width_mm="width")


class Violation(TypedDict):
    """An interval in which a verification run misses the requirement."""

    start_mm: float
    end_mm: float
    absorptivity_factor: float
    quantity: str
    worst: float
    cause: str
    explanation: str


def is_unavoidable(violation: Violation) -> bool:
    """Whether it is the depth's response to the absorptivity where no reading can exist."""
    return violation["cause"] == "hold" and violation["quantity"] == "hardened_depth_mm"


class Verification(NamedTuple):
    """A closed-loop run with noise, with `absorptivity_factor` times the nominal absorptivity."""

    absorptivity_factor: float
    trial: Trial


def iterate_verifications(
    job: Job, program: Mapping[str, Any], refinement: float
) -> Iterator[Verification]:
    """Yield a run at `refinement` for each of `ABSORPTIVITY_FACTORS`."""
    scenario = job.create_scenario(program)
    for index, factor in enumerate(ABSORPTIVITY_FACTORS):
        plant = replace(
            scenario.plant,
            refinement=refinement,
            absorptivity=tuple((t, factor * value) for t, value in job.plant.absorptivity),
        )
        changes = {"plant": plant, "nominal": scenario.nominal_plant, "seed": scenario.seed + index}
        yield Verification(factor, simulate_trial(replace(scenario, **changes)))


def select_judged(job: Job, trial: Trial) -> Mask:
    """Return the stations of `trial` at which the tolerance applies."""
    along = trial.hardening.along
    return job.select_treated(along["position_mm"]) & np.isfinite(along["hardened_depth_mm"])


class Judge(NamedTuple):
    """Finds violations. `reference` is the search's best open-loop run."""

    job: Job
    requirement: Requirement
    reference: Trial
    band_mm: float

    def find_violations(self, verification: Verification) -> list[Violation]:
        """Return the intervals that miss the tolerance, the melt margin or a check of the zone."""
        (factor, trial), requirement = verification, self.requirement
        along = trial.hardening.along
        positions_mm, depths_mm = along["position_mm"], along["hardened_depth_mm"]
        is_judged = select_judged(self.job, trial)
        errors = np.where(is_judged, depths_mm / requirement.depth_mm - 1, 0)
        peaks_c = np.nan_to_num(trial.peak_c)
        peaks_c[peaks_c.argmax()] = trial.hardening.peak_c
        margins_k = self.job.plant.melting_c - peaks_c
        minima = {ZONE_CHECKS[key]: limit for key, limit in self.job.zone_checks.items()}
        violations = []
        for quantity, values, excesses, direction in (
            ("hardened_depth_mm", depths_mm, -errors - requirement.tolerance, -1),
            ("hardened_depth_mm", depths_mm, errors - requirement.tolerance, 1),
            ("melt_margin_k", margins_k, requirement.min_melt_margin_k - margins_k, 1),
            *((key, along[key], is_judged * (low - along[key]), -1) for key, low in minima.items()),
        ):
            failed = np.flatnonzero(excesses > 0)
            splits = np.flatnonzero(np.diff(positions_mm[failed]) > self.job.beam_length_mm) + 1
            for indices in np.split(failed, splits) if failed.size else ():
                worst = int(indices[excesses[indices].argmax()])
                cause = self._find_cause(verification, worst, direction)
                if cause not in ("tempered", "quench"):
                    cause = _ZONE_CAUSES.get(quantity, cause)
                violations.append(
                    Violation(
                        start_mm=round(float(positions_mm[indices[0]]), 2),
                        end_mm=round(float(positions_mm[indices[-1]]), 2),
                        absorptivity_factor=factor,
                        quantity=quantity,
                        worst=round(float(values[worst]), 4),
                        cause=cause,
                        explanation=CAUSES[cause],
                    )
                )
        return sorted(violations, key=lambda violation: violation["start_mm"])

    def _find_cause(self, verification: Verification, index: int, direction: int) -> str:
        """Return the key in `CAUSES` for a station that is too deep or hot (1), or too shallow."""
        job, reference, (factor, trial) = self.job, self.reference, verification
        along, trace, laser = trial.hardening.along, trial.trace, job.scenario.laser
        position_mm, depth_mm = along["position_mm"][index], along["hardened_depth_mm"][index]
        ticks = np.abs(trace["position_mm"] - position_mm) <= job.beam_length_mm / 2
        ticks &= trace["command_w"] > 0
        ticks[np.abs(trace["position_mm"] - position_mm).argmin()] = True
        distances_mm = position_mm - trace["position_mm"]
        recent_ticks = ticks | ((distances_mm > 0) & (distances_mm < job.beam_length_mm * 0.75))
        planned = reference.hardening.along
        stations = np.abs(planned["position_mm"] - position_mm) <= job.beam_length_mm / 2
        limits = compute_peak_limits(job, self.requirement, reference)
        peaks_c = reference.peak_c[stations] + LIMIT_PROXIMITY_K
        max_w = job.get_max_power_w(trace["position_mm"][ticks])
        min_c, max_c = job.scenario.pyrometer.range_c
        readings_c, planned_w = (
            np.interp(trace["position_mm"][ticks], reference.trace["position_mm"], values)
            for values in (reference.trace["filtered_c"], reference.trace["command_w"])
        )
        is_saturated = np.array([trace["command_w"][ticks], planned_w]) >= 0.995 * max_w
        planned_errors = planned["hardened_depth_mm"][stations] / self.requirement.depth_mm - 1
        is_soft = direction < 0 and estimate_heated_depths(job, trial, self.band_mm)[1][index]
        affected_mm = along["heat_affected_depth_mm"][index]
        is_unhardened = affected_mm > depth_mm + 3 * self.band_mm
        is_unhardened &= ~select_underheated(job, trial)[index]
        steps_w = np.diff(trace["command_w"], prepend=0)
        max_step_w = (laser.ramp_w_s or np.inf) * job.scenario.period_s
        conditions = {
            "tempered": is_soft and job.select_overlapped(position_mm),
            "quench": is_soft or (direction < 0 and is_unhardened),
            "thickness": direction < 0 and 0 < depth_mm == affected_mm,
            "power": direction < 0 and (is_saturated.mean(axis=1) > 0.2).any(),
            "melting": direction < 0 and (peaks_c >= limits.melting_c[stations]).any(),
            "pyrometer": (direction < 0 and (peaks_c >= limits.pyrometer_c).any())
            or not min_c + 4 * job.scenario.pyrometer.noise_k < np.median(readings_c) < max_c,
            "ramp": (np.abs(steps_w[recent_ticks]) >= 0.99 * max_step_w).mean() > 0.2,
            "min_power": direction > 0 and (trace["command_w"][ticks] <= laser.min_power_w).any(),
            "hold": factor != 1 and (trace["program_mode"][recent_ticks] != 0).any(),
            "geometry": np.nanmax(np.abs(planned_errors)) > self.requirement.tolerance / 2,
        }
        return next((cause for cause, holds in conditions.items() if holds), "control")
