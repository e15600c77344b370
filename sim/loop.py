"""The order of operations in one tick."""

import math

from ..base.units import MM
from ..jit import Block, State
from .computer import ControlComputer
from .faults.injection import InjectionPoints
from .laser import LaserSource
from .motion import Motion
from .plant import Surface
from .sensor import MeasurementChain
from .signals import Signals
from .trace import Recorder


class Loop(Block):
    """Sensor, control computer, laser and plant, in the order of a tick."""

    signals: Signals
    measurement: MeasurementChain
    computer: ControlComputer
    laser: LaserSource
    motion: Motion
    surface: Surface
    faults: InjectionPoints
    recorder: Recorder

    last_tick: int  # the plant does not advance past it, so that its state matches the last row
    has_setpoint_ramps: bool  # in time; the timeline applies steps
    is_laser_enabled: State[bool] = True

    # `run` returns when the temperature or the position leaves these bounds.
    min_temperature_c: State[float] = -math.inf
    max_temperature_c: State[float] = math.inf
    max_position_m: State[float] = math.inf

    def read_sensor(self) -> float:
        """Run the first half of a tick, and return the controller's input."""
        signals = self.signals
        signals.position_mm = self.motion.position * (1 / MM)
        signals.feed_mm_s = self.motion.feed_m_s * (1 / MM)
        if self.has_setpoint_ramps:
            signals.setpoint_c = signals.preview_profile(signals.setpoints, 0)
        measured_c = self.measurement.measure_surface(self.surface, self.faults, signals.tick)
        return self.computer.process_measurement(measured_c)

    def apply_power(self, controller_output_w: float) -> None:
        """Run the second half: command the laser, record the row, and advance plant and model."""
        signals, faults, computer = self.signals, self.faults, self.computer
        tick, supervisor = signals.tick, computer.supervisor
        requested_w = faults.command.apply_faults(computer.apply_program(controller_output_w), tick)
        computer.set_command(requested_w, self.is_laser_enabled)
        command_w, is_off = signals.command_w, supervisor.is_tripped or not self.is_laser_enabled

        fault_free_power_w = self.laser.step(command_w)
        power_w = faults.power.apply_faults(fault_free_power_w, tick)
        if is_off:  # this also stops a stuck laser, and a shutdown bypasses the laser's lag
            power_w = 0.0 if supervisor.is_tripped else min(power_w, fault_free_power_w)
        heat_w = faults.heat.apply_faults(power_w, tick)
        signals.power_w, signals.heat_w = power_w, heat_w
        self.recorder.record_row()

        if tick != self.last_tick:
            self.motion.advance_position(max(faults.feed.apply_faults(1.0, tick), 0.0))
            signals.temperature_c = self.surface.step(heat_w)
            supervisor.advance_model(command_w)
        signals.tick = tick + 1

    def run(self, tick_count: int) -> None:
        """Run `tick_count` ticks, or fewer if a bound is crossed or a signal is not finite."""
        signals = self.signals
        for _ in range(tick_count):
            self.read_sensor()
            output_w = self.computer.run_controller()
            if not math.isfinite(output_w):
                return
            self.apply_power(output_w)
            is_inside = self.min_temperature_c <= signals.temperature_c <= self.max_temperature_c
            if not is_inside or self.motion.position >= self.max_position_m:
                return
