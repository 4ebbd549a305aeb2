"""Makes a protocol's three splits in memory, from its files or its simulation, and summarises them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.casting import inferred
from deliverycli.data.columns import Typed, apply_columns, read_columns, with_levels
from deliverycli.data.counts import Tally, merged, overlap, tally
from deliverycli.data.history import History, looked_back_on
from deliverycli.data.joining import joined_splits
from deliverycli.data.records import SPLITS, DataSummary, LeftOut, Method, Rule, SplitName
from deliverycli.data.rows import Rows, frame_of, stacked, taken
from deliverycli.data.simulation import simulate
from deliverycli.data.source import (
    SourceRows,
    SplitRows,
    binding_rows,
    idle_columns,
    part_of,
    where_of,
    with_rolling_origins,
)
from deliverycli.data.split import CutName, Cuts, cut_part, size_notices, with_new_groups
from deliverycli.data.totals import places_of_totals
from deliverycli.data.type_errors import refuse_wrong_types
from deliverycli.data.units import unit_columns
from deliverycli.errors import DataError
from deliverycli.expressions.evaluate import check_truths
from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import CONDITION
from deliverycli.files.dates import order_of
from deliverycli.files.location import Location
from deliverycli.files.raw import Source
from deliverycli.files.reading import read_file
from deliverycli.files.table import Request
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files, Simulation
from deliverycli.wording import count, listing

_FIRST_FIELDS = {"dmy": "day", "dmY": "day", "mdy": "month", "mdY": "month", "ymd": "year"}
_RESERVE_SEED = 2**63  # added to the test's seed, which gives one that no protocol can name

Selections = dict[CutName, SplitRows]


@dataclass
class Dataset:
    protocol: Protocol
    selections: dict[SplitName, SplitRows]
    left_out: tuple[LeftOut, ...]
    totals: tuple[str, ...] = ()
    reserve: SplitRows | None = None  # until round 2 makes it the test
    _tallies: dict[SplitName, Tally] = field(default_factory=dict)

    def rows(self, name: SplitName) -> Rows:
        """A split's rows, as a fresh copy on each call so that only one split need be in memory."""
        selection, earlier = self.selections[name], SPLITS[: SPLITS.index(name)]
        values, units = selection.values(), selection.units()
        if name not in self._tallies:
            self._tallies[name] = tally(self.protocol, name, selection, values, int(units.max()) + 1)
        return Rows(
            frame_of(values, len(units)), units + sum(len(self.positions(other)) for other in earlier)
        )

    def positions(self, name: SplitName) -> Ints:
        """Where the split's rows stand among those of their source."""
        return self.selections[name].positions

    def unlisted(self, name: SplitName = "train") -> pd.DataFrame:
        """A split's columns that the protocol does not name, typed by inference."""
        source, positions = self.selections[name].part.typed.source, self.positions(name)
        missing_codes = missing_codes_of(self.protocol)
        values = {
            name: taken(inferred(raw, missing_codes), positions) for name, raw in source.columns.items()
        }
        return frame_of(values, len(positions))

    @cached_property
    def summary(self) -> DataSummary:
        for name in set(self.selections) - set(self._tallies):
            self.rows(name)
        tallies = [self._tallies[name] for name in SPLITS if name in self.selections]
        main = self.selections["train"].part
        return DataSummary(
            method=_method(self.protocol),
            by=tuple(_deciding_columns(self.protocol)),
            ready_made=tuple(_ready_made(self.protocol)),
            splits={found.name: found.summary for found in tallies},
            left_out=self.left_out,
            overlaps=tuple(overlap(*pair, self.protocol.horizon) for pair in combinations(tallies, 2)),
            types={name: column.declared_type or "category" for name, column in main.typed.columns.items()},
            formats=_worked_out(self.protocol, main, "format"),
            worked_out={
                name: column.model_dump(include={"first_year", "timezone", "zone_names"}, exclude_none=True)
                for name, column in main.typed.columns.items()
                if column.first_year or column.timezone or column.zone_names
            },
            totals=self.totals,
            separator=main.typed.source.reading.separator,
            decimal=main.typed.source.reading.decimal,
            notices=(*_notices(self.protocol, main), *_repeated_times(self.protocol, main)),
        )


def _in_round(protocol: Protocol, cut: Selections, totals: tuple[str, ...] = ()) -> Dataset:
    """The dataset of the protocol's round. In the second, each cut moves down one place."""
    splits, reserve = {name: rows for name, rows in cut.items() if name != "reserve"}, cut.get("reserve")
    parts = _parts(cut)
    left_out = [entry for part in parts for entry in part.left_out]
    if spare := sum(len(part.kept) for part in parts) - sum(len(rows.positions) for rows in cut.values()):
        left_out.append(_left_out("sizes", "the declared sizes do not need them", spare))
    if reserve and protocol.data.round:
        train = joined_splits(protocol, splits["train"], splits["validation"])
        splits, reserve = {"train": train, "validation": splits["test"], "test": reserve}, None
    if reserve:
        left_out.append(_left_out("reserve", "they are sealed as the reserve", len(reserve.positions)))
    return Dataset(protocol, splits, merged(left_out), totals, reserve)


