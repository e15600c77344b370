"""The plots of a recipe: depth along the track, the program, and the process window."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from scipy.interpolate import PchipInterpolator

from ...base.arrays import Array
from ...design.recipe.planning import Recipe
from ...design.recipe.requirement import ABSORPTIVITY_ERROR
from .style import ALARM, FAULT, INK, MODEL, POWER, READ, TRUE, add_legend, create_stacked_axes

FEASIBLE = "#8fd0a0"
GRID_SIZE = 120


def _finish_axes(axes: Axes, label: str, length_mm: float) -> None:
    axes.set(ylabel=label, xlim=(0, length_mm))
    if axes.get_legend_handles_labels()[0]:
        add_legend(axes, columns=5)


def plot_depths(recipe: Recipe) -> Figure:
    """Plot the depth of each strategy, and below it the deviation of the verification runs."""
    figure, (depth, deviation) = create_stacked_axes(2, 1, size=(9.4, 6.2))
    requirement, profiles = recipe.summary["requirement"], recipe.profiles
    target_mm, percent = requirement["depth_mm"], requirement["tolerance_percent"]
    band_mm = target_mm * (1 - percent / 100), target_mm * (1 + percent / 100)
    depth.axhspan(*band_mm, color=FEASIBLE, alpha=0.6, label=f"{target_mm:g} mm ± {percent:g}%")
    deviation.axhspan(-percent, percent, color=FEASIBLE, alpha=0.6)
    for name, color in (
        ("constant_power", FAULT),
        ("constant_temperature", POWER),
        ("recipe", TRUE),
    ):
        if name in profiles:
            depth.plot(*profiles[name].values(), color=color, label=name.replace("_", " "))
    for name, color, label in (
        (
            f"absorptivity_{1 - ABSORPTIVITY_ERROR:g}",
            MODEL,
            f"absorptivity −{ABSORPTIVITY_ERROR:.0%}",
        ),
        (
            f"absorptivity_{1 + ABSORPTIVITY_ERROR:g}",
            INK,
            f"absorptivity +{ABSORPTIVITY_ERROR:.0%}",
        ),
        ("recipe", TRUE, "nominal"),
    ):
        if name in profiles:
            positions_mm, depths_mm = profiles[name].values()
            errors = 100 * (depths_mm / target_mm - 1)
            deviation.plot(positions_mm, errors, color=color, linewidth=1, label=label)
    length_mm = recipe.table["position_mm"][-1]
    for index, (start_mm, end_mm) in enumerate(recipe.summary["untreated_mm"]):
        for axes in (depth, deviation):
            label = "run-in and run-out" if axes is depth and not index else "_"
            axes.axvspan(start_mm, end_mm, color=READ, alpha=0.25, linewidth=0, label=label)
    depth.set_ylim(0, min(depth.get_ylim()[1], 3 * target_mm))
    deviation.set(ylim=(-3 * percent, 3 * percent), xlabel="Position along the path (mm)")
    _finish_axes(depth, "Hardened depth (mm)", length_mm)
    _finish_axes(deviation, "Recipe's deviation (%)", length_mm)
    figure.align_ylabels()
    return figure


def plot_program(recipe: Recipe) -> Figure:
    """Plot each column of the program, with a marker at each row."""
    table, program = recipe.table, recipe.scenario.program
    columns = {
        "setpoint_c": ("Set-point (°C)", TRUE),
        "feedforward_w": ("Feed-forward (W)", POWER),
        "feed_mm_s": ("Feed (mm/s)", MODEL),
    }
    columns = {key: style for key, style in columns.items() if key in table}
    figure, rows = create_stacked_axes(*[1] * len(columns), size=(9.4, 2.3 * len(columns) + 0.4))
    for axes, (key, (label, color)) in zip(rows, columns.items(), strict=True):
        axes.plot(table["position_mm"], table[key], ".-", color=color, linewidth=1.1)
        for name, intervals, shade in (
            ("hold", program.hold_mm, ALARM),
            ("laser off", program.laser_off_mm, READ),
        ):
            for index, interval in enumerate(intervals or ()):
                text = name if axes is rows[0] and not index else "_"
                axes.axvspan(*interval, color=shade, alpha=0.35, linewidth=0, label=text)
        if key != "setpoint_c":
            axes.set_ylim(0, 1.1 * table[key].max())
        _finish_axes(axes, label, table["position_mm"][-1])
    rows[-1].set_xlabel("Position along the path (mm)")
    figure.align_ylabels()
    return figure


def _resample_window(recipe: Recipe, values: Array, feeds_mm_s: Array, peaks_c: Array) -> Array:
    """Return `values` of the window's runs on a grid [peak, feed]."""
    window = recipe.window
    by_peak = [
        PchipInterpolator(row_c, row)(peaks_c)
        for row_c, row in zip(window.peak_c, values, strict=True)
    ]
    by_feed = PchipInterpolator(np.log(window.feed_mm_s[:, 0]), by_peak)
    return np.asarray(by_feed(np.log(feeds_mm_s))).T


