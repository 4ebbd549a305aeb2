"""The training rows as the checks see them, and what an additive model leaves of their target."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import numbers_of
from deliverycli.profiling.statistics import (
    SAMPLE_ROWS,
    codes_of,
    is_text,
    level_means,
    linear_spline,
    normal_scores,
    rank_shares,
    sample_of,
    share_explained,
)
from deliverycli.stats import gram_matrix

MOST_INPUTS = 40  # that a model or a search uses, which keeps wide files quick
MANY_ROWS = 20  # for each value of a column: enough to learn its level, as of a kind or a series

_RUN = 50  # rows that a sample takes together, so that neighbours in the file stay neighbours
_PIECES = 5  # of each input's curve: enough for a bend or a peak, and too few to follow groups


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """Every column, listed or not, in the file's order or in that of time."""
    target: str
    inputs: list[str]
    units: Ints
    """Rows with the same number are held out together."""
    time: str | None = None
    positions: Ints | None = None
    """Where the rows stand in their file, if they come from one."""
    series: tuple[str, ...] = ()
    """The columns that name a series."""

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Ints | Bools) -> "Table":
        positions = None if self.positions is None else self.positions[rows]
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, units=self.units[rows], positions=positions)

    def sampled(self, clusters: Ints | None = None) -> Ints:
        """The positions of about SAMPLE_ROWS rows, drawn as whole clusters: by default, short runs."""
        if len(self) <= SAMPLE_ROWS:
            return np.arange(len(self))
        clusters = np.arange(len(self)) // _RUN if clusters is None else clusters + 1
        draws = np.random.default_rng(0).random(clusters.max() + 1)
        return np.sort(np.argpartition(draws[clusters], SAMPLE_ROWS)[:SAMPLE_ROWS])

    @cached_property
    def observed(self) -> Floats:
        return self.frame[self.target].to_numpy()

    @cached_property
    def scores(self) -> Floats:
        """The target's normal scores, in which a long tail sways nothing."""
        return normal_scores(self.observed)

    def by_association(self, names: list[str]) -> list[str]:
        """The columns by the share of the target's variance that each explains alone, the largest first."""
        rows = sample_of(
            len(self), SAMPLE_ROWS * MOST_INPUTS // max(len(names), MOST_INPUTS) + _RUN * _PIECES
        )

        def share(column: pd.Series) -> float:
            bands = codes_of(column) if is_text(column) else rank_shares(numbers_of(column)) * 2 * _PIECES
            return share_explained(bands.astype(np.int64), self.scores[rows])

        frame = self.frame.iloc[rows]
        shares = {name: share(frame[name]) for name in names}
        return sorted(names, key=lambda name: -shares[name])

    @cached_property
    def residuals(self) -> Floats:
        return self.scores - sum(self.effects.values())

    @property
    def medians(self) -> Floats:
        """The additive model's fit of each row, in the target's unit."""
        return np.interp(self.scores - self.residuals, np.sort(self.scores), np.sort(self.observed))

    @cached_property
    def effects(self) -> dict[str, Floats]:
        """Each input's part of an additive model of the scores: a linear spline, or its levels' means."""
        levels = {name: codes_of(self.frame[name]) for name in self.inputs if is_text(self.frame[name])}
        numbers = {name: numbers_of(self.frame[name]) for name in self.inputs if name not in levels}
        pieces = int(np.clip(len(self) // (MANY_ROWS * max(len(numbers), 1)), 1, _PIECES))
        bases = [
            np.column_stack([linear_spline(rank_shares(values), pieces), np.isnan(values)])
            for values in numbers.values()
        ]
        terms = np.hstack([np.zeros((len(self), 0)), *bases])
        terms -= terms.mean(axis=0)
        solver = np.linalg.inv(gram_matrix(terms, penalty=1 / len(self))) / len(self)
        effects = {name: np.zeros(len(self)) for name in levels}
        for _ in range(2):  # backfitting
            slopes = solver @ (terms.T @ (self.scores - sum(effects.values())))
            left = self.scores - terms @ slopes - sum(effects.values())
            for name, codes in levels.items():
                left += effects[name]
                effects[name] = level_means(codes, left, shrinkage=1)
                left -= effects[name]
        curves = (terms * slopes).reshape(len(self), len(numbers), pieces + 2).sum(axis=2)
        return effects | dict(zip(numbers, curves.T, strict=True))
