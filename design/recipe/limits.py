"""The limits on the surface temperature, and the depth that the search controls."""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Array, Mask
from ...supervision.residual import Status
from .job import Job, Trial
from .requirement import ABSORPTIVITY_ERROR, Requirement

GRID_ALLOWANCE_K = 4.0
NOISE_ALLOWANCE = 2.5
"""In standard deviations of the sensor's noise, which the loop transfers to the part."""

SUPERHEAT_K = 40.0
"""An estimate of how far above Ac3 the peak must be for the steel to harden."""

MIN_READING_FRACTION = 0.6
"""The controller holds while the reading's rise is below this fraction of its median."""

SOFT_FRACTION, TEMPERED_FRACTION = 0.6, 0.97
"""A station is soft below this fraction of the depth that its heating allows. The second applies
where passes overlap."""


class PeakLimits(NamedTuple):
    """The highest surface temperature that the search allows at each station, for each reason."""

    melting_c: Array
    pyrometer_c: float

    @property
    def lowest_c(self) -> Array:
        return np.minimum(self.melting_c, self.pyrometer_c)


def select_measurable(job: Job, trial: Trial) -> Mask:
    """Return the ticks of an open-loop run in which the reading is fit for control."""
    sensor, trace = job.scenario.pyrometer, trial.trace
    rise_k, allowance_k = trace["filtered_c"] - job.plant.ambient_c, 4 * sensor.noise_k
    (min_c, max_c), is_on_part = sensor.range_c, trace["status"] != Status.OFF_PART
    is_measurable = is_on_part & (trace["command_w"] > 0)
    if is_measurable.any():
        is_measurable &= rise_k > MIN_READING_FRACTION * np.median(rise_k[is_measurable])
    is_in_range = (trace["filtered_c"] > min_c + allowance_k) & (trace["measured_c"] < max_c)
    return np.asarray(is_measurable & is_in_range)


def compute_peak_limits(job: Job, requirement: Requirement, trial: Trial) -> PeakLimits:
    """Return the limits at the stations of `trial`, with allowances for noise and the grid."""
    ambient_c, sensor, along = job.plant.ambient_c, job.scenario.pyrometer, trial.hardening.along
    allowance_k = GRID_ALLOWANCE_K + NOISE_ALLOWANCE * sensor.noise_k
    rise_k = job.plant.melting_c - requirement.min_melt_margin_k - allowance_k - ambient_c
    # Before its first reading, the controller cannot correct an error of the absorptivity.
    start_mm = trial.trace["position_mm"][select_measurable(job, trial).argmax()]
    is_uncontrolled = along["position_mm"] < start_mm + job.beam_length_mm / 4
    melting_c = ambient_c + rise_k / (1 + ABSORPTIVITY_ERROR * is_uncontrolled)
    peak_ratio = (np.nanquantile(along["peak_c"], 0.9) - ambient_c) / max(
        np.quantile(trial.trace["temperature_c"], 0.9) - ambient_c, 1.0
    )
    max_reading_c = sensor.range_c[1] - allowance_k - NOISE_ALLOWANCE * sensor.noise_k
    return PeakLimits(melting_c, float(ambient_c + peak_ratio * (max_reading_c - ambient_c)))


def select_underheated(job: Job, trial: Trial) -> Mask:
    """Return the stations whose centre line is not fully austenitised, as beside a corner."""
    centre_peak_c = trial.hardening.profile.centre_peak_c
    assert centre_peak_c is not None
    return centre_peak_c < job.criteria.ac3_c + SUPERHEAT_K


def estimate_heated_depths(job: Job, trial: Trial, band_mm: float) -> tuple[Array, Mask]:
    """Return the depth that the heating allows at each station, and where it stays soft.

    More power cannot harden a station that cools too slowly or is tempered. There, the depth is
    that of the heat-affected zone, less the width of its unhardened band. `band_mm` is an estimate
    of that width, for a track with no hardened station to measure it at.
    """
    along = trial.hardening.along
    affected_mm, hardened_mm = along["heat_affected_depth_mm"], along["hardened_depth_mm"]
    is_overlapped = job.select_overlapped(along["position_mm"])
    is_hard = hardened_mm > SOFT_FRACTION * (affected_mm - band_mm).clip(0)
    if is_hard.any():
        band_mm = float(np.quantile((affected_mm - hardened_mm)[is_hard], 0.25))
    heated_mm = affected_mm - band_mm
    is_soft = hardened_mm < np.where(is_overlapped, TEMPERED_FRACTION, SOFT_FRACTION) * heated_mm
    is_soft &= is_overlapped | ~select_underheated(job, trial)
    return np.where(is_soft, heated_mm, hardened_mm), is_soft
