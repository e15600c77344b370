"""Plots of the estimated zones, along the track and across it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from ...base.arrays import Array
from ...base.units import MM
from .style import (
    INK,
    MODEL,
    READ,
    TRUE,
    Plot,
    add_legend,
    choose_contour_levels,
    plot_curve,
    plot_heat_map,
    set_labels,
    style_axes,
    take_figure,
)
lazy from ...physics.hardening import Hardening

COLOURS = {"heat_affected": READ, "hardened": MODEL, "melted": TRUE}


type _Columns = dict[str, Array]


class _CriticalSection(NamedTuple):
    """A map of the peak temperature, and a finer one of its heated part with the zones."""

    title: str
    y_mm: Array
    z_mm: Array
    peak_c: Array
    zone_y_mm: Array
    zone_z_mm: Array
    zone_excesses: dict[str, Array]
    """[z, y], positive inside each zone."""


def plot_hardening(hardening: Hardening, baseline: Hardening | None = None) -> Plot:
    """Plot peak temperature, depth and width along the track, and the critical section."""
    return partial(
        _draw_hardening,
        hardening.along,
        baseline.along if baseline else {},
        hardening.criteria.melting_c,
        _compute_critical_section(hardening),
    )


def create_hardening_figure() -> Figure:
    figure = Figure(figsize=(9.4, 6.6))
    # A layout engine would double the time to draw the figure.
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.08, top=0.91, wspace=0.32, hspace=0.42)
    panels = figure.subplot_mosaic([["peak", "depth"], ["section", "width"]])
    for name, axes in panels.items():
        axes.locator_params(nbins=6)
        if name != "section":
            label = "Peak temperature (°C)" if name == "peak" else f"Estimated {name} (mm)"
            set_labels(axes, "Position along the track (mm)", label)
            style_axes(axes)
    set_labels(panels["section"], "Distance across the track (mm)", "Depth (mm)")
    return figure


def _draw_hardening(
    along: _Columns, baseline: _Columns, melting_c: float, section: _CriticalSection | None
) -> Figure:
    figure = take_figure(create_hardening_figure)
    panels = {str(axes.get_label()): axes for axes in figure.axes}
    zones = [zone for zone in COLOURS if (along.get(f"{zone}_depth_mm", np.zeros(1)) > 0).any()]
    position_mm = along["position_mm"]
    marker = "o" * (len(position_mm) < 3)

    plot_curve(panels["peak"], position_mm, along["peak_c"], color=INK, label="peak", marker=marker)
    if math.isfinite(melting_c):
        panels["peak"].axhline(melting_c, color=TRUE, linestyle=":", label="melting")
    for size in ("depth", "width"):
        for zone in zones:
            style = {"color": COLOURS[zone], "label": zone.replace("_", "-"), "marker": marker}
            plot_curve(panels[size], position_mm, along[f"{zone}_{size}_mm"], **style)

    columns = {"peak": "peak_c", "depth": "hardened_depth_mm", "width": "hardened_width_mm"}
    for name, column in columns.items():
        axes = panels[name]
        if column in baseline:
            colour = INK if name == "peak" else MODEL
            style = {"color": colour, "label": "at constant power", "linestyle": "--"}
            plot_curve(axes, baseline["position_mm"], baseline[column], **style)
        if name != "peak":
            axes.set_ylim(bottom=0)
        if axes.lines:
            add_legend(axes, columns=2)
    if section:
        _draw_critical_section(figure, panels["section"], section)
    else:
        panels["section"].remove()
    return figure


def _compute_critical_section(hardening: Hardening) -> _CriticalSection | None:
    section = hardening.compute_sections(np.array([hardening.find_critical_station()]))
    if np.isnan(peak_c := section.peak_c[0]).all():
        return None
    rise_k = peak_c - np.nanmin(peak_c)
    y_indices, z_indices = np.nonzero(rise_k >= 0.25 * np.nanmax(rise_k))
    low, high = section.y.take([y_indices.min() - 1, y_indices.max() + 1], mode="clip")
    max_depth = section.z[max(z_indices.max(), 1)]
    view = section.resample_grid(np.linspace(low, high, 300), np.linspace(0, max_depth, 150))
    zones = hardening.criteria.classify_points(view.cycles)
    subject = "Shallowest" if hardening.criteria.hardening else "Hottest"
    return _CriticalSection(
        f"{subject} section, at {section.stations[0] / MM:.4g} mm",
        section.y / MM,
        section.z / MM,
        peak_c,
        view.y / MM,
        view.z / MM,
        {name: np.nan_to_num(zone.excess[0].T, nan=-1) for name, zone in zones.items()},
    )


def _draw_critical_section(figure: Figure, axes: Axes, section: _CriticalSection) -> None:
    levels = choose_contour_levels(section.peak_c)
    heat_map = plot_heat_map(axes, section.y_mm, section.z_mm, section.peak_c, levels)
    figure.colorbar(heat_map, label="Peak temperature (°C)", ticks=MaxNLocator(7))
    y_mm, z_mm = section.zone_y_mm, section.zone_z_mm
    for name, excess in section.zone_excesses.items():
        if excess.max() > 0:
            axes.contour(y_mm, z_mm, excess, [0], colors=COLOURS[name])
    axes.set(xlim=y_mm[[0, -1]], ylim=z_mm[[-1, 0]], title=section.title)
