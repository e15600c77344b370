"""Power channels, and files that hold a power schedule."""

from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.files import require_file
from .columns import find_candidates, select_channel
from .reading import read_channels
from .table import Channel, Table
from .time_axes import select_time_axes
from .times import CLOCK_TIME, create_order_error, parse_seconds
from .units import POWER

MAX_SIZE_MB, MAX_ROWS = 200, 1_000_000


def parse_watts(
    table: Table, channel: Channel, scale: float | None, remedy: str
) -> tuple[Array, str]:
    """Return the power in W and a description of its unit. `scale` is in W per channel unit."""
    declared = table.find_unit(channel, POWER)
    if scale is None:
        channel.check_scaling(remedy)
    if scale is not None:
        description = f"{scale:g} W per {declared or 'unit'}"
    elif unit := POWER.parse_unit(declared or "W"):
        scale, description = unit.scale, unit.symbol if declared else "W (assumed)"
    else:
        raise channel.create_error(f"{channel.label} is in {declared!r}, not in watts; {remedy}")
    values = channel.parse_numbers()
    with np.errstate(over="ignore"):
        return (values if scale == 1 else values * scale), description


def read_schedule(path: Path) -> list[tuple[float, float]]:
    """Return (s, W) pairs. The two columns of a table without names are time and power."""
    require_file(path, MAX_SIZE_MB)
    table, remedy = read_channels(path), "name the columns time_s and power_w"
    table.check_skipped_rows()
    is_unnamed = [channel.name for channel in table.channels] == ["", ""]
    time_selector, power_selector = (1, 2) if is_unnamed else (None, None)
    power = select_channel(table, "power", power_selector, find_candidates(table, POWER), remedy)
    if len(power.cells) > MAX_ROWS:
        raise table.create_error(f"has more than the {MAX_ROWS:,} rows allowed for a schedule")
    [axis] = select_time_axes(table, [power], time_selector, remedy)
    time_s, time_unit = parse_seconds(table, axis, remedy="convert it to s, and name it time_s")
    power_w, _ = parse_watts(table, power, None, "convert it to W, and name it power_w")
    for name, values in (("time", time_s), ("power", power_w)):
        if (missing := np.flatnonzero(~np.isfinite(values))).size:
            raise power.create_error(f"the {name} is missing; fill it in", int(missing[0]))
    if (unordered := np.flatnonzero(time_s[1:] <= time_s[:-1])).size:
        index = int(unordered[0]) + 1
        raise create_order_error(axis, index, time_s[index], time_s[index - 1])
    if time_unit == CLOCK_TIME or time_s[0] > 1e9:
        time_s = (time_s - time_s[0]).round(6)
    return list(zip(time_s.tolist(), power_w.tolist(), strict=True))
