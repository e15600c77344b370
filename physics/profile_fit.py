"""From a beam profiler's image to a non-negative sum of Gaussians on a lattice.

Such a sum has a closed-form convolution with the heat kernel, and its size does not depend on the
image's. Lengths are in pixels.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from ..base.arrays import Array, Matrix
from ..base.errors import InputError
from ..dataio.matrices import PixelMatrix
from .gaussian_lattice import MAX_NODES, SIGMA_PER_SPACING

MIN_NODES, NODES_PER_WIDTH = 48, 20
MIN_IMAGE_SIDE = 16
"""A smaller matrix has neither noise nor a background."""

CORNER_FRACTION = 0.05
MAX_UNEVENNESS = 0.03
"""Maximum variation of the background, as a fraction of the peak."""

MIN_DARK_AREA = 0.3
"""If less of the image is dark than this, the background is a constant."""

TAIL_POWER = 2e-5
MIN_REGION_POWER = 0.01
"""A separate region of an image with less of the power than this is a defective pixel."""

MAX_NEGATIVE_SIGMAS = 8
MIN_SIGNAL_TO_NOISE = 8
FIT_ITERATIONS = 60


def extract_beam(matrix: PixelMatrix, background: float | None) -> tuple[Matrix, float]:
    """Return the image without its background and its dark area, and the background's level."""
    scale = float(np.abs(matrix.values).max()) or 1.0
    image, is_small = matrix.values / scale, min(matrix.values.shape) < MIN_IMAGE_SIDE
    window = 1 if is_small else 3 + 2 * (min(image.shape) // 200)
    smoothed = ndimage.uniform_filter(image, window)
    dark_level, noise = (None, 0.0) if is_small else _measure_corners(image, smoothed.max())
    level = (dark_level or 0.0) if background is None else background / scale
    for row, column in np.argwhere(image < min(level, 0) - MAX_NEGATIVE_SIGMAS * noise)[:1]:
        raise InputError(
            f"row {matrix.row_numbers[row]}, column {matrix.column_numbers[column]}: the "
            f"irradiance {matrix.values[row, column]:g} is negative by more than the image's "
            "noise; correct the pixel"
        )
    height = smoothed.max() - level
    if height <= MIN_SIGNAL_TO_NOISE * noise / window + 1e-12:
        raise InputError(
            f"rows {matrix.row_numbers.min()} to {matrix.row_numbers.max()} have no beam above "
            f"the background of {level * scale:g}; give an image that was taken with the laser on"
        )
    if dark_level is None:
        return image - level, level * scale

    # Clipping each pixel at zero would turn noise into power, so the dark area is removed, and the
    # faint area is averaged.
    border = np.concatenate([smoothed[[window, -window]], smoothed[:, [window, -window]]], None)
    unevenness = min(2 * np.ptp(np.quantile(border, [0.1, 0.9])), MAX_UNEVENNESS * height)
    threshold = max(3 * noise / window, unevenness, 1e-9 * height)
    is_beam = _find_beam_area(smoothed - level, threshold)
    if background is None and not is_beam.all():
        offsets = _fit_background(image, ~is_beam, noise)
        image, level = image - offsets, float(offsets[is_beam].mean())
    else:
        image = image - level
    is_faint = is_beam & (smoothed - level < 2 * noise)
    sums, counts = (ndimage.uniform_filter(is_faint * term, 4 * window) for term in (image, 1.0))
    return np.divide(sums, counts, out=image * is_beam, where=is_faint), level * scale


def _measure_corners(image: Matrix, peak: float) -> tuple[float | None, float]:
    """Return the level and the noise of the corners. The level is None if they are not dark."""
    rows, columns = (max(round(CORNER_FRACTION * side), 3) for side in image.shape)
    views = [image[::row_step, ::column_step] for row_step in (1, -1) for column_step in (1, -1)]
    corners = np.array([view[:rows, :columns] for view in views])
    inner = np.array([view[rows : 2 * rows, columns : 2 * columns] for view in views])
    # A mixed difference removes a smooth slope, and doubles the standard deviation.
    noise = float(np.median(np.diff(np.diff(corners, axis=1), axis=2).std(axis=(1, 2)))) / 2
    levels = np.median(corners, axis=(1, 2))
    level, rise = float(np.median(levels)), np.median(np.median(inner, axis=(1, 2)) - levels)
    if peak - level < MIN_SIGNAL_TO_NOISE * noise and noise > 1e-3 * level:
        return level, noise  # there is no beam
    # A beam's tail rises towards the centre by about its own level. One corner may be lit.
    max_rise = min(abs(level) / 2, 0.02 * (peak - level)) + 5 * noise / math.sqrt(rows * columns)
    is_even = np.ptp(np.sort(levels)[:3]) < 0.1 * (peak - level) - 1e-9
    return (level if is_even and rise <= max_rise + 1e-6 * peak else None), noise


def _find_beam_area(image: Matrix, threshold: float) -> NDArray[np.bool_]:
    """Return the regions above `threshold`, with a margin for their tails."""
    labels, count = ndimage.label(image > threshold)
    powers = np.bincount(labels.ravel(), image.ravel(), count + 1)[1:]
    is_bright = np.append(False, powers >= MIN_REGION_POWER * powers.max())[labels]
    margin = math.ceil(0.2 * math.sqrt(np.count_nonzero(is_bright)))
    return ndimage.maximum_filter(is_bright, 2 * margin + 1)


def _fit_background(image: Matrix, is_dark: NDArray[np.bool_], noise: float) -> Matrix:
    """Return the quadratic surface that fits the dark pixels, without outliers."""
    y, x = (np.linspace(-1, 1, side) for side in image.shape)
    rows, columns = (index[:: 1 + len(index) // 50_000] for index in np.nonzero(is_dark))
    powers = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    if is_dark.mean() < MIN_DARK_AREA:
        powers = powers[:1]
    basis = np.column_stack([x[columns] ** i * y[rows] ** j for i, j in powers])
    values = image[rows, columns]
    errors = np.abs(values - np.median(values))
    for _ in range(4):
        is_inlier = errors <= max(6 * np.median(errors), 5 * noise, 1e-12)
        coefficients = np.linalg.lstsq(basis[is_inlier], values[is_inlier], rcond=1e-2)[0]
        errors = np.abs(basis @ coefficients - values)
    terms = (c * np.outer(y**j, x**i) for c, (i, j) in zip(coefficients, powers, strict=True))
    return sum(terms, np.zeros_like(image))


def fit_gaussians(image: Matrix) -> tuple[Matrix, tuple[float, float]]:
    """Return the weights as [y, x], and the lattice's spacing in x and y.

    The Richardson–Lucy iteration maximises the likelihood. It keeps the weights non-negative, and
    removes the blur that the Gaussians would otherwise add.
    """
    (y_edges, y_basis), (x_edges, x_basis) = (_plan_axis(image.sum(axis=axis)) for axis in (1, 0))
    target = _rebin_rows(_rebin_rows(image, y_edges).T, x_edges).T.clip(0)
    weights = y_basis.T @ target @ x_basis
    for _ in range(FIT_ITERATIONS):
        weights *= y_basis.T @ (target / (y_basis @ weights @ x_basis.T + 1e-300)) @ x_basis
    return weights, (float(x_edges[2] - x_edges[0]), float(y_edges[2] - y_edges[0]))


def _plan_axis(marginal: Array) -> tuple[Array, Matrix]:
    """Return the edges of bins of half a spacing, and each Gaussian's integral as [bin, node]."""
    marginal = marginal.clip(0) / marginal.clip(0).sum()
    start = int(np.searchsorted(marginal.cumsum(), TAIL_POWER))
    stop = len(marginal) - int(np.searchsorted(marginal[::-1].cumsum(), TAIL_POWER))
    effective_width = 1 / (marginal @ marginal)
    node_count = round(NODES_PER_WIDTH * (stop - start) / effective_width)
    node_count = min(max(node_count, MIN_NODES), MAX_NODES)
    edges = np.arange(2 * node_count + 1) / 2
    distances = (edges[:, None] - np.arange(node_count) - 0.5) / SIGMA_PER_SPACING
    return start + edges * (stop - start) / node_count, np.diff(special.ndtr(distances), axis=0)


def _rebin_rows(image: Matrix, edges: Array) -> Matrix:
    """Return the sums between the fractional row indices `edges`; a pixel is uniform."""
    covered = (edges[:, None] - np.arange(len(image))).clip(0, 1)
    return np.asarray(np.diff(covered, axis=0) @ image)
