"""The simulator, and models trained on it, against the ablation law in closed form."""

import json
import math
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import oracles
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import integrate

from laserloop import InputError, crater

STORED = Path(__file__).parents[1] / "stored"
RADIUS_UM = 15
PROPERTIES = {
    "stainless-steel": (0.160, 0.020),
    "copper": (0.353, 0.040),
    "titanium": (0.102, 0.025),
    "niobium": (0.146, 0.022),
}
NO_JITTER = {"energy_jitter": 0, "radius_jitter": 0, "surface_jitter": 0}


def compute_log_fluence_ratio(material, energy_uj):
    """Return ln(F/F_th), computed in joules and centimetres."""
    fluence = 2e-6 * np.asarray(energy_uj) / (math.pi * (RADIUS_UM * 1e-4) ** 2)
    return np.log(fluence / PROPERTIES[material][0])


def compute_sizes(material, energy_uj):
    n = compute_log_fluence_ratio(material, energy_uj)
    return np.array([PROPERTIES[material][1] * n, RADIUS_UM * np.sqrt(2 * n)])


def compute_variances(material, energy_uj):
    """Return the variances to first order in the jitters: 2% of E, 1% of w and 2% of δ."""
    n, (depth, diameter) = (
        compute_log_fluence_ratio(material, energy_uj),
        compute_sizes(material, energy_uj),
    )
    depth_variance = (0.02 / n) ** 2 + (2 * 0.01 / n) ** 2 + 0.02**2
    diameter_variance = (0.02 / (2 * n)) ** 2 + (0.01 * (1 - 1 / n)) ** 2
    return np.array([depth**2 * depth_variance, diameter**2 * diameter_variance])


@cache
def train_default_model(material):
    """Two folds save time, and the folds do not affect the model."""
    with patch.multiple("laserloop.crater.training", MAX_LEAVE_ONE_OUT_COUNT=0, FOLD_COUNT=2):
        return crater.train(crater.simulate(material))


def compute_midpoints(result):
    return np.sqrt(result.craters.energy_uj[1:] * result.craters.energy_uj[:-1])


@pytest.mark.parametrize("material", crater.MATERIALS)
def test_simulation_without_jitter_follows_ablation_law(material):
    pulses = crater.simulate(material, [0.01, 3, 30], repeats=1, **NO_JITTER)
    result = np.array([pulses.depth_um, pulses.diameter_um])
    assert result[:, 1:] == pytest.approx(compute_sizes(material, [3, 30]), rel=1e-12)
    assert [*result[:, 0], pulses.volume_um3[0]] == [0, 0, 0]


def test_volume_equals_integral_of_local_depth():
    def compute_ring_volume(r):
        return (
            2
            * math.pi
            * r
            * 0.040
            * max(compute_log_fluence_ratio("copper", 9) - 2 * (r / RADIUS_UM) ** 2, 0)
        )

    pulses = crater.simulate("copper", 9, repeats=3, **NO_JITTER)
    volume = integrate.quad(compute_ring_volume, 0, 40, points=[pulses.diameter_um[0] / 2])[0]
    assert pulses.mean_volume_um3 == pytest.approx([volume], rel=1e-9)


def test_variances_match_first_order_error_propagation():
    result = crater.simulate("copper", [3, 10, 40], repeats=50_000).group_by_energy()
    assert pytest.approx(compute_sizes("copper", [3, 10, 40]), rel=1e-3) == result.size_um.T
    assert (
        pytest.approx(compute_variances("copper", [3, 10, 40]), rel=0.02) == result.variance_um2.T
    )


@pytest.mark.parametrize("material", crater.MATERIALS)
def test_model_predicts_energy_and_variances_between_training_energies(material):
    result = train_default_model(material)
    energy_uj = compute_midpoints(result)
    targets = compute_sizes(material, energy_uj)
    prediction = result.model.predict(*targets)
    assert set(prediction.verdict) == {"ok"}
    assert np.abs(prediction.energy_uj / energy_uj - 1).mean() < 0.02
    variances = np.array([prediction.depth_variance_um2, prediction.diameter_variance_um2])
    assert variances == pytest.approx(compute_variances(material, energy_uj), rel=0.25)
    pulses = crater.simulate(material, prediction.energy_uj, repeats=2000, seed=9).group_by_energy()
    assert pytest.approx(targets, rel=0.02) == pulses.size_um.T


def test_single_craters_give_energy_without_variances():
    result = crater.train(crater.simulate("copper", energies=10, repeats=1))
    prediction = result.model.predict(*compute_sizes("copper", compute_midpoints(result)))
    error_pct = 100 * np.abs(prediction.energy_uj / compute_midpoints(result) - 1).mean()
    assert error_pct < result.model.cross_validated.mean_pct["energy_uj"] < 10
    assert np.isnan([prediction.depth_variance_um2, prediction.diameter_variance_um2]).all()
    assert "no variances" in " ".join(result.warnings)


