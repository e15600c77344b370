"""What every kind of fault must do."""

import json
import math
from functools import cache

import numpy as np
import pytest
from block_contract import assert_block_contract
from registries import CONTROLLERS, FAULTS, PLANTS

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.sim.faults import FaultSettings
from laserloop.sim.surface import HasSurface

pytestmark = pytest.mark.parametrize("kind", FAULTS)

RESPONSES = ("alarm", "shutdown", "cap", "ride-through")
ONSET_TICK = 50


def create_scenario(plant, controller, response):
    return {
        "duration_s": 1.2,
        "plant": PLANTS[plant],
        "controller": CONTROLLERS[controller] | {"setpoint_c": [[0, 1100], [0.6, 900]]},
        "supervisor": {"response": response},
    }


@cache
def run_without_fault(*combination):
    return laserloop.run(create_scenario(*combination))


def test_block_contract_and_identity_at_level_zero(kind):
    settings = FaultSettings.parse(FAULTS[kind])
    inputs = [100 + 20 * math.sin(tick) for tick in range(80)]

    def run_block(effect, ticks):
        step = get_compiled_method(effect.step)
        return [step(inputs[tick], tick >= 30, max(tick - 30, 0) * 0.01) for tick in ticks]

    is_changed = False
    for site in settings.build_effects(0.01, np.random.default_rng(1)):
        outputs = assert_block_contract(
            lambda site=site: settings.build_effects(0.01, np.random.default_rng(1))[site],
            run_block,
        )
        assert outputs[:30] == inputs[:30]
        is_changed |= outputs != inputs
    assert is_changed


def test_trace_depends_only_on_seed(kind):
    scenario = {"duration_s": 1, "faults": [FAULTS[kind] | {"start_s": 0.4}]}
    np.testing.assert_equal(laserloop.run(scenario).trace, laserloop.run(scenario).trace)


@pytest.mark.parametrize("plant", PLANTS)
def test_fault_is_detected_and_diagnosed(kind, plant):
    scenario = {"duration_s": 2, "plant": PLANTS[plant], "faults": [FAULTS[kind] | {"start_s": 1}]}
    has_feed = isinstance(laserloop.load({"plant": PLANTS[plant]}).plant, HasSurface)
    if FaultSettings.kinds[kind].site == "feed" and not has_feed:
        with pytest.raises(laserloop.InputError, match="cannot change its feed; use green or vol"):
            laserloop.run(scenario)
        return
    alarm = laserloop.run(scenario).summary["alarms"][0]
    assert 0.85 < alarm["onset_s"] <= alarm["time_s"] < 1.8
    assert kind in alarm["causes"]


def test_fault_is_handled_under_every_controller_and_response(kind):
    plants = [p for p in PLANTS if FaultSettings.kinds[kind].site != "feed" or p != "anfis"]
    for controller_index, controller in enumerate(CONTROLLERS):
        for response_index, response in enumerate(RESPONSES):
            # Each plant meets each controller and each response.
            plant = plants[(controller_index + response_index) % len(plants)]
            combination = (plant, controller, response)
            healthy = run_without_fault(*combination)
            changes = {"faults": [FAULTS[kind] | {"start_s": ONSET_TICK / 100}]}
            result = laserloop.run(create_scenario(*combination), changes)
            trace = result.trace
            json.dumps(result.summary, allow_nan=False)
            for column in ("command_w", "power_w", "temperature_c", "model_c"):
                assert np.isfinite(trace[column]).all(), combination
            assert 0 <= trace["command_w"].min() <= trace["command_w"].max() <= 2000
            assert healthy.summary["alarms"] == [], combination
            assert trace["measured_c"][:ONSET_TICK] == pytest.approx(
                healthy.trace["measured_c"][:ONSET_TICK], abs=2
            )
            assert result.summary["faults"][0]["detection_s"] is not None, combination
            if response == "shutdown":
                assert not trace["power_w"][int(trace["alarm"].argmax()) :].any(), combination
