"""The commands `train`, `calibrate`, `validate` and `plan`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .log_options import reads_logs, translate_parameter_names
from .options import (
    Force,
    OutputDirectory,
    Overrides,
    Plugins,
    Report,
    ScenarioName,
    parse_integers,
    parse_overrides,
    reject_options,
    select_given,
)
lazy from ...fuzzy.fis import format_fis
lazy from ...identification.calibration import calibrate
lazy from ...identification.planning import plan
lazy from ...identification.sources import is_scenario
lazy from ...identification.track_calibration import TrackCalibration
lazy from ...identification.training import train
lazy from ...identification.validation import validate
lazy from ..outputs import calibration as calibration_output
lazy from ..outputs import track_calibration as track_output
lazy from ..outputs import training as training_output
lazy from ..outputs import validation as validation_output
lazy from .context import (
    open_command,
    open_result_directory,
    reserve_output_file,
    save_report,
    show_progress,
    write_scenario,
)

PARAMETERS = ("sets", "steps", "step_s", "max_power_w", "spot_doubt_mm", "tolerance_k")
MODEL_HELP = "A model file, a bundled model (standard or paper), or a scenario."


class Structure(StrEnum):
    MEMORY = "memory"
    PAPER = "paper"


@reads_logs
def train_model(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="One scenario, or logs.")],
    out: Annotated[Path, Option(metavar="MODEL.json", help="The model file to write.")],
    structure: Annotated[
        Structure, Option(help="Model structure: with a thermal memory, or as in the paper.")
    ] = Structure.MEMORY,
    sets: Annotated[
        str | None,
        Option(metavar="N,M", help="Fuzzy sets on each input. Default: up to 7,3; paper: 5,5."),
    ] = None,
    epochs: Annotated[int, Option(min=1, max=100_000, help="Maximum number of epochs.")] = 80,
    steps: Annotated[
        int | None, Option(help="Number of power steps to simulate for a scenario. Default: 300.")
    ] = None,
    step_s: Annotated[
        float | None, Option(min=0, max=1e6, help="Duration of each simulated step, s. Default: 3.")
    ] = None,
    readings: Annotated[
        bool, Option("--readings", help="Add the pyrometer's noise to a scenario's temperatures.")
    ] = False,
    fis: Annotated[
        Path | None,
        Option(metavar="FILE.fis", help="Also write the fuzzy system, in MATLAB's format."),
    ] = None,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
    **log_options: Any,
) -> None:
    """Fit a model, from one linear lag to an ANFIS, to logs or a scenario's plant."""
    scenario_options = select_given(steps=steps, step_s=step_s, readings=readings or None)
    if not any(map(is_scenario, sources)):
        reject_options("when training on logs", set=overrides or None, **scenario_options)
    with translate_parameter_names(PARAMETERS), open_command(force, sources, plugins) as outputs:
        reserve_output_file(outputs, out, ".json")
        if fis:
            reserve_output_file(outputs, fis, ".fis", "--fis")
        with show_progress("Training", epochs) as update_progress:
            result = train(
                sources,
                parse_overrides(overrides),
                structure=structure.value,
                sets=parse_integers(sets, "--sets", "5,5"),
                epochs=epochs,
                on_epoch=lambda epoch, error_k: update_progress(epoch, f"{error_k:.3g} K"),
                **scenario_options,
                **log_options,
            )
        outputs.write_text(out, result.model.text())
        print(training_output.format_summary(result), f"Model: {out}", sep="\n")
        if fis:
            outputs.write_text(fis, format_fis(result.model.system))
        if report:
            save_report(result, training_output, out, "training")


@reads_logs
def calibrate_plant(
    logs: Annotated[
        list[Path],
        Argument(
            metavar="LOG...",
            help="Logs of time, power and temperature, or one table of tracks and their depths.",
        ),
    ],
    scenario: Annotated[
        str, Option(metavar="FILE", help="A scenario with the material, the beam and the feed.")
    ],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The scenario to write.")],
    spot_doubt_mm: Annotated[
        float | None,
        Option(
            help="Standard deviation of the viewing spot's position, mm. "
            "Default: 0 if the scenario gives the position, else 5% of the beam's length."
        ),
    ] = None,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
    **log_options: Any,
) -> None:
    """Fit a scenario's physical plant to logs or to sections, and write the fitted scenario."""
    with (
        translate_parameter_names(PARAMETERS),
        open_command(force, [*logs, scenario], plugins) as outputs,
    ):
        reserve_output_file(outputs, out, ".toml")
        result = calibrate(
            logs, scenario, parse_overrides(overrides), spot_doubt_mm=spot_doubt_mm, **log_options
        )
        write_scenario(outputs, out, result.scenario)
        module: Any = track_output if isinstance(result, TrackCalibration) else calibration_output
        print(module.format_summary(result), f"Scenario: {out}", sep="\n")
        if report:
            save_report(result, module, out, "calibration")


@reads_logs
def validate_model(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    source: Annotated[str, Argument(metavar="SOURCE", help="A log, or a scenario.")],
    out: OutputDirectory = None,
    tolerance_k: Annotated[
        float | None, Option(help="Exit with status 1 if the rms error exceeds this, K.")
    ] = None,
    overrides: Overrides = None,
    report: Report = True,
    plugins: Plugins = None,
    force: Force = False,
    **log_options: Any,
) -> None:
    """Simulate a model in open loop against a log or a scenario, and measure its error."""
    name = f"validate-{Path(source).stem}"
    file_names = validation_output.DATA_FILES, validation_output.PLOT_FILES
    with (
        translate_parameter_names(PARAMETERS),
        open_command(force, [model, source], plugins) as outputs,
        open_result_directory(outputs, out, name, report, *file_names) as directory,
    ):
        result = validate(
            model, source, parse_overrides(overrides), tolerance_k=tolerance_k, **log_options
        )
        directory.save_and_print(result, validation_output)
    raise typer.Exit(0 if result.passed else 1)


def plan_test(
    scenario: ScenarioName,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table of time and power to write.")],
    steps: Annotated[int, Option(help="Number of long steps; a short step follows each.")] = 12,
    max_power_w: Annotated[
        float | None,
        Option(help="Power of the highest step, W. Default: above the set-point, below melting."),
    ] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
    force: Force = False,
) -> None:
    """Write a power-step schedule to run on the machine, for identification."""
    with translate_parameter_names(PARAMETERS), open_command(force, [scenario], plugins) as outputs:
        reserve_output_file(outputs, out, ".csv")
        schedule = plan(scenario, parse_overrides(overrides), steps=steps, max_power_w=max_power_w)
        outputs.write_text(out, schedule.format_csv())
    track = f" and {schedule.track_mm:.0f} mm of track" if schedule.track_mm else ""
    print(
        f"Wrote {out}. Hold each power until the next row. It takes {schedule.power_w[-1][0]:g} s"
        f"{track}, and the model predicts a maximum of {schedule.highest_c:.0f} °C. "
        "Log time, power and the unfiltered temperature.",
        *(f"Warning: {warning}" for warning in schedule.warnings),
        sep="\n",
    )
