"""Resampling a log to uniform ticks, and inferring the plant's state at its start."""

from copy import replace

import numpy as np

from ..base.arrays import Array
from ..base.errors import InputError
from ..dataio.alignment import iterate_steps
from ..dataio.clipping import ROOM_C
from ..dataio.logs import Log
from ..jit import compile_kernel
from ..scenarios.schema import MAX_TICKS
from ..sim.open_loop import simulate_open_loop
from ..sim.plant import get_design_plant
from ..sim.process_model import ProcessModel
from ..sim.sensor import SensorSettings
from .datasets import Dataset
from .noise import estimate_white_noise

STEADY_TICKS = 60
MAX_JITTER = 0.25
"""A row within this fraction of a period from a tick is assigned to that tick."""

DEFAULT_AMBIENT_C = 20.0
MIN_COOLING_K = 1.0


@compile_kernel
def _compute_max_tick_offset(time_s: Array, period_s: float) -> float:
    """Return the maximum distance of row k from tick k, in seconds."""
    max_offset_s = 0.0
    for tick in range(len(time_s)):
        max_offset_s = max(max_offset_s, abs(time_s[tick] - tick * period_s))
    return max_offset_s


def resample_to_ticks(log: Log, values: Array, period_s: float) -> tuple[Array, Array]:
    """Return the mean power over each tick, and `values` at each tick: −inf if no row is near.

    The results are the inputs themselves where no resampling is needed.
    """
    if log.time_s[-1] / period_s > MAX_TICKS:
        raise InputError(
            f"{log.name}: {log.time_s[-1]:g} s is more than {MAX_TICKS:,} ticks of {period_s:g} s; "
            "check `time_unit`, or split the log"
        )
    has_row_per_tick = _compute_max_tick_offset(log.time_s, period_s) < MAX_JITTER * period_s
    if has_row_per_tick and log.schedule is None:
        return log.power_w, values

    row_ticks = log.time_s / period_s
    nearest_ticks = np.rint(row_ticks).astype(np.int64)
    tick_count = nearest_ticks[-1] + 1
    is_on_ticks = (
        np.abs(row_ticks - nearest_ticks).max() < MAX_JITTER and np.diff(nearest_ticks).all()
    )
    step_ticks, levels_w = (nearest_ticks if is_on_ticks else row_ticks), log.power_w
    if log.schedule is not None:
        step_ticks, levels_w = (log.schedule[:, 0] / period_s).round(6), log.schedule[:, 1]
    edges = np.append(step_ticks, max(tick_count, step_ticks[-1]) + 1)
    energy = np.append(0, np.cumsum(levels_w * np.diff(edges)))
    power_w = np.diff(np.interp(np.arange(tick_count + 1), edges, energy)).round(6)

    resampled = np.full(tick_count, -np.inf)
    if is_on_ticks:
        resampled[nearest_ticks] = values
    else:
        # Interpolate at the tick nearest to each row, but never across a gap.
        ticks = np.unique(nearest_ticks)
        next_rows = np.clip(np.searchsorted(row_ticks, ticks), 1, len(row_ticks) - 1)
        ticks = ticks[log.time_s[next_rows] - log.time_s[next_rows - 1] <= 2.5 * log.period_s]
        resampled[ticks] = np.interp(ticks, row_ticks, values)
    return power_w, resampled


