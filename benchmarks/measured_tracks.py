"""The conduction model against published measurements, which are not part of the project.

    python benchmarks/measured_tracks.py DIRECTORY

DIRECTORY contains hofmann_316L_melt_tracks.csv (Hofmann et al., doi 10.5281/zenodo.16979848) and
coep_grey_iron_spot_hardening.csv (College of Engineering Pune, Virtual Labs).
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize_scalar

from laserloop.plants import GreenSettings

TICK_COUNT = 200


def build_size_model(plant, power_w, duration_s, threshold_c):
    """Return a function from absorptivity to the width and depth above `threshold_c`, µm.

    `plant` has an absorptivity of 1. It is linear, so one field serves every absorptivity.
    """
    length_mm = plant.feed_mm_s[0][1] * duration_s
    trace = {
        "heat_w": np.full(TICK_COUNT + 1, power_w),
        "position_mm": np.linspace(0, length_mm, TICK_COUNT + 1),
    }
    field = plant.create_temperature_field(trace, duration_s / TICK_COUNT)
    # The section at mid-track peaks after the beam's passage or, without feed, after switch-off.
    passage_s = duration_s / 2 if length_mm else duration_s
    times_s = passage_s * (1 + np.append(0, np.geomspace(1e-3, 2, 150)))
    x = np.full((len(times_s), 1), 1e-3 * length_mm / 2)
    distances = 1e-3 * plant.beam.diameter_mm * np.append(0, np.geomspace(0.005, 5, 100))
    grid_c = field.compute_grid(times_s, x, distances, distances)
    rises_k = np.maximum(grid_c.max(axis=0)[0] - plant.ambient_c, 1e-9)

    def compute_size_um(absorptivity):
        log_threshold = np.log((threshold_c - plant.ambient_c) / absorptivity)
        half_width, depth = (
            np.interp(-log_threshold, -np.log(profile_k), distances)
            for profile_k in (rises_k[:, 0], rises_k[0])
        )
        return 2e6 * half_width, 1e6 * depth

    return compute_size_um


def evaluate_fit(title, size_models, measured_um):
    """Fit one absorptivity to the widths of the even rows, and return the odd rows' errors, %."""

    def compute_relative_errors(absorptivity, rows):
        predicted_um = np.array([model(absorptivity) for model in size_models[rows]])
        return predicted_um / measured_um[rows] - 1

    even_rows, odd_rows = slice(0, None, 2), slice(1, None, 2)
    fit = minimize_scalar(
        lambda value: np.abs(compute_relative_errors(value, even_rows)[:, 0]).mean(),
        bounds=(0.05, 1),
    )
    errors_pct = 100 * compute_relative_errors(fit.x, odd_rows)
    print(f"{title}: {len(size_models)} rows, absorptivity {fit.x:.2f}")
    for name, column in zip(("width", "depth"), errors_pct.T, strict=True):
        print(f"  {name}: mean error {np.abs(column).mean():.1f}%, bias {column.mean():+.1f}%")
    return np.abs(errors_pct).mean(axis=0)


def evaluate_melt_tracks(directory):
    table = np.loadtxt(directory / "hofmann_316L_melt_tracks.csv", delimiter=",", skiprows=1)
    # Keep the tracks without powder, and in conduction mode: at most half as deep as wide.
    table = table[(table[:, 4] == 0) & (table[:, 6] <= table[:, 5] / 2)]
    size_models = []
    for power_w, feed_mm_s, diameter_mm in table[:, 1:4]:
        material = {"name": "316L", "average_to_c": 1400}
        beam = {"shape": "tem00", "diameter_mm": diameter_mm}
        plant = GreenSettings(material=material, absorptivity=1, feed_mm_s=feed_mm_s, beam=beam)
        duration_s = 60 * diameter_mm / feed_mm_s
        size_models.append(build_size_model(plant, power_w, duration_s, plant.material.melts_at_c))
    return evaluate_fit("316L melt tracks", size_models, table[:, 5:7])


def evaluate_hardened_spots(directory):
    path = directory / "coep_grey_iron_spot_hardening.csv"
    table = np.genfromtxt(path, delimiter=",", skip_header=1)
    table, size_models = table[np.isfinite(table).all(axis=1)], []
    for power_w, diameter_mm, duration_ms in table[:, :3]:
        beam = {"shape": "tem00", "diameter_mm": diameter_mm}
        material = {"name": "grey-iron", "average_to_c": 1100}
        plant = GreenSettings(material=material, absorptivity=1, feed_mm_s=0, beam=beam)
        ac3_c = plant.material.criteria.ac3_c
        size_models.append(build_size_model(plant, power_w, duration_ms / 1e3, ac3_c))
    return evaluate_fit("Grey-iron spots", size_models, table[:, [4, 3]])


if __name__ == "__main__":
    evaluate_melt_tracks(Path(sys.argv[1]))
    evaluate_hardened_spots(Path(sys.argv[1]))
