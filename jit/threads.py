"""Parallel loops in compiled code, for iterations of about a microsecond.

Each thread has a range of the items, and takes items from the other ranges when its own is empty.
The calling thread therefore never waits for a worker to start: without workers, as in a forked
process or on a busy machine, it runs every item itself. An OpenMP barrier has neither property.
"""

import atexit
import ctypes
import os
import sys
import threading
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
lazy from llvmlite import ir
lazy from numba.core import cgutils, types
lazy from threadpoolctl import ThreadpoolController

from .blocks import Block
from .intrinsics import Intrinsic
from .kernels import compile_inline_kernel, compile_threaded_kernel
lazy from .block_types import resolve_block_type
lazy from .lowering import WORD

MAX_THREADS = 8
MIN_ITEMS_PER_THREAD = 6
SPIN_COUNT = 100_000
"""A thread polls this many times, for about 0.1 ms, before it sleeps between polls."""
MAX_SLEEP_COUNT = 1000
"""A worker exits after this many consecutive sleeps of 1 ms."""

# Indices of the shared slots, which are 128 bytes apart to avoid false sharing. The range of a
# thread is one word: its end in the upper 32 bits, and its next item in the lower 32 bits.
_STRIDE = 16
_THREAD_COUNT, _TASK, _COMPLETED_COUNT, _RANGES = range(0, 4 * _STRIDE, _STRIDE)
_shared_slots = np.zeros(_RANGES + MAX_THREADS * _STRIDE, np.int64)
_workers: dict[int, threading.Thread] = {}

if sys.platform == "win32":
    _sleep, _SLEEP_ARGUMENT = ctypes.windll.kernel32.Sleep, 1
else:
    _sleep, _SLEEP_ARGUMENT = ctypes.CDLL(None).usleep, 1000
# Symbols are resolved when code is loaded, so cached code contains no address.
llvmlite.binding.add_symbol("laserloop_shared_slots", _shared_slots.ctypes.data)
llvmlite.binding.add_symbol("laserloop_sleep", ctypes.cast(_sleep, ctypes.c_void_p).value)


class ParallelTask(Block, interface=True):
    """The body of a parallel loop. Items must not write to memory that other items use."""

    def run_item(self, index: int, thread_index: int) -> None:
        """Process item `index`. `thread_index` is below `MAX_THREADS`, and selects work arrays."""
        raise NotImplementedError


def _get_shared_pointer(builder: Any, index: Any) -> Any:
    name = "laserloop_shared_slots"
    slots = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, WORD, name)
    return builder.gep(slots, [index])


@Intrinsic
def _load_shared(_context: Any, index: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load_atomic(_get_shared_pointer(builder, args[0]), "acquire", 8, typ=WORD)

    return types.int64(types.int64), generate_code


@Intrinsic
def _store_shared(_context: Any, index: Any, value: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store_atomic(args[1], _get_shared_pointer(builder, args[0]), "release", 8)

    return types.void(types.int64, types.int64), generate_code


@Intrinsic
def _fetch_add_shared(_context: Any, index: Any, increment: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _get_shared_pointer(builder, args[0]), args[1], "acq_rel")

    return types.int64(types.int64, types.int64), generate_code


@Intrinsic
def _cast_to_task(_context: Any, address: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], WORD.as_pointer())

    return resolve_block_type(ParallelTask)(types.int64), generate_code


@Intrinsic
def _sleep_briefly(_context: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, _args: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [ir.IntType(32)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "laserloop_sleep")
        builder.call(function, [ir.IntType(32)(_SLEEP_ARGUMENT)])

    return types.void(), generate_code


@compile_inline_kernel
def _has_item(item_range: int) -> bool:
    return item_range & 0xFFFFFFFF < item_range >> 32


@compile_inline_kernel
def _run_available_items(thread_index: int, thread_count: int) -> None:
    completed_count = 0
    for offset in range(thread_count):
        word = _RANGES + (thread_index + offset) % thread_count * _STRIDE
        while _has_item(_load_shared(word)):
            item = _fetch_add_shared(word, 1)
            if not _has_item(item):
                break
            _cast_to_task(_load_shared(_TASK)).run_item(item & 0xFFFFFFFF, thread_index)
            completed_count += 1
    _fetch_add_shared(_COMPLETED_COUNT, completed_count)


@compile_inline_kernel
def run_parallel(task: ParallelTask, item_count: int) -> None:
    """Call `task.run_item` for each index. The caller holds the GIL, so loops never overlap."""
    thread_count = max(min(_load_shared(_THREAD_COUNT), item_count // MIN_ITEMS_PER_THREAD), 1)
    if thread_count == 1:
        for index in range(item_count):
            _cast_to_task(_get_address(task)).run_item(index, 0)
        return
    _store_shared(_TASK, _get_address(task))
    _store_shared(_COMPLETED_COUNT, 0)
    for index in range(thread_count):
        start, stop = item_count * index // thread_count, item_count * (index + 1) // thread_count
        _store_shared(_RANGES + index * _STRIDE, stop << 32 | start)
    _run_available_items(0, thread_count)
    poll_count = 0
    while _load_shared(_COMPLETED_COUNT) < item_count:
        poll_count += 1
        if poll_count > SPIN_COUNT:  # a worker was pre-empted, so release this processor
            _sleep_briefly()


@Intrinsic
def _get_address(_context: Any, task: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], WORD)

    return types.int64(task), generate_code


@compile_threaded_kernel
def _run_worker(thread_index: int) -> None:
    idle_count = 0
    while idle_count < SPIN_COUNT + MAX_SLEEP_COUNT:
        thread_count = _load_shared(_THREAD_COUNT)
        if thread_count <= thread_index:
            return
        idle_count += 1
        if _has_item(_load_shared(_RANGES + thread_index * _STRIDE)):
            _run_available_items(thread_index, thread_count)
            idle_count = 0
        elif idle_count > SPIN_COUNT:
            _sleep_briefly()


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


@atexit.register
def _stop_worker_threads() -> None:
    """Stop the workers before the interpreter frees the memory that they poll."""
    _shared_slots[_THREAD_COUNT] = 0
    for worker in _workers.values():
        worker.join()


def start_worker_threads() -> None:
    """Start workers for the parallel loops that follow. They exit after about 1 s without work.

    The thread count is at most that of NumPy's BLAS, so OMP_NUM_THREADS and threadpoolctl limit it.
    """
    pools = _get_threadpool_controller().info()
    limit = min((pool["num_threads"] for pool in pools), default=1)
    _shared_slots[_THREAD_COUNT] = count = min(limit, os.process_cpu_count() or 1, MAX_THREADS)
    for index in range(1, count):
        if index not in _workers or not _workers[index].is_alive():
            _run_worker(MAX_THREADS)  # returns at once; compiles in the calling thread
            _workers[index] = threading.Thread(target=_run_worker, args=(index,), daemon=True)
            _workers[index].start()
