"""The part of the model's error that changes with the geometry or the feed.

An error of the conductivity or the specific heat has another effect on a thin wall, or at a lower
feed, than where the estimator learned it. The change of that effect is at most `bound` times the
change of g, the model's temperature less that of its time-invariant surrogate.

So an offset follows the residual inside an interval. Each change of g widens the interval, and it
then contracts to the offset. While g is constant, the offset is too, and absorbs no fault.
"""

import math

from ..jit import Block, State
from ..sim.motion import Motion
from ..sim.open_loop import IDEAL_SENSOR, OpenLoopModel, create_ideal_sensor
from ..sim.plant import PlantSettings, get_design_plant
from ..sim.process_model import ProcessModel
from ..sim.surface import HasSurface
from .residual import Residual, Status

TRACKING_S = 0.07
"""Time constant with which the offset follows the residual."""

CONTRACTION_S = 0.55
"""Time constant with which the interval contracts."""

LAG_FRACTION = 0.6
"""The part of the offset's maximum lag that is added to the tolerance."""

NONLINEARITY = 0.025
"""The tolerance per kelvin of correction, since the model then runs at a wrong temperature."""

FULL_BOUND_CORRECTION_K = 10.0
"""The bound shrinks in proportion while the model has needed less correction than this."""

DEAD_BAND_K = 3.0
"""The ripple of the power moves g by less than this."""


class VariationTracker(Block):
    surrogate: OpenLoopModel
    bound: float
    tracking_decay: float
    interval_decay: float

    max_correction_k: State[float] = 0.0
    offset_k: State[float] = 0.0
    min_offset_k: State[float] = 0.0
    max_offset_k: State[float] = 0.0
    anchor_k: State[float] = 0.0  # g, after the dead band
    lag_k: State[float] = 0.0  # the maximum lag of the offset
    tolerance_k: State[float] = 0.0

    @staticmethod
    def from_settings(
        model: PlantSettings, process: ProcessModel, bound: float
    ) -> VariationTracker:
        surrogate, period_s = get_design_plant(model), process.period_s
        motion = Motion.from_settings(surrogate.feed, period_s)
        plant = surrogate.build(period_s, motion)
        # Both must view the same area, or g would change with the power. A camera reads the hot
        # spot, as the surrogate does by default.
        is_circle = process.sensor.get_viewing_area((0.0, 0.0)).shape == "circle"
        has_area = is_circle and isinstance(model, HasSurface)
        sensor = create_ideal_sensor(process.sensor) if has_area else IDEAL_SENSOR
        return VariationTracker(
            surrogate=OpenLoopModel.from_settings(surrogate, plant, motion, process.laser, sensor),
            bound=bound,
            tracking_decay=math.exp(-period_s / TRACKING_S),
            interval_decay=math.exp(-period_s / CONTRACTION_S),
        )

    def step(
        self, command_w: float, model: OpenLoopModel, residual: Residual, correction_k: float
    ) -> None:
        """Follow this tick's residual, and then widen the interval for the model's new state.

        `correction_k` is the significant part of the estimator's correction.
        """
        offset_k = self.offset_k
        if residual.status == Status.VALID and residual.score <= 1:
            offset_k += (1 - self.tracking_decay) * residual.value_k
            self.offset_k = offset_k = min(max(offset_k, self.min_offset_k), self.max_offset_k)

        self.surrogate.step(command_w)
        change_k = 0.0
        if model.surface.plant.is_spot_on_part:
            change_k = model.surface.viewed_c - self.surrogate.measured_c - self.anchor_k
            change_k -= min(max(change_k, -DEAD_BAND_K), DEAD_BAND_K)
            self.anchor_k += change_k
        self.max_correction_k = max(self.max_correction_k, abs(correction_k))
        bound = self.bound * min(self.max_correction_k / FULL_BOUND_CORRECTION_K, 1.0)
        widening_k, decay = bound * abs(change_k), self.interval_decay
        self.min_offset_k = offset_k + decay * (self.min_offset_k - offset_k) - widening_k
        self.max_offset_k = offset_k + decay * (self.max_offset_k - offset_k) + widening_k
        self.lag_k = self.tracking_decay * self.lag_k + widening_k
        self.tolerance_k = LAG_FRACTION * self.lag_k + NONLINEARITY * abs(correction_k)
