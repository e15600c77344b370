"""The state of one run. Every driver (run, paced run, Stepper, batch) builds it here."""

from typing import Self

import numpy as np

from ..jit import get_compiled_method
from ..sim.computer import ControlComputer
from ..sim.controller import Controller
from ..sim.faults import FaultSettings
from ..sim.faults.injection import InjectionPoints
from ..sim.loop import Loop
from ..sim.motion import Motion
from ..sim.plant import PlantSettings
from ..sim.profile import Profile
from ..sim.signals import NO_SETPOINT, Signals
from ..sim.timeline import Timeline
from ..sim.trace import Recorder, Trace, create_trace
from ..supervision.supervisor import ModelBasedSupervisor
from .resolution import ResolvedScenario
lazy from .recording import record_nominal_run

_SENSOR_STREAM, _LASER_STREAM, _FAULT_STREAMS = range(3)
UNUSED_STREAM = np.random.default_rng(0)


def _create_bit_generator(seed: int, source: tuple[int, ...]) -> np.random.SFC64:
    """Return the stream of one noise source, which is independent of all other sources."""
    return np.random.SFC64(np.random.SeedSequence(seed, spawn_key=source))


class ExternalController(Controller):
    """Stands for a caller that uses `read_sensor` and `apply_power`."""

    def step(self, signals: Signals) -> float:
        return signals.command_w


class _SupervisedComputer(ControlComputer):
    supervisor: ModelBasedSupervisor  # the concrete type lets the compiler inline it


class SupervisedLoop(Loop):
    computer: _SupervisedComputer

    @property
    def supervisor(self) -> ModelBasedSupervisor:
        return self.computer.supervisor


def _build_setpoint_profile(scenario: ResolvedScenario) -> Profile:
    if scenario.program.setpoint_c:
        return Profile.from_positions(scenario.program.setpoint_c)
    controller = scenario.controller
    is_linear = controller.setpoint_interpolation == "ramps"
    return Profile.from_times(controller.setpoint_c or NO_SETPOINT, scenario.period_s, is_linear)


def build_feed_profile(scenario: ResolvedScenario) -> Profile:
    """Return the feed that the control computer previews."""
    if scenario.program.feed_mm_s:
        return Profile.from_positions(scenario.program.feed_mm_s)
    return Profile.from_times(scenario.plant.feed or ((0.0, 0.0),), scenario.period_s)


def build_motion(scenario: ResolvedScenario) -> Motion:
    has_fault = any(fault.site == "feed" for fault in scenario.faults)
    if has_fault and scenario.program.feed_mm_s:  # a delayed axis reaches each feed later
        return Motion.from_profile(build_feed_profile(scenario), scenario.period_s, has_fault)
    return Motion.from_settings(scenario.plant.feed, scenario.period_s, has_fault)


def _select_model_plant(scenario: ResolvedScenario) -> PlantSettings:
    if scenario.supervisor.is_recorded:
        return record_nominal_run(scenario, Simulation)
    return scenario.supervisor_plant


def build_control_computer(
    scenario: ResolvedScenario,
    controller: Controller | None = None,
    supervisor: ModelBasedSupervisor | None = None,
) -> _SupervisedComputer:
    """Return the computer of `scenario`, with `controller` and `supervisor` in place of its own."""
    period_s, laser, program = scenario.period_s, scenario.laser, scenario.program
    return _SupervisedComputer(
        signals=Signals(
            period_s=period_s,
            setpoints=_build_setpoint_profile(scenario),
            feeds=build_feed_profile(scenario),
            temperature_c=scenario.plant.ambient_c,
            max_power_w=laser.max_power_w,
        ),
        program=program.build(period_s, laser.max_power_w),
        supervisor=supervisor
        or scenario.supervisor.build(
            _select_model_plant(scenario), scenario.supervisor_process_model
        ),
        filter=scenario.pyrometer.build_filter(period_s),
        controller=controller or scenario.controller.build(scenario.process_model),
        limits=laser.build_limits(period_s),
    )


