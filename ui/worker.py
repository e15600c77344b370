"""A second process that draws plots, or compiles, while a command does its own work."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
lazy import multiprocessing
lazy from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor

_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


@contextmanager
def open_worker() -> Iterator[None]:
    """Make `start_task` use a worker process.

    On Linux it is forked at once, so the caller must not have started other threads.
    """
    if os.process_cpu_count() == 1:
        yield
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    executor = ProcessPoolExecutor(1, context, _initialise_worker)
    try:
        executor.submit(int)  # the first task starts the process
        with _executor.set(executor):
            yield
    finally:
        executor.kill_workers()


def start_task[T](task: Callable[[], T]) -> Callable[[], T]:
    """Return a function that returns the result of `task`, which must be picklable.

    The worker runs its tasks in order. Without a worker, or if it was killed, that function runs
    `task` itself.
    """
    if (executor := _executor.get()) is None:
        return task
    try:
        future = executor.submit(task)
    except BrokenExecutor:
        return task
    return lambda: task() if isinstance(future.exception(), BrokenExecutor) else future.result()


def _initialise_worker() -> None:
    """Outlast the signals that make a run stop and save, but never the parent process."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
