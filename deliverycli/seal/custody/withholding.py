"""Keeping single rows out of a result that goes back to the analyst."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np

from deliverycli.arrays import Bools, Floats
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import rates_to_rank
from deliverycli.evaluation.range import count_out_of_range
from deliverycli.evaluation.records import Evaluation, Fifth, Metrics, Slice, SubsetMetrics, Totals
from deliverycli.evaluation.requirements import check_requirements
from deliverycli.expressions.evaluate import matches
from deliverycli.expressions.syntax import names_in
from deliverycli.ledger.records import Claim
from deliverycli.models.frozen import load_frozen
from deliverycli.models.records import Freezing
from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record
from deliverycli.seal.binding import files_digest
from deliverycli.seal.records import FEWEST_SHOWN
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_REASON = f"it is withheld, as it would single out fewer than {FEWEST_SHOWN} rows"
# One or two rows decide each of these. A constant's largest error, say, gives a test target away exactly.
_OF_SINGLE_ROWS = [name for name, metric in METRICS.items() if metric.rests_on_single_rows]


class _ShownSets:
    """The sets of rows whose figures are shown, guarded against differencing.

    Sums over two sets that differ in one row would give that row away. So a set is admitted only while no
    row's leverage, in a regression on all the sets' indicators, exceeds that in one set of `FEWEST_SHOWN`.
    """

    def __init__(self, rows: int) -> None:
        self._basis: list[Floats] = []
        self._leverage = np.zeros(rows)
        self.admits(np.ones(rows, bool))

    def admits(self, rows: Bools) -> bool:
        """Adds a set by a Gram-Schmidt step if it is safe to show, and returns whether it was."""
        new = rows.astype(np.float64)
        for known in self._basis:
            new -= (known @ new) * known
        if (size := np.linalg.norm(new)) < 1e-6:
            return True
        leverage = self._leverage + (new / size) ** 2
        if leverage.max() > (1 + 1e-9) / FEWEST_SHOWN:
            return False
        self._basis.append(new / size)
        self._leverage = leverage
        return True


def withheld(study: Study, claim: Claim, evaluation: Evaluation, predictions: Predictions) -> Evaluation:
    """The evaluation without each figure that too few rows stand behind. Declared slices come first."""
    if study.result(Step.FREEZE, Freezing).recorded_rival:  # the ledger holds it as it was first shown
        return evaluation
    protocol, fitted = study.protocol, load_frozen(study).range
    frame, shown = predictions.rows.frame, _ShownSets(evaluation.n)
    blank = _blank(evaluation.all_rows)
    # Only the files' digest binds the slices that freeze works out. Others would be new questions.
    is_as_claimed = claim.procedure.files == files_digest(study.chain)

    def screened(slices: dict[str, Slice], declared: Collection[str] = ()) -> dict[str, Slice]:
        """The slices that are safe to show. An unsafe one is blanked if declared, and otherwise left out."""
        kept = {}
        for name, part in slices.items():
            may_show = name in declared or (is_as_claimed and part.n)
            if may_show and shown.admits(matches(part.condition, frame)):
                kept[name] = part
            elif name in declared:
                kept[name] = Slice(**dict(blank), condition=part.condition, exploratory=False)
        return kept

    changes: dict[str, object] = {"slices": screened(evaluation.slices, protocol.test.slices)}
    if not shown.admits(count_out_of_range(fitted, frame)[0]):
        changes |= {"inside_range": blank, "outside_range": blank}
    coverage, predicted = evaluation.prediction_intervals, predictions.predicted
    may_show = all(shown.admits((one.low <= predicted) & (predicted <= one.high)) for one in coverage.fifths)
    fifths = _with_round_ends(coverage.fifths) if may_show else ()
    changes["prediction_intervals"] = coverage.model_copy(update={"fifths": fifths})
    changes["weak_segments"] = screened(evaluation.weak_segments)
    changes["steps_ahead"] = screened(evaluation.steps_ahead or {}) or None
    if evaluation.totals:
        rates = rates_to_rank(predicted, Loss.of(protocol, frame))
        changes["totals"] = _screened_totals(evaluation.totals, rates, shown)
    # The custodian can read in the plan which of these it asks for.
    required = (name.rpartition(".")[2] for line in protocol.test.require for name in names_in(line))
    asked = {evaluation.metric, *required}
    unasked = [name for name in _OF_SINGLE_ROWS if name not in asked]
    kept: Evaluation = _without(unasked, evaluation.model_copy(update=changes))
    # A requirement on a withheld figure fails, whatever the figure, so that it tells nothing either.
    return kept.model_copy(update={"requirements": check_requirements(protocol.test.require, kept)})


def _screened_totals(totals: Totals, rates: Floats, shown: _ShownSets) -> Totals:
    """The totals without those of single levels, and with the tenths only if all are safe to show."""
    ranks, ends = np.argsort(np.argsort(rates)), np.cumsum([0, *(tenth.n for tenth in totals.tenths)])
    by = {name: within.model_copy(update={"levels": ()}) for name, within in totals.by.items()}
    if all(shown.admits((start <= ranks) & (ranks < end)) for start, end in pairwise(ends)):
        return totals.model_copy(update={"by": by})
    return Totals(whole=totals.whole, by=by)


def _with_round_ends(fifths: tuple[Fifth, ...]) -> tuple[Fifth, ...]:
    """The fifths with their ends rounded to about a tenth of the whole range."""
    # An end is one row's prediction, which for a rule is that row's input or an earlier row's target.
    if not fifths or not (tenth := fifths[-1].high / 10 - fifths[0].low / 10):
        return fifths
    digits = -math.floor(math.log10(tenth))
    return tuple(
        one.model_copy(update={"low": round(one.low, digits), "high": round(one.high, digits)})
        for one in fifths
    )


def _without(metrics: list[str], value: Any) -> Any:
    """A copy of a record with these metrics withheld at any depth."""
    if isinstance(value, dict):
        return {name: _without(metrics, part) for name, part in value.items()}
    if not isinstance(value, Record):
        return value
    fields = _without(metrics, dict(value))
    if isinstance(value, Metrics):
        fields |= dict.fromkeys(metrics) | {"undefined": value.undefined | dict.fromkeys(metrics, _REASON)}
    return value.model_copy(update=fields)


def _blank(like: SubsetMetrics) -> SubsetMetrics:
    nothing = Metrics.model_validate(
        dict.fromkeys(METRICS) | {"undefined": dict.fromkeys(like.names, _REASON)}
    )
    return SubsetMetrics(**dict(nothing), n=0, baseline=nothing, compare=dict.fromkeys(like.compare, nothing))
