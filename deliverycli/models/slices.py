"""The slices that freeze adds to the plan. They come from development rows alone."""

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.columns import refuse_other_zones
from deliverycli.evaluation.loss import Loss, pinball
from deliverycli.evaluation.out_of_range.elapsed import counts_time
from deliverycli.evaluation.records import FixedSlices
from deliverycli.evaluation.segments import partition, weak_segments
from deliverycli.expressions.evaluate import check_truths
from deliverycli.expressions.types import CONDITION
from deliverycli.models.held_out import held_out_predictions, held_out_rows
from deliverycli.models.records import Leaderboard
from deliverycli.protocol.schema import Protocol
from deliverycli.store.splits import column_kinds, load_development, load_fitted, load_split, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_COLUMNS_SEARCHED = 20


def fix_slices(study: Study) -> FixedSlices:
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
    errors, weights = _errors(protocol, observed, predicted), Loss.of(protocol, rows.frame).weights
    return FixedSlices(by=by, weak=dict(weak_segments(rows, searched, errors, weights)))


def check_slices(study: Study) -> None:
    """Only the data step finds a column's zone and type, and slices are no part of that step."""
    protocol, summary = study.protocol, load_summary(study)
    if not summary.reading(protocol.data).is_format_1:
        conditions = [*protocol.test.slices.values(), *protocol.explore.slices.values()]
        refuse_other_zones(summary.resolved(protocol.columns), conditions)
        for condition in conditions:
            check_truths(condition, load_split(study, "train").frame, CONDITION)


def _errors(protocol: Protocol, observed: Floats, predicted: Floats) -> Floats:
    with np.errstate(all="ignore"):
        if protocol.quantile:
            return pinball(predicted - observed, protocol.quantile)
        if protocol.selection.metric == "rmsle":
            return np.abs(np.log1p(predicted) - np.log1p(observed))
        errors = np.abs(predicted - observed)
        return errors / np.abs(observed) if protocol.selection.metric == "mape" else errors
