"""Widens a score's confidence interval on its pessimistic side, where the test rows tell too little.

A few groups or periods that happen to be easy also agree with each other, so they give a narrow interval just
when it flatters. And new rows follow the latest test rows, not the average one.
"""

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.confidence.tails import jackknife_influence
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import FEW, Estimate, Resampling
from deliverycli.protocol.metrics import METRICS

_FAR_WIDER = 3  # times; the held-out rows then have large errors of a kind that the test happens to lack
_LATEST = 0.2  # of the test rows
_FEWEST_ROWS = 30  # the score of fewer is mostly noise


def widened(
    name: str, found: Estimate, how: Resampling, foreseen_width: float | None, latest: float | None
) -> Estimate:
    """The estimate with its pessimistic end moved out to the `latest` score, if that is worse.

    With few clusters, or an interval far narrower than held-out rows foretold, that end is also at least half
    of `foreseen_width` from the estimate.
    """
    if found.estimate is None or found.low is None or found.high is None:
        return found
    width = foreseen_width or 0
    has_few_clusters = how.by != "row" and how.units < FEW
    reach = width / 2 if has_few_clusters or width > _FAR_WIDER * (found.high - found.low) else 0
    latest = found.estimate if latest is None else latest
    if METRICS[name].better == "higher":
        return found.model_copy(update={"low": min(found.low, found.estimate - reach, latest)})
    return found.model_copy(update={"high": max(found.high, found.estimate + reach, latest)})


def latest_score(name: str, observed: Floats, predicted: Floats, blocks: Ints, loss: Loss) -> float | None:
    """The score of the last fifth of the time blocks, less one jackknife standard error.

    Returns None for too few rows, and for a metric that is no mean loss, since a short period does not show
    the target's spread or level.
    """
    rows = blocks >= np.quantile(blocks, 1 - _LATEST, method="higher")
    if np.count_nonzero(rows) < _FEWEST_ROWS or not METRICS[name].is_mean_loss:
        return None
    observed, predicted, loss = observed[rows], predicted[rows], loss.take(rows)
    if (value := score(name, observed, predicted, loss)) is None:
        return None
    effects = jackknife_influence(name, observed, [predicted], np.arange(len(observed)), loss)
    return value - float(np.hypot.reduce(effects[0]))
