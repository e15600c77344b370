"""The code that runs inside an exported FMU, in the Python interpreter of the host."""

import json
import math
from collections.abc import Callable
from copy import deepcopy, replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from pythonfmu import (
    Boolean,
    DefaultExperiment,
    Fmi2Causality,
    Fmi2Slave,
    Fmi2Variability,
    Integer,
    Real,
)

from ..base.errors import InputError
from ..base.units import ZERO_CELSIUS_K
from ..runtime.resolution import resolve_scenario
from ..runtime.simulation import ExternalController, Simulation
from ..scenarios.plugin_loading import register_serialized_plugins
from ..scenarios.schema import Scenario
from ..sim.clock import to_fractional_ticks
from .fmu_workarounds import add_references, schedule_finalization

SCENARIO_NAME, PLUGINS_NAME = "scenario.json", "plugins.pickle"

OUTPUTS = frozendict(
    temperature_c="True temperature at the viewing spot",
    measured_c="Reading of the pyrometer",
    filtered_c="Reading after the low-pass filter",
    position_mm="Position of the beam along its path",
)
"""In the order of their value references, which FMUs of earlier releases rely on."""

UNITS = frozendict(
    w=("W", {"kg": "1", "m": "2", "s": "-3"}),
    c=("degC", {"K": "1", "offset": str(ZERO_CELSIUS_K)}),
    mm=("mm", {"m": "1", "factor": "0.001"}),
)
"""The name and the SI definition of the unit of each variable name's suffix."""

_STATE_NAMES = (
    "command_w",
    "laser_enabled",
    "seed_offset",
    "_start_s",
    "_held_inputs",
    "_simulation",
)


class PlantSlave(Fmi2Slave):  # type: ignore[misc]
    """Samples its inputs at the start of each tick, and updates its outputs at the end."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        resources = Path(self.resources)
        schedule_finalization(resources)
        if (plugins_path := resources / PLUGINS_NAME).exists():
            register_serialized_plugins(plugins_path.read_bytes())
        table = json.loads((resources / SCENARIO_NAME).read_text())
        self._scenario = scenario = Scenario.parse(table, SCENARIO_NAME, resources)
        # XML cannot represent most control characters, even as entities.
        title = "".join(c if c.isprintable() else " " for c in scenario.title)
        self.description = title or "Laser, plant, pyrometer and faults from laserloop"
        self.default_experiment = DefaultExperiment(0.0, scenario.duration_s, scenario.period_s)

        self.command_w, self.laser_enabled, self.seed_offset = 0.0, True, 0
        self._start_s = 0.0
        self._held_inputs: tuple[float, bool] | None = None  # of a tick that is in progress
        self._simulation: Simulation | None = None
        self._register_variables()

    def _register_variables(self) -> None:
        def register_variable(kind: Callable[..., Any], name: str, text: str, **keys: Any) -> None:
            self.register_variable(kind(name, description=text, **keys))

        register_input = partial(register_variable, causality=Fmi2Causality.input)
        register_input(Real, "command_w", "Requested power, before the laser's limits")
        register_input(
            Boolean,
            "laser_enabled",
            "False switches the laser off, bypassing its ramp limit and minimum power",
            variability=Fmi2Variability.discrete,
        )
        register_variable(
            Integer,
            "seed_offset",
            "Added to the scenario's seed",
            causality=Fmi2Causality.parameter,
            variability=Fmi2Variability.fixed,
            setter=self._set_seed_offset,
        )
        for name, text in OUTPUTS.items():
            getter = partial(self._get_signal, name)
            register_variable(Real, name, text, causality=Fmi2Causality.output, getter=getter)

    def to_xml(self, model_options: dict[str, str] | None = None) -> Element:
        """Add what PythonFMU omits: units, initial unknowns, and that no input feeds through."""
        root: Element = super().to_xml(model_options or {})
        definitions = Element("UnitDefinitions")
        for name, base_unit in UNITS.values():
            SubElement(SubElement(definitions, "Unit", name=name), "BaseUnit", base_unit)
        root.insert(1, definitions)
        for variable in root.iterfind("ModelVariables/*[Real]"):
            variable[0].set("unit", UNITS[variable.attrib["name"].rpartition("_")[2]][0])
        (structure,) = root.iterfind("ModelStructure")
        initial_unknowns = SubElement(structure, "InitialUnknowns")
        seed_index = next(i for i, v in enumerate(self.vars.values(), 1) if isinstance(v, Integer))
        for output in structure[0]:
            SubElement(initial_unknowns, "Unknown", output.attrib, dependencies=str(seed_index))
            output.set("dependencies", "")
        return root

    def _set_seed_offset(self, seed_offset: int) -> None:
        self.terminate()
        self.seed_offset, self._simulation = seed_offset, None

    def _get_signal(self, name: str) -> float:
        return float(getattr(self._get_simulation().signals, name))

    def _get_simulation(self) -> Simulation:
        """Return the simulation, which is built on first use, after the host has set the seed."""
        if self._simulation is None:
            seed = (self._scenario.seed + self.seed_offset) % 2**63
            scenario = resolve_scenario(replace(self._scenario, seed=seed))
            self._simulation = Simulation(scenario, buffer_rows=1, controller=ExternalController())
            self._simulation.loop.last_tick = -1  # the host decides when the run ends
            self._simulation.read_sensor()
        return self._simulation

    def setup_experiment(self, start_time: float, *_: float | None) -> None:
        self._start_s = start_time

    def do_step(self, current_time: float, step_size: float) -> bool:
        try:
            self._advance_simulation(current_time + step_size)
        except BaseException:
            add_references(self, type(self), self.log_queue)
            raise
        return True

    def _advance_simulation(self, end_s: float) -> None:
        """Complete each tick that ends at or before the host's time `end_s`."""
        simulation, period_s = self._get_simulation(), self._scenario.period_s
        if not math.isfinite(self.command_w):
            raise InputError(f"command_w: expected a finite number, got {self.command_w}")
        end_ticks = to_fractional_ticks(end_s - self._start_s, period_s)
        end_tick, inputs = math.floor(end_ticks), (self.command_w, self.laser_enabled)
        if end_tick >= self._scenario.row_count:
            for reason in simulation.scenario.plant.check_run_limits(period_s, end_tick).values():
                raise InputError(f"cannot simulate until {end_s:g} s: {reason}")
        for _ in range(simulation.tick, end_tick):
            command_w, simulation.loop.is_laser_enabled = self._held_inputs or inputs
            self._held_inputs, simulation.loop.recorder.row = None, 0
            simulation.apply_power(command_w)
            simulation.read_sensor()
        if end_ticks > end_tick:
            self._held_inputs = self._held_inputs or inputs

    def terminate(self) -> None:
        if self._simulation:
            self._simulation.close()

    def _get_fmu_state(self) -> dict[str, Any]:
        return deepcopy({name: getattr(self, name) for name in _STATE_NAMES})

    def _set_fmu_state(self, state: dict[str, Any]) -> None:
        for name, value in deepcopy(state).items():
            setattr(self, name, value)
