"""The decision which runs of a batch share vector lanes, and when a kernel is worth compiling."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import pairwise

from ..jit.lanes import UnsupportedCodeError
from .lane_cases import CaseBuilder
from .lane_jobs import LaneCase, LaneFamily, LaneJob
from .lane_loop import list_changed_keys
from .resolution import ResolvedScenario
from .variants import Run, get_anchor

SCALAR_SETUP_S, SCALAR_RUN_S, SCALAR_TICK_S, SCALAR_TIME_PER_KERNEL_S = 1.5e-3, 3e-4, 1.5e-7, 0.5
"""A batch may use one kernel for each such time that its runs would take on the scalar loop."""

MIN_JOB_RUNS, MIN_ONE_PLANT_RUNS = 3, 16
"""Runs with one plant form their own job, whose compiled code then searches for melting."""


def _has_same_conduction(first: ResolvedScenario, second: ResolvedScenario) -> bool:
    return first.period_s == second.period_s and (
        first.plant is second.plant
        or (
            first.plant.kind == second.plant.kind
            and list_changed_keys(first.plant, second.plant) <= {"absorptivity"}
        )
    )


def _group_by_conduction(
    scenarios: Sequence[ResolvedScenario],
) -> Iterator[tuple[Sequence[int], bool]]:
    """Yield the indices of groups of `scenarios`, and whether a group has one plant."""
    starts, other_indices = [0], list[int]()
    for index, scenario in enumerate(scenarios):
        first = scenarios[starts[-1]]
        if scenario is not first and not _has_same_conduction(first, scenario):
            starts.append(index)
    for start, stop in pairwise([*starts, len(scenarios)]):
        if stop - start >= min(MIN_ONE_PLANT_RUNS, len(scenarios)):
            yield range(start, stop), True
        else:
            other_indices += range(start, stop)
    yield other_indices, False


class LaneScheduler:
    """Keeps the kernels of a batch of `run_count` runs."""

    def __init__(self, run_count: int) -> None:
        self._run_count, self._builder = run_count, CaseBuilder()
        self._kernels: dict[bytes, int | None] = {}

    def submit_runs(self, runs: Sequence[Run], pool: Executor) -> dict[LaneJob, list[int]]:
        """Start jobs for those `runs` that can share lanes, and return the indices of each."""
        anchors = [get_anchor(source) for source, _ in runs]
        run_s = SCALAR_RUN_S + SCALAR_TICK_S * anchors[0].row_count
        run_s += 0 if _has_same_conduction(anchors[0], anchors[-1]) else SCALAR_SETUP_S
        max_kernel_count = int(self._run_count * run_s / SCALAR_TIME_PER_KERNEL_S)
        if not max_kernel_count or len(runs) < MIN_JOB_RUNS:
            return {}
        jobs, cases_by_id = {}, self._builder.build_cases([source for source, _ in runs])
        for indices, has_one_plant in _group_by_conduction(anchors):
            families: dict[LaneFamily, dict[int, LaneCase]] = {}
            for index in indices:
                if case := cases_by_id[id(runs[index][0])]:
                    families.setdefault(case.family, {})[index] = case
            for family, cases in families.items():
                if len(cases) >= MIN_JOB_RUNS:
                    seeds = [runs[index][1] for index in cases]
                    job = LaneJob(list(cases.values()), seeds, has_one_plant)
                    family.program.admit_images(job.images)
                    if kernel := self._load_kernel(family, max_kernel_count):
                        job.future = pool.submit(job.execute_runs, kernel)
                        jobs[job] = list(cases)
        return jobs

    def _load_kernel(self, family: LaneFamily, max_kernel_count: int) -> int | None:
        digest = family.program.digest
        if digest not in self._kernels and len(self._kernels) < max_kernel_count:
            try:
                self._kernels[digest] = family.program.load_kernel()
            except UnsupportedCodeError:
                self._kernels[digest] = None
        return self._kernels.get(digest)
