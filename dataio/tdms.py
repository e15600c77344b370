"""National Instruments TDMS files."""

from collections import Counter
from copy import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
lazy import nptdms

from ..base.errors import InputError
from .structured import create_series_channel
from .table import Channel, Table, check_table_size
from .time_axes import assign_time_axes
from .units import TIME

_LABVIEW_EPOCH_END = np.datetime64("1905-01-01")
"""Earlier start times are relative: LabVIEW writes 1904-01-01 for a waveform without one."""


def read_tdms(path: Path) -> Table:
    """Read all channels. Each takes its time from its group's time channel or from its waveform."""
    try:
        read_file = nptdms.TdmsFile.read
    except ImportError:
        raise InputError(f"{path}: reading TDMS needs npTDMS; run: pip install nptdms") from None
    try:
        with path.open("rb") as stream:
            file = read_file(stream)
        sources = [source for group in file.groups() for source in group.channels() if len(source)]
        arrays = [source[:] for source in sources]
    except Exception as error:  # npTDMS raises built-in exception types
        raise InputError(f"{path}: not a complete TDMS file ({error}); export it again") from None

    check_table_size(path, len(sources))
    name_counts = Counter(source.name for source in sources)
    channels = []
    for number, (source, values) in enumerate(zip(sources, arrays, strict=True), 1):
        name = (
            source.name if name_counts[source.name] == 1 else f"{source.group_name}/{source.name}"
        )
        series = pl.Series(values.tolist() if values.dtype.kind in "OcV" else values, strict=False)
        channel = create_series_channel(path, number, name, series)
        unit = source.properties.get("unit_string") or source.properties.get("NI_UnitDescription")
        unit = channel.unit or (unit and str(unit))
        channels.append(replace(channel, unit=unit, group=source.group_name))
    notes = ["The file's last segment is incomplete."] * file.file_status.incomplete_final_segment

    @cache
    def create_axis(start: float, period: float, count: int, unit: str) -> Channel:
        return Channel(path, 0, "the waveform", start + period * np.arange(count), unit=unit)

    start_times = [source.properties.get("wf_start_time") for source in sources]
    start_times = [t if isinstance(t, np.datetime64) else None for t in start_times]
    absolute = [time for time in start_times if time is not None and time > _LABVIEW_EPOCH_END]
    with_axes = assign_time_axes(Table(path, channels), across_groups=False).channels
    with_foreign_axes = assign_time_axes(Table(path, channels)).channels
    for index, (source, start_time) in enumerate(zip(sources, start_times, strict=True)):
        properties = source.properties
        if with_axes[index].time_axis or "wf_increment" not in properties:
            continue
        if properties["wf_increment"] == 1 and with_foreign_axes[index].time_axis:
            continue  # 1 is LabVIEW's default, so a time channel in another group takes precedence
        start_s = 0.0
        if start_time is not None:
            origin = min(absolute) if start_time in absolute else np.datetime64("1904-01-01")
            start_s = (start_time - origin) / np.timedelta64(1, "s")
        unit_text = str(properties.get("wf_xunit_string") or "s")
        scale = unit.scale if (unit := TIME.parse_unit(unit_text)) else 1.0
        try:
            offset, period = (
                float(properties.get(k, 0)) for k in ("wf_start_offset", "wf_increment")
            )
        except TypeError, ValueError:
            raise InputError(f"{path}: wf_increment of {source.name!r} is not a number") from None
        axis = create_axis(start_s / scale + offset, period, len(source), unit_text)
        with_axes[index] = replace(with_axes[index], time_axis=axis)
    return Table(path, with_axes, notes)
