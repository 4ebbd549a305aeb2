"""The rows that candidates are fitted on, in each of the forms that a model takes."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from deliverycli.arrays import Floats, Ints
from deliverycli.data.folds import Fold, Purging
from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import Loss
from deliverycli.models.calibration import calibration_folds
from deliverycli.models.encoding import EncodedFrame, Encoding, learn_frame_encoding
from deliverycli.models.link import over_offsets
from deliverycli.models.runtime.workers import Workers
from deliverycli.models.target import Form, form_of
from deliverycli.protocol.candidates import Boosting, Candidate, Estimator, Forest, Formula, Median
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Objective, Protocol
from deliverycli.wording import count

FAMILY_WORK = 1000  # what one fit adds to the progress count
_FLOOR_SHARE = 0.01  # of a small target, as the least prediction under a deviance, which is infinite at 0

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
        self.encoded = EncodedFrame(rows.frame)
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
            lambda: self.encoded.learn(inputs, texts, self.observed, units, weights, as_levels),
        )

    def task_inputs(self, candidate: Candidate) -> tuple[Any, Ints, Any, Any]:
        """The matrix, each column's number of levels, the target and the loss, as most fits take them."""
        return (
            self.matrix(candidate),
            self.encoding(candidate).levels,
            self.target(candidate),
            self.loss(candidate),
        )

    def matrix(self, candidate: Candidate) -> Any:
        """The encoded inputs, or the frame for an estimator that takes one."""
        encoding = self.encoding(candidate)
        if encoding.named:
            return self._shared(("frame", id(encoding)), lambda: encoding.frame(self.rows.frame))
        return self._shared(("matrix", id(encoding)), lambda: self.encoded.matrix(encoding))

    def target(self, candidate: Candidate) -> Any:
        """The target as the candidate's model learns it."""
        return self._shared(("target", _form(candidate)), lambda: self.learned(candidate)[0])

    def floor(self, candidate: Candidate) -> float | None:
        """The least rate that the candidate may predict. Only a deviance sets one for a formula."""
        observed = self.observed
        if METRICS[self.protocol.selection.metric].power and observed.min() >= 0:
            small = min(observed[observed > 0].min(initial=np.inf), self.own_loss.mean(observed))
            return _FLOOR_SHARE * float(small or 1.0)
        return None if isinstance(candidate, Formula) else self.protocol.floor(observed.min())

    @cached_property
    def own_loss(self) -> Loss:
        """The protocol's objective, and the rows' weights with a mean of 1."""
        loss = Loss.of(self.protocol, self.rows.frame)
        # A quantile is to be met in a share of the rows, whatever their exposure.
        return (replace(loss, exposure=None) if loss.quantile else loss.of_rates()).normalised()

    def aiming_at(self, quantile: float | None) -> "TrainingSet":
        """These rows for a fit of one quantile, or of a typical value."""

        def make() -> TrainingSet:
            selection = self.protocol.selection.model_copy(
                update={"metric": "pinball" if quantile else "mae"}
            )
            changed = {
                "objective": Objective(quantile=quantile) if quantile else None,
                "selection": selection,
            }
            aimed = TrainingSet(self.protocol.model_copy(update=changed), self.rows, self.workers)
            aimed.encoded = self.encoded  # which has learned the texts
            return aimed

        return self._once(("aim", quantile), make)

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds from which a quantile's level, or a correction to the mean, is learned."""
        return calibration_folds(self.rows, self.protocol.time, Purging.of(self.protocol))

    def form(self, candidate: Candidate) -> Form:
        return form_of(candidate, self.encoding(candidate), self.encoded)

    def loss(self, candidate: Candidate) -> Any:
        loss = self.learned(candidate)[1]
        return self._shared(("loss", id(loss)), lambda: loss)

    def coded(self, candidate: Forest | Boosting) -> Any:
        """The inputs in bins, as trees take them."""
        from deliverycli.models.trees.coding import code_columns

        encoding, threads = self.encoding(candidate), self.workers.threads
        matrix, target = self.encoded.matrix(encoding), self.learned(candidate)[0]
        # A category's codes follow the target, so they depend on its transform.
        transform = _form(candidate) if encoding.levels.any() else None
        key = ("coded", id(encoding), candidate.bins, transform)
        return self._shared(
            key, lambda: code_columns(matrix, encoding.levels, target, candidate.bins, threads)
        )

    def learned(self, candidate: Candidate) -> tuple[Floats, Loss]:
        """The target after the candidate's `transform`, `offset` and `scale`, and its loss."""
        return self._once(("learned", _form(candidate)), lambda: self._transformed(candidate))

    def _transformed(self, candidate: Candidate) -> tuple[Floats, Loss]:
        target, form, power = self.observed, self.form(candidate), candidate.deviance_power
        if candidate.is_on_log:
            # The training rows have passed `require_positive`. A later zero must not end the study.
            if not (is_positive := target > 0).any():
                require_positive(self.protocol, candidate, self.rows)
            target = np.maximum(target, 0 if _takes_zero(candidate) else target[is_positive].min())
        if power:
            offsets = form.offsets
            return (
                (target, self.own_loss)
                if offsets is None
                else over_offsets(target, self.own_loss, offsets, power)
            )
        learned = form.learned(target)
        # A row whose offset was filled in says nothing of the change.
        if candidate.offset and np.any(is_known := form.offsets == self.encoded.numbers(candidate.offset)):
            learned = np.where(is_known, learned, np.median(learned[is_known]))
        return learned, self.own_loss

    def _shared(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return self._once(("shared", key), lambda: self.workers.share(make()))

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]


def _form(candidate: Candidate) -> Hashable:
    """What decides the target that a candidate's model learns."""
    return candidate.transform, candidate.offset, candidate.scale, candidate.deviance_power


def _takes_zero(candidate: Candidate) -> bool:
    return (candidate.deviance_power or 2) < 2


def require_positive(protocol: Protocol, candidate: Candidate, rows: Rows) -> None:
    """Refuse a model on the log if these rows' targets lie outside the domain of its transform or loss."""
    if not candidate.is_on_log:
        return
    target, takes_zero = rows.frame[protocol.target], _takes_zero(candidate)
    if takes_zero and target.any():
        fault, unusable = "below 0", int((target < 0).sum())
    else:
        fault, unusable = "0 or below", int((target <= 0).sum())
    if not unusable:
        return
    key, value = ("transform", "log") if candidate.transform else ("loss", candidate.model_dump()["loss"])
    is_for_tweedie = key == "loss" and target.min() == 0 < target.max()
    raise CandidateError(
        f"candidate {candidate.name!r} has {key}: {value}, and {protocol.target} is {fault} "
        f"in {count(unusable, 'fitted row')}.",
        "Use loss: tweedie with a power below 2, which takes zeros."
        if is_for_tweedie
        else f"Remove the {key} from this candidate.",
    )
