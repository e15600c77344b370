"""Minimisation of a sum of convex, piecewise-linear penalties, as a linear program."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ...base.arrays import Array

type Slopes = Sequence[tuple[Any, Any]]
"""The width and the slope of each piece, outwards from 0: numbers, or one for each row."""

FREE: Slopes = ((math.inf, 0.0),)


class Penalty(NamedTuple):
    """A cost of each row of `matrix @ x + offset`, for values above and below 0."""

    matrix: Any
    offset: Array
    above: Slopes
    below: Slopes

    def compute_cost(self, x: Array | None = None) -> float:
        """Return the cost at `x`; by default at 0."""
        total, values = 0.0, self.offset if x is None else self.matrix @ x + self.offset
        for sign, pieces in ((1, self.above), (-1, self.below)):
            remainder = np.maximum(sign * values, 0)
            for width, slope in pieces:
                total += float(np.sum(slope * np.minimum(remainder, width)))
                remainder = np.maximum(remainder - width, 0)
        return total


def minimise_penalties(penalties: Sequence[Penalty], lower: Array, upper: Array) -> Array:
    """Return the x between `lower` and `upper` with the lowest total cost."""
    costs, widths, blocks = [np.zeros(len(lower))], [], []
    for penalty in penalties:
        row_count = len(penalty.offset)
        pieces = [(-1, *piece) for piece in penalty.above] + [(1, *p) for p in penalty.below]
        blocks.append(sparse.hstack([sign * sparse.eye_array(row_count) for sign, _, _ in pieces]))
        widths += [np.broadcast_to(width, row_count) for _, width, _ in pieces]
        costs += [np.broadcast_to(slope, row_count) for _, _, slope in pieces]
    max_slacks = np.concatenate(widths)
    solution = linprog(
        np.concatenate(costs),
        A_eq=sparse.hstack(
            [
                sparse.vstack([sparse.csr_array(p.matrix) for p in penalties]),
                sparse.block_diag(blocks),
            ]
        ),
        b_eq=-np.concatenate([penalty.offset for penalty in penalties]),
        bounds=np.column_stack(
            [np.append(lower, np.zeros(len(max_slacks))), np.append(upper, max_slacks)]
        ),
    )
    return np.asarray(solution.x)[: len(lower)]
