"""The page's charts of single rows."""

from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.protocol.columns import Column
from deliverycli.report import charts
from deliverycli.report.page import Block, Chart, Grid
from deliverycli.report.phrases import percent, with_unit
from deliverycli.report.records import Report
from deliverycli.wording import count, figure

_ALL_INPUTS, _SOME_INPUTS = 9, 6  # a model with more than the first has only so many drawn


def band_caption(rows: int) -> str:
    has_band = rows >= charts.ROWS_FOR_BAND
    return "Orange: the median and middle 80% observed at each prediction." if has_band else ""


def lead_chart(report: Report, observed: Floats, predicted: Floats) -> Chart:
    name, caption = (
        with_unit(report.target, report.unit),
        ["Dots are rows. Dashed: a perfect prediction."],
    )
    if quantile := report.quantile:
        caption = [
            f"Dashed: the two are equal. {percent(quantile)} of predictions should reach the observation."
        ]
    caption.append(band_caption(len(observed)))
    if charts.is_skewed(observed, predicted):
        caption.append("The axes are logarithmic.")
    return Chart(
        "Predicted against observed",
        " ".join(filter(None, caption)),
        partial(charts.predicted_against_observed, observed, predicted, name),
    )


def residual_blocks(
    report: Report, observed: Floats, predictions: Predictions, columns: dict[str, Column]
) -> list[Block]:
    with np.errstate(over="ignore"):
        residual = np.nan_to_num(predictions.predicted - observed)
    quantile = report.quantile
    trend = "A" if quantile else "A trend is a bias; a"
    label, target = with_unit("Residual", report.unit), with_unit(report.target, report.unit)
    overall = [
        Chart(
            "Distribution",
            "The outer bars also hold the farthest 0.5% on their side." if len(residual) > 200 else "",
            partial(charts.residual_histogram, residual, label),
        ),
        Chart(
            "Standardised, against the prediction",
            f"{trend} funnel means that the error changes with the prediction.",
            partial(charts.standardised_residuals, predictions.predicted, residual, target),
        ),
    ]
    inputs = _inputs_by_importance(report, columns)
    drawn = inputs if len(inputs) <= _ALL_INPUTS else inputs[:_SOME_INPUTS]
    edge = charts.residual_limit(residual)
    far = int(np.count_nonzero(np.abs(residual) > edge))
    clocks = [name for name, column in columns.items() if column.role == "time"]
    which = "each input" if drawn == inputs else f"{len(drawn)} of the {len(inputs)} inputs"
    if drawn != inputs and report.selection and any(one.loss > 0 for one in report.selection.importance):
        which += ", the most important first"
    intro = (
        "A residual is prediction minus observation: below zero, the model was too low. "
        f"Lines and bands show the median and the middle 80%, overall and against {which}."
    )
    if quantile:
        intro += f" For this quantile, {percent(quantile)} of the residuals should be 0 or above."
    if report.shown and report.shown.weight:
        intro += " The charts draw every row alike, whatever its weight."
    if far:
        intro += f" Drawn at the edge: {count(far, 'residual')} beyond ±{figure(edge, report.unit)}."
    by_input = [
        _input_chart(name, columns[name], predictions.rows.frame[name], residual, label)
        for name in dict.fromkeys(clocks + drawn)
    ]
    return [Grid(overall, intro=intro), Grid(by_input, small=True)]


def _inputs_by_importance(report: Report, columns: dict[str, Column]) -> list[str]:
    ranked = [item.column for item in report.selection.importance] if report.selection else []
    return list(dict.fromkeys([*ranked, *(name for name in columns if columns[name].role == "feature")]))


def _input_chart(name: str, column: Column, values: pd.Series, residual: Floats, label: str) -> Chart:
    caption, axis = "", with_unit(name, column.unit)
    if column.declared_type == "category" and (levels := values.nunique(dropna=False)) > charts.MOST_LEVELS:
        caption = f"The {charts.MOST_LEVELS} of {levels:,} levels with the largest total error."
    elif column.type in ("number", "datetime") and 0 < (gaps := int(np.sum(values.isna()))) < len(values):
        caption = f"Not drawn: {count(gaps, 'row')} with a missing value."
    draw = partial(charts.residuals_by_input, values, column.type == "boolean", residual, axis, label)
    return Chart(name, caption, draw)
