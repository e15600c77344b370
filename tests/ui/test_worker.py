"""The second process of `laserloop run`."""

import os
import signal
from pathlib import Path

import pytest
from processes import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.process_cpu_count() == 1, reason="there is no worker on one core"),
]


def list_children(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_worker_draws_the_same_images_although_it_receives_the_stop_signals(
    cli, start_cli, tmp_path
):
    arguments = ("run", "power-loss", "--set", "duration_s=5", "--out")
    assert cli(*arguments, "expected").status == 0
    process = start_cli(*arguments, "actual", "--speed", 10)
    wait_until((tmp_path / "actual/trace.partial.csv").exists)
    (worker,) = list_children(process)
    for number in (signal.SIGINT, signal.SIGTERM):
        os.kill(int(worker), number)
    assert process.wait() == 0
    for name in ("trace.png", "hardening.png"):
        assert Path("actual", name).read_bytes() == Path("expected", name).read_bytes()
    wait_until(lambda: not is_running(worker))


def test_worker_ends_when_the_run_is_killed(start_cli):
    process = start_cli("run", "power-loss", "--realtime")
    wait_until(lambda: list_children(process))
    (worker,) = list_children(process)
    process.kill()
    wait_until(lambda: not is_running(worker))


def test_run_saves_its_report_although_the_worker_is_killed(start_cli, tmp_path):
    process = start_cli("run", "power-loss", "--speed", 10, "--out", "out")
    wait_until(lambda: list_children(process))
    os.kill(int(list_children(process)[0]), signal.SIGKILL)
    assert process.wait() == 0
    assert (tmp_path / "out/trace.png").exists()
