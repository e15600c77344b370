"""`train` on measured logs of TCLab heaters, beside a linear model, as a Markdown table.

    python benchmarks/measured_logs.py DIRECTORY

The logs are from dowlinglab/pyomo-doe and APMonitor/arduino. The linear model has one lag or two in
series, and a dead time. Of those two, the one with the smaller error on the test data is shown.
"""

import sys
from copy import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter
from timing import print_header, print_row

import laserloop
from laserloop.identification.resampling import create_dataset


def simulate_lags(dataset, gain_k_w, delay_ticks, *lags_ticks):
    ticks = np.arange(len(dataset.power_w))
    values = np.interp(ticks - 1 - delay_ticks, np.append(-1, ticks), np.append(0, dataset.power_w))
    for decay in np.exp(-1 / np.array(lags_ticks)):
        values = lfilter([1 - decay], [1, -decay], values)
    return dataset.ambient_c + gain_k_w * values


def compute_rms_k(model_c, dataset, first_tick):
    return np.sqrt(np.nanmean((model_c - dataset.temperature_c)[first_tick:] ** 2))


def compute_linear_error_k(fitted, test, first_tick):
    def compute_residuals(values):
        return np.nan_to_num(simulate_lags(fitted, *values) - fitted.temperature_c)

    starts = ([0.5, 5, 150], [0.5, 5, 150, 20])
    fits = [least_squares(compute_residuals, start, bounds=(1e-6, np.inf)).x for start in starts]
    return min(compute_rms_k(simulate_lags(test, *fit), test, first_tick) for fit in fits)


def compare_models(log, test_log=None):
    """Without `test_log`, fit the first half of `log` and test on the second."""
    first_tick = 0
    if test_log is None:
        test_log, first_tick = log, len(log.time_s) // 2
        names = ("time_s", "power_w", "temperature_c")
        log = replace(log, **{name: getattr(log, name)[:first_tick] for name in names})
    model = laserloop.train(log).model
    fitted, test = (create_dataset(each, model.period_s) for each in (log, test_log))
    errors_k = (
        compute_rms_k(laserloop.validate(model, test_log).trace["model_c"], test, first_tick),
        compute_linear_error_k(fitted, test, first_tick),
        model.held_out.rms_k,
    )
    return [f"{error_k:.2f} K" for error_k in errors_k]


def main(directory):
    def read_log(name, **options):
        return laserloop.read_log(directory / name, **options)

    sine, step = (
        read_log(f"tclab_nd_{name}.csv", temperature="T1") for name in ("sine_5min", "step50_run2")
    )
    columns = {"time": 1, "power": 2, "temperature": 3, "temperature_unit": "K"}
    heaters = [
        read_log("tclab_apm_multistep_1s.txt", power=1 + n, temperature=3 + n, power_scale=1)
        for n in (1, 2)
    ]
    cases = {
        "Sine test, two halves": [sine],
        "Sine test, step test": [sine, step],
        "Step test, sine test": [step, sine],
        "Step test, two halves": [step],
        "APMonitor step test, two halves": [read_log("apm_step_kelvin_noheader.csv", **columns)],
        "APMonitor heater 1, two halves": heaters[:1],
        "APMonitor heater 2, two halves; heater 1 is an unlogged input": heaters[1:],
    }
    print_header(["Training and test data", "`train`", "Linear", "Error that `train` prints"])
    for name, logs in cases.items():
        print_row([name, *compare_models(*logs)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
