"""An inexact model whose error changes with the feed."""

import numpy as np
import pytest

import laserloop


def create_scenario(conductivity_factor, faults=()):
    def create_plant(factor):
        material = {"conductivity_w_m_k": 33 * factor, "specific_heat_j_kg_k": 640}
        return {"material": material, "feed_mm_s": [[0, 10], [2, 3]]}

    plants = {"plant": create_plant(conductivity_factor), "nominal": create_plant(1)}
    return plants | {"duration_s": 7, "faults": faults}


@pytest.mark.parametrize("conductivity_factor", [0.85, 1.15])
def test_lower_feed_raises_no_alarm_and_hides_no_later_fault(conductivity_factor):
    fault = {"kind": "power-loss", "fraction": 0.05, "start_s": 6}
    trace = laserloop.run(create_scenario(conductivity_factor, [fault])).trace
    assert 6 < trace["time_s"][np.argmax(trace["alarm"])] < 6.3
    assert abs(trace["correction_k"][590] - trace["correction_k"][190]) > 30


def test_exact_model_keeps_its_sensitivity_while_the_feed_changes():
    fault = {"kind": "power-loss", "fraction": 0.05, "start_s": 2.2}
    trace = laserloop.run(create_scenario(1, [fault]), {"duration_s": 3}).trace
    assert 2.2 < trace["time_s"][np.argmax(trace["alarm"])] < 2.33
