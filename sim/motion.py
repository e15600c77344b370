"""The beam's position along its path."""

import numpy as np

from ..base.arrays import Array
from ..base.settings import Curve
from ..base.units import MM
from ..jit import Block, State
from .clock import to_tick
from .profile import Profile

MAX_FEED_MM_S = 10_000.0


class Motion(Block):
    """Advances just before the plant, which reads the previous and new position, in metres."""

    feeds: Profile  # mm/s
    period_s: float
    steady: bool  # whether the feed is constant for the whole run
    feed_m_s: State[float]  # as programmed for the coming tick
    tick: State[int] = 0  # it is counted only if the feed is not steady
    before: State[float] = 0.0
    position: State[float] = 0.0

    @staticmethod
    def from_settings(feed_mm_s: Curve | None, period_s: float, has_fault: bool = False) -> Motion:
        """Return an axis that follows [time_s, mm/s] steps."""
        feeds = Profile.from_times(feed_mm_s or ((0.0, 0.0),), period_s)
        return Motion.from_profile(feeds, period_s, has_fault)

    @staticmethod
    def from_profile(feeds: Profile, period_s: float, has_fault: bool) -> Motion:
        is_constant = len(feeds.values) == 1 and not has_fault
        return Motion(
            feeds=feeds, period_s=period_s, steady=is_constant, feed_m_s=feeds.values[0] * MM
        )

    def advance_position(self, feed_factor: float) -> None:
        """Move for one tick, at `feed_factor` times the programmed feed."""
        self.before = self.position
        self.position += feed_factor * self.feed_m_s * self.period_s
        if not self.steady:
            self.tick += 1
            argument = self.position / MM if self.feeds.is_by_position else float(self.tick)
            self.feed_m_s = self.feeds.evaluate_at(argument) * MM


def compute_programmed_positions(feed_mm_s: Curve, period_s: float, ticks: Array) -> Array:
    """Return the position in metres of a fault-free axis at `ticks`."""
    starts = np.array([to_tick(time_s, period_s) for time_s, _ in feed_mm_s])
    steps = np.array([feed for _, feed in feed_mm_s]) * MM * period_s
    start_positions = np.concatenate([[0], np.cumsum(np.diff(starts) * steps[:-1])])
    segment = np.searchsorted(starts, ticks, "right") - 1
    return np.asarray(start_positions[segment] + (ticks - starts[segment]) * steps[segment])
