"""Beam profiles of unit power, and their convolutions with the lateral heat kernel."""

import math
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base.arrays import Array, Matrix
from ..base.settings import TaggedSettings
from ..base.units import MM
from ..jit import Block, Buffer, compile_inline_kernel, get_compiled_method

Size = Annotated[float, Field(ge=0.001, le=1000)]
type RiseFunction = Callable[[Array, Array], Array]


class IrradianceKernel(Block, interface=True):
    """A beam profile convolved with a Gaussian, whose variance is 2κτ for heat of age τ."""

    def evaluate(self, x: float, y: float, variance: float) -> float:
        """Return the convolved irradiance per watt at (x, y) from the centre, in SI units."""
        raise NotImplementedError


class _KernelSampler(Block):
    irradiance: IrradianceKernel
    table: Buffer[Matrix]  # the rows are x, y, the variance and the irradiance

    def run(self) -> None:
        table = self.table
        for i in range(table.shape[1]):
            table[3, i] = self.irradiance.evaluate(table[0, i], table[1, i], table[2, i])


class BeamSettings(TaggedSettings):
    """The beam, which moves along x."""

    tag = "shape"
    default_kind = "tem01*"
    is_axisymmetric: ClassVar[bool] = False
    rank: ClassVar[int | None] = None
    """Number of separable terms f(x)·g(y) in the kernel; None if it is not of low rank."""

    shape: str

    def build_kernel(self) -> IrradianceKernel:
        raise NotImplementedError

    def compute_irradiance(self, x: Array, y: Array, variance: Array) -> Array:
        """Return `IrradianceKernel.evaluate` for arrays, which are broadcast together."""
        table = np.empty((4, *np.broadcast(x, y, variance).shape))
        table[0], table[1], table[2] = x, y, variance
        sampler = _KernelSampler(irradiance=self.build_kernel(), table=table.reshape(4, -1))
        get_compiled_method(sampler.run)()
        return table[3, ...].copy()

    @property
    def half_size(self) -> tuple[float, float]:
        """Half the nominal length and width, m.

        The irradiance is under 3% of its peak beyond 1.35 times these, and negligible beyond 2.1.
        """
        raise NotImplementedError

    @property
    def cutoff_radius(self) -> float:
        """The distance from the centre beyond which the irradiance is negligible, m."""
        return float(np.hypot(*self.half_size))

    @property
    def feature_size(self) -> tuple[float, float]:
        """The distances in x and y over which the temperature falls from a peak, m."""
        half_length, half_width = self.half_size
        return min(half_length, 2 * half_width), min(half_width, 2 * half_length)

    @property
    def is_symmetric(self) -> bool:
        """Whether the irradiance is an even function of y."""
        return True

    @property
    def peak_offsets(self) -> Array:
        """The y at which the part can be hottest, m; only those from 0 if the beam is symmetric."""
        return np.zeros(1)

    @property
    def peaks_on_track(self) -> bool:
        """Whether the surface is always hottest on the centre line."""
        return not self.peak_offsets.any()

    @property
    def peak_lattice(self) -> tuple[Array, Array]:
        """The x and y of a lattice on which to search for the hottest point, m."""
        return self.half_size[0] * np.linspace(-1, 0.6, 25), self.peak_offsets

    def locate_peak_region(self, compute_rise: RiseFunction) -> tuple[float, float, float]:
        """Return the centre of a rectangle that contains the maximum of `compute_rise(x, y)`, and
        its size as a fraction of the beam's."""
        half_length, half_width = self.half_size
        return -half_length / 2, half_width / 2, 0.5

    def format_description(self) -> str:
        raise NotImplementedError


class _CircularBeamSettings(BeamSettings):
    is_axisymmetric = True

    diameter_mm: Size

    @property
    def radius(self) -> float:
        return self.diameter_mm * MM / 2

    @property
    def half_size(self) -> tuple[float, float]:
        return self.radius, self.radius

    @property
    def cutoff_radius(self) -> float:
        return 4 * self.radius


class _GaussianKernel(IrradianceKernel):
    beam_variance: float

    def evaluate(self, x: float, y: float, variance: float) -> float:
        total_variance = self.beam_variance + variance
        return math.exp(-(x * x + y * y) / (2 * total_variance)) / (2 * math.pi * total_variance)


class Tem00Settings(_CircularBeamSettings):
    """A Gaussian: f(r) = 2/(πR²)·exp(−2r²/R²), with R half the diameter."""

    rank = 1

    shape: Literal["tem00"] = "tem00"
    diameter_mm: Size = Field(10, description="Diameter at 1/e² of the peak irradiance, mm")

    def build_kernel(self) -> IrradianceKernel:
        return _GaussianKernel(beam_variance=self.radius**2 / 4)

    def format_description(self) -> str:
        return f"TEM00, {self.diameter_mm:g} mm diameter at 1/e² of the peak irradiance"


