"""The command `export`."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from ...base.errors import InputError
from .options import Force, OutputDirectory, Overrides, Plugins, ScenarioName, parse_overrides
lazy from ...base.files import create_output_directory
lazy from ...design.linear import linearise
lazy from ...export.exporting import write_export
lazy from ...runtime.resolution import resolve_scenario
lazy from ...scenarios.loading import load
lazy from ..outputs import margins as margins_output
lazy from .context import open_command, print_note


def export_scenario(
    scenario: ScenarioName,
    format: Annotated[
        str,
        Option(
            metavar="c|st|fmu",
            help="C99 or Structured Text of the control computer, or an FMU of the plant.",
        ),
    ],
    out: OutputDirectory = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Export the controller and the supervisor for a PLC, or the plant for other tools."""
    if force and not out:
        print_note("--force has no effect without --out")
    default_directory = Path("results", f"export-{Path(scenario).stem}")
    with open_command(force, [scenario], plugins) as outputs:
        settings = load(scenario, parse_overrides(overrides))
        resolved = resolve_scenario(settings)
        with nullcontext(out) if out else create_output_directory(default_directory) as directory:
            paths = write_export(resolved, format, directory, outputs)
    warnings = resolved.get_warnings()
    if format.lower() != "fmu":
        with suppress(InputError):  # there is no feedback loop
            analysis = linearise(settings)
            print(margins_output.format_headline(analysis))
            warnings = analysis.warnings
    for warning in warnings:
        print_note(warning)
    print(*(f"Wrote {path}" for path in paths), sep="\n")
