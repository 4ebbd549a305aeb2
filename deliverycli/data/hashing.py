"""64-bit hashes of values. They decide splits and are stored, so they must never change.

That is why they are spelled out here, where a library's own hashes may differ between its versions.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from deliverycli.data.rows import Values, texts_of, values_of

Hashes = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # added before `mix`, which would leave 0 as it is
_BLOCK = 1 << 15  # values at a time, so that the temporaries stay in the processor's cache
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def mix(values: Hashes) -> Hashes:
    """SplitMix64's finaliser: one to one, and each bit of a value moves every bit of its hash."""
    mixed = values ^ (values >> np.uint64(30))
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def hash_rows(columns: Iterable[tuple[str, NDArray[Any]]], rows: int) -> Hashes:
    """One hash for each row of labelled columns of unsigned integers. The columns' order is of no account."""
    total = np.zeros(rows, np.uint64)
    for label, values in columns:
        digest = hashlib.sha256(label.encode(errors="surrogatepass")).digest()
        salt = np.uint64(int.from_bytes(digest[:8], "little"))
        for start in range(0, rows, _BLOCK):
            total[start : start + _BLOCK] += mix(values[start : start + _BLOCK] + salt)
    return total


def hash_texts(texts: pa.Array) -> Hashes:
    """A hash of each text's UTF-8 bytes; 0 for a missing or empty one."""
    blocks = [_hash_block(texts.slice(start, _BLOCK)) for start in range(0, len(texts), _BLOCK)]
    return np.concatenate([np.empty(0, np.uint64), *blocks])


def _hash_block(texts: pa.Array) -> Hashes:
    """Hashes each text as the sum of its mixed eight-byte words, salted by their places, and its length."""
    texts = texts.fill_null("").cast(pa.large_string())
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    content = data[offsets[0] : offsets[-1]].to_pybytes() + bytes(8)
    # Eight bytes can be fetched from any position at once.
    eights = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    lengths = np.diff(offsets)
    pieces = (lengths + 7) // 8
    bounds = np.append(0, np.cumsum(pieces))
    within = 8 * (np.arange(bounds[-1]) - np.repeat(bounds[:-1], pieces))
    values = eights[np.repeat(offsets[:-1] - offsets[0], pieces) + within]
    values &= _FIRST_BYTES[np.minimum(np.repeat(lengths, pieces) - within, 8)]
    sums = np.append(np.uint64(0), np.cumsum(mix(mix(values) + within.astype(np.uint64) * GOLDEN)))
    return mix(np.diff(sums[bounds]) + lengths.astype(np.uint64))


def value_bits(values: Values) -> Hashes:
    """64 bits for each value of a typed column, equal where the values are."""
    if isinstance(values, pd.Categorical):
        return np.append(hash_texts(texts_of(values.categories)), np.uint64(0))[values.codes]
    if values.dtype.kind in "fM":
        return np.asarray(one_spelling(values) if values.dtype.kind == "f" else values).view(np.uint64)
    return hash_texts(texts_of(values))


def hash_values(columns: Mapping[str, Values], names: Iterable[str], rows: int) -> Hashes:
    """A hash of each row's values in the named columns."""
    return hash_rows(((name, value_bits(columns[name])) for name in names), rows)


def hash_columns(frame: pd.DataFrame, names: Iterable[str]) -> Hashes:
    return hash_rows(((name, value_bits(values_of(frame[name]))) for name in names), len(frame))


def one_spelling(numbers: NDArray[Any]) -> NDArray[Any]:
    """A copy with one pattern of bits for zero, and one for NaN."""
    copy: NDArray[Any] = numbers + 0.0
    copy[np.isnan(copy)] = np.nan
    return copy
