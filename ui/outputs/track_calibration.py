"""Terminal output, data files and report of a calibration on sections."""

import math
from pathlib import Path

from ...dataio.writing import write_csv
from ...identification.track_calibration import TrackCalibration
from ..tables import Section, format_text_page
from .calibration import build_estimate_section, write_summary
lazy from ..plots.tracks import plot_track_fit
lazy from ..report import Page


def format_headline(calibration: TrackCalibration) -> str:
    errors = (f"{mm:.2g} mm in {name}" for name, mm in calibration.leave_one_out_mm.items())
    return f"A track that is left out of the fit is predicted to {' and '.join(errors)} (rms)."


def build_sections(calibration: TrackCalibration) -> list[Section]:
    rows: list[tuple[str, ...]] = []
    for index in range(len(calibration.tracks["depth_mm"])):
        track = {key: values[index] for key, values in calibration.tracks.items()}
        has_power = not math.isnan(track["power_w"])
        setting = f"{track['power_w']:g} W" if has_power else f"{track['setpoint_c']:g} °C"
        sizes = (
            "" if math.isnan(mm := track[f"{prefix}{name}_mm"]) else f"{mm:.2f}"
            for name in ("depth", "width")
            for prefix in ("", "fitted_", "left_out_")
        )
        peak = f"{track['peak_c']:.0f} °C{' (melted)' * bool(track['melted'])}"
        rows.append((str(index + 1), setting, f"{track['feed_mm_s']:.4g} mm/s", *sizes, peak))
    columns = ("", "setting", "feed", "depth", "fit", "left out", "width", "fit", "left out")
    return [build_estimate_section(calibration), Section("Tracks (mm)", (*columns, "peak"), rows)]


def format_summary(calibration: TrackCalibration) -> str:
    lines = [format_headline(calibration), *calibration.notes]
    return format_text_page(lines, calibration.warnings, build_sections(calibration))


def write_data(calibration: TrackCalibration, directory: Path) -> None:
    write_csv(directory / "tracks.csv", calibration.tracks)
    write_summary(calibration, directory, leave_one_out_mm=calibration.leave_one_out_mm)


def write_report(calibration: TrackCalibration, directory: Path) -> None:
    page = Page(directory, "Calibration on sections", format_headline(calibration))
    caption = "The simulated hardened zone of each track against the measured one"
    page.add_figure("tracks.png", plot_track_fit(calibration.tracks), caption)
    page.sections, page.notes = build_sections(calibration), calibration.notes
    page.warnings, page.settings = calibration.warnings, calibration.scenario.dump_all()
    page.write()
