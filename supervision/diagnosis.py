"""Diagnosis of an alarm: its onset, its size, and the faults that could have caused it.

The residual around the alarm is fitted with each signature, from each possible onset. A change of
the heat input appears through the plant's pulse response, and a change of the reading at once.

With one sensor, a drift of the reading can imitate any change of the heat, so a diagnosis ranks a
group of faults. Only a jump that is too fast for the plant excludes a change of the heat.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..base.arrays import Array, Indices
from ..sim.clock import to_seconds
from ..sim.faults.signatures import Signature, Template
from ..sim.process_model import ProcessModel
from ..sim.trace import Trace
from .change_points import find_change_point
from .ranking import rank_causes
from .residual import CUSUM_ALLOWANCE, Status, compute_residual_noise_k
from .templates import TemplateFitter

EVIDENCE_TICKS = 60
"""The residual is fitted up to this many ticks after the start of an alarm."""

MAX_HISTORY_TICKS = 1500
MAX_CHANGE_SEARCH_TICKS = 1_000_000
BASELINE_TICKS = 19
MIN_GAIN = 0.1
CHI_SQUARE_MARGIN = 25.0
"""A signature is rejected if its χ² exceeds the best one's by this much."""

MELTING_SYMPTOM = "the model predicts that the surface melts"
_STATUS_SYMPTOMS = {
    Status.INVALID: ("the reading is not a temperature", Signature.INVALID_READING),
    Status.STUCK: ("the reading is constant", Signature.STUCK_READING),
    Status.COLLAPSED: ("the reading fell faster than the part can cool", Signature.COLLAPSE),
    Status.MISSED_UPDATE: ("the controller's output did not arrive", Signature.MISSED_UPDATE),
}
_GRADUAL = (Signature.HEAT_CHANGE, Signature.DRIFT)
_SMOOTH = (Template.HEAT_STEP, Template.READING_STEP, Template.RAMP)


class Alarm(TypedDict):
    """An entry of `alarms` in summary.json."""

    time_s: float
    end_s: float | None
    onset_s: float
    size_k: float | None
    heat_fraction: float | None
    signal_fraction: float | None
    symptom: str
    causes: list[str]
    probabilities: dict[str, float]
    during_alarm: bool


class _Diagnosis(NamedTuple):
    onset: int | None
    symptom: str
    signatures: tuple[Signature, ...]
    size_k: float | None = None
    is_high: bool = False
    heat_fraction: float | None = None
    signal_fraction: float | None = None
    evidence: Mapping[Template, float] = frozendict()
    is_explained: bool = False  # a step or a ramp fits the residual


