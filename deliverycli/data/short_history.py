"""Saying which rows to predict came with too little history."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Bools
from deliverycli.data.history import History
from deliverycli.data.rows import AnyFrame, Values, as_frame
from deliverycli.expressions.evaluate import evaluate
from deliverycli.protocol.columns import Column, ancestry_in
from deliverycli.wording import count, listing

REASON = "history is too short"


def flag_short_history(
    rows: AnyFrame, columns: dict[str, Column], inputs: list[str], reasons: NDArray[Any]
) -> str | None:
    """Adds to each such row's `reasons`. Returns a notice, unless they are all there as history alone."""
    lagged = {name: columns[name] for name in ancestry_in(columns, inputs) if columns[name].timeline}
    timeline = next((column.timeline for column in lagged.values()), None)
    if timeline is None or not len(rows):
        return None
    frame = as_frame(rows)
    history = History(frame, timeline)
    short = {name: _short_rows(history, column.formula or "", frame) for name, column in lagged.items()}
    is_short = np.any(list(short.values()), axis=0)
    reasons[is_short & (reasons != "")] += "; "
    reasons[is_short] += REASON

    targets = [name for name, column in columns.items() if column.role == "target"]
    is_wanted = history.is_ahead(frame[targets[0]].to_numpy() if targets else np.zeros(len(frame)))
    needs = [lagged[name].formula or "" for name, own in short.items() if (own & is_wanted).any()]
    if not needs:
        return None
    return (
        f"The {REASON} for {count(int(np.sum(is_short & is_wanted)), 'row')} to predict, so "
        f"{listing(needs, most=3)} had gaps or too few rows. They are marked in out_of_range. "
        "Give each series' earlier rows too, with their outcomes, and predict no further than the horizon."
    )


def _short_rows(history: History, formula: str, frame: pd.DataFrame) -> Bools:
    found = []

    def watch(function: str, values: Values, span: str) -> Values:
        found.append(history.is_short(function, values, span))
        return history.look_back(function, values, span)

    evaluate(formula, frame, watch)
    return np.asarray(np.any(found, axis=0))
