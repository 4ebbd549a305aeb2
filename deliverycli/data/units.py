"""Which rows belong together."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from deliverycli.arrays import Bools
from deliverycli.data.casting import inferred
from deliverycli.data.cells import SourceCells
from deliverycli.data.columns import Typed
from deliverycli.data.hashing import Hashes, hash_rows, value_bits
from deliverycli.data.rows import Values, categorical, texts_of, values_of
from deliverycli.files.header import match_names
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files

_SAMPLE = 20_000
_MOST_COPIES = 10


def unit_columns(protocol: Protocol) -> list[str]:
    """The columns that name a unit; none for the whole row."""
    key = list(protocol.data.key) if isinstance(protocol.data, Files) else []
    return protocol.with_role("group") or protocol.with_role("id") or key


def content_columns(protocol: Protocol) -> list[str]:
    """What makes two rows the same to a model."""
    return protocol.with_role("feature", "target")


def hash_columns(frame: pd.DataFrame, names: Iterable[str]) -> Hashes:
    return hash_rows(((name, value_bits(values_of(frame[name]))) for name in names), len(frame))


def named_keys(columns: list[Values]) -> tuple[Hashes, Bools]:
    """A hash of each row's combination of values, whatever the columns' names, and whether it has any."""
    keys = hash_rows(((str(i), value_bits(column)) for i, column in enumerate(columns)), len(columns[0]))
    return keys, np.any([pd.notna(column) for column in columns], axis=0)


def unit_keys(protocol: Protocol, typed: Typed, cells: SourceCells, content: Hashes) -> Hashes:
    """A hash of each row's unit, which depends on no other row, unless that row is its copy."""
    if groups := [typed.values[name] for name in protocol.with_role("group") if name in typed.values]:
        return _keys([_caseless(values) for values in groups], cells)
    source, names = typed.source, unit_columns(protocol)
    unlisted = [name for name in names if name not in protocol.columns]
    header = match_names(unlisted, source.columns, source.name, source.repeated_names, optional=unlisted)
    known = typed.values | {name: inferred(source.columns[theirs]) for name, theirs in header.items()}
    keys = _keys([known[name] for name in names if name in known], cells)
    return _with_copies_joined(keys, content, [typed.values[name] for name in content_columns(protocol)])


def _keys(columns: list[Values], cells: SourceCells) -> Hashes:
    """A row that the columns do not name is known by all of its cells."""
    if not columns:
        return cells.whole_rows()
    keys, is_named = named_keys(columns)
    return keys if is_named.all() else np.where(is_named, keys, cells.whole_rows())


def _caseless(values: Values) -> Values:
    """If Ann and ann are one driver, parting them leaks; if they are two, joining them does no harm."""
    if not isinstance(values, pd.Categorical):
        return values
    return categorical(values.codes, pc.utf8_lower(texts_of(values.categories)))


def _with_copies_joined(keys: Hashes, content: Hashes, columns: list[Values]) -> Hashes:
    """A row number must not part a row from its copies, or a model would be tested on what it has learnt."""
    ordered = np.sort(content)
    distinct, repeats = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    # A row that is very common, such as one of zeros, is a kind of case that every split needs.
    repeated = distinct[repeats < max(_MOST_COPIES, len(content) // 100)]
    if not len(repeated) or _repeats_by_chance(columns, content):
        return keys
    copies = np.flatnonzero(pd.Series(content).isin(repeated))
    least = pd.Series(keys[copies]).groupby(content[copies]).transform("min").groupby(keys[copies]).min()
    found = least.index.get_indexer(pd.Index(keys))
    return np.where(found < 0, keys, least.to_numpy()[found])


def _repeats_by_chance(columns: list[Values], content: Hashes) -> bool:
    """Whether the columns are so coarse that over one row in a hundred would meet its like by chance."""
    # Chosen by hash, so that the rows' order is of no account.
    sample = np.flatnonzero(content <= np.uint64(min(2**64 * _SAMPLE // len(content), 2**64 - 1)))
    if not len(sample):
        return True
    counts = (np.unique(value_bits(column[sample]), return_counts=True)[1] for column in columns)
    return bool(np.prod([((times / len(sample)) ** 2).sum() for times in counts]) * len(content) > 0.01)
