"""Reading and writing of scenarios, and overrides of their keys."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.files import format_toml, read_text, read_toml
from ..base.settings import merge_tables, to_table
from ..sim.controller import ControllerSettings
from .bundled import get_base_directory, locate_file
from .plugin_loading import load_entry_points
from .plugins import register_inline_plugins, register_inline_value
from .schema import Scenario

ScenarioSource = str | PathLike[str] | Scenario | Mapping[str, Any]

_SPLIT_PAIR = re.compile(r"\[\n +([-+.e\d]+),\n +([-+.e\d]+),\n *\]")
"""Two numbers, which the TOML writer spreads over four lines."""


def load(scenario: ScenarioSource, changes: Mapping[str, Any] | None = None) -> Scenario:
    """Read and validate a scenario.

    Parameters
    ----------
    scenario
        A bundled name, the path of a TOML file or of a run's summary.json, a dictionary of
        scenario keys, or a `Scenario`.
    changes
        New values by dotted key, such as "laser.max_power_w" or "faults.0.fraction".

    Returns
    -------
    Scenario
        The validated, immutable scenario.

    Raises
    ------
    InputError
        If the file cannot be read, or a key or value is invalid.
    """
    if isinstance(scenario, Scenario) and not changes:
        return scenario
    load_entry_points()
    data, origin, base_directory = read_scenario_data(scenario)
    return Scenario.parse(apply_overrides(data, changes or {}), origin, base_directory)


def read_scenario_data(source: ScenarioSource) -> tuple[Mapping[str, Any], str, Path | None]:
    """Return the unvalidated keys, a name for messages, and the base directory of paths."""
    if isinstance(source, Scenario):
        return source.dump_non_defaults(), "", None
    if isinstance(source, Mapping):
        return source, "", None
    path = locate_file(source)
    data = _read_summary_scenario(path) if path.suffix.lower() == ".json" else read_toml(path)
    if not data:
        raise InputError(
            f"{source}: the file has no keys; write `format = 1` to run the standard process"
        )
    return data, str(source), get_base_directory(source, path)


def _read_summary_scenario(path: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads(read_text(path, limit_mb=500))["scenario"])
    except InputError:
        raise
    except ValueError, KeyError, TypeError, RecursionError:
        raise InputError(f"{path}: not the summary.json of a run; give a scenario's TOML") from None


def apply_overrides(data: Mapping[str, Any], changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a copy of `data` with the dotted keys of `changes` set."""
    for key, value in changes.items():
        if key == "controller.kind":
            data, value = register_inline_plugins(data), register_inline_value(key, value)
            data = {
                **data,
                "controller": _remove_unsupported_keys(to_table(data.get("controller")), value),
            }
        data = _set_nested_value(data, key.split("."), value, key)
    return data


def _remove_unsupported_keys(controller: Mapping[str, Any], kind: Any) -> Mapping[str, Any]:
    """Return `controller` without the keys of its kind that the new `kind` lacks."""
    kinds, default = ControllerSettings.kinds, ControllerSettings.default_kind
    old, new = (
        kinds.get(str(ControllerSettings.expand_shorthand({"kind": name})["kind"]))
        for name in (controller.get("kind", default), kind)
    )
    unsupported_keys = old.model_fields.keys() - new.model_fields.keys() if old and new else ()
    return {key: value for key, value in controller.items() if key not in unsupported_keys}


def _set_nested_value(node: Any, path: list[str], value: Any, key: str, name: str = "") -> Any:
    """Return `node`, named `name`, with `value` at `path`, a suffix of the dotted `key`."""
    if not path:
        return merge_tables(node, value, name)
    head, *rest = path
    if isinstance(node, list | tuple) or (head.isdigit() and not isinstance(node, Mapping)):
        items = list(node) if isinstance(node, list | tuple) else []
        if not re.fullmatch(r"[0-9]{1,9}", head) or int(head) > len(items):
            raise InputError(f"{key}: the list has {len(items)} items; count them from 0")
        old = items[int(head)] if int(head) < len(items) else None
        items[int(head) : int(head) + 1] = [_set_nested_value(old, rest, value, key)]
        return items
    table = to_table(node, name)
    return {**table, head: _set_nested_value(table.get(head), rest, value, key, head)}


def format_scenario(scenario: Scenario) -> str:
    """Return TOML. Its comment distinguishes a user's copy from an output of release 0.1.0."""
    header = "# Written by laserloop. Keys at their default values are omitted.\n"
    return header + _SPLIT_PAIR.sub(r"[\1, \2]", format_toml(scenario.dump_non_defaults()))
