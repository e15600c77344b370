"""Terminal output, data files and report of an ANFIS training."""

from pathlib import Path

import numpy as np

from ...base.settings import FileReference
from ...dataio.writing import write_csv
from ...identification.anfis_fit import TrainingResult, predict_temperature
from ...identification.validation import build_validation
from ...plants import AnfisSettings
from ..tables import format_text_page
from .validation import add_log_figures
lazy from ..plots.fits import plot_candidates, plot_overlay, plot_training
lazy from ..plots.surfaces import plot_model_surface
lazy from ..report import Page

MAX_PLOTTED_TICKS = 3000


def format_headline(result: TrainingResult) -> str:
    model, training = result.model, result.training
    description = result.selected or (
        f"{model.structure} structure, {len(model.consequents)} rules, {model.parameters} "
        f"parameters, epoch {training.best_epoch} of {len(training.training_errors)}"
    )
    text = (
        f"Trained on {model.trained_on}: {description}. Its open-loop error on held-out data is "
        f"{model.held_out.rms_k:.3g} K rms, with a maximum of {model.held_out.max_k:.3g} K."
    )
    if model.memory is None or len(model.memory.mixtures) > 1:
        return text
    time_constants = ", ".join(f"{value:.3g}" for value in sorted(model.memory.time_constants_s))
    return (
        f"{text} Gain: {sum(model.memory.mixtures[0]):.3g} K/W. Time constants: "
        f"{time_constants} s. Dead time: {model.delay_ticks * model.period_s:.4g} s."
    )


def format_summary(result: TrainingResult) -> str:
    return format_text_page(
        [format_headline(result), *result.notes], list(result.warnings), []
    ).rstrip()


def write_data(result: TrainingResult, directory: Path) -> None:
    training = result.training
    epochs = {
        "epoch": np.arange(1, len(training.training_errors) + 1),
        "fitted_rms_k": np.array(training.training_errors),
        "held_out_free_rms_k": np.array(training.held_out_errors),
    }
    write_csv(directory / "training.csv", epochs)


def write_report(result: TrainingResult, directory: Path) -> None:
    model, training = result.model, result.training
    page = Page(directory, "Training of a plant model", format_headline(result))
    validations = (
        build_validation("", dataset, predict_temperature(model, dataset), None)
        for dataset in result.held_out
    )
    if result.selected:
        add_log_figures(page, validations)
    else:
        trace = {name: row[:MAX_PLOTTED_TICKS] for name, row in next(validations).trace.items()}
        page.add_figure("trace.png", plot_overlay(trace), "The model on held-out data")
    if result.selected and len(result.candidates) > 1:
        figure = plot_candidates(result.candidates, result.selected)
        page.add_figure("training.png", figure, "The candidates, with the selected one in colour")
    else:
        curves = {
            "Fitted (K rms)": training.training_errors,
            "Open loop, held out (K rms)": training.held_out_errors,
        }
        page.add_figure(
            "training.png", plot_training(curves, training.best_epoch), "The training curves"
        )
    initial_state = "" if model.memory is None else ", from a steady state"
    caption = (
        f"The model's change of temperature in one tick{initial_state}. It is extrapolated "
        "where the training data has no such temperature and power"
    )
    page.add_figure("surface.png", plot_model_surface(model), caption)
    page.notes, page.warnings = list(result.notes), list(result.warnings)
    page.facts = AnfisSettings(model=FileReference(None, model)).format_description()
    page.write()
