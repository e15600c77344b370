"""Blocks and their compilation. No other package imports Numba's internals or llvmlite."""

from .blocks import Block
from .cache import notify_on_compilation
from .fields import Buffer, FloatPointers, PythonFunction, State
from .intrinsics import load_float
from .kernels import (
    compile_inline_kernel,
    compile_inline_vector_kernel,
    compile_kernel,
    compile_threaded_kernel,
    compile_vector_kernel,
)
from .loader import CompilationError
from .methods import delegate_compilation, get_compiled_method
from .reductions import compute_dot_product

__all__ = [
    "Block",
    "Buffer",
    "CompilationError",
    "FloatPointers",
    "PythonFunction",
    "State",
    "compile_inline_kernel",
    "compile_inline_vector_kernel",
    "compile_kernel",
    "compile_threaded_kernel",
    "compile_vector_kernel",
    "compute_dot_product",
    "delegate_compilation",
    "get_compiled_method",
    "load_float",
    "notify_on_compilation",
]
