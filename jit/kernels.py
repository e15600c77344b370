"""Decorators that compile plain functions."""

import enum
import inspect
from collections.abc import Callable
from functools import cached_property, update_wrapper
from types import NoneType
from typing import Any, cast

import numpy as np

from .cache import get_machine_code
from .loader import load_python_function
lazy from . import compiler

# Unlike full `fastmath`, these flags preserve NaN and infinity.
_VECTOR_FLAGS = ("contract", "reassoc")
_SCALAR_CLASSES = (float, int, NoneType, np.generic, np.random.Generator, enum.Enum)
_C_CONTIGUOUS, _F_CONTIGUOUS, _WRITEABLE = 0x1, 0x2, 0x400  # NumPy's flags


class Kernel:
    """A function that is compiled, or loaded, on its first call with each set of argument types."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func, self.options = function, options
        self._compiled_functions: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._positional_count = function.__code__.co_argcount
        self._is_variadic = bool(function.__code__.co_flags & inspect.CO_VARARGS)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        count = self._positional_count
        if self._is_variadic:
            arguments = (*arguments[:count], arguments[count:])
        elif keywords or len(arguments) != count:
            bound = inspect.signature(self.py_func).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        types = _describe_types(arguments)
        if (function := self._compiled_functions.get(types)) is None:
            code = get_machine_code(
                self.py_func,
                (self.options, types),
                lambda: compiler.compile_python_function(self.py_func, arguments, self.options),
            )
            function = load_python_function(code, self.py_func.__name__)
            self._compiled_functions[types] = function
        return function(*arguments)

    def __reduce__(self) -> str:
        return self.py_func.__qualname__

    @cached_property
    def _numba_type_(self) -> Any:
        """The type through which compiled code calls the function."""
        self._dispatcher = compiler.create_dispatcher(self.py_func, **self.options)
        return self._dispatcher._numba_type_  # which refers to the dispatcher weakly


def _describe_types(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return a key that differs wherever the Numba types of `values` differ."""
    types: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags.num
            layout = flags & _C_CONTIGUOUS or flags & _F_CONTIGUOUS
            types.append((value.dtype, value.ndim, layout | flags & _WRITEABLE))
        elif isinstance(value, _SCALAR_CLASSES):
            types.append(type(value))
        elif isinstance(value, tuple):
            types.append((type(value), _describe_types(value)))
        else:
            raise TypeError(f"a kernel cannot take an argument of type {type(value).__name__}")
    return tuple(types)


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, and cache the machine code on disk."""
    return cast(F, Kernel(function))


def compile_threaded_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `compile_kernel`, but release the GIL, so that several threads can run it at once."""
    return cast(F, Kernel(function, nogil=True))


def compile_vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `compile_kernel`, but allow reordered arithmetic, so that reductions use SIMD.

    A step function that calls it has no lane form; it can use `compute_dot_product` instead.
    """
    return cast(F, Kernel(function, fastmath=_VECTOR_FLAGS, forceinline=True))


def compile_inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` into its callers, without reference counting.

    It must not allocate arrays, and is not meant for calls from Python.
    """
    return cast(F, Kernel(function, forceinline=True, _nrt=False))


def compile_inline_vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `compile_inline_kernel`, but allow reordered arithmetic, for SIMD."""
    return cast(F, Kernel(function, forceinline=True, _nrt=False, fastmath=_VECTOR_FLAGS))
