"""Settings that all heat-conduction plants share: material, beam, feed and viewing spot."""

import math
from collections.abc import Callable
from copy import replace
from typing import Annotated, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from pydantic import Field, SerializeAsAny

from ..base.settings import Curve, require_curve_range
from ..base.units import MAX_TEMPERATURE_C, MM
from ..physics.beams import BeamSettings, Tem01
from ..physics.conduction import Conduction, find_hot_spot
from ..physics.hardening import Hardening
from ..physics.materials import Material, compute_mean_properties
from ..physics.steel import DEFAULT_LIMIT_FRACTION
from ..physics.temperature_field import TemperatureField
from ..physics.zones import ZoneCriteria
from ..sim.clock import to_seconds
from ..sim.plant import Diagnostic, OperatingLimits, PlantSettings
from ..sim.trace import Trace

SpotCoordinate = Annotated[float, Field(ge=-1000, le=1000)]


class SurfacePoint(NamedTuple):
    """A point of the surface at `tick`, in metres from the beam's centre, and its rise."""

    tick: int
    x: float
    y: float
    rise_k: float


@runtime_checkable
class HasTemperatureField(Protocol):
    """Plant settings that give the temperatures inside the part, and its hardened zone."""

    @property
    def ambient_c(self) -> float: ...

    @property
    def spot(self) -> tuple[float, float]: ...

    @property
    def beam(self) -> BeamSettings: ...

    @property
    def material(self) -> Material: ...

    def create_temperature_field(self, trace: Trace, period_s: float) -> TemperatureField: ...

    def prepare_hardening(
        self, block: Any, trace: Trace, period_s: float
    ) -> Callable[[], Hardening]: ...


