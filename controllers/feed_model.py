"""The change of the temperature when the feed differs from the nominal plant's first feed.

Heat of age τ lies v̄·τ behind the beam, where v̄ is the mean feed over that age. The ages are
divided into bins, and a cascade of lags gives each bin i its mean power xᵢ and its mean feed v̄ᵢ:

    correction = Σ (Kᵢ(v̄ᵢ) − Kᵢ(v₀))·xᵢ

Kᵢ(v) is the integral of the Green's function over the bin. The sum is exact in a steady state.
"""

from copy import replace
from functools import lru_cache
from typing import Protocol, runtime_checkable

import numpy as np

from ..base.arrays import Array, Matrix, Vector
from ..base.units import MM
from ..jit import Block, State
from ..physics.conduction import Conduction
from ..sim.process_model import ProcessModel

BIN_COUNT, FEED_COUNT = 16, 33

MIN_AGE, MAX_AGE = 0.02, 50.0
"""Range of the bins' ages, in times that the beam takes to pass at the reference feed."""

MAX_FEED_RATIO = 32
"""The table ends at this multiple of the reference feed, and begins at 0."""

SUBNORMAL_OFFSET = 1e-200
"""Added to the input of decaying states, because subnormal numbers are slow."""


@runtime_checkable
class HasConduction(Protocol):
    """Plant settings whose response at any feed follows from a Green's function."""

    @property
    def conduction(self) -> Conduction: ...

    @property
    def spot(self) -> tuple[float, float]: ...

    @property
    def max_absorptivity(self) -> float: ...


class FeedModel(Block):
    """Computes the correction at the start and at the end of a horizon."""

    gains_k_w: Matrix  # [bin, feed]: Kᵢ(v) − Kᵢ(v₀), at equal steps of v/(v + reference)
    lag_gains: Vector
    ages: Vector  # of the bins, in ticks
    nominal_mm_s: float
    reference_mm_s: float

    powers_w: State[Vector]
    extra_travels: State[Matrix]  # [start or end, bin]: (v̄ᵢ − v₀)·age
    has_feed_changed: State[bool] = False

    @staticmethod
    def from_model(model: ProcessModel) -> FeedModel:
        gains_k_w, ages, reference_mm_s = _tabulate_gains(model)
        return FeedModel(
            gains_k_w=gains_k_w,
            lag_gains=1 / (1 + np.diff(ages, prepend=0)),
            ages=ages,
            nominal_mm_s=model.plant.feed[0][1] if model.plant.feed else 0.0,
            reference_mm_s=reference_mm_s,
            powers_w=np.zeros(len(ages)),
            extra_travels=np.zeros((2, len(ages))),
        )

    def add_power(self, power_w: float) -> None:
        """Advance the bins' mean powers by one tick."""
        input_w = power_w + SUBNORMAL_OFFSET
        for index in range(len(self.ages)):
            gain = self.lag_gains[index]
            input_w = (1 - gain) * self.powers_w[index] + gain * input_w
            self.powers_w[index] = input_w

    def add_feed(self, row: int, feed_mm_s: float) -> float:
        """Advance the mean feeds of `row` by one tick, and return the correction in K."""
        if feed_mm_s != self.nominal_mm_s:
            self.has_feed_changed = True
        if not self.has_feed_changed:
            return 0.0
        extra_mm_s = feed_mm_s - self.nominal_mm_s + SUBNORMAL_OFFSET
        travel, correction_k = 0.0, 0.0
        for index in range(len(self.ages)):
            gain = self.lag_gains[index]
            travel = (1 - gain) * (self.extra_travels[row, index] + extra_mm_s) + gain * travel
            self.extra_travels[row, index] = travel
            mean_mm_s = max(self.nominal_mm_s + travel / self.ages[index], 0.0)
            position = (MAX_FEED_RATIO + 1) * mean_mm_s / (mean_mm_s + self.reference_mm_s)
            position = min(position, FEED_COUNT - 1.0)
            column = min(int(position), FEED_COUNT - 2)
            lower, upper = self.gains_k_w[index, column], self.gains_k_w[index, column + 1]
            correction_k += (lower + (position - column) * (upper - lower)) * self.powers_w[index]
        return correction_k


@lru_cache(maxsize=64)
def _tabulate_gains(model: ProcessModel) -> tuple[Matrix, Array, float]:
    """Return the table, the bins' ages in ticks, and the reference feed in mm/s."""
    plant = model.plant
    if not isinstance(plant, HasConduction):
        return np.zeros((1, FEED_COUNT)), np.ones(1), 1.0
    conduction = plant.conduction
    length = conduction.beam.half_size[0] + abs(plant.spot[0])
    reference = max(conduction.feed, conduction.diffusivity / length)
    ages_s = np.geomspace(MIN_AGE, MAX_AGE, BIN_COUNT) * length / reference
    edges_s = np.concatenate([[0], np.sqrt(ages_s[1:] * ages_s[:-1]), 2 * ages_s[-1:]])

    fractions = np.arange(FEED_COUNT) / (MAX_FEED_RATIO + 1)
    rises = np.transpose(
        [
            replace(conduction, feed=feed).compute_rises(*plant.spot, edges_s, is_coarse=True)
            for feed in reference * fractions / (1 - fractions)
        ]
    )
    nominal_fraction = conduction.feed / (conduction.feed + reference)
    nominal = np.array([[np.interp(nominal_fraction, fractions, row)] for row in rises])
    scale = plant.max_absorptivity * model.viewed_gain_k_w / model.gain_k_w
    gains_k_w = np.ascontiguousarray(scale * (rises - nominal))
    return gains_k_w, ages_s / model.period_s, reference / MM
