"""How much wider or narrower a row's inputs make its prediction interval."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.ordering import band_of
from deliverycli.data.rows import AnyFrame, Values, levels_of
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import Distance, Factor

FARTHEST = 100.0  # in any one column's spreads, so that a wild value still gets a finite width


def product(factors: tuple[Factor, ...], frame: AnyFrame) -> Floats:
    """Each row's multiplier."""
    result = np.ones(len(frame))
    for factor in factors:
        result *= np.array(factor.values)[cells_of(factor, frame[factor.column])]
    return result


def cells_of(factor: Factor, values: "pd.Series[Any] | Values") -> Ints:
    """Each value's place in `factor.values`."""
    if factor.levels is None:
        numbers = numbers_of(values)
        return np.where(np.isnan(numbers), len(factor.edges) + 1, band_of(factor.edges, numbers))
    text, places = levels_of(values), factor.places
    found = [places.get(level, len(places)) for level in text.categories.tolist()]
    return np.array([*found, len(places) + 1])[text.codes]


def remoteness(distance: Distance, frame: AnyFrame) -> Floats:
    """1 plus each row's squared distance from the centre. A gap lies at the centre."""
    numbers = np.array([numbers_of(frame[column]) for column in distance.columns]).T
    with np.errstate(over="ignore"):
        steps = np.clip((numbers - distance.centres) / distance.spreads, -FARTHEST, FARTHEST)
    return 1 + np.nansum(steps * steps, axis=1)
