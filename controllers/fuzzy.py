"""The fuzzy incremental controller.

With set-point r, reading y, and a fuzzy system F whose ranges are normalised to ±1:

    e = r − y
    Δe = e − e₋₁
    u = accepted + step_w·F(e/error_k, Δe/change_k)

The inputs of F are clipped to their ranges. The increment is added to the accepted command, so
there is no integrator to wind up. Where no rule fires, the power is held. A surface that saturates
at a small error would raise the power slowly, so the first increment is at least start_gain_w_k·e.
"""

import math
from copy import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from ..base.arrays import Array, Vector
from ..base.settings import FileReference, create_reference_schema
from ..fuzzy import FuzzySystem, read_fis
from ..fuzzy.inference import fire_rules, infer_output
from ..fuzzy.tables import Tables
from ..jit import Buffer, State
from ..sim.controller import SETPOINT_DESCRIPTION, Controller, ControllerSettings, Setpoint
from ..sim.process_model import ProcessModel
from ..sim.signals import Signals
from .feedback import FeedbackController, Feedforward
from .fuzzy_scaling import (
    MAX_SCALE,
    MIN_SCALE,
    compute_max_slopes,
    compute_start_gain,
    design_scales,
    get_range_limits,
    is_power_limited,
)
from .model_following import add_model_feedforward
from .pid import Gain
from .rule_table import DEFAULT_RULES, build_linear_system, build_table_system
from .step_filter import StepFilter, StepFilterTime, design_step_filter

SCALE_KEYS = ("error_k", "change_k", "step_w")


class FuzzyController(FeedbackController):
    system: Tables
    inputs: Buffer[Vector]
    input_scales: Vector  # from K to the system's units
    input_minima: Vector
    input_maxima: Vector
    output_scale_w: float
    start_gain_w_k: float
    step_filter: StepFilter

    previous_error_k: State[float] = 0.0
    is_starting: State[bool] = True

    def step(self, signals: Signals) -> float:
        reference_c = self.step_filter.filter_setpoint(signals.setpoint_c)
        return self.compute_output(reference_c, signals.reading_c, signals.accepted_w)

    def compute_output(self, setpoint_c: float, reading_c: float, accepted_w: float) -> float:
        error_k = setpoint_c - reading_c
        self.set_input(0, error_k)
        self.set_input(1, error_k - self.previous_error_k)
        self.previous_error_k = error_k
        fire_rules(self.system, self.inputs)
        increment = infer_output(self.system, self.inputs, 0)
        increment_w = 0.0 if math.isnan(increment) else self.output_scale_w * increment
        if self.is_starting and self.start_gain_w_k * error_k > 0:
            increment_w = max(increment_w, self.start_gain_w_k * error_k)
        self.is_starting = False
        return accepted_w + increment_w

    def set_input(self, index: int, value_k: float) -> None:
        scaled = self.input_scales[index] * value_k
        self.inputs[index] = min(max(scaled, self.input_minima[index]), self.input_maxima[index])

    def track_output(self, setpoint_c: float, reading_c: float, output_w: float) -> None:
        self.step_filter.restart_at(setpoint_c)
        self.previous_error_k = setpoint_c - reading_c

    def track_signals(self, signals: Signals) -> None:
        """After a laser-off move, the set-point appears as a step from the last reading."""
        setpoint_c = signals.reading_c if signals.is_laser_off else signals.setpoint_c
        self.track_output(setpoint_c, signals.reading_c, signals.accepted_w)
        self.is_starting = signals.is_laser_off


def _read_system(value: Any, base_directory: Path) -> FileReference[FuzzySystem]:
    if not isinstance(value, str | Path):
        raise ValueError(f"expected the path of a .fis file, got {type(value).__name__}")
    path = (base_directory / value).absolute()
    system = read_fis(path, warn=False)
    if (len(system.inputs), len(system.outputs)) != (2, 1):
        raise ValueError(
            f"{path} must have two inputs (the error and its change) and one output, "
            f"got {len(system.inputs)} and {len(system.outputs)}"
        )
    for variable in system.inputs + system.outputs:
        if not variable.range[0] < 0 < variable.range[1]:
            raise ValueError(
                f"{path}: the range of {variable.name!r} must cover both signs, "
                f"got {variable.range[0]:g} to {variable.range[1]:g}"
            )
    return FileReference(str(path), system)


def _validate_rules(rules: tuple[str, ...]) -> tuple[str, ...]:
    build_table_system(rules)
    return rules


Scale = Annotated[float, Field(ge=MIN_SCALE, le=MAX_SCALE)] | None


