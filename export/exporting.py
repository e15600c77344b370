"""`export_scenario`: a scenario's controller or plant, for use in other tools."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.errors import InputError, suggest_choice
from ..base.outputs import OutputManager
from ..runtime.resolution import ResolvedScenario, resolve_scenario
from ..scenarios.loading import ScenarioSource, load
lazy from .controller_code import write_c, write_structured_text
lazy from .fmu import write_fmu

FILE_NAMES = frozendict(
    c=("controller.c", "controller.h", "self_test.c", "test_vectors.csv"),
    st=("controller.st", "self_test.st", "test_vectors.csv"),
    fmu=("plant.fmu",),
)


def export_scenario(
    scenario: ScenarioSource,
    format: str,
    output_directory: str | PathLike[str],
    changes: Mapping[str, Any] | None = None,
    *,
    force: bool = False,
) -> list[Path]:
    """Export the control computer as source code, or the plant as an FMU.

    Parameters
    ----------
    scenario
        A bundled name, a path, a dictionary of scenario keys, or a `Scenario`.
    format
        "c" for C99, "st" for IEC 61131-3 Structured Text, or "fmu".
    output_directory
        The directory for the files. It is created if necessary.
    changes
        New values by dotted key, such as ``{"supervisor.response": "shutdown"}``.
    force
        Also overwrite files that laserloop did not write, or that were modified since.

    Returns
    -------
    list of Path
        The files that were written.

    Raises
    ------
    InputError
        If a component cannot be exported. The message names it, and an alternative.
    """
    outputs = OutputManager(force)
    with outputs.observe_inputs():
        resolved = resolve_scenario(load(scenario, changes))
    return write_export(resolved, format, Path(output_directory), outputs)


def write_export(
    scenario: ResolvedScenario, format: str, directory: Path, outputs: OutputManager
) -> list[Path]:
    """Write all files of `format` to `directory`, or none, and return their paths."""
    if (key := str(format).lower()) not in FILE_NAMES:
        raise InputError(f"format: {format!r} is unknown; {suggest_choice(key, FILE_NAMES)}")
    outputs.reserve_files(directory, *FILE_NAMES[key])
    write_files = write_fmu if key == "fmu" else write_c if key == "c" else write_structured_text
    with outputs.stage_files(directory, is_result=False) as staging_directory:
        write_files(scenario, staging_directory)
    return [directory / name for name in FILE_NAMES[key]]
