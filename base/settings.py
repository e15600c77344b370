"""Validated, immutable parameters.

A parameter is declared once, as a field with its default, range and description. The scenario
schema, the error messages and the reference page all come from that declaration.
"""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    GetPydanticSchema,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError, core_schema

from .errors import InputError, suggest_choice

MAX_LISTED_ERRORS, MAX_SUGGESTED_KINDS = 20, 3
MAX_KEY_COUNT = 1000
Location = tuple[str | int, ...]
_FORMATTED = "formatted"

AS_PAIR = BeforeValidator(lambda v: (v, v) if isinstance(v, int | float) else v)
"""On a field of two numbers, accepts one number for both."""


class Settings(BaseModel):
    """A table of parameters, whose errors name the key, the value and the remedy."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: Any, origin: str = "", base_directory: Path | None = None) -> Self:
        """Validate `data`. `origin` names it in errors; paths are relative to `base_directory`."""
        try:
            return cls.model_validate(data, context=base_directory)
        except ValidationError as error:
            errors = [
                ": ".join(filter(None, (_format_location(e["loc"]), e["msg"])))
                for e in error.errors()
            ]
            raise InputError(format_errors(errors, origin)) from None

    def __replace__(self, **changes: Any) -> Self:
        """Return a copy with `changes`, which are not validated."""
        values = vars(self)
        for key, value in changes.items():
            if values[key] is not value:
                return self.model_copy(update=changes)
        return self

    def dump_non_defaults(self) -> dict[str, Any]:
        """Return plain data without the keys that have their default values."""
        data, fields = self.model_dump(mode="json", exclude_none=True), type(self).model_fields
        for key in list(data):
            value = getattr(self, key)
            if value == fields[key].default and key != getattr(self, "tag", None):
                del data[key]
            elif isinstance(value, Settings):
                data[key] = value.dump_non_defaults()
            elif isinstance(value, tuple) and value and isinstance(value[0], Settings):
                data[key] = [item.dump_non_defaults() for item in value]
            elif (
                isinstance(value, tuple)
                and len(value) == 1
                and np.ndim(value) == 2
                and value[0][0] == 0
            ):
                data[key] = value[0][1]  # a constant curve
        return data

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        """Convert a shorthand for the table, such as a name, to the table."""
        return data

    @classmethod
    def select_class(cls, data: Mapping[str, Any]) -> type[Self]:
        """Return the class that validates `data`."""
        return cls

    @model_validator(mode="wrap")
    @classmethod
    def _validate_table(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if type(data) is not dict and isinstance(data, cls):
            return data
        data = cls.expand_shorthand(data)
        if isinstance(data, Mapping) and (selected := cls.select_class(data)) is not cls:
            return selected.model_validate(data, context=info.context)
        if isinstance(data, Mapping) and len(data) > MAX_KEY_COUNT:
            message = f"must have at most {MAX_KEY_COUNT:,} keys, got {len(data):,}"
            raise create_validation_error({(): message})
        booleans = cls._find_misplaced_booleans(data) if isinstance(data, Mapping) else {}
        try:
            settings = handler(data)
        except ValidationError as error:
            messages = {e["loc"]: cls._format_error(e) for e in error.errors()}
            raise create_validation_error(messages | booleans) from None
        if booleans:
            raise create_validation_error(booleans)
        settings = settings.derive_values()
        if errors := settings.find_validation_errors():
            raise create_validation_error(
                {tuple(key.split(".")): text for key, text in errors.items()}
            )
        return settings

    @classmethod
    def _find_misplaced_booleans(cls, data: Mapping[str, Any]) -> dict[Location, str]:
        """Return an error for each boolean that pydantic would convert to a number."""
        return {
            (key,): f"must not be a boolean, got {str(value).lower()}"
            for key, value in data.items()
            if type(value) is bool
            and key in cls.model_fields
            and cls.model_fields[key].annotation not in (bool, bool | None)
        }

    @classmethod
    def _format_unknown_key(cls, key: str) -> str:
        return f"unknown key; {suggest_choice(key, cls.model_fields)}"

    @classmethod
    def _format_error(cls, error: ErrorDetails) -> str:
        kind, location = error["type"], error["loc"]
        message = error["msg"].removeprefix("Value error, ")
        if kind == "extra_forbidden":
            return cls._format_unknown_key(str(location[-1]))
        if kind == "too_long" and (count := error["ctx"]["actual_length"]):
            return f"must have at most {error['ctx']['max_length']:,} items, got {count:,}"
        if kind == "model_type":
            return f"should be a table of keys, not {reprlib.repr(error['input'])}"
        if kind == _FORMATTED or not location or location[0] not in cls.model_fields:
            return message
        description = cls.model_fields[str(location[0])].description
        hint = f" ({description})" if description else ""
        if kind == "missing":
            return f"is required{hint}"
        if kind == "value_error":
            return message
        return f"{message.removeprefix('Input ')}, not {reprlib.repr(error['input'])}{hint}"

    def derive_values(self) -> Any:
        """Return the settings with the values that follow from other keys."""
        return self

    def find_validation_errors(self) -> dict[str, str]:
        """Check constraints between keys, and return an error message by dotted key."""
        return {}


class TaggedSettings(Settings):
    """Settings with several kinds. Defining a subclass with a default `tag` key registers it."""

    tag: ClassVar[str] = "kind"
    default_kind: ClassVar[str | None] = None
    kinds: ClassVar[dict[str, Any]]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if TaggedSettings in cls.__bases__:
            cls.kinds = {}
        elif isinstance(kind := cls.model_fields[cls.tag].default, str):
            cls.kinds[kind] = cls

    @classmethod
    def expand_shorthand(cls, data: Any) -> Any:
        if (
            isinstance(data, Mapping)
            and isinstance(kind := data.get(cls.tag), str)
            and kind not in cls.kinds
        ):
            spellings = {name.lower(): name for name in cls.kinds}
            return {**data, cls.tag: spellings.get(kind.lower(), kind)}
        return data

    @classmethod
    def select_class(cls, data: Mapping[str, Any]) -> type[Self]:
        if TaggedSettings not in cls.__bases__:
            return cls
        kind = data.get(cls.tag, cls.default_kind)
        if not isinstance(kind, str) or kind not in cls.kinds:
            problem = "is required" if kind is None else f"{reprlib.repr(kind)} is unknown"
            raise create_validation_error(
                {(cls.tag,): f"{problem}; {suggest_choice(str(kind), cls.kinds)}"}
            )
        selected: type[Self] = cls.kinds[kind]
        return selected

    @classmethod
    def _format_unknown_key(cls, key: str) -> str:
        owners = [f'"{name}"' for name, other in cls.kinds.items() if key in other.model_fields]
        if not 0 < len(owners) <= MAX_SUGGESTED_KINDS:
            return super()._format_unknown_key(key)
        kind = cls.model_fields[cls.tag].default
        return f'unknown key for {cls.tag} = "{kind}"; it needs {cls.tag} = {" or ".join(owners)}'


def create_validation_error(errors: Mapping[Location, str]) -> ValidationError:
    """Return an error for a validator to raise, whose messages are not reformatted."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError(_FORMATTED, "{text}", {"text": text}), loc=location, input=None
        )
        for location, text in errors.items()
    ]
    return ValidationError.from_exception_data("settings", details)


