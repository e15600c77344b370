"""Converting a time channel to seconds: numbers in a unit, clock times or time stamps."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl

from ..base.arrays import Array
from .cells import DATE, IEC_DURATION_PREFIX, IEC_STAMP_PREFIX, MISSING, MONTH, MONTHS
from .table import Channel, Table
from .units import TIME, Unit

DAY_S = 86400
CLOCK_TIME = "clock time"

_TIMESTAMP = (
    rf"(?i)^{IEC_STAMP_PREFIX}?(?:(?<date>{DATE})(?:,?\s+|[T-]|$)|(?<days>\d+) days?,? )?"
    r"(?:(?<first>\d+):(?<second>\d+(?:[.,]\d+)?)(?::(?<third>\d+(?:[.,: ]\d+)?))?)?"
    r"\s*(?<meridiem>[AP]M)?\s*(?:Z|[A-Z]{2,3}[CT]|(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
)
_DURATION_FIELDS_S = {"d": DAY_S, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_DURATION = f"(?i)^{IEC_DURATION_PREFIX}" + "".join(
    rf"(?:(?<{key}>\d+(?:\.\d+)?){key})?" for key in _DURATION_FIELDS_S
)
_CLOCK_START = re.compile(rf"\d:\d\d|^{IEC_DURATION_PREFIX}")
_SAMPLE_INDEX = re.compile(r"(sample|index|frame|count|record|scan|row)s?( ?(no|number|index))?\W*")
_EPOCH_UNITS = {
    (1e12, 1e13): Unit("ms since 1970", 1e-3),
    (1e15, 1e16): Unit("µs since 1970", 1e-6),
    (1.1e17, 1.6e17): Unit("Windows file time", 1e-7),
    (1e18, 1e19): Unit("ns since 1970", 1e-9),
}


def is_clock(channel: Channel) -> bool:
    return any(map(_CLOCK_START.search, channel.leading_text))


def parse_seconds(
    table: Table, channel: Channel, unit_option: str | None = None, remedy: str = "give `time_unit`"
) -> tuple[Array, str]:
    """Return the times in seconds, NaN where missing, and a description of their unit."""
    if is_clock(channel):
        return parse_clock(channel), CLOCK_TIME
    if channel.is_converted_time:
        return channel.parse_numbers(), "s"
    values, declared = channel.parse_numbers(), table.find_unit(channel, TIME)
    unit = TIME.parse_unit(unit_option or declared)
    if unit is None and declared:
        raise channel.create_error(
            f"{channel.label} is in {declared!r}, which is not a known unit of time "
            f"(s, ms, us, ns, min, h, day); {remedy}"
        )
    first = float(np.fmin.reduce(values[:1000], initial=np.inf))
    for (low, high), epoch_unit in _EPOCH_UNITS.items():
        # TwinCAT writes file times under a header in ms.
        if low < first < high and (unit is None or first * unit.scale > 1e12) and not unit_option:
            unit = epoch_unit
    if unit is None:
        _check_default_unit(channel, values, first, remedy)
        return values, "s (assumed)"
    with np.errstate(over="ignore"):
        return (values if unit.scale == 1 else values * unit.scale), unit.symbol


def _check_default_unit(channel: Channel, values: Array, first: float, remedy: str) -> None:
    """Reject a column without a unit if it is probably not in seconds."""
    if _SAMPLE_INDEX.fullmatch(channel.name.lower().replace("_", " ")):
        raise channel.create_error(f"{channel.label} counts samples; give `period_s` as well")
    if 1e4 < first < np.inf and (first > 1.9e13 or _is_packed_clock(values[:100_000])):
        raise channel.create_error(
            f"{first:.15g} in {channel.label} may be a clock time without separators; "
            f"write it like 12:30:05.25, or {remedy}"
        )
    is_date = 30_000 < first < 80_000 or 700_000 < first < 760_000
    if (is_date or _is_day_fraction(values[:1000])) and np.fmax.reduce(values) < first + 1:
        raise channel.create_error(
            f"{first:.12g} in {channel.label} may be a spreadsheet's date in days, "
            f"or seconds; {remedy}"
        )


def _is_day_fraction(values: Array) -> bool:
    """Return whether `values` are closely spaced, and round only when converted from days to s."""
    if len(values) < 5 or not 0 < values[0] < values[-1] < min(values[0] + 2e-4 * len(values), 1):
        return False
    day_error, second_error = (np.abs(v - v.round(2)).max() for v in (values * DAY_S, values * 1e4))
    return bool(day_error < 1e-3 < second_error)


def _is_packed_clock(values: Array) -> bool:
    """Return whether `values` are like hhmmss: they skip from second 59 to second 00."""
    values = values[np.isfinite(values)]
    is_wrap = (values[:-1] % 100 >= 58) & (values[1:] % 100 < 2) & (np.diff(values) >= 40)
    return bool(is_wrap.any() and (values % 100 < 60).all())


def parse_clock(channel: Channel) -> Array:
    """Return clock times or time stamps as seconds since the first day's midnight."""
    text = channel.get_text()
    hour, minute, rest = text.str.splitn(":", 3).struct.unnest()
    seconds = rest.str.strip_chars_end("AaPpMmZ ").str.replace(",", ".", literal=True)
    seconds = seconds.cast(pl.Float64, strict=False)
    if seconds.has_nulls() or not seconds.is_between(0, 60).all():
        return _parse_each_clock(channel, text)
    # Rows within a minute differ only in the seconds, so the first of them is enough to parse.
    minutes = pl.DataFrame([hour, minute, text.str.contains("[Pp][Mm]$").alias("is_afternoon")])
    is_first = minutes.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
    firsts, seconds_s = np.flatnonzero(is_first), seconds.to_numpy()
    starts_s = _parse_each_clock(channel.select_rows(firsts), text[firsts]) - seconds_s[firsts]
    return np.asarray(starts_s.round().repeat(np.diff(firsts, append=len(text))) + seconds_s)


