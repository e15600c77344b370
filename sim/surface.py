"""The interfaces between a plant's surface and a sensor that views an area of it.

Points are in metres from the centre of the viewing area: x along the feed, and y to the left.
"""

from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from ..base.arrays import Matrix
from ..jit import Block, Buffer, State
from .motion import Motion


class ViewingArea(NamedTuple):
    """The area that a sensor views. It moves with the beam, and turns with the path."""

    shape: Literal["point", "circle", "rectangle"]
    centre_mm: tuple[float, float]
    """Along the path and to its left, from the beam's centre."""
    size_mm: tuple[float, float]
    """Along and across the feed."""


class SurfaceSampler(Block, interface=True):
    """Evaluates the surface temperature on demand, at any point of the viewing area."""

    def advance_tick(self, power_w: float) -> None:
        """Called after the plant has held `power_w` for one period."""
        raise NotImplementedError

    def sample_temperature_c(self, x: float, y: float) -> float:
        """Return the temperature at (x, y); NaN off the part."""
        raise NotImplementedError

    def list_peaks(self, peaks: Buffer[Matrix]) -> int:
        """Write a row for each local maximum in or beside the area, and return the row count.

        A row has an approximate x and y, and an upper bound of the temperature in °C.
        """
        raise NotImplementedError

    def is_beam_on_part(self) -> bool:
        """Return False if the beam is beyond a face of the part, and hardly heats it."""
        return True

    def record_status(self, is_on_part: bool) -> None:
        """Tell the plant whether this tick's reading is of the part, for its diagnostics."""


class HasBeamSize(Protocol):
    @property
    def half_size(self) -> tuple[float, float]: ...

    @property
    def feature_size(self) -> tuple[float, float]: ...


@runtime_checkable
class HasSurface(Protocol):
    """Plant settings that give the surface temperature beside the viewing spot."""

    @property
    def ambient_c(self) -> float: ...

    @property
    def beam(self) -> HasBeamSize: ...

    @property
    def spot_mm(self) -> tuple[float, float] | None: ...

    @property
    def spot(self) -> tuple[float, float]: ...

    def build_sampler(self, plant: Any, area: ViewingArea, motion: Motion) -> SurfaceSampler:
        """Return a sampler for `plant`, which these settings built for `motion`."""


class SurfaceView(Block, interface=True):
    """Reduces the viewing area to the temperature that a sensor without errors reads."""

    follows_peak: bool = False  # the viewing spot is the hottest point of the area
    power_w: State[float] = 0.0  # of the last tick
    viewed_c: State[float] = 0.0
    is_on_part: State[bool] = True
    peak_x: State[float] = 0.0
    peak_y: State[float] = 0.0

    def advance_tick(self, power_w: float) -> None:
        """Called after the plant has held `power_w` for one period."""
        raise NotImplementedError

    def update_reading(self) -> None:
        """Set `viewed_c` and `is_on_part`, and with `follows_peak` the peak's position."""
        raise NotImplementedError


class TwinView(SurfaceView):
    """Copies the reading of `original` while both have had the same power and motion."""

    original: SurfaceView
    original_motion: Motion
    replica: SurfaceView
    motion: Motion
    is_shared: State[bool] = True

    def advance_tick(self, power_w: float) -> None:
        self.replica.advance_tick(power_w)
        is_same_position = self.original_motion.position == self.motion.position
        self.is_shared = self.is_shared and is_same_position and self.original.power_w == power_w

    def update_reading(self) -> None:
        original, replica = self.original, self.replica
        if self.is_shared:
            replica.viewed_c, replica.is_on_part = original.viewed_c, original.is_on_part
            replica.peak_x, replica.peak_y = original.peak_x, original.peak_y
        else:
            replica.update_reading()
        self.viewed_c, self.is_on_part = replica.viewed_c, replica.is_on_part
        self.peak_x, self.peak_y = replica.peak_x, replica.peak_y
