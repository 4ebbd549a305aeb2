"""Checks for features that deserve a second look, though they stop nothing."""

from deliverycli.audit.evidence import Evidence, Findings, finding
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.names import names_an_id
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    can_be_a_label,
    is_number,
    is_text,
    rank_correlation,
)
from deliverycli.profiling.table import MANY_ROWS

_STRONG = 0.9  # a rank correlation that honest features seldom reach
_UNRELATED = 0.2  # twice the standard error of a correlation on 100 rows
_DISTINCT = 0.99  # of an id's values; a few rows may have been entered twice
_FEWEST_IDS = 30  # fewer values are often distinct by chance


def strong_feature(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol, inquiry = evidence.protocol, evidence.inquiry
    settled = {*inquiry.answers.known, *(name for leak in inquiry.leaks for name in leak.columns)}
    moment = protocol.task.predicted_at or "the moment of prediction"
    for name in (name for name in inquiry.suspects if name not in settled):
        column = evidence.sample[name]
        if (
            not is_text(column)
            and column.count() >= FEWEST_ROWS
            and (close := _closeness(evidence, name)) >= _STRONG
        ):
            yield finding(
                "warning",
                [name],
                f"{name} alone nearly orders {protocol.target} (rank correlation {close:.2f}). "
                "A partial leak looks like this, and so does a very good feature.",
                f"Is it known, with this very value, at {moment}? If so, list it under answers.known; "
                "if not, give it role: after.",
            )


def id_as_feature(evidence: Evidence) -> Findings:
    evidence.require_learnable(_FEWEST_IDS)
    for name in evidence.protocol.features:
        column = evidence.sample[name].dropna()
        if len(column) < _FEWEST_IDS or not can_be_a_label(column) or name in evidence.protocol.texts:
            continue
        distinct, is_named = column.nunique(), names_an_id(name)
        # Whole amounts, such as incomes, seldom repeat either, but they bear on the target.
        if distinct >= _DISTINCT * len(column) and (
            is_named
            or not is_number(column)
            or _closeness(evidence, name) <= _UNRELATED
            or evidence.is_row_number(evidence.train.frame[name])
        ):
            yield finding(
                "warning",
                [name],
                f"{name} is a feature, but its values hardly ever repeat, like an id's.",
                "If it only names the row, give it role: id or role: ignore.",
            )
        elif is_named and distinct >= MANY_ROWS and name not in evidence.inquiry.answers.recur:
            yield finding(
                "warning",
                [name],
                f"{name} is a feature, but is named like an id: a model may learn its values by heart.",
                "If you will predict for new values of it, give it role: group. "
                "If not, list it under answers.recur.",
            )


def _closeness(evidence: Evidence, name: str) -> float:
    return abs(rank_correlation(numbers_of(evidence.sample[name]), evidence.sampled_target))
