"""The live view in a window: plots, a set-point slider, and a checkbox for each fault."""

import math
from multiprocessing.connection import Connection

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.widgets import CheckButtons, Slider

from ...dataio.trace_tail import TraceTail
from ..plots.style import (
    ALARM,
    DRAWING_SETTINGS,
    INK,
    MODEL,
    POWER,
    READ,
    TRUE,
    add_legend,
    compute_envelope,
    set_labels,
    style_axes,
)
from .config import FRAME_PERIOD_S, ViewConfig

PANELS = {
    "Temperature (°C)": {
        "measured_c": ("measured", READ),
        "model_c": ("model", MODEL),
        "temperature_c": ("true", TRUE),
        "setpoint_c": ("set-point", INK),
    },
    "Power (W)": {"power_w": ("delivered", TRUE), "command_w": ("commanded", POWER)},
    "Residual (K)": {"residual_k": ("measured − model", READ)},
}


def create_figure() -> Figure | None:
    """Return a figure in a window, or None if no interactive backend is available."""
    plt.rcParams.update({"toolbar": "none", **DRAWING_SETTINGS})
    try:
        figure = plt.figure("laserloop", figsize=(10, 7), dpi=100)
    except ImportError:
        return None
    return figure if figure.canvas.required_interactive_framework else None


class Window:
    def __init__(self, figure: Figure, config: ViewConfig, connection: Connection) -> None:
        self.figure, self.config, self.connection = figure, config, connection
        self.tail = TraceTail(config.trace_path, config.visible_tick_count + 1)
        self.span_s = min(config.visible_tick_count * config.period_s, config.duration_s)
        figure.suptitle(config.title, parse_math=False, x=0.08, ha="left")
        grid = {"left": 0.08, "right": 0.77, "top": 0.89, "bottom": 0.14, "hspace": 0.3}
        self.panels: list[Axes] = list(
            figure.subplots(3, sharex=True, height_ratios=(3, 1.6, 1.3), gridspec_kw=grid)
        )
        self.lines = {}
        for axes, (title, signals) in zip(self.panels, PANELS.items(), strict=True):
            for key, (label, colour) in signals.items():
                style = "--" if key == "setpoint_c" else "-"
                (self.lines[key],) = axes.plot([], [], style, color=colour, label=label, lw=1.1)
            set_labels(axes, "Time (s)" * (axes is self.panels[-1]), title)
            style_axes(axes)
            add_legend(axes)
        temperature, power, _ = self.panels
        power.set_ylim(0, 1.05 * config.max_power_w)
        self.alarms = temperature.fill_between(
            [],
            0,
            1,
            transform=temperature.get_xaxis_transform(),
            color=ALARM,
            alpha=0.3,
            linewidth=0,
        )
        self.status_text = figure.text(0.885, 0.86, "", ha="center", size=16, weight="bold")
        self._add_controls()

    def _add_controls(self) -> None:
        config, send = self.config, self.connection.send
        fault_axes = self.figure.add_axes(
            (0.79, 0.4, 0.2, 0.38), title="Inject a fault", frame_on=False
        )
        self.checkboxes = CheckButtons(fault_axes, config.faults, useblit=False)
        self.checkboxes.on_clicked(
            lambda name: send(("fault", name, name in self.checkboxes.get_checked_labels()))
        )
        if config.setpoint_c is not None:
            self.slider = Slider(
                self.figure.add_axes((0.13, 0.02, 0.64, 0.04)),
                "Set-point (°C)",
                5 * math.floor(min(config.ambient_c, config.setpoint_c) / 5),
                5 * math.ceil(config.max_temperature_c / 5),
                valinit=config.setpoint_c,
                valstep=5,
                valfmt="%g",
            )
            self.slider.drawon = False  # the next frame redraws it
            self.slider.on_changed(lambda value: send(("setpoint", float(value))))

    def run_event_loop(self) -> None:
        """Redraw until the connection closes. Closing the window stops the run."""
        plt.show(block=False)
        self.figure.canvas.draw()
        self.figure.canvas.flush_events()
        self.connection.send("ready")
        while not self.connection.poll():
            if not plt.get_fignums():
                self.connection.send(("stop",))
                return
            if self.tail.read_new_rows():
                self._draw_frame()
            self.figure.canvas.start_event_loop(FRAME_PERIOD_S)

    def _draw_frame(self) -> None:
        trace, (temperature, _, residual) = self.tail.columns, self.panels
        time_s, alarm = trace["time_s"], trace["alarm"] > 0
        for key, line in self.lines.items():
            line.set_data(*compute_envelope(time_s, trace[key]))
        self.alarms.set_data(time_s, 0, 1, where=alarm.tolist())
        self.status_text.set(
            text="ALARM" if alarm[-1] else "no alarm", color=TRUE if alarm[-1] else MODEL
        )
        end_s = max(time_s[-1], self.span_s)
        temperature.set_xlim(end_s - self.span_s, end_s)
        max_temperature_c = max(self.config.max_temperature_c, float(trace["temperature_c"].max()))
        temperature.set_ylim(min(self.config.ambient_c, 0), 1.03 * max_temperature_c)
        # A sensor's overflow code must not set the axis limits.
        limit_k = np.fmin(np.fmax.reduce(np.abs(trace["residual_k"])), max_temperature_c)
        residual.set_ylim(-1.1 * max(limit_k, 1), 1.1 * max(limit_k, 1))
        if self.config.setpoint_c is not None and not self.slider.drag_active:
            self.slider.eventson = False
            self.slider.set_val(trace["setpoint_c"][-1])
            self.slider.eventson = True
        self.figure.canvas.draw_idle()
