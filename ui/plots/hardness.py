"""Plots of a steel's hardness, and of thermal cycles over its transformation diagram."""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator

from ...base.arrays import Array, Mask
from ...base.units import MM
from .style import (
    FAULT,
    INK,
    MODEL,
    NO_METAL,
    POWER,
    READ,
    TRUE,
    Plot,
    add_legend,
    plot_curve,
    set_labels,
    style_axes,
)
lazy from ...physics.hardening import Hardening, Sections
lazy from ...physics.steel import Steel
lazy from ...physics.thermal_cycles import ThermalCycles
lazy from ...physics.transformation import compute_cooling_diagram
lazy from ...physics.zones import HardnessZone

MAX_LABELLED_ZONES, MAX_CYCLES = 4, 10


class _Profile(NamedTuple):
    """The surface hardness on a line, and where it is below the limit although it was treated."""

    positions_mm: Array
    hardness_hv: Array
    is_soft: Mask


class _DepthProfile(NamedTuple):
    label: str
    colour: str
    hardness_hv: Array
    hardened_depth_mm: float


class _Section(NamedTuple):
    across: _Profile
    z_mm: Array
    hardness_hv: Array
    """[z, y]"""
    depth_profiles: list[_DepthProfile]


def plot_hardness(hardening: Hardening, section_mm: float | None = None) -> Plot:
    """Plot the hardness in a section, by default the critical one, and along the track."""
    limit_hv = hardening.criteria.hardness_limit_hv
    position_mm, surface_hv = (hardening.along[k] for k in ("position_mm", "surface_hardness_hv"))
    is_treated = np.zeros(len(position_mm), dtype=bool)
    is_treated[hardening.treated_indices] = True
    along = _Profile(position_mm, surface_hv, is_treated & (surface_hv < limit_hv))
    station = hardening.find_critical_station() if section_mm is None else MM * section_mm
    cycles = hardening.compute_sections(np.array([station]))
    section = None
    if not np.isnan(cycles.peak_c).all():
        section = _measure_section(cycles, hardening.criteria.ac1_c, limit_hv)
    return partial(_draw_hardness, along, section, cycles.stations[0] / MM, limit_hv)


def _measure_section(section: Sections, ac1_c: float, limit_hv: float) -> _Section:
    view = _crop_section(section, ac1_c)
    surface_hv, z = view.hardness_hv[0, :, 0], view.z
    is_hard = surface_hv >= limit_hv
    is_enclosed = np.logical_or.accumulate(is_hard) & np.logical_or.accumulate(is_hard[::-1])[::-1]
    is_soft = is_enclosed & (surface_hv < limit_hv)

    solid_y = section.y[np.isfinite(section.peak_c[0, :, 0])]
    centre_y = solid_y[np.abs(solid_y).argmin()]  # the centre line may be over a hole
    centre = "centre line" if abs(centre_y) < 1e-9 else f"at {centre_y / MM:.3g} mm"
    lines, profiles = [(centre, MODEL, centre_y)], []
    if is_soft.any():
        lines.append(("soft zone", FAULT, view.y[is_soft][surface_hv[is_soft].argmin()]))
    for name, colour, y in lines:
        cycles = ThermalCycles(section.resample_grid(np.array([y]), z).cycles.values[0])
        if (is_solid := np.isfinite(cycles.peak_c[0]))[0]:
            depth_mm = HardnessZone(cycles, limit_hv).measure_depths(z, z[is_solid][-1])[0] / MM
            label = f"{name}: {depth_mm:.3g} mm"
            profiles.append(_DepthProfile(label, colour, cycles.hardness_hv[0], depth_mm))
    across = _Profile(view.y / MM, surface_hv, is_soft)
    return _Section(across, z / MM, view.hardness_hv[0].T, profiles)


def _draw_hardness(
    along: _Profile, section: _Section | None, section_mm: float, limit_hv: float
) -> Figure:
    figure = Figure(figsize=(9.4, 8.4))
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.06, top=0.96, wspace=0.22, hspace=0.6)
    panels = figure.subplot_mosaic([["map", "map"], ["depth", "across"], ["along", "along"]])
    _draw_profile(panels["along"], along, "minimum at the surface")
    panels["along"].axvline(section_mm, color=READ, linestyle="--", label="section")
    title = f"Section at {section_mm:.4g} mm along the track"
    panels["map"].set_title(title if section else f"{title}: no heated metal")
    if section:
        _draw_map(figure, panels["map"], section, limit_hv)
        _draw_profile(panels["across"], section.across, "at the surface")
        for label, colour, hardness_hv, depth_mm in section.depth_profiles:
            panels["depth"].plot(section.z_mm, hardness_hv, color=colour, label=label)
            panels["depth"].vlines(depth_mm, 0, limit_hv, color=colour, lw=0.8, linestyle="--")
    x_labels = {
        "depth": "Depth (mm)",
        "across": "Distance across the track (mm)",
        "along": "Position along the track (mm)",
    }
    for name, x_label in x_labels.items():
        axes = panels[name]
        set_labels(axes, x_label, "Hardness (HV)")
        axes.axhline(limit_hv, color=TRUE, linestyle=":", label=f"limit, {limit_hv:.4g} HV")
        axes.set_ylim(0, 1.1 * max(axes.get_ylim()[1], limit_hv))
        style_axes(axes)
        add_legend(axes, columns=4 if name == "along" else 2)
    return figure


