from functools import partial

import numpy as np
import pytest
from processes import read_summary

from laserloop import crater
from laserloop.plants import GreenSettings
from laserloop.sim.open_loop import simulate_open_loop
from laserloop.studies.paper import integrate_temperature


def test_direct_integral_matches_plant_temperature():
    power_w = np.random.default_rng(3).uniform(0, 2000, 500)
    stepped_c = simulate_open_loop(GreenSettings(), np.append(power_w, 0), 0.01)[0][-1]
    assert integrate_temperature(GreenSettings(), power_w) == pytest.approx(stepped_c, abs=0.01)


@pytest.mark.slow
def test_paper_command_reproduces_all_figures(cli, tmp_path, monkeypatch):
    for module in ("studies.paper", "ui.outputs.paper"):
        monkeypatch.setattr(f"laserloop.{module}.ELAPSED_S", (3, 30))
    monkeypatch.setattr(crater, "simulate", partial(crater.simulate, energies=10))
    assert cli("paper", "--out", "out").status == 0
    metrics, page = (
        read_summary(tmp_path / "out"),
        (tmp_path / "out/report.html").read_text("utf-8"),
    )
    # From an independent quadrature, at depths of 0, 0.5, 1, 2 and 3 mm.
    assert metrics["fig_3_peaks_c"] == pytest.approx([1113.5, 886.5, 715.2, 477.6, 329.8], abs=0.3)
    assert 10 * metrics["fig_9_rms_k"]["memory"] < metrics["fig_9_rms_k"]["paper"] < 20
    assert metrics["crater_error_pct"]["energy_uj"] < 2
    assert [n for n in (1, 2, 3, 4, 5, 8, 9) if f"<figcaption>Fig. {n}." not in page] == []
    assert "against a simulated plant" in page