def test_held_out_prediction_equals_model_trained_without_row():
    craters = crater.simulate("copper", energies=7, repeats=5).group_by_energy()
    result = crater.train(craters, epochs=200)
    reduced_model = crater.train(craters.select_rows(np.arange(7) != 3), epochs=200).model
    assert np.array_equal(
        result.held_out[3:4], reduced_model.network.predict_outputs(craters.size_um[3:4])
    )
    errors = 100 * np.abs(result.held_out[:, 0] / craters.energy_uj - 1)
    accuracy = result.model.cross_validated
    assert accuracy.mean_pct["energy_uj"] == pytest.approx(errors.mean())
    assert accuracy.worst_pct["energy_uj"] == pytest.approx(errors.max())


def test_linear_baseline_matches_leverage_formula_on_measured_spots():
    path = oracles.get_reference_path("data/tracks/coep_grey_iron_spot_hardening.csv")
    result, table = crater.train(path), np.genfromtxt(path, delimiter=",")[1:10]
    logs, regressors = np.log(table[:, 0] * table[:, 2] * 1e3), np.c_[table[:, 3:], np.ones(9)]
    hat = regressors @ np.linalg.pinv(regressors)
    held_out = logs - (logs - hat @ logs) / (1 - hat.diagonal())
    assert result.linear_uj == pytest.approx(np.exp(held_out), rel=1e-9)
    assert (np.diff(result.model.reach.curve_um, axis=0) >= 0).all(), "the curve is not monotonic"


def test_deep_network_trains_with_ten_folds_on_large_table():
    result = crater.train(crater.simulate(energies=30, repeats=20), hidden=[6, 5, 4], epochs=1500)
    assert [len(layer) for layer in result.model.network.layers] == [6, 5, 4, 3]
    assert result.model.cross_validated.folds == 10
    assert result.model.cross_validated.mean_pct["energy_uj"] < 5


def test_variance_with_too_few_energies_is_not_predicted():
    energy_uj = np.geomspace(3, 40, 6)
    depth_variance, diameter_variance = compute_variances("copper", energy_uj)
    depth_variance[2:], diameter_variance[0] = np.nan, np.nan
    result = crater.train(
        crater.group_by_energy(
            energy_uj, *compute_sizes("copper", energy_uj), depth_variance, diameter_variance
        ),
        epochs=3000,
    )
    prediction = result.model.predict(*compute_sizes("copper", energy_uj[3]))
    assert np.isnan(prediction.depth_variance_um2[0])
    assert prediction.diameter_variance_um2[0] == pytest.approx(diameter_variance[3], rel=0.1)
    assert "depth is known at 2 of 6 energies, too few" in result.warnings[0]


def test_variances_from_three_repeats_are_unbiased():
    """The mean of ln s² alone would make them 44% too small."""
    result = crater.train(
        crater.simulate("copper", energies=600, repeats=3), hidden=[8], rate=0.01, epochs=60
    )
    energy_uj = np.geomspace(3, 45, 9)
    prediction = result.model.predict(*compute_sizes("copper", energy_uj))
    ratios = [prediction.depth_variance_um2, prediction.diameter_variance_um2] / compute_variances(
        "copper", energy_uj
    )
    assert ratios.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("stop", "is_advised"), [({"epochs": 1}, True), ({"target_error": 9}, False)]
)
def test_high_error_warning_advises_more_epochs_only_at_epoch_limit(stop, is_advised):
    warning = crater.train(crater.simulate(energies=6, repeats=4), **stop).warnings[-1]
    assert "only a rough estimate" in warning
    assert ("More epochs" in warning) is is_advised


def test_seed_determines_model():
    pulses = crater.simulate(energies=5, repeats=2)
    first, repeated, other = (crater.train(pulses, epochs=20, seed=s).model for s in (3, 3, 4))
    assert first == repeated != other


def test_predictions_are_invariant_to_units():
    craters = crater.simulate(energies=6, repeats=1).group_by_energy()
    scaled = crater.group_by_energy(craters.energy_uj * 1e6, *(craters.size_um * [1e4, 1e-2]).T)
    original_uj, scaled_uj = (
        crater.train(each, epochs=300).held_out[:, 0] for each in (craters, scaled)
    )
    assert scaled_uj == pytest.approx(original_uj * 1e6, rel=1e-6)


