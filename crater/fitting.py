"""Fit one network to crater data, with the scaling and options of the paper's Step 0."""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import digamma

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.settings import Settings
from .craters import OUTPUTS, Craters, Output
from .feasible_curve import FeasibleCurve
from .model import MAX_HIDDEN_LAYER_COUNT, MAX_NEURON_COUNT, ScaledNetwork, Scaling
from .network import Network

DEFAULT_UPDATE_COUNT = 200_000
MAX_WEIGHT_COUNT, MAX_WEIGHT_UPDATES = 200_000, 2e10
MIN_TARGET_ERROR = 1e-6
VARIANCE_SPAN = 8.0
"""Minimum scaling span of ln(variance), so that noisy variances do not degrade the energy fit."""


class DivergenceError(InputError):
    """Training diverged, so no model was produced."""


class TrainingOptions(Settings):
    """The hyperparameters of training (the paper's Step 0).

    Attributes
    ----------
    hidden : tuple of int
        The number of neurons in each hidden layer.
    rate, momentum : float
        The learning rate α and the momentum μ.
    epochs : int, optional
        The maximum number of epochs. By default, 200,000 updates and at least 10 epochs.
    target_error : float, optional
        The average error E_av at which training stops. By default, the noise level of the data.
    seed : int
        The seed of the initial weights and of the order of the patterns.
    """

    hidden: tuple[Annotated[int, Field(ge=1, le=MAX_NEURON_COUNT)], ...] = Field(
        (32,),
        max_length=MAX_HIDDEN_LAYER_COUNT,
        description="Number of neurons in each hidden layer",
    )
    rate: float = Field(0.1, gt=0, description="Learning rate α; the paper uses 0.1")
    momentum: float = Field(0.3, ge=0, lt=1, description="Momentum μ; the paper uses 0.1 to 0.5")
    epochs: int | None = Field(None, ge=1, le=1_000_000, description="Maximum number of epochs")
    target_error: float | None = Field(None, ge=0, description="Average error E_av to stop at")
    seed: int = Field(1, ge=0, description="Seed of the initial weights and the pattern order")


class FitResult(NamedTuple):
    network: ScaledNetwork
    errors: Array
    target_error: float


def fit_network(
    craters: Craters, outputs: tuple[Output, ...], options: TrainingOptions
) -> FitResult:
    """Train one network on the logarithm of each of `outputs`."""
    sizes = [2, *options.hidden, len(outputs)]
    epochs = options.epochs or max(DEFAULT_UPDATE_COUNT // len(craters), 10)
    weight_count = sum(
        (input_count + 1) * neuron_count for input_count, neuron_count in pairwise(sizes)
    )
    if weight_count * epochs * len(craters) > MAX_WEIGHT_UPDATES:
        raise InputError(
            f"{weight_count:,} weights × {epochs:,} epochs × {len(craters):,} energies is over the "
            f"limit of {MAX_WEIGHT_UPDATES:,.0f}; use fewer neurons or fewer epochs"
        )
    if weight_count > MAX_WEIGHT_COUNT:
        raise InputError(
            f"hidden: {weight_count:,} weights is over the limit of {MAX_WEIGHT_COUNT:,}; "
            "use fewer neurons"
        )
    output_indices = [OUTPUTS.index(name) for name in outputs]
    log_targets = np.column_stack([np.log(craters.energy_uj), _estimate_log_variances(craters)])[
        :, output_indices
    ]
    input_scaling = Scaling.from_values(craters.size_um, 0.01 * craters.size_um.max(axis=0))
    output_scaling = Scaling.from_values(
        log_targets, np.array([1e-9, VARIANCE_SPAN, VARIANCE_SPAN])[output_indices]
    )
    target_error = options.target_error
    if target_error is None:
        target_error = max(
            _estimate_log_energy_noise(craters) / output_scaling.span[0] ** 2 / 2, MIN_TARGET_ERROR
        )

    rng = np.random.default_rng(options.seed)
    network = Network.create_random(sizes, rng)
    order = rng.permutation(len(craters))  # sorted order would bias the fit to high energies
    x, d = (
        input_scaling.normalize_values(craters.size_um)[order],
        output_scaling.normalize_values(log_targets)[order],
    )
    errors = network.train(
        x, d, rate=options.rate, momentum=options.momentum, epochs=epochs, target_error=target_error
    )
    # Targets are within ±1, so a constant output of 0 has an error below max_error.
    max_error = len(outputs)
    if not (errors[-1] < max_error and np.abs(network(x)).max() < 10):
        raise DivergenceError(
            f"{craters.origin}: training diverged: the average error is {errors[-1]:.3g} at epoch "
            f"{len(errors)}, so there is no model; reduce the rate ({options.rate:g}) or the "
            f"momentum ({options.momentum:g}), or use fewer neurons"
        )
    layers = [layer.tolist() for layer in network.layers]
    data = {"input_scaling": input_scaling, "output_scaling": output_scaling, "layers": layers}
    return FitResult(ScaledNetwork.parse({"outputs": outputs, **data}), errors, target_error)


def _estimate_log_variances(craters: Craters) -> Array:
    """Return ln s² plus its bias ln k − ψ(k), where k = (n − 1)/2; the bias is 44% at n = 3."""
    k = np.where(craters.repeats > 1, (craters.repeats - 1) / 2, np.nan)
    bias = np.nan_to_num(np.log(k) - digamma(k))
    variances = np.where(craters.variance_um2 > 0, craters.variance_um2, np.nan)
    return np.array(np.log(variances) + bias[:, None])


def _estimate_log_energy_noise(craters: Craters) -> float:
    """Return the mean square error of ln E due to scatter. A smaller error means overfitting."""
    curve = FeasibleCurve.from_craters(craters)
    energy_uj = curve.find_nearest(craters.size_um, curve.tolerance).energy_uj
    return float(np.mean(np.log(energy_uj / craters.energy_uj) ** 2))
