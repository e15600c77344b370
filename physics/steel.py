"""The transformation temperatures, rates and hardnesses of a low-alloy steel, by composition.

Contents are in weight percent. docs/hardness.md gives the sources, and the data that were fitted.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..base.errors import suggest_choice
from ..base.units import ZERO_CELSIUS_K

type Composition = Mapping[str, float]

ELEMENT_RANGES = frozendict(
    C=(0.1, 0.65), Mn=(0, 2), Si=(0, 1.2), Cr=(0, 3), Ni=(0, 4), Mo=(0, 1), V=(0, 0.2),
    # Residual elements of a mill certificate, which are accepted and have no effect.
    Cu=(0, 0.5), P=(0, 0.1), S=(0, 0.1), Al=(0, 0.1), N=(0, 0.03), Ti=(0, 0.06), Nb=(0, 0.06),
    Sn=(0, 0.05), W=(0, 0.1), Co=(0, 0.1), B=(0, 0.0008),
)  # fmt: skip

ROOM_C = 20.0
ACTIVATION_TEMPERATURE_K = 27500 / 1.987
MARTENSITE_RATE_PER_K = 0.011
COMPLETE_PROGRESS = 2.052
"""Li's reaction integral S(X) at X = 1."""
MIN_LOG_RATE, MAX_LOG_RATE = 1.0, 5.5
"""The range to which L, log10 of the cooling rate at 700 °C in K/h, is limited."""
AUSTENITE_HV = 200.0
"""Assumed hardness of austenite beyond the amount that a quench to ROOM_C retains."""
DEFAULT_LIMIT_FRACTION = 0.8


class Corrections(NamedTuple):
    """Fitted changes to the equations of Li and Maynier; see benchmarks/hardness_fit.py."""

    log_pearlite_rate: float = 0.48  # and ferrite's
    log_pearlite_rate_per_mn: float = 2.25
    log_bainite_rate: float = 0.98
    log_bainite_rate_per_c: float = 7.44
    max_bainite_fraction: float = 0.92
    pearlite_hv_per_c: float = 38.51
    pearlite_hv_per_c_and_log_rate: float = 37.33
    pearlite_hv_per_c_and_grain_size: float = -17.56
    unalloyed_bainite_hv: float = -255.0


class Reaction(NamedTuple):
    """dS/dt = coefficient · (start_c − T)^order · exp(−ACTIVATION_TEMPERATURE_K / T_K).

    It converts up to `max_fraction` of the austenite.
    """

    start_c: float
    coefficient: float
    max_fraction: float


class HardnessLine(NamedTuple):
    """HV = intercept + slope · L."""

    intercept: float
    slope: float

    def evaluate(self, log_rate: float) -> float:
        return self.intercept + self.slope * log_rate


class TemperingCurve(NamedTuple):
    """HV = low_hv + (high_hv − low_hv) / (1 + exp((P − midpoint) / width)).

    P = T_K · (constant + log10(hours)) / 1000 is the Hollomon-Jaffe parameter.
    """

    low_hv: float
    high_hv: float
    midpoint: float
    width: float = 2.728
    constant: float = 15.30

    def compute_onset_c(self, hardness_hv: float, duration_s: float) -> float:
        """Return the temperature below which `duration_s` lowers `hardness_hv` by under 1 HV."""
        ratio = max(self.high_hv - hardness_hv, 1) / max(hardness_hv - self.low_hv, 1)
        parameter = self.midpoint + self.width * math.log(ratio)
        hours = duration_s / 0.04 / 3600  # `duration_s` adds 4% to the time that gave the hardness
        return 1000 * parameter / (self.constant + math.log10(hours)) - ZERO_CELSIUS_K


def normalise_composition(composition: Composition) -> Composition:
    """Return `composition` with standard element symbols, or raise a ValueError."""
    normalised: dict[str, float] = {}
    for name, content in composition.items():
        if (element := name.strip().capitalize()) not in ELEMENT_RANGES:
            raise ValueError(f"element {name!r} is unknown; {suggest_choice(name, ELEMENT_RANGES)}")
        if element in normalised:
            raise ValueError(f"{element} is given twice; remove one")
        if content < 0:
            raise ValueError(f"{element} must not be negative, got {content:g}")
        low, high = ELEMENT_RANGES[element]
        if not low <= content <= high:
            raise ValueError(
                f"{element} = {content:g} is out of the hardness model's range, "
                f"{low:g} to {high:g} weight percent; for such a material, give ac3_c and "
                "cooling_limit_s instead of a composition"
            )
        normalised[element] = content
    return frozendict(normalised)


def _sum_contents(composition: Composition, constant: float, **coefficients: float) -> float:
    return constant + sum(value * composition.get(name, 0) for name, value in coefficients.items())


def compute_equilibrium_c(composition: Composition) -> tuple[float, float]:
    """Return Ae1 and Ae3, after Grange."""
    ae1_c = _sum_contents(composition, 1301, Mn=-25, Si=40, Cr=42, Ni=-26) / 1.8
    ae3_c = _sum_contents(composition, 1538, C=-323, Mn=-25, Si=80, Cr=-3, Ni=-32) / 1.8
    return ae1_c, max(ae3_c, ae1_c)


def compute_martensite_start_c(composition: Composition) -> float:
    """Return Ms, after van Bohemen."""
    carbon_k = 600 * math.expm1(-0.96 * composition["C"])
    return _sum_contents(composition, 565 + carbon_k, Mn=-31, Si=-13, Cr=-10, Ni=-18, Mo=-12)


