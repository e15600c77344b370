"""Map the index of a study's run to its scenario."""

from collections.abc import Iterable, Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, groupby, repeat
from operator import getitem
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ..base.arrays import Array
from ..base.errors import InputError
from ..base.settings import FileReference, Settings
from ..design.tuning import tune_controller
from ..runtime.resolution import ResolvedScenario, resolve_scenario
from ..runtime.variants import Run, Variant, VariantFactory
from ..scenarios.loading import apply_overrides, read_scenario_data
from ..scenarios.plugin_loading import Registration, find_plugins, load_entry_points
from ..scenarios.schema import Scenario
from .fingerprint import (
    compute_file_digest,
    compute_object_digest,
    compute_source_digest,
    get_library_versions,
)
from .loading import StudySource, load_study
from .schema import CONTROLLER_STRUCTURE_KEYS, Case, Study
from .validation import check_overrides_take_effect, find_valid_scenario, is_number, sort_overrides


@dataclass(frozen=True)
class PreparedStudy:
    """A validated study whose cases are designed and whose files are read. It is picklable."""

    study: Study
    case_tables: list[dict[str, Any]]
    """The scenario of each case as plain data, with the paths of its files."""
    loaded_case_tables: list[dict[str, Any]]
    """`case_tables` with the content of each file, so that a later edit cannot affect a run."""
    loaded_grid: dict[str, list[Any]]
    """`study.grid`, likewise with the content of each file."""
    drawn_values: Array
    base_directory: Path | None
    file_digests: list[str | None]

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in self.__dataclass_fields__}

    def unravel_run_index[T: (int, Any)](self, run_index: T) -> list[T]:
        """Return the indices of the case, each grid value, the draw and the seed of a run."""
        indices = []
        for length in reversed(self._shape):
            run_index, index = divmod(run_index, length)
            indices.append(index)
        return indices[::-1]

    def _get_parameters(self, run_index: int) -> tuple[int, list[Any], int]:
        """Return the index of a run's case, its value for each varied key, and its seed."""
        case_index, *grid_indices, draw_index, seed_index = self.unravel_run_index(run_index)
        seed = self.case_tables[case_index]["seed"] + draw_index * self._shape[-1] + seed_index
        values = list(map(getitem, self.loaded_grid.values(), grid_indices, strict=True))
        return case_index, values + self.drawn_values[draw_index].tolist(), seed % 2**63

    def scenario(self, run_index: int) -> ResolvedScenario:
        """Return the resolved scenario of a run."""
        case_index, values, seed = self._get_parameters(run_index)
        factory = self._variant_factories.get(case_index)
        if factory and (scenario := factory.create_scenario(values, seed)):
            return scenario
        template, keys = self._templates[case_index], self.study.varied_keys
        overrides = {"seed": seed} | dict(zip(keys, values, strict=True))
        data = apply_overrides(template, sort_overrides(overrides))
        scenario = resolve_scenario(Scenario.parse(data, "", self.base_directory))
        if case_index not in self._variant_factories:
            is_numeric = all(map(is_number, chain(*self.loaded_grid.values())))
            is_applicable = is_numeric and VariantFactory.is_applicable(scenario, template, keys)
            factory = VariantFactory(scenario, template, keys) if is_applicable else None
            self._variant_factories[case_index] = factory
        return scenario

    def iterate_runs(self, run_indices: Iterable[int]) -> Iterator[tuple[int, Run | Exception]]:
        """Yield each index with its scenario and seed, or with the exception of an invalid run.

        Consecutive runs that differ only in their seeds share one scenario.
        """
        seed_count = self.study.seeds
        for point, group in groupby(run_indices, lambda index: index // seed_count):
            indices = list(group)
            case_index, values, seed = self._get_parameters(first_index := point * seed_count)
            factory, create = (
                self._variant_factories.get(case_index),
                partial(self.scenario, first_index),
            )
            try:
                source = Variant(factory, values, create) if factory else create()
            except Exception as error:  # an exception in a plug-in must not abort the other runs
                yield from zip(indices, repeat(error), strict=False)
            else:
                seed = seed if isinstance(source, Variant) else source.seed  # the grid may set it
                for index in indices:
                    yield index, (source, (seed + index - first_index) % 2**63)

    @cached_property
    def _variant_factories(self) -> dict[int, VariantFactory | None]:
        return {}

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return self.study.shape

    @cached_property
    def _templates(self) -> list[dict[str, Any]]:
        """Each case's table, with the subtables that no run changes already validated."""
        varied_keys = self.study.varied_keys

        def create_template(data: dict[str, Any], parsed: Settings, prefix: str) -> dict[str, Any]:
            tables: dict[str, Any] = {}
            for key in data:
                table, name = getattr(parsed, key), f"{prefix}{key}"
                if not isinstance(table, Settings) or name in varied_keys:
                    continue
                if any(varied_key.startswith(f"{name}.") for varied_key in varied_keys):
                    tables[key] = create_template(data[key], table, f"{name}.")
                elif not (self.study.redesign and name == "nominal"):
                    tables[key] = table
            return data | tables

        return [create_template(data, Scenario.parse(data), "") for data in self.loaded_case_tables]

    @cached_property
    def plugins(self) -> list[Registration]:
        """The plug-ins that the runs use."""
        return find_plugins(set(_iterate_strings([self.case_tables, self.study.grid])))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the keys, files, plug-ins, code and libraries that determine the rows."""
        study = self.study.model_dump(exclude={"scenario", "title", "show"})
        inputs = [study, self.case_tables, self.file_digests]
        code = [compute_source_digest(), get_library_versions(), self.plugins]
        return compute_object_digest([inputs, code])[:16]

    def get_checkpoint_path(self, directory: Path) -> Path:
        """Return the path of this study's checkpoint file in `directory`."""
        return directory / f"unfinished-{self.fingerprint}.jsonl"


def prepare_study(source: StudySource, changes: Mapping[str, Any] | None = None) -> PreparedStudy:
    """Load and validate a study, and design or tune the controller of each case."""
    load_entry_points()
    study, origin, directory = load_study(source, changes or {})
    try:
        return _prepare_cases(study, directory)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _prepare_cases(study: Study, directory: Path | None) -> PreparedStudy:
    data, _, scenario_directory = read_scenario_data(study.scenario)
    scenarios = [
        Scenario.parse(
            apply_overrides(data, study.set | case.set),
            case.label,
            scenario_directory or directory,
        )
        for case in study.cases or [Case(label="")]
    ]
    check_overrides_take_effect(study, data)
    tables = [_create_case_table(scenario, study) for scenario in scenarios]
    for table in tables:
        find_valid_scenario(study, [table], {}, directory)
    grid = {
        key: [_load_grid_value(study, tables, key, value, directory) for value in values]
        for key, values in study.grid.items()
    }
    if study.tune:
        tuned = [tune_controller(resolve_scenario(scenario), study.tune) for scenario in scenarios]
        tables = [
            _create_case_table(replace(scenario, controller=controller), study)
            for scenario, controller in zip(scenarios, tuned, strict=True)
        ]
    # A plug-in's key may name a file too, relative to the working directory.
    names = dict.fromkeys(_iterate_strings([tables, study.grid]))
    paths = [parent / name for name in names for parent in (Path(), directory or Path())]
    return PreparedStudy(
        study=replace(study, scenario=None),
        case_tables=tables,
        loaded_case_tables=[_embed_files(table, Scenario.parse(table)) for table in tables],
        loaded_grid=grid,
        drawn_values=study.sample_draws(),
        base_directory=directory,
        file_digests=list(map(compute_file_digest, paths)),
    )


def _load_grid_value(
    study: Study, tables: list[dict[str, Any]], key: str, value: Any, directory: Path | None
) -> Any:
    """Return `value` with its files read. Raise InputError if it is invalid in every run.

    Numbers are not checked: a sweep may cross a limit, and only those runs fail.
    """
    if is_number(value):
        return value
    parsed: Any = find_valid_scenario(study, tables, {key: value}, directory)
    for name in key.split("."):
        parsed = getattr(parsed, name, None)
    return _embed_files(value, parsed)


def _embed_files(data: Any, parsed: Any) -> Any:
    """Return `data` with each path replaced by the content in its validated form, `parsed`."""
    is_table_file = isinstance(data, str | PathLike) and isinstance(parsed, tuple)
    if is_table_file or isinstance(parsed, FileReference):
        return parsed
    if isinstance(data, Mapping) and isinstance(parsed, Settings):
        return {key: _embed_files(value, getattr(parsed, key, None)) for key, value in data.items()}
    return data


def _iterate_strings(data: Any) -> Iterator[str]:
    """Yield each string and path in the nested tables and lists `data`."""
    if isinstance(data, str | PathLike):
        yield fspath(data)
    elif isinstance(data, Settings):
        yield from _iterate_strings(data.model_dump())
    elif isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _iterate_strings(item)


def _create_case_table(scenario: Scenario, study: Study) -> dict[str, Any]:
    """Return `scenario` as plain data. Unless `study.redesign`, it includes the nominal design."""
    varied_keys = set(study.varied_keys)
    if not study.redesign:
        resolved = resolve_scenario(scenario)
        controller = resolved.controller
        # This fixes the viewing spots; material properties still follow each run's set-point.
        plant = scenario.plant.resolve_defaults(resolved.plant)
        nominal = scenario.nominal_plant.resolve_defaults(resolved.nominal_plant)
        pyrometer = scenario.pyrometer.resolve_view(scenario.nominal_plant)
        scenario = replace(scenario, plant=plant, nominal=nominal, pyrometer=pyrometer)
        # In physical units, the scales of a fuzzy controller come from its file.
        has_file_scales = getattr(controller, "fis_units", None) == "physical"
        if varied_keys.isdisjoint(CONTROLLER_STRUCTURE_KEYS) and not (
            has_file_scales and "controller.fis" in varied_keys
        ):
            # A time constant that is varied, or that the scenario gives, replaces its gain.
            for time_key, gain_key in (("ti_s", "ki"), ("td_s", "kd")):
                time_s = getattr(scenario.controller, time_key, None)
                if f"controller.{time_key}" in varied_keys or (
                    time_s and f"controller.{gain_key}" not in varied_keys
                ):
                    controller = replace(controller, **{gain_key: None, time_key: time_s})
            scenario = replace(scenario, controller=controller)
    data = replace(scenario, baseline_power_w=None).dump_non_defaults()
    data["seed"] = scenario.seed
    if study.redesign and scenario.nominal:
        plant = scenario.dump_all()["plant"]
        data["nominal"] = {
            key: value for key, value in data["nominal"].items() if value != plant.get(key)
        }
    return data
