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
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from deliverycli.arrays import Arrays, Floats, Ints
from deliverycli.data.folds import Purging, hold_out, purged
from deliverycli.data.rows import AnyFrame
from deliverycli.errors import CandidateError, DataError
from deliverycli.evaluation.loss import Loss, point
from deliverycli.expressions.evaluate import evaluate
from deliverycli.models.blend.auto import plan_blend, without_outliers
from deliverycli.models.blend.predictor import Blended
from deliverycli.models.blend.weights import fit_blend
from deliverycli.models.calibration import shrinkage
from deliverycli.models.encoding import EncodedFrame, Encoding, Numeric
from deliverycli.models.median import Medians, fit_medians
from deliverycli.models.records import Part
from deliverycli.models.ridge import Linear, fit_ridges
from deliverycli.models.runtime.workers import Done, seconds_of, timed
from deliverycli.models.target import LARGEST, Form, form_of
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
from deliverycli.protocol.schema import Protocol
from deliverycli.records import Record, if_set
from deliverycli.store.arrays import pack, stored, unpack, within
from deliverycli.wording import count

if TYPE_CHECKING:
    from deliverycli.models.trees.margins import Margins

_FOLD_TREES = 50  # of a forest that only predicts a fold
_FOLD_MEMBERS = 2  # likewise of a network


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
    quantiles: tuple[float, ...] | None = (
        None  # if there are several; without margins, `model` lists one for each
    )
    margins: "Margins | None" = None  # what turns the model's own prediction into the objective's

    @property
    def description(self) -> Description:
        return Description(**{name: getattr(self, name) for name in Description.model_fields})

    @property
    def parts(self) -> tuple[Part, ...]:
        """The shares of the models that this one is blended from, for the leaderboard."""
        return self.model.shares if isinstance(self.model, Blended) else ()

    def predict(self, frame: AnyFrame, jobs: int) -> Floats:
        return self.predict_encoded(EncodedFrame(frame), jobs)

    def predict_encoded(self, rows: EncodedFrame, jobs: int) -> Floats:
        return point(self.outputs(rows, jobs))

    def outputs(self, rows: EncodedFrame, jobs: int) -> Floats:
        """The predictions; under several quantiles, the central one and then all in order, as columns.

        Raises `CandidateError` if any is NaN or infinite.
        """
        quantiles = self.quantiles or ()
        if not len(rows):
            return np.empty((0, 1 + len(quantiles)) if quantiles else 0)
        exposures, form = self.exposures(rows), form_of(self.candidate, self.encoding, rows)
        with np.errstate(all="ignore"):
            rates = form.rates(self._scaled(rows, form, jobs))
        if not (is_finite := np.isfinite(rates)).all():
            unusable = count(int(np.sum(~is_finite.all(axis=0))), "row")
            raise CandidateError(
                f"candidate {self.candidate.name!r} predicted NaN or infinity for {unusable}.",
                "Mend the candidate or remove it; look also for extreme values in its inputs.",
            )
        amounts = (rates if self.floor is None else np.maximum(rates, self.floor)) * exposures
        if not quantiles:
            return np.asarray(amounts[0])
        return np.sort(amounts, axis=0)[[quantiles.index(central(quantiles)), *range(len(quantiles))]].T

    def _scaled(self, rows: EncodedFrame, form: Form, jobs: int) -> Floats:
        """Each output in the learned form but times any `scale`, of shape (outputs, rows)."""
        predict = kind_of(self.candidate).predict
        if self.margins:
            return self.margins.apply(
                predict(self, rows, jobs), form.scales, rows.matrix(self.encoding), jobs
            )
        each = [replace(self, model=model) for model in self.model] if self.quantiles else [self]
        return np.array([predict(one, rows, jobs) for one in each]) * form.scales

    def exposures(self, rows: EncodedFrame) -> Floats | float:
        if not self.exposure:
            return 1.0
        exposures = rows.numbers(self.exposure)
        if len(unusable := np.flatnonzero(~(np.isfinite(exposures) & (exposures >= 0)))):
            raise DataError(
                f"the exposure {self.exposure!r} is missing or negative in {count(len(unusable), 'row')}.",
                "Give every row its exposure, or 1 to predict the rate.",
            )
        return exposures

    def to_bytes(self) -> memoryview:
        return pack(self._arrays())

    def _arrays(self) -> Arrays:
        save = kind_of(self.candidate).save
        if self.margins:
            return save(self.model) | _named("margins", self.margins.to_arrays())
        if self.quantiles:
            return {k: v for at, one in enumerate(self.model) for k, v in _named(str(at), save(one)).items()}
        return save(self.model)

    @classmethod
    def from_bytes(cls, content: bytes, description: Description, base: Path | None) -> Self:
        """Load what `to_bytes` gave, or raise ValueError. An estimator's module may be in `base`."""
        return cls._loaded(unpack(content), description, base)

    def to_namespace(self, name: str) -> Arrays:
        """The whole predictor, as arrays that a model which holds it can store beside its own."""
        description = np.frombuffer(self.description.to_json(), np.uint8)
        return _named(name, _named("model", self._arrays()) | {"description": description})

    @classmethod
    def from_namespace(cls, arrays: Arrays, name: str, base: Path | None) -> Self:
        own = within(arrays, name)
        description = Description.model_validate_json(stored(own, "description", np.uint8).tobytes())
        return cls._loaded(within(own, "model"), description, base)

    @classmethod
    def _loaded(cls, arrays: Arrays, description: Description, base: Path | None) -> Self:
        load = partial(kind_of(description.candidate).load, description=description, base=base)
        quantiles = description.quantiles or ()
        if own := within(arrays, "margins"):
            from deliverycli.models.trees.margins import Margins

            margins = Margins.from_arrays(own, description.encoding.levels, len(quantiles) or 1)
            return cls(model=load(arrays), margins=margins, **dict(description))
        several = [load(within(arrays, str(at))) for at in range(len(quantiles))]
        return cls(model=several or load(arrays), **dict(description))


