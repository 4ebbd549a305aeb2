"""Random forests: which rows and columns each tree draws."""

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.models.trees.coding import Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.grower import (
    BOOTSTRAP,
    FREE,
    GIVEN,
    STRATIFIED,
    Grower,
    GrowthRules,
    Indices,
    depth_limit,
    draw_by_weight,
    tree_keys,
)
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.protocol.candidates import Forest
from deliverycli.threads import spans

BATCH_ROWS = 250_000
"""Rows times trees in a task: enough to hide the cost of starting it."""
FEWEST_IN_BATCH = 2  # trees, which share the cost of allocating scratch space


def batches(settings: Forest, rows: int) -> list[range]:
    """The tree numbers, as tasks that can be grown in any order and place."""
    if settings.draws == "sequential":
        return [range(settings.trees)]
    count = -(-settings.trees // max(FEWEST_IN_BATCH, BATCH_ROWS // rows))
    return spans(settings.trees, -(-settings.trees // max(count, 2)))


def grow_forest(
    coded: Coded,
    target: Floats,
    settings: Forest,
    numbers: range,
    loss: Loss = PLAIN,
    directions: Ints = FREE,
) -> Trees:
    """Grow the trees with these `numbers`, one of `batches`, of a random forest that predicts the mean.

    Rows are drawn in proportion to the weights of `loss`. `directions` are 1, -1 or 0 for each column.
    """
    rows, columns = coded.rows.by_row.shape
    target = np.require(target, np.float64, ["C", "W"])
    is_plain = settings.draws == "keyed" and not settings.samples and loss.weights is None
    random_cuts = settings.cuts == "random"
    rules = GrowthRules(
        sampling=(STRATIFIED if random_cuts else BOOTSTRAP) if is_plain else GIVEN,
        sample=max(map(len, settings.samples)) if settings.samples else rows,
        features=min(settings.features_per_split or default_features(columns), columns),
        min_leaf=settings.min_leaf,
        max_depth=depth_limit(settings.max_depth),
        centre=float(np.median(target[:: rows // 1000 + 1])),
        random_cuts=random_cuts,
    )
    grower = Grower(coded, rules, scripted=settings.draws == "sequential", directions=directions)
    if is_plain:
        table, _ = grower.grow(target, np.ones(rows, bool), tree_keys(settings.seed, numbers))
    else:
        table = _grow_one_by_one(grower, target, settings, numbers, loss.weights)
    table.make_monotone(directions)
    # Rounding to quanta must not carry a leaf past the targets.
    np.clip(table.values, target.min(), target.max(), out=table.values)
    return Trees(coded.coding, table)


def default_features(columns: int) -> int:
    """The number of columns tried at each split: half of them, and at least two."""
    return max(min(columns, 2), -(-columns // 2))


def _grow_one_by_one(
    grower: Grower, target: Floats, settings: Forest, numbers: range, weights: Floats | None
) -> NodeTable:
    """Grow trees whose samples are given, drawn by weight, or drawn from one shared generator."""
    rows, columns = grower.coded.rows.by_row.shape
    sequential, rules, usable = settings.draws == "sequential", grower.rules, np.ones(rows, bool)
    generator = np.random.default_rng(settings.seed)
    trees = []
    for number, key in zip(numbers, tree_keys(settings.seed, numbers)[:, None], strict=True):
        if settings.samples:
            drawn = np.bincount(_given_sample(settings, number, rows), minlength=rows)
        elif weights is None:
            drawn = np.bincount(generator.integers(0, rows, rows), minlength=rows)
        else:
            places = (generator if sequential else np.random.default_rng(key)).random(
                np.count_nonzero(weights)
            )
            drawn = draw_by_weight(np.cumsum(weights), np.sort(places))
        grower.scratch.weights[:] = drawn
        if sequential:
            # Draw for every node that the tree could have, then rewind to those that it had.
            state = generator.bit_generator.state
            script = _choices(generator, 2 * rules.most_leaves(rows), columns, rules.features)
            tree, drew = grower.grow(target, usable, key, script)
            generator.bit_generator.state = state
            _choices(generator, drew, columns, rules.features)
        else:
            tree, _ = grower.grow(target, usable, key)
        trees.append(tree)
    return NodeTable.join(trees)


def _given_sample(settings: Forest, number: int, rows: int) -> Ints:
    sample = (settings.samples or ())[number]
    if max(sample) > rows:
        raise CandidateError(
            f"Sample {number + 1} of {settings.name} names row {max(sample)} of {rows} training rows.",
            f"List rows from 1 to {rows} under `samples`.",
        )
    return np.array([row - 1 for row in sample])


def _choices(generator: np.random.Generator, count: int, columns: int, features: int) -> Indices:
    """`sorted(generator.choice(columns, features, replace=False))`, `count` times over in one call.

    That is Floyd's algorithm, then a shuffle whose draws are spent although sorting undoes it.
    """
    highest = np.arange(columns - features, columns, dtype=np.uint32)
    limits = np.concatenate([highest + 1, np.arange(features, 1, -1)])
    picks = generator.integers(0, limits, (count, len(limits)), dtype=np.uint32)[:, :features]
    for turn in range(1, features):
        picks[(picks[:, :turn] == picks[:, turn, None]).any(axis=1), turn] = highest[turn]
    return np.ascontiguousarray(np.sort(picks, axis=1))
