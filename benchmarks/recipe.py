"""Depth, spread and CPU time of `plan_recipe`. The last six cases were not used in its design.

python benchmarks/recipe.py [NAME ...]
"""

import sys
import time

import numpy as np
from timing import print_header, print_row

import laserloop

RECTANGLE = {"shape": "rectangle", "length_mm": 6, "width_mm": 12}


def create_scenario(duration_s, controller="pid", **plant):
    plant = {"kind": "volume", "material": "42CrMo4"} | plant
    laser, controller = {"max_power_w": 4000}, {"kind": controller}
    return {"duration_s": duration_s, "plant": plant, "laser": laser, "controller": controller}


def create_steps(length_mm):
    steps_mm = [[x, 4 if index % 2 else 10] for index, x in enumerate(range(0, length_mm, 50))]
    return create_scenario(length_mm / 10, beam=RECTANGLE, part={"steps_mm": steps_mm})


WALL = {"plant.material": "42CrMo4", "plant.part.steps_mm": [[25, 3]]}
CASES = {
    "corner": ("corner", {}, 0.6),
    "corner, 2 to 25 mm/s": ("corner", {}, 0.6),
    "edge": ("edge", {}, 0.6),
    "hole": ("hole", {}, 0.6),
    "3 mm wall": ("thin-wall", WALL, 0.6),
    "rail": ("rail", {}, 0.8),
    "shaft": ("shaft", {}, 0.8),
    "Taper": (
        create_scenario(
            5,
            material="4340",
            beam={"shape": "disc", "diameter_mm": 7},
            feed_mm_s=12,
            part={"steps_mm": [[0, 8], [20, 6], [30, 4], [40, 3]]},
        ),
        {},
        0.5,
    ),
    "Zigzag, mpc": (
        create_scenario(
            6, "mpc", material="C45", path_mm=[[0, 0], [20, 0], [35, 15], [70, 15]], thickness_mm=8
        ),
        {},
        0.7,
    ),
    "Tube, axial": (
        create_scenario(
            5,
            beam={"shape": "tem00", "diameter_mm": 9},
            part={"shape": "cylinder", "diameter_mm": 20, "inner_diameter_mm": 12, "y_max_mm": 49},
            path_mm=[[0, 0], [0, 60]],
        ),
        {},
        0.5,
    ),
    "Steps, 100 mm": (create_steps(100), {}, 0.7),
    "Steps, 400 mm": (create_steps(400), {}, 0.7),
    "Slot, 1 to 50 mm/s": (
        create_scenario(5, path_mm=[[0, 0], [20, 0], [20, 16], [6, 16]], thickness_mm=12),
        {},
        0.7,
    ),
}
FEED_RANGES = {"corner, 2 to 25 mm/s": (2, 25), "Slot, 1 to 50 mm/s": (1, 50)}


def format_deviation(runs, depth_mm):
    depths_mm = [run["hardened_depth_mm"][key] for run in runs for key in ("min", "max")]
    return f"{min(depths_mm) / depth_mm - 1:+.1%} to {max(depths_mm) / depth_mm - 1:+.1%}"


def compute_spread_mm(run):
    return np.ptp(list(run["hardened_depth_mm"].values()))


if __name__ == "__main__":
    print_header(["Part", "Nominal", "±10% absorptivity", "Spread", "Rows", "CPU time", "Causes"])
    for name in sys.argv[1:] or CASES:
        scenario, changes, depth_mm = CASES[name]
        start_s = time.process_time()
        options = {"depth_mm": depth_mm, "feed_mm_s": FEED_RANGES.get(name)}
        summary = laserloop.plan_recipe(scenario, changes, **options).summary
        elapsed_s, (nominal, *others) = time.process_time() - start_s, summary["verification"]
        spread = compute_spread_mm(nominal) / compute_spread_mm(summary["constant_temperature"])
        causes = {each["cause"] for each in summary["violations"] + summary["uncontrolled"]}
        print_row(
            [
                f"{name}, {depth_mm:g} mm",
                *(format_deviation(runs, depth_mm) for runs in ([nominal], others)),
                *(f"{spread:.2f}", str(summary["row_count"]), f"{elapsed_s:.0f} s"),
                ", ".join(sorted(causes)),
            ]
        )
