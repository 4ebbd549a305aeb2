"""Fit the candidates on the training rows and rank them on rows that they have not seen."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial

import numpy as np
from pydantic import TypeAdapter

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.evaluation.explain import effects, permutation_importance
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Effects, Importance
from deliverycli.expressions.evaluate import check_truths
from deliverycli.models.cache import FitCache
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.estimator.user_code import OwnFiles, recording_own_files
from deliverycli.models.fit import families, fit_all
from deliverycli.models.frozen import MODEL, RECIPE
from deliverycli.models.held_out import PREDICTIONS, packed_residuals, residuals_file, selection_folds
from deliverycli.models.kinds import Predictor, kind_of
from deliverycli.models.records import EFFECTS, TIMINGS, Leaderboard, Timings
from deliverycli.models.runtime.workers import Workers, local_workers
from deliverycli.models.scoring import TABLE, Predicted
from deliverycli.models.select import Backtest, Ranking, rank_candidates
from deliverycli.models.training import FAMILY_WORK, TrainingSet, require_positive
from deliverycli.models.trials import run_trials
from deliverycli.profiling.statistics import has_one_value
from deliverycli.protocol.candidates import Formula
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.disk import replacing_file
from deliverycli.store.manifest import Content
from deliverycli.store.row_numbers import load_row_numbers
from deliverycli.store.splits import column_kinds, load_development, load_fitted, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_NOT_PINBALL = (
    "This metric does not reward the quantile under objective. Remove selection.metric, to use pinball."
)
_SPEARMAN = (
    "Spearman rewards the right order even when every prediction is far off; MAE or RMSE is a safer choice."
)
_IMPORTANCE = TypeAdapter(list[Importance])


def run(study: Study, scheduler: str | None = None, use_cache: bool = True) -> Leaderboard:
    protocol, rule = study.protocol, study.protocol.selection
    train, validation = load_fitted(study), load_split(study, "validation")
    folds = selection_folds(study)
    observed = folds.held_out.frame[protocol.target].to_numpy(np.float64)
    work = len(folds.ends) * len(families(protocol.candidates)) * FAMILY_WORK

    with study.publish(Step.SELECT) as output, recording_own_files(study, protocol.candidates, output) as own:
        backtest, cache = Backtest(protocol, folds), FitCache(study, own, use_cache)

        def keep(name: str, predicted: Floats) -> None:
            backtest.add(name, predicted)
            output.write(residuals_file(study, name), packed_residuals((predicted.T - observed).T))

        for candidate in protocol.candidates:
            kind_of(candidate).check(candidate, study.base)
            require_positive(protocol, candidate, train)
            if isinstance(candidate, Formula):
                check_truths(candidate.formula, load_development(study).frame)
        with (
            _workers(study, scheduler, own) as workers,
            study.progress.task("Fitting the candidates", work) as advance,
        ):
            trials = run_trials(protocol, folds, workers, cache, study.jobs, advance)
            ranking = rank_candidates(protocol, folds, trials, keep)
        winner = _Winner(study, ranking, cache, train, validation)
        if not rule.refit:
            for name, content in zip((RECIPE, MODEL), winner.files(), strict=True):
                output.write(name, content)
        validation_predicted, importance, curves = winner.findings()
        output.write(EFFECTS, curves)
        predictions = {
            "validation": validation_predicted,
            "held_out": ranking.predicted,
            "held_out_observed": observed,
        }
        output.write(PREDICTIONS, pack(predictions))
        numbers = load_row_numbers(study, "validation")
        output.write(TABLE, Predicted(validation, validation_predicted, {}).table(protocol, numbers))
        leaderboard = Leaderboard(
            metric=rule.metric,
            selected=ranking.selected,
            candidates=tuple(ranking.ranked),
            rows=len(observed),
            folds=rule.folds,
            tolerance=ranking.tolerance,
            importance=tuple(importance),
            windows=backtest.windows(ranking.selected),
            notices=_notices(protocol),
            deviation=_mean_absolute_deviation(point(ranking.predicted) - observed),
        )
        output.result(leaderboard)
    _save_seconds(study, ranking.seconds)
    return leaderboard


def _mean_absolute_deviation(residuals: Floats) -> float | None:
    return score("mae", residuals, np.full(len(residuals), np.median(residuals)))


def _notices(protocol: Protocol) -> tuple[str, ...]:
    if protocol.quantile and protocol.selection.metric != "pinball":
        return (_NOT_PINBALL,)
    return (_SPEARMAN,) if protocol.selection.metric == "spearman" else ()


def _workers(study: Study, scheduler: str | None, own: OwnFiles) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return local_workers(study.jobs, study.base)
    from deliverycli.models.runtime.cluster import cluster_workers

    return cluster_workers(scheduler, own)


class _Winner:
    """The winner as fitted on the training rows. It is fitted again only for what the cache lacks."""

    def __init__(
        self, study: Study, ranking: Ranking, cache: FitCache, train: Rows, validation: Rows
    ) -> None:
        self._study, self._ranking, self._cache = study, ranking, cache
        self._train, self._validation = train, validation
        candidate = study.protocol.candidate(ranking.selected)
        # Without folds it is the very model that was ranked, which one fit gave with the rest of its family.
        family = next(family for family in families(study.protocol.candidates) if candidate in family)
        self._family = [candidate] if study.protocol.selection.folds else family

    def files(self) -> Sequence[Content]:
        """Its description and its arrays."""
        return self._kept("winner", lambda: [self._fitted.description.to_json(), self._fitted.to_bytes()])

    def findings(self) -> tuple[Floats, list[Importance], Content]:
        """Its outputs for the validation rows, its inputs' importance there, and their effects as JSON."""
        outputs, importance, curves = self._kept("findings", self._measured)
        return unpack(bytes(outputs))["outputs"], _IMPORTANCE.validate_json(bytes(importance)), curves

    def _kept(self, purpose: str, compute: Callable[[], Sequence[Content]]) -> Sequence[Content]:
        return self._cache.kept(self._cache.key([purpose, self._ranking.selected], self._family), compute)

    @cached_property
    def _fitted(self) -> Predictor:
        if self._ranking.predictor:
            return self._ranking.predictor
        study = self._study
        with (
            local_workers(study.jobs, study.base) as workers,
            study.progress.task("Fitting the winner", FAMILY_WORK) as advance,
        ):
            fits = fit_all([TrainingSet(study.protocol, self._train, workers)], self._family, advance)
            return next(
                fit.predictor for fit in fits if fit.predictor.candidate.name == self._ranking.selected
            )

    def _measured(self) -> list[Content]:
        study, winner, validation = self._study, self._fitted, self._validation
        outputs = self._ranking.predicted
        if not self._ranking.predictor:
            outputs = winner.outputs(EncodedFrame(validation.frame), study.jobs)
        with study.progress.task("Measuring each input's effect"):
            importance = _importance(study, winner, validation)
            curves = _effects(study, winner, importance, self._train, validation)
        return [pack({"outputs": outputs}), _IMPORTANCE.dump_json(importance), curves.to_json()]


