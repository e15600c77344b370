import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits
from volume_runs import compute_energy_balance, create_scenario, simulate_temperature

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.plants import GreenSettings, VolumeSettings
from laserloop.plants.volume.hardening import MAX_ARCHIVED_RECORDS
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.simulation import Simulation
from laserloop.sim.motion import Motion


@pytest.mark.parametrize(
    ("column", "plant"),
    [
        ("half_space_c", {}),
        ("plate_2mm_c", {"thickness_mm": 2}),
        ("edge_3mm_c", {"part": {"y_max_mm": 3}}),
        ("feed_change_c", {"feed_mm_s": [[0, 10], [2, 5], [4, 20]]}),
    ],
)
def test_matches_the_reference_parts_within_1_percent(column, plant):
    expected_c = np.genfromtxt(
        oracles.get_reference_path("reference/parts.csv"), delimiter=",", names=True
    )[column]
    computed_c = simulate_temperature(
        VolumeSettings(spot_mm=(-3, 0), **plant), [1200] * len(expected_c)
    )
    assert computed_c == pytest.approx(expected_c, abs=0.01 * np.ptp(expected_c))


def test_matches_an_independent_solution_for_carbon_steel():
    computed_c = simulate_temperature(
        VolumeSettings(material="C45", spot_mm=(-3, 0)),
        np.repeat([1500, 1000, 1800], [150, 75, 76]),
    )
    assert computed_c[[10, 50, 150, 225, 300]] == pytest.approx(
        [455, 908, 1092, 746, 1304], abs=0.01 * 1284
    )


@pytest.mark.parametrize(
    "process",
    [
        {"beam": {"shape": "tem00", "diameter_mm": 6}, "feed_mm_s": 0},
        {"beam": {"shape": "disc", "diameter_mm": 6}, "feed_mm_s": 25},
        {"beam": {"shape": "rectangle", "length_mm": 5, "width_mm": 12}, "thickness_mm": 1.5},
        {"feed_mm_s": 150},
    ],
    ids=str,
)
def test_agrees_with_the_greens_function_for_other_beams_and_feeds(process):
    power_w = np.repeat([1000, 300], 50)
    expected_c = simulate_temperature(GreenSettings(**process), power_w)
    assert simulate_temperature(VolumeSettings(**process), power_w) == pytest.approx(
        expected_c, abs=0.015 * np.ptp(expected_c)
    )


def test_converges_at_second_order():
    power_w = np.full(30, 1500)
    exact_c = simulate_temperature(GreenSettings(), power_w)[-1]
    errors_k = [
        abs(simulate_temperature(VolumeSettings(refinement=r), power_w)[-1] - exact_c)
        for r in (1, 2, 3)
    ]
    assert errors_k[0] > 3 * errors_k[1]
    assert np.polyfit(np.log([1, 2, 3]), np.log(errors_k), 1)[0] < -1.7


def test_slanted_path_matches_green_plant():
    beam, power_w = {"shape": "rectangle", "length_mm": 6, "width_mm": 10}, [1500] * 80
    expected_c = simulate_temperature(GreenSettings(beam=beam), power_w)
    slanted = VolumeSettings(beam=beam, path_mm=[[5, 5], [-1, 13]])
    assert simulate_temperature(slanted, power_w) == pytest.approx(
        expected_c, abs=0.015 * np.ptp(expected_c)
    )


@pytest.mark.parametrize(
    "plant",
    [
        {"feed_mm_s": 40, "thickness_mm": 4, "part": {"steps_mm": [[20, 1], [40, 6]]}},
        {
            "path_mm": [[0, 0], [10, 0], [10, 9]],
            "part": {"holes": [{"x_mm": -14, "y_mm": 9, "diameter_mm": 6}]},
        },
    ],
)
def test_stored_energy_equals_absorbed_laser_energy(plant):
    stored_j, _ = compute_energy_balance(create_scenario(1500, 1.8, material="C45", **plant))
    assert stored_j == pytest.approx(0.7 * 1500 * 1.6, rel=1e-6)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(-30, 30), st.integers(-9, 30)), max_size=5, unique=True),
    st.lists(st.tuples(st.floats(-30, 30), st.floats(-9, 30), st.floats(0.2, 12)), max_size=4),
    st.floats(0.2, 20),
    st.sampled_from([3, 20, 120]),
)
def test_energy_is_conserved_for_any_path_and_part(corners, holes, thickness_mm, feed_mm_s):
    part = {
        "y_min_mm": -9.3,
        "steps_mm": [[4.1, thickness_mm]],
        "holes": [{"x_mm": x, "y_mm": y, "diameter_mm": size} for x, y, size in holes],
    }
    losses = {"emissivity": 0.8, "convection_w_m2_k": 50, "absorptivity": [[20, 0.4], [900, 0.7]]}
    plant = {"path_mm": [[0.5, 0], *corners, [300, 40]], "feed_mm_s": feed_mm_s, "part": part}
    scenario = create_scenario(1500, 1.7, thickness_mm=3, refinement=0.6, **plant, **losses)
    stored_j, absorbed_j = compute_energy_balance(scenario)
    assert stored_j == pytest.approx(absorbed_j, rel=1e-6)
    assert 0 < stored_j < 0.7 * 1500 * 1.6


