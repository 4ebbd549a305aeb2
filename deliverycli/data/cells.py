"""A source's cells in a form that survives saving it again, for the ledger's fingerprints."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.data.casting import canonical_text, cast, infer_type
from deliverycli.data.hashing import Hashes, hash_rows, hash_texts, mix, one_spelling
from deliverycli.files.affixes import unless_mixed
from deliverycli.files.header import name_key
from deliverycli.files.numbers import is_gap_word
from deliverycli.files.raw import RawColumn, Source

# By the header's names: float32 for a column of numbers (NaN for a gap), else uint32 hashes (0 for a gap).
Cells = dict[str, NDArray[Any]]


class SourceCells:
    """Depends on the source alone, not on what a protocol says of it."""

    def __init__(self, source: Source, jobs: int = 1) -> None:
        self._rows = len(source)
        affixed = {name: unless_mixed(source.columns[name], affix) for name, affix in source.affixes.items()}
        columns = source.columns | affixed
        # Numbers share the source's memory, and are rounded only when asked for.
        with ThreadPoolExecutor(jobs) as pool:
            self._columns = dict(zip(columns, pool.map(_canonical, columns.values()), strict=True))

    def at(self, positions: Ints) -> Cells:
        return {name: _rounded(values.take(positions)) for name, values in self._columns.items()}

    def whole_rows(self) -> Hashes:
        """A hash of each row, whatever the columns' order and letter case, without the constant ones."""
        bits = ((name_key(name), _rounded(values).view(np.uint32)) for name, values in self._columns.items())
        return hash_rows(((name, values) for name, values in bits if (values != values[0]).any()), self._rows)


def _canonical(raw: RawColumn) -> Floats | NDArray[np.uint32]:
    kind = infer_type(raw)
    if kind == "number":
        return raw.numbers
    if kind == "boolean":
        return np.asarray(cast(raw, kind).values)
    if kind == "datetime":
        moments = raw.dates().moments
        return np.where(np.isnat(moments), 0, mix(moments.view(np.uint64))).astype(np.uint32)
    hashes = np.where(is_gap_word(raw.words), 0, hash_texts(pc.utf8_lower(canonical_text(raw.words))))
    cells = raw.per_cell(hashes.astype(np.uint32), 0)
    is_number = ~np.isnan(raw.numbers)
    cells[is_number] = mix(_rounded(raw.numbers[is_number]).view(np.uint32) + np.uint64(1))
    return cells


def _rounded(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "f":
        return values
    with np.errstate(over="ignore"):
        return one_spelling(values.astype(np.float32))
