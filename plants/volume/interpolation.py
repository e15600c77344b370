"""Bilinear interpolation of the cells' thermal cycles at points of the surface, for each layer.

`u` and `v` are in cells from the first cell of `tiles[y, x]`, which is -1 where there is no record.
"""

import math

import numpy as np

from ...base.arrays import Vector
from ...jit import Buffer, compile_kernel
from ...physics.hardness_field import FRACTION_INDEX, TRANSFORMED_HV_INDEX, Array32
from ...physics.thermal_cycles import COOLING_INDEX, HARDNESS_INDEX
from .lattice import ROW
from .quadtree import IndexMatrix

_FRACTION, _TRANSFORMED_HV = HARDNESS_INDEX + FRACTION_INDEX, HARDNESS_INDEX + TRANSFORMED_HV_INDEX


@compile_kernel
def interpolate_columns(
    cycles: Array32,
    tiles: IndexMatrix,
    u: Vector,
    v: Vector,
    samples: Buffer[Array32],
) -> None:
    """Add to `samples[point, layer, quantity]`, zeros, from `cycles[tile, layer, cell, quantity]`.

    Values are interpolated between the solid cells, but the cooling time is their maximum. The
    nearest cell decides what is solid.
    """
    _, layer_count, quantity_count = samples.shape
    weight_sums, max_cooling_s = np.empty((2, layer_count), np.float32)
    for point in range(len(u)):
        i, j = int(u[point]), int(v[point])
        weight_sums[:], max_cooling_s[:] = 0, 0
        for row in range(j, j + 2):
            for column in range(i, i + 2):
                tile, cell = tiles[row // ROW, column // ROW], row % ROW * ROW + column % ROW
                weight = np.float32((1 - abs(u[point] - column)) * (1 - abs(v[point] - row)))
                is_nearest = row == int(v[point] + 0.5) and column == int(u[point] + 0.5)
                for layer in range(layer_count):
                    if tile < 0 or math.isnan(cycles[tile, layer, cell, 0]):
                        weight_sums[layer] += math.nan if is_nearest else 0.0
                    elif weight > 1e-6:
                        weight_sums[layer] += weight
                        for index in range(quantity_count):
                            samples[point, layer, index] += (
                                weight * cycles[tile, layer, cell, index]
                            )
                        cooling_s = cycles[tile, layer, cell, COOLING_INDEX]
                        max_cooling_s[layer] = max(max_cooling_s[layer], cooling_s)
        for layer in range(layer_count):
            samples[point, layer, COOLING_INDEX] = max_cooling_s[layer] * weight_sums[layer]
            scale = np.float32(1) / weight_sums[layer]
            for index in range(quantity_count):
                samples[point, layer, index] *= scale


@compile_kernel
def resolve_soft_edges(
    cycles: Array32,
    reheating: Array32,
    tiles: IndexMatrix,
    u: Vector,
    v: Vector,
    samples: Buffer[Array32],
) -> None:
    """Correct the hardness of `samples` where the Ac1 isotherm of a later pass lies between cells.

    The hardness has a sharp minimum on that isotherm: tempering is strongest there, and beyond it
    the steel hardens again. `reheating[tile, layer, cell]` is from `describe_reheating`.
    """
    nodes = np.empty((4, 5))  # weight, hardness, and the three quantities of `reheating`
    sums = np.empty((2, 4))  # [hardened again or tempered]: weight, hardness, level, further loss
    for point in range(len(u)):
        for layer in range(samples.shape[1]):
            if not samples[point, layer, _FRACTION] > 0:
                continue
            count, max_loss_hv = 0, 0.0
            for row in range(int(v[point]), int(v[point]) + 2):
                for column in range(int(u[point]), int(u[point]) + 2):
                    tile, cell = tiles[row // ROW, column // ROW], row % ROW * ROW + column % ROW
                    if tile < 0 or math.isnan(cycles[tile, layer, cell, 0]):
                        continue
                    fraction = cycles[tile, layer, cell, _FRACTION]
                    if fraction > 0:
                        weight = (1 - abs(u[point] - column)) * (1 - abs(v[point] - row))
                        nodes[count, 0] = weight * fraction
                        nodes[count, 1] = cycles[tile, layer, cell, _TRANSFORMED_HV] / fraction
                        for index in range(3):
                            nodes[count, 2 + index] = reheating[tile, layer, cell, index]
                        max_loss_hv = max(max_loss_hv, nodes[count, 4])
                        count += 1
            if max_loss_hv == 0:
                continue

            sums[:] = 0
            for node in range(count):
                weight, last, reheat = nodes[node, 0], nodes[node, 2], nodes[node, 3]
                # A node is tempered by the pass that last austenitised another node if its
                # reheating continues that node's peak better than its own two peaks do.
                side = 0
                for other in range(count):
                    mismatch = abs(nodes[other, 2] - last) + abs(nodes[other, 3] - reheat)
                    if reheat > nodes[other, 3] and abs(nodes[other, 2] - reheat) < mismatch:
                        side = 1
                sums[side, 0] += weight
                sums[side, 1] += weight * nodes[node, 1]
                sums[side, 2] += weight * (min(reheat, -1e-6) if side else max(last, 1e-6))
                sums[side, 3] += weight * nodes[node, 4]
            if min(sums[0, 0], sums[1, 0]) > 1e-6:
                level = (sums[0, 2] + sums[1, 2]) / (sums[0, 0] + sums[1, 0])
                side, edge_hv = int(level < 0), (sums[1, 1] - sums[1, 3]) / sums[1, 0]
                progress = min(level, 1.0) / min(sums[side, 2] / sums[side, 0], 1.0)
                hardness_hv = edge_hv + progress * (sums[side, 1] / sums[side, 0] - edge_hv)
                samples[point, layer, _TRANSFORMED_HV] = (
                    hardness_hv * samples[point, layer, _FRACTION]
                )
