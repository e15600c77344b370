"""The control computer: everything between the sensor's reading and the laser's command."""

from ..jit import Block, State
from .controller import Controller
from .dynamics import Butterworth
from .laser import CommandLimits
from .program import Mode, Program
from .signals import Signals

SCHEDULE_TOLERANCE_K = 0.5
"""The scheduled set-points are previewed only while the caller's is this close to them."""


class Supervisor(Block):
    """Checks each measurement against a model, and can override the reading and the power.

    A computer narrows its field to one implementation, whose methods are inlined; as an interface
    they would be compiled twice.
    """

    is_tripped: State[bool] = False  # the laser is shut down for the rest of the run
    is_using_model: State[bool] = False  # the controller's reading is the model's estimate

    def check_measurement(self, signals: Signals) -> None:
        """Set `is_measurement_valid`, `model_c`, `residual_k` and `alarm` from `measured_c`."""
        raise NotImplementedError

    def select_reading(self, signals: Signals) -> float:
        """Return the controller's input."""
        raise NotImplementedError

    def limit_power(self, signals: Signals, requested_w: float) -> float:
        """Return the allowed power. `requested_w` is NaN if the controller's output was lost."""
        raise NotImplementedError

    def advance_model(self, command_w: float) -> None:
        """Move the model to the next tick."""
        raise NotImplementedError


class ControlComputer(Block):
    """Program, supervisor, filter, controller and limits."""

    signals: Signals
    program: Program
    supervisor: Supervisor
    filter: Butterworth
    controller: Controller
    limits: CommandLimits

    def step(self, setpoint_c: float, measured_c: float, position_mm: float) -> float:
        """Run one tick, and return the command in W. A program's set-point takes precedence."""
        signals = self.signals
        signals.setpoint_c, signals.position_mm = setpoint_c, position_mm
        signals.feed_mm_s = signals.preview_feed(0)
        if not signals.setpoints.is_by_position:
            deviation_k = setpoint_c - signals.preview_profile(signals.setpoints, 0)
            signals.is_on_schedule = abs(deviation_k) <= SCHEDULE_TOLERANCE_K
        self.process_measurement(measured_c)
        self.set_command(self.apply_program(self.run_controller()), True)
        self.supervisor.advance_model(signals.command_w)
        signals.tick += 1
        return signals.command_w

    def process_measurement(self, measured_c: float) -> float:
        """Check and filter a measurement, and return the controller's input."""
        signals = self.signals
        if self.program.is_active:
            self.program.update_signals(signals)
            signals.max_power_w = min(signals.max_power_w, self.limits.max_w)
        signals.measured_c = measured_c
        self.supervisor.check_measurement(signals)
        if signals.is_measurement_valid:
            signals.filtered_c = self.filter.step(measured_c)
        else:
            signals.filtered_c, self.filter.is_initialised = measured_c, False
        signals.reading_c = self.supervisor.select_reading(signals)
        return signals.reading_c

    def run_controller(self) -> float:
        """Return the controller's output. It only tracks while the program overrides it."""
        signals = self.signals
        if self.program.is_active and self.program.program_mode != Mode.CONTROL.value:
            self.controller.track_signals(signals)
        else:
            signals.requested_power_w = self.controller.step(signals)
        return signals.requested_power_w

    def apply_program(self, controller_output_w: float) -> float:
        """Return the requested power."""
        if self.program.is_active:
            return self.program.compute_request(controller_output_w)
        return controller_output_w

    def set_command(self, requested_w: float, is_enabled: bool) -> None:
        """Set `command_w` and `accepted_w` from a request, which is NaN if it was lost."""
        signals, program = self.signals, self.program
        allowed_w = self.supervisor.limit_power(signals, requested_w)
        if self.supervisor.is_tripped or signals.is_laser_off or not is_enabled:
            signals.command_w = 0.0
        else:
            allowed_w = min(allowed_w, signals.max_power_w)
            signals.command_w = self.limits.limit_command(allowed_w, signals.command_w)
        signals.accepted_w = (
            program.accept_command(signals.command_w) if program.is_active else signals.command_w
        )
