"""Groups that no single column names: indicator columns, tight clumps of positions, or a piece of a code."""

from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import texts_of
from deliverycli.expressions.syntax import in_formula
from deliverycli.profiling.statistics import is_continuous, is_number, is_text, sample_of

_MOST_INDICATORS = 300  # in a formula that a protocol can hold
_CELLS, _FINER = 16, 4  # along each side of the coarse grid, and of each of its cells
_CLUMPED = 2.5  # fine cells in use for each coarse one: points fill 1, a line 4 and an area up to 16
_ROWS_IN_A_CELL = 4  # with fewer, the rows run out before the fine cells do
_ROWS_FOR_A_CODE = 5  # at most; one that comes more often is itself the group, or a kind
_LONGEST_CODE = 40  # characters; longer texts are notes
_SEPARATORS = "-_/. "


def indicator_sets(frame: pd.DataFrame, fewest: int) -> Iterator[tuple[str, str]]:
    """Neighbouring columns of 0 and 1, of which no row sets two: a name, and a formula for the set one."""
    runs: list[list[str]] = [[]]
    taken = np.zeros(len(frame))
    for name in frame.columns:
        values = frame[name].to_numpy()
        if is_number(frame[name]) and np.all((values == 0) | (values == 1)):
            if (taken @ values) > 0:
                runs.append([])
                taken = np.zeros(len(frame))
            runs[-1].append(name)
            taken += values
    for run in runs:
        if fewest <= len(run) <= _MOST_INDICATORS:
            terms = (f"{place} * {in_formula(name)}" for place, name in enumerate(run, 1))
            stem = commonprefix(run)  # noqa: RUF071 (these are names, not paths)
            yield f"{stem}*" if stem else f"{run[0]} to {run[-1]}", f"max({', '.join(terms)})"


def clumps(frame: pd.DataFrame, fewest: int) -> Iterator[tuple[str, str]]:
    """Neighbouring columns whose points lie in clumps, as sites do: a name, and a formula for the cell."""
    frame = frame.iloc[sample_of(len(frame))]
    continuous = {name: frame[name].to_numpy() for name in frame.columns if is_continuous(frame[name])}
    for pair in filter(set(continuous).issuperset, pairwise(frame.columns)):
        points = np.array([continuous[name] for name in pair])
        steps = [float(f"{side:.1g}") for side in np.ptp(points / _CELLS, axis=1)]
        points /= np.array(steps)[:, None]
        coarse, fine = _cells_in_use(points), _cells_in_use(points * _FINER)
        if coarse >= fewest and fine < min(_CLUMPED * coarse, len(frame) / _ROWS_IN_A_CELL):
            cells = (f"{in_formula(name)} // {step}" for name, step in zip(pair, steps, strict=True))
            yield f"the site ({', '.join(pair)})", f"concat({', '.join(cells)})"


def pieces(column: pd.Series) -> dict[str, Ints]:
    """Of codes that hardly repeat, such as P17-3 or an unread time: formulas for pieces, and their codes."""
    if not is_text(column) or (values := column.nunique()) < len(column) / _ROWS_FOR_A_CODE:
        return {}
    texts, name = texts_of(column.astype(str)).fill_null(""), in_formula(str(column.name))
    shortest, longest = pc.min_max(pc.utf8_length(texts)).as_py().values()
    if longest > _LONGEST_CODE:
        return {}
    cut = {
        f"before({name}, '{sign}')": pc.list_element(
            pc.split_pattern(texts, sign, max_splits=1, reverse=True), 0
        )
        for sign in _SEPARATORS
        if sign in texts[0].as_py()
    }
    for size in range(1, longest):
        for count in (size,) if shortest == longest else (size, -size):
            cut[f"left({name}, {count})"] = pc.utf8_slice_codeunits(texts, 0, count)
            cut[f"right({name}, {count})"] = pc.utf8_slice_codeunits(texts, -count)
    coded = {formula: piece.dictionary_encode().indices.to_numpy() for formula, piece in cut.items()}
    return {formula: codes for formula, codes in coded.items() if codes.max() + 1 < values}


def _cells_in_use(points: Floats) -> int:
    across, up = np.floor(points) - np.floor(points[:, :1])
    return len(np.unique(across * (np.ptp(up) + 1) + up))
