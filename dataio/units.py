"""Physical quantities, the spellings of their units, and the unit that a column name declares.

Instruments write C for degrees Celsius, F for Fahrenheit and "Deg C", which a general units
library reads as coulomb, farad and an error, so the spellings are listed here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from ..base.units import ZERO_CELSIUS_K


class Unit(NamedTuple):
    """A unit, converted to the quantity's base unit by `scale * value + offset`."""

    symbol: str
    scale: float
    offset: float = 0.0


def define_units(scales: Mapping[str, float]) -> dict[str, Unit]:
    """Map each space-separated spelling to its unit; the first spelling is the symbol."""
    return {
        _normalize_unit(spelling): Unit(spellings.split()[0], scale)
        for spellings, scale in scales.items()
        for spelling in spellings.split()
    }


@lru_cache(maxsize=4096)
def _normalize_unit(text: str) -> str:
    text = re.sub(r"^in |[\s._]", "", normalize("NFKC", text).casefold().replace("μ", "u"))
    degree = r"^(°|o|â°|\u030a|\u309a|\ufffd|deg(rees?)?|grad)(?=[cfk]$|cel|cent|fahr|kelv)"
    return re.sub(degree, "", text)


ANALOG_UNIT = re.compile(
    r"%|pct|percent|prozent|(m|milli|u|k)?(v|volts?)|voltage|spannung|vdc|ma|(milli)?amp(ere)?s?"
    r"|counts?|cts|digits?|lsb|adc|bits?"
)
"""Normalized units of a signal that needs a scale from the user."""

_OTHER_UNIT = re.compile(
    r"[pngt]w|(mega|nano)watts?|[fpdck]s|[pnumk]?j|joules?|k?wh|[km]?hz|hp|dbm?|mk|degr|rankine"
    r"|ticks?|samples?|sequence|frames?|cycles?|weeks?|years?|px|pixels?|[ucm]?m[23]|[nucm]m"
    r"|ohms?|permille|x\d+|e\d"
)
_MULTIPLE = re.compile(
    r"[x×*]?\s*(?:1/(\d+)|(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?))\s*[*·]?\s*(\D+)", re.I
)
_QUALIFIER = re.compile(
    r"(actual|act|ist|soll|set|cmd|command(ed)?|measured|meas|raw|filtered|mean|avg|average|max"
    r"|value|rel(ative)?|abs(olute)?|elapsed|utc|local|pyro(meter)?|laser|ch(annel)?)? ?\d*",
    re.I,
)
# Placeholders, PLC addresses such as %IW66, and time stamps or their formats.
_NO_UNIT = re.compile(r"-*|none|n/a|%[IQM][XBWD]?[\d.]+|%DB\d.*|.*\w:\w\w.*", re.I)
UNIT_WORD = re.compile(r"(eng)?units?|unités?|unidad(es)?|unità|(ma(ß|ss))?einheit(en)?|uom", re.I)
VALUE_NAME = re.compile(r"_?(var|tag|real|process|mess)?[ _]?(value|val|wert|valeur|valor)", re.I)
_JOINED_UNIT = re.compile(r"(time|power|energy|temp(?:erature)?)([kmnu][swjv]|[cfkw])\b", re.I)
_WORD_BOUNDARY = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z])(?=[A-Z][a-z]{2}|[MUN]s\b)|(?<=[A-Z])(?=[km]W\b)|(?=[°%])"
)
_TRAILING_MULTIPLE = re.compile(r"(?:(?<= in )[\d.,/]+|(?<=[ _])(?:1/10+|0[.,]0*1)) ?\D+$")
_BRACKETED = re.compile(r"([\[({<])([^\[\](){}<>]*)[\])}>]")


def split_name(name: str) -> list[str]:
    """Split a name, without its bracketed parts, at punctuation and camel-case boundaries."""
    name = _BRACKETED.sub(" ", name)
    name = _JOINED_UNIT.sub(r"\1 \2", name)
    name = _WORD_BOUNDARY.sub(" ", name)
    return [token for token in re.split(r"[\s_/,;:=\-]+|(?<!\d)\.|\.(?!\d)", name) if token]


