"""The sensor interface, and the measurement chain that every sensor shares.

A reading passes the sensor, a lag, the latency, noise, quantisation and the range limits.
"""

import math
from copy import replace
from typing import Any

import numpy as np
from pydantic import Field

from ..base.arrays import Array, Vector
from ..base.settings import TaggedSettings
from ..base.units import MM, ZERO_CELSIUS_K
from ..jit import Block, State
from .dynamics import Butterworth, Delay, compute_decay_factors
from .faults.injection import InjectionPoints
from .motion import Motion
from .plant import Plant, PlantSettings, Surface
from .surface import HasSurface, SurfaceSampler, SurfaceView, TwinView, ViewingArea

DEFAULT_CUTOFF_HZ = 25.0


class Sensor(Block, interface=True):
    """Converts the temperatures of the surface to one apparent temperature."""

    def measure_surface(
        self, surface: Surface, signal_factor: float, colour_factor: float
    ) -> float:
        """Return the apparent temperature in °C.

        Faults scale the radiance by `signal_factor`, and that of the first colour by
        `colour_factor` too.
        """
        raise NotImplementedError


class SensorLag(Block):
    """A first-order lag, exact for a temperature that is linear between ticks, then the latency."""

    is_ideal: bool
    decay: float
    mean_decay: float
    delay: Delay
    input_c: State[float]
    output_c: State[float]

    def step(self, input_c: float) -> float:
        if self.is_ideal or not math.isfinite(input_c):
            return input_c
        self.output_c = (
            input_c
            + self.decay * (self.output_c - self.input_c)
            - self.mean_decay * (input_c - self.input_c)
        )
        self.input_c = input_c
        return self.delay.step(self.output_c)


# Its state never changes, so all runs share one instance.
_IDEAL_LAG = SensorLag(
    is_ideal=True, decay=0, mean_decay=0, delay=Delay.from_settings(0, 1, 0), input_c=0, output_c=0
)


class MeasurementChain(Block):
    """A sensor with its lag, noise, faults, quantisation and range."""

    sensor: Sensor
    lag: SensorLag
    noise_k: float
    quanta_k: Vector  # one if the reading is quantised, else none
    min_c: float
    max_c: float
    random: np.random.Generator

    def measure_surface(self, surface: Surface, faults: InjectionPoints, tick: int) -> float:
        signal_factor = faults.signal.apply_faults(1.0, tick)
        colour_factor = faults.colour.apply_faults(1.0, tick)
        value_c = self.lag.step(self.sensor.measure_surface(surface, signal_factor, colour_factor))
        value_c += self.noise_k * self.random.standard_normal()
        value_c = faults.reading.apply_faults(value_c, tick)
        for index in range(len(self.quanta_k)):  # LLVM would execute an `if` speculatively
            value_c = self.quanta_k[index] * float(np.rint(value_c / self.quanta_k[index]))
        if value_c < self.min_c:
            return self.min_c
        return self.max_c if value_c > self.max_c else value_c


