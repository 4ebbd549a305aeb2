"""Each metric's formula, written once for the rows as they are and for their resamples.

To add a metric, describe it in `protocol/metrics.py` and give it a line in `FORMULAS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.records import Metrics
from deliverycli.protocol.metrics import METRICS, metric_names
from deliverycli.protocol.schema import Protocol
from deliverycli.stats import centred_ranks, effective_sample_size
from deliverycli.wording import count

_ROUNDING = 1e-12  # of the total weight; a running weight so near to a quantile's own is level with it

Statistic = Any  # one number, or one for each resample


@dataclass(frozen=True)
class Loss:
    """What fits and scores aim at: the protocol's quantile, if any, and the rows' weights."""

    quantile: float | None = None  # without one, each kind predicts the centre that it always does
    weights: Floats | None = None  # all above 0, since the data step leaves out the rest; None if equal

    @classmethod
    def of(cls, protocol: Protocol, frame: pd.DataFrame) -> "Loss":
        weights = frame[protocol.weight].to_numpy(np.float64) if protocol.weight else None
        return cls(protocol.quantile, weights)

    def take(self, which: Ints | Bools | slice) -> "Loss":
        return self if self.weights is None else replace(self, weights=self.weights[which])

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


class Residuals:
    """Observations and predictions, with the summaries that every metric is made of.

    The bootstrap and the jackknife override `mean`, `largest`, `median` and `spearman`, so a formula that is
    built from those gets its confidence interval with no more code.
    """

    def __init__(self, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> None:
        self.observed = observed
        self.predicted = predicted
        self.loss = loss

    def mean(self, values: Floats) -> Statistic:
        return self.loss.mean(values)

    def largest(self, values: Floats) -> Statistic:
        return np.max(values)

    def median(self, values: Floats) -> Statistic:
        return self.loss.median(values)

    def spearman(self) -> Statistic:
        weights, mean = self.loss.normalised().weights, self.loss.mean
        first, second = centred_ranks(self.observed, weights), centred_ranks(self.predicted, weights)
        if min(np.ptp(first), np.ptp(second)) == 0:
            return np.nan
        return mean(first * second) / np.sqrt(mean(first**2) * mean(second**2))

    def variance(self, values: Floats) -> Statistic:
        centred = values - self.loss.mean(values)
        variance = self.mean(centred**2) - self.mean(centred) ** 2
        return np.where(np.isfinite(variance), variance, np.nan)

    @cached_property
    def are_usable(self) -> bool:
        return len(self.observed) > 0 and bool(np.isfinite(self.predicted).all())

    @cached_property
    def residual(self) -> Floats:
        return self.predicted - self.observed

    @cached_property
    def total_weight(self) -> Statistic:
        return len(self.observed) if self.loss.weights is None else self.loss.weights.sum()

    @property
    def pinball(self) -> Statistic:
        assert self.loss.quantile, "the protocol admits pinball only with an objective"
        return self.mean(pinball(self.residual, self.loss.quantile))

    @property
    def ss_regression(self) -> Statistic:
        squares = (self.predicted - self.loss.mean(self.observed)) ** 2
        return np.sum(self.loss.weighted(squares))

    @cached_property
    def mae(self) -> Statistic:
        return self.mean(np.abs(self.residual))

    @cached_property
    def mse(self) -> Statistic:
        return self.mean(self.residual**2)

    @cached_property
    def observed_mean(self) -> Statistic:
        return _if_positive(self.mean(self.observed))

    @cached_property
    def observed_range(self) -> Statistic:
        return _if_positive(self.largest(self.observed) + self.largest(-self.observed))

    @cached_property
    def observed_variance(self) -> Statistic:
        # Rounding gives equal values a tiny variance, so their range decides.
        return np.where(self.observed_range > 0, self.variance(self.observed), 0.0)


def _if_positive(value: Statistic) -> Statistic:
    return np.where(value > 0, value, np.nan)


FORMULAS: dict[str, Callable[[Residuals], Statistic]] = {
    "pinball": lambda e: e.pinball,
    "met": lambda e: e.mean((e.observed <= e.predicted).astype(np.float64)),
    "mae": lambda e: e.mae,
    "rmse": lambda e: np.sqrt(e.mse),
    "signed_mean_error": lambda e: e.mean(e.residual),
    "r2": lambda e: 1 - e.mse / e.observed_variance,
    "explained_variance": lambda e: 1 - e.variance(e.residual) / e.observed_variance,
    "spearman": lambda e: e.spearman(),
    "median_absolute_error": lambda e: e.median(np.abs(e.residual)),
    "max_absolute_error": lambda e: e.largest(np.abs(e.residual)),
    "mape": lambda e: e.mean(np.abs(e.residual / e.observed)),
    "rmsle": lambda e: np.sqrt(e.mean((np.log1p(e.predicted) - np.log1p(e.observed)) ** 2)),
    "mae_by_mean": lambda e: e.mae / e.observed_mean,
    "mae_by_range": lambda e: e.mae / e.observed_range,
    "rmse_by_mean": lambda e: np.sqrt(e.mse) / e.observed_mean,
    "rmse_by_range": lambda e: np.sqrt(e.mse) / e.observed_range,
    "ss_residual": lambda e: e.total_weight * e.mse,
    "ss_total": lambda e: e.total_weight * e.observed_variance,
    "ss_regression": lambda e: e.ss_regression,
}


def score(name: str, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> float | None:
    """One metric, or None where it is undefined; `why_undefined` then gives the reason."""
    return _value(name, Residuals(observed, predicted, loss))


def score_all(observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> Metrics:
    """Every metric that the objective admits, with a reason for each that is undefined."""
    errors = Residuals(observed, predicted, loss)
    values = {name: _value(name, errors) for name in metric_names(loss.quantile)}
    undefined = {
        name: why_undefined(name, observed, predicted, loss) for name in values if values[name] is None
    }
    return Metrics(**values, undefined=undefined)


class _RowByRow(Residuals):
    """Residuals that are not averaged, so that a formula gives each row's own value."""

    def mean(self, values: Floats) -> Floats:
        return values


