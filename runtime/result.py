"""The result of a run: its trace, its summary and its verdicts."""

from collections.abc import Collection, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, cast

from ..controllers import ScheduleSettings
from ..physics.hardening import Hardening
from ..scenarios.expectations import ExpectationSettings
from ..scenarios.summary import SUMMARY_HEADER, DriverEntries, FaultRecord, Summary
from ..sim.clock import to_seconds
from ..sim.plant import Diagnostic, HasTrainedRange
from ..sim.timeline import FaultActivation
from ..sim.trace import Trace, find_intervals
from ..supervision.diagnosis import FaultClassifier
from ..supervision.sensitivity import estimate_sensitivity
from .attribution import find_detection_ticks
from .metrics import compute_metrics
from .resolution import ResolvedScenario
from .simulation import Simulation
from .zone_cache import HardeningCache


@dataclass(repr=False, eq=False)
class Result:
    """The result of a run.

    Attributes
    ----------
    scenario
        The scenario, with the gains, the viewing spot and the filter written out.
    trace
        The columns of trace.csv, as NumPy arrays by name.
    summary
        The contents of summary.json.
    baseline
        The run at `baseline_power_w`, if the scenario gives that key.
    """

    scenario: ResolvedScenario
    trace: Trace
    summary: Summary
    baseline: Result | None
    _zones: HardeningCache

    @property
    def hardening(self) -> Hardening | None:
        """The estimated zones; None for a plant without a temperature field."""
        return self._zones.get_hardening()

    @property
    def passed(self) -> bool:
        """Whether every check in `[expect]` passes."""
        return all(verdict["passed"] for verdict in self.summary["expectations"])

    def __repr__(self) -> str:
        row_count, alarm_count = len(self.trace["time_s"]), len(self.summary["alarms"])
        return f"<Result: {row_count} rows, {alarm_count} alarms, passed={self.passed}>"


def build_result(
    simulation: Simulation,
    entries: DriverEntries | None = None,
    warnings: Sequence[str] = (),
) -> Result:
    """Return the result so far, with the driver's summary `entries` and `warnings`."""
    scenario, trace = simulation.scenario, simulation.get_trace()
    zones, baseline = HardeningCache(simulation, trace), _run_baseline(scenario)
    extras: dict[str, Any] = dict(entries or {})
    if baseline:
        extras["baseline"] = {key: baseline.summary.get(key) for key in ("metrics", "melting")}
    warnings = [*scenario.get_warnings(), *_warn_of_unstarted_faults(simulation), *warnings]
    extras |= {"scenario": scenario.dump_all(), "warnings": warnings}
    process, supervisor = scenario.supervisor_process_model, simulation.loop.supervisor
    extras["sensitivity"] = estimate_sensitivity(trace, process, supervisor)
    summary = build_summary(simulation, trace, {"diagnosis"}, extras, zones)
    return Result(scenario, trace, summary, baseline, zones)


def build_summary(
    simulation: Simulation,
    trace: Trace,
    analyses: Collection[str],
    extras: dict[str, Any],
    zones: HardeningCache | None = None,
) -> Summary:
    """Return the summary with `extras`, the given `analyses`, and those that the checks need."""
    scenario, activations = simulation.scenario, simulation.timeline.activations
    period_s, row_count = scenario.period_s, len(trace["time_s"])
    analyses = {
        *analyses,
        *(check.analysis or "" for _, check in scenario.expect.get_checks().values()),
    }
    onsets = [a.onset for a in activations if a.onset is not None and a.onset < row_count]
    alarms, ticks = (
        find_intervals(trace["alarm"]),
        find_detection_ticks(scenario, activations, trace),
    )
    diagnostics = _get_diagnostics(simulation, trace)
    preview_ticks = scenario.controller.get_preview_ticks(scenario.process_model)
    classifier = FaultClassifier(trace, scenario.supervisor_process_model) if alarms else None

    entries = {
        **SUMMARY_HEADER,
        "data": "simulated",
        "scenario": extras["scenario"],
        "metrics": compute_metrics(
            trace, onsets, scenario.pyrometer.noise_k, period_s, preview_ticks
        ),
        "faults": [_record_fault(*pair, period_s) for pair in zip(activations, ticks, strict=True)],
        "alarms": classifier.diagnose_alarms(alarms, "diagnosis" in analyses) if classifier else [],
        **{diagnostic.key: diagnostic.value for diagnostic in diagnostics},
        **extras,
        "warnings": [*(d.warning for d in diagnostics if d.warning), *extras.get("warnings", ())],
    }
    if "hardening" in analyses and (
        hardening := (zones or HardeningCache(simulation, trace)).get_hardening()
    ):
        entries["hardening"] = hardening.summary()
        entries["warnings"] += hardening.list_warnings()
    summary = cast(Summary, entries)
    summary["expectations"] = scenario.expect.evaluate_checks(summary)
    return summary


def _get_diagnostics(simulation: Simulation, trace: Trace) -> list[Diagnostic]:
    scenario = simulation.scenario
    diagnostics = scenario.plant.get_diagnostics(simulation.plant, trace, scenario.period_s)
    model = scenario.supervisor_plant
    if (
        model is not scenario.plant
        and isinstance(model, HasTrainedRange)
        and model != scenario.plant
    ):
        command_w, model_c = trace["command_w"], trace["model_c"]
        diagnostics.append(
            model.check_trained_range(command_w, model_c, scenario.period_s, "supervisor")
        )
    return diagnostics


def _record_fault(
    activation: FaultActivation, detection_tick: int | None, period_s: float
) -> FaultRecord:
    delay = None if detection_tick is None else detection_tick - (activation.onset or 0)
    start_s, end_s, detection_s = (
        None if tick is None else to_seconds(tick, period_s)
        for tick in (activation.onset, activation.end, delay)
    )
    return FaultRecord(
        kind=activation.fault.kind, start_s=start_s, end_s=end_s, detection_s=detection_s
    )


def _warn_of_unstarted_faults(simulation: Simulation) -> list[str]:
    return [
        f"Fault {index} ({activation.fault.kind}) never started: its condition was not met."
        for index, activation in enumerate(simulation.timeline.activations)
        if activation.onset is None and simulation.tick == simulation.scenario.row_count
    ]


def _run_baseline(scenario: ResolvedScenario) -> Result | None:
    """Run `scenario` at its constant baseline power, without a response to alarms."""
    if scenario.baseline_power_w is None:
        return None
    baseline = replace(
        scenario,
        controller=ScheduleSettings(
            power_w=((0, scenario.baseline_power_w),),
            setpoint_c=scenario.controller.setpoint_c,
            setpoint_interpolation=scenario.controller.setpoint_interpolation,
        ),
        program=replace(scenario.program, feedforward_w=None, max_power_w=None, hold_mm=None),
        supervisor=replace(scenario.supervisor, response="alarm", cap_w=None),
        baseline_power_w=None,
        expect=ExpectationSettings(),
    )
    with Simulation(baseline) as simulation:
        simulation.run()
    return build_result(simulation)
