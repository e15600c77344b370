"""The structure of a run's summary.json."""

from typing import Any, NotRequired, TypedDict

from .. import __version__
from ..supervision.diagnosis import Alarm
from ..supervision.sensitivity import Sensitivity

SUMMARY_HEADER = frozendict(format=1, version=__version__)
"""The first entries of every summary.json."""


class WindowMetrics(TypedDict):
    time_s: float
    band_k: float
    iae_k_s: float
    offset_k: float
    ripple_w: float


class StepMetrics(WindowMetrics):
    settling_s: float | None
    from_c: float
    to_c: float
    rise_s: float | None
    overshoot_k: float


class DisturbanceMetrics(WindowMetrics):
    recovery_s: float | None
    excursion_k: float


class RampMetrics(WindowMetrics):
    end_s: float
    from_c: float
    to_c: float
    tracking_error_k: float
    max_error_k: float


class RunMetrics(TypedDict):
    max_temperature_c: float
    energy_j: float
    iae_k_s: float | None
    steps: list[StepMetrics]
    ramps: NotRequired[list[RampMetrics]]
    disturbances: list[DisturbanceMetrics]


class FaultRecord(TypedDict):
    kind: str
    start_s: float | None
    end_s: float | None
    detection_s: float | None


class Verdict(TypedDict):
    check: str
    limit: Any
    measured: Any
    passed: bool


class DriverEntries(TypedDict, total=False):
    """Entries that depend on what drove the run."""

    driven_by: str
    stopped_s: float
    pacing: dict[str, Any]
    watchdog_trips_s: list[float]


class Summary(DriverEntries):
    """None stands for an event that never happened. A plant's diagnostics add further keys."""

    format: int
    version: str
    data: str
    scenario: dict[str, Any]
    metrics: RunMetrics
    faults: list[FaultRecord]
    alarms: list[Alarm]
    sensitivity: NotRequired[Sensitivity]
    melting: NotRequired[dict[str, float] | None]
    warnings: list[str]
    hardening: NotRequired[dict[str, Any]]
    expectations: list[Verdict]
    baseline: NotRequired[dict[str, Any]]
