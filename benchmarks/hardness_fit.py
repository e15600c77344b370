"""Fit `laserloop.physics.steel.Corrections` again, starting from the published equations.

    python benchmarks/hardness_fit.py DIRECTORY

The training data are the Max Planck atlas, the two Jominy heats, and three plain-carbon bands.
"""

import sys
from copy import replace
from pathlib import Path

import numpy as np
from hardness import PLAIN_CARBON_BANDS, create_material, read_jominy_curves, read_rows
from scipy.optimize import least_squares

from laserloop.metallurgy import convert_to_hrc
from laserloop.physics.jominy import compute_jominy_cycles
from laserloop.physics.materials import Material
from laserloop.physics.steel import Corrections
from laserloop.physics.transformation import integrate_frames

JOMINY_WEIGHTS = {"42CrMo4": 0.04, "C45E": 0.08} | dict.fromkeys(PLAIN_CARBON_BANDS, 0.02)
"""Per HRC, relative to an error of 1 in a phase fraction."""
HARDNESS_WEIGHT = 1 / 300
"""Per HV, for the atlas's rows without martensite; its higher values are inconsistent."""
PENALTIES = 0.02 * np.array([0, 1, 0, 0, 0, 0.1, 0.1, 0.1, 0.01])
"""Weights that keep a correction near zero where the data do not determine it."""
SCALES = np.array([1, 1, 1, 1, 0.1, 30, 30, 10, 100, 1])
INITIAL_VALUES = np.array([0.5, 0, 0.5, 0, 0.95, 0, 0, 0, 0, -2])
"""The corrections, and the change in grain size of the atlas's samples held at 1050 °C."""


def generate_atlas_errors(rows, corrections, grain_size_change):
    temperatures_c = np.append(np.arange(880.0, 200, -8), 20)
    for row in rows:
        steel = Material.parse(create_material(row)).steel
        grain_size = steel.grain_size + grain_size_change * (row["austenitising_c"] > 1000)
        steel = replace(steel, corrections=corrections, grain_size=grain_size)
        # Exponential cooling, whose tabulated time is taken as that from 800 to 500 °C.
        times_s = -np.log(temperatures_c - 19) * row["time_to_500c_s"] / np.log(781 / 481)
        *fractions, hardness_hv = integrate_frames(steel, times_s, temperatures_c[:, None])[:, 0]
        yield fractions[0] + fractions[3] - row["martensite"]
        yield fractions[1] - row["bainite"]
        yield fractions[2] - row["ferrite_pearlite"]
        yield HARDNESS_WEIGHT * (hardness_hv - row["hardness_hv"]) * (row["martensite"] < 0.05)


def fit_corrections(directory):
    atlas, curves = read_rows(directory / "cct_max_planck_atlas.csv"), read_jominy_curves(directory)

    def compute_errors(scaled):
        *values, grain_size_change = INITIAL_VALUES + SCALES * (scaled - 1)
        corrections = Corrections(*values)
        errors = list(generate_atlas_errors(atlas, corrections, grain_size_change))
        for name, weight in JOMINY_WEIGHTS.items():
            material, distances_mm, expected_hrc = curves[name]
            steel = replace(Material.parse(material).steel, corrections=corrections)
            cycles = compute_jominy_cycles(distances_mm / 1000, steel.ac3_c)
            errors.extend(
                weight * (convert_to_hrc(integrate_frames(steel, *cycles)[-1]) - expected_hrc)
            )
        return errors + list(PENALTIES * values)

    def compute_jacobian(scaled):
        """Use steps that are large enough for single precision."""
        errors, steps = np.array(compute_errors(scaled)), 0.01 * np.eye(len(scaled))
        return np.transpose([(compute_errors(scaled + step) - errors) / 0.01 for step in steps])

    fit = least_squares(
        compute_errors,
        np.ones(len(SCALES)),
        compute_jacobian,
        loss="soft_l1",
        f_scale=0.1,
        ftol=1e-4,
    )
    martensite_error = np.abs(fit.fun[: 4 * len(atlas) : 4]).mean()
    return (INITIAL_VALUES + SCALES * (fit.x - 1)).round(2).tolist(), martensite_error


if __name__ == "__main__":
    (*fitted, change), error = fit_corrections(Path(sys.argv[1]))
    print(Corrections(*fitted))
    print(f"Grain size at 1050 °C: {change:+}. Mean error of the atlas's martensite: {error:.3f}")
