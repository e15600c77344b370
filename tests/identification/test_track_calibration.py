"""Calibration on sections: the statistics on a closed form, and the whole on the volume plant."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

import laserloop
from laserloop.identification.track_model import Section, TrackModel

STEEL = {"plant": {"material": "42CrMo4"}}
TIME_KEY = "austenitisation_time_s"
POWER_W = np.array([1500, 1800, 2100, 2400, 2800, 3200, 3600, 4000])
FEED_MM_S = np.array([5, 5, 5, 10, 10, 20, 20, 20])


def compute_sizes(absorbed_w, feed_mm_s, time_s):
    """Return the depth, the width and the peak temperature of an invented process."""
    peak_c = 3.5 * absorbed_w / feed_mm_s**0.5
    excess = np.maximum(np.log(peak_c / (800 + 60 * time_s * feed_mm_s)), 0)
    return 4 * excess / feed_mm_s**0.5, 12 * np.sqrt(-np.expm1(-2 * excess)), peak_c / 2


@pytest.fixture
def closed_form(monkeypatch):
    def simulate_section(model, track):
        feed_mm_s, time_s = track.feed_mm_s, track.austenitisation_time_s
        grid_factor = 1.01 if track.is_node else 1  # the fit must remove this error
        absorbed_w = grid_factor * model.plant.max_absorptivity * track.power_w
        depth_mm, width_mm, peak_c = compute_sizes(absorbed_w, feed_mm_s, time_s)
        return Section(depth_mm, width_mm, compute_sizes(absorbed_w, feed_mm_s, 0)[0], peak_c)

    monkeypatch.setattr(TrackModel, "_simulate_section", simulate_section)


def write_table(path, **columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(path, rows, "%.4f", ",", header=",".join(columns), comments="")
    return path


def create_columns(absorptivity=0.55, time_s=0.2, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    absorbed_w = absorptivity * POWER_W * random.normal(1, noise, len(POWER_W))
    depth_mm, width_mm, _ = compute_sizes(absorbed_w, FEED_MM_S, time_s)
    return {"power_w": POWER_W, "feed_mm_s": FEED_MM_S, "depth_mm": depth_mm, "width_mm": width_mm}


@pytest.mark.usefixtures("closed_form")
class TestClosedForm:
    @pytest.mark.parametrize(("absorptivity", "time_s"), [(0.4, 0.08), (0.9, 0.65)])
    def test_exact_table_gives_true_values(self, tmp_path, absorptivity, time_s):
        table = write_table(tmp_path / "tracks.csv", **create_columns(absorptivity, time_s))
        plant = laserloop.calibrate(table, STEEL).scenario.plant
        assert plant.absorptivity == pytest.approx(absorptivity, rel=0.006)
        assert plant.material.austenitisation_time_s == pytest.approx(time_s, abs=0.007)

    def test_intervals_cover_truth_without_allowance_for_model_error(self, tmp_path, monkeypatch):
        monkeypatch.setattr("laserloop.identification.track_model.APPROXIMATE_ERRORS", (0, 0))
        intervals = []
        for seed in range(20):
            table = write_table(tmp_path / "tracks.csv", **create_columns(noise=0.02, seed=seed))
            intervals.append(list(laserloop.calibrate(table, STEEL).estimates.values()))
        values, low, high = np.transpose(intervals, (2, 0, 1))
        assert ((low < (0.55, 0.2)) & (high > (0.55, 0.2))).sum(axis=0).min() >= 17
        assert (np.median(high - low, axis=0) < 8 * values.std(axis=0)).all()

    def test_left_out_depths_equal_those_of_least_squares(self, tmp_path):
        columns = create_columns(noise=0.02)
        del columns["width_mm"]
        result = laserloop.calibrate(write_table(tmp_path / "tracks.csv", **columns), STEEL)

        def compute_errors(values, rows):
            depth_mm = compute_sizes(values[0] * POWER_W, FEED_MM_S, values[1])[0]
            return (depth_mm - columns["depth_mm"])[rows]

        errors_mm = [
            compute_errors(least_squares(compute_errors, (0.5, 0.2), args=(~row,)).x, row).item()
            for row in np.eye(len(POWER_W), dtype=bool)
        ]
        actual_mm = result.tracks["left_out_depth_mm"] - columns["depth_mm"]
        assert actual_mm == pytest.approx(errors_mm, abs=0.006)
        expected_mm = np.sqrt(np.mean(np.square(errors_mm)))
        assert result.leave_one_out_mm == {"depth": pytest.approx(expected_mm, rel=0.1)}

    def test_melted_track_is_ignored_and_unhardened_track_is_a_bound(self, tmp_path):
        columns = create_columns() | {"melted": np.arange(8) == 2}
        columns["depth_mm"][2] = 9
        columns["power_w"] = np.append(500, POWER_W[1:])
        columns["depth_mm"][0] = columns["width_mm"][0] = 0
        result = laserloop.calibrate(write_table(tmp_path / "tracks.csv", **columns), STEEL)
        assert result.estimates["absorptivity"][0] == pytest.approx(0.55, rel=0.006)
        assert result.warnings == ["The fitted model does not melt track 3, unlike the table."]
        columns["power_w"][0] = 1500
        result = laserloop.calibrate(write_table(tmp_path / "tracks.csv", **columns), STEEL)
        assert "The fitted model hardens track 1, unlike the table." in result.warnings

    def test_time_without_visible_effect_is_reported_as_not_identifiable(self, tmp_path):
        table = write_table(tmp_path / "tracks.csv", **create_columns(time_s=0.005, noise=0.01))
        assert "not identifiable" in laserloop.calibrate(table, STEEL).warnings[0]

    def test_material_without_kinetics_gives_only_absorptivity(self, tmp_path):
        table = write_table(tmp_path / "tracks.csv", **create_columns(time_s=0.05))
        result = laserloop.calibrate(table, {"plant": {"material": "100Cr6"}})
        assert list(result.estimates) == ["absorptivity"]
        laserloop.save(result, tmp_path / "saved", report=False)
        assert "left_out_depth_mm" in (tmp_path / "saved" / "tracks.csv").read_text()
        assert result.scenario.plant.absorptivity == pytest.approx(0.55, rel=0.003)

    def test_table_that_needs_more_than_all_the_power_is_rejected(self, tmp_path):
        table = write_table(tmp_path / "tracks.csv", **create_columns(absorptivity=1.4))
        with pytest.raises(laserloop.InputError, match="absorptivity beyond 1; check the units"):
            laserloop.calibrate(table, STEEL)


@pytest.mark.parametrize(
    ("header", "row_count", "material", "options", "message"),
    [
        ("power,feed,depth", 2, "C45", {}, "at least 3 tracks .* got 2"),
        ("power,feed,depth", 3, "316L", {}, "does not harden"),
        ("power,feed,depth 400 HV", 3, "C45", {}, "set plant.hardness_limit_hv = 400"),
        ("setpoint,feed,depth", 3, "100Cr6", {}, "do not determine the absorptivity"),
        ("power,feed,depth", 3, "C45", {"ambient_c": 20}, "`ambient_c` has no effect"),
    ],
)
def test_unusable_table_is_rejected(tmp_path, header, row_count, material, options, message):
    (tmp_path / "tracks.csv").write_text(header + "\n1000,10,0.5" * row_count)
    with pytest.raises(laserloop.InputError, match=message):
        laserloop.calibrate(tmp_path / "tracks.csv", {"plant": {"material": material}}, **options)


GUESS = """
[plant]
kind = "volume"
refinement = 0.5
material = "42CrMo4"
beam = { shape = "rectangle", length_mm = 6, width_mm = 6 }
"""
TRUTH = {"plant.absorptivity": 0.62, f"plant.material.{TIME_KEY}": 0.12}


def simulate_sizes(scenario, changes, controllers):
    sizes_mm = []
    for controller in controllers:
        keys = {"plant.feed_mm_s": 15, "duration_s": 2.5, "controller": controller}
        summary = laserloop.run(scenario, changes | keys).hardening.summary()
        sizes_mm.append([summary[f"hardened_{name}_mm"]["median"] for name in ("depth", "width")])
    return dict(zip(("depth_mm", "width_mm"), np.transpose(sizes_mm), strict=True))


@pytest.mark.slow
def test_calibrated_scenario_predicts_another_track(cli):
    Path("guess.toml").write_text(GUESS)
    power_w = [800, 1450, 1550, 1700]
    *controllers, other = ({"kind": "schedule", "power_w": w} for w in [*power_w, 1630])
    sizes_mm = simulate_sizes("guess.toml", TRUTH, controllers)
    write_table("tracks.csv", power_w=power_w, feed_mm_s=[15] * 4, **sizes_mm)
    completed = cli("calibrate", "tracks.csv", "--scenario", "guess.toml", "--out", "fitted.toml")
    assert completed.status == 0
    estimates = json.loads(Path("fitted-calibration/summary.json").read_text())["estimates"]
    for estimate, expected in zip(estimates.values(), TRUTH.values(), strict=True):
        assert estimate["low"] < expected < estimate["high"]
    assert Path("fitted-calibration/tracks.png").exists()
    actual, expected = (
        simulate_sizes(*arguments, [other])["depth_mm"]
        for arguments in (("fitted.toml", {}), ("guess.toml", TRUTH))
    )
    assert actual == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_setpoint_tracks_determine_time_but_not_absorptivity(tmp_path):
    (guess := tmp_path / "guess.toml").write_text(GUESS)
    setpoint_c = [1100, 1250]
    sizes_mm = simulate_sizes(guess, TRUTH, [{"setpoint_c": c} for c in setpoint_c])
    table = write_table(tmp_path / "t.csv", setpoint_c=setpoint_c, feed_mm_s=[15, 15], **sizes_mm)
    result = laserloop.calibrate(table, guess)
    assert result.estimates[TIME_KEY][0] == pytest.approx(0.12, abs=0.015)
    assert result.scenario.plant.max_absorptivity == 0.7
    assert "absorptivity is not identifiable" in result.warnings[0]
    with pytest.raises(laserloop.InputError, match="not the set-point of 1100 °C"):
        laserloop.calibrate(table, guess, {"laser.max_power_w": 300})
