"""A beam whose profile comes from a beam profiler's matrix."""

import math
import reprlib
from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.settings import AS_PAIR, FileReference, Settings
from ..base.units import MM
from .beams import BeamSettings, IrradianceKernel, RiseFunction
from .gaussian_lattice import MAX_NODES, GaussianLattice
lazy from ..dataio.matrices import PixelMatrix, convert_matrix, read_matrix
lazy from .profile_fit import extract_beam, fit_gaussians

MAX_WEIGHT = 999_999
MIN_BEAM_MM, MAX_BEAM_MM = 0.001, 1000
AXIS_UNITS_MM = (1e-3, 1, 10, 1e3)

_WeightRow = Annotated[str, Field(pattern=rf"^[0-9]{{1,6}}( [0-9]{{1,6}}){{0,{MAX_NODES - 1}}}$")]
_Spacing = Annotated[float, Field(ge=1e-3, le=1e4)]


class FittedProfile(Settings):
    """What a result stores in place of the profile's file."""

    name: str = Field(max_length=500, description="Name of the file")
    background: float = Field(description="Level that was subtracted from the pixels")
    spacing_pixels: tuple[_Spacing, _Spacing] = Field(
        description="Spacing of the lattice in x and y, pixels"
    )
    weights: tuple[_WeightRow, ...] = Field(
        min_length=1, max_length=MAX_NODES, description="A row of integers for each y"
    )

    def find_validation_errors(self) -> dict[str, str]:
        for index, row in enumerate(self.weights):
            if row.count(" ") != self.weights[0].count(" "):
                return {"weights": f"row {index + 1} is not as long as row 1; give the file again"}
        if not "".join(self.weights).strip("0 "):
            return {"weights": "are all 0; give the file again"}
        return {}


def _read_profile(value: Any, info: ValidationInfo) -> FileReference[FittedProfile]:
    """Read a path, a matrix or a stored `FittedProfile`, with the keys that precede `file`."""
    background = info.data.get("background")
    if isinstance(value, FileReference | Mapping):
        profile = value.content if isinstance(value, FileReference) else FittedProfile.parse(value)
        if background not in (None, profile.background):
            raise ValueError(
                f"was stored with background = {profile.background:g}, got {background:g}; "
                "give the path of the file again"
            )
    elif isinstance(value, str | PathLike):
        path = Path(info.context or ".") / value
        matrix = read_matrix(path)
        try:
            _check_axes(matrix, info.data.get("pixel_mm"))
            profile = _fit_profile(path.name, matrix, background)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    elif isinstance(value, list | tuple | np.ndarray):
        profile = _fit_profile("matrix", convert_matrix(value), background)
    else:
        raise ValueError(f"expected a path or a matrix, got {reprlib.repr(value)}")
    return FileReference(profile.model_dump(mode="json"), profile)


def _check_axes(matrix: PixelMatrix, pixel_mm: tuple[float, float] | None) -> None:
    """Reject a `pixel_mm` that contradicts the coordinates, whose unit is unknown."""
    for name, step, size_mm in zip("xy", matrix.steps, pixel_mm or (), strict=False):
        if step in (None, 1):  # the coordinates may be indices
            continue
        if not any(math.isclose(step * unit, size_mm, rel_tol=0.02) for unit in AXIS_UNITS_MM):
            raise InputError(
                f"the {name} coordinates are {step:.4g} apart, but pixel_mm is {size_mm:g}; "
                "correct pixel_mm, which may be [x, y]"
            )


def _fit_profile(name: str, matrix: PixelMatrix, background: float | None) -> FittedProfile:
    image, level = extract_beam(matrix, background)
    weights, spacing_pixels = fit_gaussians(image)
    rows = np.rint(weights * (MAX_WEIGHT / weights.max())).astype(int).tolist()
    return FittedProfile(
        name=name,
        background=float(f"{level:.6g}") if background is None else background,
        spacing_pixels=spacing_pixels,
        weights=tuple(" ".join(map(str, row)) for row in rows),
    )


@lru_cache(maxsize=16)
def _create_lattice(profile: FittedProfile, pixel_mm: tuple[float, float]) -> GaussianLattice:
    weights = np.array([row.split() for row in profile.weights], dtype=np.float64)
    return GaussianLattice(
        weights / weights.sum(), MM * np.multiply(profile.spacing_pixels, pixel_mm)
    )


_PixelSize = Annotated[float, Field(ge=1e-4, le=1000)]


class MeasuredSettings(BeamSettings):
    """A measured profile, without its background, centred on its centroid."""

    shape: Literal["measured"] = "measured"
    pixel_mm: Annotated[tuple[_PixelSize, _PixelSize], AS_PAIR] = Field(
        description="Size of a pixel on the part, mm; one number, or [x, y]"
    )
    background: float | None = Field(
        None,
        ge=-1e30,
        le=1e30,
        description="Value of a pixel without light; default: estimated from the image's corners",
    )
    file: Annotated[
        FileReference[FittedProfile],
        PlainValidator(_read_profile),
        PlainSerializer(lambda reference: reference.source),
    ] = Field(description="Path of a matrix of irradiances in any unit; rows are y, columns are x")

    def find_validation_errors(self) -> dict[str, str]:
        length_mm, width_mm = np.multiply(self.half_size, 2 / MM)
        if min(length_mm, width_mm) < MIN_BEAM_MM or max(length_mm, width_mm) > MAX_BEAM_MM:
            return {
                "pixel_mm": f"makes the beam {length_mm:.3g} × {width_mm:.3g} mm, but each side "
                f"must be from {MIN_BEAM_MM:g} to {MAX_BEAM_MM:g} mm; check the unit"
            }
        return {}

    @property
    def _lattice(self) -> GaussianLattice:
        return _create_lattice(self.file.content, self.pixel_mm)

    @property
    def half_size(self) -> tuple[float, float]:
        return self._lattice.half_size

    @property
    def cutoff_radius(self) -> float:
        return self._lattice.cutoff_radius

    @property
    def feature_size(self) -> tuple[float, float]:
        length, width = np.minimum(super().feature_size, self._lattice.equivalent_radius)
        return float(length), float(width)

    @property
    def is_symmetric(self) -> bool:
        return self._lattice.is_symmetric

    @property
    def peak_offsets(self) -> Array:
        return self._lattice.peak_offsets

    @property
    def peak_lattice(self) -> tuple[Array, Array]:
        return self.half_size[0] * np.linspace(-1.35, 1.35, 43), self.peak_offsets

    def locate_peak_region(self, compute_rise: RiseFunction) -> tuple[float, float, float]:
        x, y = self.peak_lattice
        rise = compute_rise(x, y)
        i, j = np.unravel_index(rise.argmax(), rise.shape)
        return float(x[i]), float(y[j]), 0.15

    def build_kernel(self) -> IrradianceKernel:
        return self._lattice.build_kernel()

    def compute_irradiance(self, x: Array, y: Array, variance: Array) -> Array:
        # On a grid, each row and column needs its Gaussians only once.
        factor_size = np.broadcast(x, variance).size + np.broadcast(y, variance).size
        if 2 * factor_size < np.broadcast(x, y, variance).size:
            return self._lattice.compute_grid(x, y, variance)
        return super().compute_irradiance(x, y, variance)

    def format_description(self) -> str:
        profile, (length_mm, width_mm) = self.file.content, np.multiply(self.half_size, 2 / MM)
        return (
            f"measured ({profile.name}, less a background of {profile.background:.4g}), "
            f"about {length_mm:.3g} mm along the feed by {width_mm:.3g} mm"
        )
