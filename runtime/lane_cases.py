"""The images of a batch's scenarios, each made with as little of its set-up as possible."""

from collections.abc import Iterator, Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from ..jit.lanes import Column, ColumnSet, UnsupportedCodeError
from ..plants import VolumeSettings
from ..scenarios.plugin_loading import find_plugins
from .lane_jobs import LaneCase, LaneFamily, create_case
from .lane_loop import RunTemplate, list_setpoint_steps
from .resolution import ResolvedScenario
from .variants import Source, Variant, VariantFactory, get_scenario

MAX_ROW_COUNT = 400_000
"""The record of a group of lanes then takes 80 MB."""

MAX_FAMILY_COUNT = 64

MIN_COLUMN_RUNS = 6
"""Fewer variants are built faster one by one than as columns."""


def _has_lane_form(scenario: ResolvedScenario) -> bool:
    """Return whether the lanes record all that the summary of `scenario` needs."""
    components: Any = scenario.plant, scenario.nominal_plant, scenario.controller, *scenario.faults
    step_ticks = [tick for tick, _ in list_setpoint_steps(scenario)]
    return not (
        scenario.row_count > MAX_ROW_COUNT
        or scenario.program.has_rows
        or not scenario.pyrometer.views_point
        or scenario.supervisor.is_recorded
        or scenario.controller.setpoint_interpolation == "ramps"
        or any(second == first + 1 for first, second in pairwise(step_ticks))  # counts as a ramp
        or len(scenario.plant.feed or ()) > 1
        or any(fault.site == "feed" for fault in scenario.faults)
        or any(isinstance(component, VolumeSettings) for component in components)
        or any(check.analysis for _, check in scenario.expect.get_checks().values())
        or find_plugins({component.kind for component in components})
    )


class CaseBuilder:
    """Keeps the last template, and the family of each structure."""

    def __init__(self) -> None:
        self._families: dict[Any, LaneFamily] = {}
        self._template: RunTemplate | None = None
        self._unsupported_kinds: set[tuple[str, ...]] = set()
        self._scalar_factories: set[VariantFactory] = set()

    def build_cases(self, sources: Sequence[Source]) -> dict[int, LaneCase | None]:
        """Return the case of each source by its id; None if it needs the scalar loop."""
        cases: dict[int, LaneCase | None] = {}
        pending = list({id(source): source for source in sources}.values())
        max_attempt_count = len(pending) // MIN_COLUMN_RUNS
        for index, source in enumerate(pending):
            if id(source) in cases:
                continue
            case = cases[id(source)] = self._create_case(source)
            if case and max_attempt_count and isinstance(source, Variant):
                max_attempt_count -= 1
                others = [
                    other
                    for other in pending[index + 1 :]
                    if id(other) not in cases
                    and isinstance(other, Variant)
                    and other.factory is source.factory not in self._scalar_factories
                ]
                if len(others) >= MIN_COLUMN_RUNS:
                    cases.update(self._derive_cases(case, [source, *others]))
        return cases

    def _derive_cases(
        self, case: LaneCase, variants: Sequence[Variant]
    ) -> Iterator[tuple[int, LaneCase]]:
        """Yield the id and the case of each variant that takes the same branches as the first.

        `case` is that of the first. Its scenario stands for all, which differ only in their images.
        """
        runs, factory, template = ColumnSet(len(variants)), variants[0].factory, case.template
        table = np.array([variant.values for variant in variants], np.float64).T.copy()
        try:
            scenario: Any = factory.create_scenario([Column(runs, values) for values in table])
            image: Any = template.derive_image(scenario)
            derived = create_case(case.family, template, scenario, image.words)
            is_equal = (
                derived.settings == case.settings and image.structure == case.family.structure
            )
            images = runs.expand_image(image.words)
        except Exception:  # the code does more with a number than a column can
            is_equal = False
        if not (is_equal and case.family.program.has_equal_values(images[0], case.image)):
            self._scalar_factories.add(factory)
            return
        for variant, words in zip(compress(variants, runs.is_included), images, strict=True):
            yield id(variant), case._replace(image=words.data)

    def _create_case(self, source: Source) -> LaneCase | None:
        try:
            scenario = get_scenario(source)
            kinds = scenario.plant.kind, scenario.pyrometer.kind, scenario.controller.kind
            image = (template := self._template) and template.derive_image(scenario)
            if template and image and (family := self._families.get(image.structure)):
                return create_case(family, template, scenario, image.words)
            if kinds in self._unsupported_kinds or not _has_lane_form(scenario):
                return None
            template = RunTemplate(scenario)
        except UnsupportedCodeError:
            self._unsupported_kinds.add(kinds)
            return None
        except Exception:  # the scalar loop reports it for this run
            return None
        structure, words = template.image
        if structure not in self._families and len(self._families) < MAX_FAMILY_COUNT:
            self._families[structure] = LaneFamily(template)
        self._template, family = template, self._families.get(structure)
        return create_case(family, template, scenario, words) if family else None
