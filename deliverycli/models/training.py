"""The rows that candidates are fitted on, in each of the forms that a model takes."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import Loss
from deliverycli.models.encoding import EncodedFrame, Encoding, learn_frame_encoding
from deliverycli.models.runtime.workers import Workers
from deliverycli.models.target import changes
from deliverycli.protocol.candidates import Boosting, Candidate, Estimator, Forest, Formula, Median
from deliverycli.protocol.schema import Protocol
from deliverycli.wording import count

FAMILY_WORK = 1000  # what one fit adds to the progress count

T = TypeVar("T")


class TrainingSet:
    """Rows to fit on, and the workers that fit them.

    Each form of the rows is made once. `matrix`, `target`, `loss` and `coded` return handles from
    `Workers.share`, which are only good as a task's arguments.
    """

    def __init__(self, protocol: Protocol, rows: Rows, workers: Workers) -> None:
        self.protocol, self.rows, self.workers = protocol, rows, workers
        # Under an exposure, models learn rates.
        self.observed = Loss.of(protocol, rows.frame).rates(rows.frame[protocol.target].to_numpy(np.float64))
        self._encoded = EncodedFrame(rows.frame)
        self._made: dict[Hashable, Any] = {}

    def encoding(self, candidate: Candidate) -> Encoding:
        """The candidate's preprocessing, learned from these rows."""
        inputs, frame = self.protocol.inputs_of(candidate), self.rows.frame
        is_rule = isinstance(candidate, Median | Formula)  # to which a text is only a category
        texts = tuple(name for name in self.protocol.texts if name in inputs and not is_rule)
        if isinstance(candidate, Estimator) and candidate.input == "frame":
            return self._once((tuple(inputs), "frame"), lambda: learn_frame_encoding(frame, inputs, texts))
        units, weights, as_levels = self.rows.units, self.own_loss.weights, isinstance(candidate, Median)
        return self._once(
            (*inputs, texts, as_levels),
            lambda: self._encoded.learn(inputs, texts, self.observed, units, weights, as_levels),
        )

    def task_inputs(self, candidate: Candidate) -> tuple[Any, Ints, Any, Any]:
        """The matrix, each column's number of levels, the target and the loss, as most fits take them."""
        return self.matrix(candidate), self.encoding(candidate).levels, self.target(candidate), self.loss()

    def matrix(self, candidate: Candidate) -> Any:
        """The encoded inputs, or the frame for an estimator that takes one."""
        encoding = self.encoding(candidate)
        if encoding.named:
            return self._shared(("frame", id(encoding)), lambda: encoding.frame(self.rows.frame))
        return self._shared(("matrix", id(encoding)), lambda: self._encoded.matrix(encoding))

    def target(self, candidate: Candidate) -> Any:
        """The target after the candidate's `transform` and `offset`."""
        return self._shared(
            ("target", candidate.transform, candidate.offset), lambda: self._transformed(candidate)
        )

    def floor(self, candidate: Candidate) -> float | None:
        """The least that the candidate may predict. A formula is someone's rule, and has no floor."""
        least = self.rows.frame[self.protocol.target].min()
        return None if isinstance(candidate, Formula) else self.protocol.floor(least)

    @cached_property
    def own_loss(self) -> Loss:
        """The protocol's quantile, and the rows' weights with a mean of 1."""
        return Loss.of(self.protocol, self.rows.frame).of_rates().normalised()

    def loss(self) -> Any:
        return self._shared("loss", lambda: self.own_loss)

    def coded(self, candidate: Forest | Boosting) -> Any:
        """The inputs in bins, as trees take them."""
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
        observed = self.observed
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


def require_positive(protocol: Protocol, candidate: Candidate, rows: Rows) -> None:
    """Refuse `transform: log` if one of these rows has a target of 0 or below."""
    if candidate.transform and (unusable := int(np.count_nonzero(rows.frame[protocol.target] <= 0))):
        raise CandidateError(
            f"candidate {candidate.name!r} has transform: log, and {protocol.target} is 0 or below "
            f"in {count(unusable, 'fitted row')}.",
            "Remove the transform from this candidate.",
        )
