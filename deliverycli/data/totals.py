"""Finding rows that sum up others, each of which would pass for one huge record."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.columns import Typed
from deliverycli.data.source import SourceRows
from deliverycli.files.numbers import having

_LABEL = r"(?i)\b((sub|grand)?tota(ls?|le|al)|sum|(zwischen)?summe|gesamt(ergebnis)?|average|avg|mean)\b"
_FEWEST_SUMMED = 5  # in fewer rows, one may be the sum of the others by chance
_EXACT = 1e-6  # the relative error of a sum that was saved with seven digits
_ROUNDED = 5e-3  # a total may have been computed before its terms were rounded
_MOST_FOUND = 20  # bounds the time; a user who is shown a few knows the rest


def places_of_totals(part: SourceRows) -> tuple[str, ...]:
    """The file and line of the first few totals rows that no rule has left out."""
    with np.errstate(all="ignore"):
        return tuple(part.typed.source.place(row) for row in _totals(part.typed) if row in part.kept)


def _totals(typed: Typed) -> Ints:
    """The rows that hold the sums of all the others, or of those since the last such row."""
    rows = len(typed.source)
    target = next(typed.values[name] for name, column in typed.columns.items() if column.role == "target")
    amounts = {name: raw.numbers for name, raw in typed.source.columns.items()}
    amounts |= {
        typed.header[name]: typed.values[name]
        for name in typed.header
        if typed.columns[name].type == "number"
    }
    labelled, found = np.zeros(rows, bool), np.zeros(rows, bool)
    for raw in typed.source.columns.values():
        if len(raw.words) and (is_label := having(raw.words, _LABEL)).any():
            labelled |= raw.per_cell(is_label, False)

    def is_total(row: int, start: int, stop: int) -> bool:
        """Whether the row sums those from `start` to `stop`. One sum needs a label or two other signs."""
        is_term = ~found[start:stop]
        is_term[row - start : row - start + 1] = False
        if not labelled[row] and not _is_sum(target[row], target[start:stop][is_term], _ROUNDED):
            return False
        filled = [values for values in amounts.values() if abs(values[row]) > 0]
        terms = [(values[row], values[start:stop][is_term]) for values in filled]
        sums = sum(_is_sum(value, others, _EXACT) for value, others in terms)
        if labelled[row]:
            means = [np.isclose(value, pd.Series(others).mean(), _ROUNDED, 0) for value, others in terms]
            # The rows may have been filtered since, so a lone label at an end needs no exact sum.
            is_large = abs(target[row]) > np.nanmax(np.abs(target[start:stop][is_term]), initial=0)
            is_summary = ((len(means) > 0 and all(means)) or is_large) and row in edges
            is_summary = is_summary and labelled.sum() <= len(edges)
            return bool(sums or is_summary or _is_sum(target[row], target[start:stop][is_term], _ROUNDED))
        has_empty_cell = any(raw.is_empty()[row] for raw in typed.source.columns.values())
        return sum([sums > 1, 2 * sums > len(filled), has_empty_cell]) >= 2

    start, edges = 0, [0, *range(max(rows - 3, 0), rows)]
    for _ in range(_MOST_FOUND):
        is_running_sum = np.abs(np.nancumsum(target[start:]) / target[start:] - 2) < _EXACT
        likely = (np.flatnonzero(sign)[:_MOST_FOUND] for sign in (is_running_sum, labelled[start:]))
        row = next((row for row in start + np.union1d(*likely) if is_total(row, start, row)), None)
        if row is None:
            break
        found[row], start = True, row + 1
    for row in edges[1:]:
        found[row] |= is_total(row, 0, row)
    for row in (0, *np.flatnonzero(labelled)[:3]):
        found[row] |= is_total(row, 0, rows)
    return np.flatnonzero(found)[:_MOST_FOUND]


def _is_sum(value: float, terms: Floats, tolerance: float) -> bool:
    """Whether the value is the sum of enough terms, and larger than each; a smaller one may be chance."""
    if not np.isclose(value, np.nansum(terms), tolerance, 0):
        return False
    sizes = np.abs(terms)
    return bool(np.count_nonzero(sizes > 0) >= _FEWEST_SUMMED and abs(value) > np.nanmax(sizes))