@lru_cache(maxsize=16_384)
def _search_tokens(pattern: str, name: str) -> bool:
    tokens = " ".join(split_name(name))
    return re.search(rf"(?<![a-zA-Z])({pattern})(?![a-z])", tokens, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Quantity:
    """A quantity, a regular expression for the names of its columns, and its units."""

    name: str
    name_pattern: str
    units: Mapping[str, Unit]

    def matches_name(self, name: str) -> bool:
        return _search_tokens(self.name_pattern, name)

    def parse_unit(self, text: str | None) -> Unit | None:
        """Return the unit that `text` spells, such as "kW" or "0.1 °C"; None if it is unknown."""
        if not text or text.strip() == "MW":  # a megawatt, or a milliwatt in capitals
            return None
        if (multiple := _MULTIPLE.fullmatch(text.strip())) and (
            unit := self.parse_unit(multiple[3])
        ):
            factor = float((multiple[1] or multiple[2]).replace(",", "."))
            factor = 1 / factor if multiple[1] and factor else factor
            # "4 kW" or "1400 °C" is more often a rating than a unit.
            if not 0 < factor < (1e30 if self.name == "time" else 1):
                return None
            return Unit(f"{factor:g} {unit.symbol}", factor * unit.scale, unit.offset)
        key = _normalize_unit(text)
        return self.units.get(key) or (
            self.units.get(key.removesuffix("s")) if len(key) > 4 else None
        )

    def find_declared_unit(self, name: str) -> str | None:
        """Return the text of the unit in "P [kW]", "t/ms" or "power_w", whether known or not."""
        brackets: list[tuple[str, str]] = [
            (opening, text.strip())
            for opening, text in reversed(_BRACKETED.findall(name))
            if not is_placeholder(text) and not _QUALIFIER.fullmatch(text.strip())
        ]
        if factor := re.search(r"(?<![a-z])[x×*] ?10+\b|\b10\^-?\d+", _BRACKETED.sub("", name)):
            return factor[0]
        for _, text in brackets:
            if re.fullmatch(r"[x×*/]? ?[\d.,^eE+-]+", text):
                return text
        for _, text in brackets:
            if self.parse_unit(text) or is_unit(text):
                return text
        suffix = self._find_unit_suffix(name)
        if brackets and (not suffix or brackets[0][0] == "["):
            return brackets[0][1]
        return suffix

    def find_metadata_units(self, line: str) -> list[str]:
        """Return the units of this quantity in a line such as "Time unit: ms" or "Power in kW"."""
        tokens = re.findall(r"[^\s,;:=|_#\[\]()\"']+", re.sub(r"(?i)(?<=\w)(?=einheit)", " ", line))
        keys = [index for index, token in enumerate(tokens) if UNIT_WORD.fullmatch(token)]
        if keys and tokens[keys[0] + 1 :]:
            subject, values = " ".join(tokens[: keys[0]]), tokens[keys[0] + 1 :]
            if self.matches_name(subject) or (
                self is TIME and subject.lower() in ("x", "horizontal")
            ):
                return [] if is_placeholder(values[0]) else [" ".join(dict.fromkeys(values))]
            if subject.lower() in ("", "y", "vertical") and all(map(is_unit, values)):
                return [value for value in values if self.parse_unit(value)]
        # A line with a value, such as "Rated power in kW: 4", gives the unit of that value.
        if re.search(r"(?<![\w.])\d", re.sub(r"(?i)(col(umn)?|spalte)\.? ?\d+", "", line)):
            return []
        tokens = [token for token in tokens if token != "in"]
        return [
            unit
            for name, unit in pairwise(tokens)
            if (self.parse_unit(unit) or is_analog_unit(unit)) and self.matches_name(name)
        ]

    def _find_unit_suffix(self, name: str) -> str | None:
        if (multiple := _TRAILING_MULTIPLE.search(name)) and self.parse_unit(multiple[0]):
            return multiple[0]
        tokens = split_name(name)
        # The first of several words is a prefix, as in fPyro, and stays in front of the unit.
        while len(tokens) > 2 and _QUALIFIER.fullmatch(tokens[-1]):
            tokens.pop()
        if not tokens:
            return None
        last = tokens[-1]
        if len(tokens) > 1:
            if self.parse_unit(last) and is_unit(tokens[-2]) and tokens[-2].lower() in ("mm", "um"):
                return f"{tokens[-2]}/{last}"
            if is_unit(last) and last.lower() != "min":
                return last
        if self.parse_unit(last):
            return last
        # Inside a name, a single letter or "min" is more often a label than a unit.
        for token in (
            token for token in tokens if len(token) > 1 and token.lower() not in ("min", "in")
        ):
            if self.parse_unit(token) or token.lower() in ("mv", "ma"):
                return token
        match = re.search(r"(?:\s(?:/|in)\s+|^\w/)(\S+)$", name)
        return match[1] if match else None


TIME = Quantity(
    "time",
    r"(date)?time|timestamp|(uhr)?zeit(stempel)?|tiempo|temps|tempo|elapsed|seconds|clock"
    r"|时间|時間|время|(?-i:^t(?!\d))",
    define_units(
        {
            "s sec secs second seconds sek sekunde sekunden seconde segundo с сек 秒": 1,
            "ms msec millis millisec millisecond": 1e-3,
            "ms millisekunden milliseconde milisegundo мс 毫秒": 1e-3,
            "µs usec micros microsecond mikrosekunden мкс": 1e-6,
            "ns nsec nanos nanosecond": 1e-9,
            "min mins minute minuten мин": 60,
            "h hr hrs hour stunden": 3600,
            "day days": 86400,
        }
    ),
)
POWER = Quantity(
    "power",
    r"power|command|laser ?power|(laser)?leistung|potencia|potenza|puissance|heater|drive|watts?"
    r"|pwr|功率|мощность|^[pq]\d*",
    define_units(
        {"W watt вт": 1, "kW kilowatt квт": 1e3, "mW milliwatt": 1e-3, "µW microwatt": 1e-6}
    ),
)
TEMPERATURE = Quantity(
    "temperature",
    r"temp(eratur[ea]?)?\d*|température|pyro(meter)?|measured|reading|温度|температура"
    r"|(?-i:^T\d*|^t\d+)",
    dict.fromkeys(("c", "celsius", "centigrade", "°с"), Unit("°C", 1))
    | dict.fromkeys(("k", "kelvin"), Unit("K", 1, -ZERO_CELSIUS_K))
    | dict.fromkeys(("f", "fahr", "fahrenheit"), Unit("°F", 5 / 9, -160 / 9)),
)
LOG_QUANTITIES = (TIME, POWER, TEMPERATURE)


def is_placeholder(text: str) -> bool:
    """Return whether `text`, found where a unit may stand, declares none."""
    return _NO_UNIT.fullmatch(text.strip(" []()")) is not None


def is_analog_unit(text: str | None) -> bool:
    return ANALOG_UNIT.fullmatch(_normalize_unit(text or "")) is not None


def is_unit(text: str) -> bool:
    """Return whether `text` is recognizably a unit of any quantity."""
    return (
        text == "MW"
        or is_analog_unit(text)
        or _OTHER_UNIT.fullmatch(_normalize_unit(text)) is not None
        or any(quantity.parse_unit(text) for quantity in LOG_QUANTITIES)
    )
