"""Plots of the temperature field: the paper's Figs. 1 to 5, and an animation."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from ...runtime.fields import Field
from .style import (
    HEAT_COLOURS,
    NO_METAL,
    add_legend,
    choose_contour_levels,
    create_stacked_axes,
    plot_heat_map,
)
from .surfaces import plot_surface

FRAME_COUNT, FRAME_MS = 40, 125


def plot_beam(field: Field) -> Figure:
    axis_mm = field.axes_mm[1]
    labels = ("x (mm)", "y (mm)", "Irradiance (W/mm²)")
    return plot_surface(axis_mm, axis_mm, field.irradiance_w_mm2.T, labels, HEAT_COLOURS)


def plot_cycles(field: Field) -> Figure:
    figure, (axes,) = create_stacked_axes(1, size=(9.4, 4))
    time_s, cycles_c = field.cycles
    same_position = len(np.unique(field.points_mm[:, :2], axis=0)) == 1
    for (x, y, z), cycle_c in list(zip(field.points_mm, cycles_c.T, strict=True))[:14]:
        axes.plot(
            time_s, cycle_c, label=f"z = {z:g} mm" if same_position else f"({x:g}, {y:g}, {z:g}) mm"
        )
    rise_k = np.fmax.reduce(cycles_c, axis=1) - field.plant.ambient_c
    if (heated_rows := np.flatnonzero(rise_k > 0.06 * np.fmax.reduce(rise_k))).size > 1:
        start_s, span_s = time_s[heated_rows[0]], time_s[heated_rows[-1]] - time_s[heated_rows[0]]
        axes.set_xlim(max(start_s - span_s / 8, 0), start_s + span_s)
    axes.set_ylabel("Temperature (°C)")
    add_legend(axes, columns=5)
    return figure


def plot_maps(field: Field) -> Figure:
    """Plot the surface, and the longitudinal and cross sections through its hottest point."""
    (x, y, z), values_c = field.axes_mm, field.temperature_c
    surface_c = np.nan_to_num(values_c[:, :, 0])
    hottest_x, hottest_y = np.unravel_index(surface_c.argmax(), surface_c.shape)
    figure = Figure(figsize=(9.4, 7.4), layout="constrained")
    panels = figure.subplot_mosaic(
        "ss;lc", height_ratios=(1.7, 1), width_ratios=(np.ptp(x), np.ptp(y))
    )
    levels = choose_contour_levels(values_c)
    contours = plot_heat_map(panels["s"], x, y, values_c[:, :, 0], levels)
    panels["s"].set(title=f"Surface at {field.time_s:g} s", ylabel="y (mm)", aspect="equal")
    plot_heat_map(panels["l"], x, z, values_c[:, hottest_y], levels)
    panels["l"].set(title=f"Longitudinal section at y = {y[hottest_y]:.3g} mm", ylabel="Depth (mm)")
    plot_heat_map(panels["c"], y, z, values_c[hottest_x], levels)
    panels["c"].set(title=f"Cross section at x = {x[hottest_x]:.3g} mm", xlabel="y (mm)")
    for name in "sl":
        panels[name].set_xlabel("x from the beam's centre (mm)")
    for name in "lc":
        panels[name].invert_yaxis()
    figure.colorbar(contours, ax=list(panels.values()), label="Temperature (°C)", aspect=35)
    return figure


def save_animation(field: Field, path: Path) -> None:
    """Save a GIF of the surface temperature around the beam, which the view follows."""
    (x, y, _), times_s = field.axes_mm, np.linspace(0, field.end_s, FRAME_COUNT + 1)[1:]
    frames_c, trace = field.grid(times_s, x, y, 0.0), field.result.trace
    positions_mm = np.interp(times_s, trace["time_s"], trace["position_mm"])
    figure = Figure(figsize=(8, 4.2), dpi=80)
    axes = figure.add_axes((0.12, 0.13, 0.86, 0.78), facecolor=NO_METAL)
    axes.set(xlabel="x from the beam's centre (mm)", ylabel="y (mm)")
    low_c, high_c = choose_contour_levels(frames_c)[[0, -1]]
    extent = (x[0], x[-1], y[0], y[-1])
    image = axes.imshow(
        frames_c[0].T,
        HEAT_COLOURS,
        vmin=low_c,
        vmax=high_c,
        origin="lower",
        extent=extent,
        visible=False,
    )
    figure.colorbar(image, label="Temperature (°C)")

    # Only the image and the title are drawn for each frame, and all frames share one palette.
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    background, frames = canvas.copy_from_bbox(figure.bbox), []
    image.set_visible(True)
    for time_s, frame_c, position_mm in zip(times_s, frames_c, positions_mm, strict=True):
        canvas.restore_region(background)
        image.set_data(frame_c.T)
        figure.draw_artist(image)
        figure.draw_artist(
            axes.set_title(f"{time_s:.3g} s, {position_mm:.0f} mm along the path", y=1)
        )
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    palette = frames[len(frames) // 2].quantize()
    first, *others = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
    first.save(path, save_all=True, append_images=others, duration=FRAME_MS, loop=0, optimize=False)
