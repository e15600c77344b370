"""Every command and entry point, on a small input and on one ten times as large.

    python benchmarks/breadth.py [PATTERN]

Only the jobs whose name matches PATTERN run, each in its own process. A command's time includes
start-up and its report. A Python call's time is that of a second call, after one on the small
input. The memory is the main process's peak. All jobs together take about five minutes.
"""

import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import numpy as np
from timing import measure_cli, measure_python, print_header, print_row, read_children_cpu_s

import laserloop
from laserloop.controllers.rule_table import DEFAULT_RULES, build_table_system
from laserloop.ui.tables import format_duration

SCENARIO_TEMPLATE = """
duration_s = {duration_s}
laser = {{ max_power_w = 3200, lag_s = 0.004 }}
controller = {{ setpoint_c = 1020 }}
faults = [{{ kind = "dirty-window", start_s = 7, fraction = 0.2 }}]

[plant]
material = "42CrMo4"
feed_mm_s = 13
beam = {{ shape = "rectangle", length_mm = 5, width_mm = 12 }}
"""

VOLUME_TEMPLATE = """
laser.max_power_w = 3200
controller.setpoint_c = 1150
duration_s = {duration_s}

[plant]
kind = "volume"
material = "42CrMo4"
feed_mm_s = 13
beam = {{ shape = "rectangle", length_mm = 5, width_mm = 12 }}
{geometry}
"""
HELIX = 'part = { shape = "cylinder", diameter_mm = 25 }\npath_mm = [[0, 0], [790, 100]]'
CAMERA = '{kind=\\"camera\\",field_of_view_mm=[16,16],pixel_mm=0.5}'

