"""Heavy tails: how far a few extreme units move a metric, by the jackknife, and what to allow for that.

No resample holds a unit worse than the worst one seen. Under a heavy tail the next rows often do, so a
percentile interval misses, and nearly always on the flattering side.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import FORMULAS, Residuals
from deliverycli.protocol.metrics import METRICS

_FEWEST_OTHERS = 100  # among fewer, a long tail would pass for outliers
_FEWEST_STEPS = 5  # between the other values; a scale with fewer has no ordinary width

_SKEWED = 2  # the skewness of exponential losses, up to which a percentile interval holds
_UNSEEN = 2  # times the largest effect seen; with 1, squared errors of a lognormal are covered under 92%
_TAIL_UNITS = 10  # the largest effects, from which the tail's shape is judged
_HEAVY_TAIL_INDEX = 0.7  # Hill's estimate, whose error is about 0.3; from 1 up, a tail has no mean
_MATERIAL = 0.2  # unless one unit moves the score by this share, the shape of the tail does not matter
_MATERIAL_IN_SQUARES = 0.05  # squares lengthen a tail, so a sample that looks as tame is further off


def wild_values(values: Floats, fewest: int, most: int) -> Floats:
    """The high outliers, in order: values that lie further above the rest than the rest's whole range.

    Returns none unless there are from `fewest` to `most` of them. No value may be missing.
    """
    ordered = np.sort(values)
    first = max(_FEWEST_OTHERS, len(ordered) - most)
    cuts = np.arange(first, len(ordered) - fewest + 1)
    if not len(cuts) or np.count_nonzero(ordered[1:first] > ordered[: first - 1]) < _FEWEST_STEPS:
        return ordered[:0]
    halves = ordered / 2  # so that no difference overflows
    far = cuts[halves[cuts] - halves[cuts - 1] > halves[cuts - 1] - halves[0]]
    return ordered[far[0] :] if len(far) else ordered[:0]


class Jackknifed(Residuals):
    """Residuals whose means have one value for each unit that is left out. `units` count from 0.

    Ranks and medians stay as they are, since no unit can move them far.
    """

    def __init__(self, observed: Floats, predicted: Floats, units: Ints, loss: Loss) -> None:
        super().__init__(observed, predicted, loss)
        self.units = units

    def mean(self, values: Floats) -> Floats:
        totals = np.bincount(self.units, self.loss.weighted(values))
        sizes = np.bincount(self.units, self.loss.weights)
        return (totals.sum() - totals) / (sizes.sum() - sizes)


def jackknife_influence(
    name: str, observed: Floats, predictions: list[Floats], units: Ints, loss: Loss = PLAIN
) -> Floats:
    """The metric minus its value without each unit, as (sets of predictions, units); 0 where undefined."""
    units, distinct = pd.factorize(units, sort=True)
    effects = np.empty((len(predictions), len(distinct)))
    with np.errstate(all="ignore"):
        for row, predicted in zip(effects, predictions, strict=True):
            whole = FORMULAS[name](Residuals(observed, predicted, loss))
            row[:] = whole - FORMULAS[name](Jackknifed(observed, predicted, units, loss))
    return np.where(np.isfinite(effects), effects, 0)


@dataclass(frozen=True)
class Tail:
    """The units that push a figure one way. With the defaults, it is a light tail."""

    largest: float = 0.0  # influence of any one unit
    is_heavy: bool = False

    @classmethod
    def of(cls, effects: Floats) -> "Tail":
        """The upper tail of jackknife influences: light unless they are skewed, and heavy by Hill's index."""
        if not (largest := effects.max(initial=0.0)):
            return cls()
        shares = effects / np.abs(effects).max()
        centred = shares - shares.mean()
        squares = centred**2  # A cube of negative numbers is thirty times slower as a power.
        if np.mean(squares * centred) <= _SKEWED * np.mean(squares) ** 1.5:
            return cls()
        threshold, *top = np.sort(shares)[-_TAIL_UNITS - 1 :]
        return cls(
            largest, threshold <= 0 or bool(np.mean(np.log(top) - np.log(threshold)) > _HEAVY_TAIL_INDEX)
        )

    def allowance(self, resamples: int) -> Floats:
        """What a unit beyond all that were seen adds to each resample, in which it counts once on average."""
        return _UNSEEN * self.largest * np.random.default_rng(0).exponential(size=resamples)

    def is_unsteady(self, name: str, shortfall: float) -> bool:
        """Whether the allowance is too little for a score that is `shortfall` from perfect."""
        material = _MATERIAL_IN_SQUARES if METRICS[name].squares_errors else _MATERIAL
        return self.is_heavy and self.largest > material * shortfall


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
    judged = "rmse" if METRICS[name].squares_errors else name
    _, upper = tails(
        [jackknife_influence(judged, observed, [predicted], units, loss)[0] for units in groupings]
    )
    return upper.is_unsteady(judged, FORMULAS[judged](Residuals(observed, predicted, loss)))
