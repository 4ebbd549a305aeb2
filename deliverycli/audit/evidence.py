"""What a check may see, and how it answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.audit.records import Finding, Severity
from deliverycli.data.hashing import hash_columns
from deliverycli.data.records import DataSummary
from deliverycli.data.rows import Rows, frame_of, values_of
from deliverycli.profiling.dependence import Dependence
from deliverycli.profiling.extremes import Extreme, odd_extremes
from deliverycli.profiling.probes import Probe
from deliverycli.profiling.relations import Relation, closeness, exact_relations
from deliverycli.profiling.statistics import FEWEST_ROWS, is_number, is_row_number, sample_of
from deliverycli.protocol.columns import Role, is_a_measure
from deliverycli.protocol.schema import Protocol

Findings = Iterator[Finding]


def finding(severity: Severity, columns: Iterable[str], message: str, remedy: str) -> Finding:
    """The checklist adds the check's name, and the user's answer."""
    return Finding(check="", severity=severity, columns=tuple(columns), message=message, remedy=remedy)


class NothingToJudge(Exception):
    """The check does not apply, for the reason given; that is not a pass."""


@dataclass(frozen=True)
class Evidence:
    """The development rows, and of the test rows only the counts in `summary`.

    What several checks measure is measured here, once.
    """

    protocol: Protocol
    summary: DataSummary
    train: Rows
    validation: Rows
    unlisted: pd.DataFrame  # the training rows' other columns
    positions: Ints | None = None  # of the training rows in their file, if they come from one

    @property
    def development(self) -> tuple[Rows, Rows]:
        return self.train, self.validation

    def is_row_number(self, column: pd.Series) -> bool:
        left_out = sum(left.rows for left in self.summary.left_out)
        return is_row_number(column, sum(self.summary.rows.values()) + left_out)

    def require_learnable(self, rows: int = FEWEST_ROWS) -> None:
        if not self.protocol.features:
            raise NothingToJudge("no column is a feature")
        self.require_rows(rows)

    def require_rows(self, rows: int = FEWEST_ROWS) -> None:
        if len(self.train) < rows:
            raise NothingToJudge(f"there are fewer than {rows} training rows")

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Enough training rows to judge a column's shape by."""
        return self.train.take(sample_of(len(self.train))).frame

    @cached_property
    def sampled_target(self) -> Floats:
        return self.sample[self.protocol.target].to_numpy()

    @cached_property
    def closeness(self) -> dict[str, float]:
        """Of the inputs that could leak: one from the time or earlier targets alone is known beforehand."""
        protocol = self.protocol
        clock = {*protocol.ancestry(protocol.with_role("time"))}
        known = {name for name in protocol.derived if {*protocol.ancestry([name])} - clock == {name}}
        past = {*protocol.ancestry([protocol.target, *protocol.series]), *clock, *protocol.derived}
        known |= {
            name
            for name in protocol.lagged_outcomes
            if past.issuperset(protocol.ancestry([name]))
            and {*protocol.derived, *clock}.issuperset(protocol.recent_ancestry([name]))
        }
        names = [name for name in protocol.features + protocol.side_inputs if name not in known]
        return closeness(self.sample[names], self.sampled_target)

    @cached_property
    def relations(self) -> list[Relation]:
        times = self.sample[time] if (time := self.protocol.time) else None
        return exact_relations(self.sample[list(self.closeness)], self.sampled_target, self.closeness, times)

    @cached_property
    def dependence(self) -> Dependence:
        protocol = self.protocol
        # A declared group is kept apart, unless time decides the split.
        roles: list[Role] = ["feature", "ignore", "after"]
        names = protocol.with_role(*roles, "group") if protocol.time else protocol.with_role(*roles)
        columns = {name: self.train.frame[name] for name in names} | dict(self.unlisted.items())
        return Dependence(
            Probe(self.train, protocol.target, protocol.features, protocol.time),
            frame_of({str(name): values_of(column) for name, column in columns.items()}, len(self.train)),
            self.positions,
            [name for name, column in protocol.columns.items() if is_a_measure(column.unit)],
            len(self.train) / sum(self.summary.rows.values()),
            protocol.id,
        )

    @cached_property
    def extremes(self) -> list[tuple[str, Extreme]]:
        return [
            (name, extreme)
            for name in self.protocol.with_role("target", "feature")
            if is_number(self.train.frame[name])
            for extreme in odd_extremes(np.concatenate([rows.frame[name] for rows in self.development]))
        ]

    @cached_property
    def twins(self) -> pd.DataFrame:
        """The training rows whose features another has too: a key of those `inputs`, and the `target`."""
        keys = hash_columns(self.train.frame, self.protocol.features)
        ordered = np.sort(keys)
        repeated = pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]])
        target = self.train.frame[self.protocol.target].to_numpy()
        return pd.DataFrame({"inputs": keys[repeated], "target": target[repeated]})
