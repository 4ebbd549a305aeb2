"""Tries harder splits than the draft has, by a group or along an order, and takes one that a model feels.

Each is judged on rows that every split still in question would train on, so no held-out row has a say.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.rows import Rows
from deliverycli.data.survey import Survey
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.roles import LEARNABLE_REPEATS, propose_group
from deliverycli.drafting.split import TRAIN_PERCENT
from deliverycli.drafting.times import doubtful_clocks, follow
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.expressions.syntax import in_formula
from deliverycli.profiling.clocks import FILE_ORDER, Clock
from deliverycli.profiling.groups import (
    FIRST_ROWS,
    Grouping,
    can_group,
    lies_together,
    possible_groups,
    with_noisy_traits,
)
from deliverycli.profiling.names import names_an_entity
from deliverycli.profiling.probes import FLATTERS, KINDS_FLATTER, Probe
from deliverycli.profiling.statistics import FEWEST_ROWS, codes_of, follows, present

_MOST_GROUPS, _MOST_CLOCKS = 2, 2  # each costs several forests, and two fifths of the rows
# Standard errors. The audit asks for more, since a stop costs more; and every file has an order to try.
_FOR_A_GROUP, _FOR_AN_ORDER = 2, 2.5
_ENOUGH, _PLENTY = 60, 400  # rows that a first choice must leave; and a second, so as not to blur the first
_WORTH_THE_TIME = 1.3  # a group that displaces a date gives up that protection


@dataclass(frozen=True)
class _ByGroup:
    grouping: Grouping
    draft: Draft
    trained: Bools  # for each of the first draft's training rows, whether this split trains on it too


@dataclass(frozen=True)
class _ByClock:
    clock: Clock
    moments: Floats
    trained: Bools


def harder_split(draft: Draft, found: Survey, dataset: Dataset) -> Draft | None:
    """A copy of the draft with a split that flatters less than that of its `dataset`, if there is one."""
    train, positions = dataset.rows("train"), dataset.positions("train")
    if len(train) < FEWEST_ROWS or not draft.with_role("feature"):
        return None
    kept = np.concatenate([dataset.positions(split) for split in dataset.selections])
    clocks = [] if draft.time else [*doubtful_clocks(draft, found.frame)[: _MOST_CLOCKS - 1], FILE_ORDER]
    by_clock = [_by_clock(clock, found.frame, kept, positions) for clock in clocks]
    by_group = [_by_group(draft, grouping, found, positions) for grouping in _groupings(draft, found.frame)]
    by_group, by_clock = _affordable(by_group, by_clock)

    shared = np.all([np.ones(len(train), bool), *(option.trained for option in by_group)], axis=0)
    early = np.all([shared, *(option.trained for option in by_clock)], axis=0)
    probe = Probe(train.take(early), draft.target, draft.with_role("feature"), standard_errors=_FOR_A_GROUP)
    stricter = replace(probe, standard_errors=_FOR_AN_ORDER)
    for option in by_clock:
        if (ratio := stricter.order_ratio(option.clock, option.moments[early])) > FLATTERS:
            return _group_or_clock(
                draft, found, probe, by_group, replace(option, moments=option.moments[early]), ratio
            )
    return _flattering_group(draft, replace(probe, rows=train.take(shared)), by_group)


def _groupings(draft: Draft, frame: pd.DataFrame) -> list[Grouping]:
    declared = draft.with_role("group")
    if draft.time and declared:
        return [Grouping(name, True, True, 0) for name in declared if names_an_entity(name)]
    idle = frame[frame.columns.intersection(draft.with_role("id", "ignore"))]
    found = possible_groups(frame[draft.features_in(frame)], idle, draft.amounts)
    found = [each for each in found if can_group(each.labels(frame.iloc[:FIRST_ROWS]))]
    if draft.time:
        # Beside a date, a value with many rows is a series, as a shop's sales are, which time splits well.
        found = [each for each in found if each.is_entity and each.rows_each < LEARNABLE_REPEATS]
    elif declared:
        # Only whole groups of groups, as clinics are of patients, are a harder test.
        groups = codes_of(frame[declared[0]])
        found = [each for each in found if each.is_label and follows(codes_of(each.labels(frame)), groups)]
    return found[:_MOST_GROUPS] if len(draft.with_role("feature")) > 1 else []


def _by_clock(clock: Clock, frame: pd.DataFrame, kept: Ints, positions: Ints) -> _ByClock:
    moments = clock.moments(frame)
    known = present(moments[kept])
    # Equal times stay together, and each held-out split takes at least one of them.
    end = min(np.percentile(known, TRAIN_PERCENT, method="lower"), np.unique(known)[-2:].min())
    return _ByClock(clock, moments[positions], moments[positions] < end)


def _by_group(draft: Draft, grouping: Grouping, found: Survey, positions: Ints) -> _ByGroup:
    grouped = split_by_group(draft, grouping)
    return _ByGroup(grouping, grouped, np.isin(positions, found.split(grouped.trial()).positions("train")))


def split_by_group(draft: Draft, grouping: Grouping) -> Draft:
    """A copy of the draft that is split by the grouping."""
    grouped, name = copy.deepcopy(draft), grouping.name
    grouped.data.pop("key", None)
    for finer in set(draft.with_role("group")) - {name}:
        grouped.columns[finer] = Line({"role": "ignore"}, f"{name} keeps its rows together")
    if draft.time:
        line = grouped.columns[draft.time]
        line.settings["role"], line.reason = "ignore", f"new values of {name} are the harder test"
        line.question = f"Will you predict only later rows of the same {name}? Then use role: time."
    if grouping.formula:
        question = "Will you predict for new ones? If only ever for these same ones, use role: ignore."
        added = grouped.derive("group", grouping.formula, f"the rows come in groups by {name}", role="group")
        grouped.columns[added].ask(question)
    elif grouping.is_label:
        propose_group(grouped, name, "")
    else:
        reason = f"rows that share their {name} are of one group"
        grouped.derive("group", in_formula(name), reason, role="group")
    return grouped


def split_by_order(draft: Draft, frame: pd.DataFrame, clock: Clock, ratio: float) -> Draft:
    """A copy of the draft that is split along the clock."""
    draft = copy.deepcopy(draft)
    draft.data.pop("key", None)
    for name in set(clock.columns).intersection(draft.with_role("group")):
        draft.columns[name].reason = draft.columns[name].question = ""  # They spoke of it as a group.
    follow(draft, frame, clock, f"a model has {ratio:.1f} times the error on later rows")
    return draft


def _affordable(by_group: list[_ByGroup], by_clock: list[_ByClock]) -> tuple[list[_ByGroup], list[_ByClock]]:
    """As many as leave enough rows to judge by, the likeliest first."""
    first = [option for option in by_group[:1] if option.grouping.is_entity]
    options: list[_ByGroup | _ByClock] = [*first, *by_clock, *by_group[len(first) :]]
    taken: list[_ByGroup | _ByClock] = []
    for option in options:
        is_second = any(type(other) is type(option) for other in taken)
        rows = np.all([each.trained for each in (*taken, option)], axis=0).sum()
        if rows >= (_PLENTY if is_second else _ENOUGH):
            taken.append(option)
    return [o for o in taken if isinstance(o, _ByGroup)], [o for o in taken if isinstance(o, _ByClock)]


def _group_or_clock(
    draft: Draft, found: Survey, probe: Probe, by_group: list[_ByGroup], order: _ByClock, ratio: float
) -> Draft | None:
    """Later rows are harder: because of the time, or because they are of new groups."""
    for option in by_group:
        groups = option.grouping.labels(probe.rows.frame)
        own = probe.new_groups_ratio(option.grouping, groups)
        if own >= ratio:
            return with_ratio(option.draft, own)
        # Groups that come one after another make later rows harder, however weakly the probe feels them.
        if own > FLATTERS or lies_together(codes_of(groups)[np.argsort(order.moments, kind="stable")]):
            together = replace(probe, rows=Rows(probe.rows.frame, codes_of(groups)))
            if together.forward_ratio(order.moments) <= FLATTERS:
                return with_ratio(option.draft, own if own > FLATTERS else ratio)
    for name in draft.with_role("group"):
        apart = replace(probe, rows=_apart(probe.rows))
        own = apart.new_groups_ratio(Grouping(name, True, True, 0), probe.rows.frame[name])
        if own >= apart.forward_ratio(order.moments):
            return None
    return split_by_order(draft, found.frame, order.clock, ratio)


def _flattering_group(draft: Draft, probe: Probe, by_group: list[_ByGroup]) -> Draft | None:
    least = FLATTERS
    if draft.time and by_group:
        probe = replace(probe, rows=_apart(probe.rows))
        least = _WORTH_THE_TIME
    for option in by_group:
        grouping = with_noisy_traits(option.grouping, probe.rows.frame[probe.inputs])
        ratio = probe.new_groups_ratio(grouping, grouping.labels(probe.rows.frame))
        if ratio <= (least if grouping.is_entity else KINDS_FLATTER):
            continue
        if not draft.time or _outlasts(draft.time, probe, option.grouping, ratio):
            return with_ratio(option.draft, ratio)
    return None


def _outlasts(time: str, probe: Probe, grouping: Grouping, ratio: float) -> bool:
    """Whether the groups are recognised in later rows too, and new ones are harder than later rows are."""
    frame = probe.rows.frame
    if replace(probe, time=time).new_groups_ratio(grouping, grouping.labels(frame)) <= FLATTERS:
        return False
    return ratio > probe.forward_ratio(numbers_of(frame[time]))


def _apart(rows: Rows) -> Rows:
    """As a split by time takes them, which lets a group's rows part."""
    return Rows(rows.frame, np.arange(len(rows)))


def with_ratio(grouped: Draft, ratio: float) -> Draft:
    line = grouped.columns[grouped.with_role("group")[0]]
    line.propose(f"a model has {ratio:.1f} times the error on values that it has not seen")
    return grouped
