"""The main plot of a run."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from ...base.arrays import Array
from ...base.units import MAX_TEMPERATURE_C, ZERO_CELSIUS_K
from .style import (
    ALARM,
    FAULT,
    INK,
    MODEL,
    POWER,
    READ,
    TRUE,
    Plot,
    add_legend,
    compute_envelope,
    create_stacked_axes,
    set_labels,
    take_figure,
)
lazy from ...runtime.result import Result
lazy from ...sim.trace import Trace
lazy from ...supervision.residual import Status

MIN_PLOTTED_CORRECTION = 0.02
"""As a fraction of the model's range of temperature."""

MAX_LABELLED_FAULTS = 12

_STEPS = {"drawstyle": "steps-post"}
_PANELS: dict[str, dict[str, dict[str, Any]]] = {
    "Temperature (°C)": {
        "measured_c": {"label": "measured", "color": READ},
        "model_c": {"label": "model", "color": MODEL},
        "corrected_c": {"label": "corrected model", "color": MODEL, "linestyle": ":"},
        "temperature_c": {"label": "true", "color": TRUE},
        "baseline_c": {"label": "at constant power", "color": FAULT},
        "setpoint_c": {"label": "set-point", "color": INK, "linestyle": "--", **_STEPS},
    },
    "Power (W)": {
        "power_w": {"label": "delivered", "color": TRUE, **_STEPS},
        "command_w": {"label": "commanded", "color": POWER, **_STEPS},
    },
    "Residual (K)": {
        "residual_k": {"label": "measured − corrected model", "color": READ},
        "tolerance_k": {"label": "tolerance", "color": INK, "linewidth": 0.8},
        "lower_tolerance_k": {"color": INK, "linewidth": 0.8},
    },
    "CUSUM ratio": {
        "alarm_score": {"label": "CUSUM of the residual beyond the tolerance", "color": MODEL}
    },
}
"""The style of each curve, by its panel and its column."""


class _Events(NamedTuple):
    alarm_spans_s: list[tuple[float, float]]
    """The start and the duration of each alarm."""
    faults: list[Mapping[str, Any]]


def plot_trace(result: Result) -> Plot:
    """Plot temperatures, power, the residual and its test statistic, with faults and alarms."""
    baseline = {"baseline_c": result.baseline.trace["temperature_c"]} if result.baseline else {}
    return plot_loop(result.trace | baseline, result.summary)


def plot_loop(trace: Trace, summary: Mapping[str, Any]) -> Plot:
    # A sensor's overflow code must not set the axis limits.
    is_plausible = (
        np.abs(trace["measured_c"] - MAX_TEMPERATURE_C / 2) < MAX_TEMPERATURE_C / 2 + ZERO_CELSIUS_K
    )
    # At a range limit and off the part, the residual is not an error of the model.
    is_masked = np.isin(trace["status"], (Status.AT_MIN, Status.AT_MAX, Status.OFF_PART))
    residual_k = trace["residual_k"] - trace["correction_k"]
    columns = trace | {
        "measured_c": np.where(is_plausible, trace["measured_c"], np.nan),
        "residual_k": np.where(is_plausible & ~is_masked, residual_k, np.nan),
        "lower_tolerance_k": -trace["tolerance_k"],
    }
    if np.abs(trace["correction_k"]).max() > MIN_PLOTTED_CORRECTION * np.ptp(trace["model_c"]):
        columns["corrected_c"] = trace["model_c"] + trace["correction_k"]
    curves = {
        name: compute_envelope(trace["time_s"], columns[name])
        for styles in _PANELS.values()
        for name in styles
        if name in columns and not np.isnan(columns[name]).all()
    }
    max_residual_k = np.inf
    if "residual_k" in curves:
        # The tolerance is wide until the model's error is learned, and must not set the limits.
        max_residual_k = 1.1 * max(
            np.nanmax(np.abs(columns["residual_k"])), 2 * np.median(trace["tolerance_k"])
        )
    end_s = float(trace["time_s"][-1])
    events = _Events(
        [
            (alarm["time_s"], (alarm["end_s"] or end_s) - alarm["time_s"])
            for alarm in summary["alarms"]
            if not alarm["during_alarm"]
        ],
        [fault for fault in summary.get("faults", ()) if fault["start_s"] is not None],
    )
    return partial(_draw_loop, curves, events, max_residual_k)


def create_trace_figure() -> Figure:
    figure, panels = create_stacked_axes(3, 1.6, 1.3, 0.8, size=(9.4, 8))
    # The panels are always the same, and a layout engine would double the time to draw them.
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.085, right=0.985, bottom=0.06, top=0.94, hspace=0.3)
    for axes, label in zip(panels, _PANELS, strict=True):
        set_labels(axes, axes.get_xlabel(), label)
    return figure


def _draw_loop(
    curves: dict[str, tuple[Array, Array]], events: _Events, max_residual_k: float
) -> Figure:
    figure = take_figure(create_trace_figure)
    temperature, _, residual, statistic = panels = figure.axes
    for axes, styles in zip(panels, _PANELS.values(), strict=True):
        for name, style in styles.items():
            if name in curves:
                axes.plot(*curves[name], **{"linewidth": 1.1, **style})
    statistic.axhline(1, color=INK, linestyle="--", linewidth=0.8, label="threshold")
    statistic.set(ylim=(0, 2.1), yticks=(0, 1, 2))
    residual.set_ylim(*np.clip(residual.get_ylim(), -max_residual_k, max_residual_k))
    for axes in panels:
        _mark_events(axes, events, is_labelled=axes is temperature)
        add_legend(axes, columns=6)
    return figure


def _mark_events(axes: Axes, events: _Events, is_labelled: bool) -> None:
    transform, (spans_s, faults) = axes.get_xaxis_transform(), events
    if spans_s:
        label = "alarm" if is_labelled else "_"
        axes.broken_barh(spans_s, (0, 1), transform=transform, color=ALARM, alpha=0.25, label=label)
    if faults:
        edges_s = [f[edge] for f in faults for edge in ("start_s", "end_s") if f[edge] is not None]
        label = "fault" if is_labelled else "_"
        axes.vlines(edges_s, 0, 1, transform=transform, colors=FAULT, linestyles=":", label=label)
    for fault in faults[:MAX_LABELLED_FAULTS] if is_labelled else ():
        style: dict[str, Any] = {"color": FAULT, "rotation": 90, "ha": "right", "va": "bottom"}
        axes.text(
            fault["start_s"], 0.03, fault["kind"], transform=transform, parse_math=False, **style
        )
