"""A study resumes if its inputs are unchanged, and otherwise restarts."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import laserloop
from laserloop.controllers import FuzzySettings
from laserloop.plants.anfis.model import load_model
from laserloop.scenarios.plugin_loading import load_file
from laserloop.studies import fingerprint, runs
from laserloop.studies.runs import prepare_study

PLUGIN = """
import laserloop
{header}
@laserloop.controller("edited")
class Edited:
    def step(self, setpoint_c, reading_c, command_w):
        {body}
"""
PLUGIN_STUDY = {"set": {"controller.kind": "edited"}, "seeds": 2}


@pytest.fixture(autouse=True)
def isolated_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("constants", None)


def write_schedule(version):
    Path("input.csv").write_text(f"time_s,power_w\n0,{500 * version}\n")


def write_fis(version):
    laserloop.fuzzy.write_fis(FuzzySettings().system, "input.fis", force=True)
    method = ("centroid", "bisector")[version - 1]
    Path("input.fis").write_text(Path("input.fis").read_text().replace("centroid", method))


def write_model(version):
    load_model(("standard", "paper")[version - 1]).save(Path("input.json"))


@pytest.mark.parametrize("table", ["scenario", "set", "cases", "grid"])
@pytest.mark.parametrize(
    ("write_file", "scenario", "key", "name"),
    [
        (
            write_schedule,
            {"controller": {"kind": "schedule", "power_w": 0}},
            "power_w",
            "input.csv",
        ),
        (write_fis, {"controller": {"kind": "fuzzy"}}, "fis", "input.fis"),
        (write_model, {"plant": {"kind": "anfis"}}, "model", "input.json"),
    ],
    ids=["schedule", "fis", "model"],
)
def test_edited_input_file_restarts_study(table, write_file, scenario, key, name):
    [(section, values)] = scenario.items()
    overrides = {section: values | {key: name}}
    source = {"scenario": scenario, "seeds": 3} | {
        table: {
            "cases": [{"label": "a", "set": overrides}],
            "grid": {f"{section}.{key}": [name]},
        }.get(table, overrides)
    }
    write_file(1)
    # An edit during the study must not affect its remaining runs either.
    first = laserloop.study(source, resume_in="out", on_progress=lambda _: write_file(2)).metrics
    second = laserloop.study(source, resume_in="out").metrics
    np.testing.assert_equal(second, laserloop.study(source).metrics)
    assert (first["max_temperature_c"] != second["max_temperature_c"]).all()
    write_file(1)
    np.testing.assert_equal(first, laserloop.study(source).metrics)


def test_unchanged_study_resumes_without_new_runs(monkeypatch):
    expected = laserloop.study({"seeds": 3}, resume_in="out").metrics
    monkeypatch.delattr("laserloop.runtime.batch.BatchRunner._finish_runs")
    result = laserloop.study({"seeds": 3, "title": "New title"}, resume_in="out")
    np.testing.assert_equal(result.metrics, expected)


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("import constants", "return constants.POWER_W"),
        ("from constants import POWER_W", "return POWER_W"),
        ("from constants import get_power", "return get_power()"),
        ("lazy from constants import get_power", "return get_power()"),
        ("from constants import Table", "return Table().power_w"),
        ("", "import constants; return constants.POWER_W"),
        ("", "from constants import get_power; return get_power()"),
    ],
)
def test_edited_import_of_plugin_changes_fingerprint(header, body):
    def compute_fingerprint(power_w):
        Path("constants.py").write_text(
            f"import functools\nPOWER_W = {power_w}\n"
            "@functools.cache\ndef get_power(): return POWER_W\n"
            "class Table:\n    @property\n    def power_w(self): return POWER_W"
        )
        sys.modules.pop("constants", None)
        load_file(Path("plugin.py"))
        return prepare_study(PLUGIN_STUDY).fingerprint

    Path("plugin.py").write_text(PLUGIN.format(header=header, body=body))
    assert compute_fingerprint(500) == compute_fingerprint(500) != compute_fingerprint(900)


def test_notebook_variable_and_cell_change_fingerprint():
    def compute_fingerprint(power_w, body):
        namespace = {"__name__": "__main__", "table": np.array([power_w])}
        exec(PLUGIN.format(header="", body=body), namespace)
        return prepare_study(PLUGIN_STUDY).fingerprint

    original = compute_fingerprint(500, "return table[0]")
    assert original == compute_fingerprint(500, "return table[0]  # a comment")
    assert original != compute_fingerprint(900, "return table[0]")
    assert original != compute_fingerprint(500, "return table[0] + 1")


def test_edited_file_that_plugin_reads_at_run_time_restarts_study(cli):
    Path("plugin.py").write_text(
        PLUGIN.format(header="from pathlib import Path", body="return int(Path('w').read_text())")
    )
    Path("study.toml").write_text("seeds = 2\nset = { controller.kind = 'edited', duration_s = 1 }")
    Path("w").write_text("500")
    load_file(Path("plugin.py"))
    rises_k = laserloop.study("study.toml", resume_in="out").metrics["max_temperature_c"] - 20
    Path("w").write_text("1000")
    assert cli("study", "study.toml", "--out=out", "--no-report").status == 0
    peaks_c = pl.read_csv("out/results.csv")["max_temperature_c"].to_numpy()
    assert peaks_c - 20 == pytest.approx(2 * rises_k)


def test_edited_laserloop_source_changes_fingerprint(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", tmp_path)
    monkeypatch.setattr(
        runs, "compute_source_digest", fingerprint.compute_source_digest.__wrapped__
    )
    Path("plants/green").mkdir(parents=True)
    Path("plants/__init__.py").touch()
    original = prepare_study({}).fingerprint
    Path("plants/green/plant.py").write_text("GAIN = 2")
    assert prepare_study({}).fingerprint != original


@pytest.mark.slow
def test_fingerprint_of_plugin_is_equal_across_processes():
    Path("constants.py").write_text(
        "import dataclasses, enum, logging, threading, numba, numpy, polars\n"
        "NAMES, LOCK, LOG = {'a', 'b', 'c', 'd'}, threading.Lock(), logging.getLogger('a')\n"
        "TABLE, Mode = polars.DataFrame({'a': numpy.arange(3)}), enum.Enum('Mode', 'A B')\n"
        "@dataclasses.dataclass\nclass Gains:\n    kp: float = 1\n"
        "@numba.njit\ndef get_power(): return 500\n"
    )
    Path("script.py").write_text(
        PLUGIN.format(header="import constants", body="return constants.get_power()")
        + "from laserloop.studies.runs import prepare_study\n"
        + f"print(prepare_study({PLUGIN_STUDY}).fingerprint)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
