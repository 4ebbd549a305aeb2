"""Predicting and evaluating rows with the frozen model, and the files of the opened test rows."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.keys import key_columns
from deliverycli.data.rows import Rows, rows_from_parquet, rows_to_parquet
from deliverycli.errors import CandidateError, DataError
from deliverycli.evaluation.evaluate import Predictions, evaluate
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.records import BASELINE, MEDIAN, Evaluation, FailedPredictor
from deliverycli.files.write import ROW, csv_bytes, with_copies, with_ids
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import fit_predictor
from deliverycli.models.frozen import load_frozen, quantile_columns
from deliverycli.models.records import Freezing
from deliverycli.models.rivals import rival_predictions
from deliverycli.protocol.candidates import Median
from deliverycli.protocol.schema import Protocol
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_fitted
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

ROWS = "rows.parquet"
PREDICTIONS = "predictions.npz"
TABLE = "predictions.csv"
_RIVAL = "rival:"  # before a further rival's name, which might otherwise be that of another column

_Predict = Callable[[pd.DataFrame], Floats]


class Predicted(Predictions):
    """Predictions within a study."""

    @classmethod
    def of(cls, study: Study, rows: Rows, kinds: Collection[str] = ("candidate",)) -> "Predicted":
        """The predictions of the model, the baseline and the rivals of these kinds. Any failure is raised."""
        model, rivals = _predictors(study, kinds)
        return cls(rows, model(rows.frame), {name: predict(rows.frame) for name, predict in rivals.items()})

    @classmethod
    def of_test_rows(cls, study: Study, rows: Rows) -> "Predicted":
        """The predictions of claimed rows, which no model's failure may stop.

        A rival that fails is left out. Rows on which the model or the baseline fails get the training median.
        """
        freezing, failed = study.result(Step.FREEZE, Freezing), []
        model, predictors = _predictors(study, ("candidate", "frozen", "predictions"))

        def attempt(predict: _Predict, who: FailedPredictor) -> Floats | None:
            try:
                return predict(rows.frame)
            except (CandidateError, DataError) as error:
                # The message may quote a test row, so it is shown and never stored.
                study.progress.notice(f"On the test rows, {error.message}")
            if who.role == "rival":
                failed.append(who)
                return None
            plain = Median(name=MEDIAN, model="median")
            median = fit_predictor(study.protocol, plain, load_fitted(study, freezing.refit), 1)
            values = median.outputs(EncodedFrame(rows.frame), 1)
            if unanswered := _predict_by_bisection(predict, rows.frame, values):
                failed.append(who.model_copy(update={"rows": unanswered}))
            return values

        predicted = attempt(model, FailedPredictor(name=freezing.model, role="model"))
        baseline = attempt(predictors.pop(BASELINE), FailedPredictor(name=freezing.baseline, role="baseline"))
        assert predicted is not None and baseline is not None
        rivals = {BASELINE: baseline}
        for name, predict in predictors.items():
            is_baseline = name == freezing.baseline
            values = baseline if is_baseline else attempt(predict, FailedPredictor(name=name, role="rival"))
            if values is not None:
                rivals[name] = values
        if freezing.recorded_rival == freezing.baseline:
            rivals[BASELINE] = np.full(len(rows), np.nan)
        return cls(rows, predicted, rivals, tuple(failed))

    @property
    def baseline(self) -> Floats:
        return self.rivals[BASELINE]

    def evaluate(self, study: Study, plan: Protocol | None = None) -> Evaluation:
        """Score the predictions by the study's own protocol, or by another `plan`."""
        frozen, freezing = load_frozen(study), study.result(Step.FREEZE, Freezing)
        width = freezing.outlook.width if freezing.outlook and plan is None else None
        return evaluate(
            plan or study.protocol,
            self,
            frozen.intervals,
            frozen.range,
            study.jobs,
            freezing.fixed_slices,
            width,
        )

    def table(self, protocol: Protocol, row_numbers: Ints | None = None) -> bytes:
        """A CSV file of each row's observation, predictions and residual, with the keys to join it by."""
        observed, frame = self.observed(protocol), self.rows.frame
        figures: dict[str, Any] = {
            "observed": observed,
            "prediction": self.predicted,
            **quantile_columns(self.outputs, protocol.quantiles),
            **{name: point(each) for name, each in self._stored_rivals().items() if name != _RIVAL + MEDIAN},
            "residual": self.predicted - observed,
        }
        if protocol.id is not None:
            figures = with_ids(protocol.id, frame[protocol.id], figures)
        elif row_numbers is not None:
            figures[ROW] = row_numbers
        return csv_bytes(with_copies(figures, {name: frame[name] for name in key_columns(protocol)}))

    def write(self, protocol: Protocol, output: Output, row_numbers: Ints | None = None) -> None:
        output.write(TABLE, self.table(protocol, row_numbers))
        output.write(ROWS, rows_to_parquet(self.rows))
        output.write(PREDICTIONS, pack({"predicted": self.outputs, **self._stored_rivals()}))

    def _stored_rivals(self) -> dict[str, Floats]:
        return {name if name == BASELINE else _RIVAL + name: values for name, values in self.rivals.items()}


def _predictors(study: Study, kinds: Collection[str]) -> tuple[_Predict, dict[str, _Predict]]:
    """The frozen model's `predict`, and by name that of the baseline and of each rival of these kinds."""
    frozen, freezing = load_frozen(study), study.result(Step.FREEZE, Freezing)
    scored = [rival for rival in freezing.present_rivals if rival.kind in kinds and not rival.is_recorded]
    named: dict[str, _Predict] = {rival.name: partial(rival_predictions, study, rival) for rival in scored}
    baseline = named.get(freezing.baseline, partial(frozen.baseline_outputs, jobs=study.jobs))
    if (median := freezing.median) is not None:
        named[MEDIAN] = lambda frame: Loss.of(study.protocol, frame).amounts(np.full(len(frame), median))
    return partial(frozen.model_outputs, jobs=study.jobs), {BASELINE: baseline, **named}


def _predict_by_bisection(predict: _Predict, frame: pd.DataFrame, values: Floats) -> int:
    """Writes predictions into `values`, halving each batch that fails. Returns how many rows got none."""
    try:
        values.T[:] = predict(frame).T
    except (CandidateError, DataError):
        if len(frame) == 1:
            return 1
        halves = slice(len(frame) // 2), slice(len(frame) // 2, None)
        return sum(
            _predict_by_bisection(predict, frame.iloc[half].reset_index(drop=True), values[half])
            for half in halves
        )
    return 0


def load_predicted(study: Study) -> Predicted:
    """The test rows and their predictions, after the test step."""
    arrays = study.parsed(Step.TEST, PREDICTIONS, unpack)
    rivals = {name.removeprefix(_RIVAL): values for name, values in arrays.items() if name != "predicted"}
    return Predicted(study.parsed(Step.TEST, ROWS, rows_from_parquet), arrays["predicted"], rivals)