class ThermalPlantSettings(PlantSettings):
    """A beam that moves over a part."""

    material: Material = Field(Material(), description="Name of a grade, or a material table")
    beam: SerializeAsAny[BeamSettings] = Field(Tem01(), description="Table of the beam's shape")
    feed_mm_s: Annotated[Curve, require_curve_range(0, 10000)] = Field(
        ((0.0, 10.0),), description="Speed of the beam, mm/s; one number, or [time_s, mm/s] pairs"
    )
    spot_mm: tuple[SpotCoordinate, SpotCoordinate] | None = Field(
        None,
        description="[x, y] of the viewing spot from the beam's centre, x negative behind it, mm; "
        "default: the nominal plant's hot spot",
    )
    thickness_mm: float | None = Field(
        None, ge=0.001, le=1e5, description="Thickness of a plate, mm; default: a half-space"
    )
    hardness_limit_hv: float | None = Field(
        None,
        ge=100,
        le=1000,
        description="Minimum hardness of the hardened zone, HV; default: "
        f"{DEFAULT_LIMIT_FRACTION} times the as-quenched hardness",
    )

    def find_validation_errors(self) -> dict[str, str]:
        if self.ambient_c >= (melting_c := self.material.melts_at_c):
            message = f"must be below the melting point, {melting_c:g} °C, got {self.ambient_c:g}"
            return {"ambient_c": message}
        steel, limit_hv = self.material.steel, self._get_hardness_limit_hv()
        if steel is None and self.hardness_limit_hv is not None:
            reason = self.material.explain_missing_steel()
            message = f"needs a steel such as 42CrMo4, or a composition, but {reason}"
            return {"hardness_limit_hv": message}
        if steel and limit_hv <= steel.base_hardness_hv:
            message = (
                f"must exceed the base hardness, {steel.base_hardness_hv:.0f} HV, got {limit_hv:g}"
            )
            return {"hardness_limit_hv": f"{message}; raise it, or lower material.base_hardness_hv"}
        if steel and limit_hv > steel.as_quenched_hv:
            return {
                "hardness_limit_hv": f"{limit_hv:g} is above the steel's as-quenched hardness, "
                f"{steel.as_quenched_hv:.0f} HV; lower it, or use a steel with more carbon"
            }
        return {}

    def _get_hardness_limit_hv(self) -> float:
        if (steel := self.material.steel) is None:
            return math.nan
        return self.hardness_limit_hv or float(round(DEFAULT_LIMIT_FRACTION * steel.as_quenched_hv))

    @property
    def feed(self) -> Curve:
        return self.feed_mm_s

    @property
    def melting_c(self) -> float:
        return self.material.melts_at_c

    def create_temperature_field(self, trace: Trace, period_s: float) -> TemperatureField:
        """Return the temperatures inside the part during the run that `trace` records."""
        raise NotImplementedError

    def find_first_melt(self, block: Any, trace: Trace, period_s: float) -> SurfacePoint | None:
        """Return the first point of the surface that reached the melting point, if any did."""
        raise NotImplementedError

    def prepare_hardening(
        self, block: Any, trace: Trace, period_s: float
    ) -> Callable[[], Hardening]:
        """Return a function that estimates the zones, unaffected by later steps of `block`."""
        raise NotImplementedError

    def get_zone_criteria(self, final_c: float) -> ZoneCriteria:
        """Return the criteria for a part that cools to `final_c`."""
        material = self.material
        return ZoneCriteria(
            material.criteria,
            self.melting_c,
            self.ambient_c,
            final_c,
            material.steel,
            self._get_hardness_limit_hv(),
            material.explain_missing_steel(),
        )

    @property
    def conduction(self) -> Conduction:
        """The linear problem with this beam and thickness, at the first feed."""
        conductivity, heat_capacity = compute_mean_properties(self.material, self.ambient_c)
        return Conduction(
            beam=self.beam,
            conductivity=conductivity,
            heat_capacity=heat_capacity,
            feed=self.feed_mm_s[0][1] * MM,
            thickness=self.thickness_mm and self.thickness_mm * MM,
        )

    @property
    def spot(self) -> tuple[float, float]:
        """The viewing spot, m."""
        x_mm, y_mm = self.spot_mm or self._find_hot_spot_mm()
        return x_mm * MM, y_mm * MM

    def views_hot_spot(self, duration_s: float) -> bool:
        """Whether the viewing spot's rise after `duration_s` is within 2% of the hot spot's."""
        conduction, ages_s = self.conduction, np.array([0, duration_s])
        spot_gain, hot_spot_gain = (
            conduction.compute_rises(*point, ages_s, is_coarse=True).item()
            for point in (self.spot, find_hot_spot(conduction))
        )
        return bool(spot_gain >= 0.98 * hot_spot_gain)

    def _find_hot_spot_mm(self) -> tuple[float, float]:
        x, y = find_hot_spot(self.conduction)
        return round(x / MM, 6) + 0.0, round(y / MM, 6)

    def linearise_properties(self, limits: OperatingLimits) -> ThermalPlantSettings:
        """Set the working temperature to the highest that the set-point and the power allow."""
        if not self.material.needs_working_temperature:
            return self
        max_c = min(limits.max_setpoint_c, self.melting_c, MAX_TEMPERATURE_C)
        working_c, ages_s = max_c, np.array([0, limits.duration_s])
        for _ in range(8):
            material = replace(self.material, working_temperature_c=float(round(working_c)))
            plant = replace(self, material=material)
            gain_k_w = plant.conduction.compute_rises(*plant.spot, ages_s, is_coarse=True).item()
            reached_c = self.ambient_c + gain_k_w * self.max_absorptivity * limits.max_power_w
            previous_c, working_c = working_c, min(max_c, reached_c)
            if abs(working_c - previous_c) < 5:
                break
        return plant

    def resolve_defaults(self, nominal: PlantSettings) -> ThermalPlantSettings:
        if self.spot_mm:
            return self
        reference = nominal if isinstance(nominal, ThermalPlantSettings) else self
        return replace(self, spot_mm=reference.spot_mm or reference._find_hot_spot_mm())

    def format_description(self) -> dict[str, str]:
        x, y = self.spot
        values = [feed for _, feed in self.feed_mm_s]
        feeds = f"{min(values):.3g} to {max(values):.3g}"
        if len(values) <= 8:
            feeds = ", then ".join(f"{feed:g}" for feed in values)
        return {
            "Beam": f"{self.beam.format_description()}, at {feeds} mm/s",
            "Material": self.material.format_description(self.ambient_c),
            "Part": f"{self.thickness_mm:g} mm plate" if self.thickness_mm else "half-space",
            "Viewing spot": f"x = {x / MM:.3g} mm, y = {y / MM:.3g} mm from the beam's centre",
        }

    def get_diagnostics(self, block: Any, trace: Trace, period_s: float) -> list[Diagnostic]:
        melting_c = self.melting_c
        if math.isinf(melting_c):
            warning = (
                "Melting is not checked: the material's properties are not those of a steel, "
                "and plant.material.melting_c is not given."
            )
            return [Diagnostic("melting_checked", False, warning)]
        point = self.find_first_melt(block, trace, period_s)
        tick = int((trace["temperature_c"] >= melting_c).argmax())
        if trace["temperature_c"][tick] >= melting_c and (point is None or tick < point.tick):
            point = SurfacePoint(tick, *self.spot, melting_c - self.ambient_c)
        if point is None:
            return [Diagnostic("melting", None)]
        time_s = to_seconds(point.tick, period_s)
        x_mm, y_mm = round(float(point.x) / MM, 4), round(float(point.y) / MM, 4)
        warning = (
            f"The surface melts: it exceeds {melting_c:g} °C at {time_s:g} s, "
            f"at x = {x_mm:.3g} mm, y = {y_mm:.3g} mm from the beam's centre. "
            "The plant does not model the melt."
        )
        value = {"time_s": time_s, "x_mm": x_mm, "y_mm": y_mm, "melting_c": melting_c}
        return [Diagnostic("melting", value, warning)]