def create_dataset(log: Log, period_s: float, expected_ambient_c: float | None = None) -> Dataset:
    """Return the usable readings on uniform ticks. Its arrays may be those of `log`.

    The ambient is `log.options.ambient_c`, or else the reading before the power comes on. If that
    reading is unusable, or within its noise of `expected_ambient_c`, the latter is used.
    """
    is_usable = log.usable
    usable_c = (
        log.temperature_c if is_usable.all() else np.where(is_usable, log.temperature_c, np.nan)
    )
    power_w, temperature_c = resample_to_ticks(log, usable_c, period_s)
    if temperature_c is not usable_c:
        temperature_c[np.isinf(temperature_c)] = np.nan
    for row in _find_gaps_with_power_change(log):
        # The time of the change is unknown, so exclude readings until its effect has decayed.
        start, end = np.rint(log.time_s[row : row + 2] / period_s).astype(int)
        temperature_c = (
            temperature_c.copy() if temperature_c is log.temperature_c else temperature_c
        )
        temperature_c[end : end + 3 * (end - start)] = np.nan
    if np.count_nonzero(np.isfinite(temperature_c)) < 3:
        raise InputError(
            f"{log.name}: lasts {log.time_s[-1]:g} s, too short for a period of {period_s:g} s"
        )

    ambient_c = log.options.ambient_c
    if ambient_c is None:
        ambient_c, tolerance_k = estimate_initial_reading(power_w, temperature_c)
        if expected_ambient_c is not None and not abs(ambient_c - expected_ambient_c) > tolerance_k:
            ambient_c = expected_ambient_c
    ambient_c = DEFAULT_AMBIENT_C if np.isnan(ambient_c) else ambient_c
    return Dataset(log.name, period_s, ambient_c, power_w, temperature_c)


def _find_gaps_with_power_change(log: Log) -> list[int]:
    """Return the rows that precede a gap during which the power changed by more than 5%."""
    min_gap_s = 3.5 * log.period_s
    if log.schedule is not None or all(s.max() <= min_gap_s for s in iterate_steps(log.time_s)):
        return []
    rows = np.flatnonzero(np.diff(log.time_s) > min_gap_s)
    has_changed = np.abs(log.power_w[rows + 1] - log.power_w[rows]) > 0.05 * np.ptp(log.power_w)
    return [int(row) for row in rows[has_changed]]


def _get_unheated_readings(power_w: Array, temperature_c: Array) -> Array:
    readings_c = temperature_c[: int(np.append(power_w[:200] > 0, True).argmax()) + 1]
    return readings_c[np.isfinite(readings_c)]


def estimate_initial_reading(power_w: Array, temperature_c: Array) -> tuple[float, float]:
    """Return the mean reading before the power comes on, and four standard errors of it."""
    noise_k = estimate_white_noise(temperature_c[:20_000])
    unheated_c = _get_unheated_readings(power_w, temperature_c)
    if not unheated_c.size:
        return np.nan, np.inf
    unheated_c = unheated_c[np.abs(unheated_c - unheated_c[0]) <= 5 * noise_k]
    return float(unheated_c.mean()), float(4 * noise_k / np.sqrt(unheated_c.size))


def detect_hot_start(log: Log, dataset: Dataset, expected_ambient_c: float) -> Dataset | None:
    """Return `dataset` with its true ambient if the part is already heated at the start."""
    first_c, tolerance_k = estimate_initial_reading(dataset.power_w, dataset.temperature_c)
    is_ambient_given = log.options.ambient_c is not None
    if not is_ambient_given and not first_c > ROOM_C:
        return None
    min_c = np.nanmin(dataset.temperature_c)
    margin_k = tolerance_k + 0.02 * (np.nanmax(dataset.temperature_c) - min_c)
    if is_ambient_given:
        return dataset if first_c - dataset.ambient_c > margin_k else None
    # A uniformly preheated part does not cool while the laser is off.
    is_cooling = min_c < first_c - tolerance_k - margin_k
    if first_c > expected_ambient_c + margin_k and (is_cooling or dataset.power_w[0] > 0):
        return replace(dataset, ambient_c=expected_ambient_c)
    return None


def prepend_steady_power(dataset: Dataset, power_w: float, tick_count: int) -> Dataset:
    """Return `dataset` preceded by `tick_count` ticks of constant `power_w` without readings."""
    return replace(
        dataset,
        power_w=np.append(np.full(tick_count, power_w), dataset.power_w),
        temperature_c=np.append(np.full(tick_count, np.nan), dataset.temperature_c),
        lead_ticks=tick_count,
    )


