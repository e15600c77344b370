"""Model predictive control: model following, with a quadratic program as the planner.

`mpc_problem` states the program, and `model_following` the observer that removes the offset.
"""

from functools import lru_cache
from typing import Literal

from pydantic import Field

from ..base.arrays import Array
from ..base.units import MAX_TEMPERATURE_C, ZERO_CELSIUS_K
from ..sim.controller import SETPOINT_DESCRIPTION, Controller, ControllerSettings, Setpoint
from ..sim.process_model import ProcessModel
from .model_following import ModelFollowingController
from .mpc_problem import MpcPlanner, MpcProblem
from .pid import PidSettings
from .plan_limits import PlanLimits
from .predictor import Predictor, count_peak_ticks, fit_step_response
from .robust_pi import MAX_SENSITIVITY, design_robust_pi

MIN_SPEED, MAX_SPEED = 0.1, 4.0

MOVE_WEIGHT = 0.02
"""λ at `speed` = 1, for a pulse response that peaks at 1 K/W in its first tick."""


@lru_cache(maxsize=64)
def design_problem(model: ProcessModel, speed: float) -> MpcProblem:
    """Return the quadratic program, whose bandwidth is a few times 1/(time to the pulse's peak)."""
    scale_k_w = model.viewed_pulse.max() * count_peak_ticks(model) ** 2 / speed**2
    return MpcProblem.from_step_response(fit_step_response(model)[0], MOVE_WEIGHT * scale_k_w**2)


class MpcSettings(ControllerSettings):
    """Model predictive control within the laser's limits, designed from the nominal plant."""

    kind: Literal["mpc"] = "mpc"
    setpoint_c: Setpoint = Field(((0.0, 1100.0),), description=SETPOINT_DESCRIPTION)
    speed: float = Field(
        1.0,
        ge=MIN_SPEED,
        le=MAX_SPEED,
        description="Speed of the controller, which sets its peak sensitivity to 1 + 0.55·speed",
    )
    max_temperature_c: float | None = Field(
        None,
        gt=-ZERO_CELSIUS_K,
        le=MAX_TEMPERATURE_C,
        description="Limit on the predicted temperature that the sensor sees, °C",
    )
    preview: bool = Field(
        True, description="Whether the controller acts on future set-points and feeds"
    )

    def resolve_defaults(self, model: ProcessModel) -> MpcSettings:
        model.require_response('use kind = "pid" with kp and ki')
        return self

    def _design_observer(self, model: ProcessModel) -> PidSettings:
        kp, ki = design_robust_pi(model, 1 + (MAX_SENSITIVITY - 1) * self.speed)
        return PidSettings(kp=kp, ki=ki)

    def build(self, model: ProcessModel) -> Controller:
        problem = design_problem(model, self.speed)
        planner = MpcPlanner.from_problem(
            problem,
            self.preview * (model.delay_ticks + 1 + problem.points),
            model.laser.ramp_w_s is not None,
            self.max_temperature_c is not None,
        )
        observer = self._design_observer(model).build_feedback(model)
        predictor = Predictor.from_model(model, self.preview)
        limits = PlanLimits.from_model(model, self.max_demand[0], self.max_temperature_c)
        return ModelFollowingController.from_parts(model, predictor, planner, observer, limits)

    def get_transfer_function(self, model: ProcessModel) -> tuple[Array, Array]:
        """Return the observer: while no constraint is active, the plan does not depend on y."""
        return self._design_observer(model).get_transfer_function(model)

    def get_preview_ticks(self, model: ProcessModel) -> int:
        return self.preview * (model.delay_ticks + len(fit_step_response(model)[0]))

    def get_tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return {"speed": (MIN_SPEED, MAX_SPEED)}

    def get_warnings(self, model: ProcessModel) -> list[str]:
        max_setpoint_c, limit_c = self.max_demand[0], self.max_temperature_c
        if limit_c is None or limit_c >= max_setpoint_c:
            return []
        return [
            f"controller.max_temperature_c = {limit_c:g} is below the set-point of "
            f"{max_setpoint_c:g} °C, which is therefore not reached."
        ]
