"""Settings of the Green's-function plant."""

import math
from collections.abc import Callable
from copy import replace
from functools import partial
from typing import Any, Literal

from pydantic import Field

from ...base.units import MM
from ...physics.conduction import find_hot_spot
from ...physics.hardening import Hardening
from ...sim.motion import Motion
from ...sim.plant import Plant
from ...sim.surface import SurfaceSampler, ViewingArea
from ...sim.trace import Trace
from ..thermal import SurfacePoint, ThermalPlantSettings
from .fields import GreenField
from .hardening import BIN_GROWTH, estimate_hardening
from .interior import FieldTransform, create_field_transform
from .realisation import ConvolutionPlant, ConvolutionTwin, fit_realisation
from .surface_peak import search_constant_feed, search_variable_feed
from .transform import OutputTransform, TransformedPlant, transform_temperature
from .variable_feed import VariableFeedPlant
lazy from .surface import (
    ConstantFeedSurface,
    GreenSampler,
    SurfaceModel,
    TransformedSurface,
    VariableFeedSurface,
)


class TwoPointPlant(Plant):
    """Returns the temperature of `viewing_spot`, and reports that of `hot_spot` as the peak."""

    viewing_spot: Plant
    hot_spot: Plant

    def step(self, power_w: float) -> float:
        self.peak_c = self.hot_spot.step(power_w)
        return self.viewing_spot.step(power_w)


