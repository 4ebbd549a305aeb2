"""Which columns hold names or notes, and what such a column gives away."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from deliverycli.arrays import Floats
from deliverycli.data.rows import texts_of
from deliverycli.profiling.names import names_a_code
from deliverycli.profiling.statistics import is_text, sample_of

_MANY_VALUES = 200  # fewer, if each recurs, do as well as levels
_FEWEST_VALUES = 30  # fewer are levels, however rare each is
_FEW_REPEATS = 5  # a level with fewer rows is hard to learn
_JUDGED = 1_000  # values or rows: enough to give a share to within 3 points
_SPELLED_OUT = 0.25  # of the rows, beyond chance
_TWO_WORDS = r"(^|\s)[\pL\pM]{3,}\pP*\s(.*[\s\pP])?[\pL\pM]{3,}($|[\s\pP])"  # which ids and codes lack
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{4}"  # scripts that put no space between words
_ADDRESS = r"\S@\S+\.\S"
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def is_prose(column: pd.Series) -> bool:
    """Whether it has too many values for a category, and most of them are several words."""
    if not is_text(column):
        return False
    values = column.dropna().unique()
    is_sparse = len(values) >= _FEWEST_VALUES and column.count() < _FEW_REPEATS * len(values)
    if len(values) < _MANY_VALUES and not is_sparse:
        return False
    judged = texts_of(np.asarray(values[sample_of(len(values), _JUDGED)], object))
    # Values such as "2h 50m" are made of a few parts in many ways, while each id has a part of its own.
    parts = pc.count_distinct(pc.list_flatten(pc.utf8_split_whitespace(judged))).as_py()
    is_composed = parts < len(judged) / 2 and not names_a_code(str(column.name))
    form = r"\S\s+\S" if is_composed else f"{_TWO_WORDS}|{_UNSPACED}"
    words, addresses = (np.asarray(pc.match_substring_regex(judged, each)) for each in (form, _ADDRESS))
    return bool(np.mean(words & ~addresses) > 0.5)


def spells_out(column: pd.Series, target: Floats) -> bool:
    """Whether the texts often hold their own row's target, as "sold for 4,500" does."""
    rows = sample_of(len(column), _JUDGED)
    texts = column.iloc[rows].astype(object).fillna("")
    numbers = [
        {float(found) for comma in ("", ".") for found in _NUMBER.findall(text.replace(",", comma))}
        for text in texts
    ]
    own = np.abs(target[rows])
    matched, by_chance = (
        np.mean([value in held for value, held in zip(values, numbers, strict=True)])
        for values in (own, np.random.default_rng(0).permutation(own))
    )
    return bool(matched - by_chance >= _SPELLED_OUT)
