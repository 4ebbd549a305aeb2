"""Proposes which columns are known only after the prediction, from the training rows."""

from collections.abc import Iterable

import pandas as pd

from deliverycli.audit.leaks import STRONG
from deliverycli.drafting.draft import Draft
from deliverycli.profiling.names import names_a_variant, names_of_outcomes, names_something_earlier
from deliverycli.profiling.relations import (
    Relation,
    closeness,
    closeness_in_words,
    exact_relations,
    sum_or_product,
)
from deliverycli.profiling.statistics import is_date, is_number, numbers_of, rank_correlation
from deliverycli.wording import listing

_CLOSE_VARIANT = 0.8
_MOST_PARTS = 5
_IF_KNOWN = "Is it known, with this very value, when you predict? Only then remove its role."


def propose_after(draft: Draft, train: pd.DataFrame) -> None:
    """No figure tells a partial leak from a good feature, so a column is set aside only on a second sign."""
    target = train[draft.target].to_numpy()
    features = train[draft.with_role("feature")]
    close = closeness(features, target)
    for relation in exact_relations(features, target, close):
        _answer(draft, relation)
    for name, plan in names_of_outcomes(list(draft.columns)).items():
        _set_aside(draft, [name], f"named as the outcome of {plan}")
    strong = sorted((name for name in close if close[name] >= _CLOSE_VARIANT), key=lambda name: -close[name])
    reasons = {name: f"{closeness_in_words(train[name], close[name])} with the target" for name in strong}
    for name in strong:
        if names_a_variant(name, draft.target):
            _set_aside(draft, [name], f"{reasons[name]}, and a similar name")
    if _is_a_span(draft, train):
        for name in strong:
            if close[name] >= STRONG and is_number(train[name]) and not names_something_earlier(name):
                _set_aside(draft, [name], f"{reasons[name]}: it may grow as that time passes")
                _set_companions_aside(draft, train, name)
    for name in strong:
        if (
            close[name] >= STRONG
            and draft.columns[name].role == "feature"
            and not draft.columns[name].question
        ):
            draft.columns[name].ask(
                f"It has {reasons[name]}. Is it measured along with the target, or worked out from it? "
                "Then give it role: after."
            )


def _answer(draft: Draft, relation: Relation) -> None:
    variants = [name for name in relation.columns if names_a_variant(name, draft.target)]
    others = set(draft.with_role("feature")) - set(variants or relation.columns)
    reason = f"the target can be rebuilt from {listing(relation.columns)} ({relation.evidence})"
    if others and len(variants or relation.columns) <= _MOST_PARTS:
        _set_aside(draft, variants or relation.columns, reason)
    else:
        draft.columns[draft.target].ask(
            f"The audit will stop, because {reason}. Which of them are known only afterwards? "
            "Give those role: after. If none is, give your reason under audit.accept.target_leak."
        )


def _set_aside(draft: Draft, names: Iterable[str], reason: str) -> None:
    for name in names:
        if draft.columns[name].role == "feature" and len(draft.with_role("feature")) > 1:
            draft.columns[name].propose(reason, _IF_KNOWN, role="after")


def _is_a_span(draft: Draft, train: pd.DataFrame) -> bool:
    """Whether the target is the time between two dates, so that each row was written after the second."""
    dates = [name for name in draft.columns if is_date(train[name])]
    target = train[draft.target].to_numpy()
    return any(
        rank_correlation(numbers_of(train[end]) - numbers_of(train[start]), target) > 0.99
        for end in dates
        if draft.columns[end].role == "after"
        for start in dates
    )


def _set_companions_aside(draft: Draft, train: pd.DataFrame, late: str) -> None:
    """Columns that stand in for a late one, or that make up a total with it, were recorded with it."""
    numbers = {name: train[name].to_numpy() for name in draft.with_role("feature") if is_number(train[name])}
    numbers = {name: values for name, values in numbers.items() if not names_something_earlier(name)}
    for name, close in closeness(train[list(numbers)], numbers_of(train[late].fillna(0))).items():
        if close >= STRONG:
            _set_aside(draft, [name], f"moves with {late} (rank correlation {close:.2f})")
            parts = {other: values for other, values in numbers.items() if other != name}
            if total := sum_or_product({late: numbers_of(train[late]), **parts}, numbers[name]):
                _set_aside(draft, total.columns, f"makes up {name} together with {late}")
