"""Phases and hardness of a steel after any thermal cycle, such as a thermocouple's record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .base.arrays import Array
from .base.errors import InputError
from .base.units import MAX_TEMPERATURE_C, MM, ZERO_CELSIUS_K
from .physics.jominy import BAR_LENGTH, compute_jominy_cycles
from .physics.materials import Material
from .physics.steel import Steel
from .physics.transformation import MAX_DURATION_S, integrate_cycle, integrate_frames

__all__ = ["Phases", "compute_phases", "convert_to_hrc", "simulate_jominy"]

MAX_SAMPLES = 10_000_000
MAX_DISTANCES = 10_000

# ASTM E140, for steels that are not austenitic.
_CONVERSION_HV = (160, 196, 238, 266, 302, 345, 392, 446, 513, 595, 697, 832, 940)
_CONVERSION_HRC = (0, 10, 20, 25, 30, 35, 40, 45, 50, 55, 60, 65, 68)

type MaterialSource = str | Mapping[str, Any] | Material


@dataclass(frozen=True)
class Phases:
    """The state at the end of a thermal cycle. The four fractions sum to one.

    Attributes
    ----------
    martensite
        Fraction of martensite, fresh or tempered.
    bainite
        Fraction of bainite.
    ferrite_pearlite
        Fraction of ferrite and pearlite, with the base material that never became austenite.
    austenite
        Fraction of austenite: retained, or not yet transformed if the cycle ends hot.
    hardness_hv
        Vickers hardness of this mixture.
    """

    martensite: float
    bainite: float
    ferrite_pearlite: float
    austenite: float
    hardness_hv: float


def compute_phases(material: MaterialSource, time_s: ArrayLike, temperature_c: ArrayLike) -> Phases:
    """Compute the phases and the hardness at the end of a thermal cycle.

    Parameters
    ----------
    material
        The name of a steel, or a dictionary with the keys of a scenario's `plant.material`.
    time_s
        Times in increasing order, s. The steps may be irregular.
    temperature_c
        The temperature at each time, °C; it is linear in between. The steel starts in equilibrium
        at the first temperature, so a record that starts above Ac3 starts as austenite.

    Returns
    -------
    Phases
        The fractions and the hardness at the last time.
    """
    steel = _parse_steel(material)
    times_s = _parse_numbers("time_s", time_s, -np.inf, np.inf, MAX_SAMPLES)
    temperatures_c = _parse_numbers(
        "temperature_c", temperature_c, -ZERO_CELSIUS_K, MAX_TEMPERATURE_C, MAX_SAMPLES
    )
    if times_s.ndim != 1 or times_s.shape != temperatures_c.shape or len(times_s) < 2:
        raise InputError(
            "time_s and temperature_c must be sequences of equal length, at least 2, "
            f"got the shapes {times_s.shape} and {temperatures_c.shape}"
        )
    if (decreasing := np.flatnonzero(np.diff(times_s) < 0)).size:
        index = decreasing[0] + 1
        raise InputError(
            f"time_s must increase, but item {index}, {times_s[index]:g}, follows "
            f"{times_s[index - 1]:g}; sort the samples by time"
        )
    if (duration_s := np.ptp(times_s)) > MAX_DURATION_S:
        raise InputError(f"time_s must span at most {MAX_DURATION_S:g} s, got {duration_s:g}")
    return Phases(*integrate_cycle(steel, times_s, temperatures_c).tolist())


def simulate_jominy(material: MaterialSource, distance_mm: ArrayLike) -> Array:
    """Simulate the end-quench test of hardenability.

    Parameters
    ----------
    material
        The name of a steel, or a dictionary with the keys of a scenario's `plant.material`.
    distance_mm
        Distances from the quenched end, mm.

    Returns
    -------
    ndarray
        The hardness at each distance, HRC.
    """
    steel = _parse_steel(material)
    distances_mm = _parse_numbers("distance_mm", distance_mm, 0, BAR_LENGTH / MM, MAX_DISTANCES)
    times_s, frames_c = compute_jominy_cycles(MM * distances_mm.ravel(), steel.ac3_c)
    hardness_hv = integrate_frames(steel, times_s, frames_c)[-1]
    return convert_to_hrc(hardness_hv.reshape(distances_mm.shape))


def convert_to_hrc(hardness_hv: ArrayLike) -> Array:
    """Convert Vickers hardness to Rockwell C.

    Parameters
    ----------
    hardness_hv
        Hardness, HV.

    Returns
    -------
    ndarray
        HRC, limited to 0 to 68. Values below 20 are outside the scale's normal range.
    """
    return np.interp(np.asarray(hardness_hv, dtype=np.float64), _CONVERSION_HV, _CONVERSION_HRC)


def _parse_steel(source: MaterialSource) -> Steel:
    material = Material.parse(source, "material")
    if (steel := material.steel) is None:
        raise InputError(
            f"material: hardness cannot be predicted, because {material.explain_missing_steel()}; "
            "name a steel such as 42CrMo4, or give a low-alloy composition"
        )
    return steel


def _parse_numbers(name: str, values: ArrayLike, low: float, high: float, max_count: int) -> Array:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if not 0 < numbers.size <= max_count:
        raise InputError(f"{name} must have 1 to {max_count:,} items, got {numbers.size:,}")
    is_valid = np.isfinite(numbers) & (numbers >= low) & (numbers <= high)
    if not is_valid.all():
        index = is_valid.argmin()
        expected = f"between {low:g} and {high:g}" if np.isfinite(low) else "finite"
        raise InputError(f"{name} must be {expected}, but item {index} is {numbers.flat[index]:g}")
    return numbers
