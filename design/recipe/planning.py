"""`plan_recipe`: search, reduction to rows, and verification."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from ...base.arrays import Array
from ...base.settings import Curve
from ...scenarios.loading import ScenarioSource
from ...scenarios.schema import Scenario
from .job import Job, load_job, simulate_trial
from .requirement import Requirement
from .rows import simplify_feeds
from .search import KNOTS_PER_BEAM_LENGTH, Candidate, Search, create_knots, to_pairs
from .solution import COMPARISONS, Solution
from .verification import iterate_verifications
from .window import ProcessWindow, compute_window

COARSE_FACTOR = 0.7
"""Factor on the scenario's refinement for the start of the search, and for the process window."""

FINE_FACTOR, SECOND_FINE_FACTOR = 1.4, 1.15
"""Refinement of the verification over that of the search. After a near miss, the search continues
on the finer grid, and the second factor applies."""

MAX_RUNS, MAX_FINE_RUNS = 8, 4
MAX_SLOWDOWNS, MAX_SLOWDOWN_COST_RATIO = 4, 0.7
FEED_RESERVE = 0.95
"""The fastest feed would leave no room for what the finer grid and the loop add."""

WINDOW_FEED_RATIO = 2.5
"""The process window reaches at least this factor below and above the recipe's feed."""


@dataclass(repr=False, eq=False)
class Recipe:
    """A program for a required depth, and its verification. All of it is simulated.

    Attributes
    ----------
    scenario
        The scenario with the `[program]`, and with the requirement as checks.
    summary
        The contents of summary.json.
    table
        The columns of program.csv.
    profiles
        `position_mm` and `hardened_depth_mm` of the verification runs ("recipe", and
        "absorptivity_0.9" and "absorptivity_1.1"), "constant_power" and "constant_temperature".
    window
        The process window, computed on first use.
    """

    scenario: Scenario
    summary: dict[str, Any]
    table: dict[str, Array]
    profiles: dict[str, dict[str, Array]]
    _window_job: Job = field(kw_only=True)

    @property
    def passed(self) -> bool:
        """Whether every verification run meets the requirement."""
        return bool(self.summary["passed"])

    @cached_property
    def window(self) -> ProcessWindow:
        feed_mm_s = self.summary["median"]["feed_mm_s"]
        low, high = self.summary["requirement"]["feed_mm_s"] or (feed_mm_s, feed_mm_s)
        feeds = min(low, feed_mm_s / WINDOW_FEED_RATIO), max(high, feed_mm_s * WINDOW_FEED_RATIO)
        return compute_window(self._window_job, feeds)

    def __repr__(self) -> str:
        return f"<Recipe: {len(self.table['position_mm'])} rows, passed={self.passed}>"


