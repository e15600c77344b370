"""The plant interface, and the optional capabilities of plant settings."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from pydantic import Field

from ..base.arrays import Array
from ..base.settings import Curve, TaggedSettings
from ..base.units import ZERO_CELSIUS_K
from ..jit import Block, State
from .model_error import LearnedError
from .motion import Motion
from .surface import SurfaceView
from .trace import Trace


class Plant(Block, interface=True):
    """Converts power to the temperature at the viewing spot. It starts at ambient."""

    peak_c: State[float] = -math.inf  # maximum surface temperature, if the plant computes it
    is_spot_on_part: State[bool] = True

    def step(self, power_w: float) -> float:
        """Hold `power_w` for one period, and return the temperature at its end in °C."""
        raise NotImplementedError


@dataclass(frozen=True)
class ModelError:
    """A bound on the uncorrected model's error: steady_k + transient_k_w·(recent change of power).

    `learned` holds a correction, and the bound that remains after it. Either bound grows by
    `extrapolation_k_w` for each watt by which the power recently exceeded `max_trained_w`.
    """

    steady_k: float = 0.0
    transient_k_w: float = 0.0
    learned: LearnedError | None = None
    max_trained_w: float = 0.0
    extrapolation_k_w: float = 0.0


@dataclass(frozen=True)
class Diagnostic:
    """An entry that a plant adds to the summary of a run, and an optional warning."""

    key: str
    value: Any
    warning: str | None = None


class OperatingLimits(NamedTuple):
    """The maximum set-point and power of a run, and its duration."""

    max_setpoint_c: float
    max_power_w: float
    duration_s: float


class PlantSettings(TaggedSettings):
    """The plant."""

    default_kind = "green"

    kind: str
    ambient_c: float = Field(20, gt=-ZERO_CELSIUS_K, le=2000, description="Initial temperature, °C")

    def build(self, period_s: float, motion: Motion) -> Plant:
        raise NotImplementedError

    def build_observed(self, period_s: float, motion: Motion) -> Plant:
        """Return a plant that also records what the result of a run needs."""
        return self.build(period_s, motion)

    def build_with_peak(self, period_s: float, motion: Motion) -> Plant:
        """Return a plant that sets `peak_c` if any point is hotter than the viewing spot."""
        return self.build(period_s, motion)

    @property
    def feed(self) -> Curve | None:
        """[time_s, mm/s] pairs, if the feed is known."""
        return None

    @property
    def is_time_invariant(self) -> bool:
        """Whether the feed and the geometry under the beam are the same throughout a run."""
        return len(self.feed or ()) <= 1

    @property
    def melting_c(self) -> float:
        """The melting point; infinite if it is unknown."""
        return math.inf

    @property
    def max_absorptivity(self) -> float:
        """The maximum absorptivity; 0 if it is unknown."""
        return 0.0

    @property
    def model_error(self) -> ModelError:
        """The known error of this plant when it is the supervisor's model."""
        return ModelError()

    def linearise_properties(self, limits: OperatingLimits) -> PlantSettings:
        """Return the settings with temperature-dependent properties matched to `limits`."""
        return self

    def resolve_defaults(self, nominal: PlantSettings) -> PlantSettings:
        """Return the settings with the defaults that depend on the `nominal` plant filled in."""
        return self

    def check_run_limits(self, period_s: float, ticks: int) -> dict[str, str]:
        """Return an error for each scenario key that prevents a run of `ticks` periods."""
        return {}

    def get_diagnostics(self, block: Any, trace: Trace, period_s: float) -> list[Diagnostic]:
        """Return summary entries for a run of `block`, which `build_observed` returned."""
        return []

    def format_description(self) -> dict[str, str]:
        """Return labelled lines for the report."""
        return {}


@runtime_checkable
class HasSurrogate(Protocol):
    """Plant settings with a faster, time-invariant plant for controller design."""

    def create_surrogate(self) -> PlantSettings: ...


@runtime_checkable
class HasTwin(Protocol):
    """Plant settings whose model can share the plant's state until their inputs differ."""

    def build_twin(self, plant: Any, period_s: float, motion: Motion) -> Plant:
        """Return what `build_with_peak` does. In each tick, `plant` steps before its twin."""


@runtime_checkable
class HasTrainedRange(Protocol):
    """Plant settings of a model that is valid only within the range of its training data."""

    def check_trained_range(
        self, power_w: Array, temperature_c: Array, period_s: float, role: str = "plant"
    ) -> Diagnostic: ...


def get_design_plant(plant: PlantSettings) -> PlantSettings:
    """Return the surrogate of `plant`, or `plant` if it has none."""
    return plant.create_surrogate() if isinstance(plant, HasSurrogate) else plant


class Surface(Block):
    """The temperature of the viewing spot, and the one that a sensor without errors reads."""

    plant: Plant
    motion: Motion
    views: tuple[SurfaceView, ...]  # one if the sensor views an area, else none
    has_view: bool
    point_c: State[float]  # the plant's output
    spot_c: State[float]  # the same, unless the view replaces it
    viewed_c: State[float]

    def step(self, power_w: float) -> float:
        self.point_c = self.spot_c = self.viewed_c = self.plant.step(power_w)
        if self.has_view:
            view = self.views[0]
            view.power_w = power_w
            view.advance_tick(power_w)
            view.update_reading()
            if view.follows_peak or (view.is_on_part and not self.plant.is_spot_on_part):
                self.spot_c = view.viewed_c
            self.viewed_c, self.plant.is_spot_on_part = view.viewed_c, view.is_on_part
        return self.spot_c
