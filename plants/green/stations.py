"""The thermal cycles of the Green's plant at stations along the track.

A station is observed at every frame while the beam passes, so every tick contributes, and at
growing intervals while it cools.
"""

import itertools
import math
from collections.abc import Iterator
from copy import replace

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Array
from ...physics.conduction import Conduction
from ...physics.phase_state import GROUP_SIZE
from ...physics.thermal_cycles import (
    ThermalCycles,
    has_rising_point,
    observe_frames,
)
from ...physics.zones import ZoneCriteria
from .fields import AgeQuadrature, GreenField, compute_section_factor

PASS_START, PASS_END = -1.5, 1.5
"""The beam passes a station while it is this many half-lengths beyond it."""
MAX_BATCH_POINTS, MIN_BATCH_STATIONS = 1_000_000, 8
CHUNK_STATIONS = 2 * GROUP_SIZE
MAX_EXPONENT = 4
"""A change of feed is neglected where the heat that it affects is attenuated by more than e⁴."""

type Grid = tuple[Array, Array]
"""The y and z of points in a cross-section."""


def observe_batches(
    field: GreenField, criteria: ZoneCriteria, stations: Array, grids: list[Grid]
) -> Iterator[tuple[Array, list[ThermalCycles]]]:
    """Yield groups of `stations` with their cycles. Only those near a change of feed are alone."""
    batch_size = MAX_BATCH_POINTS // sum(len(y) * len(z) for y, z in grids)
    ticks = [0, *field.feed_change_ticks, len(field.positions) - 1]
    changes = np.concatenate([[-np.inf], field.positions[ticks[1:-1]], [np.inf]])
    segments, is_pending = np.searchsorted(changes, stations) - 1, np.ones(len(stations), bool)
    for segment in np.flatnonzero(np.bincount(segments) >= MIN_BATCH_STATIONS):
        first, last = ticks[segment : segment + 2]
        if not (feed := field.feeds[first : max(last, first + 1)].mean()):
            continue
        steady = replace(field, positions=feed * field.times_s) if len(ticks) > 2 else field
        shift = field.positions[first] - feed * field.times_s[first]
        members = np.flatnonzero(segments == segment)
        for indices in np.array_split(members, math.ceil(len(members) / batch_size)):
            batch = stations[indices]
            cycles, cooling_s = observe_stations(steady, criteria, batch - shift, grids)
            behind, ahead = _compute_reach(field, cooling_s)
            is_valid = (batch - behind > changes[segment]) & (batch + ahead < changes[segment + 1])
            if is_valid.any():
                is_pending[indices[is_valid]] = False
                yield batch[is_valid], [ThermalCycles(each.values[is_valid]) for each in cycles]
    singles = stations[is_pending]
    for start in range(0, len(singles), batch_size):
        batch = singles[start : start + batch_size]
        rows = [observe_stations(field, criteria, each, grids)[0] for each in batch[:, None]]
        parts = zip(*rows, strict=True)
        yield batch, [ThermalCycles(np.concatenate([c.values for c in part])) for part in parts]


def _compute_reach(field: GreenField, cooling_s: float) -> tuple[float, float]:
    """Return how far before and after a station the feed affects a cycle that lasts `cooling_s`.

    Heat from a distance d arrives in proportion to exp(−d²/(4κ·age)). Before the station, the age
    includes the beam's travel.
    """
    conduction, min_feed = field.conduction, max(field.feeds.min(), 1e-12)
    spread, radius = 4 * MAX_EXPONENT * conduction.diffusivity, conduction.beam.cutoff_radius
    lag = spread / (2 * min_feed)
    behind = lag + math.sqrt(lag**2 + spread * (cooling_s + 4 * radius / min_feed))
    return 2 * radius + behind, 2 * radius + math.sqrt(spread * cooling_s)


