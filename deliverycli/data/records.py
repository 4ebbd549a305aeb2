"""What the data step records. Before `test`, these counts are all that is known of the test rows."""

from typing import Any, Literal

from deliverycli.expressions.types import ColumnType
from deliverycli.protocol.columns import Column
from deliverycli.protocol.sources import DataSource, FrozenReading, Reading
from deliverycli.records import Record

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
Method = Literal["simulation", "hash", "group", "time", "files"]
Rule = Literal[
    "where", "invalid", "no_target", "no_time", "no_weight", "sizes", "development", "new_groups", "reserve"
]


class ColumnCounts(Record):
    """One column in one split. Rows that `invalid: drop` removed are counted under `LeftOut` instead."""

    gaps: int  # missing values, with those that `invalid: missing` made so
    wrong_type: int = 0  # only under `invalid: missing`; under `fail` the data step stops
    out_of_range: int = 0  # kept under `invalid: fail`, for the audit to refuse; else made missing
    places: tuple[str, ...] = ()  # the first few values that break a rule, as "sales.csv, line 7"


class SplitSummary(Record):
    rows: int
    units: int
    file: str | None  # as the protocol names it; None for a simulation
    columns: dict[str, ColumnCounts]
    repeated_ids: int  # rows whose id an earlier row of the split has
    empty_ids: int
    repeated_rows: int  # rows whose features and target an earlier row of the split has
    digest: str  # of the typed values, whatever the file's format and the order of its rows


class LeftOut(Record):
    """Rows that are in no split. Each is counted under the first rule that removed it."""

    rule: Rule
    column: str | None
    reason: str  # completes "12 rows were left out because ..."
    rows: int
    looks_at_target: bool  # the rule filters by outcome


class SplitOverlap(Record):
    """How many rows of the later split share something with the earlier one."""

    earlier: SplitName
    later: SplitName
    ids: int
    groups: int  # expected when time decides the split
    identical_rows: int  # the same features and target
    not_later: int  # by the time column, no later than the earlier split's last row
    within_horizon: int = 0  # rows of the earlier split that are not known when the later is first predicted
    copied_rows: int | None = None  # the identical rows that chance does not explain; format 1 did not count


class DataSummary(Record):
    method: Method  # "files" when both held-out splits are ready-made; else how `data.path` was cut
    by: tuple[str, ...]  # the time, group, id or key columns that decide; empty for the whole row
    ready_made: tuple[SplitName, ...]  # held-out splits that came from files of their own
    splits: dict[SplitName, SplitSummary]
    left_out: tuple[LeftOut, ...]
    overlaps: tuple[SplitOverlap, ...]  # one for each pair of splits
    types: dict[str, ColumnType]  # of every declared column
    formats: dict[str, str]  # date spellings that the file made plain
    worked_out: dict[str, dict[str, Any]] | None = None  # for each column, the other keys; None in format 1
    totals: tuple[str, ...] = ()  # the first few rows that sum up others, as "sales.csv, line 7"
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    notices: tuple[str, ...] = ()
    custodian: str | None = None  # the public key that the test rows are encrypted to

    @property
    def rows(self) -> dict[SplitName, int]:
        return {name: split.rows for name, split in self.splits.items()}

    @property
    def reserved(self) -> int:
        """How many rows wait for round 2."""
        return sum(left.rows for left in self.left_out if left.rule == "reserve")

    def resolved(self, columns: dict[str, Column]) -> dict[str, Column]:
        """The columns with all that the study worked out, for reading other rows alike."""
        return {
            name: column.model_copy(
                update={
                    "type": column.type if column.type == "text" else self.types.get(name, column.type),
                    "format": column.format or self.formats.get(name),
                    **(self.worked_out or {}).get(name, {}),
                }
            )
            for name, column in columns.items()
        }

    def reading(self, data: DataSource) -> FrozenReading:
        """The settings by which the study's file was read, for reading other files alike."""
        declared = {key: value for key, value in data if key in Reading.model_fields}
        if self.worked_out is None:
            return FrozenReading(**declared)
        found = {"separator": self.separator, "decimal": self.decimal} if self.separator else {}
        return FrozenReading.model_validate(declared | found | {"format": 3})
