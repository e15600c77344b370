"""The run's end of the connection to a live view, which reads the trace and sends actions."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from .config import ViewConfig
lazy from . import terminal, window


@contextmanager
def open_view(
    config: ViewConfig, actions: dict[str, Callable[..., None]]
) -> Iterator[Callable[[], None]]:
    """Start the view process, and yield a function that applies the `actions` it has requested."""
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    process = context.Process(target=_run_view, args=(config, child_connection), daemon=True)
    process.start()
    child_connection.close()

    def apply_pending_actions() -> None:
        with suppress(EOFError, OSError):  # the run continues if the view process has exited
            while connection.poll():
                name, *arguments = connection.recv()
                actions[name](*arguments)

    try:
        with suppress(EOFError, OSError):
            connection.recv()  # blocks until the view is visible
        with _reserve_processors(process.pid or -1):
            yield apply_pending_actions
    finally:
        connection.close()
        process.join(3)
        process.kill()


@contextmanager
def _reserve_processors(view_pid: int) -> Iterator[None]:
    """On Linux, keep the view on one processor and the calling thread on the others.

    The display server runs at normal priority, and tends to wake on its client's processor.
    """
    if sys.platform != "linux":
        yield
        return
    *others, last = processors = sorted(os.sched_getaffinity(0))
    with suppress(OSError):  # the view may have exited
        # With `nice` alone it would still finish its time slice.
        os.sched_setscheduler(view_pid, os.SCHED_IDLE, os.sched_param(0))
        os.sched_setaffinity(view_pid, [last])
    os.sched_setaffinity(0, others or processors)
    try:
        yield
    finally:
        os.sched_setaffinity(0, processors)


def _run_view(config: ViewConfig, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it and closes the connection
    if hasattr(os, "nice"):
        os.nice(19)
    with suppress(BrokenPipeError, ConnectionResetError):
        if figure := window.create_figure():
            window.Window(figure, config, connection).run_event_loop()
        else:
            terminal.run_terminal_view(config, connection)
