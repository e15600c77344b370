"""Material settings: a named grade, the user's own data, or a grade with some values replaced."""

import math
import re
from collections.abc import Mapping
from copy import replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PlainSerializer, StrictFloat, field_validator

from ..base.arrays import Array
from ..base.errors import suggest_choice
from ..base.settings import Curve, Settings, require_curve_range
from .grades import GRADES, STANDARD, Grade, HardeningCriteria
from .steel import (
    Composition,
    Steel,
    compute_equilibrium_c,
    compute_martensite_start_c,
    normalise_composition,
)

DEFAULT_WORKING_C = 1100.0
"""Working temperature of a material that no scenario has resolved."""

_CURVE_FORMAT = "one number or [°C, value] pairs"
_CRITERIA_KEYS = ("ac1_c", "ac3_c", "cooling_limit_s", "martensite_start_c")
_STEEL_RANGES = {
    "conductivity_w_m_k": (18, 80),
    "specific_heat_j_kg_k": (350, 1000),
    "density_kg_m3": (6800, 8300),
}
"""Properties at 20 °C of steels and irons that harden."""

Temperature = Annotated[float, Field(gt=0, le=5000)]
Conductivity = Annotated[Curve, require_curve_range(0.01, 5000, from_zero=False)]
SpecificHeat = Annotated[Curve, require_curve_range(10, 1e5, from_zero=False)]
CompositionTable = Annotated[
    Mapping[str, StrictFloat], AfterValidator(normalise_composition), PlainSerializer(dict)
]


