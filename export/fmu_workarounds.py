"""Workarounds for memory errors in the binary of PythonFMU 0.7, which would crash the host."""

import atexit
import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def add_references(*objects: object) -> None:
    """Increment the reference count of `objects`, so that the binary cannot free them in use.

    For each instance, it releases a borrowed reference to the entry module's globals. After an
    exception, it releases the instance, its class and its log queue twice.
    """
    for item in objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))


@cache
def schedule_finalization(resources: Path) -> None:
    """Clear the binary's static state before exit. On Linux, exit would destroy it twice."""
    for path in resources.parent.glob("binaries/linux64/*.so") if sys.platform == "linux" else ():
        if sys.orig_argv:
            atexit.register(_finalize_library, path)
        else:  # the binary owns the interpreter, so Python's exit handlers would run too late
            finalize = ctypes.CDLL(path).finalizePythonInterpreter
            ctypes.CDLL(None)["__cxa_atexit"](finalize, None, None)


def _finalize_library(path: Path) -> None:
    with suppress(OSError):  # the host has unloaded it
        ctypes.CDLL(path, os.RTLD_NOLOAD).finalizePythonInterpreter()
