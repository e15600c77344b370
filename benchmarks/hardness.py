"""Compare the hardness model with published measurements, and time it, as Markdown tables.

    python benchmarks/hardness.py DIRECTORY

DIRECTORY holds the tables that docs/hardness.md lists; they are not part of the project.
"""

import csv
import sys
import time
from collections import defaultdict
from copy import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import laserloop
from laserloop.metallurgy import compute_phases, convert_to_hrc, simulate_jominy
from laserloop.physics.materials import Material
from laserloop.physics.steel import ELEMENT_RANGES, compute_martensite_start_c

ELEMENTS = ("C", "Mn", "Si", "Cr", "Ni", "Mo", "V")
PLAIN_CARBON_BANDS = ("1038H", "1045H", "1541H")


def read_rows(path):
    """Return the rows of a CSV file as dictionaries, with NaN for an empty cell."""

    def parse_cell(text):
        try:
            return float(text or "nan")
        except ValueError:
            return text

    with path.open() as file:
        return [
            {key: parse_cell(text) for key, text in row.items()} for row in csv.DictReader(file)
        ]


def group_rows(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())


def create_material(row):
    composition = {element: row[element] for element in ELEMENTS if element in row}
    return {"composition": composition, "grain_size": row.get("astm_grain_size", 7)}


def is_in_range(row):
    return all(ELEMENT_RANGES[key][0] <= row[key] <= ELEMENT_RANGES[key][1] for key in ELEMENTS)


def compute_mean_error(errors):
    return float(np.mean(np.abs(errors)))


def read_jominy_curves(directory):
    """Return the material, distances and HRC by name. A band is represented by its middle."""
    rows = read_rows(directory / "jominy_tomasic_heats.csv")
    for band in read_rows(directory / "jominy_bands.csv"):
        if not np.isnan(hardness_hrc := (band["minimum_hrc"] + band["maximum_hrc"]) / 2):
            limits = {key: [band[f"{key}_min"], band[f"{key}_max"]] for key in ELEMENTS[:-1]}
            contents = {key: np.nan_to_num(each).mean() for key, each in limits.items()}
            rows.append(band | contents | {"hardness_hrc": hardness_hrc})
    return {
        group[0]["steel"]: (
            create_material(group[0]),
            *np.transpose([(row["distance_mm"], row["hardness_hrc"]) for row in group]),
        )
        for group in group_rows(rows, "steel")
    }


def measure_jominy_errors(directory):
    return {
        name: compute_mean_error(simulate_jominy(material, distances_mm) - expected_hrc)
        for name, (material, distances_mm, expected_hrc) in read_jominy_curves(directory).items()
    }


def measure_collins_error(directory):
    errors = []
    for row in read_rows(directory / "cct_collins_hardness.csv"):
        start_c = row["austenitising_c"]
        time_s = [0, (start_c - 20) / row["cooling_rate_k_s"]]
        phases = compute_phases(create_material(row), time_s, [start_c, 20])
        errors.append(phases.hardness_hv - row["hardness_hv"])
    return compute_mean_error(errors)


def create_unchecked_steel(row):
    """Return a steel that may be out of range, for the equations that need no kinetics."""
    return replace(Material(name="C45").steel, composition={key: row[key] for key in ELEMENTS})


def measure_as_quenched_errors(directory):
    """Return the error of the equation on all steels, and of a quench on those within range."""
    rows = read_rows(directory / "as_quenched_hardness.csv")
    equation_errors, quench_errors = [], []
    for row in rows:
        hardness_hv = create_unchecked_steel(row).as_quenched_hv
        equation_errors.append(convert_to_hrc(hardness_hv) - row["as_quenched_hrc"])
        if is_in_range(row):
            hardness_hv = compute_phases(create_material(row), [0, 1], [900, 20]).hardness_hv
            quench_errors.append(convert_to_hrc(hardness_hv) - row["as_quenched_hrc"])
    return compute_mean_error(equation_errors), compute_mean_error(quench_errors)


def measure_martensite_start_error(directory):
    """Return the error on the distinct steels that a scenario accepts, and their number."""
    rows = [
        group[0]
        for group in group_rows(
            read_rows(directory / "martensite_start_eah.csv"), *ELEMENTS, "ms_k"
        )
    ]
    errors = [
        compute_martensite_start_c(row) + 273.15 - row["ms_k"]
        for row in rows
        if all(low <= row.get(key, 0) <= high for key, (low, high) in ELEMENT_RANGES.items())
    ]
    return compute_mean_error(errors), len(errors)


