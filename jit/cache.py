"""A disk cache of machine code that tracks dependencies and tolerates corrupt files.

A file starts with a checksum of the dependency digest and the payload. One comparison therefore
rejects stale, truncated and corrupt files, including those that another process is writing.
"""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from .dependencies import PROCESSOR, compute_digest
from .loader import MachineCode

MAX_FILE_COUNT = 200
"""Maximum number of cache files in one directory. The least recently used are deleted."""

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_lock = threading.RLock()
_compilation_callbacks: list[Callable[[], object]] = []


def get_cache_directory(function: Callable[..., Any]) -> Path:
    """Return the directory that holds the machine code of the module of `function`."""
    source_directory = Path(function.__code__.co_filename).absolute().parent
    return _choose_directory(source_directory, os.environ.get("NUMBA_CACHE_DIR"))


@cache
def _choose_directory(source_directory: Path, root: str | None) -> Path:
    local_directory = source_directory / "__pycache__"
    if not root and os.access(
        local_directory if local_directory.exists() else source_directory, os.W_OK
    ):
        return local_directory
    user_root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    suffix = hashlib.sha256(bytes(source_directory)).hexdigest()[:16]
    return Path(root or Path(user_root, "laserloop"), f"{source_directory.name}_{suffix}")


def read_cache_file(path: Path, compute_checksum: Callable[[bytes], bytes]) -> bytes | None:
    """Return the payload in `path`, or None if it is missing or does not have its checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
    if checksum != compute_checksum(payload):
        return None
    with suppress(OSError):
        os.utime(path)
    return payload


def write_cache_file(path: Path, checksum: bytes, payload: bytes) -> None:
    with suppress(OSError):  # a full disk only causes recompilation in the next process
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(checksum + payload)
        paths = sorted(path.parent.glob("*.nbc"), key=os.path.getmtime)
        for unused_path in paths[:-MAX_FILE_COUNT]:
            unused_path.unlink()


def get_machine_code(
    function: Callable[..., Any], signature: Any, compile_code: Callable[[], MachineCode]
) -> MachineCode:
    """Return the cached code of `function`, or else that of `compile_code`, which is then cached.

    `signature` has the options and the types that the code is compiled for. Each signature and CPU
    has one file, which is overwritten when it is stale.
    """
    variant = repr((function.__qualname__, signature, PROCESSOR)).encode()
    module_name = function.__module__.rpartition(".")[2]
    name = f"{module_name}.{function.__name__}.{hashlib.sha256(variant).hexdigest()[:16]}.nbc"
    path, digest = get_cache_directory(function) / name, compute_digest(function, signature)

    def compute_checksum(payload: bytes) -> bytes:
        return hashlib.sha256(digest + payload).digest()

    with _lock:
        if payload := read_cache_file(path, compute_checksum):
            return MachineCode(*pickle.loads(payload))
        code = run_compiler(compile_code)
        if not code.has_addresses:
            payload = pickle.dumps(tuple(code))
            write_cache_file(path, compute_checksum(payload), payload)
        return code


def run_compiler(compile_code: Callable[[], MachineCode]) -> MachineCode:
    """Return the result of `compile_code`, after notifying those who wait for a compilation."""
    while _compilation_callbacks:
        _compilation_callbacks.pop()()
    return compile_code()


@contextmanager
def notify_on_compilation(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` once, when the first compilation in the context starts.

    Loading from the disk cache is not a compilation.
    """
    _compilation_callbacks.append(callback)
    try:
        yield
    finally:
        with suppress(ValueError):
            _compilation_callbacks.remove(callback)
