"""What the number is for: the question, and what its answer makes the candidates and the metric aim at."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.audit.doubts import MATTERS, flags
from deliverycli.audit.records import Question
from deliverycli.data.folds import Fold
from deliverycli.drafting.draft import Draft, Line
from deliverycli.evaluation.loss import Loss, deviance, pinball
from deliverycli.models.target import suits_log
from deliverycli.protocol.metrics import METRICS, central
from deliverycli.wording import figure

_WHY_THAT_LOSS = {
    "poisson": "the target is a count",
    "gamma": "the target is positive, with a long tail",
    "tweedie": "the target is an amount with a long tail, and may be 0",
}


def objective_question(target: pd.Series, share: float) -> Question:
    """The question, which is open if a model of the median would predict this `share` of the total."""
    is_open = not 1 / MATTERS <= share <= MATTERS
    text = (
        f"In the training rows, the median {target.name} is {figure(target.median())}, "
        f"and the mean is {figure(target.mean())}. "
        + f"Predictions of the median would add up to about {share:.0%} of the total. "
        * is_open
        + "What is the number for: a typical value for each row (median), a total of many rows (mean), or a "
        "level that most outcomes stay under (a quantile, such as 0.9)?"
    )
    columns = (str(target.name),)
    careful, plain = flags("objective", columns)
    return Question(kind="objective", columns=columns, open=is_open, text=text, careful=careful, plain=plain)


@dataclass(frozen=True)
class Aim:
    is_mean: bool = False
    quantile: float | None = None  # of several, the central one
    family: str | None = None  # the loss with a log link that suits a mean, if one does

    @property
    def is_median(self) -> bool:
        return not (self.is_mean or self.quantile)

    @property
    def average(self) -> str:
        """The `model` that predicts one value for many rows."""
        return "mean" if self.is_mean else "median"

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        """Each row's loss under the metric that will rank the candidates."""
        if self.family:
            found = deviance(observed, predicted, METRICS[f"{self.family}_deviance"].power or 0)
            return np.nan_to_num(found, nan=np.inf, posinf=np.inf)
        return (
            (predicted - observed) ** 2
            if self.is_mean
            else pinball(predicted - observed, self.quantile or 0.5)
        )

    def errors_by(self, cells: Ints, rates: Floats, loss: Loss, folds: list[Fold]) -> Floats:
        """Each fold's summed loss of the averages within the cells, which are numbered from 0."""
        errors, count = [], int(cells.max()) + 1
        for fitted, held in folds:
            own, known, fit = cells[fitted], rates[fitted], loss.take(fitted)
            is_met = np.bincount(own, minlength=count) > 0
            overall, within = self._averages(0 * own, 1, known, fit), self._averages(own, count, known, fit)
            predicted = np.where(is_met, within, overall)[cells[held]]
            errors.append(loss.take(held).weighted(self.losses(rates[held], predicted)).sum())
        return np.array(errors)

    def _averages(self, cells: Ints, count: int, values: Floats, loss: Loss) -> Floats:
        if not self.is_mean:
            return loss.quantiles_by(cells, count, values, self.quantile or 0.5)
        weights = np.bincount(cells, loss.weights, count)
        return np.asarray(
            np.bincount(cells, loss.weighted(values), count) / np.where(weights > 0, weights, 1)
        )


def propose_objective(draft: Draft, objective: str | None, target: Floats) -> Aim:
    """Declares the objective, and for the mean the deviance that suits the target, if one does."""
    if objective in (None, "median"):
        return Aim()
    if objective != "mean":
        quantiles = [float(each) for each in str(objective).split(",")]
        draft.objective = Line({"objective": {"quantile": quantiles if quantiles[1:] else quantiles[0]}})
        return Aim(quantile=central(quantiles))
    draft.objective = Line({"objective": "mean"})
    # A deviance cannot score a forecast of 0, which repeating an earlier value often gives.
    if family := None if "horizon" in draft.data else _family(target):
        draft.selection.append(Line({"metric": f"{family}_deviance"}, _WHY_THAT_LOSS[family]))
    return Aim(is_mean=True, family=family)


def _family(target: Floats) -> str | None:
    """Poisson for counts, gamma for a long tail, and Tweedie for one with zeros."""
    if target.min() < 0 or not target.any():
        return None
    # Prices are whole numbers too, but not the first few.
    if not (target % 1).any() and np.isin([0, 1, 2], target).sum() > 1:
        return "poisson"
    if target.min() > 0:
        return "gamma" if suits_log(target) else None
    return "tweedie" if not np.median(target) or suits_log(target + target.mean()) else None
