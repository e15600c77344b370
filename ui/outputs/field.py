"""Terminal output, data files and report of a temperature field."""

from pathlib import Path

import numpy as np

from ...dataio.writing import write_csv, write_json
from ...runtime.fields import Field
from ..tables import format_text_page
from .run import (
    add_hardness_figure,
    build_expectation_sections,
    build_hardening_sections,
    format_headline,
    get_verdict,
)
lazy from ..plots import fields
lazy from ..plots.hardening import plot_hardening
lazy from ..plots.hardness import plot_transformation
lazy from ..report import Page

DATA_FILES = ("field.npz", "cycles.csv", "hardening.csv", "trace.csv", "summary.json")
PLOT_FILES = (
    "maps.png",
    "hardening.png",
    "hardness.png",
    "cycles.png",
    "transformation.png",
    "beam.png",
    "spot.gif",
)


def format_summary(field: Field) -> str:
    result = field.result
    text = format_text_page(
        [format_headline(result)], result.summary["warnings"], build_hardening_sections(result)
    )
    checks = format_text_page([], [], build_expectation_sections(result.summary))
    return f"{text}\n{field.hardening.format_criteria()}\n{checks}"


def write_data(field: Field, directory: Path) -> None:
    (x, y, z), (time_s, cycles_c), sections = field.axes_mm, field.cycles, field.hardening.sections
    np.savez(
        directory / "field.npz",
        time_s=field.time_s,
        x_mm=x,
        y_mm=y,
        z_mm=z,
        temperature_c=field.temperature_c,
        section_position_mm=1e3 * sections.stations,
        section_y_mm=1e3 * sections.y,
        section_z_mm=1e3 * sections.z,
        peak_c=sections.peak_c,
        cooling_s=sections.cooling_s,
        hardness_hv=sections.hardness_hv,
    )
    names = [f"x{x:g}_y{y:g}_z{z:g}_c" for x, y, z in field.points_mm]
    write_csv(
        directory / "cycles.csv", {"time_s": time_s} | dict(zip(names, cycles_c.T, strict=True))
    )
    write_csv(directory / "hardening.csv", field.hardening.along)
    write_csv(directory / "trace.csv", field.result.trace)
    write_json(
        directory / "summary.json", field.result.summary | {"hardening": field.hardening.summary()}
    )


def write_report(field: Field, directory: Path) -> None:
    result, baseline = field.result, field.result.baseline
    page = Page(directory, result.scenario.title or "Temperature field", format_headline(result))
    page.passed, page.warnings = get_verdict(result), result.summary["warnings"]
    page.sections = build_expectation_sections(result.summary) + build_hardening_sections(result)
    page.add_figure("maps.png", fields.plot_maps(field), "Temperatures around the beam")
    zones = plot_hardening(field.hardening, baseline.hardening if baseline else None)
    page.add_figure("hardening.png", zones, field.hardening.format_criteria())
    add_hardness_figure(page, field.hardening, field.section_mm)
    page.add_figure(
        "cycles.png", fields.plot_cycles(field), "Thermal cycles of points fixed in the part"
    )
    if steel := field.hardening.criteria.steel:
        time_s, cycles_c = field.cycles
        labels = [f"({x:g}, {y:g}, {z:g}) mm" for x, y, z in field.points_mm]
        cycles = dict(zip(labels, cycles_c.T, strict=True))
        caption = "Cooling until the end of the run, over the model's continuous-cooling diagram"
        page.add_figure("transformation.png", plot_transformation(steel, time_s, cycles), caption)
    page.add_figure("beam.png", fields.plot_beam(field), "The beam")
    fields.save_animation(field, directory / "spot.gif")
    page.embed_image((directory / "spot.gif").read_bytes(), "gif", "The surface around the beam")
    page.facts, page.settings = field.plant.format_description(), result.summary["scenario"]
    page.write()
