"""Scoring the candidates on rows that they were not fitted on, and choosing one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import NO_PURGING, Purging, equal_periods, make_folds
from deliverycli.data.rows import Rows
from deliverycli.errors import ProtocolError
from deliverycli.evaluation.confidence.bootstrap import standard_error
from deliverycli.evaluation.evaluate import resampling_units
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.metrics import gain, score, why_undefined
from deliverycli.models.kinds import Predictor
from deliverycli.models.records import Part, Ranked, Window
from deliverycli.protocol.candidates import Auto, Blend, Formula, Median
from deliverycli.protocol.schema import Protocol

_ROUNDING = 1e-12  # scores that differ by a smaller share are equal


class Folds(NamedTuple):
    """The rows that candidates are fitted on in each fold, and the rows that they then predict."""

    fitted: Iterable[Rows]
    held_out: Rows  # fold after fold
    ends: list[int]  # of each fold in `held_out`

    def span(self, fold: int) -> slice:
        """Where a fold's rows lie in `held_out`."""
        return slice([0, *self.ends][fold], self.ends[fold])


class Trial(NamedTuple):
    """What one candidate's fit in one fold showed. The last two are None if it came from the cache."""

    name: str
    fold: int
    predicted: Floats
    training_score: float | None
    parts: tuple[Part, ...]
    predictor: Predictor | None = None
    seconds: float | None = None


def on_validation_rows(train: Rows, validation: Rows) -> Folds:
    return Folds([train], validation, [len(validation)])


def in_folds(development: Rows, time: str | None, count: int, purging: Purging = NO_PURGING) -> Folds:
    folds = make_folds(development, time, count, purging)
    held_out = [np.flatnonzero(held) for _, held in folds]
    return Folds(
        (development.take(fitted) for fitted, _ in folds),
        development.take(np.concatenate(held_out)),
        np.cumsum([len(held) for held in held_out]).tolist(),
    )


@dataclass
class _CandidateScores:
    """What is held of a candidate once all its trials are in."""

    predicted: Floats  # fold after fold; dropped with the predictor if it cannot win
    predictor: Predictor | None  # as fitted, unless there were folds or its trial came from the cache
    score: float | None
    undefined: str | None
    fold_scores: list[float | None]
    training_scores: list[float | None]
    parts: list[Part]  # of every fold


class Ranking(NamedTuple):
    ranked: list[Ranked]
    selected: str
    tolerance: float
    seconds: dict[str, float]  # of the candidates that were fitted, and not taken from the cache
    predicted: Floats  # the winner's outputs for the held-out rows
    predictor: Predictor | None  # the winner as fitted, if it is at hand


def rank_candidates(
    protocol: Protocol, folds: Folds, trials: Iterable[Trial], keep: Callable[[str, Floats], None]
) -> Ranking:
    """Chooses by the score over all held-out rows, given a trial of every candidate in every fold.

    `keep` is given each candidate's name and held-out predictions as soon as they are complete.
    """
    waiting: defaultdict[str, list[Trial]] = defaultdict(list)
    seconds: defaultdict[str, float] = defaultdict(float)
    scores: dict[str, _CandidateScores] = {}
    for trial in trials:
        if trial.seconds is not None:
            seconds[trial.name] += trial.seconds
        waiting[trial.name].append(trial._replace(predictor=None) if folds.ends[1:] else trial)
        if len(waiting[trial.name]) == len(folds.ends):
            complete = sorted(waiting.pop(trial.name), key=lambda one: one.fold)
            predicted = np.concatenate([one.predicted for one in complete])
            keep(trial.name, predicted)
            scores[trial.name] = _scored(protocol, folds, complete, predicted)
            _forget_losers(protocol, scores)
    in_order = {candidate.name: scores[candidate.name] for candidate in protocol.candidates}
    return _choose(protocol, folds.held_out, in_order, dict(seconds))


def _scored(protocol: Protocol, folds: Folds, trials: list[Trial], predicted: Floats) -> _CandidateScores:
    metric, frame = protocol.selection.metric, folds.held_out.frame
    observed, loss = _observed(protocol, frame), Loss.of(protocol, frame)
    spans = map(folds.span, range(len(trials)))
    fold_scores = [score(metric, observed[span], predicted[span], loss.take(span)) for span in spans]
    whole = score(metric, observed, predicted, loss) if trials[1:] else fold_scores[0]
    return _CandidateScores(
        predicted=predicted,
        predictor=trials[0].predictor,
        score=whole,
        undefined=why_undefined(metric, observed, predicted, loss) if whole is None else None,
        fold_scores=fold_scores,
        training_scores=[trial.training_score for trial in trials],
        parts=[part for trial in trials for part in trial.parts],
    )


def _observed(protocol: Protocol, frame: pd.DataFrame) -> Floats:
    return frame[protocol.target].to_numpy(np.float64)


def _shortfalls(metric: str, scores: dict[str, _CandidateScores]) -> dict[str, float]:
    """How far each defined score is behind the best, beyond rounding; in declared order."""
    defined = {name: own.score for name, own in scores.items() if own.score is not None}
    best = max(defined.values(), key=lambda value: gain(metric, value, 0.0), default=0.0)
    return {name: gain(metric, best, value) - _ROUNDING * abs(best) for name, value in defined.items()}


def _forget_losers(protocol: Protocol, scores: dict[str, _CandidateScores]) -> None:
    """Frees the models that can no longer win, so that a large grid needs no more memory than a small one."""
    if not isinstance(within := protocol.selection.within, str):
        for name, shortfall in _shortfalls(protocol.selection.metric, scores).items():
            if shortfall > within:
                scores[name].predictor, scores[name].predicted = None, np.empty(0)


