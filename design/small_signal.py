"""The small-signal impulse response of a plant at a given temperature."""

from copy import replace
from functools import cache, lru_cache

import numpy as np
lazy from scipy.optimize import brentq

from ..base.arrays import Array
from ..base.errors import InputError
from ..plants import GreenSettings, VolumeSettings
from ..sim.laser import LaserSettings
from ..sim.open_loop import (
    IDEAL_SENSOR,
    apply_sensor_dynamics,
    create_ideal_sensor,
    simulate_open_loop,
)
from ..sim.plant import PlantSettings
from ..sim.process_model import ProcessModel, build_process_model
from ..sim.sensor import SensorSettings

IMPULSE_FRACTION = 1e-3
"""The amplitude of the test impulse, as a fraction of the maximum power."""

MIN_SETTLING_TICKS = 32


@lru_cache(maxsize=64)
def linearise_plant(
    plant: PlantSettings,
    laser: LaserSettings,
    pyrometer: SensorSettings,
    period_s: float,
    temperature_c: float,
    power_gain: float,
    max_ticks: int,
) -> tuple[ProcessModel, bool]:
    """Return the response about `temperature_c`, and whether the laser saturates there.

    `plant` has a constant feed, and receives `power_gain` times the command. The response excludes
    that gain. A nonlinear plant is heated for at most `max_ticks` before it is perturbed.
    """
    surrogate = build_process_model(plant, laser, pyrometer, period_s)
    min_w, max_w = power_gain * laser.min_power_w, power_gain * laser.max_power_w
    if isinstance(plant, GreenSettings) and plant.is_linear and pyrometer.views_point:
        rise_k = temperature_c - plant.ambient_c
        return surrogate, not min_w * surrogate.gain_k_w < rise_k < max_w * surrogate.gain_k_w

    ideal_laser = LaserSettings(max_power_w=laser.max_power_w)
    ideal_sensor = create_ideal_sensor(pyrometer)
    undelayed = build_process_model(plant, ideal_laser, ideal_sensor, period_s)
    settling_ticks = max(min(undelayed.settling_ticks, max_ticks), MIN_SETTLING_TICKS)

    def simulate_viewed_c(command_w: Array) -> Array:
        return simulate_open_loop(plant, command_w, period_s, sensor=ideal_sensor)[1]

    @cache
    def compute_error_k(power_w: float) -> float:
        command_w = np.full(settling_ticks + 1, power_w)
        error_k = float(simulate_viewed_c(command_w)[-1]) - temperature_c
        if not np.isfinite(error_k):
            raise InputError(f"plant: under a steady {power_w:g} W its temperature is not finite")
        return error_k

    if compute_error_k(min_w) >= 0:
        power_w, is_saturated = min_w, True
    elif compute_error_k(max_w) <= 0:
        power_w, is_saturated = max_w, True
    else:
        power_w, is_saturated = brentq(compute_error_k, min_w, max_w, rtol=2e-3), False

    # The volume plant is slow to simulate, so the tail of its response is the surrogate's.
    pulse = np.zeros(max(len(surrogate.reading_pulse), len(undelayed.reading_pulse)))
    pulse[: len(undelayed.reading_pulse)] = undelayed.reading_pulse
    tick_count = settling_ticks if isinstance(plant, VolumeSettings) else len(pulse)
    command_w = np.full(settling_ticks + tick_count + 1, power_w)
    baseline_c = simulate_viewed_c(command_w)
    command_w[settling_ticks] += (impulse_w := IMPULSE_FRACTION * laser.max_power_w)
    perturbed_c = simulate_viewed_c(command_w)
    head = (perturbed_c - baseline_c)[settling_ticks + 1 :] / impulse_w
    if not np.isfinite(head).all():
        raise InputError(f"plant: under a steady {power_w:g} W its temperature is not finite")
    overlap = slice(3 * tick_count // 4, tick_count)
    if pulse[overlap].sum() > 1e-6 * pulse.sum():
        pulse *= head[overlap].sum() / pulse[overlap].sum()
    pulse[:tick_count] = head

    model = replace(
        surrogate,
        temperature_pulse=apply_sensor_dynamics(pulse, laser, IDEAL_SENSOR, period_s),
        reading_pulse=apply_sensor_dynamics(pulse, laser, pyrometer, period_s),
    )
    return model, is_saturated
