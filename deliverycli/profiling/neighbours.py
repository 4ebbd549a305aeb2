"""Finds rows that lie in clumps or along a path, and share an error with their neighbours there.

Parts of a lot, overlapping windows and oversampled rows are all like that. A model recalls the neighbours,
which new rows will not have.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    codes_of,
    complete_numbers,
    is_number,
    is_text,
    normal_scores,
    sample_of,
)

_MOST_ROWS, _ASKED, _MOST_COLUMNS = 2_000, 250, 24  # bound the time
_SCANNED, _SIDES = 100_000, 3  # rows of a large file, and the columns by which a part of them is cut out
_FEWEST_VALUES = 20  # with fewer, a column has no near values, only equal ones
_ROWS_IN_A_LEVEL = 10  # enough to take its mean for the level's own effect
_CLUMP = 10  # rows: a row's neighbours lie nearer than its tenth would if rows were scattered
_AVERAGED = (1, 2, 4, 16)  # neighbours; the number that predicts best counts
_CROWDED = 0.65  # of the distance between scattered rows; skewed and capped inputs stay above it
_SLIGHT = 0.05  # of the median's error: a smaller one changes no conclusion
# Shuffled logs of sensors and of experiments reach these, though most of their skill is real.
_NOTICEABLE, _FLATTERS = 0.1, 1.5
_GROSS, _GROSS_IF_DOUBLED = 0.3, 0.2  # gains that no table of independent rows was seen to reach
_KEPT_OUT = 0.75  # of the gain from neighbours, that a split must take away


@dataclass(frozen=True)
class Neighbours:
    """Errors are those of a plain model that also recalls the nearest rows, as shares of the median's."""

    columns: tuple[str, ...]
    rows: Ints  # the positions of those that were compared
    distances: Floats  # from the first few of them to all
    residuals: Floats
    with_them: float
    without_them: float

    @property
    def gain(self) -> float:
        return self.without_them - self.with_them

    @property
    def ratio(self) -> float:
        return self.without_them / max(self.with_them, _SLIGHT)

    @property
    def is_gross(self) -> bool:
        return self.gain > (_GROSS_IF_DOUBLED if self.ratio > 2 else _GROSS)

    def are_kept_together(self, codes: Ints) -> bool:
        """Whether a split by these groups would take most of the gain away."""
        apart = _without(self.distances, _are_equal(codes[self.rows], len(self.distances)))
        return _error(apart, self.residuals) - self.with_them >= _KEPT_OUT * self.gain


def recalled_neighbours(train: Rows, target: str, inputs: list[str]) -> Neighbours | None:
    """Those in other units, if they lie much closer than scattered rows would, and a model gains by them."""
    sample = train.frame[inputs].iloc[sample_of(len(train), _MOST_ROWS)]
    values = {name: sample[name].nunique() for name in inputs if is_number(sample[name])}
    names = sorted((name for name in values if values[name] >= _FEWEST_VALUES), key=lambda n: -values[n])
    if len(names) < 2 or len(rows := _one_region(train.frame[names[:_MOST_COLUMNS]])) < FEWEST_ROWS:
        return None
    frame, names = train.frame.iloc[rows], names[:_MOST_COLUMNS]
    ranks = frame[names].rank(pct=True).fillna(0.5).to_numpy(np.float32)
    residuals = _residuals(frame[inputs], ranks, frame[target].to_numpy(), train.frame[target].to_numpy())
    own_unit = _are_equal(train.units[rows], _ASKED)
    kept = _telling_columns(ranks, residuals, own_unit)
    distances = _without(_distances(ranks[:, kept]), own_unit)
    scattered = np.partition(_distances(_scattered(ranks[:, kept])), (1, _CLUMP), axis=1)
    if np.median(distances.min(axis=1)) >= _CROWDED**2 * np.median(scattered[:, 1]):
        return None
    distant = _without(distances, distances < np.median(scattered[:, _CLUMP]))
    errors = _error(distances, residuals), min(1, _error(distant, residuals))
    found = Neighbours(tuple(names[place] for place in kept), rows, distances, residuals, *errors)
    return found if found.is_gross or (found.gain > _NOTICEABLE and found.ratio > _FLATTERS) else None


