"""Settings of the supervisor."""

import math
from copy import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from ..base.settings import FileReference, Settings, create_reference_schema
from ..sim.laser import LaserSettings
from ..sim.model_error import LearnedError
from ..sim.motion import Motion
from ..sim.open_loop import OpenLoopModel
from ..sim.plant import HasTwin, PlantSettings, Surface
from ..sim.process_model import ProcessModel
from ..sim.sensor import SensorSettings
from .detectors import DetectorBank
from .detectors.cusum import compute_cusum_threshold
from .estimator import DATA_SHEET_BOUND, RUN_TO_RUN_BOUND, ErrorEstimator
from .power_limiter import PowerLimiter
from .residual import CUSUM_ALLOWANCE, DetectorContext, Residual
from .supervisor import ModelBasedSupervisor, Response
from .tolerance import PowerActivity, ResidualTolerance
from .variation import VariationTracker

HANDOVER_S = 0.1
"""Time constant with which the controller's input changes between sensor and model."""

STATISTICAL_TEST_COUNT = 3
"""The CUSUM, stuck and collapse tests share the false-alarm budget equally."""


def _read_model(value: Any, base_directory: Path) -> FileReference[PlantSettings | None]:
    """Return the plant that runs the trained model `value`; None for "recorded"."""
    if value == "recorded":
        return FileReference(value, None)
    try:
        plant = PlantSettings.model_validate(
            {"kind": "anfis", "model": value}, context=base_directory
        )
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
    return FileReference(plant.model_dump(mode="json")["model"], plant)


