"""The registered kinds of each interface, for tests that are parametrised over all of them."""

import laserloop.scenarios.schema  # noqa: F401  (registers the built-in kinds)
from laserloop.physics.beams import BeamSettings
from laserloop.sim.controller import ControllerSettings
from laserloop.sim.faults import FaultSettings
from laserloop.sim.plant import PlantSettings
from laserloop.sim.sensor import SensorSettings

EXAMPLE_KEYS = {
    "volume": {"refinement": 0.25},
    "rectangle": {"length_mm": 6, "width_mm": 12},
    "scanner": {"diameter_mm": 4, "width_mm": 8},
    "measured": {"pixel_mm": 2, "file": [[1, 2, 2, 1], [2, 4, 3, 1], [1, 2, 2, 1], [0, 1, 1, 0]]},
    "schedule": {"power_w": [[0, 1500], [0.6, 900]]},
    "absorptivity": {"fraction": 0.2},
    "dirty-window": {"fraction": 0.3},
    "emissivity": {"fraction": 0.2},
    "power-drift": {"fraction_per_s": -0.5},
    "power-flicker": {"fraction": 0.3},
    "power-loss": {"fraction": 0.3},
    "sensor-bias": {"offset_k": 60},
    "sensor-delay": {"delay_s": 0.2},
    "sensor-drift": {"rate_k_s": 150},
    "sensor-noise": {"noise_k": 60},
    "sensor-spikes": {"size_k": 200, "rate_hz": 6},
}
"""A kind needs an entry only if it has required keys, or is too slow with its defaults."""


def list_examples(base):
    """Return a valid table for each built-in kind of the settings class `base`."""
    return {
        kind: {base.tag: kind} | EXAMPLE_KEYS.get(kind, {})
        for kind, cls in base.kinds.items()
        if cls.__module__.startswith("laserloop.") and not hasattr(cls, "__factory__")
    }


BEAMS = list_examples(BeamSettings)
CONTROLLERS = list_examples(ControllerSettings)
FAULTS = list_examples(FaultSettings)
PLANTS = list_examples(PlantSettings)
SENSORS = list_examples(SensorSettings)
