"""Terminal output, data files and report of a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...controllers import FuzzySettings
from ...physics.hardening import Hardening
from ...plants.thermal import HasTemperatureField, ThermalPlantSettings
from ...plants.volume.plant import VolumeSettings
from ...runtime.result import Result
from ...scenarios.schema import Scenario
from ..tables import Section, format_duration, format_text_page, format_value
lazy from ...dataio.writing import write_csv, write_json
lazy from ..plots.hardening import plot_hardening
lazy from ..plots.hardness import plot_hardness
lazy from ..plots.layout import plot_layout
lazy from ..plots.surfaces import plot_control_surface
lazy from ..plots.trace import plot_trace
lazy from ..plots.viewing_area import compute_beam_view, plot_beam_view
lazy from ..report import Page

Row = dict[str, Any]
DATA_FILES = ("trace.csv", "summary.json")
PRINTED_CAUSE_COUNT, MIN_PRINTED_PROBABILITY = 4, 0.03
MAX_NAMED_FAILURES = 3


def _format_step(step: Row) -> tuple[str, ...]:
    return (
        format_value(step["time_s"], "s", style="g"),
        f"{step['from_c']:g} to {step['to_c']:g} °C",
        format_value(step["rise_s"], "s", "not reached", ".3g"),
        format_value(step["overshoot_k"], "K", style=".1f"),
        format_value(step["settling_s"], "s", "not settled"),
        format_value(step["iae_k_s"], "K·s", style=".1f"),
        format_value(step["ripple_w"], "W", style=".1f"),
    )


def _format_ramp(ramp: Row) -> tuple[str, ...]:
    return (
        f"{ramp['time_s']:g} to {ramp['end_s']:g} s",
        f"{ramp['from_c']:.0f} to {ramp['to_c']:.0f} °C",
        format_value(ramp["tracking_error_k"], "K", style=".1f"),
        format_value(ramp["max_error_k"], "K", style="+.1f"),
        format_value(ramp["iae_k_s"], "K·s", style=".1f"),
    )


def _format_fault(fault: Row, disturbances: dict[float, Row]) -> tuple[str, ...]:
    response = disturbances.get(fault["start_s"], {})
    return (
        format_value(fault["start_s"], "s", "never", "g"),
        fault["kind"],
        format_value(fault["detection_s"], "s", "not detected"),
        format_value(response.get("excursion_k"), "K", "-", "+.1f"),
        format_value(response["recovery_s"], "s", "not recovered") if response else "-",
    )


def _format_alarm(alarm: Row) -> tuple[str, ...]:
    size = format_value(alarm["size_k"], "K", "", "+.0f")
    fractions = [
        f"{alarm[key]:+.1%} of the {quantity}"
        for key, quantity in (("heat_fraction", "heat"), ("signal_fraction", "signal"))
        if alarm[key] is not None
    ]
    size += f" ({' or '.join(fractions)})" * bool(fractions)
    prefix = "during the previous alarm, " * alarm["during_alarm"]
    return (
        format_value(alarm["time_s"], "s", style="g"),
        format_value(alarm["end_s"], "s", "the end", "g"),
        format_value(alarm["onset_s"], "s", style="g"),
        f"{prefix}{alarm['symptom']}{': ' * bool(size)}{size}{_format_causes(alarm)}",
    )


def _format_causes(alarm: Row) -> str:
    """Return the most probable causes, without separating causes of equal probability."""
    probabilities = alarm["probabilities"]
    if len(probabilities) < 2:
        return "".join(f". Cause: {kind}" for kind in probabilities)
    ranked = sorted(probabilities.values(), reverse=True)
    minimum = max(ranked[:PRINTED_CAUSE_COUNT][-1], min(MIN_PRINTED_PROBABILITY, ranked[0]))
    causes = [f"{kind} {value:.0%}" for kind, value in probabilities.items() if value >= minimum]
    return f". Probable cause: {', '.join(causes)}"


def format_sensitivity(summary: Mapping[str, Any]) -> list[str]:
    """Return a line on the smallest detectable loss, if the summary has that entry."""
    sensitivity = summary.get("sensitivity")
    if not sensitivity or sensitivity["tolerance_k"] is None:
        return []
    if sensitivity["min_power_loss"] is None:
        return ["The supervisor cannot detect a loss of power: its tolerance exceeds the rise."]
    return [
        f"The supervisor detects a loss of {100 * sensitivity['min_power_loss']:.2g}% of the power "
        f"in about {sensitivity['detection_s']:.2g} s."
    ]


def format_alarm_count(summary: Mapping[str, Any]) -> str:
    count = sum(not alarm["during_alarm"] for alarm in summary["alarms"])
    return f"{count or 'no'} alarm{'' if count == 1 else 's'}"


def build_alarm_section(summary: Mapping[str, Any]) -> Section:
    rows = [_format_alarm(alarm) for alarm in summary["alarms"]]
    return Section("Alarms", ("start", "end", "estimated onset", "diagnosis"), rows)


def _format_verdict(verdict: Row) -> tuple[str, ...]:
    return (
        verdict["check"],
        format_value(verdict["limit"], style="g"),
        format_value(verdict["measured"], otherwise="never"),
        "pass" if verdict["passed"] else "FAIL",
    )


def _build_pacing_section(pacing: Row | None) -> Section:
    if not pacing:
        return Section("", (), [])
    rows = [
        (label, *map(format_duration, pacing[key].values()))
        for key, label in (("lateness_s", "lateness"), ("compute_s", "compute per tick"))
    ]
    title = f"Soft real time at {pacing['speed']:g}×: {pacing['missed_deadlines']} missed deadlines"
    return Section(title, ("", "median", "p99", "maximum"), rows)


def build_expectation_sections(summary: Mapping[str, Any]) -> list[Section]:
    """Return the table of checks, or no table if the scenario has no checks."""
    # Failed checks come first, because the terminal output truncates long tables.
    verdicts = sorted(summary["expectations"], key=lambda verdict: verdict["passed"])
    rows = [_format_verdict(verdict) for verdict in verdicts]
    return (
        [Section("Expectations", ("check", "limit", "measured", "verdict"), rows)] if rows else []
    )


def _format_failures(summary: Mapping[str, Any]) -> str:
    """Return a sentence that names the first few failed checks, or "" if none failed."""
    failures = [
        f"{check} (limit {limit}, measured {measured})"
        for check, limit, measured, verdict in map(_format_verdict, summary["expectations"])
        if verdict != "pass"
    ]
    others = (
        [f"and {len(failures) - MAX_NAMED_FAILURES} more"]
        if len(failures) > MAX_NAMED_FAILURES
        else []
    )
    return "; ".join(failures[:MAX_NAMED_FAILURES] + others) + "." * bool(failures)


def get_verdict(result: Result) -> bool | None:
    """Return whether all checks passed, or None if the scenario has no checks."""
    return result.passed if result.summary["expectations"] else None


def build_sections(summary: Mapping[str, Any]) -> list[Section]:
    """Return the tables of a run that have at least one row."""
    disturbances = {row["time_s"]: row for row in summary["metrics"]["disturbances"]}
    tables = [
        Section(
            "Set-point steps",
            ("time", "step", "rise", "overshoot", "settling", "IAE", "ripple"),
            [_format_step(step) for step in summary["metrics"]["steps"]],
        ),
        Section(
            "Set-point ramps",
            ("time", "ramp", "rms error", "maximum error", "IAE"),
            [_format_ramp(ramp) for ramp in summary["metrics"].get("ramps", ())],
        ),
        Section(
            "Faults",
            ("time", "kind", "detected after", "excursion", "recovery"),
            [_format_fault(fault, disturbances) for fault in summary["faults"]],
        ),
        build_alarm_section(summary),
        _build_pacing_section(summary.get("pacing")),
        *build_expectation_sections(summary),
    ]
    return [table for table in tables if table.rows]


def build_hardening_sections(result: Result) -> list[Section]:
    runs = {"": result} | ({"At constant power: ": result.baseline} if result.baseline else {})
    return [
        _build_zone_section(
            f"{prefix}Estimated zones along the track".capitalize(), run.hardening.summary()
        )
        for prefix, run in runs.items()
        if run.hardening
    ]


def _build_zone_section(title: str, hardening: Row) -> Section:
    rows = [
        (
            key.removesuffix("_mm").replace("heat_", "heat-").replace("_", " "),
            *(format_value(size, "mm", style=".3g") for size in sizes.values()),
        )
        for key, sizes in hardening.items()
        if key.endswith("_mm") and (sizes["max"] or key.startswith("hardened"))
    ]
    if values_hv := hardening.get("surface_hardness_hv"):
        cells = (format_value(value, "HV", style=".0f") for value in values_hv.values())
        rows.append(("surface hardness", *cells))
    if not hardening["hardens"]:
        rows.append(("hardened zone", "none: this material does not harden", "", ""))
    rows.append(
        ("margin to melting", format_value(hardening["melt_margin_k"], "K", style=".0f"), "", "")
    )
    return Section(title, ("", "minimum", "median", "maximum"), rows)


def format_headline(result: Result) -> str:
    scenario, summary = result.scenario, result.summary
    driver = summary.get("driven_by", f"{scenario.controller.kind} controller")
    text = (
        f"Simulated {result.trace['time_s'][-1]:g} s: {driver}, "
        f"{scenario.plant.kind} plant, maximum {summary['metrics']['max_temperature_c']:.0f} °C "
        f"at the viewing spot, {format_alarm_count(summary)}."
    )
    if baseline := summary.get("baseline"):
        text += (
            f" At a constant {scenario.baseline_power_w:g} W it reaches "
            f"{baseline['metrics']['max_temperature_c']:.0f} °C"
            f"{', and the surface melts' if baseline['melting'] else ''}."
        )
    return text


def format_summary(result: Result) -> str:
    lines = [*filter(None, [result.scenario.title]), format_headline(result)]
    lines += format_sensitivity(result.summary)
    return format_text_page(lines, result.summary["warnings"], build_sections(result.summary))


def write_data(result: Result, directory: Path, include_trace: bool = True) -> None:
    if include_trace:
        write_csv(directory / "trace.csv", result.trace)
    write_json(directory / "summary.json", result.summary)


def list_plot_files(scenario: Scenario) -> list[str]:
    """Return the names of the images that `write_report` saves for a run of `scenario`."""
    is_saved = {
        "trace.png": True,
        "surface.png": isinstance(scenario.controller, FuzzySettings),
        "hardening.png": isinstance(scenario.plant, HasTemperatureField),
        "hardness.png": isinstance(scenario.plant, HasTemperatureField)
        and scenario.plant.material.steel is not None,
    }
    return [name for name in is_saved if is_saved[name]]


def add_hardness_figure(page: Page, hardening: Hardening, section_mm: float | None = None) -> None:
    """Add the plots of hardness, if the material is a steel with a composition."""
    if hardening.criteria.steel:
        caption = "Predicted hardness in a section, and along the track"
        page.add_figure("hardness.png", plot_hardness(hardening, section_mm), caption)


def write_report(result: Result, directory: Path) -> None:
    build_page(result, directory).write()


def build_page(result: Result, directory: Path) -> Page:
    scenario, plant = result.scenario, result.scenario.plant
    headline = f"{_format_failures(result.summary)} {format_headline(result)}".strip()
    page = Page(directory, scenario.title or "laserloop run", headline)
    page.warnings = result.summary["warnings"]
    page.notes = format_sensitivity(result.summary)
    page.passed = get_verdict(result)
    page.add_figure("trace.png", plot_trace(result), "Temperature, power and residual against time")
    if hardening := result.hardening:
        zones = plot_hardening(hardening, result.baseline.hardening if result.baseline else None)
        page.add_figure("hardening.png", zones, hardening.format_criteria())
        add_hardness_figure(page, hardening)
    if isinstance(plant, VolumeSettings):
        layout = plot_layout(plant, result.trace, compute_beam_view(plant, scenario.pyrometer))
        page.add_figure(None, layout, "The part, the beam's path and the viewing area")
    elif isinstance(plant, ThermalPlantSettings):
        view = plot_beam_view(compute_beam_view(plant, scenario.pyrometer))
        page.add_figure(None, view, "Where the sensor measures, relative to the beam")
    if isinstance(scenario.controller, FuzzySettings):
        surface = plot_control_surface(scenario.controller)
        page.add_figure("surface.png", surface, "The fuzzy controller's surface")
    page.sections = build_sections(result.summary) + build_hardening_sections(result)
    page.facts = plant.format_description()
    page.settings = result.summary["scenario"]
    return page
