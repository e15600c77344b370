"""A balanced quadtree: leaves that share a side differ by at most one level.

A node of level ℓ at (X, Y) covers the level-0 positions from 2^ℓ·(X, Y). Node 0 is the root. The
four children of a node are consecutive from a multiple of 4, with x in bit 0 and y in bit 1.

In a periodic tree, the last node of a level that starts within the period is the west neighbour of
the first, which may be the same node. Nodes that start beyond the period have no neighbours.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from ...base.arrays import Indices
from ...jit import Block, Buffer, State, compile_inline_kernel

IndexMatrix = Annotated[NDArray[np.int64], "int64", 2]

WEST, EAST, SOUTH, NORTH = range(4)
"""The sides of a node. The opposite of a side is `side ^ 1`."""

# Columns of `Quadtree.nodes`. NEIGHBOUR is the first of four, and refers to nodes of equal level.
# A missing node is -1, and so is the LEVEL of an unused row.
LEVEL, X, Y, PARENT, CHILD, NEIGHBOUR = range(6)
FIRST_DATA_COLUMN = NEIGHBOUR + 4


@compile_inline_kernel
def copy_items(destination: NDArray[np.generic], source: NDArray[np.generic], count: int) -> None:
    """Copy the first `count` items of a C-contiguous array."""
    destination_items, source_items = destination.flat, source.flat
    for index in range(np.uint64(count)):
        destination_items[index] = source_items[index]


class Quadtree(Block):
    """The columns of `nodes` from FIRST_DATA_COLUMN belong to the caller, and start at -1."""

    nodes: State[IndexMatrix]
    free_groups: State[Indices]  # a stack of the first rows of unused groups of four
    free_count: State[int]
    stack: Buffer[Indices]
    period: int  # of x in level-0 positions, or 0
    used_rows: State[int] = 4  # no row from this one on has ever been used

    @staticmethod
    def from_root(level: int, capacity: int, data_column_count: int, period: int) -> Quadtree:
        """Return a tree of one node at `level`, with rows for `capacity` nodes."""
        nodes = np.full((capacity // 4 * 4, FIRST_DATA_COLUMN + data_column_count), -1)
        nodes[0, [LEVEL, X, Y]] = level, 0, 0
        if period:
            nodes[0, [NEIGHBOUR + WEST, NEIGHBOUR + EAST]] = 0
        free_groups = np.arange(len(nodes) - 4, 0, -4)
        stack = np.zeros(4 * level + 4, np.int64)
        return Quadtree(
            nodes=nodes,
            free_groups=free_groups,
            free_count=len(free_groups),
            stack=stack,
            period=period,
        )

    def wrap_x(self, x: int, level: int) -> int:
        """Return the periodic image of the X of a node at `level` that is within the period."""
        return x % ((self.period - 1 >> level) + 1) if self.period else x

    def split_node(self, node: int) -> int:
        """Give a leaf four children, and return the first. `free_count` must be positive."""
        nodes = self.nodes
        self.free_count -= 1
        first = nodes[node, CHILD] = self.free_groups[self.free_count]
        self.used_rows = max(self.used_rows, first + 4)
        for quadrant in range(4):
            child = first + quadrant
            for column in range(nodes.shape[1]):
                nodes[child, column] = -1
            nodes[child, LEVEL], nodes[child, PARENT] = nodes[node, LEVEL] - 1, node
            nodes[child, X] = 2 * nodes[node, X] + (quadrant & 1)
            nodes[child, Y] = 2 * nodes[node, Y] + (quadrant >> 1)
        for child in range(first, first + 4):
            level, child_x = nodes[child, LEVEL], nodes[child, X]
            for side in range(4 if self.wrap_x(child_x, level) == child_x else 0):
                x = self.wrap_x(child_x + (side == EAST) - (side == WEST), level)
                y = nodes[child, Y] + (side == NORTH) - (side == SOUTH)
                is_sibling = x >> 1 == nodes[node, X] and y >> 1 == nodes[node, Y]
                parent = node if is_sibling else nodes[node, NEIGHBOUR + side]
                if parent >= 0 and nodes[parent, CHILD] >= 0:
                    neighbour = nodes[parent, CHILD] + (x & 1) + 2 * (y & 1)
                    nodes[child, NEIGHBOUR + side] = neighbour
                    nodes[neighbour, NEIGHBOUR + (side ^ 1)] = child
        return int(first)

    def merge_children(self, node: int) -> None:
        nodes, first = self.nodes, self.nodes[node, CHILD]
        for child in range(first, first + 4):
            nodes[child, LEVEL] = -1
            for side in range(4):
                neighbour = nodes[child, NEIGHBOUR + side]
                if neighbour >= 0:
                    nodes[neighbour, NEIGHBOUR + (side ^ 1)] = -1
        nodes[node, CHILD] = -1
        self.free_groups[self.free_count] = first
        self.free_count += 1

    def get_coarser_neighbour(self, node: int, side: int) -> int:
        """Return the leaf of the next level on that side of `node`, or -1."""
        nodes = self.nodes
        if node == 0 or nodes[node, NEIGHBOUR + side] >= 0:
            return -1
        return int(nodes[nodes[node, PARENT], NEIGHBOUR + side])

    def find_next_split(self, node: int) -> int:
        """Return the leaf to split next so that the tree stays balanced when `node` is split."""
        side = 0
        while side < 4:
            coarser = self.get_coarser_neighbour(node, side)
            node, side = (coarser, 0) if coarser >= 0 else (node, side + 1)
        return node

    def can_merge(self, node: int) -> bool:
        """Return whether the children of `node` and their neighbours are leaves."""
        nodes, first = self.nodes, self.nodes[node, CHILD]
        for child in range(first, first + 4):
            for side in range(4):
                neighbour = nodes[child, NEIGHBOUR + side]
                if neighbour >= 0 and nodes[neighbour, CHILD] >= 0:
                    return False
        return True

    def find_leaf(self, x: int, y: int, start: int) -> int:
        """Return the leaf at a level-0 position, or -1. The search begins at any row `start`."""
        nodes, x = self.nodes, self.wrap_x(x, 0)
        node = start if start >= 0 and nodes[start, LEVEL] >= 0 else 0
        while (
            x >> nodes[node, LEVEL] != nodes[node, X] or y >> nodes[node, LEVEL] != nodes[node, Y]
        ):
            if node == 0:
                return -1
            node = nodes[node, PARENT]
        while nodes[node, CHILD] >= 0:
            shift = nodes[node, LEVEL] - 1
            node = nodes[node, CHILD] + (x >> shift & 1) + 2 * (y >> shift & 1)
        return node

    def list_leaves(self, leaves: Buffer[Indices]) -> int:
        """Fill `leaves` in Z-order, and return their number."""
        nodes, stack, count, top = self.nodes, self.stack, 0, 1
        stack[0] = 0
        while top:
            top -= 1
            node = stack[top]
            if nodes[node, CHILD] < 0:
                leaves[count] = node
                count += 1
            else:
                for quadrant in range(4):
                    stack[top + quadrant] = nodes[node, CHILD] + 3 - quadrant
                top += 4
        return count

    def copy_from(self, other: Quadtree) -> None:
        row_count = max(self.used_rows, other.used_rows)
        copy_items(self.nodes, other.nodes, row_count * self.nodes.shape[1])
        copy_items(self.free_groups, other.free_groups, other.free_count)
        self.free_count, self.used_rows = other.free_count, other.used_rows
