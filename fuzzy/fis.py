"""Reading and writing .fis files, as MATLAB, Octave and fuzzylite write them."""

import re
import warnings
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ..base.errors import InputError
from ..base.outputs import write_text
from ..base.text import read_unspecified_text
from .membership import PARAMETER_COUNTS
from .system import FuzzySystem
from .tabulation import list_output_terms
from .variables import FuzzyError, FuzzySet, Rule, Variable, decode_set_number

MAX_FILE_SIZE_MB = 5
MAX_LINE_LENGTH = 2000
MAX_COUNTS = frozendict(NumInputs=32, NumOutputs=32, NumMFs=10_000, NumRules=10_000)
MAX_MAMDANI_SET_COUNT = 200

FUZZYLITE_MIN_STRENGTH = 1e-6
"""fuzzylite ignores weaker rules and MATLAB does not, which can change an output by 0.1%.
It applies to a file whose first comment names fuzzylite."""

_METHOD_KEYS = {
    "and_method": "AndMethod",
    "or_method": "OrMethod",
    "implication": "ImpMethod",
    "aggregation": "AggMethod",
    "defuzzifier": "DefuzzMethod",
}
_OCTAVE_METHODS = {"algebraic_product": "prod", "algebraic_sum": "probor"}
_SET_PATTERN = re.compile(r"'(.*)'\s*:\s*'([^']*)'\s*,\s*\[([^']*)\]")
_RULE_PATTERN = re.compile(r"([^,]*),([^,(]*)\(([^)]*)\)\s*:\s*([12])(?:\.0*)?")


@dataclass
class _Section:
    """The lines under one heading, with their numbers, and their values by lower-case key."""

    name: str
    values: dict[str, str] = field(default_factory=dict)
    lines: list[tuple[int, str]] = field(default_factory=list)

    def get_text(self, key: str, default: str | None = None) -> str:
        if (value := self.values.get(key.lower(), default)) is None:
            raise FuzzyError(f"[{self.name}] has no {key}; check that the file is complete")
        return value

    def get_string(self, key: str, default: str | None = None) -> str:
        text = self.get_text(key, default)
        return text[1:-1] if re.fullmatch(r"'.*'|\".*\"", text) else text

    def get_count(self, key: str) -> int:
        if not re.fullmatch(r"[0-9]{1,7}", text := self.get_string(key)):
            raise FuzzyError(f"[{self.name}] {key}: expected an integer, got {text[:60]!r}")
        if int(text) > MAX_COUNTS[key]:
            raise FuzzyError(f"[{self.name}] {key} must be at most {MAX_COUNTS[key]:,}, got {text}")
        return int(text)


def read_fis(path: str | PathLike[str], *, warn: bool = True) -> FuzzySystem:
    """Read a type-1 Mamdani or Sugeno system from a .fis file.

    Parameters
    ----------
    path
        A file in UTF-8, UTF-16 or Windows-1252.
    warn
        Whether to warn if no rule fires for some inputs within their ranges.

    Returns
    -------
    FuzzySystem

    Raises
    ------
    FuzzyError
        If the file cannot be read, is invalid, or uses an unsupported feature.
    """
    try:
        text = read_unspecified_text(Path(path), MAX_FILE_SIZE_MB)
    except InputError as error:
        raise FuzzyError(str(error)) from None
    try:
        system = _parse_system(_split_sections(text))
        if re.match(r"\s*[#%].*fuzzylite", text):
            _check_fuzzylite_hedges(system)
            system = replace(system, min_strength=FUZZYLITE_MIN_STRENGTH)
    except FuzzyError as error:
        raise FuzzyError(f"{path}: {error}") from None
    if warn and (gap := system.find_rule_gap()):
        warnings.warn(f"{path}: {gap}", stacklevel=2)
    return system


