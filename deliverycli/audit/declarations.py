"""Checks that the protocol states what a reviewer must know, and that every row keeps to it."""

from collections.abc import Iterator

from deliverycli.audit.check import Evidence, NothingToJudge, Problem
from deliverycli.audit.splits import rows_by_split
from deliverycli.data.records import SplitName
from deliverycli.profiling.extremes import spelled
from deliverycli.wording import listing

_MOSTLY = 0.5
_NOTICEABLE = 0.01


def _counts(evidence: Evidence, name: str, what: str) -> dict[SplitName, int]:
    return {split: getattr(counts.columns[name], what) for split, counts in evidence.summary.splits.items()}


def _places(evidence: Evidence, name: str) -> str:
    places = [place for counts in evidence.summary.splits.values() for place in counts.columns[name].places]
    return f" ({'; '.join(places[:3])})" if places else ""


def task_facts(evidence: Evidence) -> Iterator[Problem]:
    if unstated := [key for key, fact in evidence.protocol.task if not fact]:
        yield Problem(
            "note",
            [],
            f"The task does not state {listing(unstated, 'or')}, which no check can find out.",
            "Say each in your own words under task; the report quotes them.",
        )


def units_and_ranges(evidence: Evidence) -> Iterator[Problem]:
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
        yield Problem(
            "note",
            [name for name, column in read.items() if not column.unit or not column.range],
            " ".join(parts),
            "A range catches impossible values, in these rows and in those that you predict later.",
        )


def after_columns(evidence: Evidence) -> Iterator[Problem]:
    if names := evidence.protocol.with_role("after"):
        yield Problem(
            "note",
            names,
            f"Known only after the prediction, and so kept from every model: {listing(names)}.",
            "Check that every feature is known by then.",
        )


def types(evidence: Evidence) -> Iterator[Problem]:
    for name in evidence.protocol.columns:
        if rows := rows_by_split(_counts(evidence, name, "wrong_type")):
            yield Problem(
                "warning",
                [name],
                f"{name} is no {evidence.summary.types[name]} in {rows}{_places(evidence, name)}. "
                "It is a gap there.",
                "If those are marks for a gap, list them under missing; if not, mend them.",
            )


def ranges(evidence: Evidence) -> Iterator[Problem]:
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
            yield Problem("error", [name], message, remedy)
        else:
            yield Problem("note", [name], f"{message} It is a gap there.", "Check that they are mistakes.")


def gaps(evidence: Evidence) -> Iterator[Problem]:
    counts = {name: _counts(evidence, name, "gaps") for name in evidence.protocol.features}
    if gappy := [name for name in counts if counts[name]["train"]]:
        gappy.sort(key=lambda name: -counts[name]["train"])
        shown = listing(
            (f"{name} ({', '.join(f'{n:,}' for n in counts[name].values())})" for name in gappy), most=6
        )
        yield Problem(
            "note",
            gappy,
            f"Gaps in training, validation and test rows: {shown}.",
            "They are filled from training rows alone. Say how they arise under task.missingness.",
        )


def new_gaps(evidence: Evidence) -> Iterator[Problem]:
    rows = evidence.summary.rows
    counts = {name: _counts(evidence, name, "gaps") for name in evidence.protocol.features}
    growth = {
        name: max(gaps[split] / rows[split] for split in rows) - gaps["train"] / rows["train"]
        for name, gaps in counts.items()
    }
    if names := [name for name in counts if growth[name] > (_MOSTLY if counts[name]["train"] else 0)]:
        names.sort(key=lambda name: -growth[name])
        shown = listing((f"{name} ({rows_by_split(counts[name])})" for name in names), most=4)
        yield Problem(
            "warning" if growth[names[0]] >= _NOTICEABLE else "note",
            names,
            f"Held-out rows have gaps where training rows have none, or far fewer: in {shown}.",
            "They are filled, but a model has seen little or nothing like them.",
        )
