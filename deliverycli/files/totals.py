"""Catching a row of totals, which would pass for one huge record."""

import re

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.errors import DataError
from deliverycli.files.numbers import having
from deliverycli.files.raw import RawColumn, Source

_TOTAL = r"(?i)^((grand|sub)[ -]?)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis)( general)?:?$"
_AVERAGE = r"(?i)^(average|avg|mean):?$"
_FEWEST_SUMMED = 5  # in fewer rows, one may be the sum of the others by chance


def refuse_totals(source: Source) -> None:
    """Holds the last three rows against those above each, and the first and any labelled ones against all."""
    if len(source) < 4 or not source.columns:
        return
    names, columns = list(source.columns), list(source.columns.values())
    labelled = {name: _labelled_rows(raw) for name, raw in source.columns.items()}
    edges = [len(source) - 3, len(source) - 2, len(source) - 1, 0]
    rows = edges + sorted({int(row) for found in labelled.values() for row in found[:3]})
    values = np.array([raw.numbers[rows] for raw in columns])
    with np.errstate(all="ignore"):
        terms = np.nan_to_num(values)
        above = np.column_stack([[_sum(raw.numbers[:-3]) for raw in columns], terms[:, :3]]).cumsum(axis=1)
        others = np.column_stack([above[:, :3], above[:, 3:] - terms[:, 3:]])
        is_sum = (values != 0) & np.isfinite(others) & (np.abs(values - others) <= 1e-6 * np.abs(others))
    for position, row in enumerate(rows):
        sums = [names[i] for i in np.flatnonzero(is_sum[:, position]) if _has_enough_terms(columns[i])]
        # Total may also be one of a column's levels.
        labels = (
            name
            for name, found in labelled.items()
            if len(found)
            and row in found
            and (sums or (row in edges and len(found) == 1) or _is_subtotal(source.columns[name], row))
        )
        if name := next(labels, None) or _unlabelled(source, row, sums) or _average_label(source, row):
            raise DataError(
                f"{source.place(row)} sums up other rows, to judge by column {name!r}.",
                "Remove that row from the file, and any subtotals.",
            )


def _labelled_rows(raw: RawColumn) -> Ints:
    if len(raw.words) and (is_label := having(raw.words, _TOTAL)).any():
        return np.flatnonzero(raw.per_cell(is_label, False))
    return np.zeros(0, np.int64)


def _is_subtotal(raw: RawColumn, row: int) -> bool:
    return (raw.word_at(row) or "").lower().startswith("sub")


def _sum(numbers: Floats) -> float:
    total = numbers.sum()
    return float(numbers.sum(where=~np.isnan(numbers)) if np.isnan(total) else total)


def _has_enough_terms(raw: RawColumn) -> bool:
    return bool(np.count_nonzero(np.abs(raw.numbers) > 0) > _FEWEST_SUMMED)


def _unlabelled(source: Source, row: int, sums: list[str]) -> str | None:
    """One sum may be chance; any two signs of three are not."""
    if not sums:
        return None
    cells = [(raw.numbers[row], raw.codes[row]) for raw in source.columns.values()]
    is_most = 2 * len(sums) > sum(abs(number) > 0 for number, _ in cells)
    has_gaps = any(np.isnan(number) and code < 0 for number, code in cells)
    return sums[0] if sum([len(sums) > 1, is_most, has_gaps]) >= 2 else None


def _average_label(source: Source, row: int) -> str | None:
    labels = [name for name, raw in source.columns.items() if re.match(_AVERAGE, raw.word_at(row) or "")]
    if not labels:
        return None
    filled = [raw for raw in source.columns.values() if abs(raw.numbers[row]) > 0 and _has_enough_terms(raw)]
    others = slice(row) if row else slice(1, None)
    with np.errstate(all="ignore"):
        means = [np.isclose(raw.numbers[row], np.nanmean(raw.numbers[others]), rtol=5e-3) for raw in filled]
    return labels[0] if means and all(means) else None
