"""The commands `crater simulate`, `train` and `predict`."""

import csv
import shlex
import shutil
from pathlib import Path

import pytest

from laserloop import crater

STORED = Path(__file__).parents[1] / "stored" / "crater-1.json"
ROWS = ["1,2,20", "2,4,29", "3,5,33", "5,6.5,38", "8,8,42", "12,9,45"]


def write_lines(name, *lines):
    Path(name).write_text("\n".join(lines), encoding="utf-8")


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))


def test_simulated_label_propagates_from_table_to_predictions(cli):
    material_options = "--material", "titanium", "--material", "Stainless Steel"
    simulation = cli(
        "crater", "simulate", *material_options, "--energies", 6, "--repeats", 9, "--out", "c.csv"
    )
    assert "simulated, not measured: 108" in simulation.out
    assert {row["source"] for row in read_rows("c.csv")} == {"simulated"}
    assert "Simulated means for titanium" in Path("c-simulation/report.html").read_text("utf-8")

    options = "--material", "titanium", "--hidden", "4,3", "--epochs", 500, "--seed", 5
    assert "simulated craters" in cli("crater", "train", "c.csv", *options, "--out", "m.json").out
    direct = crater.simulate("titanium", energies=6, repeats=9)
    expected = crater.train(direct, hidden=[4, 3], epochs=500, seed=5).model
    assert crater.load_model("m.json").network == expected.network
    page = Path("m-training/report.html").read_text("utf-8")
    assert "on simulated craters" in page
    assert page.count("data:image/png") == 3
    assert len(read_rows("m-training/training.csv")) == 500

    write_lines("t.csv", "Depth (nm);Diameter (µm)", "50;30", "30;38", "900;30")
    completed = cli("crater", "predict", "m.json", "t.csv", "--out", "a.csv")
    assert "3 targets: 1 ok, 1 impossible" in completed.out
    assert [(row["depth_um"], row["verdict"], row["source"]) for row in read_rows("a.csv")] == [
        ("0.05", "ok", "simulated"),
        ("0.03", "impossible", "simulated"),
        ("0.9", "outside", "simulated"),
    ]


def test_table_without_repeats_warns_and_its_text_is_escaped(cli):
    name = "<b>$\\x$</b>"
    write_lines(
        "c.csv", "energy_mj,depth_um,diameter_um,material", *(f"{row},{name}" for row in ROWS)
    )
    completed = cli("crater", "train", "c.csv", "--epochs", 2000, "--out", "m.json")
    assert "no variances" in completed.out
    assert "leaving out one energy at a time" in completed.out
    page = Path("m-training/report.html").read_text("utf-8")
    assert "&lt;b&gt;$\\x$" in page
    assert "<b>" not in page
    assert "simulated" not in page
    completed = cli(
        "crater", "predict", "m.json", "--depth-um", 5, "--diameter-um", 33, "--out", "a.csv"
    )
    assert "It has no variances." in completed.out
    (row,) = read_rows("a.csv")
    assert float(row["energy_uj"]) == pytest.approx(3000, rel=0.05)
    assert not {"depth_variance_um2", "source"} & set(row)


@pytest.mark.parametrize(
    ("depth_um", "diameter_um", "expected_text"),
    [
        (0.08, 30, "is feasible, to within"),
        (0.05, 35, "is not feasible: no energy gives both sizes.\nThe nearest feasible crater is"),
        (5, 35, "is outside the data"),
    ],
)
def test_single_target_is_described_in_sentences(cli, depth_um, diameter_um, expected_text):
    completed = cli(
        "crater", "predict", STORED, "--depth-um", depth_um, "--diameter-um", diameter_um
    )
    energy_uj = crater.load_model(STORED).predict(depth_um, diameter_um).energy_uj[0]
    assert expected_text in completed.out
    assert f"Pulse energy: {energy_uj:.4g} µJ" in completed.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train few.csv --out m.json", "too few rows: training needs craters at 5 or more"),
        ("train same.csv --out m.json", "every crater has the same size"),
        ("train negative.csv --out m.json", "line 8: the depth in column 2 ('depth') is negative"),
        ("train t.csv --out m.json", "cannot tell which column is the energy"),
        ("train c.csv --out m.json --rate 5", "training diverged"),
        ("train c.csv --out m.json --momentum 1", "--momentum: should be less than 1"),
        ("train c.csv --out m.json --hidden 8,x", "expected integers"),
        ("train c.csv --out m.json --hidden 1000,1000", "use fewer neurons or fewer epochs"),
        ("train c.csv --out c.csv", "ending in .json"),
        ("predict m.json", "give either --depth-um and --diameter-um, or a TABLE"),
        ("predict m.json --depth-um -1 --diameter-um 3", "--depth-um is negative"),
        ("predict m.json --depth-um 1 --diameter-um inf", "--diameter-um is outside 1e-15 to 1e"),
        ("predict m.json t.csv --tolerance-pct 0", "--tolerance-pct is zero"),
        ("predict m.json t.csv --out t.csv", "t.csv: is both an input and an output"),
        ("predict c.csv t.csv", "not a whole model file"),
        ("simulate --out new.csv --material coper", "did you mean copper?"),
        ("simulate --out new.csv --repeats 1000000", "over 2,000,000 pulses"),
        ("simulate --out new.csv --energy-uj -3", "--energy-uj is negative"),
        ("simulate --out c.csv", "c.csv: exists and is not a recorded output"),
        ("predict m.json t.csv --out c.csv", "c.csv: exists and is not a recorded output"),
        ("train c.csv --out notes.json", "notes.json: exists and is not a recorded output"),
    ],
)
def test_invalid_input_names_its_cause_and_changes_no_file(cli, command, message):
    header = "energy,depth,diameter"
    write_lines("c.csv", header, *ROWS)
    write_lines("few.csv", header, *ROWS[:4], *ROWS[:4])
    write_lines("same.csv", header, *(f"{energy},1,2" for energy in range(1, 7)))
    write_lines("negative.csv", header, *ROWS, "20,-1,50")
    write_lines("t.csv", "depth,diameter", "1,2")
    write_lines("notes.json", "{}")
    shutil.copy(STORED, "m.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    completed = cli("crater", *shlex.split(command))
    assert completed.status == 2
    assert message in completed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "command",
    [
        "simulate --energies 5 --repeats 2 --no-report --out out.csv",
        "train c.csv --epochs 10 --no-report --out out.json",
        "predict m.json --depth-um 0.08 --diameter-um 30 --out out.csv",
    ],
)
def test_force_overwrites_and_rerun_needs_no_force(cli, command):
    write_lines("c.csv", "energy,depth,diameter", *ROWS)
    shutil.copy(STORED, "m.json")
    arguments = command.split()
    write_lines(arguments[-1], "user data")
    assert cli("crater", *arguments, "--force").status == 0
    assert Path(arguments[-1]).read_text() != "user data"
    assert cli("crater", *arguments).status == 0
