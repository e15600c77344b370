"""Named materials, with their sources. Temperatures are in °C."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..base.arrays import Array
from ..base.units import ZERO_CELSIUS_K
from .steel import Composition


@dataclass(frozen=True)
class HardeningCriteria:
    """Steel hardens where it was last heated above Ac3, cooled from 800 to 500 °C within
    `cooling_limit_s`, and then cooled below `martensite_start_c`."""

    ac1_c: float
    ac3_c: float
    cooling_limit_s: float
    martensite_start_c: float


@dataclass(frozen=True)
class Grade:
    conductivity_w_m_k: Callable[[Array], Array]
    specific_heat_j_kg_k: Callable[[Array], Array]
    density_kg_m3: float
    melting_c: float
    source: str
    hardening: HardeningCriteria | None = None
    composition: Composition | None = None
    """Only for a grade within the range of the hardness model."""
    base_hardness_hv: float | None = None
    aliases: tuple[str, ...] = ()


def _compute_steel_conductivity(t: Array) -> Array:
    return np.where(t < 800, 54 - 0.0333 * t, 27.3)


def _compute_steel_specific_heat(t: Array) -> Array:
    return np.piecewise(
        t,
        [t < 600, (t >= 600) & (t < 735), (t >= 735) & (t < 900)],
        [
            lambda t: polyval(t, [425, 0.773, -1.69e-3, 2.22e-6]),
            lambda t: 666 + 13002 / (738 - t),
            lambda t: 545 + 17820 / (t - 731),
            650,
        ],
    )


def _create_kelvin_polynomial(*coefficients: float, up_to_c: float) -> Callable[[Array], Array]:
    return lambda t: np.asarray(polyval(np.minimum(t, up_to_c) + ZERO_CELSIUS_K, coefficients))


def _create_constant_curve(value: float) -> Callable[[Array], Array]:
    return lambda t: np.full_like(t, value)


STANDARD = Grade(
    conductivity_w_m_k=_create_constant_curve(35),
    specific_heat_j_kg_k=_create_constant_curve(600),
    density_kg_m3=7850,
    melting_c=1450,
    source="Assumed constants for a hot carbon steel.",
    hardening=HardeningCriteria(727, 780, 3, 330),
)
_CARBON_STEEL = Grade(
    conductivity_w_m_k=_compute_steel_conductivity,
    specific_heat_j_kg_k=_compute_steel_specific_heat,
    density_kg_m3=7850,
    melting_c=1420,
    source="Generic data: carbon steel after EN 1993-1-2. The melting point is assumed.",
)
GRADES = {
    "standard": STANDARD,
    "C45": replace(
        _CARBON_STEEL,
        source=f"{_CARBON_STEEL.source} Ac1 and Ac3 are from steeldata.info's diagram for 1045; "
        "the composition is that of a heat in the Max Planck atlas. The base hardness is assumed.",
        hardening=HardeningCriteria(725, 798, 3, 330),
        composition=frozendict(C=0.44, Mn=0.66, Si=0.22, Cr=0.15),
        base_hardness_hv=210,
        aliases=("1045", "C45E", "Ck45", "1.0503", "1.1191"),
    ),
    "42CrMo4": replace(
        _CARBON_STEEL,
        conductivity_w_m_k=lambda t: np.interp(t, [20, 800], [42.6, 27.3]),
        source="Generic data: carbon steel after EN 1993-1-2, with the conductivity at 20 °C from "
        "Meusburger's data sheet for 1.7225. The composition is that of a heat of Penha (2010). "
        "The melting point, Ac1, Ac3 and the base hardness are assumed.",
        hardening=HardeningCriteria(740, 800, 10, 325),
        composition=frozendict(C=0.41, Mn=0.88, Si=0.23, Cr=1.02, Mo=0.22),
        base_hardness_hv=300,
        aliases=("4140", "1.7225"),
    ),
    "4340": replace(
        _CARBON_STEEL,
        conductivity_w_m_k=lambda t: np.interp(t, [20, 800], [42.6, 27.3]),
        source="Generic data: the thermal properties of 42CrMo4. The composition is from Li et al. "
        "(1998), and Ac1 and Ac3 from Grange's equations. The base hardness is assumed.",
        hardening=HardeningCriteria(711, 749, 45, 299),
        composition=frozendict(C=0.41, Mn=0.74, Si=0.25, Cr=0.77, Ni=1.72, Mo=0.27),
        base_hardness_hv=300,
    ),
    "100Cr6": replace(
        _CARBON_STEEL,
        conductivity_w_m_k=lambda t: np.interp(t, [20, 800], [46.6, 27.3]),
        density_kg_m3=7810,
        melting_c=1424,
        source="Generic data: carbon steel after EN 1993-1-2, with the density, melting point and "
        "conductivity at 20 °C from suppliers' data sheets for SAE 52100. Their hardening "
        "temperature stands for Ac3; the other criteria are assumed.",
        hardening=HardeningCriteria(750, 816, 10, 230),
        aliases=("52100", "E52100", "1.3505"),
    ),
    "grey-iron": replace(
        _CARBON_STEEL,
        conductivity_w_m_k=lambda t: np.interp(t, [20, 800], [46, 27.3]),
        density_kg_m3=7500,
        melting_c=1180,
        source="Generic data: carbon steel after EN 1993-1-2, with the density, solidus and "
        "conductivity at 20 °C from MakeItFrom's page on grade 250 grey iron. The hardening "
        "criteria are assumed.",
        hardening=HardeningCriteria(780, 870, 3, 230),
    ),
    "316L": Grade(
        conductivity_w_m_k=_create_kelvin_polynomial(6.308, 0.02716, -7.301e-6, up_to_c=1300),
        specific_heat_j_kg_k=_create_kelvin_polynomial(428.46, 0.1816, up_to_c=1300),
        density_kg_m3=7955,
        melting_c=1397,
        source="The MOOSE framework's fits to Mills's data for 316, held above 1300 °C. Density "
        "and solidus from Kim (Argonne, 1975), as listed in ORNL's Mist.",
        aliases=("1.4404",),
    ),
    "Ti-6Al-4V": Grade(
        conductivity_w_m_k=_create_kelvin_polynomial(
            8.114, -0.014852, 4.4687e-5, -2.2735e-8, up_to_c=850
        ),
        specific_heat_j_kg_k=_create_kelvin_polynomial(
            383.35, 0.67088, -5.3523e-4, 1.6352e-7, up_to_c=850
        ),
        density_kg_m3=4430,
        melting_c=1600,
        source="Generic data: curve fits for the alloy whose measurements we have not traced, held "
        "above 850 °C. Density and melting point from MatWeb, as listed in Sandia's Payette.",
    ),
}
