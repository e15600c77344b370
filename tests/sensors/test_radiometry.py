import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import constants, optimize

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.plants import AnfisSettings
from laserloop.sensors.pyrometer import PyrometerSettings
from laserloop.sensors.radiometry import C2_UM_K
from laserloop.sim.motion import Motion

WAVELENGTHS_UM = [(0.65,), (1.6,), (10,), (20,), (0.95, 1.05), (1.5, 2.2), (8, 14)]


def compute_signal(wavelengths_um, temperature_c):
    """Return Planck's spectral radiance, or the ratio of two, from SciPy's constants."""
    h, c, k = constants.h, constants.c, constants.k
    wavelength_m, temperature_k = np.array(wavelengths_um) * 1e-6, temperature_c + 273.15
    radiance = 2 * h * c**2 / wavelength_m**5 / np.expm1(h * c / (wavelength_m * k * temperature_k))
    return radiance[0] / radiance[1] if len(radiance) == 2 else radiance[0]


def read_temperature(wavelengths_um, temperature_c, signal_factor=1.0, colour_factor=1.0):
    sensor = PyrometerSettings(wavelength_um=wavelengths_um).build(is_nominal=False)
    plant, motion = AnfisSettings(), Motion.from_settings(None, 0.01)
    surface = PyrometerSettings().build_surface(plant, plant.build(0.01, motion), motion)
    surface.viewed_c = temperature_c
    return get_compiled_method(sensor.measure_surface)(surface, signal_factor, colour_factor)


def test_second_radiation_constant_matches_scipy():
    assert pytest.approx(1e6 * constants.value("second radiation constant"), rel=1e-15) == C2_UM_K


def test_long_wavelength_reading_follows_planck_in_python_and_cli(cli, tmp_path):
    (tmp_path / "hot.toml").write_text(
        "duration_s = 0.1\n[plant]\nambient_c = 1100\n"
        '[controller]\nkind = "schedule"\npower_w = 0\n'
        "[pyrometer]\nwavelength_um = 10\nemissivity = 0.8\nassumed_emissivity = 1\nnoise_k = 0\n"
    )
    assert laserloop.run("hot.toml").trace["measured_c"] == pytest.approx(927.6, abs=0.05)
    assert cli("run", "hot.toml", "--out", "out", "--no-report").status == 0
    trace = np.genfromtxt(tmp_path / "out/trace.csv", delimiter=",", names=True)
    assert trace["measured_c"] == pytest.approx(927.6, abs=0.05)


@given(st.sampled_from(WAVELENGTHS_UM), st.floats(0, 3000), st.floats(0.01, 3))
@example((8, 14), 1100, 3)
def test_reading_inverts_plancks_law(wavelengths_um, temperature_c, ratio):
    signal = ratio * compute_signal(wavelengths_um, temperature_c)
    reading_c = read_temperature(wavelengths_um, temperature_c, colour_factor=ratio)
    if signal > compute_signal(wavelengths_um, 1e7):
        assert reading_c > 1e7
        return
    expected_c = optimize.brentq(
        lambda c: compute_signal(wavelengths_um, c) / signal - 1, -230, 1e7
    )
    assert reading_c == pytest.approx(expected_c, rel=1e-8, abs=1e-8)
    pyrometer = PyrometerSettings(wavelength_um=wavelengths_um)
    assert pyrometer.compute_signal_change(temperature_c, expected_c) == pytest.approx(
        ratio - 1, abs=1e-9
    )


@pytest.mark.parametrize("wavelengths_um", WAVELENGTHS_UM, ids=str)
def test_sensitivity_is_derivative_of_temperature_by_log_signal(wavelengths_um):
    temperatures_c = np.array([20.0, 1100.0, 3000.0])
    signals = [
        [compute_signal(wavelengths_um, c + d) for d in (-0.01, 0.01)] for c in temperatures_c
    ]
    expected_k = [0.02 / math.log(upper / lower) for lower, upper in signals]
    sensitivity_k = PyrometerSettings(wavelength_um=wavelengths_um).compute_sensitivity(
        temperatures_c
    )
    assert sensitivity_k == pytest.approx(expected_k, rel=1e-7)


def test_undisturbed_signal_returns_temperature_exactly():
    assert read_temperature((10,), 1100.1) == 1100.1
    assert read_temperature((8, 14), 1100.1, signal_factor=0.3) == 1100.1


@pytest.mark.parametrize("wavelengths_um", [(0.2,), (0.2, 0.3)], ids=str)
def test_zero_signal_and_cryogenic_temperature_do_not_overflow(wavelengths_um):
    assert read_temperature(wavelengths_um, 1100, signal_factor=0) == -273.15
    assert -270.01 < read_temperature(wavelengths_um, -270, colour_factor=0.5) < -270
