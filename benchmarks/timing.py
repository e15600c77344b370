"""Timing, process measurement and table rows for the benchmarks."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from laserloop.ui.tables import format_duration

# An installed package has its bytecode, so the measured processes may cache theirs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

MEGABYTES = "{:.0f} MB".format


def measure_call_s(function):
    """Return the wall time of one call, s."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def measure_min_time_s(function, repeats=5):
    """Return the minimum wall time of `repeats` calls, after one warm-up call, s."""
    function()
    return min(measure_call_s(function) for _ in range(repeats))


def format_comparison_row(job, time_s, peer, peer_time_s, min_ratio):
    """Return a row that compares laserloop's time with a peer's."""
    ratio = peer_time_s / time_s
    return (
        job,
        format_duration(time_s),
        f"{peer}: {format_duration(peer_time_s)}",
        f"{ratio:,.{2 if ratio < 2 else 1}f}×",
        f"{min_ratio:,}×{'' if ratio >= min_ratio else ' **missed**'}",
    )


def format_limit_row(job, value, limit, format_value=format_duration):
    """Return a row that compares `value` with an upper limit."""
    target = f"{format_value(limit)}{'' if value <= limit else ' **missed**'}"
    return job, format_value(value), "", "", target


def print_row(cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(cells):
    print_row(cells)
    print_row(["---"] * len(cells))


def print_table(rows):
    """Print rows of `format_comparison_row` and `format_limit_row`, as they are measured."""
    print_header(["Job", "laserloop", "Beside", "Ratio", "Target"])
    for row in rows:
        print_row(row)


def read_children_cpu_s():
    """Return the CPU time of all child processes that have ended, s."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_memory_mb(pid, field):
    """Return a field of Linux's process status: VmRSS is the current memory, VmHWM the peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure_python(*arguments, working_directory=None, **environment):
    """Return the wall time in s and the peak memory in MB of one Python process."""
    with tempfile.TemporaryDirectory() as default_directory, tempfile.TemporaryFile("w+") as log:
        start_s = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=working_directory or default_directory,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
        )
        # A child's ru_maxrss starts from its parent's value, so poll the child's own status.
        peak_mb = 0
        while process.poll() is None:
            peak_mb = max(peak_mb, read_memory_mb(process.pid, "VmHWM"))
            time.sleep(0.005)
        elapsed_s = time.perf_counter() - start_s
        log.seek(0)
        output = log.read()
        if process.returncode not in (0, 1) or "Traceback" in output:
            raise RuntimeError(f"{arguments} exited with status {process.returncode}:\n{output}")
        return elapsed_s, peak_mb


def measure_cli(*arguments, **options):
    """Return the wall time in s and the peak memory in MB of one laserloop command."""
    return measure_python("-m", "laserloop.ui", *arguments, **options)
