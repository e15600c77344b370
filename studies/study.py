"""`study`: execute all runs of a study, and collect their metrics in one table."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..base.arrays import Array, Indices
from ..base.errors import InputError
from ..scenarios.metric_registry import METRICS
from ..scenarios.schema import Scenario
from .batch import Batch
from .checkpoint import append_checkpoint, delete_stale_checkpoint, read_checkpoint
from .loading import StudySource
from .runs import PreparedStudy, prepare_study
from .statistics import Estimate, estimate_metric
from .validation import is_number
from .workers import execute_locally, execute_on_cluster

MAX_WORKERS = 1024


@dataclass(frozen=True)
class Group:
    """The runs of one case at one grid point.

    Attributes
    ----------
    keys : dict
        The label of the case, under "case", and the value of each grid key.
    estimates : dict of str to Estimate
        For each metric, its `value` and the `low` and `high` bounds of its 95% interval.
    """

    keys: dict[str, Any]
    estimates: dict[str, Estimate]


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The metrics of all runs of a study.

    A metric is infinite if its event never occurred, and NaN if it does not apply to the run.

    Attributes
    ----------
    runs : PreparedStudy
        The validated study, with the design of each case.
    metrics : dict of str to ndarray
        For each metric that applies to at least one run, its value in each run.
    errors : list of str
        The error message of each run; empty if the run succeeded.
    """

    runs: PreparedStudy
    metrics: dict[str, Array]
    errors: list[str]

    @cached_property
    def table(self) -> dict[str, Any]:
        """The columns of results.csv: run, case, seed, the varied keys, the metrics and error."""
        return select_rows(self, np.arange(len(self.errors)))

    @cached_property
    def groups(self) -> list[Group]:
        """The estimates for each case and grid point."""
        return self._estimate_groups(self.metrics, first_case_index=0)

    @cached_property
    def differences(self) -> list[Group]:
        """The estimates of each later case minus the first, paired by seed and draw.

        An event that occurs in neither run of a pair gives a difference of 0.
        """
        case_count = self.runs.study.shape[0]
        with np.errstate(invalid="ignore"):
            paired = {
                name: np.where(by_case[1:] == by_case[0], 0, by_case[1:] - by_case[0]).ravel()
                for name, values in self.metrics.items()
                if name.endswith(("_s", "_k", "_w", "_mm"))
                for by_case in [values.reshape(case_count, -1)]
            }
        return self._estimate_groups(paired, first_case_index=1) if case_count > 1 else []

    def _estimate_groups(self, metrics: dict[str, Array], first_case_index: int) -> list[Group]:
        study = self.runs.study
        labels = [case.label for case in study.cases[first_case_index:]]
        axes = {"case": labels} if study.cases else {}
        axes |= {key: _convert_to_cells(values) for key, values in study.grid.items()}
        samples = {
            name: values.reshape(-1, study.draws * study.seeds) for name, values in metrics.items()
        }
        return [
            Group(
                dict(zip(axes, keys, strict=True)),
                {name: estimate_metric(name, rows[index]) for name, rows in samples.items()},
            )
            for index, keys in enumerate(product(*axes.values()))
        ]

    def scenario(self, run: int) -> Scenario:
        """Return the scenario of one run.

        Parameters
        ----------
        run : int
            The index of the run, as in the column "run" of `table`.

        Returns
        -------
        Scenario
            A resolved scenario, for which `laserloop.run` gives the metrics in that row.
        """
        return get_run_scenario(self.runs, run)


