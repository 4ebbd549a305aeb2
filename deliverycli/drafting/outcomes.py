"""For events whose outcomes come in later, proposes averages of the outcomes that are known so far."""

from dataclasses import replace

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.history import History
from deliverycli.drafting.draft import Draft
from deliverycli.expressions.evaluate import evaluate
from deliverycli.expressions.syntax import in_formula
from deliverycli.profiling.dependence import NOTICEABLE
from deliverycli.profiling.statistics import FEWEST_ROWS, correlation, is_text
from deliverycli.profiling.table import MANY_ROWS, MOST_INPUTS, Table
from deliverycli.protocol.columns import Timeline

_WINDOWS = ("1h", "1d", "7d", "30d", "90d")
_FEWEST_WINDOWS = 4  # in the training rows, or most of them would have a shorter one than new rows will
_MOST_ROWS = 20_000  # the latest, which bounds the time on large files
_MOST_LABELS = 6  # that are tried, likewise


def propose_averages(draft: Draft, train: pd.DataFrame) -> None:
    """Adds the recent mean of known outcomes, overall and by a label, where it tells what no input does."""
    time, ends = draft.time, draft.with_role("known_at")
    if not (time and ends) or len(train) < FEWEST_ROWS:
        return
    rows = train.tail(_MOST_ROWS).reset_index(drop=True)
    table = Table(rows, draft.target, [], np.arange(len(rows)))
    inputs = table.by_association(draft.features_in(rows))[:MOST_INPUTS]
    labels = [name for name in draft.with_role("feature", "ignore") if name in rows and is_text(rows[name])]
    labels = table.by_association([name for name in labels if not rows[name].is_unique])[:_MOST_LABELS]
    # A rare level is hardly learned as a category, so its average may tell all that it does.
    rare = [name for name in labels if rows[name].nunique() * MANY_ROWS > len(rows)]
    left = replace(table, inputs=[name for name in inputs if name not in rare]).residuals
    history = History(rows, Timeline(time=time, known_at=ends[0], outcomes=(draft.target,)))
    length = (rows[time].max() - rows[time].min()) / _FEWEST_WINDOWS
    spans = [span for span in _WINDOWS if pd.Timedelta(span.replace("d", "D")) <= length]

    def recalled(formula: str, residuals: Floats) -> Floats:
        found = evaluate(formula, rows.assign(**{draft.target: residuals}), history.look_back)
        return np.nan_to_num(found.to_numpy())

    for label in (None, *labels) if spans else ():
        by = f", by={in_formula(label)}" if label else ""
        formulas = [f'rolling_mean({in_formula(draft.target)}, "{span}"{by})' for span in spans]
        means = {formula: recalled(formula, left) for formula in formulas}
        best = max(formulas, key=lambda formula: correlation(means[formula], left))
        if (closeness := correlation(means[best], left)) > NOTICEABLE:
            # The longer window serves where the best holds few outcomes.
            for stem, formula in zip(("recent", "usual"), formulas[formulas.index(best) :], strict=False):
                draft.derive(f"{stem}_{label or draft.target}", formula, "of the outcomes known by then")
            left = left - closeness * left.std() / means[best].std() * means[best]
