"""The table `[program]`: values by position along the path, as a CNC or PLC holds them."""

import math
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from ..base.arrays import Array
from ..base.settings import Curve, Settings, as_pairs, create_validation_error
from ..base.units import MAX_TEMPERATURE_C, MM, ZERO_CELSIUS_K
from .clock import to_seconds, to_tick
from .laser import MAX_POWER_W
from .motion import MAX_FEED_MM_S, compute_programmed_positions
from .profile import Profile
from .program import Mode, Program
lazy from ..dataio.programs import read_program

MAX_ROWS = 10_000
MAX_POSITION_MM = 1e6
MIN_FEED_MM_S = 0.01
MAX_RAMP_TICKS = 200_000
"""Limit on the total duration of the feed's ramps."""

VALUE_RANGES = frozendict(
    position_mm=(0.0, MAX_POSITION_MM),
    setpoint_c=(-ZERO_CELSIUS_K, MAX_TEMPERATURE_C),
    feed_mm_s=(MIN_FEED_MM_S, MAX_FEED_MM_S),
    feedforward_w=(0.0, MAX_POWER_W),
    max_power_w=(0.0, MAX_POWER_W),
)


def _check_row_count(rows: Any) -> Any:
    if isinstance(rows, list | tuple) and not 0 < len(rows) <= MAX_ROWS:
        raise ValueError(f"must have 1 to {MAX_ROWS:,} rows, got {len(rows):,}")
    return rows


def _check_range(row: int, name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise ValueError(f"row {row}: the {name} must be {low:g} to {high:g}, got {value:g}")


def _check_profile(pairs: Curve, info: ValidationInfo) -> Curve:
    previous_mm = -math.inf
    for row, (position_mm, value) in enumerate(pairs, 1):
        _check_range(row, "position", position_mm, 0, MAX_POSITION_MM)
        _check_range(row, "value", value, *VALUE_RANGES[str(info.field_name)])
        if position_mm <= previous_mm:
            raise ValueError(
                f"row {row}: positions must increase, got {position_mm:g} after {previous_mm:g}"
            )
        previous_mm = position_mm
    return pairs


def _check_intervals(intervals: Curve) -> Curve:
    previous_mm = 0.0
    for row, (start_mm, end_mm) in enumerate(intervals, 1):
        _check_range(row, "start", start_mm, previous_mm, MAX_POSITION_MM)
        if end_mm <= start_mm:
            raise ValueError(f"row {row}: the end must be above {start_mm:g}, got {end_mm:g}")
        previous_mm = end_mm
    return intervals


Pairs = tuple[tuple[float, float], ...]
ByPosition = Annotated[
    Pairs,
    BeforeValidator(as_pairs),
    BeforeValidator(_check_row_count),
    AfterValidator(_check_profile),
]
Intervals = Annotated[Pairs, BeforeValidator(_check_row_count), AfterValidator(_check_intervals)]


class ProgramSettings(Settings):
    """Values by position along the path. They are linear between rows, and constant beyond."""

    setpoint_c: ByPosition | None = Field(
        None, description="Set-point as [position_mm, °C] pairs, instead of controller.setpoint_c"
    )
    feed_mm_s: ByPosition | None = Field(
        None, description="Feed as [position_mm, mm/s] pairs, instead of plant.feed_mm_s"
    )
    feedforward_w: ByPosition | None = Field(
        None, description="Power added to the controller's output, as [position_mm, W] pairs"
    )
    max_power_w: ByPosition | None = Field(
        None, description="Limit on the power, as [position_mm, W] pairs"
    )
    laser_off_mm: Intervals | None = Field(
        None, description="[start, end] of each move with the laser off, mm"
    )
    hold_mm: Intervals | None = Field(
        None, description="[start, end] of each hold of the controller's output, mm"
    )
    file: str | None = Field(
        None,
        exclude=True,
        description="Path of a table with the column position_mm, and any of setpoint_c, "
        "feed_mm_s, feedforward_w, max_power_w, laser_off and hold",
    )

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, data: Any, info: ValidationInfo) -> Any:
        """Replace `file` by its content, so that a stored scenario does not depend on the file."""
        if not isinstance(data, dict) or not isinstance(data.get("file"), str | Path):
            return data
        path = Path(info.context or ".") / data["file"]
        try:
            columns = read_program(path, VALUE_RANGES, MAX_ROWS)
        except ValueError as error:
            raise create_validation_error({("file",): str(error)}) from None
        if duplicates := [key for key in columns if data.get(key) is not None]:
            message = f"is also a column of {path.name}; give it in one place"
            raise create_validation_error({(key,): message for key in duplicates})
        return data | columns | {"file": None}

    @property
    def has_rows(self) -> bool:
        return any(vars(self).values())

    def dump_non_defaults(self) -> dict[str, Any]:
        """Keep every list of rows, since one interval from 0 is not a constant."""
        return self.model_dump(mode="json", exclude_none=True)

    def build(self, period_s: float, max_power_w: float) -> Program:
        """Return the program of a laser with `max_power_w`."""
        return self._build_block(period_s, max_power_w) if self.has_rows else _get_empty_program()

    def _build_block(self, period_s: float, max_power_w: float) -> Program:
        return Program.from_profiles(
            Profile.from_positions(self.feedforward_w or ((0.0, 0.0),)),
            Profile.from_positions(self.max_power_w or ((0.0, max_power_w),)),
            Profile.from_positions(self.get_modes(), is_linear=False),
            period_s,
            is_active=self.has_rows,
        )

    def to_columns(self) -> dict[str, Array]:
        """Return the table that `file` reads, with a row for every position of any key."""
        curves = {key: rows for key, rows in self if rows and key in VALUE_RANGES}
        flags = {key: np.ravel(getattr(self, f"{key}_mm") or ()) for key in ("laser_off", "hold")}
        positions = [[x for x, _ in rows] for rows in curves.values()]
        positions_mm = np.unique(np.concatenate([*positions, *flags.values()]))
        columns = {"position_mm": positions_mm}
        for key, rows in curves.items():
            columns[key] = np.interp(positions_mm, *np.transpose(rows)).round(6)
        for key, edges_mm in flags.items():
            columns[key] = np.searchsorted(edges_mm, positions_mm, "right") % 2
        return columns

    def get_modes(self) -> Curve:
        """Return [position_mm, `Mode`] for each change of the mode. A laser-off move overrides."""
        laser_off, hold = (np.ravel(rows or ()) for rows in (self.laser_off_mm, self.hold_mm))
        positions_mm = np.unique([0.0, *laser_off, *hold])
        modes = np.select(
            [np.searchsorted(edges, positions_mm, "right") % 2 == 1 for edges in (laser_off, hold)],
            [Mode.LASER_OFF, Mode.HOLD],
            Mode.CONTROL,
        )
        return tuple(zip(positions_mm.tolist(), modes.tolist(), strict=True))


