"""The transfer function of a controller without a linear form, from its response to an impulse.

A new controller is given the signals of the run up to an operating point, which puts it in the
state that it had there. The loop is then opened: the reading stays constant, except for an impulse,
and every output is accepted. Impulses of both signs give a central difference.
"""

from functools import partial

import numpy as np

from ..base.arrays import Array, Indices, Matrix, Vector
from ..base.errors import InputError
from ..jit import Block, Buffer, get_compiled_method
from ..runtime.result import Result
from ..sim.controller import Controller
from ..sim.profile import Profile
from ..sim.signals import Signals
from .margins import TransferFunction
from .operating_points import OperatingPoint, compute_programmed_feeds

IMPULSES_K = (1.0, 4.0, 16.0, 64.0)
"""The first that has an effect gives the result. The next tests whether the response is linear."""

SETTLING_TICKS = 100
RESPONSE_TICKS = (256, 2048, 16384, 131072)
MAX_INTEGRATOR_COUNT = 2

DECAY_TOLERANCE = 1e-7
"""A response has decayed when it stays below this fraction of its maximum."""

LINEARITY_TOLERANCE = 0.1


class _SignalPlayback(Block):
    """Replays the rows of `inputs`, and then repeats the last one with the loop open."""

    controller: Controller
    signals: Signals
    ticks: Indices
    inputs: Matrix  # set-point, position, feed, and the previous accepted output
    readings_c: Vector
    outputs_w: Buffer[Vector]

    def run(self) -> None:
        signals = self.signals
        for index in range(len(self.readings_c)):
            row = min(index, len(self.ticks) - 1)
            signals.tick = self.ticks[row] + index - row
            signals.setpoint_c, signals.position_mm = self.inputs[row, 0], self.inputs[row, 1]
            signals.feed_mm_s, signals.reading_c = self.inputs[row, 2], self.readings_c[index]
            signals.accepted_w = self.inputs[row, 3] if index == row else self.outputs_w[index - 1]
            signals.command_w = signals.accepted_w
            self.outputs_w[index] = self.controller.step(signals)


def linearise_controller(result: Result, point: OperatingPoint) -> tuple[TransferFunction, bool]:
    """Return the controller's transfer function at `point`, and whether it is linear there."""
    setpoint_c = float(result.trace["setpoint_c"][point.tick])
    # The output of an integrator is constant only at the set-point, and that of a proportional
    # controller is within its limits only at its offset. A limited output has a smaller response.
    measure = max(
        (partial(_measure_response, result, point, c) for c in {setpoint_c, point.reading_c}),
        key=lambda measure: np.abs(measure(IMPULSES_K[0], RESPONSE_TICKS[0])).sum(),
    )
    for impulse_k in IMPULSES_K:
        if (response := measure(impulse_k, RESPONSE_TICKS[0])).any():
            break
    difference = np.abs(measure(4 * impulse_k, len(response)) - response).max()
    is_linear = impulse_k == IMPULSES_K[0] and (
        difference <= LINEARITY_TOLERANCE * np.abs(response).max()
    )
    for tick_count in RESPONSE_TICKS:
        if transfer := _find_transfer_function(measure(impulse_k, tick_count)):
            return transfer, bool(is_linear)
    raise InputError(
        f'controller: kind = "{result.scenario.controller.kind}" has no linear form at '
        f"{point.time_s:g} s: its response to an impulse of {impulse_k:g} K does not settle within "
        f"{RESPONSE_TICKS[-1]:,} ticks. It is unstable, random or time-varying; check it with `run`"
    )


def _find_transfer_function(response: Array) -> TransferFunction | None:
    """Return a finite impulse response in series with integrators, if `response` is one."""
    denominator = np.ones(1)
    for _ in range(MAX_INTEGRATOR_COUNT + 1):
        is_significant = np.abs(response) > DECAY_TOLERANCE * np.abs(response).max()
        length = int(np.flatnonzero(is_significant).max(initial=0)) + 1
        # The difference of a slow decay is small too, but its sum is 0.
        has_sum = abs(response[:length].sum()) > 100 * abs(response[length:].sum())
        if length < len(response) / 2 and (has_sum or len(denominator) == 1):
            length = max(length, len(denominator))
            return response[:length], np.pad(denominator, (0, length - len(denominator)))
        response, denominator = np.diff(response, prepend=0), np.convolve(denominator, [1, -1])
    return None


def _measure_response(
    result: Result, point: OperatingPoint, reading_c: float, impulse_k: float, tick_count: int
) -> Array:
    """Return the output per kelvin of an impulse that lowers the reading."""
    scenario, trace, model = result.scenario, result.trace, result.scenario.process_model
    zeros = np.zeros(len(trace["time_s"]))
    ticks = np.flatnonzero(trace.get("program_mode", zeros)[: point.tick + 1] == 0)
    inputs = np.column_stack(
        [
            trace["setpoint_c"],
            trace["position_mm"],
            compute_programmed_feeds(scenario),
            np.append(0, (trace["command_w"] - trace.get("feedforward_w", zeros))[:-1]),
        ]
    )[ticks]
    replayed_c = np.where(np.isfinite(trace["filtered_c"]), trace["filtered_c"], trace["model_c"])
    start = len(ticks) + SETTLING_TICKS

    outputs_w = []
    for sign in (-1, 1):
        readings_c = np.append(replayed_c[ticks], np.full(SETTLING_TICKS + tick_count, reading_c))
        readings_c[start] += sign * impulse_k
        signals = Signals.from_ambient(model.ambient_c, model.period_s)
        signals.feeds = Profile.from_times(((0.0, inputs[-1, 2]),), model.period_s)
        playback = _SignalPlayback(
            controller=scenario.controller.build(model),
            signals=signals,
            ticks=ticks,
            inputs=inputs,
            readings_c=readings_c,
            outputs_w=np.empty(len(readings_c)),
        )
        try:
            get_compiled_method(playback.run)()
        finally:
            playback.close()
        outputs_w.append(playback.outputs_w[start:])
    return np.asarray((outputs_w[0] - outputs_w[1]) / (2 * impulse_k))
