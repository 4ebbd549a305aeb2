"""The Tweedie losses with a log link, in which a model's *score* is the logarithm of its prediction.

A power of 1 is Poisson's loss, and 2 is gamma's. Kernels inline `exp_minus`, and stored models rely on
it, so it must never change.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.evaluation.loss import Loss

WIDEST_SCORE = 20.0
"""How far a score may lie from that of the mean while a model learns. `exp_minus` is good so far."""


def exp_minus(r: Any) -> Any:
    """`exp(-r)` to seven places, by a Taylor series and repeated squaring, and so the same on every CPU."""
    t = r * (1 / 64)
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    value = 1 / value
    for _ in range(6):
        value = value * value
    return value


def bounded_exp(scores: Floats) -> Floats:
    return np.asarray(exp_minus(-np.clip(scores, -WIDEST_SCORE, WIDEST_SCORE)))


def relative(target: Floats, loss: Loss) -> tuple[Floats, float]:
    """The target over its weighted mean, in which no setting depends on the unit, and that mean's score."""
    mean = max(float(loss.mean(target)), np.finfo(np.float64).tiny)
    return target / mean, float(np.log(mean))


def over_offsets(target: Floats, loss: Loss, offsets: Floats, power: float) -> tuple[Floats, Loss]:
    """The ratios to learn, and their loss, if the prediction is to be multiplied by `offsets`."""
    return target / offsets, replace(loss, weights=loss.weighted(offsets ** (2 - power))).normalised()
