"""The settings of the ANFIS plant."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ...base.arrays import Array
from ...base.errors import InputError
from ...base.settings import Curve, FileReference, create_reference_schema
from ...sim.clock import to_seconds
from ...sim.motion import Motion
from ...sim.plant import Diagnostic, ModelError, Plant, PlantSettings
from ...sim.trace import Trace
from .dynamics import build_plant
from .model import BUNDLED, AnfisModel, load_model

RANGE_TOLERANCE = 0.02
"""Fraction of the trained range's width by which a run may exceed it without a warning."""

EXTRAPOLATION_ERROR = 0.15
"""Bound on the error of the gain for the power above the trained range, as a fraction."""


def _read_reference(value: Any, base_directory: Path) -> FileReference[AnfisModel]:
    if isinstance(value, AnfisModel | Mapping):
        model = AnfisModel.parse(value)
        return FileReference(model.model_dump(mode="json", exclude_none=True), model)
    if not isinstance(value, str | Path):
        raise ValueError(f"expected a path or one of {', '.join(BUNDLED)}, got {value!r}")
    source = value if value in BUNDLED else str((base_directory / value).absolute())
    return FileReference(source, load_model(source))


ModelReference = Annotated[FileReference[AnfisModel], create_reference_schema(_read_reference)]
MODEL_DESCRIPTION = (
    'Path of a file from `laserloop train`, or "standard" or "paper" for a bundled model'
)


class AnfisSettings(PlantSettings):
    """A trained incremental ANFIS. Its ambient defaults to the one that it was trained at."""

    kind: Literal["anfis"] = "anfis"
    model: ModelReference = Field("standard", validate_default=True, description=MODEL_DESCRIPTION)

    @model_validator(mode="after")
    def _set_default_ambient(self) -> Self:
        if "ambient_c" not in self.model_fields_set:
            vars(self)["ambient_c"] = self.model.content.ambient_c
        return self

    def dump_non_defaults(self) -> dict[str, Any]:
        is_overridden = self.ambient_c != self.model.content.ambient_c
        return super().dump_non_defaults() | (
            {"ambient_c": self.ambient_c} if is_overridden else {}
        )

    @property
    def feed(self) -> Curve | None:
        feed_mm_s = self.model.content.feed_mm_s
        return None if feed_mm_s is None else ((0.0, feed_mm_s),)

    @property
    def melting_c(self) -> float:
        return self.model.content.melting_c or math.inf

    def check_run_limits(self, period_s: float, ticks: int) -> dict[str, str]:
        trained_s = self.model.content.period_s
        if math.isclose(period_s, trained_s, rel_tol=1e-6):
            return {}
        return {
            "period_s": f"the model was trained at {trained_s:g} s and cannot run at "
            f"{period_s:g} s; set period_s = {trained_s:g}, or train a model at this period"
        }

    def build(self, period_s: float, motion: Motion) -> Plant:
        for reason in self.check_run_limits(period_s, 0).values():
            raise InputError(reason)
        return build_plant(self.model.content, self.ambient_c)

    @property
    def model_error(self) -> ModelError:
        model = self.model.content
        max_power_w, max_rise_k = model.power_range_w[1], model.rise_range_k[1]
        return ModelError(
            model.held_out.steady_k,
            model.held_out.transient_k_w,
            model.learned_error,
            max_trained_w=max_power_w,
            extrapolation_k_w=EXTRAPOLATION_ERROR * max_rise_k / max_power_w,
        )

    def get_diagnostics(self, block: Any, trace: Trace, period_s: float) -> list[Diagnostic]:
        heat_w, temperature_c = trace["heat_w"], trace["temperature_c"]
        out_of_range = self.check_trained_range(heat_w, temperature_c, period_s)
        melting = Diagnostic("melting", None)
        if (melting_c := self.model.content.melting_c) is None:
            return [out_of_range]
        if (melt_ticks := np.flatnonzero(temperature_c >= melting_c)).size:
            time_s = to_seconds(int(melt_ticks[0]), period_s)
            warning = f"The surface melts: the spot exceeds {melting_c:g} °C at {time_s:g} s."
            melting = Diagnostic("melting", {"time_s": time_s, "melting_c": melting_c}, warning)
        return [melting, out_of_range]

    def check_trained_range(
        self, power_w: Array, temperature_c: Array, period_s: float, role: str = "plant"
    ) -> Diagnostic:
        """Return the time at which a run first leaves the range of the training data."""
        model, violations = self.model.content, []
        ranges = {
            "W": (power_w, model.power_range_w),
            "°C": (temperature_c, np.add(model.rise_range_k, self.ambient_c)),
        }
        for unit, (values, (low, high)) in ranges.items():
            margin = RANGE_TOLERANCE * (high - low)
            if (ticks := np.flatnonzero((values < low - margin) | (values > high + margin))).size:
                violations.append((int(ticks[0]), f"{low:.0f} to {high:.0f} {unit}"))
        if not violations:
            return Diagnostic(f"{role}_left_trained_range_s", None)
        tick, trained_range = min(violations)
        time_s = to_seconds(tick, period_s)
        return Diagnostic(
            f"{role}_left_trained_range_s",
            time_s,
            f"At {time_s:g} s the {role}'s ANFIS leaves the range that it was trained on, "
            f"{trained_range}. Beyond that it extrapolates.",
        )

    def format_description(self) -> dict[str, str]:
        model = self.model.content
        return {
            "Model": f"ANFIS, {model.structure} structure, {len(model.consequents)} rules, "
            f"{model.parameters} parameters, period {model.period_s:g} s",
            "Trained on": model.trained_on,
            "Held out": f"{model.held_out.rms_k:.3g} K rms, maximum {model.held_out.max_k:.3g} K",
        }
