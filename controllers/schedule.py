"""Open loop: power as a function of time."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from ..base.settings import Curve, require_curve_range
from ..sim.controller import Controller, ControllerSettings, Setpoint
from ..sim.laser import MAX_POWER_W
from ..sim.process_model import ProcessModel
from ..sim.profile import Profile
from ..sim.signals import Signals
lazy from ..dataio.schedules import read_schedule


class ScheduleController(Controller):
    power_w: Profile

    def step(self, signals: Signals) -> float:
        return self.power_w.evaluate_at(float(signals.tick))


class ScheduleSettings(ControllerSettings):
    """Open loop: the power follows a schedule, independent of the reading."""

    kind: Literal["schedule"] = "schedule"
    setpoint_c: Setpoint | None = Field(
        None, description="Set-point for the metrics and the supervisor, °C"
    )
    power_w: Annotated[Curve, require_curve_range(0, MAX_POWER_W)] = Field(
        description="Power, W; one number, [time_s, W] pairs, or the path of a time and power table"
    )
    interpolation: Literal["steps", "ramps"] = Field(
        "steps", description="Whether each power holds until the next, or ramps to it"
    )

    @field_validator("power_w", mode="before")
    @classmethod
    def _read_power_file(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str | Path):
            return value
        return read_schedule(Path(info.context or ".") / value)

    @property
    def max_demand(self) -> tuple[float, float]:
        return math.inf, max(value for _, value in self.power_w)

    def build(self, model: ProcessModel) -> ScheduleController:
        ramps = self.interpolation == "ramps"
        return ScheduleController(power_w=Profile.from_times(self.power_w, model.period_s, ramps))

    def get_warnings(self, model: ProcessModel) -> list[str]:
        """Report keys that have no effect, or that `model` clamps."""
        warnings = []
        if self.interpolation == "ramps" and len(self.power_w) == 1:
            warnings.append(
                'controller.interpolation = "ramps" has no effect on a constant power_w; '
                "give [time_s, W] pairs."
            )
        if (peak_w := max(value for _, value in self.power_w)) > model.max_power_w:
            warnings.append(
                f"controller.power_w reaches {peak_w:g} W, and is clamped to "
                f"laser.max_power_w = {model.max_power_w:g}."
            )
        return warnings
