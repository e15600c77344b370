"""Runs of the volume plant that several test modules use."""

import numpy as np

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.simulation import Simulation
from laserloop.sim.open_loop import simulate_open_loop


def simulate_temperature(plant, power_w):
    return simulate_open_loop(plant, np.asarray(power_w, dtype=float), 0.01)[0]


def create_scenario(power_w, duration_s, **plant):
    controller = {"kind": "schedule", "power_w": power_w}
    return {
        "duration_s": duration_s,
        "plant": {"kind": "volume", **plant},
        "controller": controller,
    }


def compute_energy_balance(scenario):
    """Return the stored and the absorbed energy, at a tick when no heat is in transit."""
    simulation = Simulation(resolve_scenario(laserloop.load(scenario)))
    simulation.run(160)
    mesh, absorbed_j = simulation.plant.mesh, simulation.plant.update.absorbed_j.sum()
    assert not mesh.is_exhausted
    half_count = 2 if mesh.lattice.is_mirrored else 1
    return half_count * get_compiled_method(mesh.compute_energy_j)(), half_count * absorbed_j