def find_steady_power(dataset: Dataset) -> float | None:
    """Return the initial power if it and the reading are steady; a model's gain may be wrong."""
    ticks = slice(dataset.lead_ticks, dataset.lead_ticks + STEADY_TICKS)
    readings_c, power_w = dataset.temperature_c[ticks], dataset.power_w[ticks]
    if len(readings_c) < STEADY_TICKS or not np.isfinite(readings_c).all() or power_w.min() <= 0:
        return None
    quarters_c, quarters_w = (
        values.reshape(4, -1).mean(axis=1) for values in (readings_c, power_w)
    )
    max_change_k = 2 * estimate_white_noise(readings_c) + 0.002 * (
        quarters_c[0] - dataset.ambient_c
    )
    is_steady = np.ptp(quarters_c) <= max_change_k and np.ptp(quarters_w) <= 0.03 * power_w.mean()
    return float(power_w.mean()) if is_steady else None


def _detect_cooling_start(log: Log, dataset: Dataset, ambient_c: float) -> Dataset | None:
    """Return `dataset` with its true ambient if the reading falls before the power comes on."""
    readings_c = _get_unheated_readings(dataset.power_w, dataset.temperature_c)
    ambient_c = ambient_c if log.options.ambient_c is None else log.options.ambient_c
    if (count := len(readings_c)) < 2:
        return None
    noise_k = estimate_white_noise(dataset.temperature_c[:20_000])
    for early_count in {max(count // divisor, 1) for divisor in (2, 8, 32)}:
        early_c, late_c = readings_c[:early_count].mean(), readings_c[early_count:].mean()
        error_k = noise_k * np.sqrt(1 / early_count + 1 / (count - early_count))
        # Stored heat decays by a sizeable fraction, unlike the drift of a uniformly warm part.
        if min(early_c - late_c, early_c - ambient_c) > max(
            4 * error_k, (early_c - ambient_c) / 20, MIN_COOLING_K
        ):
            return replace(dataset, ambient_c=ambient_c)
    return None


def select_logged_sensor(log: Log, sensor: SensorSettings) -> SensorSettings:
    """Return `sensor`, without its filter unless the readings of `log` have passed through it."""
    return sensor if log.options.filtered else replace(sensor, cutoff_hz=0.0)


def describe_ambient(log: Log, dataset: Dataset) -> str:
    is_measured = _get_unheated_readings(dataset.power_w, dataset.temperature_c).size > 0
    is_known = is_measured or log.options.ambient_c is not None
    return f"Ambient{'' if is_known else ', assumed'}: {dataset.ambient_c:.4g} °C."


def prepare_dataset(log: Log, process: ProcessModel) -> tuple[Dataset, list[str]]:
    """Return the dataset to run `process` on, and notes. A hot start is modelled as steady."""
    plant, period_s = process.plant, process.period_s
    settling_ticks = len(process.temperature_pulse)
    dataset = create_dataset(log, period_s, plant.ambient_c)
    hot = detect_hot_start(log, dataset, plant.ambient_c)
    if not (hot := hot or _detect_cooling_start(log, dataset, plant.ambient_c)):
        return dataset, [describe_ambient(log, dataset)]
    rise_k = estimate_initial_reading(hot.power_w, hot.temperature_c)[0] - hot.ambient_c
    power_w = max(float(hot.power_w.max()), 1.0)
    for _ in range(6):
        step_w = np.full(settling_ticks + 1, power_w)
        steady_c = simulate_open_loop(get_design_plant(plant), step_w, period_s)[0][-1]
        power_w *= min(rise_k / max(steady_c - plant.ambient_c, 1e-9), 10)
    if (steady_w := find_steady_power(hot)) is not None:
        power_w = steady_w
    note = f"The log starts hot, as if steady at {power_w:.4g} W. Ambient: {hot.ambient_c:.4g} °C."
    return prepend_steady_power(hot, power_w, settling_ticks), [note]