def measure_tempering_error(directory, row_step=1):
    """Return the error of a simulated quench and temper, on the steels within range."""
    errors = []
    for row in filter(is_in_range, read_rows(directory / "tempering_raiipa.csv")[::row_step]):
        time_s = np.cumsum([0, 1, 0, row["time_s"], 0])
        temperature_c = [900, 20, row["temperature_c"], row["temperature_c"], 20]
        phases = compute_phases(create_material(row), time_s, temperature_c)
        errors.append(convert_to_hrc(phases.hardness_hv) - row["hardness_hrc"])
    return compute_mean_error(errors)


def cross_validate_tempering(directory):
    """Return the error of the tempering curve when it is fitted again without each steel."""
    rows = read_rows(directory / "tempering_raiipa.csv")
    column = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    as_quenched_hv = np.array([create_unchecked_steel(row).as_quenched_hv for row in rows])
    carbon, kelvin = column["C"].clip(max=0.8), column["temperature_c"] + 273.15
    contents = np.array([np.ones(len(rows)), *(column[key] for key in ("Mn", "Si", "Cr", "Mo"))])

    def compute_errors(values):
        low, high = values[0] + values[1] * carbon, values[2] + values[3] * carbon
        parameter = kelvin * (values[4] + np.log10(column["time_s"] / 3600)) / 1000
        ratio = np.exp((parameter - values[6:] @ contents) / values[5])
        hardness_hv = np.minimum(low + (high - low) / (1 + ratio), as_quenched_hv)
        return convert_to_hrc(hardness_hv) - column["hardness_hrc"]

    errors, initial = [], [180, -60, 400, 700, 15, 3, 9, 0.5, 1, 1, 2]
    for name in np.unique(column["steel"]):
        is_training = column["steel"] != name
        fit = least_squares(lambda x, rows=is_training: compute_errors(x)[rows], initial)
        errors.extend(compute_errors(fit.x)[~is_training])
    return compute_mean_error(errors)


def measure_time_ratio(name):
    """Return the CPU time of a run and its zones, relative to the cooling-time criterion's."""
    scenario = laserloop.load(name)
    scenario = replace(scenario, baseline_power_w=None, expect=type(scenario.expect)())
    material = scenario.plant.material
    material = replace(material, cooling_limit_s=material.grade.hardening.cooling_limit_s)
    reference = replace(
        scenario, plant=replace(scenario.plant, material=material, hardness_limit_hv=None)
    )
    times_s = []
    for each in (scenario, reference) * 8:
        start_s = time.process_time()
        laserloop.run(each).hardening.summary()
        times_s.append(time.process_time() - start_s)
    return min(times_s[::2]) / min(times_s[1::2])


def list_accuracy_rows(directory, is_quick=False):
    """Yield a label, a mean absolute error and its target, which is None if there is none."""
    for name, error in measure_jominy_errors(directory).items():
        target = {"42CrMo4": 1.5, "C45E": 5}.get(name, None if name in PLAIN_CARBON_BANDS else 2.5)
        yield f"Jominy, {name}, HRC", error, target
    yield "Collins hardness, HV", measure_collins_error(directory), 30
    equation_error, quench_error = measure_as_quenched_errors(directory)
    yield "As quenched, all steels, HRC", equation_error, 2
    yield "As quenched, steels within range, HRC", quench_error, None
    error, count = measure_martensite_start_error(directory)
    yield f"Ms of {count} steels, K", error, 17
    if not is_quick:
        yield "Tempering, each steel left out, HRC", cross_validate_tempering(directory), 2.2
    yield (
        "Quench and temper, steels within range, HRC",
        measure_tempering_error(directory, 7 if is_quick else 1),
        2.2,
    )


def print_table(heading, rows):
    print(f"\n| {heading} | Measured | Target |\n| --- | --- | --- |")
    for label, value, target in rows:
        verdict = "" if target is None else f"{target:g}{' **missed**' * (value > target)}"
        print(f"| {label} | {value:.2f} | {verdict} |", flush=True)


if __name__ == "__main__":
    print_table("Mean absolute error", list_accuracy_rows(Path(sys.argv[1])))
    names = ("thin-wall", "edge", "hole", "corner", "shaft", "overlap")
    print_table("CPU time ratio", ((name, measure_time_ratio(name), 1.3) for name in names))
