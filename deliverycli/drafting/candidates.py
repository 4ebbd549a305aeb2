"""Proposes the candidates, a baseline worth beating, and how to choose among them."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.drafting.draft import Draft, Line
from deliverycli.expressions.evaluate import evaluate
from deliverycli.profiling.statistics import codes_of, is_date, numbers_of, standardised
from deliverycli.wording import listing

_MANY_ROWS = 100_000
_FEW_UNITS = 300
_FOLDS = 5
_SKEWED = 1.0
_MOST_LEVELS = 300
_MOST_BY = 3
_CLEARLY_BETTER = 0.9
_WORTH_A_COLUMN = 0.95
_FEWEST_SCORED = 30
_IN_USE_TODAY = (
    "Is a rule in use today? List it, as in {name: now, model: formula, formula: 2 * x}, and name it."
)


def propose_candidates(draft: Draft, train: Rows, sample: Rows, trend: str | None) -> None:
    draft.candidates = [Line({"name": "median", "model": "median"})]
    draft.test = Line({"baseline": "median"}, question=_IN_USE_TODAY)
    by, gain = _best_rule(draft, sample)
    line, line_gain = _straight_line(draft, sample, trend) if trend else ("", 1.0)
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
    if 2 * _FOLDS <= units < _FEW_UNITS and not draft.with_role("time"):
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


def _best_rule(draft: Draft, sample: Rows) -> tuple[list[str], float]:
    """The columns whose medians predict best, and their error over the plain median's."""
    held = _held_out(draft, sample)
    if min(np.count_nonzero(held), np.count_nonzero(~held)) < _FEWEST_SCORED:
        return [], 1.0
    order = np.argsort(sample.frame[draft.target].to_numpy(), kind="stable")
    frame, held = sample.frame.iloc[order], held[order]
    target = frame[draft.target].to_numpy()
    names = [name for name in draft.with_role("feature") if name in frame and not is_date(frame[name])]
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


def _straight_line(draft: Draft, sample: Rows, trend: str) -> tuple[str, float]:
    """The target's line through time, as a formula, and its error on later rows over the plain median's."""
    years = evaluate(draft.columns[trend].settings["formula"], sample.frame).to_numpy()
    target, held, start = (
        sample.frame[draft.target].to_numpy(),
        _held_out(draft, sample),
        round(years.min(), 4),
    )
    if not held.any() or not np.ptp(years[~held]):
        return "", 1.0
    missed = (
        np.polyval(np.polyfit(years[~held] - start, target[~held], 1), years[held] - start) - target[held]
    )
    plain = np.mean(np.abs(np.median(target[~held]) - target[held]))
    slope, level = np.polyfit(years - start, target, 1)
    formula = f"{level:.6g} + {slope:.6g} * ({trend} - {start})".replace("+ -", "- ")
    return formula, float(np.mean(np.abs(missed)) / plain) if plain else 1.0


def _held_out(draft: Draft, sample: Rows) -> Bools:
    """A quarter of the rows, set apart as the study's own split does."""
    for time in draft.with_role("time"):
        moments = numbers_of(sample.frame[time])
        return np.asarray(moments > np.quantile(moments, 0.75))
    return np.asarray(pd.factorize(sample.units)[0] % 4 == 0)


def _error_of_medians(cells: Ints, ordered_target: Floats, held: Bools) -> float:
    fitted, target = cells[~held], ordered_target[~held]
    sizes = np.bincount(fitted, minlength=cells.max() + 1)
    middles = np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, len(target) - 1)
    in_cells = target[np.argsort(fitted.astype(np.uint16), kind="stable")]
    medians = np.where(sizes > 0, in_cells[middles], target[len(target) // 2])
    return float(np.mean(np.abs(medians[cells[held]] - ordered_target[held])))
