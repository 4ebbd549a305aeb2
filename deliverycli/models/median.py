"""The training median or quantile, overall or within combinations of levels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Arrays, Floats
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.models.encoding import median
from deliverycli.store.arrays import require, stored


@dataclass(frozen=True)
class Medians:
    combinations: Floats
    """Of shape (combinations, columns); each row is distinct."""
    medians: Floats
    """One for each combination, and last the overall median, for any other."""

    def predict(self, matrix: Floats, jobs: int) -> Floats:
        if not self.combinations.size:
            return np.full(len(matrix), self.medians[-1])
        known, asked = (pd.MultiIndex.from_arrays(list(rows.T)) for rows in (self.combinations, matrix))
        return self.medians[known.get_indexer(asked)]

    def to_arrays(self) -> Arrays:
        return {"combinations": self.combinations.ravel(), "medians": self.medians}

    @classmethod
    def from_arrays(cls, arrays: Arrays, columns: int) -> Self:
        medians = stored(arrays, "medians", np.float64)
        require(len(medians) > 0, "medians")
        shape = (len(medians) - 1, columns)
        combinations = stored(arrays, "combinations", np.float64, shape[0] * shape[1]).reshape(shape)
        require(not pd.DataFrame(combinations).duplicated().any(), "combinations")
        return cls(combinations, medians)


def fit_medians(matrix: Floats, target: Floats, loss: Loss = PLAIN, is_mean: bool = False) -> Medians:
    """The target's weighted median, mean or quantile, overall and for each distinct row of `matrix`.

    `matrix` holds the levels as numbers, in shape (rows, columns). It may have no column.
    """
    share, is_plain = loss.quantile or 0.5, loss.quantile is None and loss.weights is None
    is_mean = is_mean and not loss.quantile
    overall = (
        loss.mean(target) if is_mean else median(target) if is_plain else loss.quantile_of(target, share)
    )
    if not matrix.shape[1]:
        return Medians(np.empty((0, 0)), np.array([overall]))
    grouped = pd.Series(target).groupby(list(matrix.T))
    if is_mean:
        cells = grouped.ngroup().to_numpy()
        within = np.asarray(
            np.bincount(cells, loss.weighted(target)) / np.bincount(cells, loss.weights), float
        )
    elif is_plain:
        within = grouped.median().to_numpy()
    else:
        within = loss.quantiles_by(grouped.ngroup().to_numpy(), grouped.ngroups, target, share)
    return Medians(grouped.size().index.to_frame().to_numpy(np.float64), np.append(within, overall))
