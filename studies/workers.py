"""Distribute a study's runs to the current process, worker processes or a Dask cluster."""

import gc
import os
import pickle
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
lazy import distributed
lazy import loky

from ..base.arrays import Indices
from ..base.errors import InputError, LaserloopError
from ..runtime.batch import BatchRunner
from ..scenarios.plugin_loading import register_serialized_plugins, serialize_plugins
from .batch import Batch, create_runner, iterate_batches
from .fingerprint import compute_source_digest
from .runs import PreparedStudy

BATCH_TIME_S = 0.25
"""Target duration of a batch. A crash loses at most the batches in progress."""

BATCH_TIMEOUT_S = 1.0
"""A worker returns the rest of a batch that takes longer."""

WORKER_STARTUP_S = 0.6
"""Approximate time for a worker process to import laserloop and load the compiled code."""

CONNECT_TIMEOUT_S, CLUSTER_WORKER_TIMEOUT_S = 10, 60


class WorkerError(LaserloopError):
    """A worker terminated, or could not load the study."""


class _TransferError(WorkerError):
    """The study could not be pickled, or a worker could not load it."""


class _TimedBatch(NamedTuple):
    batch: Batch
    wall_time_s: float
    cpu_time_s: float  # of the process
    thread_time_s: float  # CPU time of the calling thread


class _RunQueue:
    """The runs that have not started, and the latest measured time of one run."""

    def __init__(self, run_indices: Indices, wall_time_s: float = BATCH_TIME_S) -> None:
        self.run_indices, self.wall_time_s = run_indices, wall_time_s

    def __len__(self) -> int:
        return len(self.run_indices)

    def pop_batch(self, max_size: int) -> Indices:
        """Remove about `BATCH_TIME_S` of runs."""
        size = max(min(int(BATCH_TIME_S / self.wall_time_s), max_size), 1)
        batch, self.run_indices = self.run_indices[:size], self.run_indices[size:]
        return batch

    def restore_runs(self, run_indices: Indices) -> None:
        if len(run_indices):
            self.run_indices = np.concatenate([run_indices, self.run_indices])

    def record_batch(self, requested_indices: Indices, timed: _TimedBatch) -> None:
        """Update `wall_time_s`, and requeue the runs that the batch omitted after its timeout."""
        completed_indices = timed.batch.run_indices
        self.wall_time_s = max(timed.wall_time_s / len(completed_indices), 1e-6)
        if len(completed_indices) < len(requested_indices):
            self.restore_runs(np.setdiff1d(requested_indices, completed_indices))


def _choose_process_count(run_count: int, max_workers: int, timed: _TimedBatch) -> int:
    """Return the number of processes for `run_count` runs; 1 unless more repay their start-up.

    Threads share the compiled work already, so processes help only with that of Python.
    """
    # Wall-clock time also counts a plug-in that waits for another program.
    has_used_threads = timed.cpu_time_s > 1.1 * timed.thread_time_s
    thread_s = timed.thread_time_s if has_used_threads else timed.wall_time_s
    scale = run_count / len(timed.batch.run_indices)
    serial_s = scale * thread_s
    work_s = serial_s + scale * max(timed.cpu_time_s - timed.thread_time_s, 0)
    count = max(min(max_workers, run_count, int(2 * work_s / WORKER_STARTUP_S)), 1)
    # The calling process goes on while the others start.
    return count if serial_s > max(1.5 * WORKER_STARTUP_S, 1.2 * work_s / count) else 1


def _time_batches(batches: Generator[Batch]) -> Generator[_TimedBatch]:
    clocks = time.perf_counter, time.process_time, time.thread_time
    with closing(batches):
        starts_s = [clock() for clock in clocks]
        for batch in batches:
            yield _TimedBatch(batch, *(c() - s for c, s in zip(clocks, starts_s, strict=True)))
            starts_s = [clock() for clock in clocks]


def _execute_batch(prepared: PreparedStudy, runner: BatchRunner, indices: Indices) -> _TimedBatch:
    batches = iterate_batches(prepared, runner, indices, BATCH_TIMEOUT_S)
    with closing(_time_batches(batches)) as timed_batches:
        return next(timed_batches)


def execute_locally(
    prepared: PreparedStudy, run_indices: Indices, max_workers: int
) -> Generator[Batch]:
    """Yield batches as they complete, on up to `max_workers` threads or processes."""
    is_pending = np.zeros(prepared.study.runs, bool)
    is_pending[run_indices] = True
    runner, interval_s = (
        create_runner(prepared, max_workers),
        min(BATCH_TIME_S, WORKER_STARTUP_S / 6),
    )
    batches = iterate_batches(prepared, runner, run_indices, interval_s)
    process_counts, run_count = [1], len(run_indices)
    with closing(_time_batches(batches)) as timed_batches:
        for timed in timed_batches:
            is_pending[timed.batch.run_indices] = False
            run_count -= len(timed.batch.run_indices)
            yield timed.batch
            process_counts.append(_choose_process_count(run_count, max_workers, timed))
            # A batch that compiles is slow, so two in a row must call for processes.
            if min(process_counts[-2:]) > 1:
                break
        else:
            return
    queue = _RunQueue(np.flatnonzero(is_pending), timed.wall_time_s / len(timed.batch.run_indices))
    try:
        yield from _execute_in_pool(prepared, runner, queue, process_counts[-1] - 1)
    except _TransferError as error:
        warnings.warn(f"the study runs in one process, because {error}", stacklevel=3)
        yield from execute_locally(prepared, queue.run_indices, 1)


