"""Runs of one structure in vector lanes: their kernel, their execution and their summaries."""

import math
from collections.abc import Buffer, Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from ..base.arrays import Matrix
from ..jit.lanes import LANE_COUNT, LaneProgram
from ..scenarios.summary import Summary
from .lane_loop import (
    ALARM_COLUMN_COUNT,
    CHANNEL_COUNT,
    CHECKSUM,
    HEAT,
    MAX_ALARM_COUNT,
    POWER,
    TEMPERATURE,
    TOTAL_COUNT,
    RunTemplate,
)
from .lane_melting import MeltingProbes, get_melting_probes
from .lane_scoring import (
    MELTS,
    RESULT_COUNT,
    WINDOW_COLUMN_COUNT,
    LaneInputs,
    LaneScores,
    run_job,
)
from .lane_summaries import SummaryBuilder
from .resolution import ResolvedScenario

_SPAWN_KEY_LENGTH = 2


class LaneCase(NamedTuple):
    """A scenario without its seed. `settings` is its row of `LaneInputs.settings`."""

    scenario: ResolvedScenario
    image: Buffer
    family: LaneFamily
    template: RunTemplate
    settings: list[float]


class LaneFamily:
    """What the runs with the structure and the row count of `template` share."""

    def __init__(self, template: RunTemplate) -> None:
        layout, root = template.create_layout(), template.root
        self.row_count, self.structure = template.scenario.row_count, template.image.structure
        image = np.frombuffer(template.image.words, np.int64)
        self.program = LaneProgram(root.run_ticks, layout, image, root.output)
        self.streams = np.array(
            [
                [slot.offset, *(*key, -1)[:_SPAWN_KEY_LENGTH]]
                for key, stream in template.simulation.streams.items()
                if (slot := layout.find_array_slot(stream))
            ],
            np.int64,
        )
        for offset in self.streams[:, 0].tolist():
            self.program.vary_slot_at(offset)


def create_case(
    family: LaneFamily, template: RunTemplate, scenario: ResolvedScenario, image: bytes
) -> LaneCase:
    plant = scenario.plant
    preview_ticks = scenario.controller.get_preview_ticks(template.process_model)
    settings = [
        *(scenario.pyrometer.noise_k, preview_ticks, plant.melting_c, plant.ambient_c),
        *(plant.max_absorptivity, *template.steps),
    ]
    return LaneCase(scenario, image, family, template, settings)


class LaneJob:
    """Runs of one family. With `has_one_plant`, their plants differ at most in absorptivity."""

    def __init__(
        self,
        cases: Sequence[LaneCase],
        seeds: Sequence[int],
        has_one_plant: bool,
    ) -> None:
        self.future: Future[Matrix] = Future()
        scenario, _, family, template, _ = cases[0]
        self._probes = get_melting_probes(scenario, template) if has_one_plant else MeltingProbes()
        self._family, self._cases, self._seeds = family, cases, np.array(seeds, np.int64)
        distinct = {id(case): case for case in cases}
        indices = {key: index for index, key in enumerate(distinct)}
        self._image_indices = np.array([indices[id(case)] for case in cases])
        words = bytearray().join(case.image for case in distinct.values())
        self.images = np.frombuffer(words, np.int64).reshape(len(distinct), -1)
        self._settings = np.array([case.settings for case in distinct.values()], np.float64)
        self._fault_count = fault_count = len(scenario.faults)
        self._heat_channel = HEAT if template.root.loop.faults.heat.injectors else POWER
        total_count = TOTAL_COUNT + 2 * fault_count + ALARM_COLUMN_COUNT * MAX_ALARM_COUNT
        window_count = len(scenario.controller.setpoint_c or ()) + fault_count
        self._scores = LaneScores(
            totals=np.empty((len(cases), total_count)),
            results=np.full((len(cases), RESULT_COUNT), -1.0),
            windows=np.full((len(cases), window_count, WINDOW_COLUMN_COUNT), math.nan),
        )

    def execute_runs(self, kernel: int) -> Matrix:
        """Simulate and score the runs without holding the GIL.

        Return the output of each run if its plant must search for melting itself; else no rows.
        """
        family, scores = self._family, self._scores
        row_count, keeps_traces = family.row_count, not len(self._probes.ages)
        group_count = math.ceil(len(self._seeds) / LANE_COUNT) if keeps_traces else 1
        width = CHANNEL_COUNT * row_count + scores.totals.shape[1]
        outputs = np.empty((group_count, LANE_COUNT, width))
        inputs = LaneInputs(
            kernel=kernel,
            images=self.images,
            settings=self._settings,
            image_indices=self._image_indices,
            seeds=self._seeds,
            streams=family.streams,
            row_count=row_count,
            fault_count=self._fault_count,
            heat_channel=self._heat_channel,
            probe_ages=self._probes.ages,
            probe_rises=self._probes.rises,
            max_excess_k_w=self._probes.max_excess_k_w,
        )
        run_job(
            tuple(inputs),
            tuple(scores),
            np.empty((LANE_COUNT, self.images.shape[1]), np.int64),
            np.zeros((LANE_COUNT + 1) * family.program.padded_words, np.int64),
            outputs,
            np.empty(row_count),
        )
        return outputs.reshape(-1, width)[: len(self._seeds)] if keeps_traces else np.empty((0, 0))

    def compute_rows(self, metrics: Sequence[Callable[[Summary], Any]]) -> list[list[float] | None]:
        """Wait for the runs, and return `metrics` of each; None if it needs the scalar loop."""
        self._search_melting(self.future.result())
        scenarios = [case.scenario for case in self._cases]
        rows: list[list[float] | None] = [None] * len(scenarios)
        for runs, summary in SummaryBuilder(scenarios, self._scores).iterate_summaries():
            summary["expectations"] = scenarios[runs[0]].expect.evaluate_checks(summary)
            table = np.empty((len(runs), len(metrics)))
            for column, compute in enumerate(metrics):
                table[:, column] = compute(summary)
            for run, row in zip(runs.tolist(), table.tolist(), strict=True):
                rows[run] = row
        return rows

    def _search_melting(self, outputs: Matrix) -> None:
        for run, output in enumerate(outputs):
            if self._scores.totals[run, CHECKSUM] != 0:
                continue
            scenario, _, _, template, _ = self._cases[run]
            channels = output[: CHANNEL_COUNT * self._family.row_count].reshape(CHANNEL_COUNT, -1)
            trace = {"temperature_c": channels[TEMPERATURE], "heat_w": channels[self._heat_channel]}
            block = template.simulation.plant
            for diagnostic in scenario.plant.get_diagnostics(block, trace, scenario.period_s):
                if diagnostic.key == "melting":
                    self._scores.results[run, MELTS] = diagnostic.value is not None
