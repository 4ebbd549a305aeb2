"""Proposes roles: the target, ids from names and repeats, and groups and `after` from the answers given."""

import ast
from collections.abc import Sequence

import pandas as pd

from deliverycli.data.survey import Survey, survey
from deliverycli.drafting.answers import Given
from deliverycli.drafting.draft import Draft, Line
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula, names_in, parse
from deliverycli.expressions.types import DURATION_UNITS, NUMBER, Types, type_of
from deliverycli.files.location import Location
from deliverycli.files.table import match_names
from deliverycli.profiling.names import names_a_numbering, names_a_time, names_an_id
from deliverycli.profiling.prose import is_prose
from deliverycli.profiling.statistics import (
    NEARLY_ALL,
    can_be_a_label,
    codes_of,
    has_one_value,
    is_constant_within,
    is_row_number,
    is_text,
    sample_of,
)
from deliverycli.protocol.schema import Answers
from deliverycli.protocol.sources import Reading
from deliverycli.wording import listing


def survey_for(path: Location, reading: Reading, target: str, jobs: int) -> tuple[Survey, str | None]:
    """The survey, and the target's formula if it is one. A column wins: `CO(GT)` reads as a formula too."""
    try:
        return survey(path, reading, target, jobs), None
    except DataError as no_column:
        sources = _sources(target)
        if not sources or sources == [target]:
            raise
        try:
            return survey(path, reading, sources[0], jobs), target
        except DataError:
            raise no_column from None


def _sources(formula: str) -> list[str]:
    try:
        return names_in(formula)
    except ValueError:
        return []


def propose_target(draft: Draft, found: Survey) -> None:
    name, kind = found.target, found.columns[found.target].type
    if kind == "datetime":
        example = f"minutes({in_formula(name)} - start)"
        raise DataError(
            f"the target must be a number, and {name} holds dates.", f"Try a span: --target '{example}'"
        )
    if kind == "category" and found.columns[name].digits != "codes":
        raise DataError(
            f"the target must be a number, and {name} holds text.",
            "Name another column, or save this one as plain numbers.",
        )
    draft.target = name
    draft.columns[name].settings.pop("type", None)
    draft.columns[name].settings["role"] = "target"


def propose_derived_target(draft: Draft, found: Survey, formula: str) -> None:
    spellings = match_names(names_in(formula), found.columns, found.source.name)
    if wrong := [f"{typed!r} as {spelling!r}" for typed, spelling in spellings.items() if typed != spelling]:
        raise UsageError(f"--target: the file spells {listing(wrong)}.", "Spell it as the file does.")
    types: Types = {name: column.type for name, column in found.columns.items()}
    try:
        type_of(formula, types, NUMBER)
    except ValueError as error:
        raise UsageError(f"--target: {error.args[0]}.", error.args[1]) from None
    match parse(formula):
        case ast.Call(ast.Name(unit), [ast.BinOp(ast.Name(end), ast.Sub(), ast.Name())]) if (
            unit in DURATION_UNITS
        ):
            draft.columns[end].propose("the target ends here", role="after")
            draft.end = end
            draft.target = draft.derive("duration", formula, "", role="target", unit=unit)
        case _:
            question = "Is it known when you predict? Then use --feature." if len(spellings) > 1 else ""
            for name in spellings:
                draft.columns[name].propose("the target is computed from it", question, role="after")
            draft.target = draft.derive("target", formula, "", role="target")


def propose_exposure(draft: Draft, name: str | None) -> None:
    if name:
        draft.columns[name].settings.pop("type", None)
        draft.columns[name].question = ""
        draft.columns[name].propose("models learn the target for each unit of it", role="exposure")


_FEWEST_IDS = 30  # fewer numbers are often distinct by chance
_LEARNABLE = 2  # rows for each value; with fewer, hardly any row's value has been seen before
_IF_WRITTEN = "Is any of it written after you predict? Then give it role: after."


def propose_useless(draft: Draft, frame: pd.DataFrame) -> None:
    for name in draft.with_role("feature"):
        if "invalid" in draft.columns[name].meanwhile:
            continue  # its values are unread, and the study stops at them
        if not frame[name].count():
            draft.columns[name].propose("empty", role="ignore")
        elif has_one_value(frame[name]):
            draft.columns[name].propose("the same in every row", role="ignore")


