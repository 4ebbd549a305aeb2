"""From a surveyed file to a draft."""

import numpy as np

from deliverycli.arrays import Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.survey import Survey
from deliverycli.drafting.candidates import propose_candidates
from deliverycli.drafting.contest import harder_split
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.foresight import propose_after
from deliverycli.drafting.target import propose_column, propose_formula
from deliverycli.drafting.times import propose_time, propose_trend
from deliverycli.drafting.types import first_line, propose_useless
from deliverycli.drafting.units import propose_aliases, propose_units
from deliverycli.drafting.values import describe_values, propose_categories, propose_marks
from deliverycli.profiling.statistics import sample_of, single_threaded

_ROUNDS_OF_MARKS = 3
_TRAIN_PERCENTS = (60, 62, 66, 70, 80, 90)


def make_draft(name: str, path: str, found: Survey, formula: str | None) -> Draft:
    """The split is settled first, so that all the rest is judged on its training rows."""
    draft = _from_structure(name, path, found, formula)
    with single_threaded():
        draft = harder_split(draft, found)
        propose_aliases(draft, found.frame)
        dataset = found.split(draft.trial())
        train = dataset.rows("train")
        # One mark can hide another, as -999 hides -99.
        for _ in range(_ROUNDS_OF_MARKS):
            if not propose_marks(draft, train.frame):
                break
            dataset = _split_again(draft, found, seen=dataset.positions("train"))
            train = dataset.rows("train")
        sample = train.take(sample_of(len(train)))
        propose_after(draft, sample.frame)
        propose_categories(draft, sample)
        describe_values(draft, train.frame)
        propose_candidates(draft, train, sample, propose_trend(draft, sample.frame))
    return draft


def _from_structure(name: str, path: str, found: Survey, formula: str | None) -> Draft:
    """What names, types, repeats and dates say; these alone are read from the whole file."""
    frame = found.frame
    columns = {column: first_line(surveyed, frame[column]) for column, surveyed in found.columns.items()}
    data = {"source": "file", "path": path, **found.reading.model_dump(exclude_defaults=True)}
    draft = Draft(name, "", columns, {key: Line({key: value}) for key, value in data.items()})
    draft.data["sizes"] = _sizes(_TRAIN_PERCENTS[0])
    if formula:
        propose_formula(draft, found, formula)
    else:
        propose_column(draft, found)
    for column in draft.with_role("feature"):
        propose_useless(columns[column], frame[column])
    propose_time(draft, frame)
    propose_units(draft, frame)
    return draft


def _sizes(train_percent: int) -> Line:
    held_out = (100 - train_percent) / 200
    reason = "so that no row in which init looked for marks is held out" * (
        train_percent > _TRAIN_PERCENTS[0]
    )
    return Line({"sizes": {"train": train_percent / 100, "validation": held_out, "test": held_out}}, reason)


def _split_again(draft: Draft, found: Survey, seen: Ints) -> Dataset:
    """Rows whose target is a mark leave, which moves the cuts: training grows until it holds all `seen`."""
    # Where no share is enough, the usual one is the most use.
    for percent in (*_TRAIN_PERCENTS, _TRAIN_PERCENTS[0]):
        draft.data["sizes"] = _sizes(percent)
        dataset = found.split(draft.trial())
        if not any(np.isin(dataset.positions(split), seen).any() for split in ("validation", "test")):
            break
    return dataset
