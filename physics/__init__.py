"""Materials, beams, part geometry and hardening criteria."""

from . import measured_beam, scanner  # noqa: F401  (registers their shapes)
