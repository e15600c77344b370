"""The smallest loss of power that the supervisor detects, and its delay."""

from typing import TypedDict

import numpy as np

from ..base.arrays import Array
from ..sim.clock import to_seconds
from ..sim.process_model import ProcessModel
from ..sim.trace import Trace
from .residual import CUSUM_ALLOWANCE, Status
from .supervisor import ModelBasedSupervisor

MAX_SAMPLE_COUNT = 5000
MAX_DELAY_TICKS = 10_000


class Sensitivity(TypedDict):
    """The entry `sensitivity` in summary.json. None means that no loss is detectable."""

    noise_k: float
    tolerance_k: float | None
    min_power_loss: float | None
    detection_s: float | None


def estimate_sensitivity(
    trace: Trace, process: ProcessModel, supervisor: ModelBasedSupervisor
) -> Sensitivity:
    """Return the sensitivity at the median rise and tolerance of the valid rows without an alarm.

    The smallest loss exceeds the tolerance by the CUSUM's allowance, which is the shift that the
    test is designed for. The delay is that of the noiseless residual.
    """
    noise_k = supervisor.estimator.noise_k
    result = Sensitivity(noise_k=noise_k, tolerance_k=None, min_power_loss=None, detection_s=None)
    sampled = slice(None, None, 1 + len(trace["alarm"]) // MAX_SAMPLE_COUNT)
    rows = {name: values[sampled] for name, values in trace.items()}
    is_used = (rows["status"] == Status.VALID) & (rows["alarm"] == 0) & (rows["command_w"] > 0)
    if not is_used.any():
        return result
    rise_k = _compute_median((rows["model_c"] + rows["correction_k"])[is_used])
    rise_k -= supervisor.ambient_c
    tolerance_k = result["tolerance_k"] = _compute_median(rows["tolerance_k"][is_used])
    shift_k = tolerance_k + CUSUM_ALLOWANCE * noise_k
    if shift_k < rise_k and process.gain_k_w > 0:
        response = process.temperature_pulse[:MAX_DELAY_TICKS].cumsum() / process.gain_k_w
        increments_k = np.maximum(shift_k * response - tolerance_k, 0)
        if tick_count := _count_ticks(increments_k, supervisor.detectors.cusum.threshold_k):
            result["min_power_loss"] = shift_k / rise_k
            result["detection_s"] = to_seconds(tick_count, process.period_s)
    return result


def _compute_median(values: Array) -> float:
    """Return the upper median; a sort takes a fifth of the time of `np.median`."""
    return float(np.sort(values)[len(values) // 2])


def _count_ticks(increments_k: Array, threshold_k: float) -> int | None:
    """Return the ticks until the sum exceeds `threshold_k`; the last increment is repeated."""
    sums_k = increments_k.cumsum()
    if sums_k[-1] > threshold_k:
        return int(np.searchsorted(sums_k, threshold_k, "right")) + 1
    if sums_k[-1] + increments_k[-1] * (MAX_DELAY_TICKS - len(sums_k)) <= threshold_k:
        return None
    return len(sums_k) + int((threshold_k - sums_k[-1]) / increments_k[-1]) + 1
