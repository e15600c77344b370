"""Fitting an ANFIS plant to datasets. Models are always evaluated by open-loop simulation."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..base.arrays import Array, Matrix
from ..base.settings import FileReference
from ..fuzzy import Anfis, Training, train_anfis
from ..plants import AnfisSettings
from ..plants.anfis.dynamics import apply_power_curve
from ..plants.anfis.model import Accuracy, AnfisModel, Memory
from ..sim.open_loop import simulate_open_loop
from .datasets import Dataset
from .error_bound import compute_error_bound
from .filter_bank import build_regression, select_bank

Structure = Literal["memory", "paper"]

DEFAULT_SETS = {"paper": (5, 5), "memory": (7, 3)}
REDUCED_SETS = ((5, 2), (4, 1), (3, 1), (2, 1), (1, 1))
MIN_ROWS_PER_PARAMETER = 20
ADEQUATE_ERROR_RATIO = 1.001
SHRINKAGES = (1e2, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """The result of `train`.

    Attributes
    ----------
    model : AnfisModel
        The selected model. Its `held_out` has the validation errors.
    training : Training
        The errors of each epoch. A low-order model has one epoch.
    held_out : sequence of Dataset
        The validation data. Logs are cross-validated, so they appear in full.
    notes : sequence of str
        How the logs were read, and their ambient temperatures.
    warnings : sequence of str
        Limits of the data that the validation error does not show.
    candidates : dict
        The cross-validated rms error in K of each model that was compared, by description.
    selected : str or None
        The key of `candidates` that describes `model`.
    """

    model: AnfisModel
    training: Training
    held_out: Sequence[Dataset]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    candidates: dict[str, float] = field(default_factory=dict)
    selected: str | None = None


@dataclass(frozen=True)
class AnfisOptions:
    structure: Structure
    sets: Sequence[int] | None
    epochs: int
    on_epoch: Callable[[int, float], None] | None


def predict_temperature(model: AnfisModel, dataset: Dataset) -> Array:
    """Return the model's open-loop temperature at each tick of `dataset`."""
    plant = AnfisSettings(model=FileReference(None, model), ambient_c=dataset.ambient_c)
    return simulate_open_loop(plant, dataset.power_w, dataset.period_s)[0]


def compute_residuals(model: AnfisModel, datasets: Sequence[Dataset]) -> Array:
    """Return model minus reading at each tick that has a reading."""
    residuals = np.concatenate([predict_temperature(model, d) - d.temperature_c for d in datasets])
    return np.asarray(residuals[np.isfinite(residuals)])


def compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def compute_accuracy(
    residuals_k: Array, datasets: Sequence[Dataset], predictions_c: Sequence[Array]
) -> Accuracy:
    """Return the statistics of `residuals_k`, and the bound on the error of `predictions_c`."""
    bound = compute_error_bound(datasets, predictions_c)
    return Accuracy(
        rms_k=compute_rms(residuals_k),
        max_k=np.abs(residuals_k).max(),
        steady_k=bound.steady_k,
        transient_k_w=bound.transient_k_w,
    )


def build_common_fields(datasets: Sequence[Dataset], structure: Structure) -> dict[str, Any]:
    """Return the fields of `AnfisModel` that describe the training data."""
    power_w = np.concatenate([dataset.power_w[dataset.lead_ticks :] for dataset in datasets])
    return {
        "format": 1,
        "structure": structure,
        "trained_on": "; ".join(dataset.name for dataset in datasets),
        "period_s": datasets[0].period_s,
        "ambient_c": datasets[0].ambient_c,
        "power_range_w": (power_w.min(initial=0), power_w.max()),
        "rise_range_k": (0.0, max(np.nanmax(d.rise_k, initial=1e-6) for d in datasets)),
        "held_out": Accuracy(rms_k=0, max_k=0, steady_k=0, transient_k_w=0),
    }


def build_memory_fields(
    time_constants_s: Array, mixtures: Matrix, delay_ticks: int, power_curve_w: Array | None
) -> dict[str, Any]:
    """Return the fields of `AnfisModel` that describe the filter bank."""
    memory = Memory(
        time_constants_s=time_constants_s.tolist(),
        mixtures=mixtures.tolist(),
        power_curve_w=None if power_curve_w is None else power_curve_w.tolist(),
    )
    file_format = 1 if power_curve_w is None else 2
    return {"format": file_format, "delay_ticks": delay_ticks, "memory": memory}


def build_model(fields: dict[str, Any], anfis: Anfis) -> AnfisModel:
    bells, consequents = [sets.tolist() for sets in anfis.bells], anfis.consequents.tolist()
    return AnfisModel(**fields, input_ranges=anfis.ranges, bells=bells, consequents=consequents)


