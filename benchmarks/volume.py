"""Measure the volume plant and the hardening estimates against their targets, as a Markdown table.

    python benchmarks/volume.py [--released DIRECTORY] [--devito PYTHON] [GROUP ...]

DIRECTORY contains the package `laserloop` at version 0.1.0. PYTHON is an interpreter with Devito
and SciPy. Times are CPU times on one thread, except in the groups `threads` and `pacing`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import format_comparison_row, format_limit_row, print_header, print_row

import laserloop
from laserloop.jit import get_compiled_method
from laserloop.plants import GreenSettings, VolumeSettings
from laserloop.plants.volume.lattice import LAYER
from laserloop.sim.motion import Motion
from laserloop.sim.open_loop import simulate_open_loop

SCENARIO_DIRECTORY = Path(laserloop.__file__).parent / "scenarios"
PART_NAMES = ("thin-wall", "edge", "hole", "corner")


def load_bundled(name):
    scenario = tomllib.loads((SCENARIO_DIRECTORY / f"{name}.toml").read_text())
    return {key: scenario[key] for key in scenario.keys() - {"baseline_power_w", "expect"}}


def create_scenario(duration_s, **plant):
    plant = {"kind": "volume", "material": "42CrMo4"} | plant
    return {"duration_s": duration_s, "plant": plant, "laser": {"max_power_w": 6000}}


PARTS = {name: load_bundled(name) for name in PART_NAMES}
TEN_TRACKS_MM = [[15 * ((i + 1) // 2 % 2), 4 * (i // 2)] for i in range(20)]
OTHER_CASES = {
    "6 × 20 mm rectangle": create_scenario(
        5, beam={"shape": "rectangle", "length_mm": 6, "width_mm": 20}
    ),
    "Ten overlapping tracks": create_scenario(6, path_mm=TEN_TRACKS_MM, feed_mm_s=30),
    "4 mm disc at 60 mm/s on a 3 mm plate": create_scenario(
        1.5, beam={"shape": "disc", "diameter_mm": 4}, feed_mm_s=60, thickness_mm=3
    ),
    "Constant properties, with a power loss": create_scenario(10, material="standard")
    | {"faults": [{"kind": "power-loss", "fraction": 0.2, "start_s": 5}]},
}

SHAFT = {"shape": "cylinder", "diameter_mm": 40}
CYLINDER_CASES = {
    "shaft": load_bundled("shaft"),
    "Helix on a 20 mm shaft": create_scenario(
        5, part=SHAFT | {"diameter_mm": 20}, path_mm=[[0, 0], [150, 15]], feed_mm_s=30
    ),
}


def unroll_cylinder(scenario):
    """Return the same run on a plate as thick as the wall, since 0.1.0 has no cylinders."""
    plant = dict(scenario["plant"])
    part = plant.pop("part")
    plant["thickness_mm"] = (part["diameter_mm"] - part.get("inner_diameter_mm", 0)) / 2
    return scenario | {"plant": plant}


def run_script(python, name, *arguments, thread_count=1, **environment):
    command = [python, Path(__file__).resolve().with_name(name), *map(json.dumps, arguments)]
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(thread_count))
    output = subprocess.check_output(
        command, cwd=tempfile.gettempdir(), env=os.environ | limits | environment
    )
    return json.loads(output)


def run_scenarios(scenarios, repeat_count, **options):
    return run_script(sys.executable, "volume_worker.py", scenarios, repeat_count, **options)


def measure_cpu_s(function):
    start_s = time.process_time()
    function()
    return time.process_time() - start_s


def format_limit(job, value, limit, unit):
    return format_limit_row(job, value, limit, lambda number: f"{number:.3g}{unit}")


def compare_with_release(options):
    if not options.released:
        return
    scenarios = PARTS | OTHER_CASES
    current = run_scenarios(scenarios | CYLINDER_CASES, 2)
    plates = {name: unroll_cylinder(scenario) for name, scenario in CYLINDER_CASES.items()}
    released = run_scenarios(scenarios | plates, 1, PYTHONPATH=str(options.released.resolve()))
    for name in current:
        peer = "0.1.0, as a plate" if name in plates else "0.1.0"
        yield format_comparison_row(name, current[name]["cpu_s"], peer, released[name]["cpu_s"], 10)
    current_s, released_s = (sum(run[n]["cpu_s"] for n in PARTS) for run in (current, released))
    yield format_comparison_row("The four bundled parts", current_s, "0.1.0", released_s, 20)


def measure_threads(_options):
    refined = PARTS["corner"] | {"duration_s": 2}
    refined["plant"] = refined["plant"] | {"refinement": 2}
    scenarios = {"corner": PARTS["corner"], "corner at refinement 2": refined}
    one, two = (run_scenarios(scenarios, 3, thread_count=count) for count in (1, 2))
    for name in scenarios:
        job = f"{name}, wall time on two threads"
        yield format_comparison_row(
            job, two[name]["wall_s"], "one thread", one[name]["wall_s"], 1.6
        )


def measure_path_length(_options):
    paths = {
        "path": {"path_mm": [[0, 0], [800, 600]]},
        "helix": {"path_mm": [[0, 0], [1000, 64]], "part": SHAFT},
        "axial track": {"path_mm": [[0, 0], [0, 1000]], "part": SHAFT},
    }
    for name, plant in paths.items():
        short, long = (
            run_scenarios({name: create_scenario(duration_s, **plant)}, 2)[name]
            for duration_s in (10, 100)
        )
        ratio = long["cpu_s"] / short["cpu_s"]
        yield format_limit(f"Time for a 1 m {name}, relative to 0.1 m", ratio, 12, "×")
        yield format_limit(f"Peak memory for the 1 m {name}", long["peak_mb"], 500, " MB")


def measure_pacing(_options):
    for name, scenario in (PARTS | CYLINDER_CASES).items():
        pacing = laserloop.run(scenario, speed=1).summary["pacing"]
        yield format_limit(f"{name}, paced: p99 tick", 1e3 * pacing["compute_s"]["p99"], 3, " ms")


def measure_cell_update(_options):
    plant = VolumeSettings(material="C45", path_mm=[[0, 0], [100, 0]])
    block = plant.build(0.01, Motion.from_settings(plant.feed, 0.01))
    step = get_compiled_method(block.step)
    for _ in range(304):
        block.motion.advance_position(1.0)
        step(1500.0)
    schedule, advance = block.schedule, get_compiled_method(block.advance_substep)
    rows = [min((count & -count).bit_length() - 1, 4) for count in range(1, 17)]
    due_tiles = np.concatenate([schedule.due_tiles[n, : schedule.due_counts[n]] for n in rows])
    cell_count = LAYER * block.mesh.layer_counts[due_tiles].sum()
    cpu_s = min(measure_cpu_s(lambda: [advance() for _ in range(16)]) for _ in range(9))
    yield format_limit("Update of one cell, C45", 1e9 * cpu_s / cell_count, 1, " ns")


def compare_with_devito(options):
    if options.devito:
        yield compare_plate(options.devito, thickness_mm=3, tick_count=300)
        yield compare_plate(options.devito, thickness_mm=10, tick_count=600)


def compare_plate(python, thickness_mm, tick_count):
    """A plate with an edge 5 mm from the track. The exact solution has one image source."""
    process = {"beam": {"shape": "tem00", "diameter_mm": 6}, "thickness_mm": thickness_mm}
    power_w, first_tick, max_error = np.full(tick_count + 1, 500.0), 10, 0.005
    expected_k = sum(
        simulate_open_loop(GreenSettings(spot_mm=(-1, y_mm), **process), power_w, 0.01)[0] - 20
        for y_mm in (0, 10)
    )
    for refinement in np.arange(0.4, 2.05, 0.1):
        plant = VolumeSettings(
            spot_mm=(-1, 0), part={"y_max_mm": 5}, refinement=refinement, **process
        )
        rise_k = simulate_open_loop(plant, power_w, 0.01)[0] - 20
        if np.abs(rise_k - expected_k)[first_tick:].max() <= max_error * expected_k.max():
            break
    cpu_s = min(measure_cpu_s(lambda: simulate_open_loop(plant, power_w, 0.01)) for _ in range(3))
    case = {
        "power_w": 500,
        "feed": 0.01,
        "sigma": 0.0015,
        "thickness": thickness_mm / 1000,
        "edge": 0.005,
    }
    case |= {"spot_x": -0.001, "first_tick": first_tick, "max_error": max_error}
    peer = run_script(python, "volume_devito.py", case | {"expected_k": expected_k.tolist()})
    job = f"{thickness_mm} mm plate, {tick_count} ticks, within 0.5% (refinement {refinement:.1f})"
    name = f"Devito, {peer['cell_mm']:.3g} mm cells, error {peer['error']:.2%}"
    return format_comparison_row(job, cpu_s, name, peer["cpu_s"], 10)


def measure_green_hardening(_options):
    def measure_estimate(scenario):
        results = [laserloop.run(scenario) for _ in range(2)]
        return min(measure_cpu_s(lambda run=run: run.hardening.summary()) for run in results)

    scenarios = [load_bundled(path.stem) for path in SCENARIO_DIRECTORY.glob("*.toml")]
    kinds = [each.get("plant", {}).get("kind", "green") for each in scenarios]
    times_s = [
        measure_estimate(s) for s, kind in zip(scenarios, kinds, strict=True) if kind == "green"
    ]
    yield format_limit("Green's hardening, slowest bundled scenario", max(times_s), 0.3, " s")
    plant = {"beam": {"shape": "disc", "diameter_mm": 0.5}, "feed_mm_s": 200}
    short_s, long_s = (measure_estimate({"plant": plant, "duration_s": t}) for t in (2, 8))
    yield format_limit("Green's hardening, 0.5 mm beam over 1.6 m", long_s, 1, " s")
    yield format_limit("The same, relative to 0.4 m", long_s / short_s, 4.8, "×")


GROUPS = {
    "release": compare_with_release,
    "threads": measure_threads,
    "length": measure_path_length,
    "pacing": measure_pacing,
    "cell": measure_cell_update,
    "devito": compare_with_devito,
    "green": measure_green_hardening,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", choices=list(GROUPS))
    parser.add_argument("--released", type=Path)
    parser.add_argument("--devito")
    options = parser.parse_args()
    print_header(("Job", "laserloop", "Peer", "Ratio", "Target"))
    with threadpool_limits(1):
        for group in options.groups or GROUPS:
            for row in GROUPS[group](options):
                print_row(row)
