"""The quantities in programs and in tables of tracks, and their conversion to our units."""

import re

import numpy as np

from ..base.arrays import Array
from .table import Channel, Table
from .units import Quantity, Unit, define_units, split_name

LENGTH_UNITS = define_units(
    {"mm": 1, "µm micron microns": 1e-3, "cm": 10, "m": 1e3, "in inch inches": 25.4}
)
FEED = Quantity(
    "feed",
    r"feed(rate)?|\w*speed|velocity|vorschub\w*|\w*geschwindigkeit|^v",
    define_units(
        {
            "mm/s mms mm/sec mmsec": 1,
            "mm/min mmmin": 1 / 60,
            "cm/s cms": 10,
            "cm/min cmmin": 10 / 60,
            "m/min mmin": 1000 / 60,
            "m/s ms": 1000,
            "in/s ins ips": 25.4,
            "in/min inmin ipm": 25.4 / 60,
        }
    ),
)


def parse_quantity(
    table: Table, channel: Channel, quantity: Quantity, key: str, limits: tuple[float, float]
) -> tuple[Array, Unit | None]:
    """Return the values in the unit of `key`, within `limits`, and the unit that is declared."""
    unit, (low, high) = _find_unit(table, channel, quantity), limits
    values = channel.parse_numbers()
    if unit:
        with np.errstate(over="ignore"):
            values = unit.scale * values + unit.offset
    for index in np.flatnonzero((values < low) | (values > high)).tolist():
        raise channel.create_error(
            f"{key} must be {low:g} to {high:g}, got {values[index]:g}; check the value, and the "
            f"unit of {channel.label}",
            index,
        )
    return values, unit


def _find_unit(table: Table, channel: Channel, quantity: Quantity) -> Unit | None:
    text = table.find_unit(channel, quantity)
    if quantity is FEED and not channel.unit:  # its unit spans two words of a name
        tokens = [token for token in split_name(channel.name) if token.lower() != "per"]
        if unit := quantity.parse_unit("".join(tokens[-2:])):
            return unit
    if text is None or re.fullmatch(r"\d+ ?hv[\d.]*", text, re.I):
        return None
    if unit := quantity.parse_unit(text):
        return unit
    symbols = ", ".join(dict.fromkeys(unit.symbol for unit in quantity.units.values()))
    raise channel.create_error(
        f"{channel.label} has the unknown unit {text[:40]!r}; convert it to one of {symbols}"
    )