class AnfisProblem:
    """The inputs and the sets of an ANFIS, which are selected on `datasets`."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        options: AnfisOptions,
        power_curve_w: Array | None = None,
        max_time_constant_ticks: float = np.inf,
        *,
        max_row_count: int,
    ) -> None:
        self.options, self.fields = options, build_common_fields(datasets, options.structure)
        self.power_curve_w, self.max_row_count = power_curve_w, max_row_count
        if options.structure == "memory":
            self.bank = select_bank(self._apply_power_curve(datasets), max_time_constant_ticks)
            weights = self.bank.weights
            # The second mixture is a fast filter's estimate of the final θ, minus the current θ.
            final_weights = np.zeros(len(weights))
            final_weights[len(weights) // 3] = weights.sum()
            self.mixtures = np.array([weights, final_weights - weights])
            self.fields |= build_memory_fields(
                self.bank.time_constants_s, self.mixtures, self.bank.delay_ticks, power_curve_w
            )

    def _apply_power_curve(self, datasets: Sequence[Dataset]) -> list[Dataset]:
        max_power_w = self.fields["power_range_w"][1]
        return [
            replace(d, power_w=apply_power_curve(d.power_w, self.power_curve_w, max_power_w))
            for d in datasets
        ]

    def build_table(self, datasets: Sequence[Dataset]) -> tuple[Matrix, Array]:
        """Return at most `max_row_count` rows of inputs and targets, selected at random."""
        inputs, targets = self._build_full_table(datasets)
        if len(targets) > self.max_row_count:
            rows = np.random.default_rng(0).choice(len(targets), self.max_row_count, replace=False)
            return inputs[rows], targets[rows]
        return inputs, targets

    def _build_full_table(self, datasets: Sequence[Dataset]) -> tuple[Matrix, Array]:
        """Return the inputs and the target of F: (θ, P) and ΔT, or (z, x) and the next θ."""
        if self.options.structure == "paper":
            tables = [(d.rise_k[:-1], d.power_w[:-1], np.diff(d.rise_k)) for d in datasets]
            table = np.concatenate([np.column_stack(columns) for columns in tables])
            table = table[np.isfinite(table).all(axis=1)]
            return table[:, :2], table[:, 2]
        states, rises_k = build_regression(
            self._apply_power_curve(datasets), self.bank.time_constants_s, self.bank.delay_ticks
        )
        return np.column_stack([states @ self.mixtures.T, states]), rises_k

    def select_sets(self, rows: Matrix) -> list[int]:
        """Return the number of sets on each input; by default, fewer if `rows` is short."""
        structure, input_count = self.options.structure, rows.shape[1]
        choices = [DEFAULT_SETS[structure], *(REDUCED_SETS if structure == "memory" else ())]
        max_rule_count = len(rows) / (MIN_ROWS_PER_PARAMETER * (input_count + 1))
        default = next((c for c in choices if c[0] * c[1] <= max_rule_count), choices[-1])
        return [*(self.options.sets or default), *[0] * (input_count - 2)]

    def tune_hyperparameters(
        self, fitted: Sequence[Dataset], held_out: Sequence[Dataset]
    ) -> tuple[Training, Callable[[Sequence[Dataset]], AnfisModel]]:
        """Return the training whose shrinkage and epoch minimise the error on `held_out`.

        Also return a function that repeats that training on other datasets, up to the first epoch
        whose error was adequate.
        """
        options, table = self.options, self.build_table(fitted)
        sets = self.select_sets(table[0])

        def compute_score(anfis: Anfis) -> float:
            return compute_rms(compute_residuals(build_model(self.fields, anfis), held_out))

        def run_training(table: tuple[Matrix, Array], **keywords: Any) -> Training:
            return train_anfis(*table, sets, **keywords)

        scores = {
            s: run_training(table, shrinkage=s, epochs=1, held_out=compute_score).held_out_errors[0]
            for s in SHRINKAGES
        }
        min_score = min(scores.values())
        shrinkages = [s for s, score in scores.items() if score <= 1.1 * min_score][:2]
        if scores[SHRINKAGES[0]] <= 1.002 * min_score + 1e-4 * self.fields["rise_range_k"][1]:
            shrinkages = [SHRINKAGES[0]]  # the global linear fit is adequate
        keywords = {"epochs": options.epochs, "on_epoch": options.on_epoch}
        trainings = {
            s: run_training(table, shrinkage=s, held_out=compute_score, **keywords)
            for s in shrinkages
        }
        shrinkage = min(trainings, key=lambda s: min(trainings[s].held_out_errors))
        training = trainings[shrinkage]
        errors_k = np.array(training.held_out_errors)
        epochs = 1 + int(np.argmax(errors_k <= ADEQUATE_ERROR_RATIO * errors_k.min()))

        def refit_model(datasets: Sequence[Dataset]) -> AnfisModel:
            table = self.build_table(datasets)
            anfis = run_training(table, shrinkage=shrinkage, epochs=epochs).model
            return build_model(self.fields, anfis)

        return training, refit_model
