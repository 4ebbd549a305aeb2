"""Finds rows that lie much closer together than scattered rows would, and share their residuals.

Near copies, replicates, sites, overlapping windows and oversampled rows are all like that. A model recalls
the neighbours, which new rows will not have.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.dependence import NOTICEABLE, neighbour_correlation
from deliverycli.profiling.statistics import correlation, is_number, normal_scores, rank_shares, sample_of
from deliverycli.profiling.structures import BLOCKS, Structure, can_split, grid
from deliverycli.profiling.table import MANY_ROWS, Table

_COMPARED = 2_000  # rows, which bounds the time
_ASKED = 300  # of them have their neighbours sought: enough to give a correlation to 0.06
_MOST = 0.6  # of the neighbours; some rows have none, and their nearest is a stranger
_CLUMP = 10  # rows: neighbours lie nearer than the tenth row would if rows were scattered
_BETTER = 0.01  # a gain in correlation for which a column is dropped; chance gives less
_CROWDED = 0.65  # of the distance between scattered rows; skewed and capped inputs stay above it


@dataclass(frozen=True)
class Neighbours:
    table: Table  # the rows that were compared
    columns: tuple[str, ...]  # in which neighbours are close
    rows: Ints
    nearest: Ints  # for each of those rows
    crowding: float  # their median distance, over that between scattered rows
    recalled: float  # the error of a plain model that recalls the neighbours, over that of one that cannot
    clusters: Ints  # of all the table's rows, which keep most neighbours together

    def share_together(self, codes: Ints) -> float:
        """The share of neighbours that a partition keeps in one group, beyond what chance would."""
        by_chance = np.sum((np.bincount(codes[codes >= 0]) / len(codes)) ** 2)
        together = (codes[self.rows] == codes[self.nearest]) & (codes[self.rows] >= 0)
        return float(np.mean(together) - by_chance) if can_split(codes) else 0.0

    def keeps_together(self, structure: Structure) -> bool:
        return self.share_together(structure.codes(self.table)) > _MOST

    def best_partition(self, others: Iterable[Structure]) -> Structure:
        """Of the `others`, and bands of the columns, the one that keeps most neighbours together."""
        bands = (
            grid(self.table.frame, (n,), cells) for n in self.columns for cells in (2 * BLOCKS, BLOCKS**2)
        )
        return max([*others, *bands], key=lambda each: self.share_together(each.codes(self.table)))


def close_neighbours(table: Table, sample: Table) -> Neighbours | None:
    """The rows' nearest neighbours in other units, if they are close and alike. `sample` is of the table."""
    values = {name: sample.frame[name].nunique() for name in table.inputs if is_number(sample.frame[name])}
    # With fewer values a column has no near ones, only equal ones.
    names = sorted((name for name in values if values[name] >= MANY_ROWS), key=lambda name: -values[name])
    if len(names := names[:MANY_ROWS]) < 2:
        return None
    table = table.take(_middle_band(table.frame[names[0]].to_numpy()))
    ranks = np.array([rank_shares(table.frame[name].to_numpy()) for name in names]).T
    asked = np.arange(min(_ASKED, len(table)))
    distances = np.where(table.units[asked, None] == table.units, np.inf, _squared_distances(ranks, asked))

    def likeness(distances: Floats) -> float:
        return correlation(table.residuals[asked], table.residuals[distances.argmin(axis=1)])

    # Backward elimination of each column that only blurs the clumps, as a measurement of the row itself does.
    kept, best = list(range(len(names))), likeness(distances)
    for place, column in enumerate(ranks.T.copy()):
        fewer = distances - np.square(column[asked, None] - column)
        if len(kept) > 2 and (found := likeness(fewer)) > best + _BETTER:
            distances, best = fewer, found
            kept.remove(place)
    if neighbour_correlation(table.residuals, asked, distances.argmin(axis=1)) < 2 * NOTICEABLE:
        return None
    points = ranks[:, kept]
    scattered = np.median(np.sort(_squared_distances(_scattered(points), asked))[:, [1, _CLUMP]], axis=0)
    crowding = float(np.sqrt(max(np.median(distances.min(axis=1)), 0) / (scattered[0] or np.inf)))
    if not 0 <= crowding < _CROWDED:
        return None
    errors = [
        _recall_error(d, table.residuals)
        for d in (distances, np.where(distances < scattered[1], np.inf, distances))
    ]
    clusters = _squared_distances(points, asked[: BLOCKS**2]).argmin(axis=0)
    columns = tuple(name for name in table.frame.columns if name in {names[place] for place in kept})
    return Neighbours(
        table, columns, asked, distances.argmin(axis=1), crowding, errors[0] / (errors[1] or 1), clusters
    )


def recalled_within(table: Table, columns: tuple[str, ...], blocks: Ints) -> float:
    """The error of a plain model that recalls the nearest rows, over that if they must be of other blocks."""
    rows = np.random.default_rng(0).permutation(len(table))
    points = np.array([rank_shares(table.frame[name].to_numpy()[rows]) for name in columns]).T
    asked = np.arange(min(_ASKED, len(rows)))
    distances = _squared_distances(points, asked)
    within, across = (
        _recall_error(np.where(codes[asked, None] == codes, np.inf, distances), table.residuals[rows])
        for codes in (table.units[rows], blocks[rows])
    )
    return within / (across or 1)


def _recall_error(distances: Floats, residuals: Floats) -> float:
    """The least error of predicting each residual from those of the k nearest rows, over a few k."""
    nearest, own = (
        residuals[np.argpartition(distances, range(2 * _CLUMP))[:, : 2 * _CLUMP]],
        residuals[: len(distances)],
    )
    guesses = (share * nearest[:, :k].mean(axis=1) for k in (1, 2, 4, 2 * _CLUMP) for share in (0, 0.5, 1))
    return min(float(np.abs(own - guess).mean()) for guess in guesses)


def _middle_band(values: Floats) -> Ints:
    """The rows nearest the median, in a random order. A sample would part each from its neighbours."""
    rows = np.arange(len(values))
    if len(rows) > _COMPARED:
        rows = np.argpartition(
            np.abs(values / 2 - np.nanmedian(values[sample_of(len(values))]) / 2), _COMPARED
        )
    return np.random.default_rng(0).permutation(np.sort(rows[:_COMPARED]))


def _scattered(ranks: Floats) -> Floats:
    """Independent rows with the same values and correlations, drawn from a Gaussian copula."""
    covariance = np.cov([normal_scores(column) for column in ranks.T])
    drawn = np.random.default_rng(0).multivariate_normal(np.zeros(len(covariance)), covariance, len(ranks))
    return np.take_along_axis(np.sort(ranks, axis=0), drawn.argsort(axis=0).argsort(axis=0), axis=0)


def _squared_distances(points: Floats, rows: Ints) -> Floats:
    """From some of the points to all, of shape (rows, points)."""
    lengths = np.square(points).sum(axis=1)
    return np.asarray(lengths[rows, None] + lengths - 2 * points[rows] @ points.T)
