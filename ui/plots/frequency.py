"""Bode and Nyquist plots of the open loop."""

import numpy as np
from matplotlib.figure import Figure

from ...design.linear import Linearisation
from .style import FAULT, INK, MODEL, READ, TRUE, add_legend, create_stacked_axes, style_axes

MAX_OTHER_LOOPS = 20


def plot_bode(analysis: Linearisation) -> Figure:
    figure, (gain_axes, phase_axes) = create_stacked_axes(1, 1, size=(9.4, 5.2))
    frequency_hz, values = analysis.response
    margins, phase_deg = analysis.worst_loop.margins, np.degrees(analysis.worst_loop.phase)
    # The filter's zero at the Nyquist frequency, or a long delay, would stretch the y axes.
    nyquist_hz = frequency_hz[-1]
    min_hz = min(nyquist_hz / 3000, (margins["crossover_hz"] or nyquist_hz) / 10)
    mask = (frequency_hz > min_hz) & (frequency_hz < 0.97 * nyquist_hz) & (phase_deg > -720)
    frequency_hz, values = frequency_hz[mask], values[mask]
    gain_axes.semilogx(frequency_hz, 20 * np.log10(np.abs(values)), color=MODEL, label="open loop")
    gain_axes.semilogx(
        frequency_hz, -20 * np.log10(np.abs(1 + values)), color=READ, label="sensitivity"
    )
    phase_axes.semilogx(frequency_hz, phase_deg[mask], color=MODEL)
    for axes, level, label in ((gain_axes, 0, "Gain (dB)"), (phase_axes, -180, "Phase (°)")):
        axes.axhline(level, color=INK, linewidth=0.8)
        axes.set_ylabel(label)
        for key, name, colour in (
            ("crossover_hz", "phase margin", TRUE),
            ("gain_margin_at_hz", "gain margin", FAULT),
        ):
            if margins[key]:
                axes.axvline(margins[key], color=colour, linestyle=":", label=name)
    phase_axes.set_xlabel("Frequency (Hz)")
    add_legend(gain_axes)
    return figure


def plot_nyquist(analysis: Linearisation) -> Figure:
    figure = Figure(figsize=(6.4, 5.2), layout="constrained")
    axes, worst = figure.subplots(), analysis.worst_loop
    others = [loop.values for loop in analysis.loops if loop is not worst][:MAX_OTHER_LOOPS]
    for index, values in enumerate(others):
        label = None if index else "other points"
        axes.plot(values.real, values.imag, color=READ, linewidth=0.8, label=label)
    axes.plot(worst.values.real, worst.values.imag, color=MODEL, label="open loop")
    axes.plot(worst.values.real, -worst.values.imag, color=MODEL, linestyle="--", linewidth=0.7)
    axes.plot(-1, 0, "+", color=TRUE, markersize=12)
    radius = 1 / worst.peak_sensitivity
    circle = radius * np.exp(1j * np.linspace(0, 2 * np.pi, 100)) - 1
    axes.plot(circle.real, circle.imag, color=TRUE, linewidth=1, label="1/peak sensitivity")
    axes.set(
        xlim=(-2.5, 1.5),
        ylim=(-1.7, 1.7),
        aspect="equal",
        xlabel="Real part",
        ylabel="Imaginary part",
    )
    style_axes(axes)
    add_legend(axes)
    return figure
