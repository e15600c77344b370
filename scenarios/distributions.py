"""Distributions from which the values of scenario keys are drawn."""

import numpy as np
from pydantic import Field
lazy from scipy.special import ndtri

from ..base.arrays import Array
from ..base.settings import Settings


class Distribution(Settings):
    """The distribution of a drawn key: uniform from `low` to `high`, or normal."""

    low: float | None = Field(None, description="Lower bound of a uniform distribution")
    high: float | None = Field(None, description="Upper bound of a uniform distribution")
    log: bool = Field(False, description="Whether the logarithm is uniform from low to high")
    mean: float | None = Field(None, description="Mean of a normal distribution")
    sigma: float | None = Field(
        None, gt=0, description="Standard deviation of a normal distribution"
    )

    def find_validation_errors(self) -> dict[str, str]:
        keys = {key for key in ("low", "high", "mean", "sigma") if getattr(self, key) is not None}
        if keys not in ({"low", "high"}, {"mean", "sigma"}):
            return {"low": "give either low and high, or mean and sigma"}
        if self.low is None or self.high is None:
            if self.log:
                return {"log": "has no effect with mean and sigma; remove it, or use low and high"}
        elif self.low >= self.high:
            return {"low": f"must be less than high = {self.high:g}, got {self.low:g}"}
        elif self.log and self.low <= 0:
            return {"low": f"must be positive if log = true, got {self.low:g}"}
        with np.errstate(all="ignore"):
            if not np.isfinite(self.compute_quantiles(np.array([0.0, 1.0]))).all():
                return {"sigma" if self.sigma else "high": "the draws overflow; reduce the range"}
        return {}

    def compute_quantiles(self, probabilities: Array) -> Array:
        """Return the inverse cumulative distribution function at `probabilities`."""
        if self.low is None or self.high is None:
            scores = ndtri(probabilities.clip(1e-12, 1 - 1e-12))
            return np.asarray((self.mean or 0) + (self.sigma or 0) * scores)
        if self.log:
            return np.asarray(self.low * (self.high / self.low) ** probabilities)
        return self.low + (self.high - self.low) * probabilities
