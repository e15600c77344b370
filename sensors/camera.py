"""The thermal camera, which reports its hottest pixel.

Evaluating every pixel would cost more than the plant does. The search ascends from the last hottest
pixel, and from each local maximum of the surface that could be hotter than the best pixel so far.
"""

import math
from copy import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base.arrays import Indices, Matrix, Vector
from ..base.settings import AS_PAIR
from ..base.units import MM
from ..jit import Buffer, State
from ..sim.plant import PlantSettings, Surface
from ..sim.sensor import Sensor
from ..sim.surface import HasSurface, SurfaceSampler, SurfaceView, ViewingArea
from .aperture import Aperture, count_nodes, create_square_nodes, get_node_spacing
from .pyrometer import PyrometerSensor, RadiometricSettings

MIN_DEFAULT_FIELD_MM = 20.0
MAX_PIXELS_PER_SIDE = 20_000
MAX_PEAKS = 1024
CACHE_SIDE = 16
"""Pixels whose column and row are equal modulo this number share an entry of the cache."""


class CameraView(SurfaceView):
    """Finds the hottest of `column_count` × `row_count` square pixels."""

    follows_peak: bool = True
    aperture: Aperture
    pixel_size: float
    column_count: int
    row_count: int
    max_stride: int  # in pixels; a search starts with it, and halves it
    peaks: Buffer[Matrix]
    cached_pixels: Buffer[Indices]
    cached_c: Buffer[Vector]

    def advance_tick(self, power_w: float) -> None:
        self.aperture.sampler.advance_tick(power_w)

    def update_reading(self) -> None:
        for slot in range(len(self.cached_pixels)):
            self.cached_pixels[slot] = -1
        peaks, self.viewed_c = self.peaks, -math.inf
        self.ascend_from(self.peak_x, self.peak_y)
        for index in range(self.aperture.sampler.list_peaks(peaks)):
            if peaks[index, 2] > self.viewed_c:
                self.ascend_from(peaks[index, 0], peaks[index, 1])
        self.is_on_part = self.aperture.sampler.is_beam_on_part()
        self.aperture.sampler.record_status(self.is_on_part)

    def ascend_from(self, x: float, y: float) -> None:
        """Move to hotter neighbours from the pixel nearest to (x, y), and keep a new maximum."""
        column_count, row_count, size = self.column_count, self.row_count, self.pixel_size
        column = int(min(max(x / size + column_count / 2, 0.0), column_count - 1.0))
        row = int(min(max(y / size + row_count / 2, 0.0), row_count - 1.0))
        max_c, stride = -math.inf, self.max_stride
        while stride:
            centre_column, centre_row = column, row
            for index in range(4, 13):  # the 3 × 3 neighbourhood, from its centre
                i = centre_column + stride * (index % 3 - 1)
                j = centre_row + stride * (index % 9 // 3 - 1)
                if 0 <= i < column_count and 0 <= j < row_count:
                    pixel_c = self.measure_pixel_c(i, j)
                    if pixel_c > max_c:
                        max_c, column, row = pixel_c, i, j
            if column == centre_column and row == centre_row:
                stride //= 2
        if max_c > self.viewed_c:
            self.viewed_c = max_c
            self.peak_x = (column + 0.5 - column_count / 2) * size
            self.peak_y = (row + 0.5 - row_count / 2) * size

    def measure_pixel_c(self, column: int, row: int) -> float:
        pixel = row * self.column_count + column
        slot = row % CACHE_SIDE * CACHE_SIDE + column % CACHE_SIDE
        if self.cached_pixels[slot] != pixel:
            self.cached_pixels[slot] = pixel
            self.cached_c[slot] = self.aperture.measure_temperature_c(
                (column + 0.5 - self.column_count / 2) * self.pixel_size,
                (row + 0.5 - self.row_count / 2) * self.pixel_size,
            )
        return float(self.cached_c[slot])


class CameraSensor(Sensor):
    """Reads the hottest pixel as a pyrometer would, and records its position from the beam."""

    trace_channels: ClassVar = ("pixel_x_mm", "pixel_y_mm")

    pyrometer: PyrometerSensor
    centre_x_mm: float
    centre_y_mm: float
    pixel_x_mm: State[float] = 0.0
    pixel_y_mm: State[float] = 0.0

    def measure_surface(
        self, surface: Surface, signal_factor: float, colour_factor: float
    ) -> float:
        if surface.has_view:
            self.pixel_x_mm = self.centre_x_mm + surface.views[0].peak_x / MM
            self.pixel_y_mm = self.centre_y_mm + surface.views[0].peak_y / MM
        return self.pyrometer.measure_surface(surface, signal_factor, colour_factor)


Length = Annotated[float, Field(ge=0.001, le=2000)]
Offset = Annotated[float, Field(ge=-1000, le=1000)]


class CameraSettings(RadiometricSettings):
    """A thermal camera that moves with the beam, and reports its hottest pixel."""

    kind: Literal["camera"] = "camera"
    field_of_view_mm: Annotated[tuple[Length, Length], AS_PAIR] | None = Field(
        None,
        description="Size of the image along and across the feed, mm; "
        f"default: twice the beam's size, and at least {MIN_DEFAULT_FIELD_MM:g}",
    )
    pixel_mm: Length = Field(0.5, description="Side of a pixel on the surface, mm")
    centre_mm: tuple[Offset, Offset] | None = Field(
        None,
        description="[x, y] of the image's centre from the beam's centre, mm; "
        "default: plant.spot_mm if that is given, else [0, 0]",
    )

    def find_validation_errors(self) -> dict[str, str]:
        errors, sizes_mm = super().find_validation_errors(), self._get_field_mm()
        min_mm, max_mm = max(sizes_mm) / MAX_PIXELS_PER_SIDE, min(sizes_mm)
        if not min_mm <= self.pixel_mm <= max_mm:
            errors["pixel_mm"] = (
                f"must be from {min_mm:g} to {max_mm:g} for field_of_view_mm = "
                f"[{sizes_mm[0]:g}, {sizes_mm[1]:g}], got {self.pixel_mm:g}; change one of them"
            )
        return errors

    def _get_field_mm(self) -> tuple[float, float]:
        return self.field_of_view_mm or (MIN_DEFAULT_FIELD_MM, MIN_DEFAULT_FIELD_MM)

    def _count_pixels(self) -> tuple[int, int]:
        length_mm, width_mm = self._get_field_mm()
        return round(length_mm / self.pixel_mm), round(width_mm / self.pixel_mm)

    def resolve_view(self, plant: PlantSettings) -> CameraSettings:
        if not isinstance(plant, HasSurface):
            return self
        length_mm, width_mm = (
            max(float(math.ceil(4 * half_size / MM - 1e-6)), MIN_DEFAULT_FIELD_MM)
            for half_size in plant.beam.half_size
        )
        return replace(
            self,
            field_of_view_mm=self.field_of_view_mm or (length_mm, width_mm),
            centre_mm=self.centre_mm or plant.spot_mm or (0.0, 0.0),
        )

    def get_viewing_area(self, spot_mm: tuple[float, float]) -> ViewingArea:
        column_count, row_count = self._count_pixels()
        size_mm = (column_count * self.pixel_mm, row_count * self.pixel_mm)
        return ViewingArea("rectangle", self.centre_mm or (0.0, 0.0), size_mm)

    def build_view(self, plant: HasSurface, sampler: SurfaceSampler) -> SurfaceView:
        pixel_size, (column_count, row_count) = self.pixel_mm * MM, self._count_pixels()
        counts = count_nodes("pixel_mm", self.pixel_mm, plant, min_count=1)
        pixels_per_spacing = min(get_node_spacing(plant)) / pixel_size
        return CameraView(
            aperture=self.build_aperture(plant, sampler, create_square_nodes(pixel_size, *counts)),
            pixel_size=pixel_size,
            column_count=column_count,
            row_count=row_count,
            max_stride=1 << int(math.log2(max(pixels_per_spacing / 2, 1))),
            peaks=np.zeros((MAX_PEAKS, 3)),
            cached_pixels=np.zeros(CACHE_SIDE**2, np.int64),
            cached_c=np.zeros(CACHE_SIDE**2),
        )

    def build(self, is_nominal: bool) -> Sensor:
        if is_nominal:
            return super().build(is_nominal)
        x_mm, y_mm = self.centre_mm or (0.0, 0.0)
        return CameraSensor(pyrometer=self.build_pyrometer(), centre_x_mm=x_mm, centre_y_mm=y_mm)
