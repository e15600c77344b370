"""The set-up of a run: the part with the beam's path, its section, and the viewing area."""

import math
from functools import partial

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Circle, Rectangle
lazy from matplotlib.transforms import Affine2D

from ...base.arrays import Array
from ...base.units import MM
from .style import INK, MODEL, Plot, add_legend
from .viewing_area import BeamView, create_outline, draw_beam_view
lazy from ...physics.geometry import Part, Path
lazy from ...plants.volume.plant import VolumeSettings
lazy from ...sim.trace import Trace

METAL, THIN_METAL = "#c5ccd4", "#e3e7eb"
MAX_SEGMENTS = 2000
MAX_ASPECT_RATIO = 12
"""A longer plan view is compressed, since its details would not be visible to scale."""


def plot_layout(plant: VolumeSettings, trace: Trace, beam_view: BeamView) -> Plot:
    """Plot the plan view and a section of the part, and the viewing area in the beam."""
    path = Path.from_corners(plant.corners)
    segments_mm, distances_mm = _split_path(path, trace["position_mm"][-1], plant.part)
    power_w = trace["power_w"][np.searchsorted(trace["position_mm"], distances_mm, "right") - 1]
    beam_radius_mm = max(plant.beam.half_size) / MM
    return partial(
        _draw_layout,
        plant.part,
        plant.thickness_mm,
        segments_mm,
        power_w,
        beam_radius_mm,
        beam_view,
    )


