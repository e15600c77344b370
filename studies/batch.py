"""Execute a study's runs in the current process, and collect their rows in batches."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..base.arrays import Indices, Matrix
from ..base.errors import InputError
from ..runtime.batch import BatchRunner, Row
from ..runtime.variants import Run
from ..scenarios.metric_registry import METRICS
from .runs import PreparedStudy


@dataclass(frozen=True)
class Batch:
    """Completed runs, with a row of `METRICS` for each, and the error messages by run index."""

    run_indices: Indices
    rows: Matrix
    errors: dict[int, str]


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


def _format_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return " ".join(str(error).split())
    return f"{type(error).__name__}: {error}"


def create_runner(prepared: PreparedStudy, thread_count: int = 1) -> BatchRunner:
    return BatchRunner(prepared.study.measure, prepared.study.runs, thread_count)


def iterate_batches(
    prepared: PreparedStudy, runner: BatchRunner, run_indices: Indices, interval_s: float
) -> Generator[Batch]:
    """Execute `run_indices` in order, and yield the completed runs after each `interval_s`."""
    started_indices: deque[int] = deque()
    rows: dict[int, Row] = {}
    errors: dict[int, str] = {}

    def record_failure(run_index: int, error: Exception) -> None:
        rows[run_index], errors[run_index] = [math.nan] * len(METRICS), _format_error(error)

    def iterate_runs() -> Iterator[Run]:
        for run_index, run in prepared.iterate_runs(map(int, run_indices)):
            if isinstance(run, Exception):
                record_failure(run_index, run)
            else:
                started_indices.append(run_index)
                yield run

    def pop_batch() -> Batch:
        batch = Batch(np.array(list(rows), np.int64), np.array(list(rows.values())), errors.copy())
        rows.clear()
        errors.clear()
        return batch

    # With one BLAS thread, the order of summation is the same in every process.
    with (
        _get_threadpool_controller().limit(limits=1),
        closing(runner.compute_rows(iterate_runs())) as results,
    ):
        deadline_s = time.perf_counter() + interval_s
        for row in results:
            if isinstance(row, Exception):
                record_failure(started_indices.popleft(), row)
            else:
                rows[started_indices.popleft()] = row
            if time.perf_counter() > deadline_s:
                yield pop_batch()
                deadline_s = time.perf_counter() + interval_s
    if rows:
        yield pop_batch()
