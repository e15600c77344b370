"""Division of a trace into set-point steps, ramps and disturbances."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..sim.program import Mode
from ..sim.trace import Trace, find_intervals
from ..supervision.residual import Status


class Window(NamedTuple):
    """A range of ticks. From `response_stop` on, a controller may anticipate a step."""

    start: int
    stop: int
    response_stop: int


class Segments(NamedTuple):
    """`steps` maps the tick of each step to its initial value; `ramps` are ranges of ticks."""

    is_controlled: Any
    steps: dict[int, float]
    ramps: list[tuple[int, int]]
    edges: list[int]
    preview_ticks: int

    def get_window(self, start: int, after: int | None = None, limit: int | None = None) -> Window:
        """Return the window from `start` to the first edge after `after`, or to `limit`."""
        stop = self.edges[bisect_right(self.edges, after or start)]
        stop = min(stop, max(limit, start + 1)) if limit else stop
        omitted_ticks = min(self.preview_ticks, (stop - start) // 2) if stop in self.steps else 0
        return Window(start, stop, stop - omitted_ticks)


def find_segments(trace: Trace, onsets: Sequence[int], preview_ticks: int) -> Segments:
    """Return the segments of a trace with a set-point.

    A set-point that changes in consecutive ticks is a ramp, until it changes direction. Reaching
    the part, and the end of a laser-off move, are steps from the current temperature.
    """
    setpoint_c, row_count = trace["setpoint_c"], len(trace["setpoint_c"])
    is_on_part = np.broadcast_to(trace.get("status", 0) != Status.OFF_PART.value, row_count)
    is_heating = np.ones(row_count, dtype=bool)
    if "program_mode" in trace:
        is_heating = trace["program_mode"] != Mode.LASER_OFF
    passes = [
        (start + int(is_on_part[start:stop].argmax()), stop)
        for start, stop in find_intervals(is_heating)
        if is_on_part[start:stop].any()
    ]

    steps, ramps = {}, []
    for start, stop in passes:
        steps[start] = float(trace["temperature_c"][start])
        new_c, old_c = setpoint_c[start + 1 : stop], setpoint_c[start : stop - 1]
        if np.array_equal(new_c, old_c):
            continue
        for first, last in find_intervals(new_c > old_c) + find_intervals(new_c < old_c):
            if last - first == 1:
                steps[start + last] = float(setpoint_c[start + first])
            else:
                ramps.append((start + first, start + last + 1))
    edges = sorted({*steps, *onsets, *(stop for _, stop in passes), row_count})
    steps = dict(sorted(steps.items()))
    return Segments(is_heating & is_on_part, steps, sorted(ramps), edges, preview_ticks)
