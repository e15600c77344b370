import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import ABSORPTIVITY, KAPPA, RHO_CP, K
from scipy import linalg, special
from volume_runs import compute_energy_balance, create_scenario, simulate_temperature

import laserloop
from laserloop.plants import GreenSettings, VolumeSettings


def create_cylinder(diameter_mm, inner_diameter_mm=0, **keys):
    diameters = {"diameter_mm": diameter_mm, "inner_diameter_mm": inner_diameter_mm}
    return {"shape": "cylinder", **diameters, **keys}


def simulate_uniform_flux(part, flux_w_m2, duration_s, depths_mm):
    """A stationary beam covers the whole circumference of a cylinder that is 10 mm long."""
    length_mm = math.pi * part["diameter_mm"]
    beam = {"shape": "rectangle", "length_mm": length_mm, "width_mm": 20}
    part = part | {"y_min_mm": -5, "y_max_mm": 5}
    power_w = flux_w_m2 * length_mm * 20e-6 / ABSORPTIVITY
    scenario = create_scenario(power_w, duration_s, part=part, beam=beam, feed_mm_s=0)
    return laserloop.field(scenario).grid(duration_s, [0, length_mm / 2], 0, depths_mm) - 20


@pytest.mark.parametrize("time_s", [0.5, 6])
def test_solid_cylinder_matches_series_for_uniform_flux(time_s):
    """Carslaw and Jaeger, Conduction of Heat in Solids, section 7.8."""
    radius, flux_w_m2, radii = 0.01, 1e6, np.array([1, 0.9, 0.7, 0.4])
    roots, fourier = special.jn_zeros(1, 60)[:, None], KAPPA * time_s / radius**2
    modes = np.exp(-fourier * roots**2) * special.j0(roots * radii) / (roots**2 * special.j0(roots))
    expected_k = flux_w_m2 * radius / K * (2 * fourier + radii**2 / 2 - 0.25 - 2 * modes.sum(0))
    for rise_k in simulate_uniform_flux(create_cylinder(20), flux_w_m2, time_s, 10 * (1 - radii)):
        assert rise_k == pytest.approx(expected_k, abs=0.007 * expected_k[0])


def test_tube_matches_quasi_steady_solution_for_uniform_flux():
    outer, inner, flux_w_m2, time_s = 0.01, 0.006, 1e6, 3
    radii = np.linspace(outer, inner, 1001)
    rate_k_s = 2 * outer * flux_w_m2 / (RHO_CP * (outer**2 - inner**2))
    profile_k = rate_k_s / (2 * KAPPA) * (radii**2 / 2 - inner**2 * np.log(radii))
    expected_k = (rate_k_s * time_s + profile_k - np.average(profile_k, weights=radii))[::250]
    for rise_k in simulate_uniform_flux(create_cylinder(20, 12), flux_w_m2, time_s, np.arange(5)):
        assert rise_k == pytest.approx(expected_k, abs=0.005 * expected_k[0])


def compute_modal_rise(part, sigma, velocity, spot, time_s):
    """Return the rise per watt at `spot` from a Gaussian beam that moves at (x, y) `velocity`.

    It sums Fourier modes in the angle, and eigenmodes of linear finite elements in the radius.
    """
    outer, inner = part["diameter_mm"] / 2e3, part["inner_diameter_mm"] / 2e3
    radii = inner + (outer - inner) * (1 - np.linspace(0.999, 0, 100) ** 2)
    middles = (radii[1:] + radii[:-1]) / 2
    links, masses = middles / np.diff(radii), np.diff([inner, *middles, outer] ** np.array(2)) / 2
    roots_s, step = np.linspace(0, math.sqrt(time_s), 600, endpoint=False, retstep=True)
    ages_s, total = (roots_s + step / 2) ** 2, 0
    x, y = np.array(spot)[:, None] + np.outer(velocity, ages_s)
    for order in range(math.ceil(4.5 * outer / sigma)):
        diagonal = (np.append(links, 0) + np.append(0, links)) / masses + (order / radii) ** 2
        rates, modes = linalg.eigh_tridiagonal(diagonal, -links / np.sqrt(masses[1:] * masses[:-1]))
        radial = modes[-1] ** 2 / masses[-1] @ np.exp(-KAPPA * np.outer(rates, ages_s))
        angular = np.cos(order * x / outer) * math.exp(-((order * sigma / outer) ** 2) / 2)
        total += radial * angular / (math.pi if order else math.tau)
    variance = sigma**2 + 2 * KAPPA * ages_s
    axial = np.exp(-(y**2) / (2 * variance)) / np.sqrt(math.tau * variance)
    return ABSORPTIVITY / RHO_CP * (total * axial) @ (2 * np.sqrt(ages_s) * step)


@pytest.mark.parametrize(
    ("part", "direction"),
    [
        (create_cylinder(12), (1, 0)),
        (create_cylinder(17, 11), (0.96, 0.28)),
        (create_cylinder(8), (0, 1)),
    ],
    ids=["ring", "helix on a tube", "axial"],
)
@pytest.mark.parametrize("spot_mm", [-1, -12])
def test_moving_beam_matches_modal_solution(part, direction, spot_mm):
    plant = VolumeSettings(
        part=part,
        beam={"shape": "tem00", "diameter_mm": 8},
        path_mm=[(0, 0), np.multiply(200, direction).tolist()],
        feed_mm_s=20,
        spot_mm=(spot_mm, 0),
    )
    rise_k = simulate_temperature(plant, [500] * 501)[100::100] - 20
    velocity, spot = np.outer([0.02, spot_mm / 1000], direction)
    expected_k = [500 * compute_modal_rise(part, 0.002, velocity, spot, t) for t in range(1, 6)]
    assert rise_k == pytest.approx(expected_k, abs=0.01 * max(expected_k))


