"""A source's cells as codes that survive saving it again. Splits and the ledger's keys are made of them.

A cell's code depends on that cell alone: not on the protocol, nor on a type that was guessed for its column.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.data.casting import canonical_text, truths_of
from deliverycli.data.hashing import Hashes, hash_rows, hash_texts, mix, one_spelling
from deliverycli.files.dates import share_like_dates
from deliverycli.files.numbers import has_unit, having, is_missing_word, units_of
from deliverycli.files.raw import RawColumn, Source
from deliverycli.files.table import name_key
from deliverycli.threads import in_threads

_WHOLE_IN_SINGLE = 2**24  # single precision holds every whole number up to here
_FIRST_WORDS = 30  # enough to get past words for a missing value


@dataclass(frozen=True)
class Cells:
    """One column. A cell that has neither a number nor a word is missing."""

    numbers: Floats  # NaN where the cell is none; true and false are 1 and 0
    words: NDArray[np.uint32]  # a hash of the date, or of the text in lower case; 0 where there is none

    def take(self, rows: Ints | slice) -> "Cells":
        return Cells(self.numbers[rows], self.words[rows])

    def codes(self) -> Hashes:
        """One code for each cell: its number's, or else its word's."""
        codes = number_codes(self.numbers)
        if not self.words.any():
            return codes
        return np.where(np.isnan(self.numbers) & (self.words != 0), self.words, codes)


def number_codes(numbers: Floats) -> Hashes:
    """A code for each number that is the same in every file format.

    Fractions count to about seven digits, as in single precision. Whole numbers count in full.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        single = one_spelling(numbers.astype(np.float32))
        codes = single.view(np.uint32).astype(np.uint64)
        if (is_long := np.abs(single) >= _WHOLE_IN_SINGLE).any():
            lost = np.where(is_long & (numbers % 1 == 0), numbers - single, 0).clip(-(2**62), 2**62)
            codes += lost.astype(np.int64).view(np.uint64) << np.uint64(32)
    return codes


def cells_of(source: Source, jobs: int = 1) -> dict[str, Cells]:
    """Each column's cells, by the header's names. The numbers share the source's memory."""
    return dict(zip(source.columns, in_threads(_cells, list(source.columns.values()), jobs), strict=True))


def hash_cells(cells: dict[str, Cells], names: Iterable[str], rows: int) -> Hashes:
    """A hash of each row in the named columns, whatever their order and letter case."""
    return hash_rows(((name_key(name), cells[name].codes()) for name in names), rows)


def _cells(raw: RawColumn) -> Cells:
    raw = _without_unit(raw) if len(raw.words) else raw
    others, _ = raw.other_words()
    if raw.moments is None and not len(others):
        return Cells(raw.numbers, np.broadcast_to(np.uint32(0), len(raw)))
    texts = np.where(is_missing_word(raw.words), 0, hash_texts(pc.utf8_lower(canonical_text(raw.words))))
    words = np.where(np.isnan(raw.numbers), raw.per_cell(texts.astype(np.uint32), 0), np.uint32(0))
    if raw.moments is not None or share_like_dates(others) > 1 / 2:
        moments = raw.dates().moments
        words = np.where(np.isnat(moments), words, mix(moments.view(np.uint64)).astype(np.uint32))
    if np.isnan(truths := truths_of(raw.words)).all():
        return Cells(raw.numbers, words)
    return Cells(np.where(np.isnan(raw.numbers), raw.per_cell(truths, np.nan), raw.numbers), words)


def _without_unit(raw: RawColumn) -> RawColumn:
    """Reads 12 km as 12, in a column whose numbers have no other unit.

    Plain numbers and words such as `unknown` may stand among them, so that adding one moves no other row.
    """
    words = raw.other_words()[0]
    unit = next(filter(None, units_of(words.slice(0, _FIRST_WORDS))), None)
    if not unit:
        return raw
    is_measure = has_unit(words, unit)
    others = words.filter(~is_measure)
    if having(others, r"\pN").any() or having(others, r"\pL").sum() > is_measure.sum():
        return raw
    measures = raw.per_cell(np.where(has_unit(raw.words, unit), raw.measures(unit), np.nan), np.nan)
    return replace(raw, numbers=np.where(np.isnan(raw.numbers), measures, raw.numbers))
