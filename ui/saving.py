"""Saving any type of result into a directory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import singledispatch
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from ..base.errors import InputError
from ..base.files import read_paths
from ..base.outputs import OutputManager
lazy from ..crater import CraterTraining
lazy from ..design.linear import Linearisation
lazy from ..design.recipe.planning import Recipe
lazy from ..identification.anfis_fit import TrainingResult
lazy from ..identification.calibration import Calibration
lazy from ..identification.monitoring import Monitoring
lazy from ..identification.track_calibration import TrackCalibration
lazy from ..identification.validation import Validation
lazy from ..runtime.fields import Field
lazy from ..runtime.result import Result
lazy from ..studies.paper import Reproduction
lazy from ..studies.study import StudyResult
lazy from .outputs import (
    calibration,
    crater,
    field,
    margins,
    monitoring,
    paper,
    recipe,
    run,
    study,
    track_calibration,
    training,
    validation,
)


class OutputModule(Protocol):
    """A module of `ui.outputs`: the text and files of one type of result."""

    def format_summary(self, result: Any, /) -> str: ...
    def write_data(self, result: Any, directory: Path, /) -> None: ...
    def write_report(self, result: Any, directory: Path, /) -> None: ...


@dataclass(frozen=True)
class ResultWriter:
    """`reads_logs` marks results whose input may be an earlier result's trace.csv."""

    module: OutputModule
    reads_logs: bool = False
    after_save: Callable[[Any, Path], None] | None = None

    def write_result(
        self, result: Any, directory: Path, outputs: OutputManager, report: bool
    ) -> None:
        with outputs.stage_files(directory, is_result=True) as staging_directory:
            if report:
                self.module.write_report(result, staging_directory)
            self.module.write_data(result, staging_directory)
        if self.after_save:
            self.after_save(result, directory)


def save(
    result: Any, folder: str | PathLike[str], *, report: bool = True, force: bool = False
) -> None:
    """Write the files of a result into a directory, replacing any earlier result there.

    Parameters
    ----------
    result : object
        What `run`, `field`, `train`, `calibrate`, `validate`, `monitor`, `linearise`, `study`,
        `plan_recipe` or `crater.train` returned.
    folder : str or path-like
        The output directory. It is created if necessary.
    report : bool
        Also write report.html and its plots.
    force : bool
        Also overwrite files that laserloop did not write, that were modified since it wrote them,
        or that were read as logs.

    Raises
    ------
    InputError
        If such a file would be overwritten and `force` is false, or if writing fails. The
        directory's files are then unchanged.
    """
    writer, outputs = get_writer(result), OutputManager(force)
    if writer.reads_logs:
        outputs.add_inputs(*read_paths)
    writer.write_result(result, Path(folder), outputs, report)


@singledispatch
def get_writer(result: object) -> ResultWriter:
    """Return the writer for the type of `result`.

    Registering a type imports it, so each built-in type is registered when it is first saved.
    """
    for result_type, writer in _iterate_writers():
        if isinstance(result, result_type):
            get_writer.register(result_type, lambda _, writer=writer: writer)
            return writer
    raise InputError(
        f"result: cannot save an object of type {type(result).__name__}; give the return value "
        "of run, field, train, calibrate, validate, monitor, linearise, study, plan_recipe "
        "or crater.train"
    )


def _iterate_writers() -> Iterator[tuple[type, ResultWriter]]:
    """Yield the built-in types in order of import time. Each step resolves its lazy imports."""
    yield Result, ResultWriter(run)
    yield Field, ResultWriter(field)
    yield Validation, ResultWriter(validation, reads_logs=True)
    yield Monitoring, ResultWriter(monitoring, reads_logs=True)
    yield TrainingResult, ResultWriter(training, reads_logs=True)
    yield StudyResult, ResultWriter(study, after_save=remove_checkpoint)
    yield CraterTraining, ResultWriter(crater)
    yield Calibration, ResultWriter(calibration, reads_logs=True)
    yield TrackCalibration, ResultWriter(track_calibration, reads_logs=True)
    yield Linearisation, ResultWriter(margins)
    yield Recipe, ResultWriter(recipe)
    yield Reproduction, ResultWriter(paper)


def remove_checkpoint(result: StudyResult, directory: Path) -> None:
    result.runs.get_checkpoint_path(directory).unlink(missing_ok=True)
