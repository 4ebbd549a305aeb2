"""Small forests that measure how much a split flatters, by scoring the same rows under a harder one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.forest import grow_forest
from deliverycli.profiling.names import names_a_trait
from deliverycli.profiling.statistics import (
    codes_of,
    is_date,
    is_text,
    is_time_of_day,
    numbers_of,
    present,
    sample_of,
    standardised,
)
from deliverycli.protocol.candidates import Forest

FEWEST_GROUPS = 20  # with fewer values, ordinary features would pass for groups
FEWEST_NAMED_GROUPS = 6  # a name like an id's is evidence too
GROUPS_FLATTER, TIME_FLATTERS = 1.5, 1.25  # ratios that the clean tables of audit_rates.py stay below

# These keep a probe to a fraction of a second.
_PROBE_ROWS, _MOST_INPUTS, _MOST_ROWS_IN_CLUSTER, _ROWS_IN_A_STRETCH = 6_000, 100, 100, 50
_FOREST = Forest(name="probe", model="forest", trees=12, features_per_split=25)
# As few rows are scored as will do: each is one less for a small group to be recognised by.
_SCORED_ROWS, _SCORED_SHARE, _FEWEST_SCORED = 300, (0.1, 0.25), 15
_GROUP_FOLDS = 3
_PAST_SHARES = (0.4, 0.6, 0.8)
_HEAP_SHARE, _HEAP_TIMES = 0.05, 20  # of the rows, and of the middle group's size
_NEGLIGIBLE = 0.05  # of the median's error: a smaller difference changes no conclusion
_STANDARD_ERRORS = 3  # a chance of about one in a thousand


def dates_the_rows(name: str, column: pd.Series) -> bool:
    """Whether a column can say when each row arose: a date, but neither a time of day nor a birth date."""
    if not is_date(column) or names_a_trait(name) or column.count() < max(2, len(column) / 2):
        return False
    return bool(column.max() > column.min()) and not is_time_of_day(column)


def held_out(rows: Rows, time: str | None, share: float) -> Bools:
    """About that share of the rows, set apart as a study's split does it: the latest, or whole units."""
    if time is None:
        return np.asarray(_shuffled_places(rows.units, seed=2) < share)
    moments = numbers_of(rows.frame[time])
    return np.asarray(moments > np.quantile(moments, 1 - share))


