"""Streams the mesh's temperatures to a thermal-cycle observer.

A record is the observer's state for the level-0 cells of one tile position. It is active from when
the beam or heat reaches it until it has cooled, at whatever level the mesh is there. Inactive
records are in a `RecordArchive`, so a tick's cost does not depend on the length of the path.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Indices, Vector
from ...jit import Block, Buffer, PythonFunction, State
from ...jit.simd import Cube32, allocate_aligned, load_lanes, reduce_max, store_lanes
from ...jit.threads import MAX_THREADS, ParallelTask, run_parallel
from ...physics.thermal_cycles import ThermalCycleObserver
from .lattice import LAYER, ROW
from .mesh import HEATED_STEP, TILE, Mesh
from .properties import evaluate_spline
from .quadtree import LEVEL, IndexMatrix, X, Y
from .solver import INTERVAL, Schedule
from .stepping import MeshObserver

RecordStates = Annotated[NDArray[np.float32], "float32", 4]

FRAMES_PER_AGE = 10
"""A record is observed this many times in the time since the beam left it."""
MAX_AGE_FACTOR = 8
"""That time counts up to this multiple of its leaf's merge age, since the beam can return."""

# Columns of `RecordPool.table`. DISTANCE is in tiles from the beam's core, and -1 in an unused row.
# HOT_SIDES has a bit for each side whose surface is above the threshold, and bit 4 for any cell.
# LINK is the first of four: the adjacent records, or -1.
(
    _X, _Y, _DISTANCE, _NODE, _LAYER_COUNT, _HOT_SIDES,
    _HEATED_STEP, _OBSERVED_STEP, _REQUIRED_STEP, _LINK,
) = range(10)  # fmt: skip
_COLUMN_COUNT = _LINK + 4
_ACTIVATE, _DEACTIVATE, _GROW = range(3)
_SIDE_X, _SIDE_Y = (-1, 1, 0, 0), (0, 0, -1, 1)


class Record(NamedTuple):
    """`state` is [layer, channel, cell], for the layers that were observed."""

    state: NDArray[np.float32]
    distance: int


class RecordPool(Block):
    """The active records, in the first `row_count` rows. Growth replaces the arrays."""

    table: Buffer[IndexMatrix]
    states: Buffer[RecordStates]  # [row, layer, channel, cell]
    due_rows: Buffer[Indices]
    row_count: State[int] = 0