def test_return_track_matches_superposition_of_point_sources():
    """The second track passes heat that has been merged into coarse tiles and split again."""
    corners, spot_mm = np.array([[0, 0], [60, 0], [60, 4], [0, 4]]), (-2, 1)
    beam = {"shape": "tem00", "diameter_mm": 8}
    plant = VolumeSettings(beam=beam, path_mm=corners.tolist(), feed_mm_s=20, spot_mm=spot_mm)
    computed_c = simulate_temperature(plant, [1000] * 601)
    for tick in (400, 500, 600):
        roots, step = np.linspace(0, np.sqrt(tick / 100), 4001, retstep=True)
        distances_mm = 20 * (tick / 100 - roots**2)
        x, y = (np.interp(distances_mm, [0, 60, 64, 124], axis) for axis in corners.T)
        variance = 0.002**2 + 2 * oracles.KAPPA * roots**2
        squared_distance = ((x[0] + 2 - x) ** 2 + (y[0] - 1 - y) ** 2) * 1e-6
        lateral = np.exp(-squared_distance / (2 * variance)) / (2 * np.pi * variance)
        gain = 2 * 700 / (oracles.RHO_CP * np.sqrt(np.pi * oracles.KAPPA))
        expected_k = gain * np.trapezoid(lateral, dx=step)
        assert computed_c[tick] - 20 == pytest.approx(expected_k, rel=0.005)


def test_steady_state_balances_absorption_and_losses():
    part = {"x_min_mm": -4, "x_max_mm": 4, "y_min_mm": -4, "y_max_mm": 4}
    beam = {"shape": "rectangle", "length_mm": 8, "width_mm": 8}
    plant = {"emissivity": 0.8, "convection_w_m2_k": 500, "absorptivity": [[0, 0.3], [1000, 0.8]]}
    sheet = VolumeSettings(
        part=part, beam=beam, thickness_mm=0.1, feed_mm_s=0, spot_mm=(0, 0), **plant
    )
    steady_c = simulate_temperature(sheet, [40] * 1500)[-1]
    lost_w_m2 = 500 * (steady_c - 20) + 0.8 * 5.670374e-8 * ((steady_c + 273.15) ** 4 - 293.15**4)
    assert lost_w_m2 * 64e-6 == pytest.approx(40 * (0.3 + 0.0005 * steady_c), rel=0.01)


def test_field_and_zones_match_green_plant():
    volume = laserloop.field(create_scenario(1500, 4))
    green = laserloop.field(create_scenario(1500, 4, kind="green"))
    assert volume.temperature_c == pytest.approx(green.temperature_c, abs=20)
    assert volume.cycles[1] == pytest.approx(green.cycles[1], abs=20)
    for size in ("hardened_depth_mm", "hardened_width_mm"):
        assert volume.hardening.summary()[size] == pytest.approx(
            green.hardening.summary()[size], rel=0.02
        )


def test_overlapping_track_is_preheated_and_softens_previous_track():
    path = [[0, 0], [20, 0], [20, 5], [0, 5]]
    hardening = laserloop.run(create_scenario(1500, 4.5, path_mm=path, refinement=0.6)).hardening
    first, second = (
        np.abs(hardening.along["position_mm"] - position_mm).argmin() for position_mm in (10, 35)
    )
    assert hardening.along["hardened_width_mm"][first] < 8
    sections = hardening.sections
    peak_c, last_c = (
        np.interp(0, sections.y, each[second, :, 0])
        for each in (sections.peak_c, sections.cycles.last_peak_c)
    )
    assert peak_c == last_c > 1150
    assert ((sections.peak_c > 780) & (sections.cycles.last_peak_c < 780))[first].any()


