"""Each candidate's predictions of each fold's held-out rows: from the cache, or else from a fit."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
from pydantic import TypeAdapter

from deliverycli.arrays import Arrays
from deliverycli.data.rows import Rows
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.models.cache import FitCache
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import families, fit_all
from deliverycli.models.records import Part
from deliverycli.models.runtime.workers import Workers
from deliverycli.models.select import Folds, Trial
from deliverycli.models.training import FAMILY_WORK, TrainingSet
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Candidate
from deliverycli.protocol.schema import Protocol

_TRAINING_SAMPLE = 10_000  # fitted rows, at most, behind a training score
_PARTS = TypeAdapter(tuple[Part, ...])


def run_trials(
    protocol: Protocol, folds: Folds, workers: Workers, cache: FitCache, jobs: int, advance: Advance
) -> Iterator[Trial]:
    """A trial of every candidate in every fold, in no fixed order. Each is kept as soon as it is made.

    A family is fitted whole or not at all, so that it gives the bytes that it would without the cache.
    """
    keys: dict[tuple[str, int], str] = {}
    missing: list[list[Candidate]] = [[] for _ in folds.ends]
    for family in families(protocol.candidates):
        of_family = cache.key("trial", family, named=False)
        for fold in range(len(folds.ends)):
            keys |= {(one.name, fold): f"{of_family}-{fold}-{place}" for place, one in enumerate(family)}
            kept = {one.name: arrays for one in family if (arrays := cache.get(keys[one.name, fold]))}
            if len(kept) < len(family):
                missing[fold] += family
            else:
                advance(FAMILY_WORK)
                yield from (_from_arrays(name, fold, arrays) for name, arrays in kept.items())
    fitted = iter(folds.fitted)
    # Folds that lack the same candidates are fitted together, which keeps a cluster busy.
    for candidates, alike in groupby(range(len(missing)), missing.__getitem__):
        numbers = list(alike)
        rows = zip(numbers, fitted, strict=False)
        for trial in fit_trials(protocol, candidates, folds, rows, workers, jobs, advance):
            cache.put(keys[trial.name, trial.fold], _to_arrays(trial))
            yield trial


def fit_trials(
    protocol: Protocol,
    candidates: Sequence[Candidate],
    folds: Folds,
    fitted: Iterable[tuple[int, Rows]],
    workers: Workers,
    jobs: int,
    advance: Advance,
) -> Iterator[Trial]:
    """The candidates' trials in some folds, each given by its number and its fitted rows."""
    begun: deque[int] = deque()

    def sets() -> Iterator[TrainingSet]:
        for number, rows in fitted:
            begun.append(number)
            yield TrainingSet(protocol, rows, workers)

    current = None
    for training, predictor, seconds in fit_all(sets(), candidates, advance):
        if training is not current:
            current, fold = training, begun.popleft()
            held_out = EncodedFrame(folds.held_out.frame.iloc[folds.span(fold)])
            sample = EncodedFrame(training.rows.frame.iloc[:: -(-len(training.rows) // _TRAINING_SAMPLE)])
            observed = sample.frame[protocol.target].to_numpy(np.float64)
        predicted, on_sample = predictor.outputs(held_out, jobs), predictor.outputs(sample, jobs)
        fitness = score(protocol.selection.metric, observed, on_sample, Loss.of(protocol, sample.frame))
        yield Trial(predictor.candidate.name, fold, predicted, fitness, predictor.parts, predictor, seconds)


def _to_arrays(trial: Trial) -> Arrays:
    return {
        "predicted": trial.predicted,
        "training_score": np.array([] if trial.training_score is None else [trial.training_score]),
        "parts": np.frombuffer(_PARTS.dump_json(trial.parts), np.uint8),
    }


def _from_arrays(name: str, fold: int, arrays: Arrays) -> Trial:
    training_score = next(iter(arrays["training_score"].tolist()), None)
    parts = _PARTS.validate_json(arrays["parts"].tobytes())
    return Trial(name, fold, arrays["predicted"], training_score, parts)
