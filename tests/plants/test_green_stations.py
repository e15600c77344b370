"""Stations and snapshots that share their kernel, against the same computed one by one."""

from copy import replace

import numpy as np
import pytest

import laserloop
from laserloop.plants.green.stations import observe_batches, observe_stations


@pytest.fixture(scope="module", params=["tem01*", "disc"])
def result(request):
    plant = {"beam": {"shape": request.param, "diameter_mm": 5}, "feed_mm_s": [[0, 30], [3, 15]]}
    return laserloop.run({"duration_s": 9, "plant": plant})


@pytest.fixture
def field(result):
    return result.scenario.plant.create_temperature_field(result.trace, result.scenario.period_s)


def test_batches_beside_a_change_of_feed_equal_single_stations(result, field):
    field, plant = replace(field, frames_per_tick=4), result.scenario.plant
    criteria, grids = plant.get_zone_criteria(20), [(np.array([0, 1e-3]), np.array([0, 4e-4]))]
    stations = np.arange(0.006, 0.17, 0.006)
    batches = list(observe_batches(field, criteria, stations, grids))
    assert len(batches) == 3
    assert np.sort(np.concatenate([batch for batch, _ in batches])).tolist() == stations.tolist()
    for batch, (cycles,) in batches[:2]:
        for index in (0, -1):
            (expected,), _ = observe_stations(field, criteria, batch[[index]], grids)
            assert cycles.peak_c[index] == pytest.approx(expected.peak_c[0], rel=2e-3)


def test_snapshots_equal_single_snapshots(field):
    times_s, axes = np.arange(0.5, 9, 0.5), (np.array([-3e-3, 0]), np.zeros(1), np.zeros(1))
    expected = [field.compute_snapshots(each, *axes)[0] for each in times_s[:, None]]
    assert field.compute_snapshots(times_s, *axes) == pytest.approx(np.array(expected), rel=1e-4)
