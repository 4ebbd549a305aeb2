"""Proposes the candidates, a baseline worth beating, and how to choose among them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import Fold, make_folds
from deliverycli.data.rows import Rows
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.lags import Forecast
from deliverycli.drafting.objective import Aim
from deliverycli.evaluation.loss import Loss
from deliverycli.expressions.evaluate import evaluate
from deliverycli.models.target import suits_log
from deliverycli.profiling.statistics import codes_of, is_date, sample_of
from deliverycli.stats import standardised
from deliverycli.wording import listing

_MANY_ROWS = 100_000  # from here a full forest takes minutes
_MANY_FEATURES = 500  # from here, if they outnumber the rows, full bins cost much and gain little
_WIDE_BINS = 64  # which such a file gets
_NOISY_ROWS = 10_000  # with fewer training rows, chance often puts a simple model above the blend
_FEW_UNITS = 300  # fewer training units leave under 100 to validate on
_FOLDS = 5  # which such a file gets
_WINDOWS = 3  # one period may be a freak, and each further one costs a fit of every candidate
_MOST_LEVELS = 300  # of a column in a rule that someone could keep in a spreadsheet
_MOST_BY = 3  # columns in such a rule
_MOST_COMPARED = 20  # columns that are tried beside the first; bounds the time on wide files
_CLEARLY_BETTER = 0.9  # of the median's error; a smaller gain comes by chance
_WORTH_A_COLUMN = 0.95  # of the error without it, likewise
_FEWEST_TO_COMPARE = 100  # rows, which leaves 25 to score a rule on in each fold
_SEASONS = pd.Timedelta(days=365)  # within it, a rise may be a season, which a line would carry on for ever
_AUTO = "a blend of several kinds of model; in a hurry, add effort: quick"
_IN_USE_TODAY = (
    "Is a rule in use today? List it, as in {name: now, model: formula, formula: 2 * x}, and name it."
)


def propose_candidates(
    draft: Draft, train: Rows, aim: Aim, trend: str | None, forecast: Forecast | None
) -> None:
    """Lists the candidates, names the baseline, and sets the rule for choosing among them."""
    sample, target = train.take(sample_of(len(train))), train.frame[draft.target].to_numpy()
    draft.candidates = [Line({"name": aim.average, "model": aim.average})]
    draft.test = Line({"baseline": aim.average}, question=_IN_USE_TODAY)
    if forecast:
        draft.candidates += forecast.rules
        draft.test.propose("the best of the naive rules", baseline=forecast.baseline)
    elif len(sample) >= _FEWEST_TO_COMPARE and _parts(draft, sample) > _WINDOWS:
        _propose_baseline(draft, sample, aim, trend)
    change = forecast.change if forecast else {}
    if forecast and forecast.is_relative:
        draft.candidates += _of_the_change(change, aim)
        if len(train) <= _MANY_ROWS:  # Beyond that, its backtests take minutes and boosting does as well.
            draft.candidates.append(Line({"name": "auto", "model": "auto", **change}, _AUTO))
        if draft.data.get("series") and aim.is_median:
            draft.selection.append(Line({"metric": "mase"}, "so that small series count as large ones do"))
    elif draft.with_role("feature"):
        draft.candidates += _models(target, len(draft.with_role("feature")), aim)
        draft.candidates += _of_the_change(change, aim)[-1:] if forecast else []
        draft.candidates += [_of_the_trend(target, trend)] if trend and not aim.family else []
        draft.candidates.append(Line({"name": "auto", "model": "auto"}, _AUTO))
    else:
        draft.columns[draft.target].ask("No column is left to predict it from. Can you add or derive one?")
    draft.selection += _selection(draft, train)


def _selection(draft: Draft, train: Rows) -> Iterator[Line]:
    yield Line({"refit": True}, "the winner learns from the validation rows too")
    parts = _parts(draft, train)
    if draft.time and parts >= _WINDOWS:
        yield Line({"folds": _WINDOWS}, "it is chosen over several periods")
    elif not draft.time and 2 * _FOLDS <= parts < _FEW_UNITS:
        yield Line({"folds": _FOLDS}, "one validation split is too small to choose by")
    if not draft.time and draft.with_role("feature") and len(train) < _NOISY_ROWS:
        yield Line({"within": "standard_error"}, "scores that differ by no more than chance count as tied")
        yield Line({"ties": "blend"}, "auto wins such a tie, even if another score is a little better")


def _parts(draft: Draft, rows: Rows) -> int:
    """How many folds the rows could be cut into."""
    return rows.frame[draft.time].nunique() if draft.time else len(pd.unique(rows.units))


def _models(target: Floats, features: int, aim: Aim) -> Iterator[Line]:
    bins = {"bins": _WIDE_BINS} if features > max(len(target), _MANY_FEATURES) else {}
    forest = {"trees": 100, "min_leaf": 20} if len(target) > _MANY_ROWS else {"min_leaf": [5, 1]}
    penalties, boosting = {"penalty": [1, 0.01, 0.0001]}, {"model": "boosting", **bins}
    if family := aim.family:
        # No forest: a small leaf may hold only zeros, and a deviance cannot score a prediction of 0.
        yield Line({"name": "glm", "model": "ridge", "loss": family, **penalties}, "with a log link")
        yield Line({"name": "boosting", **boosting, "loss": family})
        return
    yield Line({"name": "ridge", "model": "ridge", **penalties})
    yield Line({"name": "forest", "model": "forest", **forest, **bins})
    yield Line({"name": "boosting", **boosting})
    if aim.is_median:
        reason = "fitted for the MAE, so that a few wild rows cannot sway it"
        yield Line({"name": "boosting-absolute", **boosting, "loss": "absolute"}, reason)
    if suits_log(target):
        reason = "the target is positive, with a long tail"
        yield Line({"name": "boosting-log", **boosting, "transform": "log"}, reason)


def _of_the_change(change: dict[str, Any], aim: Aim) -> list[Line]:
    """Models that learn the target's change from its recent level."""
    loss = {"loss": "absolute"} if aim.is_median else {}
    return [
        Line({"name": "ridge-change", "model": "ridge", **change}),
        Line({"name": "boosting-change", "model": "boosting", **loss, **change}),
    ]


