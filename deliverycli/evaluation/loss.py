"""What fits and scores aim at, and the losses of single rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Protocol
from deliverycli.stats import effective_sample_size

_ROUNDING = 1e-12  # of the total weight; a running weight so near to a quantile's own is level with it


@dataclass(frozen=True)
class Loss:
    """The protocol's objective and metrics, with the rows' weights and exposures."""

    quantile: float | None = None  # without one, each kind predicts the centre that it always does
    weights: Floats | None = None  # all above 0, since the data step leaves out the rest; None if equal
    quantiles: tuple[float, ...] = ()  # if there are several; `quantile` is then the central one
    exposure: Floats | None = None  # all above 0 too
    metrics: tuple[str, ...] = tuple(name for name, metric in METRICS.items() if not metric.suits)
    aims_at_mean: bool = False
    scale: Floats | None = None  # for the MASE; NaN or 0 where a series has no past changes

    @classmethod
    def of(cls, protocol: Protocol, frame: pd.DataFrame) -> "Loss":
        weights, exposure, scale = (
            frame[name].to_numpy(np.float64) if name else None
            for name in (protocol.weight, protocol.exposure, protocol.scale)
        )
        several = protocol.quantiles if protocol.quantiles[1:] else ()
        return cls(
            protocol.quantile, weights, several, exposure, protocol.metrics, protocol.aims_at_mean, scale
        )

    def take(self, which: Ints | Bools | slice) -> "Loss":
        weights, exposure, scale = (
            None if each is None else each[which] for each in (self.weights, self.exposure, self.scale)
        )
        return replace(self, weights=weights, exposure=exposure, scale=scale)

    def of_rates(self) -> "Loss":
        """The loss for amounts divided by their exposure, in which each row weighs as its exposure does."""
        if self.exposure is None:
            return self
        return replace(self, weights=self.weighted(self.exposure), exposure=None)

    def amounts(self, rates: Floats) -> Floats:
        return rates if self.exposure is None else rates * self.exposure

    def rates(self, amounts: Floats) -> Floats:
        return amounts if self.exposure is None else amounts / self.exposure

    def normalised(self) -> "Loss":
        """The loss with a mean weight of 1, so that a setting in rows means the same at any scale."""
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
        return effective_sample_size(np.bincount(pd.factorize(units)[0], self.normalised().weights))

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
        """The weighted quantile in each of `count` groups, numbered from 0; 0 for an empty one."""
        order = np.argsort(values)
        return self.take(order).ranked_quantiles_by(groups[order], count, values[order], share)

    def ranked_quantiles_by(self, groups: NDArray[Any], count: int, values: Floats, share: float) -> Floats:
        """The result of `quantiles_by`, for values that are already in increasing order."""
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


def deviance(observed: Floats, predicted: Floats, power: float) -> Floats:
    """Each row's Tweedie deviance, which is Poisson's at a power of 1 and gamma's at 2.

    It is not finite for a negative observation, a prediction of 0 or below, or under gamma an observed 0.
    """
    predicted = np.where(predicted > 0, predicted, np.nan)
    ratio = np.where(observed >= 0, observed, np.nan) / predicted
    if power == 1:
        return 2 * predicted * (ratio * np.log(np.where(ratio == 0, 1, ratio)) - ratio + 1)
    if power == 2:
        return 2 * (ratio - np.log(ratio) - 1)
    rest = 2 - power
    return 2 * predicted**rest * (ratio**rest / ((1 - power) * rest) - ratio / (1 - power) + 1 / rest)


def point(outputs: Floats) -> Floats:
    """The one prediction for each row among a model's outputs.

    Outputs are of shape (rows,), or under several quantiles (rows, 1 + quantiles) with that prediction first.
    """
    return outputs if outputs.ndim == 1 else outputs[:, 0]
