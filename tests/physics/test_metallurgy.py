"""`laserloop.metallurgy` against closed forms, an ODE solver, and published measurements."""

import math
import runpy
from dataclasses import astuple
from pathlib import Path

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq

import laserloop
from laserloop.metallurgy import compute_phases, convert_to_hrc, simulate_jominy
from laserloop.physics.materials import Material
from laserloop.physics.transformation import compute_cooling_diagram
from laserloop.ui.plots.hardness import plot_transformation

STEEL = Material(name="42CrMo4").steel
MATERIALS = st.sampled_from(["C45", "42CrMo4", "4340"]) | st.fixed_dictionaries(
    {
        "composition": st.fixed_dictionaries(
            {"C": st.floats(0.1, 0.65), "Mn": st.floats(0, 2), "Cr": st.floats(0, 3)},
            optional={"Si": st.floats(0, 1.2), "Ni": st.floats(0, 4), "Mo": st.floats(0, 1)},
        ),
        "grain_size": st.floats(1, 12),
    }
)
SEGMENTS = st.tuples(st.floats(-3, 4).map(lambda power: 10**power), st.floats(-50, 1400))


def integrate_progress(fraction):
    return quad(lambda x: x ** (-0.4 * (1 - x)) * (1 - x) ** (-0.4 * x), 0, fraction)[0]


def compute_bainite_rate(temperature_c):
    """Li's rate for 42CrMo4 at grain size 7, with the fitted factor."""
    log_factor = -10.23 + 10.18 * 0.41 + 0.85 * 0.88 + 0.90 * 1.02 + 0.36 * 0.22
    start_c = 637 - 58 * 0.41 - 35 * 0.88 - 34 * 1.02 - 41 * 0.22
    fitted = STEEL.corrections.log_bainite_rate + 0.01 * STEEL.corrections.log_bainite_rate_per_c
    exponent = fitted - log_factor - 27500 / (1.987 * (temperature_c + 273.15))
    return 2 ** (0.29 * 7) * max(start_c - temperature_c, 0) ** 2 * math.exp(exponent)


@settings(max_examples=60)
@given(MATERIALS, st.lists(SEGMENTS, min_size=2, max_size=7), st.integers(2, 400))
def test_fractions_sum_to_one_and_do_not_depend_on_sampling(material, segments, factor):
    steps_s, temperatures_c = np.transpose(segments)
    time_s, indices = steps_s.cumsum(), np.arange(len(segments))
    coarse = astuple(compute_phases(material, time_s, temperatures_c))
    assert sum(coarse[:4]) == pytest.approx(1, abs=1e-9)
    assert min(coarse[:4]) >= 0
    assert 50 < coarse[4] < 950
    positions = np.arange(factor * indices[-1] + 1) / factor
    resampled = (np.interp(positions, indices, each) for each in (time_s, temperatures_c))
    fine = astuple(compute_phases(material, *resampled))
    assert fine[:4] == pytest.approx(coarse[:4], abs=0.005)
    assert fine[4] == pytest.approx(coarse[4], abs=3)


@pytest.mark.parametrize(("hold_c", "equilibrium"), [(739, 0), (755, 0.25), (1100, 1)])
def test_austenite_approaches_equilibrium_with_its_time_constant(hold_c, equilibrium):
    material = {"name": "42CrMo4", "austenitisation_time_s": 0.2}
    phases = compute_phases(material, [0, 0, 0.3], [20, hold_c, hold_c])
    assert phases.austenite == pytest.approx(equilibrium * (1 - math.exp(-1.5)), abs=1e-3)


@pytest.mark.parametrize("end_c", [400, 250, 20])
def test_quench_follows_koistinen_and_marburger(end_c):
    start_c = 565 - 600 * (1 - math.exp(-0.96 * 0.41)) - 31 * 0.88 - 13 * 0.23 - 10.2 - 12 * 0.22
    phases = compute_phases("42CrMo4", [0, 0.01], [900, end_c])
    assert phases.austenite == pytest.approx(min(math.exp(0.011 * (end_c - start_c)), 1), abs=1e-3)


def test_quenched_hardness_follows_maynier_at_limited_cooling_rate():
    expected_hv = 127 + 949 * 0.41 + 27 * 0.23 + 11 * 0.88 + 16 * 1.02 + 21 * 5.5
    for duration_s in (1e-4, 0.1):
        phases = compute_phases("42CrMo4", [0, duration_s], [900, 20])
        assert phases.hardness_hv == pytest.approx(expected_hv, abs=0.2)


def test_bainite_on_continuous_cooling_matches_quadrature():
    progress = quad(compute_bainite_rate, 400, 540)[0] / 5
    fraction = brentq(lambda x: integrate_progress(x) - progress, 0, 1)
    phases = compute_phases("42CrMo4", [0, 0, 140 / 5], [900, 540, 400])
    assert 0.2 < fraction < 0.8
    assert phases.bainite == pytest.approx(STEEL.bainite.max_fraction * fraction, abs=1e-3)


