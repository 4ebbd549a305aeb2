"""Permutation importance: how much a model leans on each column."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import BareFrame, values_of
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import gain, score
from deliverycli.evaluation.records import Importance

_PREDICTIONS = 20_000  # in all, so that the cost stays small for a slow model
_FEWEST_ROWS, _MOST_ROWS = 200, 2_000
_MOST_SHUFFLES = 5
_MOST_COLUMNS, _GROUPS = 100, 40  # of more columns, only the busiest are measured one by one
_CELLS = 10_000_000  # in one call of `predict`


def permutation_importance(
    predict: Callable[[BareFrame], Floats],
    frame: pd.DataFrame,
    columns: list[str],
    observed: Floats,
    metric: str,
    loss: Loss = PLAIN,
) -> list[Importance]:
    """Each column's loss on a sample of the rows, largest first; one that is undefined is left out."""
    if not columns:
        return []
    generator = np.random.default_rng(0)
    budget = min(max(_PREDICTIONS // len(columns), _FEWEST_ROWS), _MOST_ROWS)
    sample = np.sort(generator.choice(len(frame), min(budget, len(frame)), replace=False))
    shuffles = min(budget // len(sample), _MOST_SHUFFLES)
    kept = np.tile(sample, shuffles)
    shuffled = np.concatenate([generator.permutation(sample) for _ in range(shuffles)])

    values = {str(name): values_of(column) for name, column in frame.items()}

    def losses(groups: list[list[str]]) -> list[float | None]:
        """Of shuffling each group of columns together."""
        trials = [[], *groups]
        together = max(1, _CELLS // (len(kept) * frame.shape[1]))
        scores: list[float | None] = []
        for start in range(0, len(trials), together):
            batch = trials[start : start + together]
            rows_of: dict[str, Ints] = {}
            for trial in batch:
                rows = np.concatenate([shuffled if other is trial else kept for other in batch])
                rows_of |= dict.fromkeys(trial, rows)
            unmoved = np.tile(kept, len(batch))
            stacked = {name: column.take(rows_of.get(name, unmoved)) for name, column in values.items()}
            predictions = np.split(predict(BareFrame(stacked, len(unmoved))), len(batch))
            scores += [score(metric, observed[kept], predicted, loss.take(kept)) for predicted in predictions]
        intact, *damaged = scores
        return [None if intact is None or worse is None else gain(metric, intact, worse) for worse in damaged]

    # A trial for each column would cost the square of their number, so the idlest groups are dropped first.
    while len(columns) > _MOST_COLUMNS:
        groups = [columns[start::_GROUPS] for start in range(_GROUPS)]
        busiest = np.argsort([-(lost or 0.0) for lost in losses(groups)], kind="stable")[: _GROUPS // 4]
        columns = [name for group in busiest for name in groups[group]]

    alone = zip(columns, losses([[name] for name in columns]), strict=True)
    found = [Importance(column=column, loss=lost) for column, lost in alone if lost is not None]
    return sorted(found, key=lambda importance: -importance.loss)