def format_errors(errors: list[str], origin: str) -> str:
    """Return one message that lists the `errors` in `origin`."""
    omitted_count = len(errors) - MAX_LISTED_ERRORS
    lines = errors[:MAX_LISTED_ERRORS]
    lines += [f"and {omitted_count} more"] * (omitted_count > 0)
    if len(lines) == 1:
        return f"{origin}: {lines[0]}" if origin else lines[0]
    return "\n  ".join([f"{origin or 'the input'} has {len(errors)} problems:", *lines])


def is_plugin_object(value: Any) -> bool:
    """Return whether `value` is a class, an instance or a function that is given as a kind."""
    return callable(value) or callable(getattr(value, "step", None))


def to_table(value: Any, key: str = "") -> Mapping[str, Any]:
    """Return `value` as a table. A material's name and a plug-in object are shorthands for one."""
    if isinstance(value, Settings):
        return value.model_dump()
    if isinstance(value, str) and key == "material":
        return {"name": value}
    if is_plugin_object(value):
        return {"kind": value}
    return value if isinstance(value, Mapping) else {}


def merge_tables(base: Any, changes: Any, key: str = "") -> Any:
    """Merge `changes` into `base` recursively. A table of another kind replaces the old one."""
    if not isinstance(changes, Mapping):
        return changes
    table = to_table(base, key)
    if any(_is_another_kind(table, changes, tag) for tag in ("kind", "shape")):
        return dict(changes)
    return {**table, **{k: merge_tables(table.get(k), value, k) for k, value in changes.items()}}


