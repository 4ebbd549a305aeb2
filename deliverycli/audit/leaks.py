"""Checks for features that give the target away."""

import pandas as pd

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.profiling.derived import derived_features
from deliverycli.profiling.groups import FEWEST_GROUPS
from deliverycli.profiling.names import names_a_unit
from deliverycli.profiling.relations import STRONG, UNRELATED, closeness_in_words
from deliverycli.profiling.statistics import can_be_a_label, is_number
from deliverycli.wording import listing

_DISTINCT = 0.99  # of an id's values; a few rows may have been entered twice
_FEWEST_IDS = 30  # fewer values are often distinct by chance


def target_leak(evidence: Evidence) -> Findings:
    evidence.require_rows()
    if not evidence.closeness:
        raise NothingToJudge("no candidate reads a column that could leak")
    for relation in evidence.relations:
        yield finding(
            "warning" if relation.is_a_law else "error",
            relation.columns,
            f"{evidence.protocol.target} can be rebuilt from {listing(relation.columns)} "
            f"({relation.evidence}).",
            "Give role: after to whatever is known only once the outcome is.",
        )


def derived_from_target(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol = evidence.protocol
    reported = {name for relation in evidence.relations for name in relation.columns}
    inputs = [name for name in evidence.closeness if name not in reported]
    unlisted = evidence.unlisted.drop(columns=[*protocol.columns], errors="ignore")
    frame = pd.concat([evidence.train.frame, unlisted], axis=1)
    for derived in derived_features(frame, protocol.target, inputs, protocol.time, evidence.positions):
        said = f"{derived.column} {derived.evidence}"
        if derived.may_be_known:
            remedy = "Unless it is known when you predict, give it role: after."
            yield finding("warning", [derived.column], f"{said}.", remedy)
        else:
            yield finding(
                "error",
                [derived.column],
                f"{said}, so it cannot be known when a new row is predicted.",
                "Give it role: after, or work it out again from earlier rows alone.",
            )


def strong_feature(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    reported = {name for relation in evidence.relations for name in relation.columns}
    moment = evidence.protocol.task.predicted_at or "the moment of prediction"
    for name, closeness in evidence.closeness.items():
        if closeness >= STRONG and name not in reported:
            yield finding(
                "warning",
                [name],
                f"{name} alone nearly orders {evidence.protocol.target} "
                f"({closeness_in_words(evidence.sample[name], closeness)}). "
                "A partial leak looks like this, and so does a very good feature.",
                f"Is it known, with this very value, at {moment}? If not, give it role: after.",
            )


def id_as_feature(evidence: Evidence) -> Findings:
    evidence.require_learnable(_FEWEST_IDS)
    for name in evidence.protocol.features:
        column = evidence.sample[name].dropna()
        if len(column) < _FEWEST_IDS or not can_be_a_label(column) or name in evidence.protocol.texts:
            continue
        distinct, is_named = column.nunique(), names_a_unit(name)
        # Whole amounts, such as incomes, seldom repeat either, but they bear on the target.
        is_amount = is_number(column) and evidence.closeness.get(name, 1) > UNRELATED
        if distinct >= _DISTINCT * len(column) and (
            is_named or not is_amount or evidence.is_row_number(evidence.train.frame[name])
        ):
            yield finding(
                "warning",
                [name],
                f"{name} is a feature, but its values hardly ever repeat, like an id's.",
                "If it only names the row, give it role: id or role: ignore.",
            )
        elif is_named and distinct >= FEWEST_GROUPS:
            yield finding(
                "warning",
                [name],
                f"{name} is a feature, but is named like an id: a model may learn its values by heart.",
                "If you will predict for new values of it, give it role: group.",
            )
