"""Beam profilers' matrices."""

import numpy as np
import pytest

import laserloop
from laserloop.dataio.matrices import read_matrix

VALUES = np.array(
    [
        [0, 1.5, 4, 2, 0.5, 0],
        [1, 20, 1250.25, 30, 4, 1],
        [2, 40, 900, 75.5, 9, 0],
        [0.5, 7, 33, 12, 2, 0],
        [0, 1, 2.5, 1, 0, 0],
    ]
)


def format_rows(separator=",", labels=("",) * 5, values=VALUES):
    pairs = zip(labels, values, strict=True)
    return "".join(label + separator.join(f"{v:g}" for v in row) + "\n" for label, row in pairs)


Y_LABELS = [f"{y:g}," for y in np.linspace(-0.4, 0.4, 5)]
X_LABELS = "-0.5,-0.3,-0.1,0.1,0.3,0.5\n"
EXPORTS = {
    "plain": format_rows(),
    "header": "Profiler 9.1\nPixels,6,5\nPixel size [µm],5.5\n\n"
    + format_rows()
    + "\nTotal,2409\n",
    "numeric header": "6 5\n" + format_rows("   "),
    "decimal comma": "Datum;08.01.2027;;\n"
    + format_rows(";").replace(".", ",").replace("\n", ";\r\n"),
    "total": "y/x," + X_LABELS + format_rows(labels=Y_LABELS) + "Total,3,69,2190,120,15,1\n",
    "padded": format_rows(", "),
    "labels": "\tX0\tX1\tX2\tX3\tX4\tX5\n" + format_rows("\t", [f"Y{i}\t" for i in range(5)]),
    "indices": "0,1,2,3,4,5\n" + format_rows(),
    "coordinates": "y/x," + X_LABELS + format_rows(labels=Y_LABELS),
    "descending y": "0," + X_LABELS + format_rows(labels=Y_LABELS[::-1], values=VALUES[::-1]),
    "no corner": X_LABELS + format_rows(labels=Y_LABELS),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export_gives_same_matrix(name, tmp_path):
    (path := tmp_path / "profile.csv").write_bytes(EXPORTS[name].encode("cp1252"))
    assert read_matrix(path).values.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "row 1 is empty"),
        ("no data\nat all", "rows 1 to 2 have no row of numbers"),
        ("title\n\n1,2,3\n4,-5,6\n", "row 4, column 2: the irradiance -5 is negative"),
        ("1,2,3\n4,x,6\n", "row 2, column 2: expected a number, got 'x'"),
        ("1,2,3\n4,,6\n", "row 2, column 2 is empty"),
        ("NaN" + format_rows()[1:], "row 1, column 1 is empty"),
        ("1,2,3\n4,5,6\n7,8\n", "row 3 has 2 cells"),
        ("1,2\n4,5,6\n7,8,9\n", "row 1 has 2 cells"),
        ("5;1,234\n7;987\n", "row 1, column 2: '1,234' can be read with a decimal mark or"),
        ("," + X_LABELS + format_rows(labels=["0,", "1,", "3,", "2,", "4,"]), "row 5: the coord"),
        ("," + X_LABELS + format_rows(labels=Y_LABELS), "0.2 apart, but pixel_mm is 0.5"),
        ("".join(f"{i % 5},{i // 5},7\n" for i in range(25)), "row 1 starts a list of x, y"),
        ("1,2\n" * 6000, "row 4097: the matrix has 6,000 rows"),
        ("1," * 5000, "row 1: the matrix has 5,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_is_rejected_with_row_number(text, message, tmp_path):
    (path := tmp_path / "profile.csv").write_text(text)
    with pytest.raises(laserloop.InputError, match=f"profile.csv: .*{message}"):
        laserloop.load({"plant": {"beam": {"shape": "measured", "file": path, "pixel_mm": 0.5}}})
