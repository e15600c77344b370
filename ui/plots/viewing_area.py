"""The sensor's viewing area, over the beam's irradiance."""

from functools import partial
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Ellipse, Patch, Rectangle

from ...base.arrays import Array
from ...base.units import MM
from .style import MODEL, Plot, set_labels
lazy from ...plants.thermal import ThermalPlantSettings
lazy from ...sim.sensor import SensorSettings


class BeamView(NamedTuple):
    """The members of a `ViewingArea`, and the irradiance [y, x] around the beam's centre."""

    shape: str
    centre_mm: tuple[float, float]
    size_mm: tuple[float, float]
    x_mm: Array
    y_mm: Array
    irradiance: Array


def compute_beam_view(plant: ThermalPlantSettings, sensor: SensorSettings) -> BeamView:
    beam, area = plant.beam, sensor.get_viewing_area((plant.spot[0] / MM, plant.spot[1] / MM))
    half_size_mm = 1.4 * np.array(beam.half_size) / MM
    x_mm, y_mm = np.linspace(-half_size_mm, half_size_mm, 121).T
    variance = np.array((min(beam.half_size) / 100) ** 2)
    irradiance = beam.compute_irradiance(MM * x_mm, MM * y_mm[:, None], variance)
    return BeamView(*area, x_mm, y_mm, irradiance)


def plot_beam_view(view: BeamView) -> Plot:
    return partial(_draw_figure, view)


def _draw_figure(view: BeamView) -> Figure:
    figure = Figure(figsize=(3.8, 3.6))
    axes = figure.add_axes((0.2, 0.14, 0.76, 0.76))
    draw_beam_view(axes, view)
    set_labels(axes, axes.get_xlabel(), axes.get_ylabel())
    return figure


def create_outline(view: BeamView) -> Patch:
    (x_mm, y_mm), (length_mm, width_mm) = view.centre_mm, view.size_mm
    patch: Patch = Ellipse((x_mm, y_mm), length_mm, width_mm)
    if view.shape == "rectangle":
        patch = Rectangle((x_mm - length_mm / 2, y_mm - width_mm / 2), length_mm, width_mm)
    patch.set(fill=False, edgecolor=MODEL, linewidth=1.6, label="viewing area", zorder=3)
    return patch


def draw_beam_view(axes: Axes, view: BeamView) -> None:
    levels = view.irradiance.max() * np.linspace(0.02, 1.001, 15)
    axes.contourf(
        view.x_mm, view.y_mm, view.irradiance, levels, cmap="Oranges", vmax=1.8 * levels[-1]
    )
    axes.add_patch(create_outline(view))
    axes.plot(*view.centre_mm, "+", color=MODEL, markersize=10, markeredgewidth=1.8)
    extent_mm = np.abs(view.centre_mm) + np.array(view.size_mm) / 2
    half_mm = max(view.x_mm[-1], view.y_mm[-1], 1.1 * extent_mm.max())
    axes.set(xlim=(-half_mm, half_mm), ylim=(-half_mm, half_mm), aspect="equal")
    axes.set(xlabel="Ahead of the beam's centre (mm)", ylabel="To its left (mm)")
    axes.locator_params(nbins=4)
    axes.set_title("Irradiance and viewing area")
