"""The table of model kinds, and the `Predictor` that each of them makes of a candidate.

First come `Predictor` and the `Kind` interface, then one class for each kind, then the table `KINDS`. To add
a kind, put its settings in `protocol/candidates.py`, and its class and entry here. Kinds that bring numba or
scikit-learn import their modules only when they are met.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats
from deliverycli.data.folds import Fold, Purging, hold_out, purged
from deliverycli.data.rows import AnyFrame
from deliverycli.errors import CandidateError
from deliverycli.evaluation.loss import Loss, point
from deliverycli.expressions.evaluate import evaluate
from deliverycli.models.blend.auto import plan_blend, without_outliers
from deliverycli.models.blend.predictor import Blended
from deliverycli.models.blend.weights import fit_blend
from deliverycli.models.calibration import calibration_folds
from deliverycli.models.encoding import EncodedFrame, Encoding, Numeric
from deliverycli.models.median import Medians, fit_medians
from deliverycli.models.records import Part
from deliverycli.models.ridge import Linear, fit_ridges
from deliverycli.models.runtime.workers import seconds_of, timed
from deliverycli.models.target import from_changes, positive
from deliverycli.models.training import FAMILY_WORK, TrainingSet
from deliverycli.progress import Advance
from deliverycli.protocol.candidates import (
    Auto,
    Blend,
    Boosting,
    Candidate,
    Estimator,
    Forest,
    Formula,
    Kernel,
    Network,
    Ridge,
)
from deliverycli.protocol.metrics import central
from deliverycli.records import Record, if_set
from deliverycli.store.arrays import pack, stored, unpack, within
from deliverycli.wording import count

LARGEST = 1e150
"""The most that a model of the logarithm predicts. An overflow would spend a test for no result."""


class Description(Record):
    """All of a predictor but its arrays."""

    candidate: Candidate
    encoding: Encoding
    floor: float | None = if_set()
    exposure: str | None = if_set()
    quantiles: tuple[float, ...] | None = if_set()  # if there are several


@dataclass(frozen=True)
class Predictor:
    """A fitted candidate: typed rows in, predictions in the target's own unit out."""

    candidate: Any
    encoding: Encoding
    model: Any  # what its kind fitted, which only that kind looks into
    floor: float | None = None  # below which no prediction lies
    exposure: str | None = None  # the column by which the model's rates are multiplied
    quantiles: tuple[float, ...] | None = None  # if there are several, `model` lists one for each

    @property
    def description(self) -> Description:
        return Description(**{name: getattr(self, name) for name in Description.model_fields})

    def outputs(self, rows: EncodedFrame, jobs: int) -> Floats:
        """The predictions; under several quantiles, the central one and then all in order, as columns."""
        if not self.quantiles:
            return self.predict_encoded(rows, jobs)
        each = (replace(self, model=model, quantiles=None) for model in self.model)
        ordered = np.sort(np.column_stack([one.predict_encoded(rows, jobs) for one in each]), axis=1)
        return ordered[:, [self.quantiles.index(central(self.quantiles)), *range(len(self.quantiles))]]

    def predict(self, frame: AnyFrame, jobs: int) -> Floats:
        return self.predict_encoded(EncodedFrame(frame), jobs)

    def predict_encoded(self, rows: EncodedFrame, jobs: int) -> Floats:
        """One prediction for each row. Raises `CandidateError` if any is NaN or infinite."""
        if not len(rows):
            return np.empty(0)
        if self.quantiles:
            return point(self.outputs(rows, jobs))
        candidate, fill = self.candidate, self.encoding.fill
        with np.errstate(all="ignore"):
            predicted = kind_of(self.candidate).predict(self, rows, jobs)
            if name := candidate.scale:
                predicted = predicted * positive(rows.frame[name].to_numpy(), fill(name))
            if candidate.is_on_log:
                predicted = np.exp(predicted)
            if name := candidate.offset:
                offsets = rows.frame[name].to_numpy()
                predicted = from_changes(predicted, offsets, fill(name), candidate.is_on_log)
        if candidate.is_on_log:
            predicted = np.minimum(predicted, LARGEST)
        if unusable := int(np.count_nonzero(~np.isfinite(predicted))):
            raise CandidateError(
                f"candidate {self.candidate.name!r} predicted NaN or infinity for {count(unusable, 'row')}.",
                "Mend the candidate or remove it; look also for extreme values in its inputs.",
            )
        predicted = predicted if self.floor is None else np.maximum(predicted, self.floor)
        return predicted * np.asarray(rows.frame[self.exposure].to_numpy()) if self.exposure else predicted

    def to_bytes(self) -> memoryview:
        save = kind_of(self.candidate).save
        if not self.quantiles:
            return pack(save(self.model))
        return pack(
            {f"{at}/{key}": array for at, one in enumerate(self.model) for key, array in save(one).items()}
        )

    @classmethod
    def from_bytes(cls, content: bytes, description: Description, base: Path | None) -> Self:
        """Load what `to_bytes` gave, or raise ValueError. An estimator's module may be in `base`."""
        return cls._loaded(unpack(content), description, base)

    def to_namespace(self, name: str) -> Arrays:
        """The whole predictor, as arrays that a model which holds it can store beside its own."""
        arrays = {f"model/{key}": array for key, array in kind_of(self.candidate).save(self.model).items()}
        arrays["description"] = np.frombuffer(self.description.to_json(), np.uint8)
        return {f"{name}/{key}": array for key, array in arrays.items()}

    @classmethod
    def from_namespace(cls, arrays: Arrays, name: str, base: Path | None) -> Self:
        own = within(arrays, name)
        description = Description.model_validate_json(stored(own, "description", np.uint8).tobytes())
        return cls._loaded(within(own, "model"), description, base)

    @classmethod
    def _loaded(cls, arrays: Arrays, description: Description, base: Path | None) -> Self:
        load = partial(kind_of(description.candidate).load, description=description, base=base)
        several = [load(within(arrays, str(at))) for at in range(len(description.quantiles or ()))]
        return cls(model=several or load(arrays), **dict(description))