class RecordArchive:
    """The inactive records by level-0 tile position. Compiled code calls it to move a record."""

    def __init__(self, observer: ThermalCycleObserver, layer_count: int) -> None:
        self.observer, self.initial_state = observer, observer.create_state(layer_count)
        self.records: dict[tuple[int, int], Record] = {}
        self.on_deactivation: Callable[[RecordArchive], None] | None = None
        self.pool = RecordPool(
            table=np.full((64, _COLUMN_COUNT), -1),
            states=allocate_aligned(64, *self.initial_state.shape),
            due_rows=np.zeros(64, np.int64),
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> RecordArchive:
        clone = copy(self)
        clone.records = dict(self.records)  # records are never modified
        clone.pool, clone.on_deactivation = deepcopy((self.pool, self.on_deactivation), memo)
        return clone

    def __call__(self, action: float, row_index: float) -> float:
        pool, row = self.pool, int(row_index)
        if action == _GROW:
            states = allocate_aligned(2 * len(pool.states), *self.initial_state.shape)
            states[: len(pool.states)] = pool.states
            pool.table = np.concatenate([pool.table, np.full_like(pool.table, -1)])
            pool.states, pool.due_rows = states, np.zeros(len(states), np.int64)
        elif action == _DEACTIVATE:
            self._store_row(row)
            if self.on_deactivation:
                self.on_deactivation(self)
        else:
            pool.states[row] = self.initial_state
            if record := self.records.pop(tuple(pool.table[row, :2].tolist()), None):
                pool.states[row, : len(record.state)] = record.state
                pool.table[row, _LAYER_COUNT] = len(record.state)
                pool.table[row, _DISTANCE] = min(pool.table[row, _DISTANCE], record.distance)
        return 0.0

    def _store_row(self, row: int) -> None:
        x, y, distance, _, layer_count = self.pool.table[row, :5].tolist()
        self.records[x, y] = Record(self.pool.states[row, :layer_count].copy(), distance)

    def _get_active_rows(self) -> Indices:
        return np.flatnonzero(self.pool.table[:, _DISTANCE] >= 0)

    def has_open_cycle(self) -> bool:
        """Return whether further cooling could change a zone in any active record."""
        table, states = self.pool.table, self.pool.states
        return any(
            self.observer.has_open_cycle(states[row, : table[row, _LAYER_COUNT]])
            for row in self._get_active_rows()
        )

    def find_min_active_x(self) -> int:
        return int(self.pool.table[self._get_active_rows(), _X].min())

    def store_active_records(self) -> None:
        """Copy the active records to `records`, at the end of a run."""
        for row in self._get_active_rows().tolist():
            self._store_row(row)


class ObservationTask(ParallelTask):
    """Passes the present temperatures of a due record to the observer."""

    mesh: Mesh
    schedule: Schedule
    pool: RecordPool
    observer: ThermalCycleObserver
    hot_enthalpy: float  # a record stays active while a cell is above it
    warm_enthalpy: float  # a layer is observed once the layer above has exceeded it
    work: Buffer[Cube32]  # [thread, layer, cell]

    def get_update_step(self, tile: int) -> int:
        """Return the substep at which `tile` was last updated."""
        return int(self.schedule.step_count & -self.schedule.tiles[tile, INTERVAL])

    def run_item(self, index: int, thread_index: int) -> None:
        mesh, table, values = self.mesh, self.pool.table, self.work[thread_index]
        row, material = self.pool.due_rows[index], mesh.material
        node = table[row, _NODE]
        tile, level = mesh.tree.nodes[node, TILE], mesh.tree.nodes[node, LEVEL]
        enthalpy, maxima, flat_values = mesh.enthalpy[tile], mesh.layer_maxima[tile], values.ravel()
        layer_count, hot_sides, max_enthalpy = 0, 0, np.float32(np.inf)
        while layer_count < mesh.layer_counts[tile] and (
            layer_count < table[row, _LAYER_COUNT] or max_enthalpy > self.warm_enthalpy
        ):
            start = layer_count * LAYER
            if level:
                x, y = table[row, _X], table[row, _Y]
                mesh.interpolate_layer(tile, layer_count, level, x, y, flat_values, start)
                layer = load_lanes(values, start, LAYER)
                max_enthalpy = reduce_max(layer)
            else:
                layer, max_enthalpy = load_lanes(enthalpy, start, LAYER), maxima[layer_count]
            if max_enthalpy > self.hot_enthalpy:
                hot_sides |= 16
                if layer_count == 0:
                    hot_sides |= self.find_hot_sides(flat_values if level else enthalpy)
            rise_k = evaluate_spline(material.rise_spline, layer, max_enthalpy)
            store_lanes(values, start, rise_k + material.ambient_c)
            layer_count += 1
        step = self.get_update_step(tile)
        step_s = (step - table[row, _OBSERVED_STEP]) * self.schedule.substep_s
        self.observer.observe_groups(self.pool.states[row], values, layer_count, step_s)
        table[row, _LAYER_COUNT] = max(table[row, _LAYER_COUNT], layer_count)
        table[row, _HOT_SIDES], table[row, _OBSERVED_STEP] = hot_sides, step

    def find_hot_sides(self, surface: Vector) -> int:
        sides, threshold = 0, self.hot_enthalpy
        for i in range(ROW):
            sides |= (
                int(surface[i * ROW] > threshold) | int(surface[i * ROW + ROW - 1] > threshold) << 1
            )
            sides |= (
                int(surface[i] > threshold) << 2 | int(surface[LAYER - ROW + i] > threshold) << 3
            )
        return sides


class CycleRecorder(MeshObserver):
    """Activates the records under the beam and beside hot records, up to `max_distance` tiles."""

    task: ObservationTask
    archive: PythonFunction
    max_ages: Vector  # in substeps, by the level of the record's leaf
    max_distance: int
    max_trail: float  # a record further behind the beam in x is deactivated even if it is hot
    node_rows: Buffer[Indices]  # the last known record of each level-0 leaf
    is_pool_full: State[bool] = False

    def find_row(self, x: int, y: int, hint: int) -> int:
        """Return the row of the active record at (x, y), or -1."""
        table = self.task.pool.table
        for offset in range(self.task.pool.row_count + 1):
            row = offset - 1 if offset else hint
            if table[row, _X] == x and table[row, _Y] == y and table[row, _DISTANCE] >= 0:
                return row
        return -1

    def activate_record(self, x: int, y: int, distance: int) -> int:
        pool, step, row = self.task.pool, self.task.schedule.step_count, 0
        while row < pool.row_count and pool.table[row, _DISTANCE] >= 0:
            row += 1
        if row == len(pool.table):
            self.is_pool_full = True
            return 0
        tree = self.task.mesh.tree
        table, pool.row_count = pool.table, max(pool.row_count, row + 1)
        table[row, _X], table[row, _Y], table[row, _DISTANCE] = x, y, distance
        table[row, _NODE] = table[row, _LAYER_COUNT] = table[row, _HOT_SIDES] = 0
        table[row, _HEATED_STEP] = table[row, _OBSERVED_STEP] = table[row, _REQUIRED_STEP] = step
        for side in range(4):
            other = table[row, _LINK + side] = self.find_row(
                tree.wrap_x(x + _SIDE_X[side], 0), y + _SIDE_Y[side], 0
            )
            if other >= 0:
                table[other, _LINK + (side ^ 1)] = row
        self.archive(_ACTIVATE, row)
        return row

    def deactivate_record(self, row: int) -> None:
        table = self.task.pool.table
        self.archive(_DEACTIVATE, row)
        table[row, _DISTANCE] = -1
        for side in range(4):
            other = table[row, _LINK + side]
            if other >= 0:
                table[other, _LINK + (side ^ 1)] = -1

    def grow_memory(self) -> bool:
        return self.archive(_GROW, 0) == 0

    def start_cycle(self, beam_x: float) -> bool:
        self.is_pool_full = False
        pool, lattice = self.task.pool, self.task.mesh.lattice
        self.require_heated_records()
        min_x = (beam_x - self.max_trail - lattice.origin_x) / (ROW * lattice.cell_x)
        for row in range(pool.row_count):
            is_hot = pool.table[row, _DISTANCE] >= 0 and pool.table[row, _HOT_SIDES] != 0
            if is_hot and not pool.table[row, _X] < min_x:
                pool.table[row, _REQUIRED_STEP] = self.task.schedule.step_count
                for side in range(4):
                    self.require_neighbour(row, side)
        self.release_records()
        return not self.is_pool_full

    def require_heated_records(self) -> None:
        pool, tree, step = self.task.pool, self.task.mesh.tree, self.task.schedule.step_count
        nodes = tree.nodes
        for node in range(tree.used_rows):
            if nodes[node, LEVEL] == 0 and nodes[node, HEATED_STEP] == step:
                row = self.find_row(nodes[node, X], nodes[node, Y], self.node_rows[node])
                if row < 0:
                    row = self.activate_record(nodes[node, X], nodes[node, Y], 0)
                if self.is_pool_full:
                    return
                self.node_rows[node], pool.table[row, _DISTANCE] = row, 0
                pool.table[row, _HEATED_STEP] = pool.table[row, _REQUIRED_STEP] = step

    def require_neighbour(self, row: int, side: int) -> None:
        table, tree = self.task.pool.table, self.task.mesh.tree
        distance, other = table[row, _DISTANCE] + 1, table[row, _LINK + side]
        if not table[row, _HOT_SIDES] >> side & 1 or distance > self.max_distance:
            return
        if other >= 0:
            table[other, _REQUIRED_STEP] = self.task.schedule.step_count
            table[other, _DISTANCE] = min(table[other, _DISTANCE], distance)
            return
        x, y = tree.wrap_x(table[row, _X] + _SIDE_X[side], 0), table[row, _Y] + _SIDE_Y[side]
        node = tree.find_leaf(x, y, table[row, _NODE])
        if node >= 0 and tree.nodes[node, TILE] >= 0:
            self.activate_record(x, y, distance)

    def release_records(self) -> None:
        """Deactivate the records that are not required, and find the leaves of the others."""
        table, tree = self.task.pool.table, self.task.mesh.tree
        for row in range(self.task.pool.row_count):
            if table[row, _DISTANCE] < 0:
                continue
            if table[row, _REQUIRED_STEP] < self.task.schedule.step_count and not self.is_pool_full:
                self.deactivate_record(row)
            else:
                table[row, _NODE] = tree.find_leaf(
                    table[row, _X], table[row, _Y], table[row, _NODE]
                )

    def observe_frame(self) -> None:
        task, nodes, due_count = self.task, self.task.mesh.tree.nodes, 0
        table, due_rows = task.pool.table, task.pool.due_rows
        for row in range(task.pool.row_count):
            node = table[row, _NODE]
            if table[row, _DISTANCE] < 0 or nodes[node, TILE] < 0:
                continue
            step = task.get_update_step(nodes[node, TILE])
            age = min(step - table[row, _HEATED_STEP], self.max_ages[nodes[node, LEVEL]])
            if (step - table[row, _OBSERVED_STEP]) * FRAMES_PER_AGE > max(age, 0.0):
                due_rows[due_count] = row
                due_count += 1
        run_parallel(task, due_count)


def build_recorder(
    mesh: Mesh,
    schedule: Schedule,
    observer: ThermalCycleObserver,
    merge_ages: Vector,
    max_offset: float,
    max_trail: float,
) -> CycleRecorder:
    """Return a recorder of the cells within `max_offset` of the beam's core."""
    lattice, material = mesh.lattice, mesh.material
    layer_count = len(lattice.z) - 1
    archive = RecordArchive(observer, layer_count)
    enthalpies = material.table_step * np.arange(len(material.rise_table))
    hot_enthalpy = np.interp(observer.min_c - material.ambient_c, material.rise_table, enthalpies)
    task = ObservationTask(
        mesh=mesh,
        schedule=schedule,
        pool=archive.pool,
        observer=observer,
        hot_enthalpy=hot_enthalpy,
        warm_enthalpy=hot_enthalpy / 2,
        work=allocate_aligned(MAX_THREADS, layer_count, LAYER),
    )
    return CycleRecorder(
        task=task,
        archive=archive,
        max_ages=MAX_AGE_FACTOR * merge_ages,
        max_distance=int(max_offset / (ROW * min(lattice.cell_x, lattice.cell_y))) + 1,
        max_trail=max_trail,
        node_rows=np.zeros(len(mesh.tree.nodes), np.int64),
    )
