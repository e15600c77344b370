"""The text summary, data files and report of a study."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ...dataio.writing import write_csv, write_json
from ...scenarios.metric_registry import METRICS
from ...scenarios.summary import SUMMARY_HEADER
from ...studies.schema import OPTIONAL_METRICS
from ...studies.statistics import Estimate
from ...studies.study import Group, StudyResult, select_rows
from ..tables import Section, format_text_page
lazy from ..plots.study import plot_draws, plot_groups
lazy from ..report import Page

MAIN_METRICS = (
    "hardened_depth_mm",
    "min_hardness_hv",
    "melt_margin_k",
    "iae_k_s",
    "settling_s",
    "overshoot_k",
    "ripple_w",
    "detection_s",
    "max_temperature_c",
)
COUNTED_METRICS = frozendict(
    passed=("The checks pass", True),
    detected=("Every fault is detected", True),
    melted=("The surface melts", False),
)
"""The phrase for each rate in the headline, and whether it appears with a count of 0."""

MAX_DEFAULT_METRICS, MAX_LISTED_ERRORS = 6, 5
CSV_CHUNK_ROWS = 20_000


def _select_metrics(result: StudyResult) -> list[str]:
    """Return the metrics to print and plot: those in `show`, or the first `MAIN_METRICS`."""
    requested = dict.fromkeys(result.runs.study.show)
    names = [name for name in requested or MAIN_METRICS if name in result.metrics]
    return names if requested else names[:MAX_DEFAULT_METRICS]


def _format_headline(result: StudyResult) -> str:
    failed_count = sum(map(bool, result.errors))
    failures = f", of which {failed_count:,} failed" if failed_count else ""
    sentences = [f"{len(result.errors):,} simulated runs{failures}."]
    for name, (phrase, is_always_shown) in COUNTED_METRICS.items():
        values = result.metrics.get(name, np.empty(0))
        count, total = np.count_nonzero(values == 1), np.count_nonzero(~np.isnan(values))
        if count or (total and is_always_shown):
            sentences.append(f"{phrase} in {count:,} of {total:,}.")
    return " ".join(sentences + _compare_cases(result))


def _compare_cases(result: StudyResult) -> list[str]:
    """Return a sentence on the case with the lowest median IAE at most grid points."""
    cases = result.runs.study.cases
    if len(cases) < 2 or "iae_k_s" not in _select_metrics(result):
        return []
    values = [group.estimates["iae_k_s"].value for group in result.groups]
    medians = np.reshape(values, (len(cases), -1))
    if np.isnan(medians).any():
        return []
    is_lowest = medians == medians.min(axis=0)
    counts = np.count_nonzero(is_lowest, axis=1)
    labels = ", ".join(repr(cases[index].label) for index in np.flatnonzero(counts == counts.max()))
    extent = f" at {counts.max()} of {medians.shape[1]} grid points" * (medians.shape[1] > 1)
    return [f"The median IAE is lowest for {labels}{extent}."]


def _collect_warnings(result: StudyResult) -> list[str]:
    """Return the most frequent errors, and the entries of `show` and `measure` with no effect."""
    study = result.runs.study
    warnings = [
        f"{count:,} failed, the first being run {result.errors.index(error)}: {error}"
        for error, count in Counter(filter(None, result.errors)).most_common(MAX_LISTED_ERRORS)
    ]
    if not result.metrics:
        return warnings
    for group in dict.fromkeys(study.measure):
        if result.metrics.keys().isdisjoint(OPTIONAL_METRICS[group]):
            warnings.append(f"measure: {group} has no effect, because it applies to no run.")
    for name in dict.fromkeys(study.show):
        if name not in result.metrics:
            groups = [group for group, names in OPTIONAL_METRICS.items() if name in names]
            is_measured = set(groups) <= set(study.measure)
            cause = "applies to no run" if is_measured else f'requires measure = ["{groups[0]}"]'
            warnings.append(f"show: {name} is omitted, because it {cause}.")
    return warnings


def _format_estimate(name: str, estimate: Estimate) -> str:
    def format_number(value: float) -> str:
        if math.isinf(value):
            return "never" if value > 0 else "−∞"
        return (
            f"{value:.0%}"
            if name in METRICS and METRICS[name].is_rate
            else f"{float(f'{value:.3g}'):g}"
        )

    if math.isnan(estimate.value):
        return "-"
    if math.isnan(estimate.low) or estimate.low == estimate.high:
        return format_number(estimate.value)
    return "{} ({} to {})".format(*map(format_number, estimate))


def _build_section(title: str, groups: list[Group], names: list[str]) -> list[Section]:
    """Return a table of the metrics `names` in `groups`, or no table if none has a value."""
    names = [name for name in names if name in groups[0].estimates]
    if all(math.isnan(group.estimates[name].value) for group in groups for name in names):
        return []
    rows = [
        (
            *map(str, group.keys.values()),
            *(_format_estimate(name, group.estimates[name]) for name in names),
        )
        for group in groups
    ]
    return [Section(title, (*groups[0].keys, *names), rows)]


def _build_sections(result: StudyResult) -> list[Section]:
    names = _select_metrics(result)
    sections = _build_section("Medians and rates, with 95% intervals", result.groups, names)
    if result.differences:
        title = f"Paired differences from {result.runs.study.cases[0].label}"
        sections += _build_section(title, result.differences, names)
    return sections


def format_summary(result: StudyResult) -> str:
    lines = [*filter(None, [result.runs.study.title]), _format_headline(result)]
    return format_text_page(lines, _collect_warnings(result), _build_sections(result)[:1])


def write_data(result: StudyResult, output_directory: Path) -> None:
    run_count = len(result.errors)
    with (output_directory / "results.csv").open("wb") as file:
        for start in range(0, run_count, CSV_CHUNK_ROWS):
            rows = select_rows(result, np.arange(start, min(start + CSV_CHUNK_ROWS, run_count)))
            write_csv(file, rows | {"error": rows["error"].tolist()}, header=start == 0)
    groups = result.groups
    columns: dict[str, Any] = {
        key: np.array([group.keys[key] for group in groups]) for key in groups[0].keys
    }
    for name in result.metrics:
        estimates = np.array([group.estimates[name] for group in groups])
        columns |= zip((name, f"{name}_low", f"{name}_high"), estimates.T, strict=True)
    write_csv(output_directory / "groups.csv", columns)
    summary = {
        **SUMMARY_HEADER,
        "data": "simulated",
        "study": result.runs.study.model_dump(mode="json", exclude_none=True, fallback=str),
        "cases": result.runs.case_tables,
        "runs": len(result.errors),
        "failed": sum(map(bool, result.errors)),
    }
    write_json(output_directory / "summary.json", summary)


def write_report(result: StudyResult, output_directory: Path) -> None:
    study = result.runs.study
    page = Page(output_directory, study.title or "laserloop study", _format_headline(result))
    page.warnings, page.sections = _collect_warnings(result), _build_sections(result)
    if names := _select_metrics(result):
        if study.cases or study.grid or not study.draw:
            caption = (
                "Medians and rates, with their 95% intervals; a triangle at the top means never"
            )
            page.add_figure("study.png", plot_groups(result, names), caption)
        if study.draw:
            caption = "The metrics of each run against its drawn values"
            page.add_figure("draws.png", plot_draws(result, names), caption)
    if study.tune:
        labels = [case.label for case in study.cases] or ["controller"]
        page.facts = {
            f"Tuned: {label}": ", ".join(
                f"{key} = {value}"
                for key, value in table["controller"].items()
                if key != "setpoint_c"
            )
            for label, table in zip(labels, result.runs.case_tables, strict=True)
        }
    page.write()
