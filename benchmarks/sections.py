"""Coverage of the intervals of `calibrate` on simulated tables of tracks.

    python benchmarks/sections.py [PLANT ...]

The tables come from the volume plant on a grid twice as fine as the default, which no fit uses.
Each has 1.5% of scatter in the absorbed power, 0.03 mm in depth and 0.15 mm in width.
"""

import sys
import time

import numpy as np
from timing import print_header, print_row

import laserloop
from laserloop.dataio.tracks import TrackTable
from laserloop.identification.track_fit import TrackFit
from laserloop.identification.track_model import TrackModel

TABLE_COUNT = 20
PLANTS = {"volume": {"kind": "volume"}, "green": {"kind": "green"}}
CASES = {
    "42CrMo4, rectangle": (
        {"material": "42CrMo4", "beam": {"shape": "rectangle", "length_mm": 6, "width_mm": 12}},
        (0.58, 0.2),
        [(1550, 6), (1750, 6), (1950, 6), (2200, 12), (2450, 12), (2700, 12), (3500, 20)],
    ),
    "C45, disc": (
        {"material": "C45", "beam": {"shape": "disc", "diameter_mm": 8}},
        (0.8, 0.03),
        [(900, 8), (1000, 8), (1100, 8), (1300, 20), (1450, 20), (1600, 20)],
    ),
}


def simulate_sizes(plant, truth, settings):
    """Return [track, depth and width] from `run`."""
    sizes_mm = []
    for power_w, feed_mm_s in settings:
        keys = {"kind": "volume", "refinement": 2, "absorptivity": truth[0], "feed_mm_s": feed_mm_s}
        scenario = {
            "duration_s": 50 / feed_mm_s,
            "plant": plant | keys,
            "laser": {"max_power_w": 5000},
            "controller": {"kind": "schedule", "power_w": power_w},
        }
        result = laserloop.run(scenario, {"plant.material.austenitisation_time_s": truth[1]})
        summary = result.hardening.summary()
        assert summary["melt_margin_k"] > 0
        sizes_mm.append([summary[f"hardened_{name}_mm"]["median"] for name in ("depth", "width")])
    return np.array(sizes_mm)


def create_table(settings, sizes_mm, seed):
    random, (power_w, feed_mm_s) = np.random.default_rng(seed), np.transpose(settings)
    depth_mm, width_mm = random.normal(sizes_mm, (0.03, 0.15)).T
    power_w, setpoint_c = random.normal(power_w, 0.015 * power_w), np.full(len(power_w), np.nan)
    is_melted = np.zeros(len(power_w), dtype=bool)
    return TrackTable("", power_w, setpoint_c, feed_mm_s, depth_mm, width_mm, is_melted, None, [])


def measure_coverage(plant, truth, tables):
    model, results, start_s = (
        TrackModel(laserloop.load({"plant": plant}), tables[0]),
        [],
        time.process_time(),
    )
    for model.tracks in tables:  # one model, so that the tables share its simulations
        fit = TrackFit(model)
        optimum, intervals = fit.find_optimum(), fit.compute_intervals()
        error_mm = np.sqrt(np.mean((fit.predict_left_out() - fit.measured_mm)[:, 0] ** 2))
        results.append((optimum, intervals, error_mm, time.process_time() - start_s))
    optima, intervals, errors_mm, times_s = map(np.array, zip(*results, strict=True))
    counts = ((intervals[..., 0] <= truth) & (truth <= intervals[..., 1])).sum(axis=0)
    medians = zip(np.median(optima, axis=0), np.median(intervals, axis=0), counts, strict=True)
    cells = [f"{value:.3g} ({low:.3g} to {high:.3g}), {n}" for value, (low, high), n in medians]
    return *cells, f"{np.median(errors_mm):.3f} mm", f"{times_s[0]:.0f} s"


if __name__ == "__main__":
    estimate = f"median (interval), covered of {TABLE_COUNT}"
    print_header(["Case", "Truth", "Plant", estimate, estimate, "Left-out depth", "CPU"])
    for name, (plant, truth, settings) in CASES.items():
        sizes_mm = simulate_sizes(plant, truth, settings)
        tables = [create_table(settings, sizes_mm, seed) for seed in range(TABLE_COUNT)]
        for kind in sys.argv[1:] or PLANTS:
            cells = measure_coverage(plant | PLANTS[kind], truth, tables)
            print_row([name, str(truth), kind, *cells])
