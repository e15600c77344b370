"""Time laserloop and its peers side by side, on one thread, and print a Markdown table.

pip install -e '.[peers]'     # and Debian's fuzzylite and xvfb
python benchmarks/run.py [GROUP ...]
"""

import os
import sys

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import batches
import crater_network
import logs
import loop
import models
import pacing
from timing import print_table

GROUPS = {
    "loop": loop.measure_loop,
    "memory": loop.measure_memory,
    "release": loop.compare_with_release,
    "fuzzy": models.measure_fuzzy,
    "anfis": models.measure_anfis,
    "fields": models.measure_fields,
    "volume": models.measure_volume,
    "studies": batches.measure_studies,
    "logs": logs.measure_logs,
    "pacing": pacing.measure_pacing,
    "crater": crater_network.measure_craters,
}


def measure_groups(names):
    for name in names:
        try:
            yield from GROUPS[name]()
        except (ImportError, FileNotFoundError) as error:  # a peer is not installed
            yield f"{name}: not measured", str(error), "", "", ""


if __name__ == "__main__":
    print_table(measure_groups(sys.argv[1:] or GROUPS))
