"""Control quality on random processes, and the time of a tick with `mpc`.

    python benchmarks/controllers.py [SEED]

The defaults of the controllers were chosen on the processes of seed 0. The timing needs the
packages `daqp` and `do-mpc`.
"""

import sys
import time
import warnings
from copy import replace

import numpy as np
from timing import (
    format_comparison_row,
    format_limit_row,
    measure_min_time_s,
    print_header,
    print_row,
)

import laserloop
from laserloop.controllers.predictor import fit_step_response
from laserloop.runtime.resolution import resolve_scenario
from laserloop.runtime.simulation import Simulation

PROCESS_COUNT = 40
MATERIALS = ["C45", "42CrMo4", "316L", "Ti-6Al-4V"]
STEPS_K = np.array([0, 100, -50, 100, 0])
STEP_S = 2
HORIZON = 30


def draw_process(random):
    """Return a scenario, and a set-point that needs 45% to 75% of its laser's power."""
    size_mm = random.uniform(3, 12)
    beams = [{"shape": shape, "diameter_mm": size_mm} for shape in ("tem00", "tem01*", "disc")]
    beams.append({"shape": "rectangle", "length_mm": size_mm, "width_mm": 2 * size_mm})
    plant = {
        "material": str(random.choice(MATERIALS)),
        "beam": beams[random.integers(len(beams))],
        "feed_mm_s": 4 * 10 ** random.uniform(0, 1),
        "absorptivity": 0.45,
    }
    if random.random() < 0.3:
        plant["thickness_mm"] = random.uniform(2, 6)
    scenario = {
        "period_s": random.choice([0.002, 0.005, 0.01, 0.01]),
        "plant": plant,
        "nominal": {"absorptivity": 0.45},
        "laser": {"lag_s": random.choice([0, 0, 0.01, 0.02]), "max_power_w": 1e5},
        "pyrometer": {"noise_k": random.uniform(2, 6)},
    }
    setpoint_c = random.uniform(800, 1150)
    gain_k_w = resolve_scenario(laserloop.load(scenario)).process_model.gain_k_w
    scenario["laser"]["max_power_w"] = setpoint_c / gain_k_w / random.uniform(0.45, 0.75)
    return laserloop.load(scenario), setpoint_c


def measure_quality(scenario, kind, setpoint_c, changes):
    """Return the IAE of four steps, of a 20% power loss and of the whole run, and the ripple."""
    setpoints = [[STEP_S * (i and i + 1), setpoint_c + step_k] for i, step_k in enumerate(STEPS_K)]
    changes = changes | {
        "duration_s": 8 * STEP_S,
        "controller": {"kind": kind, "setpoint_c": setpoints},
        "faults": [{"kind": "power-loss", "start_s": 6 * STEP_S, "fraction": 0.2}],
    }
    result = laserloop.run(scenario, changes)
    trace, intervals = result.trace, result.trace["time_s"] / STEP_S
    errors = np.abs(trace["temperature_c"] - trace["setpoint_c"]) * scenario.period_s
    return np.array(
        [
            errors[(intervals >= 1.5) & (intervals < 5.5)].sum(),
            errors[(intervals >= 6) & (intervals < 7)].sum(),
            errors.sum(),
            max(result.summary["metrics"]["disturbances"][0]["ripple_w"], 1e-6),  # 0 if saturated
        ]
    )


def compare_controllers(scenario, setpoint_c, random):
    """Return each ratio that has a target, by its description and the target."""

    def measure_kind(kind, changes):
        return measure_quality(scenario, kind, setpoint_c, changes)

    changes = {"laser.dead_time_s": 0.05, "plant.absorptivity": 0.45 * random.uniform(0.85, 1.15)}
    mpc = measure_kind("mpc", changes) / measure_kind("pid", changes)
    changes = {"laser.dead_time_s": random.choice([0, 0.01, 0.03, 0.1, 0.3])}
    fuzzy = measure_kind("fuzzy", changes) / measure_kind("pid", changes)
    changes = {
        "laser.dead_time_s": random.choice([0, 0.02, 0.05]),
        "laser.max_power_w": 2 * scenario.laser.max_power_w,
    }
    nominal, half, twice = (
        measure_kind("mrac", changes | {"plant.absorptivity": 0.45 * factor})[0]
        for factor in (1, 0.5, 2)
    )
    return {
        ("`mpc`/PI, set-point IAE", 0.35): mpc[0],
        ("`mpc`/PI, disturbance IAE", 1.15): mpc[1],
        ("`mpc`/PI, ripple", 1.15): mpc[3],
        ("`mrac`, set-point IAE at half absorptivity/nominal", 1.25): half / nominal,
        ("`mrac`, the same at twice the absorptivity", 1.25): twice / nominal,
        ("`fuzzy`/PI, IAE of the whole run", 1.3): fuzzy[2],
    }


def measure_cold_start(scenario, setpoint_c, random):
    """Return the overshoot in percent without and with the step filter, and the ratio of IAE."""
    max_power_w = scenario.laser.max_power_w * random.choice([1, 2, 4])
    changes = {
        "controller.setpoint_c": setpoint_c,
        "laser.max_power_w": max_power_w,
        "laser.dead_time_s": random.choice([0, 0, 0.02, 0.05, 0.2]),
        "pyrometer.noise_k": 0,
    }
    if random.random() < 0.4:
        changes["laser.ramp_w_s"] = max_power_w / random.uniform(0.1, 2)
    plain, filtered = (
        laserloop.run(scenario, changes | each).summary["metrics"]["steps"][0]
        for each in ({"controller.step_filter_s": 0}, {})
    )
    percents = [100 * step["overshoot_k"] / (setpoint_c - 20) for step in (plain, filtered)]
    return *percents, filtered["iae_k_s"] / plain["iae_k_s"]