def _draw_layout(
    part: Part,
    thickness_mm: float | None,
    segments_mm: Array,
    power_w: Array,
    beam_radius_mm: float,
    beam_view: BeamView,
) -> Figure:
    limits_mm = _choose_limits(part, segments_mm, beam_radius_mm)
    width_mm, height_mm = np.ptp(limits_mm, axis=1)
    plan_height = float(np.clip(7.6 * height_mm / width_mm, 1.2, 4.5)) + 0.9
    figure = Figure(figsize=(9.4, plan_height + 3.5), layout="constrained")
    upper, lower = figure.subfigures(2, squeeze=False, height_ratios=(plan_height, 3.5)).flat
    plan, (section, view) = upper.subplots(), lower.subplots(1, 2)
    _draw_plan(plan, part, thickness_mm, limits_mm)
    _draw_path(plan, segments_mm, power_w)
    if part.is_cylinder:
        _draw_cylinder_section(section, part, segments_mm)
    else:
        _draw_block_section(section, part, thickness_mm, limits_mm[0], beam_radius_mm)
    draw_beam_view(view, beam_view)
    if beam_view.shape != "point":
        (x_mm, y_mm), end_mm = segments_mm[len(segments_mm) // 3]
        angle = math.atan2(end_mm[1] - y_mm, end_mm[0] - x_mm)
        outline = plan.add_patch(create_outline(beam_view))
        outline.set_transform(Affine2D().rotate(angle).translate(x_mm, y_mm) + plan.transData)
    add_legend(plan)
    return figure


def _split_path(path: Path, length_mm: float, part: Part) -> tuple[Array, Array]:
    """Return short segments [segment, end, axis] of the path, and the distance to each, in mm."""
    distances = path.list_distances(max(MM * length_mm, 1e-9), MAX_SEGMENTS)
    points, _ = path.locate_points(distances)
    segments = np.stack([points[:-1], points[1:]], axis=1)
    if part.is_cylinder:
        segments[..., 0] -= segments[:, :1, 0] // part.circumference * part.circumference
    return segments / MM, distances[:-1] / MM


def _choose_limits(part: Part, segments_mm: Array, beam_radius_mm: float) -> Array:
    """Return [axis, lower or upper] around the path, with the faces that are near it, in mm."""
    points_mm = segments_mm.reshape(-1, 2)
    limits_mm = np.column_stack([points_mm.min(axis=0), points_mm.max(axis=0)])
    limits_mm += np.multiply(2 * beam_radius_mm, [-1, 1])
    faces_mm = part.bounds / MM + np.multiply(beam_radius_mm / 2, [-1, 1])
    is_near = np.abs(faces_mm - limits_mm) < np.ptp(limits_mm, axis=1).max()
    limits_mm = np.where(is_near & ((faces_mm - limits_mm) * [-1, 1] > 0), faces_mm, limits_mm)
    if part.is_cylinder:
        limits_mm[0] = 0, part.circumference / MM
    return limits_mm


def _list_slabs(part: Part, thickness_mm: float | None, x_limits_mm: Array) -> list[list[float]]:
    """Return the first x, last x and thickness of each visible slab of a block, in mm."""
    starts_mm, thicknesses_mm = part.build_shape(thickness_mm).steps.T / MM
    edges_mm = np.append(starts_mm, math.inf).clip(*part.bounds[0] / MM).clip(*x_limits_mm)
    slabs = np.column_stack([edges_mm[:-1], edges_mm[1:], thicknesses_mm])
    return [row for row in slabs.tolist() if row[0] < row[1]]


def _draw_plan(axes: Axes, part: Part, thickness_mm: float | None, limits_mm: Array) -> None:
    # An unbounded side extends past the view, so that it has no outline.
    x_limits_mm, y_limits_mm = limits_mm + np.ptp(limits_mm, axis=1)[:, None] * [-1, 1]
    y_min_mm, y_max_mm = (part.bounds[1] / MM).clip(*y_limits_mm)
    slabs = _list_slabs(part, thickness_mm, x_limits_mm)
    for start_mm, end_mm, slab_mm in slabs:
        colour = METAL if slab_mm == max(slab[2] for slab in slabs) else THIN_METAL
        size_mm = end_mm - start_mm, y_max_mm - y_min_mm
        axes.add_patch(Rectangle((start_mm, y_min_mm), *size_mm, fc=colour, ec=INK, lw=0.8))
    for x_mm, y_mm, radius_mm in part.list_hole_images(*MM * limits_mm[0]) / MM:
        axes.add_patch(Circle((x_mm, y_mm), radius_mm, fc="white", ec=INK, lw=0.8))
    width_mm, height_mm = np.ptp(limits_mm, axis=1)
    is_to_scale = 1 / MAX_ASPECT_RATIO < width_mm / height_mm < MAX_ASPECT_RATIO
    axes.set(
        xlim=limits_mm[0],
        ylim=limits_mm[1],
        aspect="equal" if is_to_scale else "auto",
        xlabel="x, around the cylinder (mm)" if part.is_cylinder else "x (mm)",
        ylabel="y, axial (mm)" if part.is_cylinder else "y (mm)",
    )


def _draw_path(axes: Axes, segments_mm: Array, power_w: Array) -> None:
    is_on = power_w > 0
    off_points_mm = np.where(is_on[:, None], np.nan, segments_mm[:, 0])
    off_points_mm[:-1][np.any(segments_mm[:-1, 1] != segments_mm[1:, 0], axis=1)] = np.nan
    if not is_on.all():
        axes.plot(*off_points_mm.T, color=INK, linestyle=":", linewidth=1, label="laser off")
    if is_on.any():
        lines = LineCollection(
            list(segments_mm[is_on]), array=power_w[is_on], cmap="plasma", capstyle="round", lw=3
        )
        lines.set_clim(0, power_w.max())
        axes.figure.colorbar(axes.add_collection(lines), label="Laser power (W)", aspect=12)
    axes.plot(*segments_mm[0, 0], "o", color=INK, mfc="white", label="start", clip_on=False)
    axes.plot(*segments_mm[-1, 1], "s", color=INK, label="end", clip_on=False)


def _draw_block_section(
    axes: Axes, part: Part, thickness_mm: float | None, x_limits_mm: Array, beam_radius_mm: float
) -> None:
    slabs = _list_slabs(part, thickness_mm, x_limits_mm)
    finite_mm = [slab_mm for _, _, slab_mm in slabs if math.isfinite(slab_mm)]
    depth_mm = 1.25 * max(finite_mm, default=2 * beam_radius_mm)
    for start_mm, end_mm, slab_mm in slabs:
        axes.fill_between([start_mm, end_mm], 0, min(slab_mm, depth_mm), color=METAL)
    for x_mm, y_mm, radius_mm in part.list_hole_images(*MM * x_limits_mm) / MM:
        if abs(y_mm) < radius_mm:
            half_chord_mm = math.sqrt(radius_mm**2 - y_mm**2)
            axes.axvspan(x_mm - half_chord_mm, x_mm + half_chord_mm, color="white")
    axes.set(xlim=x_limits_mm, ylim=(depth_mm, 0), xlabel="x (mm)", ylabel="Depth (mm)")
    axes.set_title("Section at y = 0")


def _draw_cylinder_section(axes: Axes, part: Part, segments_mm: Array) -> None:
    """Plot the section with x = 0 at the top, and the arc that the path covers."""
    radius_mm = part.radius / MM
    axes.add_patch(Circle((0, 0), radius_mm, fc=METAL, ec=INK, lw=0.8))
    axes.add_patch(Circle((0, 0), part.inner_diameter_mm / 2, fc="white", ec=INK, lw=0.8))
    angles = segments_mm[..., 0] / radius_mm
    arcs_mm = 1.08 * radius_mm * np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    axes.add_collection(LineCollection(list(arcs_mm), color=MODEL, capstyle="round", lw=2))
    axes.plot(*arcs_mm[0, 0], "o", color=INK, mfc="white")
    axes.plot(*arcs_mm[-1, 1], "s", color=INK)
    limits_mm = -1.2 * radius_mm, 1.2 * radius_mm
    axes.set(xlim=limits_mm, ylim=limits_mm, aspect="equal", xlabel="mm", ylabel="mm")
    axes.set_title("Section; x increases clockwise from the top")
