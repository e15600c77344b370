"""Checks of a study's scenario keys that run before the first simulation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..scenarios.loading import apply_overrides
from ..scenarios.schema import Scenario
from .schema import Study, flatten_keys

MAX_SAMPLE_POINTS = 200
DESIGN_INPUTS = ("plant", "nominal", "laser", "pyrometer", "period_s")
"""Top-level scenario keys that determine a case's nominal design."""

_MARKER = object()
_REPLACED_MESSAGE = "has no effect, because another key replaces it in every run; remove it"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def sort_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Order `overrides` so that a table or a kind never discards a key within it."""
    keys = sorted(overrides, key=lambda key: (key.count("."), not key.endswith(".kind")))
    return {key: overrides[key] for key in keys}


def _iterate_sample_points(study: Study) -> Iterator[dict[str, Any]]:
    """Yield all grid points, or a sample if there are many, at each quartile of the draws."""
    axes, rng = study.grid.values(), Random(0)
    if math.prod(map(len, axes)) <= MAX_SAMPLE_POINTS:
        points = list(product(*axes))
    else:
        points = [tuple(map(rng.choice, axes)) for _ in range(MAX_SAMPLE_POINTS)]
    for probability in (0.5, 0.25, 0.75) if study.draw else (0.5,):
        draws = {
            key: float(distribution.compute_quantiles(np.array(probability)))
            for key, distribution in study.draw.items()
        }
        for point in points:
            yield dict(zip(study.grid, point, strict=True)) | draws


def find_valid_scenario(
    study: Study,
    case_tables: Sequence[Mapping[str, Any]],
    fixed_values: Mapping[str, Any],
    base_directory: Path | None,
) -> Scenario:
    """Return a valid scenario with `fixed_values`, from any of `case_tables` at any grid point.

    If there is none, raise the first InputError.
    """
    errors = []
    for point in _iterate_sample_points(study):
        for table in case_tables:
            try:
                data = apply_overrides(table, sort_overrides(point | dict(fixed_values)))
                return Scenario.parse(data, "", base_directory)
            except InputError as error:
                errors.append(error)
    raise errors[0]


def check_overrides_take_effect(study: Study, scenario_data: Mapping[str, Any]) -> None:
    """Raise InputError for a key in `set`, a case, `grid` or `draw` that affects no run."""
    case_overrides = [case.set for case in study.cases] or [{}]
    if "baseline_power_w" in chain(study.set, study.varied_keys, *case_overrides):
        raise InputError("baseline_power_w: a study runs no baseline; add a case with a schedule")
    is_used = partial(_is_override_used, study, scenario_data)
    for key in study.set:
        if not any(key not in case and is_used(study.set | case, key) for case in case_overrides):
            raise InputError(f"set.{key}: {_REPLACED_MESSAGE}")
    for index, case in enumerate(case_overrides):
        for key in case:
            if not is_used(study.set | case, key):
                raise InputError(f"cases.{index}.set.{key}: {_REPLACED_MESSAGE}")
    for key, values in study.grid.items():
        for table in (value for value in values if isinstance(value, Mapping)):
            inner_keys = {f"{key}.{inner_key}" for inner_key in chain(table, flatten_keys(table))}
            if duplicate_keys := inner_keys.intersection(study.varied_keys):
                raise InputError(
                    f"grid.{key}: its tables set {min(duplicate_keys)}, which is also varied "
                    "separately; remove one"
                )


def _is_override_used(
    study: Study, data: Mapping[str, Any], overrides: dict[str, Any], key: str
) -> bool:
    """Return whether a marker substituted for `overrides[key]` reaches the design or any run."""
    is_design_input = key.partition(".")[0] in DESIGN_INPUTS and not study.redesign
    later_overrides = list(overrides.items())[list(overrides).index(key) + 1 :]
    for point in [{}] if is_design_input else _iterate_sample_points(study):
        if any(_is_merged_into(key, *item) for item in chain(later_overrides, point.items())):
            return True
        with suppress(InputError):  # `find_valid_scenario` reports an invalid list index
            marked = apply_overrides(data, overrides | {key: _MARKER})
            if not _contains_marker(apply_overrides(marked, sort_overrides(point))):
                continue
        return True
    return False


def _is_merged_into(key: str, later_key: str, later_value: Any) -> bool:
    """Return whether the later override changes only a part of the value at `key`."""
    return later_key.startswith(f"{key}.") or (
        later_key == key and isinstance(later_value, Mapping)
    )


def _contains_marker(data: Any) -> bool:
    if isinstance(data, Mapping | list | tuple):
        return any(map(_contains_marker, data.values() if isinstance(data, Mapping) else data))
    return data is _MARKER
