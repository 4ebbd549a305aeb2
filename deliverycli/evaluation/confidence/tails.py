"""What a few extreme units do to a metric.

No resample holds a unit worse than the worst one seen. Under a heavy tail the next rows often do, so a
percentile interval misses, and nearly always on the flattering side.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.metrics import FORMULAS, PLAIN, Loss, Residuals

_FEWEST_OTHERS = 100  # among fewer, a long tail looks wild
_FEWEST_STEPS = 5  # between the other values; a scale with fewer has no ordinary width


def wild_values(values: Floats, fewest: int, most: int) -> Floats:
    """The highest, in order, if there are from `fewest` to `most` of them. No value may be a gap."""
    ordered = np.sort(values)
    first = max(_FEWEST_OTHERS, len(ordered) - most)
    cuts = np.arange(first, len(ordered) - fewest + 1)
    if not len(cuts) or np.count_nonzero(ordered[1:first] > ordered[: first - 1]) < _FEWEST_STEPS:
        return ordered[:0]
    halves = ordered / 2  # so that no difference overflows
    far = cuts[halves[cuts] - halves[cuts - 1] > halves[cuts - 1] - halves[0]]
    return ordered[far[0] :] if len(far) else ordered[:0]


_SKEWED = 2  # the skewness of exponential losses, up to which a percentile interval holds
_UNSEEN = 2  # times the largest effect seen; with 1, squared errors of a lognormal are covered under 92%
_TAIL_UNITS = 10  # the largest effects, from which the tail's shape is judged
_WILD_SHAPE = 0.7  # Hill's estimate, whose error is about 0.3; from 1 up, a tail has no mean
# Unless one unit moves the score by this share, the shape of the tail does not matter. Squares lengthen a
# tail, so that a sample which looks as tame is further from the truth.
_MATERIAL, _MATERIAL_IN_SQUARES = 0.2, 0.05
_IN_SQUARES = ("rmse", "rmse_by_mean", "rmse_by_range", "r2", "explained_variance")


class Jackknifed(Residuals):
    """Residuals whose means have one value for each unit that is left out. `units` count from 0.

    Ranks and medians stay as they are, since no unit can move them far.
    """

    def __init__(self, observed: Floats, predicted: Floats, units: Ints, loss: Loss) -> None:
        super().__init__(observed, predicted, loss)
        self.units = units

    def mean(self, values: Floats) -> Floats:
        totals, sizes = (
            np.bincount(self.units, self.loss.weighted(values)),
            np.bincount(self.units, self.loss.weights),
        )
        return (totals.sum() - totals) / (sizes.sum() - sizes)


def unit_effects(
    name: str, observed: Floats, predictions: list[Floats], units: Ints, loss: Loss = PLAIN
) -> Floats:
    """By how much each unit, in order, raises the metric of each set of predictions, as (sets, units)."""
    units, distinct = pd.factorize(units, sort=True)
    effects = np.empty((len(predictions), len(distinct)))
    with np.errstate(all="ignore"):
        for row, predicted in zip(effects, predictions, strict=True):
            whole, without = (
                Residuals(observed, predicted, loss),
                Jackknifed(observed, predicted, units, loss),
            )
            row[:] = FORMULAS[name](whole) - FORMULAS[name](without)
    return np.where(np.isfinite(effects), effects, 0)


@dataclass(frozen=True)
class Tail:
    """The units that push a figure one way. With the defaults, it is a light tail."""

    largest: float = 0.0
    """The largest effect of a unit."""
    is_wild: bool = False

    @classmethod
    def of(cls, effects: Floats) -> "Tail":
        """The tail of the effects that are above 0."""
        if not (largest := effects.max(initial=0.0)):
            return cls()
        shares = effects / np.abs(effects).max()
        centred = shares - shares.mean()
        squares = centred**2  # A cube of negative numbers is thirty times slower as a power.
        if np.mean(squares * centred) <= _SKEWED * np.mean(squares) ** 1.5:
            return cls()
        threshold, *top = np.sort(shares)[-_TAIL_UNITS - 1 :]
        return cls(largest, threshold <= 0 or bool(np.mean(np.log(top) - np.log(threshold)) > _WILD_SHAPE))

    def unseen(self, resamples: int) -> Floats:
        """What a unit beyond all that were seen adds to each resample: it counts once on average."""
        return _UNSEEN * self.largest * np.random.default_rng(0).exponential(size=resamples)

    def unsettles(self, name: str, shortfall: float) -> bool:
        """Whether the unseen unit is too little allowance, for a score that is `shortfall` from perfect."""
        material = _MATERIAL_IN_SQUARES if name in _IN_SQUARES else _MATERIAL
        return self.is_wild and self.largest > material * shortfall


def tails(groupings: list[Floats]) -> tuple[Tail, Tail]:
    """The lower tail and the upper, each from whichever grouping of the rows has the larger effect."""
    lower, upper = (
        max((Tail.of(sign * effects) for effects in groupings), key=lambda tail: tail.largest, default=Tail())
        for sign in (-1, 1)
    )
    return lower, upper


def is_unsteady(
    name: str, observed: Floats, predicted: Floats, groupings: list[Ints], loss: Loss = PLAIN
) -> bool:
    """Whether a few large errors decide the score."""
    # One huge row can leave R² as it was, by raising both of its sums, and the next need not.
    judged = "rmse" if name in _IN_SQUARES else name
    _, upper = tails([unit_effects(judged, observed, [predicted], units, loss)[0] for units in groupings])
    return upper.unsettles(judged, FORMULAS[judged](Residuals(observed, predicted, loss)))