def print_cold_starts(seed):
    random = np.random.default_rng(seed)
    rows = [measure_cold_start(*draw_process(random), random) for _ in range(PROCESS_COUNT)]
    names = ("Overshoot without the step filter, %", "Overshoot, %", "IAE with/without the filter")
    print_header(["Cold start of the PI", "Median", "Maximum"])
    for name, values in zip(names, np.transpose(rows), strict=True):
        print_row([name, f"{np.median(values):.2f}", f"{values.max():.2f}"])


def print_quality(seed):
    random = np.random.default_rng(seed)
    rows = [compare_controllers(*draw_process(random), random) for _ in range(PROCESS_COUNT)]
    print_header(["Ratio", "Minimum", "Median", "Maximum", "Target", "Processes that miss it"])
    for name, target in rows[0]:
        ratios = np.array([row[name, target] for row in rows])
        values = [*np.percentile(ratios, [0, 50, 100]), target]
        print_row([name, *(f"{value:.2f}" for value in values), str((ratios > target).sum())])


def measure_daqp_s(scenario, trace):
    """Return the mean time of DAQP's solution of a program with bounds on 30 powers."""
    import daqp
    from scipy.linalg import toeplitz

    pulse = scenario.process_model.temperature_pulse[scenario.process_model.delay_ticks :]
    response = np.tril(toeplitz(pulse[:HORIZON]))
    moves = np.diff(np.eye(HORIZON), axis=0)
    hessian = response.T @ response + 1e-3 * moves.T @ moves
    free_k = [
        np.convolve(np.pad(trace["command_w"][:tick], (0, HORIZON)), pulse)[tick : tick + HORIZON]
        for tick in range(len(trace["time_s"]) - HORIZON)
    ]
    gradients = [
        response.T @ (rises_k + 20 - trace["setpoint_c"][tick : tick + HORIZON])
        for tick, rises_k in enumerate(free_k)
    ]
    rows, upper, lower = np.empty((0, HORIZON)), np.full(HORIZON, 2000.0), np.zeros(HORIZON)
    sense = np.zeros(HORIZON, dtype=np.intc)

    def solve_programs():
        for gradient in gradients:
            daqp.solve(hessian, gradient, rows, upper, lower, sense)

    return measure_min_time_s(solve_programs) / len(gradients)


def measure_do_mpc_s(scenario):
    """Return the mean time of a step of do-mpc, with the predictor's 12 modes as its model."""
    with warnings.catch_warnings(action="ignore"):
        import do_mpc

    _, poles, _ = fit_step_response(scenario.process_model)
    gain_k_w = scenario.process_model.gain_k_w
    model = do_mpc.model.Model("discrete")
    states, power = model.set_variable("_x", "x", (len(poles), 1)), model.set_variable("_u", "u")
    model.set_rhs("x", poles * states + (1 - poles) * power)
    model.setup()
    mpc = do_mpc.controller.MPC(model)
    mpc.set_param(n_horizon=HORIZON, t_step=scenario.period_s)
    mpc.settings.supress_ipopt_output()
    cost = (np.full((1, len(poles)), gain_k_w / len(poles)) @ model.x["x"] - 1080) ** 2
    mpc.set_objective(mterm=cost, lterm=cost)
    mpc.set_rterm(u=1e-3)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = 0, 2000
    mpc.setup()
    mpc.set_initial_guess()
    state, start_s = np.zeros(len(poles)), time.perf_counter()
    for _ in range(100):
        state = poles * state + (1 - poles) * mpc.make_step(state).item()
    return (time.perf_counter() - start_s) / 100


def measure_tick_times_s(scenario):
    """Return the mean time of a tick, and the time of the slowest tick when called from Python."""
    mean_s = measure_min_time_s(lambda: Simulation(scenario).run()) / scenario.row_count
    times_s = np.empty((5, scenario.row_count))
    for row in times_s:
        simulation = Simulation(scenario)
        for tick in range(scenario.row_count):
            start_s = time.perf_counter()
            simulation.run(1)
            row[tick] = time.perf_counter() - start_s
    # The minimum over the repeats excludes the operating system's interruptions.
    return mean_s, times_s.min(axis=0).max()


def print_timing():
    changes = {"controller.kind": "mpc", "laser.dead_time_s": 0.05}
    result = laserloop.run("setpoint-tracking", changes)
    scenario = result.scenario
    constrained = replace(
        scenario,
        laser=replace(scenario.laser, ramp_w_s=5000.0),
        controller=replace(scenario.controller, max_temperature_c=1150.0),
    )
    daqp_s, do_mpc_s = measure_daqp_s(scenario, result.trace), measure_do_mpc_s(scenario)
    print_header(["Job", "laserloop", "Peer", "Ratio", "Target"])
    for job, each in (("power range", scenario), ("all constraints", constrained)):
        mean_s, max_s = measure_tick_times_s(each)
        print_row(format_comparison_row(f"`mpc` tick, {job}", mean_s, "DAQP", daqp_s, 2))
        print_row(format_comparison_row(f"`mpc` tick, {job}", mean_s, "do-mpc", do_mpc_s, 2000))
        print_row(format_limit_row(f"`mpc` slowest tick, {job}", max_s, 1e-3))


if __name__ == "__main__":
    process_seed = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    print_quality(process_seed)
    print_cold_starts(process_seed)
    print_timing()
