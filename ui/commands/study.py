"""The command `study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Force, OutputDirectory, Plugins, Report, parse_overrides, select_given
lazy from ...runtime.running import run
lazy from ...studies.runs import prepare_study
lazy from ...studies.study import get_run_scenario, study
lazy from ..outputs import run as run_output
lazy from ..outputs import study as study_output
lazy from ..saving import remove_checkpoint
lazy from .context import open_command, open_result_directory, print_note, show_progress

STUDY_FILES = ("results.csv", "groups.csv", "summary.json"), ("study.png", "draws.png")


def run_study(
    source: Annotated[
        str,
        Argument(metavar="STUDY", help="A study file, or a name from `laserloop list --studies`."),
    ],
    out: OutputDirectory = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a study key, as in seeds=5."),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Maximum number of cores to use. Default: all.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    row: Annotated[
        int | None, Option(metavar="RUN", help="Rerun only this row, and save its trace.")
    ] = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Run variations of a scenario into one table. Repeat the command to resume."""
    for option in select_given(workers=workers, scheduler=scheduler) if row is not None else ():
        print_note(f"--{option} has no effect with --row, which makes one run in this process")
    with open_command(force, [source], plugins) as outputs:
        runs, name = prepare_study(source, parse_overrides(overrides)), Path(source).stem
        if row is not None:
            scenario = get_run_scenario(runs, row)
            file_names = run_output.DATA_FILES, run_output.list_plot_files(scenario)
            with open_result_directory(
                outputs, out, f"{name}-run-{row}", report, *file_names
            ) as directory:
                directory.save_and_print(run(scenario), run_output)
            return
        resumable = (
            path for path in Path("results").glob("*") if runs.get_checkpoint_path(path).exists()
        )
        out = out or next(resumable, None)
        with open_result_directory(outputs, out, name, report, *STUDY_FILES) as directory:
            with show_progress("Running", runs.study.runs) as update_progress:
                result = study(
                    runs,
                    workers=workers,
                    scheduler=scheduler,
                    resume_in=directory.path,
                    on_progress=update_progress,
                )
            directory.save_and_print(result, study_output)
            remove_checkpoint(result, directory.path)
