"""Files that an earlier release wrote load completely, and reproduce their stored results."""

import csv
import json
import tomllib
from pathlib import Path

import polars as pl
import pytest

import laserloop
from laserloop.dataio.tracks import read_tracks

STORED = Path(__file__).parents[1] / "stored" / "format-1"
RELEASE_0_2 = STORED.with_name("release-0.2")
UPGRADE_STEP = {"plant.material.average_to_c": 1100}
"""The changelog's step to keep the material properties of 0.1.0. A summary.json has it already."""


def flatten_values(data, path=()):
    if not isinstance(data, dict | list):
        return {path: data}
    if not data:
        return {path: "empty"}
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return {
        k: leaf for key, value in items for k, leaf in flatten_values(value, (*path, key)).items()
    }


def assert_contains(actual, stored):
    """A later release may add keys, but must keep every stored one and its value."""
    actual, stored = flatten_values(actual), flatten_values(stored)
    for path, value in stored.items():
        if isinstance(value, float):
            value = pytest.approx(value, rel=1e-6, abs=1e-6, nan_ok=True)
        assert actual.get(path, "missing") == value, path


def assert_has_columns(actual, name):
    with (STORED / name).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for key in rows[0]:
        convert = str if key in ("case", "error") else float
        assert len(actual[key]) == len(rows)
        assert_contains({key: list(actual[key])}, {key: [convert(row[key]) for row in rows]})


def read_stored_json(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


@pytest.mark.parametrize("source", ["scenario.toml", "run/summary.json"])
def test_scenario_and_summary_reproduce_stored_result(source):
    """The summary repeats every key of the scenario, so this shows that all were read."""
    result, stored = (
        laserloop.run(STORED / source, UPGRADE_STEP),
        read_stored_json("run/summary.json"),
    )
    del stored["version"]
    # Planck's law replaces Wien's limit in this estimate.
    signal_fraction = stored["alarms"][0].pop("signal_fraction")
    assert result.summary["alarms"][0]["signal_fraction"] == pytest.approx(signal_fraction, 2e-3)
    # The causes are now sorted by probability.
    assert set(result.summary["alarms"][0]["causes"]) == set(stored["alarms"][0].pop("causes"))
    assert_contains(result.summary, stored)
    assert_has_columns(result.trace, "run/trace.csv")


def test_trace_reads_as_log():
    log = laserloop.read_log(STORED / "run/trace.csv")
    rows = list(csv.DictReader((STORED / "run/trace.csv").read_text().splitlines()))
    for values, key in ((log.power_w, "command_w"), (log.temperature_c, "measured_c")):
        assert values.tolist() == [float(row[key]) for row in rows]


@pytest.mark.parametrize("structure", ["memory", "paper"])
def test_model_loads_completely_and_predicts_stored_temperatures(structure):
    model = laserloop.load_model(STORED / f"{structure}.json")
    assert model.structure == structure
    assert_contains(json.loads(model.text()), read_stored_json(f"{structure}.json"))
    validation = laserloop.validate(model, STORED / "run/trace.csv")
    assert_has_columns(validation.trace, f"{structure}/trace.csv")


def test_model_with_power_curve_predicts_stored_temperatures():
    directory = STORED.with_name("format-2")
    validation = laserloop.validate(directory / "actuator.json", directory / "trace.csv")
    stored_c = pl.read_csv(directory / "trace.csv")["model_c"].to_numpy()
    assert validation.trace["model_c"] == pytest.approx(stored_c, abs=1e-6)


@pytest.mark.parametrize("name", ["shaft.toml", "fitted.toml", "recipe/recipe.toml"])
def test_scenario_of_release_0_2_keeps_every_value(name):
    stored = tomllib.loads((RELEASE_0_2 / name).read_text(encoding="utf-8"))
    assert_contains(laserloop.load(RELEASE_0_2 / name).dump_non_defaults(), stored)


@pytest.mark.parametrize("source", ["scenario.toml", "run/summary.json"])
def test_program_and_beam_profile_reproduce_stored_trace(source):
    result = laserloop.run(RELEASE_0_2 / source)
    stored = json.loads((RELEASE_0_2 / "run/summary.json").read_text(encoding="utf-8"))
    assert_contains(result.summary["scenario"], stored["scenario"])
    assert set(stored) <= set(result.summary)
    for column in pl.read_csv(RELEASE_0_2 / "run/trace.csv"):
        assert result.trace[column.name] == pytest.approx(column.to_numpy(), abs=1e-3), column.name


def test_program_of_recipe_equals_that_of_its_scenario():
    scenario = laserloop.load(RELEASE_0_2 / "recipe/recipe.toml")
    program = {"file": str(RELEASE_0_2 / "recipe/program.csv")}
    assert laserloop.load({"program": program}).program == scenario.program


def test_model_with_learned_error_keeps_every_value():
    stored = json.loads((RELEASE_0_2 / "model.json").read_text(encoding="utf-8"))
    assert json.loads(laserloop.load_model(RELEASE_0_2 / "model.json").text()) == stored
    assert "learned_error" in stored


def test_table_of_tracks_keeps_every_value():
    table = read_tracks(RELEASE_0_2 / "tracks.csv")
    for column in pl.read_csv(RELEASE_0_2 / "tracks.csv").drop("melted"):
        assert getattr(table, column.name).tolist() == column.to_list()
    assert table.is_melted.tolist() == [False, False, False, True]


def test_manifest_lets_a_new_result_replace_the_stored_one(tmp_path):
    directory = (RELEASE_0_2 / "run").copy_into(tmp_path)
    laserloop.save(laserloop.run({"duration_s": 0.1}), directory, report=False)
    assert len(pl.read_csv(directory / "trace.csv")) == 11


def test_study_reproduces_stored_table():
    changes = {f"set.{key}": value for key, value in UPGRADE_STEP.items()}
    table = laserloop.study(STORED / "study.toml", changes, workers=1).table
    assert_has_columns(table, "study/results.csv")
