"""Terminal output, data files and report of a calibration."""

from pathlib import Path

from ...dataio.writing import write_json
from ...identification.calibration import Calibration
from ...identification.track_calibration import TrackCalibration
from ...scenarios.summary import SUMMARY_HEADER
from ..tables import Section, format_text_page
from .validation import add_log_figures
lazy from ..report import Page


def format_headline(calibration: Calibration) -> str:
    errors = (
        f"{validation.summary['rms_error_k']:.3g} K rms against {validation.summary['against']}"
        for validation in calibration.validations
    )
    value, low, high = calibration.estimates["absorptivity"]
    return (
        f"The absorptivity is {value:.3g} (95% interval: {low:.3g} to {high:.3g}). On the data "
        f"that it was fitted to, the plant's open-loop error is {', '.join(errors)}. That "
        f"includes noise of about {calibration.estimates['noise_k'][0]:.2g} K."
    )


def build_estimate_section(calibration: Calibration | TrackCalibration) -> Section:
    rows = [
        (key, f"{value:.4g}", f"{low:.4g} to {high:.4g}")
        for key, (value, low, high) in calibration.estimates.items()
    ]
    return Section("Estimates", ("parameter", "value", "95% interval"), list(rows))


def format_summary(calibration: Calibration) -> str:
    return format_text_page(
        [format_headline(calibration), *calibration.notes],
        calibration.warnings,
        [build_estimate_section(calibration)],
    )


def write_data(calibration: Calibration, directory: Path) -> None:
    write_summary(calibration, directory)


def write_summary(
    calibration: Calibration | TrackCalibration, directory: Path, **entries: object
) -> None:
    estimates = {
        key: dict(zip(("value", "low", "high"), bounds, strict=True))
        for key, bounds in calibration.estimates.items()
    }
    summary = {
        **SUMMARY_HEADER,
        "estimates": estimates,
        **entries,
        "notes": calibration.notes,
        "warnings": calibration.warnings,
        "scenario": calibration.scenario.dump_all(),
    }
    write_json(directory / "summary.json", summary)


def write_report(calibration: Calibration, directory: Path) -> None:
    page = Page(directory, "Calibration of the plant", format_headline(calibration))
    add_log_figures(page, calibration.validations)
    page.sections, page.notes = [build_estimate_section(calibration)], calibration.notes
    page.warnings, page.settings = calibration.warnings, calibration.scenario.dump_all()
    page.write()
