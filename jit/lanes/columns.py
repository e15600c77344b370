"""Evaluation of ordinary scalar Python for many runs at once, to build their images.

A `Column` stands for a number and holds its value in each run. A comparison gives the result of the
first run, and excludes the runs that would take the other branch. A column cannot be converted to a
float, so any use that this module cannot follow raises TypeError.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...base.arrays import Array, Indices, Mask

_TAG = 0x7FF4_C01A
"""The high half of the word that stands for a column: a NaN that no arithmetic produces."""


class ColumnSet:
    """The runs that have taken the same branches as the first, and the columns stored in blocks."""

    def __init__(self, run_count: int) -> None:
        self.is_included: Mask = np.ones(run_count, bool)
        self._stored: list[Indices] = []

    def decide_branch(self, outcomes: Mask) -> bool:
        self.is_included &= outcomes == outcomes[0]
        return bool(outcomes[0])

    def store_words(self, words: Indices) -> int:
        """Return the word that `expand_image` replaces by `words`."""
        self._stored.append(words)
        return _TAG << 32 | len(self._stored) - 1

    def expand_image(self, image: bytes) -> Indices:
        """Return a row for each included run, from the image of blocks that hold columns."""
        words = np.frombuffer(image, np.int64)
        images = np.tile(words, (int(self.is_included.sum()), 1))
        for offset in np.flatnonzero(words >> 32 == _TAG):
            images[:, offset] = self._stored[words[offset] & 0xFFFFFFFF][self.is_included]
        return images


def _apply_operator(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(each, Column | int | float) for each in operands):
        return NotImplemented
    runs = next(each.runs for each in operands if isinstance(each, Column))
    with np.errstate(all="raise"):
        result = function(*(each.values if isinstance(each, Column) else each for each in operands))
    return runs.decide_branch(result) if result.dtype == bool else Column(runs, result)


def _create_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: _apply_operator(function, *operands)


def _create_method_pair(function: Callable[..., Any]) -> tuple[Callable[..., Any], ...]:
    return _create_method(function), _create_method(lambda right, left: function(left, right))


class Column:
    """A number with a value in each of `runs`. It holds integers as floats."""

    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, runs: ColumnSet, values: Array) -> None:
        self.runs, self.values = runs, values

    def __bool__(self) -> bool:
        return self.runs.decide_branch(self.values != 0)

    def encode_word(self, kind: type) -> int:
        """Return the word for a block's field of type `kind`."""
        with np.errstate(all="raise"):
            words = self.values.view(np.int64) if kind is float else self.values.astype(np.int64)
        return self.runs.store_words(words)

    __add__, __radd__ = _create_method_pair(operator.add)
    __sub__, __rsub__ = _create_method_pair(operator.sub)
    __mul__, __rmul__ = _create_method_pair(operator.mul)
    __truediv__, __rtruediv__ = _create_method_pair(operator.truediv)
    __lt__, __gt__ = _create_method_pair(operator.lt)
    __le__, __ge__ = _create_method_pair(operator.le)
    __eq__, __ne__ = _create_method(operator.eq), _create_method(operator.ne)
    __neg__, __abs__ = _create_method(np.negative), _create_method(np.abs)
    __ceil__ = _create_method(np.ceil)
