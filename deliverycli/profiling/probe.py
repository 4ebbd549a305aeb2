"""Measures with a small forest how much harder another use is than the one that the split tests.

Each comparison scores the same rows twice, so that their own difficulty cancels.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import numbers_of
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.profiling.statistics import codes_of, is_text, present, rank_shares
from deliverycli.profiling.table import Table
from deliverycli.protocol.candidates import Forest

_FOREST = Forest(name="probe", model="forest", trees=24)
_FOLDS = 4
_SCORED_ROWS = 600  # enough to give a ratio of errors to about 5%
_NEGLIGIBLE = 0.05  # of the median's error: a smaller difference changes no conclusion
_STANDARD_ERRORS = 2  # fewer than the screen's, since only a few suspects are probed
_WILD = 0.005  # of the targets at each end, which are clipped so that no single row decides


@dataclass(frozen=True)
class Comparison:
    """Mean absolute errors of the same rows, in the target's unit."""

    tested: float  # in the use that the split tests
    other: float
    blind: float  # of the median
    chance: float  # a difference up to this is negligible, or could be luck

    @property
    def is_clear(self) -> bool:
        return self.other - self.tested > self.chance

    def with_recall(self, share: float) -> "Comparison":
        """For a model that cuts the other error to this share by recalling neighbours, as a kernel does."""
        return replace(self, tested=min(self.tested, share * self.other))

    @property
    def ratio(self) -> float:
        return self.other / max(self.tested, _NEGLIGIBLE * self.blind) if self.is_clear else 1.0

    @property
    def gain(self) -> float:
        """The difference, as a share of the median's error."""
        return (self.other - self.tested) / self.blind if self.is_clear else 0.0


