"""Fitting candidates, with the work that they have in common done once."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError
from deliverycli.evaluation.metrics import Loss
from deliverycli.models.encoding import EncodedFrame, Encoding, learn_frame_encoding
from deliverycli.models.kinds import PendingFit, Predictor, StagedFit, kind_of
from deliverycli.models.offset import changes
from deliverycli.models.runtime.workers import Workers, local_workers, seconds_of, timed
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import Boosting, Candidate, Forest, Formula, Median
from deliverycli.protocol.schema import Protocol
from deliverycli.wording import count

FAMILY_WORK = 1000
"""What each family's fit adds to the progress count."""

T = TypeVar("T")


class TrainingSet:
    """Rows to fit on. `matrix`, `target`, `loss` and `coded` give what tasks take, sent to workers once."""

    def __init__(self, protocol: Protocol, rows: Rows, workers: Workers) -> None:
        self.protocol, self.rows, self.workers = protocol, rows, workers
        self._encoded = EncodedFrame(rows.frame)
        self._made: dict[Hashable, Any] = {}

    def encoding(self, candidate: Candidate) -> Encoding:
        inputs, kind, frame = self.protocol.inputs_of(candidate), kind_of(candidate), self.rows.frame
        texts = tuple(name for name in self.protocol.texts if name in inputs and kind.reads_text)
        if kind.takes_frame(candidate):
            return self._once((tuple(inputs), "frame"), lambda: learn_frame_encoding(frame, inputs, texts))
        observed, as_levels = frame[self.protocol.target].to_numpy(np.float64), kind.numbers_as_levels
        return self._once(
            (*inputs, texts, as_levels),
            lambda: self._encoded.learn(
                inputs, texts, observed, self.rows.units, self.own_loss.weights, as_levels
            ),
        )

    def matrix(self, candidate: Candidate) -> Any:
        """Or the frame, for a candidate that takes one."""
        encoding = self.encoding(candidate)
        if encoding.named:
            return self._shared(("frame", id(encoding)), lambda: encoding.frame(self.rows.frame))
        return self._shared(("matrix", id(encoding)), lambda: self._encoded.matrix(encoding))

    def target(self, candidate: Candidate) -> Any:
        return self._shared(
            ("target", candidate.transform, candidate.offset), lambda: self._transformed(candidate)
        )

    def floor(self, candidate: Candidate) -> float | None:
        """A formula is someone's rule, and is scored as it stands."""
        least = self.rows.frame[self.protocol.target].min()
        return None if isinstance(candidate, Formula) else self.protocol.floor(least)

    @cached_property
    def own_loss(self) -> Loss:
        """The protocol's quantile, and the rows' weights with a mean of 1."""
        return Loss.of(self.protocol, self.rows.frame).normalised()

    def loss(self) -> Any:
        return self._shared("loss", lambda: self.own_loss)

    def coded(self, candidate: Forest | Boosting) -> Any:
        from deliverycli.models.trees.coding import code_columns

        encoding, threads = self.encoding(candidate), self.workers.threads
        matrix, target = self._encoded.matrix(encoding), self._transformed(candidate)
        # A category's codes follow the target, so they depend on its transform.
        transform = (candidate.transform, candidate.offset) if encoding.levels.any() else None
        key = ("coded", id(encoding), candidate.bins, transform)
        return self._shared(
            key, lambda: code_columns(matrix, encoding.levels, target, candidate.bins, threads)
        )

    def _transformed(self, candidate: Candidate) -> Floats:
        observed = self.rows.frame[self.protocol.target].to_numpy(np.float64)
        if candidate.offset:
            require_positive(self.protocol, candidate, self.rows)
            return changes(observed, self.rows.frame[candidate.offset].to_numpy(), candidate.transform)
        if candidate.transform is None:
            return observed
        # The training rows have passed `require_positive`. A zero that comes later must not end the study.
        if not (positive := observed > 0).any():
            require_positive(self.protocol, candidate, self.rows)
        return self._once("log", lambda: np.log(np.maximum(observed, observed[positive].min())))

    def _shared(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return self._once(("shared", key), lambda: self.workers.share(make()))

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


class Fit(NamedTuple):
    training: TrainingSet
    predictor: Predictor
    seconds: float  # its share of its family's


def require_positive(protocol: Protocol, candidate: Candidate, rows: Rows) -> None:
    """Refuses a logarithm of the target that these rows do not allow."""
    if candidate.transform and (unusable := int(np.count_nonzero(rows.frame[protocol.target] <= 0))):
        raise CandidateError(
            f"candidate {candidate.name!r} has transform: log, and {protocol.target} is 0 or below "
            f"in {count(unusable, 'fitted row')}.",
            "Remove the transform from this candidate.",
        )


def families(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Candidates that one fit serves, such as ridges that differ only in penalty."""
    grouped: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        fixed = candidate.model_dump_json(exclude=kind_of(candidate).free_settings(candidate))
        grouped.setdefault(fixed, []).append(candidate)
    return list(grouped.values())


def fit_all(sets: Iterable[TrainingSet], candidates: Sequence[Candidate], advance: Advance) -> Iterator[Fit]:
    """Every candidate on every training set, set by set. The result does not depend on the workers."""
    started: deque[tuple[TrainingSet, list[Candidate], PendingFit | StagedFit]] = deque()
    for training in sets:
        for family in families(candidates):
            started.append((training, family, kind_of(family[0]).fit(training, family)))
            while len(started) > training.workers.ahead:
                yield from _finished(*started.popleft(), advance)
    while started:
        yield from _finished(*started.popleft(), advance)


def fit_together(training: TrainingSet, candidates: Sequence[Candidate]) -> list[Predictor]:
    """In the order given. All start at once, so that fits of one thread each still fill the workers."""
    started = [kind_of(candidate).fit(training, [candidate]) for candidate in candidates]
    return [
        next(_finished(training, [candidate], pending, lambda amount: None)).predictor
        for candidate, pending in zip(candidates, started, strict=True)
    ]


def fit_predictor(
    protocol: Protocol,
    candidate: Candidate,
    rows: Rows,
    jobs: int,
    base: Path | None = None,
    advance: Advance = lambda amount: None,
) -> Predictor:
    """One candidate, on this machine."""
    with local_workers(jobs, base) as workers:
        return next(fit_all([TrainingSet(protocol, rows, workers)], [candidate], advance)).predictor


def training_median(protocol: Protocol, rows: Rows) -> float:
    """What a plain `median` candidate predicts: the target's weighted median, or the objective's quantile."""
    plain = fit_predictor(protocol, Median(name="median", model="median"), rows, 1)
    return float(plain.predict(rows.frame[:1], 1)[0])


def _finished(
    training: TrainingSet, family: list[Candidate], pending: PendingFit | StagedFit, advance: Advance
) -> Iterator[Fit]:
    if isinstance(pending, PendingFit):
        models, seconds = _awaited(training.workers, pending, advance)
    else:
        done = timed(pending, advance)
        models, seconds = [done.value], seconds_of([done])
    for candidate, model in zip(family, models, strict=True):
        predictor = Predictor(candidate, training.encoding(candidate), model, training.floor(candidate))
        yield Fit(training, predictor, seconds / len(family))


def _awaited(workers: Workers, pending: PendingFit, advance: Advance) -> tuple[Iterable[Any], float]:
    done = []
    for share in np.diff(np.linspace(0, FAMILY_WORK, len(pending.tasks) + 1, dtype=int)):
        done.append(workers.wait(pending.tasks.pop(0)))
        advance(int(share))
    return pending.finish([task.value for task in done]), seconds_of(done)
