"""Scoring the candidates on rows that they were not fitted on, and choosing one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.folds import make_folds
from deliverycli.data.rows import Rows
from deliverycli.errors import ProtocolError
from deliverycli.evaluation.bootstrap import standard_error
from deliverycli.evaluation.evaluate import resampling_units
from deliverycli.evaluation.metrics import gain, score, why_undefined
from deliverycli.models.fit import Fit, Table, fit_all
from deliverycli.models.predictor import Predictor
from deliverycli.models.records import Ranked
from deliverycli.models.workers import Workers
from deliverycli.progress import Advance
from deliverycli.protocol.schema import Protocol

TRAINING_SAMPLE = 10_000

_ROUNDING = 1e-12


class Trial(NamedTuple):
    """The rows that candidates are fitted on in each fold, and the rows that they then predict."""

    fitted: Iterable[Rows]
    held_out: Rows  # fold after fold
    ends: list[int]  # of each fold in `held_out`


def on_validation_rows(train: Rows, validation: Rows) -> Trial:
    return Trial([train], validation, [len(validation)])


def in_folds(development: Rows, time: str | None, count: int) -> Trial:
    folds = make_folds(development, time, count)
    held_out = [np.flatnonzero(held) for _, held in folds]
    return Trial(
        (development.take(fitted) for fitted, _ in folds),
        development.take(np.concatenate(held_out)),
        np.cumsum([len(held) for held in held_out]).tolist(),
    )


@dataclass
class Contender:
    predicted: list[Floats] = field(default_factory=list)  # one array for each fold
    fold_scores: list[float | None] = field(default_factory=list)
    training_scores: list[float | None] = field(default_factory=list)
    seconds: float = 0.0
    score: float | None = None
    undefined: str | None = None
    predictor: Predictor | None = None  # as fitted, unless there were folds


class Outcome(NamedTuple):
    ranked: list[Ranked]
    selected: str
    tolerance: float
    contenders: dict[str, Contender]


def compare(protocol: Protocol, trial: Trial, workers: Workers, jobs: int, advance: Advance) -> Outcome:
    """Fits every candidate in every fold, and chooses by the score over all held-out rows."""
    metric, starts = protocol.selection.metric, [0, *trial.ends]
    observed = _observed(protocol, trial.held_out.frame)
    contenders = {candidate.name: Contender() for candidate in protocol.candidates}
    tables = (Table(protocol, rows, workers) for rows in trial.fitted)
    judge = None
    for fit in fit_all(tables, protocol.candidates, advance):
        contender = contenders[fit.predictor.candidate.name]
        fold = len(contender.predicted)
        if judge is None or judge.table is not fit.table:
            judge = _Judge(fit.table, trial.held_out.frame.iloc[starts[fold] : starts[fold + 1]], jobs)
        judge.add(fit, contender)
        if fold + 1 == len(trial.ends):
            predicted = np.concatenate(contender.predicted)
            contender.score = score(metric, observed, predicted) if fold else contender.fold_scores[0]
            if contender.score is None:
                contender.undefined = why_undefined(metric, observed, predicted)
            contender.predictor = None if fold else fit.predictor
            _forget_losers(protocol, contenders)
    return _choose(protocol, trial.held_out, contenders)


def _observed(protocol: Protocol, frame: pd.DataFrame) -> Floats:
    return frame[protocol.target].to_numpy(np.float64)


class _Judge:
    """Scores the fits of one fold, encoding its rows once for all of them."""

    def __init__(self, table: Table, held_out: pd.DataFrame, jobs: int) -> None:
        self.table = table
        self._frames = held_out, table.rows.frame.iloc[:: -(-len(table.rows) // TRAINING_SAMPLE)]
        self._matrices: dict[int, list[Floats]] = {}
        self._jobs = jobs

    def add(self, fit: Fit, contender: Contender) -> None:
        protocol, encoding = self.table.protocol, fit.predictor.encoding
        if id(encoding) not in self._matrices:
            self._matrices[id(encoding)] = [encoding.matrix(frame) for frame in self._frames]
        held_out, training = (
            (_observed(protocol, frame), fit.predictor.predict(frame, self._jobs, matrix))
            for frame, matrix in zip(self._frames, self._matrices[id(encoding)], strict=True)
        )
        contender.predicted.append(held_out[1])
        contender.fold_scores.append(score(protocol.selection.metric, *held_out))
        contender.training_scores.append(score(protocol.selection.metric, *training))
        contender.seconds += fit.seconds


def _shortfalls(metric: str, contenders: dict[str, Contender]) -> dict[str, float]:
    """How far each defined score is behind the best, beyond rounding; in declared order."""
    scores = {name: contender.score for name, contender in contenders.items() if contender.score is not None}
    best = max(scores.values(), key=lambda value: gain(metric, value, 0.0), default=0.0)
    return {name: gain(metric, best, value) - _ROUNDING * abs(best) for name, value in scores.items()}


def _forget_losers(protocol: Protocol, contenders: dict[str, Contender]) -> None:
    """Frees the models that can no longer win, so that a large grid needs no more memory than a small one."""
    if not isinstance(within := protocol.selection.within, str):
        for name, shortfall in _shortfalls(protocol.selection.metric, contenders).items():
            if shortfall > within:
                contenders[name].predictor, contenders[name].predicted = None, []


def _choose(protocol: Protocol, held_out: Rows, contenders: dict[str, Contender]) -> Outcome:
    rule = protocol.selection
    shortfalls = _shortfalls(rule.metric, contenders)
    if not shortfalls:
        raise ProtocolError(
            f"no candidate can be ranked by {rule.metric}: {next(iter(contenders.values())).undefined}.",
            "Choose another selection.metric.",
        )
    tolerance = rule.within
    if isinstance(tolerance, str):
        best = np.concatenate(contenders[min(shortfalls, key=shortfalls.__getitem__)].predicted)
        _, units = resampling_units(protocol, held_out, best)
        tolerance = standard_error(rule.metric, _observed(protocol, held_out.frame), best, units)
    tied = [name for name, shortfall in shortfalls.items() if shortfall <= tolerance]
    ranked = [
        Ranked(
            name=candidate.name,
            model=candidate.model,
            score=contender.score,
            training_score=_mean(contender.training_scores),
            fold_scores=tuple(contender.fold_scores) if rule.folds else (),
            tied=candidate.name in tied,
            undefined=contender.undefined,
        )
        for candidate, contender in zip(protocol.candidates, contenders.values(), strict=True)
    ]
    return Outcome(ranked, tied[0 if rule.ties == "earlier" else -1], tolerance, contenders)


def _mean(scores: list[float | None]) -> float | None:
    defined = [value for value in scores if value is not None]
    return sum(defined) / len(defined) if len(defined) == len(scores) else None
