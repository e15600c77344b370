"""Open-loop simulation of laser, plant and sensor, without noise or faults."""

from copy import replace

import numpy as np

from ..base.arrays import Array, Vector
from ..jit import Block, Buffer, State, get_compiled_method
from .dynamics import Butterworth
from .laser import LaserDynamics, LaserSettings
from .motion import Motion
from .plant import Plant, PlantSettings, Surface
from .sensor import Sensor, SensorLag, SensorSettings, SpotSensor


class _IdealSensorSettings(SensorSettings):
    def build(self, is_nominal: bool) -> Sensor:
        return SpotSensor()


IDEAL_LASER = LaserSettings()
IDEAL_SENSOR = _IdealSensorSettings(kind="ideal", noise_k=0, cutoff_hz=0)


def create_ideal_sensor(sensor: SensorSettings) -> SensorSettings:
    """Return a sensor without dynamics that views the same area as `sensor`."""
    if sensor.views_point:
        return IDEAL_SENSOR
    return replace(sensor, response_s=0.0, latency_s=0.0, cutoff_hz=0.0)


class OpenLoopModel(Block):
    """Predicts the temperature and the reading from the commands alone."""

    laser: LaserDynamics
    motion: Motion
    surface: Surface
    sensor: Sensor
    lag: SensorLag
    filter: Butterworth
    measured_c: State[float]
    filtered_c: State[float]

    @staticmethod
    def from_settings(
        settings: PlantSettings,
        plant: Plant,
        motion: Motion,
        laser: LaserSettings,
        sensor: SensorSettings,
        twin_of: Surface | None = None,
    ) -> OpenLoopModel:
        """Return a model around `plant`, which `settings` built for `motion`."""
        period_s, ambient_c = motion.period_s, settings.ambient_c
        low_pass = sensor.build_filter(period_s)
        low_pass.step(ambient_c)
        low_pass.save_initial_state()
        return OpenLoopModel(
            laser=laser.build_dynamics(period_s),
            motion=motion,
            surface=sensor.build_surface(settings, plant, motion, twin_of),
            sensor=sensor.build(is_nominal=True),
            lag=sensor.build_lag(period_s, ambient_c),
            filter=low_pass,
            measured_c=ambient_c,
            filtered_c=ambient_c,
        )

    def step(self, command_w: float) -> None:
        self.motion.advance_position(1.0)
        self.surface.step(self.laser.step(command_w))
        self.measured_c = self.lag.step(self.sensor.measure_surface(self.surface, 1.0, 1.0))
        self.filtered_c = self.filter.step(self.measured_c)


class _CommandPlayback(Block):
    model: OpenLoopModel
    command_w: Vector
    temperature_c: Buffer[Vector]
    filtered_c: Buffer[Vector]

    def run(self) -> None:
        for tick in range(len(self.command_w)):
            self.temperature_c[tick] = self.model.surface.spot_c
            self.filtered_c[tick] = self.model.filtered_c
            self.model.step(self.command_w[tick])


def simulate_open_loop(
    plant: PlantSettings,
    command_w: Array,
    period_s: float,
    laser: LaserSettings = IDEAL_LASER,
    sensor: SensorSettings = IDEAL_SENSOR,
) -> tuple[Array, Array]:
    """Return the temperature and the filtered reading at each tick, starting from ambient.

    `command_w[k]` is held from tick k on.
    """
    motion = Motion.from_settings(plant.feed, period_s)
    playback = _CommandPlayback(
        model=OpenLoopModel.from_settings(
            plant, plant.build(period_s, motion), motion, laser, sensor
        ),
        command_w=command_w,
        temperature_c=np.empty(len(command_w)),
        filtered_c=np.empty(len(command_w)),
    )
    try:
        get_compiled_method(playback.run)()
    finally:
        playback.close()
    return playback.temperature_c, playback.filtered_c


class _IdentityPlant(Plant):
    def step(self, power_w: float) -> float:
        return power_w


class _IdentitySettings(PlantSettings):
    def build(self, period_s: float, motion: Motion) -> Plant:
        return _IdentityPlant()


def apply_sensor_dynamics(
    values: Array, laser: LaserSettings, sensor: SensorSettings, period_s: float
) -> Array:
    """Return `values` after the dynamics of `laser` and `sensor`, with no plant between them."""
    plant = _IdentitySettings(kind="identity", ambient_c=0)
    return simulate_open_loop(plant, np.append(values, 0), period_s, laser, sensor)[1][1:]
