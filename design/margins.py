"""Stability and margins of a sampled loop, from its frequency response."""

import math
from copy import replace
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..base.arrays import Array
from ..sim.process_model import ProcessModel
from .operating_points import OperatingPoint

type TransferFunction = tuple[Array, Array]
"""Numerator and denominator, as polynomials in 1/z."""

MIN_FFT_LENGTH = 1 << 19
LOGARITHMIC_POINT_COUNT = 2000
POINTS_PER_DELAY_TICK = 40
"""A delay then changes the phase by at most π/40 between adjacent frequencies."""


@lru_cache(maxsize=256)
def compute_process_response(model: ProcessModel) -> tuple[Array, Any]:
    """Return angles in rad/tick from 0 to π, and the response from command to filtered reading."""
    pulse = model.reading_pulse
    # Taper the second half: truncating a response that has not decayed would cause ripple.
    window = np.cos(np.linspace(-0.5, 0.5, len(pulse)).clip(0) * np.pi) ** 2
    nyquist_bin = max(MIN_FFT_LENGTH // 2, 4 * len(pulse))
    linear_count = POINTS_PER_DELAY_TICK * (int(np.abs(pulse).argmax()) + 1)
    bins = np.union1d(
        np.geomspace(1, nyquist_bin, LOGARITHMIC_POINT_COUNT).round(),
        np.linspace(0, nyquist_bin, min(linear_count, nyquist_bin) + 1).round(),
    ).astype(int)
    angles = np.pi * bins / nyquist_bin
    return angles, np.fft.rfft(pulse * window, 2 * nyquist_bin)[bins] * np.exp(-1j * angles)


@lru_cache(maxsize=256)
def _compute_unit_delays(model: ProcessModel) -> Any:
    """Return 1/z at the angles of `compute_process_response`."""
    return np.exp(-1j * compute_process_response(model)[0])


@dataclass(frozen=True, eq=False)
class LoopResponse:
    """The open loop L at one operating point, at frequencies up to the Nyquist frequency."""

    point: OperatingPoint
    controller: TransferFunction
    frequency_hz: Array
    values: Any
    is_stable: bool
    peak_sensitivity: float
    has_limit_cycle: bool = False

    @cached_property
    def phase(self) -> Array:
        """The unwrapped phase of `values`, rad."""
        return np.asarray(np.unwrap(np.angle(self.values)))

    @cached_property
    def margins(self) -> dict[str, Any]:
        """The margins; each is None if the curve lacks the crossing that defines it.

        For an unstable loop, the gain margin is the nearest factor that makes it stable, and the
        phase margin is negative.
        """
        crossings = self._find_crossings(self.values.imag)
        crossings.append((float(self.frequency_hz[-1]), complex(self.values[-1])))  # L(−1) is real
        gains = [(-1 / value.real, hz) for hz, value in crossings if value.real < -1e-9]
        gains.sort(key=lambda pair: abs(math.log(pair[0])))
        limits = (pair for pair in gains if self.is_stable or self._is_stable_beyond(pair[0]))
        gain, gain_hz = next(limits, (None, None))

        crossovers = self._find_crossings(np.abs(self.values) - 1)
        phases = [(float(np.angle(-value)), hz) for hz, value in crossovers]
        delays_s = [angle % math.tau / (math.tau * hz) for angle, hz in phases if self.is_stable]
        if not self.is_stable:  # a phase below −360° must not wrap to a positive margin
            leads = np.interp([hz for _, hz in phases], self.frequency_hz, self.phase + math.pi)
            phases = [(x, hz) for x, (_, hz) in zip(leads.tolist(), phases, strict=True) if x < 0]
        phase, phase_hz = min(phases, key=lambda pair: abs(pair[0]), default=(None, None))
        return {
            "stable": self.is_stable and not self.has_limit_cycle,
            "gain_margin": gain,
            "gain_margin_at_hz": gain_hz,
            "phase_margin_deg": None if phase is None else math.degrees(phase),
            "crossover_hz": phase_hz,
            "delay_margin_s": min(delays_s, default=None),
            "peak_sensitivity": self.peak_sensitivity,
        }

    def _is_stable_beyond(self, gain: float) -> bool:
        """Return whether the loop is stable with a factor slightly further from 1 than `gain`."""
        point = replace(self.point, controller_gain=gain * (0.99 if gain < 1 else 1.01))
        return compute_loop_response(point, self.controller).is_stable

    def _find_crossings(self, function: Array) -> list[tuple[float, complex]]:
        """Return the frequency and L at each sign change of `function`, by linear interpolation."""
        indices = np.flatnonzero(function[:-1] * function[1:] < 0)
        positions = indices + function[indices] / (function[indices] - function[indices + 1])
        frequency_hz, values = (
            np.interp(positions, np.arange(len(function)), samples).tolist()
            for samples in (self.frequency_hz, self.values)
        )
        return list(zip(frequency_hz, values, strict=True))


def compute_loop_response(point: OperatingPoint, controller: TransferFunction) -> LoopResponse:
    """Return the loop of `controller` and the process at `point`."""
    angles, process = compute_process_response(point.model)
    controller = point.controller_gain * controller[0], controller[1]
    unit_delays = _compute_unit_delays(point.model)
    numerator, denominator = (np.polyval(part[::-1], unit_delays) for part in controller)
    numerator = numerator * point.gain * process

    # Argument principle: the characteristic function has no zeros outside the unit circle if and
    # only if its phase is 0 at both z = 1 and z = −1.
    characteristic = denominator + numerator
    turns = np.angle(characteristic[2:] * characteristic[1:-1].conj())
    final_phase = np.angle(characteristic[1]) + turns.sum()
    is_stable = characteristic[0].real > -1e-12 and abs(final_phase) < math.pi / 2
    return LoopResponse(
        point=point,
        controller=controller,
        frequency_hz=angles[1:] / (math.tau * point.model.period_s),
        values=numerator[1:] / denominator[1:],
        is_stable=bool(is_stable),
        peak_sensitivity=float(np.abs(denominator[1:] / characteristic[1:]).max()),
    )
