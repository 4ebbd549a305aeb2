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
from deliverycli.data.rows import sample_of
from deliverycli.evaluation.metrics import Loss, pinball
from deliverycli.models.calibration import COMPARED_ROWS, shrinkage
from deliverycli.models.trees.boosting import BoostingTask, boost_fold, count_trees, fit_boosting
from deliverycli.models.trees.coding import Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.models.trees.grower import FREE
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.protocol.candidates import Boosting, Forest
from deliverycli.threads import in_threads

PINBALL_LEAF, PINBALL_DEPTH = 20, 6
"""A quantile of a few rows says little."""
PINBALL_RATE = 0.2
"""These trees are the slowest to grow, and twice as many at the usual rate do no better."""
FOLD_TREES = 50
"""Most trees in a forest that only predicts a fold."""
MARGIN_TREES = 100
MARGIN_LEAF, MARGIN_LEAF_BY_ROOT = 5, 1 / 6
"""The fewest rows in a leaf of the margin's forest: outright, and as a share of the root of all rows."""
STEPS = (2, 1, 0.5, 0.25)
"""Of the search for the factors. Finer ones would only follow noise."""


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
        """Those that are held out, fold after fold."""
        return np.concatenate([np.flatnonzero(held) for _, held in self.folds])


def forest_quantile(
    coded: Coded, target: Floats, settings: Forest, calibration: Calibration, jobs: int
) -> Trees:
    part = _forest(coded, target, settings, calibration, np.ones(len(target), bool), FREE, jobs)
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
    """Trees fitted to the pinball loss take part too, for targets with a few values or mostly zeros."""
    coarse = {
        "min_leaf": max(settings.min_leaf, PINBALL_LEAF),
        "max_depth": min(settings.max_depth or PINBALL_DEPTH, PINBALL_DEPTH),
        "rate": settings.rate or PINBALL_RATE,
    }
    tasks = (
        BoostingTask(target, settings, replace(calibration.loss, quantile=None), directions),
        BoostingTask(target, settings.model_copy(update=coarse), calibration.loss, directions),
    )
    parts = [_boosted(coded, task, stopping, calibration.folds, jobs) for task in tasks]
    return _with_margin(coded, target, parts, settings.seed, calibration, directions, jobs)


def _boosted(coded: Coded, task: BoostingTask, stopping: Fold, folds: list[Fold], jobs: int) -> _Part:
    settings = task.settings.model_copy(update={"trees": count_trees(coded, task, stopping, jobs)})
    held_out = [boost_fold(coded, task._replace(settings=settings), fold, jobs) for fold in folds]
    trees = fit_boosting(coded, task.target, settings, None, jobs, False, task.loss, task.directions)
    return _Part(trees, np.concatenate(held_out))


def _forest(
    coded: Coded,
    target: Floats,
    settings: Forest,
    calibration: Calibration,
    known: Bools,
    directions: Ints,
    jobs: int,
) -> _Part:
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
    """The first of `parts` is the ordinary fit."""
    rows = calibration.rows
    observed, held_out = target[rows], [part.held_out for part in parts]
    if not calibration.is_in_time:  # There, more rows do not make up for drift.
        few, share = sample_of(len(rows), COMPARED_ROWS), calibration.folds[0][0].mean()
        final = _predicted(parts[0].trees, coded, rows[few])
        ratio = shrinkage(observed[few], held_out[0][few], final, share)
        held_out = [observed + ratio * (each - observed) for each in held_out]
    loss = calibration.loss.take(rows)
    assert loss.quantile
    # Few rows miss on the quantile's own side. If other trees look to that, the margin learns from both.
    lean = loss.quantile if len(parts) == 1 else (loss.quantile + 0.5) / 2
    # Signed, so that the margin obeys the directions as it is.
    misses = np.copysign(pinball(held_out[0] - observed, lean), lean - 0.5)
    margin = _margin(coded, misses, seed, calibration, directions, jobs)
    factors, offset = _best_sum([*held_out, margin.held_out], observed, loss)
    return _summed([part.trees for part in (*parts, margin)], factors, offset)


def _margin(
    coded: Coded, misses: Floats, seed: int, calibration: Calibration, directions: Ints, jobs: int
) -> _Part:
    """A forest that predicts the held-out rows' `misses`."""
    rows = calibration.rows
    target, known = np.zeros(len(coded.rows.by_row)), np.zeros(len(coded.rows.by_row), bool)
    target[rows], known[rows] = misses, True
    min_leaf = max(MARGIN_LEAF, ceil(MARGIN_LEAF_BY_ROOT * sqrt(len(rows))))
    forest = Forest(name="margin", model="forest", trees=MARGIN_TREES, min_leaf=min_leaf, seed=seed)
    inner = [(known & ~held if (known & ~held).any() else known, held) for _, held in calibration.folds]
    return _forest(coded, target, forest, calibration._replace(folds=inner), known, directions, jobs)


def _best_sum(parts: list[Floats], target: Floats, loss: Loss) -> tuple[Floats, float]:
    """The factors and offset of least pinball loss, with the margin last.

    None is negative: that would break `monotone`, and exploit how one fold's errors mirror another's.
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


def _summed(parts: list[Trees], factors: Floats, offset: float) -> Trees:
    tables = []
    for trees, factor in zip(parts, factors, strict=True):
        if factor or trees is parts[0]:
            scale = factor / len(trees) if trees.offset is None else factor
            tables.append(trees.table._replace(values=trees.table.values * scale))
            offset += factor * (trees.offset or 0.0)
    return Trees(parts[0].coding, NodeTable.join(tables), float(offset))
