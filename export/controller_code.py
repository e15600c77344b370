"""The source files of a scenario's control computer, in C99 or Structured Text."""

import math
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..base.errors import InputError
from ..base.units import MAX_TEMPERATURE_C, ZERO_CELSIUS_K
from ..dataio.writing import write_csv
from ..plants.volume.plant import VolumeSettings
from ..runtime.resolution import ResolvedScenario
from ..runtime.simulation import build_control_computer
from ..scenarios.plugins import is_plugin
from ..sim.computer import ControlComputer
from ..sim.surface import HasSurface
from ..supervision.residual import Status
from .codegen import c99, structured_text
from .codegen.nodes import Storage, Unit, Variable
from .codegen.printer import Printer
from .codegen.source import TranslationError
from .codegen.translator import translate_block
from .vectors import TOLERANCE_W, simulate_vectors

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def step(
    computer: ControlComputer, setpoint_c: float, measured_c: float, position_mm: float
) -> float:
    """Run one tick, and return the command in W. A program's set-point takes precedence."""
    # One invalid argument would stay in the controller's integrator for the rest of the part.
    signals, valid_setpoint_c = computer.signals, setpoint_c
    if math.isnan(setpoint_c) or not -ZERO_CELSIUS_K <= setpoint_c <= MAX_TEMPERATURE_C:
        valid_setpoint_c = signals.setpoint_c if signals.tick else signals.setpoints.values[0]
    valid_position_mm = signals.position_mm if math.isnan(position_mm) else position_mm
    return computer.step(valid_setpoint_c, measured_c, valid_position_mm)


def get_alarm(computer: ControlComputer) -> bool:
    """Return whether the supervisor's alarm is raised."""
    return computer.signals.alarm > 0


def get_status(computer: Any) -> int:
    """Return the supervisor's status, whose values are listed at the top of this file."""
    return int(computer.supervisor.status)


def is_tripped(computer: ControlComputer) -> bool:
    """Return whether the supervisor has shut the laser down. Only initialisation resets that."""
    return computer.supervisor.is_tripped


_ENTRY_POINTS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (step, get_alarm, get_status, is_tripped)
}


def write_c(scenario: ResolvedScenario, directory: Path) -> None:
    printer = _translate_computer(scenario, c99.CPrinter)
    vectors = simulate_vectors(scenario)
    rows = zip(*(values.tolist() for values in vectors.values()), strict=True)
    context = {
        "header": c99.format_comment(_format_header(scenario, printer.unit)),
        "rows": [", ".join(map(c99.format_literal, row)) for row in rows],
    }
    _write_files(directory, ("controller.h", "controller.c", "self_test.c"), printer, context)
    write_csv(directory / "test_vectors.csv", vectors)


def write_structured_text(scenario: ResolvedScenario, directory: Path) -> None:
    printer = _translate_computer(scenario, structured_text.StructuredTextPrinter)
    vectors = simulate_vectors(scenario)
    columns = [
        Variable(name, type(values.item(0)), Storage.CONSTANT, values, values.shape)
        for name, values in vectors.items()
    ]
    context = {
        "header": structured_text.format_comment(_format_header(scenario, printer.unit)),
        "columns": columns,
        "tick_count": len(vectors["alarm"]),
        "language": structured_text,
    }
    _write_files(directory, ("controller.st", "self_test.st"), printer, context)
    write_csv(directory / "test_vectors.csv", vectors)


def _write_files(
    directory: Path, names: tuple[str, ...], printer: Printer, context: dict[str, Any]
) -> None:
    for name in names:
        template = _TEMPLATES.get_template(f"{name}.jinja")
        text = template.render(context, printer=printer, tolerance_w=TOLERANCE_W)
        (directory / name).write_text(text, encoding="utf-8")


def _translate_computer(scenario: ResolvedScenario, printer_class: type[Printer]) -> Printer:
    _require_exportable(scenario)
    computer = build_control_computer(scenario)
    try:
        unit = translate_block(computer, _ENTRY_POINTS, printer_class.native_operations)
    except TranslationError as error:
        location = getattr(error, "__notes__", ["a component"])[0]
        raise InputError(
            f"{location}: {error} cannot be exported; rewrite it as scalar arithmetic, or use a "
            "built-in kind"
        ) from None
    return printer_class(unit)


def _require_exportable(scenario: ResolvedScenario) -> None:
    controller, model = scenario.controller, scenario.supervisor_plant
    if is_plugin(controller):
        raise InputError(
            f'controller.kind = "{controller.kind}" is a Python plug-in, which cannot be exported; '
            'use the kind "pid", "fuzzy", "mrac" or "mpc"'
        )
    if is_plugin(model):
        raise InputError(
            f'the supervisor\'s model is the Python plug-in "{model.kind}", which cannot be '
            "exported; fit a model with `laserloop train`, and set supervisor.model to its file"
        )
    is_volume = isinstance(model, VolumeSettings)
    views_area = isinstance(model, HasSurface) and not scenario.pyrometer.views_point
    if (is_volume or views_area) and not scenario.supervisor.is_recorded:
        name = "the volume plant" if is_volume else "the plant with the pyrometer's viewing area"
        raise InputError(
            f"the supervisor's model is {name}, which is too large for a PLC; set "
            'supervisor.model = "recorded", as with --set supervisor.model=recorded'
        )


def _format_header(scenario: ResolvedScenario, unit: Unit) -> str:
    variables = chain(unit.constants, *unit.state.values())
    return _TEMPLATES.get_template("header.txt.jinja").render(
        scenario=scenario,
        title=" ".join(scenario.title.split()),
        version=__version__,
        statuses=Status,
        memory_kb=math.ceil(sum(8 * math.prod(each.shape) for each in variables) / 1000),
    )
