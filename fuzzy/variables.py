"""The parts of a fuzzy system: sets, variables and rules."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Vector
from ..base.errors import InputError
from .membership import SHAPES, compute_memberships

MAX_MAGNITUDE = 1e100

# Indices of parameters that must not exceed the next one. MATLAB lets a trapezium's sides cross.
_ORDERED_INDICES = {"trimf": (0, 1), "trapmf": (0, 2), "linsmf": (0,), "linzmf": (0,)}
_WIDTH_INDICES = {"gbellmf": (0,), "gaussmf": (0,), "gauss2mf": (0, 2)}


class FuzzyError(InputError):
    """A fuzzy system, a .fis file or a training set is invalid."""


@dataclass(frozen=True)
class FuzzySet:
    """A membership function, or a Sugeno term. Call a membership function to evaluate it.

    Parameters
    ----------
    name
        The label of the set.
    shape
        MATLAB's name of the function, such as "trimf"; or "constant" or "linear".
    parameters
        In MATLAB's order.
    """

    name: str
    shape: str
    parameters: tuple[float, ...]

    def __call__(self, x: ArrayLike) -> Vector:
        values = np.array(x, dtype=np.float64)
        output = np.empty(values.size)
        compute_memberships(SHAPES.index(self.shape), self.pad_parameters(), values.ravel(), output)
        return output.reshape(values.shape)

    @property
    def is_singleton(self) -> bool:
        """Whether the set has zero width, with a membership of 1 at a single point."""
        return self.shape in ("trimf", "trapmf", "pimf") and len(set(self.parameters)) == 1

    def pad_parameters(self) -> Vector:
        """Return the parameters of a membership function, padded with zeros to four."""
        return np.array([*self.parameters, 0, 0][:4], dtype=np.float64)

    def check_parameters(self, variable_name: str, parameter_counts: Mapping[str, int]) -> None:
        """Raise FuzzyError unless the shape is in `parameter_counts` and has valid parameters."""
        shape, values = self.shape, self.parameters
        if shape not in parameter_counts:
            message = f"{shape!r} is not supported; use {', '.join(parameter_counts)}"
        elif len(values) != parameter_counts[shape]:
            message = f"{shape} takes {parameter_counts[shape]} parameters, got {len(values)}"
        elif not all(abs(value) < MAX_MAGNITUDE for value in values):
            message = f"each parameter must have a magnitude below 1e100, got {list(values)}"
        elif any(values[i] > values[i + 1] for i in _ORDERED_INDICES.get(shape, ())):
            message = f"the parameters of {shape} must not decrease, got {list(values)}"
        elif any(values[i] == 0 for i in _WIDTH_INDICES.get(shape, ())):
            message = f"the width of {shape} must not be 0, got {list(values)}"
        else:
            return
        raise FuzzyError(f"set {self.name!r} of {variable_name!r}: {message}")


@dataclass(frozen=True)
class Variable:
    """An input or an output of a fuzzy system.

    Parameters
    ----------
    name
        The label of the variable.
    range
        Its minimum and maximum.
    sets
        Its sets, which rules number from 1.
    """

    name: str
    range: tuple[float, float]
    sets: tuple[FuzzySet, ...]

    def find_breakpoints(self) -> Vector:
        """Return the range's ends and each parameter between them: all corners and peaks."""
        low, high = self.range
        parameters = (value for fuzzy_set in self.sets for value in fuzzy_set.parameters)
        interior = [value for value in parameters if low < value < high]
        return np.unique([low, high, *interior]).astype(np.float64)

    def sample_range(self) -> Vector:
        """Return the points midway between the breakpoints, and then the breakpoints."""
        points = self.find_breakpoints()
        return np.concatenate([(points[1:] + points[:-1]) / 2, points])

    def find_empty_sets(self) -> set[int]:
        """Return the number of each set whose membership is 0 over the whole range."""
        points = self.sample_range()
        return {number for number, each in enumerate(self.sets, 1) if not each(points).any()}


@dataclass(frozen=True)
class Rule:
    """A rule, in the notation of .fis files.

    Parameters
    ----------
    antecedents, consequents
        A set number for each input and for each output. Sets are numbered from 1, 0 omits the
        variable, and a minus sign negates the set. A fraction is a hedge: 2.05 raises the
        membership in set 2 to the power 0.5, and 2.2 to the power 2.
    weight
        A factor on the rule's strength, from 0 to 1.
    uses_or
        Whether the antecedents are combined by OR instead of AND.
    """

    antecedents: tuple[float, ...]
    consequents: tuple[float, ...]
    weight: float = 1.0
    uses_or: bool = False


def decode_set_number(number: float) -> tuple[int, float]:
    """Return the index of the set, or −1 for none, and the exponent of the hedge, or 1 for none."""
    integer_part, fraction = divmod(abs(number), 1)
    return int(integer_part) - 1, round(100 * fraction) / 10 or 1.0
