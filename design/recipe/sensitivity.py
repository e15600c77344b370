"""How the peak temperature at each station depends on the power and the feed along the path.

It is the Green's function along the path, so it is exact only on a plain part. The search takes
its errors from the 3-D plant, and needs only a direction from this model.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...base.arrays import Array, Indices
from ...base.units import MM
from ...physics.conduction import Conduction
from ...plants.volume.track import TrackGeometry

SAMPLES_PER_KNOT = 2
MEMORY_SAMPLES = 48
"""Older heat is left out. It changes slowly, so the iteration accounts for it."""

PEAK_LAGS = np.array([-4, -2, 0, 1, 2, 3, 4, 5, 6, 8, 11, 15])
"""Samples after the beam's centre has passed a station, at which its peak is sought."""

SIDE_OFFSETS = np.array([0, -1 / 8, 1 / 8])
"""Fractions of the beam's width. At a corner, the inner side is deeper than the centre line."""

DIFFERENCE_STEP = 0.05


class Sensitivity(NamedTuple):
    """The peak rise at one depth, and its derivatives, for each station."""

    rises_k_w: sparse.csr_array
    """[station, knot], per absorbed watt."""
    dwell_exponents: Array
    """d ln(rise) / d ln(1/feed), at constant power."""
    decay_lengths_mm: Array
    """−dz / d ln(rise)."""


def create_interpolation_matrix(points: Array, knots: Array) -> sparse.csr_array:
    """Return the [point, knot] weights of linear interpolation."""
    fractions, lower = np.modf(np.interp(points, knots, np.arange(len(knots))))
    columns = np.minimum(lower.astype(int)[:, None] + [0, 1], len(knots) - 1)
    weights = np.column_stack([1 - fractions, fractions])
    rows = np.arange(len(points)).repeat(2)
    return sparse.csr_array((weights.ravel(), (rows, columns.ravel())), (len(points), len(knots)))


def compute_sensitivity(
    conduction: Conduction,
    track: TrackGeometry,
    stations_mm: Array,
    knots_mm: Array,
    times_s: Array,
    depth_mm: float,
) -> Sensitivity:
    """Return the sensitivity at `depth_mm`, for a beam that is at `knots_mm` at `times_s`."""
    indices = np.arange(SAMPLES_PER_KNOT * (len(knots_mm) - 1) + 1) / SAMPLES_PER_KNOT
    edges_mm, edges_s = (np.interp(indices, range(len(v)), v) for v in (knots_mm, times_s))
    centres_mm = (edges_mm[1:] + edges_mm[:-1]) / 2
    # Points and directions are complex numbers, so a division gives the beam's coordinates.
    centres, directions = (xy @ [1, 1j] for xy in track.path.locate_points(MM * centres_mm))
    stations = track.path.locate_points(MM * stations_mm)[0] @ [1, 1j]
    normals = track.locate_stations(MM * stations_mm)[1] @ [1, 1j]

    def compute_terms(
        points: Any, now: Indices, z_mm: float, dwell: float
    ) -> tuple[Indices, Array]:
        """Return the samples before the edge `now` of each point, and their rises per watt."""
        samples = now[:, None] - 1 - np.arange(MEMORY_SAMPLES)
        is_valid, samples = samples >= 0, samples.clip(0)
        newest_s, oldest_s = (dwell * (edges_s[now, None] - edges_s[samples + i]) for i in (1, 0))
        # At this age, the midpoint rule is exact for the surface's 1/√age.
        ages_s = (np.sqrt(newest_s) + np.sqrt(oldest_s)) ** 2 / 4
        offsets = (points[:, None] - centres[samples]) / directions[samples]
        lateral = conduction.beam.compute_irradiance(
            offsets.real, offsets.imag, 2 * conduction.diffusivity * ages_s
        )
        vertical = conduction.compute_depth_factor(np.array([MM * z_mm]), ages_s)[..., 0]
        return samples, is_valid * lateral * vertical * (oldest_s - newest_s)

    def compute_rises(points: Any, now: Indices) -> Array:
        return np.asarray(compute_terms(points, now, depth_mm, 1)[1].sum(axis=1))

    passages, columns = np.searchsorted(edges_mm, stations_mm), np.arange(len(stations_mm))
    edges = (passages + PEAK_LAGS[:, None]).clip(1, len(centres_mm))
    peaks = edges[np.argmax([compute_rises(stations, now) for now in edges], axis=0), columns]
    sides = stations + track.beam_width * SIDE_OFFSETS[:, None] * normals
    points = sides[np.argmax([compute_rises(side, peaks) for side in sides], axis=0), columns]
    samples, terms = compute_terms(points, peaks, depth_mm, 1)
    step_mm = DIFFERENCE_STEP * depth_mm
    slower, deeper = (
        np.log(compute_terms(points, peaks, z_mm, dwell)[1].sum(axis=1) / terms.sum(axis=1))
        for z_mm, dwell in ((depth_mm, np.exp(DIFFERENCE_STEP)), (depth_mm + step_mm, 1.0))
    )
    rows = np.arange(len(stations_mm)).repeat(MEMORY_SAMPLES)
    shape = len(stations_mm), len(centres_mm)
    by_sample = sparse.csr_array((terms.ravel(), (rows, samples.ravel())), shape)
    return Sensitivity(
        by_sample @ create_interpolation_matrix(centres_mm, knots_mm),
        slower / DIFFERENCE_STEP,
        step_mm / np.maximum(-deeper, 1e-3),
    )
