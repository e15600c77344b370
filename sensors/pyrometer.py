"""The spot pyrometer, with one or two colours."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ..base.arrays import Array, Matrix
from ..base.units import MM, ZERO_CELSIUS_K
from ..sim.plant import Surface
from ..sim.sensor import Sensor, SensorSettings, SpotSensor
from ..sim.surface import HasSurface, SurfaceSampler, SurfaceView, ViewingArea
from .aperture import Aperture, SpotView, count_nodes, create_circle_nodes
from .radiometry import Radiometer

MAX_LOG_SIGNAL_CHANGE = 50.0


class PyrometerSensor(Sensor):
    """Converts the true temperature to the apparent temperature, by Planck's law."""

    radiometer: Radiometer
    emissivity_ratio: float  # true/assumed; for two colours, the first's divided by the second's

    def compute_signal_ratio(self, signal_factor: float, colour_factor: float) -> float:
        """Return the signal divided by what the instrument assumes.

        `signal_factor` scales the radiance of both colours, and `colour_factor` only the first's.
        """
        if signal_factor > 0 and self.radiometer.second_theta_k > 0:
            signal_factor = 1.0  # a common factor cancels in the ratio of two colours
        return self.emissivity_ratio * signal_factor * colour_factor

    def measure_surface(
        self, surface: Surface, signal_factor: float, colour_factor: float
    ) -> float:
        temperature_c = surface.viewed_c
        ratio = self.compute_signal_ratio(signal_factor, colour_factor)
        if ratio == 1:
            return temperature_c
        temperature_k = temperature_c + ZERO_CELSIUS_K
        if ratio <= 0 or temperature_k <= 0:
            return -ZERO_CELSIUS_K
        return self.radiometer.compute_apparent_k(temperature_k, ratio) - ZERO_CELSIUS_K


_AS_TUPLE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,))
Wavelengths = Annotated[tuple[Annotated[float, Field(ge=0.2, le=20)], ...], _AS_TUPLE]
Emissivities = Annotated[tuple[Annotated[float, Field(ge=0.01, le=1)], ...], _AS_TUPLE]


class RadiometricSettings(SensorSettings):
    """A sensor that infers the temperature from the radiance at one or two wavelengths."""

    wavelength_um: Wavelengths = Field(
        (1.6,), min_length=1, max_length=2, description="Wavelength, or two for two colours, µm"
    )
    emissivity: Emissivities = Field(
        (0.8,),
        min_length=1,
        max_length=2,
        description="True emissivity; one value, or one per colour",
    )
    assumed_emissivity: Emissivities | None = Field(
        None,
        min_length=1,
        max_length=2,
        description="Emissivity that is set on the instrument; default: the true one",
    )

    def find_validation_errors(self) -> dict[str, str]:
        errors = super().find_validation_errors()
        if len(self.wavelength_um) == 2 and self.wavelength_um[0] >= self.wavelength_um[1]:
            errors["wavelength_um"] = f"must be in increasing order, got {list(self.wavelength_um)}"
        for key in ("emissivity", "assumed_emissivity"):
            if len(getattr(self, key) or ()) > len(self.wavelength_um):
                errors[key] = "has two values for one wavelength; give one, or two in wavelength_um"
        return errors

    @property
    def is_ratiometric(self) -> bool:
        return len(self.wavelength_um) == 2

    def build(self, is_nominal: bool) -> Sensor:
        return SpotSensor() if is_nominal else self.build_pyrometer()

    def build_pyrometer(self) -> PyrometerSensor:
        true, assumed = self.emissivity, self.assumed_emissivity or self.emissivity
        ratio = true[0] / assumed[0]
        if len(self.wavelength_um) == 2:
            ratio /= true[-1] / assumed[-1]
        return PyrometerSensor(
            radiometer=Radiometer.from_settings(self.wavelength_um), emissivity_ratio=ratio
        )

    def build_aperture(self, plant: HasSurface, sampler: SurfaceSampler, nodes: Matrix) -> Aperture:
        radiometer = Radiometer.from_settings(self.wavelength_um)
        return Aperture(
            sampler=sampler, radiometer=radiometer, nodes=nodes, ambient_c=plant.ambient_c
        )

    def compute_sensitivity(self, temperature_c: Array) -> Array:
        """Return dT/d(ln S) at `temperature_c`: K of reading per relative change of the signal."""
        temperature_k = temperature_c + ZERO_CELSIUS_K
        slope_k = Radiometer.from_settings(self.wavelength_um).compute_log_slope(1 / temperature_k)
        return np.asarray(-(temperature_k**2) / slope_k)

    def compute_signal_change(self, true_c: float, read_c: float) -> float | None:
        """Return the relative change of the signal that makes `true_c` read as `read_c`."""
        if min(true_c, read_c) <= -ZERO_CELSIUS_K:
            return None
        inverse_k = 1 / (np.array([true_c, read_c]) + ZERO_CELSIUS_K)
        true, read = Radiometer.from_settings(self.wavelength_um).compute_log_signal(inverse_k)
        return math.expm1(min(read - true, MAX_LOG_SIGNAL_CHANGE))

    def invert_reading(
        self, apparent_c: float, signal_factor: float, colour_factor: float
    ) -> tuple[float, float]:
        pyrometer = self.build_pyrometer()
        ratio = pyrometer.compute_signal_ratio(signal_factor, colour_factor)
        if ratio == 1:
            return apparent_c, 1.0
        if ratio <= 0 or apparent_c <= -ZERO_CELSIUS_K:
            return math.nan, 0.0
        true_k = pyrometer.radiometer.compute_apparent_k(apparent_c + ZERO_CELSIUS_K, 1 / ratio)
        if math.isinf(true_c := float(true_k) - ZERO_CELSIUS_K):
            return math.nan, 0.0
        apparent, true = self.compute_sensitivity(np.array([apparent_c, true_c]))
        return true_c, float(apparent / true)


class PyrometerSettings(RadiometricSettings):
    """The pyrometer. By default it reads the true temperature plus noise."""

    kind: Literal["spot"] = "spot"
    spot_diameter_mm: float = Field(
        0,
        ge=0,
        le=1000,
        description="Diameter of the circle whose radiance is averaged, mm; 0 for a point",
    )

    def get_viewing_area(self, spot_mm: tuple[float, float]) -> ViewingArea:
        diameter_mm = self.spot_diameter_mm
        return ViewingArea("circle" if diameter_mm else "point", spot_mm, (diameter_mm,) * 2)

    def build_view(self, plant: HasSurface, sampler: SurfaceSampler) -> SurfaceView:
        counts = count_nodes("spot_diameter_mm", self.spot_diameter_mm, plant, min_count=3)
        nodes = create_circle_nodes(self.spot_diameter_mm * MM, *counts)
        return SpotView(aperture=self.build_aperture(plant, sampler, nodes))