def _is_another_kind(base: Mapping[str, Any], changes: Mapping[str, Any], tag: str) -> bool:
    """Return whether `changes` has another `tag` than `base`, which may have the default one."""
    if tag not in changes:
        return False
    defaults = (subclass.default_kind for subclass in TaggedSettings.__subclasses__())
    base_kinds = [base[tag]] if tag in base else defaults
    return str(changes[tag]).lower() not in (str(kind).lower() for kind in base_kinds)


def _format_location(location: Location) -> str:
    return ".".join(map(str, location))


def as_pairs(value: Any) -> Any:
    """Convert one number to a constant curve, and reject anything but pairs."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, int | float):
        return ((0.0, value),)
    if not isinstance(value, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in value
    ):
        raise ValueError(
            f"should be one number or pairs such as [[0, 1100], [6, 1000]], "
            f"not {reprlib.repr(value)}"
        )
    return value


def _require_increasing(pairs: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if not pairs:
        raise ValueError("is empty; give one number or at least one pair")
    for before, after in pairwise(pairs):
        if after[0] <= before[0]:
            raise ValueError(
                f"{list(after)} follows {list(before)}; the first numbers must increase"
            )
    return pairs


Curve = Annotated[
    tuple[tuple[float, float], ...],
    FailFast(),
    BeforeValidator(as_pairs),
    AfterValidator(_require_increasing),
]
"""One number, or [x, y] pairs in increasing x."""


def require_curve_range(low: float, high: float, from_zero: bool = True) -> AfterValidator:
    """Return a validator of a `Curve`'s values; with `from_zero`, it must start at time 0."""

    def check_range(pairs: Curve) -> Curve:
        if from_zero and pairs[0][0] != 0:
            raise ValueError(f"starts at {pairs[0][0]:g} s; give a first pair for time 0")
        for _, value in pairs:
            if not low <= value <= high:
                raise ValueError(f"{value:g} is out of range; use {low:g} to {high:g}")
        return pairs

    return AfterValidator(check_range)


@dataclass(frozen=True)
class FileReference[T]:
    """The content of a file when a scenario was loaded. It is serialised as `source`."""

    source: Any = field(compare=False)
    content: T


def create_reference_schema(read: Callable[[Any, Path], FileReference[Any]]) -> GetPydanticSchema:
    """Return the schema of a file key. `read` gets the value and the base directory."""

    def read_reference(value: Any, info: ValidationInfo) -> FileReference[Any]:
        return value if isinstance(value, FileReference) else read(value, Path(info.context or "."))

    serializer = core_schema.plain_serializer_function_ser_schema(
        lambda reference: reference.source
    )
    schema = core_schema.with_info_plain_validator_function(
        read_reference, serialization=serializer
    )
    return GetPydanticSchema(lambda _type, _handler: schema)
