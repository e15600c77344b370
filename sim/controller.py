"""The controller interface, and the optional capabilities of controller settings."""

import math
from typing import Annotated, Literal, Protocol, runtime_checkable

from pydantic import Field

from ..base.arrays import Array
from ..base.settings import Curve, TaggedSettings, require_curve_range
from ..base.units import MAX_TEMPERATURE_C, ZERO_CELSIUS_K
from ..jit import Block
from .process_model import ProcessModel
from .signals import Signals

Setpoint = Annotated[Curve, require_curve_range(-ZERO_CELSIUS_K, MAX_TEMPERATURE_C)]
SETPOINT_DESCRIPTION = "Set-point, °C; one number, or [time_s, °C] pairs"


class Controller(Block, interface=True):
    """Converts the signals of a tick to a power."""

    def step(self, signals: Signals) -> float:
        """Return the requested power in W, to which the program adds `feedforward_w`."""
        raise NotImplementedError

    def track_signals(self, signals: Signals) -> None:
        """Follow a tick in which the program holds the output or has the laser off."""


class ControllerSettings(TaggedSettings):
    """The controller."""

    default_kind = "pid"

    kind: str
    setpoint_c: Setpoint | None = Field(((0.0, 1100.0),), description=SETPOINT_DESCRIPTION)
    setpoint_interpolation: Literal["steps", "ramps"] = Field(
        "steps", description="Whether each set-point holds until the next, or ramps to it"
    )

    def build(self, model: ProcessModel) -> Controller:
        raise NotImplementedError

    def resolve_defaults(self, model: ProcessModel) -> ControllerSettings:
        """Return the settings with the defaults that depend on the nominal process filled in."""
        return self

    @property
    def max_demand(self) -> tuple[float, float]:
        """The maximum set-point, and the maximum power that the controller requests."""
        return max((value for _, value in self.setpoint_c or ()), default=math.inf), math.inf

    def get_preview_ticks(self, model: ProcessModel) -> int:
        """Return the number of ticks by which the power may anticipate a set-point step."""
        return 0

    def get_tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Return the default keys for tuning, and their ranges, for resolved settings."""
        return {
            key: (value / 8, value * 8)
            for key, value in self
            if type(value) in (int, float)
            and value > 0
            and type(self).model_fields[key].annotation is not int
        }

    def get_warnings(self, model: ProcessModel) -> list[str]:
        """Return warnings about the resolved settings, such as keys that have no effect."""
        return []


@runtime_checkable
class HasTransferFunction(Protocol):
    """Controller settings with a linear form for small signals."""

    def get_transfer_function(self, model: ProcessModel) -> tuple[Array, Array]:
        """Return numerator and denominator from −reading to command, as polynomials in 1/z."""
