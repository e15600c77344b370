import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import laserloop


def run_plan(scenario):
    power_w = laserloop.plan(scenario, steps=3).power_w
    controller = {"kind": "schedule", "power_w": power_w}
    return laserloop.run(scenario | {"controller": controller, "duration_s": power_w[-1][0]})


@settings(max_examples=8)
@given(
    st.sampled_from(["standard", "42CrMo4", "316L"]),
    st.floats(400, 750),
    st.floats(950, 1200),
    st.floats(30, 600),
)
def test_plan_covers_setpoint_within_range_without_melting(material, min_c, setpoint_c, margin_k):
    result = run_plan(
        {
            "plant": {"material": material},
            "laser": {"max_power_w": 4000},
            "pyrometer": {"min_c": min_c, "max_c": setpoint_c + margin_k},
            "controller": {"setpoint_c": setpoint_c},
        }
    )
    temperature_c = result.trace["temperature_c"][100:]
    assert min_c < temperature_c.min()
    assert setpoint_c - 5 < temperature_c.max() < setpoint_c + margin_k
    assert result.summary["melting"] is None


def test_plan_stays_below_melting_when_viewing_spot_is_cooler_than_hot_spot():
    scenario = {"plant": {"material": "316L", "spot_mm": [-8, 0]}}
    assert 50 < run_plan(scenario).hardening.summary()["melt_margin_k"] < 300
    assert "does not reach the set-point" in laserloop.plan(scenario).warnings[0]


def test_explicit_power_that_melts_gives_warning(cli):
    options = ["--set", "laser.max_power_w=4000", "--max-power-w", 3000]
    assert "melts the surface" in cli("plan", "power-loss", "--out", "plan.csv", *options).out


def test_errors_name_python_parameter_or_option(cli):
    with pytest.raises(laserloop.InputError, match=r"`max_power_w` must be within .* got 9000"):
        laserloop.plan({}, max_power_w=9000)
    options = ["--set", "pyrometer.min_c=700", "--max-power-w", 300]
    completed = cli("plan", "power-loss", "--out", "plan.csv", *options)
    assert (completed.status, "raise --max-power-w" in completed.err) == (2, True)


def test_plan_peaks_at_max_power():
    assert max(power_w for _, power_w in laserloop.plan({}, max_power_w=1236).power_w) == 1236
