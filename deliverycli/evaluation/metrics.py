"""Each metric's formula, written once for the rows as they are and for their resamples.

To add a metric, describe it in `protocol/metrics.py` and give it a line in `FORMULAS`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.evaluation.loss import PLAIN, Loss, deviance, pinball, point
from deliverycli.evaluation.records import Metrics
from deliverycli.protocol.metrics import METRICS, TWEEDIE_POWER
from deliverycli.stats import centred_ranks
from deliverycli.wording import count

Statistic = Any  # one number, or one for each resample


class Residuals:
    """Observations and predictions, with the summaries that every metric is made of.

    The bootstrap and the jackknife override `mean`, `largest`, `median` and `spearman`, so a formula that is
    built from those gets its confidence interval with no more code.
    """

    def __init__(self, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> None:
        self.observed = observed
        self.outputs, self.predicted = predicted, point(predicted)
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
        """The mean over the quantiles. A rival's one prediction stands for each of them."""
        assert self.loss.quantile, "the protocol admits pinball only with an objective"
        quantiles = self.loss.quantiles or (self.loss.quantile,)
        columns = self.outputs.T[1:] if self.outputs.ndim > 1 else len(quantiles) * [self.predicted]
        losses = (
            pinball(column - self.observed, one) for column, one in zip(columns, quantiles, strict=True)
        )
        return self.mean(sum(losses, np.zeros(len(self.observed))) / len(quantiles))

    @property
    def mase(self) -> Statistic:
        """The mean scaled error of the rows whose series has changed before."""
        scale = np.zeros(len(self.observed)) if self.loss.scale is None else np.nan_to_num(self.loss.scale)
        scaled = np.abs(self.residual) / np.where(scale > 0, scale, np.inf)
        return self.mean(scaled) / self.mean((scale > 0).astype(np.float64))

    @cached_property
    def exposure(self) -> Floats:
        return np.ones(len(self.observed)) if self.loss.exposure is None else self.loss.exposure

    def deviance(self, power: float) -> Statistic:
        """The mean deviance of the rates, each weighted by its exposure."""
        each = deviance(self.observed / self.exposure, self.predicted / self.exposure, power)
        return self.mean(each * self.exposure) / self.mean(self.exposure)

    @property
    def gini(self) -> Statistic:
        """Twice the area between the diagonal and the Lorenz curve of the rows in order of predicted rate.

        It is a mean over pairs of rows, which a resample gets to first order.
        """
        observed, rates, weighted = (
            self.observed,
            rates_to_rank(self.predicted, self.loss),
            self.loss.weighted,
        )
        exposure_below, observed_below = (
            2 * centred_ranks(rates, weighted(values) / self.total_weight)
            for values in (self.exposure, observed)
        )
        of_row = observed * exposure_below - self.exposure * observed_below
        return (
            (self.mean(of_row) - self.loss.mean(of_row) / 2) / self.observed_mean / self.mean(self.exposure)
        )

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


def rates_to_rank(predicted: Floats, loss: Loss) -> Floats:
    """Predicted rates to about nine digits, so that equal ones stay equal after the division."""
    fractions, exponents = np.frexp(loss.rates(predicted))
    return np.ldexp(np.round(fractions, 9), exponents)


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
    "wape": lambda e: e.mae / e.mean(np.abs(e.observed)),
    "mase": lambda e: e.mase,
    "total_ratio": lambda e: e.mean(e.predicted) / e.observed_mean,
    "poisson_deviance": lambda e: e.deviance(1),
    "gamma_deviance": lambda e: e.deviance(2),
    "tweedie_deviance": lambda e: e.deviance(TWEEDIE_POWER),
    "gini": lambda e: e.gini,
    "ss_residual": lambda e: e.total_weight * e.mse,
    "ss_total": lambda e: e.total_weight * e.observed_variance,
    "ss_regression": lambda e: e.ss_regression,
}


def score(name: str, observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> float | None:
    """One metric, or None where it is undefined; `why_undefined` then gives the reason."""
    return _value(name, Residuals(observed, predicted, loss))


def score_all(observed: Floats, predicted: Floats, loss: Loss = PLAIN) -> Metrics:
    """Each of the study's metrics, with a reason for each that is undefined."""
    errors = Residuals(observed, predicted, loss)
    values = {
        name: _value(name, errors) for name in (*loss.metrics, *(("pinball", "met") if loss.quantile else ()))
    }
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
        errors = FORMULAS[name if METRICS[name].is_mean_loss else "mae"](_RowByRow(observed, predicted, loss))
    return np.nan_to_num(errors, posinf=np.inf) if name == "mase" else errors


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
    predicted, power = point(predicted), METRICS[name].power
    if unusable := np.count_nonzero(~np.isfinite(predicted)):
        return f"there is no finite prediction for {count(int(unusable), 'row')}"
    if METRICS[name].relative_to == "spread" and observed.min() == observed.max():
        return "every observed value is the same"
    if name == "spearman":
        return "every prediction is the same"
    if name == "mape" and (zeros := np.count_nonzero(observed == 0)):
        return f"the observed value is 0 in {count(int(zeros), 'row')}"
    if name == "mase":
        return "no row's series had changed before it"
    if name == "rmsle":
        below = np.count_nonzero(np.minimum(observed, predicted) <= -1)
        return f"the observed or predicted value is -1 or less in {count(int(below), 'row')}"
    if power and (low := np.count_nonzero(observed <= 0 if power == 2 else observed < 0)):
        return (
            f"the observed value is {'0 or below' if power == 2 else 'negative'} in {count(int(low), 'row')}"
        )
    if power and (low := np.count_nonzero(predicted <= 0)):
        return f"the prediction is 0 or below in {count(int(low), 'row')}"
    if (METRICS[name].relative_to == "mean" or name == "gini") and loss.mean(observed) <= 0:
        return "the observed mean is not above 0"
    return "the values are too large or too small to compute it"
