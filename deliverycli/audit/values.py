"""Checks of each column's own values."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from deliverycli.audit.check import Evidence, NothingToJudge, Problem
from deliverycli.profiling.extremes import spelled
from deliverycli.profiling.names import in_formula
from deliverycli.profiling.statistics import has_one_value, is_text
from deliverycli.wording import count, listing


def sentinel(evidence: Evidence) -> Iterator[Problem]:
    target = evidence.protocol.target
    marked: dict[tuple[float, bool], dict[str, int]] = defaultdict(dict)
    for name, extreme in evidence.extremes:
        if extreme.is_sentinel:
            marked[extreme.value, name == target and extreme.is_customary][name] = extreme.rows
    for (value, spoils_the_score), rows in marked.items():
        places = listing(f"{name} ({count(amount, 'row')})" for name, amount in rows.items())
        yield Problem(
            "error" if spoils_the_score else "warning",
            list(rows),
            f"{spelled(value)} recurs far from the other values, as a mark for a gap does: in {places}.",
            f"If it means that nothing was recorded, add missing: [{spelled(value)}] to the column, "
            "or under data for all of them.",
        )


def stray_value(evidence: Evidence) -> Iterator[Problem]:
    strays = [(name, extreme) for name, extreme in evidence.extremes if not extreme.is_sentinel]
    # A declared range has answered the question already.
    if strays := [(name, stray) for name, stray in strays if not evidence.protocol.columns[name].range]:
        shown = (f"{stray.value:g} in {name} (next is {stray.neighbour:g})" for name, stray in strays)
        yield Problem(
            "note",
            list(dict.fromkeys(name for name, _ in strays)),
            f"Some values lie further from the rest than the rest are wide: {listing(shown)}.",
            "If one is a mistake, give its column a range, with invalid: missing or invalid: drop.",
        )


def empty_column(evidence: Evidence) -> Iterator[Problem]:
    if names := [name for name in evidence.protocol.features if not evidence.train.frame[name].count()]:
        yield Problem(
            "warning",
            names,
            f"No training row has a value for {listing(names)}, so nothing can be learned from it.",
            "Check how the column is read, or give it role: ignore.",
        )


def constant_column(evidence: Evidence) -> Iterator[Problem]:
    frame, target = evidence.train.frame, evidence.protocol.target
    if has_one_value(frame[target]):
        yield Problem(
            "warning",
            [target],
            f"The target, {target}, has the same value in every training row.",
            "Check that it is the right column, and that data.where does not fix it.",
        )
    if names := [name for name in evidence.protocol.features if has_one_value(frame[name])]:
        yield Problem(
            "note",
            names,
            f"Every training row has the same value for {listing(names)}, so nothing can be learned from it.",
            "Give it role: ignore.",
        )


def case_variants(evidence: Evidence) -> Iterator[Problem]:
    protocol, frames = evidence.protocol, (evidence.train.frame, evidence.validation.frame)
    names = [name for name in protocol.with_role("feature", "group") if is_text(frames[0][name])]
    if not names:
        raise NothingToJudge("no feature or group is text")
    for name in names:
        if variants := spelling_variants(*(frame[name] for frame in frames)):
            is_group = protocol.columns[name].role == "group"
            shown = listing((" / ".join(map(repr, spellings)) for spellings in variants), most=4)
            harm = "One group can then lie in two splits." if is_group else "They count as different levels."
            yield Problem(
                "error" if is_group else "warning",
                [name],
                f"{name} has spellings that differ only in case: {shown}. {harm}",
                f"Mend the file, or use in its place a column with the formula lower({in_formula(name)}).",
            )


def spelling_variants(*columns: pd.Series) -> list[list[str]]:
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
