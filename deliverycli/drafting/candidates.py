"""Proposes the candidates, a baseline worth beating, and how to choose among them."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.drafting.draft import Draft, Line
from deliverycli.expressions.evaluate import evaluate
from deliverycli.models.median import fit_medians
from deliverycli.profiling.probes import held_out
from deliverycli.profiling.statistics import codes_of, is_date, standardised
from deliverycli.wording import listing

_MANY_ROWS = 100_000  # from here a full forest takes minutes
_FEW_UNITS, _FOLDS = 300, 5  # fewer training units leave under 100 to validate on
_SKEWED = 1.0  # the usual bound for a marked skewness
_MOST_LEVELS, _MOST_BY = 300, 3  # a rule that someone could keep in a spreadsheet
_CLEARLY_BETTER, _WORTH_A_COLUMN = 0.9, 0.95  # ratios of errors; smaller gains come by chance
_SCORED_SHARE, _FEWEST_SCORED = 0.25, 30  # of the training rows, to compare rules on
_IN_USE_TODAY = (
    "Is a rule in use today? List it, as in {name: now, model: formula, formula: 2 * x}, and name it."
)


def propose_candidates(draft: Draft, train: Rows, sample: Rows, trend: str | None) -> None:
    draft.candidates = [Line({"name": "median", "model": "median"})]
    draft.test = Line({"baseline": "median"}, question=_IN_USE_TODAY)
    held = held_out(sample, draft.time, _SCORED_SHARE)
    by, gain = _best_rule(draft, sample.frame, held)
    line, line_gain = _straight_line(draft, sample.frame, held, trend) if trend else ("", 1.0)
    if line_gain <= min(gain, _CLEARLY_BETTER):
        draft.candidates.append(Line({"name": "straight-line", "model": "formula", "formula": line}))
        draft.test.propose(f"{1 - line_gain:.0%} less error than the plain median", baseline="straight-line")
    elif gain <= _CLEARLY_BETTER:
        reason = f"{1 - gain:.0%} less error than the plain median, by {listing(by)} alone"
        draft.candidates.append(Line({"name": "simple-rule", "model": "median", "by": by}))
        draft.test.propose(reason, baseline="simple-rule")
    if draft.with_role("feature"):
        draft.candidates += _models(train.frame[draft.target].to_numpy())
    else:
        draft.columns[draft.target].ask("No column is left to predict it from. Can you add or derive one?")
    draft.selection = Line({"metric": "mae", "refit": True}, "the winner learns from the validation rows too")
    units = len(pd.unique(train.units))
    if 2 * _FOLDS <= units < _FEW_UNITS and not draft.time:
        draft.selection.propose("one validation split is too small to choose by", folds=_FOLDS)


def _models(target: Floats) -> list[Line]:
    forest = {"trees": 100, "min_leaf": 20} if len(target) > _MANY_ROWS else {"min_leaf": [5, 1]}
    models = [
        Line({"name": "ridge", "model": "ridge", "penalty": [1, 0.01, 0.0001]}),
        Line({"name": "forest", "model": "forest", **forest}),
        Line({"name": "boosting", "model": "boosting"}),
    ]
    if target.min() > 0 and np.mean(standardised(target) ** 3) > _SKEWED:
        settings = {"name": "boosting-log", "model": "boosting", "transform": "log"}
        models.append(Line(settings, "the target is positive, with a long tail"))
    return models


def _best_rule(draft: Draft, frame: pd.DataFrame, held: Bools) -> tuple[list[str], float]:
    """The columns whose medians predict best, and their error over the plain median's."""
    if min(np.count_nonzero(held), np.count_nonzero(~held)) < _FEWEST_SCORED:
        return [], 1.0
    target = frame[draft.target].to_numpy()
    names = [name for name in draft.features_in(frame) if not is_date(frame[name])]
    coded = {name: codes_of(frame[name]) + 1 for name in names}
    coded = {name: codes for name, codes in coded.items() if codes.max() <= _MOST_LEVELS}
    by: list[str] = []
    cells = np.zeros(len(frame), np.int64)
    plain = error = _error_of_medians(cells, target, held)
    while coded and len(by) < _MOST_BY:
        finer = {name: pd.factorize(cells * (_MOST_LEVELS + 1) + codes)[0] for name, codes in coded.items()}
        errors = {name: _error_of_medians(finer[name], target, held) for name in finer}
        best = min(errors, key=errors.__getitem__)
        if errors[best] >= _WORTH_A_COLUMN * error:
            break
        by, cells, error = [*by, best], finer[best], errors[best]
    return by, error / plain if plain else 1.0


def _straight_line(draft: Draft, frame: pd.DataFrame, held: Bools, trend: str) -> tuple[str, float]:
    """The target's line through time, as a formula, and its error on later rows over the plain median's."""
    years = evaluate(draft.columns[trend].settings["formula"], frame).to_numpy()
    target, start = frame[draft.target].to_numpy(), round(years.min(), 4)
    if not held.any() or not np.ptp(years[~held]):
        return "", 1.0
    predicted = np.polyval(np.polyfit(years[~held] - start, target[~held], 1), years[held] - start)
    plain = np.mean(np.abs(np.median(target[~held]) - target[held]))
    slope, level = np.polyfit(years - start, target, 1)
    formula = f"{level:.6g} + {slope:.6g} * ({trend} - {start})".replace("+ -", "- ")
    return formula, float(np.mean(np.abs(predicted - target[held])) / plain) if plain else 1.0


def _error_of_medians(cells: Ints, target: Floats, held: Bools) -> float:
    medians = fit_medians(cells[~held, None].astype(np.float64), target[~held])
    predicted = medians.predict(cells[held, None].astype(np.float64), jobs=1)
    return float(np.mean(np.abs(predicted - target[held])))
