"""A multilayer network, trained pattern by pattern with momentum (the paper's Steps 0 to 11).

    u = W·y + w₀,  y = f(u)                      each layer in turn            (6 to 9)
    E(n) = ½·Σ (d − y)²,  E_av = mean of E(n)                                  (10, 11)
    δ = (d − y)·f′(u)                            in the output layer           (12)
    δ = (Σ δₖ·wₖ)·f′(u)                          in a hidden layer             (15)
    Δw(n) = μ·Δw(n − 1) + α·δ·y,  w ← w + Δw     with y = 1 for a bias         (13, 14, 16 to 18)

Our copy of the paper lacks its f. We assume tanh in the hidden layers and f(u) = u at the output.
A desired value that is NaN is missing, and contributes no error.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Array, Indices
from ..base.errors import InputError
from ..jit import compile_inline_vector_kernel, compile_kernel

MAX_INITIAL_WEIGHT = 0.1
DIVERGENCE_THRESHOLD = 1e100


class Network:
    """A multilayer perceptron with tanh hidden layers and a linear output layer.

    Parameters
    ----------
    layers : sequence of array_like
        A matrix for each layer, with a row for each neuron: its weights, then its bias.
    """

    def __init__(self, layers: Sequence[ArrayLike]) -> None:
        matrices = [np.asarray(layer, dtype=np.float64) for layer in layers]
        self.sizes: Indices = np.array([matrices[0].shape[1] - 1, *map(len, matrices)], np.int64)
        if [matrix.shape for matrix in matrices] != _get_layer_shapes(self.sizes.tolist()):
            raise InputError("layers: each row must have a weight for each input, and a bias")
        self.weights: Array = np.concatenate([matrix.ravel() for matrix in matrices])
        self._weight_changes = np.zeros_like(self.weights)

    @classmethod
    def create_random(cls, sizes: Sequence[int], rng: np.random.Generator) -> Self:
        """Create a network with uniformly distributed weights in ±0.1 (Step 1).

        Parameters
        ----------
        sizes : sequence of int
            The number of inputs, then the number of neurons in each layer.
        rng : numpy.random.Generator
            The source of the weights.

        Returns
        -------
        Network
        """
        return cls(
            [
                rng.uniform(-MAX_INITIAL_WEIGHT, MAX_INITIAL_WEIGHT, s)
                for s in _get_layer_shapes(sizes)
            ]
        )

    @property
    def layers(self) -> list[Array]:
        """The weight matrix of each layer, as a view of `weights`."""
        shapes = _get_layer_shapes(self.sizes.tolist())
        parts = np.split(self.weights, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def __call__(self, inputs: ArrayLike) -> Array:
        """Return a row of outputs for each row of `inputs`."""
        return _compute_outputs(self.sizes, self.weights, _convert_patterns(inputs, self.sizes[0]))

    def train(
        self,
        inputs: ArrayLike,
        desired: ArrayLike,
        *,
        rate: float,
        momentum: float,
        epochs: int,
        target_error: float = 0.0,
    ) -> Array:
        """Train in place, with an update after each pattern in the given order (Steps 2 to 11).

        Parameters
        ----------
        inputs, desired : array_like
            A row of inputs and a row of desired outputs for each pattern.
        rate, momentum : float
            The learning rate α and the momentum μ.
        epochs : int
            The maximum number of epochs.
        target_error : float
            Training stops when E_av is below this value, or when it diverges.

        Returns
        -------
        ndarray
            The average error E_av of each completed epoch.
        """
        x, d = _convert_patterns(inputs, self.sizes[0]), _convert_patterns(desired, self.sizes[-1])
        if not len(x) == len(d) > 0:
            raise InputError(
                f"inputs and desired must have the same positive length, got {len(x)} and {len(d)}"
            )
        hyperparameters = float(rate), float(momentum), float(target_error)
        errors = np.empty(epochs)
        return errors[
            : _train_epochs(
                self.sizes, self.weights, self._weight_changes, x, d, *hyperparameters, errors
            )
        ]


def _get_layer_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return [(neuron_count, input_count + 1) for input_count, neuron_count in pairwise(sizes)]


def _convert_patterns(rows: ArrayLike, width: int) -> Array:
    patterns = np.array(rows, dtype=np.float64, order="C", ndmin=2)
    if patterns.shape[1:] != (width,):
        raise InputError(f"expected rows of {width} numbers, got the shape {patterns.shape}")
    return patterns


@compile_inline_vector_kernel
def _compute_tanh(u: float) -> float:
    """Return tanh(u) within 1e-15, without a library call, so that a loop over it vectorises."""
    x = min(max(u, -20.0), 20.0) / 64
    series = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040 + x / 40320)))
    expm1 = x * (1 + x * (1 / 2 + x * (1 / 6 + x * series)))
    for _ in range(7):  # doubles the argument, from x to 2u
        expm1 *= expm1 + 2
    return expm1 / (expm1 + 2)


# Row l of `y` holds the outputs of layer l followed by a 1, so the bias is an ordinary weight.
# Unsigned indices omit the check for a negative index, so that the inner loops vectorise. So does a
# constant fan-in, for which the compiler vectorises the loop over the neurons instead.

_TWO_INPUT_FAN_IN = 3


@compile_inline_vector_kernel
def _sum_inputs(w: Array, y: Array, fan_in: int, sums: Array) -> None:
    for j in range(len(sums)):
        u = 0.0
        for i in range(fan_in):
            u += w[np.uint64(j * fan_in + i)] * y[i]
        sums[j] = u


@compile_inline_vector_kernel
def _update_weights(
    w: Array, dw: Array, y: Array, fan_in: int, delta: Array, rate: float, momentum: float
) -> None:
    for j in range(len(delta)):
        for i in range(fan_in):
            ji = np.uint64(j * fan_in + i)
            dw[ji] = momentum * dw[ji] + rate * delta[j] * y[i]
            w[ji] += dw[ji]


@compile_inline_vector_kernel
def _propagate_forward(sizes: Indices, w: Array, y: Array) -> None:
    """Compute each row of `y` from the inputs in y[0] (Steps 4 and 5)."""
    offset, output_layer = 0, len(sizes) - 1
    for layer in range(1, output_layer + 1):
        fan_in, sums = sizes[layer - 1] + 1, y[layer, : sizes[layer]]
        if fan_in == _TWO_INPUT_FAN_IN:
            _sum_inputs(w[offset:], y[layer - 1], _TWO_INPUT_FAN_IN, sums)
        else:
            _sum_inputs(w[offset:], y[layer - 1], fan_in, sums)
        offset += fan_in * len(sums)
        if layer < output_layer:
            for j in range(len(sums)):
                sums[j] = _compute_tanh(sums[j])


@compile_inline_vector_kernel
def _propagate_backward(
    sizes: Indices, w: Array, dw: Array, y: Array, delta: Array, rate: float, momentum: float
) -> None:
    """Update `w` from the output layer's δ in delta[-1] (Steps 8 to 10)."""
    offset = len(w)
    for layer in range(len(sizes) - 1, 0, -1):
        fan_in = sizes[layer - 1] + 1
        offset -= fan_in * sizes[layer]
        weights, changes = w[offset:], dw[offset:]
        inputs, deltas, lower_deltas = y[layer - 1], delta[layer, : sizes[layer]], delta[layer - 1]
        if layer > 1:
            for i in range(fan_in - 1):
                lower_deltas[i] = 0.0
            for j in range(len(deltas)):
                for i in range(fan_in - 1):
                    slope = 1 - inputs[i] * inputs[i]
                    lower_deltas[i] += deltas[j] * weights[np.uint64(j * fan_in + i)] * slope
        if fan_in == _TWO_INPUT_FAN_IN:
            _update_weights(weights, changes, inputs, _TWO_INPUT_FAN_IN, deltas, rate, momentum)
        else:
            _update_weights(weights, changes, inputs, fan_in, deltas, rate, momentum)


