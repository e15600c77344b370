"""Plots of functions of two inputs."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...base.arrays import Array
from ...controllers import FuzzySettings
from ...plants.anfis.dynamics import compute_change_surface
from ...plants.anfis.model import AnfisModel


def plot_surface(
    x: Array, y: Array, z: Array, labels: tuple[str, str, str], colormap: str
) -> Figure:
    """Plot `z` over `x` and `y`, in perspective and as a contour map."""
    figure = Figure(figsize=(9.4, 4.3), layout="constrained")
    perspective_axes: Any = figure.add_subplot(1, 2, 1, projection="3d")
    perspective_axes.plot_surface(
        *np.meshgrid(x, y), z, cmap=colormap, linewidth=0, rcount=50, ccount=50
    )
    perspective_axes.set(xlabel=labels[0], ylabel=labels[1])
    perspective_axes.xaxis.labelpad = perspective_axes.yaxis.labelpad = 10
    perspective_axes.view_init(25, -125)
    perspective_axes.set_box_aspect(None, zoom=0.8)
    perspective_axes.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    perspective_axes.locator_params(nbins=4, prune="lower")  # two labels would share the corner
    contour_axes = figure.add_subplot(1, 2, 2)
    figure.colorbar(contour_axes.contourf(x, y, z, 20, cmap=colormap), label=labels[2])
    contour_axes.set(xlabel=labels[0], ylabel=labels[1])
    return figure


def plot_control_surface(controller: FuzzySettings) -> Figure:
    """Plot the power increment against the error and its change. `controller` must be resolved."""
    labels = ("Error (K)", "Change of error (K per tick)", "Change of power (W per tick)")
    return plot_surface(*controller.compute_surface(), labels, "coolwarm")


def plot_model_surface(model: AnfisModel) -> Figure:
    """Plot the temperature increment against temperature and power (the paper's Fig. 8)."""
    rise_k, power_w, change_k = compute_change_surface(model)
    labels = ("Temperature (°C)", "Power (W)", "Change of temperature (K per tick)")
    return plot_surface(model.ambient_c + rise_k, power_w, change_k, labels, "coolwarm")
