"""The `laserloop` command. Exit status: 0 on success, 1 if a check failed, 2 after an error."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from typing import Annotated

import typer
from typer.models import CommandInfo, TyperInfo

from .. import __version__
from ..base.errors import LaserloopError
from .commands import crater, design, export, field, models, monitor, paper, run, serve, study
lazy from .plots.hardening import create_hardening_figure
lazy from .plots.style import prepare_figures
lazy from .plots.trace import create_trace_figure
lazy from .worker import open_worker, start_task

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run_scenario)
app.command("list")(run.list_bundled)
app.command("new")(run.create_scenario)
app.command("field")(field.compute_field)
app.command("train")(models.train_model)
app.command("calibrate")(models.calibrate_plant)
app.command("validate")(models.validate_model)
app.command("monitor")(monitor.monitor_log)
app.command("plan")(models.plan_test)
app.command("margins")(design.compute_margins)
app.command("tune")(design.tune_controller)
app.command("recipe")(design.create_recipe)
app.command("study")(study.run_study)
app.command("export")(export.export_scenario)
app.command("serve")(serve.serve_scenario)
app.command("paper")(paper.reproduce_papers)
app.add_typer(crater.app, name="crater")


def _show_version(requested: bool) -> None:
    if requested:
        print(f"laserloop {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Simulate the control loop of a laser surface heat treatment.

    Try: laserloop run power-loss
    """


def _select_commands(arguments: list[str]) -> typer.Typer:
    """Return `app` with only the description of each command that `arguments` do not name.

    Building the parameters of every command would take a sixth of `--help`.
    """
    selection = copy(app)
    selection.registered_commands = [
        command
        if command.name in arguments
        else CommandInfo(command.name, callback=lambda: None, help=command.callback.__doc__)
        for command in app.registered_commands
    ]
    selection.registered_groups = [
        group if group.name in arguments else _remove_commands(group)
        for group in app.registered_groups
    ]
    return selection


def _remove_commands(group: TyperInfo) -> TyperInfo:
    group = copy(group)
    group.typer_instance = copy(group.typer_instance)
    if group.typer_instance:
        group.typer_instance.registered_commands = []
    return group


def _skip_final_collection() -> None:
    """Skip the collection at exit, unless a plug-in may have an unclosed file."""
    plugins = sys.modules.get("laserloop.scenarios.plugin_loading")
    if not (plugins and plugins.registered):
        gc.freeze()


def _substitute_option_name(message: str, arguments: list[str]) -> str:
    """If `message` starts with a Python parameter given as an option, name that option instead."""
    if match := re.match(r"[a-z_]+(?=: | (must|is|has|requires) )", message):
        option = "--" + match[0].replace("_", "-")
        if option in (argument.partition("=")[0] for argument in arguments):
            return option + message[match.end() :]
    return message


def _prepare_run_figures() -> None:
    prepare_figures(create_trace_figure, create_hardening_figure)


@contextmanager
def _prepare_process(arguments: list[str]) -> Iterator[None]:
    """Make the settings that suit a process that runs only this command."""
    # Collections during the imports and at exit would take 40% of a short run.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # idle threads would spin for 0.1 s
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # finding them reads every package
    is_run = arguments[:1] == ["run"]
    with open_worker() if is_run else nullcontext():
        if is_run and "--no-report" not in arguments:
            start_task(_prepare_run_figures)  # before parsing, since drawing ends last
        yield


def main(arguments: list[str] | None = None) -> None:
    """Run a command: that of the process, or `arguments` on behalf of another program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console's encoding may lack the degree sign
    command_line = sys.argv[1:] if arguments is None else arguments
    try:
        with _prepare_process(command_line) if arguments is None else nullcontext():
            _select_commands(command_line)(arguments, prog_name="laserloop")
    except LaserloopError as error:
        message = _substitute_option_name(str(error), command_line)
        print(f"error: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(2)
