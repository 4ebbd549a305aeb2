"""Score a tested model, or its refit, on labelled rows that it has never met."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.data.new_rows import read_labelled
from deliverycli.data.records import LeftOut
from deliverycli.data.rows import Rows, numbers_of, stacked
from deliverycli.errors import ChainError, UsageError
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.intervals.conformal import bounds
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import row_errors
from deliverycli.evaluation.monitor.decay import (
    Mean,
    RowErrors,
    Summary,
    change_point,
    judge,
    reference_of,
    summarise,
)
from deliverycli.evaluation.monitor.periods import (
    PeriodScores,
    ends_of,
    month_starts,
    periods_of,
    score_period,
)
from deliverycli.evaluation.monitor.shifts import shifts
from deliverycli.evaluation.records import Evaluation, Intervals
from deliverycli.files.location import Location
from deliverycli.models.estimator.user_code import refuse_changed_code
from deliverycli.models.frozen import Frozen, model_folder, open_at
from deliverycli.models.held_out import held_out_predictions, held_out_rows
from deliverycli.models.scoring import load_predicted
from deliverycli.progress import Progress
from deliverycli.protocol.schema import Protocol
from deliverycli.report.html import to_html
from deliverycli.report.monitor import MONITOR, PAGE, Monitoring, Reference, monitor_page, verdict
from deliverycli.seal.guards import refuse_sealed, unmet_rows
from deliverycli.seal.keys import sketch_of
from deliverycli.seal.live import TestedModel, live_model, tested_model
from deliverycli.seal.looks import note_monitoring
from deliverycli.store.disk import replacing_folder, write_synced
from deliverycli.store.splits import load_development, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy, open_study
from deliverycli.store.study import Study

_ROUNDING = 1e-9  # of the target's size; smaller errors are arithmetic's, and their ratio means nothing


def run(model: Path, data: Location, runs: Path, jobs: int | None, progress: Progress) -> Monitoring:
    """Scores new rows. `model` is a model's own folder, or a protocol or study for the live model."""
    if not model.exists():
        raise UsageError(
            f"there is no file or folder {model}.",
            "Give a protocol, a study's folder, or its freeze or refit folder.",
        )
    study = open_study(model, runs, jobs, progress)
    live = _model_at(study, model)
    tested = StoredStudy.of(live.chain, live.chain.manifest(Step.FREEZE), study.path, study.jobs, progress)
    with tested.locked(), progress.task("Scoring the new rows"):
        tested.require(Step.TEST)
        frozen, manifest = open_at(live.folder, tested.base)
        refuse_changed_code(tested, frozen.recipe.model.candidate, manifest)
        test = load_predicted(tested) if live.result.has_rows else None
        rows, left_out = _new_rows(study, tested, frozen, test, data)
        new = Predictions(rows, frozen.model_outputs(rows.frame, tested.jobs), {})
        found = _judge(tested, live, frozen, test, new, left_out)
        found = found.model_copy(update={"verdict": verdict(found)})
        with replacing_folder(tested.folder / MONITOR) as folder:
            write_synced(folder / f"{MONITOR}.json", found.to_json())
            write_synced(folder / PAGE, to_html(monitor_page(found, new)).encode())
    return found


def _model_at(study: Study, path: Path) -> TestedModel:
    """The live model, unless the path is a folder within the study's, which stands for that very model."""
    if path.is_file() or path.resolve() == study.folder:
        return live_model(study)
    if tested := tested_model(model_folder(path.resolve()), open_at(path)[1]):
        return tested
    raise ChainError(
        f"{path} holds no model that its study has tested, and no refit of one.",
        "Give the protocol or the study's folder, for its live model.",
    )


def _new_rows(
    study: Study, tested: Study, frozen: Frozen, test: Predictions | None, data: Location
) -> tuple[Rows, list[LeftOut]]:
    """The file's rows that the model has not met, and counts of those left out."""
    protocol, recipe = tested.protocol, frozen.recipe
    met = stacked([load_development(tested).frame, *([test.rows.frame] if test else [])])
    columns = load_summary(tested).resolved(protocol.columns) | recipe.columns
    history = met if protocol.timeline else None
    given = read_labelled(protocol, data, columns, recipe.reading, tested.jobs, history)
    new, left_out = unmet_rows(tested, given, met)
    refuse_sealed(tested, str(data), sketch_of(tested.protocol, new))
    # Before anything is computed from the rows, so that a crash cannot hide that they were seen.
    note_monitoring(study, tested, sketch_of(tested.protocol, new, complete=False))
    return new.rows(), [*given.part.left_out, *left_out]