@dataclass(frozen=True)
class Probe:
    table: Table
    label: Ints | None = None
    """A further input, taken as a category: a larger model would tell those groups apart in any spelling."""
    must_be_median: bool = False
    _known_errors: dict[tuple[str, ...], Floats] = field(default_factory=dict)

    def new_groups(self, codes: Ints) -> Comparison:
        """The error on rows whose group the forest has met, and on the same rows when it has not."""
        folds = _random_folds(codes, seed=1)
        seen, unseen = np.zeros((2, len(codes)))
        for held in self._held_out():
            errors = np.array([self._errors(~held & (folds != fold), held) for fold in range(_FOLDS)])
            own = errors[folds[held], np.arange(errors.shape[1])]
            seen[held] = (errors.sum(axis=0) - own) / (_FOLDS - 1)
            # A row that has no group, or a new one in any case, is no harder than the split makes it.
            unseen[held] = np.where((codes[held] >= 0) & np.isin(codes[held], codes[~held]), own, seen[held])
        return self._compared(seen, unseen, self._scored)

    def later_rows(self, moments: Floats) -> Comparison:
        """The error on the later half of the rows under random folds, and from earlier rows alone."""
        shares = np.where(np.isnan(moments), 0, rank_shares(moments))
        random, forward = np.zeros((2, len(moments)))
        later = shares > 0.5
        for start in (0.5, 0.75):
            held = (shares > start) & (shares <= start + 0.25)
            forward[held] = self._errors(shares <= start, held)
        folds = _random_folds(self.table.units, seed=0)
        for fold in range(_FOLDS):
            held = later & (folds == fold)
            random[held] = self._errors(folds != fold, held)
        return self._compared(random, forward, later)

    def further_ahead(self) -> Comparison:
        """The error on the latest fifth of the rows from the two fifths before it, and from the first two."""
        shares = rank_shares(numbers_of(self.table.frame[self.table.time]))
        near, far = np.zeros((2, len(shares)))
        latest = shares > 0.8
        near[latest] = self._errors((shares > 0.4) & ~latest, latest)
        far[latest] = self._errors(shares <= 0.4, latest)
        return self._compared(near, far, latest)

    def without(self, names: tuple[str, ...]) -> Comparison:
        """The error with every input, and without these."""
        return self._compared(self._errors_without(()), self._errors_without(names), self._scored)

    def share_of_total(self) -> float:
        """The sum of predicted medians over that of the targets; 1 unless two models clearly miss it.

        The nearer counts: a forest flattens a steep effect, and an additive model misses an interaction.
        """
        forest, observed = np.zeros(len(self.table)), self._observed
        for held in self._held_out():
            forest[held] = self._predicted(~held, held)
        additive = self.table.medians.clip(observed.min(), observed.max())
        shares = []
        for predicted, rows in ((forest, self._scored), (additive, slice(None))):
            misses = (predicted - observed)[rows]
            is_clear = abs(misses.mean()) > _STANDARD_ERRORS * misses.std() / np.sqrt(len(misses))
            shares.append(1 + misses.sum() / observed[rows].sum() if is_clear and observed[rows].any() else 1)
        return float(min(shares, key=lambda share: abs(share - 1)))

    def importances(self, without: Collection[str] = ()) -> tuple[dict[str, float], float]:
        """Each input's permutation importance, and the forest's error, as shares of the median's error."""
        places, held = self._places(without), next(self._held_out())
        trees = self._fit(~held, places) if places and held.any() else None
        if trees is None:
            return {}, 1.0
        rows = np.flatnonzero(held)[:_SCORED_ROWS]
        copies = np.tile(self._matrix[rows][:, places], (len(places) + 1, 1, 1))
        for place, copy in enumerate(copies[1:]):
            copy[:, place] = np.random.default_rng(0).permutation(copy[:, place])
        predicted = self._predict(trees, copies.reshape(-1, len(places))).reshape(len(copies), -1)
        plain, *shuffled = np.abs(predicted - self._observed[rows]).mean(axis=1) / self._blind(rows)
        return {self.table.inputs[p]: error - plain for p, error in zip(places, shuffled, strict=True)}, plain

    def _held_out(self) -> Iterator[Bools]:
        """Rows that are set apart as the study's split does it, until enough are scored."""
        if self.table.time:
            yield rank_shares(numbers_of(self.table.frame[self.table.time])) > 1 - 1 / _FOLDS
        else:
            folds = _random_folds(self.table.units, seed=0)
            yield from (folds == fold for fold in range(min(_FOLDS, -(-_SCORED_ROWS * _FOLDS // len(folds)))))

    @cached_property
    def _scored(self) -> Bools:
        return np.any(list(self._held_out()), axis=0)

    def _errors_without(self, names: tuple[str, ...]) -> Floats:
        if names not in self._known_errors:
            errors = np.zeros(len(self.table))
            for held in self._held_out():
                errors[held] = self._errors(~held, held, names)
            self._known_errors[names] = errors
        return self._known_errors[names]

    def _errors(self, fitted: Bools, scored: Bools, without: Collection[str] = ()) -> Floats:
        return np.abs(self._predicted(fitted, scored, without) - self._observed[scored])

    def _predicted(self, fitted: Bools, scored: Bools, without: Collection[str] = ()) -> Floats:
        places = self._places(without)
        trees = self._fit(fitted, places) if places and scored.any() else None
        if not trees:
            return np.full(np.count_nonzero(scored), self._centre)
        return self._predict(trees, self._matrix[scored][:, places])

    def _places(self, without: Collection[str]) -> list[int]:
        kept = [place for place, name in enumerate(self.table.inputs) if name not in without]
        return kept if self.label is None else [*kept, len(self.table.inputs)]

    def _fit(self, rows: Bools, places: list[int]) -> Trees | None:
        if not rows.any():
            return None
        scores = self._learned[rows]
        coded = code_columns(
            self._matrix[rows][:, places], self._levels[places], scores, _FOREST.bins, jobs=1
        )
        return grow_forest(coded, scores, _FOREST, range(_FOREST.trees))

    def _predict(self, trees: Trees, matrix: Floats) -> Floats:
        return np.interp(trees.predict(matrix, jobs=1), *self._quantiles)

    @cached_property
    def _quantiles(self) -> tuple[Floats, Floats]:
        return np.sort(self._learned), np.sort(self._observed)

    @cached_property
    def _aims_at_mean(self) -> bool:
        """Where most targets are one value, as claims are 0, the median hardly moves with any input."""
        return not self.must_be_median and bool(np.mean(self._observed == np.median(self._observed)) > 0.5)

    @cached_property
    def _learned(self) -> Floats:
        """What the forest averages: as a rule the target's normal scores, whose mean is near its median."""
        return self._observed if self._aims_at_mean else self.table.scores

    @cached_property
    def _centre(self) -> float:
        return float((np.mean if self._aims_at_mean else np.median)(self._observed))

    @cached_property
    def _observed(self) -> Floats:
        observed = self.table.observed
        # Where most rows have no amount at all, the largest of the others are no wilder for that.
        wild = _WILD * np.mean(observed != 0)
        return np.clip(observed, *np.quantile(observed, [wild, 1 - wild]))

    @cached_property
    def _columns(self) -> list[tuple[Floats, int]]:
        """Each input without missing values, and its number of levels: 0 for a number."""
        inputs = [self.table.frame[name] for name in self.table.inputs]
        label = [] if self.label is None else [pd.Series(self.label, dtype="category")]
        return [_encoded(column) for column in inputs + label]

    @cached_property
    def _matrix(self) -> Floats:
        return np.array([values for values, _ in self._columns]).T

    @cached_property
    def _levels(self) -> Ints:
        return np.array([levels for _, levels in self._columns])

    def _blind(self, rows: Bools | Ints) -> float:
        return float(np.abs(self._observed[rows] - self._centre).mean()) or 1.0

    def _compared(self, tested: Floats, other: Floats, scored: Bools) -> Comparison:
        if not scored.any():
            return Comparison(0.0, 0.0, 1.0, chance=1.0)
        blind = self._blind(scored)
        losses = (other - tested)[scored] / blind
        # The rows of one unit err together.
        by_unit = np.bincount(pd.factorize(self.table.units[scored])[0], losses - losses.mean())
        chance = max(_NEGLIGIBLE, _STANDARD_ERRORS * float(np.linalg.norm(by_unit)) / len(losses))
        return Comparison(float(tested[scored].mean()), float(other[scored].mean()), blind, chance * blind)


def _encoded(column: pd.Series) -> tuple[Floats, int]:
    """The values for the forest, with missing ones lowest, and the count of levels (0 for a number)."""
    if is_text(column):
        codes = codes_of(column) + 1
        return codes.astype(np.float64), int(codes.max()) + 1
    values = numbers_of(column)
    return np.where(np.isnan(values), present(values).min(initial=0) - 1, values), 0


def _random_folds(labels: Ints, seed: int) -> Ints:
    """Each row's fold, which is that of all rows with its label."""
    codes, distinct = pd.factorize(labels)
    return np.asarray(np.random.default_rng(seed).permutation(len(distinct))[codes] % _FOLDS)
