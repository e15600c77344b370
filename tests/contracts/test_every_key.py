"""Every scenario key changes the result. Keys come from the schema, and values from their types."""

import inspect
import json
from functools import cache
from typing import Literal, get_args, get_origin

import numpy as np
import pytest
from registries import BEAMS, CONTROLLERS, FAULTS, PLANTS, SENSORS, list_examples

import laserloop
from laserloop.base.settings import FileReference, Settings, TaggedSettings
from laserloop.controllers.rule_table import build_table_system
from laserloop.fuzzy import write_fis

CANDIDATES_BY_UNIT = {
    "_s": (0.8, 0.2, 0.02),
    "_c": (900, 500, 0),
    "_w": (500, 1800),
    "_mm": (8, -3, 1),
    "_hz": (5,),
    "": (0.15, -0.1, 0.5, 2, 30, 1000),
}
"""Numbers to try for a key, by the end of its name."""

CANDIDATES_BY_KEY = {
    "nominal": {"absorptivity": 0.5},
    "period_s": 0.005,
    "spot_mm": [-2, 1],
    "path_mm": [[0, 0], [5, 0], [5, 50]],
    "steps_mm": [[3, 1]],
    "centre_mm": [12, 0],
    "field_of_view_mm": [2, 2],
    "plant[green].beam[measured].file": [[1, 2], [3, 9]],
    "plant[volume].beam[measured].file": [[1, 2], [3, 9]],
    "name": "316L",
    "model": "paper",
    "rules": ["NB ZE", "ZE PB"],
    "fis": "small.fis",
    "cooling_limit_s": 0.001,
    "program.setpoint_c": [[0, 900], [5, 1000]],
    "program.feed_mm_s": [[0, 10], [5, 5]],
    "laser_off_mm": [[4, 6]],
    "hold_mm": [[4, 6]],
    "composition": {"C": 0.3},
    "grain_size": 12,
    "base_hardness_hv": 400,
    "hardness_limit_hv": 400,
    "min_gain": 0.9,
    "refinement": 0.4,
    "false_alarms_per_hour": 100,
}
"""A value for each key that no number suits."""

ZONE_CHECK = {"expect.min_depth_mm": 0}
STEEL_KEYS = (
    "composition",
    "grain_size",
    "base_hardness_hv",
    "austenitisation_time_s",
    "hardness_limit_hv",
)
CYLINDER = {"shape": "cylinder", "diameter_mm": 10}
GAINS = {"controller.kp": 1, "controller.ki": 10}
PREREQUISITES = {
    **dict.fromkeys(("ac1_c", "ac3_c", "cooling_limit_s", "martensite_start_c"), ZONE_CHECK),
    **dict.fromkeys(STEEL_KEYS, ZONE_CHECK | {"plant.material": "C45"}),
    **dict.fromkeys(("kp", "ki", "kd"), GAINS),
    **dict.fromkeys(("ti_s", "td_s"), {"controller.kp": 1}),  # noqa: RUF024
    "hardens": {"expect.min_melt_margin_k": 0},
    "average_to_c": {"plant.material": "C45"},
    "working_temperature_c": {"plant.material": "C45"},
    "holes": {"plant.part.holes": [{"x_mm": 6, "diameter_mm": 3}]},
    "wavelength_um": {"pyrometer.assumed_emissivity": 0.7},
    "pyrometer[spot].emissivity": {"pyrometer.assumed_emissivity": 0.8},
    "pyrometer[camera].emissivity": {"pyrometer.assumed_emissivity": 0.8},
    "derivative_filter_s": GAINS | {"controller.kd": 0.01},
    "tracking_s": {"laser.max_power_w": 1700},
    "setpoint_interpolation": {"controller.setpoint_c": [[0, 1100], [0.7, 1000]]},
    "preview": {"controller.setpoint_c": [[0, 1100], [0.7, 1000]]},
    "min_gain": {"plant.absorptivity": 0.6, "nominal.absorptivity": 1},
    "max_gain": {"nominal.absorptivity": 0.3},
    "plant[volume].part.diameter_mm": {"plant.part": CYLINDER},
    "inner_diameter_mm": {"plant.part": CYLINDER},
    "feedforward_w_k": {"controller.setpoint_c": [[0, 1100], [0.7, 1000]]},
    "controller[pid].start_s": {"controller.start_power_w": 500},
    "fis_units": {"controller.fis": "small.fis"},
    "supervisor": {"faults": [{"kind": "power-loss", "start_s": 0.6, "fraction": 0.3}]},
    "false_alarms_per_hour": {"faults.0.fraction": 0.02},
    "cap_w": {"supervisor.response": "cap"},
    "duty": {"faults.0.every_s": 0.2},
    "above_c": {"controller.setpoint_c": [[0, 400], [0.7, 1010]]},
    "faults[sensor-dropout].ramp_s": {"faults.0.reading_c": 0},
}
"""Other keys that a key, or each key of a table, needs in order to have an effect."""

