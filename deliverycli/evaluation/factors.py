"""How much wider or narrower a row's inputs make its prediction interval."""

from functools import reduce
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
    steps = np.array([numbers_of(frame[column]) for column in distance.columns])
    with np.errstate(over="ignore"):
        steps -= np.array(distance.centres)[:, None]
        steps /= np.array(distance.spreads)[:, None]
        steps *= steps
    steps[np.isnan(steps)] = 0
    # Column by column, since numpy would sum a single row in another order than many.
    return 1 + reduce(np.add, np.minimum(steps, FARTHEST**2, out=steps))
