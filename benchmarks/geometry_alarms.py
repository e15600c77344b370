"""The supervisor on parts whose geometry or feed changes, with an inexact model.

python benchmarks/geometry_alarms.py [FIRST_SEED] [PLANT_COUNT]
"""

import sys

import numpy as np

import laserloop

MAX_PROPERTY_ERROR = 0.15
SCENARIOS = ("thin-wall", "edge", "hole", "corner", "shaft")


def create_scenario(name, seed):
    """Return `name` with wrong properties in its model. Every third has the extreme errors."""
    random, scenario = np.random.default_rng(seed), laserloop.load(name)
    errors = random.uniform(-1, 1, 3) if seed % 3 else random.choice([-1, 1], 3)
    material, temperature_c = scenario.plant.material, np.arange(20.0, 1460, 10)
    conductivity = material.compute_conductivity(temperature_c)
    specific_heat = material.compute_heat_capacity(temperature_c) / material.grade.density_kg_m3

    def create_plant(factors):
        curves = {
            "conductivity_w_m_k": factors[1] * conductivity,
            "specific_heat_j_kg_k": factors[2] * specific_heat,
        }
        return {
            "absorptivity": factors[0] * scenario.plant.max_absorptivity,
            "material": {"name": material.name}
            | {key: np.column_stack([temperature_c, y]).tolist() for key, y in curves.items()},
        }

    keys = scenario.dump_non_defaults() | {"seed": seed, "baseline_power_w": None, "expect": {}}
    keys["plant"] |= create_plant((1 + MAX_PROPERTY_ERROR * errors).tolist())
    keys["laser"] = {"max_power_w": 1.4 * scenario.laser.max_power_w}
    return keys | {"nominal": create_plant([1, 1, 1])}


def find_alarm_s(scenario, model, faults=()):
    """Return the time of the first alarm; infinite if there is none."""
    trace = laserloop.run(scenario, {"supervisor.model": model, "faults": faults}).trace
    return trace["time_s"][trace["alarm"] > 0].min(initial=np.inf)


if __name__ == "__main__":
    first_seed, plant_count = map(int, [*sys.argv[1:], *("1", "30")[len(sys.argv) - 1 :]])
    print("| Model | False alarms | 10% loss flagged | Median delay |\n| --- | --- | --- | --- |")
    for model in (None, "recorded"):
        false_count, delays_s = 0, []
        for seed in range(first_seed, first_seed + plant_count):
            scenario = create_scenario(SCENARIOS[seed % len(SCENARIOS)], seed)
            false_count += np.isfinite(find_alarm_s(scenario, model))
            start_s = round(np.random.default_rng([seed, 1]).uniform(2, 5), 2)
            fault = {"kind": "power-loss", "fraction": 0.1, "start_s": start_s}
            delays_s.append(find_alarm_s(scenario, model, [fault]) - start_s)
        flagged_count = sum(0 <= delay_s < np.inf for delay_s in delays_s)
        print(
            f"| {model or 'volume'} | {false_count} of {plant_count} | {flagged_count} of "
            f"{plant_count} | {np.median(delays_s):.2f} s |",
            flush=True,
        )
