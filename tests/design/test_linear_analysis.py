import json

import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import laserloop

SCENARIOS = [
    {},
    {"controller": {"kp": 4, "ki": 100, "kd": 0.02}, "laser": {"dead_time_s": 0.02, "lag_s": 0.01}},
    {"controller": {"kind": "fuzzy"}},
    {"plant": {"feed_mm_s": 0}},
    {"plant": {"kind": "anfis"}},
    {"laser": {"dead_time_s": 0.3}},
]
MARGIN_KEYS = ("gain_margin", "phase_margin_deg", "peak_sensitivity", "delay_margin_s")
MISSET_EMISSIVITY = """
duration_s = 10
pyrometer = { emissivity = 0.8, assumed_emissivity = 0.5, noise_k = 0.01 }
controller = { kp = 12.5, ki = 808 }
"""


def to_control(system):
    return control.ss(system.A, system.B, system.C, system.D, system.dt)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_margins_match_python_control(scenario):
    analysis = laserloop.linearise(scenario=scenario)
    system = to_control(analysis.sensed * analysis.controller)
    response = control.frequency_response(system, np.geomspace(0.1, 310, 500))
    gain, phase, distance, _, crossover, _ = control.stability_margins(response)
    expected = [gain, phase, 1 / distance, np.radians(phase) / crossover]
    assert [analysis.margins[key] for key in MARGIN_KEYS] == pytest.approx(expected, rel=0.003)
    z = np.exp(1j * np.geomspace(1e-3, 3, 50))
    expected = system(z) / (1 + system(z))
    assert to_control(analysis.closed_loop)(z) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"period_s": 0.001},
        {"laser.dead_time_s": 0.3},
        {"plant.feed_mm_s": 0},
        {"plant": {"kind": "volume", "material": "C45", "refinement": 0.5}},
    ],
    ids=str,
)
def test_open_loop_survives_conversion_to_polynomials(changes):
    analysis = laserloop.linearise({"duration_s": 1}, changes)
    expected = [analysis.margins[key] for key in MARGIN_KEYS[:2]]
    assert control.margin(to_control(analysis.open_loop))[:2] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("scenario", SCENARIOS[:2], ids=str)
def test_state_space_plant_matches_simulation(scenario):
    trace = laserloop.run(scenario).trace
    rise_k = signal.dlsim(laserloop.linearise(scenario).plant, trace["command_w"])[1].ravel()
    assert rise_k == pytest.approx(trace["temperature_c"] - 20, abs=0.01)


