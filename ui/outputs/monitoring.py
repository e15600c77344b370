"""Terminal output, data files and report of a monitored log."""

from pathlib import Path

from ...dataio.writing import write_csv, write_json
from ...identification.monitoring import Monitoring
from ..tables import Section, format_text_page
from .run import build_alarm_section, format_alarm_count, format_sensitivity
lazy from ..plots.trace import plot_loop
lazy from ..report import Page

DATA_FILES = ("trace.csv", "summary.json")
PLOT_FILES = ("trace.png",)


def format_headline(result: Monitoring) -> str:
    summary = result.summary
    verdict = format_alarm_count(summary)
    if summary["alarms"]:
        verdict += f", from {summary['alarms'][0]['time_s']:g} s"
    subject = f"{result.trace['time_s'][-1]:g} s of {summary['log']} with {summary['model']}"
    return " ".join([f"Monitored {subject}: {verdict}.", *format_sensitivity(summary)])


def build_sections(result: Monitoring) -> list[Section]:
    return [build_alarm_section(result.summary)] if result.summary["alarms"] else []


def format_summary(result: Monitoring) -> str:
    summary = result.summary
    return format_text_page(
        [format_headline(result), *summary["notes"]],
        summary["warnings"],
        build_sections(result),
    )


def write_data(result: Monitoring, directory: Path) -> None:
    write_csv(directory / "trace.csv", result.trace)
    write_json(directory / "summary.json", result.summary)


def write_report(result: Monitoring, directory: Path) -> None:
    summary = result.summary
    page = Page(directory, f"Supervision of {summary['log']}", format_headline(result))
    page.warnings, page.notes = summary["warnings"], summary["notes"]
    page.sections = build_sections(result)
    page.add_figure(
        "trace.png",
        plot_loop(result.trace, summary),
        "The log and the model's prediction",
    )
    page.settings = summary["settings"]
    page.write()
