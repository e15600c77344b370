"""The file format of a trained crater network, and its predictions."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import FailFast, Field

from ..base.arrays import Array
from ..base.settings import Settings
from ..base.stored import StoredModel
from .craters import OUTPUTS, Output, check_values, stack_columns
from .feasible_curve import MIN_TOLERANCE, FeasibleCurve, Positive
from .network import Network

MAX_LOG_MAGNITUDE = 200
MAX_HIDDEN_LAYER_COUNT, MAX_NEURON_COUNT = 32, 1000
Number = Annotated[float, Field(ge=-1e30, le=1e30)]
Neuron = Annotated[tuple[Number, ...], FailFast()]
Layer = Annotated[tuple[Neuron, ...], Field(max_length=MAX_NEURON_COUNT, fail_fast=True)]


class Scaling(Settings):
    """The normalization (value − centre)/span of each column."""

    centre: tuple[Number, ...]
    span: tuple[Positive, ...]

    @classmethod
    def from_values(cls, values: Array, min_span: ArrayLike) -> Self:
        """Return the scaling that maps each column of `values` into [−1, 1]."""
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        span = np.maximum((high - low) / 2, min_span)
        return cls(centre=((high + low) / 2).tolist(), span=span.tolist())

    def normalize_values(self, values: Array) -> Array:
        return np.asarray((values - self.centre) / self.span)

    def denormalize_values(self, scaled: Array) -> Array:
        return np.asarray(scaled * self.span + self.centre)


class ScaledNetwork(Settings):
    """A network and its scaling. It maps sizes in µm to the logarithms of `outputs`."""

    activation: Literal["tanh"] = "tanh"
    outputs: tuple[Output, ...]
    input_scaling: Scaling
    output_scaling: Scaling
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=MAX_HIDDEN_LAYER_COUNT + 1)

    def find_validation_errors(self) -> dict[str, str]:
        if self.outputs[:1] != OUTPUTS[:1] or len(set(self.outputs)) < len(self.outputs):
            return {"outputs": "must begin with energy_uj and have no duplicates"}
        for key, count in (("input_scaling", 2), ("output_scaling", len(self.outputs))):
            if not len(getattr(self, key).centre) == len(getattr(self, key).span) == count:
                return {key: f"must have {count} centres and {count} spans"}
        layer_sizes = [2, *map(len, self.layers)]
        widths = [{len(neuron) for neuron in layer} for layer in self.layers]
        if widths != [{count + 1} for count in layer_sizes[:-1]] or layer_sizes[-1] != len(
            self.outputs
        ):
            return {"layers": f"their shapes must map 2 inputs to {len(self.outputs)} outputs"}
        return {}

    def predict_outputs(self, size_um: Array) -> Array:
        """Return `OUTPUTS` for each row of `size_um`, unchecked; NaN for an untrained output."""
        log_outputs = self.output_scaling.denormalize_values(
            Network(self.layers)(self.input_scaling.normalize_values(size_um))
        )
        outputs = np.full((len(size_um), len(OUTPUTS)), np.nan)
        output_indices = [OUTPUTS.index(name) for name in self.outputs]
        outputs[:, output_indices] = np.exp(log_outputs.clip(-MAX_LOG_MAGNITUDE, MAX_LOG_MAGNITUDE))
        return outputs


class Accuracy(Settings):
    """Absolute cross-validation errors, in percent."""

    folds: int = Field(ge=2)
    mean_pct: dict[Output, Annotated[float, Field(ge=0)]]
    worst_pct: dict[Output, Annotated[float, Field(ge=0)]]


@dataclass(frozen=True)
class Prediction:
    """The prediction for each target, in arrays of equal length.

    Attributes
    ----------
    depth_um, diameter_um : ndarray
        The target size.
    verdict : ndarray of str
        "ok" if a feasible crater is within the tolerance, "impossible" if no energy gives both
        sizes, or "outside" if a size is beyond the range of the training data.
    nearest_depth_um, nearest_diameter_um : ndarray
        The size of the nearest feasible crater.
    energy_uj : ndarray
        The pulse energy for that crater.
    depth_variance_um2, diameter_variance_um2 : ndarray
        The variances of its size; NaN if the model does not predict them.
    """

    depth_um: Array
    diameter_um: Array
    verdict: NDArray[np.str_]
    nearest_depth_um: Array
    nearest_diameter_um: Array
    energy_uj: Array
    depth_variance_um2: Array
    diameter_variance_um2: Array


class CraterModel(StoredModel):
    """A trained crater network, with the keys of its model file.

    Attributes
    ----------
    trained_on : str
        The name of the training data.
    simulated : bool
        Whether the training data were simulated.
    cross_validated : Accuracy
        The mean and maximum cross-validation error of each output.
    reach : FeasibleCurve
        The crater sizes that some pulse energy produces.
    network : ScaledNetwork
        The weights and the scaling.
    """

    max_size_mb = 5

    format: Literal[1] = Field(description="Version of the model file format")
    kind: Literal["crater"] = "crater"
    trained_on: str
    simulated: bool
    cross_validated: Accuracy
    reach: FeasibleCurve
    network: ScaledNetwork

    def find_validation_errors(self) -> dict[str, str]:
        mean, worst = self.cross_validated.mean_pct, self.cross_validated.worst_pct
        if "energy_uj" not in mean or set(mean) != set(worst):
            return {
                "cross_validated": "mean_pct and worst_pct must have the same keys, with energy_uj"
            }
        return {}

    def predict(
        self, depth_um: ArrayLike, diameter_um: ArrayLike, tolerance_pct: float | None = None
    ) -> Prediction:
        """Predict the pulse energy for the feasible crater that is nearest to each target.

        Parameters
        ----------
        depth_um, diameter_um : array_like
            The target sizes: positive scalars, or 1-D arrays of equal length.
        tolerance_pct : float, optional
            The maximum relative error of both sizes for the verdict "ok". By default, twice the
            scatter of each size about the feasible curve, and at least 2%.

        Returns
        -------
        Prediction
            The verdict, nearest feasible size, energy and variances for each target.
        """
        targets_um = stack_columns(depth_um=depth_um, diameter_um=diameter_um)
        for name, values in zip(("depth_um", "diameter_um"), targets_um.T, strict=True):
            check_values(name, values, zero=False)
        tolerance = np.array(self.reach.tolerance)
        if tolerance_pct is not None:
            check_values(
                "tolerance_pct", stack_columns(tolerance_pct=tolerance_pct)[:, 0], zero=False
            )
            tolerance[:] = tolerance_pct / 100
        nearest = self.reach.find_nearest(targets_um, tolerance)
        is_outside = self.reach.compute_extrapolation(targets_um) > min(MIN_TOLERANCE, *tolerance)
        # There are no training data off the curve, so the input is the nearest point on it.
        energy_uj, depth_variance_um2, diameter_variance_um2 = self.network.predict_outputs(
            nearest.size_um
        ).T
        return Prediction(
            depth_um=targets_um[:, 0],
            diameter_um=targets_um[:, 1],
            verdict=np.select([is_outside, nearest.distance > 1], ["outside", "impossible"], "ok"),
            nearest_depth_um=nearest.size_um[:, 0],
            nearest_diameter_um=nearest.size_um[:, 1],
            energy_uj=energy_uj.clip(*self.reach.energy_uj),
            depth_variance_um2=depth_variance_um2,
            diameter_variance_um2=diameter_variance_um2,
        )


def load_model(path: str | PathLike[str]) -> CraterModel:
    """Read a crater model file.

    Parameters
    ----------
    path : str or path
        A JSON file from `laserloop crater train` or `CraterModel.save`.

    Returns
    -------
    CraterModel
        The validated model.
    """
    return CraterModel.read(Path(path), "crater model", "crater train")
