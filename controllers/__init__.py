"""Controllers. Importing a module here registers its kind."""

from .fuzzy import FuzzySettings
from .mpc import MpcSettings
from .mrac import MracSettings
from .pid import PidSettings
from .schedule import ScheduleSettings

__all__ = ["FuzzySettings", "MpcSettings", "MracSettings", "PidSettings", "ScheduleSettings"]
