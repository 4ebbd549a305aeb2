"""Decides whether the split should follow a group, where names and repeats leave that open."""

import copy

import numpy as np

from deliverycli.audit.dependence import GROUPS_WARNING
from deliverycli.data.rows import Rows
from deliverycli.data.survey import Survey
from deliverycli.drafting.draft import Draft
from deliverycli.drafting.units import likeliest_group, propose_group
from deliverycli.profiling.names import names_an_entity
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.statistics import numbers_of

_FEWEST_ROWS = 100


def harder_split(draft: Draft, found: Survey) -> Draft:
    """The draft, or a rival that is split by a group whose rows a model would otherwise recognise."""
    time = next(iter(draft.with_role("time")), None)
    group = _open_question(draft, found, time)
    if group is None:
        return draft
    rival = copy.deepcopy(draft)
    rival.columns[group].settings["role"] = "group"
    if time:
        rival.columns[time].settings["role"] = "ignore"
    rows = _training_rows_of_both(draft, rival, found)
    if len(rows) < _FEWEST_ROWS or not rival.with_role("feature"):
        return draft
    probe = Probe(rows, draft.target, rival.with_role("feature"))
    ratio = probe.new_groups_ratio(rows.frame[group])
    if ratio <= max(GROUPS_WARNING, probe.forward_ratio(numbers_of(rows.frame[time])) if time else 1):
        return draft
    if time:
        rival.columns[time].reason, rival.columns[time].question = (
            f"new values of {group} are the harder test",
            "",
        )
        rival.columns[time].ask(f"Will you predict only later rows of the same {group}? Then use role: time.")
    propose_group(rival, group, f"a model has {ratio:.1f} times the error on values that it has not seen")
    return rival


def _open_question(draft: Draft, found: Survey, time: str | None) -> str | None:
    groups = draft.with_role("group")
    if not groups:
        return likeliest_group(draft, found.frame)
    return next(filter(names_an_entity, groups), None) if time else None


def _training_rows_of_both(draft: Draft, rival: Draft, found: Survey) -> Rows:
    """Whichever wins, none of its held-out rows had a say."""
    first, second = found.split(draft.trial()), found.split(rival.trial())
    rows = first.rows("train").take(np.isin(first.positions("train"), second.positions("train")))
    # A split by time lets a group's rows part.
    return Rows(rows.frame, np.arange(len(rows))) if draft.with_role("time") else rows