def select_rows(result: StudyResult, run_indices: Indices) -> dict[str, Any]:
    """Return some rows of `result.table`, without the memory for all of it."""
    study = result.runs.study
    table: dict[str, Any] = {"run": run_indices}
    case_index, *grid_indices, draw_index, seed_index = result.runs.unravel_run_index(run_indices)
    if study.cases:
        table["case"] = np.array([case.label for case in study.cases])[case_index]
    first_seeds = np.array([case["seed"] for case in result.runs.case_tables])[case_index]
    table["seed"] = (first_seeds + draw_index * study.seeds + seed_index) & (2**63 - 1)
    for (key, values), indices in zip(study.grid.items(), grid_indices, strict=True):
        table[key] = np.array(_convert_to_cells(values))[indices]
    table |= dict(zip(study.draw, result.runs.drawn_values[draw_index].T, strict=True))
    table |= {name: values[run_indices] for name, values in result.metrics.items()}
    errors = [result.errors[index] for index in run_indices.tolist()]
    return table | {"error": np.array(errors, dtype=object)}


def get_run_scenario(prepared: PreparedStudy, run_index: int) -> Scenario:
    """Return the scenario of a run. Raise InputError if `run_index` is out of range."""
    if not 0 <= run_index < prepared.study.runs:
        raise InputError(f"run must be from 0 to {prepared.study.runs - 1}, got {run_index}")
    return prepared.scenario(run_index)


def _convert_to_cells(values: list[Any]) -> list[Any]:
    """Return `values` unchanged if all are finite 64-bit numbers, and otherwise as text."""
    if all(is_number(value) and abs(value) < 2**63 for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, default=str) for value in values]


def study(
    source: StudySource | PreparedStudy,
    changes: Mapping[str, Any] | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    resume_in: str | os.PathLike[str] | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> StudyResult:
    """Run a scenario for each combination of case, grid point, draw and seed.

    Parameters
    ----------
    source : str, path or dict
        The name of a bundled study, the path of a study file, or a dictionary of study keys.
    changes : dict, optional
        New values for dotted study keys, such as ``{"seeds": 5}``.
    workers : int, optional
        The maximum number of cores to use; by default, all that are available. They run threads
        of the calling process, or worker processes where those repay their start-up.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then execute the runs.
    resume_in : str or path, optional
        A directory for a checkpoint, which `laserloop.save` to that directory deletes. A later
        call resumes from it, unless a key, an input file, a plug-in or laserloop has changed.
    on_progress : callable, optional
        Called with the number of completed runs after each batch.

    Returns
    -------
    StudyResult
        The metrics of each run. A run that fails has an error message and does not stop the rest.

    Raises
    ------
    InputError
        If a key or an argument is invalid, or would have no effect.
    LaserloopError
        If a worker process terminates.
    """
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, got {workers}")
    if workers is not None and scheduler is not None:
        raise InputError("workers has no effect with scheduler, which has its own; remove one")
    prepared = source if isinstance(source, PreparedStudy) else prepare_study(source, changes)
    run_count = prepared.study.runs
    columns: dict[str, Array] = {}  # allocated on first use, since most do not apply
    errors, is_complete = [""] * run_count, np.zeros(run_count, dtype=bool)

    def store_batch(batch: Batch) -> None:
        for name, values in zip(METRICS, batch.rows.T, strict=True):
            if not np.isnan(values).all():
                if name not in columns:
                    columns[name] = np.full(run_count, np.nan)
                columns[name][batch.run_indices] = values
        is_complete[batch.run_indices] = True
        for run_index, error in batch.errors.items():
            errors[run_index] = error
        if on_progress:
            on_progress(int(np.count_nonzero(is_complete)))

    checkpoint_path = None if resume_in is None else prepared.get_checkpoint_path(Path(resume_in))
    if checkpoint_path:
        delete_stale_checkpoint(checkpoint_path, prepared)
        for batch in read_checkpoint(checkpoint_path):
            store_batch(batch)
    run_indices = np.flatnonzero(~is_complete)
    batches = (
        execute_locally(prepared, run_indices, workers or os.process_cpu_count() or 1)
        if scheduler is None
        else execute_on_cluster(prepared, run_indices, scheduler)
    )
    with closing(batches):
        for batch in batches:
            if checkpoint_path:
                append_checkpoint(checkpoint_path, batch)
            store_batch(batch)
    metrics = {name: columns[name] for name in METRICS if name in columns}
    return StudyResult(prepared, metrics, errors)
