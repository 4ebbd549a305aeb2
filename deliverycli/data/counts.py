"""The counts that describe each split."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.data.hashing import Hashes, hash_values
from deliverycli.data.records import ColumnCounts, LeftOut, SplitName, SplitOverlap, SplitSummary
from deliverycli.data.rows import Values
from deliverycli.data.source import SourceRows, SplitRows
from deliverycli.data.times import known_by, known_from
from deliverycli.data.units import content_columns, copies_among, named_keys, repeats_in
from deliverycli.errors import DataError
from deliverycli.protocol.schema import Protocol

ValuesByName = dict[str, Values]

_PLACES_SHOWN = 3


@dataclass(frozen=True)
class Tally:
    """A split's summary, and what is needed to compare it with another. The hashes are sorted."""

    name: SplitName
    summary: SplitSummary
    ids: Hashes
    groups: Hashes
    content: Hashes
    times: NDArray[Any] | None
    known_at: NDArray[Any] | None
    copies: Callable[[Hashes], Hashes]  # of rows that another split repeats, those that are copies


def tally(
    protocol: Protocol, name: SplitName, selection: SplitRows, values: ValuesByName, units: int
) -> Tally:
    """Counts one split's rows, repeats and missing values, and keeps its keys for `overlap`."""
    content = selection.part.content[selection.positions]
    ids, groups = (_sorted_keys(values, protocol.with_role(role)) for role in ("id", "group"))
    ordered, source = np.sort(content), selection.part.typed.source
    summary = SplitSummary(
        rows=len(content),
        units=units,
        file=None if source.is_simulated else source.name,
        columns=_column_counts(selection, values),
        repeated_ids=len(repeats_in(ids)),
        empty_ids=len(content) - len(ids) if protocol.id else 0,
        repeated_rows=len(repeats_in(ordered)),
        digest=_digest(protocol, values, content),
    )
    times, known_at = (values[column] if column else None for column in (protocol.time, protocol.known_at))
    return Tally(
        name, summary, ids, groups, ordered, times, known_at, partial(_copies, protocol, selection.part)
    )


def _copies(protocol: Protocol, part: SourceRows, repeats: Hashes) -> Hashes:
    """The repeated rows that count as copies by the split's own rule, judged on the features and target."""
    names = [part.typed.header.get(name) for name in protocol.sources_of(content_columns(protocol))]
    return copies_among(repeats, part.content, [part.cells[name] for name in names if name in part.cells])


def overlap(earlier: Tally, later: Tally, horizon: str | None) -> SplitOverlap:
    """Counts the ids, groups, rows and times that the later split shares with the earlier."""
    early = [] if earlier.times is None or later.times is None else later.times <= earlier.times.max()
    identical = _shared(earlier.content, later.content)
    return SplitOverlap(
        earlier=earlier.name,
        later=later.name,
        ids=len(_shared(earlier.ids, later.ids)),
        groups=len(_shared(earlier.groups, later.groups)),
        identical_rows=len(identical),
        copied_rows=len(earlier.copies(identical)),
        not_later=int(np.count_nonzero(early)),
        within_horizon=_within_horizon(earlier, later, horizon),
    )


def _within_horizon(earlier: Tally, later: Tally, horizon: str | None) -> int:
    """How many earlier rows' outcomes are unknown when the later split is first predicted."""
    if earlier.times is None or later.times is None or (not horizon and earlier.known_at is None):
        return 0
    is_known = known_by(known_from(earlier.times, earlier.known_at), later.times.min(), horizon)
    if earlier.name == "train" and not is_known.any():
        when = (
            f"lies data.horizon, {horizon}, or more" if earlier.known_at is None else "has its outcome known"
        )
        raise DataError(
            f"no training row {when} before the {later.name} rows.",
            "Bring earlier rows, or check the horizon and the order of the splits.",
        )
    return int(np.count_nonzero(~is_known))


def merged(entries: Iterable[LeftOut]) -> tuple[LeftOut, ...]:
    """One entry for each reason, over all sources."""
    by_reason: dict[str, LeftOut] = {}
    for entry in entries:
        before = by_reason[entry.reason].rows if entry.reason in by_reason else 0
        by_reason[entry.reason] = entry.model_copy(update={"rows": before + entry.rows})
    return tuple(by_reason.values())


def _sorted_keys(values: ValuesByName, names: list[str]) -> Hashes:
    if not names:
        return np.zeros(0, np.uint64)
    keys, is_named = named_keys([values[name] for name in names])
    return np.sort(keys[is_named])


def _shared(earlier: Hashes, later: Hashes) -> Hashes:
    """The `later` keys that are among the sorted `earlier` ones."""
    if not len(earlier):
        return earlier
    return np.asarray(later[earlier.take(np.searchsorted(earlier, later), mode="clip") == later])


def _digest(protocol: Protocol, values: ValuesByName, content: Hashes) -> str:
    """A SHA-256 of the typed rows, in any order.

    Derived columns are left out: the protocol fixes them, and their last bits vary by machine.
    """
    hashed, derived = set(content_columns(protocol)), set(protocol.derived)
    # A row's hash is a sum over its columns, so `content` needs only correcting.
    added = hash_values(values, set(values) - hashed - derived, len(content))
    rows = content + added - hash_values(values, hashed & derived, len(content))
    return hashlib.sha256(np.sort(rows).astype("<u8", copy=False).data).hexdigest()


def _column_counts(selection: SplitRows, values: ValuesByName) -> dict[str, ColumnCounts]:
    typed = selection.part.typed
    is_member = np.zeros(len(typed.source), bool)
    is_member[selection.positions] = True
    counts = {}
    for name in values:
        broken = (found.get(name, np.zeros(0, np.int64)) for found in (typed.wrong_type, typed.out_of_range))
        wrong, outside = (rows[is_member[rows]] for rows in broken)
        first = sorted([*wrong[:_PLACES_SHOWN], *outside[:_PLACES_SHOWN]])[:_PLACES_SHOWN]
        counts[name] = ColumnCounts(
            gaps=int(np.count_nonzero(pd.isna(values[name]))),
            wrong_type=len(wrong),
            out_of_range=len(outside),
            places=tuple(map(typed.source.place, first)),
        )
    return counts