def row_errors(name: str, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> Floats:
    """The metric of each row by itself; the absolute error if the metric is no mean over the rows."""
    with np.errstate(all="ignore"):
        return FORMULAS[name if METRICS[name].is_mean_loss else "mae"](_RowByRow(observed, predicted, loss))


def gain(name: str, model: Statistic, other: Statistic) -> Statistic:
    """By how much the first score is better than the second."""
    return model - other if METRICS[name].better == "higher" else other - model


def _value(name: str, errors: Residuals) -> float | None:
    if not errors.are_usable:
        return None
    with np.errstate(all="ignore"):
        value = float(FORMULAS[name](errors))
    return value if np.isfinite(value) else None


def why_undefined(name: str, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> str:
    """The reason for which `score` gave None."""
    if not len(observed):
        return "there are no rows"
    if unusable := np.count_nonzero(~np.isfinite(predicted)):
        return f"there is no finite prediction for {count(int(unusable), 'row')}"
    if METRICS[name].relative_to == "spread" and observed.min() == observed.max():
        return "every observed value is the same"
    if name == "spearman":
        return "every prediction is the same"
    if name == "mape" and (zeros := np.count_nonzero(observed == 0)):
        return f"the observed value is 0 in {count(int(zeros), 'row')}"
    if name == "rmsle":
        below = np.count_nonzero(np.minimum(observed, predicted) <= -1)
        return f"the observed or predicted value is -1 or less in {count(int(below), 'row')}"
    if METRICS[name].relative_to == "mean" and loss.mean(observed) <= 0:
        return "the observed mean is not above 0"
    return "the values are too large or too small to compute it"
