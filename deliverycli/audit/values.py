"""Checks of the values, and of what the protocol declares about them."""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.audit.splits import rows_by_split
from deliverycli.data.origins import series_of
from deliverycli.data.records import SplitName
from deliverycli.data.rows import numbers_of
from deliverycli.evaluation.confidence.tails import wild_values
from deliverycli.expressions.syntax import in_formula
from deliverycli.models.text import learn_text
from deliverycli.profiling.names import names_an_id
from deliverycli.profiling.statistics import (
    FEWEST_ROWS,
    SAMPLE_ROWS,
    can_be_a_label,
    codes_of,
    has_one_value,
    is_number,
    is_text,
    rank_correlation,
)
from deliverycli.profiling.table import MANY_ROWS
from deliverycli.profiling.values import (
    ceiling,
    central_heaps,
    is_interpolated,
    is_round,
    late_heap,
    majority_heap,
    spelled,
    stand_ins,
)
from deliverycli.wording import count, listing

_FAR_MORE_MISSING = 0.5  # of a split's rows: the column has all but stopped being recorded
_NOTICEABLE = 0.01  # of a split's rows; fewer hardly move its score
_WILD_SHARE = 0.05  # of the rows; more are a kind of case
_FEWEST_WILD = 2  # a lone one is a stray


def ranges(evidence: Evidence) -> Findings:
    bounded = {name: column for name, column in evidence.protocol.columns.items() if column.range}
    if not bounded:
        raise NothingToJudge("no column has a range")
    for name, column in bounded.items():
        if not (rows := rows_by_split(_counts(evidence, name, "out_of_range"))):
            continue
        ends = ", ".join("null" if end is None else spelled(end) for end in column.range or ())
        message = f"{name} lies outside its range [{ends}] in {rows}{_places(evidence, name)}."
        if column.invalid == "fail":
            remedy = "Mend the values, widen the range, or add invalid: missing or invalid: drop."
            yield finding("error", [name], message, remedy)
        else:
            yield finding(
                "note", [name], f"{message} It counts as missing there.", "Check that they are mistakes."
            )


def types(evidence: Evidence) -> Findings:
    for name in evidence.protocol.columns:
        if rows := rows_by_split(_counts(evidence, name, "wrong_type")):
            yield finding(
                "warning",
                [name],
                f"{name} is no {evidence.summary.types[name]} in {rows}{_places(evidence, name)}. "
                "It counts as missing there.",
                "If those are missing codes, list them under missing; if not, mend them.",
            )


def _counts(evidence: Evidence, name: str, what: str) -> dict[SplitName, int]:
    return {split: getattr(counts.columns[name], what) for split, counts in evidence.summary.splits.items()}


def _places(evidence: Evidence, name: str) -> str:
    places = [place for counts in evidence.summary.splits.values() for place in counts.columns[name].places]
    return f" ({'; '.join(places[:3])})" if places else ""


def gaps(evidence: Evidence) -> Findings:
    counts = {name: _counts(evidence, name, "gaps") for name in evidence.protocol.features}
    splits = "training, validation and test"
    if evidence.summary.custodian:  # who counted the test rows under rules that may have changed since
        splits = "training and validation"
        for by_split in counts.values():
            del by_split["test"]
    if incomplete := [name for name in counts if counts[name]["train"]]:
        incomplete.sort(key=lambda name: -counts[name]["train"])
        shown = listing(
            (f"{name} ({', '.join(f'{n:,}' for n in counts[name].values())})" for name in incomplete), most=6
        )
        yield finding(
            "note",
            incomplete,
            f"Missing values in {splits} rows: {shown}.",
            "They are filled from training rows alone."
            + ("" if evidence.protocol.task.missingness else " Say how they arise under task.missingness."),
        )


