"""Export of a scenario's laser, plant, pyrometer and faults as an FMI 2.0 co-simulation FMU."""

import json
import sys
from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..base.errors import InputError
from ..base.files import input_observer
from ..controllers.schedule import ScheduleSettings
from ..runtime.resolution import ResolvedScenario
from ..scenarios.expectations import ExpectationSettings
from ..scenarios.loading import load
from ..scenarios.plugin_loading import find_plugins, serialize_plugins
from ..sim.program_settings import ProgramSettings

try:
    from pythonfmu.builder import FmuBuilder

    from .fmu_slave import PLUGINS_NAME, SCENARIO_NAME
except ImportError:
    raise InputError(
        "an FMU requires the fmi extra; in the checkout, run: pip install '.[fmi]'"
    ) from None

FMU_NAME = "plant.fmu"
ENTRY_MODULE = "laserloop_fmu_entry"
ENTRY_SOURCE = """\
import sys
from pathlib import Path

# Prefer an installed PythonFMU to the FMU's copy, which cannot build FMUs and is deleted after use.
sys.path.sort(key=lambda entry: Path(entry) == Path(__file__).parent)

from laserloop.export.fmu_slave import PlantSlave
from laserloop.export.fmu_workarounds import add_references

add_references(globals())  # PythonFMU executes this file for each instance


class LaserloopPlant(PlantSlave):
    pass
"""


def write_fmu(scenario: ResolvedScenario, directory: Path) -> None:
    """Write `FMU_NAME` in `directory`, with the scenario and each file and plug-in that it uses."""
    scenario = _remove_control(scenario)
    with TemporaryDirectory(prefix="laserloop-") as temporary:
        resources = Path(temporary, "resources")
        resources.mkdir()
        table = _bundle_files(scenario.dump_non_defaults(), resources)
        (resources / SCENARIO_NAME).write_text(json.dumps(table, indent=1))
        components: tuple[Any, ...] = (scenario.plant, scenario.nominal_plant, *scenario.faults)
        if plugins := find_plugins([component.kind for component in components]):
            (resources / PLUGINS_NAME).write_bytes(serialize_plugins(plugins))
        (script := Path(temporary, f"{ENTRY_MODULE}.py")).write_text(ENTRY_SOURCE)
        search_path = sys.path.copy()
        try:
            FmuBuilder.build_FMU(
                script,
                directory / FMU_NAME,
                project_files=resources.iterdir(),
                canGetAndSetFMUstate=True,
            )
        finally:  # PythonFMU leaves the script's directory in the search path
            sys.path[:] = search_path
            sys.modules.pop(ENTRY_MODULE, None)


def _remove_control(scenario: ResolvedScenario) -> ResolvedScenario:
    """Return `scenario` without the settings that would change the host's command.

    The supervisor stays, without a response, since the filter restarts after an invalid reading.
    """
    axis_program = scenario.program.model_dump(
        include={"feed_mm_s", "laser_off_mm"}, exclude_none=True
    )
    return replace(
        scenario,
        controller=ScheduleSettings.parse({"power_w": 0}),
        program=ProgramSettings.parse(axis_program),
        supervisor=replace(scenario.supervisor, response="alarm", cap_w=None),
        expect=ExpectationSettings(),
        baseline_power_w=None,
    )


def _bundle_files(table: dict[str, Any], directory: Path) -> Any:
    """Copy the files that `table` refers to into `directory`; return it with their new names."""
    paths: list[Path] = []
    with input_observer.set(paths.append):
        load(table)
    names = {
        str(path): path.copy(directory / f"input-{index}{path.suffix}").name
        for index, path in enumerate(dict.fromkeys(paths))
    }

    def replace_paths(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace_paths(item) for key, item in value.items()}
        return names.get(value, value) if isinstance(value, str) else value

    return replace_paths(table)