def _crop_section(section: Sections, ac1_c: float) -> Sections:
    """Return the heat-affected part of `section` with a margin, on a fine grid."""
    peak_c = section.peak_c[0]
    threshold_c = min(0.8 * ac1_c, 0.8 * np.nanmax(peak_c) + 0.2 * np.nanmin(peak_c))
    y_indices, z_indices = np.nonzero(peak_c >= threshold_c)
    low, high = section.y[[y_indices.min(), y_indices.max()]]
    margin = max(0.1 * (high - low), np.diff(section.y).min())
    y = np.linspace(max(low - margin, section.y[0]), min(high + margin, section.y[-1]), 700)
    max_depth = section.z[min(z_indices.max() + 1, len(section.z) - 1)]
    return section.resample_grid(y, np.linspace(0, max_depth, 150))


def _draw_map(figure: Figure, axes: Axes, section: _Section, limit_hv: float) -> None:
    y_mm, z_mm, hardness_hv = section.across.positions_mm, section.z_mm, section.hardness_hv
    max_hv = np.fmax.reduce(hardness_hv, axis=None, initial=limit_hv)
    min_hv = np.fmin.reduce(hardness_hv, axis=None, initial=limit_hv)
    levels = MaxNLocator(20).tick_values(min_hv - 1, max_hv + 1)
    axes.set_facecolor(NO_METAL)
    # Rounding noise around a base hardness that equals a level would show as stripes.
    colours = axes.contourf(y_mm, z_mm, hardness_hv + 0.5, levels, cmap="viridis")
    colour_bar = figure.colorbar(
        colours, label="Hardness (HV)", fraction=0.08, pad=0.02, aspect=10, ticks=MaxNLocator(6)
    )
    if min_hv < limit_hv < max_hv:
        colour_bar.add_lines(axes.contour(y_mm, z_mm, hardness_hv, [limit_hv], colors=TRUE))
    axes.set_ylim(z_mm[-1], 0)
    set_labels(axes, "Distance across the track (mm)", "Depth (mm)")


def _draw_profile(axes: Axes, profile: _Profile, label: str) -> None:
    """Plot `profile`, shade its soft zones, and label the softest with their width and minimum."""
    positions_mm, hardness_hv, is_soft = profile
    marker = "o" * (len(positions_mm) < 3)
    plot_curve(axes, positions_mm, hardness_hv, color=INK, label=label, marker=marker)
    edges_mm = np.concatenate([positions_mm[:1], positions_mm, positions_mm[-1:]])
    edges_mm = (edges_mm[1:] + edges_mm[:-1]) / 2
    runs = np.flatnonzero(np.diff(is_soft, prepend=False, append=False)).reshape(-1, 2)
    zones = sorted((hardness_hv[i:j].min(), edges_mm[i], edges_mm[j]) for i, j in runs)
    spans = [(start_mm, end_mm - start_mm) for _, start_mm, end_mm in zones]
    if spans:
        transform = axes.get_xaxis_transform()
        axes.broken_barh(
            spans, (0, 1), label="soft zone", color=TRUE, alpha=0.2, transform=transform
        )
    for (min_hv, _, _), (start_mm, width_mm) in zip(
        zones[:MAX_LABELLED_ZONES], spans, strict=False
    ):
        text = f"{width_mm:.{2 if width_mm < 1 else 3}g} mm\n{min_hv:.0f} HV"
        position = (start_mm + width_mm / 2, 0.04)
        axes.text(*position, text, ha="center", size="small", transform=axes.get_xaxis_transform())


def plot_transformation(steel: Steel, time_s: Array, cycles_c: dict[str, Array]) -> Figure:
    """Plot the last cooling from above Ac1 of each cycle, over the continuous-cooling diagram."""
    figure = Figure(figsize=(9.4, 5.2), layout="constrained")
    axes, diagram = figure.subplots(), compute_cooling_diagram(steel)
    names = ("ferrite and pearlite start", "bainite start", "end")
    for name, colour, *curve in zip(names, (INK, FAULT, READ), *diagram, strict=True):
        axes.plot(*curve, color=colour, linewidth=2.5, label=name)
    critical_c = {"Ac3": steel.ac3_c, "Ac1": steel.ac1_c, "Ms": steel.martensite_start_c}
    for name, value_c in critical_c.items():
        axes.axhline(value_c, color=POWER, linewidth=0.8, linestyle=":")
        axes.annotate(f" {name}", (1, value_c), xycoords=axes.get_yaxis_transform(), va="center")
    heated = [(name, each) for name, each in cycles_c.items() if (each > steel.ac1_c).any()]
    for name, cycle_c in heated[:MAX_CYCLES]:
        last = np.flatnonzero(cycle_c > steel.ac1_c)[-1]
        first = np.flatnonzero(np.append(True, cycle_c[: last + 1] <= steel.ac1_c))[-1]
        heating_c = cycle_c[first : last + 1]
        start = first + np.flatnonzero(heating_c >= min(steel.ac3_c, heating_c.max()))[-1]
        axes.plot(time_s[start + 1 :] - time_s[start], cycle_c[start + 1 :], label=name)
    axes.set(
        xscale="log",
        xlim=(0.01, 1e4),
        ylim=(0, steel.ac3_c + 60),
        xlabel="Time since Ac3, or since a lower peak (s)",
        ylabel="Temperature (°C)",
    )
    style_axes(axes)
    add_legend(axes, columns=4)
    return figure
