"""The page's section on predicted against observed totals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from deliverycli.evaluation.records import Evaluation, Total, Totals, TotalsBy
from deliverycli.report import charts
from deliverycli.report.page import MOST_BARS, Block, Chart, Grid, TextTable
from deliverycli.report.phrases import amount, sentence, total_error, total_share, with_unit
from deliverycli.report.records import Report
from deliverycli.report.tables import TOTAL_RATIO
from deliverycli.wording import figure


def blocks(report: Report, shown: Evaluation, totals: Totals) -> list[Block]:
    whole = totals.whole
    text = (
        f"{sentence(total_share(shown))} That is {figure(whole.predicted, report.unit)}, against "
        f"{figure(whole.observed, report.unit)}."
    )
    found: list[Block] = []
    if totals.tenths[1:]:
        if totals.lift is not None:
            text += (
                f" The lift is {totals.lift:.2f}: the highest tenth had that many times the average rate. "
                f"The Gini is {amount('gini', shown.model.gini)}, where an order by chance gives 0."
            )
        table = _table("tenth", totals.tenths, shown, TOTAL_RATIO)
        found.append(Grid([tenths_chart(report, shown, totals), table]))
    for name, by in totals.by.items():
        found.append(_table(name, by.levels[: 2 * MOST_BARS], shown, _note(name, by)))
    return [text, *found]


def tenths_chart(report: Report, shown: Evaluation, totals: Totals) -> Chart:
    """The lift chart: predicted and observed rates, by tenth of the predicted rate."""
    rates = np.array([(one.predicted / one.exposure, one.observed / one.exposure) for one in totals.tenths])
    label = with_unit(report.target, report.unit) + (f" / {shown.exposure}" if shown.exposure else " per row")
    places = np.array([float(one.name) for one in totals.tenths])
    caption = "Blue: predicted. Grey: observed. The steeper they rise together, the better."
    plot = partial(charts.two_lines, places, rates[:, 0], rates[:, 1], "Tenth of the predictions", label)
    return Chart("Predicted and observed, by tenth", caption, plot)


def _table(title: str, totals: Sequence[Total], shown: Evaluation, note: str) -> TextTable:
    rows = [
        [
            one.name,
            f"{one.n:,}",
            *([figure(one.exposure)] if shown.exposure else []),
            figure(one.predicted),
            figure(one.observed),
            f"{one.predicted / one.observed:.2f}" if one.observed > 0 else "",
        ]
        for one in totals
    ]
    head = ["rows", *([shown.exposure] if shown.exposure else []), "predicted", "observed", "ratio"]
    return TextTable([title, *head], "l" + "r" * len(head), rows, note)


def _note(name: str, by: TotalsBy) -> str:
    return sentence(total_error(f"by {name}", by)) + (
        " The largest are shown." if len(by.levels) > 2 * MOST_BARS else ""
    )
