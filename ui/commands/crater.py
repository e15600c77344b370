"""The commands `crater simulate`, `crater train` and `crater predict`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...base.errors import InputError
from .log_options import translate_parameter_names
from .options import Force, Report, parse_integers, reject_options, select_given
lazy from ... import crater
lazy from ..outputs import crater as training_output
lazy from ..outputs import crater_prediction as prediction_output
lazy from ..outputs import crater_simulation as simulation_output
lazy from .context import (
    create_output_manager,
    open_command,
    open_report_directory,
    print_note,
    reserve_output_file,
    save_report,
    show_progress,
)

app = typer.Typer(
    no_args_is_help=True,
    help="Predict the pulse energy for a crater's target depth and diameter.",
)

_TABLE_PARAMETERS = ("energy", "depth", "diameter", "material")

Column = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column's name or number. Default: detected by name."),
]


@app.command()
def simulate(
    out: Annotated[Path, Option(metavar="TABLE.csv", help="The table to write.")],
    material: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A material to simulate: stainless-steel (default), copper, titanium or niobium.",
        ),
    ] = None,
    energy_uj: Annotated[
        list[float] | None, Option(help="A pulse energy to simulate instead of a series, µJ.")
    ] = None,
    energies: Annotated[
        int | None, Option(help="Number of energies in the series. Default: 20.")
    ] = None,
    repeats: Annotated[
        int | None, Option(help="Number of pulses at each energy. Default: 200.")
    ] = None,
    radius_um: Annotated[
        float | None, Option(help="The beam's 1/e² radius, µm. Default: 15.")
    ] = None,
    seed: Annotated[int | None, Option(help="Random seed of the fluctuations. Default: 1.")] = None,
    report: Report = True,
    force: Force = False,
) -> None:
    """Write a table of simulated craters, with one row for each pulse."""
    if energy_uj:
        reject_options("with --energy-uj, which replaces the series", energies=energies)
    outputs = create_output_manager(force)
    reserve_output_file(outputs, out, ".csv")
    options = select_given(energies=energies, repeats=repeats, radius_um=radius_um, seed=seed)
    simulations = (
        crater.simulate(name, energy_uj or None, **options)
        for name in material or [crater.Ablation().material]
    )
    series = list({each.ablation.material: each for each in simulations}.values())
    with outputs.stage_files(out.parent, is_result=False) as staging_directory:
        simulation_output.write_table(series, staging_directory / out.name)
    print(simulation_output.format_summary(series), f"Table: {out}", sep="\n")
    if report:
        with open_report_directory(out, "simulation") as staging_directory:
            simulation_output.write_report(series, staging_directory)


@app.command()
def train(
    table: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="A table of energy, depth and diameter, for each crater or as means.",
        ),
    ],
    out: Annotated[Path, Option(metavar="MODEL.json", help="The model file to write.")],
    material: Annotated[
        str | None, Option(metavar="NAME", help="The material to select, if the table has several.")
    ] = None,
    energy: Column = None,
    depth: Column = None,
    diameter: Column = None,
    hidden: Annotated[
        str | None,
        Option(metavar="N,M,...", help="Number of neurons in each hidden layer. Default: 32."),
    ] = None,
    rate: Annotated[float | None, Option(help="The learning rate. Default: 0.1.")] = None,
    momentum: Annotated[
        float | None, Option(help="The momentum; the paper uses 0.1 to 0.5. Default: 0.3.")
    ] = None,
    epochs: Annotated[
        int | None, Option(help="Maximum number of epochs. Default: enough for 200,000 updates.")
    ] = None,
    target_error: Annotated[
        float | None, Option(help="The average error to stop at. Default: from the data's scatter.")
    ] = None,
    seed: Annotated[
        int | None, Option(help="Random seed of the initial weights. Default: 1.")
    ] = None,
    report: Report = True,
    force: Force = False,
) -> None:
    """Train the network on a table of craters, and cross-validate it."""
    options = select_given(
        hidden=parse_integers(hidden, "--hidden", "16,16"),
        rate=rate,
        momentum=momentum,
        epochs=epochs,
        target_error=target_error,
        seed=seed,
    )
    with translate_parameter_names(_TABLE_PARAMETERS), open_command(force, [table]) as outputs:
        reserve_output_file(outputs, out, ".json")
        craters = crater.read_craters(
            table, energy=energy, depth=depth, diameter=diameter, material=material
        )
        with show_progress("Cross-validating", None) as update_progress:
            training = crater.train(craters, on_fit=update_progress, **options)
        outputs.write_text(out, training.model.text())
    print(training_output.format_summary(training), f"Model: {out}", sep="\n")
    if report:
        save_report(training, training_output, out, "training")


@app.command()
def predict(
    model: Annotated[
        Path, Argument(metavar="MODEL.json", help="A model that `crater train` wrote.")
    ],
    table: Annotated[
        Path | None,
        Argument(metavar="[TABLE]", help="A table with a target depth and diameter in each row."),
    ] = None,
    depth_um: Annotated[float | None, Option(help="Target depth of one crater, µm.")] = None,
    diameter_um: Annotated[float | None, Option(help="Target diameter of one crater, µm.")] = None,
    depth: Column = None,
    diameter: Column = None,
    tolerance_pct: Annotated[
        float | None,
        Option(help="Tolerance of each size, %. Default: twice the scatter, and at least 2."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write the predictions to this file.")
    ] = None,
    force: Force = False,
) -> None:
    """Predict the pulse energy for target craters, or for the nearest feasible ones."""
    if table:
        reject_options("with a TABLE of targets", depth_um=depth_um, diameter_um=diameter_um)
    else:
        reject_options("without a TABLE of targets", depth=depth, diameter=diameter)
    with (
        translate_parameter_names(_TABLE_PARAMETERS),
        open_command(force, [model, table]) as outputs,
    ):
        if out:
            reserve_output_file(outputs, out, ".csv")
        elif force:
            print_note("--force has no effect without --out")
        trained_model = crater.load_model(model)
        if table:
            depths, diameters, notes = crater.read_targets(table, depth=depth, diameter=diameter)
            targets_um = depths.tolist(), diameters.tolist()
        elif depth_um is not None and diameter_um is not None:
            targets_um, notes = ([depth_um], [diameter_um]), []
        else:
            raise InputError("give either --depth-um and --diameter-um, or a TABLE of targets")
        prediction = trained_model.predict(*targets_um, tolerance_pct)
        if out:
            with outputs.stage_files(out.parent, is_result=False) as staging_directory:
                prediction_output.write_table(
                    trained_model, prediction, staging_directory / out.name
                )
    print(
        prediction_output.format_summary(trained_model, prediction, notes, all_rows=not out), end=""
    )
    if out:
        print(f"\nPredictions: {out}")
