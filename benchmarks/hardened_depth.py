"""The numerical error of hardened depths: of the volume plant's grid, and of the Green's plant.

python benchmarks/hardened_depth.py
"""

from itertools import cycle, product

from timing import print_header, print_row

import laserloop
from laserloop.physics.hardening import LIMIT_PROXIMITY_HV

BEAMS = (
    {"shape": "tem01*", "diameter_mm": 10},
    {"shape": "disc", "diameter_mm": 7},
    {"shape": "rectangle", "length_mm": 6, "width_mm": 10},
)
TRACK_MM, MAX_ERROR = 36, 0.04
MARGINAL_CASES = [  # a slow quench, or an incomplete austenitisation
    *(("C45", feed_mm_s, 1300, 3) for feed_mm_s in (5, 6, 7)),
    *(("C45", feed_mm_s, 1000, None) for feed_mm_s in (25, 32, 40)),
]


def simulate_zones(setpoint_c, feed_mm_s, **plant):
    scenario = {
        "duration_s": TRACK_MM / feed_mm_s,
        "plant": plant | {"feed_mm_s": feed_mm_s},
        "laser": {"max_power_w": 10_000},
        "pyrometer": {"noise_k": 0},
        "controller": {"setpoint_c": setpoint_c},
    }
    return laserloop.run(scenario).hardening.summary()


def get_depth_mm(zones):
    return zones["hardened_depth_mm"]["median"]


def compare_refinements():
    print_header(["C45, feed", "Depth at refinement 1, relative to 2"])
    for feed_mm_s in (10, 28, 80):
        coarse_mm, fine_mm = (
            get_depth_mm(simulate_zones(1350, feed_mm_s, kind="volume", material="C45", **keys))
            for keys in ({"refinement": 1}, {"refinement": 2})
        )
        print_row([f"{feed_mm_s} mm/s", f"{coarse_mm / fine_mm - 1:+.1%}"])


def compare_plants():
    errors = {"Clear of the limit": [], "Near the limit": []}
    cases = product(("C45", "42CrMo4"), (4, 9, 18, 35), (1050, 1300), (None, 3))
    cases = [*cases, *MARGINAL_CASES]
    for (material, feed_mm_s, setpoint_c, thickness_mm), beam in zip(cases, cycle(BEAMS)):
        plant = {"material": material, "beam": beam, "thickness_mm": thickness_mm}
        green = simulate_zones(setpoint_c, feed_mm_s, **plant)
        volume = simulate_zones(setpoint_c, feed_mm_s, kind="volume", refinement=1.5, **plant)
        excess_hv = green["surface_hardness_hv"]["median"] - green["hardness_limit_hv"]
        group = "Near the limit" if excess_hv < LIMIT_PROXIMITY_HV else "Clear of the limit"
        green_mm, volume_mm = get_depth_mm(green), get_depth_mm(volume)
        errors[group].append((green_mm - volume_mm) / (volume_mm or green_mm or 1))
    print_header(["Surface hardness", "Cases", f"Within {MAX_ERROR:.0%}", "Error of the depth"])
    for group, values in errors.items():
        close_count = sum(abs(value) <= MAX_ERROR for value in values)
        span = f"{min(values):+.1%} to {max(values):+.1%}"
        print_row([group, str(len(values)), str(close_count), span])


if __name__ == "__main__":
    compare_refinements()
    print()
    compare_plants()
