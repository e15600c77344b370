"""Profile-likelihood fit of absorptivity and austenitisation time to depths and widths.

Depth and width each have their own unknown variance, so the cost is the weighted mean of the
logarithms of their sums of squares. It is evaluated on a grid, since it has a kink wherever a track
starts to harden. The grid grows until it contains the minimum and the confidence region.
"""

import math
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation
from scipy.special import fdtri

from ..base.arrays import Array, Mask
from .track_model import TIME_NODES_S, TrackModel

ABSORPTIVITY_LIMITS = (0.02, 1.0)
ABSORPTIVITY_STRIDE, TIME_STRIDE = 10, 30
"""The grid grows by this many points, which in time is one interval between nodes."""

ABSORPTIVITIES = np.geomspace(*ABSORPTIVITY_LIMITS, 196 * ABSORPTIVITY_STRIDE + 1)
TIMES_S = np.unique([np.linspace(*pair, TIME_STRIDE + 1) for pair in pairwise(TIME_NODES_S)])

RESOLUTION_MM = np.array([0.01, 0.05])
"""The minimum standard deviations of depth and width."""

MAX_CORRECTIONS, CONVERGED_POINTS = 3, 2
"""The optimum has converged when a correction moves it by at most that many points of the grid."""


class TrackFit:
    """The fit to the tracks that did not melt. A parameter that is not free keeps its value."""

    def __init__(self, model: TrackModel) -> None:
        self.model, tracks = model, model.tracks
        self.indices: list[int] = np.flatnonzero(~tracks.is_melted).tolist()
        self.measured_mm = np.column_stack([tracks.depth_mm, tracks.width_mm])[self.indices]
        self.is_hardened = self.measured_mm[:, 0] > 0
        # The width rises too steeply at the onset of hardening to be a useful residual there.
        self.measured_mm[~self.is_hardened, 1] = np.nan
        self.shows_absorptivity = self.is_hardened & model.has_power[self.indices]
        self.fits_absorptivity = bool(self.shows_absorptivity.any())
        self.fits_time = model.plant.material.steel is not None
        self._offsets_mm = np.zeros_like(self.measured_mm)

    @property
    def parameter_count(self) -> int:
        return self.fits_absorptivity + self.fits_time

    def find_optimum(self) -> tuple[float, float]:
        """Return absorptivity and time. Call this first, since it creates the grid."""
        plant = self.model.plant
        absorptivity, time_s = plant.max_absorptivity, plant.material.austenitisation_time_s
        self._axes = [
            ABSORPTIVITIES if self.fits_absorptivity else np.array([absorptivity]),
            TIMES_S if self.fits_time else np.array([time_s]),
        ]
        if self.fits_absorptivity:
            deepest = self.indices[np.argmax(self.measured_mm[:, 0] * self.shows_absorptivity)]
            start_s = TIME_NODES_S[1] if self.fits_time else time_s
            absorptivity = self.model.find_absorptivity(deepest, start_s, ABSORPTIVITY_LIMITS)
        first = int(np.searchsorted(self._axes[0], absorptivity))
        self._set_window(np.array([[first - ABSORPTIVITY_STRIDE, first], [0, TIME_STRIDE]]))

        is_included = np.ones(len(self.indices), dtype=bool)
        row, column = self._find_minimum(is_included)
        for _ in range(MAX_CORRECTIONS):
            # Remove the interpolation's error at the optimum.
            values = self._get_values(row, column)
            exact_mm = [self.model.simulate_track(index, *values)[:2] for index in self.indices]
            self._offsets_mm = exact_mm - self._interpolated_mm[row, column]
            self._correct_sizes()
            previous = self._window[:, 0] + (row, column)
            row, column = self._find_minimum(is_included)
            if np.abs(self._window[:, 0] + (row, column) - previous).max() <= CONVERGED_POINTS:
                return values  # its tracks have been simulated
        return self._get_values(row, column)

    def compute_intervals(self) -> Array:
        """Return the 95% limits of absorptivity and time, as [parameter, limit].

        They hold for any error of the model within its `relative_errors`. A track counts as one
        observation, since the errors of its depth and width have common causes.
        """
        freedom = self.is_hardened.sum() - self.parameter_count
        threshold = math.log1p(fdtri(1, freedom, 0.95) / freedom)
        is_included, limits = np.ones(len(self.indices), dtype=bool), []
        for signs in ((0, 0), *product((-1, 1), repeat=2)):
            scales = 1 + np.multiply(signs, self.model.relative_errors)
            costs = self._grow_window(is_included, threshold, scales)
            # The limits are the first points outside the region, so the grid cannot narrow it.
            rows, columns = np.nonzero(binary_dilation(costs <= costs.min() + threshold))
            limits += [self._get_values(int(f(rows)), int(f(columns))) for f in (np.min, np.max)]
        return np.column_stack([np.min(limits, axis=0), np.max(limits, axis=0)])

    def predict_left_out(self) -> Array:
        """Return each track's depth and width from a fit to the others, as [track, 2].

        They are NaN for the only track that shows the absorptivity.
        """
        sizes_mm = np.full_like(self.measured_mm, np.nan)
        for track in range(len(self.indices)):
            is_included = np.arange(len(self.indices)) != track
            if self.shows_absorptivity[is_included].any() == self.fits_absorptivity:
                row, column = self._find_minimum(is_included)
                sizes_mm[track] = self._sizes_mm[row, column, track]
        return sizes_mm

    def _get_values(self, row: int, column: int) -> tuple[float, float]:
        return float(self._points[0][row]), float(self._points[1][column])

    def _set_window(self, window: NDArray[np.intp]) -> None:
        """Evaluate the model on `window`, the first and last index of each axis."""
        self._window = window.clip(0, [[len(axis) - 1] for axis in self._axes])
        self._points = [
            axis[first : last + 1]
            for axis, (first, last) in zip(self._axes, self._window, strict=True)
        ]
        sizes_mm = [self.model.interpolate_track(index, *self._points) for index in self.indices]
        self._interpolated_mm = np.stack(sizes_mm, axis=2)
        self._correct_sizes()

    def _correct_sizes(self) -> None:
        sizes_mm = self._interpolated_mm
        self._sizes_mm = np.maximum(sizes_mm + self._offsets_mm * (sizes_mm > 0), 0)

    def _compute_costs(self, is_included: Mask, scales: Array | float) -> Array:
        is_measured = np.isfinite(self.measured_mm) & is_included[:, None]
        counts = is_measured[self.is_hardened].sum(axis=0)
        errors_mm = self._sizes_mm - np.nan_to_num(self.measured_mm / scales)
        weights = np.einsum("tq,qr->tqr", is_measured * np.square(scales), np.eye(2))
        sums = np.tensordot(np.square(errors_mm, out=errors_mm), weights)
        sums += np.maximum(counts, 1) * RESOLUTION_MM**2
        # Where nothing hardens the cost is constant, so a slight slope leads to more power.
        return np.asarray(np.log(sums) @ counts / counts.sum() - 1e-9 * self._points[0][:, None])

    def _grow_window(self, is_included: Mask, threshold: float, scales: Array | float) -> Array:
        """Return the costs on a window whose edges exceed the minimum by more than `threshold`."""
        strides = np.outer([ABSORPTIVITY_STRIDE, TIME_STRIDE], [-1, 1])
        while True:
            costs, window = self._compute_costs(is_included, scales), self._window
            is_inside = costs <= costs.min() + threshold
            is_touched = np.array([is_inside.any(axis=axis)[[0, -1]] for axis in (1, 0)])
            is_touched &= window != [[0, len(axis) - 1] for axis in self._axes]
            if not is_touched.any():
                return costs
            if is_touched[0].any():  # first, since a wrong absorptivity distorts the time
                is_touched[1] = False
            self._set_window(window + strides * is_touched)

    def _find_minimum(self, is_included: Mask) -> tuple[int, int]:
        costs = self._grow_window(is_included, 0.0, 1.0)
        return divmod(int(costs.argmin()), len(costs[0]))
