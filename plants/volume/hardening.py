"""The zones of the finite-volume plant, from the thermal cycles that its cells record in a run."""

import math
from copy import copy, replace
from functools import partial
from typing import Any, cast

import numpy as np

from ...base.arrays import Array
from ...jit import get_compiled_method
from ...physics.hardening import (
    MAX_SECTIONS,
    Hardening,
    Sections,
    TrackProfile,
    join_profiles,
)
from ...physics.thermal_cycles import ThermalCycles
from ...physics.zones import ZoneCriteria
from .grid import CYCLE_STEPS
from .lattice import ROW, Lattice
from .records import CycleRecorder, RecordArchive
from .sections import CellCycles, Track
from .stepping import FiniteVolumePlant

CHUNK_STATIONS = 64
MAX_ARCHIVED_RECORDS = 1024
"""Above this number, the finished part of a straight track is measured and its records deleted."""


class TrackMeter:
    """Measures the zones at stations one cell apart, from the start of the track."""

    def __init__(
        self,
        lattice: Lattice,
        track: Track,
        criteria: ZoneCriteria,
        is_straight: bool,
    ) -> None:
        self.is_straight = is_straight
        self.lattice, self.track, self.criteria = lattice, track, criteria
        self.station_count, self.min_station = 0, -math.inf
        self.profiles: list[TrackProfile] = []
        self.sections: dict[float, Sections] = {}  # before `min_station`, where records are deleted

    def __deepcopy__(self, _memo: dict[int, Any]) -> TrackMeter:
        clone = copy(self)
        clone.profiles, clone.sections = self.profiles[:], dict(self.sections)
        return clone

    def _measure_stations(self, archive: RecordArchive, count: int) -> Array:
        """Measure and return the next `count` stations."""
        stations = self.lattice.cell_x * (self.station_count + np.arange(float(count)))
        cells = CellCycles(self.lattice, archive.records, archive.observer, self.track.part)
        for start in range(0, count, CHUNK_STATIONS):
            chunk = stations[start : start + CHUNK_STATIONS]
            self.profiles.append(self.track.measure_profile(cells, self.criteria, chunk))
        self.station_count += len(stations)
        return stations

    def __call__(self, archive: RecordArchive) -> None:
        """Measure a chunk of a straight track that has cooled, and delete its records."""
        if not self.is_straight:
            return
        lattice = self.lattice
        first_cell = self.station_count - lattice.origin_x / lattice.cell_x
        end_tile = int(first_cell + CHUNK_STATIONS - 1) // ROW
        if (
            len(archive.records) < MAX_ARCHIVED_RECORDS
            or archive.find_min_active_x() < end_tile + 2
        ):
            return
        stations = self._measure_stations(archive, CHUNK_STATIONS)
        # Keep one section of the chunk, and the critical section so far.
        hardening = self._build_hardening(archive, math.nan, stations[-1] + self.track.beam_length)
        critical_station = hardening.find_critical_station()
        for station in {stations[0], max(critical_station, stations[0])}:
            self.sections[station] = hardening.compute_sections(np.array([station]))
        if len(self.sections) > 4 * MAX_SECTIONS:
            retained = [*hardening.sections.stations.tolist(), critical_station]
            self.sections = {x: self.sections[x] for x in sorted(retained) if x in self.sections}
        self.min_station = stations[-1] + lattice.cell_x / 2
        archive.records = {key: each for key, each in archive.records.items() if key[0] >= end_tile}

    def _build_hardening(self, archive: RecordArchive, peak_c: float, length: float) -> Hardening:
        self.profiles = [join_profiles(self.profiles)]
        track = replace(self.track, length=length)
        cells = CellCycles(self.lattice, archive.records, archive.observer, self.track.part)
        get_sections = partial(_get_sections, self.track, cells, self.sections, self.min_station)
        profile = track.clip_profile(self.profiles[0])
        return Hardening(self.criteria, peak_c, profile, track.treated_range, get_sections)

    def measure_track(self, archive: RecordArchive, peak_c: float, length: float) -> Hardening:
        """Return the zones of the whole track, after the last record has been stored."""
        self.track = replace(self.track, length=length)
        self._measure_stations(
            archive, int(length / self.lattice.cell_x + 1e-6) + 1 - self.station_count
        )
        hardening = self._build_hardening(archive, peak_c, length)
        if self.criteria.is_too_hot_to_harden:
            profile = hardening.profile  # its earlier chunks did not have `final_c`
            for sizes in (profile.depths, profile.max_depths, profile.widths):
                sizes["hardened"] = 0 * sizes["hardened"]
        return hardening


def estimate_hardening(plant: FiniteVolumePlant, track_length: float, final_c: float) -> Hardening:
    """Cool a copy of an observed plant until no zone can change, and measure the zones."""
    recorder = cast(CycleRecorder, plant.observer)
    archive = cast(RecordArchive, recorder.archive)
    meter = cast(TrackMeter, archive.on_deactivation)
    meter.criteria = criteria = replace(meter.criteria, final_c=final_c)
    archive.on_deactivation = None
    run_cycles = get_compiled_method(plant.run_cooling_cycles)
    cycle_s, cycle_count, elapsed_s = CYCLE_STEPS * plant.schedule.substep_s, 2, 0.0
    while elapsed_s < criteria.max_cooling_s:
        run_cycles(cycle_count)
        elapsed_s += cycle_count * cycle_s
        if not archive.has_open_cycle():
            break
        cycle_count = math.ceil(
            min(1.3 * cycle_count, (criteria.max_cooling_s - elapsed_s) / cycle_s)
        )
    archive.store_active_records()
    return meter.measure_track(archive, plant.max_peak_c, track_length)


def _get_sections(
    track: Track,
    cells: CellCycles,
    stored: dict[float, Sections],
    min_station: float,
    stations: Array,
) -> Sections:
    """Sample `cells` from `min_station` on. Before it, use the nearest `stored` sections."""
    parts = []
    if (early := stations[stations < min_station]).size:
        available = np.array(list(stored))
        nearest = np.unique(available[np.abs(available - early[:, None]).argmin(axis=1)])
        parts = [stored[station] for station in nearest.tolist()]
    if (late := stations[stations >= min_station]).size:
        parts.append(track.sample_sections(cells, late))
    cycles = ThermalCycles(np.concatenate([part.cycles.values for part in parts]))
    return Sections(np.concatenate([part.stations for part in parts]), *parts[0][1:3], cycles)
