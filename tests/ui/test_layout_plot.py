import math

import numpy as np
import pytest
from matplotlib.patches import Circle

import laserloop
from laserloop.ui.plots.layout import plot_layout
from laserloop.ui.plots.viewing_area import compute_beam_view


def plot_plan(plant, **scenario):
    plant = {"kind": "volume", "refinement": 0.3, "feed_mm_s": 50, **plant}
    result = laserloop.run({"duration_s": 1, "plant": plant, **scenario})
    view = compute_beam_view(result.scenario.plant, result.scenario.pyrometer)
    return plot_layout(result.scenario.plant, result.trace, view)().axes[0]


def test_helix_and_holes_wrap_around_the_unrolled_cylinder():
    part = {"shape": "cylinder", "diameter_mm": 10, "holes": [{"x_mm": -1, "diameter_mm": 4}]}
    axes = plot_plan({"part": part, "path_mm": [[0, 0], [96, 28]]})
    points_mm = np.array(axes.collections[0].get_segments())[:, 0]
    assert points_mm[:, 0] == pytest.approx(points_mm[:, 1] * 96 / 28 % (10 * math.pi))
    assert axes.get_xlim() == pytest.approx((0, 10 * math.pi))
    centres_mm = [patch.center[0] for patch in axes.patches if isinstance(patch, Circle)]
    assert np.isin(np.round([-1, 10 * math.pi - 1], 6), np.round(centres_mm, 6)).all()


def test_laser_off_move_is_a_gap_and_viewing_area_turns_with_the_path():
    axes = plot_plan(
        {"path_mm": [[0, 0], [0, 60]]},
        program={"laser_off_mm": [[20, 30]]},
        pyrometer={"kind": "camera", "field_of_view_mm": [12, 4], "pixel_mm": 1},
    )
    y_mm = np.array(axes.collections[0].get_segments())[:, 0, 1]
    assert np.diff(y_mm).max() == pytest.approx(10, abs=0.6)
    outline = axes.patches[-1].get_extents().transformed(axes.transData.inverted())
    assert outline.size == pytest.approx((4, 12))