class Material(Settings):
    """The material: a grade's name, as in `material = "C45"`, or a table that replaces its data."""

    name: str = Field("standard", description=f"Name of the grade: {', '.join(GRADES)}")
    conductivity_w_m_k: Conductivity | None = Field(
        None, description=f"Thermal conductivity, W/(m·K); {_CURVE_FORMAT}"
    )
    specific_heat_j_kg_k: SpecificHeat | None = Field(
        None, description=f"Specific heat capacity, J/(kg·K); {_CURVE_FORMAT}"
    )
    density_kg_m3: float | None = Field(None, ge=50, le=30000, description="Density, kg/m³")
    melting_c: Temperature | None = Field(None, description="Temperature where melting starts, °C")
    ac1_c: Temperature | None = Field(None, description="Start of austenitisation, °C")
    ac3_c: Temperature | None = Field(None, description="End of austenitisation, °C")
    martensite_start_c: Temperature | None = Field(
        None, description="Martensite start temperature, °C"
    )
    cooling_limit_s: float | None = Field(
        None,
        gt=0,
        le=1000,
        description="Maximum cooling time from 800 to 500 °C that hardens, s. "
        "It replaces the hardness model of a steel",
    )
    composition: CompositionTable | None = Field(
        None,
        description="Weight percent by element, as in { C = 0.41, Mn = 0.75 }; other elements "
        "keep the grade's contents",
    )
    grain_size: float = Field(7, ge=1, le=12, description="ASTM grain size of the austenite")
    base_hardness_hv: float | None = Field(
        None, ge=80, le=800, description="Hardness before the treatment, HV; default: the grade's"
    )
    austenitisation_time_s: float = Field(
        0.05, ge=0.001, le=10, description="Time constant with which austenite forms, s"
    )
    hardens: bool | None = Field(None, description="Whether the material forms martensite")
    working_temperature_c: float | None = Field(
        None,
        gt=-273.15,
        le=5000,
        description="Temperature at which the Green's plant and controller design match the "
        "property curves, °C; "
        "default: the highest that the scenario is set to reach",
    )
    average_to_c: float | None = Field(
        None,
        gt=20,
        le=5000,
        description="Temperature up to which linear plants average the curves from 20 °C, "
        "instead of matching them at working_temperature_c, °C",
    )

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        return {"name": data} if type(data) in (str, int) else data

    @field_validator("name", mode="before")
    @classmethod
    def _convert_number(cls, name: Any) -> Any:
        return str(name) if type(name) is int else name

    @field_validator("name")
    @classmethod
    def _normalise_name(cls, name: str) -> str:
        for key, grade in GRADES.items():
            if _strip_name(name) in map(_strip_name, (key, *grade.aliases)):
                return key
        raise ValueError(f"{name!r} is unknown; {suggest_choice(name, GRADES)}")

    @property
    def grade(self) -> Grade:
        return GRADES[self.name]

    @property
    def inherits_limits(self) -> bool:
        """Whether the grade's melting point and criteria apply: an unnamed non-steel has none."""
        for key, (low, high) in _STEEL_RANGES.items():
            value = getattr(self, key)
            if value is not None and self.grade is STANDARD:
                value = np.interp(20, *np.transpose(value)) if isinstance(value, tuple) else value
                if not low <= value <= high:
                    return False
        return True

    @property
    def melts_at_c(self) -> float:
        """The melting point; infinite if it is unknown."""
        return float(self.melting_c or (self.grade.melting_c if self.inherits_limits else math.inf))

    @property
    def criteria(self) -> HardeningCriteria | None:
        """The hardening criteria; None if the material does not harden."""
        overrides = {key: value for key in _CRITERIA_KEYS if (value := getattr(self, key))}
        defaults = self.grade.hardening if self.inherits_limits else None
        if defaults is None and (overrides or self.hardens or self.composition):
            defaults = STANDARD.hardening
        if defaults is None or self.hardens is False:
            return None
        if composition := self._get_composition():
            defaults = self._adapt_criteria(defaults, composition)
        criteria = replace(defaults, **overrides)
        if self.ac1_c is None:
            criteria = replace(criteria, ac1_c=min(criteria.ac1_c, criteria.ac3_c))
        return criteria if criteria.ac3_c < self.melts_at_c else None

    def _get_composition(self) -> Composition | None:
        """Return the composition that the hardness model uses, if it applies."""
        composition = frozendict({**(self.grade.composition or {}), **(self.composition or {})})
        return composition if "C" in composition and self.cooling_limit_s is None else None

    def _adapt_criteria(
        self, criteria: HardeningCriteria, composition: Composition
    ) -> HardeningCriteria:
        """Take Ms from `composition`, and shift a grade's Ac1 and Ac3 as it shifts Ae1 and Ae3."""
        critical_c = np.array(compute_equilibrium_c(composition))
        if reference := self.grade.composition:
            critical_c += (criteria.ac1_c, criteria.ac3_c)
            critical_c -= compute_equilibrium_c(reference)
        ac1_c, ac3_c = critical_c.round(1).tolist()
        start_c = round(compute_martensite_start_c(composition), 1)
        return replace(criteria, ac1_c=ac1_c, ac3_c=ac3_c, martensite_start_c=start_c)

    @property
    def steel(self) -> Steel | None:
        """The parameters of the hardness model; None if the material does not have one."""
        if not ((composition := self._get_composition()) and (criteria := self.criteria)):
            return None
        return Steel(
            composition,
            self.grain_size,
            criteria.ac1_c,
            criteria.ac3_c,
            criteria.martensite_start_c,
            self.austenitisation_time_s,
            self.base_hardness_hv or self.grade.base_hardness_hv,
        )

    def explain_missing_steel(self) -> str:
        """Return a clause that says why `steel` is None."""
        if self.criteria is None:
            return f"the material {self.name} does not harden by quenching"
        if self.cooling_limit_s is not None:
            return "the material's cooling_limit_s is given"
        if self.grade is STANDARD:
            return "the material has no composition"
        return f"the composition of {self.name} is outside the hardness model's range"

    @property
    def needs_working_temperature(self) -> bool:
        """Whether a property depends on temperature, and no key says how to linearise it."""
        if self.average_to_c is not None or self.working_temperature_c is not None:
            return False
        curves = (self.conductivity_w_m_k, self.specific_heat_j_kg_k)
        return any(len(curve) > 1 if curve else self.grade is not STANDARD for curve in curves)

    def find_validation_errors(self) -> dict[str, str]:
        if self.criteria and self.criteria.ac1_c > self.criteria.ac3_c:
            return {"ac1_c": f"must not exceed ac3_c = {self.criteria.ac3_c:g}, got {self.ac1_c:g}"}
        if self.average_to_c is not None and self.working_temperature_c is not None:
            return {"average_to_c": "give average_to_c or working_temperature_c, not both"}
        return self._find_steel_errors()

    def _find_steel_errors(self) -> dict[str, str]:
        if self.composition is not None:
            if self.grade is not STANDARD and self.grade.composition is None:
                return {
                    "composition": f"{self.name} is outside the hardness model's range; "
                    "remove the composition, or name a low-alloy steel"
                }
            if self.cooling_limit_s is not None:
                return {"composition": "give composition or cooling_limit_s, not both"}
            if self._get_composition() is None:
                return {"composition": "needs the carbon content, as in { C = 0.45, Mn = 0.7 }"}
        if (steel := self.steel) is None:
            keys = ("grain_size", "base_hardness_hv", "austenitisation_time_s")
            return {
                key: f"has no effect, because {self.explain_missing_steel()}; remove it"
                for key in keys
                if getattr(self, key) != Material.model_fields[key].default
            }
        if steel.martensite_start_c >= (limit_c := steel.bainite.start_c):
            return {
                "martensite_start_c": f"must be below the bainite start, {limit_c:.0f} °C, "
                f"got {steel.martensite_start_c:g}"
            }
        return {}

    def compute_conductivity(self, temperature_c: Array) -> Array:
        """Return the thermal conductivity in W/(m·K)."""
        return self._evaluate_property("conductivity_w_m_k", temperature_c)

    def compute_heat_capacity(self, temperature_c: Array) -> Array:
        """Return ρ·cp in J/(m³·K)."""
        density = self.density_kg_m3 or self.grade.density_kg_m3
        return density * self._evaluate_property("specific_heat_j_kg_k", temperature_c)

    def _evaluate_property(self, key: str, temperature_c: Array) -> Array:
        if curve := getattr(self, key):
            return np.asarray(np.interp(temperature_c, *np.transpose(curve)))
        return np.asarray(getattr(self.grade, key)(temperature_c))

    def format_description(self, ambient_c: float) -> str:
        """Return the linearised properties and their source, for a report."""
        conductivity, heat_capacity = compute_mean_properties(self, ambient_c)
        given = (self.conductivity_w_m_k, self.specific_heat_j_kg_k, self.density_kg_m3)
        name = "custom" if all(given) else f"{self.name}, modified" if any(given) else self.name
        melting = f", melting at {self.melts_at_c:g} °C" * math.isfinite(self.melts_at_c)
        return (
            f"{name}: effectively {conductivity:.3g} W/(m·K) and {heat_capacity / 1e6:.3g} "
            f"MJ/(m³·K){melting}. {'' if all(given) else self.grade.source}"
        ).strip()


