"""Figs. 3 to 5 of the paper, with the same axis limits."""

import numpy as np
from matplotlib.figure import Figure

from ...base.arrays import Array
from ...runtime.fields import Field
from .fields import plot_cycles
from .style import choose_contour_levels, plot_heat_map


def plot_fig_3(field: Field) -> Figure:
    figure = plot_cycles(field)
    figure.axes[0].set(xlim=(0, 5), ylim=(0, 1200))
    return figure


def plot_fig_4(field: Field) -> Figure:
    x, y = np.linspace(-25, 8, 166), np.linspace(-10, 10, 101)
    labels = ("x from the beam's centre (mm)", "y (mm)")
    return _plot_temperature_map(x, y, field.grid(field.time_s, x, y, 0), labels, 5.4)


def plot_fig_5(field: Field) -> Figure:
    y, z = np.linspace(-8, 8, 161), np.linspace(0, 5.5, 56)
    values_c = field.grid(field.time_s, 1e3 * field.plant.spot[0], y, z)
    return _plot_temperature_map(y, -z, values_c, ("y (mm)", "z (mm)"), 3.4)


def _plot_temperature_map(
    x_mm: Array, y_mm: Array, values_c: Array, labels: tuple[str, str], height_inches: float
) -> Figure:
    figure = Figure(figsize=(9.4, height_inches), layout="constrained")
    axes = figure.add_subplot(xlabel=labels[0], ylabel=labels[1], aspect="equal")
    contours = plot_heat_map(axes, x_mm, y_mm, values_c, choose_contour_levels(values_c))
    figure.colorbar(contours, label="Temperature (°C)")
    return figure
