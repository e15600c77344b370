"""Power and temperature at uniform ticks, for fitting and validating models."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array
from ..base.errors import InputError
from ..runtime.resolution import resolve_scenario
from ..scenarios.schema import MAX_TICKS, Scenario
from ..sim.clock import to_tick
from ..sim.open_loop import create_ideal_sensor, simulate_open_loop


@dataclass(frozen=True)
class Dataset:
    """`power_w[k]` is held from tick k on. `temperature_c` is NaN where it is not known."""

    name: str
    period_s: float
    ambient_c: float
    power_w: Array
    temperature_c: Array
    lead_ticks: int = 0  # prepended ticks that initialise the model for a hot start

    @property
    def rise_k(self) -> Array:
        return self.temperature_c - self.ambient_c

    @property
    def reading_count(self) -> int:
        return int(np.count_nonzero(np.isfinite(self.temperature_c)))

    def select_readings(self, rows: slice | NDArray[np.bool_]) -> Dataset:
        """Return a copy whose temperature is NaN outside `rows`."""
        temperature_c = np.full(len(self.power_w), np.nan)
        temperature_c[rows] = self.temperature_c[rows]
        return replace(self, temperature_c=temperature_c)

    def truncate_readings(self, max_reading_count: int) -> Dataset:
        """Return the start, with at most that many readings after the first large power change."""
        power_w = self.power_w[self.lead_ticks :]
        start = self.lead_ticks + int(
            np.argmax(np.abs(power_w - power_w[0]) > 0.1 * np.ptp(power_w))
        )
        ticks = start + np.flatnonzero(np.isfinite(self.temperature_c[start:]))
        stop = ticks[max_reading_count] if len(ticks) > max_reading_count else None
        return self.truncate_ticks(stop)

    def truncate_ticks(self, stop: int | None) -> Dataset:
        return replace(self, power_w=self.power_w[:stop], temperature_c=self.temperature_c[:stop])


def simulate_power_steps(
    scenario: Scenario, steps: int, step_s: float, seed: int, readings: bool = False
) -> Dataset:
    """Simulate the scenario's plant under shuffled steps from 0 to the maximum power."""
    if not scenario.period_s <= step_s < np.inf:
        raise InputError(
            f"`step_s` must be finite and at least period_s = {scenario.period_s:g}, got {step_s:g}"
        )
    ticks = to_tick(step_s, scenario.period_s)
    if steps < 5:
        raise InputError(f"`steps` must be at least 5, got {steps}")
    if steps * ticks > MAX_TICKS // 4:
        raise InputError(
            f"`steps` × `step_s` must be at most {MAX_TICKS // 4:,} ticks, got {steps * ticks:,}"
        )
    random = np.random.default_rng([scenario.seed, seed])
    power_w = random.permutation(np.linspace(0, scenario.laser.max_power_w, steps)).repeat(ticks)
    resolved = resolve_scenario(scenario)
    plant, sensor = resolved.plant, create_ideal_sensor(resolved.pyrometer)
    if len(plant.feed or ()) > 1:
        raise InputError("plant.feed_mm_s: a model is valid for only one feed; give one number")
    for reason in plant.check_run_limits(scenario.period_s, len(power_w)).values():
        raise InputError(f"cannot train for {len(power_w) * scenario.period_s:g} s: {reason}")
    temperature_c = simulate_open_loop(plant, power_w, scenario.period_s, sensor=sensor)[1]
    if readings:
        temperature_c += random.normal(0, scenario.pyrometer.noise_k, len(power_w))
    kind = "noisy readings" if readings else "temperatures"
    name = f"simulated {kind} of a {plant.kind} plant under {steps} steps of {step_s:g} s"
    return Dataset(name, scenario.period_s, plant.ambient_c, power_w, temperature_c)
