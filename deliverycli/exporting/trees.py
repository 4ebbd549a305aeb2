"""Trees as `TreeEnsemble` operators, whose thresholds and leaves are doubles.

A split by subset becomes a threshold on a 0/1 column of its own. The operator has a test of membership, but
onnxruntime unfolds it into one test for each member, and large subsets then make loading very slow.
"""

from itertools import pairwise

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.exporting.graph import ML, Tensor
from deliverycli.models.trees.coding import Coding
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.nodes import BY_CUT, BY_SUBSET, LEAF, NodeTable

_SUBSETS_AT_ONCE = 256  # about so many 0/1 columns go to one operator, which bounds a large batch's memory
_AT_OR_BELOW, _SUM = 0, 1  # the operator's BRANCH_LEQ and SUM


def trees(model: Trees, columns: list[Tensor]) -> Tensor:
    coding, table = model.coding, model.table
    level_codes = np.split(coding.level_codes.astype(np.int64), np.cumsum(coding.levels)[:-1])
    coded = [c.pick(codes) if len(codes) else c for c, codes in zip(columns, level_codes, strict=True)]
    matrix = coded[0].graph.stack([column.cast() for column in coded])
    firsts = np.unique(table.starts[:-1, 1] // _SUBSETS_AT_ONCE, return_index=True)[1]
    sums = [
        _sum_of_leaves(_some(table, first, end), coding, matrix, coded, level_codes)
        for first, end in pairwise([*firsts, len(model)])
    ]
    total = sum(sums[1:], sums[0])
    return total / len(model) if model.offset is None else total + model.offset


def _some(table: NodeTable, first: int, end: int) -> NodeTable:
    starts = table.starts[first : end + 1]
    nodes, subsets = (slice(*ends) for ends in starts[[0, -1]].T)
    return NodeTable(table.nodes[nodes], table.values[nodes], table.subsets[subsets], starts - starts[0])


def _sum_of_leaves(
    table: NodeTable, coding: Coding, matrix: Tensor, coded: list[Tensor], level_codes: list[np.ndarray]
) -> Tensor:
    nodes, roots = table.nodes, table.starts[:-1, 0]
    root, first_subset = np.repeat(table.starts[:-1], np.diff(table.starts[:, 0]), axis=0).T
    features, thresholds = nodes["column"].astype(np.int64), _thresholds(table, coding)

    by_subset, blocks, width = nodes["kind"] == BY_SUBSET, [matrix], len(coded)
    for column in np.unique(nodes["column"][by_subset]):
        own = by_subset & (nodes["column"] == column)
        subsets = table.subsets[first_subset[own] + nodes["cut"][own].astype(np.int64)]
        members = np.unpackbits(subsets, axis=1, count=level_codes[column].max() + 1, bitorder="little")
        distinct, which = np.unique(members, axis=0, return_inverse=True)
        blocks.append(coded[column].pick(distinct.T).cast())
        features[own], width = width + which.ravel(), width + len(distinct)

    # The operator numbers splits and leaves apart. A tree that is only a leaf gets a split that leads to it.
    is_leaf = nodes["kind"] == LEAF
    is_split = ~is_leaf
    is_split[roots] = True
    split_numbers = np.cumsum(is_split) - 1
    numbers = np.where(is_leaf, np.cumsum(is_leaf) - 1, split_numbers)
    left = np.where(is_leaf, root, root + nodes["left"])[is_split]
    right = left + ~is_leaf[is_split]
    sums = matrix.graph.op("Concat", *blocks, axis=1).op(
        "TreeEnsemble",
        domain=ML,
        n_targets=1,
        aggregate_function=_SUM,
        tree_roots=split_numbers[roots].tolist(),
        nodes_modes=np.full(len(left), _AT_OR_BELOW, np.uint8),
        nodes_featureids=features[is_split].tolist(),
        nodes_splits=thresholds[is_split],
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=numbers[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=np.zeros(np.count_nonzero(is_leaf), int).tolist(),
        leaf_weights=table.values[is_leaf],
    )
    return sums.op("Squeeze", [1])


def _thresholds(table: NodeTable, coding: Coding) -> Floats:
    """The highest value that goes left, which is a bin's upper edge; for a 0/1 column, a half."""
    thresholds, by_cut = np.full(len(table.nodes), 0.5), table.nodes["kind"] == BY_CUT
    cuts, columns = table.nodes["cut"][by_cut], table.nodes["column"][by_cut]
    thresholds[by_cut] = cuts if coding.edges is None else coding.edges[columns, cuts]
    return thresholds
