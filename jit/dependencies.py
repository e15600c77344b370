"""A digest of everything that Numba compiles into a function.

Numba freezes global values and inlines callees, but its own cache checks only the function's file.
The digest covers bytecode and values, so an edit elsewhere in a module does not change it.
"""

import dis
import enum
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite.binding as llvm
import numpy as np

from .intrinsics import Intrinsic
from .loader import NUMBA_DIRECTORY
from .memory import BlockMemory, Field
from .schema import get_annotations, list_interfaces, list_methods

PROCESSOR = (
    llvm.get_process_triple(),
    llvm.get_host_cpu_name(),
    llvm.get_host_cpu_features().flatten(),
)

# Code in these packages is identified by its name and by the digest of the toolchain.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite"}
_COMPILER_MODULES = ("block_types", "compiler", "fields", "lowering", "vector_lowering")
_COMPILER_VARIABLES = ("BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "ENABLE_AVX", "OPT")
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]


def compute_digest(*roots: Any) -> bytes:
    """Return the SHA-256 of functions, block classes and values, with all that they refer to."""
    digest = hashlib.sha256()
    visited: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id stays unique
    used_names: set[str] = set()
    methods: list[tuple[int, str, Any]] = []  # of blocks; only those that code names are included
    pending = [_compute_toolchain_digest(), *roots]
    while pending or (pending := _pop_used_methods(methods, used_names)):
        value = pending.pop()
        is_block_class = isinstance(value, type) and issubclass(value, BlockMemory)
        if is_block_class or isinstance(value, FunctionType):
            if id(value) in visited:
                digest.update(b"@%d;" % visited[id(value)][0])
                continue
            visited[id(value)] = len(visited), value
        if is_block_class:
            methods += [(len(visited), *item) for item in list_methods(value).items()]
        elif isinstance(value, CodeType):
            used_names.update(value.co_names)
        label, children = _split_value(value)
        digest.update(b"%d,%d:%b" % (len(children), len(label), label))
        pending += children
    return digest.digest()


def _pop_used_methods(methods: list[tuple[int, str, Any]], used_names: set[str]) -> list[Any]:
    """Remove and return the (class index, name, function) entries named in `used_names`."""
    used_methods = [entry for entry in methods if entry[1] in used_names]
    methods[:] = [entry for entry in methods if entry[1] not in used_names]
    return used_methods


def _split_value(value: Any) -> tuple[bytes, list[Any]]:
    """Return the bytes that identify `value` itself, and the values that it refers to."""
    match value:
        case bytes():
            return value, []
        case enum.Enum():
            return value.name.encode(), [type(value)]
        case str() | int() | float() | None:
            return repr(value).encode(), []
        case tuple() | list():
            return repr(getattr(value, "_fields", ())).encode(), list(value)
        case dict():
            return b"dict", list(value.items())
        case set() | frozenset():
            return b"set", sorted(value, key=repr)
        case np.dtype():
            return str(value).encode(), []
        case np.ndarray():
            return value.tobytes(), [str(value.dtype), value.shape]
        case CodeType():
            return value.co_code, [repr(value.co_names), value.co_consts, value.co_exceptiontable]
        case FunctionType() if not _is_library(value.__module__):
            return b"function", list(_iterate_function_inputs(value))
        case type() if issubclass(value, BlockMemory):
            return _describe_block_class(cast(Any, value))
        case Intrinsic(definition=definition):
            return _hash_file(definition.__code__.co_filename), [definition.__qualname__]
        case _ if function := getattr(value, "py_func", None):
            return b"kernel", [function, getattr(value, "options", None)]
        case enum.EnumType():
            return b"enum", [(member.name, member.value) for member in list[Any](value)]
        case type() if issubclass(value, tuple):
            # Code that returns a named tuple refers to its class by name.
            return repr(value).encode(), [
                vars(value).get(key) for key in ("_fields", "_field_defaults")
            ]
    # The repr of an unknown object may hold its address, which only causes recompilation.
    return (getattr(value, "__name__", None) or repr(value)).encode(), []


def describe_signature(method: Callable[..., Any]) -> tuple[Any, ...]:
    """Return the annotations of `method`, with each but a class as text."""
    result, parameters = get_annotations(method)
    return *map(_describe_annotation, (result, *parameters.values())), *parameters


def _describe_annotation(annotation: Any) -> Any:
    return annotation if isinstance(annotation, type) else repr(annotation)


@cache
def _describe_block_class(cls: type[BlockMemory]) -> tuple[bytes, list[Any]]:
    """Return the fields and slots of `cls`, and the classes in them. Methods are not included."""
    schema = cls._jit_schema
    fields = dict.fromkeys([*schema.fields.values(), *schema.get_leaves(Field)])
    rows: list[tuple[Any, ...]] = [
        (type(field).__name__, field.name, field.access.name, field.offset, field.annotation)
        for field in fields
    ]
    for name, (offset, declaration) in schema.slots.items():
        rows.append((name, offset, declaration.__defaults__, *describe_signature(declaration)))
    classes = dict.fromkeys(item for row in rows for item in row if isinstance(item, type))
    label = hashlib.sha256(repr((cls, schema.is_interface, rows)).encode()).digest()
    return label, [*classes, *list_interfaces(cls)]


@cache
def _compute_toolchain_digest() -> bytes:
    paths = [Path(__file__).with_name(f"{name}.py") for name in _COMPILER_MODULES]
    sources = [_hash_file(path) for path in (*paths, NUMBA_DIRECTORY / "_version.py")]
    variables = [os.environ.get(f"NUMBA_{name}") for name in _COMPILER_VARIABLES]
    description = sys.version, np.__version__, PROCESSOR, sources, variables
    return hashlib.sha256(repr(description).encode()).digest()


@cache
def _hash_file(path: str | Path) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _iterate_function_inputs(function: FunctionType) -> Iterator[Any]:
    """Yield the code, defaults, closure values, globals and module attributes of `function`."""
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    attribute_names, global_names = _list_names(function.__code__)
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    for name in global_names:
        if name in function.__globals__:
            values.append(eval(_compile_name(name), function.__globals__))  # resolves a lazy import
    modules = set()
    for value in values:  # grows by the attributes of each module
        yield value
        is_module = isinstance(value, ModuleType) and not _is_library(value.__name__)
        if is_module and value not in modules:
            modules.add(value)
            values += [getattr(value, name) for name in attribute_names if name in vars(value)]


@cache
def _list_names(function_code: CodeType) -> tuple[list[str], list[str]]:
    """Return all names in `function_code`, and the distinct global ones."""
    codes = list(_iterate_code_objects(function_code))
    global_names = dict.fromkeys(name for code in codes for name in _iterate_global_names(code))
    return [name for code in codes for name in code.co_names], list(global_names)


@cache
def _compile_name(name: str) -> CodeType:
    return compile(name, "<name>", "eval")


def _iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code_objects(constant)


def _iterate_global_names(code: CodeType) -> Iterator[str]:
    """Yield the operand of each LOAD_GLOBAL. `dis.get_instructions` would slow every start."""
    bytecode, prefix = code.co_code, 0
    for opcode, argument in zip(bytecode[::2], bytecode[1::2], strict=True):
        if opcode == _LOAD_GLOBAL:
            yield code.co_names[(prefix | argument) >> 1]
        prefix = (prefix | argument) << 8 if opcode == dis.EXTENDED_ARG else 0


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES
