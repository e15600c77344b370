"""Compilation of a block's methods to C functions, for interfaces and for calls from Python."""

import ctypes
from array import array
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

from .cache import get_machine_code, run_compiler
from .dependencies import describe_signature
from .fields import SCALAR_TYPES, is_block_class
from .loader import MachineCode, load_c_function
from .memory import BlockMemory
from .schema import get_annotations
lazy from . import block_types

_PACKAGE_PREFIX = f"{__name__.partition('.')[0]}."
_C_TYPES = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool, None: None}

_delegated_compilations: dict[tuple[type, str], Callable[[], int]] = {}


class _CompiledMethod(partial[Any]):
    """A C function bound to a block's address. A copy is bound to the copy of the block."""

    method: Callable[..., Any]  # keeps the block alive

    def __reduce__(self) -> tuple[Any, ...]:
        return get_compiled_method, (self.method,)


class _BlockArgument:
    """A ctypes argument type that passes the address of an instance of `block_class`."""

    def __init__(self, block_class: type[BlockMemory]) -> None:
        self._block_class = block_class

    def from_param(self, value: Any) -> ctypes.c_void_p:
        if not isinstance(value, self._block_class):
            raise TypeError(f"expected {self._block_class.__name__}, got {type(value).__name__}")
        return ctypes.c_void_p(value._jit_address)


def get_compiled_method[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Return the compiled form of a block's bound method, to call from Python.

    Parameters
    ----------
    method
        Its parameters are annotated as float, int, bool or a block class, and its result as float,
        int, bool or None. A missing annotation means float.

    Returns
    -------
    Callable
        It takes positional arguments, keeps the block alive, and can be deep-copied and pickled.
    """
    block = cast(Any, method).__self__
    function = _create_ctypes_function(cast(Any, type(block)), method.__name__)
    compiled_method = _CompiledMethod(function, block._jit_address)
    compiled_method.method = method
    return cast(Callable[P, R], compiled_method)


def delegate_compilation(
    cls: type[BlockMemory], name: str, start_task: Callable[[Callable[[], int]], Callable[[], int]]
) -> None:
    """Have another process compile a method of `cls` into the disk cache.

    `start_task` takes a picklable task, and returns a function that waits for it.
    """
    _delegated_compilations[cls, name] = start_task(partial(_compile_method, cast(Any, cls), name))


@cache
def compile_default_memory(cls: type[BlockMemory]) -> array[int]:
    """Return the default words of `cls`, with the address of each interface method in its slot."""
    schema = cls._jit_schema
    memory = schema.default_memory[:]
    for name, slot in schema.slots.items():
        is_abstract = "NotImplementedError" in slot.declaration.__code__.co_names
        if is_abstract and getattr(cls, name) is slot.declaration:
            raise TypeError(f"{cls.__name__} must implement {slot.declaration.__qualname__}")
        memory[slot.offset] = _compile_method(cast(Any, cls), name)
    return memory


@cache
def _create_ctypes_function(cls: type[BlockMemory], name: str) -> Callable[..., Any]:
    result, parameters = get_annotations(_get_declaration(cls, name))
    argument_types: list[Any] = [ctypes.c_void_p]
    for parameter, annotation in parameters.items():
        if is_block_class(annotation):
            argument_types.append(_BlockArgument(annotation))
        elif annotation in SCALAR_TYPES:
            argument_types.append(_C_TYPES[annotation])
        else:
            raise TypeError(
                f"{cls.__name__}.{name}: {parameter} must be a float, int, bool or block "
                f"for a call from Python, got {annotation}"
            )
    address = _compile_method(cast(Any, cls), name)
    # PYFUNCTYPE holds the GIL, and raises the exception that a `PythonFunction` has set.
    return ctypes.PYFUNCTYPE(_C_TYPES[result], *argument_types)(address)


@cache
def _compile_method(cls: type[BlockMemory], name: str) -> int:
    """Return the address of the method as a C function. Only built-in classes are cached."""
    if wait_for_process := _delegated_compilations.pop((cls, name), None):
        wait_for_process()
    method, declaration = getattr(cls, name), _get_declaration(cls, name)

    def compile_code() -> MachineCode:
        return block_types.compile_method(cls, name, declaration)

    if cls.__module__.startswith(_PACKAGE_PREFIX):
        signature = cls, describe_signature(declaration)
        return load_c_function(get_machine_code(method, signature, compile_code))
    return load_c_function(run_compiler(compile_code))


def _get_declaration(cls: type[BlockMemory], name: str) -> Any:
    """Return the function whose annotations define the signature of a method."""
    slot = cls._jit_schema.slots.get(name)
    return slot.declaration if slot else getattr(cls, name)
