"""The thermal-cycle observer on temperature arrays with closed-form peaks and cooling times."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laserloop.physics.phase_state import NullPhaseModel
from laserloop.physics.thermal_cycles import ThermalCycleObserver, observe_frames


def observe_cycle(temperatures_c, step_s=1.0, cooling_limit_s=3.0):
    observer = ThermalCycleObserver(
        ambient_c=20, ac1_c=727, cooling_limit_s=cooling_limit_s, phases=NullPhaseModel()
    )
    state, steps_s = observer.create_state(1), np.full(len(temperatures_c), step_s)
    observe_frames(observer, state, np.asarray(temperatures_c, dtype=float), steps_s)
    return observer, state


def get_cycle(temperatures_c, step_s=1.0):
    observer, state = observe_cycle(temperatures_c, step_s)
    return observer.finalise_cycles(state)[0, 0].tolist()


@given(st.floats(801, 1500), st.floats(10, 5000), st.floats(0.01, 3))
def test_linear_cooling_time_is_exact_for_any_sampling_period(peak_c, rate_k_s, step_s):
    times_s = step_s * np.arange(math.ceil(peak_c / (rate_k_s * step_s)) + 1)
    expected = [peak_c, peak_c, 300 / rate_k_s]
    assert get_cycle(peak_c - rate_k_s * times_s, step_s) == pytest.approx(expected, rel=1e-4)


def test_exponential_cooling_time_matches_closed_form():
    temperatures_c = 20 + 1000 * np.exp(-np.arange(0, 4, 0.01) / 2)
    assert get_cycle(temperatures_c, 0.01)[2] == pytest.approx(2 * math.log(780 / 480), rel=1e-5)


@pytest.mark.parametrize(
    ("temperatures_c", "expected"),
    [
        pytest.param([600, 300], [600, 600, 0], id="below Ac1"),
        pytest.param([1000, 600], [1000, 1000, math.inf], id="unfinished cooling"),
        pytest.param([1000, 400, 700, 100], [1000, 1000, 0.5], id="reheated below Ac1"),
        pytest.param([1000, 400, 760, 240], [1000, 760, 0.5], id="reheated above Ac1"),
        pytest.param([1000, 750, 900, 300], [1000, 1000, 0.5], id="reheated before Ac1"),
        pytest.param([800, 600, 700, 300], [800, 800, 2.5], id="interrupted cooling"),
        pytest.param([1000, 600, 760, 240], [1000, 1000, 2], id="reheated as austenite"),
        pytest.param([900, *[600] * 4, 760, 240], [900, 760, 0.5], id="reheated after limit"),
    ],
)
def test_peaks_and_cooling_time_of_piecewise_linear_cycles(temperatures_c, expected):
    assert get_cycle(temperatures_c) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("temperatures_c", "cooling_limit_s", "expected"),
    [([800, 700, 600], 3, True), ([800, 700, 600], 1, False), ([800, 400], 3, False)],
)
def test_cycle_is_open_until_cooled_or_beyond_limit(temperatures_c, cooling_limit_s, expected):
    observer, state = observe_cycle(temperatures_c, cooling_limit_s=cooling_limit_s)
    assert observer.has_open_cycle(state) == expected