class PendingFit(NamedTuple):
    """Tasks that the workers have been given, and what turns their results into one model a candidate."""

    tasks: list[Any]
    finish: Callable[[list[Any]], Iterable[Any]] = list


StagedFit = Callable[[Advance], Any]
"""A fit whose later tasks depend on its earlier ones. It hands them out itself, and returns the model."""

StartedFit = PendingFit | StagedFit


class Kind(ABC):
    """How the candidates with one value of `model:` are fitted, stored and made to predict."""

    runs_own_code = False
    """Whether the user's code takes part, so that nothing can be assumed of the stored model."""

    def free_settings(self, candidate: Any) -> set[str]:
        """The settings in which candidates may differ and still be a *family*, which one fit serves."""
        return set()

    def check(self, candidate: Any, base: Path) -> None:  # noqa: B027 - most have nothing to check
        """Raise before any fit what this candidate's own fit would raise later."""

    @abstractmethod
    def fit(self, training: TrainingSet, family: list[Any]) -> StartedFit:
        """Start fitting one model for each candidate of a family."""

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        """Predict the transformed target; `Predictor` undoes the `transform` and `offset`."""
        return predictor.model.predict(rows.matrix(predictor.encoding), jobs)

    def parts(self, model: Any) -> tuple[Part, ...]:
        """The shares of the models that this one is blended from, for the leaderboard."""
        return ()

    def save(self, model: Any) -> Arrays:
        return model.to_arrays()

    @abstractmethod
    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        """Rebuild a model from what `save` gave. Raises ValueError if the arrays are damaged."""


class _MedianKind(Kind):
    def fit(self, training: TrainingSet, family: list[Any]) -> PendingFit:
        matrix, target = training.matrix(family[0]), training.target(family[0])
        is_mean = family[0].model == "mean" or training.protocol.aims_at_mean
        return PendingFit(
            [training.workers.submit(fit_medians, matrix, target, training.loss(family[0]), is_mean)]
        )

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Medians:
        return Medians.from_arrays(arrays, len(description.encoding.levels))


class _FormulaKind(Kind):
    """A rule that is not fitted. Its model is the training median, for rows on which the rule fails."""

    def fit(self, training: TrainingSet, family: list[Any]) -> PendingFit:
        protocol, frame = training.protocol, training.rows.frame
        given = np.empty((0, 0)), frame[protocol.target].to_numpy(np.float64), Loss.of(protocol, frame)
        return PendingFit([training.workers.submit(fit_medians, *given, protocol.aims_at_mean)])

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        """The formula's values, with missing inputs filled only in the rows where they leave it none."""
        formula, inputs = predictor.candidate.formula, predictor.encoding.inputs
        rule = evaluate(formula, rows.frame)
        if rule.hasnans:
            fills = {each.column: each.fill for each in inputs if isinstance(each, Numeric) and not each.part}
            rule = rule.fillna(evaluate(formula, rows.frame.fillna(fills)))
        return np.where(rule.isna(), predictor.model.predict(np.empty((len(rule), 0)), jobs), rule)

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Medians:
        return Medians.from_arrays(arrays, 0)


def _quantile_folds(training: TrainingSet) -> list[Fold]:
    """The folds on which a quantile objective is calibrated; none under any other objective."""
    protocol = training.protocol
    return calibration_folds(training.rows, protocol.time, Purging.of(protocol)) if protocol.quantile else []


