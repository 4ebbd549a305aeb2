"""Finding rows that sum up others, each of which would pass for one huge record."""

import numpy as np

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.part import SourceRows
from deliverycli.files.numbers import having
from deliverycli.files.raw import Source

_TOTAL = r"(?i)\b(totals?|totale|totaal|sum|summe|zwischensumme|gesamt|gesamtergebnis|average|avg|mean)\b"
_NO_NAME = r"(?i)^(grand|sub)[ -]?totals?\b"  # Total may be a brand, but nothing is called so
_FEWEST_SUMMED = 5  # in fewer rows, one may be the sum of the others by chance
_ROUNDING = 5e-3  # how far a labelled row may be off, having been computed before its terms were rounded
_MOST_FOUND, _MOST_COLUMNS = 20, 20  # bound the time; a user who is shown a few knows the rest


def places_of_totals(part: SourceRows) -> tuple[str, ...]:
    """Of those that no rule has left out."""
    source = part.typed.source
    return tuple(source.place(row) for row in _totals(source) if row in part.kept)


def _totals(source: Source) -> Ints:
    """The first few rows that hold the sums of all the others, or of those since the last such row."""
    columns = list(source.columns.values())
    amounts = [raw.numbers for raw in columns if not np.isnan(raw.numbers).all()][-_MOST_COLUMNS:]
    labelled, found = np.zeros(len(source), bool), np.zeros(len(source), bool)
    for raw in columns:
        if len(raw.words) and (is_label := having(raw.words, f"{_TOTAL}|{_NO_NAME}")).any():
            labelled |= raw.per_cell(is_label, False)
            found |= raw.per_cell(having(raw.words, _NO_NAME), False)

    def is_total(row: int, terms: slice | Bools) -> bool:
        """One sum may be chance. Beside a label, a second sum or an empty cell, it is not."""
        filled = [values for values in amounts if abs(values[row]) > 0]
        parts = [(values[row], values[terms][~np.isnan(values[terms])]) for values in filled]
        parts = [(value, rest) for value, rest in parts if np.count_nonzero(rest) >= _FEWEST_SUMMED]
        tolerance = _ROUNDING if labelled[row] else 1e-6
        sums = sum(bool(np.isclose(value, rest.sum(), tolerance, 0)) for value, rest in parts)
        if labelled[row]:
            means = [np.isclose(value, rest.mean(), tolerance, 0) for value, rest in parts]
            return bool(sums or (row in (0, len(source) - 1, *last) and means and all(means)))
        has_gaps = any(
            np.isnan(raw.numbers[row]) and raw.codes[row] < 0 for raw in columns if raw.moments is None
        )
        return sums > 0 and sum([sums > 1, 2 * sums > len(filled), has_gaps]) >= 2

    start, last = 0, range(max(len(source) - 3, 0), len(source))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_FOUND):
            likely = start + np.flatnonzero(_is_running_sum(amounts, start, len(source)))[:_MOST_FOUND]
            named = start + np.flatnonzero(labelled[start:])[:_MOST_FOUND]
            row = next((row for row in np.union1d(likely, named) if is_total(row, slice(start, row))), None)
            if row is None:
                break
            found[row], start = True, row + 1
        # Beside subtotals, the grand total has only the other rows for terms.
        if found.any():
            amounts = [np.where(found, np.nan, values) for values in amounts]
        for row in last:
            found[row] |= is_total(row, slice(row))
        for row in (0, *np.flatnonzero(labelled)[:_MOST_FOUND]):
            found[row] |= is_total(row, np.arange(len(source)) != row)
    return np.flatnonzero(found)[:_MOST_FOUND]


def _is_running_sum(amounts: list[Floats], start: int, stop: int) -> Bools:
    """The rows that equal, in some column, all that stands between `start` and them."""
    matches = np.zeros(stop - start, bool)
    for values in amounts:
        running = np.nancumsum(values[start:])
        running /= values[start:]
        matches |= np.abs(running - 2) < 1e-6
    return matches
