"""Crater measurements, and their aggregation by pulse energy."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..base.arrays import Array, Indices
from ..base.errors import InputError

Output = Literal["energy_uj", "depth_variance_um2", "diameter_variance_um2"]
OUTPUTS: tuple[Output, ...] = get_args(Output)
SIZE_NAMES = ("depth", "diameter")
MIN_VALUE, MAX_VALUE = 1e-15, 1e15


@dataclass(frozen=True)
class Craters:
    """Crater statistics, with one row for each pulse energy, in increasing order.

    Attributes
    ----------
    energy_uj : ndarray, shape (n,)
        The pulse energies.
    size_um : ndarray, shape (n, 2)
        The mean depth and diameter.
    variance_um2 : ndarray, shape (n, 2)
        The variances of depth and diameter; NaN if unknown.
    repeats : ndarray, shape (n,)
        The number of craters in each mean; NaN if unknown.
    origin : str
        The name of the data source, for messages and model files.
    simulated : bool
        Whether the data come from `simulate`.
    notes : tuple of str
        Warnings from reading the data.
    """

    energy_uj: Array
    size_um: Array
    variance_um2: Array
    repeats: Array
    origin: str = "the craters"
    simulated: bool = False
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.energy_uj)

    @property
    def responses(self) -> Array:
        """The training targets, with a column for each of `OUTPUTS`."""
        return np.column_stack([self.energy_uj, self.variance_um2])

    def get_target(self, name: Output) -> Array:
        """Return the training targets of the output `name`."""
        return self.responses[:, OUTPUTS.index(name)]

    def select_rows(self, mask: NDArray[np.bool_]) -> Self:
        """Return the rows at which `mask` is true."""
        return replace(
            self,
            energy_uj=self.energy_uj[mask],
            size_um=self.size_um[mask],
            variance_um2=self.variance_um2[mask],
            repeats=self.repeats[mask],
        )


def stack_columns(**arrays: ArrayLike) -> Array:
    """Return `arrays` as the columns of a matrix. They must be 1-D and of equal length."""
    try:
        values = [np.array(array, dtype=np.float64, ndmin=1) for array in arrays.values()]
    except TypeError, ValueError:
        raise InputError(f"{', '.join(arrays)}: expected numbers") from None
    if len({array.shape for array in values}) > 1 or values[0].ndim > 1:
        counts = ", ".join(f"{name} has {v.size}" for name, v in zip(arrays, values, strict=True))
        raise InputError(f"expected 1-D arrays of equal length: {counts}")
    return np.column_stack(values)


def find_first_invalid(
    values: Array, *, zero: bool, missing: bool = False
) -> tuple[int, str] | None:
    """Return the index of the first invalid element of `values` and a message, or None.

    `zero` and `missing` state whether 0 and NaN are valid.
    """
    masks = {
        "is missing": np.isnan(values) & (not missing),
        "is negative": values < 0,
        "is zero": (values == 0) & (not zero),
        f"is outside {MIN_VALUE:g} to {MAX_VALUE:g}": (values > MAX_VALUE)
        | ((values > 0) & (values < MIN_VALUE)),
    }
    violations = [(int(mask.argmax()), cause) for cause, mask in masks.items() if mask.any()]
    if not violations:
        return None
    row, cause = min(violations)
    value_text = f" ({values[row]:g})" * bool(abs(values[row]) > 0)
    return row, f"{cause}{value_text}; give a positive number"


def check_values(name: str, values: Array, *, zero: bool, missing: bool = False) -> None:
    """Raise InputError, naming the parameter `name`, if an element of `values` is invalid."""
    if violation := find_first_invalid(values, zero=zero, missing=missing):
        subscript = f"[{violation[0]}]" if len(values) > 1 else ""
        raise InputError(f"{name}{subscript} {violation[1]}")


def find_energy_levels(energy_uj: Array) -> tuple[Array, Indices]:
    """Return the sorted distinct energies, and the index among them of each `energy_uj`."""
    exact_energies, level_indices = np.unique(energy_uj, return_inverse=True)
    # Power × time can give the same energy with different rounding errors.
    rounded_energies = np.array([float(f"{energy:.12g}") for energy in exact_energies.tolist()])
    energies, merged_indices = np.unique(rounded_energies, return_inverse=True)
    return energies, merged_indices[level_indices]


def group_by_energy(
    energy_uj: ArrayLike,
    depth_um: ArrayLike,
    diameter_um: ArrayLike,
    depth_variance_um2: ArrayLike | None = None,
    diameter_variance_um2: ArrayLike | None = None,
    repeats: ArrayLike | None = None,
) -> Craters:
    """Aggregate crater measurements by pulse energy.

    Without variances, each row is one crater, and the result has the sample variances. With
    variances, each row is a mean, and rows of equal energy are pooled.

    Parameters
    ----------
    energy_uj, depth_um, diameter_um : array_like, shape (n,)
        The pulse energy and the crater size of each row.
    depth_variance_um2, diameter_variance_um2 : array_like, shape (n,), optional
        The sample variances of each row; NaN if unknown.
    repeats : array_like, shape (n,), optional
        The number of craters in each mean, which weights it. By default, weights are equal.

    Returns
    -------
    Craters
        One row for each distinct energy.
    """
    inputs = {"energy_uj": energy_uj, "depth_um": depth_um, "diameter_um": diameter_um}
    nan_column = np.full(len(stack_columns(**inputs)), np.nan)
    optional = {
        "depth_variance_um2": depth_variance_um2,
        "diameter_variance_um2": diameter_variance_um2,
        "repeats": repeats,
    }
    inputs |= {name: nan_column if values is None else values for name, values in optional.items()}
    table = stack_columns(**inputs)
    for name, values in zip(inputs, table.T, strict=True):
        check_values(
            name, values, zero=name not in ("energy_uj", "repeats"), missing=name in optional
        )
    sizes, variances, counts = table[:, 1:3], table[:, 3:5], table[:, 5]
    if depth_variance_um2 is None and diameter_variance_um2 is None:
        counts = np.ones(len(table))
    variances = np.where(counts[:, None] == 1, 0.0, variances)

    energies, level_indices = find_energy_levels(table[:, 0])

    def sum_by_level(values: Array) -> Array:
        sums = np.zeros((len(energies), *values.shape[1:]))
        np.add.at(sums, level_indices, values)
        return sums

    pooled_counts = sum_by_level(counts)
    has_counts = np.isfinite(pooled_counts)[level_indices, None]
    weights = np.where(has_counts, counts[:, None], 1.0)
    means = sum_by_level(weights * sizes) / sum_by_level(weights)
    between_squares = weights * (sizes - means[level_indices]) ** 2
    squares = sum_by_level(
        np.where(has_counts, (weights - 1) * variances, variances) + between_squares
    )
    degrees_of_freedom = np.where(
        np.isfinite(pooled_counts), pooled_counts - 1, sum_by_level(np.ones(len(table)))
    )[:, None]
    pooled_variances = squares / np.where(degrees_of_freedom > 0, degrees_of_freedom, np.nan)
    pooled_variances[pooled_variances < (1e-12 * means) ** 2] = (
        0.0  # rounding error of equal values
    )
    return Craters(energies, means, pooled_variances, pooled_counts)
