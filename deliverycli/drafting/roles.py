"""Proposes roles: ids and groups from names and repeats, and `after` from the training rows."""

from collections.abc import Iterable

import pandas as pd

from deliverycli.drafting.draft import Draft, Line
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.groups import FEWEST_GROUPS, FIRST_ROWS, can_group
from deliverycli.profiling.names import (
    names_a_numbering,
    names_a_unit,
    names_a_variant,
    names_an_entity,
    names_of_outcomes,
    names_something_earlier,
    words_of,
)
from deliverycli.profiling.prose import is_prose
from deliverycli.profiling.relations import (
    STRONG,
    Relation,
    closeness,
    closeness_in_words,
    exact_relations,
    sum_or_product,
)
from deliverycli.profiling.statistics import (
    can_be_a_label,
    codes_of,
    follows,
    has_one_value,
    is_date,
    is_number,
    is_row_number,
    is_text,
    rank_correlation,
    sample_of,
)
from deliverycli.wording import count, listing

_FEWEST_IDS = 30  # fewer numbers are often distinct by chance
LEARNABLE_REPEATS = 10  # rows for each value, from which a model can learn its level
_NEARLY_ALL = 0.9  # leaves room for gaps and slips
_SUSPICIOUS = 0.8  # a closeness that, with a second sign, sets a column aside
_MOST_PARTS = 5  # more columns that rebuild the target are likelier its causes than a leak
_SAME_ORDER = 0.99  # a rank correlation that only rounding keeps from 1
_IF_WRITTEN = "Is any of it written after you predict? Then give it role: after."
IF_NEW_VALUES = "Will you predict for values of it that are not in this file? Then use role: group."
IF_KNOWN = "Is it known, with this very value, when you predict? Only then remove its role."


def propose_useless(draft: Draft, frame: pd.DataFrame) -> None:
    for name in draft.with_role("feature"):
        if "invalid" in draft.columns[name].meanwhile:
            continue  # its values are unread, and the study stops at them
        if not frame[name].count():
            draft.columns[name].propose("empty", role="ignore")
        elif has_one_value(frame[name]):
            draft.columns[name].propose("the same in every row", role="ignore")


def propose_units(draft: Draft, frame: pd.DataFrame) -> None:
    """What names a row, and what ties rows together. An id or group is text, whatever was proposed before."""
    sample = frame.iloc[sample_of(len(frame))]
    texts = [name for name in draft.features_in(frame) if not names_a_unit(name) and is_prose(sample[name])]
    for name in texts:
        draft.columns[name].propose("many different names or notes", _IF_WRITTEN, type="text")
    truths = [name for name, line in draft.columns.items() if line.settings.get("type") == "boolean"]
    others = {*texts, *truths, *draft.amounts}
    labels = [
        name for name in draft.features_in(frame) if can_be_a_label(sample[name]) and name not in others
    ]
    ids = [name for name in labels if sample[name].is_unique and _is_an_id(name, frame)]
    # A row number changes when the file is sorted or cut, so any other id is better.
    ids.sort(key={name: is_row_number(frame[name], len(frame)) for name in ids}.__getitem__)
    if len(ids) == len(draft.with_role("feature")):
        ids = [name for name in ids if names_a_unit(name)]
    if ids:
        draft.columns[ids[0]] = Line({"role": "id"}, "names each row")
    for name in ids[1:]:
        draft.columns[name].propose(f"names each row, as {ids[0]} does", role="ignore")
    _propose_named_group(draft, frame, [name for name in labels if name not in ids and names_a_unit(name)])
    for name in draft.features_in(frame[labels]):
        if is_text(sample[name]) and sample[name].nunique() > _NEARLY_ALL * sample[name].count():
            draft.columns[name].propose("text that hardly ever repeats", role="ignore")


def _is_an_id(name: str, frame: pd.DataFrame) -> bool:
    column = frame[name]
    if column.hasnans or not column.is_unique:
        return False
    if names_a_unit(name) or is_text(column):
        return True
    if len(column) < _FEWEST_IDS or {"year", "yr"} & set(words_of(name)):
        return False
    leads_and_rises = name == frame.columns[0] and column.is_monotonic_increasing
    return leads_and_rises or names_a_numbering(name) or is_row_number(column, len(column))


def _propose_named_group(draft: Draft, frame: pd.DataFrame, named: list[str]) -> None:
    sizes = {name: frame[name].value_counts() for name in named}
    # The coarsest keeps together whatever is nested in it.
    named.sort(
        key=lambda name: (not names_an_entity(name), len(sizes[name]) < FEWEST_GROUPS, len(sizes[name]))
    )
    for name in named:
        values, line = len(sizes[name]), draft.columns[name]
        is_learnable = len(frame) >= LEARNABLE_REPEATS * values
        can_split = can_group(frame[name])
        is_a_series = is_learnable and draft.time and not names_an_entity(name)
        if can_split and not is_a_series and not draft.with_role("group"):
            reason = f"named like an id, with {count(values, 'value')} in {len(frame):,} rows"
            propose_group(draft, name, reason, is_learnable)
        elif is_learnable:
            question = IF_NEW_VALUES if can_split else ""
            line.propose("named like an id, so not an amount", question, type="category")
        else:
            line.propose("named like an id, and seldom repeats", role="ignore")


