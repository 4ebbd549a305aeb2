"""Margins: what turns an ordinary fit of any kind, the *centre*, into quantiles or the mean.

They are learned from the centre's errors on held-out rows, since those on its own rows are too small. Each
output is a weighted sum of the centre, of a few sets of trees that all outputs share, and of 1. Stored:

`factors`   (outputs, 2 + sets of trees), flat, in that order
`is_mean`   whether the one output is the mean, whose margin is not in multiples of a `scale`
`0/`, `1/`  the sets of trees
"""

from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import NamedTuple, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.evaluation.loss import Loss, pinball
from deliverycli.models.trees.boosting import fit_boosting
from deliverycli.models.trees.coding import MAX_BINS, Coded, code_columns
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.protocol.candidates import Boosting, Forest, LossName
from deliverycli.store.arrays import require, stored, within
from deliverycli.threads import in_threads

FOLD_TREES = 40
"""Trees in a forest that only predicts a fold."""
TREES = 80
LEAF = 5
"""Fewest rows in a leaf of a margin's forest."""
LEAF_BY_ROOT = 1 / 6
"""The same as a share of the root of all rows, so that leaves grow with the table."""
USUAL_MISSES = 0.995
"""The share of the misses that count in full. A wilder one moves no quantile, but would move a mean."""
STEPS = (4, 2, 1, 0.5, 0.25)
"""Step sizes of the search for the factors. Finer ones would only follow noise."""


@dataclass(frozen=True)
class Margins:
    trees: list[Trees]
    factors: Floats
    is_mean: bool = False

    def apply(self, centre: Floats, scale: Floats | float, matrix: Floats, jobs: int) -> Floats:
        """The outputs times `scale`, of shape (outputs, rows)."""
        margins = self.factors[:, -1:]
        for trees, factors in zip(self.trees, self.factors.T[1:-1], strict=True):
            margins = margins + factors[:, None] * trees.predict(matrix, jobs)
        return self.factors[:, :1] * (centre * scale) + (margins if self.is_mean else margins * scale)

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {"factors": self.factors.ravel(), "is_mean": np.array([self.is_mean])}
        for number, trees in enumerate(self.trees):
            arrays |= {f"{number}/{name}": array for name, array in trees.to_arrays().items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Ints, outputs: int) -> Self:
        factors = stored(arrays, "factors", np.float64).reshape(outputs, -1)
        require(factors.shape[1] >= 2, "factors")
        trees = [Trees.from_arrays(within(arrays, str(at)), levels) for at in range(factors.shape[1] - 2)]
        return cls(trees, factors, bool(stored(arrays, "is_mean", np.bool_, 1)[0]))


class HeldOut(NamedTuple):
    """The rows that margins are learned from, with the target as the centre learned it."""

    matrix: Floats
    levels: Ints
    directions: Ints  # 1, -1 or 0 for each column
    observed: Floats
    centre: Floats  # each row's, by a fit without it
    folds: Ints
    loss: Loss
    seed: int


def mean_margin(held: HeldOut, sizes: Floats | None, jobs: int) -> Margins:
    """Boost trees on the centre's errors, and make the total agree.

    For a model on the log, `sizes` are what the exponentials are multiplied by in a total. The trees then
    learn each row's mean ratio by the gamma loss, which is Duan's smearing where that ratio is constant.
    """
    misses, trees, margin = held.observed - held.centre, [], np.zeros(len(held.centre))
    if len(held.levels):
        loss: LossName = "squared" if sizes is None else "gamma"
        settings = Boosting(name="margin", model="boosting", loss=loss, seed=held.seed)
        coded, is_watched = code_columns(held.matrix, held.levels, misses, MAX_BINS, jobs), held.folds == 0
        given = coded, misses if sizes is None else np.exp(misses), settings, (~is_watched, is_watched), jobs
        trees = [fit_boosting(*given, False, held.loss, held.directions)]
        margin = trees[0].predict(held.matrix, jobs)
    if sizes is None:
        offset = held.loss.mean(misses - margin)
    else:
        totals = [held.loss.mean(sizes * np.exp(each)) for each in (held.observed, held.centre + margin)]
        offset = np.log(totals[0] / totals[1])
    return Margins(trees, np.array([[1.0, *np.ones(len(trees)), offset]]), is_mean=True)


