"""Time a step of the Gymnasium environment beside a step of a `Stepper`.

python benchmarks/environment.py
"""

import time

import numpy as np
from timing import format_limit_row, print_row

from laserloop import Stepper
from laserloop.export.environment import make_environment

STEP_COUNT, REPEAT_COUNT = 20_000, 7


def measure_steps_s(step, action):
    start_s = time.process_time()
    for _ in range(STEP_COUNT):
        step(action)
    return time.process_time() - start_s


if __name__ == "__main__":
    scenario = {"duration_s": STEP_COUNT * REPEAT_COUNT * 0.01}
    stepper, environment = Stepper(scenario), make_environment(scenario)
    environment.reset(seed=0)
    calls = ((stepper.step, 1000.0), (environment.step, np.zeros(1, np.float32)))
    times_s = [[measure_steps_s(*call) for call in calls] for _ in range(REPEAT_COUNT)]
    stepper_s, environment_s = np.min(times_s, axis=0) / STEP_COUNT
    print_row(format_limit_row("A step, against twice a Stepper's", environment_s, 2 * stepper_s))
