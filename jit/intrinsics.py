"""Functions that emit LLVM code. Defining one does not import Numba."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

lazy from llvmlite import ir
lazy from numba.core import types

lazy from . import compiler


class Intrinsic:
    """A function for compiled code that emits LLVM code, like Numba's `intrinsic`.

    `definition` receives constants as literal types.
    """

    def __init__(self, definition: Callable[..., Any]) -> None:
        update_wrapper(self, definition)
        self.definition = definition

    def __call__(self, *_arguments: Any) -> Any:
        raise NotImplementedError(f"only compiled code can call {self.definition.__name__}")

    @cached_property
    def _numba_type_(self) -> Any:
        return compiler.create_intrinsic_type(self.definition)


@Intrinsic
def load_float(_context: Any, address: Any) -> Any:
    """In compiled code, return the float at an address from a `FloatPointers` field."""

    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.DoubleType().as_pointer()))

    return types.float64(types.int64), generate_code
