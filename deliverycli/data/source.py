"""One source's rows, typed, filtered and hashed: all that a split is cut from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Ints
from deliverycli.data.cells import Cells, cells_of
from deliverycli.data.columns import Typed, derived_again
from deliverycli.data.hashing import Hashes, hash_values
from deliverycli.data.origins import rolled
from deliverycli.data.records import LeftOut, Rule
from deliverycli.data.rows import Rows, Values, frame_of, taken
from deliverycli.data.times import known_from
from deliverycli.data.units import content_columns, unit_keys
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import names_in
from deliverycli.protocol.lags import moving_with_origin
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.wording import count

# Rows are complete once this share of outcomes has had time to arrive. The last few may take for ever.
_COMPLETE = 0.99


def where_of(protocol: Protocol) -> str | None:
    return protocol.data.where if isinstance(protocol.data, Files) else None


def idle_columns(protocol: Protocol) -> list[str]:
    """Columns that are listed and no more: they have no type or rule, and nothing draws on them."""
    used = {name for column in protocol.columns.values() for name in column.uses}
    used |= set(names_in(where) if (where := where_of(protocol)) else ())
    return [
        name
        for name, column in protocol.columns.items()
        if column.role in ("ignore", "after")
        and not (name in used or column.declared_type or column.formula or column.invalid == "drop")
    ]


class _Rule(NamedTuple):
    """One reason to leave rows out."""

    kind: Rule
    column: str | None
    reason: str
    looks_at: list[str]
    removed: Bools


def _filter_rows(protocol: Protocol, typed: Typed, only_needs_target: bool) -> tuple[Bools, list[LeftOut]]:
    """Which rows are kept, and how many each rule left out.

    A value that must stop the study removes no row: it is refused once the row's split is known.
    """
    kept = np.ones(len(typed.source), bool)
    left_out = []
    for kind, column, reason, looks_at, removed in _rules(protocol, typed, only_needs_target):
        if rows := int(np.count_nonzero(kept & removed)):
            by_target = _is_outcome(protocol, looks_at)
            left_out.append(
                LeftOut(rule=kind, column=column, reason=reason, rows=rows, looks_at_target=by_target)
            )
            kept &= ~removed
    for name in protocol.with_role("weight", "exposure"):
        _refuse_bad_weights(protocol, typed, name, kept)
    return kept, left_out


def _refuse_bad_weights(protocol: Protocol, typed: Typed, name: str, kept: Bools) -> None:
    """Refuses a missing or negative weight or exposure. It quotes no value, as some may be test rows'."""
    role = protocol.columns[name].role
    for fault, is_bad, remedy in (
        ("is missing", _is_missing(protocol, typed, name), f"derive the {role} with fill({name}, 1)"),
        ("is below 0", typed.values[name] < 0, "give the column range: [0, null] and invalid: drop"),
    ):
        if len(rows := np.flatnonzero(is_bad & kept)):
            raise DataError(
                f"the {role} {name} {fault} in {count(len(rows), 'row')}, "
                f"first at {typed.source.place(int(rows[0]))}.",
                f"Make every row's {role} 0 or more: mend the rows, or {remedy}.",
            )


def binding_rows(protocol: Protocol, typed: Typed, name: str) -> Bools | None:
    """The rows in which a column must have its type: those that `where` keeps, unless `where` needs it."""
    where = where_of(protocol)
    return _meeting(where, typed) if where and name not in protocol.ancestry(names_in(where)) else None


def _meeting(condition: str, typed: Typed) -> Bools:
    return matches(condition, typed.frame(names_in(condition)))


def _rules(protocol: Protocol, typed: Typed, only_needs_target: bool) -> Iterator[_Rule]:
    """Yields the rules that leave rows out, in the order in which they apply."""
    where, target, time = where_of(protocol), protocol.target, protocol.time
    behind_target, no_target = protocol.ancestry([target]), _is_missing(protocol, typed, target)
    if where and not only_needs_target:
        yield _Rule("where", None, f"they do not meet `{where}`", names_in(where), ~_meeting(where, typed))
    for name, column in typed.columns.items():
        # A missing value that leaves the target without a value removes the row as surely as a drop.
        if column.invalid == "drop" or (column.invalid == "missing" and name in behind_target):
            broken = _mask(typed, typed.wrong_type.get(name), typed.out_of_range.get(name))
            removed = broken if column.invalid == "drop" else broken & no_target
            yield _Rule("invalid", name, f"{name} is outside its type or range", [name], removed)
    if protocol.columns[target].formula:
        # Such as the logarithm of 0.
        complete = np.all(
            [pd.notna(typed.values[name]) for name in behind_target if name in typed.header], axis=0
        )
        yield _Rule(
            "no_target", target, f"the formula of {target} gives no value", [target], no_target & complete
        )
    yield _Rule("no_target", target, f"they have no {target}", [], no_target)
    for name in protocol.with_role("weight", "exposure"):
        reason = f"their {protocol.columns[name].role}, {name}, is 0"
        yield _Rule("no_weight", name, reason, [name], typed.values[name] == 0)
    if time and not only_needs_target:
        yield _Rule("no_time", time, f"they have no {time}", [], _is_missing(protocol, typed, time))
        # A ready-made test is taken as it is, and a custodian's has been cut already.
        if (known_at := protocol.known_at) in typed.values and not getattr(protocol.data, "test_path", None):
            reason = f"they are too recent for their slower outcomes to be known, by {known_at}"
            yield _Rule(
                "no_target", known_at, reason, [], _too_recent(typed.values[time], typed.values[known_at])
            )


