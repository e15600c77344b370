"""Compiled inference: rule strengths, Sugeno outputs, and evaluation of many rows."""

import math
from typing import Any

import numpy as np

from ..base.arrays import Matrix, Vector
from ..jit import compile_inline_kernel, compile_kernel, compute_dot_product
from .centroid import compute_centroid
from .mamdani import evaluate_mamdani
from .membership import compute_membership, evaluate_bell
from .tables import WTAVER, Tables, apply_operator

__all__ = ["Tables", "evaluate_rows", "evaluate_sugeno", "fire_rules", "infer_output"]

# Unsigned indices in this module spare Numba's check for a negative index.


@compile_inline_kernel
def fire_rules(system: Tables, row: Vector) -> None:
    """Write the strength of each rule to `system.strengths`, for one `row` of inputs."""
    sets, p, memberships = system.sets, system.parameters, system.memberships
    indices, strengths, padded_count = system.antecedents, system.strengths, p.shape[1]
    if system.is_anfis:
        for i in range(len(sets)):
            memberships[i] = row[np.uint64(sets[i, 0])]
        for i in range(padded_count):
            memberships[i] = evaluate_bell(memberships[i], p[0, i], p[1, i], p[2, i])
        for rule in range(len(system.weights)):
            strengths[rule] = (
                memberships[np.uint64(indices[0, rule])] * memberships[np.uint64(indices[1, rule])]
            )
        return
    for i in range(len(sets)):
        x = row[sets[i, 0]]
        memberships[i] = compute_membership(sets[i, 1], x, p[0, i], p[1, i], p[2, i], p[3, i])
        memberships[padded_count + i] = 1 - memberships[i]
    for i in range(len(system.hedges)):
        index = 2 * (padded_count + 1 + i)
        memberships[index] = memberships[int(system.hedges[i, 0])] ** system.hedges[i, 1]
        memberships[index + 1] = 1 - memberships[index]
    for rule in range(len(system.weights)):
        strength = memberships[np.uint64(indices[0, rule])]
        for i in range(1, len(indices)):
            membership = memberships[np.uint64(indices[i, rule])]
            strength = apply_operator(system.operators[0, rule], strength, membership)
        strength *= system.weights[rule]
        strengths[rule] = strength if strength >= system.min_strength else 0.0


@compile_inline_kernel
def evaluate_sugeno(system: Tables, row: Vector, output_index: int) -> float:
    """Return Σ w·z/Σ w for "wtaver" or Σ w·z for "wtsum", or NaN if no rule fired.

    `system.outputs` has a column for each rule. Its rows for each output are: 1 if the rule has a
    consequent, the exponent of its strength, its constant, and its slopes.
    """
    table, strengths, offset = system.outputs, system.strengths, output_index * (len(row) + 3)
    if system.has_sugeno_hedges:
        strengths = system.work[0]
        for rule in range(len(system.weights)):
            strengths[rule] = system.strengths[rule] ** table[offset + 1, rule]
    weight = compute_dot_product(strengths, table[offset])
    total = compute_dot_product(strengths, table[offset + 2])
    for i in range(len(row)):
        total += row[i] * compute_dot_product(strengths, table[offset + 3 + i])
    if weight == 0:
        return math.nan
    return total / weight if system.defuzzifier == WTAVER else total


@compile_inline_kernel
def infer_output(system: Tables, row: Vector, output_index: int) -> float:
    """Return one output after `fire_rules`, or NaN if no rule fired."""
    if system.defuzzifier >= WTAVER:
        return evaluate_sugeno(system, row, output_index)
    if len(system.pieces):
        return compute_centroid(system, output_index)
    return evaluate_mamdani(system, output_index)


@compile_kernel
def evaluate_rows(rows: Matrix, outputs: Matrix, *members: Any) -> int:
    """Fill `outputs`, and return the number of outputs that are, or have an input, not finite.

    `members` are those of `Tables`, because Numba is slow to unbox a named tuple.
    """
    system, invalid_count = Tables(*members), 0
    for i in range(len(rows)):
        fire_rules(system, rows[i])
        for output_index in range(outputs.shape[1]):
            outputs[i, output_index] = infer_output(system, rows[i], output_index)
            invalid_count += not math.isfinite(outputs[i, output_index] + rows[i].sum())
    return invalid_count
