"""Permutation importance: how much a model leans on each column."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import gain, score
from deliverycli.evaluation.records import Importance

_PREDICTIONS = 20_000  # in all, so that the cost stays small for a slow model
_FEWEST_ROWS, _MOST_ROWS = 200, 2_000
_MOST_SHUFFLES = 5
_CELLS = 2_000_000  # in one call of `predict`


def permutation_importance(
    predict: Callable[[pd.DataFrame], Floats],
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

    trials: list[str | None] = [None, *columns]
    together = max(1, _CELLS // (len(kept) * frame.shape[1]))
    scores: list[float | None] = []
    for start in range(0, len(trials), together):
        batch = trials[start : start + together]
        stacked = {
            name: values.array.take(np.concatenate([shuffled if name == trial else kept for trial in batch]))
            for name, values in frame.items()
        }
        predictions = np.split(predict(pd.DataFrame(stacked, copy=False)), len(batch))
        scores += [score(metric, observed[kept], predicted, loss.take(kept)) for predicted in predictions]

    intact, *damaged = scores
    found = [
        Importance(column=column, loss=gain(metric, intact, worse))
        for column, worse in zip(columns, damaged, strict=True)
        if intact is not None and worse is not None
    ]
    return sorted(found, key=lambda importance: -importance.loss)
