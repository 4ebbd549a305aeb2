"""On a regular series, proposes what names it, a horizon, a few lags, and the naive rule to beat."""

import re
from collections.abc import Iterator
from itertools import combinations, count
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.audit.records import Question
from deliverycli.data.history import History, Times, earlier, series_of
from deliverycli.drafting.answers import NONE, Given
from deliverycli.drafting.draft import Draft, Line
from deliverycli.errors import UsageError
from deliverycli.expressions.spans import span_of
from deliverycli.expressions.syntax import in_formula
from deliverycli.expressions.types import is_file_order
from deliverycli.profiling.statistics import can_be_a_label, rank_correlation, sample_of
from deliverycli.protocol.columns import Timeline

_MOST_ROWS = 200_000  # the latest training rows, which bounds the time on large files
_MOST_NAMES = 8  # columns that are tried in pairs as a series' name
_REGULAR = 0.7  # of the steps within a series; working days alone make 0.8
_MOST_REPEATS = 0.01  # of the rows, as when clocks go back
_FEWEST_HORIZONS = 20  # in the training rows; with fewer, a model learns its few moments' shocks as a rule
_FEWEST_EACH = 10  # rows in a series, on average
_FEWEST_ROWS = 60  # fewer can show the correlation below by chance
_REMEMBERS = 0.4  # rank correlation with earlier values; below it they are not worth a history at `predict`
_USABLE = 0.4  # of the training rows must have a lag, or a model could not learn from it
_SEASONS = (4, 7, 12, 24, 52)  # in steps, where the time is only a number


class _Spans(NamedTuple):
    lags: tuple[str, ...]  # the first is the horizon
    windows: tuple[str, ...]
    seasons: tuple[str, ...] = ()  # further lags, of which one is kept if it is the best of all


class NaiveRule(NamedTuple):
    settings: dict[str, str]
    lag: str
    level: str  # the feature that holds the target's recent mean
    predicted: Floats  # for the usual sample of training rows; missing where it has no history


_WITHIN_A_DAY = _Spans(("1d", "2d", "7d", "14d"), ("1d", "7d"))
_BY_DAYS = {
    range(1, 2): _Spans(("1d", "2d", "7d", "14d", "364d"), ("7d", "28d")),
    range(7, 8): _Spans(("1w", "2w", "52w"), ("4w", "13w")),
    range(14, 15): _Spans(("2w", "4w", "52w"), ("8w", "26w")),
    range(28, 32): _Spans(("1mo", "2mo", "12mo"), ("3mo", "12mo")),
    range(89, 93): _Spans(("3mo", "6mo", "12mo"), ("12mo",)),
    range(365, 367): _Spans(("12mo", "24mo"), ("36mo",)),
}


def propose_lags(draft: Draft, train: pd.DataFrame, given: Given) -> NaiveRule | None:
    """Lags at the given horizon or, where the past tells of the future and none is given, at one step."""
    time, is_told = draft.time, given.horizon not in (None, NONE)
    if not time or is_file_order(draft.columns[time].settings.get("formula")):
        if is_told or given.series:
            raise UsageError("--horizon and --series need a column that is the time.", "Name it with --time.")
        return None
    if given.series:
        draft.data["series"] = Line({"series": list(given.series)})
    # A new group has no earlier targets.
    if given.horizon == NONE or not (
        is_told or (len(train) >= _FEWEST_ROWS and not draft.with_role("group"))
    ):
        return None
    latest = train.tail(_MOST_ROWS)
    namings = [given.series] if given.series else _namings(draft, latest, time)
    ways = ((names, _spans(latest, time, names)) for names in namings)
    series, spans = next(((names, spans) for names, spans in ways if spans), (given.series, None))
    if given.horizon:
        spans = _at_horizon(spans or _Spans((), (_multiple(given.horizon, 4),)), given.horizon)
    if not spans or not (is_told or _is_long_enough(train[time].to_numpy(), spans.lags[0])):
        return None

    horizon = spans.lags[0]
    history = History(train, Timeline(time=time, series=series, horizon=horizon))
    target = train[draft.target].to_numpy()
    lags = {span: history.look_back("lag", target, span) for span in (*spans.lags, *spans.seasons)}
    lags = {span: values for span, values in lags.items() if np.mean(~np.isnan(values)) >= _USABLE}
    usual = history.look_back("rolling_mean", target, spans.windows[0])
    recalled = (
        rank_correlation(values[-_MOST_ROWS:], target[-_MOST_ROWS:]) for values in (*lags.values(), usual)
    )
    if is_told and not lags:
        lags = {horizon: history.look_back("lag", target, horizon)}
    if not is_told and (not lags or not any(closeness >= _REMEMBERS for closeness in recalled)):
        return None

    rules = {span: np.where(np.isnan(values), usual, values) for span, values in lags.items()}
    best = min(rules, key=lambda span: pd.Series(np.abs(rules[span] - target)).mean())
    if series:
        draft.data["series"] = Line({"series": list(series)}, f"each has one row for each {time}")
    draft.data["horizon"] = Line({"horizon": _plain(horizon)}, "how far ahead predictions are made")
    if not is_told:
        text = (
            f"Earlier values of {draft.target} tell of later ones, so the model will use them. How far ahead "
            f"will you predict, counted from the latest {draft.target} that you will know?"
        )
        careful, plain = ("--horizon", NONE), ("--horizon", horizon)
        draft.questions.append(
            Question(kind="horizon", columns=(time,), open=False, text=text, careful=careful, plain=plain)
        )
    names = {span: _derive(draft, "lag", span) for span in lags if span in (*spans.lags, best)}
    mean, *_ = [_derive(draft, "rolling_mean", span) for span in spans.windows]
    is_seasonal = best != horizon or spans.windows == _WITHIN_A_DAY.windows
    settings = {"name": "seasonal-naive" if is_seasonal else "naive", "model": "formula"}
    return NaiveRule(
        settings | {"formula": f"fill({in_formula(names[best])}, {in_formula(mean)})"},
        names[best],
        mean,
        rules[best][sample_of(len(train))],
    )


