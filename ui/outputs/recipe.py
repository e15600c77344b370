"""Terminal output, data files and report of a recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...dataio.writing import write_csv, write_json
from ...design.recipe.planning import Recipe
from ...design.recipe.solution import COMPARISONS
from ...runtime.resolution import resolve_scenario
from ...scenarios.loading import format_scenario
from ..tables import Section, format_text_page
lazy from ..plots.recipe import plot_depths, plot_program, plot_window
lazy from ..report import Page

QUANTITY_FORMATS = frozendict(
    hardened_depth_mm="depth {:.3f} mm",
    hardened_width_mm="width {:.1f} mm",
    surface_hardness_hv="surface {:.0f} HV",
    melt_margin_k="melt margin {:.0f} K",
)
MINIMUM_FORMATS = frozendict(
    min_hardness_hv="a surface of {:g} HV", min_width_mm="a width of {:g} mm"
)


def _format_absorptivity(factor: float) -> str:
    return "nominal" if factor == 1 else f"{factor - 1:+.0%}"


def _format_run(label: str, run: Mapping[str, Any], target_mm: float) -> tuple[str, ...]:
    low_mm, high_mm = (run["hardened_depth_mm"][key] for key in ("min", "max"))
    return (
        label,
        f"{low_mm:.3f} to {high_mm:.3f} mm",
        f"{low_mm / target_mm - 1:+.1%} to {high_mm / target_mm - 1:+.1%}",
        f"{run['hardened_width_mm']['min']:.1f} mm",
        f"{run['surface_hardness_hv']['min']:.0f} HV" if "surface_hardness_hv" in run else "",
        f"{run['melt_margin_k']:.0f} K",
        f"{run['max_power_w']:.0f} W",
    )


def _format_violation(violation: Mapping[str, Any]) -> tuple[str, ...]:
    return (
        f"{violation['start_mm']:.1f} to {violation['end_mm']:.1f} mm",
        _format_absorptivity(violation["absorptivity_factor"]),
        QUANTITY_FORMATS[violation["quantity"]].format(violation["worst"]),
        violation["explanation"],
    )


def _build_sections(summary: Mapping[str, Any]) -> list[Section]:
    runs = {
        f"recipe, {_format_absorptivity(run['absorptivity_factor'])}": run
        for run in summary["verification"]
    } | {name.replace("_", " "): summary[name] for name in COMPARISONS if name in summary}
    target_mm = summary["requirement"]["depth_mm"]
    sections = [
        Section(
            "Where the requirement is not met",
            ("position", "absorptivity", "worst", "cause"),
            [_format_violation(violation) for violation in summary["violations"]],
        ),
        Section(
            "Where the depth depends on the absorptivity",
            ("position", "absorptivity", "worst", "cause"),
            [_format_violation(violation) for violation in summary["uncontrolled"]],
        ),
        Section(
            "Closed-loop verification by absorptivity, and the alternatives",
            ("", "depth", "deviation", "min. width", "min. surface", "melt margin", "max. power"),
            [_format_run(label, run, target_mm) for label, run in runs.items()],
        ),
    ]
    return [section for section in sections if section.rows]


def _format_requirement(summary: Mapping[str, Any]) -> str:
    requirement, (start_mm, end_mm) = summary["requirement"], summary["treated_mm"]
    depth = f"a depth of {requirement['depth_mm']:g} mm ± {requirement['tolerance_percent']:g}%"
    minima = [
        text.format(requirement[k]) for k, text in MINIMUM_FORMATS.items() if k in requirement
    ]
    others = f", with at least {' and '.join(minima)}," * bool(minima)
    return f"{depth}{others} from {start_mm:.0f} to {end_mm:.0f} mm of the path"


def _format_headline(recipe: Recipe) -> str:
    summary, requirement = recipe.summary, _format_requirement(recipe.summary)
    program = f"{summary['row_count']} rows, and a cycle time of {summary['cycle_time_s']:g} s"
    if not summary["verified"]:
        return (
            f"Interrupted, and NOT verified: {requirement}. The best program so far has {program}."
        )
    if recipe.passed:
        exception = ", except in holds if the absorptivity is not nominal" * bool(
            summary["uncontrolled"]
        )
        return f"Met in simulation{exception}: {requirement}. The program has {program}."
    return f"NOT met everywhere: {requirement}. The best program found has {program}."


def _list_warnings(summary: Mapping[str, Any]) -> list[str]:
    return [
        f"The supervisor raises an alarm at {_format_absorptivity(run['absorptivity_factor'])} "
        "absorptivity."
        for run in summary["verification"]
        if run["has_alarm"]
    ]


def format_summary(recipe: Recipe) -> str:
    lines = [*filter(None, [recipe.scenario.title]), _format_headline(recipe)]
    return format_text_page(lines, _list_warnings(recipe.summary), _build_sections(recipe.summary))


def write_data(recipe: Recipe, directory: Path) -> None:
    (directory / "recipe.toml").write_text(format_scenario(recipe.scenario))
    write_csv(directory / "program.csv", recipe.table)
    write_json(directory / "summary.json", recipe.summary)


def write_report(recipe: Recipe, directory: Path) -> None:
    scenario, summary = recipe.scenario, recipe.summary
    page = Page(directory, scenario.title or "laserloop recipe", _format_headline(recipe))
    page.passed, page.warnings = recipe.passed, _list_warnings(summary)
    page.notes = [summary["criteria"]]
    if recipe.profiles:
        page.add_figure("depth.png", plot_depths(recipe), "Hardened depth along the track")
    page.add_figure("program.png", plot_program(recipe), "Each marker is a row of program.csv")
    if summary["verified"]:
        caption = "Process window of a straight track on the plain section, in steady state"
        page.add_figure("window.png", plot_window(recipe), caption)
    page.sections = _build_sections(summary)
    page.facts = resolve_scenario(scenario).plant.format_description()
    page.settings = summary["scenario"]
    page.write()
