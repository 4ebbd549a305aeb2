"""Predicting and evaluating rows with the frozen model, and the files of the opened test rows."""

from collections.abc import Collection

import numpy as np

from deliverycli.arrays import Floats
from deliverycli.data.parquet import rows_from_parquet, rows_to_parquet
from deliverycli.data.rows import Rows
from deliverycli.evaluation.evaluate import Predictions, evaluate
from deliverycli.evaluation.records import BASELINE, MEDIAN, Evaluation
from deliverycli.files.write import csv_bytes, with_ids
from deliverycli.models.frozen import load_frozen
from deliverycli.models.records import Freezing
from deliverycli.models.rivals import rival_predictions
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.publishing import Output
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

ROWS, PREDICTIONS, TABLE = "rows.parquet", "predictions.npz", "predictions.csv"
_RIVAL = "rival:"  # before a further rival's name, which might otherwise be that of another column


class Predicted(Predictions):
    """Predictions within a study."""

    @classmethod
    def of_test_rows(cls, study: Study, rows: Rows) -> "Predicted":
        return cls.of(study, rows, ("candidate", "frozen", "predictions"))

    @classmethod
    def of(cls, study: Study, rows: Rows, kinds: Collection[str] = ("candidate",)) -> "Predicted":
        """With the rivals of these kinds. One from outside was checked against the test rows alone."""
        frozen, frame, freezing = load_frozen(study), rows.frame, study.result(Step.FREEZE, Freezing)
        scored = [rival for rival in freezing.present_rivals if rival.kind in kinds]
        named = {rival.name: rival_predictions(study, rival, frame) for rival in scored}
        baseline = named.get(freezing.baseline)
        rivals = {
            BASELINE: frozen.baseline_predicted(frame, study.jobs) if baseline is None else baseline,
            **named,
        }
        if freezing.median is not None:
            rivals[MEDIAN] = np.full(len(rows), freezing.median)
        return cls(rows, frozen.predicted(frame, study.jobs), rivals)

    @property
    def baseline(self) -> Floats:
        return self.rivals[BASELINE]

    def evaluate(self, study: Study, plan: Protocol | None = None, widen: bool = True) -> Evaluation:
        """By the study's own protocol, unless another `plan` is given."""
        frozen, freezing = load_frozen(study), study.result(Step.FREEZE, Freezing)
        width = freezing.outlook.width if freezing.outlook and plan is None else None
        return evaluate(
            plan or study.protocol,
            self,
            frozen.intervals,
            frozen.range,
            study.jobs,
            widen,
            freezing.fixed_slices,
            width,
        )

    def table(self, protocol: Protocol) -> bytes:
        observed = self.observed(protocol)
        figures = {
            "observed": observed,
            "prediction": self.predicted,
            **{name: values for name, values in self._stored_rivals().items() if name != _RIVAL + MEDIAN},
            "residual": self.predicted - observed,
        }
        if protocol.id is None:
            return csv_bytes(figures)
        return csv_bytes(with_ids(protocol.id, self.rows.frame[protocol.id], figures))

    def write(self, protocol: Protocol, output: Output) -> None:
        output.write(TABLE, self.table(protocol))
        output.write(ROWS, rows_to_parquet(self.rows))
        output.write(PREDICTIONS, pack({"predicted": self.predicted, **self._stored_rivals()}))

    def _stored_rivals(self) -> dict[str, Floats]:
        return {name if name == BASELINE else _RIVAL + name: values for name, values in self.rivals.items()}


def load_predicted(study: Study) -> Predicted:
    """The test rows and their predictions, after the test step."""
    arrays = study.parsed(Step.TEST, PREDICTIONS, unpack)
    rivals = {name.removeprefix(_RIVAL): values for name, values in arrays.items() if name != "predicted"}
    return Predicted(study.parsed(Step.TEST, ROWS, rows_from_parquet), arrays["predicted"], rivals)
