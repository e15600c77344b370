"""Simulated craters: one Gaussian pulse on a metal that follows the logarithmic ablation law.

    F = 2E/(πw²)      depth = δ·ln(F/F_th)      diameter² = 2w²·ln(F/F_th)

The fluence decays as exp(−2r²/w²), so the crater is a paraboloid: volume = π·diameter²·depth/8.
From pulse to pulse E, w and δ each vary by a log-normal factor of mean 1.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from ..base.arrays import Array
from ..base.errors import InputError, suggest_choice
from ..base.settings import Settings
from .craters import Craters, check_values, find_energy_levels, group_by_energy, stack_columns

UJ_UM2_PER_J_CM2 = 0.01
MAX_PULSE_COUNT = 2_000_000


class AblationProperties(NamedTuple):
    threshold_j_cm2: float
    penetration_um: float


MATERIALS = {
    "stainless-steel": AblationProperties(0.160, 0.020),
    "copper": AblationProperties(0.353, 0.040),
    "titanium": AblationProperties(0.102, 0.025),
    "niobium": AblationProperties(0.146, 0.022),
}
"""Thresholds at 150 fs, from Mannion et al., Proc. SPIE 4876 (2003). Each δ is assumed."""


class Ablation(Settings):
    """The parameters of the ablation simulator. The default jitters are assumed values.

    Attributes
    ----------
    material : str
        A key of `MATERIALS`.
    radius_um : float
        The 1/e² radius w of the beam.
    energy_jitter, radius_jitter, surface_jitter : float
        The relative standard deviations of E, w and δ from pulse to pulse.
    """

    material: str = "stainless-steel"
    radius_um: float = Field(15.0, ge=0.1, le=1e4, description="1/e² radius w of the beam, µm")
    energy_jitter: float = Field(0.02, ge=0, le=0.5, description="Relative scatter of the energy")
    radius_jitter: float = Field(0.01, ge=0, le=0.5, description="Relative scatter of the radius")
    surface_jitter: float = Field(
        0.02, ge=0, le=0.5, description="Relative scatter of the penetration depth"
    )

    @field_validator("material")
    @classmethod
    def _normalize_material(cls, name: str) -> str:
        if (key := "-".join(name.lower().replace("_", " ").split())) not in MATERIALS:
            raise ValueError(f"{name!r} is unknown; {suggest_choice(key, MATERIALS)}")
        return key

    @property
    def threshold_uj(self) -> float:
        """The pulse energy at which the peak fluence equals F_th."""
        threshold = MATERIALS[self.material].threshold_j_cm2 * UJ_UM2_PER_J_CM2
        return threshold * math.pi * self.radius_um**2 / 2


class _PulseSeries(Settings):
    energies: int = Field(ge=1, le=1000, description="Number of energy levels")
    repeats: int = Field(ge=1, description="Number of pulses at each energy")
    seed: int = Field(ge=0)


@dataclass(frozen=True)
class SimulatedCraters:
    """Simulated craters, with one array element for each pulse.

    Attributes
    ----------
    ablation : Ablation
        The parameters of the simulation.
    energy_uj : ndarray
        The nominal pulse energy, before jitter.
    depth_um, diameter_um : ndarray
        The size of the crater; 0 below the ablation threshold.
    """

    ablation: Ablation
    energy_uj: Array
    depth_um: Array
    diameter_um: Array

    @property
    def volume_um3(self) -> Array:
        """The volume that each pulse removes."""
        return math.pi / 8 * self.diameter_um**2 * self.depth_um

    @property
    def mean_volume_um3(self) -> Array:
        """The mean volume at each energy, in increasing order of energy."""
        _, level_indices = find_energy_levels(self.energy_uj)
        return np.bincount(level_indices, self.volume_um3) / np.bincount(level_indices)

    def group_by_energy(self) -> Craters:
        """Aggregate the pulses by nominal energy.

        Returns
        -------
        Craters
            The mean and the sample variance of each size at each energy.
        """
        craters = group_by_energy(self.energy_uj, self.depth_um, self.diameter_um)
        return replace(craters, origin=self.ablation.material, simulated=True)


def simulate(
    material: str = "stainless-steel",
    energy_uj: ArrayLike | None = None,
    *,
    energies: int = 20,
    repeats: int = 200,
    seed: int = 1,
    **parameters: Any,
) -> SimulatedCraters:
    """Simulate craters by the logarithmic ablation law, with pulse-to-pulse jitter.

    Parameters
    ----------
    material : str
        A key of `MATERIALS`.
    energy_uj : array_like, optional
        The nominal pulse energies. By default, `energies` values in geometric progression from
        2 to 40 times the threshold energy.
    energies : int
        The number of default energies.
    repeats : int
        The number of pulses at each energy.
    seed : int
        The seed of the jitter.
    **parameters
        Other attributes of `Ablation`, such as `radius_um`.

    Returns
    -------
    SimulatedCraters
        The nominal energy, depth and diameter of each pulse.
    """
    ablation = Ablation.parse({"material": material, **parameters})
    series = _PulseSeries.parse({"energies": energies, "repeats": repeats, "seed": seed})
    if energy_uj is None:
        default_energies_uj = ablation.threshold_uj * np.geomspace(2, 40, series.energies)
        energy_uj = [float(f"{energy:.4g}") for energy in default_energies_uj]
    levels_uj = stack_columns(energy_uj=energy_uj)[:, 0]
    check_values("energy_uj", levels_uj, zero=False)
    if len(levels_uj) * series.repeats > MAX_PULSE_COUNT:
        raise InputError(
            f"{len(levels_uj)} energies × {series.repeats:,} repeats is over {MAX_PULSE_COUNT:,} "
            "pulses; reduce energies or repeats"
        )
    nominal_energy_uj = levels_uj.repeat(series.repeats)
    rng = np.random.default_rng([series.seed, *ablation.material.encode()])

    def draw_factors(jitter: float) -> Array:
        variance = math.log1p(jitter**2)
        return rng.lognormal(-variance / 2, math.sqrt(variance), len(nominal_energy_uj))

    properties = MATERIALS[ablation.material]
    energy = nominal_energy_uj * draw_factors(ablation.energy_jitter)
    radius = ablation.radius_um * draw_factors(ablation.radius_jitter)
    penetration = properties.penetration_um * draw_factors(ablation.surface_jitter)
    fluence_j_cm2 = 2 * energy / (math.pi * radius**2) / UJ_UM2_PER_J_CM2
    log_fluence_ratio = np.log(np.maximum(fluence_j_cm2 / properties.threshold_j_cm2, 1))
    return SimulatedCraters(
        ablation,
        nominal_energy_uj,
        penetration * log_fluence_ratio,
        radius * np.sqrt(2 * log_fluence_ratio),
    )