class SensorSettings(TaggedSettings):
    """The temperature sensor."""

    default_kind = "spot"

    kind: str
    noise_k: float = Field(5, ge=0, le=1000, description="White noise on the reading, rms, K")
    cutoff_hz: float | None = Field(
        None,
        ge=0,
        description="Cut-off of the Butterworth filter, Hz; 0 for no filter; "
        "default: 25, or 0 if that is not below the Nyquist frequency",
    )
    min_c: float | None = Field(None, ge=-ZERO_CELSIUS_K, description="Minimum reading, °C")
    max_c: float | None = Field(None, ge=-ZERO_CELSIUS_K, description="Maximum reading, °C")
    response_s: float = Field(0, ge=0, le=100, description="Time constant of the detector, s")
    latency_s: float = Field(
        0, ge=0, le=100, description="Delay of the reading, s; may be a fraction of a period"
    )
    quantum_k: float = Field(0, ge=0, le=1000, description="Quantisation step, K")

    def build(self, is_nominal: bool) -> Sensor:
        """Return the sensor; with `is_nominal`, without errors that the operator does not know."""
        raise NotImplementedError

    def resolve_view(self, plant: PlantSettings) -> SensorSettings:
        """Return a copy with the defaults of the viewing area that depend on the given `plant`."""
        return self

    def get_viewing_area(self, spot_mm: tuple[float, float]) -> ViewingArea:
        """Return the area that the sensor views, if the plant's viewing spot is `spot_mm`."""
        return ViewingArea("point", spot_mm, (0.0, 0.0))

    @property
    def views_point(self) -> bool:
        """Whether the sensor reads only the temperature that `Plant.step` returns."""
        return self.get_viewing_area((0.0, 0.0)).shape == "point"

    def build_view(self, plant: HasSurface, sampler: SurfaceSampler) -> SurfaceView:
        """Return the view of an area. A sensor that views a point need not implement it."""
        raise NotImplementedError

    def build_surface(
        self, settings: PlantSettings, plant: Plant, motion: Motion, twin_of: Surface | None = None
    ) -> Surface:
        """Return this sensor's view of `plant`, which `settings` built for `motion`.

        A plant without `HasSurface` has a uniform surface. `twin_of` has the same settings, and
        steps first in each tick.
        """
        views: tuple[SurfaceView, ...] = ()
        if not self.views_point and isinstance(settings, HasSurface):
            area = self.get_viewing_area((settings.spot[0] / MM, settings.spot[1] / MM))
            view = self.build_view(settings, settings.build_sampler(plant, area, motion))
            if twin_of is not None:
                view = TwinView(
                    follows_peak=view.follows_peak,
                    original=twin_of.views[0],
                    original_motion=twin_of.motion,
                    replica=view,
                    motion=motion,
                )
            views = (view,)
        return Surface(
            plant=plant,
            motion=motion,
            views=views,
            has_view=bool(views),
            point_c=settings.ambient_c,
            spot_c=settings.ambient_c,
            viewed_c=settings.ambient_c,
        )

    @property
    def is_ratiometric(self) -> bool:
        """Whether a loss of radiance in all colours leaves the reading unchanged."""
        return False

    def compute_sensitivity(self, temperature_c: Array) -> Array:
        """Return the change of the reading per relative change of the radiance, K."""
        return np.ones_like(temperature_c)

    def compute_signal_change(self, true_c: float, read_c: float) -> float | None:
        """Return the relative change of the radiance that makes `true_c` read as `read_c`."""
        return None

    def invert_reading(
        self, apparent_c: float, signal_factor: float, colour_factor: float
    ) -> tuple[float, float]:
        """Return the true temperature that reads as `apparent_c`, and the gain there; 0 if none."""
        return apparent_c, 1.0

    def find_validation_errors(self) -> dict[str, str]:
        if self.range_c[0] >= self.range_c[1]:
            return {"min_c": f"must be below max_c = {self.max_c:g}, got {self.min_c:g}"}
        return {}

    @property
    def range_c(self) -> tuple[float, float]:
        return (
            -math.inf if self.min_c is None else self.min_c,
            math.inf if self.max_c is None else self.max_c,
        )

    def resolve_defaults(self, period_s: float) -> Any:
        """Return a copy with `cutoff_hz` set: 25 Hz if below the Nyquist frequency, else 0."""
        if self.cutoff_hz is not None:
            return self
        is_below_nyquist = DEFAULT_CUTOFF_HZ * period_s < 0.5
        return replace(self, cutoff_hz=DEFAULT_CUTOFF_HZ if is_below_nyquist else 0.0)

    def build_lag(self, period_s: float, ambient_c: float) -> SensorLag:
        if not (self.response_s or self.latency_s):
            return _IDEAL_LAG
        decay, mean_decay = compute_decay_factors(self.response_s, period_s)
        return SensorLag(
            is_ideal=False,
            decay=decay,
            mean_decay=mean_decay,
            delay=Delay.from_settings(self.latency_s, period_s, ambient_c),
            input_c=ambient_c,
            output_c=ambient_c,
        )

    def build_chain(
        self, period_s: float, ambient_c: float, random: np.random.Generator
    ) -> MeasurementChain:
        min_c, max_c = self.range_c
        return MeasurementChain(
            sensor=self.build(is_nominal=False),
            lag=self.build_lag(period_s, ambient_c),
            noise_k=self.noise_k,
            quanta_k=np.array([self.quantum_k] if self.quantum_k else []),
            min_c=min_c,
            max_c=max_c,
            random=random,
        )

    def build_filter(self, period_s: float) -> Butterworth:
        return Butterworth.from_settings(self.resolve_defaults(period_s).cutoff_hz, period_s)


class SpotSensor(Sensor):
    """Reads the viewed temperature without error."""

    def measure_surface(
        self, surface: Surface, signal_factor: float, colour_factor: float
    ) -> float:
        return surface.viewed_c