def _left_out(rule: Rule, reason: str, rows: int) -> LeftOut:
    return LeftOut(rule=rule, column=None, reason=reason, rows=rows, looks_at_target=False)


def _parts(selections: Selections) -> list[SourceRows]:
    """Each source once."""
    return list({id(selection.part): selection.part for selection in selections.values()}.values())


def missing_codes_of(protocol: Protocol) -> tuple[str, ...]:
    """The missing codes that apply to every column."""
    return protocol.data.missing if isinstance(protocol.data, Files) else ()


def make_dataset(
    protocol: Protocol,
    locate: Callable[[str], Location],
    jobs: int = 1,
    sealed: Source | None = None,
    spells_unlisted: bool = False,
) -> Dataset:
    """Reads or simulates the protocol's rows, and splits them.

    `locate` finds rows by the name that the protocol gives them. Under a custodian's seal there is no test
    split, unless its decrypted rows are given as `sealed`.
    """
    files = protocol.data
    if isinstance(files, Simulation):
        return _simulated(protocol, files)

    def read(declared: str) -> Source:
        key = {name: Column() for name in files.key if name not in protocol.columns}
        columns = read_columns(protocol.columns) | key
        request = Request(locate(declared), declared, files, columns, spells_unlisted=spells_unlisted)
        return read_file(request, jobs)

    return split_sources(protocol, files, read, jobs, sealed)


def split_sources(
    protocol: Protocol,
    files: Files,
    read: Callable[[str], Source],
    jobs: int = 1,
    sealed: Source | None = None,
) -> Dataset:
    """Cuts the main file into splits, and adds the ready-made ones. `read` opens a declared path."""
    main = _part(protocol, read(files.main), protocol.columns, jobs)
    ready_made = _ready_made(protocol)
    selections = _selections(protocol, files, main, [name for name in SPLITS if name not in ready_made])
    totals, main = places_of_totals(main), selections["train"].part
    for name, declared in ready_made.items():
        columns = with_levels(main.typed.columns, main.typed.frame(protocol.columns))
        source = sealed if files.seal and name == "test" else read(declared)
        if source is None:
            continue
        before = _history(protocol, selections, name)
        part = _part(protocol, replace(source, is_foreign=True), columns, jobs, before)
        totals += places_of_totals(part)
        selections |= _selections(protocol, files, part, [name])
    return _in_round(protocol, selections, totals)


def _selections(protocol: Protocol, files: Files, part: SourceRows, splits: list[CutName]) -> Selections:
    """Cuts one file into these splits. The reserve comes from the file that holds the test."""
    if files.reserve and "test" in splits and not files.seal:  # a custodian has cut it already
        splits = [*splits, "reserve"]
    try:
        cuts = cut_part(protocol, files, part, splits)
    except DataError:
        # Values that cannot be read are the likelier cause of too few rows.
        _refuse_wrong_types(protocol, part, shown=[])
        raise
    if protocol.new_groups and len(cuts) > 1:
        part, cuts = _with_new_groups(protocol, files, part, cuts)
    shown = [positions for name, positions in cuts.items() if name in ("train", "validation")]
    _refuse_wrong_types(protocol, part, shown, holds_test="test" in cuts and "train" in cuts)
    part = with_rolling_origins(protocol, part, cuts).lightened()
    return {name: SplitRows(part, positions) for name, positions in cuts.items()}


def _with_new_groups(
    protocol: Protocol, files: Files, part: SourceRows, cuts: Cuts
) -> tuple[SourceRows, Cuts]:
    """The cuts under `data.new_groups`, and the part with the rows that this leaves out counted."""
    kept = with_new_groups(protocol, files, part, cuts)
    left = np.setdiff1d(np.concatenate([*cuts.values()]), np.concatenate([*kept.values()]))
    if not len(left):
        return part, kept
    reason = f"their {listing(protocol.with_role('group'), 'or')} belongs to another split"
    entry = _left_out("new_groups", reason, len(left))
    return replace(part, kept=np.setdiff1d(part.kept, left), left_out=[*part.left_out, entry]), kept


def _history(protocol: Protocol, selections: Selections, name: SplitName) -> pd.DataFrame | None:
    """The rows of the files read so far. For validation rows they end where the test starts."""
    if not protocol.timeline:
        return None
    rows = stacked([part.typed.as_history(looked_back_on(protocol.columns)) for part in _parts(selections)])
    if name == "validation" and (test := selections.get("test")):
        time = protocol.timeline.time
        return rows[rows[time] < test.part.typed.values[time][test.positions].min()]
    return rows


