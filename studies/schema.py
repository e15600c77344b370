"""The keys of a study file."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field
lazy from scipy.stats.qmc import Sobol

from ..base.arrays import Array
from ..base.errors import InputError, suggest_choice
from ..base.settings import Settings
from ..design.tuning import TuningGoal
from ..scenarios.distributions import Distribution
from ..scenarios.metric_registry import METRICS

MAX_RUN_COUNT, MAX_KEY_COUNT, MAX_KEY_DEPTH = 1_000_000, 1000, 16

CONTROLLER_STRUCTURE_KEYS = ("controller", "controller.kind", "controller.fis_units")
"""Keys whose values cannot share one set of designed or tuned gains."""

OPTIONAL_METRICS = frozendict(
    diagnosis=("diagnosed",),
    hardening=("hardened_depth_mm", "hardened_width_mm", "min_hardness_hv", "melt_margin_k"),
)
"""The metrics that each entry of `measure` adds."""


def _iterate_entries(
    table: Mapping[Any, Any], prefix: str, has_distributions: bool
) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if (dotted_key := f"{prefix}{key}").count(".") >= MAX_KEY_DEPTH:
            raise InputError(f"{dotted_key[:60]}: a key may have at most {MAX_KEY_DEPTH} parts")
        if not isinstance(value, Mapping) or not value:
            is_value = True
        elif has_distributions:
            is_value = not any(isinstance(item, Mapping) for item in value.values())
        else:  # a table with a shape, such as a beam, replaces one of another shape as a whole
            is_value = isinstance(value.get("shape"), str) and len(value) > 1
        if is_value:
            yield dotted_key, value
        else:
            yield from _iterate_entries(value, f"{dotted_key}.", has_distributions)


def flatten_keys(table: Any, has_distributions: bool = False) -> Any:
    """Convert the nested tables that TOML makes of an unquoted dotted key back to that key."""
    if not isinstance(table, Mapping):
        return table
    flat_table = {}
    for key, value in _iterate_entries(table, "", has_distributions):
        if key in flat_table:
            raise InputError(f"{key} is given twice, quoted and unquoted; remove one")
        flat_table[key] = value
    return flat_table


def _convert_array_to_list(values: Any) -> Any:
    return values.tolist() if isinstance(values, np.ndarray) else values


Overrides = Annotated[dict[str, Any], BeforeValidator(flatten_keys)]
GridValues = Annotated[
    list[Any],
    Field(min_length=1, max_length=MAX_RUN_COUNT),
    BeforeValidator(_convert_array_to_list),
]


class Case(Settings):
    """A variant of the scenario that the study compares with the other cases."""

    label: str = Field(max_length=200, description="Name of the case in tables and plots")
    set: Overrides = Field({}, description="Scenario keys for the runs of this case")


class Study(Settings):
    """A run for each combination of case, grid point, draw and seed."""

    format: Literal[1] = Field(1, description="Version of the study format")
    title: str = Field("", max_length=500, description="Title of the report")
    scenario: Any = Field(
        {},
        description="Base scenario: a bundled name, path or table; default: the standard process",
    )
    set: Overrides = Field({}, description="Scenario keys for all runs")
    cases: tuple[Case, ...] = Field(
        (), max_length=1000, description="List of case tables, each headed [[cases]]"
    )
    grid: Annotated[dict[str, GridValues], BeforeValidator(flatten_keys)] = Field(
        {}, description="Scenario keys, each with a list of values"
    )
    draw: Annotated[
        dict[str, Distribution], BeforeValidator(partial(flatten_keys, has_distributions=True))
    ] = Field({}, description="Scenario keys, each with a distribution")
    draws: int = Field(1, ge=1, description="Number of samples from the distributions in draw")
    sampling: Literal["sobol", "random"] = Field("sobol", description="Sampling method for draw")
    seeds: int = Field(
        1, ge=1, description="Number of seeds; all cases and grid points use the same seeds"
    )
    redesign: bool = Field(
        False,
        description="Whether to design the gains, model and viewing spot for each run's plant",
    )
    tune: TuningGoal | None = Field(
        None, description="Limits and budget with which each case's controller is tuned first"
    )
    measure: tuple[Literal["diagnosis", "hardening"], ...] = Field(
        (), description="Optional groups of metrics, which take longer to compute"
    )
    show: tuple[str, ...] = Field(
        (), description="Metrics to print and plot; default: the main metrics"
    )

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cases, of values of each grid key, of draws and of seeds."""
        return (len(self.cases) or 1, *map(len, self.grid.values()), self.draws, self.seeds)

    @property
    def runs(self) -> int:
        """The total number of runs."""
        return math.prod(self.shape)

    @property
    def varied_keys(self) -> list[str]:
        return [*self.grid, *self.draw]

    def find_validation_errors(self) -> dict[str, str]:
        errors = {}
        if len(self.varied_keys) > MAX_KEY_COUNT:
            return {"grid": f"grid and draw may have at most {MAX_KEY_COUNT} keys in total"}
        if self.runs > MAX_RUN_COUNT:
            errors["seeds"] = (
                f"cases × grid points × draws × seeds exceeds the maximum of {MAX_RUN_COUNT:,} "
                "runs; split the study"
            )
        if self.draw and self.draws == 1:
            errors["draws"] = "must be at least 2 if there is a [draw] table, got 1"
        if not self.draw and self.draws > 1:
            errors["draws"] = "has no effect without a [draw] table; add one, or use seeds"
        if not self.draw and self.sampling != "sobol":
            errors["sampling"] = "has no effect without a [draw] table; remove it"
        if duplicate_keys := self.grid.keys() & self.draw.keys():
            errors["draw"] = f"{min(duplicate_keys)} is also in grid; remove one"
        if "seed" in self.varied_keys and self.seeds > 1:
            errors["seeds"] = "has no effect if seed is in grid or draw; remove one"
        if len({case.label for case in self.cases}) < len(self.cases):
            errors["cases"] = "two cases have the same label; rename one"
        return errors | self._find_show_errors() | self._find_tune_errors()

    def _find_show_errors(self) -> dict[str, str]:
        for name in self.show:
            if name not in METRICS:
                return {"show": f"{name!r} is unknown; {suggest_choice(name, METRICS)}"}
        return {}

    def _find_tune_errors(self) -> dict[str, str]:
        if self.tune is None:
            return {}
        if self.redesign:
            return {"redesign": "has no gains to design after [tune]; remove one"}
        tuned_keys = {*CONTROLLER_STRUCTURE_KEYS, *(f"controller.{key}" for key in self.tune.vary)}
        if keys := tuned_keys.intersection(self.varied_keys):
            return {"tune": f"varying {min(keys)} discards the tuned values; use [[cases]] for it"}
        return {}

    def sample_draws(self) -> Array:
        """Return the drawn values, with a row for each draw and a column for each key."""
        rng, key_count = np.random.default_rng(0), len(self.draw)
        if self.sampling == "sobol" and key_count:
            exponent = (self.draws - 1).bit_length()
            samples = Sobol(key_count, rng=rng).random_base2(exponent)[: self.draws]
        else:
            samples = rng.random((self.draws, key_count))
        for column, distribution in enumerate(self.draw.values()):
            samples[:, column] = distribution.compute_quantiles(samples[:, column])
        return samples