def new_gaps(evidence: Evidence) -> Findings:
    rows = evidence.summary.rows
    counts = {name: _counts(evidence, name, "gaps") for name in evidence.protocol.features}
    growth = {
        name: max(gaps[split] / rows[split] for split in rows) - gaps["train"] / rows["train"]
        for name, gaps in counts.items()
    }
    if names := [
        name for name in counts if growth[name] > (_FAR_MORE_MISSING if counts[name]["train"] else 0)
    ]:
        names.sort(key=lambda name: -growth[name])
        shown = listing((f"{name} ({rows_by_split(counts[name])})" for name in names), most=4)
        yield finding(
            "warning" if growth[names[0]] >= _NOTICEABLE else "note",
            names,
            f"Held-out rows have missing values where training rows have none, or far fewer: in {shown}.",
            "They are filled, but a model has seen little or nothing like them.",
        )


def sentinel(evidence: Evidence) -> Findings:
    target = evidence.protocol.target
    marked: dict[tuple[float, bool], dict[str, int]] = defaultdict(dict)
    for name, extreme in evidence.extremes:
        if extreme.is_sentinel:
            marked[extreme.value, name == target and extreme.is_customary][name] = extreme.rows
    for (value, spoils_the_score), rows in marked.items():
        places = listing(f"{name} ({count(amount, 'row')})" for name, amount in rows.items())
        yield finding(
            "error" if spoils_the_score else "warning",
            list(rows),
            f"{spelled(value)} recurs far from the other values, as a missing code does: in {places}.",
            f"If it means that nothing was recorded, add missing: [{spelled(value)}] to the column, "
            "or under data for all of them.",
        )


def stray_value(evidence: Evidence) -> Findings:
    strays = [(name, extreme) for name, extreme in evidence.extremes if not extreme.is_sentinel]
    # A declared range has answered the question already.
    if strays := [(name, stray) for name, stray in strays if not evidence.protocol.columns[name].range]:
        shown = (f"{stray.value:g} in {name} (next is {stray.neighbour:g})" for name, stray in strays)
        yield finding(
            "note",
            list(dict.fromkeys(name for name, _ in strays)),
            f"Some values lie further from the rest than the rest are wide: {listing(shown)}.",
            "If one is a mistake, give its column a range, with invalid: missing or invalid: drop.",
        )


def wild_targets(evidence: Evidence) -> Findings:
    target, series, train = evidence.protocol.target, list(evidence.protocol.series), evidence.train.frame
    observed = np.concatenate([rows.frame[target] for rows in evidence.development])
    marks = [extreme.value for name, extreme in evidence.extremes if name == target and extreme.is_sentinel]
    observed = observed[~np.isin(observed, marks)]
    for sign in (1, -1):
        if len(wild := sign * wild_values(sign * observed, _FEWEST_WILD, ceil(_WILD_SHARE * len(observed)))):
            errors, is_wild = np.abs(observed - np.median(observed)), np.isin(observed, wild)
            last = sign * (sign * observed[~is_wild]).max()
            if series and (sign * train.groupby(series, observed=True)[target].median() > sign * last).any():
                continue  # They are the usual values of a large series.
            yield finding(
                "warning",
                [target],
                f"{target} is {wild.min():g} to {wild.max():g} in {count(len(wild), 'development row')}, "
                f"and no other goes beyond {last:g}. They make {errors[is_wild].sum() / errors.sum():.0%} "
                "of the median's absolute error.",
                "If they are recording errors, give it a range, with invalid: drop. If not, they belong in "
                "the score, and boosting with loss: absolute resists them best.",
            )


def empty_column(evidence: Evidence) -> Findings:
    if names := [name for name in evidence.protocol.features if not evidence.train.frame[name].count()]:
        yield finding(
            "warning",
            names,
            f"No training row has a value for {listing(names)}, so nothing can be learned from it.",
            "Check how the column is read, or give it role: ignore.",
        )


def constant_column(evidence: Evidence) -> Findings:
    frame, target = evidence.train.frame, evidence.protocol.target
    if has_one_value(frame[target]):
        yield finding(
            "warning",
            [target],
            f"The target, {target}, has the same value in every training row.",
            "Check that it is the right column, and that data.where does not fix it.",
        )
    if names := [name for name in evidence.protocol.features if has_one_value(frame[name])]:
        yield finding(
            "note",
            names,
            f"Every training row has the same value for {listing(names)}, so nothing can be learned from it.",
            "Give it role: ignore.",
        )