class _RingKernel(IrradianceKernel):
    beam_variance: float

    def evaluate(self, x: float, y: float, variance: float) -> float:
        total_variance = self.beam_variance + variance
        exponent = (x * x + y * y) / (2 * total_variance)
        return (
            math.exp(-exponent)
            * (variance + self.beam_variance * exponent)
            / (2 * math.pi * total_variance * total_variance)
        )


class Tem01(_CircularBeamSettings):
    """A ring: f(r) = 16r²/(πR⁴)·exp(−4r²/R²), with R half the diameter."""

    rank = 2

    shape: Literal["tem01*"] = "tem01*"
    diameter_mm: Size = Field(
        10, description="Twice the diameter of peak irradiance; encloses 91% of the power, mm"
    )

    @property
    def peak_offsets(self) -> Array:
        return self.radius * np.linspace(0, 0.55, 6)

    def build_kernel(self) -> IrradianceKernel:
        return _RingKernel(beam_variance=self.radius**2 / 8)

    def format_description(self) -> str:
        return f"TEM01*, {self.diameter_mm:g} mm diameter (twice that of the brightest ring)"


_nodes, _weights = np.polynomial.hermite_e.hermegauss(8)
_HERMITE_NODES, _HERMITE_WEIGHTS = _nodes[4:].copy(), _weights[4:] / _weights[4:].sum()


class _DiscKernel(IrradianceKernel):
    """The probability that a Gaussian point is inside the circle: a non-central χ² distribution.

    SciPy's implementation cannot be called from cached compiled code.
    """

    radius: float

    def evaluate(self, x: float, y: float, variance: float) -> float:
        a, b = math.sqrt((x * x + y * y) / variance), self.radius / math.sqrt(variance)
        probability = 0.0
        if abs(a - b) > 8.5:
            probability = 1.0 if a < b else 0.0
        elif b > 10:  # small variance: Gauss–Hermite quadrature over the chords
            for i in range(len(_HERMITE_NODES)):
                chord = math.sqrt(b * b - _HERMITE_NODES[i] ** 2)
                probability += _HERMITE_WEIGHTS[i] * math.erfc((a - chord) / math.sqrt(2)) / 2
        else:  # large variance: midpoint rule along the circumference
            node_count = 4 + int(3.5 * math.sqrt(a * b))
            for i in range(node_count):
                projection = a * b * math.cos(math.pi * (i + 0.5) / node_count)
                squared_distance = a * a + b * b - 2 * projection
                probability -= (
                    math.expm1(-squared_distance / 2)
                    * (b * b - projection)
                    / (squared_distance * node_count)
                )
        return max(probability, 0.0) / (math.pi * self.radius**2)


class DiscSettings(_CircularBeamSettings):
    """Uniform inside a circle."""

    shape: Literal["disc"] = "disc"
    diameter_mm: Size = Field(10, description="Diameter of the circle, mm")

    @property
    def cutoff_radius(self) -> float:
        return self.radius

    def build_kernel(self) -> IrradianceKernel:
        return _DiscKernel(radius=self.radius)

    def format_description(self) -> str:
        return f"uniform disc, {self.diameter_mm:g} mm diameter from edge to edge"


@compile_inline_kernel
def convolve_strip(x: float, half_size: float, diffusion_length: float) -> float:
    inner, outer = (abs(x) - half_size) / diffusion_length, (abs(x) + half_size) / diffusion_length
    return (math.erfc(inner) - math.erfc(outer)) / (4 * half_size)


class _RectangleKernel(IrradianceKernel):
    half_length: float
    half_width: float

    def evaluate(self, x: float, y: float, variance: float) -> float:
        diffusion_length = math.sqrt(2 * variance)
        return convolve_strip(x, self.half_length, diffusion_length) * convolve_strip(
            y, self.half_width, diffusion_length
        )


class RectangleSettings(BeamSettings):
    """Uniform inside a rectangle."""

    rank = 1

    shape: Literal["rectangle"] = "rectangle"
    length_mm: Size = Field(description="Size along the feed direction, mm")
    width_mm: Size = Field(description="Size across the feed direction, mm")

    @property
    def half_size(self) -> tuple[float, float]:
        return self.length_mm * MM / 2, self.width_mm * MM / 2

    def build_kernel(self) -> IrradianceKernel:
        return _RectangleKernel(half_length=self.half_size[0], half_width=self.half_size[1])

    def format_description(self) -> str:
        return f"uniform rectangle, {self.length_mm:g} mm along the feed by {self.width_mm:g} mm"
