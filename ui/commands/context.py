"""What commands do around their work: loading plug-ins, reserving outputs, showing progress."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from ...base.errors import InputError, LaserloopError
from ...base.files import create_output_directory
from ...base.outputs import OutputManager
lazy from ...jit import notify_on_compilation
lazy from ...scenarios.loading import format_scenario
lazy from ...scenarios.plugin_loading import load_file
lazy from ...scenarios.schema import Scenario
lazy from ..saving import OutputModule, ResultWriter


@dataclass(frozen=True)
class ResultDirectory:
    """Where a command saves its result, and whether it writes a report."""

    path: Path
    outputs: OutputManager
    report: bool

    @property
    def location_line(self) -> str:
        return f"Results: {self.path / 'report.html' if self.report else self.path}"

    def save_and_print(self, result: Any, module: OutputModule) -> None:
        ResultWriter(module).write_result(result, self.path, self.outputs, self.report)
        print(module.format_summary(result), self.location_line, sep="\n")


def create_output_manager(
    force: bool, input_paths: Iterable[str | Path | None] = ()
) -> OutputManager:
    """`input_paths` are the command's arguments. Files that they refer to are added when read."""
    outputs = OutputManager(force, "--force")
    outputs.add_inputs(*(Path(path) for path in input_paths if path))
    return outputs


@contextmanager
def open_command(
    force: bool, input_paths: Iterable[str | Path | None] = (), plugins: list[Path] | None = None
) -> Iterator[OutputManager]:
    """Load `plugins`, and yield the manager through which the command writes its outputs."""
    plugins = plugins or []
    outputs = create_output_manager(force, [*input_paths, *plugins])
    with (
        outputs.observe_inputs(),
        notify_on_compilation(_print_compilation_notice),
        _translate_plugin_errors(plugins),
    ):
        for plugin in plugins:
            load_file(plugin)
        yield outputs


@contextmanager
def open_result_directory(
    outputs: OutputManager,
    out: Path | None,
    default_name: str,
    report: bool,
    data_files: Sequence[str],
    plot_files: Sequence[str],
) -> Iterator[ResultDirectory]:
    """Reserve the result's files in `out`, or create a new directory under results/."""
    if out:
        outputs.reserve_files(out, *data_files, *(["report.html", *plot_files] if report else []))
        yield ResultDirectory(out, outputs, report)
        return
    if outputs.force:
        print_note("--force has no effect without --out")
    with create_output_directory(Path("results", default_name)) as path:
        yield ResultDirectory(path, outputs, report)


def reserve_output_file(
    outputs: OutputManager, path: Path, suffix: str, option: str = "--out"
) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"{option} {path}: expected a file name ending in {suffix}")
    outputs.reserve_files(path.parent, path.name)


def write_scenario(outputs: OutputManager, path: Path, scenario: Scenario) -> None:
    outputs.write_text(path, format_scenario(scenario))


@contextmanager
def open_report_directory(out: Path, label: str) -> Iterator[Path]:
    """Yield a staging directory for the report on the file `out`, in a new directory next to it."""
    with (
        create_output_directory(out.with_name(f"{out.stem}-{label}")) as directory,
        OutputManager().stage_files(directory, is_result=True) as staging_directory,
    ):
        yield staging_directory
    print(f"Report: {directory / 'report.html'}")


def save_report(result: Any, module: OutputModule, out: Path, label: str) -> None:
    with open_report_directory(out, label) as staging_directory:
        module.write_report(result, staging_directory)
        module.write_data(result, staging_directory)


def print_note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


@contextmanager
def show_progress(label: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Show a progress bar on a terminal. Yield a callback that takes a count and optional text."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(label, total=total)
        yield lambda completed_count, detail="": progress.update(
            task, completed=completed_count, description=f"{label} {detail}"
        )


def _print_compilation_notice() -> None:
    print("Compiling. Built-in components are cached for later runs.", file=sys.stderr)


@contextmanager
def _translate_plugin_errors(plugins: list[Path]) -> Iterator[None]:
    """Convert an exception raised in one of `plugins` into an InputError with its file and line."""
    try:
        yield
    except LaserloopError:
        raise
    except Exception as error:
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        if not (plugin_frames := [frame for frame in frames if frame[0] in map(str, plugins)]):
            raise
        file, line_number = plugin_frames[-1]
        raise InputError(f"{file}, line {line_number}: {type(error).__name__}: {error}") from None
