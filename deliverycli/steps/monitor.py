"""Score a tested model, or its refit, on labelled rows that it has never met."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.labelled import read_labelled
from deliverycli.data.records import LeftOut
from deliverycli.data.rows import Rows, stacked
from deliverycli.errors import UsageError
from deliverycli.evaluation.decay import Noise, RowErrors, noise_of, rises
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.loss import Loss, pinball
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.periods import PeriodScores, ends_of, periods_of, score_period
from deliverycli.evaluation.records import Evaluation
from deliverycli.evaluation.shifts import shifts
from deliverycli.models.frozen import Frozen, open_at
from deliverycli.models.own_code import refuse_changed_code
from deliverycli.models.scoring import load_predicted
from deliverycli.progress import Progress
from deliverycli.protocol.schema import Protocol
from deliverycli.report.html import to_html
from deliverycli.report.monitor import MONITOR, PAGE, Monitoring, monitor_page, verdict
from deliverycli.seal.keys import sketch_of
from deliverycli.seal.live import Live, live_model
from deliverycli.seal.monitoring import refuse_sealed, unmet_rows
from deliverycli.seal.notes import note_monitoring
from deliverycli.seal.records import TestResult
from deliverycli.store.disk import replacing_folder, write_synced
from deliverycli.store.splits import load_development, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy
from deliverycli.store.study import Study, usable_cores

_ROUNDING = 1e-9  # of the target's size; smaller errors are arithmetic's, and their ratio means nothing


def run(model: Path, data: Path, runs: Path, jobs: int | None, progress: Progress) -> Monitoring:
    """`model` is a protocol, a study's folder, or its `freeze` or `refit` folder."""
    study, live = _find(model, runs, jobs, progress)
    path, freeze = study.path if study else None, live.chain.manifest(Step.FREEZE)
    tested = StoredStudy.of(live.chain, freeze, path, jobs or usable_cores(), progress)
    with tested.locked(), progress.task("Scoring the new rows"):
        frozen, manifest = open_at(live.folder, tested.base)
        refuse_changed_code(tested, frozen.recipe.model.candidate, manifest)
        result = tested.result(Step.TEST, TestResult)
        test = load_predicted(tested) if result.has_rows else None
        rows, left_out = _new_rows(study or tested, tested, frozen, test, data)
        new = Predictions(rows, frozen.predicted(rows.frame, tested.jobs), {})
        found = _judge(tested, live, frozen, test, new, left_out)
        found = found.model_copy(update={"verdict": verdict(found)})
        with replacing_folder(tested.folder / MONITOR) as folder:
            write_synced(folder / f"{MONITOR}.json", found.to_json())
            write_synced(folder / PAGE, to_html(monitor_page(found, new)).encode())
    return found


def _find(model: Path, runs: Path, jobs: int | None, progress: Progress) -> tuple[Study | None, Live]:
    if model.is_dir():
        hint = "Give the protocol or the folder of a tested study; a copy of its model is not enough."
        return None, live_model(model.resolve(), hint)
    if not model.exists():
        raise UsageError(
            f"there is no file or folder {model}.",
            "Give a protocol, a study's folder, or its freeze or refit folder.",
        )
    study = Study.open(model, runs, jobs, progress)
    return study, live_model(study.folder, f"Test it first: {study.command('run', '--final')}")


def _new_rows(
    study: Study, tested: Study, frozen: Frozen, test: Predictions | None, data: Path
) -> tuple[Rows, list[LeftOut]]:
    """The look is noted before anything is computed from them, so that a crash hides none."""
    protocol, recipe = tested.protocol, frozen.recipe
    met = stacked([load_development(tested).frame, *([test.rows.frame] if test else [])])
    columns = load_summary(tested).resolved(protocol.columns) | recipe.columns
    history = met if protocol.timeline else None
    given = read_labelled(protocol, data, columns, recipe.reading, tested.jobs, history)
    new, left_out = unmet_rows(tested, given, met)
    refuse_sealed(tested, str(data), sketch_of(tested.protocol, new))
    note_monitoring(study, sketch_of(tested.protocol, new, complete=False))
    return new.rows(), [*given.part.left_out, *left_out]


def _judge(
    tested: Study,
    live: Live,
    frozen: Frozen,
    test: Predictions | None,
    new: Predictions,
    left_out: list[LeftOut],
) -> Monitoring:
    protocol, frame, result = tested.protocol, new.rows.frame, tested.result(Step.TEST, TestResult)
    evaluation, earlier = result.evaluation, test.rows.frame if test else load_development(tested).frame
    floor = _ROUNDING * (float(np.abs(earlier[protocol.target]).mean()) or 1)
    reference = noise_of(_errors(protocol, test, floor)) if test else _as_recorded(evaluation, floor)
    found = rises(reference, _errors(protocol, new, floor))
    parts = periods_of(new.rows, protocol.time)
    start, end = ends_of(earlier, protocol.time) if test and protocol.time else ("", "")
    inputs = [name for name, extent in frozen.range.extents.items() if extent.kind != "text"]

    def scored(which: slice) -> PeriodScores:
        return score_period(protocol, frame[which], new.predicted[which], frozen.intervals, frozen.range)

    edges = parts.searchsorted(np.arange(parts.max() + 2))
    return Monitoring(
        name=protocol.name,
        model=result.candidate,
        untested=live.is_refit,
        folder=live.folder.relative_to(tested.folder).as_posix(),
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
        rises=tuple(found),
        decayed=any(rise.is_decay for rise in found),
        moved=tuple(shifts(earlier, frame, inputs)),
        moved_since="test" if test else "development",
        left_out=tuple(left_out),
        page=str(tested.folder / MONITOR / PAGE),
    )


def _errors(protocol: Protocol, predictions: Predictions, floor: float) -> RowErrors:
    frame, residuals = predictions.rows.frame, predictions.predicted - predictions.observed(protocol)
    values: Floats = pinball(residuals, protocol.quantile) if protocol.quantile else np.abs(residuals)
    weights = Loss.of(protocol, frame).normalised().weights
    times = numbers_of(frame[protocol.time]) if protocol.time else None
    order = np.arange(len(frame)) if times is None else np.argsort(times, kind="stable")
    return RowErrors(
        np.maximum(values, floor)[order],
        np.ones(len(frame)) if weights is None else weights[order],
        predictions.rows.units[order],
        None if times is None else times[order],
    )


def _as_recorded(test: Evaluation, floor: float) -> Noise:
    """Where a custodian kept the single rows back, they are taken to vary as the new ones do."""
    rows = test.n * test.bootstrap.effective_units / test.bootstrap.units
    return Noise(max(test.model[test.plain_error] or 0, floor), rows)
