"""From a surveyed file to a draft."""

import copy

from deliverycli.arrays import Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.rows import Rows
from deliverycli.data.survey import Survey
from deliverycli.drafting.candidates import propose_candidates
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.harder import harder_split
from deliverycli.drafting.leaks import propose_copies, propose_derived
from deliverycli.drafting.remedies import remedied
from deliverycli.drafting.roles import propose_after, propose_aliases, propose_units, propose_useless
from deliverycli.drafting.series import propose_lags
from deliverycli.drafting.split import propose_key, propose_sizes, split_again
from deliverycli.drafting.target import propose_derived_target, propose_target
from deliverycli.drafting.times import propose_time, propose_trend
from deliverycli.drafting.values import describe_values, first_line, propose_categories, propose_marks
from deliverycli.expressions.syntax import names_in
from deliverycli.profiling.statistics import sample_of, single_threaded

_MOST_REMEDIES = 2  # a group, and then a coarser one or an order

_SEEN_BEFORE = "this was seen in an earlier split's training rows, some of which are now held out"


def make_draft(name: str, path: str, found: Survey, formula: str | None) -> Draft:
    """The split is settled first, so that all the rest is judged on its training rows."""
    draft = _from_structure(name, path, found, formula)
    with single_threaded():
        dataset = found.split(draft.trial())
        if harder := harder_split(draft, found, dataset):
            draft, dataset = harder, found.split(harder.trial())
        if propose_copies(draft, dataset.rows("train")):
            dataset = found.split(draft.trial())
        judged, train, positions = _with_roles(draft, found, dataset)
        for _ in range(_MOST_REMEDIES):
            if not (harder := remedied(draft, judged, found.frame, train, positions)):
                break
            draft = harder
            draft.columns[draft.time or draft.with_role("group")[0]].propose(_SEEN_BEFORE)
            judged, train, positions = _with_roles(draft, found, found.split(draft.trial()))
        draft, sample = judged, train.take(sample_of(len(train)))
        describe_values(draft, train.frame)
        trend, naive = propose_trend(draft, sample.frame), propose_lags(draft, train.frame)
        propose_candidates(draft, train, sample, trend, naive)
    return draft


def _with_roles(draft: Draft, found: Survey, dataset: Dataset) -> tuple[Draft, Rows, Ints]:
    """A copy of the draft with what its training rows say of each column; those rows, and their positions."""
    draft, train = copy.deepcopy(draft), dataset.rows("train")
    propose_aliases(draft, found.frame)
    if propose_marks(draft, train.frame):
        dataset = split_again(draft, found, seen=dataset.positions("train"))
        train = dataset.rows("train")
    sample = train.take(sample_of(len(train)))
    propose_after(draft, sample.frame)
    propose_derived(draft, train.frame, dataset.positions("train"))
    propose_categories(draft, sample)
    return draft, train, dataset.positions("train")


def _from_structure(name: str, path: str, found: Survey, formula: str | None) -> Draft:
    """What names, types, repeats and dates say; these alone are read from the whole file."""
    frame, behind_target = found.frame, names_in(formula) if formula else [found.target]
    columns = {
        column: first_line(surveyed, frame[column], is_target=column in behind_target)
        for column, surveyed in found.columns.items()
    }
    data = {"source": "file", "path": path, **found.reading.model_dump(exclude_defaults=True)}
    draft = Draft(name, "", columns, {key: Line({key: value}) for key, value in data.items()})
    propose_sizes(draft)
    if formula:
        propose_derived_target(draft, found, formula)
    else:
        propose_target(draft, found)
    propose_useless(draft, frame)
    propose_time(draft, frame)
    propose_units(draft, frame)
    propose_key(draft, frame)
    return draft
