"""Read a study from a bundled name, a file or a dictionary, and apply overrides to it."""

import re
from collections.abc import Mapping
from copy import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import read_toml
from ..scenarios.bundled import get_base_directory, locate_file
from ..scenarios.distributions import Distribution
from ..scenarios.loading import apply_overrides
from ..scenarios.plugins import register_inline_plugins, register_inline_value
from ..scenarios.schema import Scenario
from .bundled import list_bundled_studies
from .schema import Case, Study, flatten_keys

StudySource = str | PathLike[str] | Mapping[str, Any] | Study

_TABLE_OF_SCENARIO_KEYS = re.compile(r"(set|grid|draw|cases\.\d+\.set)(?:\.(.+))?")


def load_study(source: StudySource, changes: Mapping[str, Any]) -> tuple[Study, str, Path | None]:
    """Return the study, its name for messages, and the base directory of its relative paths."""
    origin, directory = "study", None
    if isinstance(source, str | PathLike):
        path = locate_file(source, list_bundled_studies())
        origin, directory, source = str(source), get_base_directory(source, path), read_toml(path)
    data: Mapping[str, Any] = dict(source)
    for key, value in changes.items():
        data = _apply_study_override(data, key, value)
    study = Study.parse(data, origin)
    scenario = study.scenario
    if isinstance(scenario, Mapping):
        scenario = Scenario.parse(scenario, f"{origin}: scenario", directory)
    elif not isinstance(scenario, str | PathLike | Scenario):
        raise InputError(
            f"{origin}: scenario: expected a name, a path or a table, got {scenario!r:.40}"
        )
    elif isinstance(scenario, str) and directory:
        is_path = Path(scenario).suffix or (directory / scenario).is_file()
        scenario = directory / scenario if is_path else scenario
    grid = {
        key: [register_inline_value(key, value) for value in values]
        for key, values in study.grid.items()
    }
    set_, cases = (
        register_inline_plugins(study.set),
        tuple(replace(case, set=register_inline_plugins(case.set)) for case in study.cases),
    )
    return replace(study, scenario=scenario, set=set_, cases=cases, grid=grid), origin, directory


def _apply_study_override(data: Mapping[str, Any], key: str, value: Any) -> Mapping[str, Any]:
    """Set the dotted study `key`. A scenario key within it matches its quoted and nested forms."""
    if key.startswith("scenario.") and isinstance(data.get("scenario"), str | PathLike):
        scenario_key = key.removeprefix("scenario.")
        raise InputError(
            f"{key}: would discard scenario = {str(data['scenario'])!r}; use set.{scenario_key}"
        )
    if not (match := _TABLE_OF_SCENARIO_KEYS.fullmatch(key)):
        return apply_overrides(data, {key: value})
    table_key, scenario_key = match.groups()
    is_draw = table_key == "draw"
    if scenario_key:
        parent_key, _, parameter = scenario_key.rpartition(".")
        if is_draw and parameter in Distribution.model_fields and not isinstance(value, Mapping):
            scenario_key, value = parent_key, {parameter: value}
        value = {scenario_key: value}
    table = flatten_keys(_get_nested_value(data, table_key), is_draw)
    for new_value in (None, table, flatten_keys(value, is_draw)):  # None clears the nested form
        data = apply_overrides(data, {table_key: new_value})
    return data


def _get_nested_value(node: Any, dotted_key: str) -> Any:
    for name in dotted_key.split("."):
        items = {str(i): v for i, v in enumerate(node)} if isinstance(node, list | tuple) else node
        node = dict(items).get(name) if isinstance(items, Mapping | Case) else None
    return node