def _named(namespace: str, arrays: Arrays) -> Arrays:
    return {f"{namespace}/{key}": array for key, array in arrays.items()}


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

    def needs_margins(self, candidate: Any, protocol: Protocol) -> bool:
        """Whether its own fit would miss the protocol's objective, so that margins must be added."""
        is_typical = candidate.transform or getattr(candidate, "loss", None) == "absolute"
        return bool(protocol.quantiles or (protocol.aims_at_mean and is_typical))

    def free_settings(self, candidate: Any) -> set[str]:
        """The settings in which candidates may differ and still be a *family*, which one fit serves."""
        return set()

    def check(self, candidate: Any, base: Path) -> None:  # noqa: B027 - most have nothing to check
        """Raise before any fit what this candidate's own fit would raise later."""

    @abstractmethod
    def fit(self, training: TrainingSet, family: list[Any]) -> StartedFit:
        """Start fitting one model for each candidate of a family."""

    def refit(self, training: TrainingSet, predictor: Predictor) -> StartedFit:
        """Start fitting a like model on a fold's rows, with any saving that hardly changes its errors."""
        return self.fit(training, [predictor.candidate])

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        """Predict the target in the form that was learned, which `Predictor` undoes."""
        return predictor.model.predict(rows.matrix(predictor.encoding), jobs)

    def save(self, model: Any) -> Arrays:
        return model.to_arrays()

    @abstractmethod
    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        """Rebuild a model from what `save` gave. Raises ValueError if the arrays are damaged."""


class _MedianKind(Kind):
    def needs_margins(self, candidate: Any, protocol: Protocol) -> bool:
        return False

    def fit(self, training: TrainingSet, family: list[Any]) -> PendingFit:
        candidate, aims_at_mean = family[0], training.protocol.aims_at_mean
        plain = candidate.model_copy(update={"transform": None}) if aims_at_mean else candidate
        matrix, _, target, loss = training.task_inputs(plain)
        task = training.workers.submit(
            fit_medians, matrix, target, loss, aims_at_mean or plain.model == "mean"
        )
        if plain == candidate:
            return PendingFit([task])
        return PendingFit([task], lambda found: [replace(found[0], medians=np.log(found[0].medians))])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Medians:
        return Medians.from_arrays(arrays, len(description.encoding.levels))


