"""Trees that predict a quantile: an ordinary fit, plus a margin that is learned from its held-out errors.

Trees fitted to the pinball loss alone see only which side each row is on, so they learn slowly, and
their own rows flatter them. The parts are summed into one `Trees`, each times a factor.
"""

from dataclasses import replace
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.folds import Fold
from deliverycli.evaluation.loss import Loss, pinball
from deliverycli.models.trees.boosting import BoostingTask, boost_fold, count_trees, fit_boosting
from deliverycli.models.trees.coding import Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.models.trees.grower import FREE
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.models.trees.threads import in_threads
from deliverycli.protocol.candidates import Boosting, Forest

PINBALL_LEAF, PINBALL_DEPTH = 20, 6
"""A quantile of a few rows says little."""
FOLD_TREES = 50
"""Most trees in a forest that only predicts a fold."""
MARGIN_TREES, MARGIN_FOLDS = 100, 5
MARGIN_LEAF, MARGIN_LEAF_BY_ROOT = 5, 1 / 6
"""The fewest rows in a leaf of the margin's forest: outright, and as a share of the root of all rows."""
STEPS = (2, 1, 0.5, 0.25)
"""Of the search for the factors. Finer ones would only follow noise."""


class _Part(NamedTuple):
    trees: Trees
    held_out: Floats
    """Its predictions of each fold in turn, when fitted without that fold."""


def forest_quantile(
    coded: Coded, target: Floats, settings: Forest, loss: Loss, folds: list[Fold], jobs: int
) -> Trees:
    part = _forest(coded, target, settings, loss, np.ones(len(target), bool), folds, FREE, jobs)
    return _with_margin(coded, target, [part], settings, loss, folds, FREE, jobs)


def boosting_quantile(
    coded: Coded,
    target: Floats,
    settings: Boosting,
    stopping: Fold,
    jobs: int,
    folds: list[Fold],
    loss: Loss,
    directions: Ints,
) -> Trees:
    """Trees fitted to the pinball loss take part too, for targets with a few values or mostly zeros."""
    depth = min(settings.max_depth or PINBALL_DEPTH, PINBALL_DEPTH)
    coarse = settings.model_copy(
        update={"min_leaf": max(settings.min_leaf, PINBALL_LEAF), "max_depth": depth}
    )
    tasks = (
        BoostingTask(target, settings, replace(loss, quantile=None), directions),
        BoostingTask(target, coarse, loss, directions),
    )
    parts = [_boosted(coded, task, stopping, folds, jobs) for task in tasks]
    return _with_margin(coded, target, parts, settings, loss, folds, directions, jobs)


def _boosted(coded: Coded, task: BoostingTask, stopping: Fold, folds: list[Fold], jobs: int) -> _Part:
    settings = task.settings.model_copy(update={"trees": count_trees(coded, task, stopping, jobs)})
    held_out = [boost_fold(coded, task._replace(settings=settings), fold, jobs) for fold in folds]
    trees = fit_boosting(coded, task.target, settings, None, jobs, False, task.loss, task.directions)
    return _Part(trees, np.concatenate(held_out))


def _forest(
    coded: Coded,
    target: Floats,
    settings: Forest,
    loss: Loss,
    known: Bools,
    folds: list[Fold],
    directions: Ints,
    jobs: int,
) -> _Part:
    def grow(coded: Coded, rows: Bools, trees: int) -> Trees:
        weights = np.where(rows, 1.0 if loss.weights is None else loss.weights, 0.0)
        return grow_forest(coded, target, settings, range(trees), Loss(weights=weights), directions)

    def predict(fold: Fold) -> Floats:
        fitted, held_out = fold
        reordered, trees = coded.reordered(target, fitted), min(settings.trees, FOLD_TREES)
        codes = reordered.comparable().compress(held_out, axis=1)
        totals = np.zeros(codes.shape[1])
        grow(reordered, fitted, trees).table.add_leaves(codes, range(len(totals)), totals)
        return totals / trees

    return _Part(grow(coded, known, settings.trees), np.concatenate(in_threads(predict, folds, jobs)))


def _with_margin(
    coded: Coded,
    target: Floats,
    parts: list[_Part],
    settings: Forest | Boosting,
    loss: Loss,
    folds: list[Fold],
    directions: Ints,
    jobs: int,
) -> Trees:
    """The first of `parts` is the ordinary fit."""
    assert loss.quantile
    rows = _held_rows(folds)
    # Signed, so that the margin obeys the directions as it is.
    side = 1 if loss.quantile >= 0.5 else -1
    misses, known = np.zeros(len(target)), np.zeros(len(target), bool)
    misses[rows], known[rows] = side * pinball(parts[0].held_out - target[rows], loss.quantile), True
    forest = Forest(
        name="margin",
        model="forest",
        trees=MARGIN_TREES,
        min_leaf=max(MARGIN_LEAF, ceil(MARGIN_LEAF_BY_ROOT * sqrt(len(rows)))),
        seed=settings.seed,
    )
    joined = [np.any([held for _, held in folds[at::MARGIN_FOLDS]], axis=0) for at in range(MARGIN_FOLDS)]
    inner = [(known & ~held if (known & ~held).any() else known, held) for held in joined if held.any()]
    margin = _forest(coded, misses, forest, loss, known, inner, directions, jobs)
    by_row = np.zeros(len(target))
    by_row[_held_rows(inner)] = margin.held_out
    parts = [*parts, _Part(margin.trees, by_row[rows])]
    held_out = [part.held_out for part in parts]
    factors, offset = _best_sum(held_out, target[rows], loss.take(rows), may_subtract=not len(directions))
    return _summed([part.trees for part in parts], factors, offset)


def _held_rows(folds: list[Fold]) -> Ints:
    return np.concatenate([np.flatnonzero(held) for _, held in folds])


def _best_sum(parts: list[Floats], target: Floats, loss: Loss, may_subtract: bool) -> tuple[Floats, float]:
    """The factors and offset of least pinball loss. Only the last part, the margin, may be subtracted."""

    def trial(factors: Floats) -> tuple[float, float]:
        assert loss.quantile
        rest = target - sum(factor * part for factor, part in zip(factors, parts, strict=True))
        offset = loss.quantile_of(rest, loss.quantile)
        return loss.mean(pinball(offset - rest, loss.quantile)), offset

    first, *others, margin = np.eye(len(parts))
    # Widen the margin, stretch the ordinary fit, or trade some of it for another.
    moves = [margin, first / 16, *((other - first) / 4 for other in others)]
    factors, (least, offset) = first, trial(first)
    for step in STEPS:
        has_moved = True
        while has_moved:
            has_moved = False
            for move in [*moves, *np.negative(moves)]:
                tried = factors + step * move
                if tried[: -1 if may_subtract else None].min() >= 0 and (found := trial(tried))[0] < least:
                    factors, (least, offset), has_moved = tried, found, True
    return factors, offset


def _summed(parts: list[Trees], factors: Floats, offset: float) -> Trees:
    tables = []
    for trees, factor in zip(parts, factors, strict=True):
        if factor or trees is parts[0]:
            scale = factor / len(trees) if trees.offset is None else factor
            tables.append(trees.table._replace(values=trees.table.values * scale))
            offset += factor * (trees.offset or 0.0)
    return Trees(parts[0].coding, NodeTable.join(tables), float(offset))