SUMMARY_KEYS = {
    "baseline_power_w",
    "melting_c",
    "ac1_c",
    "ac3_c",
    "cooling_limit_s",
    "martensite_start_c",
    "hardens",
    *STEEL_KEYS,
}
"""Keys that change only the summary. All others must change the trace."""

EXCLUDED_KEYS = {"kind", "shape", "format", "title", "expect", "learned_error", "file"}
"""Keys that have tests of their own, and a table of fitted values."""


def find_table_class(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Settings):
        return annotation
    arguments = () if get_origin(annotation) is FileReference else get_args(annotation)
    return next(filter(None, map(find_table_class, arguments)), None)


def iterate_keys(table_class, label="", path="", changes=None):
    """Yield each key's label, its dotted path, its field, and the changes that select its kind."""
    if TaggedSettings in table_class.__bases__:
        for kind, table in list_examples(table_class).items():
            table = table | {"start_s": 0.5} if path == "faults.0." else table
            selection = (changes or {}) | {path[:-1]: table}
            yield from iterate_keys(
                table_class.kinds[kind], f"{label[:-1]}[{kind}].", path, selection
            )
        return
    for name, field in table_class.model_fields.items():
        if name in EXCLUDED_KEYS:
            continue
        if name != "nominal" and (nested_class := find_table_class(field.annotation)):
            index = "0." if get_origin(field.annotation) is tuple else ""
            yield from iterate_keys(
                nested_class, f"{label}{name}.", f"{path}{name}.{index}", changes
            )
        else:
            yield label + name, (path + name, field, changes or {})


def list_choices(annotation):
    """Return the values of the literals and booleans in `annotation`."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if annotation is bool:
        return [False, True]
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def list_candidates(label, name, field):
    if key := next((key for key in (label, name) if key in CANDIDATES_BY_KEY), None):
        return [CANDIDATES_BY_KEY[key]]
    numbers = [
        n for unit, values in CANDIDATES_BY_UNIT.items() if name.endswith(unit) for n in values
    ]
    scaled = [0.8 * field.default] if type(field.default) in (int, float) and field.default else []
    return list_choices(field.annotation) + scaled + numbers


@cache
def run_with_changes(changes_json):
    """Return the bytes of the trace, and the summary without the scenario."""
    result = laserloop.run({"duration_s": 1.2}, json.loads(changes_json))
    summary = {key: value for key, value in result.summary.items() if key != "scenario"}
    return np.array(list(result.trace.values())).tobytes(), summary


KEYS = dict(iterate_keys(laserloop.Scenario))


@pytest.mark.parametrize("label", KEYS)
def test_key_changes_result(label, tmp_path, monkeypatch):
    (path, field, changes), name = KEYS[label], label.rpartition(".")[2]
    if name.startswith("fis"):
        monkeypatch.chdir(tmp_path)
        write_fis(build_table_system(("NB NS", "PS PB")), "small.fis")
    for part in (*label.split("."), label):
        changes = changes | PREREQUISITES.get(part, {})
    index = int(name in SUMMARY_KEYS)
    baseline = run_with_changes(json.dumps(changes))[index]
    for value in list_candidates(label, name, field):
        try:
            if run_with_changes(json.dumps(changes | {path: value}))[index] != baseline:
                return
        except laserloop.InputError:
            continue
    pytest.fail(f"no value of {label} has an effect; see CANDIDATES_BY_KEY and PREREQUISITES")


@pytest.mark.parametrize(
    ("path", "examples"),
    {
        "plant": PLANTS,
        "plant.beam": BEAMS,
        "controller": CONTROLLERS,
        "pyrometer": SENSORS,
        "faults.0": {kind: table | {"start_s": 0.5} for kind, table in FAULTS.items()},
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_gives_distinct_trace(path, examples):
    traces = {run_with_changes(json.dumps({path: table}))[0] for table in examples.values()}
    assert len(traces) == len(examples)
