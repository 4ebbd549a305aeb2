"""Checks that the validation rows resemble the training rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.audit.check import Evidence, NothingToJudge, Problem
from deliverycli.profiling.statistics import is_text, numbers_of, sample_of
from deliverycli.wording import listing

_FEWEST_UNITS = 20
_ROWS_COMPARED = 4_000
_LEAST_SHIFT = 0.15
_CHANCE = 0.001  # of a false alarm, over all columns
_UNSEEN_SHARE = 0.05


def drift(evidence: Evidence) -> Iterator[Problem]:
    protocol = evidence.protocol
    train, validation = (rows.take(sample_of(len(rows), _ROWS_COMPARED)) for rows in evidence.development)
    # Rows of one unit move together, so chance is judged by units.
    units = [len(np.unique(rows.units)) for rows in (train, validation)]
    if min(units) < _FEWEST_UNITS:
        raise NothingToJudge(f"a split has fewer than {_FEWEST_UNITS} units")
    names = [protocol.target, *protocol.features]
    by_chance = np.sqrt(np.log(2 * len(names) / _CHANCE) / 2 * (1 / units[0] + 1 / units[1]))
    shifts = {name: _shift(train.frame[name], validation.frame[name]) for name in names}
    moved = [name for name in names if shifts[name] > max(_LEAST_SHIFT, by_chance)]
    if not moved:
        return
    moved.sort(key=lambda name: -shifts[name])
    shown = listing(f"{name} ({shifts[name]:.0%})" for name in moved)
    message = f"Validation rows differ from training rows in {shown}, by the share of rows that moved."
    if protocol.time:
        remedy = "That is usual over time. With refit: true under selection, the model learns from both."
        yield Problem("note", moved, message, remedy)
    else:
        yield Problem(
            "warning", moved, message, "Check that both were gathered and recorded in the same way."
        )


def _shift(earlier: pd.Series, later: pd.Series) -> float:
    """The Kolmogorov-Smirnov distance or, for text, the largest change in a level's share."""
    if not is_text(earlier):
        return _largest_gap(numbers_of(earlier), numbers_of(later))
    codes, _ = pd.factorize(pd.concat([earlier, later]), use_na_sentinel=False)
    shares = [
        np.bincount(part, minlength=codes.max() + 1) / len(part) for part in np.split(codes, [len(earlier)])
    ]
    return float(np.abs(shares[0] - shares[1]).max())


def _largest_gap(first: Floats, second: Floats) -> float:
    """Between two distribution functions. Gaps sort last, so more or fewer of them count too."""
    first, second = np.sort(first), np.sort(second)
    points = np.concatenate([first, second])
    below = [np.searchsorted(values, points, side="right") / len(values) for values in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def unseen_levels(evidence: Evidence) -> Iterator[Problem]:
    train, validation = (rows.frame for rows in evidence.development)
    names = [name for name in evidence.protocol.features if is_text(train[name])]
    if not names:
        raise NothingToJudge("no feature is a category")
    unseen = {
        name: (validation[name].notna() & ~validation[name].isin(train[name].unique())).mean()
        for name in names
    }
    if often := [name for name in names if unseen[name] >= _UNSEEN_SHARE]:
        shown = listing(f"{name} ({unseen[name]:.0%})" for name in often)
        yield Problem(
            "note",
            often,
            f"Many validation rows have a level that no training row has, in {shown}.",
            "Such rows are predicted, and flagged out of range. A coarser column may serve better.",
        )
