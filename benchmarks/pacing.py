"""The lateness of paced runs, against `simpy.rt`. It needs an idle machine, and takes two minutes.

    python benchmarks/pacing.py

The environment variable PACED_S sets the duration of the longest runs: at least 10 s.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simpy.rt
from timing import MEGABYTES, format_comparison_row, format_limit_row, print_table, read_memory_mb

from laserloop.ui.tables import format_duration

DURATION_S = int(os.environ.get("PACED_S", "20"))


class PacedRun(NamedTuple):
    """The summary's `pacing`, and the resources used from 15% to 90% of the run."""

    pacing: dict
    cpu_fraction: float
    memory_growth_mb: float


def measure_simpy_lateness_s(period_s=0.01):
    """Return the 99th percentile of the lateness of an empty SimPy process."""
    timeline, lateness_s = simpy.rt.RealtimeEnvironment(factor=period_s, strict=False), []

    def record_lateness():
        while True:
            yield timeline.timeout(1)
            lateness_s.append(time.monotonic() - timeline.real_start - timeline.now * period_s)

    timeline.process(record_lateness())
    timeline.run(DURATION_S / period_s)
    return np.percentile(lateness_s, 99)


def read_cpu_time_s(pid):
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def measure_paced_run(duration_s, *options, speed=1, **environment):
    with tempfile.TemporaryDirectory() as directory:
        arguments = ["run", "power-loss", "--out", directory, "--no-report", "--speed", str(speed)]
        process = subprocess.Popen(
            [sys.executable, "-m", "laserloop.ui", *arguments, f"--set={duration_s=}", *options],
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        trace_path, wall_s, samples = Path(directory, "trace.partial.csv"), duration_s / speed, []
        while not (trace_path.exists() and trace_path.stat().st_size > 1000):
            if process.poll() is not None:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            time.sleep(0.05)
        for fraction in (0.15, 0.75):
            time.sleep(fraction * wall_s)
            samples.append((read_cpu_time_s(process.pid), read_memory_mb(process.pid, "VmRSS")))
        process.wait()
        cpu_s, growth_mb = np.diff(samples, axis=0)[0]
        pacing = json.loads(Path(directory, "summary.json").read_text())["pacing"]
        return PacedRun(pacing, cpu_s / (0.75 * wall_s), growth_mb)


def format_deadline_row(job, pacing, tick_count):
    return (
        f"{job}: missed deadlines",
        f"{pacing['missed_deadlines']} of {tick_count:,}",
        f"maximum lateness {format_duration(pacing['lateness_s']['worst'])}",
        "",
        "",
    )


def measure_pacing():
    simpy_lateness_s = measure_simpy_lateness_s()
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            display = f":{server.stdout.readline().strip()}"
            runs = {
                "Paced": measure_paced_run(DURATION_S),
                "With the window": measure_paced_run(DURATION_S, "--live", DISPLAY=display),
            }
        finally:
            server.terminate()
    for job, (pacing, cpu_fraction, _) in runs.items():
        lateness_s = pacing["lateness_s"]["p99"]
        yield format_comparison_row(
            f"{job}: p99 lateness", lateness_s, "`simpy.rt`", simpy_lateness_s, 5
        )
        yield format_limit_row(
            f"{job}: the loop's fraction of a core", cpu_fraction, 0.1, "{:.1%}".format
        )
        yield format_limit_row(
            f"{job}: median compute per tick", pacing["compute_s"]["median"], 1e-4
        )
        yield format_deadline_row(job, pacing, 100 * DURATION_S)

    pacing = measure_paced_run(DURATION_S / 2, "--set=plant.kind=anfis").pacing
    yield format_limit_row(
        "ANFIS plant: median compute per tick", pacing["compute_s"]["median"], 1e-4
    )
    pacing = measure_paced_run(DURATION_S / 2, "--set=period_s=0.001").pacing
    yield format_limit_row("1 ms period: p99 lateness", pacing["lateness_s"]["p99"], 1e-3)
    yield format_deadline_row("1 ms period", pacing, 500 * DURATION_S)
    pacing = measure_paced_run(DURATION_S / 2, "--set=plant.kind=volume").pacing
    yield format_limit_row("Volume plant: p99 compute per tick", pacing["compute_s"]["p99"], 1e-2)
    yield format_deadline_row("Volume plant", pacing, 50 * DURATION_S)
    growth_mb = measure_paced_run(3600, speed=300).memory_growth_mb
    yield format_limit_row("Growth of memory over an hour at 300×", growth_mb, 5, MEGABYTES)


if __name__ == "__main__":
    print_table(measure_pacing())
