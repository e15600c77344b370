"""Compilation of a block's method for several instances at once, one in each vector lane.

The lane code is derived from the Python source of the methods and from a built instance, so no
step function has a second copy. Interface calls are resolved and inlined. Each value is a constant,
uniform (one scalar for all lanes) or varying. A branch on a varying condition runs under a mask,
and is skipped when no lane takes it. Each lane gives the scalar code's results bit for bit.
"""

from .columns import Column, ColumnSet
from .emitter import LANE_COUNT, UnsupportedCodeError
from .kernel import LaneProgram, run_lanes
from .layout import Layout, Snapshot, take_snapshot
from .streams import seed_stream

__all__ = [
    "LANE_COUNT",
    "Column",
    "ColumnSet",
    "LaneProgram",
    "Layout",
    "Snapshot",
    "UnsupportedCodeError",
    "run_lanes",
    "seed_stream",
    "take_snapshot",
]