def _one_region(frame: pd.DataFrame) -> Ints:
    """Distinct rows from the middle, in a random order. A sample would part each from its neighbours."""
    rows = sample_of(len(frame), _SCANNED)
    if len(rows) > _MOST_ROWS:
        sides = frame.iloc[rows, :_SIDES].to_numpy() / 2  # so that no difference overflows
        low, middle, high = np.nanquantile(sides[sample_of(len(rows), _MOST_ROWS)], [0.1, 0.5, 0.9], axis=0)
        with np.errstate(all="ignore"):
            reach = np.nan_to_num(np.abs(sides - middle) / (high - low), nan=np.inf).max(axis=1)
        rows = rows[reach <= np.partition(reach, _MOST_ROWS)[_MOST_ROWS]]
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    return rows[~frame.iloc[rows].duplicated().to_numpy()]


def _residuals(inputs: pd.DataFrame, ranks: Floats, target: Floats, every_target: Floats) -> Floats:
    """What straight lines and the levels of categories leave, in units of the median's error."""
    every_target = every_target[sample_of(len(every_target))] / 2
    low, middle, high = np.quantile(every_target, [0.01, 0.5, 0.99])
    scale = np.abs(np.clip(every_target, low, high) - middle).mean()
    target = (np.clip(target / 2, low, high) - middle) / (scale or 1)
    terms = [*ranks.T, *complete_numbers(inputs)][: len(target) // _ROWS_IN_A_LEVEL]
    residuals = unexplained_by(terms, target) * target.std()
    for codes in (codes_of(column) + 1 for _, column in inputs.items() if is_text(column)):
        sizes = np.bincount(codes)
        residuals -= (np.bincount(codes, residuals) / np.where(sizes < _ROWS_IN_A_LEVEL, np.inf, sizes))[
            codes
        ]
    return np.asarray(residuals)


def _telling_columns(ranks: Floats, residuals: Floats, own_unit: Bools) -> list[int]:
    """Without each that only blurs the clumps, as a measurement of the row itself does."""
    kept = list(range(ranks.shape[1]))
    distances = _without(_distances(ranks), own_unit)

    def miss(distances: Floats) -> float:
        return float(np.abs(residuals[distances.argmin(axis=1)] - residuals[: len(distances)]).mean())

    least = miss(distances)
    for place, column in enumerate(ranks.T.copy()):
        fewer = distances - np.square(column[:_ASKED, None] - column)
        if len(kept) > 2 and (error := miss(fewer)) < least:
            distances, least = fewer, error
            kept.remove(place)
    return kept


def _scattered(ranks: Floats) -> Floats:
    """Independent rows whose columns have the same values and the same correlations."""
    covariance = np.cov([normal_scores(column) for column in ranks.T])
    drawn = np.random.default_rng(0).multivariate_normal(np.zeros(len(covariance)), covariance, len(ranks))
    return np.take_along_axis(np.sort(ranks, axis=0), drawn.argsort(axis=0).argsort(axis=0), axis=0)


def _distances(points: Floats) -> Floats:
    """Squared, from the first few points to all."""
    lengths = np.square(points).sum(axis=1)
    return np.asarray(lengths[:_ASKED, None] + lengths - 2 * points[:_ASKED] @ points.T)


def _are_equal(codes: Ints, asked: int) -> Bools:
    return np.asarray(codes[:asked, None] == codes)


def _without(distances: Floats, pairs: Bools) -> Floats:
    return np.where(pairs, np.inf, distances)


def _error(distances: Floats, residuals: Floats) -> float:
    """Of the best way to take a row's residual from its nearest rows', or to leave it."""
    nearest = np.argpartition(distances, max(_AVERAGED), axis=1)[:, : max(_AVERAGED)]
    nearest = np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)
    recalled = [residuals[nearest[:, :number]].mean(axis=1) for number in _AVERAGED]
    own = residuals[: len(distances)]
    return min(float(np.abs(own - share * each).mean()) for each in recalled for share in (0, 0.5, 1))
