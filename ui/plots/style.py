"""Colours and helper functions shared by all plots."""

import io
from collections.abc import Callable
from typing import Any

lazy import matplotlib
lazy import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import MaxNLocator
lazy from matplotlib.transforms import offset_copy

lazy from ...base.arrays import Array

TRUE, READ, MODEL, POWER, ALARM, FAULT, INK = (
    "#d1495b",
    "#9fb3c8",
    "#00798c",
    "#30638e",
    "#f6c85f",
    "#7b4ea3",
    "#1c2530",
)
HEAT_COLOURS, NO_METAL = "inferno", "#d9dde2"
ENVELOPE_BIN_COUNT = 2000
IMAGE_DPI = 110

type Plot = Callable[[], Figure]
"""A picklable function that creates a figure. Its arguments are plain data, so that the worker
process need not import the simulator, nor the command's own process matplotlib."""

# Hinting doubles the time to draw text, and a title at a given height needs no measuring of axes.
DRAWING_SETTINGS: Any = {"text.hinting": "no_hinting", "axes.titley": 1.0}
_prepared_figures: dict[Callable[[], Figure], Figure] = {}


def render_png(plot: Plot) -> bytes:
    with matplotlib.rc_context(DRAWING_SETTINGS):
        figure = plot()
        figure.set_dpi(IMAGE_DPI)
        # `savefig` would draw a figure with a layout engine twice.
        canvas: Any = FigureCanvasAgg(figure)
        canvas.print_png(png := io.BytesIO(), pil_kwargs={"compress_level": 1})
    return png.getvalue()


def prepare_figures(*factories: Callable[[], Figure]) -> None:
    """Create empty figures ahead of their data, which is half of the time to draw one."""
    # Matplotlib spends a third of its import on the docstring of each artist's `set`.
    setattr(Artist, "_update_set_signature_and_docstring", classmethod(id))  # noqa: B010
    with matplotlib.rc_context(DRAWING_SETTINGS):
        for factory in factories:
            figure = _prepared_figures[factory] = factory()
            FigureCanvasAgg(figure)
            for axes in figure.axes:
                axes.xaxis.get_major_ticks(8)
                axes.yaxis.get_major_ticks(6)


def take_figure(factory: Callable[[], Figure]) -> Figure:
    """Return the figure that was prepared with `factory`, or else a new one."""
    return _prepared_figures.pop(factory, None) or factory()


def create_stacked_axes(
    *heights: float, size: tuple[float, float] = (9.4, 7.2)
) -> tuple[Figure, list[Axes]]:
    """Create vertically stacked axes with a shared time axis and the relative `heights`."""
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)
    for axes in grid[:, 0]:
        style_axes(axes)
    grid[-1, 0].set_xlabel("Time (s)")
    return figure, list(grid[:, 0])


def style_axes(axes: Axes) -> None:
    axes.grid(color="#e6e9ed", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.margins(x=0)
    axes.spines[["top", "right"]].set_visible(False)


def set_labels(axes: Axes, x_label: str, y_label: str) -> None:
    """Label the axes at fixed distances, so that matplotlib need not measure the tick labels."""
    figure: Any = axes.figure
    for axis, label, (x, y), offset_pt in (
        (axes.xaxis, x_label, (0.5, 0), (0, -21)),
        (axes.yaxis, y_label, (0, 0.5), (-41, 0)),
    ):
        axis.set_label_text(label)
        transform = offset_copy(axes.transAxes, figure, *offset_pt, units="points")
        axis.set_label_coords(x, y, transform)


def add_legend(axes: Axes, columns: int = 7) -> None:
    """Add a legend above `axes`, with labels that are not parsed as mathtext."""
    legend = axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0.1
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def plot_curve(axes: Axes, time_s: Array, values: Array, **style: Any) -> None:
    """Plot a signal, reducing a long one to the minimum and maximum of each time bin."""
    axes.plot(*compute_envelope(time_s, values), **{"linewidth": 1.1, **style})


def compute_envelope(time_s: Array, values: Array) -> tuple[Array, Array]:
    if len(values) <= 4 * ENVELOPE_BIN_COUNT:
        return time_s, values
    starts = np.linspace(0, len(values), ENVELOPE_BIN_COUNT, endpoint=False).astype(int)
    extremes = [np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
    return time_s[starts].repeat(2), np.column_stack(extremes).ravel()


def plot_heat_map(
    axes: Axes, horizontal_mm: Array, vertical_mm: Array, values_c: Array, levels: Array
) -> Any:
    axes.set_facecolor(NO_METAL)
    return axes.contourf(horizontal_mm, vertical_mm, values_c.T, levels, cmap=HEAT_COLOURS)


def choose_contour_levels(*values_c: Array) -> Array:
    finite_c = np.concatenate([each[np.isfinite(each)] for each in values_c] + [np.zeros(1)])
    return np.asarray(MaxNLocator(16).tick_values(finite_c.min(), finite_c.max() + 1))