def _importance(study: Study, winner: Predictor, validation: Rows) -> list[Importance]:
    protocol, inputs = study.protocol, study.protocol.inputs_of(winner.candidate)
    observed = validation.frame[protocol.target].to_numpy(np.float64)
    return permutation_importance(
        lambda frame: winner.outputs(EncodedFrame(frame), study.jobs),
        validation.frame[protocol.read_by(winner.candidate)],
        inputs,
        observed,
        protocol.selection.metric,
        Loss.of(protocol, validation.frame),
    )


def _effects(
    study: Study, winner: Predictor, importance: list[Importance], train: Rows, validation: Rows
) -> Effects:
    """Effect curves of the inputs that matter, then of those with one value in the validation rows."""
    protocol, frame = study.protocol, validation.frame[study.protocol.read_by(winner.candidate)]
    names = [one.column for one in importance if one.loss > 0]
    names += [one.column for one in importance if not one.loss and has_one_value(frame[one.column])]
    kinds, loss = column_kinds(study), Loss.of(protocol, validation.frame)
    predict = partial(winner.predict, jobs=study.jobs)
    curves = effects(predict, frame, train.frame, {name: kinds[name] for name in names}, loss)
    return Effects(curves=tuple(curves))


def _save_seconds(study: Study, seconds: dict[str, float]) -> None:
    names = (candidate.name for candidate in study.protocol.candidates)
    rounded = {name: round(seconds[name], 3) if name in seconds else None for name in names}
    with replacing_file(study.folder / TIMINGS) as file:
        file.write(Timings(select=study.chain.manifest(Step.SELECT).digest, seconds=rounded).to_json())