def _split_sections(text: str) -> dict[str, _Section]:
    sections: dict[str, _Section] = {}
    section = None
    for line_number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line[0] in "%#":
            continue
        if len(line) > MAX_LINE_LENGTH:
            raise FuzzyError(f"line {line_number}: longer than {MAX_LINE_LENGTH:,} characters")
        if heading := re.fullmatch(r"\[\s*(\w+)\s*\]", line):
            if heading[1].lower() in sections:
                raise FuzzyError(f"line {line_number}: duplicate section [{heading[1]}]")
            section = sections[heading[1].lower()] = _Section(heading[1])
        elif section:
            section.lines.append((line_number, line))
            key, separator, value = map(str.strip, line.partition("="))
            if separator and key.lower() in section.values:
                raise FuzzyError(f"line {line_number}: duplicate key {key} in [{section.name}]")
            if separator:
                section.values[key.lower()] = value
    return sections


def _parse_system(sections: dict[str, _Section]) -> FuzzySystem:
    def pop_section(name: str) -> _Section:
        if name.lower() not in sections:
            raise FuzzyError(f"has no [{name}] section; check that it is a complete .fis file")
        return sections.pop(name.lower())

    header = pop_section("System")
    kind = header.get_string("Type").lower()
    if kind not in ("mamdani", "sugeno"):
        raise FuzzyError(f"Type {kind!r} is not supported; use a type-1 mamdani or sugeno system")
    input_count = header.get_count("NumInputs")
    counts = {**PARAMETER_COUNTS, "constant": 1, "linear": input_count + 1}
    inputs, outputs = (
        tuple(_parse_variable(pop_section(f"{prefix}{i + 1}"), counts) for i in range(count))
        for prefix, count in (("Input", input_count), ("Output", header.get_count("NumOutputs")))
    )
    rule_lines = pop_section("Rules").lines
    if sections:
        raise FuzzyError(f"[{next(iter(sections.values())).name}] is not declared in [System]")
    if len(rule_lines) != (rule_count := header.get_count("NumRules")):
        raise FuzzyError(f"NumRules is {rule_count}, but there are {len(rule_lines)} rules")
    rules = tuple(_parse_rule(*line) for line in rule_lines)

    # fuzzylite leaves a method blank if no rule needs it.
    methods: dict[str, Any] = {
        name: _OCTAVE_METHODS.get(method, method)
        for name, key in _METHOD_KEYS.items()
        if (method := header.get_string(key).lower())
    }
    if kind == "sugeno" and methods.get("defuzzifier") not in ("wtaver", "wtsum"):
        raise FuzzyError(
            "DefuzzMethod of a sugeno system must be wtaver or wtsum, "
            f"got {header.get_string('DefuzzMethod')!r}"
        )
    if kind == "mamdani" and methods.get("defuzzifier") in ("wtaver", "wtsum"):
        raise FuzzyError(f"DefuzzMethod {methods['defuzzifier']!r} needs Type 'sugeno'")
    system = FuzzySystem(
        inputs, outputs, rules, name=header.get_string("Name", "system"), **methods
    )
    for index, output in enumerate(outputs if kind == "mamdani" else ()):
        if (set_count := len(list_output_terms(system, index))) > MAX_MAMDANI_SET_COUNT:
            raise FuzzyError(
                f"the Mamdani output {output.name!r} must have at most {MAX_MAMDANI_SET_COUNT} "
                f"sets, including hedged ones, got {set_count}"
            )
    return system


def _parse_variable(section: _Section, parameter_counts: dict[str, int]) -> Variable:
    prefix, declared_count = f"[{section.name}]", section.get_count("NumMFs")
    if any(key.startswith(("upper", "lower")) for key in section.values):
        raise FuzzyError(f"{prefix} has type-2 sets, which are not supported")
    set_count = sum(bool(re.fullmatch(r"mf\d+", key)) for key in section.values)
    if set_count != declared_count:
        raise FuzzyError(f"{prefix} NumMFs is {declared_count}, but there are {set_count} sets")
    sets = []
    for key in (f"MF{i + 1}" for i in range(set_count)):
        if not (match := _SET_PATTERN.fullmatch(text := section.get_text(key))):
            raise FuzzyError(
                f"{prefix} {key}: expected the form 'low':'trimf',[0 1 2], got {text[:60]}"
            )
        shape, parameters = match[2].lower(), _parse_numbers(match[3], f"{prefix} {key}")
        count = parameter_counts.get(shape, len(parameters))
        if not any(parameters[count:]):  # older MATLAB versions pad with zeros
            parameters = parameters[:count]
        sets.append(FuzzySet(match[1], shape, parameters))
    limits = _parse_numbers(section.get_string("Range").strip("[]"), f"{prefix} Range")
    if len(limits) != 2:
        raise FuzzyError(f"{prefix} Range: expected 2 numbers, got {len(limits)}")
    return Variable(section.get_string("Name", section.name), (limits[0], limits[1]), tuple(sets))