def propose_ids(draft: Draft, frame: pd.DataFrame) -> None:
    """Tells ids, codes and notes apart. An id is text, whatever was proposed before."""
    sample = frame.iloc[sample_of(len(frame))]
    texts = [name for name in draft.features_in(frame) if not names_an_id(name) and is_prose(sample[name])]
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
        ids = [name for name in ids if names_an_id(name)]
    if ids:
        draft.columns[ids[0]] = Line({"role": "id"}, "names each row")
    for name in ids[1:]:
        draft.columns[name].propose(f"names each row, as {ids[0]} does", role="ignore")
    for name in (name for name in labels if name not in ids and names_an_id(name)):
        if len(frame) >= _LEARNABLE * frame[name].nunique():
            draft.columns[name].propose("named like an id, so not an amount", type="category")
        else:
            draft.columns[name].propose("named like an id, and seldom repeats", role="ignore")
    for name in draft.features_in(frame[labels]):
        if is_text(sample[name]) and sample[name].nunique() > NEARLY_ALL * sample[name].count():
            draft.columns[name].propose("text that hardly ever repeats", role="ignore")


def _is_an_id(name: str, frame: pd.DataFrame) -> bool:
    column = frame[name]
    if column.hasnans or not column.is_unique:
        return False
    if names_an_id(name) or is_text(column):
        return True
    if len(column) < _FEWEST_IDS or names_a_time(name):
        return False
    leads_and_rises = name == frame.columns[0] and column.is_monotonic_increasing
    return leads_and_rises or names_a_numbering(name) or is_row_number(column, len(column))


def propose_groups(draft: Draft, frame: pd.DataFrame, groups: Sequence[str], blocks: dict[str, str]) -> None:
    """Splits by the columns or formulas whose values will be new, and by the `blocks` of each place."""
    coded = {group: codes_of(frame[group] if group in frame else evaluate(group, frame)) for group in groups}
    # The coarsest keeps together whatever is nested in it.
    kept: list[str] = []
    for group in sorted(coded, key=lambda group: coded[group].max()):
        is_a_label = group in frame and can_be_a_label(frame[group]) and group not in draft.amounts
        is_free = is_a_label and draft.columns[group].role not in ("target", "time")
        if coarser := next((each for each in kept if is_constant_within(coded[each], coded[group])), None):
            if is_free:
                draft.columns[group].propose(f"{coarser} keeps its rows together", role="ignore")
            continue
        kept.append(group)
        if is_free:
            # With its type, so that it is a sound feature if the role is taken away.
            settings = {"role": "group", "type": "category"}
            draft.columns[group] = Line(settings, "predictions are for new values of it")
        else:
            formula = in_formula(group) if group in frame else group
            draft.derive("group", formula, "rows that share this are of one thing", role="group")
    for formula in blocks.values():
        draft.derive("place", formula, "predictions are for new blocks of space", role="group")
    if found := draft.with_role("group"):
        draft.data.pop("key", None)
        if draft.time or found[1:]:
            reason = "held-out rows are both later and new" if draft.time else "each of the groups is new"
            cost = "the rows that would break this, often half of all, are left out"
            draft.data["new_groups"] = Line({"new_groups": True}, f"{reason}; {cost}")


def propose_known(draft: Draft, given: Given) -> None:
    """Follows what was said of the moment of prediction, and records the plain answers."""
    read = {name for line in draft.columns.values() for name in names_in(line.settings.get("formula", "0"))}
    for name in given.known:
        role = draft.columns[name].role
        if role in ("after", "known_at") or (role == "ignore" and name not in read):
            del draft.columns[name].settings["role"]
            draft.columns[name].reason = draft.columns[name].question = ""
    late = set(given.after)
    for name, line in draft.columns.items():
        if line.role in ("feature", "ignore") and late & {name, *names_in(line.settings.get("formula", "0"))}:
            late.add(name)
            line.question = ""
            line.propose("not known at prediction", role="after")
    new = {*given.groups, *(name for place in given.places for name in place.split(","))}
    draft.answers = Answers(
        known=tuple(name for name in given.known if name not in given.after),
        recur=tuple(name for name in given.recur if name not in {*new, *given.after}),
        not_time=tuple(dict.fromkeys([*draft.answers.not_time, *given.not_time])),
    )
