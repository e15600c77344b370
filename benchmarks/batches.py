"""Large jobs, each beside its peer: studies of many runs, tuning, and a run with its report.

    python benchmarks/batches.py [jax] [release] [report] [memory] [first-run]

`release`, `report` and `first-run` need LASERLOOP_RELEASED: a directory that contains a checkout of
0.1.0 named `laserloop`. With warm caches, each group takes less than a minute.
"""

import json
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
    measure_call_s,
    measure_cli,
    print_table,
)

import laserloop

RUN_COUNT, TICK_COUNT, STATE_COUNT = 10_000, 3001, 24
HEALTHY = {"duration_s": 30}
FAULTY = HEALTHY | {"faults": [{"kind": "power-loss", "start_s": 15, "fraction": 0.1}]}

# The first call loads compiled code. The second has other draws, so that no plant is cached.
TIMING_SCRIPT = """
import json, sys, time, laserloop
name, warmup, measured = json.loads(sys.argv[1])
getattr(laserloop, name)(warmup)
start_s = time.perf_counter()
result = getattr(laserloop, name)(measured)
elapsed_s = time.perf_counter() - start_s
print(elapsed_s, result.candidates["tuned"]["iae_k_s"] if name == "tune" else 0)
"""


def create_drawn_study(scenario, draw_count, ranges):
    draw = {key: {"low": low, "high": high} for key, (low, high) in ranges.items()}
    return {"scenario": scenario, "draws": draw_count, "sampling": "random", "draw": draw}


def build_jax_batch():
    """Return a function that runs the bare loop for all runs in one scan, in float64."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    poles = np.exp(-np.geomspace(0.02, 3, STATE_COUNT))
    weights = np.full(STATE_COUNT, 0.73 / STATE_COUNT)

    def advance_tick(state, key):
        x, previous_k, integral_w, iae = state
        rise_k = x @ weights
        reading_k = rise_k + 5 * jax.random.normal(key, (RUN_COUNT,))
        error_k = 1080 - (reading_k + previous_k) / 2
        integral_w += 2 * error_k
        power_w = jnp.clip(4 * error_k + integral_w, 0, 2000)
        x = x * poles + (1 - poles) * power_w[:, None]
        return (x, reading_k, integral_w, iae + abs(1080 - rise_k)), None

    initial_state = (jnp.zeros((RUN_COUNT, STATE_COUNT)), *[jnp.zeros(RUN_COUNT)] * 3)
    scan = jax.jit(lambda keys: jax.lax.scan(advance_tick, initial_state, keys)[0][3])
    keys = jax.random.split(jax.random.key(0), TICK_COUNT)
    return lambda: scan(keys).block_until_ready()


def measure_against_jax():
    """Yield wall times per tick on all cores: the minima of alternating calls."""
    ranges = {
        "controller.kp": (2, 6),
        "controller.ki": (100, 300),
        "faults.0.fraction": (0.01, 0.2),
    }
    healthy = {"scenario": HEALTHY, "seeds": RUN_COUNT}
    drawn = create_drawn_study(FAULTY, RUN_COUNT, ranges)
    jobs = build_jax_batch(), lambda: laserloop.study(healthy), lambda: laserloop.study(drawn)
    times_s = np.min([[measure_call_s(job) for job in jobs] for _ in range(5)], axis=0)
    jax_s, healthy_s, drawn_s = times_s / RUN_COUNT / TICK_COUNT
    peer = "JAX's bare batched loop"
    yield format_comparison_row(
        "A study of 10,000 runs of 30 s, per tick", healthy_s, peer, jax_s, 2
    )
    yield format_comparison_row("The same with a fault and drawn gains", drawn_s, peer, jax_s, 1)


def get_release_environment():
    return {"PYTHONPATH": os.environ["LASERLOOP_RELEASED"]}


def measure_second_call(environment, *arguments):
    """Return the wall time of a process's second call, and the IAE if it is a tuning."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", TIMING_SCRIPT, json.dumps(arguments)]
        output = subprocess.check_output(command, cwd=directory, env=os.environ | environment)
    return tuple(map(float, output.split()))


def measure_against_release():
    """Yield wall times of Python calls on all cores."""
    fuzzy = {"scenario": HEALTHY | {"controller": {"kind": "fuzzy"}}}
    beams = [
        create_drawn_study(
            HEALTHY, count, {"plant.beam.diameter_mm": (8, high), "plant.feed_mm_s": (8, high)}
        )
        for count, high in ((20, 11), (1000, 13))
    ]
    jobs = {
        "1,000 runs of 30 s with a drawn beam and feed": ("study", *beams, 3),
        "2,000 runs of 30 s with the fuzzy controller": (
            "study",
            fuzzy | {"seeds": 700},
            fuzzy | {"seeds": 2000},
            3,
        ),
        "`tune power-loss`": ("tune", "power-loss", "power-loss", 5),
    }
    for job, (*arguments, min_ratio) in jobs.items():
        (time_s, iae), (peer_s, peer_iae) = (
            measure_second_call(environment, *arguments)
            for environment in ({}, get_release_environment())
        )
        peer = f"0.1.0 (IAE {peer_iae:.2f}, against our {iae:.2f} K·s)" if iae else "0.1.0"
        yield format_comparison_row(job, time_s, peer, peer_s, min_ratio)


def measure_report():
    environments = {}, get_release_environment()
    rounds = [[measure_cli("run", "power-loss", **e)[0] for e in environments] for _ in range(5)]
    time_s, peer_s = np.min(rounds, axis=0)
    yield format_comparison_row("A warm `run` with its report", time_s, "0.1.0", peer_s, 3)


def measure_first_run():
    times_s = []
    for environment in ({}, get_release_environment()):
        with tempfile.TemporaryDirectory() as cache:
            times_s.append(
                measure_cli("run", "power-loss", NUMBA_CACHE_DIR=cache, **environment)[0]
            )
    yield format_comparison_row("The first `run` ever", times_s[0], "0.1.0", times_s[1], 1)


def measure_memory():
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "study.toml").write_text("seeds = 1_000_000")
        time_s, peak_mb = measure_cli("study", "study.toml", working_directory=directory)
    job = f"Memory for a million runs of 8 s, with the report ({time_s:.0f} s)"
    yield format_limit_row(job, peak_mb, 500, MEGABYTES)


def measure_studies():
    yield from measure_against_jax()
    yield from measure_memory()


GROUPS = {
    "jax": measure_against_jax,
    "release": measure_against_release,
    "report": measure_report,
    "memory": measure_memory,
    "first-run": measure_first_run,
}

if __name__ == "__main__":
    print_table(row for name in sys.argv[1:] or GROUPS for row in GROUPS[name]())
