"""The finite-volume plant's tick, and the twin that shares its state."""

import math

from ...base.arrays import Matrix
from ...jit import Block, State
from ...jit.threads import run_parallel
from ...physics.geometry import Path, Shape, wrap_offset
from ...sim.motion import Motion
from ...sim.plant import Plant
from .grid import CYCLE_STEPS
from .lattice import LAYER, ROW
from .mesh import Mesh
from .properties import compute_temperature_c
from .quadtree import LEVEL, X, Y, copy_items
from .refinement import MeshAdapter, Refiner
from .solver import NODE, FluxTask, Schedule, UpdateTask
from .source import BeamSource

MAX_SOURCE_TRAVEL = 0.3
"""The irradiance is sampled again when the beam has moved this fraction of a cell."""

CHECKPOINT_TICKS = CYCLE_STEPS
"""A twin copies its plant's state at this interval, which always ends a cycle of substeps."""


class MeshObserver(Block, interface=True):
    """Reads the mesh during a run. The default implementation does nothing."""

    def start_cycle(self, beam_x: float) -> bool:
        """Called after each adaptation of the mesh. False requests `grow_memory` and a retry."""
        return True

    def grow_memory(self) -> bool:
        """Return whether it succeeded. It is a separate call, because a compiled method assumes
        that no array field is replaced while it runs."""
        return False

    def observe_frame(self) -> None:
        """Called at the end of each tick, and more often at a high feed."""


class NullObserver(MeshObserver):
    """The observer of a plant whose hardening is not estimated."""


