"""Takes the audit's remedy, where the audit would stop at the draft's split.

`harder` judges on few rows, and with leaks still among the inputs, so it can miss what the audit then finds.
This judges on all training rows, as a user who followed the audit would. Some of them may then be held out.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.rows import Rows, values_of
from deliverycli.drafting.draft import Draft
from deliverycli.drafting.harder import split_by_group, split_by_order, with_ratio
from deliverycli.drafting.times import can_follow
from deliverycli.expressions.functions import as_text
from deliverycli.profiling.clocks import FILE_ORDER, PERIOD, Clock
from deliverycli.profiling.dependence import STOPS, Dependence, stops
from deliverycli.profiling.groups import Grouping, can_group, lies_together
from deliverycli.profiling.meters import heaps_up
from deliverycli.profiling.neighbours import recalled_neighbours
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.statistics import FEWEST_ROWS, codes_of, follows, is_date, is_number, is_text

_FOR_A_PERIOD = 1.5  # standard errors; a split along the groups' numbers keeps them whole, so errs cheaply
_FEWEST_FOR_AN_ORDER = 60  # rows; of 556 shuffled tables with up to 100, none showed one by chance
_STRETCHES = 5  # of the file, each as long as a held-out split


def remedied(draft: Draft, judged: Draft, frame: pd.DataFrame, train: Rows, positions: Ints) -> Draft | None:
    """A copy of the draft with another split. `judged` is the draft with its leaks set aside."""
    features = judged.with_role("feature")
    if draft.time or not features or len(train) < _FEWEST_FOR_AN_ORDER:
        return None
    codes = [name for name in features if judged.columns[name].settings.get("type") == "category"]
    train = Rows(
        train.frame.assign(**{name: as_text(values_of(train.frame[name])) for name in codes}), train.units
    )
    dependence = Dependence(
        Probe(train, draft.target, features),
        train.frame[judged.with_role("feature", "ignore", "after")],
        positions,
        draft.amounts,
        len(train) / len(frame),
        next(iter(draft.with_role("id")), None),
    )
    # A new split must keep together what the present one does.
    units = pd.factorize(train.units)[0]

    def can_split_by(column: pd.Series) -> bool:
        return can_group(column) and (not draft.with_role("group") or follows(codes_of(column), units))

    def can_split_along(moments: pd.Series) -> bool:
        in_order = units[np.argsort(moments.to_numpy()[positions], kind="stable")]
        return can_follow(moments) and (not draft.with_role("group") or lies_together(in_order))

    in_file = pd.Series(FILE_ORDER.moments(frame))
    if len(train) < FEWEST_ROWS:
        ratio = dependence.probe.order_ratio(FILE_ORDER, positions.astype(np.float64))
        is_drifting = ratio > STOPS and can_split_along(in_file)
        return split_by_order(draft, frame, FILE_ORDER, ratio) if is_drifting else None
    for grouping, ratio in dependence.groups().items():
        if stops(grouping, ratio) and can_split_by(grouping.labels(train.frame)):
            return with_ratio(split_by_group(draft, grouping), ratio)
    for clock, ratio in _orders(draft, frame, dependence).items():
        is_readable = all(
            name in frame and (clock.formula or not is_text(frame[name])) for name in clock.columns
        )
        if ratio > STOPS and is_readable and can_split_along(pd.Series(clock.moments(frame))):
            return split_by_order(draft, frame, clock, ratio)
    found = recalled_neighbours(train, draft.target, features)
    if not found or not found.is_gross:
        return None
    coded = {name: codes_of(train.frame[name]) for name in [*dependence.columns, draft.target]}
    for name in sorted(coded, key=lambda name: -coded[name].max()):
        column = train.frame[name]
        if not is_date(column) and can_split_by(column) and found.are_kept_together(coded[name]):
            return with_ratio(split_by_group(draft, Grouping(name, is_text(column), True, 0)), found.ratio)
    if found.are_kept_together(positions * _STRETCHES // len(frame)) and can_split_along(in_file):
        return split_by_order(draft, frame, FILE_ORDER, found.ratio)
    return None


def _orders(draft: Draft, frame: pd.DataFrame, dependence: Dependence) -> dict[Clock, float]:
    """Those that the audit tries, after a group whose numbers may count periods."""
    ratios, periods = dependence.orders(), {}
    probe = replace(dependence.probe, standard_errors=_FOR_A_PERIOD)
    for name in frame.columns.intersection(draft.with_role("group")):
        if is_number(column := frame[name]) and not column.hasnans and not heaps_up(column.to_numpy()):
            periods[Clock((name,), None, PERIOD, False)] = (
                ratios[FILE_ORDER]
                if column.is_monotonic_increasing
                else probe.forward_ratio(column.to_numpy()[dependence.positions])
            )
    for clock in dependence.periods:  # Chance was ruled out in finding them.
        ratios[clock] = replace(probe, standard_errors=0).forward_ratio(clock.moments(dependence.columns))
    return periods | ratios
