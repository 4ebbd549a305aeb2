"""Which rows belong together, and the hash that decides their split.

It is taken from the source's own cells, so that no edit to features, formulas or candidates moves a row.
"""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from deliverycli.arrays import Bools
from deliverycli.data.casting import inferred
from deliverycli.data.cells import Cells, hash_cells
from deliverycli.data.columns import Typed
from deliverycli.data.hashing import Hashes, hash_rows, mix, value_bits
from deliverycli.data.rows import Values, categorical, texts_of
from deliverycli.files.table import match_names
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Files
from deliverycli.stats import collision_probability

_SAMPLE = 20_000  # rows, which are enough to tell how coarse the columns are
_MOST_COPIES = 10  # a row that is more common, and over 1% of the file, is a kind of case and no mistake
CHANCE_REPEATS = 0.01  # where more of the rows would meet their like by chance, equal rows are no copies


def unit_columns(protocol: Protocol) -> list[str]:
    """The columns that name a unit; none for the whole row."""
    return protocol.with_role("group") or protocol.with_role("id") or _key(protocol)


def copy_columns(protocol: Protocol) -> list[str]:
    """The source columns in which two rows must agree to be copies."""
    if _key_is_content(protocol):
        return _key(protocol)
    return protocol.sources_of(protocol.with_role("feature", "target", "after"))


def input_columns(protocol: Protocol) -> list[str]:
    """The source columns that tell a row without its target.

    In a forecast those are its series and time: a row that is given as history may have no other input.
    """
    return protocol.sources_of(protocol.timeline.columns if protocol.timeline else protocol.features)


def content_columns(protocol: Protocol) -> list[str]:
    """The columns that make two rows the same to a model: the features and the target."""
    return protocol.with_role("feature", "target")


def named_keys(columns: list[Values]) -> tuple[Hashes, Bools]:
    """A hash of each row's combination of values, whatever the columns' names, and whether it has any."""
    keys = hash_rows(((str(i), value_bits(column)) for i, column in enumerate(columns)), len(columns[0]))
    return keys, np.any([pd.notna(column) for column in columns], axis=0)


def unit_keys(protocol: Protocol, typed: Typed, cells: dict[str, Cells]) -> Hashes:
    """A hash of each row's unit, which depends on no other row, unless the two are equal."""
    source, key = typed.source, _key(protocol)
    wanted = [*key, *copy_columns(protocol)]
    header = match_names(
        list(dict.fromkeys(wanted)), source.columns, source.name, source.repeated_names, wanted
    )
    compared = [header[name] for name in copy_columns(protocol) if name in header]
    content = hash_cells(cells, compared, len(source))
    is_copy = _copies(content, [cells[name] for name in compared])

    if groups := [typed.values[name] for name in protocol.with_role("group") if name in typed.values]:
        labels = [caseless(values) for values in groups[: 1 if protocol.new_groups else None]]
    else:
        names = protocol.with_role("id") or ([] if _key_is_content(protocol) else key)
        known = [name for name in names if name in typed.values or name in header]
        labels = [
            typed.values[n] if n in typed.values else inferred(source.columns[header[n]]) for n in known
        ]
    keys, is_named = named_keys(labels) if labels else (content, np.zeros(len(source), bool))
    if not is_named.all():
        is_whole = _key_is_content(protocol) or len(compared) == len(cells)
        rows = content if is_whole else hash_cells(cells, cells, len(source))
        keys = np.where(is_named, keys, _separate_chance_repeats(rows, is_copy))
    return keys if groups else _join_copies(keys, content, is_copy)


def _key(protocol: Protocol) -> list[str]:
    return list(protocol.data.key) if isinstance(protocol.data, Files) else []


def _key_is_content(protocol: Protocol) -> bool:
    """Whether `data.key` holds the target, and so describes a row. Any other key is a name for rows."""
    return set(protocol.sources_of([protocol.target])) <= set(_key(protocol))


def caseless(values: Values) -> Values:
    """The levels in lower case, so that Ann and ann are one group.

    If they are one driver, parting them leaks; if they are two, joining them does no harm.
    """
    if not isinstance(values, pd.Categorical):
        return values
    return categorical(values.codes, pc.utf8_lower(texts_of(values.categories)))


def repeats_in(ordered: Hashes) -> Hashes:
    """Each of the sorted keys, once for every row that repeats it."""
    return ordered[1:][ordered[1:] == ordered[:-1]]


def _copies(content: Hashes, columns: list[Cells]) -> Bools:
    """The rows that repeat another where chance does not explain it."""
    return pd.Series(content).isin(copies_among(repeats_in(np.sort(content)), content, columns)).to_numpy()


def copies_among(repeats: Hashes, content: Hashes, columns: list[Cells]) -> Hashes:
    """The `repeats` that are copies and no separate cases, judging by a source's rows and `columns`."""
    if not len(repeats) or _repeat_by_chance(content, columns):
        return repeats[:0]
    distinct, times = np.unique(repeats_in(np.sort(content)), return_counts=True)
    return repeats[~np.isin(repeats, distinct[times >= max(_MOST_COPIES, len(content) // 100)])]


def _repeat_by_chance(content: Hashes, columns: list[Cells]) -> bool:
    """Whether the columns are so coarse that separate cases will often agree in them all."""
    # Chosen by hash, so that the rows' order is of no account.
    sample = np.flatnonzero(content <= np.uint64(min(2**64 * _SAMPLE // len(content), 2**64 - 1)))
    chance = np.prod([collision_probability(column.take(sample).codes()) for column in columns])
    return bool(chance * len(content) > CHANCE_REPEATS)


def _separate_chance_repeats(rows: Hashes, is_copy: Bools) -> Hashes:
    """The rows' hashes, made distinct where rows are equal by chance, since those are separate cases."""
    if not len(repeats_in(np.sort(rows[~is_copy]))):
        return rows
    earlier = pd.Series(rows).groupby(rows, sort=False).cumcount().to_numpy()
    return rows + mix(np.where(is_copy, 0, earlier).astype(np.uint64))


def _join_copies(keys: Hashes, content: Hashes, is_copy: Bools) -> Hashes:
    """The keys, with copies given the least of theirs, so that a row number cannot part them."""
    if not is_copy.any():
        return keys
    least = pd.Series(keys[is_copy]).groupby(content[is_copy]).transform("min").groupby(keys[is_copy]).min()
    found = least.index.get_indexer(pd.Index(keys))
    return np.where(found < 0, keys, least.to_numpy()[found])
