"""Calls of compiled functions from Python."""

import cProfile
import gc
import pickle
from typing import NamedTuple

import numba
import numpy as np
import pytest

from laserloop.jit import CompilationError, compile_kernel


class Range(NamedTuple):
    low: float
    high: float


@compile_kernel
def get_corner(values, scale=2):
    return scale * values[1, 0]


@compile_kernel
def create_samples(bounds, count):
    if count < 0:
        raise ValueError("count must not be negative")
    values = np.empty(count)
    for index in range(count):
        values[index] = bounds.low + index
    return values


def test_each_array_layout_and_scalar_type_gets_its_own_code():
    values = np.arange(12.0).reshape(3, 4)
    for array in (values, values.T, values[::2, 1:], values.astype(np.int16)):
        assert get_corner(array) == 2 * array[1, 0]
    assert get_corner(values, scale=0.25) == 1
    assert pickle.loads(pickle.dumps(get_corner)) is get_corner


def test_kernel_returns_arrays_and_raises_exceptions():
    assert create_samples(Range(3.0, 9.0), 2).tolist() == [3, 4]
    with pytest.raises(ValueError, match="must not be negative"):
        create_samples(Range(3.0, 9.0), -1)


def test_unsupported_arguments_are_rejected():
    with pytest.raises(TypeError, match="argument of type list"):
        get_corner([[1], [2]])
    with pytest.raises(CompilationError):
        get_corner(1.0)


def test_kernel_runs_if_the_cache_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert compile_kernel(lambda value: value + 1)(2) == 3


def test_kernel_that_is_loaded_under_a_profiler_survives_garbage_collection():
    kernel = compile_kernel(lambda value: value - 1)
    with cProfile.Profile():
        compile_kernel(kernel.py_func)(3)
        assert kernel(3) == 2
    gc.collect()
    assert kernel(5) == 4


def test_numba_still_compiles_other_functions_that_share_its_library():
    assert compile_kernel(lambda value: max(value, 1.5))(1.0) == 1.5
    assert numba.njit(error_model="numpy")(lambda value: max(value, 1.5))(2.0) == 2
