"""The confidence interval of `met`, the share of observations at or below the prediction."""

from statistics import NormalDist

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.bootstrap import estimate, spreads
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Estimate, Resampling
from deliverycli.protocol.schema import Bootstrap


def tied_share(observed: Floats, predicted: Floats, loss: Loss) -> float:
    """Of rows that no lower value of the target would meet. On counts, `met` may overshoot by as much."""
    values = np.unique(observed)
    return float(loss.mean(values.searchsorted(observed, "right") == values.searchsorted(predicted, "right")))


def estimate_met(
    observed: Floats, predicted: Floats, loss: Loss, units: Ints, plan: Bootstrap, how: Resampling
) -> Estimate:
    """The bootstrap's interval, or Wilson's where that is wider: no resample has a miss if no row has."""
    met = score("met", observed, predicted, loss)
    spread = spreads("met", observed, [predicted], units, plan, False, loss)[0]
    found = estimate(met, None, spread, how)
    if met is None or found.low is None or found.high is None:
        return found
    # If all rows agree, nothing shows that those of one unit could differ.
    are_alike = np.ptp((observed <= predicted).astype(np.int8)) == 0
    trials = loss.effective_count(units if are_alike else np.arange(len(units)))
    pull = NormalDist().inv_cdf((1 - plan.level) / 2) ** 2 / trials
    reach = np.sqrt(max(pull * met * (1 - met), 0) + pull**2 / 4)
    low, high = (met + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return Estimate(estimate=met, low=max(min(low, found.low), 0), high=min(max(high, found.high), 1))
