"""Keeping single rows out of a result that goes back to the analyst."""

from collections.abc import Collection

import numpy as np

from deliverycli.arrays import Bools, Floats
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.out_of_range.range import count_out_of_range
from deliverycli.evaluation.records import Evaluation, Metrics, Slice, SubsetMetrics
from deliverycli.evaluation.requirements import check_requirements
from deliverycli.expressions.evaluate import matches
from deliverycli.ledger.records import Claim
from deliverycli.models.frozen import load_frozen
from deliverycli.protocol.metrics import METRICS
from deliverycli.seal.binding import files_digest
from deliverycli.seal.records import FEWEST_SHOWN
from deliverycli.store.study import Study

_REASON = f"it is withheld, as it would single out fewer than {FEWEST_SHOWN} rows"


class _Shown:
    """The sets of rows whose figures are shown. Sums over two that differ in one row would give it away,
    so a set is admitted only while no row's leverage among them all exceeds that in a set of the least size.
    """

    def __init__(self, rows: int) -> None:
        self._basis: list[Floats] = []
        self._leverage = np.zeros(rows)
        self.admits(np.ones(rows, bool))

    def admits(self, rows: Bools) -> bool:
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
    protocol, fitted = study.protocol, load_frozen(study).range
    frame, shown = predictions.rows.frame, _Shown(evaluation.n)
    blank = _blank(evaluation.all_rows)
    # Only the files' digest binds the slices that freeze works out. Others would be new questions.
    is_as_claimed = claim.procedure.files == files_digest(study.chain)

    def screened(slices: dict[str, Slice], declared: Collection[str] = ()) -> dict[str, Slice]:
        """One that the protocol does not name is left out, so that its absence cannot tell if it has rows."""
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
    if not all(
        shown.admits((fifth.low <= predicted) & (predicted <= fifth.high)) for fifth in coverage.fifths
    ):
        changes["prediction_intervals"] = coverage.model_copy(update={"fifths": ()})
    changes["weak_segments"] = screened(evaluation.weak_segments)
    kept = evaluation.model_copy(update=changes)
    # A requirement on a withheld figure fails, whatever the figure, so that it tells nothing either.
    return kept.model_copy(update={"requirements": check_requirements(protocol.test.require, kept)})


def _blank(like: SubsetMetrics) -> SubsetMetrics:
    nothing = Metrics.model_validate(
        dict.fromkeys(METRICS) | {"undefined": dict.fromkeys(like.names, _REASON)}
    )
    return SubsetMetrics(**dict(nothing), n=0, baseline=nothing, compare=dict.fromkeys(like.compare, nothing))