def _too_recent(times: Values, known_at: Values) -> Bools:
    """The rows that lie closer to the file's last outcome than slow outcomes take.

    Of those only the quick ones are in, so a test on them would flatter. The delay is the earlier half's.
    """
    known = known_from(times, known_at)
    if not len(rows := np.flatnonzero(pd.notna(known))):
        return np.zeros(len(times), bool)
    early = rows[times[rows] <= np.sort(times[rows])[len(rows) // 2]]
    delay = np.sort(known[early] - times[early])[int(_COMPLETE * len(early))]
    return np.asarray(times > known[rows].max() - delay)


def _is_missing(protocol: Protocol, typed: Typed, name: str) -> Bools:
    """Which rows lack a value, not counting an unreadable one that must stop the study."""
    strict = (source for source in protocol.ancestry([name]) if typed.columns[source].invalid == "fail")
    return np.asarray(pd.isna(typed.values[name]) & ~_mask(typed, *map(typed.wrong_type.get, strict)))


def _mask(typed: Typed, *positions: Ints | None) -> Bools:
    marked = np.zeros(len(typed.source), bool)
    for rows in positions:
        if rows is not None:
            marked[rows] = True
    return marked


def _is_outcome(protocol: Protocol, names: list[str]) -> bool:
    """Whether the columns draw on the target, or on a part of it that is not known beforehand."""
    return not protocol.outcome_columns.isdisjoint(protocol.recent_ancestry(names))


@dataclass(frozen=True)
class SourceRows:
    """All the typed rows of one source, and the positions of those that are kept."""

    typed: Typed
    cells: dict[str, Cells]
    kept: Ints
    left_out: list[LeftOut]
    content: Hashes  # of each row's features and target
    keys: Hashes  # of each row's unit

    def lightened(self) -> "SourceRows":
        """A copy without the declared columns' raw cells, which only a message about a bad value needs."""
        source, listed = self.typed.source, set(self.typed.header.values())
        unlisted = {name: raw for name, raw in source.columns.items() if name not in listed}
        return replace(self, typed=replace(self.typed, source=replace(source, columns=unlisted)))


def part_of(protocol: Protocol, typed: Typed, jobs: int = 1, only_needs_target: bool = False) -> SourceRows:
    """Filters a typed source's rows, and hashes each one's content and unit."""
    kept, left_out = _filter_rows(protocol, typed, only_needs_target)
    cells = cells_of(typed.source, jobs)
    content = hash_values(typed.values, content_columns(protocol), len(typed.source))
    # Simulated rows are drawn independently, however alike they turn out.
    if typed.source.is_simulated and not protocol.with_role("group"):
        keys = np.arange(len(content), dtype=np.uint64)
    else:
        keys = unit_keys(protocol, typed, cells)
    return SourceRows(typed, cells, np.flatnonzero(kept), left_out, content, keys)


def with_rolling_origins(protocol: Protocol, part: SourceRows, cuts: Mapping[Any, Ints]) -> SourceRows:
    """Under a range of horizons, the part with origins rolled through each of its held-out cuts."""
    held_out = [rows for name, rows in cuts.items() if name != "train"]
    if not (protocol.ahead and protocol.time and held_out):
        return part
    starts = np.array([part.typed.values[protocol.time][rows].min() for rows in held_out])
    names = [name for name in protocol.derived if moving_with_origin(protocol, [name])]
    typed = derived_again(part.typed, names, partial(rolled, starts))
    return replace(
        part, typed=typed, content=hash_values(typed.values, content_columns(protocol), len(part.keys))
    )


@dataclass(frozen=True)
class SplitRows:
    """Some rows of a part, in order."""

    part: SourceRows
    positions: Ints

    def units(self) -> Ints:
        """Each row's unit, numbered from 0 as they appear."""
        keys = self.part.keys[self.positions]
        runs = np.append(True, keys[1:] != keys[:-1])
        ordered = np.sort(keys[runs])
        # Usually each unit is one run of rows, and a table of all the keys is not needed.
        is_in_runs = (ordered[1:] != ordered[:-1]).all()
        return np.asarray(np.cumsum(runs) - 1 if is_in_runs else pd.factorize(keys)[0], np.int64)

    def values(self) -> dict[str, Values]:
        """The rows' values in each column, in declared order."""
        typed = self.part.typed
        return {
            name: taken(typed.values[name], self.positions) for name in typed.columns if name in typed.values
        }

    def rows(self) -> Rows:
        return Rows(frame_of(self.values(), len(self.positions)), self.units())
