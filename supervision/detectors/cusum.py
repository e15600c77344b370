"""Page's two-sided CUSUM test on the residual r.

    g± ← max(0, g± + weight·(±r − tolerance))        alarm while g± > threshold

The sums are capped at twice the threshold, so that they return to 0 soon after a fault ends.
"""

import math
from functools import cache

from ...jit import State
from ..residual import CUSUM_ALLOWANCE, Detector, DetectorContext, Residual, Status


@cache
def compute_cusum_threshold(false_alarms_per_tick: float) -> float:
    """Return the threshold h, in σ, that gives the false-alarm rate.

    It solves Siegmund's approximation of one side's average run length,
    (exp(x) − x − 1)/(2k²) with x = 2k·(h + 1.166).
    """
    scaled_run_length = 2 * CUSUM_ALLOWANCE**2 * 2 / false_alarms_per_tick
    x = 1.0
    for _ in range(20):
        x = math.log(scaled_run_length + x + 1)
    return x / (2 * CUSUM_ALLOWANCE) - 1.166


class CusumDetector(Detector):
    threshold_k: float
    high_sum_k: State[float] = 0.0
    low_sum_k: State[float] = 0.0

    @staticmethod
    def from_context(context: DetectorContext) -> Detector:
        threshold = compute_cusum_threshold(context.false_alarms_per_tick)
        return CusumDetector(threshold_k=threshold * context.noise_k)

    def check_residual(self, residual: Residual) -> bool:
        value_k, tolerance_k, cap_k = residual.value_k, residual.tolerance_k, 2 * self.threshold_k
        if residual.status == Status.VALID:
            high_k = self.high_sum_k + (value_k - tolerance_k) * residual.weight
            low_k = self.low_sum_k - (value_k + tolerance_k) * residual.weight
        # A measurement at a range limit bounds the temperature on one side only.
        elif residual.status == Status.AT_MIN:
            high_k, low_k = 0.0, self.low_sum_k - value_k - tolerance_k - residual.at_min_margin_k
        elif residual.status == Status.AT_MAX:
            high_k, low_k = self.high_sum_k + value_k - tolerance_k - residual.at_max_margin_k, 0.0
        else:
            high_k, low_k = self.high_sum_k, self.low_sum_k
        self.high_sum_k, self.low_sum_k = min(max(high_k, 0.0), cap_k), min(max(low_k, 0.0), cap_k)
        max_sum_k = max(self.high_sum_k, self.low_sum_k)
        residual.score = max_sum_k * (1 / self.threshold_k)
        residual.is_high = self.high_sum_k > self.threshold_k
        return residual.score > 1
