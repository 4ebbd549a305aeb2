"""Checks of the split: that it keeps units apart, and that its parts are large enough and alike."""

import numpy as np
import pandas as pd

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.data.records import SplitName
from deliverycli.evaluation.monitor.shifts import shifts
from deliverycli.profiling.statistics import is_text, sample_of
from deliverycli.wording import count, listing

SPLIT_LABELS: dict[SplitName, str] = {"train": "training", "validation": "validation", "test": "test"}
FEWEST_UNITS = 30  # the usual least for a mean's interval

_FEWEST_COMPARED = 20  # units; with fewer, only a complete shift is beyond chance
_ROWS_COMPARED = 4_000  # enough to see a third of the least shift
_LEAST_SHIFT = 0.15  # in a large file, shifts that harm nothing are beyond chance too
_UNSEEN_SHARE = 0.05  # a long tail of rare levels always leaves a few unseen
_RESPELLED = 0.1  # of the validation rows; fewer hardly move the score
_UNGROUPED_SHARES = (0.05, 0.5)  # of the rows: a few guests are usual, and half is a label written only once


def rows_by_split(amounts: dict[SplitName, int]) -> str:
    """Counts of rows in words, as in `8 training rows and 1 test row`."""
    return listing(count(rows, f"{SPLIT_LABELS[split]} row") for split, rows in amounts.items() if rows)


def unique_ids(evidence: Evidence) -> Findings:
    if (name := evidence.protocol.id) is None:
        raise NothingToJudge("no column is the id")
    splits = evidence.summary.splits
    if repeated := rows_by_split({split: counts.repeated_ids for split, counts in splits.items()}):
        yield finding(
            "error",
            [name],
            f"{name} is the id, but repeats an earlier row's in {repeated}.",
            "If one unit can have several rows, give it role: group. If not, remove the repeats.",
        )
    if empty := rows_by_split({split: counts.empty_ids for split, counts in splits.items()}):
        yield finding(
            "error", [name], f"{name} is the id, but is empty in {empty}.", "Fill it, or use role: ignore."
        )


