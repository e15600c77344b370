"""Where and when a fault acts. Its `Effect` defines what it does to a signal."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from pydantic import AfterValidator, Field

from ...base.settings import TaggedSettings
from ...base.units import MM
from ...jit import Block, State
from ..clock import to_fractional_ticks, to_tick
from ..motion import compute_programmed_positions
from ..plant import PlantSettings
from ..surface import HasSurface
from .signatures import Signature, Template

Site = Literal["command", "power", "heat", "feed", "signal", "colour", "reading"]
"""The controller's output (W; NaN if it is lost), the laser's output (W), the power that heats the
part (W), the feed (1 as programmed), the radiance at the sensor and that of its first colour
(1 without a fault), and the reading (°C)."""


def _require_non_zero(value: float) -> float:
    if value == 0:
        raise ValueError("must not be 0, which would have no effect")
    return value


NonZero = Annotated[float, AfterValidator(_require_non_zero)]


class SmallSignalEffect(NamedTuple):
    """y(t) = factor·x(t − delay_s) + offset"""

    factor: float = 1.0
    offset: float = 0.0
    delay_s: float = 0.0


class Effect(Block, interface=True):
    """The change that a fault makes to a signal. It is stepped at every tick, active or not."""

    def step(self, value: float, level: float, age_s: float) -> float:
        """Return the faulty `value`.

        `level` is 0 while the fault is off and 1 at its full size; `age_s` is the time since onset.
        """
        raise NotImplementedError


class Injector(Block):
    """An effect and its level over time. The timeline sets `onset` and `is_active`."""

    effect: Effect
    period_s: float
    ramp_ticks: float
    cycle_ticks: float
    on_ticks: float
    onset: State[int] = 0
    is_active: State[bool] = False

    def apply_effect(self, value: float, tick: int) -> float:
        if not self.is_active:
            return self.effect.step(value, 0.0, 0.0)
        age = tick - self.onset
        level = age / self.ramp_ticks if age < self.ramp_ticks else 1.0
        if self.cycle_ticks > 0 and age % self.cycle_ticks >= self.on_ticks:
            level = 0.0
        return self.effect.step(value, level, age * self.period_s)


class InjectionPoint(Block):
    """The faults on one signal, which act in the order of the scenario's list."""

    injectors: tuple[Injector, ...]

    def apply_faults(self, value: float, tick: int) -> float:
        for index in range(len(self.injectors)):
            value = self.injectors[index].apply_effect(value, tick)
        return value


_NO_FAULTS = InjectionPoint(injectors=())


class InjectionPoints(Block):
    """An injection point for each `Site`."""

    command: InjectionPoint
    power: InjectionPoint
    heat: InjectionPoint
    feed: InjectionPoint
    signal: InjectionPoint
    colour: InjectionPoint
    reading: InjectionPoint

    @staticmethod
    def create_empty() -> InjectionPoints:
        return InjectionPoints(**dict.fromkeys(get_args(Site), _NO_FAULTS))

    def add_injectors(self, injectors: Iterable[tuple[Site, Injector]]) -> None:
        for site, injector in injectors:
            existing = getattr(self, site).injectors
            setattr(self, site, InjectionPoint(injectors=(*existing, injector)))


class FaultContext(NamedTuple):
    """The parts of a scenario that decide whether a fault is possible."""

    plant: PlantSettings
    sensor: Any
    period_s: float
    last_tick: int


