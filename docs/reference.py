"""Generate reference.md from the declarations in the code: python docs/reference.py"""

import inspect
import json
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator
from pydantic.fields import FieldInfo
from typer.models import ArgumentInfo, ParameterInfo

from laserloop import Scenario
from laserloop.base.settings import FileReference, Settings, TaggedSettings
from laserloop.physics.grades import GRADES
from laserloop.physics.materials import DEFAULT_WORKING_C, Material, compute_mean_properties
from laserloop.studies.schema import Study
from laserloop.ui.cli import app

INTRODUCTION = """\
# Reference

Every [scenario key](#scenario-keys), [study key](#study-keys), [material](#materials) and
[command](#commands). `python docs/reference.py` generates this page from the code.

## Scenario keys

A key with no default shown is unset unless you give it. For a key that takes pairs, the range is
that of the second number of each pair.
"""
MATERIALS_INTRODUCTION = f"""\
## Materials

The volume plant uses each material's property curves. The Green's plant uses effective constants
that match the curves up to `working_temperature_c`; K and cp are shown for \
{DEFAULT_WORKING_C:g} °C.
"""
COMMANDS_INTRODUCTION = """\
## Commands

`laserloop --version` shows the version, and every command takes `--help`.
The exit status is 0 on success, 1 if a check failed, and 2 for invalid input.
"""
BOUND_FORMATS = {"gt": "> {:g}", "ge": "≥ {:g}", "lt": "< {:g}", "le": "≤ {:g}"}


def format_table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    escaped_lines = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped_lines)


def get_summary(cls):
    """Return the first paragraph of the docstring, on one line."""
    return " ".join((inspect.getdoc(cls) or "").split("\n\n")[0].split())


def walk_annotation(annotation):
    """Yield `annotation` and its nested types, constraints and validators."""
    yield annotation
    if isinstance(annotation, FieldInfo):
        children = [*annotation.metadata, annotation.annotation]
    elif get_origin(annotation) in (Literal, FileReference):
        children = ()
    else:
        children = get_args(annotation)
    for child in children:
        yield from walk_annotation(child)


def find_settings_class(field):
    """Return the settings class of a key that holds a table or a list of tables, else None."""
    classes = filter(inspect.isclass, walk_annotation(field))
    return next((cls for cls in classes if issubclass(cls, Settings)), None)


