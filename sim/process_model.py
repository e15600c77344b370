"""The nominal process as a controller or a supervisor may know it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from .laser import LaserSettings
from .open_loop import create_ideal_sensor, simulate_open_loop
from .plant import PlantSettings, get_design_plant
from .sensor import SensorSettings
lazy from .state_space import realise_impulse_response

MIN_RISE_K = 1e-9
"""A smaller step response is rounding error."""


@dataclass(frozen=True, eq=False, repr=False)
class ProcessModel:
    """Responses, limits and a simulator of the nominal process.

    Attributes
    ----------
    period_s
        Time between ticks, s.
    plant, laser, sensor
        The settings that the model is made from. `laser` holds the limits on the command.
    temperature_pulse, reading_pulse
        Response of the true temperature and of the filtered reading to one tick of command, K/W.
        Item j is the response j + 1 ticks after the command.
    """

    period_s: float
    plant: PlantSettings
    laser: LaserSettings
    sensor: SensorSettings
    temperature_pulse: Array
    reading_pulse: Array

    @property
    def ambient_c(self) -> float:
        """Initial temperature, °C."""
        return self.plant.ambient_c

    @property
    def max_power_w(self) -> float:
        """Maximum command, W."""
        return self.laser.max_power_w

    @property
    def noise_k(self) -> float:
        """White noise on the unfiltered reading, rms, K."""
        return self.sensor.noise_k

    @cached_property
    def gain_k_w(self) -> float:
        """Steady-state gain, K/W; without a steady state, the gain after a long time."""
        return float(self.temperature_pulse.sum())

    @cached_property
    def viewed_pulse(self) -> Array:
        """Like `temperature_pulse`, but of what a sensor with an area sees, before its dynamics."""
        if self.sensor.views_point:
            return self.temperature_pulse
        sensor = create_ideal_sensor(self.sensor)
        return build_process_model(self.plant, self.laser, sensor, self.period_s).reading_pulse

    @cached_property
    def viewed_gain_k_w(self) -> float:
        """Like `gain_k_w`, but of the temperature that the sensor sees."""
        return float(self.viewed_pulse.sum())

    @cached_property
    def delay_ticks(self) -> int:
        """Number of whole ticks for which a command has no effect on `viewed_pulse`."""
        return int(np.argmax(self.viewed_pulse > 1e-6 * self.viewed_pulse.max()))

    @cached_property
    def settling_ticks(self) -> int:
        """Number of ticks in which a step response reaches 99% of its final value."""
        return int(np.argmax(self.temperature_pulse.cumsum() >= 0.99 * self.gain_k_w)) + 1

    @cached_property
    def max_pulse_k_w(self) -> float:
        """Maximum change of the temperature in one tick per watt, K/W."""
        return float(self.temperature_pulse.max())

    @cached_property
    def frequency_response(self) -> tuple[Array, Any]:
        """Angles in radians per tick, and the response from command to filtered reading there."""
        length = len(self.reading_pulse)
        # A taper prevents the ripple that truncating an unfinished response would cause.
        taper = np.cos(np.linspace(-0.5, 0.5, length).clip(0) * np.pi) ** 2
        spectrum = np.fft.rfft(self.reading_pulse * taper, 2 * length)
        bins = np.unique(np.geomspace(1, length, 400).astype(int))
        angles = np.pi * bins / length
        return angles, spectrum[bins] * np.exp(-1j * angles)

    @cached_property
    def state_space(self) -> Any:
        """A discrete `scipy.signal.StateSpace` from command to filtered reading, in W and K."""
        return realise_impulse_response(self.reading_pulse, self.period_s)

    def simulate(self, command_w: Array) -> tuple[Array, Array]:
        """Simulate the process in open loop from ambient, without noise or limits.

        Parameters
        ----------
        command_w
            The command at each tick, W.

        Returns
        -------
        tuple of ndarray
            The true temperature and the filtered reading at each tick, °C.
        """
        return simulate_open_loop(self.plant, command_w, self.period_s, self.laser, self.sensor)

    def require_response(self, remedy: str) -> None:
        """Raise InputError, which suggests `remedy`, if power does not raise the temperature."""
        if not self.gain_k_w * self.max_power_w > 1e-3:
            raise InputError(
                f"controller: the reading does not rise with power; move plant.spot_mm, or {remedy}"
            )


@lru_cache(maxsize=64)
def build_process_model(
    plant: PlantSettings, laser: LaserSettings, sensor: SensorSettings, period_s: float
) -> ProcessModel:
    """Return the model from a step to half power, simulated until the response levels off."""
    step_w, plant = laser.max_power_w / 2, get_design_plant(plant)
    for tick_count in (1 << 10, 1 << 12, 1 << 14, 1 << 16, 1 << 18):
        command_w = np.full(tick_count + 1, step_w)
        temperature_c, reading_c = simulate_open_loop(plant, command_w, period_s, laser, sensor)
        if not np.isfinite(reading_c).all():
            raise InputError(f"plant: the temperature is not finite at a constant {step_w:g} W")
        rise_k = reading_c - reading_c[0]
        if rise_k[tick_count // 2] > 0.9 * rise_k[tick_count] > MIN_RISE_K:
            break
    pulses = (np.diff(values_c) / step_w for values_c in (temperature_c, reading_c))
    return ProcessModel(period_s, plant, laser, sensor, *pulses)
