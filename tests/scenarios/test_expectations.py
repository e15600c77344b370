import pytest

import laserloop
from laserloop.scenarios.expectations import ExpectationSettings

# For each check, a limit that the run meets and one that it does not.
CHECKS = {
    "alarm_within_s": (0.1, 0),
    "max_alarms": (1, 0),
    "cause": ("power-loss", "sensor-stuck"),
    "settle_within_s": (1, 0.1),
    "max_overshoot_k": (50, 0),
    "max_ripple_w": (100, 1),
    "recover_within_s": (1, 0.01),
    "max_excursion_k": (100, 10),
    "max_offset_k": (10, 0),
    "max_temperature_c": (1200, 1000),
    "melts": (False, True),
    "min_depth_mm": (0.1, 3),
    "max_depth_mm": (3, 0.1),
    "min_width_mm": (2, 20),
    "min_melt_margin_k": (100, 500),
    "min_hardness_hv": (500, 800),
    "max_tracking_error_k": (10, 0),
}
PREREQUISITES = {
    "min_hardness_hv": {"plant": {"material": "42CrMo4"}},
    "max_tracking_error_k": {"program": {"setpoint_c": [[10, 1100], [15, 1050]]}},
}


@pytest.mark.parametrize("key", ExpectationSettings.model_fields)
def test_check_passes_or_fails_by_its_limit(key):
    scenario = {"duration_s": 4, "faults": [{"kind": "power-loss", "start_s": 2, "fraction": 0.1}]}
    scenario |= PREREQUISITES.get(key, {})
    verdicts = [laserloop.run(scenario, {f"expect.{key}": limit}).passed for limit in CHECKS[key]]
    assert verdicts == [True, False]
