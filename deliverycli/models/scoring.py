"""Scoring rows with the frozen model, and the files that hold the test rows once they are opened."""

from dataclasses import dataclass

from deliverycli.arrays import Floats
from deliverycli.data.parquet import rows_from_parquet, rows_to_parquet
from deliverycli.data.rows import Rows
from deliverycli.evaluation.evaluate import analyse
from deliverycli.evaluation.records import Evaluation
from deliverycli.files.write import csv_bytes, with_ids
from deliverycli.models.frozen import load_frozen
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.publishing import Output
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

ROWS, PREDICTIONS, TABLE = "rows.parquet", "predictions.npz", "predictions.csv"


@dataclass(frozen=True)
class Predicted:
    rows: Rows
    predicted: Floats
    baseline: Floats

    @classmethod
    def of(cls, study: Study, rows: Rows) -> "Predicted":
        frozen = load_frozen(study)
        return cls(
            rows, frozen.predicted(rows.frame, study.jobs), frozen.baseline_predicted(rows.frame, study.jobs)
        )

    def evaluate(self, study: Study, plan: Protocol | None = None) -> Evaluation:
        """By the study's own protocol, unless another `plan` is given."""
        frozen = load_frozen(study)
        return analyse(
            plan or study.protocol,
            self.rows,
            self.predicted,
            self.baseline,
            frozen.intervals,
            frozen.range,
            study.jobs,
        )

    def table(self, protocol: Protocol) -> bytes:
        observed = self.rows.frame[protocol.target].to_numpy()
        figures = {
            "observed": observed,
            "prediction": self.predicted,
            "baseline": self.baseline,
            "residual": self.predicted - observed,
        }
        if protocol.id is None:
            return csv_bytes(figures)
        return csv_bytes(with_ids(protocol.id, self.rows.frame[protocol.id], figures))

    def write(self, protocol: Protocol, output: Output) -> None:
        output.write(TABLE, self.table(protocol))
        output.write(ROWS, rows_to_parquet(self.rows))
        output.write(PREDICTIONS, pack({"predicted": self.predicted, "baseline": self.baseline}))


def load_predicted(study: Study) -> Predicted:
    """The test rows and their predictions, after the test step."""
    arrays = study.parsed(Step.TEST, PREDICTIONS, unpack)
    return Predicted(
        study.parsed(Step.TEST, ROWS, rows_from_parquet), arrays["predicted"], arrays["baseline"]
    )
