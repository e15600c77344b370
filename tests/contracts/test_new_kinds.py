"""A new controller or sensor needs one file: the two in this module use nothing else."""

from typing import ClassVar, Literal

import numpy as np
import pytest
from registries import PLANTS

import laserloop
from laserloop.jit import State
from laserloop.sim.controller import Controller, ControllerSettings
from laserloop.sim.sensor import SensorSettings, SpotSensor
from laserloop.sim.signals import Signals
from laserloop.sim.surface import SurfaceSampler, SurfaceView, ViewingArea


class ZonedController(Controller):
    """Integral control, with a lower target after `boundary_mm`."""

    trace_channels: ClassVar = ("target_c",)

    gain_w_k: float
    boundary_mm: float
    target_c: State[float] = 0.0

    def step(self, signals: Signals) -> float:
        self.target_c = signals.setpoint_c - 100 * (signals.position_mm > self.boundary_mm)
        return signals.command_w + self.gain_w_k * (self.target_c - signals.reading_c)


class ZonedSettings(ControllerSettings):
    kind: Literal["zoned"] = "zoned"
    gain_w_k: float = 0.5
    boundary_mm: float = 20.05

    def build(self, model):
        return ZonedController(gain_w_k=self.gain_w_k, boundary_mm=self.boundary_mm)

    def get_transfer_function(self, model):
        return np.array([self.gain_w_k]), np.array([1.0, -1.0])


class MeanView(SurfaceView):
    """The mean of the viewing spot and a point beside it."""

    sampler: SurfaceSampler
    side_y: float

    def advance_tick(self, power_w: float) -> None:
        self.sampler.advance_tick(power_w)

    def update_reading(self) -> None:
        side_c = self.sampler.sample_temperature_c(0.0, self.side_y)
        self.viewed_c = (self.sampler.sample_temperature_c(0.0, 0.0) + side_c) / 2


class MeanSettings(SensorSettings):
    kind: Literal["mean"] = "mean"
    side_mm: float = 3

    def get_viewing_area(self, spot_mm):
        return ViewingArea("circle", spot_mm, (2 * self.side_mm, 2 * self.side_mm))

    def build_view(self, plant, sampler):
        return MeanView(sampler=sampler, side_y=self.side_mm / 1000)

    def build(self, is_nominal):
        return SpotSensor()


# Defining the classes has registered them. Other modules' tests must not see these kinds.
del ControllerSettings.kinds["zoned"], SensorSettings.kinds["mean"]


@pytest.fixture(autouse=True)
def new_kinds(isolated_registries):
    ControllerSettings.kinds["zoned"], SensorSettings.kinds["mean"] = ZonedSettings, MeanSettings


def test_controller_reads_position_and_records_channel(tmp_path):
    result = laserloop.run({"duration_s": 4, "controller": {"kind": "zoned"}})
    assert result.trace["target_c"].tolist() == [1100] * 201 + [1000] * 200
    assert result.trace["temperature_c"][-50:].mean() == pytest.approx(1000, abs=3)
    laserloop.save(result, tmp_path)
    assert (tmp_path / "trace.csv").read_text().partition("\n")[0].endswith(",target_c")


def test_controller_has_margins_of_equivalent_pid():
    zoned = laserloop.linearise({"controller": {"kind": "zoned"}})
    pid = laserloop.linearise({"controller": {"kp": 0, "ki": 50}})
    assert zoned.margins["gain_margin"] == pytest.approx(pid.margins["gain_margin"], rel=1e-6)


@pytest.mark.parametrize("kind", ["green", "volume"])
def test_sensor_reads_temperature_of_second_viewing_spot(kind):
    scenario = {
        "duration_s": 0.8,
        "plant": PLANTS[kind] | {"spot_mm": [-3, 0]},
        "controller": {"kind": "schedule", "power_w": 1000},
    }
    result = laserloop.run(scenario, {"pyrometer": {"kind": "mean", "noise_k": 0}})
    trace = result.trace
    side_c = laserloop.run(scenario, {"plant.spot_mm": [-3, 3]}).trace["temperature_c"]
    assert abs(side_c[-1] - trace["temperature_c"][-1]) > 20
    assert trace["measured_c"] == pytest.approx((trace["temperature_c"] + side_c) / 2, rel=1e-3)
    assert result.summary["alarms"] == []


def test_gain_margin_with_sensor_matches_simulation():
    def create_scenario(gain_w_k):
        sensor = {"kind": "mean", "noise_k": 0, "side_mm": 6}
        controller = {"kind": "zoned", "gain_w_k": gain_w_k, "setpoint_c": 500, "boundary_mm": 1e3}
        return {"pyrometer": sensor, "controller": controller, "laser": {"dead_time_s": 0.03}}

    limit = 0.5 * laserloop.linearise(create_scenario(0.5)).margins["gain_margin"]
    stable_k, unstable_k = (
        np.ptp(laserloop.run(create_scenario(factor * limit)).trace["measured_c"][-100:])
        for factor in (0.9, 1.1)
    )
    assert stable_k < 1 < 20 < unstable_k


def test_study_varies_keys_of_new_kinds():
    scenario = {"duration_s": 3, "controller": {"kind": "zoned"}, "pyrometer": {"kind": "mean"}}
    grid = {"controller.boundary_mm": [10, 20], "pyrometer.side_mm": [1, 3]}
    table = laserloop.study({"scenario": scenario, "grid": grid}, workers=1).table
    expected = [
        laserloop.run(scenario, dict(zip(grid, values, strict=True))).summary["metrics"]["iae_k_s"]
        for values in zip(*(table[key] for key in grid), strict=True)
    ]
    assert list(table["iae_k_s"]) == pytest.approx(expected)
    assert len(set(expected)) == 4
