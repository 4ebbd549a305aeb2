"""The flat array that holds trees, and the kernels that read it.

Rows go down a tree in two stages. A *sweep* tests a whole tile of rows at every split near the top, with
vector instructions; a *walk* then follows each row on to its leaf.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.kernels.compiling import kernel, part
from deliverycli.models.trees.coding import MAX_CODES, Bytes, CodeArray, Coding
from deliverycli.models.trees.vectors import LANES, TILE, look_up_bits, relabelled, store_labels, zero_labels

Nodes = NDArray[Any]

LEAF, BY_CUT, BY_SUBSET = range(3)
SUBSET_DEPTH = 7
"""Only nodes above this depth, all of which are swept, split by subset."""
MAX_SUBSETS = 2**SUBSET_DEPTH
SUBSET_BYTES = MAX_CODES // 8
NO_LIMIT = 2**31  # a depth or a size that no tree reaches
FEWEST_SWEPT = 32
"""Fewer rows are quicker to follow one by one."""
LABELS = 256  # a label is a byte
MOST_SWEPT = 2 * LABELS - 1
"""Nodes at the top of a tree that all rows can pass with vector instructions: a byte tells where they end."""
SWEPT = 2 ** (SUBSET_DEPTH + 1) - 1
"""Nodes that are always swept in a tree with subsets, as `_walk` knows none and kernels check no bounds."""

assert SWEPT <= MOST_SWEPT
# `look_up_bits` loads a whole subset as one vector, and a tile is whole vectors.
assert SUBSET_BYTES == LANES and TILE % LANES == 0

_LINKS = [("left", "u4"), ("column", "u2"), ("kind", "u1")]
BINNED = np.dtype([*_LINKS, ("cut", "u1")], align=True)
_EXACT = np.dtype([*_LINKS, ("cut", "f8")], align=True)
_LABEL = np.dtype([("value", "f8"), ("end", "u4"), ("split", "u2"), ("parent", "u1"), ("goes_on", "u1")])
"""In a sweep, rows start with label 0 and take label n as they go right at the nth `split`, which they reach
with the label `parent`. Going left from there brings them to the node `end`, which has this `value`."""


def node_type(coding: Coding) -> np.dtype[Any]:
    return _EXACT if coding.edges is None else BINNED


def running_starts(sizes: Ints) -> Ints:
    """`NodeTable.starts` from each tree's numbers of nodes and subsets."""
    return np.cumsum(np.concatenate([[[0, 0]], sizes]), axis=0)


def _scratch(code_type: np.dtype[Any]) -> tuple[NDArray[Any], ...]:
    labels, near = np.empty(LABELS, _LABEL), np.empty(TILE, np.uint8)
    return labels, near, np.empty(TILE, code_type), np.empty((2, TILE), np.uint32)


_unused_scratch = cache(_scratch)
"""Only a sweep writes to scratch space, so other calls can share one."""


class NodeTable(NamedTuple):
    """Trees, one after another. Links count from the start of their own tree."""

    nodes: Nodes
    """A row goes to `left + 1` if its `column` is above `cut`, or in subset number `cut`; else to `left`."""
    values: Floats
    """What each node would predict as a leaf."""
    subsets: Bytes
    """(subsets, SUBSET_BYTES): a bit for each code of a category, lowest first."""
    starts: Ints
    """(trees + 1, 2): each tree's first node and first subset, and the ends of the last one's."""

    @classmethod
    def empty(cls, trees: int, nodes: int, subsets: int, node_type: np.dtype[Any]) -> "NodeTable":
        """Room for a kernel to fill. Pages that it leaves alone take no memory."""
        masks, starts = np.empty((subsets, SUBSET_BYTES), np.uint8), np.zeros((trees + 1, 2), np.int64)
        return cls(np.empty(nodes, node_type), np.empty(nodes), masks, starts)

    @classmethod
    def join(cls, parts: Sequence["NodeTable"]) -> "NodeTable":
        if len(parts) == 1:
            return parts[0]
        nodes, values, subsets, starts = zip(*parts, strict=True)
        # As bytes, since numpy copies records one field at a time.
        joined = np.concatenate([each.view(np.uint8) for each in nodes]).view(nodes[0].dtype)
        sizes = np.concatenate([each[1:] - each[:-1] for each in starts])
        return cls(joined, np.concatenate(values), np.concatenate(subsets), running_starts(sizes))

    def first(self, trees: int) -> "NodeTable":
        starts = self.starts[: trees + 1]
        nodes, subsets = starts[-1]
        return NodeTable(self.nodes[:nodes], self.values[:nodes], self.subsets[:subsets], starts)

    def with_exact_cuts(self, cuts: Floats) -> "NodeTable":
        nodes = self.nodes.astype(_EXACT)
        nodes["cut"] = cuts[: len(nodes)]
        return self._replace(nodes=nodes)

    def breadth_first(self, max_depth: int = NO_LIMIT) -> "NodeTable":
        """A copy down to `max_depth`, whatever the order of the nodes."""
        trees, (nodes, subsets) = len(self.starts) - 1, self.starts[-1]
        copy = NodeTable.empty(trees, min(nodes, trees << min(max_depth + 1, 32)), subsets, self.nodes.dtype)
        copy_breadth_first(self, max_depth, copy)
        return copy.first(trees)

    def add_leaves(self, codes: CodeArray, rows: range, totals: Floats) -> None:
        """Add to `totals[rows]` the leaf that each of `codes[:, rows]` reaches in each tree, in order."""
        sweeps = len(rows) >= FEWEST_SWEPT
        if sweeps and codes.shape[1] < TILE:  # A sweep reads a whole tile.
            codes = np.concatenate([codes, np.zeros((len(codes), TILE - codes.shape[1]), codes.dtype)], 1)
        scratch = _scratch(codes.dtype) if sweeps else _unused_scratch(codes.dtype)
        add_leaf_values(self, codes, rows.start, rows.stop, totals, *scratch)

    def average_upwards(self, rows: Ints) -> None:
        """Give each split of this one tree the mean of its leaves' values, which hold so many `rows`."""
        average_children(self.nodes, self.values, rows)

    def make_monotone(self, directions: Ints) -> None:
        """Move values until no tree goes against `directions`: 1, -1 or 0 for each column. Empty if none."""
        if len(directions):
            clip_by_direction(self, directions, np.empty((len(self.nodes), 2)))


