"""The groups and orders that a split ignores, each with the ratio by which it flatters.

The audit stops at these, so `init` asks the same of its own draft.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.profiling.clocks import COUNT, FILE_ORDER, PERIOD, YEAR, Clock, number_in, possible_clocks
from deliverycli.profiling.groups import FEWEST_GROUPS, FIRST_ROWS, Grouping, possible_groups
from deliverycli.profiling.meters import drifts, keeps_time, orders_the_groups, ticks_evenly, wanders
from deliverycli.profiling.names import (
    names_a_code,
    names_a_period,
    names_a_trait,
    names_a_unit,
    names_an_amount,
)
from deliverycli.profiling.probes import FLATTERS, KINDS_FLATTER, Probe
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    codes_of,
    complete_numbers,
    is_number,
    is_text,
    rank_scores,
    sample_of,
    share_explained,
    share_of_trend,
)

# The ratios that stop a study lie above those at which `init` first acts, which sees fewer rows.
STOPS, KINDS_STOP = 1.3, 2.0
_PARTS_OF_A_YEAR = (4, 12)  # words beside the numbers in the labels of seasons, and of months
_MOST_PROBED = 3  # columns for each check, since each costs several forests
_MOST_METERS = 100  # inputs, which bounds the time on wide files
_ROWS_IN_A_PERIOD = 2  # on average; fewer are copies, or single rows
_LEAST_SHARE = (0.05, 0.6)  # of variance: less flatters little; more is worth a probe however few the repeats
_STANDARD_ERRORS = 3  # a chance of about one in a thousand


@dataclass(frozen=True)
class Dependence:
    probe: Probe
    columns: pd.DataFrame  # of the probe's rows: all that could be a group or a time
    positions: Ints | None  # of those rows in their file, if they come from one
    amounts: Collection[str]  # columns with a unit of measure
    share: float  # of all rows, that these are
    id: str | None  # which the probe's rows have too

    def groups(self) -> dict[Grouping, float]:
        """The likeliest first."""
        ratios = {
            found: self.probe.new_groups_ratio(found, found.labels(self._with_id))
            for found in self._suspects()
        }
        return {
            found: ratio
            for found, ratio in ratios.items()
            if ratio > (FLATTERS if found.is_entity else KINDS_FLATTER)
        }

    def orders(self) -> dict[Clock, float]:
        """Each that was tried. The file's comes last, so that a column which tells the same is named."""
        clocks = possible_clocks(self._first_rows.drop(columns=[*self.amounts], errors="ignore"))
        orders = {clock: clock.moments(self.columns) for clock in clocks[:_MOST_PROBED]}
        named = {name for clock in orders for name in clock.columns}
        unmarked = (clock for clock in self._meters() if clock.columns[0] not in named)
        for clock in [*islice(unmarked, 1), *self.periods, *islice(self._labels(), 1)]:
            orders[clock] = clock.moments(self.probe.rows.frame)
        orders |= self._ids()
        if self.positions is not None:
            orders[FILE_ORDER] = self.positions.astype(np.float64)
        return {clock: self.probe.order_ratio(clock, moments) for clock, moments in orders.items()}

    def _meters(self) -> Iterator[Clock]:
        """Inputs that nothing marks as a time, but that the target wanders along as it does through time."""
        rows = sample_of(len(self.columns))
        for name in self.probe.inputs[:_MOST_METERS]:
            column = self.probe.rows.frame[name].iloc[rows]
            if name not in self.columns or not is_number(column):
                continue
            is_other = (
                name in self.amounts or names_a_code(name) or names_a_trait(name) or names_an_amount(name)
            )
            if ticks_evenly(column) and wanders(column.to_numpy(), self._residuals):
                yield Clock((name,), None, "a meter", False)
            elif not is_other and keeps_time(column.to_numpy(), self._residuals, is_marked=False):
                yield Clock((name,), None, PERIOD, False)

    def _labels(self) -> Iterator[Clock]:
        """Periods that were read as text, such as `Week 17` or a foreign month with its year."""
        frame = self.probe.rows.frame.iloc[:, :_MOST_METERS].iloc[sample_of(len(self.columns))]
        for name in frame.columns:
            if name == self.id or not is_text(frame[name]) or names_a_trait(name):
                continue
            levels = pd.Series(frame[name].dropna().unique(), dtype=str)
            words = levels.str.replace(r"\d+", "", regex=True).unique()
            if len(levels) < FEWEST_GROUPS or len(words) > max(_PARTS_OF_A_YEAR) or _are_numbers(levels):
                continue
            clock = number_in(frame[name], PERIOD)
            along = clock.moments(frame), self._residuals
            is_named = names_a_period(f"{name} {words[0]}")  # since Floor 17 drifts as Week 17 does
            is_dated = clock.meaning == YEAR and (is_named or len(words) in _PARTS_OF_A_YEAR)
            if is_dated or (is_named and drifts(*along)) or keeps_time(*along, is_marked=True):
                yield clock

    @cached_property
    def periods(self) -> list[Clock]:
        """Under a split by groups, inputs that may say when each group arose, as a day's cosine does."""
        rows = sample_of(len(self.columns))
        groups = pd.factorize(self.probe.rows.units[rows])[0]
        if len(rows) < _ROWS_IN_A_PERIOD * (groups.max() + 1):
            return []
        names = [name for name in self.probe.inputs[:_MOST_METERS] if name in self.columns]
        found = (n for n in names if orders_the_groups(self.columns[n].iloc[rows], groups, self._residuals))
        return [Clock((name,), None, PERIOD, False) for name in islice(found, _MOST_PROBED)]

    def _ids(self) -> dict[Clock, Floats]:
        """If they tell more than the file's order. Ids are given out in turn, which a shuffle keeps."""
        if not self.id:
            return {}
        rows = sample_of(len(self.columns))
        ids = self.probe.rows.frame[self.id].iloc[rows].astype(str)
        numbers = (clock := number_in(ids, COUNT)).moments(ids.to_frame())
        if self.positions is not None and (np.diff(numbers[np.argsort(self.positions[rows])]) > 0).all():
            return {}
        if share_of_trend(pd.Series(numbers), self._residuals) < min(_LEAST_SHARE):
            return {}
        return {
            clock._replace(formula=None) if _are_numbers(ids) else clock: clock.moments(self.probe.rows.frame)
        }

    def _suspects(self) -> list[Grouping]:
        """The likeliest groups among those that are named like an id, or within which the target is alike."""
        ids = self._with_id.drop(columns=self.columns.columns).loc[self._first_rows.index]
        groupings = possible_groups(self._first_rows, ids, self.amounts, self.share)
        suspects = (found for found in groupings if names_a_unit(found.name) or self._is_alike_within(found))
        return list(islice(suspects, _MOST_PROBED))

    def _is_alike_within(self, grouping: Grouping) -> bool:
        column = grouping.labels(self._with_id).iloc[sample_of(len(self.columns))]
        codes = codes_of(column)
        repeats = max(np.count_nonzero(codes >= 0) - codes.max() - 1, 1)
        least = np.clip(
            _STANDARD_ERRORS * np.sqrt(2 * (codes.max() + 1) / repeats / len(codes)), *_LEAST_SHARE
        )
        # Strong features can drown the groups' levels, and the groups' own traits can explain them away.
        own = share_explained(codes, self._target) - share_of_trend(column, self._target)
        return bool(max(own, share_explained(codes, self._residuals)) >= least)

    @cached_property
    def _with_id(self) -> pd.DataFrame:
        """Unless that is a plain number, whose pieces tell no more than its order does."""
        if not self.id or (ids := self.probe.rows.frame[self.id]).iloc[:FIRST_ROWS].str.isdigit().all():
            return self.columns
        return self.columns.assign(**{self.id: ids})

    @cached_property
    def _first_rows(self) -> pd.DataFrame:
        order = np.arange(len(self.columns)) if self.positions is None else np.argsort(self.positions)
        return self.columns.iloc[order[:FIRST_ROWS]]

    @cached_property
    def _target(self) -> Floats:
        target = self.probe.rows.frame[self.probe.target].to_numpy()
        return rank_scores(target[sample_of(len(target))])

    @cached_property
    def _residuals(self) -> Floats:
        sample = self.probe.rows.frame[self.probe.inputs].iloc[sample_of(len(self.columns))]
        return unexplained_by(complete_numbers(sample), self._target)


def stops(grouping: Grouping, ratio: float) -> bool:
    return ratio > (STOPS if grouping.is_entity else KINDS_STOP)


def _are_numbers(labels: pd.Series) -> bool:
    return not pd.to_numeric(labels, errors="coerce").hasnans
