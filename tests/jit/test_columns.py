"""Images that are built from columns, against those built from each run's numbers."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laserloop.jit import Block
from laserloop.jit.lanes import Column, ColumnSet, take_snapshot


class Gains(Block):
    gain: float
    tick: int
    is_large: bool


def build_image(x, y):
    gain = max(x / (2 + abs(y)), 1 - y) if x else -y * 3
    block = Gains(gain=gain, tick=math.ceil(7 * x - 0.5), is_large=y >= 1 and x != y)
    return take_snapshot([block], {}).words


NUMBERS = st.one_of(st.sampled_from([0.0, 1.0]), st.floats(-9, 9).map(lambda x: round(x, 3)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(NUMBERS, NUMBERS), min_size=1, max_size=20))
def test_each_included_run_has_image_of_its_own_numbers(rows):
    runs = ColumnSet(len(rows))
    image = build_image(*(Column(runs, values) for values in np.array(rows).T.copy()))
    assert runs.is_included[[row == rows[0] for row in rows]].all()
    expected = [build_image(*row) for row in np.array(rows)[runs.is_included].tolist()]
    assert [words.tobytes() for words in runs.expand_image(image)] == expected


@pytest.mark.parametrize("function", [float, int, round, hash, math.exp, np.exp, math.isnan])
def test_use_that_columns_cannot_follow_raises_type_error(function):
    with pytest.raises(TypeError):
        function(Column(ColumnSet(2), np.array([1.0, 2.0])))