# {n} is the scale, 1 or 10. Each name gives the job's size for n = 1.
COMMANDS = {
    "`run` (40 s)": "run part.toml",
    "`run --no-report` (2,000 s)": "run part.toml --no-report --set duration_s={n20}00",
    "`run`, fuzzy on ANFIS (400 s)": "run paper-system --set duration_s={n400}",
    "`run`, changing feed (40 s)": "run part.toml --set plant.feed_mm_s=[[0,13],[9,7]]",
    "`run`, volume (4 s)": (
        "run part.toml --set plant.kind=volume --set duration_s={n4} --set faults=[]"
    ),
    "`run`, helix on a cylinder (4 s)": "run helix.toml",
    "`run`, camera (40 s)": "run part.toml --set pyrometer={camera}",
    "`run`, mpc (40 s)": "run part.toml --set controller.kind=mpc",
    "`run --speed 500` (200 s)": "run part.toml --speed 500 --no-report --set duration_s={n20}0",
    "`field` (40 s)": "field part.toml",
    "`plan` (20 steps)": "plan part.toml --out plan.csv --steps {n20}",
    "`train`, scenario (20 steps)": "train part.toml --out m.json --steps {n20}",
    "`train`, log (3,000 rows)": "train log/trace.csv --out m.json",
    "`calibrate` (3,000 rows)": "calibrate log/trace.csv --scenario part.toml --out fitted.toml",
    "`calibrate`, sections (4 tracks)": "calibrate tracks.csv --scenario part.toml --out fit.toml",
    "`validate` (3,000 rows)": "validate part.toml log/trace.csv",
    "`monitor` (3,000 rows)": "monitor log/trace.csv --model part.toml",
    "`margins` (10 ms of dead time)": "margins part.toml --set laser.dead_time_s={n}e-2",
    "`tune` (200 sets)": "tune part.toml --out tuned.toml --set duration_s=9 --evaluations {n20}0",
    "`recipe` (26 mm)": "recipe bar.toml --depth-mm 0.6",
    "`export --format c` (40 set-points)": "export steps.toml --format c",
    "`export --format st` (40 set-points)": "export steps.toml --format st",
    "`export --format fmu` (40 set-points)": "export steps.toml --format fmu",
    "`study` (1,000 runs)": "study study.toml",
    "`crater simulate` (40,000 pulses)": "crater simulate --out c.csv --repeats {n20}00",
    "`crater train` (30 energies)": "crater train craters.csv --out crater.json",
    "`crater predict` (10,000 targets)": "crater predict crater.json targets.csv --out p.csv",
}
UNSCALED_COMMANDS = ("list", "new new.toml", "paper")
CALLS = {
    "`load` (400 set-points)": (
        "load({'controller': {'setpoint_c': [[t, 900] for t in range(400 * n)]}})"
    ),
    "`run` (40 s)": "run('part.toml')",
    "`Stepper` (40 s)": "loop = Stepper('part.toml')\nwhile not loop.done: loop.step(1500)",
    "`make_environment` (4,000 steps)": (
        "environment = make_environment('part.toml')\nenvironment.reset(seed=1)\n"
        "for _ in range(4000 * n - 1): environment.step(np.zeros(1, np.float32))"
    ),
    "`run` and `save`, no report (40 s)": "save(run('part.toml'), 'out', report=False)",
    "`field(…).grid` (200,000 points)": (
        "field('part.toml').grid(30, np.linspace(-30, 9, 100 * n), "
        "np.linspace(-9, 9, 100), np.linspace(0, 3, 20))"
    ),
    "`plan` (20 steps)": "plan('part.toml', steps=20 * n)",
    "`read_log` (3,000 rows)": "read_log('log/trace.csv')",
    "`train` (3,000 rows)": "train('log/trace.csv')",
    "`calibrate` (3,000 rows)": "calibrate('log/trace.csv', 'part.toml')",
    "`monitor` (3,000 rows)": "monitor('log/trace.csv', 'part.toml')",
    "`validate` (3,000 rows)": "validate('part.toml', 'log/trace.csv')",
    "`linearise` (10 ms of dead time)": (
        "linearise('part.toml', {'laser.dead_time_s': n / 100}).margins"
    ),
    "`tune` (200 sets)": "tune('part.toml', {'duration_s': 9}, evaluations=200 * n)",
    "`study` (1,000 runs)": "study('study.toml')",
    "`export_scenario` (40 set-points)": "export_scenario('steps.toml', 'c', 'exported')",
    "`metallurgy.compute_phases` (10,000 samples)": (
        "time_s = np.linspace(0, 9, 10_000 * n)\n"
        "laserloop.metallurgy.compute_phases('C45', time_s, 20 + 3000 * time_s * np.exp(-time_s))"
    ),
    "`fuzzy.read_fis(…).evaluate` (100,000 rows)": (
        "laserloop.fuzzy.read_fis('rules.fis').evaluate(np.random.rand(100_000 * n, 2))"
    ),
    "`crater.train` (30 energies)": "laserloop.crater.train('craters.csv')",
}
CALL_SCRIPT = """
import os, sys, time, numpy as np, laserloop
globals().update({name: getattr(laserloop, name) for name in dir(laserloop) if name in sys.argv[2]})
read_clocks = lambda: np.array([time.perf_counter(), time.process_time()])
for n, directory in ((1, '../1'), (int(sys.argv[1]), os.getcwd())):
    os.chdir(directory)
    start = read_clocks()
    exec(sys.argv[2])
np.savetxt("times.txt", read_clocks() - start)
"""
SERVE_SCRIPT = """
import subprocess
from pymodbus.client import ModbusTcpClient
arguments = '-m laserloop.ui serve part.toml --lockstep --port 0 --no-report'
with subprocess.Popen([sys.executable, *arguments.split()], stdout=-1, text=True) as server:
    port = int(server.stdout.readline().split(':')[1].split('.')[0])
    client, start = ModbusTcpClient('127.0.0.1', port=port), read_clocks()
    for _ in range(500 * n):
        client.readwrite_registers(read_count=15, write_address=0, values=[5000, 1])
    elapsed = read_clocks() - start
    server.kill()
start = read_clocks() - elapsed
"""


def write_tracks(directory, conditions):
    """Write the simulated depth of a track at each (set-point, feed) of `conditions`."""
    lines = ["setpoint_c,feed_mm_s,power_w,depth_mm"]
    for setpoint_c, feed_mm_s in conditions.round(1).tolist():
        changes = {"controller.setpoint_c": setpoint_c, "plant.feed_mm_s": feed_mm_s}
        result = laserloop.run(directory / "part.toml", changes | {"duration_s": 4, "faults": []})
        power_w = 1.1 * np.median(result.trace["power_w"])
        depth_mm = result.hardening.summary()["hardened_depth_mm"]["median"]
        lines.append(f"{setpoint_c},{feed_mm_s},{power_w:.0f},{depth_mm:.3f}")
    (directory / "tracks.csv").write_text("\n".join(lines))


