"""What freeze adds to the plan from development rows alone: slices, and what the test should show."""

from collections.abc import Callable, Collection

from deliverycli.arrays import Floats
from deliverycli.data.columns import refuse_other_zones
from deliverycli.evaluation.confidence.power import PowerAnalysis, SplitSize
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.intervals.conformal import bounds
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import gain, row_errors
from deliverycli.evaluation.range import counts_time
from deliverycli.evaluation.records import BASELINE, FixedSlices, Intervals, Outlook
from deliverycli.evaluation.segments import partition, weak_segments
from deliverycli.expressions.evaluate import check_truths
from deliverycli.expressions.types import CONDITION
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.held_out import held_out_predictions, held_out_rows
from deliverycli.models.kinds import Predictor
from deliverycli.models.records import Leaderboard
from deliverycli.protocol.metrics import METRICS
from deliverycli.store.splits import column_kinds, load_development, load_fitted, load_split, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_CONTENDERS = 8  # further down a leaderboard, a candidate seldom wins a resample
_FEW_ROWS = 5_000  # in groups or over time, the winner on fewer owes some of its steadiness to luck
_COLUMNS_SEARCHED = 20  # for weak segments, the most important first


def outlook(
    study: Study, median: Callable[[], Predictor], intervals: Intervals, baseline: str
) -> Outlook | None:
    """The power analysis of the coming test, from the held-out predictions.

    `median` gives the frozen baseline if that is no candidate, and `baseline` names the test's. Returns None
    after a select of format 1, which stored only its winner's predictions.
    """
    if study.chain.manifest(Step.SELECT).format == 1:
        return None
    protocol, rows = study.protocol, held_out_rows(study)
    observed, predicted = held_out_predictions(study)
    named = {name: rival.candidate for name, rival in protocol.rivals.items() if rival.candidate}
    if protocol.baseline in protocol.candidates:
        to_beat = held_out_predictions(study, protocol.baseline.name)[1]
    else:
        to_beat = median().outputs(EncodedFrame(rows.frame), 1)
    rivals = {BASELINE: to_beat} | {name: held_out_predictions(study, one)[1] for name, one in named.items()}
    covered = None
    if protocol.test.require and intervals.half_widths:
        low, high = bounds(intervals, predicted, rows.frame)
        covered = (low <= observed) & (observed <= high)
    test = load_summary(study).splits["test"]
    is_lucky = len(rows) < _FEW_ROWS and bool(protocol.with_role("time", "group"))
    analysis = PowerAnalysis(
        protocol,
        Predictions(rows, predicted, rivals),
        SplitSize(test.rows, test.units),
        _contenders(study) if protocol.test.require or is_lucky else (),
        covered,
        has_stand_in=baseline != protocol.baseline.name,
    )
    return analysis.outlook(protocol.baseline.name)


def _contenders(study: Study) -> list[Floats]:
    """The held-out predictions of the candidates that came closest to the winner."""
    board = study.result(Step.SELECT, Leaderboard)
    losers = [one for one in board.candidates if one.score is not None and one != board.winner]
    closest = sorted(losers, key=lambda one: gain(board.metric, 0.0, one.score))[:_CONTENDERS]
    return [held_out_predictions(study, one.name)[1] for one in closest]


def fix_slices(study: Study) -> FixedSlices:
    """The slices of `test.slices_by`, and the segments in which the winner's held-out errors are largest."""
    protocol, kinds = study.protocol, column_kinds(study)
    by = {
        name: dict(partition(name, load_development(study).frame[name], kinds[name]))
        for name in protocol.test.slices_by or ()
    }
    rows, (observed, predicted) = held_out_rows(study), held_out_predictions(study)
    ranked = [one.column for one in study.result(Step.SELECT, Leaderboard).importance]
    names = [name for name in dict.fromkeys([*ranked, *protocol.features]) if kinds[name] != "text"]
    fitted = load_fitted(study).frame
    searched = {
        name: kinds[name] for name in names[:_COLUMNS_SEARCHED] if not counts_time(protocol, name, fitted)
    }
    loss = Loss.of(protocol, rows.frame)
    metric = "pinball" if protocol.quantile else protocol.selection.metric
    errors = row_errors(metric, observed, predicted, loss)
    weights = (loss.of_rates() if METRICS[metric].power else loss).weights
    return FixedSlices(by=by, weak=dict(weak_segments(rows, searched, errors, weights)))


def check_slices(study: Study, conditions: Collection[str]) -> None:
    """Refuse a slice whose condition does not suit the time zones and types that the data step found."""
    protocol, summary = study.protocol, load_summary(study)
    refuse_other_zones(summary.resolved(protocol.columns), list(conditions))
    for condition in conditions:
        check_truths(condition, load_split(study, "train").frame, CONDITION)
