"""Classifying a source as a trained model, a scenario or a log."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.files import read_bytes, read_text
from ..plants.anfis.model import BUNDLED, AnfisModel, load_model
from ..runtime.resolution import resolve_scenario
from ..scenarios.bundled import list_bundled_scenarios
from ..scenarios.loading import ScenarioSource, load
from ..scenarios.schema import Scenario
from ..sim.plant import HasTrainedRange, PlantSettings

ModelSource = ScenarioSource | AnfisModel


def is_scenario(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        path = Path(source)
        is_bare_name = not path.suffix and len(str(path)) < 256 and not path.exists()
        if path.suffix.lower() == ".json":  # a run's summary, or else a log
            return not path.is_file() or b'"scenario":' in read_bytes(path, limit_mb=200)
        return (
            path.suffix.lower() == ".toml"
            or str(source) in list_bundled_scenarios()
            or is_bare_name
        )
    return isinstance(source, Scenario | Mapping)


def load_trained_model(source: ModelSource) -> AnfisModel | None:
    """Return the model that `source` is or names; None if it is a scenario."""
    if not isinstance(source, str | PathLike):
        return source if isinstance(source, AnfisModel) else None
    if str(source) not in BUNDLED:
        if Path(source).suffix.lower() != ".json":
            return None
        try:
            if "scenario" in json.loads(read_text(Path(source), limit_mb=500)):
                return None
        except json.JSONDecodeError, TypeError, RecursionError:
            pass  # load_model reports the error
    return load_model(source)


def resolve_model_source(source: ModelSource, changes: Mapping[str, Any] | None = None) -> Scenario:
    """Return a resolved scenario whose supervisor uses the model that `source` specifies."""
    if model := load_trained_model(source):
        source = {
            "period_s": model.period_s,
            "duration_s": 100 * model.period_s,
            "plant": {"kind": "anfis", "model": model},
            "laser": {"max_power_w": max(model.power_range_w[1], 1e-6)},
        }
    assert not isinstance(source, AnfisModel)
    return resolve_scenario(load(source, changes))


def reject_log_options(options: Mapping[str, Any]) -> None:
    if options:
        names = ", ".join(f"`{name}`" for name in options)
        raise InputError(f"{names}: valid only for a log, but the source is a scenario")


def check_extrapolation(
    plant: PlantSettings, power_w: Array, model_c: Array, period_s: float
) -> list[str]:
    """Return a warning if `plant` is a trained model that leaves the range of its data."""
    if not isinstance(plant, HasTrainedRange):
        return []
    warning = plant.check_trained_range(power_w, model_c, period_s, "model").warning
    return [warning] if warning else []


def get_source_name(source: Any) -> str:
    return Path(source).name if isinstance(source, str | PathLike) else "the model"
