"""The check for targets that were never observed, and are easier to predict than real ones."""

from collections.abc import Iterator

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.audit.evidence import Evidence, Findings, finding
from deliverycli.data.history import series_of
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.extremes import spelled
from deliverycli.profiling.made_up import (
    ceiling,
    central_heaps,
    is_interpolated,
    is_round,
    late_heap,
    majority_heap,
    stand_ins,
)
from deliverycli.profiling.statistics import SAMPLE_ROWS, codes_of, is_number, is_text
from deliverycli.wording import listing

_GROSS = 2 / 3  # of the rows; the others then have three times the error that the score shows
_FILLED = 0.1  # of the rows, whose target repeats; where fewer do, none was filled with an average


def placeholder_targets(evidence: Evidence) -> Findings:
    evidence.require_rows()
    name, sample = evidence.protocol.target, evidence.sample
    target = np.concatenate([rows.frame[name] for rows in evidence.development])
    for values, sign in _heaps(evidence, target):
        shown = [spelled(value) for value in values]
        yield finding(
            "error",
            [name],
            f"{name} is {listing(shown, 'or')} in {np.isin(target, values).mean():.0%} of development rows. "
            f"That value {sign}.",
            f"If it was not observed, add missing: [{', '.join(shown)}] to the column, "
            "or leave those rows out with data.where.",
        )
    if top := ceiling(target):
        yield finding(
            "note" if is_round(top) else "error",
            [name],
            f"{name} stops at {spelled(top)}, its value in {np.mean(target == top):.0%} of development rows. "
            "If larger values were cut down to that, the score leaves out the largest errors.",
            "Use the values as they were observed. A model with loss: absolute is not swayed by them.",
        )
    if evidence.protocol.time:
        latest = evidence.train.frame.tail(SAMPLE_ROWS).sort_values(evidence.protocol.time, kind="stable")
        if is_interpolated(latest[name].to_numpy(), series_of(latest, evidence.protocol.series)):
            yield finding(
                "error",
                [name],
                f"{name} mostly runs in straight lines between a few corners, as interpolated values do. "
                "Each then holds a part of the next one that was observed.",
                "Keep only the rows in which it was observed.",
            )
    inputs = [other for other in evidence.inquiry.suspects if is_number(sample[other])]
    for other, share in stand_ins(sample[inputs], evidence.sampled_target).items():
        # Over time, a price often stays as it last was.
        yield finding(
            "error" if share > _GROSS and not evidence.protocol.time else "warning",
            [name, other],
            f"{name} equals {other} in {share:.0%} of training rows, which any model predicts exactly.",
            f"If {other} was entered where {name} was not known, leave those rows out with data.where.",
        )


def _heaps(evidence: Evidence, target: Floats) -> Iterator[tuple[list[float], str]]:
    """Common values of the development rows' target, each with the sign that it was not observed."""
    protocol, sample = evidence.protocol, evidence.sample
    if values := central_heaps(target, np.zeros(len(target), np.int64)):
        yield values, "is the average of the rest, as a value that fills gaps is"
    elif (value := majority_heap(target)) is not None:
        yield [value], "fills most rows of a finely measured target, as a default or a dummy row's does"
    elif sample[protocol.target].duplicated().mean() >= _FILLED:
        for name in (name for name in protocol.features if is_text(sample[name])):
            if values := central_heaps(evidence.sampled_target, codes_of(sample[name]) + 1):
                yield values, f"is the average of the rest of its {name}, as a value that fills gaps is"
                break
    if protocol.time:
        moments = np.concatenate([numbers_of(rows.frame[protocol.time]) for rows in evidence.development])
        if (value := late_heap(target[np.argsort(moments, kind="stable")])) is not None:
            yield [value], "crowds the latest rows alone, as a value for outcomes that are still open does"
