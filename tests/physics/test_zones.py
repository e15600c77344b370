"""Zone depths and widths on arrays of peak temperatures with closed-form isotherms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laserloop.physics.grades import HardeningCriteria
from laserloop.physics.thermal_cycles import ThermalCycles
from laserloop.physics.zones import ZoneCriteria

CRITERIA = HardeningCriteria(ac1_c=720, ac3_c=820, cooling_limit_s=3, martensite_start_c=300)
Z = np.append(0, np.geomspace(0.05, 10, 30))


def measure_depths(peak_c, last_peak_c=None, cooling_s=1.0, final_c=20, thickness=Z[-1]):
    criteria = ZoneCriteria(CRITERIA, melting_c=1420, ambient_c=20, final_c=final_c)
    last_peak_c = peak_c if last_peak_c is None else last_peak_c
    cycles = ThermalCycles(np.column_stack([peak_c, last_peak_c, cooling_s + 0 * Z]))
    zones = criteria.classify_points(cycles)
    return {name: zone.measure_depths(Z, thickness).item() for name, zone in zones.items()}


@given(st.floats(500, 3000), st.floats(0.1, 3))
def test_depths_of_exponential_profile_match_closed_form(rise_k, decay_length):
    expected = {
        name: decay_length * max(math.log(rise_k / threshold_k), 0)
        for name, threshold_k in {"heat_affected": 700, "hardened": 800, "melted": 1400}.items()
    }
    assert measure_depths(20 + rise_k * np.exp(-Z / decay_length)) == pytest.approx(expected)


def test_hardened_depth_ends_at_first_slowly_cooled_point():
    depths = measure_depths(20 + 1600 * np.exp(-Z / 4), cooling_s=np.where(Z > 1, 4, 2))
    assert Z[Z <= 1].max() < depths["hardened"] < Z[Z > 1].min()
    assert depths["heat_affected"] == pytest.approx(4 * math.log(1600 / 700))


@pytest.mark.parametrize(
    "arguments",
    [{"cooling_s": 3.1}, {"final_c": 300}, {"last_peak_c": np.full(len(Z), 800.0)}],
    ids=["slow cooling", "above martensite start", "intercritical reheating"],
)
def test_heated_column_is_not_hardened(arguments):
    depths = measure_depths(20 + 1200 * np.exp(-Z), **arguments)
    assert depths["hardened"] == 0 < depths["heat_affected"]


def test_through_hardened_depth_equals_thickness():
    assert measure_depths(np.where(Z < 2, 1000, np.nan), thickness=2)["hardened"] == 2


def test_width_of_triangular_profile_matches_closed_form():
    y = np.linspace(-5, 5, 11)
    peak_c = 1200 - 150 * np.abs(y)
    criteria = ZoneCriteria(CRITERIA, melting_c=1420, ambient_c=20, final_c=20)
    zones = criteria.classify_points(ThermalCycles(np.column_stack([peak_c, peak_c, y * 0])))
    widths = {name: zone.measure_intervals(y).sum() for name, zone in zones.items()}
    assert widths == pytest.approx({"heat_affected": 6.4, "hardened": 760 / 150, "melted": 0})
