"""Summaries of the runs of a job, in which each number is an array over the runs.

Metrics and checks are written for both kinds of summary, so Python's work does not grow with the
number of runs. Where an event never happened, an array has infinity in place of None.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..base.arrays import Array, Indices
from ..sim.clock import to_seconds
from ..supervision.diagnosis import MELTING_SYMPTOM
from .attribution import attribute_alarms
from .lane_loop import (
    ALARM_COLUMN_COUNT,
    ALARM_COUNT,
    CHECKSUM,
    MAX_ALARM_COUNT,
    MAX_TEMPERATURE,
    TOTAL_COUNT,
)
from .lane_scoring import ERROR_SUM, MELTS, POWER_SUM, LaneScores
from .metrics import create_disturbance_metrics, create_step_metrics
from .resolution import ResolvedScenario


class _TraceRequiredError(Exception):
    """The attribution of a run's alarms needs a replay of its commands."""


def _require_trace(*_: object) -> None:
    raise _TraceRequiredError


class SummaryBuilder:
    """Reads the `scores` of runs of `scenarios`, which have the same number of rows and faults."""

    def __init__(self, scenarios: Sequence[ResolvedScenario], scores: LaneScores) -> None:
        self._scenarios, self._scores, totals = scenarios, scores, scores.totals
        alarm_column = TOTAL_COUNT + 2 * len(scenarios[0].faults)
        self._onsets = totals[:, TOTAL_COUNT:alarm_column:2]
        self._ends = totals[:, TOTAL_COUNT + 1 : alarm_column : 2].clip(max=scenarios[0].row_count)
        self._alarm_counts = totals[:, ALARM_COUNT].astype(np.int64)
        alarms = totals[:, alarm_column:].reshape(len(totals), -1, ALARM_COLUMN_COUNT)
        self._alarms = alarms[:, : self._alarm_counts.max()]
        self._is_complete = (self._alarm_counts <= MAX_ALARM_COUNT) & (totals[:, CHECKSUM] == 0)
        self._detection_ticks = np.full(self._onsets.shape, math.inf)
        if self._onsets.size:
            self._attribute_alarms()

    def _attribute_alarms(self) -> None:
        runs = np.flatnonzero(self._is_complete & (self._alarm_counts > 0))
        arrays = self._onsets, self._ends, self._alarms, self._alarm_counts
        rows = zip(runs.tolist(), *(array[runs].tolist() for array in arrays), strict=True)
        for run, onsets, ends, alarms, count in rows:
            intervals = {i: (onset, ends[i]) for i, onset in enumerate(onsets) if onset >= 0}
            try:
                ticks = attribute_alarms(
                    self._scenarios[run], alarms[:count], intervals, _require_trace
                )
            except _TraceRequiredError:
                self._is_complete[run] = False
            else:
                for index, tick in ticks.items():
                    self._detection_ticks[run, index] = tick

    def iterate_summaries(self) -> Iterator[tuple[Indices, Any]]:
        """Yield the indices and the summary of each set of runs with the same entries and checks.

        A run is omitted if it has a value that is not finite, or needs more than the lanes record.
        """
        windows, melts = self._scores.windows, self._scores.results[:, MELTS : MELTS + 1]
        flags = np.hstack([np.isnan(windows[..., :2]).reshape(len(melts), -1), self._onsets < 0])
        patterns = np.hstack([flags, melts]).astype(np.int8)
        groups: dict[tuple[Any, ...], list[int]] = {}
        for run in np.flatnonzero(self._is_complete).tolist():
            scenario = self._scenarios[run]
            key = patterns[run].tobytes(), id(scenario.expect), scenario.duration_s
            groups.setdefault(key, []).append(run)
        for runs in map(np.array, groups.values()):
            yield runs, self._build_summary(runs)

    def _build_summary(self, runs: Indices) -> dict[str, Any]:
        scenario, (totals, results, windows) = self._scenarios[runs[0]], self._scores
        period_s, steps, disturbances = scenario.period_s, [], []
        for start, from_c, to_c, *values in windows[runs].transpose(1, 2, 0):
            if not math.isnan(from_c[0]):
                steps.append(create_step_metrics(start, from_c, to_c, values, period_s))
            elif not math.isnan(start[0]):
                disturbances.append(create_disturbance_metrics(start, values, period_s))
        summary: dict[str, Any] = {
            "scenario": {"duration_s": scenario.duration_s},
            "metrics": {
                "max_temperature_c": totals[runs, MAX_TEMPERATURE],
                "energy_j": results[runs, POWER_SUM] * period_s,
                "iae_k_s": results[runs, ERROR_SUM] * period_s if steps else None,
                "steps": steps,
                "disturbances": disturbances,
            },
            "faults": [
                _record_fault(self._onsets[runs, index], detections, period_s)
                for index, detections in enumerate(self._detection_ticks[runs].T)
            ],
            "alarms": [
                {
                    "time_s": to_seconds(start, period_s),
                    "symptom": np.where(is_melting, MELTING_SYMPTOM, ""),
                    "during_alarm": index >= self._alarm_counts[runs],  # it then counts nowhere
                }
                for index, (start, _, is_melting) in enumerate(
                    self._alarms[runs].transpose(1, 2, 0)
                )
            ],
        }
        if (melts := results[runs[0], MELTS]) >= 0:
            summary["melting"] = {} if melts else None
        return summary


def _record_fault(onsets: Array, detection_ticks: Array, period_s: float) -> dict[str, Any]:
    return {
        "start_s": None if onsets[0] < 0 else to_seconds(onsets, period_s),
        "detection_s": to_seconds(detection_ticks - onsets, period_s),
    }