def case_variants(evidence: Evidence) -> Findings:
    protocol, frames = evidence.protocol, (evidence.train.frame, evidence.validation.frame)
    names = [name for name in protocol.features if is_text(frames[0][name]) and name not in protocol.texts]
    if not names:
        raise NothingToJudge("no feature is a category")
    for name in names:
        if variants := _spelling_variants(*(frame[name] for frame in frames)):
            shown = listing((" / ".join(map(repr, spellings)) for spellings in variants), most=4)
            yield finding(
                "warning",
                [name],
                f"{name} has spellings that differ only in case: {shown}. They count as different levels.",
                f"Mend the file, or use in its place a column with the formula lower({in_formula(name)}).",
            )


def _spelling_variants(*columns: pd.Series) -> list[list[str]]:
    """Sets of values that are the same but for letter case."""
    levels = pd.concat(
        [pd.Series(column.dropna().unique(), dtype=str) for column in columns]
    ).drop_duplicates()
    folded = levels.str.lower()
    clashing = folded.duplicated(keep=False).to_numpy()
    variants = defaultdict(list)
    for key, level in zip(folded[clashing], levels[clashing], strict=True):
        variants[key].append(level)
    return sorted(sorted(spellings) for spellings in variants.values())


def after_columns(evidence: Evidence) -> Findings:
    if names := evidence.protocol.with_role("known_at", "after"):
        yield finding(
            "note",
            names,
            f"Known only after the prediction, and so kept from every model: {listing(names)}.",
            "Check that every feature is known by then.",
        )


def units_and_ranges(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    names = [
        name for name in protocol.with_role("target", "feature") if evidence.summary.types[name] == "number"
    ]
    read = {name: protocol.columns[name] for name in names if not protocol.columns[name].formula}
    lacking = {
        "unit": [name for name, column in read.items() if not column.unit],
        "range": [name for name, column in read.items() if not column.range],
    }
    if parts := [
        f"No {what} is declared for {listing(names, 'or', 4)}." for what, names in lacking.items() if names
    ]:
        yield finding(
            "note",
            [name for name, column in read.items() if not column.unit or not column.range],
            " ".join(parts),
            "A range catches impossible values, in these rows and in those that you predict later.",
        )


def task_facts(evidence: Evidence) -> Findings:
    if unstated := [key for key, fact in evidence.protocol.task if not fact]:
        yield finding(
            "note",
            [],
            f"The task does not state {listing(unstated, 'or')}, which no check can find out.",
            "Say each in your own words under task; the report quotes them.",
        )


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
        yield values, "is the average of the rest, as an imputed value is"
    elif (value := majority_heap(target)) is not None:
        yield [value], "fills most rows of a finely measured target, as a default or a dummy row's does"
    elif sample[protocol.target].duplicated().mean() >= _FILLED:
        for name in (name for name in protocol.features if is_text(sample[name])):
            if values := central_heaps(evidence.sampled_target, codes_of(sample[name]) + 1):
                yield values, f"is the average of the rest of its {name}, as an imputed value is"
                break
    if protocol.time:
        moments = np.concatenate([numbers_of(rows.frame[protocol.time]) for rows in evidence.development])
        if (value := late_heap(target[np.argsort(moments, kind="stable")])) is not None:
            yield [value], "crowds the latest rows alone, as a value for outcomes that are still open does"


def totals(evidence: Evidence) -> Findings:
    if places := evidence.summary.totals:
        yield finding(
            "error",
            [],
            f"Totals or averages of other rows would pass for records: {listing(places, most=3)}.",
            "Remove such rows from the file, or leave them out with data.where.",
        )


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
            (name in protocol.texts or not is_text(column))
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
    """The size of a column's rank correlation with the target; for a text, that of what its words predict."""
    column, target = evidence.sample[name], evidence.sampled_target
    values = (
        learn_text(column, target, codes_of(column) + 1)[1][:, 0] if is_text(column) else numbers_of(column)
    )
    return abs(rank_correlation(values, target))
