"""Finds rows that are far more like one other row than like any of the rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.groups import Grouping
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.statistics import codes_of, is_text, sample_of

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


def flattering_copies(rows: Rows, target: str, inputs: list[str]) -> NearCopies | None:
    """Near copies that lie in different units, if a model gains markedly by recalling them."""
    names = [inputs[place] for place in sample_of(len(inputs), _MOST_COLUMNS)]
    table = _Table(rows, [target, *names])
    first = sample_of(len(rows), _FIRST_ASKED)
    pairs = table.pairs(first)
    if len(np.unique(pairs[0])) < _LEAST_SHARE * len(first) or not _are_closed(table, pairs):
        return None
    asked = sample_of(len(rows), _MOST_ASKED)
    pairs = table.pairs(asked)
    share = len(np.unique(pairs[0])) / len(asked)
    kept = np.union1d(asked, pairs)
    families = pd.Series(_families(pairs, len(rows))[kept], dtype=float)
    grouping = Grouping("", is_label=True, is_entity=True, rows_each=len(kept) / families.nunique())
    ratio = Probe(rows.take(kept), target, inputs).new_groups_ratio(grouping, families)
    return NearCopies(share, ratio, pairs) if ratio > _COPIES_FLATTER else None


class _Table:
    """The rows in order of their first column, each value as the stretch of ranks that it fills."""

    def __init__(self, rows: Rows, names: list[str]) -> None:
        self.units, self.is_text = rows.units, [is_text(rows.frame[name]) for name in names]
        self.stretches = [_stretches(rows.frame[name]) for name in names]
        # Among equal targets, the finest feature brings copies together.
        finest = min(self.stretches[1:], key=lambda ends: float(np.mean(ends[1] - ends[0])))
        self.order = np.lexsort((finest[0], self.stretches[0][0]))

    def pairs(self, asked: Ints) -> Ints:
        width = min(_COMPARED, len(self.order))
        starts = np.clip(np.argsort(self.order)[asked] - width // 2, 0, len(self.order) - width)
        others = self.order[starts[:, None] + np.arange(width)]
        likeness, differing = np.zeros((2, *others.shape), np.float32)
        is_equal = np.ones(others.shape, bool)
        for (low, high), text in zip(self.stretches, self.is_text, strict=True):
            own, theirs = (low[asked, None], high[asked, None]), (low[others], high[others])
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
        row, place = np.nonzero(stands_out & (differing <= max(1, _EDITED * len(self.stretches))))
        return np.array([asked[row], others[row, place]])


def _are_closed(table: _Table, pairs: Ints) -> bool:
    """Copies are all like each other. Along a path, or among things of one make, they are not."""
    both = table.pairs(np.unique(pairs))
    copies = pd.Series(table.units[both[1]]).groupby(both[0]).nunique()
    own, theirs = (copies.reindex(side).to_numpy() for side in pairs)
    return bool(pd.Series(own == theirs).groupby(pairs[0]).all().mean() >= _CLOSED)


def _stretches(column: pd.Series) -> tuple[Floats, Floats]:
    """For each row, the shares of rows that come before its value, and before the next. Gaps come last."""
    codes = codes_of(column) + 1 if is_text(column) else np.unique_inverse(_gaps_last(column))[1]
    sizes = np.bincount(codes)
    high = np.cumsum(sizes)
    shares = (np.array([high - sizes, high]) / len(codes)).astype(np.float32)
    return shares[0, codes], shares[1, codes]


def _gaps_last(column: pd.Series) -> Floats:
    return np.nan_to_num(numbers_of(column), nan=np.inf)


def _families(pairs: Ints, rows: int) -> Ints:
    """For each row, the first of those that a chain of pairs joins it to."""
    first, (one, other) = np.arange(rows), pairs
    while (first[one] != first[other]).any():
        np.minimum.at(first, one, first[other])
        np.minimum.at(first, other, first[one])
    return first
