"""A real-time control-loop simulator for laser surface heat treatment."""

import os
lazy from tempfile import TemporaryDirectory

lazy from . import crater as crater
lazy from . import fuzzy as fuzzy
lazy from . import metallurgy as metallurgy
lazy from .base.errors import InputError
lazy from .dataio.logs import read_log
lazy from .design.linear import linearise
lazy from .design.recipe.planning import plan_recipe
lazy from .design.tuning import tune
lazy from .export.environment import make_environment
lazy from .export.exporting import export_scenario
lazy from .identification.calibration import calibrate
lazy from .identification.monitoring import monitor
lazy from .identification.planning import plan
lazy from .identification.training import train
lazy from .identification.validation import validate
lazy from .plants.anfis.model import load_model
lazy from .runtime.fields import field
lazy from .runtime.result import Result
lazy from .runtime.running import run
lazy from .runtime.stepper import Stepper
lazy from .scenarios.loading import load
lazy from .scenarios.plugins import controller, fault, plant
lazy from .scenarios.schema import Scenario
lazy from .studies.study import study
lazy from .ui.saving import save

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Result",
    "Scenario",
    "Stepper",
    "calibrate",
    "controller",
    "export_scenario",
    "fault",
    "field",
    "linearise",
    "load",
    "load_model",
    "make_environment",
    "monitor",
    "plan",
    "plan_recipe",
    "plant",
    "read_log",
    "run",
    "save",
    "study",
    "train",
    "tune",
    "validate",
]

# Worker processes share compiled code through the cache, also in a read-only container.
_CACHE_ROOTS = (__path__[0], os.environ.get("HOME", ""), os.environ.get("XDG_CACHE_HOME", ""))
if os.name == "posix" and not any(os.access(root, os.W_OK) for root in _CACHE_ROOTS):
    _temporary_cache = TemporaryDirectory(prefix="laserloop-")
    os.environ.setdefault("NUMBA_CACHE_DIR", _temporary_cache.name)