class SupervisorSettings(Settings):
    """The supervisor."""

    response: Literal["alarm", "shutdown", "cap", "ride-through"] = Field(
        "alarm", description="Action during an alarm"
    )
    cap_w: float | None = Field(
        None,
        ge=0,
        description='Power limit of the response "cap", W; default: the power with which the model '
        "reaches the set-point",
    )
    false_alarms_per_hour: float = Field(
        0.001, ge=1e-9, le=100, description="False-alarm rate from which the thresholds are derived"
    )
    uncertainty: float | None = Field(
        None,
        ge=0,
        le=10,
        description="Fixed bound on the model's error, as a fraction of its rise; "
        "default: the error is learned",
    )
    prior_bound: float | None = Field(
        None,
        gt=0,
        le=10,
        description="Maximum error that a run may learn, as a fraction of the model's rise; "
        f"default: {DATA_SHEET_BOUND}, or {RUN_TO_RUN_BOUND} beyond an error learned from logs",
    )
    noise_correlation: float = Field(
        0, ge=0, le=0.999, description="Correlation of the sensor's noise between successive ticks"
    )
    learned_error: LearnedError | None = Field(
        None, description="The model's error on fault-free logs; `calibrate` writes it"
    )
    model: (
        Annotated[FileReference[PlantSettings | None], create_reference_schema(_read_model)] | None
    ) = Field(
        None,
        description='Path of a file from `laserloop train`, "standard" or "paper" for a '
        'bundled model, or "recorded" for a compact model of the nominal run; '
        "default: the nominal plant",
    )

    def find_validation_errors(self) -> dict[str, str]:
        if self.cap_w is not None and self.response != "cap":
            return {"cap_w": 'has no effect unless response = "cap"'}
        if self.prior_bound is not None and self.uncertainty is not None:
            return {"prior_bound": "has no effect with uncertainty, which turns learning off"}
        return {}

    def get_learned_error(self, plant: PlantSettings) -> LearnedError | None:
        """Return the error of the model `plant` that was learned offline, if it applies."""
        if self.uncertainty is not None:
            return None
        return self.learned_error or plant.model_error.learned

    def get_prior_bound(self, plant: PlantSettings) -> float:
        """Return `prior_bound`, or its default for the model `plant`."""
        has_learned_error = self.get_learned_error(plant) is not None
        return self.prior_bound or (RUN_TO_RUN_BOUND if has_learned_error else DATA_SHEET_BOUND)

    @property
    def is_recorded(self) -> bool:
        """Whether a run replaces the model with a recording of the nominal plant."""
        return self.model is not None and self.model.content is None

    def get_model_plant(self, nominal: PlantSettings) -> PlantSettings:
        """Return the plant that the readings are compared with."""
        trained = self.model.content if self.model else None
        return replace(trained, ambient_c=nominal.ambient_c) if trained else nominal

    def get_model_instruments(
        self, laser: LaserSettings, sensor: SensorSettings
    ) -> tuple[LaserSettings, SensorSettings]:
        """Return the instruments around the model. One trained on logs includes their delays."""
        if not (self.model and self.model.content and self.model.content.model_error.learned):
            return laser, sensor
        laser = replace(laser, dead_time_s=0.0, lag_s=0.0)
        return laser, replace(sensor, response_s=0.0, latency_s=0.0)

    def _build_trackers(
        self, plant: PlantSettings, process: ProcessModel
    ) -> tuple[VariationTracker, ...]:
        if plant.is_time_invariant or self.uncertainty is not None:
            return ()
        return (VariationTracker.from_settings(plant, process, self.get_prior_bound(plant)),)

    def build(
        self, plant: PlantSettings, process: ProcessModel, twin_of: Surface | None = None
    ) -> ModelBasedSupervisor:
        """Return a supervisor whose model is `plant`, which has the process model `process`.

        `twin_of` is the loop's surface, if its plant has the same settings as the model.
        """
        period_s, sensor, learned = process.period_s, process.sensor, self.get_learned_error(plant)
        error, activity = learned or plant.model_error, PowerActivity.from_settings(period_s)
        rate = min(self.false_alarms_per_hour * period_s / 3600, 0.1) / STATISTICAL_TEST_COUNT
        context = DetectorContext(plant, process, rate, self.noise_correlation)
        # With too little noise, the quantisation error does not average out.
        quantisation_k = sensor.quantum_k / 2 if sensor.quantum_k > 2 * sensor.noise_k else 0.0
        noise_k = CUSUM_ALLOWANCE * context.noise_k + quantisation_k

        motion = Motion.from_settings(plant.feed, period_s)
        if twin_of is not None and isinstance(plant, HasTwin):
            model_plant = plant.build_twin(twin_of.plant, period_s, motion)
        else:
            model_plant = plant.build_with_peak(period_s, motion)
        instruments = self.get_model_instruments(process.laser, sensor)
        return ModelBasedSupervisor(
            model=OpenLoopModel.from_settings(plant, model_plant, motion, *instruments, twin_of),
            residual=Residual(tolerance_k=noise_k + error.steady_k),
            tolerance=ResidualTolerance(
                noise_k=noise_k,
                steady_k=error.steady_k,
                transient_k_w=error.transient_k_w,
                max_trained_w=plant.model_error.max_trained_w,
                extrapolation_k_w=plant.model_error.extrapolation_k_w,
                uncertainty=self.uncertainty or 0.0,
                activity=activity,
            ),
            estimator=ErrorEstimator.from_settings(
                process, learned, self.get_prior_bound(plant), context.noise_k, activity.decay
            ),
            is_adaptive=self.uncertainty is None,
            trackers=self._build_trackers(plant, process),
            detectors=DetectorBank.from_context(context),
            limiter=PowerLimiter.from_settings(process),
            response=Response[self.response.upper().replace("-", "_")],
            cap_w=math.nan if self.cap_w is None else self.cap_w,
            ambient_c=plant.ambient_c,
            sensor_memory_ticks=math.ceil((sensor.latency_s + 5 * sensor.response_s) / period_s),
            handover_decay=math.exp(-period_s / HANDOVER_S),
            max_excess_step_k=compute_cusum_threshold(rate) * context.noise_k,
        )
