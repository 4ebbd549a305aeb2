"""Which inputs are spread differently in new rows than in earlier ones."""

from typing import Literal

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import band_of, numbers_of, spell
from deliverycli.records import Record
from deliverycli.wording import figure

MISSING = "missing"

_BANDS = 10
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


def shifts(before: pd.DataFrame, after: pd.DataFrame, columns: list[str]) -> list[Shift]:
    """The largest first."""
    found = (_shift(name, before[name], after[name]) for name in columns)
    return sorted(filter(None, found), key=lambda shift: -shift.moved)


def _shift(name: str, before: "pd.Series[float]", after: "pd.Series[float]") -> Shift | None:
    is_number = before.dtype.kind in "fM"
    codes, labels = _bands(before, after) if is_number else _levels(before, after)
    was, now, both = (
        np.bincount(part, minlength=len(labels)) / len(part)
        for part in (*np.split(codes, [len(before)]), codes)
    )
    noise = np.sqrt(1 / len(before) + 1 / len(after))
    by_chance = noise * np.sqrt(2 * both * (1 - both) / np.pi).sum()
    moved = (np.abs(now - was).sum() - by_chance) / 2
    lean = _rank_biserial(before, after) if is_number else 0.0
    if moved < max(_NOTABLE, _SURE * noise) and not lean:
        return None
    most = int(np.argmax(now - was))
    shift = Shift(column=name, moved=max(moved, 0), values=labels[most], before=was[most], after=now[most])
    if not lean:
        return shift
    means = tuple(_spelled(float(np.nanmean(numbers_of(values))), values) for values in (before, after))
    return shift.model_copy(update={"direction": "rose" if lean > 0 else "fell", "means": means})


def _rank_biserial(before: "pd.Series[float]", after: "pd.Series[float]") -> float:
    """How much more often a later value is above an earlier one than below; 0 unless notable and sure."""
    old, new = np.sort(numbers_of(before.dropna())), np.sort(numbers_of(after.dropna()))
    if not (len(old) and len(new)):
        return 0.0
    lean = float((old.searchsorted(new) + old.searchsorted(new, side="right")).mean() / len(old) - 1)
    by_chance = np.sqrt((1 / len(old) + 1 / len(new)) / 3)
    return lean if abs(lean) > max(2 * _NOTABLE, _SURE_RANKS * by_chance) else 0.0


def _spelled(mean: float, values: "pd.Series[float]") -> str:
    return spell(mean, "datetime")[:10] if values.dtype.kind == "M" else figure(mean)


def _levels(before: "pd.Series[float]", after: "pd.Series[float]") -> tuple[Ints, list[str]]:
    codes, levels = pd.factorize(pd.concat([before.astype(object), after.astype(object)]))
    return codes + 1, [MISSING, *map(str, levels)]


def _bands(before: "pd.Series[float]", after: "pd.Series[float]") -> tuple[Ints, list[str]]:
    """Of about equal size in all the rows. A value on an edge is in the lower band."""
    values = np.append(numbers_of(before), numbers_of(after))
    given: Floats = np.sort(values[~np.isnan(values)])
    if not len(given):
        return np.zeros(len(values), np.int64), [MISSING]
    highs = np.unique(np.quantile(given, np.arange(1, _BANDS + 1) / _BANDS, method="lower"))
    lows = given[np.append(0, given.searchsorted(highs[:-1], side="right"))]
    kind = "datetime" if before.dtype.kind == "M" else "number"
    labels = [
        " to ".join(dict.fromkeys(spell(end, kind) for end in ends)) for ends in zip(lows, highs, strict=True)
    ]
    return np.where(np.isnan(values), 0, band_of(highs, values) + 1), [MISSING, *labels]
