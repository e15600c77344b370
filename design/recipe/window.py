"""The process window: depth and power over feed and surface temperature, on the plain section."""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Array
from ...base.units import MM
from ...scenarios.loading import load
from .job import OPEN_LOOP, Job, simulate_trial

FEED_COUNT, LEVEL_COUNT = 5, 5
TRACK_BEAM_LENGTHS, STATION_BEAM_LENGTHS = 5, 3.5
_GEOMETRY_KEYS = ("part", "path_mm", "spot_mm", "feed_mm_s")


class ProcessWindow(NamedTuple):
    """Steady-state runs at constant power. Arrays are [feed, level], with rising temperature."""

    feed_mm_s: Array
    peak_c: Array
    depth_mm: Array
    power_w: Array


def compute_window(job: Job, feed_range_mm_s: tuple[float, float]) -> ProcessWindow:
    """Return runs from a peak of Ac3 to melting, without the part's edges, steps and holes."""
    plant, ambient_c = job.plant, job.plant.ambient_c
    keys = {key: value for key, value in job.keys["plant"].items() if key not in _GEOMETRY_KEYS}
    keys["thickness_mm"] = plant.create_flat_equivalent().thickness_mm
    feeds_mm_s = np.geomspace(*feed_range_mm_s, FEED_COUNT)
    rises_k = np.linspace(job.criteria.ac3_c, plant.melting_c + 20, LEVEL_COUNT) - ambient_c
    window = ProcessWindow(*np.zeros((4, FEED_COUNT, LEVEL_COUNT)))
    # A stationary Gaussian's gain is only the first guess; each run gives that of the next.
    gain_k_w = plant.max_absorptivity / (
        6 * plant.conduction.conductivity * max(plant.beam.half_size)
    )
    for row, feed_mm_s in enumerate(feeds_mm_s.tolist()):
        duration_s = TRACK_BEAM_LENGTHS * job.beam_length_mm / feed_mm_s
        if row:  # the gain of a moving beam falls almost with the square root of the feed
            gain_k_w = (window.peak_c[row - 1, 0] - ambient_c) / window.power_w[row - 1, 0]
            gain_k_w *= (feeds_mm_s[row - 1] / feed_mm_s) ** 0.4
        for level in range(LEVEL_COUNT) if row else (0, *range(LEVEL_COUNT)):
            power_w = min(rises_k[level] / gain_k_w, 1e6)
            scenario = {
                "duration_s": duration_s,
                "period_s": duration_s / 200,
                "plant": keys | {"feed_mm_s": feed_mm_s},
                "laser": {"max_power_w": power_w},
                "controller": OPEN_LOOP | {"power_w": power_w},
            }
            hardening = simulate_trial(load(scenario)).hardening
            station = STATION_BEAM_LENGTHS * job.beam_length_mm * MM
            peak_c, depth_mm = (
                np.interp(station, hardening.profile.stations, hardening.along[column])
                for column in ("peak_c", "hardened_depth_mm")
            )
            gain_k_w = (peak_c - ambient_c) / power_w
            for values, value in zip(window, (feed_mm_s, peak_c, depth_mm, power_w), strict=True):
                values[row, level] = value
    return window