@cache
def _get_empty_program() -> Program:
    """Its state never changes, so all runs share one instance."""
    return ProgramSettings()._build_block(1.0, MAX_POWER_W)


def convert_feeds_to_times(feeds: Curve, period_s: float) -> Curve:
    """Return the [time_s, mm/s] steps of an axis that looks up `feeds` by position in each tick."""
    ramp_s = sum(
        (end_mm - start_mm) * math.log(last / first) / (last - first)
        for (start_mm, first), (end_mm, last) in pairwise(feeds)
        if first != last
    )
    if ramp_s > MAX_RAMP_TICKS * period_s:
        raise ValueError(
            f"its ramps last {ramp_s:.4g} s, which is more than {MAX_RAMP_TICKS:,} ticks; "
            "shorten them, or use a longer period_s"
        )
    profile = Profile.from_positions(feeds)
    steps, tick, position_mm = [(0.0, feeds[0][1])], 0, 0.0
    for (start_mm, first), (end_mm, last) in pairwise(feeds):
        if first == last:
            continue
        # The last step's feed applies until this ramp starts.
        tick_count = max(math.floor((start_mm - position_mm) / (steps[-1][1] * period_s)), 0)
        tick, position_mm = tick + tick_count, position_mm + tick_count * steps[-1][1] * period_s
        while position_mm < end_mm:
            tick, position_mm = tick + 1, position_mm + steps[-1][1] * period_s
            if (feed := profile.evaluate_at(position_mm)) != steps[-1][1]:
                steps.append((to_seconds(tick, period_s), float(feed)))
    return tuple(steps)


def convert_to_times(pairs: Curve, feed_mm_s: Curve, period_s: float) -> Curve:
    """Return [position_mm, value] `pairs` by the time at which a fault-free axis reaches them."""
    ticks = np.array([to_tick(time_s, period_s) for time_s, _ in feed_mm_s] + [2**40])
    positions_mm = compute_programmed_positions(feed_mm_s, period_s, ticks) / MM
    reached = [pair for pair in pairs if 0 < pair[0] < positions_mm[-1]]
    times_s = np.interp([position_mm for position_mm, _ in reached], positions_mm, ticks * period_s)
    return ((0.0, pairs[0][1]), *zip(times_s.tolist(), (v for _, v in reached), strict=True))