class FaultSettings(TaggedSettings):
    """A fault. It waits for start_s, then for position_mm, then for above_c or below_c."""

    site: ClassVar[Site]
    signature: ClassVar[Signature] = Signature(0)
    template_priors: ClassVar[Mapping[Template, float]] = frozendict()
    """The prior weight of each template that the residual of this fault can follow."""
    is_random: ClassVar[bool] = False
    """Whether the fault needs a random stream of its own, which takes time to seed."""

    kind: str
    start_s: float = Field(0, ge=0, le=1e9, description="Time at which the fault starts, s")
    position_mm: float | None = Field(
        None, ge=0, description="Position along the track at which it starts, mm"
    )
    above_c: float | None = Field(None, description="True temperature above which it starts, °C")
    below_c: float | None = Field(None, description="True temperature below which it starts, °C")
    ramp_s: float = Field(0, ge=0, le=1e9, description="Time in which it grows to full size, s")
    every_s: float | None = Field(None, gt=0, le=1e9, description="Period of its recurrence, s")
    duty: float = Field(0.5, gt=0, lt=1, description="Fraction of every_s for which it is on")
    end_s: float | None = Field(None, gt=0, le=1e9, description="Time at which it ends, s")
    duration_s: float | None = Field(None, gt=0, le=1e9, description="Time from start to end, s")

    def find_validation_errors(self) -> dict[str, str]:
        errors = {}
        if self.end_s is not None and self.duration_s is not None:
            errors["end_s"] = "give end_s or duration_s, not both"
        elif self.end_s is not None and self.end_s <= self.start_s:
            errors["end_s"] = f"must be after start_s = {self.start_s:g}, got {self.end_s:g}"
        if self.above_c is not None and self.below_c is not None:
            errors["below_c"] = "give above_c or below_c, not both"
        if self.every_s is None and self.duty != 0.5:
            errors["duty"] = "has no effect without every_s"
        return errors

    def check_run_limits(self, context: FaultContext) -> dict[str, str]:
        """Return an error for each key that is impossible in `context`."""
        plant, _, period_s, last_tick = context
        if to_tick(self.start_s, period_s) > last_tick:
            return {"start_s": f"is after the run ends at {last_tick * period_s:g} s; lower it"}
        if self.site == "feed" and not isinstance(plant, HasSurface):
            return {"kind": f"the {plant.kind} plant cannot change its feed; use green or volume"}
        if self.position_mm is not None:
            if plant.feed is None:
                return {"position_mm": f"the {plant.kind} plant has no feed; use start_s"}
            end_m = float(compute_programmed_positions(plant.feed, period_s, np.array(last_tick)))
            if self.position_mm * MM > end_m * (1 + 1e-9):
                return {"position_mm": f"is past the track's end at {end_m / MM:g} mm; lower it"}
        if self.end_s and to_tick(self.end_s, period_s) <= to_tick(self.start_s, period_s):
            return {"end_s": f"leaves no tick after start_s = {self.start_s:g}; raise it"}
        if self.every_s and to_fractional_ticks(self.every_s, period_s) < 2:
            return {"every_s": f"must be at least two periods, {2 * period_s:g} s"}
        return {}

    def build_effect(self, period_s: float, random: np.random.Generator) -> Effect:
        """Return the effect at `site`."""
        raise NotImplementedError

    def build_effects(self, period_s: float, random: np.random.Generator) -> dict[Site, Effect]:
        """Return the effect at each site; a fault that acts at several overrides this."""
        return {self.site: self.build_effect(period_s, random)}

    def linearise_effects(
        self, level: float, age_s: float, period_s: float
    ) -> dict[Site, SmallSignalEffect]:
        """Return the small-signal effect at each site that has one."""
        if self.is_random:
            return {}
        effects = self.build_effects(period_s, np.random.default_rng(0))
        return {
            site: linearise(level, age_s)
            for site, effect in effects.items()
            if (linearise := getattr(effect, "_linearise_effect", None))
        }

    def build_injectors(self, period_s: float, random: np.random.Generator) -> dict[Site, Injector]:
        every_s = self.every_s or 0.0
        return {
            site: Injector(
                effect=effect,
                period_s=period_s,
                ramp_ticks=to_fractional_ticks(self.ramp_s, period_s),
                cycle_ticks=to_fractional_ticks(every_s, period_s),
                on_ticks=to_fractional_ticks(every_s * self.duty, period_s),
            )
            for site, effect in self.build_effects(period_s, random).items()
        }
