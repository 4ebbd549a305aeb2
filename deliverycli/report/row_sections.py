"""The charts that are drawn from the scored rows themselves."""

from functools import partial

import numpy as np

from deliverycli.evaluation.evaluate import Scored
from deliverycli.protocol.columns import Column
from deliverycli.report import charts
from deliverycli.report.page import Block, Chart, Grid
from deliverycli.report.phrases import with_unit
from deliverycli.report.records import Report
from deliverycli.wording import count, figure

_ALL_INPUTS, _SOME_INPUTS = 9, 6


def lead_chart(report: Report, scored: Scored) -> Chart:
    name, caption = with_unit(report.target, report.unit), ["Dashed: a perfect prediction."]
    if len(scored.observed) >= charts.ROWS_FOR_BAND:
        caption.append("Orange: the median and the middle 80%.")
    if charts.is_skewed(scored.observed, scored.predicted):
        caption.append("The axes are logarithmic.")
    return Chart(
        "Predicted against observed",
        " ".join(caption),
        partial(charts.predicted_against_observed, scored.observed, scored.predicted, name),
    )


def residuals(report: Report, scored: Scored, columns: dict[str, Column]) -> list[Block]:
    residual = scored.predicted - scored.observed
    label, target = with_unit("Residual", report.unit), with_unit(report.target, report.unit)
    overall = [
        Chart(
            "Distribution",
            "The outer bars also hold the farthest 0.5% on their side." if len(residual) > 200 else "",
            partial(charts.residual_histogram, residual, label),
        ),
        Chart(
            "Standardised, against the prediction",
            "A trend is a bias; a funnel means that the error changes with the prediction.",
            partial(charts.standardised_residuals, scored.predicted, residual, target),
        ),
    ]
    inputs = _inputs_by_importance(report, columns)
    drawn = inputs if len(inputs) <= _ALL_INPUTS else inputs[:_SOME_INPUTS]
    edge = charts.reach(residual)
    far = int(np.count_nonzero(np.abs(residual) > edge))
    pinned = f" Drawn at the edge: {count(far, 'residual')} beyond ±{figure(edge, report.unit)}." * (far > 0)
    times = [name for name, column in columns.items() if column.role == "time"]
    which = "each input" if drawn == inputs else f"the {len(drawn)} most important of {len(inputs)} inputs"
    intro = (
        "A residual is prediction minus observation: below zero, the model was too low. "
        f"Lines and bands show the median and the middle 80%, overall and against {which}.{pinned}"
    )
    by_input = [_input_chart(name, columns[name], scored, label) for name in dict.fromkeys(times + drawn)]
    return [Grid(overall, intro=intro), Grid(by_input, small=True)]


def _inputs_by_importance(report: Report, columns: dict[str, Column]) -> list[str]:
    ranked = [item.column for item in report.selection.importance] if report.selection else []
    return list(dict.fromkeys([*ranked, *(name for name in columns if columns[name].role == "feature")]))


def _input_chart(name: str, column: Column, scored: Scored, label: str) -> Chart:
    values, caption = scored.frame[name], ""
    if column.type == "category" and (levels := values.nunique(dropna=False)) > charts.MOST_LEVELS:
        caption = f"The {charts.MOST_LEVELS} of {levels:,} levels with the largest total error."
    elif column.type in ("number", "datetime") and 0 < (gaps := int(np.sum(values.isna()))) < len(values):
        caption = f"Not drawn: {count(gaps, 'row')} with a gap."
    residual, axis = scored.predicted - scored.observed, with_unit(name, column.unit)
    draw = partial(charts.residuals_by_input, values, column.type == "boolean", residual, axis, label)
    return Chart(name, caption, draw)
