"""Geometry of the part and of the beam's path. The heated surface is z = 0."""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from ..base.arrays import Array, Matrix, Vector
from ..base.settings import Curve, Settings, require_curve_range
from ..base.units import MM
from ..jit import Block, compile_kernel

MAX_COORDINATE_MM = 1e6
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_MM, le=MAX_COORDINATE_MM)]

MIN_THICKNESS_MM = 0.001
TOLERANCE = 1e-9
"""A point within this distance of a face is on the part, m."""
X_AXIS = np.array([[0, 0], [MAX_COORDINATE_MM * MM, 0]])
"""The corners of the default path."""


class Hole(Settings):
    """A circular through-hole. Laser power that enters it is not absorbed."""

    x_mm: Coordinate = Field(description="x of the hole's centre, mm")
    y_mm: Coordinate = Field(0, description="y of the hole's centre, mm")
    diameter_mm: float = Field(gt=0, le=1e6, description="Diameter of the hole, mm")


class Part(Settings):
    """A block or a cylinder with insulated faces. It is unbounded where no face is given.

    On a cylinder, x is the arc length on the outer surface and wraps around, and y is axial.
    """

    shape: Literal["block", "cylinder"] = Field("block", description="Shape of the part")
    diameter_mm: float | None = Field(
        None, ge=0.1, le=1e6, description="Outer diameter of a cylinder, mm"
    )
    inner_diameter_mm: float = Field(
        0, ge=0, le=1e6, description="Diameter of a cylinder's bore, mm; 0 for a solid one"
    )
    x_min_mm: Coordinate | None = Field(None, description="x of the lower end face, mm")
    x_max_mm: Coordinate | None = Field(None, description="x of the upper end face, mm")
    y_min_mm: Coordinate | None = Field(None, description="y of the right side face, mm")
    y_max_mm: Coordinate | None = Field(None, description="y of the left side face, mm")
    steps_mm: (
        Annotated[Curve, require_curve_range(MIN_THICKNESS_MM, 1e5, from_zero=False)] | None
    ) = Field(
        None,
        max_length=50,
        description="[x_mm, thickness_mm] pairs; each thickness applies from its x on",
    )
    holes: tuple[Hole, ...] = Field((), max_length=1000, description="List of hole tables")

    @property
    def is_cylinder(self) -> bool:
        return self.shape == "cylinder"

    @property
    def radius(self) -> float:
        """The outer radius, m; infinite for a block."""
        return MM * (self.diameter_mm or math.inf) / 2

    @property
    def circumference(self) -> float:
        """The period of x, m; infinite for a block."""
        return math.tau * self.radius

    @property
    def wall_thickness_mm(self) -> float | None:
        """The distance from a cylinder's surface to its bore or axis; None for a block."""
        return self.diameter_mm and (self.diameter_mm - self.inner_diameter_mm) / 2

    @property
    def equivalent_thickness_mm(self) -> float | None:
        """The thickness of a plate with a cylinder's volume per surface area; None for a block."""
        wall_mm = self.wall_thickness_mm
        return wall_mm and wall_mm * (1 - wall_mm * MM / self.radius / 2)

    @property
    def bounds(self) -> Matrix:
        """[axis, lower or upper] coordinates of the faces in x and y, m."""
        faces = [(self.x_min_mm, self.x_max_mm), (self.y_min_mm, self.y_max_mm)]
        bounds_mm = [
            (-math.inf if a is None else a, math.inf if b is None else b) for a, b in faces
        ]
        return np.asarray(np.multiply(MM, bounds_mm), dtype=np.float64)

    @property
    def is_symmetric(self) -> bool:
        low, high = self.bounds[1]
        return bool(low == -high) and not any(hole.y_mm for hole in self.holes)

    def find_validation_errors(self) -> dict[str, str]:
        errors = self._find_shape_errors()
        for axis, (low, high) in zip("xy", self.bounds / MM, strict=True):
            if low >= high:
                errors[f"{axis}_max_mm"] = f"must be above {axis}_min_mm = {low:g}, got {high:g}"
        for index, hole in enumerate(self.holes):
            if not errors and not self.contains_points(
                (hole.x_mm * MM, hole.y_mm * MM), hole.diameter_mm * MM / 2
            ):
                errors[f"holes.{index}"] = (
                    f"the hole at ({hole.x_mm:g}, {hole.y_mm:g}) mm is outside the part; "
                    "move or remove it"
                )
        low, high = self.bounds[0] / MM
        for x, _ in self.steps_mm or ():
            if not low <= x < high:
                errors["steps_mm"] = f"the step at {x:g} mm is outside the part; move or remove it"
        return errors

    def _find_shape_errors(self) -> dict[str, str]:
        """Check that the keys belong to `shape`, and that the diameters are consistent."""
        if not self.is_cylinder:
            keys = [key for key in ("diameter_mm", "inner_diameter_mm") if getattr(self, key)]
            return dict.fromkeys(keys, 'is not a key of a block; add shape = "cylinder"')
        if (diameter_mm := self.diameter_mm) is None:
            return {"diameter_mm": "is required for a cylinder (Outer diameter, mm)"}
        errors = {
            key: "is not a key of a cylinder, where x wraps around; its ends are y_min_mm and "
            "y_max_mm, and its bore is inner_diameter_mm"
            for key in ("x_min_mm", "x_max_mm", "steps_mm")
            if getattr(self, key) is not None
        }
        inner_mm = {f"holes.{i}.diameter_mm": hole.diameter_mm for i, hole in enumerate(self.holes)}
        for key, size_mm in ({"inner_diameter_mm": self.inner_diameter_mm} | inner_mm).items():
            if size_mm > diameter_mm - 2 * MIN_THICKNESS_MM:
                errors[key] = (
                    f"must be below the part's diameter_mm = {diameter_mm:g}, got {size_mm:g}"
                )
        return errors

    def contains_points(self, points: ArrayLike, margin: float = TOLERANCE) -> NDArray[np.bool_]:
        """Return whether each of `points`, whose last axis is x and y, is within the faces."""
        (low, high), points = self.bounds.T, np.asarray(points)
        return np.asarray(((low - margin <= points) & (points <= high + margin)).all(axis=-1))

    def intersects_path(self, corners: Matrix) -> bool:
        """Return whether any point of the polyline through `corners` is within the faces."""
        starts, displacements = corners[:-1, :, None], np.diff(corners, axis=0)[..., None]
        faces = np.add(self.bounds, [-TOLERANCE, TOLERANCE])
        with np.errstate(divide="ignore"):
            fractions = np.sort((faces - starts) / displacements)  # [leg, axis, entry or exit]
        entries, exits = fractions[..., 0].max(axis=1), fractions[..., 1].min(axis=1)
        return bool((entries.clip(min=0) <= exits.clip(max=1)).any())

    @property
    def _hole_rows(self) -> Matrix:
        rows_mm = [(hole.x_mm, hole.y_mm, hole.diameter_mm / 2) for hole in self.holes]
        return np.reshape(MM * np.array(rows_mm), (-1, 3))

    def list_hole_images(self, x_min: float, x_max: float) -> Matrix:
        """Return rows of x, y and radius, m. On a cylinder, they repeat over `x_min` to `x_max`."""
        holes, period = self._hole_rows, self.circumference
        if not self.is_cylinder:
            return holes
        holes[:, 0] %= period
        turns = np.arange(x_min // period - 1, x_max // period + 2)
        return np.reshape(holes + np.outer(turns, [period, 0, 0])[:, None], (-1, 3))

    def compute_heated_volume(self, thickness_mm: float | None, heated_bounds: Matrix) -> float:
        """Return the volume without holes, m³. An endless bar or shaft ends at `heated_bounds`."""
        bounds, axis = self.bounds, int(self.is_cylinder)
        if math.isinf(np.ptp(bounds[axis])):
            bounds[axis] = heated_bounds[axis].clip(*bounds[axis])
        if equivalent_mm := self.equivalent_thickness_mm:
            return float(MM * equivalent_mm * self.circumference * np.ptp(bounds[1]))
        starts, thicknesses = self.build_shape(thickness_mm).steps.T
        lengths = np.diff(np.clip(np.append(starts, math.inf), *bounds[0]))
        return float((lengths[lengths > 0] * thicknesses[lengths > 0] * np.ptp(bounds[1])).sum())

    def build_shape(self, thickness_mm: float | None) -> Shape:
        steps = [
            (-math.inf, self.wall_thickness_mm or thickness_mm or math.inf),
            *(self.steps_mm or ()),
        ]
        return Shape(
            bounds=self.bounds,
            steps=MM * np.array(steps),
            holes=self._hole_rows,
            circumference=self.circumference,
        )


@compile_kernel
def wrap_offset[T: (float, Array)](offset: T, period: float) -> T:
    """Return the periodic image of `offset` that is nearest to 0. `period` may be infinite."""
    return offset if math.isinf(period) else offset - period * np.floor(offset / period + 0.5)


class Shape(Block):
    """The part in compiled form, in metres."""

    bounds: Matrix
    steps: Matrix  # x, thickness
    holes: Matrix  # x, y, radius
    circumference: float

    def get_thickness(self, x: float, y: float) -> float:
        bounds, holes, thickness = self.bounds, self.holes, 0.0
        if not (bounds[0, 0] <= x <= bounds[0, 1] and bounds[1, 0] <= y <= bounds[1, 1]):
            return 0.0
        for i in range(len(holes)):
            offset_x = wrap_offset(x - holes[i, 0], self.circumference)
            if math.hypot(offset_x, y - holes[i, 1]) < holes[i, 2]:
                return 0.0
        for i in range(len(self.steps)):
            if x >= self.steps[i, 0]:
                thickness = self.steps[i, 1]
        return thickness


class Path(Block):
    """A polyline whose first and last legs extend without limit."""

    leg_starts: Vector  # the distance along the path to the start of each leg
    legs: Matrix  # x and y of the start, and the unit direction

    @staticmethod
    def from_corners(corners: Matrix | None) -> Path:
        """Return the path through `corners`; without any, along x from the origin."""
        corners = X_AXIS if corners is None else corners
        displacements = np.diff(corners, axis=0)
        lengths = np.hypot(*displacements.T)
        starts = np.cumsum(lengths) - lengths
        return Path(
            leg_starts=starts, legs=np.hstack([corners[:-1], displacements / lengths[:, None]])
        )

    def list_distances(self, length: float, interval_count: int = 1) -> Array:
        """Return the distances to the corners within `length`, and to equal intervals of it."""
        return np.union1d(
            np.linspace(0, length, interval_count + 1), self.leg_starts[self.leg_starts < length]
        )

    def locate_points(self, distances: Array) -> tuple[Array, Array]:
        """Return [point, axis] of the position and of the unit direction at `distances`."""
        leg = np.maximum(np.searchsorted(self.leg_starts, distances, "right") - 1, 0)
        origins, directions = self.legs[leg, :2], self.legs[leg, 2:]
        return origins + (distances - self.leg_starts[leg])[:, None] * directions, directions

    def locate_point(self, distance: float, left: float) -> tuple[float, float, float, float]:
        """Return x and y at `distance` along the path and `left` of it, and the direction."""
        leg = max(int(np.searchsorted(self.leg_starts, distance, "right")) - 1, 0)
        cos, sin, leg_distance = (
            self.legs[leg, 2],
            self.legs[leg, 3],
            distance - self.leg_starts[leg],
        )
        x = self.legs[leg, 0] + leg_distance * cos - left * sin
        return x, self.legs[leg, 1] + leg_distance * sin + left * cos, cos, sin
