"""How much wider or narrower a prediction interval is for each band of a number, or level of a category."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import Factor

_MOST_FACTORS, _SHORTLIST = 8, 24  # of columns; only those on the first round's shortlist are tried again
_MOST_BANDS, _MOST_LEVELS = 10, 64
_PRIOR_ROWS = 30  # of ordinary errors in each cell, so that a few rows cannot move it far
_LARGEST_RATIO = 6  # to the usual error; beyond it, one wild row would decide a cell


def product(factors: tuple[Factor, ...], frame: pd.DataFrame) -> Floats:
    """Each row's multiplier."""
    result = np.ones(len(frame))
    for factor in factors:
        result *= np.array(factor.values)[_cells(factor, frame[factor.column])]
    return result


@dataclass(frozen=True)
class CutInputs:
    """The inputs of some rows, cut into cells without sight of their errors."""

    blanks: list[Factor]
    codes: list[Ints]

    @classmethod
    def of(cls, inputs: pd.DataFrame) -> "CutInputs":
        """Dates are left out, since new rows lie beyond every band of them."""
        blanks = [_blank(name, inputs[name]) for name in inputs.columns if inputs[name].dtype.kind != "M"]
        return cls(blanks, [_cells(blank, inputs[blank.column]) for blank in blanks])

    def learn(self, ratios: Floats, used: Bools) -> tuple[tuple[Factor, ...], Floats]:
        """The factors that the `used` rows' errors bear out beyond chance, and every row's multiplier."""
        factors: list[Factor] = []
        multipliers = np.ones(len(ratios))
        left = {column: codes[used] for column, codes in enumerate(self.codes)}
        chance = 2 * math.log(1 + len(left))  # what the luckiest of so many useless columns gains
        while left and len(factors) < _MOST_FACTORS:
            excess = _excess(ratios[used] / multipliers[used])
            fits = {
                column: _fit(codes, len(self.blanks[column].values), excess) for column, codes in left.items()
            }
            best, *others = sorted(fits, key=lambda column: -fits[column][0])[:_SHORTLIST]
            gain, values = fits[best]
            if gain <= chance:
                break
            factors.append(self.blanks[best].model_copy(update={"values": tuple(values.tolist())}))
            multipliers *= values[self.codes[best]]
            left = {column: left[column] for column in others}
        return tuple(factors), multipliers


def _excess(ratios: Floats) -> Floats:
    """By what share each ratio is above their mean."""
    capped = np.minimum(ratios, _LARGEST_RATIO * ratios.mean())
    return capped / capped.mean() - 1 if capped.any() else capped


def _fit(codes: Ints, cells: int, excess: Floats) -> tuple[float, Floats]:
    """The gain in units of chi-square, less Akaike's penalty, and each cell's multiplier."""
    rows, sums = np.bincount(codes, minlength=cells), np.bincount(codes, excess, cells)
    shifts = sums / (rows + _PRIOR_ROWS)
    freedom = np.sum(rows / (rows + _PRIOR_ROWS))
    return np.sum(sums * shifts) / (np.mean(excess**2) or 1) - 2 * freedom, 1 + shifts


def _blank(name: str, values: "pd.Series[Any]") -> Factor:
    """The column's cells, each with a multiplier of 1."""
    known = values.dropna()
    if values.dtype.kind == "f":
        bands = min(_MOST_BANDS, 2 + math.isqrt(len(known) // 100))
        edges = (
            np.unique(np.quantile(known, np.arange(1, bands) / bands, method="lower")) if len(known) else ()
        )
        return Factor(column=name, edges=tuple(edges), values=(1.0,) * (len(edges) + 2))
    counts = known.astype(object).value_counts().sort_index().nlargest(_MOST_LEVELS)
    levels = tuple(counts.index[counts >= _PRIOR_ROWS / 3])
    return Factor(column=name, levels=levels, values=(1.0,) * (len(levels) + 2))


def _cells(factor: Factor, values: "pd.Series[Any]") -> Ints:
    if factor.levels is None:
        numbers = numbers_of(values)
        return np.where(np.isnan(numbers), len(factor.edges) + 1, np.searchsorted(factor.edges, numbers))
    text, places = pd.Categorical(values), factor.places
    found = [places.get(level, len(places)) for level in text.categories.tolist()]
    return np.array([*found, len(places) + 1])[text.codes]