def quantile_margins(held: HeldOut, quantiles: tuple[float, ...], floor: float, jobs: int) -> Margins:
    """Grow a forest on the misses above the centre and one on those below, and weigh them for each quantile.

    No prediction will lie below `floor`, which may be minus infinity.
    """
    misses = held.observed - held.centre
    largest = np.quantile(np.abs(misses), USUAL_MISSES)
    # Signed, so that both obey the directions as they are.
    sides = [np.clip(misses, 0, largest), np.clip(misses, -largest, 0)] if len(held.levels) else []
    grown = [_forest(held, side, jobs) for side in sides]
    parts = [held.centre, *(predicted for _, predicted in grown)]
    factors = in_threads(lambda quantile: _factors(parts, held, quantile, floor), quantiles, jobs)
    return Margins([trees for trees, _ in grown], np.array(factors))


def _forest(held: HeldOut, target: Floats, jobs: int) -> tuple[Trees, Floats]:
    """A forest on all the rows, and out-of-fold predictions by smaller ones."""
    coded = code_columns(held.matrix, held.levels, target, MAX_BINS, jobs)
    min_leaf = max(LEAF, ceil(LEAF_BY_ROOT * sqrt(len(target))))
    settings = Forest(name="margin", model="forest", min_leaf=min_leaf, seed=held.seed)
    predicted = np.empty(len(target))

    def grow(coded: Coded, loss: Loss, trees: int) -> Trees:
        return grow_forest(coded, target, settings, range(trees), loss, held.directions)

    def predict(fold: int) -> None:
        is_fitted = held.folds != fold
        loss = replace(held.loss, weights=held.loss.weighted(is_fitted.astype(np.float64)))
        trees = grow(coded.reordered(target, is_fitted), loss, FOLD_TREES)
        predicted[~is_fitted] = trees.predict(held.matrix[~is_fitted], 1)

    in_threads(predict, np.unique(held.folds).tolist(), jobs)
    return grow(coded, held.loss, TREES), predicted


def _factors(parts: list[Floats], held: HeldOut, quantile: float, floor: float) -> Floats:
    """The parts' factors and then the offset, of least pinball loss, by pattern search."""
    observed, loss = held.observed, held.loss

    def trial(factors: Floats) -> tuple[float, float]:
        fitted = sum(factor * part for factor, part in zip(factors, parts, strict=True))
        offset = loss.quantile_of(observed - fitted, quantile)
        # Where a target often lies on the floor, only rows above it bear on the offset (Powell's estimator).
        for _ in range(2 if is_censored else 0):
            if (above := np.asarray(fitted + offset > floor)).any():
                offset = loss.take(above).quantile_of((observed - fitted)[above], quantile)
        return loss.mean(pinball(np.maximum(fitted + offset, floor) - observed, quantile)), offset

    def is_allowed(factors: Floats) -> bool:
        # A negative factor would break `monotone`. Going against the sides' sum, which is the mean miss,
        # would only exploit how one fold's errors mirror another's.
        return bool(factors.min() >= 0 if len(held.directions) else min(factors[0], factors[1:].sum()) >= 0)

    is_censored = bool((observed <= floor).any())
    first, *sides = np.eye(len(parts))
    moves = [
        first / 16,
        *([sides[0] - sides[1]] if sides else []),
        *sides,
    ]  # stretch, widen, or move one side
    factors, (least, offset) = first, trial(first)
    for step in STEPS:
        has_moved = True
        while has_moved:
            has_moved = False
            for move in [*moves, *np.negative(moves)]:
                tried = factors + step * move
                if is_allowed(tried) and (found := trial(tried))[0] < least:
                    factors, (least, offset), has_moved = tried, found, True
    return np.append(factors, offset)
