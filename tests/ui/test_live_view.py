"""The window on a real X server, and the terminal view."""

import os
import re
import signal
import subprocess
import sys

import pytest
from processes import read_partial_trace, read_summary, require_programs, wait_until

LIVE = ("run", "power-loss", "--live", "--set", "duration_s=600", "--out", "out", "--no-report")


@pytest.fixture
def display():
    pytest.importorskip("tkinter")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.mark.slow
@require_programs("Xvfb", "xdotool")
def test_window_controls_change_the_run_and_are_replayed(start_cli, display, cli, tmp_path):
    def run_xdotool(*arguments):
        environment = os.environ | {"DISPLAY": display}
        command = ["xdotool", *map(str, arguments)]
        return subprocess.check_output(command, env=environment, text=True).strip()

    def click_at(x_fraction, y_fraction):
        run_xdotool(
            "mousemove",
            "--window",
            window,
            int(x_fraction * width),
            int(y_fraction * height),
            "click",
            1,
        )

    def read_latest(column):
        return read_partial_trace(tmp_path / "out")[column][-1]

    process = start_cli(*LIVE, "--set", "faults.0.start_s=0", DISPLAY=display)
    read_partial_trace(tmp_path / "out", 50)
    window = run_xdotool("search", "--name", "laserloop")
    size = re.search(r"(\d+)x(\d+)", run_xdotool("getwindowgeometry", window))
    width, height = map(int, size.groups())
    click_at(0.45, 0.96)  # the middle of the slider
    wait_until(lambda: read_latest("setpoint_c") < 900)
    click_at(0.87, 0.345)  # the third checkbox
    wait_until(lambda: read_latest("power_w") == 0 and read_latest("command_w") == 2000)
    click_at(0.87, 0.345)
    wait_until(lambda: read_latest("power_w") > 0)
    run_xdotool("mousemove", "--window", window, 300, 200, "windowfocus", window, "key", "q")

    assert "replay.toml" in process.communicate()[0]
    assert process.returncode == 0
    added_fault = read_summary(tmp_path / "out")["faults"][1]
    assert added_fault["kind"] == "power-dropout"
    assert added_fault["end_s"] > added_fault["start_s"]
    assert cli("run", "out/replay.toml", "--out", "again", "--no-report").status == 0
    assert (tmp_path / "again/trace.csv").read_bytes() == (tmp_path / "out/trace.csv").read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
class TestWithNoDisplay:
    def test_pipe_receives_status_lines(self, start_cli):
        process = start_cli(*LIVE, "--speed", "4")
        lines = (line for line in process.stderr if "ALARM" in line)
        next(lines)  # the residual may still be growing
        line = next(lines)
        assert re.match(r"[\d.]+ s: temperature 1\d{3} °C, power \d+ W, residual -2\d\d K", line)

    def test_terminal_shows_panel(self, start_cli):
        process = start_cli(*LIVE, "--speed", "4", FORCE_COLOR="1", TERM="xterm")
        assert "█" in next(line for line in process.stderr if "temperature" in line)
        next(line for line in process.stderr if "ALARM" in line)

    @require_programs("pgrep")
    @pytest.mark.parametrize("signal_name", ["SIGSTOP", "SIGKILL"])
    def test_stopped_or_killed_view_does_not_block_the_run(self, start_cli, tmp_path, signal_name):
        process = start_cli(*LIVE, "--speed", "20")
        row_count = len(read_partial_trace(tmp_path / "out"))
        view_pid = int(
            subprocess.check_output(["pgrep", "-P", str(process.pid), "-f", "spawn_main"])
        )
        os.kill(view_pid, getattr(signal, signal_name))
        read_partial_trace(tmp_path / "out", row_count + 2000)
        process.terminate()
        assert "Results: out" in process.communicate()[0]
