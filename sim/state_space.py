"""State-space realisations of impulse responses, by the eigensystem realisation algorithm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from scipy.signal import StateSpace, tf2ss

from ..base.arrays import Array, Matrix
from ..base.errors import InputError

MAX_DELAY_TICKS = 2000

MAX_POLYNOMIAL_LENGTH = 64


def realise_transfer_function(numerator: Array, denominator: Array, period_s: float) -> Any:
    """Return the system for polynomials in 1/z of equal length."""
    length = max(len(np.trim_zeros(part, "b")) for part in (numerator, denominator))
    if length <= MAX_POLYNOMIAL_LENGTH:
        return StateSpace(*tf2ss(numerator[:length], denominator[:length]), dt=period_s)
    # A long numerator is an impulse response, which has a realisation of much lower order.
    delayed = realise_impulse_response(np.pad(numerator[1:], (0, 2 * length)), period_s)
    unit = np.eye(1, len(denominator))[0]
    return (delayed + numerator[0]) * realise_transfer_function(unit, denominator, period_s)


def realise_impulse_response(pulse: Array, period_s: float) -> Any:
    """Return a delay line in series with the highest-order stable realisation of `pulse`."""
    delay_ticks = count_delay_ticks(pulse)
    *_, (a, b, c) = iterate_realisations(pulse[delay_ticks:])
    return build_delayed_system(a, b, c, delay_ticks, period_s)


def count_delay_ticks(pulse: Array) -> int:
    """Return the number of leading zeros of `pulse`."""
    delay_ticks = int(np.argmax(np.abs(pulse) > 1e-9 * np.abs(pulse).max()))
    if delay_ticks > MAX_DELAY_TICKS:
        raise InputError(
            f"a state-space system can have a delay of at most {MAX_DELAY_TICKS} ticks, "
            f"got {delay_ticks}; lengthen period_s, or use `response`"
        )
    return delay_ticks


def iterate_realisations(pulse: Array) -> Iterator[tuple[Matrix, Matrix, Matrix]]:
    """Yield A, B and C of each stable realisation, by increasing order.

    The Hankel matrix has logarithmically spaced lags, so that it spans a long response.
    """
    lags = np.union1d(np.arange(40), np.geomspace(40, len(pulse) // 2 - 1, 150).astype(int))
    indices = np.add.outer(lags, lags)
    left, singular_values, right = np.linalg.svd(pulse[indices])
    shifted = left.T @ pulse[indices + 1] @ right.T
    rank = int(np.count_nonzero(singular_values > 1e-9 * singular_values[0]))
    for order in range(1, min(rank, 40) + 1):
        root = np.sqrt(singular_values[:order])
        a = shifted[:order, :order] / np.outer(root, root)
        if order == 1 or np.abs(np.linalg.eigvals(a)).max() <= 1 + 1e-9:
            yield a, (root * right[:order, 0])[:, None], left[:1, :order] * root


def build_delayed_system(a: Matrix, b: Matrix, c: Matrix, delay_ticks: int, period_s: float) -> Any:
    """Return the system A, B, C in series with a delay line."""
    system, n = StateSpace(a, b, c, 0, dt=period_s), delay_ticks
    if n == 0:
        return system
    return system * StateSpace(np.eye(n, k=-1), np.eye(n, 1), np.eye(1, n, n - 1), 0, dt=period_s)
