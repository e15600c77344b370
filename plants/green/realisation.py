"""The Green's function at a constant cost per tick.

At constant feed the spot's temperature is a convolution of the power with a pulse response h. Its
first L terms are kept as they are. The rest is smooth, and is fitted by a sum of exponentials, each
of which is one multiplication a tick:

    T[k + 1] = T₀ + Σ_{j<L} h[j]·P[k − j] + Σ_i c_i·x_i,    x_i ← λ_i·x_i + P[k − L]
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...base.arrays import Array, Vector
from ...base.errors import InputError
from ...jit import State, compile_inline_kernel, compute_dot_product
from ...physics.conduction import Conduction
from ...sim.dynamics import History
from ...sim.plant import Plant

TOLERANCE = 1e-6
"""Maximum error under any power sequence, relative to the step response at the same time."""

NEGLIGIBLE_K_W = 1e-12
HORIZON_TICKS = 1e9
MAX_HEAD_LENGTH = 1 << 16


@dataclass(frozen=True)
class Realisation:
    """h[j] is head[j] for j < L, and Σ weights·poles^(j − L) from there on. In K per W absorbed."""

    head: Array
    poles: Array
    weights: Array

    @cached_property
    def delayed_head(self) -> Array:
        return np.append(self.head[1:], 0)


@compile_inline_kernel
def _advance_modes(states: Vector, poles: Vector, weights: Vector, power_w: float) -> float:
    for i in range(len(states)):
        states[i] = poles[i] * states[i] + power_w
    return compute_dot_product(weights, states)


class ConvolutionPlant(Plant):
    """Evaluates a `Realisation`."""

    ambient_c: float
    powers: History
    direct_gain: float  # h[0]
    delayed_head: Vector  # h[1] to h[L − 1], and 0
    poles: Vector
    weights: Vector
    states: State[Vector]
    past_c: State[float] = 0.0  # the last output without the last power's contribution

    @staticmethod
    def from_settings(
        realisation: Realisation, absorptivity: float, ambient_c: float
    ) -> ConvolutionPlant:
        return ConvolutionPlant(
            ambient_c=ambient_c,
            powers=History.from_settings(len(realisation.delayed_head)),
            direct_gain=absorptivity * realisation.head[0],
            delayed_head=absorptivity * realisation.delayed_head,
            poles=realisation.poles,
            weights=absorptivity * realisation.weights,
            states=np.zeros(len(realisation.poles)),
        )

    def step(self, power_w: float) -> float:
        self.advance_past()
        self.powers.push_value(power_w)
        return self.past_c + self.direct_gain * power_w

    def advance_past(self) -> None:
        """Update `past_c`. It needs no new power, which shortens the loop's dependency chain."""
        # The offset of 1e-200 W prevents subnormal states, which are slow.
        tail_k = _advance_modes(
            self.states, self.poles, self.weights, self.powers.get_oldest() + 1e-200
        )
        self.past_c = self.ambient_c + self.powers.compute_weighted_sum(self.delayed_head) + tail_k


class ConvolutionTwin(Plant):
    """Reuses the sums of `original` while both have had the same power; then `replica` runs."""

    original: ConvolutionPlant
    replica: ConvolutionPlant
    is_shared: State[bool] = True

    def step(self, power_w: float) -> float:
        original, replica = self.original, self.replica
        past_c = original.past_c
        if not self.is_shared:
            replica.advance_past()
            past_c = replica.past_c
        elif original.powers.values[original.powers.newest_index] != power_w:
            # Only the newest power differs: it has not yet entered `states` or `past_c`.
            self.is_shared = False
            for index in range(len(replica.states)):
                replica.states[index] = original.states[index]
        replica.powers.push_value(power_w)
        return past_c + original.direct_gain * power_w


@lru_cache(maxsize=2048)
def fit_realisation(
    conduction: Conduction, spot: tuple[float, float], period_s: float
) -> Realisation:
    """Return the shortest head whose fitted tail is within `TOLERANCE` of the quadrature."""
    memory_ticks = min(conduction.compute_memory_s(math.hypot(*spot)) / period_s + 1, HORIZON_TICKS)
    head_length = 16
    while head_length <= MAX_HEAD_LENGTH:
        # The tail is fitted on sums over geometrically growing intervals that cover every tick.
        edges = _create_fit_intervals(head_length, memory_ticks)
        rises = conduction.compute_rises(
            *spot, np.append(np.arange(float(head_length)), edges) * period_s
        )
        head, tail = rises[:head_length], rises[head_length:]
        scale = rises.cumsum()[head_length:] + NEGLIGIBLE_K_W / TOLERANCE
        if tail.sum() < TOLERANCE * scale[0]:
            return Realisation(head, np.empty(0), np.empty(0))
        for rates in _list_candidate_rates(conduction, period_s, head_length, memory_ticks):
            sums = -np.diff(np.exp(-np.outer(edges - head_length, rates)), axis=0) / scale[:, None]
            coefficients = np.linalg.lstsq(sums, tail / scale, rcond=1e-11)[0]
            error = np.abs(sums @ coefficients * scale - tail).cumsum()
            if (error <= TOLERANCE * scale).all():
                poles = np.exp(-rates)
                return Realisation(head, poles, coefficients * (1 - poles))
        head_length *= 2
    raise InputError(
        f"plant: the response at the viewing spot needs more than {MAX_HEAD_LENGTH} terms; "
        "move spot_mm towards the beam, or lengthen period_s"
    )


def _space_geometrically(first: float, last: float, count: int) -> Array:
    """Return `np.geomspace(first, last, count)`, which takes ten times as long."""
    return first * np.exp(np.arange(count) * (math.log(last / first) / (count - 1)))


def _create_fit_intervals(head_length: int, memory_ticks: float) -> Array:
    """Return interval edges in ticks from the head to the horizon; many more than the poles."""
    decayed_tick = min(max(2 * memory_ticks, 8 * head_length), HORIZON_TICKS)
    count = max(int(40 * math.log10(decayed_tick / head_length)), 160)
    edges = _space_geometrically(head_length, decayed_tick, count)
    return np.unique(np.append(edges.round(), HORIZON_TICKS))


def _list_candidate_rates(
    conduction: Conduction, period_s: float, head_length: int, memory_ticks: float
) -> list[Array]:
    """Return candidate sets of decay rates per tick, the smallest set first.

    Under a moving beam, the response decays as exp(−v²τ/4κ) times a power of τ.
    """
    drift = conduction.feed**2 / (4 * conduction.diffusivity) * period_s
    min_rate, max_rate = 0.5 / max(memory_ticks, 4 * head_length), 16 / head_length
    decades = math.log10(max_rate / min_rate)
    counts = [8 * math.ceil(per_decade * decades / 8) for per_decade in (4, 8)]
    return [
        min(drift, 2 / head_length) + _space_geometrically(min_rate, max_rate, count)
        for count in counts
    ]
