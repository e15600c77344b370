"""Conversion of a `FuzzySystem` to `Tables`."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..base.arrays import Matrix, Vector
from .centroid import PIECE_COLUMN_COUNT, tabulate_pieces
from .mamdani import WORK_ROW_COUNT
from .membership import SHAPES
from .tables import DEFUZZIFIERS, OPERATORS, IndexMatrix, Tables
from .variables import FuzzySet, Rule, Variable, decode_set_number

LINEAR_SHAPES = frozenset({"trimf", "trapmf", "linsmf", "linzmf"})

TOLERANCE = 2e-4
"""Maximum error of the piecewise linear approximation of a curved output set."""

_TEST_FRACTIONS = np.linspace(0, 1, 5)[:, None]

type Term = tuple[int, float]
"""The index of a set, and the exponent of its hedge."""


class SystemDefinition(Protocol):
    """The read-only attributes of a `FuzzySystem` that determine its tables."""

    @property
    def inputs(self) -> tuple[Variable, ...]: ...
    @property
    def outputs(self) -> tuple[Variable, ...]: ...
    @property
    def rules(self) -> tuple[Rule, ...]: ...
    @property
    def and_method(self) -> str: ...
    @property
    def or_method(self) -> str: ...
    @property
    def implication(self) -> str: ...
    @property
    def aggregation(self) -> str: ...
    @property
    def defuzzifier(self) -> str: ...
    @property
    def min_strength(self) -> float: ...
    @property
    def is_sugeno(self) -> bool: ...


def build_tables(system: SystemDefinition) -> Tables:
    rules, inputs = system.rules, system.inputs
    sets = [(i, fuzzy_set) for i, variable in enumerate(inputs) for fuzzy_set in variable.sets]
    padded_set_count = len(sets) + -len(sets) % 8
    padded_rule_count = len(rules) + -len(rules) % 16
    parameters = np.ones((4, padded_set_count))
    parameters[:, : len(sets)] = np.transpose([item.pad_parameters() for _, item in sets])
    antecedents, hedges = _index_antecedents(system, padded_set_count)
    pieces = np.empty((0, PIECE_COLUMN_COUNT))

    if system.is_sugeno:
        outputs = _tabulate_sugeno_terms(system, padded_rule_count)
        consequents, knots = np.zeros((0, 0), dtype=np.int64), np.zeros((0, 0))
        work = np.zeros((1, padded_rule_count))
    else:
        terms = [list_output_terms(system, index) for index in range(len(system.outputs))]
        consequents = _index_consequents(system, terms)
        outputs, knots = _tabulate_mamdani_terms(system, terms)
        max_breakpoint_count = 2 * min(2 * max(map(len, terms)), len(rules)) ** 2
        work = np.zeros((WORK_ROW_COUNT, max(max_breakpoint_count, len(rules), len(outputs)) + 1))
        if (system.implication, system.aggregation, system.defuzzifier) == (
            "min",
            "max",
            "centroid",
        ):
            pieces = tabulate_pieces(outputs, knots, consequents)

    operators = [system.or_method if rule.uses_or else system.and_method for rule in rules]
    return Tables(
        implication=OPERATORS.index(system.implication),
        aggregation=OPERATORS.index(system.aggregation),
        defuzzifier=DEFUZZIFIERS.index(system.defuzzifier),
        min_strength=float(system.min_strength),
        is_anfis=(len(antecedents), len(hedges), system.min_strength) == (2, 0, 0)
        and set(operators) == {"prod"}
        and all(item.shape == "gbellmf" for _, item in sets)
        and all(rule.weight == 1 and min(rule.antecedents) >= 0 for rule in rules),
        has_sugeno_hedges=system.is_sugeno
        and any(number % 1 for rule in rules for number in rule.consequents),
        sets=np.array([(i, SHAPES.index(item.shape)) for i, item in sets], dtype=np.int64),
        parameters=parameters,
        hedges=hedges,
        antecedents=antecedents,
        operators=np.array([list(map(OPERATORS.index, operators))], dtype=np.int64),
        weights=np.array([rule.weight for rule in rules], dtype=np.float64),
        consequents=consequents,
        outputs=outputs,
        knots=knots,
        pieces=pieces,
        memberships=np.pad([1.0, 0.0], (2 * padded_set_count, 2 * len(hedges))),
        strengths=np.zeros(padded_rule_count),
        work=work,
    )


def list_output_terms(system: SystemDefinition, output_index: int) -> list[Term]:
    """Return each set of an output, then each distinct hedged set that a rule refers to."""
    plain_terms = [(index, 1.0) for index in range(len(system.outputs[output_index].sets))]
    numbers = (rule.consequents[output_index] for rule in system.rules)
    return list(dict.fromkeys([*plain_terms, *map(decode_set_number, filter(None, numbers))]))


def _index_antecedents(
    system: SystemDefinition, padded_set_count: int
) -> tuple[IndexMatrix, Matrix]:
    """Return `Tables.antecedents` and `Tables.hedges`."""
    hedge_indices: dict[Term, int] = {}
    rows, offset = [], 0
    for input_index, variable in enumerate(system.inputs):
        row = []
        for rule in system.rules:
            number = rule.antecedents[input_index]
            set_index, exponent = decode_set_number(number)
            if number == 0:
                row.append(2 * padded_set_count + rule.uses_or)
            elif exponent == 1:
                row.append(offset + set_index + padded_set_count * (number < 0))
            else:
                index = hedge_indices.setdefault((offset + set_index, exponent), len(hedge_indices))
                row.append(2 * (padded_set_count + 1 + index) + (number < 0))
        if any(rule.antecedents[input_index] for rule in system.rules):
            rows.append(row)
        offset += len(variable.sets)
    hedges = np.array(list(hedge_indices), dtype=np.float64).reshape(-1, 2)
    return np.array(rows, dtype=np.int64), hedges


def _index_consequents(system: SystemDefinition, terms: Sequence[Sequence[Term]]) -> IndexMatrix:
    """Return `Tables.consequents`. Each output's terms are followed by their complements."""
    indices, offset = np.full((len(terms), len(system.rules)), -1, dtype=np.int64), 0
    for output_index, output_terms in enumerate(terms):
        for rule_index, rule in enumerate(system.rules):
            if number := rule.consequents[output_index]:
                index = output_terms.index(decode_set_number(number))
                indices[output_index, rule_index] = (
                    offset + index + len(output_terms) * (number < 0)
                )
        offset += 2 * len(output_terms)
    return indices


