"""The checkpoint file of a study: one JSON line for each completed batch."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..base.arrays import Array
from ..base.files import translate_write_errors
from ..scenarios.metric_registry import METRICS
from .batch import Batch, create_runner, iterate_batches
from .runs import PreparedStudy


def read_checkpoint(path: Path) -> Iterator[Batch]:
    """Yield the batches in `path`, skipping any line that a crash truncated or corrupted."""
    if path.is_file():
        with path.open("rb") as file:
            for line in file:
                try:
                    run_indices, rows, errors = json.loads(line)
                    rows = np.frombuffer(b64decode(rows)).reshape(len(run_indices), len(METRICS))
                    yield Batch(np.array(run_indices, np.int64), rows, dict(errors))
                except ValueError, TypeError:
                    continue


def append_checkpoint(path: Path, batch: Batch) -> None:
    with translate_write_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            rows = b64encode(batch.rows.tobytes()).decode()
            file.write(
                "\n" + json.dumps([batch.run_indices.tolist(), rows, [*batch.errors.items()]])
            )


def delete_stale_checkpoint(path: Path, prepared: PreparedStudy) -> None:
    """Delete `path` unless the first stored run of each case gives the same row again.

    The fingerprint in the file's name cannot cover data that a plug-in reads at run time.
    """
    if prepared.plugins and not _is_reproducible(path, prepared):
        with translate_write_errors(path.parent):
            path.unlink()


def _is_reproducible(path: Path, prepared: PreparedStudy) -> bool:
    runs_per_case = prepared.study.runs // prepared.study.shape[0]
    samples: dict[int, tuple[int, Array]] = {}
    for batch in read_checkpoint(path):
        for run_index, row in zip(batch.run_indices, batch.rows, strict=True):
            samples.setdefault(run_index // runs_per_case, (run_index, row))
    expected_rows = dict(samples.values())
    run_indices = np.array(list(expected_rows), np.int64)
    # The tolerance admits rows from a cluster with another processor type.
    return all(
        np.allclose(row, expected_rows[run_index], rtol=1e-9, equal_nan=True)
        for batch in iterate_batches(prepared, create_runner(prepared), run_indices, math.inf)
        for run_index, row in zip(batch.run_indices, batch.rows, strict=True)
    )