def _parse_each_clock(channel: Channel, text: pl.Series) -> Array:
    if re.match(IEC_DURATION_PREFIX, text.drop_nulls()[0]):
        return _parse_durations(channel, text)
    if text.str.starts_with("1899-12-3").all():  # day zero of spreadsheets: a time without a date
        text = text.str.slice(len("1899-12-31 "))
    parts = text.str.extract_groups(_TIMESTAMP).struct.unnest()
    is_invalid = parts["first"].is_null() & parts["date"].is_null()
    is_invalid |= parts["third"].str.contains(r"^(\d{3}|6[1-9]|[7-9]\d)").fill_null(False)
    _check_cells(channel, text, is_invalid, "12:30:05.25")
    if parts["third"].str.contains(r":\d\d?$").any():
        parts = parts.with_columns(third=_pad_milliseconds(channel, parts["third"]))
    first, second, third, zone_hours, zone_minutes, days = (
        np.array(parts[key].str.replace("[,: ]", ".").cast(pl.Float64, strict=False), dtype=float)
        for key in ("first", "second", "third", "hours", "minutes", "days")
    )
    has_dates = not parts["date"].is_null().all()
    if np.isnan(third).all() and not has_dates:
        if not np.nan_to_num(second % 1).any():
            raise channel.create_error(
                f"{text.drop_nulls()[0]!r} may be hours or minutes; write h:mm:ss", 0
            )
        return _unwrap_clock(60 * first + second, 3600)
    meridiem = parts["meridiem"].str.to_uppercase().fill_null("")
    hours = np.where(meridiem == "", first, first % 12 + 12 * (meridiem == "PM").to_numpy())
    zone_s = 3600 * np.nan_to_num(zone_hours) + 60 * np.nan_to_num(zone_minutes)
    zone_s *= np.where(parts["sign"].fill_null("") == "-", -1, 1)
    clock_s = (
        3600 * hours + 60 * second + np.nan_to_num(third) - zone_s + DAY_S * np.nan_to_num(days)
    )
    if not has_dates:
        return _unwrap_clock(clock_s, DAY_S)
    return np.asarray(np.nan_to_num(clock_s) + DAY_S * _parse_days(channel, parts["date"]))


