"""Predict the steps that follow the end of each series' history."""

from pathlib import Path

from deliverycli.data.new_rows import read_history
from deliverycli.files.location import Location
from deliverycli.models.records import Predicting
from deliverycli.seal.guards import check_prediction
from deliverycli.steps import predict
from deliverycli.steps.sinks import Sink, check_output
from deliverycli.store.study import Study


def run(
    study: Study,
    data: Location,
    output: Path | Sink,
    disclosure: str | None = None,
    folder: Path | None = None,
) -> Predicting:
    """Forecasts from a file's rows with the model in `folder`, or else the study's frozen one."""
    frozen = predict.model_of(study, folder)[0]
    if isinstance(output, Path):
        check_output(study, data, output, folder)
    future = frozen.forecaster.future(lambda columns: read_history(data, columns, frozen.recipe.reading))
    made = future.frame.iloc[future.rows[future.rows >= future.given]]
    check_prediction(study, data, frozen.recipe.columns, disclosure, made)
    outputs, notices = frozen.forecast_outputs(future, study.jobs)
    for notice in notices:
        study.progress.notice(notice)
    return predict.written(frozen, [outputs], output, study.progress)