class _RidgeKind(Kind):
    def free_settings(self, candidate: Ridge) -> set[str]:
        return {"name", "penalty"}

    def fit(self, training: TrainingSet, family: list[Ridge]) -> PendingFit:
        matrix, levels, target, loss = training.task_inputs(family[0])
        penalties, folds = [ridge.penalty for ridge in family], _quantile_folds(training)
        task = training.workers.submit(
            fit_ridges, matrix, levels, target, penalties, loss, folds, family[0].deviance_power
        )
        return PendingFit([task], lambda results: results[0])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Linear:
        return Linear.from_arrays(arrays, description.encoding.levels)


class _TreeKind(Kind):
    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.trees.ensemble import Trees

        return Trees.from_arrays(arrays, description.encoding.levels)


class _ForestKind(_TreeKind):
    """A family is grown once, as its largest and deepest forest, and the others are cut from that."""

    def free_settings(self, candidate: Forest) -> set[str]:
        can_be_cut = candidate.draws == "keyed" and not candidate.samples
        return {"name", "trees", "max_depth"} if can_be_cut else set()

    def fit(self, training: TrainingSet, family: list[Forest]) -> PendingFit:
        from deliverycli.models.trees.ensemble import Trees
        from deliverycli.models.trees.forest import batches, grow_forest
        from deliverycli.models.trees.quantiles import Calibration, forest_quantile

        depths = [forest.max_depth for forest in family]
        deepest = None if None in depths else max(depth or 0 for depth in depths)
        largest = family[0].model_copy(update={"trees": max(f.trees for f in family), "max_depth": deepest})
        coded, target, loss = training.coded(largest), training.target(largest), training.loss(largest)
        submit, threads = training.workers.submit, training.workers.threads
        if folds := _quantile_folds(training):
            calibration = Calibration(training.own_loss, folds, training.protocol.time is not None)
            return PendingFit(
                [submit(forest_quantile, coded, target, f, calibration, threads) for f in family]
            )

        def cuts(grown: list[Trees]) -> Iterator[Trees]:
            whole = Trees.join(grown)
            grown.clear()
            for forest in family:
                depth = None if forest.max_depth == deepest else forest.max_depth
                yield whole if len(family) == 1 else whole.cut(forest.trees, depth)

        parts = batches(largest, len(training.rows))
        return PendingFit([submit(grow_forest, coded, target, largest, p, loss) for p in parts], cuts)


class _BoostingKind(_TreeKind):
    def fit(self, training: TrainingSet, family: list[Boosting]) -> StartedFit:
        if (settings := family[0]).start:
            return partial(self._fit_on_residuals, training, settings)
        return PendingFit(
            [self._boost(training, settings, training.target(settings), training.loss(settings))]
        )

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.trees.start import ResidualBoosting, first_candidate

        assert isinstance(description.candidate, Boosting)
        if not description.candidate.start:
            return super().load(arrays, description, base)
        first = Description(candidate=first_candidate(description.candidate), encoding=description.encoding)
        load_first = partial(kind_of(first.candidate).load, description=first, base=base)
        return ResidualBoosting.from_arrays(arrays, description.encoding.levels, load_first)

    def _fit_on_residuals(self, training: TrainingSet, settings: Boosting, advance: Advance) -> Any:
        from deliverycli.models.trees.start import TRUST, ResidualBoosting, first_candidate, left_for_trees

        first, workers = fit_together(training, [first_candidate(settings)])[0].model, training.workers
        matrix, _, target, loss = training.task_inputs(settings)
        given = first, matrix, target, loss, settings.deviance_power, workers.threads
        rest = workers.wait(workers.submit(left_for_trees, *given)).value
        trees = workers.wait(self._boost(training, settings, *rest)).value
        advance(FAMILY_WORK)
        return ResidualBoosting(first, TRUST, trees)

    def _boost(self, training: TrainingSet, settings: Boosting, target: Any, loss: Any) -> Any:
        """Submit the task that boosts trees on this target."""
        from deliverycli.models.trees.boosting import STOPPING_PARTS, directions_of, fit_boosting
        from deliverycli.models.trees.quantiles import Calibration, boosting_quantile

        coded, time, workers = training.coded(settings), training.protocol.time, training.workers
        watched, latest = hold_out(training.rows, time, STOPPING_PARTS), time is not None
        stopping = purged((~watched, watched), training.rows, time, Purging.of(training.protocol))
        given = coded, target, settings, stopping, workers.threads
        directions = directions_of(settings, training.encoding(settings))
        if folds := _quantile_folds(training):
            calibration = Calibration(training.own_loss, folds, latest)
            return workers.submit(boosting_quantile, *given, calibration, directions)
        return workers.submit(fit_boosting, *given, latest, loss, directions)


