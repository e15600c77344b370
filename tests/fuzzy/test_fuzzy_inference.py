import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from laserloop.fuzzy import FuzzyError, FuzzySet, FuzzySystem, Rule, Variable

X = np.linspace(-1, 11, 241)


def compute_ramp(x, a, b):
    return np.clip((x - a) / (b - a), 0, 1)


def compute_spline(x, a, b):
    return np.where(
        x < (a + b) / 2, 2 * compute_ramp(x, a, b) ** 2, 1 - 2 * (1 - compute_ramp(x, a, b)) ** 2
    )


def compute_gaussian(x, sigma, c):
    return np.exp(-((x - c) ** 2) / (2 * sigma**2))


CURVES = {
    ("trimf", (1, 4, 9)): np.interp(X, [1, 4, 9], [0, 1, 0]),
    ("trimf", (2, 2, 6)): np.where(X < 2, 0, 1 - compute_ramp(X, 2, 6)),
    ("trapmf", (1, 3, 6, 9)): np.interp(X, [1, 3, 6, 9], [0, 1, 1, 0]),
    ("gbellmf", (2, 1.5, 5)): 1 / (1 + np.abs((X - 5) / 2) ** 3),
    ("gaussmf", (2, 5)): compute_gaussian(X, 2, 5),
    ("gauss2mf", (1, 3, 2, 6)): np.select(
        [X < 3, X > 6], [compute_gaussian(X, 1, 3), compute_gaussian(X, 2, 6)], 1
    ),
    ("sigmf", (-2, 4)): expit(-2 * (X - 4)),
    ("dsigmf", (5, 2, 5, 7)): expit(5 * (X - 2)) - expit(5 * (X - 7)),
    ("dsigmf", (5, 7, 5, 2)): expit(5 * (X - 2)) - expit(5 * (X - 7)),
    ("psigmf", (2, 3, -5, 8)): expit(2 * (X - 3)) * expit(-5 * (X - 8)),
    ("smf", (1, 8)): compute_spline(X, 1, 8),
    ("zmf", (3, 7)): 1 - compute_spline(X, 3, 7),
    ("pimf", (1, 4, 5, 10)): compute_spline(X, 1, 4) * (1 - compute_spline(X, 5, 10)),
    ("linsmf", (2, 6)): compute_ramp(X, 2, 6),
    ("linzmf", (2, 6)): 1 - compute_ramp(X, 2, 6),
}
SETS = tuple(FuzzySet(f"s{i}", *key) for i, key in enumerate(CURVES))
OPERATORS = {
    "min": np.minimum,
    "max": np.maximum,
    "prod": np.multiply,
    "sum": np.add,
    "probor": lambda a, b: a + b - a * b,
}


@pytest.mark.parametrize("key", CURVES, ids=str)
def test_each_membership_function_follows_its_formula(key):
    assert FuzzySet("set", *key)(X) == pytest.approx(CURVES[key], abs=1e-12)


HEDGE_EXPONENTS = {0: 1, 0.05: 0.5, 0.2: 2, 0.3: 3}


def compute_membership(variable, number, x):
    exponent = HEDGE_EXPONENTS[round(abs(number) % 1, 2)]
    value = variable.sets[int(abs(number)) - 1](x) ** exponent
    return value if number > 0 else 1 - value


def sample_aggregate(system, row):
    """Return a fine grid over the output range, and the Mamdani aggregate on it."""
    output = system.outputs[0]
    y, total = np.linspace(*output.range, 20_001), 0
    for rule in system.rules:
        terms = zip(system.inputs, rule.antecedents, row, strict=True)
        memberships = [
            compute_membership(variable, index, x) for variable, index, x in terms if index
        ]
        operator = OPERATORS[system.or_method if rule.uses_or else system.and_method]
        strength = rule.weight * (
            memberships[0] if len(memberships) == 1 else operator(*memberships)
        )
        implied = OPERATORS[system.implication](
            strength, compute_membership(output, rule.consequents[0], y)
        )
        total = OPERATORS[system.aggregation](total, implied)
    return y, total


set_numbers = st.builds(
    lambda sign, number, hedge: sign * (number + hedge),
    st.sampled_from([1, -1]),
    st.integers(1, len(SETS)),
    st.sampled_from(list(HEDGE_EXPONENTS)),
)
rules = st.builds(
    Rule,
    st.tuples(set_numbers, set_numbers | st.just(0)),
    st.tuples(set_numbers),
    st.floats(0.2, 1),
    st.booleans(),
)
variable = Variable("v", (0, 10), SETS)
systems = st.builds(
    FuzzySystem,
    st.just((variable, variable)),
    st.just((variable,)),
    st.lists(rules, min_size=1, max_size=5).map(tuple),
    st.sampled_from(["min", "prod"]),
    st.sampled_from(["max", "probor"]),
    st.sampled_from(["min", "prod"]),
    st.sampled_from(["max", "sum", "probor"]),
    st.sampled_from(["centroid", "bisector"]),
)
rows = st.tuples(st.floats(2.1, 7.9), st.floats(2.1, 7.9))


@given(systems, rows)
def test_mamdani_agrees_with_fine_sampling(system, row):
    y, total = sample_aggregate(system, row)
    output = system.evaluate(row)[0]
    if total.max() < 0.02:
        assert 0 <= output <= 10
    elif system.defuzzifier == "centroid":
        assert output == pytest.approx(y @ total / total.sum(), abs=3e-3)
    else:
        assert total[y < output].sum() / total.sum() == pytest.approx(0.5, abs=1e-3)


@given(systems, rows)
def test_output_is_independent_of_rule_and_row_order(system, row):
    shuffled = random.Random(0).sample(system.rules, len(system.rules))
    batch = replace(system, rules=tuple(shuffled)).evaluate([(5, 5), row, (3, 3)])
    assert batch[1] == pytest.approx(system.evaluate(row), abs=1e-7)
    assert system.evaluate([(5, 5), row])[1] == system.evaluate(row)


def create_single_rule_system(output_set, defuzzifier, **methods):
    level = Variable("level", (0, 1), (FuzzySet("high", "trimf", (0, 1, 1)),))
    output = Variable("out", (0, 10), (FuzzySet("set", *output_set),))
    return FuzzySystem((level,), (output,), (Rule((1,), (1,)),), defuzzifier=defuzzifier, **methods)


@pytest.mark.parametrize(
    ("defuzzifier", "level", "expected"),
    [
        ("centroid", 1, 5 / 3),
        ("bisector", 1, 4 - 6**0.5),
        ("mom", 1, 1),
        ("som", 0.5, 0.5),
        ("mom", 0.5, 1.5),
        ("lom", 0.5, 2.5),
    ],
)
def test_triangle_is_defuzzified_exactly(defuzzifier, level, expected):
    assert create_single_rule_system(("trimf", (0, 1, 4)), defuzzifier).evaluate(
        [level]
    ) == pytest.approx([expected])


def test_sugeno_averages_or_sums_its_terms():
    term = ("linear", (4, 3))
    assert create_single_rule_system(term, "wtaver").evaluate([[0.5]]).tolist() == [[5]]
    assert create_single_rule_system(term, "wtsum").evaluate([[0.5]]).tolist() == [[2.5]]


def test_output_is_the_midpoint_where_no_rule_fires():
    system = create_single_rule_system(("trimf", (0, 1, 4)), "centroid")
    assert system.evaluate([0]).tolist() == [5]
    assert system.find_rule_gap() == "no rule fires for out at level = 0"
    with pytest.raises(FuzzyError, match="finite"):
        system.evaluate([np.nan])
