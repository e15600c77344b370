"""Many runs, each reduced to its scalar metrics."""

import math
import os
import time
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from itertools import islice

from ..jit.lanes import LANE_COUNT
from ..scenarios.metric_registry import METRICS
from .lane_jobs import LaneJob
from .lane_scheduler import LaneScheduler
from .resolution import ResolvedScenario
from .scalar_runner import ScalarRunner
from .variants import Run, Source, get_anchor, get_scenario

CHUNK_TICKS, MAX_CHUNK_GROUPS = 400_000, 20
"""The size of a thread's job: about 15 ms, in groups of lanes."""

CHUNK_TIMEOUT_S = 0.05
"""A job is smaller if its scenarios take longer than this to create."""

type Row = list[float]
"""The value of each of `METRICS`."""


class BatchRunner:
    """Computes metrics in vector lanes where that is possible and repays its compilation.

    `analyses` may contain "diagnosis" and "hardening". `run_count` is the number of runs that all
    calls will have together.
    """

    def __init__(
        self,
        analyses: Collection[str] = (),
        run_count: int = 0,
        thread_count: int | None = None,
    ) -> None:
        self._metrics = [
            metric.compute if metric.analysis in (None, *analyses) else lambda _: math.nan
            for metric in METRICS.values()
        ]
        self._scalar_runner = ScalarRunner(analyses)
        self._scheduler = LaneScheduler(0 if analyses else run_count)
        self._thread_count = thread_count or os.process_cpu_count() or 1
        self._max_group_count = 0

    def compute_rows(self, runs: Iterable[Run]) -> Generator[Row | Exception]:
        """Yield the row of each (scenario, seed) in order, or the exception that the run raised.

        Runs that share a scenario object share its set-up.
        """
        pending: deque[tuple[list[Run], dict[LaneJob, list[int]]]] = deque()
        with ThreadPoolExecutor(self._thread_count, "laserloop-batch") as pool:
            for chunk in self._split_runs(iter(runs)):
                pending.append((chunk, self._scheduler.submit_runs(chunk, pool)))
                # One thread leaves no core for Python to work on meanwhile.
                while pending and (
                    all(job.future.done() for job in pending[0][1])
                    or len(pending) > 2 * self._thread_count * (self._thread_count > 1)
                ):
                    yield from self._finish_runs(*pending.popleft())
            while pending:
                yield from self._finish_runs(*pending.popleft())

    def _split_runs(self, runs: Iterator[Run]) -> Iterator[list[Run]]:
        """The first chunks are small, so that a caller soon knows the time of a run."""
        for first in runs:
            self._max_group_count = min(self._max_group_count + 2, MAX_CHUNK_GROUPS)
            group_count = math.ceil(CHUNK_TICKS / LANE_COUNT / get_anchor(first[0]).row_count)
            chunk, deadline_s = [first], time.perf_counter() + CHUNK_TIMEOUT_S
            for run in islice(runs, LANE_COUNT * min(group_count, self._max_group_count) - 1):
                chunk.append(run)
                if len(chunk) % LANE_COUNT == 0 and time.perf_counter() > deadline_s:
                    break
            yield chunk

    def _finish_runs(
        self, runs: list[Run], jobs: dict[LaneJob, list[int]]
    ) -> Iterator[Row | Exception]:
        rows: dict[int, Row | None] = {}
        for job, indices in jobs.items():
            rows.update(zip(indices, job.compute_rows(self._metrics), strict=True))
        for index, run in enumerate(runs):
            yield rows.get(index) or self._run_scalar_loop(*run)

    def _run_scalar_loop(self, source: Source, seed: int) -> Row | Exception:
        try:
            summary = self._scalar_runner.compute_summary(replace(get_scenario(source), seed=seed))
            return [float(compute(summary)) for compute in self._metrics]
        except Exception as error:  # an exception in a plug-in must not abort the other runs
            return error


def run_batch(
    scenarios: Iterable[ResolvedScenario], analyses: Collection[str] = ()
) -> Iterator[dict[str, float]]:
    """Yield the metrics of each of `scenarios` by name, or raise the exception of its run."""
    runs = [(scenario, scenario.seed) for scenario in scenarios]
    for row in BatchRunner(analyses, len(runs)).compute_rows(runs):
        if isinstance(row, Exception):
            raise row
        yield {
            name: value
            for (name, metric), value in zip(METRICS.items(), row, strict=True)
            if metric.analysis in (None, *analyses)
        }
