"""The scalar metrics of a run, which checks, studies and tuning share.

A metric is infinite for an event that never happened, and NaN where it does not apply. Over several
steps or faults, it is the worst value. The summary is that of one run, or that of many runs with an
array in place of each number; a metric that needs an analysis gets only the first kind.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from ..supervision.diagnosis import MELTING_SYMPTOM
from .summary import Summary

type Analysis = Literal["diagnosis", "hardening"]


class Metric(NamedTuple):
    """`analysis` names the optional analysis that must be in the summary."""

    compute: Callable[[Summary], Any]
    is_rate: bool = False
    """Whether the value is 0 or 1, so that its mean over runs is a rate."""
    analysis: Analysis | None = None


def get_worst_value(rows: Sequence[Mapping[str, Any]], key: str) -> Any:
    """Return the largest magnitude of `key` in `rows`."""
    values = [math.inf if row[key] is None else abs(row[key]) for row in rows]
    return reduce(np.maximum, values) if values else math.nan


def _create_step_metric(key: str) -> Metric:
    return Metric(lambda summary: get_worst_value(summary["metrics"]["steps"], key))


def _create_disturbance_metric(key: str) -> Metric:
    return Metric(lambda summary: get_worst_value(summary["metrics"]["disturbances"], key))


def _create_zone_metric(key: str) -> Metric:
    def get_minimum(summary: Summary) -> float:
        return float(summary.get("hardening", {}).get(key, {}).get("min", math.nan))

    return Metric(get_minimum, analysis="hardening")


def _replace_none(value: Any) -> Any:
    return math.nan if value is None else value


def _get_final_offset_k(summary: Summary) -> Any:
    metrics = summary["metrics"]
    offset_k: Any = math.nan
    latest_s: Any = -math.inf
    for window in (*metrics["steps"], *metrics.get("ramps", ()), *metrics["disturbances"]):
        offset_k = np.where(window["time_s"] > latest_s, window["offset_k"], offset_k)[()]
        latest_s = np.maximum(window["time_s"], latest_s)
    return offset_k


def _sum_fault_iae(summary: Summary) -> Any:
    windows = summary["metrics"]["disturbances"]
    # `sum` compensates the rounding of floats, but not that of arrays.
    return reduce(np.add, [window["iae_k_s"] for window in windows] or [math.nan])


def _list_started_faults(summary: Summary) -> list[Any]:
    return [fault for fault in summary["faults"] if fault["start_s"] is not None]


def _get_detection_s(summary: Summary) -> Any:
    return get_worst_value(_list_started_faults(summary), "detection_s")


def _is_detected(summary: Summary) -> Any:
    has_fault = bool(_list_started_faults(summary))
    return 1.0 * (_get_detection_s(summary) < math.inf) if has_fault else math.nan


def _get_first_onset_s(summary: Summary) -> Any:
    onsets_s = [fault["start_s"] for fault in _list_started_faults(summary)]
    return reduce(np.minimum, onsets_s, math.inf)


def _compute_false_alarm_rate(summary: Summary) -> Any:
    onset_s = _get_first_onset_s(summary)
    count = sum(
        (a["time_s"] < onset_s) & (a["symptom"] != MELTING_SYMPTOM) & (a["during_alarm"] ^ True)
        for a in summary["alarms"]
    )
    with np.errstate(invalid="ignore"):  # without any fault-free time, the rate is NaN
        return 3600 * count / np.minimum(onset_s, summary["scenario"]["duration_s"])


def _is_diagnosed(summary: Summary) -> float:
    onset_s = _get_first_onset_s(summary)
    alarm = next((alarm for alarm in summary["alarms"] if alarm["time_s"] >= onset_s), None)
    kinds = [fault["kind"] for fault in summary["faults"] if fault["start_s"] == onset_s]
    return float(kinds[0] in alarm["causes"]) if alarm else math.nan


def _has_melted(summary: Summary) -> float:
    return float(summary["melting"] is not None) if "melting" in summary else math.nan


def _has_passed(summary: Summary) -> Any:
    verdicts = summary["expectations"]
    return (
        math.prod((verdict["passed"] for verdict in verdicts), start=1.0) if verdicts else math.nan
    )


METRICS = frozendict(
    iae_k_s=Metric(lambda summary: _replace_none(summary["metrics"]["iae_k_s"])),
    settling_s=_create_step_metric("settling_s"),
    overshoot_k=_create_step_metric("overshoot_k"),
    ripple_w=_create_step_metric("ripple_w"),
    offset_k=Metric(_get_final_offset_k),
    max_temperature_c=Metric(lambda summary: summary["metrics"]["max_temperature_c"]),
    fault_iae_k_s=Metric(_sum_fault_iae),
    excursion_k=_create_disturbance_metric("excursion_k"),
    recovery_s=_create_disturbance_metric("recovery_s"),
    detected=Metric(_is_detected, is_rate=True),
    detection_s=Metric(_get_detection_s),
    false_alarms_per_hour=Metric(_compute_false_alarm_rate),
    melted=Metric(_has_melted, is_rate=True),
    passed=Metric(_has_passed, is_rate=True),
    diagnosed=Metric(_is_diagnosed, is_rate=True, analysis="diagnosis"),
    hardened_depth_mm=_create_zone_metric("hardened_depth_mm"),
    hardened_width_mm=_create_zone_metric("hardened_width_mm"),
    min_hardness_hv=_create_zone_metric("surface_hardness_hv"),
    melt_margin_k=Metric(
        lambda summary: _replace_none(summary.get("hardening", {}).get("melt_margin_k")),
        analysis="hardening",
    ),
    tracking_error_k=Metric(
        lambda summary: get_worst_value(summary["metrics"].get("ramps", ()), "tracking_error_k")
    ),
    mean_power_w=Metric(
        lambda summary: summary["metrics"]["energy_j"] / summary["scenario"]["duration_s"]
    ),
)
"""By name, in the order of a study's columns."""