def observe_stations(
    field: GreenField,
    criteria: ZoneCriteria,
    stations: Array,
    grids: list[Grid],
    follows_peaks: bool = False,
) -> tuple[list[ThermalCycles], float]:
    """Return [station, y, z] for each grid, and the time for which the cooling was followed.

    Several `stations` require a constant feed. With `follows_peaks`, points that stay below Ac1
    are observed until they peak too.
    """
    step_s = field.period_s / field.frames_per_tick
    sizes = [len(y) * len(z) for y, z in grids]
    shape = (len(stations), sum(sizes))
    observer = criteria.build_observer()
    state = observer.create_state(math.ceil(math.prod(shape) / GROUP_SIZE))
    first_frame, last_frame = _find_pass_frames(field, stations)
    previous_frame, min_peak_c = first_frame - 1, field.ambient_c + 100
    for frames in _generate_frames(first_frame, last_frame):
        steps_s = step_s * np.diff(frames, prepend=previous_frame)
        for index, frames_c in _stream_frames(field, stations, step_s * frames, grids):
            observe_frames(observer, state[index * shape[1] // GROUP_SIZE :], frames_c, steps_s)
        previous_frame = frames[-1]
        cooling_s = (previous_frame - last_frame) * step_s
        is_open = cooling_s <= 0 or observer.has_open_cycle(state)
        is_open = is_open or (follows_peaks and has_rising_point(state, min_peak_c))
        if not is_open or cooling_s > criteria.max_cooling_s:
            break
    values = np.concatenate(observer.finalise_cycles(state))[: math.prod(shape)]
    parts = np.split(values.reshape(*shape, -1), np.cumsum(sizes)[:-1], axis=1)
    return [
        ThermalCycles(part.reshape(len(stations), len(y), len(z), -1))
        for part, (y, z) in zip(parts, grids, strict=True)
    ], cooling_s


def _find_pass_frames(field: GreenField, stations: Array) -> tuple[int, int]:
    """Return the frames between which the beam passes the first of `stations`."""
    ends = stations[0] + field.conduction.beam.half_size[0] * np.array([PASS_START, PASS_END])
    if len(stations) > 1:  # frames outside the run are needed by the other stations
        ticks = ends / (field.conduction.feed * field.period_s)
    else:
        ticks = np.interp(ends, field.positions, np.arange(len(field.positions)), left=0)
        if ends[1] >= field.positions[-1]:
            ticks[1] = len(field.positions) - 1
    first_frame, last_frame = ticks * field.frames_per_tick
    return math.floor(first_frame), math.ceil(last_frame)


def _generate_frames(first_frame: int, last_frame: int) -> Iterator[Array]:
    """Yield chunks of every frame of the pass, and then of frames at growing intervals."""
    for start in range(first_frame, last_frame + 1, 256):
        yield np.arange(start, min(start + 256, last_frame + 1), dtype=np.float64)
    frame = float(last_frame)
    for start in itertools.count(0, 8):
        frames = frame + np.cumsum(np.ceil(1.25 ** np.arange(start, start + 8)))
        frame = frames[-1]
        yield frames


def _stream_frames(
    field: GreenField, stations: Array, times_s: Array, grids: list[Grid]
) -> Iterator[tuple[int, NDArray[np.floating]]]:
    """Yield a station index and [time, station, point] from it on.

    `times_s` are those of the first station. At constant feed, each later station has the same
    linear response to a later part of the power.
    """
    delays_s = (stations - stations[0]) / (field.feeds.mean() or 1)
    offset = np.abs(stations[0] - field.locate_beam(times_s)).max()
    extent = max(np.abs(axis).max() for grid in grids for axis in grid)
    quadrature = field.get_quadrature(times_s[-1] + delays_s[-1], math.hypot(offset, extent))
    offsets = stations[0] - field.locate_beam(times_s[:, None] - quadrature.ages)
    depths = np.concatenate([np.tile(z, len(y)) for y, z in grids])
    if len(stations) == 1:
        weights = field.compute_mean_power(times_s, quadrature)[:, None] @ quadrature.weights
        rises_k = _integrate_kernel(field.conduction, quadrature.ages, weights, offsets, grids)
        yield 0, field.apply_transform(rises_k + np.float32(field.ambient_c), depths)
        return
    response = _integrate_kernel(
        field.conduction, quadrature.ages, quadrature.weights, offsets, grids
    )  # [time, bin, point]
    # The quadrature's memory is an upper bound, so the oldest bins often contribute nothing.
    maxima = np.abs(response).max(axis=(0, 2))
    bin_count = np.flatnonzero(maxima >= 1e-7 * maxima.max())[-1] + 1
    quadrature = quadrature._replace(bin_edges=quadrature.bin_edges[: bin_count + 1])
    ambient_c = np.full_like(response[:, :1], field.ambient_c)
    response = np.concatenate([response[:, :bin_count], ambient_c], axis=1)
    for start in range(0, len(stations), CHUNK_STATIONS):
        chunk_times_s = times_s[:, None] + delays_s[start : start + CHUNK_STATIONS]
        inputs = _compute_inputs(field, chunk_times_s, quadrature)
        yield start, field.apply_transform(inputs @ response, depths)


def _integrate_kernel(
    conduction: Conduction, ages: Array, weights: Array, offsets: Array, grids: list[Grid]
) -> NDArray[np.float32]:
    """Return [time, row, point]: the sum over ages of the kernel times `weights[..., row, age]`.

    `offsets[time, age]` is the x of the points relative to the beam that deposited the heat.
    """
    beam, variances = conduction.beam, 2 * conduction.diffusivity * ages[:, None]
    parts = [compute_section_factor(conduction, *map(tuple, (ages, y, z))) for y, z in grids]
    if beam.rank:
        lateral = beam.compute_irradiance(offsets[..., None], parts[0][0], variances)
        factor = np.hstack([factor for _, factor in parts])
        left = _round_to_single(weights.repeat(beam.rank, axis=-1)) * _round_to_single(
            lateral
        ).reshape(len(offsets), 1, -1)
        sums = left.reshape(-1, len(factor)) @ _round_to_single(factor)
        return sums.reshape(*left.shape[:2], -1)
    kernels = [
        _round_to_single(beam.compute_irradiance(offsets[..., None], y, variances))[..., None]
        * _round_to_single(depth_factor[:, None])
        for (y, _), (_, depth_factor) in zip(grids, parts, strict=True)
    ]
    kernel = np.concatenate([each.reshape(*offsets.shape, -1) for each in kernels], axis=2)
    return _round_to_single(weights) @ kernel


def _round_to_single(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return `values` in single precision, without those whose products could be subnormal."""
    rounded = values.astype(np.float32)
    magnitudes = np.abs(rounded)
    rounded *= magnitudes > 1e-10 * magnitudes.max()
    return rounded


def _compute_inputs(
    field: GreenField, times_s: Array, quadrature: AgeQuadrature
) -> NDArray[np.float32]:
    """Return [time..., bin] of the mean power, with a last column of ones.

    Stations that are whole frames apart share most of their times, which are evaluated once.
    """
    step_s, indices = field.period_s / field.frames_per_tick, np.arange(times_s.size)
    frames = times_s.ravel() / step_s
    first_frame, last_frame, unique_s = frames.min().round(), frames.max(), times_s.ravel()
    if last_frame - first_frame < frames.size and np.abs(frames - frames.round()).max() < 1e-3:
        indices = (frames - first_frame).round().astype(np.int64)
        unique_s = step_s * np.arange(first_frame, last_frame + 0.5)
    inputs = np.ones((len(unique_s), len(quadrature.bin_edges)), np.float32)
    inputs[:, :-1] = field.compute_mean_power(unique_s, quadrature)
    return inputs.take(indices, axis=0).reshape(*times_s.shape, -1)
