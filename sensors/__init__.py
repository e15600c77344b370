"""Temperature sensors. Importing a module here registers its kind."""

from .camera import CameraSettings
from .pyrometer import PyrometerSettings

__all__ = ["CameraSettings", "PyrometerSettings"]
