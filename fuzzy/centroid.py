"""The centroid under min implication and max aggregation, without a search for breakpoints.

The output's range is divided so that the terms l₁ ≥ l₂ ≥ … are straight and do not cross within an
interval. With the strengths s, and m_k = max(s₁, …, s_k), the aggregate there is

    max_k min(l_k, s_k) = Σ_k [min(l_k, m_k) − min(l_k, m_{k−1})]

Each summand is a horizontal slice of a trapezium, whose area and moment have a closed form.
"""

import math

import numpy as np

from ..base.arrays import Matrix, Vector
from ..jit import compile_inline_kernel
from .tables import IndexMatrix, Tables

MAX_CROSSING_TESTS = 1_000_000

# A piece is one term in one interval. Its width at the height y is min(WIDTH, (TOP − y)·SPREAD),
# from the interval's end ORIGIN in DIRECTION. IS_FIRST marks the highest piece of an interval.
PIECE_COLUMN_COUNT = 9
OUTPUT, TERM, IS_FIRST, BOTTOM, TOP, WIDTH, SPREAD, ORIGIN, DIRECTION = range(PIECE_COLUMN_COUNT)


def tabulate_pieces(outputs: Matrix, knots: Matrix, consequents: IndexMatrix) -> Matrix:
    """Return `Tables.pieces` from these members; no rows for a singleton or a very large table."""
    tables = []
    for output_index, output_knots in enumerate(knots):
        terms = np.setdiff1d(consequents[output_index], [-1]).astype(np.int64)
        left, right, widths = outputs[terms, ::2], outputs[terms, 1::2], np.diff(output_knots)
        has_singleton = (left != right)[:, widths == 0].any()
        if has_singleton or len(terms) * left.size > MAX_CROSSING_TESTS:
            return np.empty((0, PIECE_COLUMN_COUNT))
        x = _insert_crossings(output_knots, left, right)
        if len(terms) * len(x) > MAX_CROSSING_TESTS:
            return np.empty((0, PIECE_COLUMN_COUNT))
        parents = np.searchsorted(output_knots, x[:-1], "right") - 1
        fractions = (np.array([x[:-1], x[1:]]) - output_knots[parents]) / widths[parents]
        ends = left[:, parents] + fractions[:, None] * (right - left)[:, parents]
        order = np.argsort(-ends.sum(axis=0), axis=0)
        intervals, ranks = np.nonzero(np.take_along_axis(ends.max(axis=0), order, 0).T > 0)
        rows = order[ranks, intervals]
        first, second = ends[:, rows, intervals]
        bottom, top, width = (
            np.minimum(first, second),
            np.maximum(first, second),
            np.diff(x)[intervals],
        )
        spread = width / np.where(top - bottom > 1e-300, top - bottom, math.inf)
        is_rising = second > first
        columns = terms[rows], ranks == 0, bottom, top, width, spread, x[intervals + is_rising]
        tables.append(np.column_stack([0 * rows + output_index, *columns, 1 - 2 * is_rising]))
    return np.vstack(tables)


def _insert_crossings(knots: Vector, left: Matrix, right: Matrix) -> Vector:
    left_gaps, right_gaps = left[:, None] - left, right[:, None] - right
    is_crossing = (left_gaps > 0) & (right_gaps < 0)
    intervals = np.nonzero(is_crossing)[2]
    fractions = left_gaps[is_crossing] / (left_gaps - right_gaps)[is_crossing]
    crossings = knots[intervals] + fractions * np.diff(knots)[intervals]
    return np.union1d(knots, crossings.clip(max=knots[-1]))


@compile_inline_kernel
def compute_centroid(system: Tables, output_index: int) -> float:
    """Return the centroid of the aggregate of the fired rules, or NaN if it is empty."""
    pieces, strengths = system.pieces, system.work[0]
    for term in range(len(system.outputs)):
        strengths[term] = 0.0
    for rule in range(len(system.weights)):
        term = system.consequents[output_index, rule]
        if term >= 0:
            strengths[term] = max(strengths[term], system.strengths[rule])
    area = moment = low = 0.0
    for index in range(len(pieces)):
        high = strengths[int(pieces[index, TERM])]
        low = 0.0 if pieces[index, IS_FIRST] else low
        if pieces[index, OUTPUT] == output_index and high > low:
            bottom, top, width = pieces[index, BOTTOM], pieces[index, TOP], pieces[index, WIDTH]
            full_height = min(high, bottom) - min(low, bottom)
            start, stop = min(max(low, bottom), top), min(max(high, bottom), top)
            wide, narrow = (
                (top - start) * pieces[index, SPREAD],
                (top - stop) * pieces[index, SPREAD],
            )
            slice_area = full_height * width + (stop - start) * (wide + narrow) * 0.5
            squares = (stop - start) * (wide * (wide + narrow) + narrow * narrow) * (1 / 3)
            area += slice_area
            moment += pieces[index, ORIGIN] * slice_area
            moment += pieces[index, DIRECTION] * 0.5 * (full_height * width * width + squares)
            low = high
    return moment / area if area > 0 else math.nan