class _FormulaKind(_MedianKind):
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


class _RidgeKind(Kind):
    def needs_margins(self, candidate: Ridge, protocol: Protocol) -> bool:
        return not protocol.quantiles and super().needs_margins(candidate, protocol)  # It stays linear.

    def free_settings(self, candidate: Ridge) -> set[str]:
        return {"name", "penalty"}

    def fit(self, training: TrainingSet, family: list[Ridge]) -> PendingFit:
        matrix, levels, target, loss = training.task_inputs(family[0])
        penalties, folds = (
            [ridge.penalty for ridge in family],
            training.folds if training.protocol.quantile else [],
        )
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

        depths = [forest.max_depth for forest in family]
        deepest = None if None in depths else max(depth or 0 for depth in depths)
        largest = family[0].model_copy(update={"trees": max(f.trees for f in family), "max_depth": deepest})
        coded, target, loss = training.coded(largest), training.target(largest), training.loss(largest)
        submit = training.workers.submit

        def cuts(grown: list[Trees]) -> Iterator[Trees]:
            whole = Trees.join(grown)
            grown.clear()
            for forest in family:
                depth = None if forest.max_depth == deepest else forest.max_depth
                yield whole if len(family) == 1 else whole.cut(forest.trees, depth)

        parts = batches(largest, len(training.rows))
        return PendingFit([submit(grow_forest, coded, target, largest, p, loss) for p in parts], cuts)

    def refit(self, training: TrainingSet, predictor: Predictor) -> PendingFit:
        fewer = {"trees": min(predictor.candidate.trees, _FOLD_TREES), "samples": None}
        return self.fit(training, [predictor.candidate.model_copy(update=fewer)])


class _BoostingKind(_TreeKind):
    def fit(self, training: TrainingSet, family: list[Boosting]) -> StartedFit:
        if (settings := family[0]).start:
            return partial(self._fit_on_residuals, training, settings)
        return PendingFit(
            [self._boost(training, settings, training.target(settings), training.loss(settings))]
        )

    def refit(self, training: TrainingSet, predictor: Predictor) -> StartedFit:
        trees = predictor.model.trees if predictor.candidate.start else predictor.model
        return self.fit(training, [predictor.candidate.model_copy(update={"trees": len(trees)})])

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

        smooth, workers = first_candidate(settings), training.workers
        (first,), _ = _models(training, kind_of(smooth).fit(training, [smooth]))
        matrix, _, target, loss = training.task_inputs(settings)
        given = first, matrix, target, loss, settings.deviance_power, workers.threads
        rest = workers.wait(workers.submit(left_for_trees, *given)).value
        trees = workers.wait(self._boost(training, settings, *rest)).value
        advance(FAMILY_WORK)
        return ResidualBoosting(first, TRUST, trees)

    def _boost(self, training: TrainingSet, settings: Boosting, target: Any, loss: Any) -> Any:
        """Submit the task that boosts trees on this target."""
        from deliverycli.models.trees.boosting import STOPPING_PARTS, directions_of, fit_boosting

        coded, time, workers = training.coded(settings), training.protocol.time, training.workers
        watched, latest = hold_out(training.rows, time, STOPPING_PARTS), time is not None
        stopping = purged((~watched, watched), training.rows, time, Purging.of(training.protocol))
        given = coded, target, settings, stopping, workers.threads
        directions = directions_of(settings.monotone, training.encoding(settings))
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

    def refit(self, training: TrainingSet, predictor: Predictor) -> PendingFit:
        fewer = {"members": min(predictor.candidate.members, _FOLD_MEMBERS)}
        return self.fit(training, [predictor.candidate.model_copy(update=fewer)])

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        from deliverycli.models.dense.network import NetworkModel

        assert isinstance(description.candidate, Network)
        return NetworkModel.from_arrays(arrays, description.encoding.levels, description.candidate.width)


