"""Any crater table or model gives finite values or an InputError."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import one_of_values

from laserloop import InputError, crater

STORED = Path(__file__).parents[1] / "stored" / "crater-1.json"
TABLE = "Energy (mJ);Depth [nm];SD;Width (mm);n\n" + "".join(
    f"{level},5;{20 * level};1,5;0,0{level};{level + 2}\n" for level in range(1, 7)
)
TOKENS = re.findall(r"[\w,]+|\W", TABLE)
REPLACEMENTS = one_of_values("", "0", "-1", "nan", "1e15", "1e-15", "1e308", "SD", "mm", *';"\n')


@given(st.integers(0, len(TOKENS) - 1), REPLACEMENTS)
def test_mutated_table_is_rejected_or_read(allow_rejection, tmp_path, index, replacement):
    (tmp_path / "a.csv").write_text("".join([*TOKENS[:index], replacement, *TOKENS[index + 1 :]]))
    with allow_rejection():
        craters = crater.read_craters(tmp_path / "a.csv")
        assert np.isfinite(craters.size_um).all()
        assert (np.diff(craters.energy_uj) > 0).all()


@pytest.mark.parametrize(
    ("table", "key", "value", "message"),
    [
        ("reach", "smallest_um", [1e-320, 1], "smallest_um"),
        ("reach", "curve_um", [[1, 1]] * 10_000, "at most 8,193"),
        ("network", "layers", [[[0, 0, 0]] * 1001, [[0] * 1002] * 3], "at most 1,000"),
    ],
    ids=["subnormal", "curve", "neurons"],
)
def test_model_beyond_a_limit_is_rejected(tmp_path, table, key, value, message):
    data = json.loads(STORED.read_text())
    data[table][key] = value
    (tmp_path / "a.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        crater.load_model(tmp_path / "a.json")
