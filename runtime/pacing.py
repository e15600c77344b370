"""Soft real time: tick k is due at start + k·period/speed, however late earlier ticks were."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..base.errors import InputError

SHORT_SLEEP_LEAD_S, SHORT_SLEEP_S, SPIN_S = 0.0025, 0.0001, 0.0005
"""A long sleep can overshoot by a millisecond or two, since the processor enters a deep idle state.
It therefore ends SHORT_SLEEP_LEAD_S before a tick. Short sleeps follow, and then a busy loop."""

WARMUP_END_S = 0.00015
"""The busy loop warms the processor's caches until this long before a tick. Code that the sleep has
evicted takes four times as long."""

MAX_SLEEP_S = 0.1
"""Bounds the time until a stop request is noticed."""

MIN_TICK_S, BATCH_S, MAX_BATCH_TICKS = 0.0005, 0.005, 4096
"""Ticks shorter than MIN_TICK_S of wall time run in batches of BATCH_S."""


class Clock(NamedTuple):
    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep


class DurationHistogram:
    """Quantiles of durations to 1%, in bounded memory."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._max_s = 0.0

    def add_duration(self, duration_s: float) -> None:
        self._counts[round(100 * math.log(duration_s + 1e-9))] += 1
        self._max_s = max(self._max_s, duration_s)

    def compute_quantile(self, fraction: float) -> float:
        remaining = fraction * self._counts.total()
        for bin_index, count in sorted(self._counts.items()):
            if (remaining := remaining - count) <= 0:
                return min(math.exp(bin_index / 100), self._max_s)
        return self._max_s

    def summary(self) -> dict[str, float]:
        median_s, p99_s = self.compute_quantile(0.5), self.compute_quantile(0.99)
        return {"median": median_s, "p99": p99_s, "worst": self._max_s}


class Pacer:
    """Delays each batch of ticks until it is due. The clock starts with the first batch."""

    def __init__(
        self, period_s: float, speed: float, clock: Clock, is_stopped: Callable[[], bool]
    ) -> None:
        if not 1e-3 <= speed <= 1e6:
            raise InputError(f"speed: must be between 0.001 and 1,000,000, got {speed:g}")
        self.speed, self._tick_s = speed, period_s / speed
        self._clock, self._is_stopped = clock, is_stopped
        batch_ticks = min(math.ceil(BATCH_S / self._tick_s), MAX_BATCH_TICKS)
        self.batch_ticks = 1 if self._tick_s >= MIN_TICK_S else batch_ticks
        self._lateness, self._compute_times = DurationHistogram(), DurationHistogram()
        self._missed_count = 0
        self._origin_s = self._due_s = self._batch_start_s = math.nan

    def wait_for_tick(self, tick: int, warm_caches: Callable[[], None]) -> None:
        """Return when `tick` is due."""
        now, sleep = self._clock
        if math.isnan(self._origin_s):
            self._origin_s = now() - tick * self._tick_s
        due_s = self._due_s = self._origin_s + tick * self._tick_s
        for lead_s, max_sleep_s in ((SHORT_SLEEP_LEAD_S, MAX_SLEEP_S), (SPIN_S, SHORT_SLEEP_S)):
            while (sleep_s := due_s - lead_s - now()) > 1e-6 and not self._is_stopped():
                sleep(min(sleep_s, max_sleep_s))
        while (now_s := now()) < due_s and not self._is_stopped():
            if due_s - now_s > WARMUP_END_S:
                warm_caches()
        self._batch_start_s = now_s

    def record_batch(self, tick_count: int) -> None:
        """Record a finished batch. Its ticks missed their deadline if the next one is overdue."""
        end_s = self._clock.now()
        self._lateness.add_duration(max(self._batch_start_s - self._due_s, 0.0))
        self._compute_times.add_duration((end_s - self._batch_start_s) / tick_count)
        if end_s > self._due_s + self.batch_ticks * self._tick_s:
            self._missed_count += tick_count

    def summary(self) -> dict[str, Any]:
        return {
            "speed": self.speed,
            "ticks_per_batch": self.batch_ticks,
            "lateness_s": self._lateness.summary(),
            "compute_s": self._compute_times.summary(),
            "missed_deadlines": self._missed_count,
        }