def test_tube_approaches_plate_in_proportion_to_curvature():
    power_w = [1000] * 201
    plate_c = simulate_temperature(GreenSettings(thickness_mm=4, spot_mm=(-3, 0)), power_w)[-1]
    small_k, medium_k, large_k = (
        simulate_temperature(
            VolumeSettings(part=create_cylinder(size_mm, size_mm - 8), spot_mm=(-3, 0)), power_w
        )[-1]
        - plate_c
        for size_mm in (40, 80, 10_000)
    )
    assert abs(large_k) < 0.003 * plate_c
    assert small_k - large_k == pytest.approx(2 * (medium_k - large_k), rel=0.15)
    assert small_k > 0.02 * plate_c


@settings(max_examples=15)
@given(
    st.floats(5, 90),
    st.sampled_from([0, 0.3, 0.95]),
    st.lists(st.tuples(st.integers(-99, 99), st.integers(-9, 30)), max_size=3, unique=True),
    st.lists(st.tuples(st.floats(-30, 30), st.floats(-9, 30), st.floats(0.2, 4)), max_size=3),
    st.sampled_from([3, 20, 120]),
)
def test_energy_is_conserved_for_any_cylinder(diameter_mm, bore_ratio, corners, holes, feed_mm_s):
    holes = [{"x_mm": x, "y_mm": y, "diameter_mm": size} for x, y, size in holes]
    part = create_cylinder(diameter_mm, bore_ratio * diameter_mm, y_min_mm=-9.3, holes=holes)
    plant = {"path_mm": [[0.5, 0], *corners, [-300, 40]], "feed_mm_s": feed_mm_s, "part": part}
    stored_j, absorbed_j = compute_energy_balance(
        create_scenario(300, 1.7, refinement=0.6, **plant)
    )
    assert stored_j == pytest.approx(absorbed_j, rel=1e-6)
    assert 0 < stored_j < 1.00001 * ABSORPTIVITY * 300 * 1.6


def test_shaft_builds_up_heat_and_is_soft_only_ahead_of_where_the_ring_ends():
    result = laserloop.run("shaft")
    power_w, along = result.trace["power_w"], result.hardening.along
    assert power_w[-100:].mean() < 0.93 * power_w[300:400].mean()
    assert result.summary["melting"] is None
    assert result.summary["baseline"]["melting"]["time_s"] > 10
    end_mm = result.trace["position_mm"][-1] - math.pi * 30
    soft_mm = along["position_mm"][along["hardened_depth_mm"] < 0.2]
    assert end_mm < soft_mm.min() <= soft_mm.max() < end_mm + 6


@pytest.mark.parametrize(("length_mm", "is_closed"), [(50, False), (62.8, True), (66, True)])
def test_minimum_depth_includes_the_closure_of_a_ring(length_mm, is_closed):
    beam = {"shape": "rectangle", "length_mm": 6, "width_mm": 8}
    plant = {"kind": "volume", "material": "42CrMo4", "part": create_cylinder(20), "beam": beam}
    scenario = {"duration_s": length_mm / 10, "plant": plant | {"refinement": 0.7}}
    depth_mm = laserloop.run(scenario, {"controller.setpoint_c": 1200}).hardening.summary()
    assert (depth_mm["hardened_depth_mm"]["min"] < 0.2) == is_closed


def test_helix_is_independent_of_its_starting_angle():
    """A hole lies on the second turn. In the first run, x = 0 passes through it."""
    turn_mm, results = math.pi * 16, []
    for start_mm in (0, -3.5 * turn_mm):
        hole = {"x_mm": start_mm, "y_mm": 7, "diameter_mm": 2}
        path_mm = [[start_mm, 0], [start_mm + 3 * turn_mm, 21]]
        scenario = create_scenario(
            1500, 5, part=create_cylinder(16, holes=[hole]), path_mm=path_mm, feed_mm_s=20
        )
        results.append(laserloop.run(scenario))
    first, second = results
    assert first.trace["temperature_c"] == pytest.approx(second.trace["temperature_c"], abs=3)
    assert first.summary["spot_left_part_s"] == second.summary["spot_left_part_s"]
    for column in ("heat_affected_depth_mm", "heat_affected_width_mm"):
        expected_mm = second.hardening.along[column]
        assert first.hardening.along[column] == pytest.approx(expected_mm, rel=0.02, abs=0.02)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        ({"part": {"shape": "cylinder"}}, "part.diameter_mm: is required"),
        ({"part": {"diameter_mm": 40}}, 'add shape = "cylinder"'),
        ({"part": create_cylinder(40, 40)}, "inner_diameter_mm: must be below .* 40, got 40"),
        ({"part": create_cylinder(40, x_max_mm=50)}, "x_max_mm: is not a key of a cylinder"),
        ({"part": create_cylinder(40), "thickness_mm": 5}, "use part.inner_diameter_mm"),
        ({"part": create_cylinder(9, holes=[{"x_mm": 0, "diameter_mm": 9}])}, "holes.0.diameter"),
    ],
)
def test_invalid_cylinder_is_rejected(plant, message):
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.load({"plant": {"kind": "volume", **plant}})
