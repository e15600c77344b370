"""The phases after given thermal cycles, and a steel's continuous-cooling diagram."""

from typing import NamedTuple

import numpy as np

from ..base.arrays import Array
from .hardness_field import read_hardness
from .kinetics import SteelKinetics
from .phase_state import AUSTENITE, BAINITE, BASE, FERRITE_PEARLITE, GROUP_SIZE, MARTENSITE
from .steel import ROOM_C, Steel
from .thermal_cycles import ObserverState, ThermalCycleObserver, observe_frames

MAX_STEP_K, MIN_STEP_COUNT = 0.25, 2000
"""A cycle's intervals are divided to meet both, so that the result does not depend on sampling."""
MAX_DURATION_S = 1e9
MAX_ADDED_STEPS = 2_000_000
_CHUNK_STEPS = 16384


class CoolingDiagram(NamedTuple):
    """The times and temperatures at which 1% and 99% have transformed, as [row, cooling curve].

    The rows are the starts of ferrite-pearlite and of bainite, and the end of these reactions.
    Values are NaN on a curve that does not reach them. Times count from Ac3.
    """

    times_s: Array
    temperatures_c: Array


def _start_observation(
    steel: Steel, initial_c: float, point_count: int
) -> tuple[ThermalCycleObserver, SteelKinetics, ObserverState]:
    kinetics = SteelKinetics.from_steel(steel, MAX_DURATION_S, max_deferred_k=0.0)
    observer = ThermalCycleObserver(
        ambient_c=initial_c, ac1_c=steel.ac1_c, cooling_limit_s=0.0, phases=kinetics
    )
    return observer, kinetics, observer.create_state(-(-point_count // GROUP_SIZE))


def _read_phases(kinetics: SteelKinetics, state: ObserverState) -> Array:
    """Return [5, point]: martensite, bainite, ferrite-pearlite, austenite and the hardness."""
    phases = [MARTENSITE, BAINITE, FERRITE_PEARLITE, AUSTENITE]
    fractions = state[:, phases].swapaxes(0, 1).astype(np.float64)
    fractions[2] += state[:, BASE]
    hardness_hv = read_hardness(kinetics, state, completes_cooling=False).sum(axis=0)
    # Single precision lets the sum drift from 1 over many steps.
    return np.asarray(np.vstack([fractions, hardness_hv[None]]) / fractions.sum(axis=0)).reshape(
        5, -1
    )


def integrate_frames(steel: Steel, times_s: Array, frames_c: Array) -> Array:
    """Return `_read_phases` after `frames_c[time, point]`, which start at one temperature."""
    observer, kinetics, state = _start_observation(steel, frames_c[0, 0], frames_c.shape[1])
    observe_frames(observer, state, frames_c[1:], np.diff(times_s))
    return _read_phases(kinetics, state)[:, : frames_c.shape[1]]


def integrate_cycle(steel: Steel, times_s: Array, temperatures_c: Array) -> Array:
    """Return `_read_phases` for one point after a piecewise-linear cycle."""
    steps_s, changes_k = np.diff(times_s), np.abs(np.diff(temperatures_c))
    max_step_k = max(MAX_STEP_K, changes_k.sum() / MAX_ADDED_STEPS)
    counts = np.maximum(changes_k / max_step_k, MIN_STEP_COUNT * steps_s / (steps_s.sum() or 1))
    counts = np.ceil(counts - 1e-6).clip(1).astype(np.int64)
    ends = np.append(0, counts.cumsum())
    fine_c = np.interp(np.arange(1, ends[-1] + 1), ends, temperatures_c)
    fine_s = np.repeat(steps_s / counts, counts)

    observer, kinetics, state = _start_observation(steel, temperatures_c[0], 1)
    for start in range(0, len(fine_c), _CHUNK_STEPS):
        chunk = slice(start, start + _CHUNK_STEPS)
        frames_c = np.full((len(fine_c[chunk]), GROUP_SIZE), ROOM_C, np.float32)
        frames_c[:, 0] = fine_c[chunk]
        observe_frames(observer, state, frames_c, fine_s[chunk])
    return _read_phases(kinetics, state)[:, 0]


def compute_cooling_diagram(steel: Steel) -> CoolingDiagram:
    """Return the diagram for exponential cooling from Ac3, with time constants of 0.03 s to 8 h."""
    constants_s, times_s = np.geomspace(0.03, 3e4, 2 * GROUP_SIZE), np.geomspace(1e-3, 1e5, 800)

    def compute_temperatures_c(elapsed_s: Array) -> Array:
        return np.asarray(ROOM_C + (steel.ac3_c - ROOM_C) * np.exp(-elapsed_s / constants_s))

    frames_c = compute_temperatures_c(times_s[:, None])
    observer, _, state = _start_observation(steel, steel.ac3_c + 1, len(constants_s))
    history = []
    for frame_c, step_s in zip(frames_c, np.diff(times_s, prepend=0), strict=True):
        observe_frames(observer, state, frame_c, np.array([step_s]))
        history.append(state[:, [FERRITE_PEARLITE, BAINITE]].swapaxes(0, 1).reshape(2, -1))
    pearlite, bainite = np.swapaxes(history, 0, 1)
    limit = 1 - (1 - steel.bainite.max_fraction) * (1 - pearlite)
    margins = np.array([pearlite - 0.01, bainite - 0.01, pearlite + bainite - 0.99 * limit])
    crossings_s = np.full((len(margins), len(constants_s)), np.nan)
    for row, curve in np.argwhere(margins[:, -1] >= 0):
        index = (margins[row, :, curve] >= 0).argmax()
        step = slice(max(index - 1, 0), index + 1)
        crossings_s[row, curve] = np.interp(0, margins[row, step, curve], times_s[step])
    return CoolingDiagram(crossings_s, compute_temperatures_c(crossings_s))