def propose_group(draft: Draft, name: str, reason: str, is_learnable: bool = True) -> None:
    question = "Will you predict for new ones? If only ever for these same ones, use type: category instead."
    formula = {key: value for key, value in draft.columns[name].settings.items() if key == "formula"}
    draft.columns[name] = Line(
        {"role": "group", **formula}, reason, question if is_learnable and not draft.time else ""
    )


def propose_aliases(draft: Draft, frame: pd.DataFrame) -> None:
    """Text that is one to one with the group, as an e-mail address is, tells a model only who it is."""
    first = frame.iloc[:FIRST_ROWS]
    for group in first.columns.intersection(draft.with_role("group")):
        groups = codes_of(first[group])
        for name in draft.features_in(first):
            if is_text(first[name]) and len(draft.with_role("feature")) > 1:
                codes = codes_of(first[name])
                if codes.max() > _NEARLY_ALL * groups.max() and follows(codes, groups):
                    draft.columns[name].propose(f"another name for {group}", role="ignore")


def propose_after(draft: Draft, train: pd.DataFrame) -> None:
    """No figure tells a partial leak from a good feature, so a column is set aside only on a second sign."""
    target = train[draft.target].to_numpy()
    features = train[draft.with_role("feature")]
    close = closeness(features, target)
    # What is left of a relation, once some of its columns are set aside, may form another.
    left: list[str] = []
    while left != (left := draft.with_role("feature")):
        for relation in exact_relations(
            features[left], target, close, train[draft.time] if draft.time else None
        ):
            _answer_relation(draft, relation)
    for name, plan in names_of_outcomes(list(draft.columns)).items():
        _set_aside(draft, [name], f"named as the outcome of {plan}")
    # Where the target is a span of time, each row was written at its end, by when any amount may have grown.
    amounts = {}
    if _is_a_span(draft, train):
        names = [name for name in close if is_number(train[name]) and not names_something_earlier(name)]
        amounts = {name: train[name].to_numpy() for name in names}
    for name in sorted((name for name in close if close[name] >= _SUSPICIOUS), key=lambda name: -close[name]):
        line, sign = draft.columns[name], f"{closeness_in_words(train[name], close[name])} with the target"
        if names_a_variant(name, draft.target):
            _set_aside(draft, [name], f"{sign}, and a similar name")
        elif name in amounts:
            _set_aside(draft, [name], f"{sign}: it may grow as that time passes")
            others = {other: values for other, values in amounts.items() if other != name}
            if total := sum_or_product(others, amounts[name]):
                _set_aside(draft, total.columns, f"recorded with {name}, which can be rebuilt with it")
        if close[name] >= STRONG and line.role == "feature" and not line.question:
            line.ask(
                f"It has {sign}. Is it measured along with the target, or worked out from it? "
                "Then give it role: after."
            )


def _answer_relation(draft: Draft, relation: Relation) -> None:
    variants = [name for name in relation.columns if names_a_variant(name, draft.target)]
    others = set(draft.with_role("feature")) - set(variants or relation.columns)
    reason = f"the target can be rebuilt from {listing(relation.columns)} ({relation.evidence})"
    if relation.is_a_law and not variants:
        question = f"It is kept as a cause, though {reason}. If it is known only afterwards, use role: after."
        for name in relation.columns:
            draft.columns[name].ask(question)
    elif others and len(variants or relation.columns) <= _MOST_PARTS:
        _set_aside(draft, variants or relation.columns, reason)
    else:
        draft.columns[draft.target].ask(
            f"The audit will stop, because {reason}. Which of them are known only afterwards? "
            "Give those role: after. If none is, give your reason under audit.accept.target_leak."
        )


def _set_aside(draft: Draft, names: Iterable[str], reason: str) -> None:
    for name in names:
        if draft.columns[name].role == "feature" and len(draft.with_role("feature")) > 1:
            draft.columns[name].propose(reason, IF_KNOWN, role="after")


def _is_a_span(draft: Draft, train: pd.DataFrame) -> bool:
    """Whether the target is the time between two dates."""
    dates = [name for name in draft.columns if is_date(train[name])]
    target = train[draft.target].to_numpy()
    return any(
        rank_correlation(numbers_of(train[end]) - numbers_of(train[start]), target) > _SAME_ORDER
        for end in dates
        if draft.columns[end].role == "after"
        for start in dates
    )
