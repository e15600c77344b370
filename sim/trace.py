"""Recording of the trace channels that the components declare."""

from collections.abc import Iterable

import numpy as np

from ..base.arrays import Array, Mask, Matrix
from ..base.errors import InputError
from ..jit import Block, Buffer, FloatPointers, State, load_float
from .clock import create_time_axis

Trace = dict[str, Array]


class Recorder(Block):
    """Copies one value of each channel to the next column of `record`, shaped [channel, row]."""

    channels: FloatPointers
    record: Buffer[Matrix]
    row: State[int] = 0

    @staticmethod
    def from_components(components: Iterable[Block], row_count: int) -> Recorder:
        """Return a recorder of the float fields that each component names in `trace_channels`."""
        channels = [
            (component, name)
            for component in components
            for name in getattr(component, "trace_channels", ())
        ]
        names = ["time_s", *(name for _, name in channels)]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"trace_channels: {duplicate!r} is declared twice; rename one")
        return Recorder(channels=tuple(channels), record=np.empty((len(channels), row_count)))

    def record_row(self) -> None:
        channels, record, row = self.channels, self.record, self.row
        for channel in range(len(channels)):
            record[channel, row] = load_float(channels[channel])
        self.row = row + 1


def create_trace(recorder: Recorder, record: Matrix, first_tick: int, period_s: float) -> Trace:
    """Return `time_s`, and views of the rows of `record` under the recorder's channel names."""
    channels = {name: values for (_, name), values in zip(recorder.channels, record, strict=True)}
    return {"time_s": create_time_axis(first_tick, record.shape[1], period_s), **channels}


def find_intervals(flags: Array | Mask) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of non-zero `flags`."""
    padded = np.zeros(len(flags) + 2, dtype=bool)
    np.not_equal(flags, 0, out=padded[1:-1])
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
