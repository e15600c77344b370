"""Temperatures inside the finite-volume part, from a replay of a run's power and motion."""

from collections.abc import Callable, Iterator

import numpy as np

from ...base.arrays import Array, Matrix, Vector
from ...jit import Block, Buffer, get_compiled_method
from ...physics.geometry import Path
from ...sim.motion import Motion
from .grid import compute_nodes
from .stepping import FiniteVolumePlant


class _ColumnSampler(Block):
    plant: FiniteVolumePlant
    x: Vector
    y: Vector
    temperatures_c: Buffer[Matrix]  # [point, layer]

    def run(self) -> None:
        for point in range(len(self.x)):
            for layer in range(self.temperatures_c.shape[1]):
                self.temperatures_c[point, layer] = self.plant.sample_temperature_c(
                    self.x[point], self.y[point], layer
                )


def _sample_depths(plant: FiniteVolumePlant, x: Array, y: Array, z: Array) -> Array:
    """Return [point..., z]. The lowest node of a column applies down to its bottom face."""
    edges, (x, y) = plant.mesh.lattice.z, np.broadcast_arrays(x, y)
    position = np.interp(z, compute_nodes(edges), np.arange(len(edges) - 1))
    upper, containing = position.astype(int), np.searchsorted(edges[1:-1], z * (1 - 1e-9))
    lower = np.minimum(upper + 1, len(edges) - 2)
    columns_c = np.empty((x.size, int(lower.max()) + 1))
    sampler = _ColumnSampler(plant=plant, x=x.ravel(), y=y.ravel(), temperatures_c=columns_c)
    get_compiled_method(sampler.run)()
    columns_c = columns_c.reshape(*x.shape, -1)
    upper_c, lower_c = columns_c[..., upper], columns_c[..., lower]
    values_c = upper_c + (position - upper) * (lower_c - upper_c)
    values_c = np.where(np.isnan(values_c), columns_c[..., containing], values_c)
    return np.where(z > edges[-1] * (1 + 1e-9), np.nan, values_c)


class VolumeField:
    """A `TemperatureField`. `heat_w[k]` is held from tick k, with the beam at `positions[k]`."""

    def __init__(
        self,
        build_plant: Callable[[float, Motion], FiniteVolumePlant],
        path: Path,
        heat_w: Array,
        positions: Array,
        period_s: float,
        depth: float,
    ) -> None:
        self.build_plant, self.path, self.depth = build_plant, path, depth
        self.heat_w, self.positions, self.period_s = heat_w, positions, period_s

    def _replay_ticks(self) -> Iterator[FiniteVolumePlant]:
        """Yield the plant at each tick of the run."""
        plant = self.build_plant(self.period_s, Motion.from_settings(None, self.period_s))
        step, motion = get_compiled_method(plant.step), plant.motion
        yield plant
        for position, power_w in zip(self.positions[1:], self.heat_w, strict=False):
            motion.before, motion.position = motion.position, position
            step(power_w)
            yield plant

    def _sample_times(self, times_s: Array, sample: Callable[[FiniteVolumePlant], Array]) -> Array:
        """Return the results of `sample`, interpolated between the ticks around each time."""
        requested = (times_s / self.period_s).round(6)
        ticks = np.union1d(np.floor(requested), np.ceil(requested))
        frames: list[Array] = []
        for tick, plant in enumerate(self._replay_ticks()):
            if tick == ticks[len(frames)]:
                frames.append(sample(plant))
            if len(frames) == len(ticks):
                break
        before, after = (
            np.array(frames)[np.searchsorted(ticks, f(requested))] for f in (np.floor, np.ceil)
        )
        return np.asarray(before + ((after - before).T * (requested % 1)).T)

    def locate_on_path(self, distances: Array) -> tuple[Array, Array]:
        x, y = self.path.locate_points(distances)[0].T
        return x, y

    def compute_snapshots(self, times_s: Array, x: Array, y: Array, z: Array) -> Array:
        def sample_grid(plant: FiniteVolumePlant) -> Array:
            beam_x, beam_y, _, _ = self.path.locate_point(plant.motion.position, 0.0)
            return _sample_depths(plant, beam_x + x[:, None], beam_y + y, z)

        return self._sample_times(times_s, sample_grid)

    def compute_cycles(self, times_s: Array, points: Array) -> Array:
        return self._sample_times(
            times_s, lambda plant: _sample_depths(plant, *points.T).diagonal()
        )
