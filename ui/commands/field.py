"""The command `field`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ...base.errors import InputError
from .options import (
    Force,
    OutputDirectory,
    Overrides,
    Plugins,
    Report,
    ScenarioName,
    parse_overrides,
)
lazy from ...runtime.fields import field
lazy from ..outputs import field as field_output
lazy from .context import open_command, open_result_directory


def compute_field(
    scenario: ScenarioName,
    out: OutputDirectory = None,
    time_s: Annotated[
        float | None, Option(help="Time of the maps, s. Default: the last with the laser on.")
    ] = None,
    points: Annotated[
        list[str] | None,
        Option("--point", metavar="X,Y,Z", help="A point for a thermal cycle, mm from the start."),
    ] = None,
    section_mm: Annotated[
        float | None,
        Option(help="Position along the track of the hardness map, mm. Default: the shallowest."),
    ] = None,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Run a scenario, and compute the temperature field and the hardened zone."""
    points_mm = [_parse_point(text) for text in points] if points else None
    name = f"field-{Path(scenario).stem}"
    with (
        open_command(force, [scenario], plugins) as outputs,
        open_result_directory(
            outputs, out, name, report, field_output.DATA_FILES, field_output.PLOT_FILES
        ) as directory,
    ):
        result = field(
            scenario,
            parse_overrides(overrides),
            time_s=time_s,
            points_mm=points_mm,
            section_mm=section_mm,
        )
        directory.save_and_print(result, field_output)
    raise typer.Exit(0 if result.result.passed else 1)


def _parse_point(text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--point {text}: expected x, y and depth in mm, as in 40,0,0.5") from None
    return x, y, z
