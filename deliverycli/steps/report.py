"""Write the report for the steps that are done."""

import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.records import SplitName
from deliverycli.data.rows import Rows, rows_from_parquet
from deliverycli.evaluation.evaluate import Predictions, Slicer, evaluate
from deliverycli.evaluation.loss import point
from deliverycli.evaluation.monitor.periods import ends_of
from deliverycli.evaluation.range import learn_range, ranged_inputs
from deliverycli.evaluation.records import BASELINE, Evaluation, Intervals, Range
from deliverycli.expressions.syntax import names_in
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import fit_predictor
from deliverycli.models.frozen import load_frozen
from deliverycli.models.held_out import validation_predictions, winner_intervals
from deliverycli.models.plan import check_slices, fix_slices
from deliverycli.models.records import Freezing
from deliverycli.models.scoring import ROWS, load_predicted
from deliverycli.profiling.statistics import has_one_value
from deliverycli.protocol.schema import Protocol
from deliverycli.report.diagnostics import time_blocks
from deliverycli.report.forecasts import series_charts
from deliverycli.report.gather import gather, worded
from deliverycli.report.html import to_html
from deliverycli.report.junit import to_junit
from deliverycli.report.markdown import to_markdown
from deliverycli.report.page import Block, Chart
from deliverycli.report.records import REPORT, PastResult, Period, Report
from deliverycli.report.sections import build_page
from deliverycli.seal.records import TestResult
from deliverycli.store.archive import kept_chains
from deliverycli.store.chain import Chain
from deliverycli.store.splits import load_fitted, load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(study: Study) -> Report:
    protocol, report = study.protocol, gather(study).model_copy(update={"history": _past_results(study)})
    predictions: Predictions | None = None
    intervals: Intervals | None = None
    with study.progress.task("Writing the report"):
        if report.test and study.result(Step.TEST, TestResult).has_rows:
            predictions, intervals = load_predicted(study), load_frozen(study).intervals
            report = report.model_copy(update={"test": _explored(study, report.test, predictions, intervals)})
        elif report.selection and not report.test:
            predictions, intervals, evaluation = _on_validation_rows(study, report)
            report = report.model_copy(update={"validation": evaluation})
        report, over_time = _along_time(study, _without_unranked(study, report), predictions, intervals)
        report = worded(report)
        columns = report.data.resolved(protocol.columns) if report.data else protocol.columns
        page = build_page(report, predictions, columns, _protocol_path(study), over_time)

        with study.publish(Step.REPORT) as output:
            output.write(REPORT, report.to_json())
            output.write("report.html", to_html(page).encode())
            output.write("report.md", to_markdown(page).encode())
            output.write("junit.xml", to_junit(report, protocol.test.require))
    return report


def _explored(
    study: Study, evaluation: Evaluation, predictions: Predictions, intervals: Intervals
) -> Evaluation:
    """The evaluation with the protocol's exploratory slices added."""
    check_slices(study, study.protocol.explore.slices.values())
    slicer = Slicer(study.protocol, predictions, intervals)
    explored = slicer.score(study.protocol.explore.slices, exploratory=True)
    return evaluation.model_copy(update={"slices": evaluation.slices | explored})


def _without_unranked(study: Study, report: Report) -> Report:
    """The report with inputs that are constant in the validation rows moved from `importance` to `unranked`.

    Shuffling such a column changes nothing, however much the model relies on it.
    """
    if not (board := report.selection):
        return report
    frame = load_split(study, "validation").frame
    unranked = tuple(
        one.column for one in board.importance if not one.loss and has_one_value(frame[one.column])
    )
    ranked = tuple(one for one in board.importance if one.column not in unranked)
    board = board.model_copy(update={"importance": ranked})
    return report.model_copy(update={"selection": board, "unranked": unranked})


def _along_time(
    study: Study, report: Report, shown: Predictions | None, intervals: Intervals | None
) -> tuple[Report, list[Block]]:
    """The report with each split's period, and the page's blocks on time.

    Test rows appear only once they are scored, and only if no custodian keeps them back.
    """
    if not (time := study.protocol.time) or not report.selection:
        return report, []
    frames: dict[SplitName, pd.DataFrame] = {
        name: load_split(study, name).frame for name in ("train", "validation")
    }
    predicted: dict[SplitName, Floats] = {"validation": point(validation_predictions(study))}
    if report.test and shown:
        frames["test"], predicted["test"] = shown.rows.frame, shown.predicted
    ends = {split: ends_of(frame, time) for split, frame in frames.items()}
    periods = {split: Period(start=start, end=end) for split, (start, end) in ends.items()}
    report = report.model_copy(update={"periods": periods})
    series: list[Chart] = []
    if shown and intervals and study.protocol.horizon:
        series += series_charts(study.protocol, [*frames.values()][-2], shown, intervals)
    return report, time_blocks(report, time, frames, predicted, series)


