"""Finds rows that are far more like one other row than like any of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.data.ordering import ordered_by
from deliverycli.data.rows import Rows, stacked
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.groups import Grouping
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.statistics import is_text, sample_of

_COPIES_FLATTER = 1.2  # a ratio of errors; look-alikes that a model predicts anyway stay below it
_CLOSED = 0.75  # of the rows that have copies; used cars and sensor logs reach two thirds
_LEAST_SHARE = 0.1  # of rows; fewer cannot flatter that much, however well they are recalled
_FIRST_ASKED, _MOST_ASKED = 200, 1_500  # rows whose copies are sought: to get the share, and for a probe
_COMPARED = 800  # rows with the nearest targets, among which a row's copies must be
_MOST_COLUMNS = 40  # copies show in far fewer
_CLOSEST = 0.003  # of the rows: one column's agreeing more closely than this counts for little more
_APART = 0.1  # of the rows, lying between two values: they differ
_EDITED = 0.1  # of the columns, or one, in which a copy may differ; things of one make differ in more
_MOST_COPIES, _TAIL = 24, 4  # the next likest rows, up to this many times as far down, show what is ordinary
_SURPRISE = 3.0  # the logarithm of the odds against an ordinary row's standing out so far


@dataclass(frozen=True)
class NearCopies:
    share: float  # of the rows, that have one in another unit
    ratio: float  # of a model's error without a row's copies, to its error with them
    pairs: Ints  # of shape (2, pairs): positions of rows, and of their copies


def flattering_copies(parts: Sequence[Rows], target: str, inputs: list[str]) -> NearCopies | None:
    """Near copies that lie in different units, if a model gains markedly by recalling them.

    Positions count through the `parts`, one after another.
    """
    names = [inputs[place] for place in sample_of(len(inputs), _MOST_COLUMNS)]
    table = _Table(parts, [target, *names])
    first = sample_of(len(table.units), _FIRST_ASKED)
    pairs = table.pairs(first)
    if len(np.unique(pairs[0])) < _LEAST_SHARE * len(first) or not _are_closed(table, pairs):
        return None
    rows = Rows(stacked([part.frame for part in parts]), table.units)
    asked = sample_of(len(rows), _MOST_ASKED)
    pairs = table.pairs(asked)
    share = len(np.unique(pairs[0])) / len(asked)
    kept = np.union1d(asked, pairs)
    families = pd.Series(_families(pairs, len(rows))[kept], dtype=float)
    grouping = Grouping("", is_label=True, is_entity=True, rows_each=len(kept) / families.nunique())
    ratio = Probe(rows.take(kept), target, inputs).new_groups_ratio(grouping, families)
    return NearCopies(share, ratio, pairs) if ratio > _COPIES_FLATTER else None


class _Table:
    """The rows in order of their first column."""

    def __init__(self, parts: Sequence[Rows], names: list[str]) -> None:
        self.parts, self.names = parts, names
        self.units = np.concatenate([part.units for part in parts])
        # Among equal targets, the finest feature brings copies together.
        sample = sample_of(len(self.units))
        finest = min(
            names[1:], key=lambda name: np.ptp(_stretches(self._column(name, sample)), axis=0).mean()
        )
        self.order = ordered_by(_sortable(self._column(names[0])), _sortable(self._column(finest)))
        self.places = np.empty_like(self.order)
        self.places[self.order] = np.arange(len(self.order))

    def _column(self, name: str, rows: Ints | slice = slice(None)) -> pd.Series:
        columns = [part.frame[name] for part in self.parts]
        if is_text(columns[0]):
            return stacked([column.to_frame() for column in columns])[name].iloc[rows]
        return pd.Series(np.concatenate([column.to_numpy() for column in columns])[rows])

    def pairs(self, asked: Ints) -> Ints:
        width = min(_COMPARED, len(self.order))
        starts = np.clip(self.places[asked] - width // 2, 0, len(self.order) - width)
        others = self.order[starts[:, None] + np.arange(width)]
        # The rows that are compared stand for all in a large table, which would take long to rank.
        is_compared = np.bincount(others.ravel(), minlength=len(self.order)) > 0
        compared, numbers = np.flatnonzero(is_compared), np.cumsum(is_compared) - 1
        own_numbers, their_numbers = numbers[asked, None], numbers[others]
        likeness, differing = np.zeros((2, *others.shape), np.float32)
        is_equal = np.ones(others.shape, bool)
        for name in self.names:
            column = self._column(name, compared)
            stretches, text = _stretches(column), is_text(column)
            own, theirs = stretches.take(own_numbers, axis=1), stretches.take(their_numbers, axis=1)
            same = own[0] == theirs[0]
            # The share of all rows that would agree as well: a rare agreement counts for more.
            spanned = np.maximum(own[1], theirs[1]) - np.minimum(own[0], theirs[0])
            likeness -= np.log((np.where(same, spanned, 1) if text else spanned) + _CLOSEST)
            differing += ~same & (text or spanned > _APART)
            is_equal &= same
        # Whether equal rows are copies is for the split to say.
        likeness[is_equal | (self.units[others] == self.units[asked, None])] = np.log(1 / (1 + _CLOSEST))
        most = min(_MOST_COPIES, width // (2 * _TAIL))
        ranked = -np.sort(-likeness, axis=1)[:, most : _TAIL * most]
        # Ordinary likeness falls off as an exponential tail does, at no less than independent columns' rate.
        scale = max(1.0, float(np.mean(ranked - ranked[:, -1:])))
        stands_out = likeness > ranked[:, :1] + scale * (np.log(most) + _SURPRISE)
        row, place = np.nonzero(stands_out & (differing <= max(1, _EDITED * len(self.names))))
        return np.array([asked[row], others[row, place]])


def _are_closed(table: _Table, pairs: Ints) -> bool:
    """Copies are all like each other. Along a path, or among things of one make, they are not."""
    both = table.pairs(np.unique(pairs))
    copies = pd.Series(table.units[both[1]]).groupby(both[0]).nunique()
    own, theirs = (copies.reindex(side).to_numpy() for side in pairs)
    return bool(pd.Series(own == theirs).groupby(pairs[0]).all().mean() >= _CLOSED)


def _stretches(column: pd.Series) -> NDArray[np.float32]:
    """For each row, the shares of rows that come before its value, and before the next."""
    codes = np.unique_inverse(_sortable(column))[1]
    sizes = np.bincount(codes)
    high = np.cumsum(sizes)
    return (np.array([high - sizes, high]) / len(codes)).astype(np.float32).take(codes, axis=1)


def _sortable(column: pd.Series) -> Floats:
    """Gaps come last."""
    numbers = numbers_of(column)
    return np.where(np.isnan(numbers), np.inf, numbers)


def _families(pairs: Ints, rows: int) -> Ints:
    """For each row, the first of those that a chain of pairs joins it to."""
    first, (one, other) = np.arange(rows), pairs
    while (first[one] != first[other]).any():
        np.minimum.at(first, one, first[other])
        np.minimum.at(first, other, first[one])
    return first