def _check_cells(channel: Channel, text: pl.Series, is_invalid: pl.Series, example: str) -> None:
    if is_invalid.any() and (is_invalid := is_invalid & ~text.str.contains(f"^{MISSING}$")).any():
        index = int(is_invalid.arg_true()[0])
        raise channel.create_error(f"{text[index][:40]!r} is not a time like {example}", index)


def _parse_durations(channel: Channel, text: pl.Series) -> Array:
    """Return IEC 61131-3 durations such as T#1m30s250ms in seconds."""
    text = text.str.replace_all("_", "")
    fields = text.str.extract_groups(f"{_DURATION}$").struct.unnest().cast(pl.Float64)
    terms = [fields[key] * scale for key, scale in _DURATION_FIELDS_S.items()]
    is_empty = pl.select(pl.coalesce(terms).is_null()).to_series()
    _check_cells(channel, text, is_empty, "T#1s250ms")
    return np.where(is_empty, np.nan, pl.DataFrame(terms).sum_horizontal())


def _pad_milliseconds(channel: Channel, seconds: pl.Series) -> pl.Series:
    """Rewrite "05:7" as "05:007" if other cells show that the last field counts milliseconds."""
    whole, fraction = seconds.str.split_exact(":", 1).struct.unnest()
    if (fraction.str.len_bytes() == 3).any():
        return whole + ":" + fraction.fill_null("").str.zfill(3)
    if not fraction.str.contains(r"^[6-9]\d?$").any() or fraction.str.len_bytes().n_unique() > 1:
        raise channel.create_error(
            f"the last field of the times in {channel.label} may count seconds, frames or "
            "fractions of a second; write them like 12:30:05.25, or give `period_s`",
            0,
        )
    return seconds


def _unwrap_clock(clock_s: Array, cycle_s: float) -> Array:
    """Add `cycle_s` wherever the clock restarts, such as at midnight."""
    indices = np.flatnonzero(np.isfinite(clock_s))
    steps_s = np.diff(clock_s[indices])
    clock_s[indices[1:]] += cycle_s * np.cumsum((steps_s < -0.9 * cycle_s) & (steps_s > -cycle_s))
    return clock_s


def _parse_days(channel: Channel, dates: pl.Series) -> Array:
    """Return days since the first date, in the field order that gives the shortest log."""
    spellings, interpretations = dates.drop_nulls().unique(maintain_order=True).to_list(), []
    for order in ((0, 1, 2), (2, 1, 0), (2, 0, 1)):
        with suppress(ValueError, OverflowError):
            fields = map(_split_date, spellings)
            days = [date(*(numbers[i] for i in order)).toordinal() for numbers in fields]
            interpretations.append(np.subtract(days, days[0]))
    if not interpretations:
        raise channel.create_error(
            f"{spellings[0]!r} or a later date is invalid; write dates like 2027-01-31", 0
        )
    shortest = min(interpretations, key=lambda days: np.abs(days).max())
    return np.array(dates.replace_strict(spellings, shortest.tolist(), default=None), dtype=float)


def _split_date(spelling: str) -> list[int]:
    """Return a date's three numbers; year, month and day if it names its month."""
    numbers = [int(digits) for digits in re.findall(r"\d+", spelling)]
    if month := re.search(MONTH, spelling):
        day, year = numbers if numbers[0] <= 31 else numbers[::-1]
        return [year + 2000 * (year < 100), MONTHS.index(month[0][:3].lower()) + 1, day]
    return numbers


def create_order_error(channel: Channel, index: int, time_s: float, previous_s: float) -> Exception:
    return channel.create_error(
        f"time does not increase: {time_s:.12g} s follows {previous_s:.12g} s; "
        "split or sort the file",
        index,
    )
