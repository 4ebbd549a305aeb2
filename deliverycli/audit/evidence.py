"""What a check may see, and how it answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.audit.questions import Inquiry
from deliverycli.audit.records import Finding, Severity
from deliverycli.data.hashing import hash_columns
from deliverycli.data.records import DataSummary
from deliverycli.data.rows import Rows
from deliverycli.profiling.statistics import FEWEST_ROWS, is_number, is_row_number, sample_of
from deliverycli.profiling.values import Extreme, odd_extremes
from deliverycli.protocol.schema import Protocol

Findings = Iterator[Finding]


def finding(severity: Severity, columns: Iterable[str], message: str, remedy: str) -> Finding:
    """A finding, to which the checklist adds the check's name and the user's reason."""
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
    jobs: int = 1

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
    def inquiry(self) -> Inquiry:
        is_drawn = self.summary.method == "simulation"
        return Inquiry(self.protocol, self.train, self.unlisted, self.positions, is_drawn, self.jobs)

    @cached_property
    def extremes(self) -> list[tuple[str, Extreme]]:
        return [
            (name, extreme)
            for name in self.protocol.with_role("target", "feature")
            if is_number(self.train.frame[name]) and name not in self.protocol.lagged_outcomes
            for extreme in odd_extremes(np.concatenate([rows.frame[name] for rows in self.development]))
        ]

    @cached_property
    def twins(self) -> pd.DataFrame:
        """The training rows whose features another has too: a key of those `inputs`, and the `target`."""
        keys = hash_columns(self.train.frame, self.protocol.with_role("feature", "exposure"))
        ordered = np.sort(keys)
        repeated = pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]])
        target = self.train.frame[self.protocol.target].to_numpy()
        return pd.DataFrame({"inputs": keys[repeated], "target": target[repeated]})
