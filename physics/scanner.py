"""A Gaussian spot that a scanner sweeps across the track, averaged over the sweep."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from ..base.arrays import Array
from ..base.units import MM
from .beams import BeamSettings, IrradianceKernel, Size, convolve_strip

MAX_SWEEP_DIAMETERS = 200
TAIL_SIGMAS = 7.0


class _ScannerKernel(IrradianceKernel):
    beam_variance: float
    amplitude: float
    is_sine: bool

    def evaluate(self, x: float, y: float, variance: float) -> float:
        sigma = math.sqrt(self.beam_variance + variance)
        along = math.exp(-0.5 * (x / sigma) ** 2) / (math.sqrt(2 * math.pi) * sigma)
        if self.is_sine:
            return along * self.average_sine(abs(y), sigma)
        return along * convolve_strip(y, self.amplitude, math.sqrt(2) * sigma)

    def average_sine(self, y: float, sigma: float) -> float:
        """Apply the midpoint rule to the phase, which converges exponentially."""
        amplitude, total = self.amplitude, 0.0
        node_count = 4 + int(3.2 * amplitude / sigma)
        step = math.pi / node_count
        first = int(math.acos(min((y + TAIL_SIGMAS * sigma) / amplitude, 1.0)) / step)
        # The cosines follow from the recurrence cos(a + b) = 2·cos(a)·cos(b) − cos(a − b).
        previous, cosine = math.cos((first - 0.5) * step), math.cos((first + 0.5) * step)
        factor = 2 * math.cos(step)
        for _ in range(first, node_count):
            distance = (y - amplitude * cosine) / sigma
            if distance > TAIL_SIGMAS:
                break
            total += math.exp(-0.5 * distance * distance)
            previous, cosine = cosine, factor * cosine - previous
        return total / (node_count * math.sqrt(2 * math.pi) * sigma)


class ScannerSettings(BeamSettings):
    """A TEM00 spot that oscillates across the feed, much faster than the surface responds."""

    rank = 1

    shape: Literal["scanner"] = "scanner"
    diameter_mm: Size = Field(description="Diameter of the spot at 1/e² of its peak irradiance, mm")
    width_mm: Size = Field(description="Peak-to-peak travel of the spot's centre, mm")
    waveform: Literal["sine", "triangle"] = Field(
        "sine", description="Position of the spot against time"
    )

    def find_validation_errors(self) -> dict[str, str]:
        if self.width_mm > (max_mm := MAX_SWEEP_DIAMETERS * self.diameter_mm):
            return {
                "width_mm": f"must be at most {MAX_SWEEP_DIAMETERS} × diameter_mm = {max_mm:g}, "
                f"got {self.width_mm:g}; narrow the sweep, or enlarge the spot"
            }
        return {}

    @property
    def half_size(self) -> tuple[float, float]:
        return self.diameter_mm * MM / 2, (self.width_mm + self.diameter_mm) * MM / 2

    @property
    def cutoff_radius(self) -> float:
        return (self.width_mm / 2 + 2 * self.diameter_mm) * MM

    @property
    def peak_offsets(self) -> Array:
        if self.waveform == "triangle":
            return np.zeros(1)
        # The spot dwells at the turning points, and diffusion moves the maxima inwards.
        insets_mm = self.diameter_mm * np.append(np.arange(0.1, 0.55, 0.1), 1.4 ** np.arange(-1, 4))
        return np.unique(np.append(0, MM * (self.width_mm / 2 - insets_mm).clip(0)))

    def build_kernel(self) -> IrradianceKernel:
        return _ScannerKernel(
            beam_variance=(self.diameter_mm * MM / 4) ** 2,
            amplitude=self.width_mm * MM / 2,
            is_sine=self.waveform == "sine",
        )

    def format_description(self) -> str:
        return (
            f"TEM00 spot of {self.diameter_mm:g} mm, scanned over {self.width_mm:g} mm "
            f"across the feed by a {self.waveform} wave"
        )
