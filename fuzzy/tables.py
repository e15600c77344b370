"""The array representation of a fuzzy system, which compiled inference reads."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Matrix, Vector
from ..jit import Buffer, compile_inline_kernel

IndexMatrix = Annotated[NDArray[np.int64], "int64", 2]

OPERATORS = ("min", "prod", "max", "probor", "sum")
MIN, PROD, MAX, PROBOR, SUM = range(len(OPERATORS))

DEFUZZIFIERS = ("centroid", "bisector", "mom", "som", "lom", "wtaver", "wtsum")
CENTROID, BISECTOR, MOM, SOM, LOM, WTAVER, WTSUM = range(len(DEFUZZIFIERS))


class Tables(NamedTuple):
    """A fuzzy system as arrays. Each evaluation overwrites the three buffers."""

    implication: int
    aggregation: int
    defuzzifier: int
    min_strength: float
    is_anfis: bool  # each strength is the product of two bell memberships: a faster path
    has_sugeno_hedges: bool
    sets: IndexMatrix  # a row for each input set: the index of its input, and its shape
    parameters: Matrix  # a column for each input set, padded to the SIMD width
    hedges: Matrix  # a row for each hedged input set: its index in `memberships`, its exponent
    antecedents: IndexMatrix  # a row for each input in use: each rule's index in `memberships`
    operators: IndexMatrix  # one row: each rule's AND or OR operator
    weights: Vector
    consequents: IndexMatrix  # Mamdani, a row for each output: each rule's row in `outputs`, or −1
    outputs: Matrix  # see `evaluate_sugeno` and `evaluate_mamdani`
    knots: Matrix  # Mamdani: a row for each output
    pieces: Matrix  # see `compute_centroid`; no rows where that does not apply
    # Those of the sets, their complements, 1 and 0 for an unused input, then a (membership,
    # complement) pair for each hedge.
    memberships: Buffer[Vector]
    strengths: Buffer[Vector]  # of each rule, padded with zeros to the SIMD width
    work: Buffer[Matrix]


@compile_inline_kernel
def apply_operator(operator: int, a: float, b: float) -> float:
    if operator == PROD:
        return a * b
    if operator == MIN:
        return min(a, b)
    if operator == MAX:
        return max(a, b)
    return a + b - a * b if operator == PROBOR else a + b