def _dispatch_batches(
    queue: _RunQueue,
    submit: Callable[[Indices], Future[_TimedBatch]],
    get_worker_count: Callable[[], int],
    execute: Callable[[Indices], _TimedBatch] | None = None,
) -> Iterator[Batch]:
    """Keep three batches pending for each worker, and `execute` others meanwhile.

    On an error, requeue the pending runs.
    """
    pending: dict[Future[_TimedBatch], Indices] = {}
    try:
        while queue or pending:
            worker_count = max(get_worker_count(), 1)
            while queue and len(pending) < 3 * worker_count:
                requested_indices = queue.pop_batch(
                    len(queue) // (4 * worker_count + 8 * bool(execute))
                )
                pending[submit(requested_indices)] = requested_indices
            if execute and queue:
                requested_indices = queue.pop_batch(len(queue) // 8 + 8)
                pending[future := Future[_TimedBatch]()] = requested_indices
                future.set_result(execute(requested_indices))
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                timed = future.result()
                queue.record_batch(pending.pop(future), timed)
                yield timed.batch
    finally:
        for requested_indices in pending.values():
            queue.restore_runs(requested_indices)


def _execute_in_pool(
    prepared: PreparedStudy, runner: BatchRunner, queue: _RunQueue, worker_count: int
) -> Iterator[Batch]:
    # loky starts new interpreters, since a forked copy of a process with threads can deadlock.
    # Unlike multiprocessing, it does not import __main__ again, so scripts need no guard.
    payload = _serialize_study(prepared)
    reader, writer = Pipe(duplex=False)
    with reader, writer, TemporaryDirectory(prefix="laserloop-") as directory:
        payload_path = Path(directory, "study.pickle")
        payload_path.write_bytes(payload)
        pool = loky.ProcessPoolExecutor(
            worker_count, initializer=_initialize_worker, initargs=(reader,)
        )
        try:
            submit = partial(pool.submit, _execute_in_worker, directory, payload_path)
            yield from _dispatch_batches(
                queue, submit, lambda: worker_count, partial(_execute_batch, prepared, runner)
            )
        except BrokenExecutor as error:
            raise WorkerError(
                "a worker process terminated, possibly from lack of memory or a crash in a "
                "plug-in; run the study again, with fewer workers if memory is low"
            ) from error
        finally:
            pool.shutdown(kill_workers=bool(queue))


def execute_on_cluster(
    prepared: PreparedStudy, run_indices: Indices, scheduler: str
) -> Generator[Batch]:
    """Yield batches as they complete on the workers of the Dask `scheduler`."""
    with _connect_to_scheduler(scheduler) as client:
        # A task, unlike scattered data, is recomputed if the worker that holds it terminates.
        payload = client.submit(bytes, _serialize_study(prepared))
        try:
            client.wait_for_workers(1, timeout=CLUSTER_WORKER_TIMEOUT_S)
        except TimeoutError:
            raise WorkerError(
                f"the scheduler {scheduler} has no workers after {CLUSTER_WORKER_TIMEOUT_S} s; "
                f"start one with: dask worker {scheduler}"
            ) from None
        executor = client.get_executor(pure=False)
        submit = partial(executor.submit, _execute_in_worker, uuid.uuid4().hex, payload)
        try:
            yield from _dispatch_batches(
                _RunQueue(run_indices), submit, lambda: sum(client.nthreads().values())
            )
        except distributed.KilledWorker as error:
            raise WorkerError(
                "several Dask workers terminated on the same batch; check their logs"
            ) from error


def _connect_to_scheduler(scheduler: str) -> Any:
    try:
        return distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except ImportError:
        raise InputError("scheduler requires Dask; run: pip install distributed") from None
    except OSError, ValueError:
        raise InputError(
            f"scheduler: no Dask scheduler responds at {scheduler}; check the address"
        ) from None


def _serialize_study(prepared: PreparedStudy) -> bytes:
    try:
        plugins = serialize_plugins(prepared.plugins)
        return pickle.dumps((compute_source_digest(), plugins, pickle.dumps(prepared)))
    except Exception as error:  # pickling runs the user's code
        raise _TransferError(
            f"a plug-in cannot be pickled for the workers ({error}); create locks, open files "
            "and library handles in its start method"
        ) from error


_loaded_study: dict[str, PreparedStudy] = {}
_worker_thread = threading.local()


def _execute_in_worker(study_id: str, payload: bytes | Path, run_indices: Indices) -> _TimedBatch:
    """Execute a batch in a worker, which caches the most recent study by `study_id`."""
    if (prepared := _loaded_study.get(study_id)) is None:
        prepared = _load_study(payload.read_bytes() if isinstance(payload, Path) else payload)
        _loaded_study.clear()
        _loaded_study[study_id] = prepared
    if getattr(_worker_thread, "study_id", None) != study_id:
        _worker_thread.study_id, _worker_thread.runner = study_id, create_runner(prepared)
    return _execute_batch(prepared, _worker_thread.runner, run_indices)


def _load_study(payload: bytes) -> PreparedStudy:
    source_digest, plugins, study = pickle.loads(payload)
    if source_digest != compute_source_digest():
        raise _TransferError("a worker has different laserloop code; install the same version")
    try:
        register_serialized_plugins(plugins)
        prepared: PreparedStudy = pickle.loads(study)
    except Exception as error:  # unpickling runs the user's code
        raise _TransferError(
            f"a worker cannot load a plug-in ({error}); define that object in a module that "
            "the workers can import"
        ) from error
    return prepared


def _initialize_worker(parent_connection: Any) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent closes its pipe."""

    def exit_with_parent() -> None:
        try:
            parent_connection.poll(None)
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    gc.freeze()  # later collections then skip the imported modules