def _on_validation_rows(study: Study, report: Report) -> tuple[Predictions, Intervals, Evaluation]:
    """The winner's predictions of the validation rows, before any refit, evaluated as the test would."""
    protocol, rows = study.protocol, load_split(study, "validation")
    baseline, intervals, fitted_range = _from_training_rows(study, report, rows)
    predictions = Predictions(rows, validation_predictions(study), {BASELINE: baseline})
    check_slices(study, () if report.freeze else protocol.test.slices.values())
    fixed = report.freeze.fixed_slices if report.freeze else fix_slices(study)
    plan = _without_outside_baseline(protocol)
    evaluation = evaluate(plan, predictions, intervals, fitted_range, study.jobs, fixed=fixed)
    return predictions, intervals, _explored(study, evaluation, predictions, intervals)


def _without_outside_baseline(protocol: Protocol) -> Protocol:
    """The protocol without the `require` lines on a baseline from outside the study.

    The median stands in for it on validation rows, and meeting a line against that would say nothing.
    """
    rival = protocol.rivals.get(protocol.test.baseline or "")
    if rival is None or rival.candidate:
        return protocol
    lines = [
        line
        for line in protocol.test.require
        if not any(name.startswith("improvement") or f"{BASELINE}." in name for name in names_in(line))
    ]
    return protocol.model_copy(update={"test": protocol.test.model_copy(update={"require": tuple(lines)})})


def _from_training_rows(study: Study, report: Report, rows: Rows) -> tuple[Floats, Intervals, Range]:
    """The baseline's predictions, the intervals and the range, as of models that saw no validation row."""
    if report.freeze and not report.freeze.refit:
        frozen = load_frozen(study)
        return frozen.baseline_outputs(rows.frame, study.jobs), frozen.intervals, frozen.range
    protocol, train = study.protocol, load_fitted(study)
    baseline = fit_predictor(protocol, protocol.baseline, train, study.jobs, study.base)
    inputs = ranged_inputs(protocol, report.model, train.frame)
    fitted_range = learn_range(train.frame, inputs, protocol.columns)
    return (
        baseline.outputs(EncodedFrame(rows.frame), study.jobs),
        winner_intervals(study, train),
        fitted_range,
    )


def _protocol_path(study: Study) -> str:
    """The protocol's path from the folder that holds `runs/`, so that the page names no other folder."""
    path, top = study.path.absolute(), study.runs.absolute().parent
    return path.relative_to(top).as_posix() if path.is_relative_to(top) else path.name


def _past_results(study: Study) -> list[PastResult]:
    """Every test result of the study, oldest first. A replay shares its ledger entry, and counts once."""
    chains = (*kept_chains(study.folder), study.chain)
    results = [_result_in(chain) for chain in chains if chain.link(Step.TEST).state == "done"]
    return list({result.entry: result for result in results}.values())


def _result_in(chain: Chain) -> PastResult:
    result = chain.result(Step.TEST, TestResult)
    freezing = chain.result(Step.FREEZE, Freezing)
    test, receipt = result.evaluation, result.receipt
    previous = test.compare.get(freezing.previous.name) if freezing.previous else None
    columns = chain.manifest(Step.FREEZE).sections["columns"].values
    time = next((name for name, column in columns.items() if column.get("role") == "time"), None)
    start = end = None
    if time and result.has_rows:
        start, end = ends_of(rows_from_parquet(chain.read(Step.TEST, ROWS)).frame, time)
    return PastResult(
        date=receipt.date,
        entry=receipt.entry,
        standing=receipt.standing,
        same_rows_as=receipt.first.entry if receipt.first else None,
        passed=test.passed,
        candidate=result.candidate,
        start=start,
        end=end,
        n=test.n,
        metric=test.metric,
        score=test.score,
        baseline=test.baseline[test.metric],
        previous=previous.model[test.metric] if previous else None,
        coverage=test.coverage,
    )
