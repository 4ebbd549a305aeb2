"""The folds from which a quantile's level is set, since a model's errors on its own rows are too small."""

from math import ceil

import numpy as np
import pandas as pd

from deliverycli.data.folds import Fold, before_horizon, make_folds
from deliverycli.data.rows import Rows

FEWEST_PARTS, MOST_PARTS, FITTED_ROWS = 10, 20, 40_000
"""A fold's model errs more than the final one, most of all on a small table, which can afford more parts."""
AMPLE_ROWS = 20_000
"""Held-out rows beyond which further folds are not worth their fits."""


def calibration_folds(rows: Rows, time: str | None, horizon: str | None = None) -> list[Fold]:
    """Two or more. If the rows cannot be parted so often, each fold holds all of them on both sides."""
    units = len(pd.unique(rows.frame[time] if time else rows.units))
    parts = min(units, MOST_PARTS, max(FEWEST_PARTS, FITTED_ROWS // len(rows)))
    if parts < (3 if time else 2):
        return 2 * [(np.ones(len(rows), bool), np.ones(len(rows), bool))]
    # In time, the first half of the folds have learned from too little to stand for the final model.
    most = parts // 2 if time else parts
    wanted = max(2, min(most, ceil(AMPLE_ROWS * parts / len(rows))))
    folds = make_folds(rows, time, parts - 1 if time else parts)[-wanted:]
    honest = [before_horizon(fold, rows, time, horizon) for fold in folds]
    return honest if all(fitted.any() for fitted, _ in honest) else folds
