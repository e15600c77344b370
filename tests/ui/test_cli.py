import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import laserloop
from laserloop.base.errors import LaserloopError
from laserloop.base.manifest import MANIFEST_NAME
from laserloop.scenarios.bundled import list_bundled_scenarios
from laserloop.ui.commands.serve import format_address

COLUMNS = (
    "time_s,setpoint_c,command_w,power_w,temperature_c,"
    "measured_c,filtered_c,model_c,residual_k,alarm,"
    "position_mm,heat_w,tolerance_k,alarm_score,status,correction_k"
)


def test_run_writes_trace_summary_plot_and_report(cli):
    assert cli("run", "power-loss", "--out", "out").status == 0
    assert Path("out/trace.csv").read_text().splitlines()[0] == COLUMNS
    table, result = (
        np.loadtxt("out/trace.csv", delimiter=",", skiprows=1),
        laserloop.run("power-loss"),
    )
    assert np.array_equal(table.T, list(result.trace.values()))
    assert json.loads(Path("out/summary.json").read_text()) == result.summary
    assert Path("out/trace.png").read_bytes().startswith(b"\x89PNG")
    page = Path("out/report.html").read_text()
    assert "data:image/png;base64" in page
    assert "twice that of the brightest ring" in page


def test_same_seed_gives_identical_files_in_another_process(cli):
    arguments = ["run", "power-loss", "--no-report", "--set", "laser.noise_fraction=0.001", "--out"]
    cli(*arguments, "first")
    subprocess.run([sys.executable, "-m", "laserloop.ui", *arguments, "second"], check=False)
    for name in ("trace.csv", "summary.json"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()


def test_failed_check_sets_exit_status_and_result_is_saved(cli):
    completed = cli("run", "power-loss", "--no-report", "--set", "expect.settle_within_s=0.1")
    assert (completed.status, "FAIL" in completed.out) == (1, True)
    assert Path("results/power-loss/trace.csv").exists()


def test_result_is_replaced_only_in_explicit_output_directory(cli):
    for _ in range(2):
        cli("run", "power-loss", "--no-report")
    assert sorted(p.name for p in Path("results").iterdir()) == ["power-loss", "power-loss-2"]
    cli("run", "anfis-plant", "--out", "results/power-loss")
    Path("results/power-loss/notes.txt").write_text("mine")
    cli("run", "power-steps", "--no-report", "--out", "results/power-loss")
    files = sorted(p.name for p in Path("results/power-loss").iterdir())
    assert files == [MANIFEST_NAME, "notes.txt", "summary.json", "trace.csv"]


def test_new_writes_runnable_scenario_and_overwrites_only_with_force(cli):
    assert cli("new", "mine.toml").status == 0
    assert cli("run", "mine.toml", "--no-report", "--out", "first").status == 0
    Path("mine.toml").write_text("edited")
    assert cli("new", "mine.toml").status == 2
    assert Path("mine.toml").read_text() == "edited"
    assert cli("new", "mine.toml", "--force").status == 0
    assert laserloop.load("mine.toml").title == "My treatment"
    cli("run", "first/summary.json", "--no-report", "--out", "again")
    assert Path("first/trace.csv").read_bytes() == Path("again/trace.csv").read_bytes()


def test_list_names_the_bundled_scenarios(cli):
    assert [line.split()[0] for line in cli("list").out.splitlines()] == list(
        list_bundled_scenarios()
    )


def test_report_escapes_user_text(cli):
    cli("run", "anfis-plant", "--out", "out", "--set", "title=<script>$\\oops$</script>")
    page = Path("out/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("text", "expected_phrases"),
    [
        ("[plant]\nfeed_mms = 3", ["plant.feed_mms", "did you mean feed_mm_s?"]),
        ("[plant]\nbeam = {diameter_mm = -1}", ["plant.beam.diameter_mm", "greater", "-1"]),
        ("[plant]\nabsorptivity = nan", ["plant.absorptivity", "finite"]),
        ("[plant]\nabsorptivity = true", ["plant.absorptivity", "must not be a boolean"]),
        ("[plant\nx = 1", ["mine.toml", "not valid TOML", "line 1"]),
        ("duration_s = 1e9", ["duration_s", "at most 200000 s"]),
        ("duration_s = 0.001", ["duration_s", "one period"]),
        ("[controller]\nkind = 'schedule'\npower_w = 'gone.csv'", ["power_w", "no such file"]),
        ("[controller]\nsetpoint_c = [[1, 900]]", ["setpoint_c", "time 0"]),
        ("[controller]\nkp = 1\nki = 1\nti_s = 1", ["controller.ti_s", "not both"]),
        ("[nominal]\nabsorbtivity = 1", ["nominal.absorbtivity", "absorptivity?"]),
        ("[faults]\nkind = 'power-loss'", ["faults", "[[faults]]"]),
        ("[expect]\nalarm_within_s = 1", ["expect.alarm_within_s", "needs a fault"]),
        ("[plant]\nspot_mm = [300, 0]", ["does not rise", "spot_mm"]),
        ("sede = 1\n[laser]\nlag_s = -1", ["2 problems", "seed?", "laser.lag_s"]),
    ],
)
def test_invalid_scenario_exits_with_status_2_and_writes_nothing(
    cli, tmp_path, text, expected_phrases
):
    Path("mine.toml").write_text(text)
    completed = cli("run", "mine.toml", "--out", "out")
    assert completed.status == 2
    assert [phrase for phrase in expected_phrases if phrase not in completed.err] == []
    assert [path.name for path in tmp_path.iterdir()] == ["mine.toml"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["gone.toml"], "no such file"),
        (["power-los"], "did you mean power-loss?"),
        (["power-loss", "--set", "seed"], "KEY=VALUE"),
        (["power-loss", "--set", "faults.5.start_s=1"], "count them from 0"),
        (["power-loss", "--out", "/dev/null/out"], "cannot write"),
    ],
)
def test_invalid_argument_exits_with_status_2(cli, arguments, phrase):
    completed = cli("run", *arguments)
    assert (completed.status, phrase in completed.err) == (2, True)


