"""Trees that predict a quantile: an ordinary fit, plus a margin that is learned from its held-out errors.

Trees fitted to the pinball loss alone see only which side each row is on, so they learn slowly, and
their own rows flatter them. The parts are summed into one `Trees`, each times its blend weight.
"""

from dataclasses import replace
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.folds import Fold
from deliverycli.data.rows import sample_of
from deliverycli.evaluation.loss import Loss, pinball
from deliverycli.models.calibration import COMPARED_ROWS, shrinkage
from deliverycli.models.trees.boosting import BoostingTask, boost_fold, count_trees, fit_boosting
from deliverycli.models.trees.coding import Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.models.trees.grower import FREE
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.protocol.candidates import Boosting, Forest
from deliverycli.threads import in_threads

PINBALL_LEAF = 20
"""Fewest rows in a leaf of the trees fitted to the pinball loss: a quantile of a few says little."""
PINBALL_DEPTH = 6
PINBALL_RATE = 0.2
"""These trees are the slowest to grow, and twice as many at the usual rate do no better."""
FOLD_TREES = 50
"""Most trees in a forest that only predicts a fold."""
MARGIN_TREES = 100
MARGIN_LEAF = 5
"""Fewest rows in a leaf of the margin's forest."""
MARGIN_LEAF_BY_ROOT = 1 / 6
"""The same as a share of the root of all rows, so that leaves grow with the table."""
STEPS = (2, 1, 0.5, 0.25)
"""Step sizes of the search for the blend weights. Finer ones would only follow noise."""


class _Part(NamedTuple):
    trees: Trees
    held_out: Floats
    """Its predictions of each fold in turn, when fitted without that fold."""


class Calibration(NamedTuple):
    """The quantile that is sought, and the folds on which its level is set."""

    loss: Loss
    folds: list[Fold]
    is_in_time: bool

    @property
    def rows(self) -> Ints:
        """The held-out rows, fold after fold."""
        return np.concatenate([np.flatnonzero(held) for _, held in self.folds])


def forest_quantile(
    coded: Coded, target: Floats, settings: Forest, calibration: Calibration, jobs: int
) -> Trees:
    """Fit a forest to the mean, and add the margin that makes it a quantile."""
    part = _forest_part(coded, target, settings, calibration, np.ones(len(target), bool), FREE, jobs)
    return _with_margin(coded, target, [part], settings.seed, calibration, FREE, jobs)


def boosting_quantile(
    coded: Coded,
    target: Floats,
    settings: Boosting,
    stopping: Fold,
    jobs: int,
    calibration: Calibration,
    directions: Ints,
) -> Trees:
    """Fit boosted trees to the centre and to the pinball loss, and blend them with a margin.

    The second fit serves targets that have few values or are mostly zero.
    """
    coarse = {
        "min_leaf": max(settings.min_leaf, PINBALL_LEAF),
        "max_depth": min(settings.max_depth or PINBALL_DEPTH, PINBALL_DEPTH),
        "rate": settings.rate or PINBALL_RATE,
    }
    tasks = (
        BoostingTask(target, settings, replace(calibration.loss, quantile=None), directions),
        BoostingTask(target, settings.model_copy(update=coarse), calibration.loss, directions),
    )
    parts = [_boosted_part(coded, task, stopping, calibration.folds, jobs) for task in tasks]
    return _with_margin(coded, target, parts, settings.seed, calibration, directions, jobs)


def _boosted_part(coded: Coded, task: BoostingTask, stopping: Fold, folds: list[Fold], jobs: int) -> _Part:
    """Boosted trees on all rows, with their out-of-fold predictions."""
    settings = task.settings.model_copy(update={"trees": count_trees(coded, task, stopping, jobs)})
    held_out = [boost_fold(coded, task._replace(settings=settings), fold, jobs) for fold in folds]
    trees = fit_boosting(coded, task.target, settings, None, jobs, False, task.loss, task.directions)
    return _Part(trees, np.concatenate(held_out))