def _parse_rule(line_number: int, line: str) -> Rule:
    location = f"line {line_number}"
    if not (match := _RULE_PATTERN.fullmatch(re.split("[%#]", line)[0].strip())):
        raise FuzzyError(f"{location}: expected a rule such as 1 2, 3 (1) : 1, got {line[:60]!r}")
    if len(weights := _parse_numbers(match[3], location)) != 1:
        raise FuzzyError(f"{location}: expected 1 weight, got {len(weights)}")
    antecedents, consequents = (
        tuple(int(x) if x.is_integer() else x for x in _parse_numbers(match[group], location))
        for group in (1, 2)
    )
    return Rule(antecedents, consequents, weights[0], uses_or=match[4] == "2")


def _parse_numbers(text: str, location: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise FuzzyError(f"{location}: expected numbers, got {text.strip()[:60]!r}") from None


def _check_fuzzylite_hedges(system: FuzzySystem) -> None:
    """Reject the hedges that fuzzylite defines differently from Octave's toolkit."""
    for rule_number, rule in enumerate(system.rules, 1):
        for numbers, exponents in ((rule.antecedents, (0.5, 1, 2, 4)), (rule.consequents, (1,))):
            for number in numbers:
                if decode_set_number(number)[1] not in exponents:
                    raise FuzzyError(
                        f"rule {rule_number}: fuzzylite's meaning of the hedge {number:g} is not "
                        "supported; delete the comment that names fuzzylite to use Octave's"
                    )


def _format_numbers(*numbers: float) -> str:
    return " ".join(repr(float(number)).removesuffix(".0") for number in numbers)


def format_fis(system: FuzzySystem) -> str:
    """Return `system` in MATLAB's format, with numbers at full precision."""
    lines = ["% Evaluated as in fuzzylite"] if system.min_strength else []
    lines += [
        "[System]",
        f"Name='{system.name}'",
        f"Type='{'sugeno' if system.is_sugeno else 'mamdani'}'",
        "Version=2.0",
        f"NumInputs={len(system.inputs)}",
        f"NumOutputs={len(system.outputs)}",
        f"NumRules={len(system.rules)}",
        *(f"{key}='{getattr(system, name)}'" for name, key in _METHOD_KEYS.items()),
    ]
    for prefix, variables in (("Input", system.inputs), ("Output", system.outputs)):
        for number, variable in enumerate(variables, 1):
            lines += ["", f"[{prefix}{number}]", f"Name='{variable.name}'"]
            lines += [f"Range=[{_format_numbers(*variable.range)}]", f"NumMFs={len(variable.sets)}"]
            lines += [
                f"MF{i}='{item.name}':'{item.shape}',[{_format_numbers(*item.parameters)}]"
                for i, item in enumerate(variable.sets, 1)
            ]
    lines += ["", "[Rules]"]
    for rule in system.rules:
        numbers = f"{_format_numbers(*rule.antecedents)}, {_format_numbers(*rule.consequents)}"
        lines.append(f"{numbers} ({_format_numbers(rule.weight)}) : {1 + rule.uses_or}")
    return "\n".join(lines) + "\n"


def write_fis(system: FuzzySystem, path: str | PathLike[str], *, force: bool = False) -> None:
    """Write a fuzzy system as a .fis file in UTF-8.

    Parameters
    ----------
    system
        The system to write.
    path
        The file to write. One that laserloop wrote earlier is replaced.
    force
        Also overwrite a file that laserloop did not write, or that was modified since.
    """
    write_text(Path(path), format_fis(system), force=force)
