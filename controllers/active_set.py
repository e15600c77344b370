"""A solver for small, strictly convex quadratic programs: Goldfarb and Idnani's dual method.

The problem is to minimise ½·(x − x₀)ᵀH(x − x₀) subject to lower ≤ C·x ≤ upper. The solver works on
the constraints' values v = C·x, and needs only the Gram matrix G = C·H⁻¹·Cᵀ. With the multipliers μ
of the active rows A,

    v = C·x₀ − G[:, A]·μ

It starts at x₀. It adds the most violated row until none is left, and removes a row from A when its
multiplier reaches zero.
"""

import math

import numpy as np

from ..base.arrays import Indices, Matrix, Vector
from ..jit import Block, Buffer

MAX_ITERATIONS = 200
"""Bounds the time of a solution. Each iteration adds or removes one row."""

TOLERANCE = 1e-7
"""The maximum violation of a row."""

MIN_CURVATURE = 1e-11
"""A row whose Schur complement is below this depends linearly on the active rows."""


class ActiveSetSolver(Block):
    """Set `values` to C·x₀, and `lower` and `upper`. `solve_program` leaves C·x in `values`."""

    gram: Matrix  # with a unit diagonal
    values: Buffer[Vector]
    lower: Buffer[Vector]
    upper: Buffer[Vector]

    active_rows: Buffer[Indices]
    signs: Buffer[Vector]  # +1 at the upper bound, −1 at the lower
    multipliers: Buffer[Vector]  # their magnitudes
    factor: Buffer[Matrix]  # L, with L·Lᵀ = G[A, A]
    direction: Buffer[Vector]

    @staticmethod
    def from_gram_matrix(gram: Matrix, variable_count: int) -> ActiveSetSolver:
        row_count, size = len(gram), variable_count + 1
        return ActiveSetSolver(
            gram=gram,
            values=np.zeros(row_count),
            lower=np.full(row_count, -math.inf),
            upper=np.full(row_count, math.inf),
            active_rows=np.zeros(size, dtype=np.int64),
            signs=np.zeros(size),
            multipliers=np.zeros(size),
            factor=np.zeros((size, size)),
            direction=np.zeros(size),
        )

    def solve_program(self) -> bool:
        """Return whether the optimum was found."""
        count, row, sign, multiplier = 0, -1, 0.0, 0.0
        for _ in range(MAX_ITERATIONS):
            if row < 0:
                row = self.find_violated_row()
                if row < 0:
                    return True
                sign, multiplier = 1.0 if self.values[row] > self.upper[row] else -1.0, 0.0

            curvature = self.extend_factor(count, row)
            length, blocking_index = math.inf, -1
            if curvature > MIN_CURVATURE and count < len(self.signs) - 1:
                bound = self.upper[row] if sign > 0 else self.lower[row]
                length = sign * (self.values[row] - bound) / curvature
            self.compute_direction(count)
            for index in range(count):
                decrease = sign * self.signs[index] * self.direction[index]
                if decrease > MIN_CURVATURE and self.multipliers[index] < length * decrease:
                    length, blocking_index = self.multipliers[index] / decrease, index
            if length == math.inf:
                return False

            self.take_step(count, row, sign * length)
            multiplier += length
            if blocking_index < 0:
                self.active_rows[count], self.signs[count] = row, sign
                self.multipliers[count] = multiplier
                count, row = count + 1, -1
            else:
                count -= 1
                self.remove_row(blocking_index, count)
        return False

    def find_violated_row(self) -> int:
        """Return the row with the largest violation, or −1."""
        worst_row, worst_violation = -1, TOLERANCE
        for row in range(len(self.values)):
            violation = max(self.values[row] - self.upper[row], self.lower[row] - self.values[row])
            if violation > worst_violation:
                worst_row, worst_violation = row, violation
        return worst_row

    def extend_factor(self, count: int, row: int) -> float:
        """Append `row` to L after `count` active rows, and return its Schur complement."""
        curvature = 1.0
        for index in range(count):
            value = self.gram[row, self.active_rows[index]]
            for column in range(index):
                value -= self.factor[index, column] * self.factor[count, column]
            value /= self.factor[index, index]
            self.factor[count, index] = value
            curvature -= value * value
        self.factor[count, count] = math.sqrt(max(curvature, MIN_CURVATURE))
        return curvature

    def compute_direction(self, count: int) -> None:
        """Solve G[A, A]·direction = G[A, row] for the row that was last appended to L."""
        for offset in range(count):
            index = count - 1 - offset
            value = self.factor[count, index]
            for later in range(index + 1, count):
                value -= self.factor[later, index] * self.direction[later]
            self.direction[index] = value / self.factor[index, index]

    def take_step(self, count: int, row: int, length: float) -> None:
        """Add `length` to the multiplier of `row`, while the active rows stay at their bounds."""
        for column in range(len(self.values)):
            self.values[column] -= length * self.gram[row, column]
        for index in range(count):
            change, active_row = length * self.direction[index], self.active_rows[index]
            self.multipliers[index] -= self.signs[index] * change
            for column in range(len(self.values)):
                self.values[column] += change * self.gram[active_row, column]

    def remove_row(self, removed_index: int, count: int) -> None:
        """Remove an active row, which leaves `count` of them."""
        for index in range(removed_index, count):
            self.active_rows[index] = self.active_rows[index + 1]
            self.signs[index] = self.signs[index + 1]
            self.multipliers[index] = self.multipliers[index + 1]
            self.extend_factor(index, self.active_rows[index])