def _tabulate_sugeno_terms(system: SystemDefinition, padded_rule_count: int) -> Matrix:
    table = np.zeros((len(system.outputs), len(system.inputs) + 3, padded_rule_count))
    for rule_index, rule in enumerate(system.rules):
        for rows, output, number in zip(table, system.outputs, rule.consequents, strict=True):
            if number:
                set_index, exponent = decode_set_number(number)
                *slopes, constant = output.sets[set_index].parameters
                # Octave's toolkit raises the strength to the reciprocal of the hedge's exponent.
                rows[: 3 + len(slopes), rule_index] = 1, 1 / exponent, constant, *slopes
    return table.reshape(-1, padded_rule_count)


def _tabulate_mamdani_terms(
    system: SystemDefinition, terms: Sequence[Sequence[Term]]
) -> tuple[Matrix, Matrix]:
    """Return `Tables.outputs` and `Tables.knots`, padded with empty intervals to one length."""
    tables, knot_rows = [], []
    for output, output_terms in zip(system.outputs, terms, strict=True):
        knots = _compute_knots(output, output_terms, system.aggregation == "probor")
        table = np.zeros((len(output_terms), 2 * len(knots) - 2))
        for row, (set_index, exponent) in zip(table, output_terms, strict=True):
            row[:] = _evaluate_interval_ends(output.sets[set_index], knots) ** exponent
        tables.append(np.vstack([table, 1 - table]))
        knot_rows.append(knots)
    count = max(map(len, knot_rows))
    return (
        np.vstack([np.pad(item, ((0, 0), (0, 2 * count - 2 - item.shape[1]))) for item in tables]),
        np.array([np.pad(row, (0, count - len(row)), "edge") for row in knot_rows]),
    )


def _evaluate_interval_ends(fuzzy_set: FuzzySet, knots: Vector) -> Vector:
    """Return the memberships at the left and right end of each interval, interleaved."""
    # The points are just inside each interval, so that a vertical side belongs to neither.
    left, right = np.nextafter(knots[:-1], knots[1:]), np.nextafter(knots[1:], knots[:-1])
    values = fuzzy_set(np.column_stack([left, right]))
    if fuzzy_set.is_singleton:
        values[:, 1] = 0.0
    if fuzzy_set.shape in LINEAR_SHAPES:
        values[values < 1e-13] = 0.0
    return values.ravel()


def _compute_knots(output: Variable, terms: Sequence[Term], is_aggregate_curved: bool) -> Vector:
    """Return knots that approximate the terms within TOLERANCE. A singleton's knot is doubled."""
    knots, (low, high) = output.find_breakpoints(), output.range
    # The sides of such a trapezium cross between its breakpoints.
    is_dense = is_aggregate_curved or any(
        item.shape == "trapmf" and item.parameters[1] > item.parameters[2] for item in output.sets
    )
    curves = [
        (item, exponent)
        for set_index, exponent in terms
        if not (item := output.sets[set_index]).is_singleton
        and (is_dense or exponent != 1 or item.shape not in LINEAR_SHAPES)
    ]
    if curves:
        knots = np.union1d(knots, np.linspace(low, high, 257 if is_dense else 33))
        starts, widths = knots[:-1], np.diff(knots)
        for _ in range(16):
            points, errors = starts + widths * _TEST_FRACTIONS, np.zeros(len(starts))
            for item, exponent in curves:
                values = item(points) ** exponent
                chords = values[0] + (values[-1] - values[0]) * _TEST_FRACTIONS
                errors = np.maximum(errors, np.abs(values - chords).max(axis=0))
            if not (is_coarse := errors > TOLERANCE).any():
                break
            knots = np.union1d(knots, points[2, is_coarse])
            starts, widths = points[:3:2, is_coarse].ravel(), np.tile(widths[is_coarse] / 2, 2)
    singletons = {item.parameters[0] for item in output.sets if item.is_singleton}
    return np.sort([*knots, *(x for x in singletons if low <= x <= high)])
