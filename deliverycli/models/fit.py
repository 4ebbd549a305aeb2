"""Fitting candidates, with the work that they have in common done once."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from deliverycli.data.rows import Rows
from deliverycli.models.kinds import Predictor, StartedFit, finish_fit, kind_of, start_fit
from deliverycli.models.runtime.workers import local_workers
from deliverycli.models.training import TrainingSet
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Candidate, Median
from deliverycli.protocol.schema import Protocol


class Fit(NamedTuple):
    training: TrainingSet
    predictor: Predictor
    seconds: float  # its share of its family's


def families(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Group the candidates that one fit serves, such as ridges that differ only in penalty."""
    grouped: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        fixed = candidate.model_dump_json(exclude=kind_of(candidate).free_settings(candidate))
        grouped.setdefault(fixed, []).append(candidate)
    return list(grouped.values())


def fit_all(sets: Iterable[TrainingSet], candidates: Sequence[Candidate], advance: Advance) -> Iterator[Fit]:
    """Fit every candidate on every training set, set by set. The result does not depend on the workers."""
    started: deque[tuple[TrainingSet, list[Candidate], list[StartedFit]]] = deque()
    for training in sets:
        for family in families(candidates):
            started.append((training, family, start_fit(training, family)))
            while len(started) > training.workers.ahead:
                yield from _fits(*started.popleft(), advance)
    while started:
        yield from _fits(*started.popleft(), advance)


def fit_predictor(
    protocol: Protocol,
    candidate: Candidate,
    rows: Rows,
    jobs: int,
    base: Path | None = None,
    advance: Advance = lambda amount: None,
) -> Predictor:
    """Fit one candidate on this machine's threads. An estimator's module may be in `base`."""
    with local_workers(jobs, base) as workers:
        return next(fit_all([TrainingSet(protocol, rows, workers)], [candidate], advance)).predictor


def training_median(protocol: Protocol, rows: Rows) -> float:
    """The target's weighted median, or what the objective asks for; under an exposure, as a rate."""
    plain = fit_predictor(protocol, Median(name="median", model="median"), rows, 1)
    return float(replace(plain, exposure=None).predict(rows.frame[:1], 1)[0])


def _fits(
    training: TrainingSet, family: list[Candidate], started: list[StartedFit], advance: Advance
) -> Iterator[Fit]:
    predictors, seconds = finish_fit(training, family, started, advance)
    return (Fit(training, predictor, seconds / len(family)) for predictor in predictors)
