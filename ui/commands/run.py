"""The commands `run`, `list` and `new`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
lazy from threadpoolctl import threadpool_limits

from ...base.errors import LaserloopError, OutputConflictError
from .options import (
    Force,
    OutputDirectory,
    Overrides,
    Plugins,
    Report,
    ScenarioName,
    parse_overrides,
)
lazy from ...base.files import read_text, read_toml, translate_write_errors
lazy from ...jit import delegate_compilation, notify_on_compilation
lazy from ...runtime.resolution import resolve_scenario
lazy from ...runtime.session import Session
lazy from ...runtime.simulation import SupervisedLoop
lazy from ...scenarios.bundled import list_bundled_scenarios, locate_file
lazy from ...scenarios.loading import format_scenario, load
lazy from ...studies.bundled import list_bundled_studies
lazy from ..outputs import run as run_output
lazy from ..streaming import stop_on_signal, stream_session
lazy from ..worker import start_task
lazy from .context import ResultDirectory, open_command, open_result_directory

Speed = Annotated[
    float | None,
    typer.Option(metavar="FACTOR", help="Pace the run at this multiple of real time."),
]
EXIT_STOPPED = 130
"""The exit status of a run that was stopped before its checks could be evaluated."""
STARTER_PATH = Path(__file__).parents[1] / "templates" / "starter.toml"


def run_scenario(
    scenario: ScenarioName,
    out: OutputDirectory = None,
    overrides: Overrides = None,
    report: Report = True,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Pace the run in soft real time.")
    ] = False,
    speed: Speed = None,
    live: Annotated[
        bool, typer.Option("--live", help="Show the run in real time, in an interactive window.")
    ] = False,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Run a scenario and evaluate its checks."""
    with (
        open_command(force, [scenario], plugins) as outputs,
        notify_on_compilation(_delegate_loop_compilation),
    ):
        speed = 1 if speed is None and (realtime or live) else speed
        settings = load(scenario, parse_overrides(overrides))
        data_files = [*run_output.DATA_FILES, *(["replay.toml"] if live else [])]
        plot_files = run_output.list_plot_files(settings)
        with open_result_directory(
            outputs, out, Path(scenario).stem, report, data_files, plot_files
        ) as directory:
            session = Session(resolve_scenario(settings), speed)
            with stop_on_signal(session):
                if speed and not live:
                    print(
                        "Running in real time. Ctrl-C stops the run and saves it.", file=sys.stderr
                    )
                partial_trace = stream_session(session, directory.path, live)
                finalize_run(session, partial_trace, directory, write_replay=live)


def _delegate_loop_compilation() -> None:
    """Give the worker the loop, which is half of what a first run compiles."""
    delegate_compilation(SupervisedLoop, "run", start_task)


def finalize_run(
    session: Session,
    partial_trace: Path | None,
    directory: ResultDirectory,
    write_replay: bool = False,
) -> None:
    """Save and print the result of `session`, then exit with the status for its verdict.

    `partial_trace` holds the complete streamed trace. It becomes trace.csv only if saving succeeds.
    """
    result = session.result()
    streamed_files = {"trace.csv": partial_trace} if partial_trace else {}
    try:
        with directory.outputs.stage_files(
            directory.path, is_result=True, extra_files=streamed_files
        ) as staging_directory:
            # The worker draws the page's plots while this process writes the data. It occupies a
            # core, for which the threads of a matrix product would wait.
            with threadpool_limits(1):
                page = (
                    run_output.build_page(result, staging_directory) if directory.report else None
                )
            if write_replay:
                (staging_directory / "replay.toml").write_text(
                    format_scenario(result.scenario), encoding="utf-8"
                )
            run_output.write_data(result, staging_directory, include_trace=not partial_trace)
            if page:
                page.write()
    except LaserloopError as error:
        if partial_trace:
            error.add_note(f"The complete trace is in {partial_trace}.")
        raise
    print(run_output.format_summary(result), directory.location_line, sep="\n")
    if write_replay:
        print(f"To repeat it: laserloop run {directory.path / 'replay.toml'}")
    if "stopped_s" in result.summary and session.scenario.expect.get_checks():
        raise typer.Exit(EXIT_STOPPED)
    raise typer.Exit(0 if result.passed else 1)


def list_bundled(
    studies: Annotated[bool, typer.Option("--studies", help="List the studies instead.")] = False,
) -> None:
    """List the bundled scenarios or studies."""
    paths = list_bundled_studies() if studies else list_bundled_scenarios()
    width = max(map(len, paths))
    for name, path in paths.items():
        print(f"{name:{width}}  {read_toml(path)['title']}")


def create_scenario(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The scenario file to create.")],
    like: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Copy this bundled scenario or study instead."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite FILE if it exists.")] = False,
) -> None:
    """Write a commented scenario template."""
    bundled = list_bundled_scenarios() | list_bundled_studies()
    text = read_text(locate_file(like, bundled) if like else STARTER_PATH)
    # The file is the user's from the start, so it gets no manifest entry.
    with translate_write_errors(file):
        if file.exists(follow_symlinks=False) and not force:
            raise OutputConflictError(
                f"{file}: exists already; choose another name, or pass --force to overwrite it"
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_text(text, encoding="utf-8")
    command = "study" if like in list_bundled_studies() else "run"
    print(f"Wrote {file}. Run it with: laserloop {command} {file}")
