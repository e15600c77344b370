"""The commands `margins`, `tune` and `recipe`."""

import signal
from copy import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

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
lazy from ...design.linear import linearise
lazy from ...design.recipe.planning import RecipeInterrupt, plan_recipe
lazy from ...design.tuning import tune
lazy from ..outputs import margins as margins_output
lazy from ..outputs import recipe as recipe_output
lazy from ..outputs import tuning as tuning_output
lazy from .context import (
    open_command,
    open_result_directory,
    reserve_output_file,
    show_progress,
    write_scenario,
)

MARGINS_FILES = ("response.csv", "summary.json"), ("bode.png", "nyquist.png")
RECIPE_FILES = (
    ("recipe.toml", "program.csv", "summary.json"),
    ("depth.png", "program.png", "window.png"),
)


def compute_margins(
    scenario: ScenarioName,
    out: OutputDirectory = None,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Compute the loop's gain, phase and delay margins, with Bode and Nyquist plots."""
    name = f"margins-{Path(scenario).stem}"
    with (
        open_command(force, [scenario], plugins) as outputs,
        open_result_directory(outputs, out, name, report, *MARGINS_FILES) as directory,
    ):
        directory.save_and_print(linearise(scenario, parse_overrides(overrides)), margins_output)


def tune_controller(
    scenarios: Annotated[
        list[str],
        Argument(
            metavar="SCENARIO...", help="The scenarios to tune the first one's controller on."
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The tuned scenario to write.")],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY[=LOW:HIGH]", help="A controller key to tune. Default: its gains."),
    ] = None,
    max_overshoot_k: Annotated[
        float | None,
        Option(
            help="Limit on the overshoot, K. Default: the scenario's, or 2.5% of the rise and at "
            "most half the margin to melting."
        ),
    ] = None,
    max_ripple_w: Annotated[
        float | None,
        Option(help="Ripple limit, W rms. Default: the scenario's, or 1.5% of the maximum power."),
    ] = None,
    max_sensitivity: Annotated[float, Option(help="Limit on the peak sensitivity.")] = 1.7,
    evaluations: Annotated[int, Option(help="Number of parameter sets to evaluate.")] = 600,
    span_k: Annotated[
        float | None,
        Option(
            min=1e-3,
            max=1e6,
            help="Input span for the proportional band in percent, K. Default: the pyrometer's.",
        ),
    ] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Optimise a controller subject to limits. The exit status is 1 if a limit is violated."""
    with open_command(force, scenarios, plugins) as outputs:
        reserve_output_file(outputs, out, ".toml")
        with show_progress("Tuning", evaluations) as update_progress:
            tuning = tune(
                scenarios,
                parse_overrides(overrides),
                on_evaluation=update_progress,
                vary=dict(map(_parse_range, vary or ())),
                max_overshoot_k=max_overshoot_k,
                max_ripple_w=max_ripple_w,
                max_sensitivity=max_sensitivity,
                evaluations=evaluations,
            )
        write_scenario(outputs, out, tuning.scenario)
    print(tuning_output.format_summary(tuning, span_k), f"Scenario: {out}", sep="\n")
    raise typer.Exit(0 if tuning.passed else 1)


def create_recipe(
    scenario: ScenarioName,
    depth_mm: Annotated[float, Option(help="Required depth at the hardness limit, mm.")],
    out: OutputDirectory = None,
    tolerance_percent: Annotated[float, Option(help="Tolerance on the depth, ± %.")] = 3,
    min_melt_margin_k: Annotated[float, Option(help="Minimum margin to melting, K.")] = 50,
    feed_mm_s: Annotated[
        str | None,
        Option(
            metavar="LOW:HIGH",
            help="Range of the feed, for the shortest cycle time. Default: the scenario's feed.",
        ),
    ] = None,
    max_rows: Annotated[int, Option(help="Maximum number of rows of the program.")] = 50,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Find and verify a program for a required depth. The exit status is 1 if it is not met."""
    feed_range: Any = None if feed_mm_s is None else feed_mm_s.split(":")
    if feed_range is not None and len(feed_range) != 2:
        raise InputError(f"--feed-mm-s {feed_mm_s}: expected LOW:HIGH, as in 5:20")
    name = f"recipe-{Path(scenario).stem}"
    with (
        open_command(force, [scenario], plugins) as outputs,
        open_result_directory(outputs, out, name, report, *RECIPE_FILES) as directory,
    ):
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with show_progress("Recipe:", 100) as update_progress:
                recipe = plan_recipe(
                    scenario,
                    parse_overrides(overrides),
                    depth_mm=depth_mm,
                    tolerance_percent=tolerance_percent,
                    min_melt_margin_k=min_melt_margin_k,
                    feed_mm_s=feed_range,
                    max_rows=max_rows,
                    on_progress=update_progress,
                )
        except RecipeInterrupt as interrupt:
            recipe = interrupt.recipe
        finally:
            signal.signal(signal.SIGTERM, previous_handler)
        try:
            directory.save_and_print(recipe, recipe_output)
        except KeyboardInterrupt:  # the report's process window takes several seconds
            replace(directory, report=False).save_and_print(recipe, recipe_output)
    raise typer.Exit(130 if not recipe.summary["verified"] else 0 if recipe.passed else 1)


def _parse_range(text: str) -> tuple[str, Any]:
    key, _, bounds = text.partition("=")
    if bounds and bounds.count(":") != 1:
        raise InputError(f"--vary {text}: expected KEY or KEY=LOW:HIGH, as in kd=0:0.1")
    return key.removeprefix("controller."), bounds.split(":") if bounds else None