class Simulation:
    """A loop and its timeline, at tick 0. As a context manager, it closes the plug-ins.

    The recorder holds `buffer_rows` rows; by default, the whole run. `controller` and
    `supervisor` are blocks to use in place of the scenario's.
    """

    def __init__(
        self,
        scenario: ResolvedScenario,
        buffer_rows: int | None = None,
        controller: Controller | None = None,
        supervisor: ModelBasedSupervisor | None = None,
    ) -> None:
        self.scenario = scenario
        self.streams: dict[tuple[int, ...], np.random.Generator] = {}
        period_s, sensor, laser = scenario.period_s, scenario.pyrometer, scenario.laser
        motion = build_motion(scenario)
        self.plant = plant = scenario.plant.build_observed(period_s, motion)
        surface = sensor.build_surface(scenario.plant, plant, motion)
        if supervisor is None:
            model = _select_model_plant(scenario)
            twin_of = surface if model is scenario.plant or model == scenario.plant else None
            supervisor = scenario.supervisor.build(
                model, scenario.supervisor_process_model, twin_of
            )
        computer = build_control_computer(scenario, controller, supervisor)
        measurement = sensor.build_chain(
            period_s, scenario.plant.ambient_c, self._create_stream(_SENSOR_STREAM)
        )
        laser_stream = self._create_stream(_LASER_STREAM) if laser.noise_fraction else UNUSED_STREAM

        self.signals = computer.signals
        components = [self.signals, supervisor, measurement.sensor, computer.controller, plant]
        components += [computer.program] if scenario.program.has_rows else []
        setpoints = self.signals.setpoints
        self.loop = SupervisedLoop(
            signals=self.signals,
            measurement=measurement,
            computer=computer,
            laser=laser.build_source(period_s, laser_stream),
            motion=motion,
            surface=surface,
            faults=InjectionPoints.create_empty(),
            recorder=Recorder.from_components(components, buffer_rows or scenario.row_count),
            last_tick=scenario.row_count - 1,
            has_setpoint_ramps=setpoints.is_linear and not setpoints.is_by_position,
        )
        if isinstance(controller, ExternalController):
            self._read_sensor = get_compiled_method(self.loop.read_sensor)
            self._apply_power = get_compiled_method(self.loop.apply_power)
        self.timeline = Timeline(self.loop, period_s)
        self._schedule_setpoints()
        for fault in scenario.faults:
            self.add_fault(fault)

    def _schedule_setpoints(self) -> None:
        controller = self.scenario.controller
        is_stepped = controller.setpoint_interpolation == "steps"
        self.timeline.schedule_setpoints((is_stepped and controller.setpoint_c) or ())

    def change_setpoints(self, scenario: ResolvedScenario) -> None:
        """Continue with `scenario`, which differs only in the values of its set-point."""
        self.scenario, self.signals.setpoints = scenario, _build_setpoint_profile(scenario)
        self._schedule_setpoints()

    def _create_stream(self, *source: int) -> np.random.Generator:
        stream = np.random.Generator(_create_bit_generator(self.scenario.seed, source))
        self.streams[source] = stream
        return stream

    def restart_run(self, scenario: ResolvedScenario) -> None:
        """Return to tick 0 with `scenario`, which may differ only in its seed.

        The loop must be resettable. Earlier traces are overwritten.
        """
        self.scenario = scenario
        self.loop.reset()
        for source, stream in self.streams.items():
            stream.bit_generator.state = _create_bit_generator(scenario.seed, source).state
        self.timeline.restart_run()

    def add_fault(self, fault: FaultSettings) -> None:
        """Schedule `fault` as the next in the scenario's list."""
        scenario, index = self.scenario, len(self.timeline.activations)
        random = self._create_stream(_FAULT_STREAMS, index) if fault.is_random else UNUSED_STREAM
        injectors = fault.build_injectors(scenario.period_s, random)
        self.loop.faults.add_injectors(injectors.items())
        self.timeline.schedule_fault(fault, injectors.values())

    @property
    def tick(self) -> int:
        """The number of completed ticks."""
        return self.signals.tick

    def run(self, tick_count: int | None = None) -> None:
        """Run `tick_count` ticks with the scenario's controller; by default, to the end."""
        self.timeline.run(self.scenario.row_count - self.tick if tick_count is None else tick_count)

    def read_sensor(self) -> float:
        """Run the first half of a tick, and return the controller's input in °C."""
        self.timeline.process_due_events()
        return self._read_sensor()

    def apply_power(self, requested_w: float) -> None:
        """Run the second half of a tick, with `requested_w` as the controller's output."""
        self._apply_power(requested_w)
        self.timeline.check_outputs()

    def get_trace(self) -> Trace:
        """Return views of the recorded rows, which must start at tick 0."""
        recorder = self.loop.recorder
        return create_trace(recorder, recorder.record[:, : recorder.row], 0, self.scenario.period_s)

    def close(self) -> None:
        """Call `close` on every plug-in that has it."""
        self.loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
