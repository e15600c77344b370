"""A low-order system for the open loop, whose margins survive a conversion to polynomials.

Tools such as `control.margin` find the crossings as roots of polynomials, and accept roots that
are only near the unit circle. Heat conduction has many poles near z = 1. They hardly affect the
closed loop, but they cause such false roots. So several fits are made, each exact at the
frequencies of the margins, and compared by their error and by the margins that their roots give.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.signal import ss2tf

from ..base.arrays import Array, Matrix
from ..sim.state_space import build_delayed_system, count_delay_ticks, iterate_realisations
from .margins import LoopResponse, compute_process_response

MAX_ORDER, RELOCATION_COUNT, FREQUENCY_COUNT = 10, 6, 400

MIN_ERROR, FALLBACK_ERROR, MAX_ERROR = 1e-3, 0.01, 0.5
"""Of fits within the first, the lowest order is preferred. An error is relative to |L|, or to |L|²
where |L| > 1. The ripple of a volume plant's grid can cause a large one at a single frequency."""

CROSSING_WEIGHT, MARGIN_WEIGHT = 1e3, 10

ROUNDING_ERROR, ROUNDING_TRIAL_COUNT = 1e-15, 24

MAX_ROOT_TICKS = 80
"""With a longer delay no fit has accurate roots."""


class _Fit(NamedTuple):
    error: float
    a: Matrix
    b: Matrix
    c: Matrix


def reduce_open_loop(loop: LoopResponse, controller: Any) -> Any:
    """Return the system `controller` in series with a low-order fit of the process of `loop`."""
    model, margins = loop.point.model, loop.margins
    delay_ticks = count_delay_ticks(model.reading_pulse)
    crossings_hz = [margins[key] for key in ("crossover_hz", "gain_margin_at_hz") if margins[key]]
    fits = sorted(
        _iterate_fits(loop, delay_ticks, crossings_hz),
        key=lambda fit: (max(fit.error, MIN_ERROR), len(fit.a)),
    )

    def build_system(fit: _Fit) -> Any:
        return build_delayed_system(fit.a, fit.b, fit.c, delay_ticks, model.period_s) * controller

    # If no fit keeps the margins, a low order at least keeps the polynomials' values accurate.
    best_fit = min(fits, key=lambda fit: (max(fit.error, FALLBACK_ERROR), len(fit.a)))
    best_error = MAX_ERROR
    for fit in fits if delay_ticks <= MAX_ROOT_TICKS else ():
        if max(fit.error, MIN_ERROR) >= best_error:
            break
        system = build_system(fit)
        (numerator,), denominator = ss2tf(system.A, system.B, system.C, system.D)
        # Another tool rounds differently, so the result must not depend on the last bits.
        error = fit.error
        for noise in np.random.default_rng(0).normal(size=(ROUNDING_TRIAL_COUNT, len(numerator))):
            factors = 1 + ROUNDING_ERROR * noise
            deviation = _compare_margins(numerator * factors, denominator / factors, margins)
            error = max(error, fit.error + MARGIN_WEIGHT * deviation)
            if error >= best_error:
                break
        else:
            best_fit, best_error = fit, error
    return build_system(best_fit)


def _compare_margins(numerator: Array, denominator: Array, margins: dict[str, Any]) -> float:
    """Return the error of the log gain margin or of the phase margin in radians, from roots."""

    def evaluate_at_roots(polynomial: Array) -> Any:
        z = np.roots(polynomial)
        is_near = np.abs(np.abs(z) - 1) < np.finfo(float).eps ** (1 / (len(polynomial) + 2))
        z = z[is_near & (z.imag >= 0)]
        with np.errstate(all="ignore"):
            return z, np.polyval(numerator, z) / np.polyval(denominator, z)

    product = np.convolve(numerator, denominator[::-1])
    _, values = evaluate_at_roots(product - product[::-1])
    log_gains = np.abs(np.log(np.abs(values[values.real < 0])))
    squares = [np.convolve(part, part[::-1]) for part in (numerator, denominator)]
    z, values = evaluate_at_roots(squares[0] - squares[1])
    phases = np.abs(np.angle(-values[z.imag > 0]))

    errors = [0.0]
    if gain := margins["gain_margin"]:
        errors.append(abs(log_gains.min(initial=np.inf) - abs(np.log(gain))))
    if phase_deg := margins["phase_margin_deg"]:
        errors.append(abs(phases.min(initial=np.inf) - np.radians(abs(phase_deg))))
    return max(errors)


def _iterate_fits(
    loop: LoopResponse, delay_ticks: int, crossings_hz: list[float]
) -> Iterator[_Fit]:
    """Yield fits of the process without its delay, with the poles of several methods."""
    point = loop.point
    pulse = point.gain * point.model.reading_pulse[delay_ticks:]
    angles, response = (values[1:] for values in compute_process_response(point.model))
    response = point.gain * response * np.exp(1j * angles * delay_ticks)
    scales = np.maximum(np.abs(response), np.abs(pulse).max()) * np.maximum(np.abs(loop.values), 1)
    frequency_hz = np.geomspace(loop.frequency_hz[0], loop.frequency_hz[-1], FREQUENCY_COUNT)
    angles, response, weights = (
        np.interp(np.append(frequency_hz, crossings_hz), loop.frequency_hz, values)
        for values in (angles, response, 1 / scales)
    )
    emphasis = np.where(np.arange(len(angles)) < FREQUENCY_COUNT, 1, CROSSING_WEIGHT)

    def compute_states(a: Matrix, b: Matrix) -> Any:
        return np.linalg.solve(np.exp(1j * angles)[:, None, None] * np.eye(len(a)) - a, b)[..., 0]

    def fit_output(a: Matrix, b: Matrix) -> _Fit:
        states = compute_states(a, b)
        c = _solve_real(states, response, weights * emphasis)
        return _Fit(float(np.abs(weights * (states @ c - response)).max()), a, b, c[None])

    for a, b, _ in islice(iterate_realisations(pulse), MAX_ORDER):
        yield fit_output(a, b)
        for _ in range(RELOCATION_COUNT):  # vector fitting, by Gustavsen and Semlyen
            states = compute_states(a, b)
            basis = np.hstack([states, -response[:, None] * states])
            relocated = a - b * _solve_real(basis, response, weights)[len(a) :]
            if np.abs(np.linalg.eigvals(relocated)).max() < 1:
                a = relocated
        yield fit_output(a, b)

        # Real poles from the slowest one upwards, and a delay of one tick for the sensor's filter.
        slowest = np.clip(np.abs(np.linalg.eigvals(a)).max(), 0.5, 1 - 1e-9)
        for count in range(2, 6):
            poles = np.exp(-np.geomspace(-np.log(slowest), 1.5, count))
            modal = np.diag(np.append([0, 0], poles))
            modal[1, 0] = 1
            yield fit_output(modal, np.append([1.0, 0.0], np.ones(count))[:, None])


def _solve_real(basis: Any, target: Any, weights: Array) -> Array:
    """Return the real coefficients of the weighted least-squares fit to a complex `target`."""
    basis, target = weights[:, None] * basis, weights * target
    stacked = np.vstack([basis.real, basis.imag])
    norms = np.linalg.norm(stacked, axis=0)
    solution = np.linalg.lstsq(stacked / norms, np.append(target.real, target.imag))[0]
    return np.asarray(solution / norms)