@compile_kernel
def _compute_outputs(sizes: Indices, w: Array, x: Array) -> Array:
    y, outputs = np.ones((len(sizes), sizes.max() + 1)), np.empty((len(x), sizes[-1]))
    for n in range(len(x)):
        for i in range(sizes[0]):
            y[0, i] = x[n, i]
        _propagate_forward(sizes, w, y)
        for j in range(sizes[-1]):
            outputs[n, j] = y[-1, j]
    return outputs


@compile_kernel
def _train_epochs(
    sizes: Indices,
    w: Array,
    dw: Array,
    x: Array,
    d: Array,
    rate: float,
    momentum: float,
    target_error: float,
    errors: Array,
) -> int:
    y = np.ones((len(sizes), sizes.max() + 1))
    delta = np.ones(y.shape)
    for epoch in range(len(errors)):
        total = 0.0
        for n in range(len(x)):
            for i in range(sizes[0]):
                y[0, i] = x[n, i]
            _propagate_forward(sizes, w, y)
            for j in range(sizes[-1]):
                delta[-1, j] = 0.0 if math.isnan(d[n, j]) else d[n, j] - y[-1, j]
                total += 0.5 * delta[-1, j] ** 2
            _propagate_backward(sizes, w, dw, y, delta, rate, momentum)
        errors[epoch] = total / len(x)
        if not target_error <= errors[epoch] < DIVERGENCE_THRESHOLD:
            return epoch + 1
    return len(errors)
