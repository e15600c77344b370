"""The disk cache, tested on a package that is edited and imported again."""

import importlib
import json
import os
import subprocess
import sys
from unittest.mock import patch

import pytest

from laserloop.jit.dependencies import compute_digest

SOURCES = {
    "constants.py": "IMPORTED = 1.0\nATTRIBUTE = 2.0\nLAZY = 3.0\nUNUSED = 4.0\n",
    "tables.py": """
import enum
from typing import NamedTuple
import numpy as np

TABLE = np.array([5.0, 6.0])

class Mode(enum.IntEnum):
    FAST = 7

class Pair(NamedTuple):
    first: float; second: float
""",
    "leaf.py": """
from laserloop.jit import compile_vector_kernel
from . import constants
from .constants import IMPORTED
lazy from .constants import LAZY
from .tables import TABLE, Mode

@compile_vector_kernel
def get_values(default=8.0):
    return IMPORTED, constants.ATTRIBUTE, LAZY, TABLE[0], float(Mode.FAST.value), default, 9.0
""",
    "middle.py": """
from laserloop.jit import Block, compile_kernel
from . import leaf

@compile_kernel
def compute_sum(pair):
    return sum(leaf.get_values()) + pair.first

class Inner(Block):
    gain: float = 0.0

    def step(self) -> float:
        return OFFSET

OFFSET = 10.0
""",
    "top.py": """
from laserloop.jit import Block, compile_kernel
from .middle import Inner, compute_sum
from .tables import Pair

@compile_kernel
def compute_total(pair):
    return compute_sum(pair)

@compile_kernel
def swap_members(pair):
    return Pair(pair[1], pair[0])

class Outer(Block):
    inner: Inner
    pair: Pair

    def step(self) -> float:
        return compute_sum(self.pair) + self.inner.step()
""",
}

SCRIPT = """
import json, sys
import laserloop
from laserloop.jit import cache, get_compiled_method

cache.MAX_FILE_COUNT = 6
laserloop.__path__.append(sys.argv[1])
from laserloop.example import middle, tables, top

pair = tables.Pair(0.0, 100.0)
block = top.Outer(inner=middle.Inner(), pair=pair)
results = [top.compute_total(pair), get_compiled_method(block.step)()]
assert top.swap_members(pair)[0] == pair[1]
print(json.dumps([*results, "numba" in sys.modules]))
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def package(compiled_package, tmp_path):
    return compiled_package.copy_into(tmp_path)


@pytest.fixture(scope="module")
def compiled_package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compiled") / "example"
    directory.mkdir()
    for name, source in {"__init__.py": "", **SOURCES}.items():
        (directory / name).write_text(source)
    assert run_package(directory) == [35, 45, True]
    return directory


def run_package(directory):
    """Return the kernel's result, the block's result, and whether Numba was imported."""
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", SCRIPT, directory.parent]
    process = subprocess.run(
        command, capture_output=True, text=True, cwd=directory.parent, env=environment
    )
    assert process.stderr == ""
    return json.loads(process.stdout)


def compute_block_digest(directory):
    """Import the package anew, and return the digest of the block's method."""
    with (
        patch.dict(sys.modules),
        patch.object(sys, "path", [str(directory.parent), *sys.path]),
        patch.object(sys, "dont_write_bytecode", True),
    ):
        outer = importlib.import_module("example.top").Outer
        return compute_digest(outer.step, outer)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_dependency_edit_recompiles_and_replaces_the_cache_file(package):
    paths = set(package.glob("__pycache__/*.nbc"))
    edits = [
        ("constants.py", "1.0", "2.0"),
        ("constants.py", "ATTRIBUTE = 2.0", "ATTRIBUTE = 3.0"),
        ("constants.py", "LAZY = 3.0", "LAZY = 4.0"),
        ("tables.py", "5.0", "6.0"),
        ("tables.py", "7", "8"),
        ("leaf.py", "9.0", "10.0"),
        ("middle.py", "10.0", "11.0"),
        ("middle.py", "gain: float = 0.0", "gain: int = 0"),
        ("tables.py", "first: float; second: float", "second: float; first: float"),
    ]
    digests = {compute_block_digest(package)}
    for name, old, new in edits:
        replace_text(package / name, old, new)
        digest = compute_block_digest(package)
        assert digest not in digests, old
        digests.add(digest)
    assert run_package(package) == [35 + 106, 45 + 107, True]
    assert set(package.glob("__pycache__/*.nbc")) == paths


def test_unrelated_edit_does_not_recompile(package):
    replace_text(package / "constants.py", "UNUSED = 4.0", "UNUSED = 5.0")
    replace_text(package / "top.py", "@compile_kernel", "# A comment\n@compile_kernel")
    assert run_package(package) == [35, 45, False]


def test_corrupt_files_are_recompiled_and_unused_files_are_deleted(package):
    directory = package / "__pycache__"
    for index, path in enumerate(sorted(directory.glob("*.nbc"))):
        content = path.read_bytes()
        middle = len(content) // 2
        variants = [b"", content[:middle], content[:middle] + b"corrupt" + content[middle + 7 :]]
        path.write_bytes(variants[index % 3])
    for index in range(10):
        (directory / f"deleted_function.{index}.nbc").touch()
        os.utime(directory / f"deleted_function.{index}.nbc", (0, 0))
    assert run_package(package) == [35, 45, True]
    assert len(list(directory.glob("*.nbc"))) == 6
    assert run_package(package) == [35, 45, False]