@kernel
def average_children(nodes: Nodes, values: Floats, rows: Ints) -> None:
    """Set each split's value and `rows` from its children's, by a weighted mean from the leaves up."""
    for position in range(len(nodes) - 1, -1, -1):
        if nodes[position].kind != LEAF:
            left = np.int64(nodes[position].left)
            rows[position] = rows[left] + rows[left + 1]
            total = rows[left] * values[left] + rows[left + 1] * values[left + 1]
            values[position] = total / max(rows[position], 1)


@kernel
def clip_by_direction(table: NodeTable, directions: Ints, bounds: Floats) -> None:
    """Clip the nodes' values to enforce monotone constraints, by passing `bounds` down each tree.

    A split on a monotone column parts all the values below it at the middle of its children's.
    """
    values = table.values
    for tree in range(len(table.starts) - 1):
        root = table.starts[tree, 0]
        bounds[root, 0], bounds[root, 1] = -np.inf, np.inf
        for position in range(root, table.starts[tree + 1, 0]):
            node, low, high = table.nodes[position], bounds[position, 0], bounds[position, 1]
            if node.kind == LEAF:
                continue
            left = root + node.left
            for child in range(left, left + 2):
                values[child] = min(max(values[child], low), high)
                bounds[child, 0], bounds[child, 1] = low, high
            direction = directions[node.column]
            if direction != 0:
                lower, upper = left + (direction < 0), left + (direction > 0)
                middle = min(max(values[lower] / 2 + values[upper] / 2, low), high)
                values[lower], bounds[lower, 1] = min(values[lower], middle), middle
                values[upper], bounds[upper, 0] = max(values[upper], middle), middle


@kernel
def copy_breadth_first(source: NodeTable, depth: int, copies: NodeTable) -> None:
    """Copy each tree in breadth-first order, down to `depth`.

    The copy is its own queue: until a node's turn comes, its `left` names its original.
    """
    for tree in range(len(source.starts) - 1):
        (root, first_subset), (new_root, new_first_subset) = source.starts[tree], copies.starts[tree]
        queue = copies.nodes[new_root:]
        queue[0].left = 0
        position, size, subsets, layer_end, layers_left = 0, 1, 0, 1, depth
        while position < size:
            if position == layer_end:
                layer_end, layers_left = size, layers_left - 1
            copy = queue[position]
            node = source.nodes[root + copy.left]
            copies.values[new_root + position] = source.values[root + copy.left]
            if node.kind != LEAF and layers_left > 0:
                copy.left, copy.column, copy.kind, copy.cut = size, node.column, node.kind, node.cut
                queue[size].left, queue[size + 1].left = node.left, node.left + 1
                size += 2
            else:
                copy.left, copy.column, copy.kind, copy.cut = position, 0, LEAF, 0
            if copy.kind == BY_SUBSET:
                subset = source.subsets[first_subset + int(node.cut)]
                for byte in range(SUBSET_BYTES):
                    copies.subsets[new_first_subset + subsets, byte] = subset[byte]
                copy.cut = subsets
                subsets += 1
            position += 1
        copies.starts[tree + 1, 0], copies.starts[tree + 1, 1] = new_root + size, new_first_subset + subsets


