"""Loading of machine code without importing Numba, which would take a third of a short run.

The code needs only the run-time functions in three of Numba's C extension modules.
"""

import builtins
import ctypes
import importlib.machinery
import importlib.util
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm

ENTRY_NAME = "laserloop_entry"
NUMBA_DIRECTORY = Path(importlib.util.find_spec("numba").origin).parent  # type: ignore[union-attr, arg-type]

# Numba binds these to its own C library, because a process on Windows does not export them.
_MATH_FUNCTIONS = (
    *("exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan"),
    *("atan2", "asinh", "acosh", "atanh", "sqrt", "fabs", "floor", "ceil", "pow", "fmod", "trunc"),
    *("expm1", "log1p", "round"),
)

_unpickle = cache(pickle.loads)
_engines: list[Any] = []  # an engine owns its code


class CompilationError(Exception):
    """Numba cannot compile a function."""


class MachineCode(NamedTuple):
    """An object file that defines the function `ENTRY_NAME`."""

    object_file: bytes
    constants: dict[str, list[Any]]
    """The Python objects that the code uses, by the global variable that points to them."""
    has_addresses: bool
    """Whether the code contains addresses that are valid only in this process."""


def load_object_file(object_file: bytes) -> Any:
    """Return an LLVM engine with the linked code, which stays in memory until the process ends."""
    _initialise_runtime()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    _engines.append(engine)
    return engine


def load_c_function(code: MachineCode) -> int:
    """Return the address of the function in `code`."""
    engine = load_object_file(code.object_file)
    for name, constants in code.constants.items():
        environment = _import_extension("_dynfunc").Environment({})
        environment.consts.extend(constants)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(environment))
        ctypes.c_void_p.from_address(engine.get_global_value_address(name)).value = id(environment)
    return int(engine.get_function_address(ENTRY_NAME))


def load_python_function(code: MachineCode, name: str) -> Callable[..., Any]:
    """Return a built-in function for `code` that has CPython's calling convention."""
    extension, address = _import_extension("_dynfunc"), load_c_function(code)
    # The last argument, an object to keep alive, is an uninitialised pointer if it is omitted.
    function: Callable[..., Any] = extension.make_function(
        sys.modules[__name__], name, "", address, extension.Environment({}), _engines
    )
    return function


@cache
def _import_extension(name: str) -> Any:
    """Import the C module numba.`name`, but not the packages that contain it."""
    if (full_name := f"numba.{name}") in sys.modules:
        return sys.modules[full_name]
    directory = NUMBA_DIRECTORY.joinpath(*name.split(".")[:-1])
    specification: Any = importlib.machinery.PathFinder.find_spec(full_name, [str(directory)])
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    sys.modules.pop(full_name, None)  # so that a later import makes it an attribute of its package
    return module


@cache
def _initialise_runtime() -> None:
    """Define the symbols that Numba's code refers to."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    allocator = _import_extension("core.runtime._nrt_python")
    allocator.memsys_use_cpython_allocator()
    helpers = _import_extension("_helperlib").c_helpers | _import_extension("_dynfunc").c_helpers
    symbols = {"_Py_NoneStruct": id(None), "laserloop_unpickle": id(_unpickle)}
    for name, address in helpers.items():
        symbols[f"numba_{name}"] = address
        if name.removesuffix("f") in _MATH_FUNCTIONS:
            symbols[name] = address
    for name, address in allocator.c_helpers.items():
        symbols[name if name.startswith("_") else f"NRT_{name}"] = address
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            symbols[f"PyExc_{name}"] = id(value)
    for name, address in symbols.items():
        llvm.add_symbol(name, address)