class GreenSettings(ThermalPlantSettings):
    """Heat conduction in a half-space or plate, by its Green's function."""

    kind: Literal["green"] = "green"
    absorptivity: float = Field(
        0.7, gt=0, le=1, description="Fraction of the laser power that the surface absorbs"
    )

    @property
    def max_absorptivity(self) -> float:
        return self.absorptivity

    @property
    def is_linear(self) -> bool:
        """Whether the rise is proportional to the power: the properties count as constant."""
        return not replace(self.material, working_temperature_c=None).needs_working_temperature

    @property
    def field_transform(self) -> FieldTransform | None:
        """The map from the linear temperature, at the first non-zero feed; None if `is_linear`."""
        if self.is_linear:
            return None
        feed = MM * next((feed for _, feed in self.feed_mm_s if feed), 0.0)
        conduction = replace(self.conduction, feed=feed)
        return create_field_transform(conduction, self.material, self.ambient_c)

    @property
    def transform(self) -> OutputTransform | None:
        """`field_transform` on the surface."""
        return transform.surface if (transform := self.field_transform) else None

    def build(self, period_s: float, motion: Motion) -> Plant:
        return self._apply_transform(self._build_at(self.spot, period_s, motion))

    def build_with_peak(self, period_s: float, motion: Motion) -> Plant:
        return self._apply_transform(self._build_linear_with_peak(period_s, motion))

    def build_twin(self, plant: Any, period_s: float, motion: Motion) -> Plant:
        model, original = self._build_linear_with_peak(period_s, motion), _get_linear_plant(plant)
        if isinstance(model, ConvolutionPlant) and isinstance(original, ConvolutionPlant):
            model = ConvolutionTwin(original=original, replica=model)
        return self._apply_transform(model)

    def _apply_transform(self, linear: Plant) -> Plant:
        if (transform := self.transform) is None:
            return linear
        has_peak = isinstance(linear, TwoPointPlant)
        return TransformedPlant(linear=linear, transform=transform, has_peak=has_peak)

    def _build_linear_with_peak(self, period_s: float, motion: Motion) -> Plant:
        min_feed_conduction = replace(
            self.conduction, feed=min(feed for _, feed in self.feed_mm_s) * MM
        )
        hot_spot = find_hot_spot(min_feed_conduction)
        plant = self._build_at(self.spot, period_s, motion)
        if math.dist(hot_spot, self.spot) < 0.01 * self.beam.half_size[0]:
            return plant
        return TwoPointPlant(
            viewing_spot=plant, hot_spot=self._build_at(hot_spot, period_s, motion)
        )

    def _build_at(self, spot: tuple[float, float], period_s: float, motion: Motion) -> Plant:
        if not motion.steady:
            return self._build_variable_feed(spot, motion)
        realisation = fit_realisation(self.conduction, spot, period_s)
        return ConvolutionPlant.from_settings(realisation, self.absorptivity, self.ambient_c)

    def _build_variable_feed(self, spot: tuple[float, float], motion: Motion) -> VariableFeedPlant:
        return VariableFeedPlant.from_settings(
            self.conduction, spot, motion, self.absorptivity, self.ambient_c
        )

    def build_sampler(self, plant: Any, area: ViewingArea, motion: Motion) -> SurfaceSampler:
        surface: SurfaceModel = (
            ConstantFeedSurface.from_settings(
                self.conduction, area, motion.period_s, self.absorptivity, self.ambient_c
            )
            if motion.steady
            else VariableFeedSurface(plant=self._build_variable_feed(self.spot, motion))
        )
        if (transform := self.transform) is not None:
            surface = TransformedSurface(linear=surface, transform=transform)
        return GreenSampler.from_surface(surface, self.beam, area, self.ambient_c)

    def create_surrogate(self) -> GreenSettings:
        surrogate = replace(self, feed_mm_s=self.feed_mm_s[:1])
        return surrogate if self.is_linear else _LinearSettings.model_construct(**vars(surrogate))

    def create_temperature_field(self, trace: Trace, period_s: float) -> GreenField:
        absorbed_w, positions = self.absorptivity * trace["heat_w"], MM * trace["position_mm"]
        return GreenField(
            self.conduction, absorbed_w, positions, period_s, self.ambient_c, self.field_transform
        )

    def find_first_melt(self, block: Any, trace: Trace, period_s: float) -> SurfacePoint | None:
        is_variable = isinstance(_get_linear_plant(block), VariableFeedPlant)
        return self._search_surface(is_variable, trace, period_s, self.melting_c, False)

    def prepare_hardening(
        self, block: Any, trace: Trace, period_s: float
    ) -> Callable[[], Hardening]:
        is_variable = isinstance(_get_linear_plant(block), VariableFeedPlant)
        return partial(self._estimate_hardening, is_variable, trace, period_s)

    def _estimate_hardening(self, is_variable: bool, trace: Trace, period_s: float) -> Hardening:
        peak_c = float(trace["temperature_c"].max())
        if peak := self._search_surface(is_variable, trace, period_s, peak_c, True):
            peak_c = self.ambient_c + float(peak.rise_k)
        field = self.create_temperature_field(trace, period_s)
        return estimate_hardening(field, self.get_zone_criteria(self.ambient_c), peak_c)

    def _search_surface(
        self, is_variable: bool, trace: Trace, period_s: float, min_c: float, find_max: bool
    ) -> SurfacePoint | None:
        """Search the linear plant, which has its peaks at the same points and ticks."""
        transform, ambient_c = self.transform, self.ambient_c
        min_rise_k = (transform.invert_temperature(min_c) if transform else min_c) - ambient_c
        if is_variable:
            field = self.create_temperature_field(trace, period_s)
            field = replace(field, transform=None, bin_growth=BIN_GROWTH)
            point = search_variable_feed(field, min_rise_k, find_max)
        else:
            point = search_constant_feed(
                self.conduction, trace["heat_w"], period_s, min_rise_k / self.absorptivity, find_max
            )
            point = point and point._replace(rise_k=self.absorptivity * point.rise_k)
        if point is None or transform is None:
            return point
        peak_c = transform_temperature(transform, ambient_c + point.rise_k)
        return point._replace(rise_k=peak_c - ambient_c)


class _LinearSettings(GreenSettings):
    """The plant without its transform. `kind` has no default, so that it is not registered."""

    kind: Literal["green"]

    @property
    def is_linear(self) -> bool:
        return True


def _get_linear_plant(plant: Plant) -> Plant:
    return plant.linear if isinstance(plant, TransformedPlant) else plant
