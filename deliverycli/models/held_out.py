"""The rows that select ranked the candidates on, and the predictions of them that it kept."""

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.folds import Purging
from deliverycli.data.rows import Rows
from deliverycli.evaluation.records import Intervals
from deliverycli.models.intervals import learn_intervals
from deliverycli.models.kinds import Predictor
from deliverycli.models.records import Leaderboard
from deliverycli.models.select import Folds, in_folds, on_validation_rows
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.splits import load_development, load_fitted, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

PREDICTIONS = "predictions.npz"


def selection_folds(study: Study) -> Folds:
    if count := study.protocol.selection.folds:
        return in_folds(load_development(study), study.protocol.time, count, Purging.of(study.protocol))
    return on_validation_rows(load_fitted(study), load_split(study, "validation"))


def held_out_rows(study: Study) -> Rows:
    return selection_folds(study).held_out


def winner_intervals(study: Study, fitted: Rows, refitted: Predictor | None = None) -> Intervals:
    """The prediction intervals of the winner as fitted on these rows, from its errors before any refit."""
    protocol, (_, predicted) = study.protocol, held_out_predictions(study)
    inputs = protocol.watched_inputs(protocol.candidate(study.result(Step.SELECT, Leaderboard).selected))
    return learn_intervals(protocol, inputs, selection_folds(study), predicted, fitted, refitted)


def validation_predictions(study: Study) -> Floats:
    """The winner's predictions of the validation rows, as fitted on the training rows alone."""
    return study.parsed(Step.SELECT, PREDICTIONS, unpack)["validation"]


def held_out_predictions(study: Study, name: str | None = None) -> tuple[Floats, Floats]:
    """The observations that the candidates were ranked on, and the winner's or the named one's predictions.

    The winner's are exact. Any other's residuals are good to seven digits.
    """
    arrays = study.parsed(Step.SELECT, PREDICTIONS, unpack)
    observed = arrays["held_out_observed"]
    if name is None or name == study.result(Step.SELECT, Leaderboard).selected:
        return observed, arrays["held_out"]
    kept = unpack(study.read(Step.SELECT, residuals_file(study, name)))
    return observed, observed + kept["scale"] * kept["residuals"]


def residuals_file(study: Study, name: str) -> str:
    """A file for each candidate, so that none waits in memory and each can be read alone."""
    return f"residuals-{[candidate.name for candidate in study.protocol.candidates].index(name) + 1}.npz"


def packed_residuals(residuals: Floats) -> memoryview:
    """Single precision halves the disk. Unlike predictions, residuals lose nothing to a large offset."""
    scale = np.abs(residuals).max() or 1.0
    return pack({"residuals": (residuals / scale).astype(np.float32), "scale": np.array([scale])})
