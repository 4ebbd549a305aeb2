"""Estimating a model's errors on new rows from folds, since those on its own rows are too small."""

from math import ceil

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.folds import Fold, Purging, make_folds, purged
from deliverycli.data.rows import Rows

FOLDS = 5
"""More hardly lower a quantile's loss, and each costs almost as much as the final fit."""
AMPLE_ROWS = 20_000
"""Held-out rows beyond which further folds are not worth their fits."""
COMPARED_ROWS = 2_000
"""Enough for `shrinkage`."""
_FASTEST_LEARNING = 1.5  # as a power of the rows; reached only where each row tells all about its neighbours


def calibration_folds(rows: Rows, time: str | None, purging: Purging) -> list[Fold]:
    """Two or more folds for calibrating a quantile: of whole units, or the latest periods in time.

    If the rows cannot be parted so often, each fold holds all of them on both sides.
    """
    units = len(pd.unique(rows.frame[time] if time else rows.units))
    # In time, the first half of the folds have learned from too little to stand for the final model.
    parts = min(units, 2 * FOLDS if time else FOLDS)
    if parts < (3 if time else 2):
        return 2 * [(np.ones(len(rows), bool), np.ones(len(rows), bool))]
    wanted = max(2, min(parts // 2 if time else parts, ceil(AMPLE_ROWS * parts / len(rows))))
    folds = make_folds(rows, time, parts - 1 if time else parts)[-wanted:]
    honest = [purged(fold, rows, time, purging) for fold in folds]
    return honest if all(fitted.any() for fitted, _ in honest) else folds


def shrinkage(observed: Floats, held_out: Floats, final: Floats, share: float) -> float:
    """Extrapolate the learning curve: the error with all the rows, over the error with a `share` of them.

    `held_out` are the smaller model's predictions, and `final` those of the larger, which has seen these
    rows. More rows help only a model that does better on the rows that it has seen, and only so far as the
    inputs explain the target. The formula was fitted to the benchmarks' tuning tables.
    """
    seen, unseen, blind = (
        np.abs(guess - observed).mean() for guess in (final, held_out, np.median(observed))
    )
    if not seen < unseen < blind:
        return 1.0
    return float(share ** (_FASTEST_LEARNING * ((1 - seen / unseen) * (1 - unseen / blind)) ** 2))
