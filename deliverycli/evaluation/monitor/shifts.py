"""Shift: which inputs have another distribution in new rows than in earlier ones."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.rows import numbers_of, spell
from deliverycli.records import Record
from deliverycli.stats import distribution_shift, quantile_bins, rank_biserial
from deliverycli.wording import figure

MISSING = "missing"

_NOTABLE = 0.1  # of the rows; with many rows, far smaller shifts are beyond chance and of no use
_SURE = 1.2  # about four standard deviations of a chance shift, in units of the root of 1/n + 1/m
_SURE_RANKS = 3.5  # standard deviations of the Mann-Whitney statistic, which sees a move up or down sooner


class Shift(Record):
    """One input that moved, with the values whose share grew the most."""

    column: str
    moved: float  # the share of rows that would have to change band or level, beyond what chance moves
    values: str
    before: float
    after: float
    direction: Literal["rose", "fell"] | None = None  # of a number or a date, if it moved one way
    means: tuple[str, str] | None = None  # before and after, with a direction


def shifts(
    before: pd.DataFrame, after: pd.DataFrame, columns: list[str], units: Sequence[int] = ()
) -> list[Shift]:
    """The columns that shifted notably and beyond chance, the largest shift first.

    `units` counts the independent units in each frame, where rows move together.
    """
    noise = np.sqrt(sum(1 / size for size in units or (len(before), len(after))))
    found = (_shift(name, before[name], after[name], noise) for name in columns)
    return sorted(filter(None, found), key=lambda shift: -shift.moved)


def _shift(name: str, before: "pd.Series[float]", after: "pd.Series[float]", noise: float) -> Shift | None:
    is_number = before.dtype.kind in "fM"
    codes, labels = _bands(before, after) if is_number else _levels(before, after)
    old, new = np.split(codes, [len(before)])
    moved = distribution_shift(old, new, noise)
    lean = _significant_lean(before, after, noise) if is_number else 0.0
    if moved < max(_NOTABLE, _SURE * noise) and not lean:
        return None
    was, now = (np.bincount(part, minlength=len(labels)) / len(part) for part in (old, new))
    most = int(np.argmax(now - was))
    shift = Shift(column=name, moved=max(moved, 0), values=labels[most], before=was[most], after=now[most])
    if not lean:
        return shift
    means = tuple(_spelled(float(np.nanmean(numbers_of(values))), values) for values in (before, after))
    return shift.model_copy(update={"direction": "rose" if lean > 0 else "fell", "means": means})


def _significant_lean(before: "pd.Series[float]", after: "pd.Series[float]", noise: float) -> float:
    """The rank-biserial correlation, above 0 if values rose; 0 unless it is notable and beyond chance."""
    old, new = numbers_of(before.dropna()), numbers_of(after.dropna())
    if not (len(old) and len(new)):
        return 0.0
    lean = rank_biserial(old, new)
    by_chance = max(noise, np.sqrt(1 / len(old) + 1 / len(new))) / np.sqrt(3)
    return lean if abs(lean) > max(2 * _NOTABLE, _SURE_RANKS * by_chance) else 0.0


def _spelled(mean: float, values: "pd.Series[float]") -> str:
    return spell(mean, "datetime")[:10] if values.dtype.kind == "M" else figure(mean)


def _levels(before: "pd.Series[float]", after: "pd.Series[float]") -> tuple[Ints, list[str]]:
    """The level code of each row of both samples, 0 if it is missing, and each code's label."""
    codes, levels = pd.factorize(pd.concat([before.astype(object), after.astype(object)]))
    return codes + 1, [MISSING, *map(str, levels)]


def _bands(before: "pd.Series[float]", after: "pd.Series[float]") -> tuple[Ints, list[str]]:
    """The decile of each row of both samples, 0 if it is missing, and each code's label."""
    values = np.append(numbers_of(before), numbers_of(after))
    codes, kind = quantile_bins(values), "datetime" if before.dtype.kind == "M" else "number"
    ends = pd.Series(values).groupby(codes).agg(["min", "max"]).dropna().to_numpy()
    return codes, [MISSING, *(" to ".join(dict.fromkeys(spell(end, kind) for end in pair)) for pair in ends)]