class _BlendKind(Kind):
    def fit(self, training: TrainingSet, family: list[Auto | Blend]) -> StagedFit:
        training = without_outliers(training, family[0])
        return partial(fit_blend, training, *plan_blend(training, family[0]), fit_together)

    def needs_margins(self, candidate: Auto | Blend, protocol: Protocol) -> bool:
        return bool(protocol.quantiles)  # Under the mean, its parts have them.

    def refit(self, training: TrainingSet, predictor: Predictor) -> StagedFit:
        training, blend = without_outliers(training, predictor.candidate), predictor.model
        return lambda _: replace(blend, parts=_refit_together([training] * len(blend.parts), blend.parts))

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        """The parts give amounts, which are put into the blend's own form for any margins to act on."""
        exposures = predictor.exposures(rows)
        rates = predictor.model.predict(rows, jobs) / np.where(exposures > 0, exposures, 1)
        form = form_of(predictor.candidate, predictor.encoding, rows)
        return form.learned(np.maximum(rates, 1 / LARGEST) if form.is_log else rates)

    def load(self, arrays: Arrays, description: Description, base: Path | None) -> Any:
        encodings: dict[bytes, Encoding] = {}

        def load_part(name: str) -> Predictor:
            part = Predictor.from_namespace(arrays, name, base)
            # Parts that share an encoding share one matrix of the rows.
            return replace(part, encoding=encodings.setdefault(part.encoding.to_json(), part.encoding))

        return Blended.from_arrays(arrays, load_part)


class _EstimatorKind(Kind):
    runs_own_code = True

    def needs_margins(self, candidate: Estimator, protocol: Protocol) -> bool:
        # One quantile is left to the estimator's own loss.
        return len(protocol.quantiles) != 1 and super().needs_margins(candidate, protocol)

    def predict(self, predictor: Predictor, rows: EncodedFrame, jobs: int) -> Floats:
        encoding, model = predictor.encoding, predictor.model
        inputs = encoding.frame(rows.frame, *model.tolerance) if encoding.named else rows.matrix(encoding)
        return model.predict(inputs, jobs)

    def check(self, candidate: Estimator, base: Path) -> None:
        from deliverycli.models.estimator.building import build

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


def start_fit(training: TrainingSet, family: list[Candidate]) -> list[StartedFit]:
    """Start a family's fit, or one for each of several quantiles if its kind fits those itself."""
    kind, quantiles = kind_of(family[0]), training.own_loss.quantiles
    if kind.needs_margins(family[0], training.protocol):
        return [kind.fit(_for_centre(training), family)]
    return [kind.fit(each, family) for each in [*map(training.aiming_at, quantiles)] or [training]]