def _simulated(protocol: Protocol, simulation: Simulation) -> Dataset:
    draws: dict[CutName, tuple[int, int]] = {
        name: (getattr(simulation.sizes, name), getattr(simulation.seeds, name)) for name in SPLITS
    }
    if simulation.reserve:
        reserved = max(1, round(simulation.reserve * sum(size for _, size in simulation.sizes)))
        draws["reserve"] = reserved, simulation.seeds.test + _RESERVE_SEED
    selections, first_id = {}, 1
    for name, (rows, seed) in draws.items():
        source = simulate(protocol, simulation, f"the simulated {name} split", rows, seed, first_id)
        part = _part(protocol, source, protocol.columns)
        _refuse_wrong_types(protocol, part, shown=[part.kept] if name in ("train", "validation") else [])
        selections[name] = SplitRows(part.lightened(), part.kept)
        first_id += rows
    return _in_round(protocol, selections)


def _part(
    protocol: Protocol,
    source: Source,
    columns: dict[str, Column],
    jobs: int = 1,
    before: pd.DataFrame | None = None,
) -> SourceRows:
    """A source's rows, typed and filtered. Refuses it if none is left."""
    typed = apply_columns(
        source,
        columns,
        missing_codes_of(protocol),
        idle=idle_columns(protocol),
        where=where_of(protocol),
        before=before,
    )
    _check_truths(protocol, typed)
    part = part_of(protocol, typed, jobs)
    if not len(part.kept):
        _refuse_wrong_types(protocol, part, shown=[])
        reasons = listing(f"{count(entry.rows, 'row')} because {entry.reason}" for entry in part.left_out)
        raise DataError(
            f"every row of {source.name} was left out: {reasons}.",
            "Check the target, data.where and the columns' missing and invalid.",
        )
    return part


def _check_truths(protocol: Protocol, typed: Typed) -> None:
    for name in protocol.derived:
        column = protocol.columns[name]
        check_truths(column.formula or "", typed.frame(column.uses))
    if where := where_of(protocol):
        check_truths(where, typed.frame(names_in(where)), CONDITION)


def _refuse_wrong_types(
    protocol: Protocol, part: SourceRows, shown: list[Ints], holds_test: bool = False
) -> None:
    """Stops at an unreadable value, which is quoted only if its row is among those `shown`."""
    deciding = _deciding_columns(protocol)
    refuse_wrong_types(
        part.typed,
        binding=partial(binding_rows, protocol, part.typed),
        may_show=lambda row: any(row in positions for positions in shown),
        may_move=lambda name: holds_test and (not deciding or name in protocol.ancestry(deciding)),
    )


def _deciding_columns(protocol: Protocol) -> list[str]:
    return protocol.with_role("time") if _method(protocol) == "time" else unit_columns(protocol)


def _ready_made(protocol: Protocol) -> dict[SplitName, str]:
    paths = {name: getattr(protocol.data, f"{name}_path", None) for name in SPLITS}
    return {name: path for name, path in paths.items() if path}


def _method(protocol: Protocol) -> Method:
    if isinstance(protocol.data, Simulation):
        return "simulation"
    if len(_ready_made(protocol)) == 2:
        return "files"
    return "time" if protocol.time else "group" if protocol.with_role("group") else "hash"


def _repeated_times(protocol: Protocol, main: SourceRows) -> Iterator[str]:
    """Yields a notice if rows share their series and time."""
    if (timeline := protocol.timeline) and (
        repeats := History(main.typed.frame(timeline.columns), timeline).repeats
    ):
        yield (
            f"{count(repeats, 'row')} had the {listing(timeline.columns)} of another, and a lag is the mean "
            "of such rows. If they are separate series, say so in data.series."
        )


def _worked_out(protocol: Protocol, main: SourceRows, key: str) -> dict[str, Any]:
    """A key's value for each column that does not declare it."""
    found = {name: getattr(column, key) for name, column in main.typed.columns.items()}
    return {name: value for name, value in found.items() if value != getattr(protocol.columns[name], key)}


def _notices(protocol: Protocol, main: SourceRows) -> Iterator[str]:
    """Yields what the user should know of how the file was read."""
    if isinstance(protocol.data, Files):
        yield from size_notices(protocol.data.sizes, len(main.kept))
    for name, spelling in _worked_out(protocol, main, "format").items():
        if first := _FIRST_FIELDS.get(order_of(spelling)):
            yield f"The dates of {name} were read {first} first."
    for name, year in _worked_out(protocol, main, "first_year").items():
        yield f"The two-digit years of {name} were read as {year} to {year + 99}."
    for name in main.typed.recased:
        yield f"Levels of {name} that differ only in letter case were read as one."
