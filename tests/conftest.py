import gc
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, Phase, settings

import laserloop.scenarios.schema  # noqa: F401  (registers the built-in kinds)
from laserloop.base.errors import InputError
from laserloop.base.settings import TaggedSettings
from laserloop.scenarios.plugin_loading import registered
from laserloop.ui.cli import main

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("EXAMPLES", "40")),
    derandomize=True,
    database=None,
    phases=tuple(Phase) if "EXAMPLES" in os.environ else (Phase.explicit, Phase.generate),
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_configure(config):
    gc.set_threshold(50_000)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # each subprocess would compile every module
    if config.getoption("numprocesses", None):
        # Idle threads spin, and slow the other worker.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        # glibc then keeps freed arrays, whose pages would otherwise fault again on each reuse.
        os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 25), MALLOC_TRIM_THRESHOLD_=str(1 << 28))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in an empty directory. Any exception but SystemExit fails the test."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_cli


@pytest.fixture
def start_cli(tmp_path):
    """Start the command line in a subprocess, which is killed after the test."""
    processes = []

    def start_process(*arguments, **environment):
        display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND")
        processes.append(
            subprocess.Popen(
                [sys.executable, "-m", "laserloop.ui", *map(str, arguments)],
                cwd=tmp_path,
                env={k: v for k, v in os.environ.items() if k not in display_variables}
                | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
            )
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(autouse=True)
def isolated_registries():
    """Remove the kinds that a test registers when it ends."""
    with ExitStack() as stack:
        for registry in (registered, *(base.kinds for base in TaggedSettings.__subclasses__())):
            stack.enter_context(patch.dict(registry))
        yield


@pytest.fixture
def allow_rejection():
    """A context that suppresses InputError. The test fails if nearly all its inputs raise one."""
    outcomes = []

    @contextmanager
    def record_outcome():
        try:
            yield
        except InputError:
            outcomes.append(False)
        else:
            outcomes.append(True)

    yield record_outcome
    assert sum(outcomes) > 0.05 * len(outcomes), f"{sum(outcomes)} of {len(outcomes)} accepted"
