"""Test vectors: the inputs and outputs of the control computer in a simulated run."""

from copy import replace
from typing import Any

import numpy as np

from ..runtime.resolution import ResolvedScenario
from ..runtime.simulation import Simulation
from ..sim.clock import to_seconds
from ..sim.faults import FaultSettings
from ..sim.faults.laser import PowerLoss
from ..sim.faults.sensor import SensorDropout

MAX_TICKS = 10_000
"""The self-tests embed the vectors, which take 40 bytes per tick."""

TOLERANCE_W = 1e-6
INPUT_CHANNELS = ("setpoint_c", "measured_c", "position_mm")


def simulate_vectors(scenario: ResolvedScenario) -> dict[str, Any]:
    """Return the arguments of each call of `step`, and the expected `command_w` and `alarm`."""
    tick_count = min(scenario.row_count, MAX_TICKS)
    end_s = to_seconds(tick_count, scenario.period_s)
    # A lost command is a fault inside the computer, which no input can reproduce.
    faults = [each for each in scenario.faults if each.site != "command" and each.start_s < end_s]
    scenario = replace(scenario, faults=tuple(faults or _create_default_faults(end_s)))
    with Simulation(scenario, tick_count) as simulation:
        simulation.run(tick_count)
    trace = simulation.get_trace()
    vectors = {name: trace[name] for name in (*INPUT_CHANNELS, "command_w")}
    return vectors | {"alarm": trace["alarm"].astype(np.int64)}


def _create_default_faults(end_s: float) -> list[FaultSettings]:
    """Return faults that exercise the supervisor's response and its estimate of the reading."""
    return [
        SensorDropout(start_s=0.6 * end_s, duration_s=0.05 * end_s),
        PowerLoss(start_s=0.85 * end_s, fraction=0.2),
    ]
