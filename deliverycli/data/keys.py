"""The columns by which predictions can be joined to their source."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from deliverycli.data.casting import cast
from deliverycli.data.columns import Typed
from deliverycli.data.rows import Values, frame_of
from deliverycli.files.raw import RawColumn
from deliverycli.files.table import match_names, name_key
from deliverycli.protocol.columns import Column
from deliverycli.protocol.schema import Protocol


def key_columns(protocol: Protocol) -> list[str]:
    """The source's columns behind the series, the time and the weight, without the id and target."""
    keys = [*protocol.series, *protocol.with_role("time"), *protocol.with_role("weight")]
    return [name for name in protocol.sources_of(keys) if name not in (protocol.id, protocol.target)]


class Keys:
    """Copies the key columns that a file has, and those to `keep`, which it must have."""

    def __init__(self, protocol: Protocol, keep: Sequence[str], are_added: bool) -> None:
        ours = {name_key(name): name for name in protocol.columns}
        self._keep = [name if name in protocol.columns else ours.get(name_key(name), name) for name in keep]
        self.is_numbered = are_added
        names = [*(key_columns(protocol) if are_added else ()), *(n for n in self._keep if n != protocol.id)]
        self.columns = {name: _as_copied(protocol.columns.get(name)) for name in names}
        self._are_numbers: dict[str, bool] = {}  # decided by the first batch, so that all have one type

    def copies(self, typed: Typed) -> pd.DataFrame:
        source = typed.source
        optional = [name for name in self.columns if name not in self._keep]
        found = match_names(self.columns, source.columns, source.name, source.repeated_names, optional)
        copied = {
            name: self._copy(name, source.columns[found[name]]) for name in self.columns if name in found
        }
        return frame_of(copied, len(source))

    def _copy(self, name: str, raw: RawColumn) -> Values:
        """Numbers and dates where the protocol or the source types them so, and else the cells' own text."""
        if raw.moments is not None:
            return pd.DatetimeIndex(raw.moments, tz="UTC").array if raw.zone else raw.moments
        if (column := self.columns[name]).declared_type == "number":
            return cast(raw, column).values
        if self._are_numbers.setdefault(name, not len(raw.words) and not np.isnan(raw.numbers).all()):
            return raw.numbers
        spelled = raw.spelled()
        return spelled.words.take(pa.array(spelled.codes, mask=spelled.codes < 0)).to_pandas().array


def _as_copied(column: Column | None) -> Column:
    """How to read a column that is copied: as a number if it is declared one, and else as it is spelled."""
    is_number = column and not column.formula and column.declared_type == "number"
    return Column(unit=column.unit) if column and is_number else Column(role="id")
