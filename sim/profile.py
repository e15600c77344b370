"""Piecewise functions of the tick or of the position."""

from collections.abc import Sequence

import numpy as np

from ..base.arrays import Vector
from ..jit import Block
from .clock import ROUNDING_TOLERANCE


class Profile(Block):
    """Values at increasing breakpoints. It is constant before the first and after the last."""

    breakpoints: Vector
    values: Vector
    is_linear: bool  # otherwise each value holds until the next breakpoint
    is_by_position: bool  # the breakpoints are in mm; otherwise in ticks

    @staticmethod
    def from_times(
        pairs: Sequence[tuple[float, float]], period_s: float, is_linear: bool = False
    ) -> Profile:
        """Return a function of the tick from [time_s, value] pairs."""
        times_s, values = np.array(pairs, dtype=np.float64).T.copy()
        return Profile(
            breakpoints=times_s / period_s, values=values, is_linear=is_linear, is_by_position=False
        )

    @staticmethod
    def from_positions(pairs: Sequence[tuple[float, float]], is_linear: bool = True) -> Profile:
        """Return a function of the position from [position_mm, value] pairs."""
        positions_mm, values = np.array(pairs, dtype=np.float64).T.copy()
        return Profile(
            breakpoints=positions_mm, values=values, is_linear=is_linear, is_by_position=True
        )

    def evaluate_at(self, argument: float) -> float:
        """Return the value at a tick or a position in mm."""
        lower, upper = 0, len(self.breakpoints)
        while upper - lower > 1:
            middle = (lower + upper) // 2
            if self.breakpoints[middle] <= argument + ROUNDING_TOLERANCE:
                lower = middle
            else:
                upper = middle
        value: float = self.values[lower]
        distance: float = argument - self.breakpoints[lower]
        if self.is_linear and upper < len(self.breakpoints) and distance > ROUNDING_TOLERANCE:
            length = self.breakpoints[upper] - self.breakpoints[lower]
            value += (self.values[upper] - value) * distance / length
        return value
