"""Thermal cycles of material points, reduced to the quantities that the hardening criteria use.

A plant owns an array of observer state, shaped [group, channel, point], and streams temperatures
to it in groups of GROUP_SIZE points. Only this module and `kinetics` interpret the channels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array, Vector
from ..jit import Block, Buffer, get_compiled_method
from ..jit.simd import Cube32, Matrix32, load_lanes, max_lanes, min_lanes, select_lanes, store_lanes
from .hardness_field import decode_hardness, describe_reheating, encode_hardness
from .kinetics import SteelKinetics
from .phase_state import CHANNEL_COUNT, GROUP_SIZE, LANE_COUNT, THERMAL_CHANNEL_COUNT, PhaseModel

COOLING_START_C, COOLING_END_C = 800.0, 500.0
"""The cooling time is measured between these temperatures."""

_CURRENT, _PEAK, _LAST_PEAK, _COOLING_TIME, _IS_COOLING = range(THERMAL_CHANNEL_COUNT)

COOLING_INDEX, HARDNESS_INDEX = 2, 3
"""In `ThermalCycles.values`: the cooling time, and the first quantity of the encoded hardness."""

type ObserverState = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class ThermalCycles:
    """The results at points. `values` is [point..., quantity], and NaN where there is no metal.

    The quantities are those of the properties, with the hardness as `encode_hardness` gives it.
    """

    values: NDArray[np.float32]

    @property
    def peak_c(self) -> Array:
        return self._get_quantity(0)

    @property
    def last_peak_c(self) -> Array:
        """Peak of the last heating above Ac1; `peak_c` for a point that never reached Ac1."""
        return self._get_quantity(1)

    @property
    def cooling_s(self) -> Array:
        """Cooling time after that heating; infinite if unfinished, 0 if there was no heating."""
        return self._get_quantity(COOLING_INDEX)

    @property
    def hardness_hv(self) -> Array:
        """The hardness at room temperature. NaN for a material without a composition."""
        if self.values.shape[-1] == HARDNESS_INDEX:
            return np.full(self.values.shape[:-1], np.nan)
        return decode_hardness(self.values)

    def _get_quantity(self, index: int) -> Array:
        return self.values[..., index].astype(np.float64)


class ThermalCycleObserver(Block):
    """Tracks the peaks and the cooling time of points that start at `ambient_c`.

    A point that returns above Ac1 while it is still austenite, within `cooling_limit_s` and above
    COOLING_END_C, continues its cycle. Any other such return starts a new heating.
    """

    ambient_c: float
    ac1_c: float
    cooling_limit_s: float
    phases: PhaseModel

    @property
    def min_c(self) -> float:
        """The temperature down to which a plant must follow a point."""
        rise_k = 0.2 * (min(self.ac1_c, 2000) - self.ambient_c)
        if self.ambient_c < COOLING_END_C:
            rise_k = min(rise_k, 0.8 * (COOLING_END_C - self.ambient_c))
        if isinstance(self.phases, SteelKinetics):
            undercooling_k = self.phases.martensite_start_c - self.ambient_c
            rise_k = min(rise_k, 0.8 * undercooling_k) if undercooling_k > 0 else rise_k
        return self.ambient_c + max(rise_k, 1.0)

    def create_state(self, group_count: int) -> ObserverState:
        """Return the state of `group_count` groups at ambient temperature."""
        channels = np.array([*[self.ambient_c] * 3, 0, self.ambient_c >= self.ac1_c], np.float32)
        if isinstance(self.phases, SteelKinetics):
            channels = np.pad(channels, (0, CHANNEL_COUNT - THERMAL_CHANNEL_COUNT))
            self.phases.initialise_channels(channels)
        return np.tile(channels[:, None], (group_count, 1, GROUP_SIZE))

    def observe_groups(
        self, state: Buffer[Cube32], temperatures_c: Matrix32, group_count: int, step_s: float
    ) -> None:
        """Record `temperatures_c[group, point]`, `step_s` after the previous temperatures."""
        self.phases.advance_groups(state, temperatures_c, group_count, step_s)
        ac1_c, limit_s = np.float32(self.ac1_c), np.float32(self.cooling_limit_s)
        for group in range(group_count):
            for point in range(0, GROUP_SIZE, LANE_COUNT):
                start = group * state.shape[1] * GROUP_SIZE + point
                current_c = load_lanes(temperatures_c, group * GROUP_SIZE + point, LANE_COUNT)
                previous_c = load_lanes(state, start + _CURRENT * GROUP_SIZE, LANE_COUNT)
                peak_c = load_lanes(state, start + _PEAK * GROUP_SIZE, LANE_COUNT)
                last_peak_c = load_lanes(state, start + _LAST_PEAK * GROUP_SIZE, LANE_COUNT)
                cooling_s = load_lanes(state, start + _COOLING_TIME * GROUP_SIZE, LANE_COUNT)
                is_cooling = load_lanes(state, start + _IS_COOLING * GROUP_SIZE, LANE_COUNT)

                has_transformed = (is_cooling < 0.5) | (cooling_s > limit_s)
                crosses_ac1 = (previous_c < ac1_c) & (current_c >= ac1_c)
                is_heating = (current_c > last_peak_c) | (crosses_ac1 & has_transformed)
                # The fraction of the step between the two temperatures, by linear interpolation.
                span_k = min_lanes(previous_c, COOLING_START_C) - max_lanes(
                    current_c, COOLING_END_C
                )
                drop_k = previous_c - current_c
                fraction = select_lanes(drop_k > 0, max_lanes(span_k, 0) / drop_k, 1)
                cooling_s += is_cooling * fraction * step_s
                cooling_s = select_lanes(is_heating | (current_c >= COOLING_START_C), 0, cooling_s)
                is_cooling = select_lanes(current_c > COOLING_END_C, is_cooling, 0)
                is_cooling = select_lanes(is_heating & (current_c >= ac1_c), 1, is_cooling)
                last_peak_c = select_lanes(is_heating, current_c, last_peak_c)

                store_lanes(state, start + _CURRENT * GROUP_SIZE, current_c)
                store_lanes(state, start + _PEAK * GROUP_SIZE, max_lanes(current_c, peak_c))
                store_lanes(state, start + _LAST_PEAK * GROUP_SIZE, last_peak_c)
                store_lanes(state, start + _COOLING_TIME * GROUP_SIZE, cooling_s)
                store_lanes(state, start + _IS_COOLING * GROUP_SIZE, is_cooling)

    def has_open_cycle(self, state: ObserverState) -> bool:
        """Return whether further cooling could still change the zone of any point."""
        if (state[:, _CURRENT] >= self.ac1_c).any():
            return True
        if isinstance(self.phases, SteelKinetics):
            return self.phases.has_open_cycle(state)
        is_in_time = state[:, _COOLING_TIME] <= self.cooling_limit_s
        return bool(((state[:, _IS_COOLING] > 0) & is_in_time).any())

    def finalise_cycles(self, state: ObserverState) -> NDArray[np.float32]:
        """Cool `state` to room temperature in place; return [group, point, quantity]."""
        cooling_s = np.where(state[:, _IS_COOLING] > 0, np.inf, state[:, _COOLING_TIME])
        quantities = [state[:, _PEAK], state[:, _LAST_PEAK], cooling_s]
        if isinstance(self.phases, SteelKinetics):
            quantities += encode_hardness(self.phases, state, state[:, _PEAK])
        return np.stack(quantities, axis=-1)

    def describe_reheating(self, state: ObserverState) -> NDArray[np.float32] | None:
        """Return `hardness_field.describe_reheating`; None for a material without hardness."""
        if not isinstance(self.phases, SteelKinetics):
            return None
        return describe_reheating(self.phases, state, state[:, _LAST_PEAK])


class _FrameReader(Block):
    observer: ThermalCycleObserver
    state: Buffer[Cube32]
    frames_c: Cube32  # [time, group, point]
    steps_s: Vector

    def run(self) -> None:
        # The state of 16 groups stays in the first-level cache.
        for first in range(0, len(self.state), 16):
            count = min(16, len(self.state) - first)
            for frame in range(len(self.steps_s)):
                self.observer.observe_groups(
                    self.state[first:], self.frames_c[frame, first:], count, self.steps_s[frame]
                )


def observe_frames(
    observer: ThermalCycleObserver,
    state: ObserverState,
    frames_c: NDArray[np.floating],
    steps_s: Array,
) -> None:
    """Stream `frames_c`, shaped [time, point...], to the first points of `state`."""
    frames_c = frames_c.reshape(len(steps_s), -1)
    if padding := -frames_c.shape[1] % GROUP_SIZE:
        frames_c = np.pad(frames_c, ((0, 0), (0, padding)), constant_values=observer.ambient_c)
    groups_c = frames_c.reshape(len(steps_s), -1, GROUP_SIZE).astype(np.float32, copy=False)
    state = state[: groups_c.shape[1]]
    reader = _FrameReader(observer=observer, state=state, frames_c=groups_c, steps_s=steps_s)
    get_compiled_method(reader.run)()


def has_rising_point(state: ObserverState, min_c: float) -> bool:
    """Return whether any point above `min_c` is at its peak temperature so far."""
    current_c = state[:, _CURRENT]
    return bool(((current_c > min_c) & (current_c >= state[:, _PEAK])).any())
