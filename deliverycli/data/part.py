"""One source's rows, typed, filtered and hashed: all that a split is cut from."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.cells import Cells, cells_of
from deliverycli.data.columns import Typed
from deliverycli.data.filters import filter_rows
from deliverycli.data.hashing import Hashes, hash_values
from deliverycli.data.records import LeftOut
from deliverycli.data.rows import Rows, Values, frame_of, taken
from deliverycli.data.units import content_columns, unit_keys
from deliverycli.protocol.schema import Protocol


@dataclass(frozen=True)
class SourceRows:
    typed: Typed
    cells: dict[str, Cells]
    kept: Ints
    left_out: list[LeftOut]
    content: Hashes  # of each row's features and target
    keys: Hashes  # of each row's unit

    def lightened(self) -> "SourceRows":
        """Without the raw form of the declared columns, which only a message about a bad value needs."""
        source, listed = self.typed.source, set(self.typed.header.values())
        unlisted = {name: raw for name, raw in source.columns.items() if name not in listed}
        return replace(self, typed=replace(self.typed, source=replace(source, columns=unlisted)))


def part_of(protocol: Protocol, typed: Typed, jobs: int = 1, only_needs_target: bool = False) -> SourceRows:
    kept, left_out = filter_rows(protocol, typed, only_needs_target)
    cells = cells_of(typed.source, jobs)
    content = hash_values(typed.values, content_columns(protocol), len(typed.source))
    # Simulated rows are drawn independently, however alike they turn out.
    if typed.source.is_simulated and not protocol.with_role("group"):
        keys = np.arange(len(content), dtype=np.uint64)
    else:
        keys = unit_keys(protocol, typed, cells)
    return SourceRows(typed, cells, np.flatnonzero(kept), left_out, content, keys)


@dataclass(frozen=True)
class SplitRows:
    """Some rows of a part, in order."""

    part: SourceRows
    positions: Ints

    def units(self) -> Ints:
        """Numbered from 0 as they appear."""
        keys = self.part.keys[self.positions]
        runs = np.append(True, keys[1:] != keys[:-1])
        ordered = np.sort(keys[runs])
        # Usually each unit is one run of rows, and a table of all the keys is not needed.
        is_in_runs = (ordered[1:] != ordered[:-1]).all()
        return np.asarray(np.cumsum(runs) - 1 if is_in_runs else pd.factorize(keys)[0], np.int64)

    def values(self) -> dict[str, Values]:
        """In declared order."""
        typed = self.part.typed
        return {
            name: taken(typed.values[name], self.positions) for name in typed.columns if name in typed.values
        }

    def rows(self) -> Rows:
        return Rows(frame_of(self.values(), len(self.positions)), self.units())
