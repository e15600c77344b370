"""The loop's speed, against general-purpose simulators and against release 0.1.0.

    python benchmarks/run.py loop memory
    LASERLOOP_RELEASED=DIRECTORY python benchmarks/run.py release

The other simulators run a bare loop: plant, noise, filter and PI. DIRECTORY contains a checkout of
0.1.0 named `laserloop`.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import (
    MEGABYTES,
    format_comparison_row,
    format_limit_row,
    measure_cli,
    measure_min_time_s,
    read_children_cpu_s,
)

import laserloop

STATE_COUNT, KP, KI_H = 24, 4.0, 2.0
POLES = np.exp(-np.geomspace(0.02, 3, STATE_COUNT))
A, B, C = np.diag(POLES), 1 - POLES, np.full(STATE_COUNT, 0.73 / STATE_COUNT)

TICK_TIME_SCRIPT = """
import time, timeit, laserloop
scenario = laserloop.load({"duration_s": 3600})
row_count = len(laserloop.run(scenario).trace["time_s"])
times_s = timeit.repeat(lambda: laserloop.run(scenario), timer=time.process_time, number=1)
print(min(times_s) / row_count)
"""
RELEASE_ROUND_COUNT = 7


def numpy_loop(tick_count):
    noise_k, rises_k = np.random.default_rng(0).normal(0, 5, tick_count), np.empty(tick_count)
    x, previous_k, integral_w = np.zeros(STATE_COUNT), 0.0, 0.0
    for tick in range(tick_count):
        rises_k[tick] = y = C @ x
        error_k, previous_k = 1080 - (y + noise_k[tick] + previous_k) / 2, y + noise_k[tick]
        integral_w += KI_H * error_k
        x = A @ x + B * min(max(KP * error_k + integral_w, 0.0), 2000.0)
    return rises_k


def build_jax_loop(tick_count):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def advance_tick(state, noise_k):
        x, previous_k, integral_w = state
        y = C @ x
        error_k = 1080 - (y + noise_k + previous_k) / 2
        integral_w += KI_H * error_k
        power_w = jnp.clip(KP * error_k + integral_w, 0, 2000)
        return (A @ x + B * power_w, y + noise_k, integral_w), y

    initial_state = (jnp.zeros(STATE_COUNT), 0.0, 0.0)
    scan = jax.jit(lambda noise_k: jax.lax.scan(advance_tick, initial_state, noise_k)[1])
    return lambda: scan(np.random.default_rng(0).normal(0, 5, tick_count)).block_until_ready()


def run_python_control_loop(tick_count):
    import control

    def update_state(_time, state, noise_k, _parameters):
        x, previous_k, integral_w = state[:STATE_COUNT], state[STATE_COUNT], state[STATE_COUNT + 1]
        reading_k = C @ x + noise_k[0]
        error_k = 1080 - (reading_k + previous_k) / 2
        integral_w += KI_H * error_k
        power_w = min(max(KP * error_k + integral_w, 0.0), 2000.0)
        return np.concatenate([A @ x + B * power_w, [reading_k, integral_w]])

    def compute_output(_time, state, _noise, _parameters):
        return C @ state[:STATE_COUNT]

    system = control.nlsys(
        update_state, compute_output, states=STATE_COUNT + 2, inputs=1, outputs=1, dt=0.01
    )
    noise_k = np.random.default_rng(0).normal(0, 5, tick_count)
    return control.input_output_response(system, 0.01 * np.arange(tick_count), noise_k)


@laserloop.controller("python-pi")
class PythonPi:
    _last_error_k: float = 0.0

    def step(self, setpoint_c, reading_c, command_w):
        error_k = setpoint_c - reading_c
        change_k, self._last_error_k = error_k - self._last_error_k, error_k
        return command_w + KP * change_k + KI_H * error_k


def measure_tick_s(duration_s, repeats=5, **tables):
    scenario = laserloop.load({"duration_s": duration_s, **tables})
    return measure_min_time_s(lambda: laserloop.run(scenario), repeats) / scenario.row_count


def measure_uncached_run_s(shape):
    """Return the time of a 30 s run whose beam and feed differ from those of all earlier runs."""
    diameters_mm = itertools.count(8, 0.37)

    def run_next_plant():
        diameter_mm = next(diameters_mm)
        plant = {"feed_mm_s": diameter_mm + 1, "beam": {"shape": shape, "diameter_mm": diameter_mm}}
        laserloop.run({"duration_s": 30, "plant": plant})

    return measure_min_time_s(run_next_plant)


def measure_loop():
    tick_s, peer_run_s = (
        measure_tick_s(3600),
        measure_min_time_s(lambda: run_python_control_loop(3001)),
    )
    job = "The whole loop, per tick of an hour"
    yield format_comparison_row(
        job, tick_s, "bare NumPy loop", measure_min_time_s(lambda: numpy_loop(30_000)) / 30_000, 20
    )
    yield format_comparison_row(
        job, tick_s, "bare JAX scan", measure_min_time_s(build_jax_loop(360_000)) / 360_000, 3
    )
    yield format_comparison_row(job, tick_s, "our 30 s run", measure_tick_s(30, 50), 1)
    plugin_tick_s = measure_tick_s(600, controller={"kind": "python-pi"})
    job = "The same with a Python controller"
    yield format_comparison_row(job, plugin_tick_s, "python-control", peer_run_s / 3001, 5)
    for shape in ("tem01*", "disc"):
        job = f"A 30 s run, new {shape} beam and feed"
        yield format_comparison_row(
            job, measure_uncached_run_s(shape), "python-control", peer_run_s, 4
        )

    faults = [
        {"kind": "power-loss", "fraction": 0.05, "start_s": 10},
        {"kind": "power-flicker", "fraction": 0.02, "start_s": 20},
        {"kind": "absorptivity", "fraction": -0.1, "start_s": 30, "ramp_s": 100},
        {"kind": "dirty-window", "fraction": 0.1, "start_s": 40},
        {"kind": "sensor-spikes", "size_k": 50, "above_c": 1105},
    ]
    ratio = measure_tick_s(3600, faults=faults) / measure_tick_s(3600)
    yield format_limit_row(
        "An hour with five faults, over a fault-free one", ratio, 2, "{:.2f}×".format
    )


def measure_memory():
    _, peak_mb = measure_cli("run", "power-loss", "--set", "duration_s=3600")
    yield format_limit_row("Memory for an hour's run, with its report", peak_mb, 400, MEGABYTES)


def run_python(arguments, environment):
    """Run Python on one thread in an empty directory, and return its CPU time in s and stdout."""
    start_s = read_children_cpu_s()
    with tempfile.TemporaryDirectory() as directory:
        output = subprocess.check_output(
            [sys.executable, *arguments],
            cwd=directory,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | environment,
        )
    return read_children_cpu_s() - start_s, output


def compare_with_release():
    """Yield the minimum CPU times of this version and of 0.1.0, from alternating processes."""
    if not (directory := os.environ.get("LASERLOOP_RELEASED")):
        yield "Against 0.1.0: not measured", "LASERLOOP_RELEASED is not set", "", "", ""
        return
    # Without this check, a wrong directory would compare the installed version with itself.
    package = Path(directory).absolute() / "laserloop"
    if not (package / "__init__.py").is_file():
        raise FileNotFoundError(f"LASERLOOP_RELEASED: {package} is not a Python package")
    environments = ({}, {"PYTHONPATH": str(package.parent)})

    def measure_command_s(*arguments):
        return lambda environment: run_python(["-m", "laserloop.ui", *arguments], environment)[0]

    jobs = {
        "Per tick of an hour": lambda env: float(run_python(["-c", TICK_TIME_SCRIPT], env)[1]),
        "`--help`": measure_command_s("--help"),
        "A warm `run --no-report`": measure_command_s("run", "power-loss", "--no-report"),
    }
    for job, measure_s in jobs.items():
        # The minimum excludes a first round that compiles.
        times_s = [list(map(measure_s, environments)) for _ in range(RELEASE_ROUND_COUNT)]
        current_s, released_s = np.min(times_s, axis=0)
        yield format_comparison_row(f"{job}, CPU time", current_s, "0.1.0", released_s, 1)
