"""Scenarios that differ from a resolved one only in numbers that no other table depends on.

Validating and resolving a whole scenario takes longer than its run in a vector lane.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from ..base.settings import Settings
from ..jit.lanes import Column
from .resolution import ResolvedScenario

_INDEPENDENT_KEY = re.compile(r"controller\.(?!setpoint_c)\w+|faults\.\d+\.\w+|plant\.absorptivity")


@cache
def _create_list_validator(cls: type[Settings], name: str) -> TypeAdapter[Any]:
    if cls.__pydantic_decorators__.field_validators:
        raise TypeError(f"{cls.__name__} has validators outside its fields")
    field: Any = cls.model_fields[name]
    return TypeAdapter(list[Annotated[field.annotation, *field.metadata, None]])


def _validate_table(cls: type[Settings], data: Any, numbers: dict[str, Any]) -> Any:
    """Return `data` with `numbers` as settings, or None. A column excludes its invalid runs."""
    columns = {name: each for name, each in numbers.items() if isinstance(each, Column)}
    firsts = {name: column.values.item(0) for name, column in columns.items()}
    try:
        settings = cls.model_validate(data | numbers | firsts)
    except ValidationError:
        return None
    for name, column in columns.items():
        try:
            _create_list_validator(cls, name).validate_python(column.values.tolist())
        except ValidationError as error:
            column.runs.is_included[[int(each["loc"][0]) for each in error.errors()]] = False
    if columns and (settings := replace(settings, **columns)).find_validation_errors():
        return None
    return settings


class VariantFactory:
    """Derives scenarios from `anchor`, which was resolved from `data` with values for `keys`."""

    def __init__(
        self, anchor: ResolvedScenario, data: Mapping[str, Any], keys: Sequence[str]
    ) -> None:
        self.anchor, self._data, self._process_model = anchor, data, anchor.process_model
        self._tables: dict[str, dict[str, int]] = {}
        for index, key in enumerate(keys):
            table, _, name = key.rpartition(".")
            self._tables.setdefault(table, {})[name] = index
        self._max_demand = anchor.controller.max_demand

    @staticmethod
    def is_applicable(
        anchor: ResolvedScenario, data: Mapping[str, Any], keys: Sequence[str]
    ) -> bool:
        """Return whether a new number for each of `keys` changes only that key's table."""
        if anchor.program.has_rows or not all(map(_INDEPENDENT_KEY.fullmatch, keys)):
            return False
        if "plant.absorptivity" in keys:
            material = getattr(anchor.plant, "material", None)
            is_fixed = material is not None and material.working_temperature_c is None
            if not (is_fixed and data.get("nominal") is anchor.nominal is not None):
                return False
        fault_indices = [int(key.split(".")[1]) for key in keys if key.startswith("faults.")]
        return max(fault_indices, default=-1) < len(data.get("faults", ()))

    def create_scenario(self, values: Sequence[Any], seed: int = 0) -> ResolvedScenario | None:
        """Return the scenario with a number or a `Column` for each key.

        None means that it needs the full validation.
        """
        anchor, changes = self.anchor, dict[str, Any](seed=seed)
        for table, indices in self._tables.items():
            numbers = {name: values[index] for name, index in indices.items()}
            if table.startswith("faults."):
                index, faults = int(table[7:]), list(changes.get("faults", anchor.faults))
                data = self._data["faults"][index]
                faults[index] = settings = _validate_table(type(faults[index]), data, numbers)
                changes["faults"] = tuple(faults)
            else:
                cls, data = type(getattr(anchor, table)), self._data.get(table, {})
                changes[table] = settings = _validate_table(cls, data, numbers)
            if settings is None:
                return None
        if controller := changes.get("controller"):
            if controller.max_demand != self._max_demand:
                return None
            changes["controller"] = controller.resolve_defaults(self._process_model)
        scenario = replace(anchor, **changes)
        return None if scenario.find_validation_errors() else scenario


@dataclass(eq=False)
class Variant:
    """A scenario that is created only if needed, since lanes can do with its `values`."""

    factory: VariantFactory
    values: Sequence[float]
    create_scenario: Callable[[], ResolvedScenario]

    @cached_property
    def scenario(self) -> ResolvedScenario:
        """Raises InputError if the values are invalid."""
        return self.create_scenario()


type Source = ResolvedScenario | Variant

type Run = tuple[Source, int]
"""A scenario, and the seed that replaces its own."""


def get_scenario(source: Source) -> ResolvedScenario:
    return source.scenario if type(source) is Variant else source  # type: ignore[return-value]


def get_anchor(source: Source) -> ResolvedScenario:
    """Return a scenario with the duration and the conduction of `source`."""
    return source.factory.anchor if type(source) is Variant else source  # type: ignore[return-value]
