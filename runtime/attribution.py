"""Attribution of alarms to the faults that caused them."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from functools import partial

import numpy as np

from ..base.arrays import Vector
from ..sim.clock import to_seconds
from ..sim.controller import Controller
from ..sim.signals import Signals
from ..sim.timeline import FaultActivation
from ..sim.trace import Trace, find_intervals
from .resolution import ResolvedScenario
from .simulation import Simulation

REPLAY_CHUNK_TICKS = 64


class _CommandPlayback(Controller):
    command_w: Vector

    def step(self, signals: Signals) -> float:
        command_w: float = self.command_w[signals.tick]
        return command_w


type Interval = tuple[int, int]


def find_detection_ticks(
    scenario: ResolvedScenario, activations: list[FaultActivation], trace: Trace
) -> list[int | None]:
    """Return for each fault the first tick of an alarm that it caused, or None."""
    row_count = len(trace["alarm"])
    intervals = {
        index: (activation.onset, row_count if activation.end is None else activation.end)
        for index, activation in enumerate(activations)
        if activation.onset is not None and activation.onset < row_count
    }
    replay = partial(_replay_single_fault, scenario, trace)
    ticks = attribute_alarms(scenario, find_intervals(trace["alarm"]), intervals, replay)
    return [ticks.get(index) for index in range(len(activations))]


def attribute_alarms(
    scenario: ResolvedScenario,
    alarms: Sequence[Interval],
    intervals: Mapping[int, Interval],
    replay_fault: Callable[[int, Interval, int], int | None],
) -> dict[int, int]:
    """Return the detection tick of each detected fault in `intervals`, by the fault's index.

    An alarm that began before every fault counts for none. Where another fault could have caused
    an alarm, the run's commands are replayed with one fault alone, which must raise an alarm too.
    """
    ticks: dict[int, int] = {}
    if not (alarms and intervals):
        return ticks
    first_onset = min(intervals.values())[0]
    alarms = [alarm for alarm in alarms if alarm[0] >= first_onset]
    memory = 2 * scenario.process_model.settling_ticks if len(intervals) > 1 else 0
    for index, (onset, end) in intervals.items():
        if (alarm := _find_alarm(alarms, onset)) is None:
            continue
        tick = max(alarm[0], onset)
        if any(
            other != index and other_onset <= tick and other_end + memory >= min(alarm[0], onset)
            for other, (other_onset, other_end) in intervals.items()
        ):
            solo_tick = replay_fault(index, (onset, end), min(end + memory, alarms[-1][1]))
            if solo_tick is None or (alarm := _find_alarm(alarms, solo_tick)) is None:
                continue
            tick = max(alarm[0], solo_tick)
        ticks[index] = tick
    return ticks


def _find_alarm(alarms: Sequence[Interval], tick: int) -> Interval | None:
    """Return the first alarm that is active at `tick` or later."""
    return next((alarm for alarm in alarms if alarm[1] > tick), None)


def _replay_single_fault(
    scenario: ResolvedScenario, trace: Trace, index: int, interval: Interval, stop: int
) -> int | None:
    """Return the first alarm tick in [onset, `stop`) if only the fault at `index` acts."""
    onset_s, end_s = (to_seconds(tick, scenario.period_s) for tick in interval)
    triggers = dict.fromkeys(("position_mm", "above_c", "below_c", "duration_s"))
    # The other faults stay in the list, since a fault's index selects its random stream.
    faults = tuple(
        replace(fault, **triggers, start_s=onset_s if other == index else end_s + 1e9, end_s=end_s)
        for other, fault in enumerate(scenario.faults)
    )
    playback = _CommandPlayback(command_w=trace["command_w"])
    # The commands already include the supervisor's limits, so the replay must not apply them again.
    supervisor = replace(scenario.supervisor, response="alarm", cap_w=None)
    controller = replace(scenario.controller, setpoint_c=None)
    replay = replace(scenario, faults=faults, controller=controller, supervisor=supervisor)
    with Simulation(replay, stop, playback) as simulation:
        simulation.run(onset := interval[0])
        while (start := simulation.tick) < stop:
            simulation.run(min(max(start - onset, REPLAY_CHUNK_TICKS), stop - start))
            is_rising = np.diff(simulation.get_trace()["alarm"], prepend=0)[onset:] > 0
            if is_rising.any():
                return onset + int(is_rising.argmax())
    return None
