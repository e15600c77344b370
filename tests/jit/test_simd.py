"""Vector operations against NumPy."""

import numpy as np

from laserloop.jit import compile_kernel
from laserloop.jit.simd import (
    add_pairs,
    allocate_aligned,
    fill_lanes,
    load_lanes,
    max_lanes,
    min_lanes,
    reduce_max,
    reduce_sum,
    repeat_lanes,
    select_lanes,
    store_lanes,
)


@compile_kernel
def apply_operations(values, output):
    a, b = load_lanes(values, 1, 8), load_lanes(values, 9, 8)
    store_lanes(output[0], 0, (2 - a) * b / 4 + fill_lanes(3, 8))
    store_lanes(output[1], 0, select_lanes((a < b) & (a >= 0) | (b > 5), a, -1))
    store_lanes(output[2], 0, min_lanes(max_lanes(a, 0), b))
    store_lanes(output[3], 0, repeat_lanes(add_pairs(a)))
    return reduce_max(a), reduce_sum(b)


def test_operations_match_numpy():
    values = np.random.default_rng(1).integers(-9, 10, 17).astype(np.float32)
    a, b, output = values[1:9], values[9:], allocate_aligned(4, 8)
    assert apply_operations(values, output) == (a.max(), b.sum())
    expected = [
        (2 - a) * b / 4 + 3,
        np.where((a < b) & (a >= 0) | (b > 5), a, -1),
        np.minimum(np.maximum(a, 0), b),
        (a[::2] + a[1::2]).repeat(2),
    ]
    assert np.array_equal(output, expected)
    assert output.ctypes.data % 64 == 0
