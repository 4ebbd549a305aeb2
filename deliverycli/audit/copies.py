"""Checks for rows that repeat others, exactly."""

import math

import numpy as np

from deliverycli.audit.evidence import Evidence, Findings, finding
from deliverycli.audit.splits import SPLIT_LABELS
from deliverycli.wording import count, figure, listing

_GROSS_SHARE = 0.02  # of a split: so many copies move its score
_GROSS_ROWS = 3  # fewer may be a pair by chance
_OTHER_TARGETS = 0.25  # of the rows with another's features; mistaken copies have none
_HEAP_REPEATS = 3  # mistaken copies come in pairs, and a kind of case again and again
_LEEWAY = 2  # a heap's share varies from split to split
_NEAR_STEPS = 10  # of the target's finest step, on each side: near enough to be as likely as an exact match
_SIGMAS = 4  # by which a count of coincidences may exceed its mean


def copied_rows(evidence: Evidence) -> Findings:
    evidence.require_learnable(1)
    summary = evidence.summary
    usual = _LEEWAY * _heap_share(evidence)
    counts = {
        (found.earlier, found.later): found.identical_rows if found.copied_rows is None else found.copied_rows
        for found in summary.overlaps
    }
    counts = {
        (earlier, later): rows
        for (earlier, later), rows in counts.items()
        if rows > usual * summary.rows[later]
        and rows > _most_by_chance(evidence, summary.rows[earlier] * summary.rows[later])
    }
    if not counts or summary.method == "simulation":
        return
    share = max(rows / summary.rows[later] for (_, later), rows in counts.items())
    shown = listing(
        f"{count(rows, f'{SPLIT_LABELS[later]} row')} in the {SPLIT_LABELS[earlier]} rows"
        for (earlier, later), rows in counts.items()
    )
    is_gross = share >= _GROSS_SHARE and max(counts.values()) >= _GROSS_ROWS
    if _cases_recur(evidence):
        by_nature = _LEEWAY * evidence.twins.duplicated(keep=False).sum() / len(evidence.train)
        is_gross = is_gross and share > by_nature and not evidence.protocol.time
    yield finding(
        "error" if is_gross else "warning",
        [],
        f"Held-out rows have copies, with the same features and target, that a model can recall: {shown}.",
        _copies_remedy(evidence),
    )


def _copies_remedy(evidence: Evidence) -> str:
    if evidence.summary.method == "hash" and not evidence.summary.ready_made:
        return (
            "Remove the copies, or keep them together: under data.key, list the target and only those "
            "columns in which copies agree."
        )
    return (
        "Remove the copies, or put each in the split of its original. "
        "Where a time, a group or a ready-made file decides the split, data.key cannot do that."
    )


def _cases_recur(evidence: Evidence) -> bool:
    """Whether the same features come again with other targets too, as a daily flight does with its fares."""
    twins = evidence.twins
    # Rows agree in the commonest target by chance, as policies without a claim do.
    is_rarer = ~twins["target"].isin(twins["target"].mode()[:1])
    twins = twins[twins["inputs"].isin(twins["inputs"][is_rarer])]
    inputs = twins["inputs"].nunique()
    return len(twins.drop_duplicates()) - inputs > _OTHER_TARGETS * (len(twins) - inputs)


def _most_by_chance(evidence: Evidence, pairs: int) -> float:
    """How many of so many pairs of rows may agree by coincidence, judged by the training rows that nearly do.

    Rows with the same features differ by a step or two of the target as often as by none. Copies do not.
    """
    twins, rows = evidence.twins, len(evidence.train)
    steps = np.diff(np.unique(twins["target"]))
    if not len(steps):
        return 0.0
    # Complex numbers sort by their real part first, and so by the features and then by the target.
    ordered = np.sort(twins["inputs"].factorize()[0] + 1j * twins["target"].to_numpy())
    reach = 1j * (_NEAR_STEPS + 0.5) * steps.min()
    near = np.searchsorted(ordered, ordered + reach, "right") - np.searchsorted(ordered, ordered, "right")
    expected = float(near.sum() / _NEAR_STEPS * pairs / rows**2)
    return expected + _SIGMAS * math.sqrt(expected)


def _heap_share(evidence: Evidence) -> float:
    """The share of training rows that repeat at one common target, as a shop's closed days do at 0."""
    twins = evidence.twins
    heap = twins[twins["target"].isin(twins["target"].mode()[:1])]
    is_a_heap = len(heap) >= max(len(twins) / 2, _HEAP_REPEATS * heap["inputs"].nunique())
    return len(heap) / len(evidence.train) if is_a_heap else 0.0


def repeated_rows(evidence: Evidence) -> Findings:
    evidence.require_learnable(1)
    repeats = sum(split.repeated_rows for split in evidence.summary.splits.values())
    if repeats:
        yield finding(
            "note",
            [],
            f"{count(repeats, 'row repeats', 'rows repeat')} another in the same split.",
            "If they are copies, and not separate events, remove them from the file: each counts in full.",
        )


def conflicting_targets(evidence: Evidence) -> Findings:
    evidence.require_learnable(1)
    twins, target = evidence.twins, evidence.protocol.target
    if twins.empty:
        return
    misses = (twins["target"] - twins.groupby("inputs")["target"].transform("median")).abs()
    if rows := int(twins["inputs"].isin(twins["inputs"][misses > 0]).sum()):
        floor = figure(misses.sum() / rows, evidence.protocol.columns[target].unit)
        yield finding(
            "note",
            [target],
            f"{count(rows, 'training row')} share their features with a row whose {target} differs. "
            f"On them no model can have an MAE below {floor}.",
            "If they should agree, mend them; if something tells them apart, add it as a feature.",
        )