def test_overriding_controller_kind_keeps_setpoint_and_drops_gains():
    tuned = {"controller": {"kp": 3, "ki": 100, "setpoint_c": 900}}
    assert laserloop.load(tuned, {"controller.kind": "pid"}).controller.kp == 3
    fuzzy = laserloop.load(tuned, {"controller.kind": "fuzzy"}).controller
    assert (fuzzy.kind, fuzzy.setpoint_c) == ("fuzzy", ((0, 900),))
    with pytest.raises(laserloop.InputError, match="kq: unknown key"):
        laserloop.load({"controller": {"kq": 3}}, {"controller.kind": "fuzzy"})


def test_report_names_the_failed_check_beside_its_verdict(cli):
    overrides = ("--set", "plant.kind=anfis", "--set", "expect={max_alarms=0}")
    assert cli("run", "power-loss", "--out", "out", *overrides).status == 1
    assert "Failed</span>max_alarms (limit 0, measured 1)." in Path("out/report.html").read_text()


def test_field_prints_and_reports_a_failed_check(cli, monkeypatch):
    monkeypatch.setattr("laserloop.ui.plots.fields.FRAME_COUNT", 2)
    overrides = "--set", "duration_s=1", "--set", "expect.min_depth_mm=5"
    Path("plain.toml").write_text("seed = 1")
    completed = cli("field", "plain.toml", *overrides, "--out", "out")
    (line,) = (line for line in completed.out.splitlines() if "min_depth_mm" in line)
    assert (completed.status, line.split()[-1]) == (1, "FAIL")
    page = Path("out/report.html").read_text()
    assert '<span class="badge fail">Failed</span>' in page
    assert "<td>min_depth_mm</td>" in page


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("serve power-loss --port 0 --lockstep --watchdog 0.5", "--watchdog"),
        ("serve power-loss --port 0 --lockstep --speed 2", "--speed"),
        ("train log.csv --out model.json --steps 300", "--steps"),
        ("train log.csv --out model.json --step-s 3", "--step-s"),
        ("train log.csv --out model.json --readings", "--readings"),
        ("train log.csv --out model.json --set seed=2", "--set"),
        ("crater simulate --out table.csv --energy-uj 3 --energies 4", "--energies"),
        ("crater predict model.json table.csv --depth-um 1", "--depth-um"),
        ("crater predict model.json --depth-um 1 --diameter-um 9 --depth 2", "--depth"),
    ],
)
def test_option_without_effect_is_rejected(cli, command, option):
    completed = cli(*command.split())
    assert completed.status == 2
    assert completed.err.startswith(f"error: {option}: has no effect")


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("run power-loss --no-report --force", "--force"),
        ("study robustness --no-report --row 1 --workers 2", "--workers"),
    ],
)
def test_redundant_option_prints_a_note(cli, command, option):
    completed = cli(*command.split())
    assert (completed.status, f"note: {option} has no effect" in completed.err) == (0, True)


@pytest.mark.parametrize("host", ["::1", "127.0.0.1", "localhost"])
def test_printed_address_parses_as_host_and_port(host):
    address = urlsplit(f"//{format_address(host, 5020)}")
    assert (address.hostname, address.port) == (host, 5020)


def test_laserloop_error_is_printed_without_traceback(cli, monkeypatch):
    def raise_error(*_):
        raise LaserloopError("a worker process exited")

    monkeypatch.setattr("laserloop.ui.commands.run.load", raise_error)
    completed = cli("run", "power-loss")
    assert (completed.status, completed.err) == (2, "error: a worker process exited\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "unused_modules"),
    [
        ("main(['--help'])", "numpy pydantic numba polars rich laserloop.base.files"),
        (
            "main(['run', 'power-loss', '--no-report'])",
            "matplotlib jinja2 rich laserloop.crater laserloop.identification laserloop.design",
        ),
        (
            "laserloop.save(laserloop.run('power-loss'), 'out', report=False)",
            "matplotlib laserloop.crater laserloop.studies laserloop.identification",
        ),
    ],
    ids=["help", "run", "save"],
)
def test_unused_modules_are_not_imported(tmp_path, statement, unused_modules):
    script = (
        "import atexit, sys, laserloop; from laserloop.ui.cli import main; "
        f"atexit.register(lambda: print(*sys.modules)); {statement}"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    modules = set(output.splitlines()[-1].split())
    assert "laserloop.ui.cli" in modules
    assert modules & set(unused_modules.split()) == set()
