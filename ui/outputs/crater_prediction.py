"""Terminal output and CSV table of a crater prediction."""

from pathlib import Path

from ...crater import CraterModel, Prediction
from ...crater.craters import OUTPUTS
from ...dataio.writing import write_csv
from ..tables import Section, format_text_page
from .crater_formatting import (
    MAX_PRINTED_ROWS,
    OUTPUT_LABELS,
    build_source_column,
    format_energy,
    format_number,
    format_training_source,
)


def format_summary(
    model: CraterModel, prediction: Prediction, notes: list[str], *, all_rows: bool
) -> str:
    """Describe one target in sentences, or several in a table, truncated unless `all_rows`."""
    model_description = (
        f"The model was trained on {format_training_source(model)}. The mean cross-validated "
        f"error of its energy is {model.cross_validated.mean_pct['energy_uj']:.3g}%."
    )
    if len(model.network.outputs) == 1:
        model_description += " It has no variances."
    target_count = len(prediction.verdict)
    if target_count == 1:
        lines = [*_format_single_target(model, prediction), model_description]
        return format_text_page(lines, notes, [])
    ok_count, impossible_count, outside_count = (
        (prediction.verdict == verdict).sum() for verdict in ("ok", "impossible", "outside")
    )
    counts = (
        f"{target_count:,} targets: {ok_count:,} ok, {impossible_count:,} impossible "
        f"(no energy gives both sizes), {outside_count:,} outside the data."
    )
    if ok_count < target_count:
        counts += " Each energy is that of the nearest feasible crater."
    row_count = target_count if all_rows else min(target_count, MAX_PRINTED_ROWS)
    table = _build_section(model, prediction, row_count).format_lines(row_count)
    if row_count < target_count:
        table.append(f"  and {target_count - row_count} more")
    summary = format_text_page([counts, model_description], notes, [])
    return summary + format_text_page(table, [], [])


def _build_section(model: CraterModel, prediction: Prediction, row_count: int) -> Section:
    def format_size(depth_um: float, diameter_um: float) -> str:
        return f"{format_number(depth_um)} × {format_number(diameter_um)}"

    variance_names = model.network.outputs[1:]
    rows: list[tuple[str, ...]] = [
        (
            format_size(prediction.depth_um[index], prediction.diameter_um[index]),
            str(verdict),
            format_size(prediction.nearest_depth_um[index], prediction.nearest_diameter_um[index]),
            format_energy(prediction.energy_uj[index]),
            *(format_number(getattr(prediction, name)[index]) for name in variance_names),
        )
        for index, verdict in enumerate(prediction.verdict[:row_count])
    ]
    variance_labels = (OUTPUT_LABELS[name].capitalize() for name in variance_names)
    title = "Depth × diameter in µm" + ", variances in µm²" * bool(variance_names)
    return Section(title, ("Target", "Verdict", "Nearest", "Energy", *variance_labels), rows)


def _format_single_target(model: CraterModel, prediction: Prediction) -> list[str]:
    def format_size(depth_um: float, diameter_um: float) -> str:
        return f"{format_number(depth_um)} µm deep and {format_number(diameter_um)} µm across"

    target_um = prediction.depth_um[0], prediction.diameter_um[0]
    nearest_um = prediction.nearest_depth_um[0], prediction.nearest_diameter_um[0]
    target, nearest = f"A crater {format_size(*target_um)}", format_size(*nearest_um)
    alternative = f"The nearest feasible crater is {nearest}. For that crater:"
    error_pct = 100 * max(abs(a / b - 1) for a, b in zip(nearest_um, target_um, strict=True))
    data_range = (
        f"{format_size(*model.reach.smallest_um)} to {format_size(*model.reach.largest_um)}"
    )
    lines = {
        "ok": [f"{target} is feasible, to within {error_pct:.1f}% (expect {nearest})."],
        "impossible": [f"{target} is not feasible: no energy gives both sizes.", alternative],
        "outside": [f"{target} is outside the data, which range from {data_range}.", alternative],
    }[str(prediction.verdict[0])]
    lines.append(f"  Pulse energy: {format_energy(prediction.energy_uj[0])}")
    for name in model.network.outputs[1:]:
        variance = getattr(prediction, name)[0]
        lines.append(
            f"  {OUTPUT_LABELS[name].capitalize()}: {format_number(variance)} µm² "
            f"(standard deviation {format_number(variance**0.5)} µm)"
        )
    return lines


def write_table(model: CraterModel, prediction: Prediction, path: Path) -> None:
    absent_names = set(OUTPUTS) - set(model.network.outputs)
    columns = {
        name: values for name, values in vars(prediction).items() if name not in absent_names
    }
    write_csv(path, columns | build_source_column(model.simulated, len(prediction.verdict)))
