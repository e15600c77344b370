"""A candidate of the search as a program, its verification runs, and their summary."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...base.arrays import Array
from ...scenarios.schema import Scenario
from ...scenarios.summary import SUMMARY_HEADER
from .job import ZONE_CHECKS, Job, Trial
from .requirement import Requirement
from .rows import build_program, simplify_feeds
from .search import Candidate
from .verification import (
    ABSORPTIVITY_FACTORS,
    Judge,
    Verification,
    Violation,
    is_unavoidable,
    select_judged,
)

COMPARISONS = ("constant_power", "constant_temperature")


@dataclass
class Solution:
    """A candidate of the search, and the runs that have been made with its program so far."""

    job: Job
    requirement: Requirement
    candidate: Candidate
    band_mm: float
    verification_refinement: float = 0.0
    verifications: list[Verification] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    comparisons: dict[str, Trial] = field(default_factory=dict)

    @cached_property
    def program(self) -> dict[str, Any]:
        feeds, max_rows = self.candidate.feeds, self.requirement.max_rows
        if feeds and len(feeds) > max_rows // 4:  # the search of the feed was interrupted
            feeds = simplify_feeds(feeds, max_rows)
        return build_program(self.job, self.candidate.trial, feeds, max_rows)

    @cached_property
    def medians(self) -> dict[str, float]:
        """The typical operating point, weighted by distance."""
        trace = self.candidate.trial.trace
        positions_mm = self._select_judged(self.candidate.trial, "position_mm")
        signals = {
            "power_w": trace["command_w"],
            "setpoint_c": trace["filtered_c"],
            "feed_mm_s": np.gradient(trace["position_mm"], trace["time_s"]),
        }
        return {
            name: round(float(np.median(np.interp(positions_mm, trace["position_mm"], values))), 3)
            for name, values in signals.items()
        }

    @property
    def is_near_miss(self) -> bool:
        """Whether the verification failed, although the search came close on its own grid."""
        requirement = self.requirement
        depths_mm = self._select_judged(self.candidate.trial, "hardened_depth_mm")
        is_close = np.allclose(depths_mm, requirement.depth_mm, rtol=1.5 * requirement.tolerance)
        return is_close and any(
            not is_unavoidable(each) and each["quantity"] not in ZONE_CHECKS.values()
            for each in self.violations
        )

    def add_verification(self, verification: Verification) -> None:
        judge = Judge(self.job, self.requirement, self.candidate.trial, self.band_mm)
        self.violations += judge.find_violations(verification)
        self.verifications.append(verification)

    def _select_judged(self, trial: Trial, column: str) -> Array:
        return trial.hardening.along[column][select_judged(self.job, trial)]

    def _summarise_trial(self, trial: Trial) -> dict[str, Any]:
        statistics = {
            column: np.nanquantile(self._select_judged(trial, column), [0, 0.5, 1]).round(4)
            for column in ("hardened_depth_mm", *ZONE_CHECKS.values())
            if column in trial.hardening.along
        }
        return {
            column: dict(zip(("min", "median", "max"), values.tolist(), strict=True))
            for column, values in statistics.items()
        } | {
            "melt_margin_k": round(self.job.plant.melting_c - trial.hardening.peak_c, 1),
            "max_power_w": round(float(trial.trace["command_w"].max()), 1),
            "has_alarm": bool(trial.trace["alarm"].any()),
        }

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario with the program, and with the requirement as checks."""
        requirement = self.requirement
        checks = {"melts": False, "min_melt_margin_k": requirement.min_melt_margin_k}
        if not self.job.scenario.program.laser_off_mm:  # `run` would check the gaps too
            min_depth_mm = round(requirement.depth_mm * (1 - requirement.tolerance), 6)
            checks |= {"min_depth_mm": min_depth_mm, **self.job.zone_checks}
        return self.job.create_scenario(self.program, {"expect": checks})

    def build_summary(self) -> dict[str, Any]:
        job, trial, violations = self.job, self.candidate.trial, self.violations
        is_verified = len(self.verifications) == len(ABSORPTIVITY_FACTORS)
        untreated_mm = np.clip(job.untreated_mm, 0, job.length_mm).round(6).tolist()
        peaks_c = trial.peak_c[select_judged(job, trial)]
        return {
            **SUMMARY_HEADER,
            "data": "simulated",
            "scenario": self.scenario.dump_all(),
            "requirement": self.requirement.model_dump(mode="json") | job.zone_checks,
            "criteria": trial.hardening.format_criteria(),
            "verified": is_verified,
            "passed": is_verified and all(map(is_unavoidable, violations)),
            "violations": [each for each in violations if not is_unavoidable(each)],
            "uncontrolled": [each for each in violations if is_unavoidable(each)],
            "treated_mm": self._select_judged(trial, "position_mm")[[0, -1]].round(2).tolist(),
            "untreated_mm": [[start, end] for start, end in untreated_mm if end > start],
            "peak_range_c": np.quantile(peaks_c, [0, 1]).round(1).tolist(),
            "cycle_time_s": self.scenario.duration_s,
            "row_count": len(self.scenario.program.to_columns()["position_mm"]),
            "verification_refinement": self.verification_refinement,
            "median": self.medians,
            "verification": [
                {"absorptivity_factor": factor, **self._summarise_trial(trial)}
                for factor, trial in self.verifications
            ],
            **{name: self._summarise_trial(trial) for name, trial in self.comparisons.items()},
        }

    def build_profiles(self) -> dict[str, dict[str, Array]]:
        trials = {
            "recipe" if factor == 1 else f"absorptivity_{factor:g}": trial
            for factor, trial in self.verifications
        }
        return {
            name: {key: trial.hardening.along[key] for key in ("position_mm", "hardened_depth_mm")}
            for name, trial in (trials | self.comparisons).items()
        }