class FiniteVolumePlant(Plant):
    """Moves the beam along `path`, and advances the mesh in `substeps` steps per tick."""

    mesh: Mesh
    schedule: Schedule
    refiner: Refiner
    adapter: MeshAdapter
    flux: FluxTask
    update: UpdateTask
    source: BeamSource
    observer: MeshObserver
    shape: Shape
    path: Path
    motion: Motion
    substeps: int
    spot_x: float
    spot_y: float
    max_frame_travel: float  # of the beam between two observations
    melting_c: float
    max_peak_c: State[float]
    spot_c: State[float]
    power_w: State[float] = 0.0
    tick_count: State[int] = 0
    melt_tick: State[int] = -1
    melt_x: State[float] = 0.0  # from the beam's centre
    melt_y: State[float] = 0.0
    first_off_part_tick: State[int] = -1

    def step(self, power_w: float) -> float:
        start, end, self.power_w = self.motion.before, self.motion.position, power_w
        schedule, lattice = self.schedule, self.mesh.lattice
        travel = (end - start) / self.substeps
        source_steps = MAX_SOURCE_TRAVEL * lattice.cell_x / (abs(travel) + 1e-300)
        source_interval = int(min(max(source_steps, 1.0), self.substeps))
        self.tick_count += 1
        unobserved_steps = 0
        for substep in range(self.substeps):
            is_new_cycle = schedule.step_count % CYCLE_STEPS == 0
            if is_new_cycle:
                self.start_cycle(start + travel * substep, travel)
            if power_w:
                if is_new_cycle or substep % source_interval == 0:
                    first = substep - substep % source_interval
                    middle = (first + min(first + source_interval, self.substeps)) / 2
                    x, y, cos, sin = self.path.locate_point(start + travel * middle, 0.0)
                    self.source.move_beam(x, y, cos, sin)
                self.source.add_energy(power_w * schedule.substep_s, self.update.incident)
            self.advance_substep()
            unobserved_steps += 1
            is_last = substep == self.substeps - 1
            if is_last or (unobserved_steps + 1) * travel > self.max_frame_travel:
                self.update_peak(start + travel * (substep + 1))
                self.observer.observe_frame()
                unobserved_steps = 0

        x, y, _, _ = self.path.locate_point(end + self.spot_x, self.spot_y)
        spot_c = self.sample_temperature_c(x, y, 0)
        self.is_spot_on_part = not math.isnan(spot_c)
        if not self.is_spot_on_part and self.first_off_part_tick < 0:
            self.first_off_part_tick = self.tick_count
        self.spot_c = spot_c if self.is_spot_on_part else self.mesh.material.ambient_c
        self.peak_c = max(self.peak_c, self.spot_c)
        self.max_peak_c = max(self.max_peak_c, self.spot_c)
        return self.spot_c

    def start_cycle(self, position: float, substep_travel: float) -> None:
        beam_x = self.adapter.adapt_mesh(position, substep_travel)
        while not self.observer.start_cycle(beam_x):
            if not self.observer.grow_memory():
                break

    def advance_substep(self) -> None:
        due_count = self.schedule.start_substep()
        run_parallel(self.flux, due_count)
        run_parallel(self.update, due_count)

    def run_cooling_cycles(self, cycle_count: int) -> None:
        """Advance without a beam, so that the mesh coarsens everywhere."""
        for _ in range(cycle_count * CYCLE_STEPS):
            if self.schedule.step_count % CYCLE_STEPS == 0:
                self.start_cycle(math.nan, 0.0)
            self.advance_substep()
            self.observer.observe_frame()

    def sample_temperature_c(self, x: float, y: float, layer: int) -> float:
        """Return the temperature of a layer at a point; NaN outside the part."""
        if self.shape.get_thickness(x, y) <= self.mesh.lattice.z[layer] * (1 + 1e-9):
            return math.nan
        for order in range(3 if layer == 0 else 1, 0, -2):
            temperature_c = self.mesh.sample_temperature_c(x, y, layer, order == 3)
            if not math.isnan(temperature_c):
                return temperature_c
        return self.mesh.material.ambient_c  # the mesh ends where heat does not reach

    def update_peak(self, beam_position: float) -> None:
        """Find the hottest point of the surface, and record the first that reaches `melting_c`."""
        mesh, schedule, max_enthalpy, peak_tile = self.mesh, self.schedule, 0.0, -1
        for index in range(schedule.due_counts[-1]):
            tile = schedule.due_tiles[-1, index]
            if mesh.layer_maxima[tile, 0] > max_enthalpy:
                max_enthalpy, peak_tile = mesh.layer_maxima[tile, 0], tile
        self.peak_c = cell_c = compute_temperature_c(mesh.material, max_enthalpy)
        if peak_tile < 0:
            return
        node, lattice, cell = mesh.tree.nodes[schedule.tiles[peak_tile, NODE]], mesh.lattice, 0
        while cell < LAYER - 1 and mesh.enthalpy[peak_tile, cell] < max_enthalpy:
            cell += 1
        size_x, size_y = lattice.cell_x * (1 << node[LEVEL]), lattice.cell_y * (1 << node[LEVEL])
        x = lattice.origin_x + (node[X] * ROW + cell % ROW + 0.5) * size_x
        y = lattice.origin_y + (node[Y] * ROW + cell // ROW + 0.5) * size_y
        for dx, dy in ((size_x, 0.0), (0.0, size_y)):  # the vertex of a parabola along each axis
            lower_k = cell_c - mesh.sample_temperature_c(x - dx, y - dy, 0, False)
            upper_k = cell_c - mesh.sample_temperature_c(x + dx, y + dy, 0, False)
            if lower_k > -1e-3 and upper_k > -1e-3 and lower_k + upper_k > 1e-2:
                self.peak_c += (lower_k - upper_k) ** 2 / (8 * (lower_k + upper_k))
        self.max_peak_c = max(self.max_peak_c, self.peak_c)
        if self.peak_c >= self.melting_c and self.melt_tick < 0:
            beam_x, beam_y, _, _ = self.path.locate_point(beam_position, 0.0)
            self.melt_x = wrap_offset(x - beam_x, self.shape.circumference)
            self.melt_tick, self.melt_y = self.tick_count, y - beam_y

    def copy_checkpoint(self, other: FiniteVolumePlant) -> None:
        """Copy the state of `other` at the end of a cycle, when no heat is in transit."""
        self.mesh.copy_from(other.mesh)
        copy_items(self.update.absorbed_j, other.update.absorbed_j, len(self.update.absorbed_j))
        self.schedule.step_count, self.tick_count = other.schedule.step_count, other.tick_count
        self.refiner.max_enthalpy = other.refiner.max_enthalpy


class TwinPlant(Plant):
    """Returns the outputs of `original` while both have had the same power and motion.

    At the first difference, `replica` replays the ticks since its checkpoint, and continues alone.
    """

    original: FiniteVolumePlant
    replica: FiniteVolumePlant
    replica_interface: Plant  # `replica`; a call through the interface is not compiled again
    motion: Motion
    inputs: State[Matrix]  # power, start and end position of each tick since the checkpoint
    logged_count: State[int] = 0
    is_shared: State[bool] = True

    def step(self, power_w: float) -> float:
        original, replica, log = self.original, self.replica, self.inputs
        motion, replay_count = self.motion, 0
        if self.is_shared and not (
            original.tick_count == replica.tick_count + self.logged_count + 1
            and original.power_w == power_w
            and original.motion.before == motion.before
            and original.motion.position == motion.position
        ):
            self.is_shared, replay_count = False, self.logged_count
            replica.mesh.restore_derived_state()
        row = self.logged_count if self.is_shared else replay_count
        log[row, 0], log[row, 1], log[row, 2] = power_w, motion.before, motion.position
        if self.is_shared:
            self.logged_count = (row + 1) % CHECKPOINT_TICKS
            if self.logged_count == 0:
                replica.copy_checkpoint(original)
        else:
            for row in range(replay_count + 1):
                replica.motion.before, replica.motion.position = log[row, 1], log[row, 2]
                self.replica_interface.step(log[row, 0])
        plant = original if self.is_shared else replica
        self.peak_c, self.is_spot_on_part = plant.peak_c, plant.is_spot_on_part
        return plant.spot_c
