"""The zones of the Green's plant, from the thermal cycles of stations along the whole track.

Stations are a quarter of the beam's half-length apart.
"""

import math
from copy import replace
from functools import partial

import numpy as np

from ...base.arrays import Array
from ...physics.hardening import Hardening, Sections, TrackProfile, get_treated_range, join_profiles
from ...physics.thermal_cycles import (
    ThermalCycles,
)
from ...physics.zones import ZoneCriteria
from .fields import GreenField
from .stations import Grid, observe_batches, observe_stations

FRAMES_PER_HALF_LENGTH, STATIONS_PER_HALF_LENGTH = 16, 4
BIN_GROWTH = 1 / 12
MAX_REFINED_STATIONS = 6


def estimate_hardening(field: GreenField, criteria: ZoneCriteria, peak_c: float) -> Hardening:
    """Return the zones of a run whose maximum surface temperature is `peak_c`."""
    beam, track_length = field.conduction.beam, float(field.positions[-1])
    half_length, tick_travel = beam.half_size[0], field.conduction.feed * field.period_s
    frames_per_tick = max(math.ceil(FRAMES_PER_HALF_LENGTH * tick_travel / half_length - 1e-3), 1)
    field = replace(field, bin_growth=BIN_GROWTH, frames_per_tick=frames_per_tick)

    # A whole number of frames apart, so that at constant feed all stations see the same geometry.
    spacing = half_length / STATIONS_PER_HALF_LENGTH
    if field.conduction.feed and not field.feed_change_ticks.size:
        frame_travel = field.feeds.mean() * field.period_s / frames_per_tick
        spacing = frame_travel * math.floor(spacing / frame_travel + 1e-3)
    stations: Array = spacing * np.arange(track_length / spacing + 1e-6, dtype=np.float64)

    treated_range = get_treated_range(track_length, 2 * half_length)
    profile = _measure_profile(field, criteria, stations, peak_c)
    if (extra_stations := _choose_refinement(profile, spacing, treated_range)).size:
        extra_profile = _measure_profile(field, criteria, extra_stations, peak_c)
        profile = join_profiles([profile, extra_profile])
    return Hardening(
        criteria, peak_c, profile, treated_range, partial(_compute_sections, field, criteria)
    )


def _choose_refinement(
    profile: TrackProfile, spacing: float, treated_range: tuple[float, float]
) -> Array:
    """Return further stations around the dips that could hide a lower hardened depth or width.

    A dip can have a kink, so it may fall as steeply between two stations as it does beside them.
    """
    stations, (start, end), centres = profile.stations, treated_range, []
    is_treated = (stations >= start) & (stations <= end)
    for sizes in (profile.depths.get("hardened"), profile.widths.get("hardened")):
        if sizes is not None and is_treated.any() and (minimum := sizes[is_treated].min()) > 0:
            steps = np.abs(np.diff(sizes, prepend=sizes[0], append=sizes[-1]))
            bounds = np.where(is_treated, sizes - np.maximum(steps[1:], steps[:-1]), np.inf)
            lowest = np.argsort(bounds)[:MAX_REFINED_STATIONS]
            centres += stations[lowest[bounds[lowest] < 0.99 * minimum]].tolist()
    extra = np.add.outer(
        np.unique(centres), spacing / 8 * np.array([-4, -3, -2, -1, 1, 2, 3])
    ).ravel()
    return np.asarray(extra[(extra >= start) & (extra <= end)])


def _create_axes(field: GreenField, depth_count: int) -> Grid:
    """Return a cross-section's axes; for a symmetric beam, only from the centre line."""
    beam, thickness = field.conduction.beam, field.conduction.thickness
    y = beam.half_size[1] * np.append(np.linspace(0, 1.2, 25), 1.2 * 1.3 ** np.arange(1, 11))
    if not beam.is_symmetric:
        y = np.append(-y[:0:-1], y)
    max_depth = min(40 * field.depth, thickness or math.inf)
    return y, np.append(0, np.geomspace(field.depth / 60, max_depth, depth_count))


def _measure_profile(
    field: GreenField, criteria: ZoneCriteria, stations: Array, peak_c: float
) -> TrackProfile:
    """Measure widths on the surface, and depths below the points that can be the deepest."""
    beam, (y, z) = field.conduction.beam, _create_axes(field, 32)
    column_y = beam.peak_offsets
    if beam.is_axisymmetric and not beam.peaks_on_track:
        column_y = beam.half_size[1] * np.array([0, 0.2, 0.35, 0.45])
    batches = observe_batches(field, criteria, stations, [(column_y, z), (y, z[:1])])
    return join_profiles(
        _measure_zones(criteria, batch, (y, z), cycles, peak_c, beam.is_symmetric)
        for batch, cycles in batches
    )


def _measure_zones(
    criteria: ZoneCriteria,
    stations: Array,
    axes: Grid,
    cycles: list[ThermalCycles],
    peak_c: float,
    is_symmetric: bool,
) -> TrackProfile:
    (y, z), (columns, surface) = axes, cycles
    # The search for `peak_c` uses another quadrature, and the zones must not contradict it.
    for each in cycles:
        each.values[..., 0] = np.minimum(each.peak_c, peak_c)
    surface = ThermalCycles(surface.values[:, :, 0])
    depths = {
        name: zone.measure_depths(z, z[-1]).max(axis=1)
        for name, zone in criteria.classify_points(columns).items()
    }
    widths = {
        name: (1 + is_symmetric) * zone.measure_intervals(y).sum(axis=1)
        for name, zone in criteria.classify_points(surface).items()
    }
    max_depths, hardness_hv = dict(depths), np.full(len(stations), np.nan)
    if criteria.steel:
        hardness_hv = surface.hardness_hv[:, np.abs(y).argmin()]
        depths["hardened"] = depths["hardened"] * (hardness_hv >= criteria.hardness_limit_hv)
    surface_c = surface.peak_c.max(axis=1)
    return TrackProfile(stations, surface_c, hardness_hv, 0 * stations, depths, max_depths, widths)


def _compute_sections(field: GreenField, criteria: ZoneCriteria, stations: Array) -> Sections:
    y, z = _create_axes(field, 56)
    halves = [
        observe_stations(field, criteria, station, [(y, z)], follows_peaks=True)[0][0].values
        for station in stations[:, None]
    ]
    half = np.concatenate(halves)
    if not field.conduction.beam.is_symmetric:
        return Sections(stations, y, z, ThermalCycles(half))
    cycles = ThermalCycles(np.concatenate([half[:, :0:-1], half], axis=1))
    return Sections(stations, np.append(-y[:0:-1], y), z, cycles)