def _choose(
    protocol: Protocol, held_out: Rows, scores: dict[str, _CandidateScores], seconds: dict[str, float]
) -> Ranking:
    """Rank the candidates, mark those within the tolerance of the best as tied, and pick the winner."""
    rule = protocol.selection
    shortfalls = _shortfalls(rule.metric, scores)
    if not shortfalls:
        raise ProtocolError(
            f"no candidate can be ranked by {rule.metric}: {next(iter(scores.values())).undefined}.",
            "Choose another selection.metric.",
        )
    tolerance = rule.within
    if isinstance(tolerance, str):
        best = scores[min(shortfalls, key=shortfalls.__getitem__)].predicted
        _, units = resampling_units(protocol, held_out, point(best))
        loss = Loss.of(protocol, held_out.frame)
        tolerance = standard_error(rule.metric, _observed(protocol, held_out.frame), best, units, loss)
    tied = [name for name, shortfall in shortfalls.items() if shortfall <= tolerance]
    ranked = [
        Ranked(
            name=candidate.name,
            model=candidate.model,
            score=own.score,
            training_score=_mean(own.training_scores),
            fold_scores=tuple(own.fold_scores) if rule.folds else (),
            tied=candidate.name in tied,
            undefined=own.undefined,
            parts=_mean_shares(own.parts, len(own.fold_scores)),
        )
        for candidate, own in zip(protocol.candidates, scores.values(), strict=True)
    ]
    selected = _winner(protocol, tied, shortfalls)
    return Ranking(
        ranked, selected, tolerance, seconds, scores[selected].predicted, scores[selected].predictor
    )


def _winner(protocol: Protocol, tied: list[str], shortfalls: dict[str, float]) -> str:
    """The name of the tied candidate that `selection.ties` prefers."""
    if (ties := protocol.selection.ties) != "blend":
        return tied[0 if ties == "earlier" else -1]
    # A blend that did no better than a simple rule has earned no benefit of the doubt.
    rules = [
        behind
        for name, behind in shortfalls.items()
        if isinstance(protocol.candidate(name), Median | Formula)
    ]
    blends = [
        name
        for name in tied
        if isinstance(protocol.candidate(name), Auto | Blend)
        and all(shortfalls[name] < rule for rule in rules)
    ]
    return min(blends or tied, key=shortfalls.__getitem__)


def _mean_shares(parts: list[Part], folds: int) -> tuple[Part, ...]:
    """Each part's share of a blend, averaged over the folds, largest first."""
    totals: defaultdict[tuple[str, str], float] = defaultdict(float)
    for part in parts:
        totals[part.name, part.model] += part.share
    largest_first = sorted(totals.items(), key=lambda entry: -entry[1])
    return tuple(
        Part(name=name, model=model, share=round(total / folds, 4)) for (name, model), total in largest_first
    )


def _mean(scores: list[float | None]) -> float | None:
    """The mean of the scores, or None if any is undefined."""
    defined = [value for value in scores if value is not None]
    return sum(defined) / len(defined) if len(defined) == len(scores) else None


class Backtest:
    """Each candidate's scores period by period, taken as its predictions arrive so that none is held."""

    def __init__(self, protocol: Protocol, folds: Folds) -> None:
        self._protocol, self._frame = protocol, folds.held_out.frame
        self._places = _window_rows(folds, protocol.time) if protocol.time else []
        self._scores: dict[str, list[float | None]] = {}
        self._signed_errors: dict[str, list[float | None]] = {}

    def add(self, name: str, predicted: Floats) -> None:
        self._scores[name] = self._scored(self._protocol.selection.metric, predicted)
        self._signed_errors[name] = self._scored("signed_mean_error", predicted)

    def windows(self, selected: str) -> tuple[Window, ...]:
        if not self._places:
            return ()
        times = self._frame[self._protocol.time]
        ends = pd.concat([times.iloc[inside].agg(["min", "max"]) for inside in self._places])
        names = [candidate.name for candidate in self._protocol.candidates]
        return tuple(
            Window(
                start=start,
                end=end,
                rows=len(self._places[window]),
                score=self._scores[selected][window],
                signed_mean_error=self._signed_errors[selected][window],
                candidates={name: self._scores[name][window] for name in names},
            )
            for window, (start, end) in enumerate(_spelled(ends).reshape(-1, 2))
        )

    def _scored(self, metric: str, predicted: Floats) -> list[float | None]:
        observed = _observed(self._protocol, self._frame)
        loss = Loss.of(self._protocol, self._frame)
        return [
            score(metric, observed[inside], predicted[inside], loss.take(inside)) for inside in self._places
        ]


def _window_rows(folds: Folds, time: str) -> list[Ints]:
    """The rows of each window: one for each fold, or without folds a few periods of the validation rows."""
    rows = folds.held_out
    if len(folds.ends) > 1:
        parts = np.searchsorted(folds.ends, np.arange(len(rows)), side="right")
    else:
        parts = equal_periods(rows, time)
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def _spelled(times: "pd.Series[float]") -> np.ndarray:
    """Times as text, with the time of day only if some have one."""
    if times.dtype.kind != "M":
        return np.array([f"{time:.12g}" for time in times], object)
    moments = pd.DatetimeIndex(times)
    spelling = "%Y-%m-%d" if moments.is_normalized else "%Y-%m-%d %H:%M"
    return np.asarray(moments.strftime(spelling), object)
