"""A scenario: everything that defines one run."""

import math
from collections.abc import Mapping
from copy import replace
from typing import Any, Literal

from pydantic import Field, SerializeAsAny

from ..base.settings import Location, Settings, create_validation_error, merge_tables
from ..controllers import PidSettings
from ..physics.materials import Material
from ..plants import GreenSettings
from ..plants.thermal import ThermalPlantSettings
from ..sensors import PyrometerSettings
from ..sim.clock import to_fractional_ticks
from ..sim.controller import ControllerSettings
from ..sim.faults import FaultContext, FaultSettings
from ..sim.laser import LaserSettings
from ..sim.plant import PlantSettings
from ..sim.program_settings import ProgramSettings, convert_feeds_to_times, convert_to_times
from ..sim.sensor import SensorSettings
from ..supervision.settings import SupervisorSettings
from .expectations import ExpectationSettings
from .plugins import register_inline_plugins

MAX_TICKS = 20_000_000


class Scenario(Settings):
    """One run. A key that is omitted takes the value of the standard process.

    It is validated and immutable. `load` creates one, or a copy with changed keys.

    Attributes
    ----------
    format, title
        Version of the scenario format, and title of the report.
    duration_s, period_s
        Duration of the run and time between ticks, s.
    seed
        Seed of every source of noise.
    baseline_power_w
        Constant power of a second run for comparison, W; None for no such run.
    plant, laser, pyrometer, controller, program, supervisor, expect
        The settings in the tables of these names.
    nominal
        The plant that controller and supervisor are designed for; None if that is `plant`.
    faults
        The settings of each fault.
    """

    format: Literal[1] = Field(1, description="Version of the scenario format")
    title: str = Field("", max_length=500, description="Title of the report")
    duration_s: float = Field(8, gt=0, le=1e9, description="Duration of the run, s")
    period_s: float = Field(0.01, ge=1e-5, le=3600, description="Time between ticks, s")
    seed: int = Field(1, ge=0, lt=2**63, description="Seed of every source of noise")
    baseline_power_w: float | None = Field(
        None, ge=0, le=1e6, description="Constant power of a second run for comparison, W"
    )
    plant: SerializeAsAny[PlantSettings] = Field(
        GreenSettings(), description="Table of the simulated part and beam"
    )
    nominal: SerializeAsAny[PlantSettings] | None = Field(
        None, description="Table of the keys in which the design model differs from plant"
    )
    laser: LaserSettings = Field(
        LaserSettings(), description="Table of the laser's limits and dynamics"
    )
    pyrometer: SerializeAsAny[SensorSettings] = Field(
        PyrometerSettings(), description="Table of the temperature sensor"
    )
    controller: SerializeAsAny[ControllerSettings] = Field(
        PidSettings(), description="Table of the controller and its set-point"
    )
    program: ProgramSettings = Field(
        ProgramSettings(), description="Table of values by position along the path"
    )
    supervisor: SupervisorSettings = Field(
        SupervisorSettings(), description="Table of the fault detection and response"
    )
    faults: tuple[SerializeAsAny[FaultSettings], ...] = Field(
        (), max_length=1000, description="List of fault tables, each headed [[faults]]"
    )
    expect: ExpectationSettings = Field(
        ExpectationSettings(), description="Table of checks on the result"
    )

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        """Register plug-ins that are given as objects, and merge `[nominal]` into `[plant]`."""
        if isinstance(data, Mapping):
            data = register_inline_plugins(data)
            if isinstance(nominal := data.get("nominal"), Mapping):
                return {**data, "nominal": merge_tables(data.get("plant"), nominal)}
        return data

    def derive_values(self) -> Scenario:
        """Give the plants and the controller the program's feed and set-point, by time."""
        program, period_s = self.program, self.period_s
        if not program.has_rows:
            return self
        errors: dict[Location, str] = {
            (table, key): f"is also given as program.{key}; give it by time or by position"
            for table, key in self._derived_keys
            if key in getattr(self, table).model_fields_set
        }
        if program.feed_mm_s and not isinstance(self.plant, ThermalPlantSettings):
            errors = {("program", "feed_mm_s"): f'a "{self.plant.kind}" plant has a fixed feed'}
        elif not program.feed_mm_s and not any(feed for _, feed in self.plant.feed or ()):
            errors = {("program",): "requires a beam that moves, but the plant has no feed"}
        if errors:
            raise create_validation_error(errors)

        changes: dict[str, Any] = {"plant": self.plant}
        if program.feed_mm_s:
            try:
                feeds = convert_feeds_to_times(program.feed_mm_s, period_s)
            except ValueError as error:
                raise create_validation_error({("program", "feed_mm_s"): str(error)}) from None
            changes |= {
                table: replace(getattr(self, table), feed_mm_s=feeds)
                for table, key in self._derived_keys
                if key == "feed_mm_s"
            }
        if program.setpoint_c:
            setpoints = convert_to_times(program.setpoint_c, changes["plant"].feed, period_s)
            changes["controller"] = replace(
                self.controller, setpoint_c=setpoints, setpoint_interpolation="ramps"
            )
        return replace(self, **changes)

    @property
    def _derived_keys(self) -> list[tuple[str, str]]:
        """The table and the name of each key that the program replaces."""
        keys = []
        if self.program.feed_mm_s:
            keys += [
                (table, "feed_mm_s")
                for table in ("plant", "nominal")
                if isinstance(getattr(self, table), ThermalPlantSettings)
            ]
        if self.program.setpoint_c:
            keys += [("controller", "setpoint_c"), ("controller", "setpoint_interpolation")]
        return keys

    def dump_all(self) -> dict[str, Any]:
        """Return plain data with every key that has a value."""
        return self._finish_dump(self.model_dump(mode="json", exclude_none=True))

    def dump_non_defaults(self) -> dict[str, Any]:
        return self._finish_dump({"format": self.format} | super().dump_non_defaults())

    def _finish_dump(self, data: dict[str, Any]) -> dict[str, Any]:
        """Write `nominal` as changes to `plant`, and omit the keys that the program replaces."""
        if self.nominal:
            nominal = self.nominal.model_dump(mode="json", exclude_none=True)
            if self.nominal.kind == self.plant.kind:
                nominal = _create_overrides(data.get("plant", {}), nominal)
            data["nominal"] = nominal
        for table, key in self._derived_keys:
            data.get(table, {}).pop(key, None)
        if not self.program.has_rows:
            data.pop("program", None)
        return data

    @property
    def row_count(self) -> int:
        """The number of ticks in the trace."""
        return math.floor(to_fractional_ticks(self.duration_s, self.period_s)) + 1

    @property
    def nominal_plant(self) -> PlantSettings:
        """The plant that the controller is designed for."""
        return self.nominal or self.plant

    @property
    def supervisor_plant(self) -> PlantSettings:
        """The plant that the supervisor compares the readings with."""
        return self.supervisor.get_model_plant(self.nominal_plant)

    def find_validation_errors(self) -> dict[str, str]:
        period_s, last_tick = self.period_s, self.row_count - 1
        errors: dict[str, str] = {}
        plants = (self.supervisor_plant, self.nominal_plant, self.plant)
        for plant in {id(plant): plant for plant in plants}.values():
            errors |= plant.check_run_limits(period_s, last_tick)
        if last_tick < 1:
            errors["duration_s"] = (
                f"must be at least one period, {period_s:g} s, got {self.duration_s:g}"
            )
        if last_tick > MAX_TICKS:
            errors["duration_s"] = (
                f"{self.duration_s:g} s is more than {MAX_TICKS:,} ticks; "
                f"use at most {MAX_TICKS * period_s:g} s, or a longer period_s"
            )
        if (self.pyrometer.cutoff_hz or 0) * period_s >= 0.5:
            errors["pyrometer.cutoff_hz"] = (
                f"must be below the Nyquist frequency, {0.5 / period_s:g} Hz; 0 for no filter"
            )
        has_no_limit = self.controller.setpoint_c is None and self.supervisor.cap_w is None
        if self.supervisor.response == "cap" and has_no_limit:
            errors["supervisor.cap_w"] = "is required when the controller has no set-point"
        for row, (_, limit_w) in enumerate(self.program.max_power_w or (), 1):
            if limit_w < self.laser.min_power_w:
                errors["program.max_power_w"] = (
                    f"row {row}: {limit_w:g} is below laser.min_power_w = "
                    f"{self.laser.min_power_w:g}; raise it, or use laser_off_mm"
                )
        context = FaultContext(self.plant, self.pyrometer, period_s, last_tick)
        for index, fault in enumerate(self.faults):
            errors |= {f"faults.{index}.{k}": v for k, v in fault.check_run_limits(context).items()}
        return errors | {f"expect.{k}": v for k, v in self.expect.check_requirements(self).items()}


def _create_overrides(base: dict[str, Any], target: dict[str, Any]) -> dict[str, Any]:
    """Return the table that gives `target` when it is merged into `base`."""
    if base.get("shape") != target.get("shape"):
        return target
    nested: dict[str, Any] = {
        key: _create_overrides(value, target[key])
        for key, value in base.items()
        if isinstance(value, dict) and key in target
    }
    # A grade's name replaces the whole material without a null, which TOML lacks.
    if isinstance(material := nested.get("material"), dict) and None in material.values():
        parsed = Material.parse(target["material"])
        nested["material"] = parsed.name if parsed == Material(name=parsed.name) else material
    return dict.fromkeys(base) | target | nested