def _forest_part(
    coded: Coded,
    target: Floats,
    settings: Forest,
    calibration: Calibration,
    known: Bools,
    directions: Ints,
    jobs: int,
) -> _Part:
    """A forest on the `known` rows, with its out-of-fold predictions."""

    def grow(coded: Coded, rows: Bools, trees: int) -> Trees:
        weights = np.where(rows, 1.0 if calibration.loss.weights is None else calibration.loss.weights, 0.0)
        return grow_forest(coded, target, settings, range(trees), Loss(weights=weights), directions)

    def predict(fold: Fold) -> Floats:
        fitted, held_out = fold
        reordered = coded.reordered(target, fitted)
        trees = grow(reordered, fitted, min(settings.trees, FOLD_TREES))
        return _predicted(trees, reordered, np.flatnonzero(held_out))

    held_out = np.concatenate(in_threads(predict, calibration.folds, jobs))
    return _Part(grow(coded, known, settings.trees), held_out)


def _predicted(trees: Trees, coded: Coded, rows: Ints) -> Floats:
    """The trees' predictions for some of the coded training rows."""
    totals = np.zeros(len(rows))
    trees.table.add_leaves(coded.comparable().take(rows, axis=1), range(len(rows)), totals)
    return totals / len(trees) if trees.offset is None else totals + trees.offset


def _with_margin(
    coded: Coded,
    target: Floats,
    parts: list[_Part],
    seed: int,
    calibration: Calibration,
    directions: Ints,
    jobs: int,
) -> Trees:
    """Blend `parts`, of which the first is the ordinary fit, and a margin into one model of the quantile."""
    rows = calibration.rows
    observed, held_out = target[rows], [part.held_out for part in parts]
    if not calibration.is_in_time:  # There, more rows do not make up for drift.
        few, share = sample_of(len(rows), COMPARED_ROWS), calibration.folds[0][0].mean()
        final = _predicted(parts[0].trees, coded, rows[few])
        ratio = shrinkage(observed[few], held_out[0][few], final, share)
        held_out = [observed + ratio * (each - observed) for each in held_out]
    loss = calibration.loss.take(rows)
    assert loss.quantile
    # Few rows miss on the quantile's own side. If other trees cover that, the margin learns from both.
    lean = loss.quantile if len(parts) == 1 else (loss.quantile + 0.5) / 2
    # Signed, so that the margin obeys the directions as it is.
    misses = np.copysign(pinball(held_out[0] - observed, lean), lean - 0.5)
    margin = _margin_part(coded, misses, seed, calibration, directions, jobs)
    factors, offset = _blend_weights([*held_out, margin.held_out], observed, loss)
    return _weighted_sum([part.trees for part in (*parts, margin)], factors, offset)


def _margin_part(
    coded: Coded, misses: Floats, seed: int, calibration: Calibration, directions: Ints, jobs: int
) -> _Part:
    """A forest that predicts the held-out rows' `misses`."""
    rows = calibration.rows
    target, known = np.zeros(len(coded.rows.by_row)), np.zeros(len(coded.rows.by_row), bool)
    target[rows], known[rows] = misses, True
    min_leaf = max(MARGIN_LEAF, ceil(MARGIN_LEAF_BY_ROOT * sqrt(len(rows))))
    forest = Forest(name="margin", model="forest", trees=MARGIN_TREES, min_leaf=min_leaf, seed=seed)
    inner = [(known & ~held if (known & ~held).any() else known, held) for _, held in calibration.folds]
    return _forest_part(coded, target, forest, calibration._replace(folds=inner), known, directions, jobs)


def _blend_weights(parts: list[Floats], target: Floats, loss: Loss) -> tuple[Floats, float]:
    """The weights and offset of least pinball loss, by pattern search. The margin is the last part.

    No weight is negative: that would break `monotone`, and exploit how one fold's errors mirror another's.
    """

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
                if tried.min() >= 0 and (found := trial(tried))[0] < least:
                    factors, (least, offset), has_moved = tried, found, True
    return factors, offset


def _weighted_sum(parts: list[Trees], factors: Floats, offset: float) -> Trees:
    """One ensemble that predicts `offset` plus each part times its factor."""
    tables = []
    for trees, factor in zip(parts, factors, strict=True):
        if factor or trees is parts[0]:
            scale = factor / len(trees) if trees.offset is None else factor
            tables.append(trees.table._replace(values=trees.table.values * scale))
            offset += factor * (trees.offset or 0.0)
    return Trees(parts[0].coding, NodeTable.join(tables), float(offset))
