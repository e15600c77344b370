"""The options of every command that reads logs."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ...base.errors import InputError

_OPTIONS: dict[str, tuple[Any, str | None, str]] = {
    "time": (str, "COLUMN", "Name of the time column, or its number from 1."),
    "power": (str, "COLUMN", "Name or number of the power column."),
    "temperature": (str, "COLUMN", "Name or number of the temperature column."),
    "time_unit": (
        str,
        "UNIT",
        "Unit of the time: s, ms, us, ns, min, h or day. Default: the file's.",
    ),
    "period_s": (float, "S", "Interval between rows, s, for a log without a usable time column."),
    "temperature_unit": (str, "UNIT", "Unit of the temperature: C, K or F. Default: the file's."),
    "temperature_scale": (
        float,
        "DEG",
        "Degrees per volt, mA or other unit of an analogue signal.",
    ),
    "temperature_offset": (float, "DEG", "Degrees added after the scale. Default: 0."),
    "power_scale": (float, "W", "Watts per percent, volt or other unit of the power column."),
    "schedule": (
        Path,
        "FILE",
        "A table of power against the time since the log's start, for a log without power.",
    ),
    "ambient_c": (
        float,
        "C",
        "Ambient temperature, °C. Default: the initial reading, or else the model's.",
    ),
    "min_c": (float, "C", "The pyrometer's lower limit, °C. Default: detected from the readings."),
    "max_c": (float, "C", "The pyrometer's upper limit, °C. Default: detected from the readings."),
    "filtered": (bool, None, "The readings have passed through the Butterworth filter."),
}


def _format_option(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


@contextmanager
def translate_parameter_names(
    names: Iterable[str], set_names: Iterable[str] = ()
) -> Iterator[None]:
    """Rewrite "`time_unit`" in an InputError as "--time-unit".

    A leading "period_s:" may be a scenario key, so it is rewritten only if it is in `set_names`.
    """
    try:
        yield
    except InputError as error:
        pattern = rf"`({'|'.join(names)})`|(?:^|(?<=\n  ))({'|'.join(set_names) or '(?!)'})(?=: )"
        error.args = (re.sub(pattern, lambda m: _format_option(m[1] or m[2]), str(error)),)
        raise


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the log options to `command`. Those that are set arrive in its `**log_options`."""

    @wraps(command)
    def run_command(**values: Any) -> None:
        unset = {key for key in _OPTIONS if values[key] is None or values[key] is False}
        with translate_parameter_names(_OPTIONS, _OPTIONS.keys() - unset):
            command(**{key: value for key, value in values.items() if key not in unset})

    *own_parameters, _ = inspect.signature(command).parameters.values()
    parameters = own_parameters + [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if value_type is bool else None,
            annotation=Annotated[
                value_type | None, Option(_format_option(key), metavar=metavar, help=help_text)
            ],
        )
        for key, (value_type, metavar, help_text) in _OPTIONS.items()
    ]
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