@kernel
def add_leaf_values(
    table: NodeTable,
    codes: CodeArray,
    start: int,
    stop: int,
    totals: Floats,
    labels: Nodes,
    near: Bytes,
    members: CodeArray,
    wide: CodeArray,
) -> None:
    """Add to `totals[start:stop]` each row's leaf in every tree. The later arguments are scratch space."""
    far, moving = wide[0], wide[1]
    for number in range(len(table.starts) - 1):
        root, subsets = table.starts[number, 0], table.subsets[table.starts[number, 1] :]
        tree, leaves = table.nodes[root : table.starts[number + 1, 0]], table.values[root:]
        if stop - start < FEWEST_SWEPT:
            for row in range(start, stop):
                totals[row] += leaves[_follow(tree, subsets, codes, row)]
            continue
        # A split is worth sweeping if several rows meet it, so the fewer the rows, the fewer the nodes.
        has_subsets = table.starts[number + 1, 1] > table.starts[number, 1]
        top = min(max((stop - start) | 1, SWEPT if has_subsets else 0), MOST_SWEPT, len(tree))
        used = labels[: top // 2 + 1]
        _label(tree[:top], leaves, far, used)
        for first in range(start, stop, TILE):
            early = max(0, first + TILE - codes.shape[1])  # The last tile overlaps the one before.
            _sweep(tree, subsets, used, codes, first - early, near, members)
            tile = totals[first : min(first + TILE, stop)]
            reached = near[early : early + len(tile)]
            if top == len(tree):
                for row in range(len(tile)):
                    tile[row] += labels[reached[row]].value
            else:
                _walk(tree, labels, codes, first, reached, far, moving)
                for row in range(len(tile)):
                    tile[row] += leaves[far[row]]


@part
def _follow(tree: Nodes, subsets: Bytes, codes: CodeArray, row: int) -> Any:
    """The position of the leaf that one row reaches."""
    position = np.uint64(0)
    while tree[position].kind != LEAF:
        node = tree[position]
        code = codes[node.column, np.uint64(row)]
        if node.kind == BY_SUBSET:
            right = subsets[np.uint8(node.cut), np.uint8(code) >> 3] >> (np.uint8(code) & 7) & 1
        else:
            right = code > node.cut
        position = np.uint64(node.left + right)
    return position


@part
def _label(top: Nodes, values: Floats, owners: CodeArray, labels: Nodes) -> None:
    """Fill in the labels of a tree's `top`. `owners` gets the label of each node there."""
    owners[0] = 0
    for position in range(len(top)):
        node, owner = top[position], owners[position]
        labels[owner].end, labels[owner].value, labels[owner].goes_on = position, values[position], node.kind
        # To spare a branch, a node that is not swept fills in the label 0, whose split is never read.
        left = np.uint64(node.left if (node.kind != LEAF) & (node.left < len(top)) else 0)
        label = np.uint64(left + np.uint64(1)) >> np.uint64(1)
        labels[label].split, labels[label].parent = position, owner
        owners[left], owners[label + label] = owner, label


@part
def _sweep(
    tree: Nodes, subsets: Bytes, labels: Nodes, codes: CodeArray, first: int, near: Bytes, members: CodeArray
) -> None:
    """Take a tile through the top of a tree. Testing all rows at every split beats following each one."""
    reached = zero_labels()
    for label in range(1, len(labels)):
        step = labels[np.uint64(label)]
        node = tree[step.split]
        column, cut = codes[node.column][np.uint64(first) :], node.cut
        if node.kind == BY_SUBSET:
            for lane in range(0, TILE, LANES):
                look_up_bits(subsets[np.uint8(cut)], column, lane, members)
            column, cut = members, np.uint8(0)
        # One call serves both kinds. LLVM would merge the ends of two, which is very slow without AVX-512.
        reached = relabelled(reached, column, cut, step.parent, label)
    store_labels(reached, near)


@part
def _walk(
    tree: Nodes, labels: Nodes, codes: CodeArray, first: int, near: Bytes, far: CodeArray, moving: CodeArray
) -> None:
    """Take rows on from `near` to their leaves, a step each in turn, so that their loads overlap."""
    count = np.uint64(0)
    for row in range(len(near)):
        label = labels[near[row]]
        far[row], moving[count] = label.end, row
        count += label.goes_on
    while count:
        still = np.uint64(0)
        for turn in range(count):
            row = moving[turn]
            node = tree[far[row]]
            splits = node.kind  # LEAF or BY_CUT, 0 or 1, this far down; and a leaf's `left` is itself.
            far[row] = node.left + (splits & (codes[node.column, np.uint64(first + row)] > node.cut))
            moving[still] = row
            still += splits
        count = still
