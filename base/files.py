"""Reading input files, choosing unused paths, and TOML serialisation."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from typing import Any

lazy import tomli_w

from .errors import InputError, WriteError

MEGABYTE = 1_000_000

input_observer: ContextVar[Callable[[Path], None] | None] = ContextVar("observer", default=None)
"""Called with each path that `read_bytes` is about to read. An `OutputManager` sets it."""

read_paths: set[Path] = set()
"""The absolute path of every file that `read_bytes` has read, until an output replaces it."""


def register_input(path: Path) -> None:
    """Protect `path` from being replaced by an output. Every reader of input files calls this."""
    if notify_observer := input_observer.get():
        notify_observer(path)
    read_paths.add(path.absolute())


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert an OSError into an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def require_file(path: Path, limit_mb: int) -> None:
    """Register `path` as an input, which must be a regular file of at most `limit_mb` megabytes."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "no such file"
        raise InputError(f"{path}: {problem}; check the path")
    if path.stat().st_size > limit_mb * MEGABYTE:
        raise InputError(f"{path}: is larger than the {limit_mb} MB limit for this file type")
    register_input(path)


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """Return the contents of `path`, a regular file of at most `limit_mb` megabytes."""
    require_file(path, limit_mb)
    with translate_read_errors(path):
        return path.read_bytes()


def read_text(path: Path, limit_mb: int = 50) -> str:
    """Return the text of a UTF-8 file, without its byte-order mark if it has one."""
    try:
        return read_bytes(path, limit_mb).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}: not UTF-8 text (byte 0x{error.object[error.start]:02x} on line "
            f"{line_number}); save the file with the UTF-8 encoding"
        ) from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the tables of a TOML file."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Write key = value, with text in quotes, "
            "decimal points, and [section] headers"
        ) from None


def format_toml(data: Mapping[str, Any]) -> str:
    """Serialise `data` as TOML. Keys whose value is None are omitted, since TOML has no null."""
    return tomli_w.dumps(_drop_none_values(data))


def _drop_none_values(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _drop_none_values(value) if isinstance(value, Mapping) else value
        for key, value in table.items()
        if value is not None
    }


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError into a WriteError that names `path`."""
    try:
        yield
    except OSError as error:
        # Polars raises OSError with a message and no `strerror`.
        raise WriteError(
            f"{path}: cannot write there: {error.strerror or error}; choose another output path"
        ) from None


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, path-2, path-3 and so on that does not exist."""
    candidate, number = path, 1
    stem, dot, suffix = path.name.partition(".") if path.is_file() else (path.name, "", "")
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_name(f"{stem}-{number}{dot}{suffix}")
    return candidate


@contextmanager
def create_output_directory(path: Path) -> Iterator[Path]:
    """Create an unused directory named after `path`, and remove it on exit if it is empty.

    It is created on entry, so that concurrent processes get different directories.
    """
    with translate_write_errors(path):
        new_parents = list(takewhile(lambda parent: not parent.exists(), path.parents))
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):
                (directory := find_unused_path(path)).mkdir(parents=True)
                break
    try:
        yield directory
    finally:
        with suppress(OSError):
            for created in (directory, *new_parents):
                created.rmdir()