@pytest.mark.parametrize(("hold_c", "hold_s"), [(300, 3600), (550, 7200), (700, 1)])
def test_tempering_follows_hollomon_jaffe_curve(hold_c, hold_s):
    parameter = (hold_c + 273.15) * (15.3 + math.log10(hold_s / 3600)) / 1000
    midpoint = 9.076 + 0.550 * 0.88 + 0.872 * 0.23 + 0.907 * 1.02 + 2.578 * 0.22
    low, high = 183.3 - 64.9 * 0.41, 404.9 + 734.2 * 0.41
    expected_hv = low + (high - low) / (1 + math.exp((parameter - midpoint) / 2.728))
    time_s, hold = [0, 0, 0, hold_s, hold_s], [20, hold_c, hold_c, 20]
    quenched = compute_phases("42CrMo4", time_s, [900, *hold])
    assert quenched.hardness_hv == pytest.approx(expected_hv, rel=0.02)
    for base_hv in (650, 250):
        base = compute_phases({"name": "42CrMo4", "base_hardness_hv": base_hv}, time_s, [20, *hold])
        assert base.hardness_hv == pytest.approx(min(expected_hv, base_hv), rel=0.005)


def test_second_austenitisation_removes_tempering():
    phases = compute_phases("42CrMo4", np.arange(7), [1100, 20, 700, 20, 1100, 1100, 20])
    assert phases.hardness_hv == pytest.approx(STEEL.as_quenched_hv, abs=1)


def test_cooling_diagram_marks_one_percent_of_bainite():
    diagram = compute_cooling_diagram(STEEL)
    end_s, end_c = diagram.times_s[1, 70], diagram.temperatures_c[1, 70]
    fractions = np.linspace(0, 1, 200)
    cycle_c = 20 + 780 * ((end_c - 20) / 780) ** fractions
    assert compute_phases("4140", end_s * fractions, cycle_c).bainite == pytest.approx(
        0.01, rel=0.1
    )


def test_transformation_plot_starts_at_last_crossing_of_ac3():
    cycles_c = {"hot": np.array([20, 900, 300, 1000, 800, 500, 20]), "cold": np.full(7, 20)}
    lines = plot_transformation(STEEL, np.arange(7.0), cycles_c).axes[0].lines
    assert (lines[-1].get_label(), lines[-1].get_xydata().tolist()) == ("hot", [[1, 500], [2, 20]])


def test_jominy_curves_fall_and_rank_steels_by_hardenability():
    curves = np.array([simulate_jominy(name, [1.5, 10, 30]) for name in (1045, "AISI 4140", 4340)])
    assert (np.diff(curves, axis=1) < 0).all()
    assert (np.diff(curves[:, 1:], axis=0) > 0).all()
    assert convert_to_hrc(513) == 50


def test_composition_changes_only_given_elements_of_grade():
    steel = Material.parse({"name": "42CrMo4", "composition": {"c": 0.45, "CU": 0.2}}).steel
    assert steel.composition == dict(STEEL.composition) | {"C": 0.45, "Cu": 0.2}
    assert (steel.ac1_c, steel.ac3_c) == pytest.approx((740, 800 - 323 * 0.04 / 1.8), abs=0.1)


@pytest.mark.parametrize(
    ("material", "message"),
    [
        ({"composition": {"C": 1.0}}, "C = 1 is out of the hardness model's range, 0.1 to 0.65"),
        ({"composition": {"C": 0.4, "Mn": -1}}, "Mn must not be negative, got -1"),
        ({"composition": {"C": 0.4, "Xx": 1}}, "element 'Xx' is unknown"),
        ({"composition": {"C": math.nan}}, "composition.C"),
        ({"composition": {"C": 0.4, "Mn": True}}, "composition.Mn"),
        ({"composition": {"Mn": 1}}, "needs the carbon content"),
        ({"composition": {"C": 0.4}, "cooling_limit_s": 3}, "not both"),
        ({"name": "316L", "composition": {"C": 0.4}}, "316L is outside"),
        ({"name": "100Cr6", "grain_size": 9}, "grain_size: has no effect"),
        ("52100", "the composition of 100Cr6 is outside the hardness model's range"),
        ("standard", "has no composition"),
    ],
)
def test_unusable_material_is_rejected(material, message):
    with pytest.raises(laserloop.InputError, match=message):
        simulate_jominy(material, 5)


@pytest.mark.parametrize(
    ("time_s", "temperature_c", "message"),
    [
        ([0, 2, 1], [900, 500, 20], "item 2, 1, follows 2"),
        ([0, 1], [900, math.nan], "item 1 is nan"),
        ([0, 1], [900], "equal length"),
        ([0, "a"], [900, 20], "time_s must be numbers"),
    ],
)
def test_invalid_cycle_is_rejected(time_s, temperature_c, message):
    with pytest.raises(laserloop.InputError, match=message):
        compute_phases("C45", time_s, temperature_c)


def test_errors_against_published_measurements_meet_their_targets():
    directory = oracles.get_reference_path("data/metallurgy")
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "hardness.py"))
    for label, error, target in benchmark["list_accuracy_rows"](directory, is_quick=True):
        assert error <= (target or 8), label
