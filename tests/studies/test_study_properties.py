"""Any value of any study key gives scenarios or an InputError."""

import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import corrupt_value, one_of_values

from laserloop.studies.bundled import list_bundled_studies
from laserloop.studies.runs import prepare_study


@settings(max_examples=2 * settings().max_examples)  # few corrupt studies are valid
@given(st.data(), one_of_values(*list_bundled_studies()))
def test_corrupt_study_is_rejected_or_gives_scenarios(allow_rejection, data, name):
    study = tomllib.loads(list_bundled_studies()[name].read_text(encoding="utf-8"))
    study.pop("tune", None)
    with allow_rejection():
        assert prepare_study(data.draw(corrupt_value(study))).scenario(0).row_count > 1