def plot_window(recipe: Recipe) -> Figure:
    """Plot contours of depth and power over feed and peak temperature, with the feasible region."""
    window, summary, scenario = recipe.window, recipe.summary, recipe.scenario
    requirement, melting_c = summary["requirement"], scenario.plant.melting_c
    feeds_mm_s = np.geomspace(window.feed_mm_s.min(), window.feed_mm_s.max(), GRID_SIZE)
    peaks_c = np.linspace(window.peak_c[:, 0].max(), melting_c + 15, GRID_SIZE)
    depths_mm, powers_w = (
        _resample_window(recipe, values, feeds_mm_s, peaks_c)
        for values in (window.depth_mm, window.power_w)
    )
    max_peak_c = melting_c - requirement["min_melt_margin_k"]
    target_mm, max_power_w = requirement["depth_mm"], scenario.laser.max_power_w
    slacks = np.minimum.reduce(
        [
            depths_mm / target_mm - 1,
            1 - powers_w / max_power_w,
            np.broadcast_to(1 - peaks_c[:, None] / max_peak_c, depths_mm.shape),
        ]
    )

    figure, (axes,) = create_stacked_axes(1, size=(9.4, 6))
    grid = feeds_mm_s, peaks_c
    if slacks.max() > 0:
        axes.contourf(*grid, slacks, [0, np.inf], colors=[FEASIBLE], alpha=0.6)
    for values, unit, color, style, limit, label in (
        (depths_mm, "mm", INK, "-", target_mm, "required depth"),
        (powers_w, "W", POWER, "--", max_power_w, "laser's maximum"),
    ):
        contours = axes.contour(*grid, values, 7, colors=color, linewidths=0.7, linestyles=style)
        axes.clabel(contours, fmt=f"%g {unit}", fontsize=8)
        if values.min() < limit < values.max():
            axes.contour(*grid, values, [limit], colors=color, linewidths=2, linestyles=style)
            axes.plot([], [], style, color=color, linewidth=2, label=f"{label}, {limit:g} {unit}")
    axes.axhspan(melting_c, peaks_c[-1], color=TRUE, alpha=0.5, linewidth=0, label="melting")
    axes.axhline(max_peak_c, color=TRUE, label="melt margin")
    feed_mm_s, range_c = summary["median"]["feed_mm_s"], summary["peak_range_c"]
    axes.plot([feed_mm_s] * 2, range_c, "o-", color=TRUE, mec=INK, label="recipe, along the track")
    axes.set_ylim(peaks_c[0], peaks_c[-1])
    axes.fill([], [], color=FEASIBLE, alpha=0.6, label="feasible: deep enough, within limits")
    axes.set(xscale="log", xlabel="Feed (mm/s)", ylabel="Peak surface temperature (°C)")
    ticks = [m * 10.0**e for e in range(-2, 5) for m in (1, 1.5, 2, 3, 5, 7)]
    axes.set_xticks([tick for tick in ticks if feeds_mm_s[0] <= tick <= feeds_mm_s[-1]])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    add_legend(axes, columns=3)
    return figure