class _KernelKind(Kind):
    def fit(self, training: TrainingSet, family: list[Kernel]) -> PendingFit:
        from deliverycli.models.dense.kernel import fit_kernel

        return PendingFit([training.workers.submit(fit_kernel, *training.task_inputs(family[0]), family[0])])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.dense.kernel import KernelModel

        return KernelModel.from_arrays(arrays, description.encoding.levels)


class _NetworkKind(Kind):
    def fit(self, training: TrainingSet, family: list[Network]) -> PendingFit:
        from deliverycli.models.dense.network import NetworkModel, fit_member, stopping_rows

        settings, inputs = family[0], training.task_inputs(family[0])
        tasks = [
            training.workers.submit(fit_member, *inputs, settings, number, stopping)
            for number, stopping in enumerate(stopping_rows(training.rows, settings.members))
        ]
        return PendingFit(tasks, lambda members: [NetworkModel.join(members)])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.dense.network import NetworkModel

        assert isinstance(description.candidate, Network)
        return NetworkModel.from_arrays(arrays, description.encoding.levels, description.candidate.width)


class _BlendKind(Kind):
    def fit(self, training: TrainingSet, family: list[Auto | Blend]) -> StagedFit:
        training = without_outliers(training, family[0])
        return partial(fit_blend, training, *plan_blend(training, family[0]), fit_together)

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        return predictor.model.predict(rows, jobs)

    def parts(self, model: Any) -> tuple[Part, ...]:
        return model.shares

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        encodings: dict[bytes, Encoding] = {}

        def load_part(name: str) -> Predictor:
            part = Predictor.from_namespace(arrays, name, base)
            # Parts that share an encoding share one matrix of the rows.
            return replace(part, encoding=encodings.setdefault(part.encoding.to_json(), part.encoding))

        return Blended.from_arrays(arrays, load_part)


class _EstimatorKind(Kind):
    runs_own_code = True

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        encoding, model = predictor.encoding, predictor.model
        inputs = encoding.frame(rows.frame, *model.tolerance) if encoding.named else rows.matrix(encoding)
        return model.predict(inputs, jobs)

    def check(self, candidate: Estimator, base: Path) -> None:
        from deliverycli.models.estimator.adapter import build

        build(candidate, base)

    def fit(self, training: TrainingSet, family: list[Estimator]) -> PendingFit:
        from deliverycli.models.estimator.adapter import fit_estimator

        task = training.workers.submit_own_code(fit_estimator, *training.task_inputs(family[0]), family[0])
        return PendingFit([task])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.estimator.adapter import FittedEstimator

        assert isinstance(description.candidate, Estimator)
        return FittedEstimator.from_arrays(arrays, description.encoding.levels, description.candidate, base)


KINDS: dict[str, Kind] = {
    "median": _MedianKind(),
    "mean": _MedianKind(),
    "formula": _FormulaKind(),
    "ridge": _RidgeKind(),
    "forest": _ForestKind(),
    "boosting": _BoostingKind(),
    "kernel": _KernelKind(),
    "network": _NetworkKind(),
    "blend": _BlendKind(),
    "auto": _BlendKind(),
    "estimator": _EstimatorKind(),
}


def kind_of(candidate: Candidate) -> Kind:
    return KINDS[candidate.model]


def finish_fit(
    training: TrainingSet, family: list[Candidate], started: StartedFit, advance: Advance
) -> tuple[Iterator[Predictor], float]:
    """Wait for a fit, and return a predictor for each candidate of its family, and the seconds it took."""
    if isinstance(started, PendingFit):
        done = []
        for share in np.diff(np.linspace(0, FAMILY_WORK, len(started.tasks) + 1, dtype=int)):
            done.append(training.workers.wait(started.tasks.pop(0)))
            advance(int(share))
        models = started.finish([task.value for task in done])
    else:
        done = [timed(started, advance)]
        models = [done[0].value]
    predictors = (
        Predictor(
            candidate,
            training.encoding(candidate),
            model,
            training.floor(candidate),
            None if isinstance(candidate, Formula | Auto | Blend) else training.protocol.exposure,
        )
        for candidate, model in zip(family, models, strict=True)
    )
    return predictors, seconds_of(done)


def fit_together(training: TrainingSet, candidates: Sequence[Candidate]) -> list[Predictor]:
    """Fit the parts of another model. All start at once, so that fits of one thread fill the workers."""
    started = [kind_of(candidate).fit(training, [candidate]) for candidate in candidates]
    return [
        next(finish_fit(training, [candidate], fit, lambda amount: None)[0])
        for candidate, fit in zip(candidates, started, strict=True)
    ]