@given(st.floats(0.005, 0.5), st.floats(5, 100))
def test_nearest_crater_minimizes_distance_to_true_curve(depth_um, diameter_um):
    model, targets = train_default_model("copper").model, np.array([[depth_um], [diameter_um]])
    prediction = model.predict(depth_um, diameter_um)
    nearest = np.array([prediction.nearest_depth_um, prediction.nearest_diameter_um])
    curve = compute_sizes("copper", np.geomspace(*model.reach.energy_uj, 5000))
    min_distance = np.abs(np.log(curve / targets)).max(axis=0).min()
    assert np.abs(np.log(nearest / targets)).max() == pytest.approx(min_distance, abs=0.01)
    assert compute_sizes("copper", prediction.energy_uj) == pytest.approx(nearest, rel=0.02)
    assert model.predict(*nearest).verdict[0] == "ok"
    if min_distance > 0.03:
        assert prediction.verdict[0] != "ok"


@pytest.mark.parametrize(
    ("energy_uj", "factors", "tolerance_pct", "verdict"),
    [
        (10, (1.01, 0.99), None, "ok"),
        (10, (1.05, 0.95), None, "impossible"),
        (10, (1.05, 0.95), 10, "ok"),
        (10, (1.01, 0.99), 0.5, "impossible"),
        (70, (1, 1), None, "outside"),
        (70, (1, 1), 50, "outside"),
        (2, (1, 1), None, "outside"),
    ],
)
def test_verdict_depends_on_curve_and_data_range(energy_uj, factors, tolerance_pct, verdict):
    targets = compute_sizes("copper", energy_uj) * factors
    assert (
        train_default_model("copper").model.predict(*targets, tolerance_pct).verdict[0] == verdict
    )


def test_nearest_crater_follows_diameter_if_depth_is_noisy():
    pulses = crater.simulate("copper", repeats=1, **NO_JITTER | {"surface_jitter": 0.08})
    prediction = crater.train(pulses, epochs=2000).model.predict(
        *compute_sizes("copper", 10) * [1.12, 1]
    )
    assert prediction.verdict[0] == "ok"
    assert prediction.nearest_diameter_um[0] == pytest.approx(
        compute_sizes("copper", 10)[1], rel=0.02
    )


@given(st.lists(st.tuples(*[st.floats(1e-9, 1e9)] * 3), min_size=5, max_size=7))
def test_predicted_energy_is_within_training_range(rows):
    craters = crater.group_by_energy(*np.array(rows).T)
    assume(len(craters) >= 5 and np.ptp(np.log(craters.size_um), axis=0).max() > 1e-6)
    result = crater.train(craters, epochs=5)
    prediction = result.model.predict(*craters.size_um.T).energy_uj
    assert craters.energy_uj[0] <= prediction.min() <= prediction.max() <= craters.energy_uj[-1]
    assert math.isfinite(result.linear_error_pct)


def test_model_file_round_trips(tmp_path):
    train_default_model("copper").model.save(tmp_path / "m.json")
    assert crater.load_model(tmp_path / "m.json") == train_default_model("copper").model


def test_stored_model_predicts_stored_values():
    """Both files were written by the commands, from simulated craters:

    laserloop crater simulate --material copper --out copper.csv
    laserloop crater train copper.csv --hidden 8 --out crater-1.json
    laserloop crater predict crater-1.json TARGETS.csv --out crater-1-answers.csv
    """
    stored = np.genfromtxt(
        STORED / "crater-1-answers.csv", delimiter=",", names=True, dtype=None, encoding="utf-8"
    )
    model = crater.load_model(STORED / "crater-1.json")
    prediction = vars(model.predict(stored["depth_um"], stored["diameter_um"]))
    assert prediction.pop("verdict").tolist() == stored["verdict"].tolist()
    for name, values in prediction.items():
        assert values == pytest.approx(stored[name], rel=1e-9), name


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda m: m.update(format=2), "format: should be 1, not 2"),
        (lambda m: m.update(kind="anfis"), "not a crater model"),
        (lambda m: m.pop("reach"), "reach: is required"),
        (lambda m: m["network"]["layers"][0].pop(), "must map 2 inputs to 3 outputs"),
        (lambda m: m["network"]["layers"][1][0].insert(0, math.nan), "finite number"),
        (lambda m: m["network"]["input_scaling"]["span"].pop(), "must have 2 centres and 2 spans"),
        (lambda m: m["network"]["outputs"].reverse(), "must begin with energy_uj"),
        (lambda m: m["reach"]["energy_uj"].reverse(), "in increasing order"),
        (lambda m: m["cross_validated"]["mean_pct"].clear(), "must have the same keys"),
    ],
)
def test_corrupt_model_file_is_rejected(tmp_path, corrupt, message):
    data = json.loads((STORED / "crater-1.json").read_text())
    corrupt(data)
    (tmp_path / "m.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        crater.load_model(tmp_path / "m.json")
