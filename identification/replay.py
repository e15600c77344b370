"""Stepping the supervisor through a log."""

import math
from typing import Any

import numpy as np
lazy from scipy.signal import oaconvolve

from ..base.arrays import Array, Vector
from ..dataio.alignment import GAP_PERIODS
from ..jit import Block, Buffer, get_compiled_method
from ..sim.signals import Signals
from ..sim.trace import Recorder, Trace
from ..supervision.supervisor import ModelBasedSupervisor

CHANNELS = (
    "model_c",
    "residual_k",
    "alarm",
    "tolerance_k",
    "alarm_score",
    "status",
    "correction_k",
)
CODES = ("alarm", "status")
HALF_PRECISION_CHANNELS = ("tolerance_k", "alarm_score")
"""In a trace whose other channels are in single precision."""

CHUNK_TICKS = 16_384
JITTER_MEDIANS = 4
"""A change of power within this multiple of the median change counts as noise."""


class _Replay(Block):
    """Steps the supervisor through one chunk of a log."""

    supervisor: ModelBasedSupervisor
    signals: Signals
    recorder: Recorder
    command_w: Buffer[Vector]
    measured_c: Buffer[Vector]  # −inf where the log has no row
    sampling_error_k: Buffer[Vector]

    def run_ticks(self, tick_count: int) -> None:
        supervisor, signals = self.supervisor, self.signals
        self.recorder.row = 0
        for tick in range(tick_count):
            signals.measured_c = self.measured_c[tick]
            if signals.measured_c == -math.inf:
                signals.model_c, signals.residual_k = supervisor.model.surface.viewed_c, math.nan
            else:
                supervisor.check_measurement(signals)
            self.recorder.record_row()
            error_k = self.sampling_error_k[tick]
            if error_k > supervisor.estimator.noise_k:
                supervisor.estimator.discard_samples()
            supervisor.advance_model(self.command_w[tick])
            supervisor.residual.tolerance_k += error_k


def compute_sampling_error(command_w: Array, measured_c: Array, pulse: Array) -> Array | None:
    """Return a bound on the model's error one tick later, from the power between a log's rows.

    That power is assumed to lie between the values of the two rows, or anywhere if it changes
    during a gap. `measured_c` is −inf at the ticks without a row; None means that there are none.
    """
    if np.fmin.reduce(measured_c) > -np.inf:
        return None
    ticks = np.flatnonzero(measured_c != -np.inf)
    changes_w = np.abs(np.diff(command_w[ticks]))
    if (heated_w := changes_w[command_w[ticks[1:]] > 0]).size:
        changes_w[changes_w < JITTER_MEDIANS * np.median(heated_w)] = 0
    row_ticks = np.diff(ticks)
    changes_w[(changes_w > 0) & (row_ticks > GAP_PERIODS * np.median(row_ticks))] = command_w.max()
    error_w = np.zeros(len(command_w), np.float32)
    error_w[ticks[0] : ticks[-1]] = changes_w.repeat(row_ticks)
    error_w[ticks] = 0
    return np.asarray(oaconvolve(error_w, np.abs(pulse, dtype=np.float32))[: len(command_w)])


def replay_log(
    supervisor: ModelBasedSupervisor,
    command_w: Array,
    measured_c: Array,
    sampling_error_k: Array | None,
) -> Trace:
    """Return `CHANNELS` at each tick, in the precision of `command_w`."""
    signals = Signals.from_ambient(supervisor.ambient_c)
    channels = tuple((signals if hasattr(signals, name) else supervisor, name) for name in CHANNELS)
    recorder = Recorder(channels=channels, record=np.empty((len(CHANNELS), CHUNK_TICKS)))
    replay = _Replay(
        supervisor=supervisor,
        signals=signals,
        recorder=recorder,
        command_w=np.empty(CHUNK_TICKS),
        measured_c=np.empty(CHUNK_TICKS),
        sampling_error_k=np.zeros(CHUNK_TICKS),
    )
    run_ticks = get_compiled_method(replay.run_ticks)
    dtypes: dict[str, Any] = dict.fromkeys(CHANNELS, command_w.dtype) | dict.fromkeys(
        CODES, np.int8
    )
    if command_w.dtype == np.float32:
        dtypes |= dict.fromkeys(HALF_PRECISION_CHANNELS, np.float16)
    trace = {name: np.empty(len(command_w), dtype) for name, dtype in dtypes.items()}
    for start in range(0, len(command_w), CHUNK_TICKS):
        count = min(CHUNK_TICKS, len(command_w) - start)
        ticks = slice(start, start + count)
        replay.command_w[:count], replay.measured_c[:count] = command_w[ticks], measured_c[ticks]
        if sampling_error_k is not None:
            replay.sampling_error_k[:count] = sampling_error_k[ticks]
        run_ticks(count)
        with np.errstate(over="ignore"):
            for name, values in zip(CHANNELS, recorder.record, strict=True):
                trace[name][ticks] = values[:count]
    return trace