def finish_fit(
    training: TrainingSet, family: list[Candidate], started: list[StartedFit], advance: Advance
) -> tuple[Iterator[Predictor], float]:
    """Wait for a fit, and return a predictor for each candidate of its family, and the seconds it took."""
    waited = [_models(training, fit, lambda done: advance(done // len(started))) for fit in started]
    advance(FAMILY_WORK % len(started))
    seconds, quantiles = (
        seconds_of([task for _, done in waited for task in done]),
        training.own_loss.quantiles,
    )
    each = zip(family, *(models for models, _ in waited), strict=True)
    if not kind_of(family[0]).needs_margins(family[0], training.protocol):
        return (
            replace(_predictor(training, one, models), quantiles=quantiles)
            if quantiles
            else _predictor(training, one, models[0])
            for one, *models in each
        ), seconds
    centres = [_predictor(_for_centre(training), candidate, model) for candidate, model in each]
    added = timed(lambda: [_with_margins(training, centre) for centre in centres])
    return iter(added.value), seconds + seconds_of([added])


def fit_together(training: TrainingSet, candidates: Sequence[Candidate]) -> list[Predictor]:
    """Fit the parts of another model. All start at once, so that fits of one thread fill the workers."""
    started = [start_fit(training, [candidate]) for candidate in candidates]
    return [
        next(finish_fit(training, [candidate], fit, lambda amount: None)[0])
        for candidate, fit in zip(candidates, started, strict=True)
    ]


def _models(
    training: TrainingSet, started: StartedFit, advance: Advance = lambda amount: None
) -> tuple[Iterable[Any], list[Done]]:
    """Wait for a fit, and return its family's models, and its tasks' times."""
    if not isinstance(started, PendingFit):
        done = [timed(started, advance)]
        return [done[0].value], done
    done = []
    for share in np.diff(np.linspace(0, FAMILY_WORK, len(started.tasks) + 1, dtype=int)):
        done.append(training.workers.wait(started.tasks.pop(0)))
        advance(int(share))
    return started.finish([task.value for task in done]), [task._replace(value=None) for task in done]


def _predictor(training: TrainingSet, candidate: Candidate, model: Any) -> Predictor:
    exposure = None if isinstance(candidate, Formula) else training.protocol.exposure
    return Predictor(candidate, training.encoding(candidate), model, training.floor(candidate), exposure)


def _for_centre(training: TrainingSet) -> TrainingSet:
    return training.aiming_at(None) if training.protocol.quantiles else training


def _refit_together(sets: Sequence[TrainingSet], predictors: Sequence[Predictor]) -> list[Predictor]:
    """Fit a model like each predictor's on its own rows, without margins."""
    started = [kind_of(one.candidate).refit(rows, one) for rows, one in zip(sets, predictors, strict=True)]
    return [
        _predictor(rows, one.candidate, *_models(rows, fit)[0])
        for rows, one, fit in zip(sets, predictors, started, strict=True)
    ]


def _with_margins(training: TrainingSet, centre: Predictor) -> Predictor:
    """The predictor with the margins that its errors in folds call for."""
    from deliverycli.models.trees.boosting import directions_of
    from deliverycli.models.trees.margins import HeldOut, mean_margin, quantile_margins

    protocol, workers, candidate, folds = (
        training.protocol,
        training.workers,
        centre.candidate,
        training.folds,
    )
    own, form = _for_centre(training), training.form(candidate)

    def predict(predictor: Predictor, places: Ints) -> Floats:
        rows = EncodedFrame(training.rows.frame.iloc[places])
        return kind_of(candidate).predict(predictor, rows, workers.threads)

    held = [np.flatnonzero(held_out) for _, held_out in folds]
    sets = [TrainingSet(own.protocol, training.rows.take(fitted), workers) for fitted, _ in folds]
    refitted = _refit_together(sets, [centre] * len(folds))
    rows, target = np.concatenate(held), own.learned(candidate)[0]
    observed, predicted = target[rows], np.concatenate(list(map(predict, refitted, held)))
    # A row on which a fit goes wild must not set the level for all.
    predicted = np.clip(np.nan_to_num(predicted), target.min(), target.max())
    if not protocol.time:  # There, more rows do not make up for drift.
        final = np.clip(predict(centre, rows), target.min(), target.max())
        predicted = observed + shrinkage(observed, predicted, final, folds[0][0].mean()) * (
            predicted - observed
        )
        predicted += training.own_loss.take(rows).mean(final - predicted)  # Each fit has a level of its own.
    scales = np.broadcast_to(1.0 if protocol.quantiles else form.scales, len(target))[rows]
    held_out = HeldOut(
        matrix=own.encoded.matrix(centre.encoding)[rows],
        levels=centre.encoding.levels,
        directions=directions_of(_monotone(protocol, candidate), centre.encoding),
        observed=observed * scales,
        centre=predicted * scales,
        folds=np.repeat(np.arange(len(held)), list(map(len, held))),
        loss=replace(training.own_loss.take(rows), quantile=None).normalised(),
        seed=getattr(candidate, "seed", 0),
    )
    if protocol.quantiles:
        floor = -np.inf if centre.floor is None or form.is_log or candidate.offset else centre.floor
        task = workers.submit(quantile_margins, held_out, protocol.quantiles, floor, workers.threads)
    else:
        sizes = form.rates(np.zeros(len(target)))[rows] if form.is_log else None
        task = workers.submit(mean_margin, held_out, sizes, workers.threads)
    return replace(centre, margins=workers.wait(task).value, quantiles=training.own_loss.quantiles or None)


def _monotone(protocol: Protocol, candidate: Candidate) -> dict[str, str]:
    """The directions that a candidate, or any of its parts, must follow."""
    boosted = [one for one in protocol.with_parts(candidate) if isinstance(one, Boosting)]
    return {name: way for one in boosted for name, way in (one.monotone or {}).items()}
