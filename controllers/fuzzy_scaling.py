"""Default scales of the fuzzy controller, from the robust PI design for the same process.

The slopes of the control surface act as the gains of an incremental PI controller:

    ki·h = slope₀·step_w/error_k        kp = slope₁·step_w/change_k

That leaves one free scale, which determines where the surface saturates.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..fuzzy import FuzzySystem
from ..sim.process_model import ProcessModel
from .robust_pi import SETPOINT_WEIGHT, design_robust_pi

MIN_SCALE, MAX_SCALE = 1e-6, 1e9

# For a nonlinear surface: its maximum slopes as multiples of the PI's gains, and error_k as a
# fraction of the set-point's rise. Like the nonlinear rule base, they were chosen on the standard
# process, for the minimum ripple that retains the PI's overshoot and recovery time.
INTEGRAL_FACTOR, PROPORTIONAL_FACTOR, ERROR_RANGE_FRACTION = 0.68, 0.97, 0.18

CHANGE_RANGE_FRACTION = 0.7
"""The minimum change_k/rise of a nonlinear surface in a loop that is not power-limited."""

MAX_IAE_RATIO = 0.135
"""The largest ratio of linear to power-limited IAE at which the loop counts as power-limited."""

MIN_INTEGRAL_RATE, MAX_INTEGRAL_RATE = 0.5, 0.8
"""The range of h/Ti for which the nonlinear rule base was designed. A delay lowers h/Ti."""

MIN_CHANGE_TO_NOISE = 20
"""With a smaller change_k/noise_k, noise reaches the flat part of the nonlinear surface."""


def get_range_limits(system: FuzzySystem) -> Array:
    """Return the largest magnitude in the range of each input, and of the output."""
    return np.array([max(map(abs, each.range)) for each in system.inputs + system.outputs])


@lru_cache(maxsize=32)
def compute_max_slopes(system: FuzzySystem, near_zero: bool = False) -> tuple[float, float]:
    """Return the maximum secant slope of F along each input, with ranges normalised to ±1.

    The secants span 5% to 100% of the range, or from 0.01% if `near_zero`.
    """
    fractions, limits = np.linspace(0.05, 1, 20), get_range_limits(system)
    if near_zero:
        fractions = np.append(np.geomspace(1e-4, 0.05, 10), fractions)

    def compute_max_slope(axis: int) -> float:
        rows = np.zeros((len(fractions), 2))
        rows[:, axis] = fractions * limits[axis]
        difference = system.evaluate(rows, unfired=0) - system.evaluate(-rows, unfired=0)
        return max(float((difference[:, 0] / (2 * limits[2] * fractions)).max()), 0.0)

    return compute_max_slope(0), compute_max_slope(1)


def is_power_limited(model: ProcessModel, rise_k: float) -> bool:
    """Return whether the laser's power, and not the loop's bandwidth, limits a rise by `rise_k`.

    Only then can a surface saturate at a small error without slowing the step response.
    """
    kp, ki = design_robust_pi(model)
    full_power_k = model.max_power_w * model.viewed_pulse.cumsum()
    reachable_k = min(rise_k, 0.8 * model.max_power_w * model.viewed_gain_k_w)
    power_limited_iae = model.period_s * np.maximum(reachable_k - full_power_k, 0).sum()
    linear_iae = reachable_k * (1 / model.viewed_gain_k_w + (1 - SETPOINT_WEIGHT) * kp) / ki
    integral_rate = ki * model.period_s / kp
    change_k = ERROR_RANGE_FRACTION * rise_k * integral_rate
    return bool(
        linear_iae <= MAX_IAE_RATIO * power_limited_iae
        and MIN_INTEGRAL_RATE <= integral_rate <= MAX_INTEGRAL_RATE
        and change_k >= MIN_CHANGE_TO_NOISE * model.noise_k
    )


def compute_start_gain(model: ProcessModel) -> float:
    """Return the PI's first output per kelvin of a set-point step, W/K."""
    kp, ki = design_robust_pi(model)
    return SETPOINT_WEIGHT * kp + ki * model.period_s


def design_scales(
    system: FuzzySystem,
    model: ProcessModel,
    rise_k: float,
    given_scales: Sequence[float | None],
    is_linear: bool,
) -> Array:
    """Return error_k, change_k and step_w for a set-point `rise_k` above ambient."""
    error_slope, change_slope = compute_max_slopes(system)
    if error_slope == 0:
        raise InputError(
            "controller: the rules never raise the power for a positive error, which is "
            "set-point minus reading; correct them, or give error_k, change_k and step_w"
        )
    kp, ki = design_robust_pi(model)
    if not is_linear:
        kp, ki = PROPORTIONAL_FACTOR * kp, INTEGRAL_FACTOR * ki
    step_per_error = ki * model.period_s / error_slope

    error_k, change_k, step_w = given_scales
    if step_w is None and error_k is not None:
        step_w = error_k * step_per_error
    elif step_w is None and is_linear:
        # The output saturates at the PI's first response to the set-point step, so that the
        # saturation has the effect of the set-point weight.
        first_step_w = compute_start_gain(model) * rise_k
        step_w = first_step_w if change_k is None else change_k * kp / change_slope
    elif step_w is None:
        step_w = ERROR_RANGE_FRACTION * rise_k * step_per_error
        if change_slope and change_k is None and not is_power_limited(model, rise_k):
            step_w = max(step_w, CHANGE_RANGE_FRACTION * rise_k * kp / change_slope)

    error_k = step_w / step_per_error
    scales = np.clip([error_k, step_w * change_slope / kp or error_k, step_w], MIN_SCALE, MAX_SCALE)
    return np.array([float(f"{scale:.4g}") for scale in scales])