def write_inputs(directory, scale):
    (directory / "part.toml").write_text(SCENARIO_TEMPLATE.format(duration_s=40 * scale))
    (directory / "study.toml").write_text(
        f"scenario = 'part.toml'\nset.duration_s = 12\nseeds = {250 * scale}\n"
        "grid = { controller.kp = [1.5, 3], plant.absorptivity = [0.6, 0.8] }"
    )
    for name, duration_s, geometry in (("helix", 4, HELIX), ("bar", 2, "thickness_mm = 7")):
        text = VOLUME_TEMPLATE.format(duration_s=duration_s * scale, geometry=geometry)
        (directory / f"{name}.toml").write_text(text)
    setpoints = [[index, 900 + 20 * (index % 7)] for index in range(40 * scale)]
    (directory / "steps.toml").write_text(
        f"duration_s = {40 * scale}\ncontroller.setpoint_c = {setpoints}"
    )
    rng = np.random.default_rng(5)
    write_tracks(directory, rng.uniform((1050, 8), (1300, 20), (4 * scale, 2)))
    powers_w = rng.uniform(0, 2000, 20 * scale)
    schedule = [[1.5 * index, power_w] for index, power_w in enumerate(powers_w)]
    changes = {
        "duration_s": 30 * scale,
        "faults": [],
        "controller": {"kind": "schedule", "power_w": schedule},
    }
    laserloop.save(laserloop.run(directory / "part.toml", changes), directory / "log", report=False)
    laserloop.fuzzy.write_fis(build_table_system(DEFAULT_RULES), directory / "rules.fis")
    measure_cli(
        "crater",
        "simulate",
        "--out",
        "craters.csv",
        "--energies",
        30 * scale,
        working_directory=directory,
    )
    targets_um = rng.uniform((0.02, 15), (0.08, 45), (10_000 * scale, 2))
    header = "depth_um,diameter_um"
    np.savetxt(directory / "targets.csv", targets_um, delimiter=",", header=header, comments="")


def measure_command(template, scale=1, directory=None):
    """Return the wall time and the CPU time in s, and the peak memory in MB."""
    sizes = {f"n{factor}": scale * factor for factor in (4, 20, 400)}
    arguments = shlex.split(template.format(n=scale, camera=CAMERA, **sizes))
    start_s = read_children_cpu_s()
    time_s, peak_mb = measure_cli(*arguments, working_directory=directory)
    return time_s, read_children_cpu_s() - start_s, peak_mb


def measure_call(code, scale, directory):
    _, peak_mb = measure_python("-c", CALL_SCRIPT, scale, code, working_directory=directory)
    return *np.loadtxt(directory / "times.txt"), peak_mb


def print_job(job, *measurements):
    cells = [
        f"{format_duration(time_s)} ({format_duration(cpu_s)}), {peak_mb:.0f} MB"
        for time_s, cpu_s, peak_mb in measurements
    ]
    ratio = [f"{measurements[1][0] / measurements[0][0]:.1f}×"] if measurements[1:] else ["", ""]
    print_row([job, *cells, *ratio])


if __name__ == "__main__":
    pattern = sys.argv[1] if sys.argv[1:] else ""
    print_header(["Job (small size)", "Small: wall (CPU)", "Ten times as large", "Time ratio"])
    with tempfile.TemporaryDirectory() as root:
        directories = {scale: Path(root, str(scale)) for scale in (1, 10)}
        for scale, directory in directories.items():
            directory.mkdir()
            write_inputs(directory, scale)
        jobs = [(job, measure_command, template) for job, template in COMMANDS.items()]
        jobs += [(f"Python {job}", measure_call, code) for job, code in CALLS.items()]
        jobs.append(("`serve --lockstep`, at the client (500 ticks)", measure_call, SERVE_SCRIPT))
        for job, measure_job, source in jobs:
            if re.search(pattern, job):
                print_job(job, *(measure_job(source, *item) for item in directories.items()))
        for line in UNSCALED_COMMANDS:
            if re.search(pattern, line):
                print_job(f"`{line.split()[0]}`", measure_command(line))