def _at_horizon(spans: _Spans, horizon: str) -> _Spans:
    """The spans with the horizon first, and each lag at its least multiple that reaches as far back."""

    def reaching(lags: tuple[str, ...]) -> tuple[str, ...]:
        def least(lag: str) -> str:
            multiples = (_multiple(lag, times) for times in count(1))
            return next(span for span in multiples if span_of(span).covers(span_of(horizon)))

        found = {span_of(span): span for span in map(least, lags)}
        return tuple(span for length, span in found.items() if length != span_of(horizon))

    if spans.lags and span_of(spans.lags[0]).is_for_dates != span_of(horizon).is_for_dates:
        raise UsageError(
            f"--horizon {horizon} does not fit the time column.",
            "For dates give a span such as 28d; for numbers, a plain number.",
        )
    return _Spans((horizon, *reaching(spans.lags)), spans.windows, reaching(spans.seasons))


def _multiple(span: str, times: int) -> str:
    return re.sub(r"[\d.]+", lambda amount: f"{float(amount[0]) * times:.9g}", span)


def _namings(draft: Draft, rows: pd.DataFrame, time: str) -> Iterator[tuple[str, ...]]:
    """The sets of columns that could name a series, the simplest first."""
    yield ()
    at_once = len(rows) / rows[time].nunique()
    names = [name for name in draft.with_role("group", "feature", "ignore") if name in rows]
    levels = {name: rows[name].nunique() for name in names if can_be_a_label(rows[name].dropna())}
    names = [name for name, found in levels.items() if 1 < found <= len(rows) / _FEWEST_EACH]
    yield from ((name,) for name in sorted(names, key=levels.__getitem__) if 2 * levels[name] > at_once)
    yield from (
        pair
        for pair in combinations(names[:_MOST_NAMES], 2)
        if 2 * levels[pair[0]] * levels[pair[1]] > at_once
    )


def _spans(rows: pd.DataFrame, time: str, names: tuple[str, ...]) -> _Spans | None:
    """The lags and windows that suit the series' step; None unless each has one row at regular steps."""
    steps = rows[time].sort_values().groupby(pd.Series(series_of(rows, names), rows.index)).diff().dropna()
    if steps.empty or np.mean(steps == 0 * steps.iloc[0]) > _MOST_REPEATS:
        return None
    if steps.dtype.kind != "m":
        step = steps.round(9).mode().iloc[0]
        lags, windows, seasons = (tuple(f"{n * step:.9g}" for n in each) for each in ((1, 2), (4,), _SEASONS))
        is_plain = all(re.fullmatch(r"\d+(\.\d{1,9})?", span) for span in (*lags, *seasons))
        return (
            _Spans(lags, windows, seasons)
            if is_plain and np.mean(np.isclose(steps, step)) >= _REGULAR
            else None
        )
    day, step = pd.Timedelta(days=1), steps.mode().iloc[0]
    if step < day:
        return _WITHIN_A_DAY if step and not day % step and np.mean(steps == step) >= _REGULAR else None
    days = steps.dt.total_seconds() / day.total_seconds()
    return next((spans for usual, spans in _BY_DAYS.items() if days.isin(usual).mean() >= _REGULAR), None)


def _is_long_enough(times: Times, horizon: str) -> bool:
    moment = times.max(keepdims=True)
    for _ in range(_FEWEST_HORIZONS):
        moment = earlier(moment, horizon)
    return bool(times.min() <= moment[0])


def _derive(draft: Draft, function: str, span: str) -> str:
    """Adds a lag or a window of the target to the draft, and returns its name."""
    stem = re.sub(r"[\W_]+", "_", f"{draft.target}_{function.removeprefix('rolling_')}_{span}").strip("_")
    written = f'"{span}"' if span[-1].isalpha() else span
    reason = "missing where no row has that time" if function == "lag" else "the window ends one horizon back"
    return draft.derive(stem, f"{function}({in_formula(draft.target)}, {written})", reason)


def _plain(span: str) -> str | float:
    """A span as a value that YAML writes without quotes."""
    return span if span[-1].isalpha() else int(span) if span.isdigit() else float(span)
