"""What every kind of plant must do."""

import numpy as np
import pytest
from block_contract import assert_block_contract
from registries import PLANTS

import laserloop
from laserloop.jit import Block, get_compiled_method
from laserloop.runtime.resolution import resolve_scenario
from laserloop.sim.motion import Motion
from laserloop.sim.open_loop import simulate_open_loop
from laserloop.sim.plant import Plant

pytestmark = pytest.mark.parametrize("kind", PLANTS)


class MovingPlant(Block):
    plant: Plant
    motion: Motion

    def step(self, power_w: float) -> float:
        self.motion.advance_position(1.0)
        return self.plant.step(power_w)


def resolve_plant(kind, **keys):
    return resolve_scenario(laserloop.load({"duration_s": 1, "plant": PLANTS[kind] | keys})).plant


@pytest.mark.parametrize("builder", ["build", "build_with_peak", "build_observed"])
def test_block_contract(kind, builder):
    settings = resolve_plant(kind)
    power_w = 1000 + 500 * np.sin(np.arange(81) / 5)

    def build_block():
        motion = Motion.from_settings(settings.feed, 0.01)
        return MovingPlant(plant=getattr(settings, builder)(0.01, motion), motion=motion)

    def run_block(block, ticks):
        return [get_compiled_method(block.step)(power_w[tick]) for tick in ticks]

    outputs = assert_block_contract(build_block, run_block)
    assert outputs == pytest.approx(simulate_open_loop(settings, power_w, 0.01)[0][1:], rel=1e-9)


@pytest.mark.parametrize("ambient_c", [20, 150])
def test_plant_stays_at_ambient_until_power_is_applied(kind, ambient_c):
    power_w = np.repeat([0.0, 1000.0], 30)
    temperature_c = simulate_open_loop(resolve_plant(kind, ambient_c=ambient_c), power_w, 0.01)[0]
    assert temperature_c[:31] == pytest.approx(ambient_c, abs=0.5)
    assert temperature_c[31] > ambient_c + 1


def test_temperature_increases_with_power_and_decays_without_it(kind):
    low_c, high_c = (
        simulate_open_loop(resolve_plant(kind), np.repeat([power_w, 0.0], 50), 0.01)[0]
        for power_w in (600.0, 1200.0)
    )
    assert (high_c[1:51] > low_c[1:51]).all()
    assert high_c[-1] < 0.7 * high_c[50]
