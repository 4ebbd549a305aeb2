"""Making one split of two, as round 2 does with the training and validation rows."""

from dataclasses import dataclass, replace

import numpy as np

from deliverycli.arrays import Ints
from deliverycli.data.cells import Cells
from deliverycli.data.rows import stacked, values_of
from deliverycli.data.source import SourceRows, SplitRows
from deliverycli.files.raw import Source, joined
from deliverycli.files.table import name_key
from deliverycli.protocol.schema import Protocol


@dataclass(frozen=True, kw_only=True)
class _TwoSources(Source):
    first: Source
    second: Source

    def place(self, row: int) -> str:
        return self.first.place(row) if row < len(self.first) else self.second.place(row - len(self.first))


def joined_splits(protocol: Protocol, earlier: SplitRows, later: SplitRows) -> SplitRows:
    """One split's rows and then another's, whether or not they come from one source."""
    if earlier.part is later.part:
        return SplitRows(earlier.part, np.append(earlier.positions, later.positions))
    first, second, offset = earlier.part, later.part, len(earlier.part.keys)
    frame = stacked([part.typed.frame(first.typed.values) for part in (first, second)])
    typed = replace(
        first.typed,
        source=_joined_sources(first.typed.source, second.typed.source),
        values={name: values_of(frame[name]) for name in first.typed.values},
        wrong_type=_joined_positions(first.typed.wrong_type, second.typed.wrong_type, offset),
        out_of_range=_joined_positions(first.typed.out_of_range, second.typed.out_of_range, offset),
    )
    # A simulated row's unit is its number, which starts again in each split.
    is_numbered = typed.source.is_simulated and not protocol.with_role("group")
    part = replace(
        first,
        typed=typed,
        cells=_joined_cells(first, second),
        kept=np.append(first.kept, second.kept + offset),
        content=np.append(first.content, second.content),
        keys=np.append(first.keys, second.keys + np.uint64(offset if is_numbered else 0)),
    )
    return SplitRows(part, np.append(earlier.positions, later.positions + offset))


def _joined_sources(first: Source, second: Source) -> Source:
    """The rows of both, in the columns that both have."""
    others = {name_key(name): raw for name, raw in second.columns.items()}
    return _TwoSources(
        name=f"{first.name} and {second.name}",
        columns={
            name: joined([raw, other])
            for name, raw in first.columns.items()
            if (other := others.get(name_key(name))) and (raw.moments is None) == (other.moments is None)
        },
        lines=np.append(first.lines, second.lines),
        reading=first.reading,
        is_simulated=first.is_simulated,
        first=first,
        second=second,
    )


def _joined_cells(first: SourceRows, second: SourceRows) -> dict[str, Cells]:
    others = {name_key(name): cells for name, cells in second.cells.items()}
    return {
        name: Cells(np.append(cells.numbers, other.numbers), np.append(cells.words, other.words))
        for name, cells in first.cells.items()
        if (other := others.get(name_key(name)))
    }


def _joined_positions(first: dict[str, Ints], second: dict[str, Ints], offset: int) -> dict[str, Ints]:
    none = np.zeros(0, np.int64)
    return {
        name: np.append(first.get(name, none), second.get(name, none) + offset) for name in first | second
    }
