"""Reading crater tables, and grouping craters by energy."""

import statistics

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laserloop import InputError, crater


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, reader=crater.read_craters, **options):
        (tmp_path / "t.csv").write_text(text.replace("|", "\n"), encoding="utf-8")
        return reader(tmp_path / "t.csv", **options)

    return write_and_read


readings = st.integers(1, 10_000).map(lambda n: n / 8)
batches = st.lists(
    st.tuples(st.integers(1, 3), st.lists(st.tuples(readings, readings), min_size=1, max_size=4)),
    min_size=1,
    max_size=6,
)


def compute_statistics(sizes):
    """Return the two means and the two variances, computed by the standard library."""
    columns = list(zip(*sizes, strict=True))
    variances = [statistics.variance(c) if len(c) > 1 else np.nan for c in columns]
    return [*map(statistics.mean, columns), *variances]


@given(batches)
def test_single_craters_and_pooled_means_give_the_statistics_of_all_the_craters(batches):
    singles = [(energy, *size) for energy, batch in batches for size in batch]
    means = [(energy, *compute_statistics(batch), len(batch)) for energy, batch in batches]
    energies = sorted({energy for energy, _ in batches})
    expected = np.array(
        [compute_statistics([row[1:] for row in singles if row[0] == e]) for e in energies]
    )
    for rows in (singles, means):
        craters = crater.group_by_energy(*np.array(rows).T)
        assert craters.energy_uj.tolist() == energies
        actual = np.hstack([craters.size_um, craters.variance_um2])
        assert actual == pytest.approx(expected, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        "energy_uj,depth_um,diameter_um|2500,1.5,40",
        "Diameter (mm),Pulse energy [mJ],Crater depth (nm)|0.04,2.5,1500",
        "Energy,Depth,Width|2.5 mJ,1500 nm,0.04 mm",
        "Energy in mJ|Energy,Depth,Width|2.5,1.5,40",
        "Sample,Energy (mJ),Depth,Width|A,2.5,1.5,40|Total,2.5,3,80",
        "Energy (m J),depth,diameter|2.5,1.5,40",
        "Energie / J;Tiefe / µm;Durchmesser / µm|0,0025;1,5;40",
        "Energy,Depth,Width|mJ,um,mm|2.5,1.5,0.04",
        "Energy (mJ/pulse),DepthNm,Diameter in millimetres|2.5,1500,0.04",
        "E (mJ),Beam diameter (µm),Pulse width (ns),Max depth,Mean depth,Dia|2.5,9,8,7,1.5,40",
        "power_kW,spot_mm,pulse duration (us),case_depth_um,width_um|0.5,1,5,1.5,40",
    ],
)
def test_columns_are_selected_by_name_in_any_unit(read_text, text):
    craters = read_text(text)
    assert [*craters.energy_uj, *craters.size_um[0]] == pytest.approx([2500, 1.5, 40])


@pytest.mark.parametrize(
    "text",
    [
        "energy_uj,depth_um,diameter_um,depth_variance_um2,diameter_variance_um2|5,2,40,0.25,4",
        "energy,mean depth (nm),variance of depth,mean diameter,Var(diameter)|5,2000,250000,40,4",
        "energy,depth (µm),depth SD (nm),diameter (mm),diameter_std|5,2,500,0.04,0.002",
        "energy,depth (µm),SD,diameter (µm),Std. dev. (nm)|5,2,0.5,40,2000",
        "energy,depth_um_mean,depth_um_std,diameter_mm_mean,diameter_mm_var|5,2,0.5,0.04,4e-6",
        "energy,depth,diameter|5,1.5,38|5,2,40|5,2.5,42",
    ],
)
def test_deviations_are_read_as_variances(read_text, text):
    craters = read_text(text)
    assert [*craters.size_um[0], *craters.variance_um2[0]] == pytest.approx([2, 40, 0.25, 4])


