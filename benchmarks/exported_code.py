"""Export bundled scenarios whole, and run their self-tests. It takes several minutes.

python benchmarks/exported_code.py [NAME ...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import blark

import laserloop

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from structured_text import run_self_test

CASES = {
    "pid": ("laser-faults", {}),
    "fuzzy": ("paper-system", {}),
    "mrac": ("sensor-dropout", {"controller.kind": "mrac"}),
    "mpc": ("setpoint-tracking", {"controller.kind": "mpc"}),
    "anfis": ("anfis-plant", {}),
    "recorded": ("hole", {"supervisor.model": "recorded"}),
    "feed": ("power-loss", {"plant.feed_mm_s": [[0, 10], [2, 6]], "plant.beam.shape": "disc"}),
}
C_FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Werror -O2 -fsanitize=address,undefined"


def check_c(directory):
    command = ["cc", *C_FLAGS.split(), "controller.c", "self_test.c", "-lm", "-o", "self_test"]
    subprocess.run(command, cwd=directory, check=True)
    return subprocess.check_output(directory / "self_test", text=True).strip()


def check_structured_text(directory):
    blark.parse_source_code((directory / "controller.st").read_text()).transform()
    outputs = run_self_test(directory)
    verdict = "PASSED" if outputs.has_passed else "FAILED"
    return f"{verdict}: {outputs.tick} ticks, maximum error {outputs.max_error_w:.1e} W"


if __name__ == "__main__":
    print("| Case | C | Structured Text |\n| --- | --- | --- |")
    for name in sys.argv[1:] or CASES:
        scenario = laserloop.load(*CASES[name])
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            laserloop.export_scenario(scenario, "c", directory)
            laserloop.export_scenario(scenario, "st", directory)
            print(
                f"| {name} | {check_c(directory)} | {check_structured_text(directory)} |",
                flush=True,
            )
