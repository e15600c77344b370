"""Terminal output, data files and report of a validation."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ...dataio.writing import write_csv, write_json
from ...identification.validation import Validation
from ..tables import Section, format_text_page, format_value
lazy from ..plots.fits import plot_overlay
lazy from ..report import Page

DATA_FILES = ("trace.csv", "summary.json")
PLOT_FILES = ("trace.png",)
MAX_PLOTTED_LOGS = 20


def format_headline(validation: Validation) -> str:
    summary = validation.summary
    text = (
        f"The open-loop error of {summary['model']} against {summary['against']} is "
        f"{summary['rms_error_k']:.3g} K rms, with a maximum of {summary['max_error_k']:.3g} K."
    )
    if summary["tolerance_k"] is None:
        return text
    verdict = "within" if validation.passed else "NOT within"
    return f"{text} That is {verdict} the tolerance of {summary['tolerance_k']:g} K rms."


def build_sections(validation: Validation) -> list[Section]:
    rows = [
        (
            format_value(step["time_s"], "s", style="g"),
            format_value(step["power_w"], "W"),
            *(
                format_value(step[f"{kind}_error_k"], "K", style=".3g")
                for kind in ("rms", "max", "mean")
            ),
        )
        for step in validation.summary["steps"]
    ]
    columns = ("time", "power", "rms", "maximum", "mean")
    return [Section("Errors by power step", columns, rows)] if rows else []


def format_summary(validation: Validation) -> str:
    return format_text_page(
        [format_headline(validation), *validation.summary["notes"]],
        validation.summary["warnings"],
        build_sections(validation),
    )


def write_data(validation: Validation, directory: Path) -> None:
    write_csv(directory / "trace.csv", validation.trace)
    write_json(directory / "summary.json", validation.summary)


def add_log_figures(page: Page, validations: Iterable[Validation]) -> None:
    """Add an overlay for each log that a model was fitted to."""
    for number, validation in enumerate(islice(validations, MAX_PLOTTED_LOGS), 1):
        name = "trace.png" if number == 1 else f"trace-{number}.png"
        caption = f"The model and {validation.summary['against']}, which it was fitted to"
        page.add_figure(name, plot_overlay(validation.trace, "reading"), caption)


def write_report(validation: Validation, directory: Path) -> None:
    summary = validation.summary
    page = Page(
        directory,
        f"Validation of {summary['model']}",
        format_headline(validation),
        summary["passed"],
    )
    page.warnings, page.sections = summary["warnings"], build_sections(validation)
    page.notes = summary["notes"]
    figure = plot_overlay(validation.trace, "reference")
    page.add_figure(
        "trace.png", figure, f"The model and {summary['against']}, under the same power"
    )
    page.write()
