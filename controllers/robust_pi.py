"""PI gains from a frequency response: the maximum integral gain subject to a robustness bound.

The integrated error after a load step is 1/ki, so ki is the objective. The Nyquist curve must stay
outside one circle, which bounds both sensitivity peaks by M (Åström and Hägglund's MIGO).
"""

from functools import lru_cache
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..sim.process_model import ProcessModel

MAX_SENSITIVITY = 1.55
SETPOINT_WEIGHT = 0.5
"""The set-point weight b that is used with these gains."""


@lru_cache(maxsize=256)
def design_robust_pi(
    model: ProcessModel, max_sensitivity: float = MAX_SENSITIVITY
) -> tuple[float, float]:
    """Return kp in W/K and ki in W/(K·s)."""
    if not model.reading_pulse.sum() > 1e-9:
        raise InputError(
            "controller: the reading's response to power is too late or too small to design gains "
            "from; check the delays and period_s, or give the controller's gains"
        )
    angles, plant = model.frequency_response
    m = max_sensitivity
    centre = -(2 * m**2 - 2 * m + 1) / (2 * m * (m - 1))
    radius = (2 * m - 1) / (2 * m * (m - 1))

    # Raising a gain from a stable loop keeps it stable until the curve first meets the circle.
    kp = np.linspace(0.05, 0.95, 37) * _find_intersection_gain(-centre, plant, radius)
    integrated = plant * model.period_s / (1 - np.exp(-1j * angles))
    ki = _find_intersection_gain(kp[:, None] * plant - centre, integrated, radius)
    # The maximum is flat, and the loop is better damped on its side of higher kp.
    index = int(np.flatnonzero(ki >= 0.85 * ki.max())[-1])
    return float(f"{kp[index]:.4g}"), float(f"{ki[index]:.4g}")


def _find_intersection_gain(start: Any, direction: Any, radius: float) -> Array:
    """Return the minimum g > 0 for which |start + g·direction| = radius at some frequency."""
    a = np.abs(direction) ** 2
    b = (start * direction.conj()).real
    c = np.abs(start) ** 2 - radius**2
    discriminant = b * b - a * c
    intersects = (discriminant >= 0) & (b < 0)
    gain = np.full(b.shape, np.inf)
    np.divide(c, np.sqrt(np.abs(discriminant)) - b, out=gain, where=intersects)
    return np.asarray(gain.min(axis=-1))
