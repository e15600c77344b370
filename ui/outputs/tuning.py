"""The text summary of a tuning."""

import math

from ...design.tuning import Tuning
from ..tables import Section, format_text_page, format_value

COLUMNS = frozendict(
    iae_k_s="IAE (K·s)",
    fault_iae_k_s="fault IAE",
    settling_s="settling (s)",
    overshoot_k="overshoot (K)",
    ripple_w="ripple (W)",
    peak_sensitivity="sensitivity",
)


def _format_metric(key: str, value: float) -> str:
    if math.isinf(value):
        return "never" if key == "settling_s" else "unstable"
    return "-" if math.isnan(value) else f"{value:.4g}"


def _build_section(tuning: Tuning) -> Section:
    rows = [
        (
            name,
            *(_format_metric(key, metrics[key]) for key in COLUMNS),
            "exceeded" if tuning.find_violations(name) else "met",
        )
        for name, metrics in tuning.candidates.items()
    ]
    rows.append(("limit", *(format_value(tuning.limits.get(key), "", "") for key in COLUMNS), ""))
    return Section("Medians on validation seeds", ("", *COLUMNS.values(), "limits"), rows)


def _list_setpoint_keys(tuning: Tuning) -> list[str]:
    """Return the active keys of a PID that a panel controller may lack."""
    pid = dict(tuning.scenario.controller)
    keys = ["setpoint_weight"] if pid["setpoint_weight"] < 1 and not pid["feedforward"] else []
    return keys + [key for key in ("step_filter_s", "feedforward", "feedforward_w_k") if pid[key]]


def format_summary(tuning: Tuning, span_k: float | None = None) -> str:
    parameters = ", ".join(f"{key} = {value:g}" for key, value in tuning.parameters.items())
    verdict = "The tuned controller meets every limit."
    if violations := tuning.find_violations():
        limits = " and on ".join(f"{key} ({tuning.limits[key]:.4g})" for key in violations)
        verdict = f"The tuned controller exceeds the limit on {limits}."
    tuned, initial = (tuning.candidates[name]["iae_k_s"] for name in ("tuned", "initial"))
    if initial <= tuned and not tuning.find_violations("initial"):
        verdict += " The initial controller meets every limit with no higher IAE, so keep it."
    lines, warnings = [verdict, f"Tuned: {parameters}", *tuning.notes], list(tuning.warnings)
    if panel := tuning.industrial(span_k):
        percent = format_value(
            panel["proportional_band_percent"], "% of the span", "give --span-k for percent"
        )
        lines.append(
            f"For a panel controller: proportional band {panel['proportional_band_k']:.4g} K "
            f"({percent}), Ti {format_value(panel['ti_s'], 's', 'off')}, "
            f"Td {format_value(panel['td_s'], 's')}."
        )
        if keys := _list_setpoint_keys(tuning):
            lines.append(f"The overshoot below also depends on {' and '.join(keys)}.")
    elif span_k is not None:
        warnings.append("--span-k has no effect: only a PID with kp > 0 has a proportional band.")
    return format_text_page(lines, warnings, [_build_section(tuning)])
