"""Plots of a study's metrics against its varied keys."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...base.arrays import Array
from ...studies.study import Group, StudyResult, select_rows
from .style import MODEL, style_axes

MAX_SERIES, MAX_ROWS, MAX_POINTS, MAX_DRAWN_KEYS, MAX_ANNOTATED_CELLS = 20, 30, 3000, 4, 80


def plot_groups(result: StudyResult, names: list[str]) -> Figure:
    """Plot a heat map over two numeric keys, lines along one, or otherwise a row for each group."""
    groups = result.groups
    numeric_keys = [key for key, value in groups[0].keys.items() if not isinstance(value, str)]
    column_count = min(len(names), 2)
    row_count = math.ceil(len(names) / column_count)
    row_height = 3.1 if numeric_keys else min(1.1 + 0.25 * len(groups), 8)
    figure = Figure(figsize=(9.4, 0.5 + row_height * row_count), layout="constrained")
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        if len(numeric_keys) == len(groups[0].keys) == 2:
            _plot_heat_map(axes, groups, name)
        elif numeric_keys:
            _plot_lines(axes, groups, name, numeric_keys[0])
        else:
            _plot_rows(axes, _truncate_items(figure, groups, MAX_ROWS, "groups"), name)
    _add_legend(figure)
    return figure


def _truncate_items[T](figure: Figure, items: list[T], max_count: int, noun: str) -> list[T]:
    """Return the first `max_count` of `items`, and state on `figure` if there are more."""
    if len(items) > max_count:
        figure.supxlabel(f"Only the first {max_count} of {len(items):,} {noun} are plotted")
    return items[:max_count]


def _add_legend(figure: Figure) -> None:
    artists: list[Any] = [
        artist for axes in figure.axes for artist in (*axes.containers, *axes.collections)
    ]
    # Series labels have a leading space, since matplotlib hides those with a leading underscore.
    handles = {
        label: artist
        for artist in artists
        if (label := str(artist.get_label())).startswith(" ") and label.strip()
    }
    if handles:
        legend = figure.legend(
            handles.values(), handles, loc="outside upper center", ncols=4, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)


def _format_label(keys: dict[str, Any]) -> str:
    return ", ".join(
        str(value) if key == "case" else f"{key.rpartition('.')[2]} = {value}"
        for key, value in keys.items()
    )[:60]


def _compute_error_bars(groups: list[Group], name: str) -> tuple[Array, Array]:
    """Return the estimates and the lengths of their error bars, omitting infinite values."""
    values, low, high = np.array([group.estimates[name] for group in groups]).T
    values = np.where(np.isfinite(values), values, np.nan)
    return values, np.nan_to_num(np.abs([values - low, high - values]), nan=0, posinf=0)


def _get_series_colour(index: int) -> Any:
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _plot_rows(axes: Axes, groups: list[Group], name: str) -> None:
    values, errors = _compute_error_bars(groups, name)
    axes.errorbar(values, range(len(groups)), xerr=errors, fmt="o", color=MODEL, capsize=3)
    labels = [_format_label(group.keys) for group in groups]
    axes.set_yticks(range(len(groups)), labels, parse_math=False)
    axes.set(xlabel=name, ylim=(len(groups) - 0.5, -0.5))
    style_axes(axes)
    axes.margins(x=0.08)


def _plot_lines(axes: Axes, groups: list[Group], name: str, x_key: str) -> None:
    series: dict[tuple[Any, ...], list[Group]] = {}
    for group in sorted(groups, key=lambda group: group.keys[x_key]):
        other_keys = tuple(item for item in group.keys.items() if item[0] != x_key)
        series.setdefault(other_keys, []).append(group)
    figure: Any = axes.figure
    plotted_series = _truncate_items(figure, list(series.items()), MAX_SERIES, "series")
    for index, (other_keys, members) in enumerate(plotted_series):
        x_values = [group.keys[x_key] for group in members]
        axes.errorbar(
            x_values,
            *_compute_error_bars(members, name),
            marker="o",
            markersize=4,
            capsize=2,
            label=f" {_format_label(dict(other_keys))}",
            color=_get_series_colour(index),
        )
        never = [
            x
            for x, group in zip(x_values, members, strict=True)
            if group.estimates[name].value == math.inf
        ]
        style: Any = {"color": _get_series_colour(index), "transform": axes.get_xaxis_transform()}
        axes.plot(
            never, [1 - 0.04 * index] * len(never), "^", clip_on=False, in_layout=False, **style
        )
    if min(x_values) > 0 and max(x_values) > 50 * min(x_values):
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel(x_key, parse_math=False)
    axes.set_ylabel(name)
    style_axes(axes)
    axes.margins(x=0.05)


def _plot_heat_map(axes: Axes, groups: list[Group], name: str) -> None:
    x_key, y_key = groups[0].keys
    (x_ticks, columns), (y_ticks, rows) = (
        np.unique_inverse([group.keys[key] for group in groups]) for key in (x_key, y_key)
    )
    values = np.full((len(y_ticks), len(x_ticks)), np.nan)
    values[rows, columns] = _compute_error_bars(groups, name)[0]
    image = axes.imshow(values, origin="lower", aspect="auto", cmap="YlGnBu")
    if values.size <= MAX_ANNOTATED_CELLS:
        for (row, column), value in np.ndenumerate(values):
            is_dark = np.isfinite(value) and np.asarray(image.norm(value)) > 0.55
            text = "-" if np.isnan(value) else f"{value:.{0 if abs(value) >= 10 else 2}f}"
            colour = "white" if is_dark else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    else:
        axes.figure.colorbar(image)
    for axis, ticks, key in ((axes.xaxis, x_ticks, x_key), (axes.yaxis, y_ticks, y_key)):
        stride = 1 + len(ticks) // 10
        axis.set_ticks(range(0, len(ticks), stride), [f"{tick:.4g}" for tick in ticks[::stride]])
        axis.set_label_text(key, parse_math=False)
    axes.set_title(name)


def plot_draws(result: StudyResult, names: list[str]) -> Figure:
    """Plot each metric in `names` against each drawn key, for up to `MAX_POINTS` runs."""
    study = result.runs.study
    figure = Figure(figsize=(9.4, 0.6 + 2 * len(names)), layout="constrained")
    keys = _truncate_items(figure, list(study.draw), MAX_DRAWN_KEYS, "drawn keys")
    labels = _truncate_items(figure, [case.label for case in study.cases], MAX_SERIES, "cases")
    panels = figure.subplots(len(names), len(keys), sharex="col", sharey="row", squeeze=False)
    table = select_rows(result, np.random.default_rng(0).permutation(study.runs)[:MAX_POINTS])
    for (row, column), axes in np.ndenumerate(panels):
        for index, label in enumerate(labels or [""]):
            is_shown = table["case"] == label if labels else slice(None)
            axes.scatter(
                table[keys[column]][is_shown],
                table[names[row]][is_shown],
                6,
                color=_get_series_colour(index),
                alpha=0.6,
                linewidths=0,
                label=f" {label}",
            )
        style_axes(axes)
        axes.margins(x=0.03)
        axes.set_xlabel(keys[column], parse_math=False)
        axes.set_ylabel(names[row])
        axes.label_outer()
    _add_legend(figure)
    return figure
