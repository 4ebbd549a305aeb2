"""Reading a level in any letter case.

ONNX's own operator for this needs a locale that many servers lack, so regular expressions do the work.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deliverycli.exporting.graph import WHOLE, Tensor

_LETTERS_AT_ONCE = 10_000  # in one expression; onnxruntime refuses one that compiles to over 8 MB


def in_one_case(given: Tensor, levels: Sequence[str]) -> Tensor:
    """Each value, or the first level that differs only in case. Mirrors `data.casting.in_one_case`."""
    known, spellings = list(dict.fromkeys(levels)), dict[str, str]()
    for lower, level in zip(_lower(known), known, strict=True):
        spellings.setdefault(lower, level)
    cased = {lower: level for lower, level in spellings.items() if not _cases().keys().isdisjoint(lower)}
    if not cased:
        return given
    patterns = ["".join(_cases().get(letter, re.escape(letter)) for letter in lower) for lower in cased]
    groups = np.cumsum([len(lower) for lower in cased]) // _LETTERS_AT_ONCE
    others = given.place_in(known).equals(np.int64(len(known))).choose(given, "")
    # The levels are numbered from 1, and one expression finds all those whose number has a certain bit.
    numbers, found = np.arange(1, len(cased) + 1), given.graph.tensor(np.int64(0))
    for group in np.unique(groups):
        for bit in 1 << np.arange(len(cased).bit_length()):
            if chosen := [patterns[at] for at in np.flatnonzero((groups == group) & (numbers & bit > 0))]:
                found += others.op("RegexFullMatch", pattern="|".join(chosen)).cast(WHOLE) * bit
    return found.equals(np.int64(0)).choose(given, found.pick(["", *cased.values()]))


def _lower(texts: list[str]) -> list[str]:
    return list(pc.utf8_lower(pa.array(texts, pa.string())).to_pylist())


@cache
def _cases() -> dict[str, str]:
    """For each small letter, a pattern of all the letters that become it."""
    # Arrow's tables, which decide, may be newer than Python's. No letter of a later plane has a case.
    letters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    capitals = defaultdict[str, str](str)
    for letter, lower in zip(letters, _lower(letters), strict=True):
        if lower != letter:
            capitals[lower] += letter
    return {lower: f"[{lower}{others}]" for lower, others in capitals.items()}
