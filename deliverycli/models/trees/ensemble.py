"""A fitted forest or boosted model: prediction, cutting, and the stored form.

That form is fixed: every later release must read it.

`sizes`        nodes in each tree
`splits`       a bit for each node, breadth first; the nth split of a tree has children 2n - 1 and 2n
`columns`      the column of each split
`cuts`         for each split, the highest bin or value that goes left; 0 in a split by subset
`by_subset`    the numbers of the splits by subset, counted through all the trees
`subsets`      256 bits for each of those, lowest first: set for the codes that go right
`leaves`       the value of each leaf
`level_codes`  the code of each level, category after category
`edges`        the edges of each column's bins, and `edge_counts` their numbers; absent if cuts are values
`offset`       what the sum of the leaves is added to; absent if their mean is taken
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from deliverycli.arrays import Arrays, Bools, Floats, Ints
from deliverycli.models.trees.coding import MAX_BINS, Coding
from deliverycli.models.trees.nodes import (
    BY_SUBSET,
    LEAF,
    NO_LIMIT,
    SUBSET_BYTES,
    SWEPT,
    Nodes,
    NodeTable,
    node_type,
    running_starts,
)
from deliverycli.models.trees.vectors import TILE
from deliverycli.store.arrays import require, stored
from deliverycli.threads import in_threads, spans

# Rows predicted at a time. Not powers of two, at which columns would evict each other from the cache.
SMALLEST_BLOCK = 9 * TILE
LARGEST_BLOCK = 265 * TILE
WORTH_A_THREAD = 100_000
"""Rows times trees from which threads save more than they cost."""


@dataclass(frozen=True)
class Trees:
    """A fitted forest or boosted model."""

    coding: Coding
    table: NodeTable
    """Each tree is breadth first."""
    offset: float | None = None
    """What the sum of the leaves is added to. A forest has none, and takes their mean."""

    def __len__(self) -> int:
        return len(self.table.starts) - 1

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """The trees of all `batches`, in order."""
        return replace(batches[0], table=NodeTable.join([batch.table for batch in batches]))

    def cut(self, trees: int, max_depth: int | None) -> Self:
        """The first `trees` trees down to `max_depth`. Stored trees lack the values to be made shallower."""
        first = self.table.first(trees)
        return replace(self, table=first if max_depth is None else first.breadth_first(max_depth))

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        """One prediction for each row of `matrix`, of shape (rows, columns)."""
        rows, columns = matrix.shape
        if columns != len(self.coding.levels):
            raise ValueError(f"the trees take {len(self.coding.levels)} columns, not {columns}")
        totals = np.zeros(rows)

        def add(block: range) -> None:
            codes = self.coding.apply(matrix[block.start : block.stop])
            self.table.add_leaves(codes, range(len(block)), totals[block.start :])

        # A large tree is worth loading into the cache only for many rows.
        trees = len(self)
        size = min(max(SMALLEST_BLOCK, len(self.table.nodes) // trees), LARGEST_BLOCK)
        if rows * trees >= WORTH_A_THREAD:
            size = min(size, -(-rows // jobs))
        if rows == 1:  # Handing out blocks would take a tenth of its time.
            add(range(rows))
        else:
            in_threads(add, spans(rows, size), jobs)
        return totals / trees if self.offset is None else totals + self.offset

    def to_arrays(self) -> Arrays:
        """The stored form: plain arrays, with nothing that prediction does not need."""
        coding, table = self.coding, self.table
        splits = table.nodes["kind"] != LEAF
        inner = table.nodes.compress(splits)
        by_subset = np.flatnonzero(inner["kind"] == BY_SUBSET)
        inner["cut"][by_subset] = 0
        arrays: Arrays = {
            "sizes": np.diff(table.starts[:, 0]),
            "splits": np.packbits(splits),
            "columns": inner["column"].astype(_column_type(coding)),
            "cuts": inner["cut"].copy(),
            "by_subset": by_subset,
            "subsets": table.subsets.ravel(),
            "leaves": table.values.compress(~splits),
            "level_codes": coding.level_codes,
        }
        if coding.edges is not None:
            used = np.isfinite(coding.edges)
            arrays |= {"edges": coding.edges[used], "edge_counts": used.sum(axis=1, dtype=np.uint8)}
        if self.offset is not None:
            arrays["offset"] = np.array([self.offset])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints) -> Self:
        """Rebuild stored trees. Kernels check no bounds, so any damage raises ValueError here."""
        return cls(*_from_arrays(arrays, np.array(levels, np.int64)))


def _from_arrays(arrays: Arrays, levels: Ints) -> tuple[Coding, NodeTable, float | None]:
    """The fields of `Trees` from the stored form, with every index checked."""
    coding = _read_coding(arrays, levels)
    sizes = stored(arrays, "sizes", np.int64)
    require(len(sizes) > 0 and bool(np.all((sizes > 0) & (sizes < NO_LIMIT))), "sizes")
    roots = np.cumsum([0, *sizes])
    packed = stored(arrays, "splits", np.uint8, (roots[-1] + 7) // 8)
    splits = np.unpackbits(packed, count=roots[-1]).view(np.bool_)
    inner, leaves = np.flatnonzero(splits), np.flatnonzero(~splits)

    nodes, values = np.zeros(len(splits), node_type(coding)), np.full(len(splits), np.nan)
    for start, stop in pairwise(roots):
        nodes["left"][start:stop] = _links(splits[start:stop])
    columns = stored(arrays, "columns", _column_type(coding), len(inner))
    require(bool(np.all(columns < len(levels))), "columns")
    nodes["kind"], nodes["column"][inner] = splits, columns
    nodes["cut"][inner] = stored(arrays, "cuts", nodes.dtype["cut"], len(inner))
    values[leaves] = stored(arrays, "leaves", np.float64, len(leaves))

    by_subset = stored(arrays, "by_subset", np.int64)
    require(bool(np.all((by_subset >= 0) & (by_subset < len(inner)))), "by_subset")
    subset_counts = _number_subsets(nodes, inner[by_subset], roots, levels)
    subsets = stored(arrays, "subsets", np.uint8, len(by_subset) * SUBSET_BYTES).reshape(-1, SUBSET_BYTES)
    starts = running_starts(np.column_stack([sizes, subset_counts]))
    offset = float(stored(arrays, "offset", np.float64, 1)[0]) if "offset" in arrays else None
    return coding, NodeTable(nodes, values, subsets.copy(), starts), offset


def _column_type(coding: Coding) -> type:
    return np.uint8 if len(coding.levels) <= 256 else np.uint16


def _links(splits: Bools) -> Ints:
    """The `left` of each node of one breadth-first tree. Refuses bits that describe no tree."""
    lefts, positions = 2 * np.cumsum(splits) - 1, np.arange(len(splits))
    require(lefts[-1] + 2 == len(splits) and bool(np.all(lefts[:-1] >= positions[:-1])), "splits")
    return np.where(splits, lefts, positions)


def _number_subsets(nodes: Nodes, positions: Ints, roots: Ints, levels: Ints) -> Ints:
    """Make the nodes at `positions` splits by subset, and count them in each tree."""
    marked = nodes[positions]
    require(bool(np.all(np.diff(positions) > 0)), "by_subset")
    require(bool(np.all((marked["left"] < SWEPT) & (levels[marked["column"]] > 0))), "by_subset")
    firsts = np.searchsorted(positions, roots)
    counts = np.diff(firsts)
    nodes["kind"][positions] = BY_SUBSET
    nodes["cut"][positions] = np.arange(len(positions)) - np.repeat(firsts[:-1], counts)
    return counts


def _read_coding(arrays: Arrays, levels: Ints) -> Coding:
    level_codes = stored(arrays, "level_codes", np.uint8, levels.sum()).copy()
    if "edges" not in arrays:
        return Coding(levels, level_codes, None)
    used = np.arange(MAX_BINS) < stored(arrays, "edge_counts", np.uint8, len(levels))[:, None]
    edges = np.full(used.shape, np.inf)
    edges[used] = stored(arrays, "edges", np.float64, used.sum())
    require(bool(np.all(edges[:, :-1] <= edges[:, 1:])), "edges")
    return Coding(levels, level_codes, edges)
