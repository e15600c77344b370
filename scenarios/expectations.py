"""The `[expect]` checks of a scenario."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..base.errors import suggest_choice
from ..base.settings import Settings
from ..plants.thermal import HasTemperatureField
from ..sim.faults.injection import FaultSettings
from .metric_registry import METRICS, Analysis, get_worst_value
from .summary import Summary, Verdict

type Requirement = Callable[[Any], str | None]
"""Returns an error message if a scenario cannot give the value for a check."""


def _require_setpoint(scenario: Any) -> str | None:
    return "needs controller.setpoint_c" if scenario.controller.setpoint_c is None else None


def _require_ramp(scenario: Any) -> str | None:
    if scenario.controller.setpoint_interpolation == "ramps":
        return None
    return 'needs program.setpoint_c, or controller.setpoint_interpolation = "ramps"'


def _require_fault(scenario: Any) -> str | None:
    return None if scenario.faults else "needs a fault; add one, or remove the check"


def _require_field(scenario: Any) -> str | None:
    if isinstance(scenario.plant, HasTemperatureField):
        return None
    return f"needs the green or volume plant, got {scenario.plant.kind}"


def _require_hardening(scenario: Any) -> str | None:
    if (error := _require_field(scenario)) or scenario.plant.material.criteria:
        return error
    return "needs a material that hardens; name a steel, or give plant.material.ac3_c"


def _require_steel(scenario: Any) -> str | None:
    if (error := _require_field(scenario)) or scenario.plant.material.steel:
        return error
    reason = scenario.plant.material.explain_missing_steel()
    return f"needs a steel such as 42CrMo4, or plant.material.composition, but {reason}"


def _require_melting_point(scenario: Any) -> str | None:
    if math.isfinite(scenario.plant.melting_c):
        return None
    if isinstance(scenario.plant, HasTemperatureField):
        return "needs plant.material.melting_c, since the material's properties are not a steel's"
    return "needs a plant that knows its melting point"


@dataclass(frozen=True)
class Check:
    """How a check gets its value from the summary, and what it needs from the scenario."""

    compute: Callable[[Summary], Any]
    requirements: tuple[Requirement, ...] = ()
    is_lower_limit: bool = False
    analysis: Analysis | None = None


def _check_metric(name: str, *requirements: Requirement, is_lower_limit: bool = False) -> Check:
    return Check(METRICS[name].compute, requirements, is_lower_limit, METRICS[name].analysis)


Limit = Annotated[float, Field(ge=0)] | None


class ExpectationSettings(Settings):
    """Checks on the result. If one fails, the command's exit status is 1."""

    alarm_within_s: Annotated[
        Limit, Check(lambda s: get_worst_value(s["faults"], "detection_s"), (_require_fault,))
    ] = Field(None, description="Maximum time from the onset of each fault to its alarm, s")
    max_alarms: Annotated[
        Limit, Check(lambda s: sum(a["during_alarm"] ^ True for a in s["alarms"]))
    ] = Field(None, description="Maximum number of alarms; 0 for a fault-free run")
    cause: Annotated[
        str | None,
        Check(lambda s: s["alarms"][0]["causes"] if s["alarms"] else None, analysis="diagnosis"),
    ] = Field(None, description="Kind of fault that must be among the causes of the first alarm")
    settle_within_s: Annotated[Limit, _check_metric("settling_s", _require_setpoint)] = Field(
        None, description="Maximum settling time of any set-point step, s"
    )
    max_overshoot_k: Annotated[Limit, _check_metric("overshoot_k", _require_setpoint)] = Field(
        None, description="Maximum overshoot of any set-point step, K"
    )
    max_ripple_w: Annotated[Limit, _check_metric("ripple_w", _require_setpoint)] = Field(
        None, description="Maximum ripple of the power after any set-point step, rms, W"
    )
    max_tracking_error_k: Annotated[Limit, _check_metric("tracking_error_k", _require_ramp)] = (
        Field(None, description="Maximum rms error during any set-point ramp, K")
    )
    recover_within_s: Annotated[
        Limit, _check_metric("recovery_s", _require_setpoint, _require_fault)
    ] = Field(None, description="Maximum time to return within 2% after each fault, s")
    max_excursion_k: Annotated[
        Limit, _check_metric("excursion_k", _require_setpoint, _require_fault)
    ] = Field(None, description="Maximum deviation from the set-point after any fault, K")
    max_offset_k: Annotated[
        Limit, Check(lambda s: abs(METRICS["offset_k"].compute(s)), (_require_setpoint,))
    ] = Field(None, description="Maximum mean deviation from the set-point at the end, K")
    max_temperature_c: Annotated[Limit, _check_metric("max_temperature_c")] = Field(
        None, description="Maximum true temperature at the viewing spot, °C"
    )
    melts: Annotated[
        bool | None, Check(lambda s: s["melting"] is not None, (_require_melting_point,))
    ] = Field(None, description="Whether any point of the surface reaches the melting point")
    min_depth_mm: Annotated[
        Limit, _check_metric("hardened_depth_mm", _require_hardening, is_lower_limit=True)
    ] = Field(None, description="Minimum hardened depth over the treated zone, mm")
    max_depth_mm: Annotated[
        Limit,
        Check(
            lambda s: s["hardening"]["hardened_depth_mm"]["max"],
            (_require_hardening,),
            analysis="hardening",
        ),
    ] = Field(None, description="Maximum hardened depth along the track, mm")
    min_width_mm: Annotated[
        Limit, _check_metric("hardened_width_mm", _require_hardening, is_lower_limit=True)
    ] = Field(None, description="Minimum hardened width over the treated zone, mm")
    min_hardness_hv: Annotated[
        Limit, _check_metric("min_hardness_hv", _require_steel, is_lower_limit=True)
    ] = Field(None, description="Minimum surface hardness over the treated zone, HV")
    min_melt_margin_k: Annotated[
        Limit,
        _check_metric("melt_margin_k", _require_field, _require_melting_point, is_lower_limit=True),
    ] = Field(None, description="Minimum margin from the peak temperature to the melting point, K")

    def find_validation_errors(self) -> dict[str, str]:
        if self.cause is not None and self.cause not in FaultSettings.kinds:
            suggestion = suggest_choice(self.cause, FaultSettings.kinds)
            return {"cause": f"{self.cause!r} is unknown; {suggestion}"}
        return {}

    def get_checks(self) -> dict[str, tuple[Any, Check]]:
        """Return the limit and the definition of each check that is set."""
        items = vars(self).items() if self.model_fields_set else ()
        return {key: (limit, _get_check(key)) for key, limit in items if limit is not None}

    def check_requirements(self, scenario: Any) -> dict[str, str]:
        """Return an error for each check whose value `scenario` cannot give."""
        return {
            key: error
            for key, (_, check) in self.get_checks().items()
            for requirement in reversed(check.requirements)
            if (error := requirement(scenario))
        }

    def evaluate_checks(self, summary: Summary) -> list[Verdict]:
        """Return a verdict for each check. An event that never happened fails."""
        verdicts = []
        for key, (limit, check) in self.get_checks().items():
            value = check.compute(summary)
            value = value.item() if isinstance(value, np.generic) else value
            if isinstance(value, list):
                passed = limit in value
            elif value is None or isinstance(limit, bool):
                passed = value == limit
            else:  # a number, or an array over the runs of a batch
                is_within = value >= limit if check.is_lower_limit else value <= limit
                passed = is_within & (abs(value) < math.inf)
            if isinstance(value, float) and not math.isfinite(value):
                value = None
            verdicts.append(Verdict(check=key, limit=limit, measured=value, passed=passed))
        return verdicts


@cache
def _get_check(key: str) -> Check:
    metadata = ExpectationSettings.model_fields[key].metadata
    return next(item for item in metadata if isinstance(item, Check))
