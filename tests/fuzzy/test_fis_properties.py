"""Any .fis file gives finite results or an InputError."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import assert_run_is_finite, log_floats, one_of_values, with_sign

from laserloop.controllers.rule_table import build_table_system
from laserloop.fuzzy import FuzzyError, read_fis
from laserloop.fuzzy.fis import format_fis

FIS = (
    format_fis(build_table_system(("NB NS", "PS PB")))
    .replace("[", "[ ")
    .replace("]", " ]")
    .split(" ")
)


NUMBERS = [index for index, word in enumerate(FIS) if word.lstrip("-").replace(".", "").isdigit()]


@given(
    st.dictionaries(
        one_of_values(*NUMBERS),
        with_sign(log_floats(0, 9e99, 0.5, 1, 2) | one_of_values(1e-320)),
        max_size=3,
    ),
    one_of_values("centroid", "bisector", "mom", "som", "lom"),
    one_of_values("trimf", "gbellmf"),
    one_of_values("scaled", "physical"),
)
def test_fis_file_with_any_numbers_is_rejected_or_runs(
    allow_rejection, tmp_path, numbers, defuzzifier, shape, units
):
    text = " ".join(str(numbers.get(index, word)) for index, word in enumerate(FIS))
    (tmp_path / "a.fis").write_text(text.replace("centroid", defuzzifier).replace("trimf", shape))
    controller = {"kind": "fuzzy", "fis": tmp_path / "a.fis", "fis_units": units}
    with allow_rejection():
        assert_run_is_finite({"duration_s": 0.5, "controller": controller})


TOKENS = re.findall(r"[\w.-]+|\W", format_fis(build_table_system(("NB NS", "PS PB"))))
REPLACEMENTS = one_of_values("", "0", "-1", "2.999", "nan", "1e308", "9" * 400, "٣", *"'[],:=%\n\0")


@given(st.integers(0, len(TOKENS) - 1), REPLACEMENTS)
def test_mutated_fis_file_is_rejected_or_survives_a_round_trip(
    allow_rejection, tmp_path, index, replacement
):
    path, tokens = tmp_path / "a.fis", [*TOKENS[:index], replacement, *TOKENS[index + 1 :]]
    path.write_text("".join(tokens))
    with allow_rejection():
        system = read_fis(path, warn=False)
        assert np.isfinite(system.evaluate([0.3, -0.2])).all()
        path.write_text(format_fis(system))
        assert read_fis(path, warn=False) == system


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NumInputs=2", "NumInputs=33", "NumInputs must be at most 32, got 33"),
        ("NumRules=4", "NumRules=10001", "NumRules must be at most 10,000"),
        ("MF1=", "MF1=" + "':'',[" * 400, "longer than 2,000 characters"),
    ],
    ids=["inputs", "rules", "line"],
)
def test_fis_file_beyond_a_limit_is_rejected(tmp_path, old, new, message):
    (tmp_path / "a.fis").write_text("".join(TOKENS).replace(old, new))
    with pytest.raises(FuzzyError, match=message):
        read_fis(tmp_path / "a.fis")
