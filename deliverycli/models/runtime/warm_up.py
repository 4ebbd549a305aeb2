"""Small fits that between them call every kernel. `first_run` runs this file to fill numba's cache."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.data.rows import Rows
from deliverycli.data.smoothing import Points, smoothed
from deliverycli.models.fit import fit_predictor
from deliverycli.protocol.schema import Protocol

_ROWS = 400  # more than a column has bins
_PLAIN = {"features": ["number", "level"]}
_BOOSTING = {"model": "boosting", "trees": 2, "loss": "absolute", "monotone": {"number": "increasing"}}
_CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "trees": [{**_BOOSTING, **_PLAIN}, {**_BOOSTING, "bins": "exact", "loss": "poisson", **_PLAIN}],
    "others": [
        {"model": "kernel", "steps": 1, **_PLAIN},
        {"model": "network", "members": 1, "epochs": 1, **_PLAIN},
        {"model": "ridge", "features": ["text"]},
    ],
}


def fit_group(group: str) -> None:
    if group == "others":
        points = Points(np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.int64))
        smoothed(points, np.zeros(1), 0, points, points.series)
    protocol = Protocol.model_validate(
        {
            "version": 1,
            "name": "warm-up",
            "columns": {"number": {}, "level": {}, "text": {"type": "text"}, "target": {"role": "target"}},
            "data": {"path": "unread.csv"},
            "candidates": [{"name": str(place), **each} for place, each in enumerate(_CANDIDATES[group])],
        }
    )
    numbers = np.arange(_ROWS)
    words = pd.Categorical([f"word {number % 10}" for number in numbers])
    frame = pd.DataFrame(
        {"number": np.sin(numbers), "level": words, "text": words, "target": 1 + np.cos(numbers)}
    )
    for candidate in protocol.candidates:
        fit_predictor(protocol, candidate, Rows(frame, numbers), 1).predict(frame, 1)


if __name__ == "__main__":
    fit_group(sys.argv[1])
