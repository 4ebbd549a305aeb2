"""Checks of each column's values, and of what the protocol declares about them."""

from collections import defaultdict
from math import ceil

import numpy as np
import pandas as pd

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.audit.splits import rows_by_split
from deliverycli.data.records import SplitName
from deliverycli.evaluation.wild import wild_values
from deliverycli.expressions.syntax import in_formula
from deliverycli.profiling.extremes import spelled
from deliverycli.profiling.statistics import has_one_value, is_text
from deliverycli.wording import count, listing

_FAR_MORE_GAPS = 0.5  # of a split's rows: the column has all but stopped being recorded
_NOTICEABLE = 0.01  # of a split's rows; fewer hardly move its score
_WILD_SHARE, _FEWEST_WILD = 0.05, 2  # more rows are a kind of case, and a lone one is a stray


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
            yield finding("note", [name], f"{message} It is a gap there.", "Check that they are mistakes.")


def types(evidence: Evidence) -> Findings:
    for name in evidence.protocol.columns:
        if rows := rows_by_split(_counts(evidence, name, "wrong_type")):
            yield finding(
                "warning",
                [name],
                f"{name} is no {evidence.summary.types[name]} in {rows}{_places(evidence, name)}. "
                "It is a gap there.",
                "If those are marks for a gap, list them under missing; if not, mend them.",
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
    if gappy := [name for name in counts if counts[name]["train"]]:
        gappy.sort(key=lambda name: -counts[name]["train"])
        shown = listing(
            (f"{name} ({', '.join(f'{n:,}' for n in counts[name].values())})" for name in gappy), most=6
        )
        yield finding(
            "note",
            gappy,
            f"Gaps in {splits} rows: {shown}.",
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
    if names := [name for name in counts if growth[name] > (_FAR_MORE_GAPS if counts[name]["train"] else 0)]:
        names.sort(key=lambda name: -growth[name])
        shown = listing((f"{name} ({rows_by_split(counts[name])})" for name in names), most=4)
        yield finding(
            "warning" if growth[names[0]] >= _NOTICEABLE else "note",
            names,
            f"Held-out rows have gaps where training rows have none, or far fewer: in {shown}.",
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
            f"{spelled(value)} recurs far from the other values, as a mark for a gap does: in {places}.",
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
    target = evidence.protocol.target
    observed = np.concatenate([rows.frame[target] for rows in evidence.development])
    marks = [extreme.value for name, extreme in evidence.extremes if name == target and extreme.is_sentinel]
    observed = observed[~np.isin(observed, marks)]
    for sign in (1, -1):
        if len(wild := sign * wild_values(sign * observed, _FEWEST_WILD, ceil(_WILD_SHARE * len(observed)))):
            errors, is_wild = np.abs(observed - np.median(observed)), np.isin(observed, wild)
            last = sign * (sign * observed[~is_wild]).max()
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
    if names := evidence.protocol.with_role("after"):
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
