"""Checks that datasets contain enough information to fit a model."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import InputError
from .datasets import Dataset
from .noise import estimate_white_noise

MIN_READING_COUNT = 40


def require_excitation(datasets: Sequence[Dataset], command: str) -> None:
    """Raise InputError unless the power changes and the temperature varies more than its noise.

    A dataset without lead ticks starts cold, so its first power is a step from 0.
    """
    power_w = np.concatenate(
        [d.power_w[d.lead_ticks :] if d.lead_ticks else np.append(0, d.power_w) for d in datasets]
    )
    temperature_c = np.concatenate([dataset.temperature_c for dataset in datasets])
    temperature_c = temperature_c[np.isfinite(temperature_c)]
    if len(temperature_c) < MIN_READING_COUNT:
        reason = f"expected at least {MIN_READING_COUNT} usable readings, got {len(temperature_c)}"
    elif power_w.max() <= 0:
        reason = "the power is never above 0"
    elif np.ptp(power_w) <= 0.02 * np.abs(power_w).max():
        reason = "the log starts hot, and the power varies by less than 2%"
    elif temperature_c.std() <= 1.5 * estimate_white_noise(temperature_c) + 1e-4:
        reason = "the temperature varies no more than its noise"
    else:
        return
    raise InputError(
        f"cannot {command} on {datasets[0].name}: too little excitation: {reason}. "
        "Record power steps, such as `laserloop plan` writes"
    )


def create_response_error(dataset: Dataset) -> InputError:
    return InputError(
        f"cannot train on {dataset.name}: the temperature does not follow the power; "
        "check the columns"
    )
