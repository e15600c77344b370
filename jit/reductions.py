"""A dot product whose order of operations is defined, so that every form of it rounds alike.

The scalar loop, the lanes of a batch and exported code then agree bit for bit. An unstable loop
would amplify any difference in rounding.
"""

from ..base.arrays import Vector

GROUP_SIZE = 4


def compute_dot_product(weights: Vector, values: Vector) -> float:
    """Return Σ weights[i]·values[i] of contiguous arrays; `values` may be longer than `weights`."""
    first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
    for group in range(len(weights) // GROUP_SIZE):
        index = GROUP_SIZE * group
        first += weights[index] * values[index]
        second += weights[index + 1] * values[index + 1]
        third += weights[index + 2] * values[index + 2]
        fourth += weights[index + 3] * values[index + 3]
    total = (first + third) + (second + fourth)
    for index in range(len(weights) // GROUP_SIZE * GROUP_SIZE, len(weights)):
        total += weights[index] * values[index]
    return total
