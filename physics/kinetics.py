"""Phase transformations and tempering of groups of points, integrated over their thermal cycles.

The temperature is linear in time within a step. Each reaction converts a fraction of the austenite
that remains, so that the phases sum to one and the order of the reactions in a step is immaterial.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..jit import Buffer
from ..jit.simd import (
    Cube32,
    Lanes,
    Matrix32,
    fill_lanes,
    load_lanes,
    max_lanes,
    min_lanes,
    reduce_max,
    select_lanes,
)
from ..jit.simd_math import any_lanes, clip_lanes, exp2_lanes, log2_lanes
from .phase_state import (
    AUSTENITE,
    BAINITE,
    BAINITE_HV,
    BAINITE_PROGRESS,
    BASE,
    BASE_HV,
    CHANNEL_COUNT,
    DEFERRED_K,
    DEFERRED_S,
    FERRITE_PEARLITE,
    FERRITE_PROGRESS,
    GROUP_SIZE,
    LANE_COUNT,
    LOG2_10,
    LOG2_E,
    LOG_RATE,
    LOSS_HV,
    MARTENSITE,
    MARTENSITE_HV,
    MIN_C,
    PEARLITE_PROGRESS,
    REHEAT_PEAK_C,
    TINY,
    WINDOW_S,
    PhaseModel,
    add_product,
    advance_reaction,
    compute_arrhenius,
    compute_softening,
    load_channel,
    store_channel,
)
from .steel import (
    AUSTENITE_HV,
    COMPLETE_PROGRESS,
    MARTENSITE_RATE_PER_K,
    MAX_LOG_RATE,
    MIN_LOG_RATE,
    ROOM_C,
    HardnessLine,
    Reaction,
    Steel,
    TemperingCurve,
)

RATE_WINDOW_TOP_C, RATE_WINDOW_K = 725.0, 50.0
"""The cooling rate at 700 °C is the mean over this window, which starts at Ac1 if that is lower."""
MIN_REHEATING_K = 20.0
"""A smaller rise does not temper: the hardness equations include tempering during the quench."""
MAX_DEFERRED_S = 0.2
_MIN_FRACTION = 2e-3
"""A smaller fraction of a phase is not tempered; that changes the hardness by under 1 HV."""


class SteelKinetics(PhaseModel):
    """Leblond's austenitisation, Li's reactions, Koistinen and Marburger's martensite, Maynier's
    hardnesses, and tempering by the Hollomon-Jaffe parameter."""

    ac1_c: float
    ac3_c: float
    levels_per_k: float  # the reciprocal of Ac3 − Ac1
    martensite_start_c: float
    austenitisation_time_s: float
    ferrite: Reaction
    pearlite: Reaction
    bainite: Reaction
    ferrite_pearlite_hardness: HardnessLine
    bainite_hardness: HardnessLine
    martensite_hardness: HardnessLine
    tempering: TemperingCurve
    base_hardness_hv: float
    base_tempering_c: float  # tempering is negligible below these two
    bainite_tempering_c: float
    max_deferred_k: float  # steps of `advance_products` are merged up to this change in temperature
    retained_ratio: float  # austenite to martensite, after a quench to ROOM_C

    @classmethod
    def from_steel(
        cls, steel: Steel, max_duration_s: float, max_deferred_k: float
    ) -> SteelKinetics:
        """Return the model for cycles that are hot for at most `max_duration_s`."""
        curve, base_hv = steel.tempering, steel.base_hardness_hv
        bainite_hv = max(
            steel.bainite_hardness.evaluate(rate) for rate in (MIN_LOG_RATE, MAX_LOG_RATE)
        )
        bainite_hv = max(bainite_hv, steel.ferrite_pearlite_hardness.evaluate(MAX_LOG_RATE))
        undercooling_k = max(steel.martensite_start_c - ROOM_C, 1)
        return cls(
            ac1_c=steel.ac1_c,
            ac3_c=max(steel.ac3_c, steel.ac1_c + 1),
            levels_per_k=1 / max(steel.ac3_c - steel.ac1_c, 1),
            martensite_start_c=steel.martensite_start_c,
            austenitisation_time_s=steel.austenitisation_time_s,
            ferrite=steel.ferrite,
            pearlite=steel.pearlite,
            bainite=steel.bainite,
            ferrite_pearlite_hardness=steel.ferrite_pearlite_hardness,
            bainite_hardness=steel.bainite_hardness,
            martensite_hardness=steel.martensite_hardness,
            tempering=curve,
            base_hardness_hv=base_hv,
            base_tempering_c=curve.compute_onset_c(base_hv, max_duration_s),
            bainite_tempering_c=curve.compute_onset_c(bainite_hv, max_duration_s),
            max_deferred_k=max_deferred_k,
            retained_ratio=1 / math.expm1(MARTENSITE_RATE_PER_K * undercooling_k),
        )

    def initialise_channels(self, channels: NDArray[np.float32]) -> None:
        """Set the channels of one point to equilibrium at its temperature."""
        channels[AUSTENITE] = np.clip((channels[0] - self.ac1_c) * self.levels_per_k, 0, 1)
        channels[BASE], channels[MIN_C] = 1 - channels[AUSTENITE], channels[0]
        channels[LOG_RATE] = MAX_LOG_RATE
        channels[[BASE_HV, BAINITE_HV, MARTENSITE_HV]] = self.base_hardness_hv

    def advance_groups(
        self, state: Buffer[Cube32], temperatures_c: Matrix32, group_count: int, step_s: float
    ) -> None:
        # The exact response of a first-order lag to an input that is linear in time.
        duration = max(step_s / self.austenitisation_time_s, TINY)
        response = -math.expm1(-duration)
        end_weight = 1 - response / duration
        for group in range(group_count):
            for point in range(0, GROUP_SIZE, LANE_COUNT):
                start = group * CHANNEL_COUNT * GROUP_SIZE + point
                previous_c = load_channel(state, start, 0)
                current_c = load_lanes(temperatures_c, group * GROUP_SIZE + point, LANE_COUNT)
                high_c, base = max_lanes(previous_c, current_c), load_channel(state, start, BASE)
                is_below_ac3 = min_lanes(previous_c, current_c) < self.ac3_c
                if any_lanes(is_below_ac3 & ((base < 1) | (high_c > self.base_tempering_c))):
                    self.advance_products(state, start, previous_c, current_c, step_s)
                if any_lanes(high_c >= self.ac1_c):
                    self.form_austenite(state, start, previous_c, current_c, response, end_weight)

    def advance_products(
        self, state: Buffer[Cube32], start: int, previous_c: Lanes, current_c: Lanes, step_s: float
    ) -> None:
        """Temper and decompose over this step and the deferred ones, or defer it too."""
        change_k = load_channel(state, start, DEFERRED_K) + (current_c - previous_c)
        deferred_s = load_channel(state, start, DEFERRED_S) + step_s
        is_due = (change_k * change_k >= self.max_deferred_k**2) | (deferred_s >= MAX_DEFERRED_S)
        if any_lanes(is_due):
            total_s, mean_c = reduce_max(deferred_s), current_c - 0.5 * change_k
            self.temper_phases(state, start, min_lanes(mean_c, self.ac1_c), total_s)
            self.decompose_austenite(state, start, current_c - change_k, current_c, total_s)
            change_k = deferred_s = fill_lanes(0, LANE_COUNT)
        store_channel(state, start, DEFERRED_K, change_k)
        store_channel(state, start, DEFERRED_S, deferred_s)

    def form_austenite(
        self,
        state: Buffer[Cube32],
        start: int,
        previous_c: Lanes,
        current_c: Lanes,
        response: float,
        end_weight: float,
    ) -> None:
        """Integrate dX/dt = max(Xeq − X, 0) / τ. The products dissolve before the base does."""
        first = (previous_c - self.ac1_c) * self.levels_per_k
        last = (current_c - self.ac1_c) * self.levels_per_k
        austenite = load_channel(state, start, AUSTENITE)
        growth = (response - end_weight) * max_lanes(min_lanes(first, 1) - austenite, 0)
        growth += end_weight * max_lanes(min_lanes(last, 1) - austenite, 0)
        austenite = min_lanes(austenite + growth, 1)
        store_channel(state, start, AUSTENITE, austenite)

        remainder = 1 - austenite
        base = load_channel(state, start, BASE)
        base = select_lanes(max_lanes(first, last) > 0, min_lanes(base, remainder), base)
        store_channel(state, start, BASE, base)
        products = load_channel(state, start, FERRITE_PEARLITE)
        products += load_channel(state, start, BAINITE) + load_channel(state, start, MARTENSITE)
        if any_lanes(products > 0):
            scale = clip_lanes((remainder - base) / max_lanes(products, TINY), 0.0, 1.0)
            for phase in (FERRITE_PEARLITE, BAINITE, MARTENSITE):
                store_channel(state, start, phase, scale * load_channel(state, start, phase))

        if not any_lanes((last >= 0) & (min_lanes(first, last) < 1)):
            return  # the channels were restarted on the way to Ac3
        for channel in range(PEARLITE_PROGRESS, CHANNEL_COUNT):
            value = select_lanes(last >= 0, 0, load_channel(state, start, channel))
            store_channel(state, start, channel, value)
        is_new = (last >= 1) | ((first < 0) & (last >= 0))
        progress = select_lanes(is_new, 0, load_channel(state, start, FERRITE_PROGRESS))
        store_channel(state, start, FERRITE_PROGRESS, progress)
        min_c = select_lanes(last >= 0, current_c, load_channel(state, start, MIN_C))
        store_channel(state, start, MIN_C, min_c)

    def decompose_austenite(
        self, state: Buffer[Cube32], start: int, previous_c: Lanes, current_c: Lanes, step_s: float
    ) -> None:
        low_c, high_c = min_lanes(previous_c, current_c), max_lanes(previous_c, current_c)
        # The offset assigns a step at constant temperature wholly to one side of each threshold.
        seconds_per_k = step_s / (high_c - low_c + 1e-3)
        high_c += 1e-3
        austenite, min_c = load_channel(state, start, AUSTENITE), load_channel(state, start, MIN_C)
        has_austenite = austenite > 0
        bainite_start_c, martensite_start_c = self.bainite.start_c, self.martensite_start_c
        store_channel(state, start, MIN_C, min_lanes(min_c, current_c))

        if any_lanes(has_austenite & (high_c > bainite_start_c) & (low_c < self.ferrite.start_c)):
            self.measure_cooling_rate(state, start, low_c, high_c, min_c, seconds_per_k)
            from_c = max_lanes(low_c, bainite_start_c)
            mean_c = 0.5 * (from_c + high_c)
            exposure = max_lanes(high_c - from_c, 0) * seconds_per_k * compute_arrhenius(mean_c)
            remaining = austenite
            for channel, reaction in (
                (FERRITE_PROGRESS, self.ferrite),
                (PEARLITE_PROGRESS, self.pearlite),
            ):
                undercooling = max_lanes(reaction.start_c - mean_c, 0)
                increment = reaction.coefficient * undercooling * undercooling * undercooling
                remaining *= advance_reaction(
                    state, start, channel, increment * exposure, reaction.max_fraction
                )
            total = load_channel(state, start, FERRITE_PEARLITE) + (austenite - remaining)
            store_channel(state, start, FERRITE_PEARLITE, total)
            austenite = remaining

        if any_lanes(has_austenite & (low_c < bainite_start_c)):
            log_rate = load_channel(state, start, LOG_RATE)
            from_c, to_c = max_lanes(low_c, martensite_start_c), min_lanes(high_c, bainite_start_c)
            if any_lanes(has_austenite & (to_c > from_c)):
                mean_c = 0.5 * (from_c + to_c)
                increment = max_lanes(to_c - from_c, 0) * seconds_per_k * compute_arrhenius(mean_c)
                undercooling = bainite_start_c - mean_c
                increment *= self.bainite.coefficient * undercooling * undercooling
                remaining = austenite * advance_reaction(
                    state, start, BAINITE_PROGRESS, increment, self.bainite.max_fraction
                )
                new_hv = self.compute_product_hv(self.bainite_hardness, log_rate)
                add_product(state, start, BAINITE, BAINITE_HV, austenite - remaining, new_hv)
                austenite = remaining
            drop_k = max_lanes(min_lanes(min_c, martensite_start_c) - current_c, 0)
            if any_lanes(has_austenite & (drop_k > 0)):
                remaining = austenite * exp2_lanes(-MARTENSITE_RATE_PER_K * LOG2_E * drop_k)
                new_hv = self.compute_product_hv(self.martensite_hardness, log_rate)
                add_product(state, start, MARTENSITE, MARTENSITE_HV, austenite - remaining, new_hv)
                austenite = remaining
        store_channel(state, start, AUSTENITE, select_lanes(austenite > TINY, austenite, 0))

    def temper_phases(
        self, state: Buffer[Cube32], start: int, mean_c: Lanes, step_s: float
    ) -> None:
        reheated_c = load_channel(state, start, MIN_C) + MIN_REHEATING_K
        peak_c = load_channel(state, start, REHEAT_PEAK_C)
        peak_c = select_lanes(mean_c > reheated_c, max_lanes(peak_c, mean_c), peak_c)
        store_channel(state, start, REHEAT_PEAK_C, peak_c)
        for phase, channel, threshold_c in (
            (BASE, BASE_HV, fill_lanes(self.base_tempering_c, LANE_COUNT)),
            (
                BAINITE,
                BAINITE_HV,
                max_lanes(min_lanes(reheated_c, self.bainite.start_c), self.bainite_tempering_c),
            ),
            (MARTENSITE, MARTENSITE_HV, min_lanes(reheated_c, self.martensite_start_c)),
        ):
            fraction = load_channel(state, start, phase)
            is_tempering = (mean_c > threshold_c) & (fraction > _MIN_FRACTION)
            if any_lanes(is_tempering):
                hardness_hv = load_channel(state, start, channel)
                loss_hv = compute_softening(self.tempering, hardness_hv, mean_c, step_s)
                loss_hv = select_lanes(is_tempering, loss_hv, 0)
                store_channel(state, start, channel, hardness_hv - loss_hv)
                total_hv = load_channel(state, start, LOSS_HV) + fraction * loss_hv
                store_channel(state, start, LOSS_HV, total_hv)

    def measure_cooling_rate(
        self,
        state: Buffer[Cube32],
        start: int,
        low_c: Lanes,
        high_c: Lanes,
        min_c: Lanes,
        seconds_per_k: Lanes,
    ) -> None:
        """Update L from the time that the first cooling has spent in the window."""
        top_c = min(self.ac1_c, RATE_WINDOW_TOP_C)
        span_k = min_lanes(high_c, top_c) - max_lanes(low_c, top_c - RATE_WINDOW_K)
        is_in_window = (min_c >= top_c - RATE_WINDOW_K) & (span_k > 0)
        if any_lanes(is_in_window):
            window_s = load_channel(state, start, WINDOW_S)
            window_s += select_lanes(is_in_window, span_k * seconds_per_k, 0)
            store_channel(state, start, WINDOW_S, window_s)
            drop_k = clip_lanes(top_c - min_lanes(min_c, low_c), 1.0, RATE_WINDOW_K)
            log_rate = log2_lanes(3600 * drop_k / max_lanes(window_s, 1e-6)) * (1 / LOG2_10)
            store_channel(state, start, LOG_RATE, clip_lanes(log_rate, MIN_LOG_RATE, MAX_LOG_RATE))

    def compute_product_hv(self, line: HardnessLine, log_rate: Lanes) -> Lanes:
        """Return a product's hardness, between those of ferrite-pearlite and of martensite."""
        softest, hardest = self.ferrite_pearlite_hardness, self.martensite_hardness
        return clip_lanes(
            line.intercept + line.slope * log_rate,
            softest.intercept + softest.slope * log_rate,
            hardest.intercept + hardest.slope * log_rate,
        )

    def complete_cooling(self, state: Buffer[Cube32], start: int) -> None:
        """Cool to ROOM_C. Austenite still above Ms first has unlimited time to decompose."""
        previous_c = min_lanes(load_channel(state, start, 0), self.bainite.start_c + 20)
        for current_c, step_s in ((previous_c, 1e9), (min_lanes(previous_c, ROOM_C), 0.0)):
            self.decompose_austenite(state, start, previous_c, current_c, step_s)

    def has_open_cycle(self, state: NDArray[np.float32]) -> bool:
        """Return whether any point above Ms is still transforming or being tempered."""
        is_transforming = (state[:, AUSTENITE] > 0.01) & (
            state[:, BAINITE_PROGRESS] < COMPLETE_PROGRESS
        )
        is_hot = state[:, 0] > self.martensite_start_c
        return bool((is_hot & (is_transforming | (state[:, MARTENSITE] > 0.01))).any())

    def compute_hardness(self, state: Cube32, start: int) -> tuple[Lanes, Lanes]:
        """Return the contributions to the hardness of the base, and of all other phases."""
        austenite = load_channel(state, start, AUSTENITE)
        martensite = load_channel(state, start, MARTENSITE)
        retained = min_lanes(austenite, self.retained_ratio * martensite)
        log_rate = load_channel(state, start, LOG_RATE)
        pearlite_hv = self.compute_product_hv(self.ferrite_pearlite_hardness, log_rate)
        return load_channel(state, start, BASE) * load_channel(state, start, BASE_HV), (
            (martensite + retained) * load_channel(state, start, MARTENSITE_HV)
            + (austenite - retained) * AUSTENITE_HV
            + load_channel(state, start, BAINITE) * load_channel(state, start, BAINITE_HV)
            + load_channel(state, start, FERRITE_PEARLITE) * pearlite_hv
        )
