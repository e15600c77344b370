"""The supervisor's model "recorded": a run of the nominal plant without noise or faults."""

from collections.abc import Callable
from copy import replace
from functools import lru_cache
from typing import Any

from ..base.errors import InputError
from ..plants.recorded import RecordedSettings
from ..supervision.settings import SupervisorSettings
from .resolution import ResolvedScenario

MAX_TICKS = 200_000


def record_nominal_run(
    scenario: ResolvedScenario, create_simulation: Callable[[ResolvedScenario], Any]
) -> RecordedSettings:
    """Return a plant that reproduces the nominal run of `scenario`."""
    if scenario.row_count > MAX_TICKS:
        raise InputError(
            f'supervisor.model: "recorded" holds at most {MAX_TICKS:,} ticks, got '
            f"{scenario.row_count:,}; shorten duration_s, or lengthen period_s"
        )
    nominal = replace(
        scenario,
        seed=0,
        plant=scenario.nominal_plant,
        nominal=None,
        laser=replace(scenario.laser, noise_fraction=0.0),
        pyrometer=replace(scenario.pyrometer, noise_k=0.0, quantum_k=0.0),
        supervisor=SupervisorSettings(),
        faults=(),
    )
    return _record_run(nominal, create_simulation)


@lru_cache(maxsize=8)
def _record_run(
    scenario: ResolvedScenario, create_simulation: Callable[[ResolvedScenario], Any]
) -> RecordedSettings:
    rows = []
    with create_simulation(scenario) as simulation:
        signals, surface = simulation.signals, simulation.loop.supervisor.model.surface
        for _ in range(scenario.row_count - 1):
            simulation.run(1)
            peak_c = max(surface.plant.peak_c, surface.point_c)
            is_off_part = not surface.plant.is_spot_on_part
            rows.append((signals.power_w, surface.viewed_c, peak_c, is_off_part))
    power_w, temperature_c, peaks_c, off_part_flags = zip(*rows, strict=True)
    return RecordedSettings.model_construct(
        kind="recorded",
        ambient_c=scenario.plant.ambient_c,
        source=scenario.plant,
        power_w=power_w,
        temperature_c=temperature_c,
        peak_c=peaks_c,
        is_off_part=off_part_flags,
    )