def disjoint_splits(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    ids, groups = protocol.with_role("id"), [] if protocol.time else protocol.with_role("group")
    groups = protocol.with_role("group") if protocol.new_groups else groups
    if not ids and not groups:
        raise NothingToJudge("no id or group keeps units apart")
    for overlap in evidence.summary.overlaps:
        for names, rows in ((ids, overlap.ids), (groups, overlap.groups)):
            if names and rows:
                later, earlier = rows_by_split({overlap.later: rows}), SPLIT_LABELS[overlap.earlier]
                yield finding(
                    "error",
                    names,
                    f"The {listing(names)} of {later} is among the {earlier} rows too.",
                    "Keep each unit in one split. If each file numbers its own rows, use role: ignore.",
                )


def time_order(evidence: Evidence) -> Findings:
    if (time := evidence.protocol.time) is None:
        raise NothingToJudge("no column is the time")
    for overlap in evidence.summary.overlaps:
        if overlap.not_later:
            later, earlier = rows_by_split({overlap.later: overlap.not_later}), SPLIT_LABELS[overlap.earlier]
            yield finding(
                "error",
                [time],
                f"The {earlier} rows reach as far in {time} as {later}, so a model would see ahead.",
                "Move rows between the files so that each split follows the one before.",
            )


def groups_over_time(evidence: Evidence) -> Findings:
    groups, summary = evidence.protocol.with_role("group"), evidence.summary
    if not groups or not evidence.protocol.time:
        raise NothingToJudge("the study does not have both a group and a time")
    if rows := max(overlap.groups for overlap in summary.overlaps if overlap.later == "test"):
        yield finding(
            "note",
            groups,
            f"Time decides the split, so at least {rows:,} of {count(summary.rows['test'], 'test row')} "
            f"share their {listing(groups)} with an earlier row.",
            "If you will predict only for new groups, add new_groups: true under data.",
        )


def missing_groups(evidence: Evidence) -> Findings:
    protocol, splits = evidence.protocol, evidence.summary.splits
    groups = [] if protocol.time else protocol.with_role("group")
    if not groups:
        raise NothingToJudge("no group decides the split")
    for name in groups:
        gaps = {split: counts.columns[name].gaps for split, counts in splits.items()}
        share = sum(gaps.values()) / sum(evidence.summary.rows.values())
        if share >= min(_UNGROUPED_SHARES):
            yield finding(
                "error" if share >= max(_UNGROUPED_SHARES) else "warning",
                [name],
                f"{name} is the group, but is empty in {rows_by_split(gaps)}. "
                "Each such row is split on its own, so a model may have seen others of its group.",
                "If the file names a group only in its first row, repeat the name in every row.",
            )


def group_spellings(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    names = [name for name in protocol.with_role("group") if is_text(evidence.train.frame[name])]
    if protocol.time or not names:
        raise NothingToJudge("no group of text decides the split")
    for name in names:
        train, validation = (
            pd.Series(rows.frame[name].dropna().unique(), dtype=str) for rows in evidence.development
        )
        known = dict(zip(_bare(train), train, strict=True))
        twins = _bare(validation).map(known).dropna()
        twins = twins[twins != validation[twins.index]]
        if len(twins):
            share = evidence.validation.frame[name].isin(validation[twins.index]).mean()
            yield finding(
                "error" if share >= _RESPELLED else "warning",
                [name],
                f"In {share:.0%} of validation rows, {name} differs from a group in training only by spaces "
                f"or punctuation, as {validation[twins.index[0]]!r} does from {twins.iloc[0]!r}.",
                "If they are the same, give each group one spelling in the file.",
            )


def _bare(labels: pd.Series) -> pd.Series:
    """The labels in lower case, without spaces or signs. One before a digit stays: 1-12 is not 11-2."""
    return labels.str.lower().str.replace(r"[\s.,'_-]+([^\s\d.,'_-]|$)", r"\1", regex=True)


def small_splits(evidence: Evidence) -> Findings:
    small = [
        f"{SPLIT_LABELS[split]} has {count(counts.rows, 'row')}"
        + (f" in {count(counts.units, 'unit')}" if counts.units < counts.rows else "")
        for split, counts in evidence.summary.splits.items()
        if counts.units < FEWEST_UNITS
    ]
    if small:
        yield finding(
            "warning",
            [],
            f"Fewer than {FEWEST_UNITS} independent units support no precise conclusion: {listing(small)}.",
            "Gather more, or change data.sizes.",
        )


def rows_left_out(evidence: Evidence) -> Findings:
    for left in evidence.summary.left_out:
        columns = [left.column] if left.column else []
        message = (
            f"{count(left.rows, 'row')} {'was' if left.rows == 1 else 'were'} left out because {left.reason}."
        )
        if left.looks_at_target and left.rule != "no_target":
            yield finding(
                "warning",
                columns,
                f"{message} That filters by outcome, which cannot be done at the moment of prediction.",
                "Keep the rule only for outcomes that are recording errors; hard cases belong in the score.",
            )
        else:
            yield finding("note", columns, message, "The result says nothing about such rows.")


def drift(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    train, validation = (rows.take(sample_of(len(rows), _ROWS_COMPARED)) for rows in evidence.development)
    # Rows of one unit move together, so chance is judged by units.
    units = [len(np.unique(rows.units)) for rows in (train, validation)]
    if min(units) < _FEWEST_COMPARED:
        raise NothingToJudge(f"a split has fewer than {_FEWEST_COMPARED} units")
    implied = {*evidence.inquiry.calendar, *protocol.lagged_outcomes}  # by the time, or by the target's shift
    names = [name for name in protocol.features if name not in implied]
    found = shifts(train.frame, validation.frame, [protocol.target, *names], units)
    if not (shares := {shift.column: shift.moved for shift in found if shift.moved > _LEAST_SHIFT}):
        return
    moved, shown = list(shares), listing(f"{name} ({share:.0%})" for name, share in shares.items())
    message = f"Validation rows differ from training rows in {shown}, by the share of rows that moved."
    if protocol.time:
        remedy = "That is usual over time, and the score on later rows includes what it costs."
        yield finding("note", moved, message, remedy)
    else:
        yield finding(
            "warning", moved, message, "Check that both were gathered and recorded in the same way."
        )


def unseen_levels(evidence: Evidence) -> Findings:
    train, validation = (rows.frame for rows in evidence.development)
    protocol = evidence.protocol
    names = [name for name in protocol.features if is_text(train[name]) and name not in protocol.texts]
    if not names:
        raise NothingToJudge("no feature is a category")
    unseen = {
        name: (validation[name].notna() & ~validation[name].isin(train[name].unique())).mean()
        for name in names
    }
    if often := [name for name in names if unseen[name] >= _UNSEEN_SHARE]:
        shown = listing(f"{name} ({unseen[name]:.0%})" for name in often)
        yield finding(
            "note",
            often,
            f"Many validation rows have a level that no training row has, in {shown}.",
            "Such rows are predicted, and flagged out of range. A coarser column may serve better.",
        )