@dataclass(frozen=True)
class Steel:
    """A steel within ELEMENT_RANGES. Austenite forms between `ac1_c` and `ac3_c`."""

    composition: Composition
    grain_size: float
    ac1_c: float
    ac3_c: float
    martensite_start_c: float
    austenitisation_time_s: float
    given_base_hardness_hv: float | None = None
    corrections: Corrections = Corrections()  # noqa: RUF009

    def _add_contents(self, constant: float, **coefficients: float) -> float:
        return _sum_contents(self.composition, constant, **coefficients)

    @property
    def ferrite(self) -> Reaction:
        """The reaction of order 3 above the bainite start, limited by the lever rule."""
        log_factor = self._add_contents(1.0, C=6.31, Mn=1.78, Si=0.31, Ni=1.12, Cr=2.70, Mo=4.06)
        rate = math.exp(self.corrections.log_pearlite_rate - log_factor)
        start_c = min(compute_equilibrium_c(self.composition)[1], self.ac3_c)
        return Reaction(
            start_c, rate * 2 ** (0.41 * self.grain_size), self._add_contents(0.77, C=-1) / 0.75
        )

    @property
    def pearlite(self) -> Reaction:
        """The reaction of order 3 above the bainite start."""
        fitted = self.corrections
        log_factor = self._add_contents(-4.25, C=4.12, Mn=4.36, Si=0.44, Ni=1.71, Cr=3.33)
        log_factor += 5.19 * math.sqrt(self._add_contents(0, Mo=1))
        log_factor -= fitted.log_pearlite_rate_per_mn * self._add_contents(-0.7, Mn=1)
        rate = math.exp(fitted.log_pearlite_rate - log_factor)
        start_c = min(compute_equilibrium_c(self.composition)[0], self.ac1_c)
        return Reaction(start_c, rate * 2 ** (0.32 * self.grain_size), 1.0)

    @property
    def bainite(self) -> Reaction:
        """The reaction of order 2 above the martensite start."""
        fitted = self.corrections
        log_factor = self._add_contents(-10.23, C=10.18, Mn=0.85, Ni=0.55, Cr=0.90, Mo=0.36)
        log_factor -= fitted.log_bainite_rate_per_c * self._add_contents(-0.4, C=1)
        rate = math.exp(fitted.log_bainite_rate - log_factor)
        start_c = min(self._add_contents(637, C=-58, Mn=-35, Ni=-15, Cr=-34, Mo=-41), self.ac1_c)
        return Reaction(start_c, rate * 2 ** (0.29 * self.grain_size), fitted.max_bainite_fraction)

    @property
    def martensite_hardness(self) -> HardnessLine:
        """Includes the austenite that a quench to ROOM_C retains."""
        carbon_hv = 949 * min(self.composition["C"], 0.59)
        return HardnessLine(self._add_contents(127 + carbon_hv, Si=27, Mn=11, Ni=8, Cr=16), 21)

    @property
    def bainite_hardness(self) -> HardnessLine:
        correction_hv = self.corrections.unalloyed_bainite_hv * max(
            self._add_contents(1, Cr=-1, Ni=-1, Mo=-1), 0
        )
        return HardnessLine(
            self._add_contents(correction_hv - 323, C=185, Si=330, Mn=153, Ni=65, Cr=144, Mo=191),
            self._add_contents(89, C=53, Si=-55, Mn=-22, Ni=-10, Cr=-20, Mo=-33),
        )

    @property
    def ferrite_pearlite_hardness(self) -> HardnessLine:
        fitted = self.corrections
        slope_per_c = fitted.pearlite_hv_per_c_and_log_rate
        hv_per_c = fitted.pearlite_hv_per_c - 3 * slope_per_c
        hv_per_c += fitted.pearlite_hv_per_c_and_grain_size * (self.grain_size - 7)
        return HardnessLine(
            self._add_contents(42, C=223 + hv_per_c, Si=53, Mn=30, Ni=12.6, Cr=7, Mo=19),
            self._add_contents(10, C=slope_per_c, Si=-19, Ni=4, Cr=8, V=130),
        )

    @property
    def tempering(self) -> TemperingCurve:
        carbon = min(self.composition["C"], 0.8)
        midpoint = self._add_contents(9.076, Mn=0.550, Si=0.872, Cr=0.907, Mo=2.578)
        return TemperingCurve(183.3 - 64.9 * carbon, 404.9 + 734.2 * carbon, midpoint)

    @property
    def as_quenched_hv(self) -> float:
        return self.martensite_hardness.evaluate(MAX_LOG_RATE)

    @property
    def base_hardness_hv(self) -> float:
        """The given value, or that of ferrite and pearlite after cooling at 1000 K/h."""
        return self.given_base_hardness_hv or self.ferrite_pearlite_hardness.evaluate(3)

    @property
    def bainite_completion_s(self) -> float:
        """The longest duration of the bainite reaction at a constant temperature up to its nose."""
        bainite, temperature_c = self.bainite, self.martensite_start_c
        rate = bainite.coefficient * max(bainite.start_c - temperature_c, 1) ** 2
        arrhenius = math.exp(-ACTIVATION_TEMPERATURE_K / (temperature_c + ZERO_CELSIUS_K))
        return COMPLETE_PROGRESS / (rate * arrhenius)