def measure_oscillation_w(scenario, changes, window_count):
    """Return the largest standard deviation of the command near the end of equal windows."""
    windows_w = np.array_split(laserloop.run(scenario, changes).trace["command_w"], window_count)
    return max(window_w[-len(window_w) // 5 : -2].std() for window_w in windows_w)


def assert_gain_margin_matches_runs(
    scenario, tolerance, window_count=1, keys=("kp", "ki"), threshold_w=2
):
    """Scale the gains to either side of the gain margin, and compare verdicts with the runs."""
    analysis = laserloop.linearise(scenario, {"pyrometer.noise_k": 1e-3})
    controller = analysis.scenario.controller
    for factor in (1 - tolerance, 1 + tolerance):
        factor_to_limit = factor * analysis.margins["gain_margin"]
        changes = {f"controller.{key}": factor_to_limit * getattr(controller, key) for key in keys}
        oscillation_w = measure_oscillation_w(analysis.scenario, changes, window_count)
        assert (oscillation_w < threshold_w) == (factor < 1), oscillation_w
        assert laserloop.linearise(analysis.scenario, changes).margins["stable"] == (factor < 1)


def test_loop_becomes_unstable_at_gain_margin():
    controller = {"kp": 1, "setpoint_c": 1000, "feedforward_w_k": "model"}
    scenario = {"controller": controller, "plant": {"spot_mm": [-3, 0]}, "duration_s": 30}
    assert laserloop.linearise(scenario).margins["gain_margin"] == pytest.approx(20.5, abs=0.1)
    assert_gain_margin_matches_runs(scenario, 0.01)


SECOND_HALF = {"start_s": 40}
FAULTS = st.sampled_from(
    [
        [],
        [{"kind": "absorptivity", "fraction": 0.4, **SECOND_HALF}],
        [{"kind": "power-loss", "fraction": 0.2, "end_s": 40}],
        [{"kind": "sensor-delay", "delay_s": 0.015, **SECOND_HALF}],
        [{"kind": "emissivity", "fraction": 0.5, "ramp_s": 1, **SECOND_HALF}],
        [{"kind": "dirty-window", "fraction": 0.5, **SECOND_HALF}],
    ]
)


@settings(max_examples=8)
@given(
    feed_mm_s=st.sampled_from([5, 10, 40]),
    setpoints_c=st.tuples(st.floats(700, 1200), st.floats(700, 1200)),
    absorptivity=st.floats(0.5, 0.7),
    dead_time_s=st.floats(0, 0.03),
    wavelength_um=st.sampled_from([1, 1.6, 5]),
    assumed_emissivity=st.floats(0.4, 0.8),
    faults=FAULTS,
)
def test_verdict_and_gain_margin_match_simulation(
    feed_mm_s, setpoints_c, absorptivity, dead_time_s, wavelength_um, assumed_emissivity, faults
):
    pyrometer = {"wavelength_um": wavelength_um, "assumed_emissivity": assumed_emissivity}
    scenario = {
        "duration_s": 80,
        "plant": {"feed_mm_s": feed_mm_s, "absorptivity": absorptivity},
        "nominal": {"absorptivity": 0.7},
        "laser": {"dead_time_s": dead_time_s, "max_power_w": 20000},
        "pyrometer": {"emissivity": 0.6, **pyrometer},
        "controller": {"setpoint_c": [[0, setpoints_c[0]], [40, setpoints_c[1]]]},
        "faults": faults,
    }
    assert_gain_margin_matches_runs(scenario, 0.04, window_count=2)


def test_margins_cover_every_feed():
    scenario = {
        "duration_s": 12,
        "plant": {"feed_mm_s": [[0, 40], [6, 10]], "spot_mm": [-6, 0]},
        "laser": {"max_power_w": 20000},
        "controller": {"setpoint_c": 600},
    }
    assert [loop.point.feed_mm_s for loop in laserloop.linearise(scenario).loops] == [40, 10]
    assert_gain_margin_matches_runs(scenario, 0.05, window_count=2, threshold_w=100)


@pytest.mark.parametrize("model", ["standard", "paper"])
def test_anfis_plant_is_linearised_at_setpoint(model):
    """The paper's model has a limit cycle from about 80% of its small-signal gain margin."""
    scenario = {"plant": {"kind": "anfis", "model": model}, "controller": {"setpoint_c": 500}}
    assert_gain_margin_matches_runs(scenario | {"duration_s": 20}, 0.03)


@pytest.mark.slow
def test_volume_plant_is_linearised_at_setpoint():
    plant = {"kind": "volume", "material": "C45", "absorptivity": [[20, 0.3], [1400, 0.9]]}
    scenario = {
        "duration_s": 4,
        "plant": plant | {"refinement": 0.5},
        "laser": {"max_power_w": 4000},
        "controller": {"setpoint_c": 550},
    }
    # The grid's ripple keeps the command moving by about 130 W even in a stable loop.
    assert_gain_margin_matches_runs(scenario, 0.05, threshold_w=400)


def test_linear_fuzzy_controller_becomes_unstable_at_gain_margin():
    scenario = {"controller": {"kind": "fuzzy"}, "laser": {"dead_time_s": 0.03}, "duration_s": 40}
    assert_gain_margin_matches_runs(scenario, 0.03, keys=("step_w",))


def test_misset_emissivity_is_unstable_in_python_and_cli(cli, tmp_path):
    (tmp_path / "misset.toml").write_text(MISSET_EMISSIVITY)
    assert laserloop.run("misset.toml").trace["command_w"][-200:].std() > 100
    assert not laserloop.linearise("misset.toml").margins["stable"]
    assert "UNSTABLE" in cli("margins", "misset.toml", "--out", "out", "--no-report").out
    assert json.loads((tmp_path / "out/summary.json").read_text())["stable"] is False


def test_margins_of_unstable_loop_lead_to_stability():
    """The Nyquist curve crosses the negative axis several times, once near −1."""
    scenario = {
        "controller": {"kp": 40, "ki": 800},
        "laser": {"dead_time_s": 0.04},
        "faults": [{"kind": "power-loss", "start_s": 4, "fraction": 0.2}],
    }
    margins = laserloop.linearise(scenario).margins
    assert margins["phase_margin_deg"] < 0
    gains = {f"controller.{key}": value / 10 for key, value in scenario["controller"].items()}
    stable_margins = laserloop.linearise(scenario, gains).margins
    assert stable_margins["stable"]
    assert margins["gain_margin"] == pytest.approx(stable_margins["gain_margin"] / 10)


def test_long_dead_time_matches_closed_form():
    """With a delay much longer than the plant's response, L ≈ ki·K·exp(−s·θ)/s."""
    scenario = {"laser": {"dead_time_s": 4.9}, "plant": {"feed_mm_s": 500}}
    controller = {"kp": 0, "ki": 1, "setpoint_c": 100}
    open_loop = laserloop.run(
        {"plant": scenario["plant"], "controller": {"kp": 0, "start_power_w": 1}}
    )
    gain_k_w = open_loop.trace["temperature_c"][-1] - 20
    margins = laserloop.linearise(scenario | {"controller": controller}).margins
    assert margins["gain_margin"] == pytest.approx(np.pi / (2 * 4.9 * gain_k_w), rel=0.005)


def test_setpoint_with_laser_off_does_not_affect_margins():
    pyrometer = {"emissivity": 0.5, "assumed_emissivity": 0.8}
    held = laserloop.linearise({"pyrometer": pyrometer})
    cooled = laserloop.linearise(held.scenario, {"controller.setpoint_c": [[0, 1100], [6, 0]]})
    assert cooled.margins == held.margins


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"plant.kind": "anfis", "controller.setpoint_c": 1700, "laser.max_power_w": 4000},
            "extrapolates",
        ),
        ({"controller.setpoint_c": 3000}, "laser saturates"),
        ({"pyrometer.max_c": 1000}, "reading saturates"),
    ],
)
def test_margins_warn_where_model_does_not_apply(cli, changes, expected):
    assert any(
        expected in warning for warning in laserloop.linearise("power-loss", changes).warnings
    )
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    assert expected in cli("margins", "power-loss", "--no-report", *options).out


def test_margins_command_writes_both_plots(cli, tmp_path):
    assert "gain margin" in cli("margins", "power-loss", "--out", "out").out
    assert sorted(p.name for p in tmp_path.glob("out/*.png")) == ["bode.png", "nyquist.png"]
    assert "no linear form" in cli("margins", "power-steps").err
