"""For freeze: gather what select held out, and say from it what the test is likely to show."""

from collections.abc import Callable

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.intervals import bounds
from deliverycli.evaluation.metrics import gain
from deliverycli.evaluation.power import PowerAnalysis, SplitSize
from deliverycli.evaluation.records import BASELINE, Intervals, Outlook
from deliverycli.models.held_out import held_out_predictions, held_out_rows
from deliverycli.models.kinds import Predictor
from deliverycli.models.records import Leaderboard
from deliverycli.store.splits import load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_CONTENDERS = 8  # further down a leaderboard, a candidate seldom wins a resample
_FEW_ROWS = 5_000  # in groups or over time, the winner on fewer owes some of its steadiness to luck


def outlook(
    study: Study, median: Callable[[], Predictor], intervals: Intervals, baseline: str
) -> Outlook | None:
    """None after a select of format 1, which kept only its winner's predictions.

    `median` gives the frozen baseline if that is no candidate, and `baseline` names the test's.
    """
    if study.chain.manifest(Step.SELECT).format == 1:
        return None
    protocol, rows = study.protocol, held_out_rows(study)
    observed, predicted = held_out_predictions(study)
    named = {name: rival.candidate for name, rival in protocol.rivals.items() if rival.candidate}
    if protocol.baseline in protocol.candidates:
        to_beat = held_out_predictions(study, protocol.baseline.name)[1]
    else:
        to_beat = np.full(len(rows), median().predict(rows.frame[:1], 1)[0])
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
    board = study.result(Step.SELECT, Leaderboard)
    losers = [one for one in board.candidates if one.score is not None and one != board.winner]
    closest = sorted(losers, key=lambda one: gain(board.metric, 0.0, one.score))[:_CONTENDERS]
    return [held_out_predictions(study, one.name)[1] for one in closest]
