"""Generate api.md from the NumPy-style docstrings of the public API: python docs/api.py"""

import inspect
import re
from annotationlib import Format
from functools import cached_property
from pathlib import Path
from textwrap import dedent

import laserloop
from laserloop.physics.hardening import Hardening
from laserloop.sim.process_model import ProcessModel

INTRODUCTION = """\
# Python API

The public functions and classes of [`laserloop`](#laserloop),
[`laserloop.metallurgy`](#laserloopmetallurgy), [`laserloop.fuzzy`](#laserloopfuzzy) and
[`laserloop.crater`](#laserloopcrater). [Scenarios](scenarios.md#from-python) has an
introduction, and the [reference](reference.md) lists the keys of a `Scenario`.
`python docs/api.py` generates this page from the docstrings.
"""
MODULES = (laserloop, laserloop.metallurgy, laserloop.fuzzy, laserloop.crater)
INDIRECT_CLASSES = {laserloop: (Hardening, ProcessModel)}
"""Classes that users receive as an attribute or as a plug-in's argument."""

SECTION_HEADER = re.compile(r"^([A-Z][\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)((?:\n .*|\n$)*)", re.MULTILINE)
NAMED_SECTIONS = ("Parameters", "Attributes")


def parse_docstring(member):
    """Return the text before the first section, and the text of each section by title."""
    description, *parts = SECTION_HEADER.split(inspect.getdoc(member) or "")
    return description.strip(), dict(zip(parts[::2], parts[1::2], strict=True))


def parse_entries(section):
    """Return the unindented lines of `section`, each with the indented text below it."""
    return [(header, dedent(body).strip()) for header, body in ENTRY.findall(section)]


def get_entry_names(header):
    """Return the names in a header such as `min_c, max_c : float`."""
    return header.partition(" : ")[0].split(", ")


def is_from_laserloop(member):
    return getattr(member, "__module__", "").startswith("laserloop.")


def find_functions(module):
    members = (getattr(module, name) for name in sorted(module.__all__))
    return list(filter(inspect.isfunction, members))


def find_classes(module):
    """Return the classes that `module` exports, or that its functions return."""
    candidates = [
        *(getattr(module, name) for name in module.__all__),
        *(inspect.get_annotations(function)["return"] for function in find_functions(module)),
        *INDIRECT_CLASSES.get(module, ()),
    ]
    classes = {cls for cls in candidates if inspect.isclass(cls) and is_from_laserloop(cls)}
    return sorted(classes, key=lambda cls: cls.__name__)


def get_members(cls):
    """Return the members without a leading underscore that `cls` defines or inherits."""
    return {
        name: member
        for base in filter(is_from_laserloop, reversed(cls.__mro__))
        for name, member in vars(base).items()
        if not name.startswith("_")
    }


def find_methods(cls):
    members = (getattr(member, "__func__", member) for member in get_members(cls).values())
    return list(filter(inspect.isfunction, members))


def is_public_method(method):
    """Return whether the docstring has a section. That of an internal method is one sentence."""
    return bool(parse_docstring(method)[1])


def get_parameters(function):
    """Return the parameters of a function or a constructor, without `self` and annotations."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    return [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name not in ("self", "cls")
    ]


def format_call(name, function):
    return f"`{name}{inspect.Signature(get_parameters(function))}`"


def join_lines(text):
    return " ".join(text.split())


def format_entry(header, body, is_named):
    """Format one entry as a list item. The keywords under a `**` parameter are a nested list."""
    names = ", ".join(f"`{name}`" for name in get_entry_names(header))
    if header.startswith("**") and re.match(r"[\w, ]+( : .*)?\n +\S", body):
        items = (format_entry(*entry, is_named) for entry in parse_entries(body))
        return "\n  ".join([f"- {names}:", *items])
    value_type = header.partition(" : ")[2]
    label = f"{names} ({value_type})" if value_type else names if is_named else f"`{header}`"
    return f"- {label}: {join_lines(body)}" if body else f"- {label}"


def format_section(title, section):
    """Format a section as a list, or on one line if it is a single return value or exception."""
    if title not in (*NAMED_SECTIONS, "Returns", "Raises"):
        return f"**{title}**\n\n{section.strip()}\n"
    items = [format_entry(*entry, title in NAMED_SECTIONS) for entry in parse_entries(section)]
    if title in NAMED_SECTIONS:
        return "\n".join(items) + "\n"
    if len(items) == 1:
        return f"{title} {items[0].removeprefix('- ')}\n"
    return f"{title}:\n\n" + "\n".join(items) + "\n"


def generate_function_text(name, function, heading):
    description, sections = parse_docstring(function)
    yield f"{heading} `{name}`\n\n{format_call(name, function)}\n\n{description}\n"
    yield from (format_section(title, section) for title, section in sections.items())


def generate_class_text(cls):
    description, sections = parse_docstring(cls)
    yield f"### `{cls.__name__}`\n"
    if "Parameters" in sections:
        yield f"{format_call(cls.__name__, cls)}\n"
    yield f"{description}\n"
    properties = "".join(
        f"{name}\n    {join_lines(summary)}\n"
        for name, member in get_members(cls).items()
        if isinstance(member, property | cached_property)
        and (summary := parse_docstring(member)[0])
    )
    attributes = f"{sections.pop('Attributes', '')}\n{properties}".strip()
    yield from (format_section(title, section) for title, section in sections.items())
    if attributes:
        yield f"Attributes:\n\n{format_section('Attributes', attributes)}"
    for method in filter(is_public_method, find_methods(cls)):
        yield from generate_function_text(f"{cls.__name__}.{method.__name__}", method, "####")


def format_index(functions):
    """Return a table that links to each function, with the first line of its docstring."""
    rows = (
        f"| [`{name}`](#{name.replace('.', '')}) | {parse_docstring(function)[0].splitlines()[0]} |"
        for name, function in functions.items()
    )
    return "\n".join(["| Function | Purpose |", "| --- | --- |", *rows, ""])


def build_page():
    """Return the text of api.md."""
    blocks = [INTRODUCTION]
    for module in MODULES:
        blocks.append(f"## `{module.__name__}`\n\n{parse_docstring(module)[0]}\n")
        prefix = "" if module is laserloop else f"{module.__name__.removeprefix('laserloop.')}."
        functions = {prefix + function.__name__: function for function in find_functions(module)}
        blocks.append(format_index(functions))
        for name, function in functions.items():
            blocks += generate_function_text(name, function, "###")
        for cls in find_classes(module):
            blocks += generate_class_text(cls)
    return "\n".join(blocks)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(build_page(), newline="\n")
