"""Checks of the split itself, from the counts that the data step recorded."""

from collections.abc import Iterator

from deliverycli.audit.check import Evidence, NothingToJudge, Problem
from deliverycli.data.records import Overlap, SplitName
from deliverycli.wording import count, listing

SPLIT_LABELS: dict[SplitName, str] = {"train": "training", "validation": "validation", "test": "test"}
FEWEST_UNITS = 30


def rows_by_split(amounts: dict[SplitName, int]) -> str:
    """`8 training rows and 1 test row`."""
    return listing(count(rows, f"{SPLIT_LABELS[split]} row") for split, rows in amounts.items() if rows)


def _between(overlap: Overlap, rows: int) -> tuple[str, str]:
    return rows_by_split({overlap.later: rows}), SPLIT_LABELS[overlap.earlier]


def unique_ids(evidence: Evidence) -> Iterator[Problem]:
    if (name := evidence.protocol.id) is None:
        raise NothingToJudge("no column is the id")
    splits = evidence.summary.splits
    if repeated := rows_by_split({split: counts.repeated_ids for split, counts in splits.items()}):
        yield Problem(
            "error",
            [name],
            f"{name} is the id, but repeats an earlier row's in {repeated}.",
            "If one unit can have several rows, give it role: group. If not, remove the repeats.",
        )
    if empty := rows_by_split({split: counts.empty_ids for split, counts in splits.items()}):
        yield Problem(
            "error", [name], f"{name} is the id, but is empty in {empty}.", "Fill it, or use role: ignore."
        )


def disjoint_splits(evidence: Evidence) -> Iterator[Problem]:
    protocol = evidence.protocol
    ids, groups = protocol.with_role("id"), [] if protocol.time else protocol.with_role("group")
    if not ids and not groups:
        raise NothingToJudge("no id or group keeps units apart")
    for overlap in evidence.summary.overlaps:
        for names, rows in ((ids, overlap.ids), (groups, overlap.groups)):
            if names and rows:
                later, earlier = _between(overlap, rows)
                yield Problem(
                    "error",
                    names,
                    f"The {listing(names)} of {later} is among the {earlier} rows too.",
                    "Keep each unit in one split. If each file numbers its own rows, use role: ignore.",
                )


def time_order(evidence: Evidence) -> Iterator[Problem]:
    if (time := evidence.protocol.time) is None:
        raise NothingToJudge("no column is the time")
    for overlap in evidence.summary.overlaps:
        if overlap.not_later:
            later, earlier = _between(overlap, overlap.not_later)
            yield Problem(
                "error",
                [time],
                f"The {earlier} rows reach as far in {time} as {later}, so a model would see ahead.",
                "Move rows between the files so that each split follows the one before.",
            )


def groups_over_time(evidence: Evidence) -> Iterator[Problem]:
    groups, summary = evidence.protocol.with_role("group"), evidence.summary
    if not groups or not evidence.protocol.time:
        raise NothingToJudge("the study does not have both a group and a time")
    if rows := max(overlap.groups for overlap in summary.overlaps if overlap.later == "test"):
        yield Problem(
            "note",
            groups,
            f"Time decides the split, so at least {rows:,} of {count(summary.rows['test'], 'test row')} "
            f"share their {listing(groups)} with an earlier row.",
            f"If you will predict only for new groups, give {evidence.protocol.time} role: ignore.",
        )


def small_splits(evidence: Evidence) -> Iterator[Problem]:
    small = [
        f"{SPLIT_LABELS[split]} has {count(counts.rows, 'row')}"
        + (f" in {count(counts.units, 'unit')}" if counts.units < counts.rows else "")
        for split, counts in evidence.summary.splits.items()
        if counts.units < FEWEST_UNITS
    ]
    if small:
        yield Problem(
            "warning",
            [],
            f"Fewer than {FEWEST_UNITS} independent units support no precise conclusion: {listing(small)}.",
            "Gather more, or change data.sizes. With folds under selection, the choice rests on more rows.",
        )


def rows_left_out(evidence: Evidence) -> Iterator[Problem]:
    for left in evidence.summary.left_out:
        columns = [left.column] if left.column else []
        message = (
            f"{count(left.rows, 'row')} {'was' if left.rows == 1 else 'were'} left out because {left.reason}."
        )
        if left.looks_at_target and left.rule != "no_target":
            yield Problem(
                "warning",
                columns,
                f"{message} That filters by outcome, which cannot be done at the moment of prediction.",
                "Keep the rule only for outcomes that are recording errors; hard cases belong in the score.",
            )
        else:
            yield Problem("note", columns, message, "The result says nothing about such rows.")