class FuzzySettings(ControllerSettings):
    """Fuzzy incremental control. Scales that are not given are designed for the nominal plant."""

    kind: Literal["fuzzy"] = "fuzzy"
    setpoint_c: Setpoint = Field(((0.0, 1100.0),), description=SETPOINT_DESCRIPTION)
    error_k: Scale = Field(None, description="Error at the limit of the first input's range, K")
    change_k: Scale = Field(
        None, description="Change of error per tick at the limit of the second input's range, K"
    )
    step_w: Scale = Field(
        None, description="Change of power per tick at the limit of the output's range, W"
    )
    start_gain_w_k: Gain | None = Field(
        None,
        description="Minimum first increment per kelvin of error, W/K; default: the self-tuned "
        "PI's if the laser's power limits the rise time and no scale is given, otherwise 0",
    )
    rule_base: Literal["nonlinear", "linear"] | None = Field(
        None,
        description='Built-in rule base; default: "nonlinear" if a scale is given or the '
        'laser\'s power limits the rise time, otherwise "linear"',
    )
    rules: Annotated[tuple[str, ...], AfterValidator(_validate_rules)] | None = Field(
        None, description="Custom rule table: one string for each error set, most negative first"
    )
    fis: Annotated[FileReference[FuzzySystem], create_reference_schema(_read_system)] | None = (
        Field(None, description="Path of a .fis file to use instead of a rule table")
    )
    fis_units: Literal["scaled", "physical"] = Field(
        "scaled", description='Units of the .fis file; "physical" for K, K per tick and W per tick'
    )
    step_filter_s: StepFilterTime = None
    feedforward: Feedforward = None

    def find_validation_errors(self) -> dict[str, str]:
        keys = [key for key in ("rule_base", "rules", "fis") if getattr(self, key)]
        if len(keys) > 1:
            return {keys[0]: f"give {keys[0]} or {keys[1]}, not both"}
        if self.fis_units == "physical" and not self.fis:
            return {"fis_units": "has no effect without fis"}
        return {}

    @property
    def system(self) -> FuzzySystem:
        """The fuzzy system F."""
        if self.rule_base == "linear":
            return build_linear_system()
        return self.fis.content if self.fis else build_table_system(self.rules or DEFAULT_RULES)

    @property
    def _scales(self) -> tuple[float | None, ...]:
        return self.error_k, self.change_k, self.step_w

    def resolve_defaults(self, model: ProcessModel) -> FuzzySettings:
        if all(self._scales):
            return self
        settings = self
        if self.fis_units == "physical":
            defaults = get_range_limits(self.system)
        else:
            model.require_response("give error_k, change_k and step_w")
            rise_k = max(max(value for _, value in self.setpoint_c) - model.ambient_c, 1.0)
            is_unspecified = not any((*self._scales, self.rule_base, self.rules, self.fis))
            if is_unspecified and not is_power_limited(model, rise_k):
                settings = replace(self, rule_base="linear")
            is_linear = settings.rule_base == "linear"
            is_saturating = not (is_linear or any(self._scales)) and is_power_limited(model, rise_k)
            if is_saturating and self.start_gain_w_k is None:
                settings = replace(
                    settings, start_gain_w_k=float(f"{compute_start_gain(model):.4g}")
                )
            defaults = design_scales(settings.system, model, rise_k, self._scales, is_linear)
        scales = zip(SCALE_KEYS, self._scales, defaults.tolist(), strict=True)
        settings = replace(settings, **{key: given or default for key, given, default in scales})
        is_self_tuned = self.fis_units == "scaled" and not any(self._scales)
        if is_self_tuned and self.step_filter_s is None and not self.feedforward:
            return replace(settings, step_filter_s=design_step_filter(settings, model))
        return settings

    def _compute_unit_sizes(self) -> Array:
        """Return K, K and W per unit of the system's variables. The scales must be resolved."""
        return np.asarray(np.array(self._scales) / get_range_limits(self.system))

    def build(self, model: ProcessModel) -> Controller:
        feedback = self.build_feedback(model)
        if self.feedforward:
            return add_model_feedforward(feedback, model, self.max_demand[0])
        return feedback

    def build_feedback(self, model: ProcessModel) -> FuzzyController:
        """Return the controller without model feed-forward."""
        fuzzy = self.resolve_defaults(model)
        system, scales = fuzzy.system, np.array(fuzzy._scales)
        limits = get_range_limits(system)
        minima, maxima = np.array([variable.range for variable in system.inputs]).T
        return FuzzyController(
            system=system.create_tables(),
            inputs=np.zeros(2),
            input_scales=limits[:2] / scales[:2],
            input_minima=minima,
            input_maxima=maxima,
            output_scale_w=scales[2] / limits[2],
            start_gain_w_k=fuzzy.start_gain_w_k or 0.0,
            step_filter=StepFilter.from_time_constant(fuzzy.step_filter_s, model),
        )

    def get_preview_ticks(self, model: ProcessModel) -> int:
        return model.delay_ticks if self.feedforward else 0

    def get_transfer_function(self, model: ProcessModel) -> tuple[Array, Array]:
        """Return the PI controller whose gains are the maximum slopes of the control surface."""
        fuzzy = self.resolve_defaults(model)
        scales = np.array(fuzzy._scales)
        ki_h, kp = (
            scales[2] * np.array(compute_max_slopes(fuzzy.system, near_zero=True)) / scales[:2]
        )
        return np.array([kp + ki_h, -kp]), np.array([1.0, -1.0])

    def get_tuning_ranges(self) -> dict[str, tuple[float, float]]:
        keys = (*SCALE_KEYS, "step_filter_s")
        return {key: ends for key, ends in super().get_tuning_ranges().items() if key in keys}

    def compute_surface(self, point_count: int = 101) -> tuple[Array, Array, Array]:
        """Return errors in K, changes of error in K, and the power increment in W for each pair."""
        axes = [np.linspace(*variable.range, point_count) for variable in self.system.inputs]
        rows = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        increments = self.system.evaluate(rows, unfired=0).reshape(point_count, point_count)
        units = self._compute_unit_sizes()
        return axes[0] * units[0], axes[1] * units[1], increments * units[2]

    def get_warnings(self, model: ProcessModel) -> list[str]:
        warnings = []
        if (self.fis or self.rules) and (gap := self.system.find_rule_gap()):
            warnings.append(f"The fuzzy rules have a gap, where the power is held: {gap}.")
        if self.fis_units == "physical":
            scales = zip(SCALE_KEYS, self._scales, get_range_limits(self.system), strict=True)
            warnings += [
                f'controller.{key} = {scale:g} overrides fis_units = "physical": it rescales the '
                f"file's range limit of {limit:g}. Remove {key} to use the file's units."
                for key, scale, limit in scales
                if scale and not math.isclose(scale, limit, rel_tol=1e-3)
            ]
        return warnings
