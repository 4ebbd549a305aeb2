"""Fit the candidates on the training rows and rank them on rows that they have not seen."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.evaluation.importance import permutation_importance
from deliverycli.evaluation.records import Importance
from deliverycli.models.fit import FAMILY_WORK, families, fit_predictor
from deliverycli.models.frozen import MODEL
from deliverycli.models.predictor import Predictor
from deliverycli.models.records import TIMINGS, Leaderboard, Timings
from deliverycli.models.select import Outcome, Trial, compare, in_folds, on_validation_rows
from deliverycli.models.sources import record_own_code
from deliverycli.models.workers import Workers, local_workers
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.disk import replacing_file
from deliverycli.store.splits import load_development, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

DESCRIPTION, PREDICTIONS = "model.json", "predictions.npz"

_SPEARMAN = (
    "Spearman rewards the right order even when every prediction is far off; MAE or RMSE is a safer choice."
)


def run(study: Study, scheduler: str | None = None) -> Leaderboard:
    protocol, rule = study.protocol, study.protocol.selection
    train, validation = load_split(study, "train"), load_split(study, "validation")
    if rule.folds:
        trial = in_folds(load_development(study), protocol.time, rule.folds)
    else:
        trial = on_validation_rows(train, validation)

    with study.publish(Step.SELECT) as output:
        own_files = record_own_code(study, protocol.candidates, output)
        outcome = _compare(study, trial, _workers(study, scheduler, own_files))
        winner, validation_predicted = _winner(study, outcome, train, validation)
        if not rule.refit:
            output.write(DESCRIPTION, winner.description.to_json())
            output.write(MODEL, winner.to_bytes())
        predictions = {
            "validation": validation_predicted,
            "held_out": np.concatenate(outcome.contenders[outcome.selected].predicted),
            "held_out_observed": trial.held_out.frame[protocol.target].to_numpy(np.float64),
        }
        output.write(PREDICTIONS, pack(predictions))
        leaderboard = Leaderboard(
            metric=rule.metric,
            selected=outcome.selected,
            candidates=tuple(outcome.ranked),
            rows=len(trial.held_out),
            folds=rule.folds,
            tolerance=outcome.tolerance,
            importance=tuple(_importance(study, winner, validation)),
            notices=(_SPEARMAN,) if rule.metric == "spearman" else (),
        )
        output.result(leaderboard)
    _save_seconds(study, {name: contender.seconds for name, contender in outcome.contenders.items()})
    return leaderboard


def validation_predictions(study: Study) -> Floats:
    """The winner's predictions of the validation rows, as fitted on the training rows alone."""
    return study.parsed(Step.SELECT, PREDICTIONS, unpack)["validation"]


def held_out_predictions(study: Study) -> tuple[Floats, Floats]:
    """The observations that the winner was chosen on, and its predictions of them."""
    arrays = study.parsed(Step.SELECT, PREDICTIONS, unpack)
    return arrays["held_out_observed"], arrays["held_out"]


def _workers(study: Study, scheduler: str | None, own_files: list[Path]) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return local_workers(study.jobs, study.base)
    from deliverycli.models.cluster import cluster_workers

    return cluster_workers(scheduler, study.base, own_files)


def _compare(study: Study, trial: Trial, place: AbstractContextManager[Workers]) -> Outcome:
    work = len(trial.ends) * len(families(study.protocol.candidates)) * FAMILY_WORK
    with place as workers, study.progress.task("Fitting the candidates", work) as advance:
        return compare(study.protocol, trial, workers, study.jobs, advance)


def _winner(study: Study, outcome: Outcome, train: Rows, validation: Rows) -> tuple[Predictor, Floats]:
    """The winner as fitted on the training rows, and its predictions of the validation rows."""
    contender = outcome.contenders[outcome.selected]
    if contender.predictor:
        return contender.predictor, contender.predicted[0]
    candidate = study.protocol.candidate(outcome.selected)
    with study.progress.task("Fitting the winner", FAMILY_WORK) as advance:
        winner = fit_predictor(study.protocol, candidate, train, study.jobs, study.base, advance)
    return winner, winner.predict(validation.frame, study.jobs)


def _importance(study: Study, winner: Predictor, validation: Rows) -> list[Importance]:
    protocol, inputs = study.protocol, study.protocol.inputs_of(winner.candidate)
    observed = validation.frame[protocol.target].to_numpy(np.float64)
    return permutation_importance(
        lambda frame: winner.predict(frame, study.jobs),
        validation.frame[inputs],
        inputs,
        observed,
        protocol.selection.metric,
    )


def _save_seconds(study: Study, seconds: dict[str, float]) -> None:
    rounded = {name: round(value, 3) for name, value in seconds.items()}
    with replacing_file(study.folder / TIMINGS) as file:
        file.write(Timings(select=study.chain.manifest(Step.SELECT).digest, seconds=rounded).to_json())
