"""A plant that reproduces a recorded run of a larger one, and is small enough for a PLC.

    T[k] = S(P)[k] + e[k]·x[k]

S is the larger plant's time-invariant surrogate, which gives the fast response. The rest, such as
the heat that an edge or a slower feed retains, is taken to be proportional to the low-pass
filtered power x. The table e makes T equal the recording under the recorded power.
"""

import math
from itertools import accumulate

import numpy as np
from pydantic import SkipValidation

from ..base.arrays import Indices, Vector
from ..jit import State
from ..sim.motion import Motion
from ..sim.open_loop import simulate_open_loop
from ..sim.plant import Plant, PlantSettings, get_design_plant

MEMORY_S = 1.0
"""Time constant of x."""

POWER_OFFSET_W = 1e-3
"""Keeps e finite while the laser is off."""


class RecordedPlant(Plant):
    surrogate: Plant
    ambient_c: float
    filter_gain: float
    excess_k_w: Vector  # e, by tick; the last item holds beyond the recording
    peak_excess_k_w: Vector  # e of the hottest point of the surface
    is_off_part: Indices  # 1 at each tick with the viewing spot off the part
    filtered_power_w: State[float] = POWER_OFFSET_W
    index: State[int] = 0

    def step(self, power_w: float) -> float:
        index, surrogate_c = self.index, self.surrogate.step(power_w)
        self.index = min(index + 1, len(self.excess_k_w) - 1)
        change_w = power_w + POWER_OFFSET_W - self.filtered_power_w
        self.filtered_power_w += self.filter_gain * change_w
        self.peak_c = surrogate_c + self.peak_excess_k_w[index] * self.filtered_power_w
        self.is_spot_on_part = self.is_off_part[index] == 0
        if not self.is_spot_on_part:
            return self.ambient_c
        temperature_c: float = surrogate_c + self.excess_k_w[index] * self.filtered_power_w
        return temperature_c


class RecordedSettings(PlantSettings):
    """A run of `source`. Each array has the value during, or at the end of, each tick."""

    source: SkipValidation[PlantSettings]
    power_w: tuple[float, ...]
    temperature_c: tuple[float, ...]
    peak_c: tuple[float, ...]
    is_off_part: tuple[bool, ...]

    @property
    def is_time_invariant(self) -> bool:
        return self.source.is_time_invariant

    @property
    def melting_c(self) -> float:
        return self.source.melting_c

    def create_surrogate(self) -> PlantSettings:
        return get_design_plant(self.source)

    def build(self, period_s: float, motion: Motion) -> Plant:
        surrogate, gain = self.create_surrogate(), -math.expm1(-period_s / MEMORY_S)
        surrogate_c = simulate_open_loop(surrogate, np.append(self.power_w, 0), period_s)[0][1:]
        means_w = accumulate(self.power_w, lambda x, power_w: x + gain * (power_w - x), initial=0.0)
        filtered_w = np.fromiter(means_w, np.float64)[1:] + POWER_OFFSET_W
        peak_c = np.maximum(self.peak_c, self.temperature_c)
        return RecordedPlant(
            surrogate=surrogate.build(period_s, Motion.from_settings(surrogate.feed, period_s)),
            ambient_c=self.ambient_c,
            filter_gain=gain,
            excess_k_w=(self.temperature_c - surrogate_c) / filtered_w,
            peak_excess_k_w=(peak_c - surrogate_c) / filtered_w,
            is_off_part=np.array(self.is_off_part, dtype=np.int64),
        )