def _judge(
    tested: Study,
    live: TestedModel,
    frozen: Frozen,
    test: Predictions | None,
    new: Predictions,
    left_out: list[LeftOut],
) -> Monitoring:
    """Compares the errors on the new rows with those in the test, overall and by period."""
    protocol, frame, result = tested.protocol, new.rows.frame, live.result
    evaluation, earlier = result.evaluation, test.rows.frame if test else load_development(tested).frame
    floor = _ROUNDING * (float(np.abs(earlier[protocol.target]).mean()) or 1)
    errors_of = partial(_row_errors, protocol, frozen.intervals, floor)
    is_series = protocol.time is not None

    backtests = errors_of(Predictions(held_out_rows(tested), held_out_predictions(tested)[1], {}))
    in_test = summarise(errors_of(test), is_series) if test else _as_recorded(evaluation, floor)
    reference, backtest_rows = reference_of(in_test, backtests, is_series)
    judged = judge(in_test["error"], reference, errors := errors_of(new), is_series)

    parts = periods_of(new.rows, protocol.time)
    edges = parts.searchsorted(np.arange(parts.max() + 2))
    worse, since = frame, None
    if judged.status == "decayed" and protocol.time:
        worse = frame[change_point(reference["error"], errors, month_starts(frame[protocol.time])) :]
        since = ends_of(worse, protocol.time)[0]
    start, end = ends_of(earlier, protocol.time) if test and protocol.time else ("", "")
    inputs = [name for name, extent in frozen.range.extents.items() if extent.kind != "text"]

    def scored(which: slice) -> PeriodScores:
        return score_period(protocol, frame[which], new.outputs[which], frozen.intervals, frozen.range)

    return Monitoring(
        name=protocol.name,
        model=result.candidate,
        untested=live.is_refit,
        folder=live.folder.resolve().relative_to(tested.folder.resolve()).as_posix(),
        target=protocol.target,
        unit=protocol.columns[protocol.target].unit,
        time=protocol.time,
        metric=evaluation.metric,
        error=evaluation.plain_error,
        level=frozen.intervals.level,
        standing=result.receipt.standing,
        tested_on=result.receipt.date,
        test=PeriodScores(
            **dict(evaluation.model),
            start=start,
            end=end,
            n=evaluation.n,
            coverage=evaluation.coverage,
            out_of_range=evaluation.out_of_range,
        ),
        new=scored(slice(None)),
        periods=tuple(scored(slice(*ends)) for ends in pairwise(edges)),
        reference=Reference(error=reference["error"].value, backtest_rows=backtest_rows),
        rises=tuple(judged.rises),
        status=judged.status,
        decayed=judged.status == "decayed",
        since=since,
        more_rows=judged.more_rows,
        moved=tuple(shifts(earlier, worse, inputs)),
        moved_since="test" if test else "development",
        left_out=tuple(left_out),
        page=str(tested.folder / MONITOR / PAGE),
    )


def _row_errors(
    protocol: Protocol, intervals: Intervals, floor: float, predictions: Predictions
) -> RowErrors:
    """Each row's error, in the order of time, or else of the rows' units."""
    frame, predicted, observed = predictions.rows.frame, predictions.predicted, predictions.observed(protocol)
    residuals = predicted - observed
    loss = Loss.of(protocol, frame)
    losses = row_errors("pinball" if protocol.quantile else "mae", observed, predictions.outputs, loss)
    low, high = bounds(intervals, predictions.outputs, frame)
    weights = loss.normalised().weights
    clusters = numbers_of(frame[protocol.time]) if protocol.time else pd.factorize(predictions.rows.units)[0]
    errors = RowErrors(
        losses=np.maximum(losses, floor),
        residuals=np.where(np.abs(residuals) > floor, residuals, 0),
        misses=np.where(np.isnan(low), np.nan, (observed < low - floor) | (observed > high + floor)),
        weights=np.ones(len(frame)) if weights is None else weights,
        clusters=clusters.astype(np.float64),
    )
    return errors[np.argsort(clusters, kind="stable")]


def _as_recorded(test: Evaluation, floor: float) -> Summary:
    """A test's mean error where a custodian kept the single rows back. Other rows must give its variance."""
    rows = test.n * test.bootstrap.effective_units / test.bootstrap.units
    return {"error": Mean(max(test.model[test.plain_error] or 0, floor), rows)}