def format_value(value):
    """Format a default or a choice as it is written in a scenario file."""
    if isinstance(value, TaggedSettings):
        return format_value(getattr(value, value.tag))
    if isinstance(value, tuple) and len(value) == 1:  # one colour, or a constant curve
        return format_value(value[0][1] if isinstance(value[0], tuple) else value[0])
    if value is None or value == () or isinstance(value, Settings):
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{json.dumps(value)}`"


def format_range(field):
    """Format the bounds and choices that a key's declaration accepts."""
    bounds, choices = [], []
    for node in walk_annotation(field):
        if get_origin(node) is Literal:
            choices += map(format_value, get_args(node))
        elif node is bool:
            choices += ["`true`", "`false`"]
        elif isinstance(node, AfterValidator):
            closure = inspect.getclosurevars(node.func).nonlocals
            if {"low", "high"} <= closure.keys():  # from require_curve_range
                bounds += [f"≥ {closure['low']:g}", f"≤ {closure['high']:g}"]
            elif node.func.__name__ == "_require_non_zero":
                bounds.append("≠ 0")
        elif type(node).__module__ == "annotated_types":
            bounds += [
                template.format(getattr(node, attribute))
                for attribute, template in BOUND_FORMATS.items()
                if hasattr(node, attribute)
            ]
            if hasattr(node, "max_length"):
                bounds.append(f"length ≤ {node.max_length}")
    return " or ".join(filter(None, [", ".join(dict.fromkeys(bounds)), *choices]))


def format_key_row(name, field):
    default = "required" if field.is_required() else format_value(field.default)
    return [f"`{name}`", default, format_range(field), field.description]


def generate_key_table(fields):
    if fields:
        rows = [format_key_row(name, field) for name, field in fields.items()]
        yield format_table(["Key", "Default", "Range", "Meaning"], rows)


def generate_settings_sections(path, settings_class, documented_paths):
    """Yield the keys of a table, then those of each kind, then those of its nested tables."""
    if settings_class in documented_paths:
        yield f"### `{path}`\n\nThe keys of `{documented_paths[settings_class]}`.\n"
        return
    documented_paths[settings_class] = path
    yield f"### `{path}`\n" if path else "### Top level\n"
    yield f"{get_summary(settings_class)}\n"
    kinds, common_fields = {}, dict(settings_class.model_fields)
    if issubclass(settings_class, TaggedSettings):
        tag, default_kind = settings_class.tag, settings_class.default_kind
        del common_fields[tag]
        kinds = {  # Only the kinds that plug-ins register have a factory.
            name: cls
            for name, cls in sorted(settings_class.kinds.items())
            if not hasattr(cls, "factory")
        }
        default = f"; default: {format_value(default_kind)}" if default_kind else ""
        yield f"`{tag}` is one of {', '.join(map(format_value, kinds))}{default}.\n"
    yield from generate_key_table(common_fields)
    common_rows = [format_key_row(name, field) for name, field in common_fields.items()]
    all_fields = dict(common_fields)
    for kind, cls in kinds.items():
        kind_fields = {
            name: field
            for name, field in cls.model_fields.items()
            if name != cls.tag and format_key_row(name, field) not in common_rows
        }
        all_fields |= kind_fields
        yield f'#### `{path}.{cls.tag} = "{kind}"`\n\n{get_summary(cls)}\n'
        yield from generate_key_table(kind_fields)
    for name, field in all_fields.items():
        if nested_class := find_settings_class(field):
            nested_path = f"{path}.{name}".lstrip(".")
            yield from generate_settings_sections(nested_path, nested_class, documented_paths)


def format_materials_table():
    rows = []
    for name, grade in GRADES.items():
        material = Material(name=name)
        conductivity, heat_capacity = compute_mean_properties(material)
        criteria, elements = material.criteria, grade.composition or {}
        rows.append(
            [
                ", ".join(f"`{each}`" for each in (name, *grade.aliases)),
                f"{conductivity:.1f}",
                f"{heat_capacity / grade.density_kg_m3:.0f}",
                f"{grade.density_kg_m3:g}",
                f"{grade.melting_c:g}",
                f"{criteria.ac1_c:.0f}, {criteria.ac3_c:.0f}, {criteria.martensite_start_c:.0f}"
                if criteria
                else "does not harden",
                ", ".join(f"{symbol} {value:g}" for symbol, value in elements.items() if value)
                or (f"cooling within {criteria.cooling_limit_s:g} s" if criteria else ""),
                grade.source,
            ]
        )
    property_headers = ["K, W/(m·K)", "cp, J/(kg·K)", "ρ, kg/m³", "Melting point, °C"]
    criteria_headers = ["Ac1, Ac3, martensite start, °C", "Composition in %, or criterion"]
    return format_table(["Name", *property_headers, *criteria_headers, "Source"], rows)


def format_option_row(parameter, annotation):
    """Format one argument or option. Typer's own help text changes between its versions."""
    value_type, *metadata = (
        get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    )
    info = next((item for item in metadata if isinstance(item, ParameterInfo)), None)
    if get_origin(value_type) in (Union, UnionType):
        value_type = next(member for member in get_args(value_type) if member is not NoneType)
    default, help_text = parameter.default, getattr(info, "help", None) or ""
    metavar, flag = getattr(info, "metavar", None), parameter.name.replace("_", "-")
    if isinstance(info, ArgumentInfo):
        usage = metavar or parameter.name.upper()
    else:
        declared_name = getattr(info, "default", None)
        usage = declared_name if isinstance(declared_name, str) else f"--{flag}"
        if value_type is bool:
            usage += f" / --no-{flag}" * (not isinstance(declared_name, str))
            default = "on" if default else None
        elif inspect.isclass(value_type) and issubclass(value_type, Enum):
            usage += f" {metavar or '|'.join(member.value for member in value_type)}"
        else:
            usage += f" {metavar or {int: 'N', float: 'X'}.get(value_type, 'TEXT')}"
        help_text += " May be repeated." * (get_origin(value_type) is list)
    default_text = {parameter.empty: "required", None: ""}.get(default, f"`{default}`")
    return [f"`{usage}`", default_text, help_text]


def generate_command_sections(group, prefix):
    for command in group.registered_commands:
        function = command.callback
        annotations = get_type_hints(function, include_extras=True)
        parameters = inspect.signature(function).parameters
        name = command.name or function.__name__.replace("_", "-")
        yield f"### `{prefix} {name}`\n\n{inspect.getdoc(function)}\n"
        if rows := [format_option_row(parameters[key], annotations[key]) for key in parameters]:
            yield format_table(["Argument or option", "Default", "Meaning"], rows)
    for subgroup in group.registered_groups:
        yield from generate_command_sections(subgroup.typer_instance, f"{prefix} {subgroup.name}")


def build_page():
    """Return the text of reference.md."""
    return "\n".join(
        [
            INTRODUCTION,
            *generate_settings_sections("", Scenario, {}),
            "## Study keys\n",
            *generate_settings_sections("", Study, {}),
            MATERIALS_INTRODUCTION,
            format_materials_table(),
            COMMANDS_INTRODUCTION,
            *generate_command_sections(app, "laserloop"),
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(build_page(), newline="\n")
