"""What the compiled scoring needs to decide whether the surface of a linear plant melts."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..base.arrays import Array, Indices
from ..physics.conduction import Conduction
from ..plants import GreenSettings
from ..plants.green.realisation import ConvolutionPlant, fit_realisation
from ..plants.green.surface_peak import build_probes
from .lane_loop import RunTemplate
from .resolution import ResolvedScenario

MAX_BOUND_TICKS = 4096
"""The bound does not credit the viewing spot's response to older power."""


class MeltingProbes(NamedTuple):
    """The `ages` and `rises` of `build_probes`; empty if the plant must search for itself."""

    ages: Indices = np.empty(0, np.int64)
    rises: Array = np.empty((0, 0))
    max_excess_k_w: float = math.inf


def get_melting_probes(scenario: ResolvedScenario, template: RunTemplate) -> MeltingProbes:
    plant = scenario.plant
    if isinstance(plant, GreenSettings) and type(template.simulation.plant) is ConvolutionPlant:
        return _compute_probes(plant.conduction, plant.spot, scenario.period_s, scenario.row_count)
    return MeltingProbes()


@lru_cache(maxsize=16)
def _compute_probes(
    conduction: Conduction, spot: tuple[float, float], period_s: float, row_count: int
) -> MeltingProbes:
    """With pulse responses h of a probe and s of the spot, h∗P − s∗P ≤ Σ max(h − s, 0)·max P."""
    probes = build_probes(conduction, period_s, 1 << row_count.bit_length())
    realisation, widths = fit_realisation(conduction, spot, period_s), np.diff(probes.ages)
    count = int(np.searchsorted(probes.ages, MAX_BOUND_TICKS, "right")) - 1
    ages = np.arange(probes.ages[count])
    spot_k_w = np.append(realisation.head, realisation.poles ** ages[:, None] @ realisation.weights)
    probe_k_w = (probes.rises / widths)[:, :count].repeat(widths[:count], axis=1)
    excess_k_w = (probe_k_w - spot_k_w[: len(ages)]).clip(0).sum(axis=1)
    excess_k_w += probes.rises[:, count:].sum(axis=1)
    return MeltingProbes(probes.ages, probes.rises, 1.001 * float(excess_k_w.max()))
