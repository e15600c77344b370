"""The plot of a calibration on sections."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...base.arrays import Array
from .style import INK, MODEL, TRUE, add_legend, style_axes

LABEL_SIZE = 0.042
"""As a fraction of the axes."""

LABEL_SIDES = np.array([(1, 0), (-1, 0), (1, -1), (-1, 1), (1, 1), (-1, -1)])


def plot_track_fit(tracks: Mapping[str, Array]) -> Figure:
    """Plot simulated against measured depths and widths, with the number of each track."""
    names = [name for name in ("depth", "width") if np.nansum(tracks[f"{name}_mm"]) > 0]
    figure = Figure(figsize=(9.4, 4.6), layout="constrained")
    is_melted, panels = tracks["melted"] > 0, figure.subplots(1, len(names), squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        measured_mm, fitted_mm = tracks[f"{name}_mm"], tracks[f"fitted_{name}_mm"]
        if name == "width":  # the first panel shows unhardened tracks, which would compress this
            measured_mm = np.where(measured_mm > 0, measured_mm, np.nan)
        axes.plot(measured_mm[~is_melted], fitted_mm[~is_melted], "o", color=MODEL, label="fit")
        axes.plot(measured_mm, tracks[f"left_out_{name}_mm"], "+", color=INK, label="left out")
        if is_melted.any():
            points = measured_mm[is_melted], fitted_mm[is_melted]
            axes.plot(*points, "^", color=TRUE, label="melted, not fitted")
        style_axes(axes)
        axes.margins(0.07)
        limits = np.ravel([axes.get_xlim(), axes.get_ylim()])
        limits = np.array([limits.min(), limits.max()])
        axes.plot(limits, limits, color="0.7", linewidth=1, zorder=1)
        axes.set(xlim=limits, ylim=limits)
        _label_points(axes, np.column_stack([measured_mm, fitted_mm]), limits)
        axes.set(xlabel=f"Measured {name} (mm)", ylabel=f"Simulated {name} (mm)")
    add_legend(panels[0])
    return figure


def _label_points(axes: Axes, points: Array, limits: Array) -> None:
    """Number each point on its first free side. A point with no free side gets no label."""
    numbers = np.flatnonzero(np.isfinite(points).all(axis=1)) + 1
    centres = (points[numbers - 1] - limits[0]) / np.ptp(limits)
    occupied = list(centres)
    for number, centre in zip(numbers, centres, strict=True):
        for position in centre + LABEL_SIZE * LABEL_SIDES:
            if np.abs(occupied - position).max(axis=1).min() > 0.9 * LABEL_SIZE:
                occupied.append(position)
                axes.annotate(
                    str(number),
                    position,
                    xycoords="axes fraction",
                    ha="center",
                    va="center",
                    size=8,
                )
                break
