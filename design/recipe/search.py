"""The search for the power and the feed by position, in open loop.

Each iteration runs the 3-D plant, and solves a linear program for the change at each knot. Its
cost is the error of the depth, with a steeper slope near and beyond the tolerance, so a station
that cannot be reached does not spoil its neighbours. Smaller terms are the cycle time and the
roughness of the program, and the limits are terms with a very steep slope.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from ...base.arrays import Array
from ...base.settings import Curve
from .job import Job, Trial, simulate_trial
from .limits import SUPERHEAT_K, compute_peak_limits, estimate_heated_depths
from .penalties import FREE, Penalty, minimise_penalties
from .requirement import ABSORPTIVITY_ERROR, Requirement
from .sensitivity import Sensitivity, compute_sensitivity

KNOTS_PER_BEAM_LENGTH = 5
STATIONS_PER_KNOT = 3
SLOWDOWN_FACTOR, SLOWDOWN_TOLERANCE_FRACTION = 0.5, 0.7
"""The feed is multiplied by the first where the error exceeds the second, of the tolerance."""

INITIAL_STEP, MAX_STEP = 0.15, 0.25
MIN_FEED_STEP = 0.05
"""While the feed is searched, a smaller limit on the step would stop it short of the optimum."""

MIN_IMPROVEMENT, MIN_RELATIVE_IMPROVEMENT = 0.02, 0.002
MAX_STALLED_ITERATIONS, MAX_STALLED_STEP = 2, 0.01

# Costs, per knot spacing of track and per unit of relative change.
DEPTH_PIECES = (
    (0.2, 1.0),
    (0.3, 4.0),
    (0.2, 20.0),
    (math.inf, 60.0),
)  # widths as fractions of the tolerance
RUN_IN_COST = 0.3
SOFT_COST = 0.5
"""At a soft station, of the error of the depth that its heating allows."""
LIMIT_COST = 5000.0
HEADROOM_COST = 4.0
TIME_COST = 0.4
FEED_TOLERANCE_FRACTION = 0.6
"""A shorter cycle may use only this part of the tolerance, since the loop lags at a high feed."""
POWER_SLOPE_COST, POWER_CURVATURE_COST, FEED_SLOPE_COST = 0.1, 0.1, 2.0
STEP_COST = 0.02
PEAK_MARGIN, PEAK_MARGIN_COST = 0.004, 150.0
"""The solution stays this far below the peak's limit, which the model's error would cross."""
MAX_FEED_CHANGE = 0.1
"""Relative change from one knot to the next."""


class Candidate(NamedTuple):
    """The power and, if it is searched, the feed at each knot; their run, and its cost."""

    powers_w: Array
    feeds: Curve | None
    trial: Trial
    cost: float


def create_knots(job: Job, is_feed_searched: bool) -> Array:
    """Return positions that are closer together where the feed is low, and at its steps."""
    spacing_mm = job.beam_length_mm / KNOTS_PER_BEAM_LENGTH
    positions_mm = np.linspace(0, job.length_mm, math.ceil(10 * job.length_mm / spacing_mm))
    densities, step_knots_mm = np.ones(len(positions_mm) - 1), np.empty(0)
    if not is_feed_searched:
        times_s = job.compute_times_s(positions_mm, None)
        paces = np.diff(times_s) / np.diff(positions_mm)
        densities = np.sqrt(paces / paces.min()).clip(1, 2)
        starts_s, feeds = np.transpose(job.plant.feed_mm_s)
        is_step = (np.abs(np.diff(np.log(feeds))) > MAX_FEED_CHANGE) & (starts_s[1:] < times_s[-1])
        steps_s = starts_s[1:][is_step, None] + [-job.scenario.period_s, 0]
        step_knots_mm = np.interp(steps_s.ravel(), times_s, positions_mm)
    counts = np.append(0, np.cumsum(densities * np.diff(positions_mm) / spacing_mm))
    knots_mm = np.interp(np.linspace(0, counts[-1], round(counts[-1]) + 1), counts, positions_mm)
    if step_knots_mm.size:
        is_clear = np.abs(knots_mm[:, None] - step_knots_mm).min(axis=1) > spacing_mm / 4
        knots_mm = np.concatenate([knots_mm[is_clear], step_knots_mm, [0, job.length_mm]])
    return np.unique(knots_mm.round(4))


def to_pairs(positions_mm: Array, values: Array) -> Curve:
    return tuple(zip(positions_mm.tolist(), values.tolist(), strict=True))


@dataclass
class Search:
    """Improves the power at `knots_mm`."""

    job: Job
    requirement: Requirement
    knots_mm: Array
    band_mm: float = 0.0  # between the hardened depth and that of the heat-affected zone

    def _estimate_plain_part(self, feeds: Curve | None) -> tuple[Array, Array]:
        """Return the powers at each knot that give the depth, and that melt, on a plain part."""
        job, plant, knots_mm = self.job, self.job.plant, self.knots_mm
        times_s, is_treated = job.compute_times_s(knots_mm, feeds), job.select_treated(knots_mm)
        stations_mm = knots_mm[is_treated] if is_treated.any() else knots_mm
        depth, surface = (
            compute_sensitivity(
                plant.conduction, job.track, stations_mm, knots_mm, times_s, depth_mm
            )
            for depth_mm in (self.requirement.depth_mm, 0.0)
        )
        rise_k = job.criteria.ac3_c + SUPERHEAT_K - plant.ambient_c
        ratio = rise_k / max(job.criteria.ac1_c - plant.ambient_c, 1.0)
        band_mm = float(np.median(depth.decay_lengths_mm)) * math.log(max(ratio, 1.0))
        self.band_mm = min(band_mm, self.requirement.depth_mm / 2)
        max_rise_k = plant.melting_c - self.requirement.min_melt_margin_k - plant.ambient_c
        depth_w, melting_w = (
            np.interp(knots_mm, stations_mm, each_k / sensitivity.rises_k_w.sum(axis=1))
            for each_k, sensitivity in (
                (rise_k, depth),
                (max(max_rise_k, 1.0), surface),
            )
        )
        return depth_w / plant.max_absorptivity, melting_w / plant.max_absorptivity

    def estimate_power_w(self, feeds: Curve | None) -> Array:
        """Return a first estimate of the power at each knot."""
        return self._clip_power(np.minimum(*self._estimate_plain_part(feeds)))

    def estimate_feed_mm_s(self) -> float:
        """Return a first estimate of the highest constant feed, by bisection."""
        assert self.requirement.feed_mm_s
        low, high = self.requirement.feed_mm_s
        for _ in range(4):
            feed_mm_s = math.sqrt(low * high)
            depth_w, melting_w = self._estimate_plain_part(((0.0, feed_mm_s),))
            limit_w = np.minimum(melting_w, self.job.get_max_power_w(self.knots_mm))
            is_feasible = np.median(depth_w / limit_w) < 1 - ABSORPTIVITY_ERROR
            low, high = (feed_mm_s, high) if is_feasible else (low, feed_mm_s)
        return low

    def _compute_excess_errors(self, candidate: Candidate) -> tuple[Array, Array]:
        """Return the stations, and the excess of the depth's error where the feed can lower it."""
        job, along = self.job, candidate.trial.hardening.along
        positions_mm = along["position_mm"]
        errors = np.nan_to_num(np.abs(along["hardened_depth_mm"] / self.requirement.depth_mm - 1))
        errors *= job.select_treated(positions_mm) & ~job.select_overlapped(positions_mm)
        max_error = SLOWDOWN_TOLERANCE_FRACTION * self.requirement.tolerance
        return positions_mm, (errors - max_error).clip(0)

    def compute_full_cost(self, candidate: Candidate) -> float:
        """Return the cost with the errors at soft stations, which the power cannot correct."""
        positions_mm, excesses = self._compute_excess_errors(candidate)
        knot_indices = np.interp(positions_mm, self.knots_mm, range(len(self.knots_mm)))
        return candidate.cost + DEPTH_PIECES[-1][1] * float(np.trapezoid(excesses, knot_indices))

    def create_slower_feeds(self, candidate: Candidate) -> Curve | None:
        """Return feeds that are lower where `candidate` nears the tolerance; None if none can be.

        Heat then has time to spread, as around a corner, which small steps do not show.
        """
        job, requirement, knots_mm = self.job, self.requirement, self.knots_mm
        if not (candidate.feeds and requirement.feed_mm_s):
            return None
        positions_mm, excesses = self._compute_excess_errors(candidate)
        missed_mm = positions_mm[excesses > 0]
        if not missed_mm.size:
            return None
        distances = KDTree(missed_mm[:, None]).query(knots_mm[:, None])[0] / job.beam_length_mm
        feeds_mm_s = np.interp(knots_mm, *np.transpose(candidate.feeds))
        factors = SLOWDOWN_FACTOR ** np.interp(distances, [0.3, 1.3], [1, 0])
        slow_mm_s = np.maximum(factors * feeds_mm_s, requirement.feed_mm_s[0])
        return to_pairs(knots_mm, slow_mm_s) if (slow_mm_s < 0.95 * feeds_mm_s).any() else None

    def transfer_power_w(
        self, candidate: Candidate, feeds: Curve | None, knot_count: int = 1
    ) -> Array:
        """Return the power for `feeds`: the estimate, corrected by its error for `candidate`.

        The correction is averaged over `knot_count` knots.
        """
        old_w, new_w = (self._estimate_plain_part(each)[0] for each in (candidate.feeds, feeds))
        ratios = uniform_filter1d(candidate.powers_w / old_w, knot_count)
        return self._clip_power(ratios * new_w)

    def _clip_power(self, powers_w: Array) -> Array:
        max_powers_w = self.job.get_max_power_w(self.knots_mm)
        return np.minimum(np.maximum(powers_w, self.job.scenario.laser.min_power_w), max_powers_w)

    def iterate_best(
        self, powers_w: Array, feeds: Curve | None, is_feed_free: bool
    ) -> Iterator[Candidate]:
        """Yield the best candidate so far after each run, until the cost stops falling."""
        best: Candidate | None = None
        stalled_count = 0
        knots_mm, count = self.knots_mm, len(self.knots_mm)
        radii, previous_step = np.full(2 * count, INITIAL_STEP), np.zeros(2 * count)
        tolerance = self.requirement.tolerance * (FEED_TOLERANCE_FRACTION if is_feed_free else 1)
        while True:
            program = {"feedforward_w": to_pairs(knots_mm, powers_w)}
            program |= {"feed_mm_s": feeds} if feeds else {}
            trial = simulate_trial(self.job.create_open_loop(program))
            times_s = self.job.compute_times_s(knots_mm, feeds)
            scale_w = max(float(np.median(powers_w)), 1e-3 * self.job.scenario.laser.max_power_w)
            penalties = self._create_zone_penalties(trial, powers_w, scale_w, times_s, tolerance)
            penalties += self._create_power_penalties(powers_w, scale_w, times_s)
            penalties += self._create_feed_penalties(feeds) if is_feed_free and feeds else []
            candidate = Candidate(powers_w, feeds, trial, sum(p.compute_cost() for p in penalties))
            best_cost = best.cost if best else math.inf
            min_gain = MIN_IMPROVEMENT + MIN_RELATIVE_IMPROVEMENT * candidate.cost
            # A large step can overshoot a limit, which is no sign of convergence.
            is_small_step = np.abs(previous_step).sum() < MAX_STALLED_STEP * count
            is_stalled = is_small_step and candidate.cost > best_cost - min_gain
            stalled_count = (stalled_count + 1) * is_stalled
            # The search of the power that follows that of the feed corrects such an overshoot.
            if best is None or candidate.cost < best_cost or is_feed_free:
                best = candidate
            yield best
            if stalled_count >= MAX_STALLED_ITERATIONS:
                return

            lower, upper = np.zeros((2, 2 * count))
            for bound, limit_w in ((lower, 0.0), (upper, math.inf)):
                bound[:count] = (self._clip_power(np.full(count, limit_w)) - powers_w) / scale_w
            if is_feed_free and feeds and self.requirement.feed_mm_s:
                feeds_mm_s = np.interp(knots_mm, *np.transpose(feeds))
                upper[count:], lower[count:] = (
                    np.log(feeds_mm_s / limit) for limit in self.requirement.feed_mm_s
                )
            slopes = ((math.inf, STEP_COST),)
            penalties.append(Penalty(sparse.eye_array(2 * count), 0 * lower, slopes, slopes))
            step = minimise_penalties(penalties, lower.clip(-radii, 0), upper.clip(0, radii))
            if sum(p.compute_cost(step) for p in penalties) > candidate.cost - min_gain:
                return
            # A change of direction shows that the model's gain is too low there.
            is_reversed = step * previous_step < 0
            radii = np.where(is_reversed, 0.6 * np.abs(step).clip(radii / 4), 1.25 * radii)
            radii, previous_step = (
                radii.clip(MIN_FEED_STEP if is_feed_free else 1e-3, MAX_STEP),
                step,
            )
            powers_w = self._clip_power(powers_w + scale_w * step[:count])
            if is_feed_free:
                feeds = to_pairs(knots_mm, feeds_mm_s * np.exp(-step[count:]))

    def _create_zone_penalties(
        self, trial: Trial, powers_w: Array, scale_w: float, times_s: Array, tolerance: float
    ) -> list[Penalty]:
        """Return the penalties on the depth and the peak, for groups of adjacent stations."""
        job, requirement, along = self.job, self.requirement, trial.hardening.along
        has_metal = np.isfinite(along["peak_c"] + along["hardened_depth_mm"])
        positions_mm = along["position_mm"][has_metal]
        is_treated = job.select_treated(positions_mm)
        knot_indices = np.interp(positions_mm, self.knots_mm, range(len(self.knots_mm)))
        labels = 2 * np.floor(STATIONS_PER_KNOT * knot_indices) + is_treated
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        sizes = np.diff(starts, append=len(labels))
        stations_mm = np.add.reduceat(positions_mm, starts) / sizes

        def linearise_rise(depth_mm: float) -> tuple[Any, Sensitivity]:
            """Return d ln(rise) by the scaled power and by ln(1/feed) at each knot."""
            sensitivity = compute_sensitivity(
                job.plant.conduction, job.track, stations_mm, self.knots_mm, times_s, depth_mm
            )
            weights, shares_w = sensitivity.rises_k_w, np.maximum(powers_w, 0.05 * scale_w)
            weights = sparse.diags_array(1 / (weights @ shares_w)) @ weights
            by_dwell = sparse.diags_array(sensitivity.dwell_exponents) @ (weights * shares_w)
            return sparse.hstack([scale_w * weights, by_dwell]), sensitivity

        depths_mm, is_soft = estimate_heated_depths(job, trial, self.band_mm)
        is_soft = np.logical_or.reduceat(is_soft[has_metal], starts)
        errors = depths_mm[has_metal] / requirement.depth_mm - 1
        matrix, sensitivity = linearise_rise(requirement.depth_mm)
        gains = sparse.diags_array(sensitivity.decay_lengths_mm / requirement.depth_mm)
        above = [
            (tolerance * width, np.where(is_soft, SOFT_COST, cost) / STATIONS_PER_KNOT)
            for width, cost in DEPTH_PIECES
        ]
        # The last half of the beam has no run-out, also where a ring closes.
        is_passed = stations_mm < job.length_mm - job.beam_length_mm / 2
        is_run_in = job.select_treated(stations_mm, job.beam_length_mm / 2)
        below = [
            (width, is_passed * np.where(is_treated[starts], cost, RUN_IN_COST * is_run_in))
            for width, cost in above
        ]

        peaks_c = trial.peak_c
        limits_c, ambient_c = compute_peak_limits(job, requirement, trial), job.plant.ambient_c
        ratios = (peaks_c - ambient_c).clip(1) / (limits_c.lowest_c - ambient_c).clip(1)
        excesses = np.log(np.maximum.reduceat(ratios[has_metal], starts))
        limit = ((PEAK_MARGIN, PEAK_MARGIN_COST), (math.inf, LIMIT_COST))
        return [
            Penalty(gains @ matrix, np.maximum.reduceat(errors, starts), above, FREE),
            Penalty(gains @ matrix, np.minimum.reduceat(errors, starts), FREE, below),
            Penalty(linearise_rise(0.0)[0], excesses + PEAK_MARGIN, limit, FREE),
        ]

    def _create_power_penalties(
        self, powers_w: Array, scale_w: float, times_s: Array
    ) -> list[Penalty]:
        count, ramp_w_s = len(powers_w), self.job.scenario.laser.ramp_w_s or math.inf
        selector, powers = sparse.eye_array(count, 2 * count).tocsr(), powers_w / scale_w
        slope = selector[1:] - selector[:-1]
        max_changes = (1 - 2 * ABSORPTIVITY_ERROR) * ramp_w_s * np.diff(times_s) / scale_w
        slopes = ((max_changes, POWER_SLOPE_COST), (math.inf, LIMIT_COST))
        curvatures = ((math.inf, POWER_CURVATURE_COST),)
        # The controller needs room for a lower absorptivity, and for its ripple.
        headroom = (
            (1 - 1.3 * ABSORPTIVITY_ERROR) * self.job.get_max_power_w(self.knots_mm) / scale_w
        )
        return [
            Penalty(slope, np.diff(powers), slopes, slopes),
            Penalty(slope[1:] - slope[:-1], np.diff(powers, 2), curvatures, curvatures),
            Penalty(selector, powers - headroom, ((math.inf, HEADROOM_COST),), FREE),
        ]

    def _create_feed_penalties(self, feeds: Curve) -> list[Penalty]:
        assert self.requirement.feed_mm_s
        count = len(self.knots_mm)
        selector = sparse.eye_array(count, 2 * count, k=count).tocsr()
        dwells = np.log(
            self.requirement.feed_mm_s[1] / np.interp(self.knots_mm, *np.transpose(feeds))
        )
        slopes = ((MAX_FEED_CHANGE, FEED_SLOPE_COST), (math.inf, LIMIT_COST))
        return [
            Penalty(selector, dwells, ((math.inf, TIME_COST),), FREE),
            Penalty(selector[1:] - selector[:-1], np.diff(dwells), slopes, slopes),
        ]
