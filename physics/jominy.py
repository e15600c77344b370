"""The cooling of a Jominy bar, by one-dimensional conduction with constant properties."""

from functools import lru_cache

import numpy as np
from scipy.constants import Stefan_Boltzmann
from scipy.linalg import solve_banded

from ..base.arrays import Array
from ..base.units import MM, ZERO_CELSIUS_K
from .steel import ROOM_C

BAR_LENGTH, BAR_DIAMETER = 101.6 * MM, 25.4 * MM
AUSTENITISING_C = 860.0
CONDUCTIVITY_W_M_K, HEAT_CAPACITY_J_M3_K = 27.0, 7850 * 650.0
QUENCH_W_M2_K, AIR_W_M2_K, EMISSIVITY = 12e3, 10.0, 0.8
_NODE_COUNT, _STEP_COUNT = 201, 1000


def compute_jominy_cycles(distances: Array, ac3_c: float) -> tuple[Array, Array]:
    """Return times in s, and [time, distance] in °C, for a bar that starts as austenite."""
    times_s, nodes_c = _solve_bar(max(AUSTENITISING_C, ac3_c + 30))
    nodes = np.linspace(0, BAR_LENGTH, _NODE_COUNT)
    return times_s, np.array([np.interp(distances, nodes, frame_c) for frame_c in nodes_c])


@lru_cache(maxsize=4)
def _solve_bar(initial_c: float) -> tuple[Array, Array]:
    """Use implicit Euler steps. The side loses heat to the air by convection and radiation."""
    spacing, room_k = BAR_LENGTH / (_NODE_COUNT - 1), ROOM_C + ZERO_CELSIUS_K
    lengths = np.full(_NODE_COUNT, spacing)
    lengths[[0, -1]] /= 2
    times_s = np.append(0, np.geomspace(0.01, 3000, _STEP_COUNT))
    frames_c = [np.full(_NODE_COUNT, initial_c)]
    bands = np.full((3, _NODE_COUNT), -CONDUCTIVITY_W_M_K / spacing)
    for step_s in np.diff(times_s):
        kelvin = frames_c[-1] + ZERO_CELSIUS_K
        radiation = EMISSIVITY * Stefan_Boltzmann * (kelvin**2 + room_k**2) * (kelvin + room_k)
        losses = (AIR_W_M2_K + radiation) * 4 / BAR_DIAMETER * lengths
        losses[0] += QUENCH_W_M2_K
        capacities = HEAT_CAPACITY_J_M3_K * lengths / step_s
        bands[1] = capacities + losses + 2 * CONDUCTIVITY_W_M_K * lengths / spacing**2
        frames_c.append(solve_banded((1, 1), bands, capacities * frames_c[-1] + losses * ROOM_C))
    return times_s, np.array(frames_c)