def test_long_track_has_bounded_memory_and_keeps_its_defect():
    def run_track(duration_s):
        power_w = [[0, 4000], [1, 0], [1.1, 4000]]
        scenario = create_scenario(power_w, duration_s, feed_mm_s=60, refinement=0.4)
        simulation = Simulation(
            resolve_scenario(laserloop.load(scenario, {"laser.max_power_w": 4000}))
        )
        simulation.run()
        plant, trace = simulation.scenario.plant, simulation.get_trace()
        hardening = plant.prepare_hardening(simulation.plant, trace, 0.01)()
        return hardening, len(simulation.plant.observer.archive.records)

    (short, _), (long, record_count) = run_track(3), run_track(100)
    assert record_count < 1.1 * MAX_ARCHIVED_RECORDS
    assert np.diff(long.profile.stations) == pytest.approx(long.profile.stations[1])
    assert long.profile.stations[-1] == pytest.approx(6, abs=0.002)
    short_mm, long_mm = (each.summary()["hardened_depth_mm"] for each in (short, long))
    assert long_mm == pytest.approx(short_mm, abs=0.005)
    assert long_mm["min"] == 0 < long_mm["median"]
    critical_station = np.array([long.find_critical_station()])
    assert np.nanmax(long.compute_sections(critical_station).peak_c) < 780
    assert len(long.sections.stations) > 50


@pytest.mark.slow
def test_depth_between_holes_is_within_2_percent_of_refined_grid():
    holes = [{"x_mm": 15, "y_mm": y_mm, "diameter_mm": 8} for y_mm in (-6, 6)]
    plant = {"kind": "volume", "material": "C45", "part": {"holes": holes}}
    default, refined = (
        laserloop.run({"duration_s": 3, "plant": plant | {"refinement": refinement}}).hardening
        for refinement in (1, 2)
    )
    expected_mm = refined.summary()["hardened_depth_mm"]
    assert default.summary()["hardened_depth_mm"] == pytest.approx(expected_mm, rel=0.02)


def build_stepped_plant(plant, tick_count, method="build"):
    motion = Motion.from_settings(plant.feed, 0.01)
    block = getattr(plant, method)(0.01, motion)
    advance_plant(block, tick_count)
    return block


def advance_plant(block, tick_count, power_w=1500.0, feed_factor=1.0):
    step, temperatures_c = get_compiled_method(block.step), []
    for _ in range(tick_count):
        block.motion.advance_position(feed_factor)
        temperatures_c.append(step(power_w))
    return temperatures_c


CORNER = VolumeSettings(material="C45", path_mm=[[0, 0], [15, 0], [15, 40]], feed_mm_s=30)


@pytest.mark.parametrize("split_tick", [0, 15, 16, 75])
@pytest.mark.parametrize("fault", [{"power_w": 1400.0}, {"feed_factor": 0.5}], ids=str)
def test_twin_equals_independent_plant_after_inputs_differ(split_tick, fault):
    plant, independent = (
        build_stepped_plant(CORNER, 0, name) for name in ("build_observed", "build")
    )
    twin = CORNER.build_twin(plant, 0.01, Motion.from_settings(CORNER.feed, 0.01))
    for tick in range(100):
        if tick == 40:
            plant, twin = pickle.loads(pickle.dumps(copy.deepcopy((plant, twin))))
        advance_plant(plant, 1, **(fault if tick == split_tick else {}))
        assert advance_plant(twin, 1) == advance_plant(independent, 1)
        assert (twin.peak_c, twin.is_shared) == (independent.peak_c, tick < split_tick)


def test_reset_and_set_state_reproduce_temperatures():
    plant = build_stepped_plant(CORNER, 0)
    first_c, state = advance_plant(plant, 33), plant.get_state()
    second_c = advance_plant(plant, 40)
    plant.reset()
    assert advance_plant(plant, 33) == first_c
    advance_plant(plant, 50, power_w=300.0)
    plant.set_state(state)
    assert advance_plant(plant, 40) == second_c


