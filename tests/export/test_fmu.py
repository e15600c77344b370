import shutil
import subprocess
import sys
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

import laserloop
from laserloop.export.fmu import write_fmu
from laserloop.runtime.resolution import resolve_scenario

OUTPUTS = ("temperature_c", "measured_c", "filtered_c", "position_mm")
PROGRAM = {
    "setpoint_c": [[0, 900], [20, 1100]],
    "feed_mm_s": [[0, 10], [20, 6]],
    "feedforward_w": 800,
    "hold_mm": [[5, 8]],
    "laser_off_mm": [[12, 14]],
}
OPEN_LOOP = {"duration_s": 1, "controller": {"kind": "schedule", "power_w": 1500}}


@pytest.fixture
def export_fmu(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # each instance adds its resources

    def write_scenario(scenario, changes=None):
        write_fmu(resolve_scenario(laserloop.load(scenario, changes)), tmp_path)
        return str(tmp_path / "plant.fmu")

    return write_scenario


def assert_equal_outputs(outputs, trace, rows=slice(None)):
    for name in OUTPUTS:
        np.testing.assert_allclose(outputs[name], trace[name][rows], rtol=0, atol=1e-8)


def simulate_constant_power(path, interval_s=0.01, **keywords):
    start_values = {"command_w": 1500} | keywords.pop("start_values", {})
    return fmpy.simulate_fmu(
        path, start_values=start_values, output_interval=interval_s, **keywords
    )


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("power-loss", {"supervisor.response": "shutdown", "laser.ramp_w_s": 5000}),
        ("sensor-dropout", {"laser.noise_fraction": 0.01, "laser.dead_time_s": 0.015}),
        ("axis-stall", {"plant.material": "42CrMo4"}),
        ("missed-updates", {}),
        ({"duration_s": 3, "laser": {"min_power_w": 100}}, {"program": PROGRAM}),
    ],
)
def test_fmu_is_valid_and_replays_run(export_fmu, name, changes):
    path, trace = export_fmu(name, changes), laserloop.run(name, changes).trace
    assert validate_fmu(path) == []
    is_enabled = trace["command_w"] > 0 if name == "power-loss" else trace["time_s"] >= 0
    inputs = np.rec.fromarrays(
        [trace["time_s"], trace["command_w"], is_enabled],
        names="time,command_w,laser_enabled",
    )
    assert_equal_outputs(fmpy.simulate_fmu(path, input=inputs, output_interval=0.01), trace)


def test_supervisor_does_not_change_host_command(export_fmu):
    fault = {"kind": "power-loss", "fraction": 0.5, "start_s": 0.5}
    path = export_fmu({"duration_s": 1, "faults": [fault], "supervisor": {"response": "shutdown"}})
    trace = laserloop.run(OPEN_LOOP | {"faults": [fault]}).trace
    assert trace["alarm"].any()
    assert_equal_outputs(simulate_constant_power(path), trace)


@pytest.mark.parametrize("interval_s", [0.004, 0.025, 0.5])
def test_outputs_do_not_depend_on_host_step_start_or_stop(export_fmu, interval_s):
    outputs = simulate_constant_power(
        export_fmu(OPEN_LOOP),
        interval_s,
        start_time=1,
        stop_time=3,
        start_values={"seed_offset": 4},
    )
    trace = laserloop.run(OPEN_LOOP | {"duration_s": 2, "seed": 5}).trace
    assert_equal_outputs(outputs, trace, ((outputs["time"] - 1) / 0.01 + 1e-6).astype(int))


def test_input_is_sampled_at_start_of_tick_and_state_is_restored(export_fmu, tmp_path):
    path = export_fmu(OPEN_LOOP)
    directory = fmpy.extract(path, tmp_path / "extracted")
    fmu = fmpy.instantiate_fmu(directory, fmpy.read_model_description(path))
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    fmu.setReal([0], [1500])
    fmu.doStep(0, 0.005)
    state, expected = fmu.getFMUstate(), laserloop.run(OPEN_LOOP).trace["measured_c"][1]
    for _ in range(2):
        fmu.setReal([0], [0])
        fmu.doStep(0.005, 0.005)
        assert fmu.getReal([4]) == [pytest.approx(expected)]
        fmu.doStep(0.01, 0.1)
        fmu.setFMUstate(state)
    fmu.setReal([0], [np.nan])
    with pytest.raises(FMICallException):
        fmu.doStep(0.005, 0.005)
    fmu.freeInstance()


def test_title_stays_text(export_fmu):
    path = export_fmu({"title": '"/><a>&amp; 900 °C\x00\x1b\n'})
    assert fmpy.read_model_description(path).description == '"/><a>&amp; 900 °C   '


def test_fmu_contains_files_and_plugins_for_another_process(export_fmu, tmp_path):
    @laserloop.fault("offset", site="reading")
    def add_offset(value, level, age_s):
        return value + 50 * age_s

    model_path = shutil.copy(Path(laserloop.__path__[0], "plants/anfis/standard.json"), tmp_path)
    scenario = OPEN_LOOP | {
        "plant": {"kind": "anfis", "model": model_path},
        "faults": [{"kind": "offset"}],
    }
    path, expected = export_fmu(scenario), laserloop.run(scenario).trace["measured_c"][-1]
    Path(model_path).unlink()
    call = f"fmpy.simulate_fmu({path!r}, start_values={{'command_w': 1500}})"
    script = f"import fmpy; print({call}['measured_c'][-1]); import pythonfmu.builder as b"
    script += "; assert b.FmuBuilder.has_binary()"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, timeout=600)
    assert float(output) == pytest.approx(expected)
