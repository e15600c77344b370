"""Studies on worker processes and on a Dask cluster."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import numpy as np
import polars as pl
import psutil
import pytest

import laserloop
from laserloop.base.errors import LaserloopError
from laserloop.runtime import lane_scheduler
from laserloop.runtime.lane_jobs import LaneJob
from laserloop.studies import workers

FORCE_WORKERS = "import laserloop.studies.workers as w; w.WORKER_STARTUP_S = 1e-9\n"

PID_REPORTING_PLUGIN = """
import os, laserloop, polars as pl, gains
@laserloop.controller("polars-table")
class PolarsTable:
    def start(self, period_s, ambient_c):
        table = pl.DataFrame({"key": [1, 2] * 2000, "power_w": [gains.POWER_W] * 4000})
        self._power_w = table.group_by("key").agg(pl.col("power_w").mean())["power_w"][0]
        open(f"{os.getpid()}.pid", "w").close()
    def step(self, setpoint_c, reading_c, command_w):
        return self._power_w
"""


@pytest.fixture
def forced_workers(monkeypatch):
    """Start workers even for a short study."""
    monkeypatch.setattr(workers, "WORKER_STARTUP_S", 1e-9)


def assert_results_equal(actual, expected):
    assert actual.errors == expected.errors
    np.testing.assert_equal(actual.metrics, expected.metrics)


def test_short_study_starts_no_worker(monkeypatch):
    monkeypatch.setattr(workers, "WORKER_STARTUP_S", 1000)
    monkeypatch.delattr(workers, "_execute_in_pool")
    assert not any(laserloop.study({"seeds": 50}, workers=8).errors)


@pytest.fixture
def cluster():
    """A scheduler with one worker, which are threads of this process."""
    options = {"dashboard_address": None, "processes": False, "protocol": "inproc://"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        yield cluster.scheduler_address


def test_runs_omitted_after_batch_timeout_are_requeued(monkeypatch, cluster):
    expected = laserloop.study({"seeds": 20}, workers=1)
    monkeypatch.setattr(workers, "BATCH_TIMEOUT_S", 0)
    counts = []
    result = laserloop.study({"seeds": 20}, scheduler=cluster, on_progress=counts.append)
    assert counts == list(range(1, 21))
    assert_results_equal(result, expected)


def test_lanes_on_cluster_equal_scalar_loop(monkeypatch, cluster):
    source = {"seeds": 200}
    expected, lane_run_counts = laserloop.study(source, workers=1), []
    compute_rows = LaneJob.compute_rows

    def count_runs(job, metrics):
        lane_run_counts.append(len(rows := compute_rows(job, metrics)))
        return rows

    monkeypatch.setattr(lane_scheduler, "SCALAR_TIME_PER_KERNEL_S", 1e-9)
    monkeypatch.setattr(LaneJob, "compute_rows", count_runs)
    assert_results_equal(laserloop.study(source, scheduler=cluster), expected)
    assert sum(lane_run_counts) > 20


@pytest.mark.slow
@pytest.mark.filterwarnings("error:the study runs in one process")
def test_rows_are_equal_in_one_process_in_two_and_on_cluster_that_loses_worker(forced_workers):
    @laserloop.controller("integral", compiled=True)
    class Integral:
        def step(self, setpoint_c, reading_c, command_w):
            return command_w + 0.3 * (setpoint_c - reading_c)

    source = {
        "scenario": "power-loss",
        "cases": [
            {"label": "fuzzy", "set": {"controller.kind": "fuzzy", "plant.kind": "anfis"}},
            {"label": "plug-in", "set": {"controller.kind": "integral"}},
        ],
        "grid": {"faults.0.fraction": [0.05, 0.2]},
        "seeds": 40,
    }
    expected = laserloop.study(source, workers=1)
    assert not any(expected.errors)
    assert_results_equal(laserloop.study(source, workers=2), expected)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        pids = [next(iter(cluster.workers.values())).pid]

        def kill_worker(completed_count):
            if completed_count > 20 and pids:
                os.kill(pids.pop(), signal.SIGKILL)

        address = cluster.scheduler_address
        result = laserloop.study(source, scheduler=address, on_progress=kill_worker)
    assert not pids
    assert_results_equal(result, expected)


def test_cluster_without_workers_times_out(monkeypatch):
    monkeypatch.setattr(workers, "CLUSTER_WORKER_TIMEOUT_S", 0.1)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(LaserloopError, match="has no workers"),
    ):
        laserloop.study({}, scheduler=cluster.scheduler_address)


@pytest.mark.slow
def test_plugin_file_uses_polars_and_sibling_module_in_workers(start_cli, tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/gains.py").write_text("POWER_W = 500.0")
    (tmp_path / "plugins/table.py").write_text(FORCE_WORKERS + PID_REPORTING_PLUGIN)
    (tmp_path / "study.toml").write_text("seeds = 20\nset.controller.kind = 'polars-table'")
    options = ["--plugin=plugins/table.py", "--workers=2", "--out=out", "--no-report"]
    assert start_cli("study", "study.toml", *options).wait(300) == 0
    assert len(list(tmp_path.glob("*.pid"))) > 1
    rises_k = pl.read_csv(tmp_path / "out/results.csv")["max_temperature_c"].to_numpy() - 20
    assert rises_k == pytest.approx(np.full(20, 0.729 * 500), rel=0.005)


@pytest.mark.slow
def test_module_level_script_sends_its_plugin_and_module_state_to_workers(tmp_path):
    (tmp_path / "gains.py").write_text("POWER_W = 500.0")
    (tmp_path / "script.py").write_text(
        f"{FORCE_WORKERS}{PID_REPORTING_PLUGIN}gains.POWER_W = 1000.0\n"
        "source = {'seeds': 8, 'set': {'controller.kind': 'polars-table'}}\n"
        "print(*laserloop.study(source, workers=2).table['max_temperature_c'])"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=300)
    assert len(list(tmp_path.glob("*.pid"))) > 1
    assert list(map(float, output.split())) == pytest.approx([20 + 729] * 8, rel=0.005)


def test_plugin_that_cannot_be_pickled_runs_in_calling_process(forced_workers):
    lock = threading.Lock()

    @laserloop.controller("locking")
    class Locking:
        def step(self, setpoint_c, reading_c, command_w):
            with lock:
                return 1000

    with pytest.warns(UserWarning, match="cannot be pickled"):
        result = laserloop.study({"set": {"controller.kind": "locking"}, "seeds": 6}, workers=2)
    assert np.isfinite(result.metrics["max_temperature_c"]).all()


@pytest.mark.slow
def test_terminated_worker_is_not_an_input_error(forced_workers):
    parent_pid = os.getpid()

    @laserloop.controller("crashing")
    class Crashing:
        def step(self, setpoint_c, reading_c, command_w):
            return 0 if os.getpid() == parent_pid else os._exit(1)

    with pytest.raises(LaserloopError, match="worker process terminated") as error:
        laserloop.study({"set": {"controller.kind": "crashing"}, "seeds": 6}, workers=2)
    assert not isinstance(error.value, laserloop.InputError)


@pytest.mark.slow
def test_killed_study_leaves_no_workers_and_resumes_with_each_row_once(cli, start_cli):
    Path("long.toml").write_text(
        "seeds = 250\nmeasure = ['diagnosis']\ngrid.controller.kp = [2, 4]"
    )
    Path("force.py").write_text(FORCE_WORKERS)
    process = start_cli("study", "long.toml", "--no-report", "--workers=2", "--plugin=force.py")
    while not any(path.stat().st_size > 40_000 for path in Path().glob("results/long/unf*")):
        assert process.poll() is None
        time.sleep(0.01)
    assert psutil.Process(process.pid).children()
    process.kill()
    process.communicate(timeout=120)  # returns when all workers have closed the inherited pipes
    assert process.returncode == -signal.SIGKILL
    with next(Path().glob("results/long/unf*")).open("ab") as checkpoint:
        checkpoint.write(b'\n{"run_indices": [1999], "ro\xff')

    counts = []
    laserloop.study("long.toml", resume_in="results/long", workers=1, on_progress=counts.append)
    assert counts == sorted(set(counts))
    assert cli("study", "long.toml", "--no-report").status == 0
    cli("study", "long.toml", "--no-report", "--out", "fresh", "--workers", 1)
    assert Path("results/long/results.csv").read_bytes() == Path("fresh/results.csv").read_bytes()
    assert [path.name for path in Path("results").iterdir()] == ["long"]
    assert not list(Path("results/long").glob("unf*"))
