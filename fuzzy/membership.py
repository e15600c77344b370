"""MATLAB's membership functions, compiled."""

import math

import numpy as np

from ..base.arrays import Vector
from ..jit import compile_inline_kernel, compile_kernel

PARAMETER_COUNTS = frozendict(
    trimf=3,
    trapmf=4,
    gbellmf=3,
    gaussmf=2,
    gauss2mf=4,
    sigmf=2,
    dsigmf=4,
    psigmf=4,
    smf=2,
    zmf=2,
    pimf=4,
    linsmf=2,
    linzmf=2,
)
"""The number of parameters of each shape. Compiled code identifies a shape by its index."""

SHAPES = tuple(PARAMETER_COUNTS)
TRI, TRAP, BELL, GAUSS, GAUSS2, SIG, DSIG, PSIG, S, Z, PI, LINS, LINZ = range(len(SHAPES))

_SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
_LOG2_COEFFICIENTS = tuple(2 / math.log(2) / (2 * n + 1) for n in range(8))
_EXP2_COEFFICIENTS = tuple(math.log(2) ** n / math.factorial(n) for n in range(12))


@compile_inline_kernel
def _evaluate_polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Return Σ cₙ·xⁿ, in groups of four terms for instruction-level parallelism."""
    c, square, total = coefficients, x * x, 0.0
    for n in range(len(c) - 4, -1, -4):
        group = (c[n] + c[n + 1] * x) + (c[n + 2] + c[n + 3] * x) * square
        total = group if n == len(c) - 4 else total * (square * square) + group
    return total


@compile_inline_kernel
def _compute_power(x: float, exponent: float) -> float:
    """Return x**exponent for x ≥ 0, within 1e-13. Unlike the C library's `pow`, it vectorises."""
    bits = np.float64(x + 1e-300).view(np.int64)
    binary_exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (binary_exponent << 52)).view(np.float64)
    t = (mantissa - 1) / (mantissa + 1)
    log2_x = binary_exponent + t * _evaluate_polynomial(t * t, _LOG2_COEFFICIENTS)
    log2 = min(max(exponent * log2_x, -1000.0), 1000.0)
    integer_part = np.rint(log2)
    scale = np.int64((np.int64(integer_part) + 1023) << 52).view(np.float64)
    return float(_evaluate_polynomial(log2 - integer_part, _EXP2_COEFFICIENTS) * scale)


@compile_inline_kernel
def evaluate_bell(x: float, a: float, b: float, c: float) -> float:
    """Return 1/(1 + |(x − c)/a|^(2b))."""
    return 1 / (1 + _compute_power(((x - c) / a) ** 2, b))


@compile_inline_kernel
def _evaluate_ramp(x: float, start: float, end: float) -> float:
    return 1.0 if x >= end else 0.0 if x <= start else (x - start) / (end - start)


@compile_inline_kernel
def _evaluate_spline(x: float, start: float, end: float) -> float:
    if start >= end:
        return 1.0 if x >= (start + end) / 2 else 0.0
    t = _evaluate_ramp(x, start, end)
    return 2 * t * t if t < 0.5 else 1 - 2 * (1 - t) * (1 - t)


@compile_inline_kernel
def _evaluate_gaussian(x: float, sigma: float, centre: float) -> float:
    return math.exp(-0.5 * ((x - centre) / sigma) ** 2)


@compile_inline_kernel
def _evaluate_sigmoid(x: float, slope: float, centre: float) -> float:
    return 1 / (1 + math.exp(min(-slope * (x - centre), 700.0)))


@compile_inline_kernel
def compute_membership(shape: int, x: float, a: float, b: float, c: float, d: float) -> float:
    """Return the membership of `x` in a set with the parameters a to d, in MATLAB's order."""
    if shape == TRI:
        return min(_evaluate_ramp(x, a, b), _evaluate_ramp(-x, -c, -b))
    if shape == BELL:
        return evaluate_bell(x, a, b, c)
    if shape == TRAP:
        return min(_evaluate_ramp(x, a, b), _evaluate_ramp(-x, -d, -c))
    if shape == GAUSS:
        return _evaluate_gaussian(x, a, b)
    if shape == GAUSS2:
        return _evaluate_gaussian(min(x, b), a, b) * _evaluate_gaussian(max(x, d), c, d)
    if shape == SIG:
        return _evaluate_sigmoid(x, a, b)
    if shape == DSIG:
        return abs(_evaluate_sigmoid(x, a, b) - _evaluate_sigmoid(x, c, d))
    if shape == PSIG:
        return _evaluate_sigmoid(x, a, b) * _evaluate_sigmoid(x, c, d)
    if shape == S:
        return _evaluate_spline(x, a, b)
    if shape == Z:
        return _evaluate_spline(-x, -b, -a)
    if shape == PI:
        return _evaluate_spline(x, a, b) * _evaluate_spline(-x, -d, -c)
    return _evaluate_ramp(x, a, b) if shape == LINS else 1 - _evaluate_ramp(x, a, b)


@compile_kernel
def compute_memberships(shape: int, parameters: Vector, values: Vector, output: Vector) -> None:
    """Write the membership of each of `values` to `output`. `parameters` has four items."""
    a, b, c, d = parameters
    for i in range(len(values)):
        output[i] = compute_membership(shape, values[i], a, b, c, d)
