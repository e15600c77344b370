"""Planck's law for one-colour and two-colour (ratio) pyrometers.

With u = 1/T in 1/K and θ = c₂/λ in K, the spectral radiance is proportional to

    L(θ, u) = 1/(exp(θ·u) − 1)

A one-colour pyrometer measures the signal S = L(θ₁, u), and a two-colour pyrometer
S = L(θ₁, u)/L(θ₂, u). If the signal is `ratio` times what the instrument assumes, it reports the
temperature at which S(u_read) = ratio·S(u).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..jit import Block, compile_inline_kernel

C2_UM_K = 14387.768775039338
"""Second radiation constant h·c/k, µm·K. It is a literal because SciPy is slow to import."""

MAX_NEWTON_ITERATIONS = 50
MAX_EXPONENT = 700.0


@compile_inline_kernel
def compute_radiance(theta_k: float, temperature_k: float) -> float:
    """Return L. It has a positive lower bound, so that its logarithm is finite."""
    return 1 / (math.exp(theta_k / max(temperature_k, theta_k / MAX_EXPONENT)) - 1)


class Radiometer(Block):
    """The signal S as a function of temperature, and its inverse.

    `compute_log_signal` and `compute_log_slope` also accept arrays when called from Python.
    """

    first_theta_k: float  # θ₁, of the shorter wavelength
    second_theta_k: float  # θ₂, or 0 for a one-colour pyrometer

    @staticmethod
    def from_settings(wavelengths_um: Sequence[float]) -> Radiometer:
        return Radiometer(
            first_theta_k=C2_UM_K / wavelengths_um[0],
            second_theta_k=C2_UM_K / wavelengths_um[1] if len(wavelengths_um) == 2 else 0.0,
        )

    def compute_log_signal(self, inverse_k: Any) -> Any:
        """Return ln S at u = `inverse_k`, in a form that does not overflow at low temperatures."""
        first, second = self.first_theta_k * inverse_k, self.second_theta_k * inverse_k
        log_signal = -first - np.log(-np.expm1(-first))
        if self.second_theta_k > 0:
            log_signal += second + np.log(-np.expm1(-second))
        return log_signal

    def compute_log_slope(self, inverse_k: Any) -> Any:
        """Return d(ln S)/du at u = `inverse_k`, in K. It is always negative."""
        slope_k = self.first_theta_k / np.expm1(-self.first_theta_k * inverse_k)
        if self.second_theta_k > 0:
            slope_k -= self.second_theta_k / np.expm1(-self.second_theta_k * inverse_k)
        return slope_k

    def invert_radiances(self, first: float, second: float) -> float:
        """Return the temperature in K that the radiances L at θ₁ and θ₂ indicate."""
        brightness_k = self.first_theta_k / math.log1p(1 / first)
        if self.second_theta_k == 0:
            return brightness_k
        ratio = compute_radiance(self.second_theta_k, brightness_k) / second
        return self.compute_apparent_k(brightness_k, ratio)

    def compute_apparent_k(self, temperature_k: float, ratio: float) -> float:
        """Return the temperature at which the signal is `ratio` times that at `temperature_k`.

        A two-colour signal approaches θ₂/θ₁ as T → ∞; a larger signal gives infinity.
        """
        inverse_k = 1 / temperature_k
        if self.second_theta_k == 0:
            exponent = self.first_theta_k * inverse_k
            shift = math.log1p(math.expm1(-exponent) * (1 - 1 / ratio))
            return self.first_theta_k / (exponent + shift)

        target = self.compute_log_signal(inverse_k) + math.log(ratio)
        if target >= math.log(self.second_theta_k / self.first_theta_k):
            return math.inf
        # ln S is concave and decreasing in u, so Newton's method converges from any u > 0.
        for _ in range(MAX_NEWTON_ITERATIONS):
            step = (target - self.compute_log_signal(inverse_k)) / self.compute_log_slope(inverse_k)
            inverse_k += step
            if abs(step) <= 1e-8 * inverse_k:  # the remaining error is about the square of this
                break
        return 1 / inverse_k
