"""The geometry of a track: its stations, its treated range, and the tracks beside it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Array, Matrix
from ...physics.geometry import Part, Path
from ...physics.hardening import TrackProfile, combine_profiles, get_treated_range

MIN_PARALLEL_COSINE = math.cos(math.radians(30))
"""Two tracks overlap only if they are within 30° of parallel; others cross."""


class Legs(NamedTuple):
    """Straight segments of the path. `starts` are the distances along the path to `origins`."""

    starts: Array
    lengths: Array
    origins: Array
    directions: Array

    def rotate_vectors(self, vectors: Array) -> tuple[Array, Array]:
        """Return the components of `vectors[..., leg, axis]` along each leg and to its left."""
        (x, y), (cos, sin) = np.moveaxis(vectors, -1, 0), self.directions.T
        return x * cos + y * sin, y * cos - x * sin


@dataclass(frozen=True, eq=False)
class TrackGeometry:
    """The first `length` of the path through `corners`, and the size of the beam on it."""

    part: Part
    corners: Matrix
    beam_length: float
    beam_width: float
    length: float = math.inf

    @cached_property
    def offsets(self) -> Array:
        """Distances to the left of the path at which a section is sampled."""
        outer = 1.3 * 1.15 ** np.arange(1, 11)
        factors = np.concatenate([-outer[::-1], np.linspace(-1.3, 1.3, 79), outer])
        return np.asarray(self.beam_width / 2 * factors)

    @cached_property
    def treated_range(self) -> tuple[float, float]:
        """The track without its run-in and run-out. A ring that closes has neither."""
        start, end = get_treated_range(self.length, self.beam_length)
        is_start_closed, is_end_closed = self._closed_ends
        return 0.0 if is_start_closed else start, self.length if is_end_closed else end

    @cached_property
    def path(self) -> Path:
        return Path.from_corners(self.corners)

    @cached_property
    def _legs(self) -> Legs:
        """The legs within `length`. The last one is extended to it."""
        starts, legs = self.path.leg_starts, self.path.legs
        lengths = np.clip(self.length - starts, 0, np.diff(starts, append=math.inf))
        return Legs(starts, lengths, legs[:, :2], legs[:, 2:])

    @cached_property
    def _leg_images(self) -> Legs:
        """The legs, and on a cylinder each of their periodic images near x = 0 to one turn."""
        starts, lengths, origins, directions = self._legs
        if not self.part.is_cylinder:
            return self._legs
        period, margin = self.part.circumference, 2 * self.offsets[-1] + self.beam_length
        # Further turns of a ring repeat the first two.
        lengths = np.where(directions[:, 1] == 0, lengths.clip(max=2 * period), lengths)
        ends_x = np.sort([origins[:, 0], origins[:, 0] + lengths * directions[:, 0]], axis=0)
        first_turns, last_turns = (np.add(ends_x, [[-margin], [margin]]) // period).astype(int)
        turns = [np.arange(*each) for each in zip(first_turns, last_turns + 1, strict=True)]
        legs = np.repeat(np.arange(len(starts)), last_turns + 1 - first_turns)
        shifted_origins = origins[legs] - np.outer(np.concatenate(turns), [period, 0])
        return Legs(starts[legs], lengths[legs], shifted_origins, directions[legs])

    @cached_property
    def _closed_ends(self) -> list[bool]:
        """Whether the beam covers the track's start, and its end, again on another turn."""
        if not self.part.is_cylinder:
            return [False, False]
        legs, ends, is_closed = self._leg_images, np.array([0, self.length]), []
        for station, point in zip(ends, self.locate_stations(ends)[0], strict=True):
            along, across = legs.rotate_vectors(point - legs.origins)
            is_covering = (
                (np.abs(legs.directions[:, 0]) > MIN_PARALLEL_COSINE)
                & (legs.lengths > 0)
                & (np.abs(across) <= self.beam_width / 4)
                & (np.abs(along - along.clip(0, legs.lengths)) <= self.beam_length / 2)
                & (np.abs(legs.starts + along - station) > self.part.circumference / 2)
            )
            is_closed.append(bool(is_covering.any()))
        return is_closed

    def locate_stations(self, stations: Array) -> tuple[Array, Array]:
        """Return the point and the unit normal, which points to the left, at each station.

        The normal turns gradually at a corner, where it would otherwise lie along the other leg.
        """
        half_chord = self.beam_width / 8
        points, directions = self.path.locate_points(stations)
        ahead, behind = (self.path.locate_points(stations + s * half_chord)[0] for s in (1, -1))
        lengths = np.hypot(*(ahead - behind).T)[:, None]
        is_mitred = (lengths > half_chord / 10) & (lengths < 2 * half_chord * (1 - 1e-6))
        np.divide(ahead - behind, lengths, out=directions, where=is_mitred)
        if self.part.is_cylinder:
            points[:, 0] %= self.part.circumference
        return points, directions[:, ::-1] * [-1, 1]

    def clip_profile(self, profile: TrackProfile) -> TrackProfile:
        """Return `profile` from its first to its last station on the part, with NaN off it."""
        is_on_part = self.part.contains_points(self.locate_stations(profile.stations)[0])
        indices = np.flatnonzero(is_on_part).tolist() or [0]
        rows = slice(indices[0], indices[-1] + 1)
        clipped = combine_profiles(lambda each: np.where(is_on_part, each, np.nan)[rows], profile)
        return clipped._replace(stations=profile.stations[rows])

    def find_other_tracks(self, stations: Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return two [station, offset] masks of the points of each section.

        The first marks points between the station and the centre line of an overlapping track. The
        second marks points that are clearly nearer to another leg than to the station.
        """
        offsets, legs = self.offsets, self._leg_images
        points, normals = self.locate_stations(stations)
        # Coordinates of each station in each leg's frame, and their change per unit of offset.
        along, across = legs.rotate_vectors(points[:, None] - legs.origins)
        along_rate, across_rate = legs.rotate_vectors(normals[:, None])

        distances = np.hypot(along - along.clip(0, legs.lengths), across)
        near = np.nonzero((legs.lengths > 0) & (distances < 2 * offsets[-1]))
        point_along = along[*near, None] + along_rate[*near, None] * offsets
        distances = np.hypot(
            point_along - point_along.clip(0, legs.lengths[near[1], None]),
            across[*near, None] + across_rate[*near, None] * offsets,
        )
        pairs, columns = np.nonzero(distances < 0.9 * np.abs(offsets) - 1e-9)
        is_other_track = np.zeros((len(stations), len(offsets)), dtype=bool)
        is_other_track[near[0][pairs], columns] = True

        is_parallel = np.abs(across_rate) > MIN_PARALLEL_COSINE
        gaps = -across / np.where(is_parallel, across_rate, 1)
        crossing = along + along_rate * gaps
        path_distance = legs.starts + crossing
        treated_start, treated_end = self.treated_range
        overlaps = (
            is_parallel
            & (np.abs(gaps) <= self.beam_width * (1 + 1e-9))
            & (crossing >= 0)
            & (crossing <= legs.lengths)
            & (path_distance >= treated_start)
            & (path_distance <= treated_end)
            & (np.abs(path_distance - stations[:, None]) > 1.5 * np.abs(gaps) + 1e-9)
        )
        low, high = (f(gaps, axis=1, initial=0, where=overlaps)[:, None] for f in (np.min, np.max))
        # The soft zone of a closed ring is curved, so only its centre line is sure to cross it.
        has_overlap = overlaps.any(axis=1, keepdims=True) | any(self._closed_ends)
        is_between = has_overlap & (offsets >= low - 1e-12) & (offsets <= high + 1e-12)
        return is_between, is_other_track
