"""How the errors of some rows count, in a fit and in a metric: each row's weight, and the quantile sought."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.protocol.schema import Protocol

_ROUNDING = 1e-12
"""A running weight within this share of the total from a quantile's own is level with it."""


@dataclass(frozen=True)
class Loss:
    quantile: float | None = None
    """The protocol's objective. Without one, each kind predicts the centre that it always does."""
    weights: Floats | None = None
    """One for each row, all above 0, since the data step leaves out the rest. None if rows count alike."""

    @classmethod
    def of(cls, protocol: Protocol, frame: pd.DataFrame) -> "Loss":
        weights = frame[protocol.weight].to_numpy(np.float64) if protocol.weight else None
        return cls(protocol.quantile, weights)

    def take(self, which: Ints | Bools | slice) -> "Loss":
        return self if self.weights is None else replace(self, weights=self.weights[which])

    def normalised(self) -> "Loss":
        """With a mean weight of 1, so that a setting in rows means the same whatever the weights' unit."""
        if self.weights is None:
            return self
        shrunk = self.weights / self.weights.max()
        return replace(self, weights=shrunk / shrunk.mean())

    def mean(self, values: Floats) -> float:
        return np.average(values, weights=self.weights)

    def median(self, values: Floats) -> float:
        return np.median(values) if self.weights is None else self.quantile_of(values, 0.5)

    def effective_count(self, units: Ints) -> float:
        """How many units of equal weight would give as sure a mean (Kish's formula)."""
        totals = np.bincount(pd.factorize(units)[0], self.normalised().weights)
        return float(totals.sum() ** 2 / np.square(totals).sum())

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def quantile_of(self, values: Floats, share: float) -> float:
        """The least value with `share` of the weight at or below it; midway to the next if exactly so."""
        if self.weights is None:
            wanted = len(values) * (share + np.array([-_ROUNDING, _ROUNDING]))
            places = (np.ceil(wanted).astype(np.int64) - 1).clip(0, len(values) - 1)
            return float(np.sum(np.partition(values, places)[places] / 2))
        return float(self.quantiles_by(np.zeros(len(values), np.uint8), 1, values, share)[0])

    def quantiles_by(self, groups: NDArray[Any], count: int, values: Floats, share: float) -> Floats:
        """`quantile_of` the values in each of `count` groups, numbered from 0; 0 for an empty one."""
        order = np.argsort(values)
        return self.take(order).ranked_quantiles_by(groups[order], count, values[order], share)

    def ranked_quantiles_by(self, groups: NDArray[Any], count: int, values: Floats, share: float) -> Floats:
        """As `quantiles_by`, for values in increasing order."""
        order = np.argsort(groups, kind="stable")
        running = np.arange(1.0, len(order) + 1) if self.weights is None else np.cumsum(self.weights[order])
        sizes = np.bincount(groups, minlength=count)
        ends = np.cumsum(sizes)
        before, through = np.append(0, running)[[ends - sizes, ends]]
        wanted, slack = before + share * (through - before), _ROUNDING * through
        places = np.searchsorted(running, [wanted - slack, wanted + slack]).clip(ends - sizes, ends - 1)
        low, high = values[order[places]]
        return np.where(sizes > 0, low / 2 + high / 2, 0.0)


PLAIN = Loss()


def pinball(residuals: Floats, quantile: float) -> Floats:
    """Each row's loss: a unit too low costs `quantile`, and a unit too high costs the rest of 1."""
    return np.maximum((1 - quantile) * residuals, -quantile * residuals)
