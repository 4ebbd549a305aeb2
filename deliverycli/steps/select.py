"""Fit the candidates on the training rows and rank them on rows that they have not seen."""

from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.evaluation.explain import effects, permutation_importance
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Effects, Importance
from deliverycli.expressions.evaluate import check_truths
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.estimator.user_code import OwnFiles, recording_own_files
from deliverycli.models.fit import families, fit_predictor
from deliverycli.models.frozen import MODEL, RECIPE
from deliverycli.models.held_out import PREDICTIONS, packed_residuals, residuals_file, selection_folds
from deliverycli.models.kinds import Predictor, kind_of
from deliverycli.models.records import EFFECTS, TIMINGS, Leaderboard, Timings
from deliverycli.models.runtime.workers import Workers, local_workers
from deliverycli.models.scoring import TABLE, Predicted
from deliverycli.models.select import Backtest, Ranking, rank_candidates
from deliverycli.models.training import FAMILY_WORK, require_positive
from deliverycli.profiling.statistics import has_one_value
from deliverycli.protocol.candidates import Formula
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack
from deliverycli.store.disk import replacing_file
from deliverycli.store.splits import column_kinds, load_development, load_fitted, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_NOT_PINBALL = (
    "This metric does not reward the quantile under objective. Remove selection.metric, to use pinball."
)
_SPEARMAN = (
    "Spearman rewards the right order even when every prediction is far off; MAE or RMSE is a safer choice."
)


def run(study: Study, scheduler: str | None = None) -> Leaderboard:
    protocol, rule = study.protocol, study.protocol.selection
    train, validation = load_fitted(study), load_split(study, "validation")
    folds = selection_folds(study)
    observed = folds.held_out.frame[protocol.target].to_numpy(np.float64)
    work = len(folds.ends) * len(families(protocol.candidates)) * FAMILY_WORK

    with study.publish(Step.SELECT) as output, recording_own_files(study, protocol.candidates, output) as own:
        backtest = Backtest(protocol, folds)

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
            ranking = rank_candidates(protocol, folds, workers, study.jobs, advance, keep)
        winner, validation_predicted = _winner(study, ranking, train, validation)
        if not rule.refit:
            output.write(RECIPE, winner.description.to_json())
            output.write(MODEL, winner.to_bytes())
        predictions = {
            "validation": validation_predicted,
            "held_out": ranking.predicted,
            "held_out_observed": observed,
        }
        output.write(PREDICTIONS, pack(predictions))
        output.write(TABLE, Predicted(validation, validation_predicted, {}).table(protocol))
        with study.progress.task("Measuring each input's effect"):
            importance = _importance(study, winner, validation)
            output.write(EFFECTS, _effects(study, winner, importance, train, validation).to_json())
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


def _winner(study: Study, ranking: Ranking, train: Rows, validation: Rows) -> tuple[Predictor, Floats]:
    """The winner as fitted on the training rows, and its predictions of the validation rows."""
    if ranking.predictor:
        return ranking.predictor, ranking.predicted
    candidate = study.protocol.candidate(ranking.selected)
    with study.progress.task("Fitting the winner", FAMILY_WORK) as advance:
        winner = fit_predictor(study.protocol, candidate, train, study.jobs, study.base, advance)
    return winner, winner.outputs(EncodedFrame(validation.frame), study.jobs)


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
    rounded = {name: round(value, 3) for name, value in seconds.items()}
    with replacing_file(study.folder / TIMINGS) as file:
        file.write(Timings(select=study.chain.manifest(Step.SELECT).digest, seconds=rounded).to_json())