@lru_cache(maxsize=256)
def compute_mean_properties(material: Material, ambient_c: float = 20) -> tuple[float, float]:
    """Return the constant conductivity and ρ·cp that a linear plant uses.

    The conductivity is the mean from `ambient_c` to the working temperature, which is exact for
    steady conduction. ρ·cp comes from the least-squares line through the origin of the enthalpy
    against Kirchhoff's potential ∫K dT, whose slope is the reciprocal of the diffusivity.
    """
    working_c = material.working_temperature_c
    range_c = (ambient_c, DEFAULT_WORKING_C if working_c is None else working_c)
    low_c, high_c = (20, material.average_to_c) if material.average_to_c else range_c
    edges_c = np.linspace(low_c, high_c, 2049)
    midpoints_c = (edges_c[1:] + edges_c[:-1]) / 2
    conductivity = material.compute_conductivity(midpoints_c)
    capacity = material.compute_heat_capacity(midpoints_c)
    if material.average_to_c or np.ptp(conductivity) == np.ptp(capacity) == 0:
        return float(conductivity.mean()), float(capacity.mean())
    potential, enthalpy = conductivity.cumsum(), capacity.cumsum()
    slope = (enthalpy * potential) @ conductivity / (potential**2 @ conductivity)
    return float(conductivity.mean()), float(conductivity.mean() * slope)


def _strip_name(name: str) -> str:
    return re.sub("aisi|sae|[^a-z0-9]", "", name.lower().replace("gray", "grey"))
