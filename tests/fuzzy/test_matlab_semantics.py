"""Cases in which MATLAB or Octave's toolkit defines the result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import laserloop
from laserloop.controllers.rule_table import DEFAULT_RULES, build_table_system
from laserloop.fuzzy import FuzzySet, FuzzySystem, Rule, Variable, read_fis, write_fis

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("singleton_outputs", (1, 1), 1),
        ("singleton_outputs", (-1, -1), -1),
        ("singleton_outputs", (0.5, 0.5), (0.75 - 0.25) / 1.25),
        ("reference", (0.5, 0.5), 0.347826),
        ("padded_parameters", (0.5, 0.5), 0.347826),
        ("hedges", (0.5, 0.5), 0.2835821),  # from Octave's evalfis, with 20,001 samples
        ("dsigmf", (4.5,), np.tanh(6.25)),
    ],
)
def test_case_file_gives_the_expected_output(name, row, expected):
    assert read_fis(CASES / f"{name}.fis").evaluate(row) == pytest.approx([expected], abs=1e-6)


@pytest.mark.parametrize("name", ["singleton_outputs", "padded_parameters"])
def test_case_file_controls_the_plant_from_the_command_line(cli, name):
    Path("case.toml").write_text(
        f"[controller]\nkind = 'fuzzy'\nfis = '{CASES / name}.fis'\n[expect]\nmax_offset_k = 2\n"
    )
    result = cli("run", "case.toml", "--no-report")
    assert result.status == 0, result.out + result.err
    assert "no rule fires" not in result.out + result.err


def create_system(output_sets, weights, **methods):
    """Return a system in which rule i fires output set i with the strength weights[i]."""
    level = Variable("level", (0, 1), (FuzzySet("any", "trapmf", (-1, 0, 1, 2)),))
    output = Variable("output", (-10, 10), tuple(FuzzySet("set", *item) for item in output_sets))
    rules = tuple(Rule((1,), (i,), weight) for i, weight in enumerate(weights, 1))
    return FuzzySystem((level,), (output,), rules, **methods)


@pytest.mark.parametrize(
    ("plateaus", "som", "lom"),
    [
        ([(-8, -2)], -2, -8),
        ([(2, 8)], 2, 8),
        ([(-3, 5)], 0, 5),
        ([(-4, 4)], 0, -4),
        ([(-9, -6), (2, 3)], 2, -9),
        ([(-3, -2), (2, 3)], -2, -3),
    ],
)
def test_som_and_lom_select_by_magnitude(plateaus, som, lom):
    sets = [("trapmf", (low - 1, low, high, high + 1)) for low, high in plateaus]
    for defuzzifier, expected in (("som", som), ("lom", lom)):
        system = create_system(sets, [1] * len(sets), defuzzifier=defuzzifier)
        assert system.evaluate([0.5]) == pytest.approx([expected], abs=1e-9)


def test_default_rule_table_with_som_has_no_steady_state_offset(tmp_path):
    system = replace(build_table_system(DEFAULT_RULES), defuzzifier="som")
    write_fis(system, tmp_path / "som.fis")
    controller = {"kind": "fuzzy", "fis": str(tmp_path / "som.fis"), "setpoint_c": 1100}
    trace = laserloop.run({"duration_s": 20, "controller": controller}).trace
    assert trace["temperature_c"][-500:].mean() == pytest.approx(1100, abs=2)


@given(
    st.lists(
        st.tuples(st.integers(0, 100), st.sampled_from([0.25, 0.5, 0.7, 1])), min_size=1, max_size=5
    ),
    st.sampled_from(["min", "prod"]),
    st.sampled_from(["max", "sum"]),
    st.sampled_from(["centroid", "mom", "som", "lom"]),
)
def test_singletons_equal_sampling_at_101_points(singletons, implication, aggregation, defuzzifier):
    x, y = np.arange(-50, 51) / 5, np.zeros(101)
    for index, weight in singletons:
        y[index] = max(y[index], weight) if aggregation == "max" else y[index] + weight
    maxima = x[np.isclose(y, y.max())]
    expected = {
        "centroid": x @ y / y.sum(),
        "mom": maxima.mean(),
        "som": maxima[np.abs(maxima).argmin()],
        "lom": maxima[np.abs(maxima).argmax()],
    }
    system = create_system(
        [("trimf", (x[index],) * 3) for index, _ in singletons],
        [weight for _, weight in singletons],
        implication=implication,
        aggregation=aggregation,
        defuzzifier=defuzzifier,
    )
    assert system.evaluate([0.5]) == pytest.approx([expected[defuzzifier]], abs=1e-9)


def test_singleton_beside_a_triangle_has_the_weight_of_one_sample():
    x = np.linspace(-10, 10, 101)
    y = np.interp(x, [-6, -4, -2], [0, 1, 0]) + 0.5 * (x == 10)
    system = create_system([("trimf", (-6, -4, -2)), ("trapmf", (10,) * 4)], [1, 0.5])
    assert system.evaluate([0.5]) == pytest.approx([x @ y / y.sum()], abs=1e-9)


def test_rule_whose_output_set_is_outside_the_range_leaves_a_gap():
    assert "no rule fires" in create_system([("trimf", (11, 12, 13))], [1]).find_rule_gap()
    assert create_system([("trimf", (9, 12, 13))], [1]).find_rule_gap() is None


def test_bisector_of_singletons_is_their_weighted_median():
    sets = [("trimf", (x,) * 3) for x in (-7, 1.23, 4)]
    assert create_system(sets, [0.6, 0.3, 0.5], defuzzifier="bisector").evaluate([0.5]) == [1.23]


def test_hedge_on_a_sugeno_consequent_takes_the_root_of_the_strength():
    system = create_system([("constant", (0,)), ("constant", (6,))], [1, 1], defuzzifier="wtaver")
    system = replace(system, rules=(system.rules[0], Rule((1,), (2.2,), 0.25)))
    assert system.evaluate([0.5]) == pytest.approx([6 * 0.5 / 1.5])


def test_outputs_with_different_knots_are_independent():
    singletons = create_system([("trimf", (10,) * 3), ("trimf", (2,) * 3)], [1, 0.5])
    curves = create_system([("gaussmf", (1, 3)), ("trimf", (-5, -4, 0))], [1, 0.5])
    rules = (Rule((1,), (1, 1)), Rule((1,), (2, 2), 0.5))
    system = replace(singletons, outputs=singletons.outputs + curves.outputs, rules=rules)
    expected = [*singletons.evaluate([0.5]), *curves.evaluate([0.5])]
    assert system.evaluate([0.5]) == pytest.approx(expected, abs=1e-12)
