"""Running a session while its trace is streamed to disk, and stopping it on a signal."""

import math
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ..base.files import find_unused_path, translate_write_errors
from ..runtime.session import Session
from ..sim.trace import Trace
lazy from ..dataio.writing import write_csv
lazy from ..runtime.live_commands import LIVE_FAULTS, LiveCommands
lazy from .live.config import FRAME_PERIOD_S, ViewConfig
lazy from .live.link import open_view

PARTIAL_TRACE_NAME = "trace.partial.csv"


class TraceStream:
    """Appends rows to a partial trace file in `directory`, next to any earlier result.

    A worker thread writes them, because a write can take longer than a control period.
    """

    def __init__(self, directory: Path) -> None:
        self.path: Path | None = None
        self._directory, self._executor = directory, ThreadPoolExecutor(1)
        self._pending_write: Future[None] | None = None

    def append_rows(self, rows: Trace) -> None:
        self.wait_for_write()
        self._pending_write = self._executor.submit(self._write_rows, rows)

    def wait_for_write(self) -> None:
        if self._pending_write:
            self._pending_write.result()

    def _write_rows(self, rows: Trace) -> None:
        with translate_write_errors(self._directory):
            if is_first_write := self.path is None:
                self._directory.mkdir(parents=True, exist_ok=True)
            # An existing partial trace is the only record of a killed run, so it is not reused.
            self.path = self.path or find_unused_path(self._directory / PARTIAL_TRACE_NAME)
            with self.path.open("ab") as file:
                write_csv(file, rows, header=is_first_write)


@contextmanager
def stop_on_signal(session: Session) -> Iterator[None]:
    """Stop `session` on the first SIGINT or SIGTERM. The second calls the previous handler."""
    previous_handlers = {
        number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)
    }

    def handle_signal(number: int, _: object) -> None:
        session.stop()
        signal.signal(number, previous_handlers[signal.Signals(number)])

    for number in previous_handlers:
        signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def stream_session(session: Session, directory: Path, live: bool = False) -> Path | None:
    """Run `session`. Return the path of its complete trace, or None if no row was streamed."""
    stream = TraceStream(directory)
    if session.pacer:  # the first write is slow and may fail, so it precedes the first deadline
        stream.append_rows(session.trace_buffer.take_rows())
        stream.wait_for_write()
    if live and stream.path:
        config, actions = _build_view_config(session, stream.path), _build_actions(session)
        with open_view(config, actions) as apply_pending_actions:

            def handle_frame(rows: Trace) -> None:
                apply_pending_actions()
                stream.append_rows(rows)

            session.run(handle_frame, FRAME_PERIOD_S)
    else:
        session.run(stream.append_rows)
    stream.wait_for_write()
    if stream.path:
        stream.append_rows(session.trace_buffer.take_rows())
        stream.wait_for_write()
    return stream.path


def _build_view_config(session: Session, trace_path: Path) -> ViewConfig:
    scenario, plant = session.scenario, session.scenario.plant
    setpoints_c = [setpoint_c for _, setpoint_c in scenario.controller.setpoint_c or ()]
    melting_c = plant.melting_c if math.isfinite(plant.melting_c) else 0.0
    rise_k = max(setpoints_c, default=plant.ambient_c) - plant.ambient_c
    return ViewConfig(
        trace_path=trace_path,
        title=scenario.title,
        duration_s=scenario.duration_s,
        period_s=scenario.period_s,
        ambient_c=plant.ambient_c,
        max_temperature_c=max(melting_c, plant.ambient_c + max(1.3 * rise_k, 10)),
        setpoint_c=setpoints_c[0] if setpoints_c else None,
        max_power_w=scenario.laser.max_power_w,
        faults=tuple(LIVE_FAULTS),
    )


def _build_actions(session: Session) -> dict[str, Callable[..., None]]:
    commands = LiveCommands(session.simulation)
    return {
        "setpoint": commands.move_setpoint,
        "fault": commands.switch_fault,
        "stop": session.stop,
    }