def _of_the_trend(target: Floats, trend: str) -> Line:
    """A model that carries a trend on, where trees alone stay at the last level that they met."""
    growth = {"transform": "log"} if target.min() > 0 else {}
    settings = {"name": "boosting-trend", "model": "boosting", "start": "ridge", **growth}
    return Line(settings, f"a ridge carries {trend} on, and trees correct it")


def _propose_baseline(draft: Draft, sample: Rows, aim: Aim, trend: str | None) -> None:
    """The simple rule with the least error on held-out rows, of those that lose to the average in no fold."""
    frame, folds = sample.frame, make_folds(sample, draft.time, _WINDOWS)
    loss = Loss.of(draft.trial(), frame)
    target = loss.rates(frame[draft.target].to_numpy())
    errors_by = partial(aim.errors_by, rates=target, loss=loss.of_rates(), folds=folds)
    plain = errors_by(np.zeros(len(frame), np.int64))
    by, errors = _best_averages(draft, frame, errors_by, plain)
    rules: list[tuple[Floats, dict[str, Any], list[str]]]
    rules = [(errors, {"name": "simple-rule", "model": aim.average, "by": by}, by)]
    if trend and draft.time and aim.is_median and _outlasts_the_seasons(frame[draft.time]):
        times = evaluate(draft.columns[trend].settings["formula"], frame).to_numpy()
        line = {"name": "straight-line", "model": "ridge", "penalty": 0, "features": [trend]}
        rules.append((_errors_of_line(times, target, folds) / 2, line, [trend]))
    errors, settings, inputs = min(rules, key=lambda rule: _total(rule[0], plain))
    if _total(errors, plain) < _CLEARLY_BETTER * plain.sum():
        gain = 1 - errors.sum() / plain.sum()
        reason = f"{gain:.0%} less error than the plain {aim.average}, by {listing(inputs)} alone"
        draft.candidates.append(Line(settings))
        draft.test.propose(reason, baseline=settings["name"])


def _outlasts_the_seasons(times: pd.Series) -> bool:
    return is_date(times) and bool(times.max() - times.min() > _SEASONS)


def _total(errors: Floats, plain: Floats) -> float:
    """A rule's error over the folds; infinite if the plain median beats it in any."""
    return float(errors.sum()) if (errors <= plain).all() else np.inf


def _best_averages(
    draft: Draft, frame: pd.DataFrame, errors_by: Callable[[Ints], Floats], plain: Floats
) -> tuple[list[str], Floats]:
    """The columns whose averages predict best, and their error in each fold."""
    names = [name for name in draft.features_in(frame) if not is_date(frame[name])]
    coded = {name: codes_of(frame[name]) + 1 for name in names}
    coded = {name: codes for name, codes in coded.items() if codes.max() <= _MOST_LEVELS}
    by: list[str] = []
    cells, least = np.zeros(len(frame), np.int64), plain
    # A rule that reads every feature leaves a model nothing to add.
    while coded and len(by) < min(_MOST_BY, len(draft.with_role("feature")) - 1):
        finer = {name: pd.factorize(cells * (_MOST_LEVELS + 1) + codes)[0] for name, codes in coded.items()}
        errors = {name: errors_by(finer[name]) for name in finer}
        best, *others = sorted(errors, key=lambda name: _total(errors[name], plain))
        if _total(errors[best], plain) >= _WORTH_A_COLUMN * least.sum():
            break
        by, cells, least = [*by, best], finer[best], errors[best]
        coded = {name: coded[name] for name in others[:_MOST_COMPARED]}
    return by, least


def _errors_of_line(times: Floats, target: Floats, folds: list[Fold]) -> Floats:
    """Each fold's summed absolute error of a least-squares line through time."""
    terms = np.column_stack([np.ones(len(times)), standardised(times)])
    lines = [np.linalg.lstsq(terms[fitted], target[fitted])[0] for fitted, _ in folds]
    return np.array(
        [
            np.abs(terms[held] @ line - target[held]).sum()
            for line, (_, held) in zip(lines, folds, strict=True)
        ]
    )
