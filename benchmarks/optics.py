"""CPU time of runs with a finite spot, a camera or a measured beam, against a plain run.

python benchmarks/optics.py
"""

import time

import numpy as np
from timing import print_header, print_row

import laserloop

MAX_CAMERA_RATIO = 1.2
CAMERA = {"pyrometer": {"kind": "camera"}}
VOLUME = {"plant": {"kind": "volume"}}
SCANNER = {"shape": "scanner", "diameter_mm": 4, "width_mm": 12, "waveform": "triangle"}


def measure_cpu_times_s(scenarios, repeats=7):
    """Return the minimum CPU time of each scenario. They alternate, so load affects all alike."""
    times_s = np.empty((repeats, len(scenarios)))
    for repeat, index in np.ndindex(times_s.shape):
        start_s = time.process_time()
        laserloop.run(scenarios[index])
        times_s[repeat, index] = time.process_time() - start_s
    return times_s.min(axis=0)


def main():
    axis = np.linspace(-2, 2, 201)
    image = np.exp(-2 * (axis[:, None] ** 2 + axis**2))
    measured = {"plant.beam": {"shape": "measured", "file": image, "pixel_mm": 0.1}}
    cameras = {name: name for name in ("thin-wall", "edge", "hole", "corner")} | {
        "volume plant": VOLUME,
        "volume plant, scanner": {"plant": {"kind": "volume", "beam": SCANNER}},
        "volume plant, inexact model": VOLUME | {"nominal": {"absorptivity": 0.65}},
    }
    cases = [(f"camera: {name}", base, CAMERA, MAX_CAMERA_RATIO) for name, base in cameras.items()]
    cases += [
        ("camera: Green's plant", {}, CAMERA, None),
        ("camera: the same, two feeds", {"plant": {"feed_mm_s": [[0, 10], [4, 12]]}}, CAMERA, None),
        ("3 mm spot: Green's plant", {}, {"pyrometer.spot_diameter_mm": 3}, None),
        ("3 mm spot: volume plant", VOLUME, {"pyrometer.spot_diameter_mm": 3}, None),
        ("measured beam: Green's plant", {}, measured, None),
    ]
    print_header(("Run", "Without", "With", "Ratio", "Target"))
    for name, source, changes, max_ratio in cases:
        plain = laserloop.load(source, {"baseline_power_w": None})
        plain_s, changed_s = measure_cpu_times_s([plain, laserloop.load(plain, changes)])
        ratio = changed_s / plain_s
        target = f"{max_ratio}{' **missed**' * int(ratio > max_ratio)}" if max_ratio else ""
        print_row(
            (name, f"{1e3 * plain_s:.1f} ms", f"{1e3 * changed_s:.1f} ms", f"{ratio:.2f}", target)
        )


if __name__ == "__main__":
    main()