def test_material_option_selects_a_block_of_workbook_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Material", "Energy (mJ)", "Depth (µm)", "Diameter (µm)"],
        ["Brass", 1, 2, 30],
        [None, 2, 3, 40],
        ["Steel", 1, 5, 60],
        [None, 2, 7, 80],
    ):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    craters = crater.read_craters(tmp_path / "t.xlsx", material="steel")
    assert craters.size_um.tolist() == [[5, 60], [7, 80]]
    assert craters.origin == "t.xlsx (Steel)"


def test_notes_report_assumed_units_and_excluded_rows(read_text):
    craters = read_text("a,z_nm,b|1,2000,3|2,,4|3,4000,5", energy=1, depth="z_nm", diameter="3")
    assert craters.size_um.tolist() == [[2, 3], [4, 5]]
    assert "No unit is declared for column 1 ('a'): µJ is assumed." in craters.notes
    assert "1 of 3 rows (line 3)" in craters.notes[-1]


def test_material_matches_ignore_case_and_unicode_form(read_text):
    text = "material,energy,depth,width|Tr\u00e8s,1,2,3|TRE\u0300S,2,3,4|Cu,3,4,5"
    assert len(read_text(text, material="tre\u0300s")) == 2


def test_one_energy_from_two_products_is_one_group(read_text):
    craters = read_text("power_w,time_s,depth,width|3,0.1,1,2|1,0.3,2,4")
    assert craters.repeats.tolist() == [2]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("energy,depth|1,2", {}, "which column is the diameter; name one column diameter_um"),
        ("energy,diameter_um|1,2", {}, "which column is the depth"),
        ("1,2,3|4,5,6", {}, "select it with `energy`"),
        ("avg power,pulse duration,depth,width|1,2,3,4", {}, "which column is the energy"),
        (
            "energy,depth,width|1,2,3|2,-4,5",
            {},
            r"line 3: the depth in column 2 .* negative \(-4\)",
        ),
        ("energy,depth,width|1,2,3|2,4,1e99", {}, "line 3: .* outside 1e-15 to 1e"),
        ("energy,depth,width|1,2,3|2,deep,5|3,4,5", {}, "line 3: 'deep' .* is not a number"),
        ("energy,depth,width|0,2,3", {}, "line 2: a crater cannot come from zero energy"),
        ("energy (J/cm2),depth,width|1,2,3", {}, "'J/cm2', which does not give the energy"),
        ("laser_power_W,depth,width|1,2,3", {"energy": 1}, "'W', which does not give the energy"),
        ("energy [calories],depth,width|1,2,3", {}, "'calories', which does not give the energy"),
        ("energy,depth,width|mJ,furlongs,um|1,2,3", {}, "'furlongs', which does not give the"),
        ("energy,depth_uj,width|1,2,3", {}, "'uj', which does not give the depth"),
        ("energy,depth,width_px|1,2,3", {}, "'px', which does not give the diameter"),
        ("energy,depth,width|1,2,3", {"depth": 3}, "cannot be both the depth and the diameter"),
        ("energy,depth,width,depth sd,n|1,2,3,1,2.5", {}, "repeats must be 1, 2, 3"),
        ("energy,depth,width,depth sd,depth std|1,2,3,1,2", {}, "both give the depth's standard"),
        ("energy,depth,width,material|1,2,3,Cu|1,2,3,Ti", {}, "2 materials .* `material`"),
        ("energy,depth,width,material|1,2,3,copper", {"material": "coper"}, "did you mean copper"),
        ("energy,depth,width|1,2,3", {"material": "Cu"}, "no column named material"),
        ("depth,width|1,2|3,", {"reader": crater.read_targets}, "line 3: the diameter .* missing"),
        ("depth,width|0,2", {"reader": crater.read_targets}, "line 2: the depth .* is zero"),
    ],
)
def test_invalid_table_raises_error_with_cause(read_text, text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(text, **options)