@dataclass(frozen=True)
class Probe:
    """Training rows, and how the study holds rows out: by unit, or by `time`."""

    rows: Rows
    target: str
    inputs: list[str]
    time: str | None = None

    def new_groups_ratio(self, groups: pd.Series) -> float:
        """Error on rows whose group the model never saw, over error on the same rows when it did."""
        codes = _without_heaps(codes_of(groups))
        kept = _whole_clusters(codes)
        if len(kept) < 2 * _FEWEST_SCORED:
            return 1.0
        share = max(_SCORED_SHARE) if self.time else np.clip(_SCORED_ROWS / len(kept), *_SCORED_SHARE)
        sample, held = self._sample(kept), held_out(self.rows.take(kept), self.time, share)
        folds = _shuffled_places(codes[kept], seed=1) * _GROUP_FOLDS // 1
        if min(np.count_nonzero(held), np.count_nonzero(~held)) < _FEWEST_SCORED:
            return 1.0
        seen, unseen = np.zeros((2, np.count_nonzero(held)))
        for fold in range(_GROUP_FOLDS):
            errors = sample.errors(~held & (folds != fold), held)
            is_new = folds[held] == fold
            unseen[is_new] = errors[is_new]
            seen[~is_new] += errors[~is_new] / (_GROUP_FOLDS - 1)
        return sample.ratio(unseen, seen)

    def forward_ratio(self, moments: Floats) -> float:
        """Error on later rows for a model of earlier ones, over that for a model of as many random rows.

        It is the largest over several cuts between earlier and later, since a change may come at any time.
        """
        order = np.argsort(moments, kind="stable")[: len(present(moments))]
        kept = order[_whole_clusters(np.arange(len(order)) // _ROWS_IN_A_STRETCH)]
        sample, moments = self._sample(kept), moments[kept]
        places = _shuffled_places(self.rows.units[kept], seed=2)
        ratios = [1.0]
        for cut in np.quantile(moments, _PAST_SHARES):
            past = moments <= cut
            random = places < past.mean()
            if np.count_nonzero(scored := ~past & ~random) >= _FEWEST_SCORED:
                ratios.append(sample.ratio(sample.errors(past, scored), sample.errors(random, scored)))
        return max(ratios)

    def _sample(self, kept: Ints) -> "_Sample":
        names = [self.inputs[place] for place in sample_of(len(self.inputs), _MOST_INPUTS)]
        frame = self.rows.frame[[*names, self.target]].iloc[kept]
        columns, levels = zip(*(_model_column(frame[name]) for name in names), strict=True)
        return _Sample(np.array(columns).T, np.array(levels), standardised(frame[self.target].to_numpy()))


@dataclass(frozen=True)
class _Sample:
    matrix: Floats
    levels: Ints
    target: Floats

    def errors(self, fitted: Bools, scored: Bools) -> Floats:
        if not fitted.any():
            return np.abs(self.target[scored])
        coded = code_columns(self.matrix[fitted], self.levels, self.target[fitted], _FOREST.bins, jobs=1)
        trees = grow_forest(coded, self.target[fitted], _FOREST, range(_FOREST.trees))
        return np.abs(trees.predict(self.matrix[scored], jobs=1) - self.target[scored])

    def ratio(self, harder: Floats, easier: Floats) -> float:
        """Of the mean errors; 1 where their difference is slight, or could be chance."""
        extra = harder - easier
        slight = _NEGLIGIBLE * np.mean(np.abs(self.target - np.median(self.target)))
        if extra.mean() <= max(slight, _STANDARD_ERRORS * extra.std() / np.sqrt(len(extra))):
            return 1.0
        return float(harder.mean() / max(easier.mean(), slight))


def _model_column(column: pd.Series) -> tuple[Floats, int]:
    """Values without gaps, and the number of levels: 0 for a number."""
    if is_text(column):
        codes = codes_of(column) + 1
        return codes.astype(np.float64), int(codes.max()) + 1
    values = numbers_of(column)
    return np.where(np.isnan(values), present(values).min(initial=0) - 1, values), 0


def _shuffled_places(labels: Ints, seed: int) -> Floats:
    """For each row, its label's place from 0 to 1 in a random order of the labels."""
    codes, distinct = pd.factorize(labels)
    return np.asarray(np.random.default_rng(seed).permutation(len(distinct))[codes] / len(distinct))


def _without_heaps(codes: Ints) -> Ints:
    """A value far commoner than the others, such as 0 or "guest", is a kind of row, and no group."""
    sizes = np.bincount(codes + 1)
    limit = max(_HEAP_SHARE * len(codes), _HEAP_TIMES * np.median(sizes))
    return np.where(sizes[codes + 1] > limit, -1, codes)


def _whole_clusters(codes: Ints) -> Ints:
    """About _PROBE_ROWS rows, drawn by cluster: a sample of single rows would part each from its like."""
    rows = np.flatnonzero(codes >= 0)
    if len(rows) <= _PROBE_ROWS:
        return rows
    generator = np.random.default_rng(3)
    sizes = np.bincount(codes[rows])
    wanted = np.minimum(sizes, max(_MOST_ROWS_IN_CLUSTER, _PROBE_ROWS // len(sizes)))
    order = generator.permutation(len(sizes))
    wanted[order[np.cumsum(wanted[order]) > _PROBE_ROWS]] = 0
    return rows[generator.random(len(rows)) < (wanted / np.maximum(sizes, 1))[codes[rows]]]