def test_result_is_independent_of_thread_count():
    scenario = create_scenario(1500, 1, material="C45", path_mm=[[0, 0], [5, 0], [5, 9]])
    results = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            result = laserloop.run(scenario)
            results.append((result.trace["temperature_c"].tolist(), result.hardening.summary()))
    assert results[0] == results[1]


def test_distant_viewing_spot_is_on_part_and_at_ambient():
    result = laserloop.run(create_scenario(1500, 0.2, spot_mm=(-900, 900)))
    assert (result.trace["temperature_c"] == 20).all()
    assert "spot_left_part_s" not in result.summary


def test_beam_that_crosses_a_short_part_heats_it_only_while_on_it():
    part, beam = {"x_min_mm": 8, "x_max_mm": 18}, {"shape": "disc", "diameter_mm": 6}
    scenario = create_scenario(1500, 1.7, part=part, beam=beam, feed_mm_s=20)
    assert compute_energy_balance(scenario)[0] == pytest.approx(0.7 * 1500 * 10 / 20, rel=1e-3)


def test_zones_cover_only_the_stations_on_the_part():
    """The beam turns beyond the end face, where its sections still reach the part."""
    path = [[-12, 0], [26, 0], [26, 15], [-12, 15]]
    part = {"x_min_mm": 0, "x_max_mm": 20}
    hardening = laserloop.run(create_scenario(1500, 9.1, part=part, path_mm=path)).hardening
    position_mm, depth_mm = hardening.along["position_mm"], hardening.along["hardened_depth_mm"]
    assert position_mm[[0, -1]] == pytest.approx([12, 79], abs=0.5)
    assert np.isnan(depth_mm[(position_mm > 32.1) & (position_mm < 58.9)]).all()
    assert hardening.summary()["hardened_depth_mm"]["min"] == pytest.approx(np.nanmin(depth_mm))
    assert np.nanmin(depth_mm) > 0.3


def test_thin_wall_melts_only_at_constant_power():
    summary = laserloop.run("thin-wall").summary
    assert summary["melting"] is None
    assert 2.5 < summary["baseline"]["melting"]["time_s"] < 4


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        ({"part": {"x_max_mm": -5}}, "misses it"),
        ({"part": {"y_min_mm": 2}}, "misses it"),
        ({"path_mm": [[0, 0], [30, 0]]}, "past the end of its path"),
        ({"path_mm": [[0, 6], [900, 9]], "part": {"y_max_mm": 5}}, "no point of the path"),
        ({"part": {"y_min_mm": 2, "y_max_mm": 1}}, "must be above"),
        (
            {"part": {"y_max_mm": 5, "holes": [{"x_mm": 0, "y_mm": 20, "diameter_mm": 2}]}},
            "outside",
        ),
        ({"path_mm": [[0, 0], [500, 500]], "refinement": 8}, "cells"),
        ({"beam": {"diameter_mm": 0.01}}, "each tick needs"),
    ],
)
def test_invalid_plant_is_rejected_before_allocation(plant, message):
    tracemalloc.start()
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.run({"plant": {"kind": "volume", **plant}})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6


@pytest.mark.slow
def test_second_process_loads_all_compiled_code_from_cache(tmp_path):
    script = (
        "import laserloop, laserloop.jit\n"
        "with laserloop.jit.notify_on_compilation(lambda: print('compiled')):\n"
        "    laserloop.run({'duration_s': 0.1, 'plant': {'kind': 'volume'}}).hardening"
    )
    assert laserloop.run({"duration_s": 0.1, "plant": {"kind": "volume"}}).hardening
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b""


def test_slightly_slanted_wide_beam_has_the_depth_of_a_straight_one_up_to_the_end():
    """The track crosses rows of wide cells. At its end, the mesh coarsens without a beam."""
    beam = {"shape": "rectangle", "length_mm": 6, "width_mm": 16}
    straight, slanted = (
        laserloop.run(create_scenario(2000, 3.5, beam=beam, feed_mm_s=6, **path)).hardening.profile
        for path in ({}, {"path_mm": [[0, 0], [50, 10]]})
    )
    depths = slanted.max_depths["heat_affected"]
    assert depths[20:-10] == pytest.approx(straight.max_depths["heat_affected"][20:-10], rel=0.01)
    assert np.count_nonzero(np.diff(np.diff(depths[20:]) > 1e-6)) == 1
