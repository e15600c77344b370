"""Compiled aggregation and defuzzification of a Mamdani output.

The terms of an output are piecewise linear between shared knots. The aggregate is then piecewise
linear too, and is integrated exactly instead of sampled.

`Tables.outputs` has a row for each term, with its values at both ends of each interval. A singleton
is an interval of zero width, whose two values are those with and without the singleton.
"""

import math

from ..base.arrays import Matrix
from ..jit import compile_inline_kernel
from .tables import BISECTOR, CENTROID, MAX, MOM, PROD, SOM, Tables, apply_operator

SINGLETON_WIDTH = 0.01
"""The weight of a singleton, as a fraction of the range: that of one of MATLAB's 101 samples."""

# The rows of `work`: the fired terms, their lines in one interval, and the breakpoints in it.
WORK_ROW_COUNT = 6
_TERM, _STRENGTH, _INTERCEPT, _SLOPE, _LIMIT, _BREAKPOINT = range(WORK_ROW_COUNT)

_TOLERANCE = 1e-9


@compile_inline_kernel
def _collect_fired_terms(system: Tables, output_index: int) -> int:
    """Store the fired terms and their strengths, and return their number. MAX merges repeats."""
    work, count = system.work, 0
    for rule in range(len(system.weights)):
        term, strength = system.consequents[output_index, rule], system.strengths[rule]
        if term >= 0 and strength > 0:
            i = 0 if system.aggregation == MAX else count
            while i < count and work[_TERM, i] != term:
                i += 1
            work[_STRENGTH, i] = strength if i == count else max(strength, work[_STRENGTH, i])
            work[_TERM, i] = term
            count = max(count, i + 1)
    return count


@compile_inline_kernel
def _insert_breakpoint(work: Matrix, count: int, distance: float, rate: float) -> int:
    """Insert t = distance/rate in sorted order if it is in (0, 1), and return the new count."""
    if distance * rate <= 0 or abs(distance) >= abs(rate):
        return count
    t, i = distance / rate, count
    while i > 0 and work[_BREAKPOINT, i - 1] > t:
        work[_BREAKPOINT, i] = work[_BREAKPOINT, i - 1]
        i -= 1
    work[_BREAKPOINT, i] = t
    return count + 1


@compile_inline_kernel
def _prepare_interval(system: Tables, term_count: int, interval: int) -> tuple[int, int]:
    """Store an interval's non-zero lines and its aggregate's breakpoints; return both counts."""
    work, line_count, count = system.work, 0, 0
    for i in range(term_count):
        term, strength = int(work[_TERM, i]), work[_STRENGTH, i]
        left, right = system.outputs[term, 2 * interval], system.outputs[term, 2 * interval + 1]
        if left > 0 or right > 0:
            scale = strength if system.implication == PROD else 1.0
            work[_INTERCEPT, line_count] = scale * left
            work[_SLOPE, line_count] = scale * (right - left)
            work[_LIMIT, line_count] = strength
            line_count += 1
    for i in range(line_count):
        for j in range(line_count):
            if i == j or system.aggregation == MAX:
                distance = work[_LIMIT, j] - work[_INTERCEPT, i]
                count = _insert_breakpoint(work, count, distance, work[_SLOPE, i])
            if j < i and system.aggregation == MAX:
                distance = work[_INTERCEPT, j] - work[_INTERCEPT, i]
                count = _insert_breakpoint(work, count, distance, work[_SLOPE, i] - work[_SLOPE, j])
    work[_BREAKPOINT, count] = 1.0
    return line_count, count + 1


@compile_inline_kernel
def _evaluate_aggregate(system: Tables, line_count: int, t: float) -> float:
    """Return the aggregate at the fraction `t` of the prepared interval."""
    work, value = system.work, 0.0
    for i in range(line_count):
        implied = min(work[_INTERCEPT, i] + work[_SLOPE, i] * t, work[_LIMIT, i])
        value = apply_operator(system.aggregation, value, implied)
    return value


@compile_inline_kernel
def _select_maximum(method: int, selected: float, low: float, high: float, margin: float) -> float:
    """Return the x of minimum (SOM) or maximum magnitude among `selected` and [low, high].

    As in MATLAB, the lower of two values wins if their magnitudes are equal, within `margin`.
    """
    if method == SOM:
        candidate = min(max(low, 0.0), high)
        return selected if abs(candidate) > abs(selected) - margin else candidate
    candidate = high if abs(high) > abs(low) + margin else low
    is_kept = not math.isnan(selected) and abs(candidate) < abs(selected) + margin
    return selected if is_kept else candidate


@compile_inline_kernel
def evaluate_mamdani(system: Tables, output_index: int) -> float:
    """Return the defuzzified aggregate of the fired rules, or NaN if it is empty."""
    term_count, method = _collect_fired_terms(system, output_index), system.defuzzifier
    knots = system.knots[output_index]
    span = knots[-1] - knots[0]
    # The bisector needs the total area, and the maxima need the peak, so they take two passes.
    total_area = peak = 0.0
    for pass_index in range(1 if method == CENTROID else 2):
        area = moment = plateau_length = plateau_moment = point_count = point_sum = 0.0
        selected = last_maximum = math.nan
        threshold = peak * (1 - _TOLERANCE)
        for interval in range(len(knots) - 1):
            line_count, breakpoint_count = _prepare_interval(system, term_count, interval)
            if line_count == 0:
                continue
            start, width = knots[interval], knots[interval + 1] - knots[interval]
            x1, y1 = start, _evaluate_aggregate(system, line_count, 0.0)
            for i in range(breakpoint_count):
                t = system.work[_BREAKPOINT, i]
                x0, y0, x1, y1 = (
                    x1,
                    y1,
                    start + t * width,
                    _evaluate_aggregate(system, line_count, t),
                )
                segment_area = (x1 - x0) * (y0 + y1) / 2
                segment_moment = (x1 - x0) * (y0 * (2 * x0 + x1) + y1 * (x0 + 2 * x1)) / 6
                if width == 0:
                    segment_area = SINGLETON_WIDTH * span * (y0 - y1)
                    segment_moment = segment_area * start
                area += segment_area
                if pass_index == 0:
                    moment += segment_moment
                    peak = max(peak, y0, y1)
                elif method == BISECTOR:
                    if segment_area > 0 and area >= total_area / 2:
                        if width == 0:
                            return float(start)
                        remainder = total_area / 2 - (area - segment_area)
                        slope = (y1 - y0) / (x1 - x0)
                        height = math.sqrt(max(y0 * y0 + 2 * slope * remainder, 0.0))
                        return float(x0 + 2 * remainder / (y0 + height))
                elif max(y0, y1) >= threshold:
                    low, high = x0 if y0 >= threshold else x1, x1 if y1 >= threshold else x0
                    length = high - low
                    if width == 0 and y1 < threshold:
                        length = SINGLETON_WIDTH * span
                    plateau_length += length
                    plateau_moment += length * (high + low) / 2
                    if not abs(low - last_maximum) <= _TOLERANCE * width:
                        point_count, point_sum = point_count + 1, point_sum + low
                    last_maximum = high
                    selected = _select_maximum(method, selected, low, high, _TOLERANCE * span)
        if area <= 0:
            return math.nan
        total_area = area
    if method == CENTROID:
        return moment / area
    if method == MOM:
        has_plateau = plateau_length > 1e-7 * span
        return plateau_moment / plateau_length if has_plateau else point_sum / point_count
    return selected