class RecipeInterrupt(KeyboardInterrupt):
    """Ctrl-C during `plan_recipe`. `recipe` is the best program so far, not verified."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


def plan_recipe(
    scenario: ScenarioSource,
    changes: Mapping[str, Any] | None = None,
    *,
    depth_mm: float,
    tolerance_percent: float = 3.0,
    min_melt_margin_k: float = 50.0,
    feed_mm_s: tuple[float, float] | None = None,
    max_rows: int = 50,
    on_progress: Callable[[int, str], None] | None = None,
) -> Recipe:
    """Find a program that holds a hardened depth along the track, and verify it in closed loop.

    Parameters
    ----------
    scenario
        The part, path, material and machine: a bundled name, a path, a dictionary or a `Scenario`.
        Its `expect.min_hardness_hv` and `expect.min_width_mm` are part of the requirement.
    changes
        New values by dotted key.
    depth_mm, tolerance_percent
        The required depth at the hardness limit, and its tolerance in each direction.
    min_melt_margin_k
        Minimum margin from the peak temperature to the melting point.
    feed_mm_s
        Minimum and maximum feed, between which the cycle time is minimised; by default, the
        scenario's feed is kept.
    max_rows
        Maximum number of rows of the program.
    on_progress
        Called after each run with the percentage that is done, and a description.

    Returns
    -------
    Recipe
        If the requirement cannot be met, the best program found, with `passed` false.

    Raises
    ------
    KeyboardInterrupt
        After the first run, its attribute `recipe` holds the best program so far.
    """
    requirement = Requirement.parse(
        {
            "depth_mm": depth_mm,
            "tolerance_percent": tolerance_percent,
            "min_melt_margin_k": min_melt_margin_k,
            "feed_mm_s": feed_mm_s,
            "max_rows": max_rows,
        }
    )
    job = load_job(scenario, changes or {})
    planner = _Planner(job, requirement, on_progress or (lambda _percent, _description: None))
    try:
        planner.find_program()
    except KeyboardInterrupt:
        if planner.solution is None:
            raise
        raise RecipeInterrupt(planner.build_recipe()) from None
    return planner.build_recipe()


class _Planner:
    """The state of one `plan_recipe`. After the first run, it can build a recipe at any time."""

    def __init__(
        self, job: Job, requirement: Requirement, on_progress: Callable[[int, str], None]
    ) -> None:
        self.job, self.coarse_job = job, job.refine_grid(COARSE_FACTOR)
        self.requirement, self.on_progress = requirement, on_progress
        knots_mm = create_knots(job, is_feed_searched=requirement.feed_mm_s is not None)
        self.search = Search(self.coarse_job, requirement, knots_mm)
        self.solution: Solution | None = None
        self.iteration_count = 0

    def build_recipe(self) -> Recipe:
        solution = self.solution
        assert solution
        summary = solution.build_summary() | {"iteration_count": self.iteration_count}
        scenario, profiles = solution.scenario, solution.build_profiles()
        table = scenario.program.to_columns()
        return Recipe(scenario, summary, table, profiles, _window_job=self.coarse_job)

    def find_program(self) -> None:
        job, search, feeds = self.job, self.search, None
        if self.requirement.feed_mm_s:
            feeds = to_pairs(search.knots_mm, 0 * search.knots_mm + search.estimate_feed_mm_s())
        best = self._improve_start(search.estimate_power_w(feeds), feeds, MAX_RUNS, bool(feeds))
        search.job = job
        fastest = self._correct_candidate(best, MAX_RUNS, bool(feeds))
        best = self._reduce_local_feeds(fastest)
        solution = self._verify_candidate(best, FINE_FACTOR, stops_at_near_miss=True)
        if solution.is_near_miss:
            self.job = search.job = job.refine_grid(FINE_FACTOR)
            best = self._correct_candidate(best, MAX_FINE_RUNS, bool(feeds) and best is fastest)
            best = self._reduce_local_feeds(best)
            solution = self._verify_candidate(best, SECOND_FINE_FACTOR, stops_at_near_miss=False)
        self._run_comparisons(job, solution)

    def _accept_candidate(self, candidate: Candidate) -> Solution:
        self.solution = Solution(self.job, self.requirement, candidate, self.search.band_mm)
        return self.solution

    def _improve_start(
        self, powers_w: Array, feeds: Curve | None, max_count: int, is_feed_free: bool = False
    ) -> Candidate:
        """Return the best of at most `max_count` runs."""
        for best in islice(self.search.iterate_best(powers_w, feeds, is_feed_free), max_count):
            self._accept_candidate(best)
            self.iteration_count += 1
            self.on_progress(round(55 * (1 - 0.88**self.iteration_count)), "searching")
        return best

    def _correct_candidate(self, best: Candidate, max_count: int, is_feed_free: bool) -> Candidate:
        """Continue from `best` on another grid. A free feed is then fixed, with a reserve."""
        best = self._improve_start(best.powers_w, best.feeds, max_count, is_feed_free)
        if not (is_feed_free and best.feeds):
            return best
        feeds = self._reduce_feeds(best.feeds)
        return self._improve_start(self.search.transfer_power_w(best, feeds), feeds, max_count)

    def _reduce_local_feeds(self, best: Candidate) -> Candidate:
        """Lower a searched feed where the tolerance is missed, for as long as that helps."""
        for _ in range(MAX_SLOWDOWNS):
            if not (feeds := self.search.create_slower_feeds(best)):
                break
            feeds = simplify_feeds(feeds, self.requirement.max_rows)
            powers_w = self.search.transfer_power_w(best, feeds, KNOTS_PER_BEAM_LENGTH)
            slower = self._improve_start(powers_w, feeds, MAX_RUNS)
            new_cost, old_cost = map(self.search.compute_full_cost, (slower, best))
            if new_cost > MAX_SLOWDOWN_COST_RATIO * old_cost:
                break
            best = slower
        return best

    def _reduce_feeds(self, feeds: Curve) -> Curve:
        """Return the rows of `feeds`, with a reserve unless only their range limits them."""
        assert self.requirement.feed_mm_s
        low, high = self.requirement.feed_mm_s
        if any(feed < 0.999 * high for _, feed in feeds):
            feeds = tuple((x, max(FEED_RESERVE * feed, low)) for x, feed in feeds)
        return simplify_feeds(feeds, self.requirement.max_rows)

    def _verify_candidate(
        self, candidate: Candidate, factor: float, stops_at_near_miss: bool
    ) -> Solution:
        solution = self._accept_candidate(candidate)
        solution.verification_refinement = round(factor * self.job.plant.refinement, 3)
        runs = iterate_verifications(self.job, solution.program, solution.verification_refinement)
        for run in runs:
            solution.add_verification(run)
            self.on_progress(55 + 13 * len(solution.verifications), "verifying")
            if stops_at_near_miss and solution.is_near_miss:
                break
        return solution

    def _run_comparisons(self, job: Job, solution: Solution) -> None:
        """Run the recipe's feed at its median power, and at its median set-point."""
        # The plant itself is the supervisor's default model, which needs no run of its own.
        job, medians = job.remove_keys("supervisor"), solution.medians
        kept = {key: rows for key, rows in solution.program.items() if key == "feed_mm_s"}
        power = job.create_open_loop(kept | {"feedforward_w": medians["power_w"]})
        temperature = job.create_scenario(kept | {"setpoint_c": medians["setpoint_c"]})
        for name, scenario in zip(COMPARISONS, (power, temperature), strict=True):
            solution.comparisons[name] = simulate_trial(scenario)
            self.on_progress(94 + 3 * len(solution.comparisons), "comparing")
