"""Small forests that measure how much a split flatters, by scoring the same rows under a harder one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.folds import hold_out, make_folds
from deliverycli.data.ordering import ordered_by
from deliverycli.data.rows import Rows
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.forest import grow_forest
from deliverycli.profiling.clocks import COUNT, FILE_ORDER, Clock
from deliverycli.profiling.groups import Grouping, group_codes
from deliverycli.profiling.names import names_a_unit
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.sorts import order_within_sorts
from deliverycli.profiling.statistics import (
    codes_of,
    is_text,
    present,
    rank_scores,
    sample_of,
    share_explained,
    share_of_trend,
    standardised,
)
from deliverycli.protocol.candidates import Forest

# Ratios that the clean tables of audit_rates.py stay below. A kind's values may well all come again.
FLATTERS, KINDS_FLATTER = 1.15, 1.25

# These keep a probe to a fraction of a second.
_PROBE_ROWS, _MOST_INPUTS, _MOST_ROWS_IN_CLUSTER, _ROWS_IN_A_STRETCH = 6_000, 100, 100, 50
_FOREST = Forest(name="probe", model="forest", trees=16, min_leaf=1, features_per_split=25)
# As few rows are scored as will do: each is one less for a small group to be recognised by.
_SCORED_ROWS, _ONE_IN, _FEWEST_SCORED = 300, (4, 10), 15
_GROUP_FOLDS = 3
_FEWEST_UNITS = 4  # among later rows; fewer may simply be odd ones
# Random splits, to see how much their errors vary. A rare unlucky one, which lacks some level, takes more.
_DRAWS, _BEYOND_DOUBT = (6, 30), 7  # and the standard errors from which the first few will do
_SMOOTH = 0.6  # of what its values explain: where a curve explains more, a number is an amount
_STRETCHES, _BETWEEN_STRETCHES = 5, 15  # a chi-squared that chance passes once in 200 times
_PAST_SHARES = (0.4, 0.6, 0.8)
_NEGLIGIBLE = 0.05  # of the median's error: a smaller difference changes no conclusion
_LUCK = 0.8  # keeps false alarms near 1% on 100 to 400 rows
_STANDARD_ERRORS = 3  # a chance of about one in a thousand


@dataclass(frozen=True)
class Probe:
    """Training rows, and how the study holds rows out: by unit, or by `time`."""

    rows: Rows
    target: str
    inputs: list[str]
    time: str | None = None
    standard_errors: float = _STANDARD_ERRORS  # by which a difference must exceed chance

    def new_groups_ratio(self, grouping: Grouping, groups: pd.Series) -> float:
        """Error on rows whose group the model never saw, over error on the same rows when it did."""
        # New kinds are always harder; what counts there is whether the other inputs betray them.
        inputs = [name for name in self.inputs if name != grouping.name or grouping.is_entity]
        codes = group_codes(groups)
        kept = _whole_clusters(codes)
        if not inputs or len(kept) < 2 * _FEWEST_SCORED:
            return 1.0
        target = rank_scores(self.rows.frame[self.target].to_numpy()[kept])
        trend = share_of_trend(groups.iloc[kept], target)
        if not names_a_unit(grouping.name) and trend > _SMOOTH * max(share_explained(codes[kept], target), 0):
            return 1.0
        rows = self.rows
        if grouping.name == grouping.formula:  # A piece of a code, which a larger model knows by its traits.
            rows = Rows(rows.frame.assign(**{grouping.name: groups.array}), rows.units)
            inputs.append(grouping.name)
        sample = replace(self, rows=rows, inputs=inputs)._sample(
            kept, grouping.name if grouping.is_label else None
        )
        folds = _shuffled_places(codes[kept], seed=1) * _GROUP_FOLDS // 1
        seen, unseen = np.zeros((2, len(kept)))
        scored = np.zeros(len(kept), bool)
        for held in self._held_out(self.rows.take(kept)):
            scored |= held
            for fold in range(_GROUP_FOLDS):
                errors, is_new = sample.errors(~held & (folds != fold), held), folds[held] == fold
                unseen[held] += np.where(is_new, errors, 0)
                seen[held] += np.where(is_new, 0, errors / (_GROUP_FOLDS - 1))
        if np.count_nonzero(scored) < _FEWEST_SCORED:
            return 1.0
        unseen, seen = unseen[scored], seen[scored]
        return sample.ratio(float(unseen.mean()), float(seen.mean()), sample.variance(unseen - seen, scored))

    def _held_out(self, rows: Rows) -> Iterator[Bools]:
        """Parts that are set apart as the study's split does it, until enough rows are scored."""
        one_in = int(np.clip(len(rows) // _SCORED_ROWS, *_ONE_IN))
        if self.time:
            yield hold_out(rows, self.time, min(_ONE_IN))
        elif len(pd.unique(rows.units)) >= one_in:
            needed = -(-_SCORED_ROWS * one_in // len(rows))
            yield from (held for _, held in make_folds(rows, None, one_in)[:needed])

    def forward_ratio(self, moments: Floats) -> float:
        """Error on later rows for a model of earlier ones, over that for a model of as many random rows.

        It is the largest over several cuts between earlier and later, since a change may come at any time.
        """
        order = ordered_by(moments)[: len(present(moments))]
        kept = order[_whole_clusters(np.arange(len(order)) // _ROWS_IN_A_STRETCH)]
        sample, moments = self._sample(kept), moments[kept]
        if sample.is_alike_throughout():
            return 1.0
        return max(sample.later_ratio(moments <= cut) for cut in np.quantile(moments, _PAST_SHARES))

    def order_ratio(self, clock: Clock, moments: Floats) -> float:
        """The forward ratio; but 1 for a mere order, if a sort by the target or an input accounts for it."""
        ratio = self.forward_ratio(moments)
        if ratio <= FLATTERS or (clock != FILE_ORDER and clock.meaning != COUNT):
            return ratio
        order = ordered_by(moments)
        names = [self.target, *(name for name in self.inputs if name not in clock.columns)]
        if (places := order_within_sorts(self.rows.frame[names].iloc[order])) is None:
            return 1.0
        is_sorted = np.any(np.diff(places) <= 0)
        return min(ratio, self.forward_ratio(places[np.argsort(order)])) if is_sorted else ratio

    def _sample(self, kept: Ints, label: str | None = None) -> "_Sample":
        """A `label` is taken as a category: a larger model would tell its numbers apart in any order."""
        names = [self.inputs[place] for place in sample_of(len(self.inputs), _MOST_INPUTS)]
        frame = self.rows.frame[[*names, self.target]].iloc[kept]
        columns, levels = zip(*(_model_column(frame[name], name == label) for name in names), strict=True)
        target, units = standardised(frame[self.target].to_numpy()), pd.factorize(self.rows.units[kept])[0]
        return _Sample(np.array(columns).T, np.array(levels), target, units, self.standard_errors)


@dataclass(frozen=True)
class _Sample:
    matrix: Floats
    levels: Ints
    target: Floats
    units: Ints
    standard_errors: float

    def errors(self, fitted: Bools, scored: Bools) -> Floats:
        if not fitted.any() or not scored.any():
            return np.abs(self.target[scored])
        coded = code_columns(self.matrix[fitted], self.levels, self.target[fitted], _FOREST.bins, jobs=1)
        trees = grow_forest(coded, self.target[fitted], _FOREST, range(_FOREST.trees))
        return np.abs(trees.predict(self.matrix[scored], jobs=1) - self.target[scored])

    def is_alike_throughout(self) -> bool:
        """Whether no input, target, error or slope differs between stretches of the rows, or runs on.

        Nothing can then make later rows harder, which spares the forests in most tables.
        """
        target, matrix = rank_scores(self.target), self.matrix.copy()
        for place in np.flatnonzero(self.levels):
            # A level's mean in the first half, so that a change in it shows as one of slope.
            codes, half = matrix[:, place].astype(np.int64), len(target) // 2
            sums, sizes = (
                np.bincount(codes[:half], each, self.levels[place]) for each in (target[:half], None)
            )
            matrix[:, place] = (sums / (sizes + _ROWS_IN_A_STRETCH))[codes]
        inputs = np.clip(standardised(matrix), -_STANDARD_ERRORS, _STANDARD_ERRORS)
        left = unexplained_by(list(inputs.T), target)
        table = standardised(np.column_stack([target, left, np.abs(left), inputs, inputs * left[:, None]]))
        stretches = np.array_split(table, min(_STRETCHES, len(table)))
        between = np.sum([part.sum(axis=0) ** 2 / len(part) for part in stretches], axis=0)
        running_on = np.sum(table[1:, :2] * table[:-1, :2], axis=0) / np.sqrt(len(table))
        return bool(between.max() < _BETWEEN_STRETCHES and running_on.max() < _STANDARD_ERRORS)

    def later_ratio(self, past: Bools) -> float:
        """Error after the past, over that of random splits of the same size, which show what chance does."""
        if np.count_nonzero(~past) < _FEWEST_SCORED or len(np.unique(self.units[~past])) < _FEWEST_UNITS:
            return 1.0
        later = self.errors(past, ~past)
        mixed, means = np.full((max(_DRAWS), len(past)), np.nan), []
        for draw, errors in enumerate(mixed, 1):
            held = _shuffled_places(self.units, seed=1 + draw) >= min(past.mean(), self._last_place)
            errors[held] = self.errors(~held, held)
            means.append(errors[held].mean())
            # Later rows may be harder only for a model of the past, or noisier and so harder for any.
            easier = min(_mean_of_known(mixed[:draw, ~past]), float(np.mean(means)))
            # Usually nothing is amiss, and one draw shows it.
            if later.mean() <= (1 + _NEGLIGIBLE) * easier:
                return 1.0
            if draw in _DRAWS:
                variance = float(np.var(means, ddof=1)) + self.variance(later, ~past)
                ratio = self.ratio(float(later.mean()), easier, variance)
                if ratio == 1 or later.mean() - easier > _BEYOND_DOUBT * np.sqrt(variance):
                    break
        return ratio

    @property
    def _last_place(self) -> float:
        """Of a unit in a random order, so that some row is held out."""
        return float(self.units.max() / (self.units.max() + 1))

    def variance(self, errors: Floats, scored: Bools) -> float:
        """Of their mean. The rows of one unit err together."""
        return float(np.sum(np.bincount(self.units[scored], errors - errors.mean()) ** 2)) / len(errors) ** 2

    def ratio(self, harder: float, easier: float, variance: float) -> float:
        """Of two mean errors; 1 where their difference is slight, or could be chance."""
        # A forest of few units can be unlucky in them, however many rows it is scored on.
        variance += _LUCK * easier**2 / (self.units.max() + 1)
        slight = _NEGLIGIBLE * float(np.mean(np.abs(self.target - np.median(self.target))))
        if harder - easier <= max(slight, self.standard_errors * np.sqrt(variance)):
            return 1.0
        return harder / max(easier, slight)


def _mean_of_known(errors: Floats) -> float:
    known = present(errors.ravel())
    return float(known.mean()) if len(known) >= _FEWEST_SCORED else np.inf


def _model_column(column: pd.Series, is_label: bool) -> tuple[Floats, int]:
    """Values without gaps, and the number of levels: 0 for a number."""
    if is_label or is_text(column):
        codes = codes_of(column) + 1
        return codes.astype(np.float64), int(codes.max()) + 1
    values = numbers_of(column)
    return np.where(np.isnan(values), present(values).min(initial=0) - 1, values), 0


def _shuffled_places(labels: Ints, seed: int) -> Floats:
    """For each row, its label's place from 0 to 1 in a random order of the labels."""
    codes, distinct = pd.factorize(labels)
    return np.asarray(np.random.default_rng(seed).permutation(len(distinct))[codes] / len(distinct))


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
