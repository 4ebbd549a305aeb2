"""Holding out parts of the development rows, with the same structure as the study's split."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.rows import Rows
from deliverycli.data.times import Times, known_by, known_from
from deliverycli.errors import DataError
from deliverycli.protocol.schema import Protocol
from deliverycli.wording import count

Fold = tuple[Bools, Bools]  # the rows to fit on, and the rows held out

FEWEST_SCORED = 30  # the score of fewer rows is mostly noise
_MOST_PERIODS = 6  # enough to show a trend in a short table
_HELD_ONE_IN = 3  # of the units that a fold by time shares with its past


class Purging(NamedTuple):
    """What a fold by time must keep from its fit, as the study's split does."""

    horizon: str | None = None  # outcomes not yet known when the first held-out row is predicted
    new_units: bool = False  # the held-out rows' units
    known_at: str | None = None  # the column that says when each outcome is known
    origin: str | None = None  # the column of origins, under a range of horizons

    @classmethod
    def of(cls, protocol: Protocol) -> "Purging":
        return cls(protocol.horizon, protocol.new_groups, protocol.known_at, protocol.origin)


NO_PURGING = Purging()


def make_folds(rows: Rows, time: str | None, folds: int, purging: Purging = NO_PURGING) -> list[Fold]:
    """Cross-validation folds: grouped k-fold by unit or, with a `time` column, an expanding window."""
    wanted = folds + 1 if time else folds
    parts = parts_of(rows, time, wanted)
    if parts.max() + 1 < wanted:
        found = count(parts.max() + 1, "distinct time" if time else "independent unit")
        raise DataError(
            f"selection.folds is {folds}, which needs {wanted} parts, and the development rows hold {found}.",
            "Ask for fewer folds.",
        )
    if not time:
        return [(parts != part, parts == part) for part in range(wanted)]
    made = [purged((parts < part, parts == part), rows, time, purging) for part in range(1, wanted)]
    if not made[0][0].any():
        when = f"within data.horizon, {purging.horizon}, of the first row"
        when = "before any outcome is known" if purging.known_at else when
        raise DataError(
            f"the first of {folds} folds starts {when}.",
            "Ask for fewer folds, or bring earlier rows.",
        )
    return made


def purged(fold: Fold, rows: Rows, time: str | None, purging: Purging) -> Fold:
    """A fold by time without the rows that would tell a fit what the test's model will not know."""
    fitted, held_out = fold
    if not (time and held_out.any()):
        return fold
    times = rows.frame[time].to_numpy()
    if purging.origin:
        fitted, held_out = _by_origin(fold, times, rows.frame[purging.origin].to_numpy(), purging.horizon)
    if purging.known_at or (purging.horizon and not purging.origin):
        known = _known_from(rows, time, purging.known_at)
        fitted = fitted & known_by(known, times[fold[1]].min(), purging.horizon)
    if purging.new_units and len(shared := np.intersect1d(rows.units[fitted], rows.units[held_out])) > 1:
        # Of the units on both sides, some are only held out, and the rest only fitted.
        is_held = np.isin(rows.units, np.random.default_rng(0).permutation(shared)[::_HELD_ONE_IN])
        return fitted & ~is_held, held_out & (is_held | ~np.isin(rows.units, shared))
    return fitted, held_out


def _by_origin(fold: Fold, times: Times, origins: Times, horizon: str | None) -> Fold:
    """The fold as a backtest: the rows whose origin lies in its period, and a fit up to the first.

    So each row is held out once, and a short period still sees every step.
    """
    fitted, period = fold
    fitted = fitted & known_by(times, times[period].min(), horizon)
    if not fitted.any():
        return fitted, period
    held_out = origins >= times[fitted].max()
    if (is_later := times > times[period].max()).any():
        held_out &= origins < times[known_by(times, times[is_later].min(), horizon)].max()
    if held_out.any():
        return fitted, held_out
    return fitted & (times <= pd.Series(origins[period]).min()), period


def _known_from(rows: Rows, time: str, known_at: str | None) -> Times:
    return known_from(rows.frame[time].to_numpy(), rows.frame[known_at].to_numpy() if known_at else None)


def without_latest(rows: Rows, time: str | None, number: int, known_at: str | None = None) -> Rows:
    """The rows without the `number` whose outcomes are known last; all of them if there is no time."""
    if not time or not number:
        return rows
    return rows.take(np.sort(np.argsort(_known_from(rows, time, known_at))[:-number]))


def hold_out(rows: Rows, time: str | None, one_in: int) -> Bools:
    """Marks about one row in `one_in`: whole units, or the latest. Marks none if they cannot be parted."""
    parts = parts_of(rows, time, one_in)
    return parts == max(parts.max(), 1)


def equal_periods(rows: Rows, time: str | None) -> Ints:
    """Each row's period among a few of equal size, to score apart: by time, or else by the rows' order."""
    wanted = min(_MOST_PERIODS, max(1, len(rows) // FEWEST_SCORED))
    return parts_of(rows, time, wanted) if time else np.arange(len(rows)) * wanted // len(rows)


def parts_of(rows: Rows, time: str | None, wanted: int) -> Ints:
    """Each row's part: `wanted` of them if there are as many units, none empty, of about equal size."""
    if time:
        units, _ = pd.factorize(rows.frame[time], sort=True, use_na_sentinel=False)
    else:
        units, distinct = pd.factorize(rows.units)
        # Shuffled, since rows from a ready-made file may be sorted by anything.
        units = np.random.default_rng(0).permutation(len(distinct))[units]
    sizes = np.bincount(units)
    parts = min(wanted, len(sizes))
    middles = np.cumsum(sizes) - sizes / 2
    starts = np.searchsorted(middles, np.arange(1, parts) * len(rows) / parts)
    # A large unit can span several boundaries; move them apart so that each part keeps a unit.
    steps = np.arange(1, parts)
    starts = np.maximum.accumulate(np.clip(starts - steps, 0, len(sizes) - parts)) + steps
    return np.searchsorted(starts, units, side="right")
