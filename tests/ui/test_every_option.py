"""Every option of every command has a case here that shows its effect. One without a case fails."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import laserloop
from laserloop.base.manifest import MANIFEST_NAME
from laserloop.ui.cli import app

TESTED_ELSEWHERE = {
    *("crater", "export", "paper", "recipe", "serve"),
    *("run --realtime", "run --speed", "run --live"),
}
"""Commands, and options of `run` in real time, that have test files of their own."""

PLUGIN = """
import os, pathlib, laserloop

@laserloop.fault("{kind}", site="reading")
class Mark:
    def start(self, *context):
        pathlib.Path(__file__).with_name(f"process-{{os.getpid()}}").touch()

    def step(self, value, level, age_s):
        return value
"""
STUDY = "seeds = 2\n[scenario]\nduration_s = 1\n"
STEPS = [[0, 0], [0.2, 1500], [0.8, 600], [1.3, 1800], [1.8, 300], [2.3, 1200], [2.8, 800]]

# The minimal command line of each command.
COMMANDS = {
    "list": "list",
    "new": "new out.toml",
    "run": "run short.toml --no-report",
    "field": "field short.toml --no-report",
    "train": "train short.toml --out out.json --no-report --steps 10 --step-s 0.3 --epochs 2",
    "calibrate": "calibrate log.csv --scenario short.toml --out out.toml --no-report",
    "validate": "validate standard log.csv --no-report",
    "monitor": "monitor log.csv --model standard --no-report",
    "plan": "plan short.toml --out out.csv",
    "margins": "margins short.toml --no-report",
    "tune": "tune short.toml --out out.toml --evaluations 48",
    "study": "study study.toml --no-report --workers 1",
}
COMMANDS_ON_LOGS = COMMANDS | {
    "train": "train log.csv --out out.json --no-report --epochs 1 --sets 1,1"
}
LOG_OPTIONS = {
    "--time": "late",
    "--power": "other",
    "--temperature": "backup",
    "--temperature-unit": "F",
    "--power-scale": "1.2",
    "--schedule": "schedule.csv",
    "--ambient-c": "25",
    "--min-c": "500",
    "--max-c": "1000",
    "--filtered": "",
}
CONVERSION_OPTIONS = ("--time-unit", "--period-s", "--temperature-scale", "--temperature-offset")
# A value for each option, and after it any other options that it needs to have an effect.
OPTION_VALUES = {
    "list --studies": "",
    "new --like": "power-loss",
    "field --time-s": "0.5",
    "field --point": "5,0,0.2",
    "field --section-mm": "3 --report --set plant.material=C45",
    "train --structure": "paper",
    "train --sets": "2,2",
    "train --epochs": "20 --structure paper",
    "train --steps": "12",
    "train --step-s": "0.4",
    "train --readings": "",
    "train --fis": "out.fis",
    "calibrate --scenario": "lagging.toml",
    "calibrate --spot-doubt-mm": "0.3",
    "validate --tolerance-k": "0.1",
    "monitor --model": "paper",
    "monitor --healthy": "log.csv",
    "plan --steps": "3",
    "plan --max-power-w": "1000",
    "tune --vary": "ki",
    "tune --max-overshoot-k": "2",
    "tune --max-ripple-w": "5",
    "tune --max-sensitivity": "1.2",
    "tune --evaluations": "192",
    "study --row": "1",
    "study --set": "seeds=3",
    **{f"{name} --set": "laser.lag_s=0.05" for name in ("calibrate", "validate", "margins")},
    **{f"{name} --set": "plant.feed_mm_s=8" for name in ("run", "field", "train", "plan", "tune")},
    "monitor --set": "pyrometer.noise_k=1",
}
LOG_COMMANDS = ("train", "calibrate", "validate", "monitor")
SCENARIO_COMMANDS = [name for name in COMMANDS if name not in ("list", "new")]
REPORT_COMMANDS = [name for name in SCENARIO_COMMANDS if name not in ("plan", "tune")]
WORK_FUNCTIONS = {
    "run": "laserloop.ui.commands.run.Session",
    "field": "laserloop.ui.commands.field.field",
    "margins": "laserloop.ui.commands.design.linearise",
    "tune": "laserloop.ui.commands.design.tune",
    "study": "laserloop.ui.commands.study.study",
    **{name: f"laserloop.ui.commands.models.{name}" for name in (*LOG_COMMANDS, "plan")},
    "monitor": "laserloop.ui.commands.monitor.monitor",
}
SEPARATELY_TESTED = ("tune --span-k", "study --workers", "study --scheduler")


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    (directory / "short.toml").write_text("duration_s = 1\nplant.spot_mm = [-3, 0]\n")
    (directory / "lagging.toml").write_text("laser.lag_s = 0.05\nplant.spot_mm = [-3, 0]\n")
    (directory / "study.toml").write_text(STUDY)
    steps = {"duration_s": 3.2, "controller": {"kind": "schedule", "power_w": STEPS}}
    trace = laserloop.run(directory / "short.toml", steps).trace
    time_s, power_w, reading_c = trace["time_s"], trace["command_w"], trace["measured_c"]
    # Readings are distorted at both ends of the range, so that its limits affect the supervisor.
    reading_c = np.interp(reading_c, [0, 50, 300, 500, 1000, 1500], [0, 50, 340, 500, 1000, 1400])
    # Multiples of 1/8, so that every conversion and every decimal form is exact.
    power_w, reading_c = np.round(8 * power_w) / 8, np.round(8 * reading_c) / 8
    columns = [time_s, power_w, reading_c, time_s * 1.02, power_w * 1.1, reading_c * 0.9]
    columns.append(time_s * 1e3)
    header = "time,power,temperature,late,other,backup,ticks"
    np.savetxt(
        directory / "log.csv", np.transpose(columns), "%.9g", ",", header=header, comments=""
    )
    analogue = np.transpose([power_w, (reading_c - 4) / 128])
    (directory / "analogue").mkdir()
    np.savetxt(
        directory / "analogue/log.csv", analogue, "%.17g", ",", header="power,signal", comments=""
    )
    np.savetxt(directory / "schedule.csv", np.multiply(STEPS, [1, 1.1]), "%g", ",")
    return directory


@pytest.fixture
def collect_outputs(cli, input_directory):
    """Run a command on a copy of the inputs. Return the files it wrote, or else its stdout."""

    def run_command(line):
        shutil.copytree(input_directory, ".", dirs_exist_ok=True)
        before = set(Path().rglob("*"))
        completed = cli(*shlex.split(line))
        assert completed.status in (0, 1), completed.err
        written = {str(f): f.read_bytes() for f in set(Path().rglob("*")) - before if f.is_file()}
        for name in written:
            Path(name).unlink()
        shutil.rmtree("results", ignore_errors=True)
        written = {name: data for name, data in written.items() if MANIFEST_NAME not in name}
        return written or completed.out

    return run_command


@pytest.fixture(scope="module")
def output_cache():
    return {}


@pytest.fixture
def get_baseline(collect_outputs, output_cache):
    """Like `collect_outputs`, but run each command line once for the whole module."""

    def get_outputs(line):
        if (key := line.strip()) not in output_cache:
            output_cache[key] = collect_outputs(line)
        return output_cache[key]

    return get_outputs


def test_every_option_has_a_case():
    options = {
        f"{name} {parameter.opts[0]}"
        for name, command in get_command(app).commands.items()
        if name not in TESTED_ELSEWHERE
        for parameter in command.params
        if parameter.param_type_name == "option"
    }
    assert options - TESTED_ELSEWHERE == {
        *OPTION_VALUES,
        *SEPARATELY_TESTED,
        *(f"{name} {option}" for name in LOG_COMMANDS for option in LOG_OPTIONS),
        *(f"{name} {option}" for name in LOG_COMMANDS for option in CONVERSION_OPTIONS),
        *(
            f"{name} {option}"
            for name in SCENARIO_COMMANDS
            for option in ("--out", "--plugin", "--force")
        ),
        "new --force",
        *(f"{name} --report" for name in REPORT_COMMANDS),
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_command_output_is_deterministic(collect_outputs, get_baseline, name):
    assert collect_outputs(COMMANDS[name]) == get_baseline(COMMANDS[name])


@pytest.mark.parametrize("case", OPTION_VALUES)
def test_option_changes_output(collect_outputs, get_baseline, monkeypatch, case):
    monkeypatch.setattr("laserloop.ui.plots.fields.FRAME_COUNT", 2)
    (name, option), (value, _, required_options) = case.split(), OPTION_VALUES[case].partition(" ")
    line = f"{COMMANDS[name]} {required_options}"
    assert collect_outputs(f"{line} {option} {value}") != get_baseline(line)


@pytest.mark.parametrize("name", LOG_COMMANDS)
def test_each_log_option_changes_data_files(collect_outputs, monkeypatch, name):
    def collect_data_files(line):
        """Exclude summary.json: its notes repeat the options, so it always differs."""
        return {file: data for file, data in collect_outputs(line).items() if "summary" not in file}

    monkeypatch.setattr("laserloop.identification.low_order.MAX_ORDER", 1)
    baseline, ineffective_options = collect_data_files(COMMANDS_ON_LOGS[name]), []
    for option, value in LOG_OPTIONS.items():
        if collect_data_files(f"{COMMANDS_ON_LOGS[name]} {option} {value}") == baseline:
            ineffective_options.append(option)
    assert ineffective_options == []
    assert collect_data_files(f"{COMMANDS_ON_LOGS[name]} --time ticks --time-unit ms") == baseline
    converted = (
        "--period-s 0.01 --temperature signal --temperature-scale 128 --temperature-offset 4"
    )
    line = COMMANDS_ON_LOGS[name].replace("log.csv", "analogue/log.csv")
    assert collect_data_files(f"{line} {converted}") == baseline


@pytest.mark.parametrize("name", SCENARIO_COMMANDS)
def test_all_files_are_written_under_out(collect_outputs, name):
    suffix = COMMANDS[name].partition("--out out")[2].partition(" ")[0]
    written = collect_outputs(f"{COMMANDS[name]} --out nested/result{suffix}")
    assert {Path(file).parts[:2] for file in written} == {("nested", f"result{suffix}")}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIO_COMMANDS)
def test_each_output_is_checked_before_the_work_starts(cli, collect_outputs, monkeypatch, name):
    monkeypatch.setattr("laserloop.ui.plots.fields.FRAME_COUNT", 2)
    line = COMMANDS[name].replace("--no-report", "") + " --out out" * (
        "--out" not in COMMANDS[name]
    )
    written = collect_outputs(line)
    assert any(file.endswith("report.html") for file in written) == (name in REPORT_COMMANDS)
    # A report on a single-file output goes into a new directory, so it cannot conflict.
    paths = [Path(file) for file in written if not file.startswith("out-")]
    assert paths
    with monkeypatch.context() as patch:
        patch.setattr(WORK_FUNCTIONS[name], lambda *_, **__: pytest.fail("the work started"))
        for path in paths:
            path.write_text("user data")
            completed = cli(*shlex.split(line))
            assert (completed.status, path.read_text()) == (2, "user data")
            assert completed.err.startswith(f"error: {path}: exists")
            assert "--force" in completed.err
            path.unlink()


@pytest.mark.parametrize("name", SCENARIO_COMMANDS)
def test_force_overwrites_and_rerun_needs_no_force(cli, input_directory, name):
    shutil.copytree(input_directory, ".", dirs_exist_ok=True)
    arguments = shlex.split(COMMANDS[name] + " --out out" * ("--out" not in COMMANDS[name]))
    out = Path(arguments[arguments.index("--out") + 1])
    path = out if out.suffix else out / "summary.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text("user data")
    assert cli(*arguments, "--force").status in (0, 1)
    assert path.read_text() != "user data"
    assert cli(*arguments).status in (0, 1)
    assert list(Path().rglob("report.html")) == []


def create_marker_plugin(kind):
    """Write a fault plug-in that creates a file in each process, and return its --set option."""
    Path("mark.py").write_text(PLUGIN.format(kind=kind))
    return f"""--set 'faults=[{{kind="{kind}"}}]'"""


@pytest.mark.parametrize("name", SCENARIO_COMMANDS)
def test_plugin_option_registers_its_kinds(cli, collect_outputs, input_directory, name):
    line = f"{COMMANDS[name]} {create_marker_plugin(f'mark-{name}')}"
    line = line.replace("'faults", "'set.faults") if name == "study" else line
    shutil.copytree(input_directory, ".", dirs_exist_ok=True)
    assert f"'mark-{name}' is unknown" in cli(*shlex.split(line)).err
    assert collect_outputs(f"{line} --plugin mark.py")


def test_span_gives_proportional_band_in_percent(cli):
    line = ["tune", "power-loss", "--out", "out.toml", "--evaluations", 48, "--span-k", 500]
    output = cli(*line).out
    percent = float(re.search(r"([\d.]+) % of the span", output)[1])
    assert percent == pytest.approx(
        100 * 2000 / laserloop.load("out.toml").controller.kp / 500, 1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_study_runs_in_process_only_with_one_worker(collect_outputs, monkeypatch, workers):
    monkeypatch.setattr("laserloop.studies.workers.WORKER_STARTUP_S", 1e-9)
    fault = create_marker_plugin(f"mark-{workers}").replace("'faults", "'set.faults")
    line = f"{COMMANDS['study']} {fault} --plugin mark.py --set seeds=12 --workers {workers}"
    processes = {file for file in collect_outputs(line) if file.startswith("process-")}
    assert (processes == {f"process-{os.getpid()}"}) == (workers == 1)


@pytest.mark.slow
def test_study_submits_tasks_to_scheduler(collect_outputs):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", **options
    ) as cluster:
        collect_outputs(
            f"study study.toml --no-report --set seeds=12 --scheduler {cluster.scheduler_address}"
        )
        assert cluster.scheduler.n_tasks > 0


def test_monitor_uses_overridden_noise(collect_outputs):
    for override in ("pyrometer.noise_k=7", "pyrometer={noise_k=7}"):
        written = collect_outputs(f"{COMMANDS['monitor']} --out out --set {override}")
        summary = json.loads(written[str(Path("out/summary.json"))])
        assert summary["settings"]["pyrometer"]["noise_k"] == 7
        assert not any("Noise, estimated" in note for note in summary["notes"])


def test_fis_export_requires_fis_suffix(cli):
    completed = cli("train", "log.csv", "--out", "out.json", "--fis", "log.csv")
    assert (completed.status, "ending in .fis" in completed.err) == (2, True)
