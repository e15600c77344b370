"""The channels of the metallurgical state, the interface that updates them, and its rate laws."""

import math

from ..base.units import ZERO_CELSIUS_K
from ..jit import Block, Buffer, compile_inline_kernel
from ..jit.simd import Cube32, Lanes, Matrix32, load_lanes, max_lanes, min_lanes, store_lanes
from ..jit.simd_math import clip_lanes, exp2_lanes, log2_lanes
from .steel import ACTIVATION_TEMPERATURE_K, COMPLETE_PROGRESS, TemperingCurve

GROUP_SIZE, LANE_COUNT = 64, 8
THERMAL_CHANNEL_COUNT = 5
"""The state's first channels belong to `ThermalCycleObserver`; channel 0 is the temperature."""

# BASE is the fraction that has never been austenite, and LOG_RATE is Maynier's L. The channels from
# FERRITE_PROGRESS on restart above Ac1. WINDOW_S is the time over which L is measured, and LOSS_HV
# the hardness that tempering has removed.
(
    AUSTENITE, BASE, FERRITE_PEARLITE, BAINITE, MARTENSITE, BASE_HV, BAINITE_HV, MARTENSITE_HV,
    LOG_RATE, DEFERRED_K, DEFERRED_S, FERRITE_PROGRESS, MIN_C, PEARLITE_PROGRESS, BAINITE_PROGRESS,
    WINDOW_S, REHEAT_PEAK_C, LOSS_HV, CHANNEL_COUNT,
) = range(THERMAL_CHANNEL_COUNT, THERMAL_CHANNEL_COUNT + 19)  # fmt: skip

TINY = 1e-12
LOG2_E, LOG2_10 = math.log2(math.e), math.log2(10)


class PhaseModel(Block, interface=True):
    """Integrates the channels after the thermal ones. The default implementation has none."""

    def advance_groups(
        self, state: Buffer[Cube32], temperatures_c: Matrix32, group_count: int, step_s: float
    ) -> None:
        """Advance from the temperatures in `state` to `temperatures_c[group, point]`."""


class NullPhaseModel(PhaseModel):
    """The model of a material without a composition."""


@compile_inline_kernel
def load_channel(state: Cube32, start: int, channel: int) -> Lanes:
    return load_lanes(state, start + channel * GROUP_SIZE, LANE_COUNT)


@compile_inline_kernel
def store_channel(state: Buffer[Cube32], start: int, channel: int, values: Lanes) -> None:
    store_lanes(state, start + channel * GROUP_SIZE, values)


@compile_inline_kernel
def _invert_progress(progress: Lanes) -> Lanes:
    """Return the fraction X at which Li's integral S(X) equals `progress`, within 0.0003."""
    u = min_lanes(progress * (1 / COMPLETE_PROGRESS), 1)
    product = u * (1 - u)
    correction = product * (-0.055577 + product * (-0.223659 + product * 3.540458))
    return u * u * (3 - 2 * u) + (2 * u - 1) * correction


@compile_inline_kernel
def advance_reaction(
    state: Buffer[Cube32], start: int, channel: int, increment: Lanes, max_fraction: float
) -> Lanes:
    """Add `increment` to a reaction's progress; return the fraction of austenite that remains."""
    progress = load_channel(state, start, channel)
    store_channel(state, start, channel, progress + increment)
    before = 1 - max_fraction * _invert_progress(progress)
    after = 1 - max_fraction * _invert_progress(progress + increment)
    return clip_lanes(after / max_lanes(before, TINY), 0.0, 1.0)


@compile_inline_kernel
def compute_arrhenius(temperature_c: Lanes) -> Lanes:
    return exp2_lanes(-ACTIVATION_TEMPERATURE_K * LOG2_E / (temperature_c + ZERO_CELSIUS_K))


@compile_inline_kernel
def add_product(
    state: Buffer[Cube32], start: int, phase: int, hv_channel: int, amount: Lanes, new_hv: Lanes
) -> None:
    """Add `amount` to a phase, and update the phase's mean hardness."""
    total = load_channel(state, start, phase) + amount
    mean_hv = load_channel(state, start, hv_channel)
    store_channel(state, start, phase, total)
    mean_hv += (new_hv - mean_hv) * amount / max_lanes(total, TINY)
    store_channel(state, start, hv_channel, mean_hv)


@compile_inline_kernel
def _compute_parameter(curve: TemperingCurve, hardness_hv: Lanes) -> tuple[Lanes, Lanes]:
    """Return the Hollomon-Jaffe parameter P at `hardness_hv`, and exp((P − midpoint) / width)."""
    ratio = max_lanes(curve.high_hv - hardness_hv, 1) / max_lanes(hardness_hv - curve.low_hv, 1)
    return curve.midpoint + curve.width / LOG2_E * log2_lanes(ratio), ratio


@compile_inline_kernel
def compute_softening(
    curve: TemperingCurve, hardness_hv: Lanes, temperature_c: Lanes, step_s: float
) -> Lanes:
    """Return the loss in HV: the step is added to the time that would give `hardness_hv`."""
    parameter, ratio = _compute_parameter(curve, hardness_hv)
    kilokelvin = (temperature_c + ZERO_CELSIUS_K) * 1e-3
    per_hour = exp2_lanes(LOG2_10 * (curve.constant - parameter / kilokelvin))
    increment = kilokelvin * (1 / LOG2_10) * log2_lanes(1 + step_s / 3600 * per_hour)
    growth = ratio * (exp2_lanes(LOG2_E / curve.width * increment) - 1)
    return max_lanes(hardness_hv - curve.low_hv, 0) * growth / (1 + ratio + growth)
