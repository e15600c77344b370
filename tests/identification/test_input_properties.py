"""Any log or scenario gives finite results or an InputError."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import celsius, has_finite_values, one_of_values, plants, scenarios, sparse_tables

import laserloop


def format_log(
    seed=0,
    rows=300,
    hold_ticks=25,
    laser_off_ticks=10,
    decay=0.85,
    gain=0.1,
    start_c=20,
    noise_k=3,
    **defects,
):
    """Return a CSV log of power steps, which is valid by default."""
    random = np.random.default_rng(seed)
    power_w = random.uniform(0, 2000, rows).repeat(hold_ticks)[:rows] * (
        np.arange(rows) >= laser_off_ticks
    )
    reading_c = np.convolve(np.append(0, power_w), gain * decay ** np.arange(rows))[:rows]
    reading_c += start_c + random.normal(0, noise_k, rows)
    steps = 1 + defects.get("jitter", 0) * random.uniform(-1, 1, rows)
    steps[rows // 2] *= defects.get("gap", 1)
    time_s = steps.cumsum() * defects.get("period_s", 0.01)
    table = np.column_stack([time_s, power_w * defects.get("scale", 1), reading_c])
    for start, length, column, value in defects.get("outliers", ()):
        table[start : start + length, column] = value
    lines = (",".join(map(str, row)) for row in table[defects.get("skipped_rows", 0) :])
    return "\n".join(["time_s,power_w,temperature_c", *lines])


outlier_values = one_of_values(np.nan, 0, np.inf, -np.inf, 1e308, 4999, -273)


logs = sparse_tables(
    {"seed": st.integers(0, 9)},
    rows=one_of_values(6, 45, 120),
    hold_ticks=one_of_values(1, 150, 1000),
    laser_off_ticks=one_of_values(0, 290),
    decay=one_of_values(0.0, 0.99, 1.0),
    gain=one_of_values(0, -0.1, 1e-4, 0.5),
    start_c=one_of_values(600, 2500, -200),
    noise_k=one_of_values(0, 300),
    jitter=one_of_values(0.2, 0.99),
    gap=one_of_values(5, 100),
    period_s=one_of_values(0.003, 0.05, 1e-7, 1e-12),
    scale=one_of_values(1e-6, 4000, -1),
    skipped_rows=one_of_values(40),
    outliers=st.lists(
        st.tuples(
            st.integers(0, 299), one_of_values(1, 10, 300), one_of_values(0, 1, 2), outlier_values
        ),
        max_size=2,
    ),
).map(lambda defects: format_log(**defects))


@pytest.mark.parametrize(
    ("defects", "message"),
    [
        ({"period_s": 1e-12}, "cannot be a log"),
        ({"outliers": [(299, 1, 0, 1e308)]}, "cannot be a log"),
        ({"scale": -1}, "never above 0"),
        ({"start_c": 2500}, "give `ambient_c`"),
    ],
)
def test_extreme_log_is_rejected_with_cause(tmp_path, defects, message):
    (tmp_path / "log.csv").write_text(format_log(**defects))
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.train(tmp_path / "log.csv", structure="paper", epochs=1)


@pytest.mark.parametrize("operation", ["train", "calibrate", "validate", "monitor"])
@settings(max_examples=settings().max_examples // 4)
@given(
    text=logs,
    options=sparse_tables(
        max_key_count=1,
        ambient_c=celsius,
        min_c=celsius,
        max_c=celsius,
        filtered=one_of_values(True),
    ),
    model=one_of_values("standard", {}),
    structure=one_of_values("memory", "paper"),
)
@pytest.mark.slow
def test_any_log_is_rejected_or_gives_finite_results(
    allow_rejection, tmp_path, operation, text, options, model, structure
):
    (tmp_path / "log.csv").write_text(text)
    with allow_rejection():
        log = laserloop.read_log(tmp_path / "log.csv", **options)
        if operation == "validate":
            assert has_finite_values(laserloop.validate(model, log), "model_c")
        elif operation == "monitor":
            assert has_finite_values(laserloop.monitor(log, model), "model_c", "alarm")
        elif operation == "calibrate":
            result = laserloop.calibrate(log, {"plant": {"spot_mm": [-3, 0]}})
            assert np.isfinite(list(result.estimates.values())).all()
        else:
            assert "NaN" not in laserloop.train(log, structure=structure, epochs=2).model.text()


@settings(max_examples=settings().max_examples // 2)
@given(scenarios(plants))
def test_any_scenario_is_rejected_or_planned(allow_rejection, scenario):
    with allow_rejection():
        assert np.isfinite(laserloop.plan(scenario).power_w).all()


@pytest.mark.parametrize("seed", [1, 2])
def test_log_with_power_in_only_one_fold_is_rejected(tmp_path, seed):
    (tmp_path / "log.csv").write_text(format_log(seed, laser_off_ticks=290, jitter=0.99))
    with pytest.raises(laserloop.InputError, match=r"; give (more )?data"):
        laserloop.train(tmp_path / "log.csv", structure="paper", epochs=2)
