"""The feasible crater sizes. Depth and diameter both depend on the energy, so they form a curve.

Each size, its logarithm or its square is fitted by a polynomial in ln E. The transform and the
degree minimize the leave-one-out error, which also estimates the scatter. The distance between two
craters is the larger of their two log ratios, each divided by its tolerance. A target is therefore
within tolerance of the curve if and only if it is within tolerance of the nearest point.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.spatial import KDTree

from ..base.arrays import Array
from ..base.settings import Settings
from .craters import Craters

KNOT_COUNT = 65
SEARCH_POINT_COUNT = 8193
MIN_TOLERANCE = 0.02

Positive = Annotated[float, Field(ge=1e-60, le=1e60)]
Pair = tuple[Positive, Positive]


class NearestPoint(NamedTuple):
    size_um: Array
    energy_uj: Array
    distance: Array


class FeasibleCurve(Settings):
    """The curve of feasible sizes. Each pair of sizes is (depth, diameter)."""

    energy_uj: Pair = Field(description="Minimum and maximum pulse energy, µJ")
    curve_um: tuple[Pair, ...] = Field(
        min_length=2, max_length=SEARCH_POINT_COUNT, description="Sizes at log-spaced energies"
    )
    smallest_um: Pair
    largest_um: Pair
    tolerance: Pair = Field(description="Maximum relative error of a feasible target")

    def find_validation_errors(self) -> dict[str, str]:
        is_increasing = self.energy_uj[0] < self.energy_uj[1]
        return {} if is_increasing else {"energy_uj": "must be in increasing order"}

    @classmethod
    def from_craters(cls, craters: Craters) -> Self:
        log_energies = np.log(craters.energy_uj)
        abscissae = np.interp(log_energies, log_energies[[0, -1]], (-1, 1))
        curves, scatter = zip(
            *(_fit_polynomial(abscissae, size) for size in craters.size_um.T), strict=True
        )
        smallest, largest = craters.size_um.min(axis=0), craters.size_um.max(axis=0)
        fields = {
            "energy_uj": craters.energy_uj[[0, -1]],
            "curve_um": np.column_stack(curves).clip(smallest, largest),
            "smallest_um": smallest,
            "largest_um": largest,
            "tolerance": np.maximum(2 * np.array(scatter), MIN_TOLERANCE),
        }
        return cls.parse({key: values.tolist() for key, values in fields.items()}, craters.origin)

    def find_nearest(self, size_um: Array, tolerance: ArrayLike) -> NearestPoint:
        """Return the nearest point to each row of `size_um`; distance ≤ 1 is within `tolerance`."""
        knots, abscissae = (
            np.linspace(0, 1, len(self.curve_um)),
            np.linspace(0, 1, SEARCH_POINT_COUNT),
        )
        curve = np.column_stack([np.interp(abscissae, knots, c) for c in np.log(self.curve_um).T])
        unit = np.log1p(tolerance)
        # With the default options, a query far from the curve takes 20 times as long.
        tree = KDTree(curve / unit, compact_nodes=False, balanced_tree=False)
        distance, indices = tree.query(np.log(size_um) / unit, p=np.inf)
        energy_uj = np.geomspace(*self.energy_uj, SEARCH_POINT_COUNT)[indices]
        return NearestPoint(np.exp(curve[indices]), energy_uj, np.asarray(distance))

    def compute_extrapolation(self, size_um: Array) -> Array:
        """Return the fraction by which each row of `size_um` exceeds the measured range, or 0."""
        excess = np.maximum(size_um / self.largest_um - 1, 1 - size_um / self.smallest_um)
        return np.array(excess.max(axis=1, initial=0))


def _fit_polynomial(abscissae: Array, size: Array) -> tuple[Array, float]:
    """Return the fitted `size` at the knots, and the rms relative leave-one-out error."""
    best, best_error = (np.full(KNOT_COUNT, size.mean()), float(size.std() / size.mean())), np.inf
    for degree in range(1, min(6, len(size) // 2) + 1):
        basis, knots = (
            chebvander(abscissae, degree),
            chebvander(np.linspace(-1, 1, KNOT_COUNT), degree),
        )
        for power in (0, 1, 2):
            values = size**power if power else np.log(size)
            weights = 1 / (power * values) if power else np.ones(len(size))  # for relative errors
            inverse = np.linalg.pinv(weighted := basis * weights[:, None])
            coefficients = inverse @ (weights * values)
            leverage = np.einsum("ij,ji->i", weighted, inverse)
            residuals = weights * (values - basis @ coefficients) / np.maximum(1 - leverage, 1e-12)
            scatter, curve = float(np.sqrt(np.mean(residuals**2))), knots @ coefficients
            # Penalize the degree, against overfitting, and a non-monotonic curve, since the size
            # of a crater rarely decreases with the energy.
            has_extremum = np.ptp(np.sign(np.diff(curve))) == 2
            penalized_error = scatter * 1.2**degree * (2 if has_extremum else 1)
            if penalized_error < best_error and (
                curve.min() > 0 if power else np.abs(curve).max() < 100
            ):
                curve = curve ** (1 / power) if power else np.exp(curve)
                best, best_error = (curve, scatter), penalized_error
    return best