@dataclass(frozen=True)
class FaultClassifier:
    """Diagnoses the alarms in `trace`. `model` is the supervisor's process model."""

    trace: Trace
    model: ProcessModel

    def diagnose_alarms(
        self, intervals: list[tuple[int, int]], fits_causes: bool = True
    ) -> list[Alarm]:
        """Return an entry for each alarm's [start, stop) ticks.

        With `fits_causes` they are diagnosed, and each further fault in an alarm gets an entry.
        """
        alarms = []
        for (_, earliest), (start, stop) in zip([(0, 0), *intervals], intervals, strict=False):
            is_melting = self.trace["status"][start] == Status.MODEL_MELTS
            diagnosis = _Diagnosis(start, MELTING_SYMPTOM * bool(is_melting), ())
            if fits_causes and not is_melting:
                diagnosis = self._diagnose_alarm(earliest, start, min(start + EVIDENCE_TICKS, stop))
            alarms.append(self._create_entry(diagnosis, start, stop, is_during_alarm=False))
            if fits_causes:
                for tick, further in self._diagnose_further_faults(diagnosis, start, stop):
                    alarms.append(self._create_entry(further, tick, stop, is_during_alarm=True))
        return alarms

    def _create_entry(
        self, diagnosis: _Diagnosis, start: int, stop: int, is_during_alarm: bool
    ) -> Alarm:
        period_s, probabilities = self.model.period_s, {}
        if diagnosis.signatures:
            probabilities = rank_causes(
                diagnosis.signatures,
                diagnosis.evidence,
                diagnosis.is_high,
                self.model.sensor.is_ratiometric,
            )
        return Alarm(
            time_s=to_seconds(start, period_s),
            end_s=to_seconds(stop, period_s) if stop < len(self.trace["alarm"]) else None,
            onset_s=to_seconds(diagnosis.onset or 0, period_s),
            size_k=diagnosis.size_k,
            heat_fraction=diagnosis.heat_fraction,
            signal_fraction=diagnosis.signal_fraction,
            symptom=diagnosis.symptom,
            causes=list(probabilities),
            probabilities=probabilities,
            during_alarm=is_during_alarm,
        )

    def _get_window(self, start: int, stop: int) -> Trace:
        """Return the rows [`start`, `stop`), as the corrected model would have recorded them."""
        window = {name: column[start:stop] for name, column in self.trace.items()}
        correction_k, noise_k = window["correction_k"], compute_residual_noise_k(self.model)
        initial_k = float(correction_k[:BASELINE_TICKS].mean())
        if abs(initial_k) < noise_k / 2:
            # The model is accurate, and an extrapolated correction would only bias the sizes.
            correction_k = np.full_like(correction_k, initial_k)
        rise_k = float(window["model_c"][:BASELINE_TICKS].mean()) - self.model.ambient_c
        gain = max(1 + initial_k / rise_k, MIN_GAIN) if rise_k > noise_k else 1.0
        return window | {
            "residual_k": window["residual_k"] - correction_k,
            "model_c": window["model_c"] + correction_k,
            "command_w": gain * window["command_w"],
        }

    def _diagnose_further_faults(
        self, first: _Diagnosis, start: int, stop: int
    ) -> list[tuple[int, _Diagnosis]]:
        """Return the tick and diagnosis of each fault that begins in the alarm [start, stop)."""
        faults: list[tuple[int, _Diagnosis]] = []
        statuses = self.trace["status"][start:stop]
        if not first.signatures and (is_fault := statuses != Status.MODEL_MELTS).any():
            scores = self.trace["alarm_score"][start:stop]
            if (is_fault := is_fault & ((scores > 1) | (statuses >= Status.INVALID))).any():
                earliest, start = start, start + int(is_fault.argmax())
                first = self._diagnose_alarm(earliest, start, min(start + EVIDENCE_TICKS, stop))
                faults.append((start, first))
                statuses = self.trace["status"][start:stop]
        for status in (Status.INVALID, Status.STUCK, Status.MISSED_UPDATE):
            ticks = start + np.flatnonzero(statuses == status)
            if ticks.size and _STATUS_SYMPTOMS[status][1] not in first.signatures:
                diagnosis = self._diagnose_status(status, ticks[:EVIDENCE_TICKS], start, ticks[0])
                faults.append((int(ticks[0]), diagnosis))
        latest = first
        while latest.is_explained and (change := self._diagnose_change(latest, start, stop)):
            faults.append(change)
            start, latest = change
        return sorted(faults, key=lambda fault: fault[0])

    def _diagnose_change(
        self, previous: _Diagnosis, start: int, stop: int
    ) -> tuple[int, _Diagnosis] | None:
        """Return the first change of the residual that the fault `previous` does not explain."""
        window = self._get_window(start, min(stop, start + MAX_CHANGE_SEARCH_TICKS))
        residual_k = np.where(window["status"] == Status.VALID, window["residual_k"], np.nan)
        rise_k, noise_k = (
            window["model_c"] - self.model.ambient_c,
            compute_residual_noise_k(self.model),
        )
        is_heat = previous.heat_fraction is not None
        if not (
            change := find_change_point(residual_k, rise_k, window["tolerance_k"], noise_k, is_heat)
        ):
            return None
        last_row, alarm_row = change
        before = slice(last_row - BASELINE_TICKS, last_row + 1)
        rows = slice(before.start, alarm_row + EVIDENCE_TICKS)
        baseline_k = np.full_like(rise_k[rows], residual_k[before].mean())
        if is_heat:
            baseline_k = baseline_k * rise_k[rows] / max(rise_k[before].mean(), noise_k)
        window = {name: column[rows] for name, column in window.items()}
        window["residual_k"] = window["residual_k"] - baseline_k
        diagnosis = self._diagnose_residual(window, alarm_row - before.start)
        onset = last_row + 1 if diagnosis.onset is None else before.start + diagnosis.onset
        return start + alarm_row, diagnosis._replace(onset=start + onset)

    def _diagnose_alarm(self, earliest: int, start: int, stop: int) -> _Diagnosis:
        statuses = self.trace["status"][start:stop].astype(int)
        counts = np.bincount(statuses, minlength=len(Status))
        status = max(_STATUS_SYMPTOMS, key=lambda status: counts[status])
        # Isolated collapses are spikes, which the scatter of the residual identifies better.
        if counts[status] > (len(statuses) / 3 if status == Status.COLLAPSED else 0):
            ticks = start + np.flatnonzero(statuses == status)
            return self._diagnose_status(status, ticks, earliest, start)

        scores = self.trace["alarm_score"][max(start - MAX_HISTORY_TICKS, earliest) : start + 1]
        rising_ticks = _count_trailing(scores > 0)
        first = max(start - min(max(4 * rising_ticks, 30), MAX_HISTORY_TICKS), earliest)
        diagnosis = self._diagnose_residual(self._get_window(first, stop), start - first)
        if diagnosis.onset is None:
            return diagnosis._replace(onset=min(start - rising_ticks + 1, start))
        return diagnosis._replace(onset=first + diagnosis.onset)

    def _diagnose_status(
        self, status: Status, ticks: Indices, earliest: int, start: int
    ) -> _Diagnosis:
        onset = int(ticks[0])
        if status == Status.STUCK:
            readings = self.trace["measured_c"][earliest : onset + 1]
            onset -= _count_trailing(readings == readings[-1]) - 2
        size_k = float(self._get_window(ticks[-1], ticks[-1] + 1)["residual_k"][0])
        has_size = math.isfinite(size_k) and status != Status.MISSED_UPDATE
        symptom, signature = _STATUS_SYMPTOMS[status]
        evidence = {}
        if status == Status.STUCK:
            before_k, after_k = self.trace["measured_c"][[max(onset - 2, 0), onset]]
            is_continuous = abs(after_k - before_k) < self._compute_max_step_k()
            evidence = {
                Template.READING_FROZEN if is_continuous else Template.READING_REPLACED: 1.0
            }
        return _Diagnosis(
            min(onset, start),
            symptom,
            (signature,),
            size_k if has_size else None,
            evidence=evidence,
        )

    def _compute_max_step_k(self) -> float:
        """Return the largest change of a fault-free reading in one tick."""
        model = self.model
        return 1.5 * model.max_pulse_k_w * model.max_power_w + 8 * compute_residual_noise_k(model)

    def _diagnose_residual(self, window: Trace, alarm_row: int) -> _Diagnosis:
        residual_k, statuses = np.nan_to_num(window["residual_k"].astype(float)), window["status"]
        alarm_k = residual_k[alarm_row:]
        final_rows = slice(-max(len(alarm_k) // 4, 1), None)
        is_high, size_k = bool(alarm_k.mean() >= 0), float(alarm_k[final_rows].mean())
        if (size_k >= 0) != is_high:  # the deviation has ended
            size_k = float(alarm_k.mean())
        side = "high" if is_high else "low"
        is_usable = np.isin(statuses, (Status.VALID, Status.COLLAPSED, Status.MODEL_MELTS))
        is_usable &= np.isfinite(window["residual_k"])
        noise_k = compute_residual_noise_k(self.model)
        model_error_k = window["tolerance_k"].astype(float) - CUSUM_ALLOWANCE * noise_k
        weights = is_usable / (noise_k**2 + model_error_k**2)
        fitter = TemplateFitter(
            self.model, window, np.where(is_usable, residual_k, 0), weights, alarm_row
        )
        evidence = fitter.compute_evidence()
        if np.isin(statuses[alarm_row:], (Status.AT_MIN, Status.AT_MAX)).mean() > 0.5:
            is_at_max = (statuses == Status.AT_MAX).sum() > (statuses == Status.AT_MIN).sum()
            limit = "upper" if is_at_max else "lower"
            symptom = f"the reading is at the {limit} limit of its range, and the model is not"
            if np.abs(np.diff(residual_k)).max(initial=0) > self._compute_max_step_k():
                evidence = {Template.READING_REPLACED: 1.0, Template.READING_STEP: 0.1}
            elif not is_usable[alarm_row:].any():
                evidence = {}
            signatures = (Signature.RANGE_LIMIT, *_GRADUAL, Signature.JUMP)
            return _Diagnosis(None, symptom, signatures, size_k, is_high, evidence=evidence)

        jump, heat = fitter.reading_step, fitter.heat_step
        gradual = min(heat, fitter.heat_feedback, fitter.heat_ramp, fitter.reading_ramp)
        best, row_count = min(jump, gradual), max(int(is_usable.sum()), 1)
        is_explained = best.chi_square < CHI_SQUARE_MARGIN + 1.5 * row_count
        if not is_explained and abs(alarm_k.mean()) < 0.7 * alarm_k.std():
            return _diagnose_scatter(alarm_k[is_usable[alarm_row:]], is_high)._replace(
                evidence=evidence
            )

        margin = CHI_SQUARE_MARGIN * max(best.chi_square / row_count, 1)
        is_jump = is_explained and gradual.chi_square > jump.chi_square + margin
        matches = [] if is_jump else [Signature.HEAT_OUTAGE] * (heat.size < -0.9) + [*_GRADUAL]
        if not is_explained:
            matches += [Signature.TRANSIENT, Signature.JUMP]
        elif jump.chi_square <= best.chi_square + margin:
            matches.append(Signature.JUMP)

        model_c = float(window["model_c"][final_rows].mean())
        signal = self.model.sensor.compute_signal_change(model_c, model_c + size_k)
        heat_fits = is_explained and heat.chi_square <= best.chi_square + margin
        return _Diagnosis(
            best.onset,
            f"the reading {'jumped' if is_jump else 'runs'} {side}",
            tuple(matches),
            size_k,
            is_high,
            heat_fraction=heat.size if heat_fits else None,
            signal_fraction=signal if is_explained and signal is not None and signal < 1 else None,
            evidence=evidence,
            # The residual of a stuck laser follows the command, not the rise.
            is_explained=is_explained
            and evidence.get(Template.HEAT_CONSTANT, 0)
            < 10 * max(evidence.get(key, 0) for key in _SMOOTH),
        )


def _diagnose_scatter(residual_k: Array, is_high: bool) -> _Diagnosis:
    """Classify a residual that no signature fits, by its autocorrelation and its outliers."""
    rms_k = float(np.sqrt(np.mean(residual_k**2))) if residual_k.size else 0.0
    if residual_k[1:] @ residual_k[:-1] > 0.25 * (residual_k @ residual_k):
        symptom = "the reading oscillates about the model"
        if abs(residual_k.mean()) > 0.3 * rms_k:  # possibly an intermittent, one-sided fault
            intermittent = (Signature.HEAT_OUTAGE, Signature.HEAT_CHANGE, Signature.JUMP)
            return _Diagnosis(None, symptom, (Signature.OSCILLATION, *intermittent), rms_k, is_high)
        return _Diagnosis(None, symptom, (Signature.OSCILLATION,), rms_k)
    if residual_k.size and rms_k > 3.5 * np.median(np.abs(residual_k)):
        spike_k = float(residual_k[np.abs(residual_k).argmax()])
        return _Diagnosis(None, "single readings jump", (Signature.SPIKES,), spike_k)
    return _Diagnosis(None, "the reading scatters about the model", (Signature.SCATTER,), rms_k)


def _count_trailing(flags: NDArray[np.bool_]) -> int:
    """Return the number of consecutive true items at the end of `flags`."""
    return int(np.append(~flags[::-1], True).argmax())
