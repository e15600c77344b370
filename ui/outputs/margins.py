"""The text summary, data files and report of a linear analysis."""

from pathlib import Path
from typing import Any

import numpy as np

from ...dataio.writing import write_csv, write_json
from ...design.linear import Linearisation
from ...design.margins import LoopResponse
from ...scenarios.summary import SUMMARY_HEADER
from ..tables import Section, format_text_page, format_value
lazy from ..plots.frequency import plot_bode, plot_nyquist
lazy from ..report import Page

MAX_ROBUST_SENSITIVITY = 2

POINT_COLUMNS = frozendict(
    time_s="time (s)",
    temperature_c="temperature (°C)",
    feed_mm_s="feed (mm/s)",
    relative_gain="relative gain",
    gain_margin="gain margin",
    peak_sensitivity="sensitivity",
    stable="stable",
)


def _summarise_point(loop: LoopResponse) -> dict[str, Any]:
    point = loop.point
    return {
        "time_s": point.time_s,
        "temperature_c": point.temperature_c,
        "feed_mm_s": point.feed_mm_s,
        "relative_gain": point.gain * point.controller_gain,
        **loop.margins,
    }


def format_headline(analysis: Linearisation) -> str:
    gain, peak = analysis.margins["gain_margin"], analysis.margins["peak_sensitivity"]
    if not analysis.worst_loop.is_stable:
        remedy = f"; its stability limit is {gain:.3g} times its gain" if gain else ""
        verdict = f"The loop is UNSTABLE{remedy}"
    elif analysis.worst_loop.has_limit_cycle:
        verdict = "The loop is UNSTABLE for large signals: it has a limit cycle"
    else:
        quality = "but not robust" if peak > MAX_ROBUST_SENSITIVITY else "and robust"
        verdict = (
            f"For small signals the loop is stable {quality}: its peak sensitivity is {peak:.3g}, "
            f"and the usual limit is {MAX_ROBUST_SENSITIVITY}"
        )
    if len(analysis.loops) == 1:
        return f"{verdict}."
    point = analysis.worst_loop.point
    return (
        f"{verdict}. The worst of {len(analysis.loops)} operating points is at "
        f"{point.time_s:g} s and {point.temperature_c:.0f} °C."
    )


def _build_sections(analysis: Linearisation) -> list[Section]:
    margins = dict(analysis.margins)
    if not analysis.worst_loop.is_stable:  # the distance from −1 is then no margin
        margins["peak_sensitivity"] = None
    missing = "unlimited" if margins["stable"] else "none"
    rows: list[tuple[str, ...]] = [
        (name, format_value(margins[key], unit, missing), format_value(hz, "Hz", ""))
        for name, key, unit, hz in (
            ("gain margin", "gain_margin", "times", margins["gain_margin_at_hz"]),
            ("phase margin", "phase_margin_deg", "degrees", margins["crossover_hz"]),
            ("delay margin", "delay_margin_s", "s", None),
            ("peak sensitivity", "peak_sensitivity", "", None),
        )
    ]
    sections = [Section("Margins", ("", "value", "frequency"), rows)]
    if len(analysis.loops) > 1:
        points = map(_summarise_point, analysis.loops)
        rows = [tuple(format_value(point[key]) for key in POINT_COLUMNS) for point in points]
        sections.append(Section("Operating points", tuple(POINT_COLUMNS.values()), rows))
    return sections


def format_summary(analysis: Linearisation) -> str:
    return format_text_page(
        [format_headline(analysis)], analysis.warnings, _build_sections(analysis)
    )


def write_data(analysis: Linearisation, output_directory: Path) -> None:
    frequency_hz, values = analysis.response
    phase_deg = np.degrees(analysis.worst_loop.phase)
    write_csv(
        output_directory / "response.csv",
        {"frequency_hz": frequency_hz, "gain": np.abs(values), "phase_deg": phase_deg},
    )
    summary = {
        **SUMMARY_HEADER,
        "scenario": analysis.scenario.dump_all(),
        **analysis.margins,
        "operating_points": [_summarise_point(loop) for loop in analysis.loops],
        "warnings": analysis.warnings,
    }
    write_json(output_directory / "summary.json", summary)


def write_report(analysis: Linearisation, output_directory: Path) -> None:
    page = Page(
        output_directory,
        analysis.scenario.title or "Margins",
        format_headline(analysis),
        passed=None if analysis.margins["stable"] else False,
        leading=0,
        warnings=analysis.warnings,
        sections=_build_sections(analysis),
        settings=analysis.scenario.dump_all(),
    )
    page.add_figure("bode.png", plot_bode(analysis), "Bode plot at the worst operating point")
    page.add_figure("nyquist.png", plot_nyquist(analysis), "Nyquist plot of the open loop")
    page.write()
