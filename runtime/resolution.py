"""Resolution: filling in the defaults that depend on the nominal process."""

from copy import replace
from typing import Any

from pydantic import Field

from ..scenarios.schema import Scenario
from ..sim.clock import to_fractional_ticks, to_seconds
from ..sim.plant import OperatingLimits
from ..sim.process_model import ProcessModel, build_process_model
from ..sim.sensor import DEFAULT_CUTOFF_HZ


class ResolvedScenario(Scenario):
    """A scenario whose viewing spot, material properties, filter and gains are all explicit."""

    lacks_default_filter: bool = Field(False, exclude=True)

    @property
    def process_model(self) -> ProcessModel:
        """The model that the controller is designed for."""
        return build_process_model(self.nominal_plant, self.laser, self.pyrometer, self.period_s)

    @property
    def supervisor_process_model(self) -> ProcessModel:
        return build_process_model(self.supervisor_plant, self.laser, self.pyrometer, self.period_s)

    def get_warnings(self) -> list[str]:
        """Return warnings about keys that have no effect, or not the expected one."""
        warnings, period_s = self.controller.get_warnings(self.process_model), self.period_s
        end_s = to_seconds(self.row_count - 1, period_s)
        if self.lacks_default_filter:
            warnings.append(
                f"The default {DEFAULT_CUTOFF_HZ:g} Hz filter is not below the Nyquist frequency "
                f"at period_s = {period_s:g}, so the reading is not filtered."
            )
        if not to_fractional_ticks(self.duration_s, period_s).is_integer():
            warnings.append(
                f"duration_s is not a whole number of periods, so the run ends at {end_s:g} s."
            )
        setpoints = (not self.program.setpoint_c and self.controller.setpoint_c) or ((0, 0),)
        has_ramps = self.controller.setpoint_interpolation == "ramps"
        times_s = {
            "controller.setpoint_c": setpoints[-1 - has_ramps * (len(setpoints) > 1)][0],
            "controller.start_s": getattr(self.controller, "start_s", 0),
        }
        return warnings + [
            f"{key} has no effect at {time_s:g} s, since the run ends at {end_s:g} s."
            for key, time_s in times_s.items()
            if isinstance(time_s, int | float) and time_s > self.duration_s
        ]


def resolve_scenario(scenario: Scenario) -> ResolvedScenario:
    """Return `scenario` with the defaults that depend on the nominal process filled in."""
    max_setpoint_c, max_request_w = scenario.controller.max_demand
    max_request_w += max(power_w for _, power_w in scenario.program.feedforward_w or ((0, 0),))
    max_power_w = min(max_request_w, scenario.laser.max_power_w)
    limits = OperatingLimits(max_setpoint_c, max_power_w, scenario.duration_s)
    plant = scenario.plant.linearise_properties(limits)
    nominal = scenario.nominal.linearise_properties(limits) if scenario.nominal else plant
    pyrometer = scenario.pyrometer.resolve_view(nominal).resolve_defaults(scenario.period_s)
    values: Any = vars(scenario) | {
        "plant": plant.resolve_defaults(nominal),
        "nominal": scenario.nominal and nominal.resolve_defaults(nominal),
        "pyrometer": pyrometer,
    }
    if scenario.pyrometer.cutoff_hz is None:
        values["lacks_default_filter"] = not pyrometer.cutoff_hz
    resolved = ResolvedScenario.model_construct(**values)
    return replace(
        resolved, controller=scenario.controller.resolve_defaults(resolved.process_model)
    )
