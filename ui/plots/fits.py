"""Plots of a model's fit and of its training errors."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...sim.trace import Trace
from .style import INK, MODEL, POWER, TRUE, add_legend, create_stacked_axes, plot_curve, style_axes


def plot_overlay(trace: Trace, source: str = "plant") -> Figure:
    """Plot source and model temperatures (the paper's Fig. 9), the power and the error."""
    figure, (temperature, power, error) = create_stacked_axes(3, 1.3, 1.3)
    time_s = trace["time_s"]
    plot_curve(temperature, time_s, trace["temperature_c"], color=TRUE, label=source, linewidth=2)
    plot_curve(temperature, time_s, trace["model_c"], color=MODEL, label="model, open loop")
    plot_curve(power, time_s, trace["power_w"], color=POWER, drawstyle="steps-post")
    plot_curve(error, time_s, trace["error_k"], color=INK, linewidth=0.8)
    temperature.set_ylabel("Temperature (°C)")
    power.set_ylabel("Power (W)")
    error.set_ylabel(f"Model − {source} (K)")
    add_legend(temperature)
    figure.align_ylabels()
    return figure


def plot_training(curves: Mapping[str, Sequence[float]], best_epoch: int | None = None) -> Figure:
    """Plot each of `curves` against the epoch, in its own panel."""
    figure = Figure(figsize=(9.4, 3.2), layout="constrained")
    panels = figure.subplots(1, len(curves), squeeze=False)[0]
    for axes, (label, errors) in zip(panels, curves.items(), strict=True):
        axes.plot(range(1, len(errors) + 1), errors, color=MODEL, marker="." * (len(errors) < 100))
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(useOffset=False)
        if max(errors) > 20 * min(errors) > 0:
            axes.set_yscale("log")
        style_axes(axes)
        axes.margins(x=0.02)
        if best_epoch:
            axes.axvline(best_epoch, color=TRUE, linestyle=":", label="selected epoch")
            add_legend(axes)
    return figure


def plot_candidates(errors_k: Mapping[str, float], selected: str) -> Figure:
    """Plot the cross-validation error of each candidate model, and highlight `selected`."""
    figure = Figure(figsize=(9.4, 1 + 0.28 * len(errors_k)), layout="constrained")
    axes = figure.subplots()
    colours = [MODEL if name == selected else "0.75" for name in errors_k]
    bars = axes.barh(list(errors_k), list(errors_k.values()), color=colours)
    axes.bar_label(bars, fmt="%.3g", padding=3)
    axes.set_xlabel("Cross-validation error (K rms)")
    axes.invert_yaxis()
    style_axes(axes)
    axes.margins(x=0.08)
    return figure
